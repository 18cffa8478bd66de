"""The planner: tries its rules on a task in order, and remembers every answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from hplp_solver.budget import Budget
from hplp_solver.distributions.terms import Terms
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.plan import Integral, Merge, Plan, SlotLaw
from hplp_solver.ir.nodes import Node, Var
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.numerics.interval import Interval, quiet
from hplp_solver.numerics.mass import Mass
from hplp_solver.planning.case import Case
from hplp_solver.planning.factory import Plans
from hplp_solver.planning.likeness import Likeness
from hplp_solver.planning.merged import MERGED, stands_for
from hplp_solver.planning.moments import log_root_mean_square
from hplp_solver.trampoline import Steps, each

T = TypeVar("T")
Rule = Callable[[Case], Steps[Plan | None]]  # Gives None if it does not apply.


WORK_PER_EFFORT = 2
# Past this much work a search for structure is given up, which also bounds its memory.
MOST_WORK, MOST_WORK_PER_VARIABLE = 15_000_000, 20_000


class TooHard(Exception):  # noqa: N818 - a signal, as `Stopped` is
    """The planner has used up its allowance."""


class Planner:
    def __init__(
        self,
        forms: Forms,
        budget: Budget,
        tail: float,
        rules: Sequence[Rule],
        switches: frozenset[str],
    ) -> None:
        self.forms, self.budget, self.rules, self.switches = forms, budget, rules, switches
        self.tail = tail  # What branching on an unbounded count may leave undecided.
        self.truncated = False  # Whether it has.
        self.allowance: float = MOST_WORK + MOST_WORK_PER_VARIABLE * len(forms.variables)
        self.plans = Plans()
        self.functions: dict[Task, Plan] = {}  # Integrals, by their task in slots 0, 1, ...
        self.names: tuple[Node, ...] = ()  # What the slots stand for just now.
        self.origins: dict[Plan, tuple[Task, tuple[Node, ...]]] = {}
        self.axes: dict[Plan, tuple[Node, ...]] = {}  # The variables of each integral.
        self.merged: dict[Task, Task] = {}  # What `merge.merged_case` has found.
        self.likeness = Likeness(forms)
        self.costs: dict[Hashable, float] = {}
        self.committed: dict[Task, tuple[int, int]] = {}  # Choices to branch on, and how deep.
        self.compounds: dict[Node, Node] = {}  # What `compound` has made of each sum,
        self.given_laws: dict[Node, SlotLaw] = {}  # and the laws of its variables.
        self._tasks: dict[Hashable, Plan] = {}
        self._laws: dict[object, SlotLaw] = {}
        self._numbers: dict[Plan, Plan] = {}
        self._evaluator = Evaluator(budget)
        self._evaluator.deep = True
        self.spreads = self._evaluator.spreads

    def work(self) -> int:
        """The run's so far, with what is yet to be charged."""
        return self.budget.work + self.forms.effort * WORK_PER_EFFORT

    def charge(self) -> None:
        """Charges the work done since the last call. Raises `TooHard` past the allowance."""
        work, self.forms.effort = self.forms.effort * WORK_PER_EFFORT, 0
        self.allowance -= work
        self.budget.check(work)
        if self.allowance < 0:
            raise TooHard

    def plan(self, task: Task) -> Steps[Plan]:
        if (key := self.likeness.key(task)) not in self._tasks:
            case = Case(self, self.forms, task)
            for rule in self.rules:
                self.charge()
                if plan := (yield from rule(case)):
                    self._tasks[key] = plan
                    self.note(plan, task)
                    break
        return self._tasks[key]

    def note(self, plan: Plan, task: Task) -> None:
        self.origins.setdefault(plan, (task, self.names))

    def event(self, formula: Node) -> Steps[Plan]:
        return self.plan(Task(formula, self.forms.zero))

    def meanings(self, expressions: Sequence[Node]) -> list[Node]:
        """With the slots spelled out."""
        slots = map(self.forms.graph.slot, range(len(self.names)))
        return self.forms.graph.substitute(expressions, dict(zip(slots, self.names, strict=True)))

    def within(self, names: Iterable[Node], steps: Steps[T]) -> Steps[T]:
        """Plans while the slots stand for these."""
        outer, self.names = self.names, tuple(names)
        result = yield steps
        self.names = outer
        return result

    def integral(
        self,
        arity: int,
        variables: Sequence[Var],
        body: Plan,
        weight: Node | None = None,
        whole: tuple[bool, ...] = (),
    ) -> Steps[Integral]:
        """The variables get the slots after the arguments. `weight` still has them by name."""
        laws = tuple((yield each(map(self.law, variables))))
        unbounded = not arity and not body.bounded
        size = log_root_mean_square(self.forms, weight) if weight and unbounded else math.inf
        plan = self.plans.make(Integral, arity, laws, body, size, whole)
        self.axes.setdefault(plan, tuple(variables))
        return plan

    def either(self, condition: Node, yes: Plan, no: Plan) -> Steps[Plan]:
        """For a condition that is independent of both; no small probability comes from 1 - p."""
        plans, opposite = self.plans, self.forms.graph.negate(condition)
        if yes is plans.zero or no is plans.one:
            condition, opposite, yes, no = opposite, condition, no, yes
        rest = None
        if no is not plans.zero and yes is not plans.one and self.forms.free(condition):
            rest = yield self.event(opposite)
        return plans.mix((yield self.event(condition)), yes, no, rest)

    @quiet
    def leaf(self, plan: Plan) -> Plan:
        """A leaf that reads no slot is a number."""
        if any(map(self.forms.mask, plan.expressions())):
            return plan
        if plan.functions():
            return self.plans.make(Integral, 0, (), plan)
        if plan not in self._numbers:
            value = self._evaluator.evaluate(plan, ())
            mass = Mass.between(float(value.lo), float(value.hi), int(value.exponent or 0))
            self._numbers[plan] = self.plans.constant(mass)
        return self._numbers[plan]

    def law(self, variable: Var) -> Steps[SlotLaw]:
        if variable in self.given_laws:
            return self.given_laws[variable]
        if expression := stands_for(variable):
            return (yield from self._law_of(expression))
        family, graph = variable.family, self.forms.graph
        key = family, variable.args
        if key not in self._laws:
            fixed = not self.forms.mask(variable) & CONTEXT
            values = tuple(map(enclose, variable.args)) if fixed else None
            ops = Terms(graph)
            slots = [ops.wrap(graph.slot(index)) for index in range(len(variable.args) + 1)]
            log_density = ops.node(family.log_density(ops, *slots))
            support = Interval(*self.forms.range(variable))
            self._laws[key] = SlotLaw(family, variable.args, support, values, log_density)
        return self._laws[key]

    def _law_of(self, expression: Node) -> Steps[SlotLaw]:
        """Its tails are tasks like any other."""
        under = self.forms.less(expression, self.forms.graph.slot(0))
        sides = map(self.event, (under, self.forms.graph.negate(under)))
        return (yield self.merged_law(expression, *(yield self.within((), each(sides)))))

    def merged_law(self, expression: Node, cdf: Plan, sf: Plan) -> Steps[SlotLaw]:
        forms = self.forms
        if (cdf, sf) not in self._laws:
            mask = forms.free(expression) & ~forms.choices & ~forms.dependent
            own = list(forms.variables_in(mask))
            inner = dict[Node, SlotLaw](zip(own, (yield each(map(self.law, own))), strict=True))
            support, merged = Interval(*forms.range(expression)), Merge(cdf, sf, expression, inner)
            self._laws[cdf, sf] = SlotLaw(MERGED, (), support, (), merged=merged)
        return self._laws[cdf, sf]
