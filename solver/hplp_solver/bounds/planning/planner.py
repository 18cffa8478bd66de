"""The planner: tries its rules on a task, cheapest result first, and remembers every answer."""

from __future__ import annotations

import math

from hplp_solver.bounds.density import observed, spelled_out
from hplp_solver.bounds.forms import CONTEXT, Forms, Task, flattened
from hplp_solver.bounds.integration.evaluator import Evaluator
from hplp_solver.bounds.mass import Mass
from hplp_solver.bounds.plan import Integral, Law, Meet, Merge, Plan, Range, Test, Weight
from hplp_solver.bounds.planning import branch, integrate, leaves
from hplp_solver.bounds.planning.context import abstract
from hplp_solver.bounds.planning.factory import Plans
from hplp_solver.bounds.planning.invert import distribute_extremes, invert
from hplp_solver.bounds.planning.merge import MERGED, Combination, inline_sums, merge, take_logs
from hplp_solver.bounds.planning.rank import reduce_rank
from hplp_solver.bounds.planning.structure import (
    Site,
    atoms_of,
    components,
    conjuncts,
    find_modules,
    free_in,
    hard_sites,
    has_context,
    switches_in,
    switching,
    union,
)
from hplp_solver.budget import Budget
from hplp_solver.graph import number_of
from hplp_solver.interval import Interval
from hplp_solver.nodes import Apply, Cases, Const, Equal, Node, Not, Number, Var, postorder
from hplp_solver.ranges import enclose
from hplp_solver.terms import Terms
from hplp_solver.trampoline import Steps

RULES = frozenset({"merge", "rank", "compile", "paths", "branch", "tables"})  # Each is optional.
FEW_SWITCHES = 64
FEW_DECIDED = 6
MOST_SUMMED_VALUES = 64


class Planner:
    def __init__(
        self, forms: Forms, budget: Budget, tail: float, rules: frozenset[str] = RULES
    ) -> None:
        self.forms, self.budget, self.rules = forms, budget, rules
        self.tail = tail  # What branching on an unbounded count may leave undecided.
        self.truncated = False  # Whether it has.
        self.plans = Plans()
        self.names: tuple[Node, ...] = ()  # What the slots stand for just now.
        self.origins: dict[Plan, tuple[Task, tuple[Node, ...]]] = {}
        self.axes: dict[Plan, tuple[Node, ...]] = {}  # The variables of each integral.
        self._tasks: dict[Task, Plan] = {}
        self._functions: dict[Task, Plan] = {}
        self._laws: dict[object, Law] = {}
        self._closed: dict[Plan, Plan] = {}
        self._evaluator = Evaluator(budget)
        self._evaluator.deep = True

    def plan(self, task: Task) -> Steps[Plan]:
        if task not in self._tasks:
            self.budget.check()
            plan = self._tasks[task] = yield self._decompose(task)
            self.note(plan, task)
        return self._tasks[task]

    def allow(self, budget: Budget) -> None:
        self.budget = self._evaluator.budget = budget

    def note(self, plan: Plan, task: Task) -> None:
        self.origins.setdefault(plan, (task, self.names))

    def event(self, formula: Node) -> Steps[Plan]:
        return self.plan(Task(formula, self.forms.zero))

    def either(self, condition: Node, yes: Plan, no: Plan) -> Steps[Plan]:
        """For a condition that is independent of both; no small probability comes from 1 - p."""
        plans, opposite = self.plans, self.forms.graph.negate(condition)
        if yes is plans.zero or no is plans.one:
            condition, opposite, yes, no = opposite, condition, no, yes
        rest = None
        if no is not plans.zero and yes is not plans.one and self.forms.free(condition):
            rest = yield self.event(opposite)
        return plans.mix((yield self.event(condition)), yes, no, rest)

    # Independent parts

    def _decompose(self, task: Task) -> Steps[Plan]:
        forms, plans, graph = self.forms, self.plans, self.forms.graph
        if task.formula is graph.false:
            return plans.zero
        parts, truths = conjuncts(forms, task.formula)
        if any(graph.negate(part) in truths for part in parts if type(part) is Not):
            return plans.zero
        weights, offset = flattened(task.weight)
        factors = [(1, part) for part in parts if part is not graph.true] + weights
        groups = components(factors, lambda factor: forms.free(factor[1]))
        if len(groups) != 1 or offset:
            results = [(yield self.given(Task(graph.true, graph.const(offset))))]
            for group in groups:
                formula = forms.conjoin(node for _, node in group if node.boolean)
                results.append(
                    (
                        yield self.plan(
                            Task(formula, forms.sum(t for t in group if not t[1].boolean))
                        )
                    )
                )
                if results[-1] is plans.zero:
                    break
            return plans.product(results)
        if not free_in(forms, task):
            return (yield self.given(task))
        if len(factors) > 1 and (simpler := self._propagated(task, parts, truths)):
            return (yield self.plan(simpler))
        if len(factors) == 1 and not weights:
            alternatives = components(conjuncts(forms, graph.negate(task.formula))[0], forms.free)
            if len(alternatives) > 1:
                events = []
                for group in alternatives:
                    events.append((yield self.event(graph.negate(forms.conjoin(group)))))
                return plans.any_of(events)
        return (yield self._entangled(task))

    def _propagated(self, task: Task, parts: list[Node], truths: set[Node]) -> Task | None:
        """The task with each conjunct simplified by the others, if that changes anything."""
        forms, graph = self.forms, self.forms.graph
        known: dict[Node, Node] = {}
        for truth in truths - {graph.true}:
            known[truth.args[0] if type(truth) is Not else truth] = (
                graph.false if type(truth) is Not else graph.true
            )
        fixed = {part.args[0]: part for part in parts if type(part) is Equal}
        known |= {variable: part.args[1] for variable, part in fixed.items()}
        cores = [part.args[0] if type(part) is Not else part for part in parts]
        new = dict(known)
        for node in postorder(
            [task.weight, *(arg for core in cores for arg in core.args)], lambda n: n not in known
        ):
            if node not in new:
                new[node] = forms.rebuild(node, [new[arg] for arg in node.args])
        simpler = [
            part
            if fixed.get(core.args[0] if core.args else core) is part
            else forms.rebuild(core, [new[arg] for arg in core.args])
            for part, core in zip(parts, cores, strict=True)
        ]
        simpler = [
            graph.negate(now) if type(part) is Not else now
            for part, now in zip(parts, simpler, strict=True)
        ]
        if simpler == parts and new[task.weight] is task.weight:
            return None
        return Task(forms.conjoin(simpler), new[task.weight])

    def given(self, task: Task) -> Steps[Plan]:
        """A single factor with no free variable."""
        forms, plans = self.forms, self.plans
        if task.formula is forms.graph.false:
            return plans.zero
        if task.formula is not forms.graph.true:
            return self._leaf(plans.make(Test, task.formula))
        if switches := [term for term in flattened(task.weight)[0] if type(term[1]) is Cases]:
            return (yield self._split_weight(task, *switches[0]))
        log = spelled_out(forms, task.weight)
        if log is forms.zero or log is forms.graph.null:
            return plans.one if log is forms.zero else plans.zero
        return self._leaf(plans.make(Weight, log))

    def _leaf(self, plan: Test | Weight | Range) -> Plan:
        """A leaf that reads no slot is a number."""
        if any(map(self.forms.mask, plan.expressions())):
            return plan
        if plan.functions():
            return self.plans.make(Integral, 0, (), plan)
        if plan not in self._closed:
            value = self._evaluator.evaluate(plan, ())
            self._closed[plan] = self.plans.constant(
                Mass.between(float(value.lo), float(value.hi), int(value.exponent or 0))
            )
        return self._closed[plan]

    def _split_weight(self, task: Task, scale: Number, switch: Node) -> Steps[Plan]:
        assert type(switch) is Cases
        forms, terms = self.forms, []
        rest = forms.sum([(1, forms.sum(*flattened(task.weight))), (-scale, switch)])
        for when, value in forms.options(switch):
            case = Task(forms.conjoin([task.formula, when]), forms.sum([(1, rest), (scale, value)]))
            terms.append((yield self.plan(case)))
        return self.plans.total(terms)

    # What does not fall apart

    def _entangled(self, task: Task) -> Steps[Plan]:
        forms, rules = self.forms, self.rules
        free = free_in(forms, task)
        if free.bit_count() == 1 and free & forms.choices:
            return (yield branch.branch(self, task, next(forms.variables_in(free))))
        if plan := (yield branch.on_population(self, task)):
            return plan
        if plan := branch.exactly(self, task):
            return plan
        if (solved := invert(forms, task)) != task:
            return (yield self.plan(solved))
        switches = [term for term in flattened(task.weight)[0] if type(term[1]) is Cases]
        if 0 < len(switches) <= 2:
            return (yield self._split_weight(task, *switches[0]))
        sites = hard_sites(forms, task)
        plain = task.weight is forms.zero
        decided = [atom for atom in atoms_of([task.formula]) if forms.mask(atom) == CONTEXT]
        if plain and not sites and free.bit_count() == 1:
            if 0 < len(decided) <= FEW_DECIDED:  # They may guard a threshold that is undefined.
                return (yield self._on_context(task, decided[0]))
            if plan := (yield self._thresholds(task)):
                return plan
        modules = find_modules(forms, task)
        if plain and "compile" in rules and (plan := (yield self._compiled(task, modules, sites))):
            return plan
        for count in forms.variables_in(switching(forms, sites) & forms.counts & ~forms.dependent):
            if not forms.mask(count) & CONTEXT and (
                plan := (yield branch.on_count(self, task, count))
            ):
                return plan
        choices = union(forms.free(site.node) for site in sites) & forms.choices
        if choices and self._few_switches(choices, free):
            return (yield branch.branch(self, task, branch.busiest(forms, task, choices)))
        for rule, rewrite in (
            ("merge", lambda: inline_sums(forms, task)),
            ("merge", lambda: take_logs(forms, task)),
            ("merge", lambda: merge(forms, task, modules, "tables" in rules)),
            ("paths", lambda: distribute_extremes(forms, task)),
            ("rank", lambda: reduce_rank(forms, task)),
        ):
            if sites and rule in rules and (rewritten := rewrite()) != task:
                return (yield self.plan(rewritten))
        if sites and 0 < len(decided) <= FEW_DECIDED:
            return (yield self._on_context(task, decided[0]))
        if free & forms.choices and (
            not sites or ("branch" in rules and branch.worth_branching(forms, task, sites))
        ):
            return (
                yield branch.branch(self, task, branch.busiest(forms, task, free & forms.choices))
            )
        if not sites and switches:
            return (yield self._split_weight(task, *switches[0]))
        return (yield self._eliminated(task))

    def _on_context(self, task: Task, atom: Node) -> Steps[Plan]:
        yes = yield self.plan(self.forms.substitute(task, {atom: self.forms.graph.true}))
        no = yield self.plan(self.forms.substitute(task, {atom: self.forms.graph.false}))
        return (yield self.either(atom, yes, no))

    def _few_switches(self, choices: int, free: int) -> bool:
        """Each branch of a mixture of normals has a closed form, which beats a table."""
        forms = self.forms
        ways = math.prod(branch.arity(variable) for variable in forms.variables_in(choices))
        return ways <= FEW_SWITCHES and not free & forms.continuous & ~forms.normals

    def _compiled(self, task: Task, modules: set[Node], sites: list[Site]) -> Steps[Plan | None]:
        groups = leaves.independent_groups(self.forms, task.formula, modules)
        knots = [
            len(group)
            for group in groups
            if len(group) > 1 and not leaves.is_simple(self.forms, group)
        ]
        # Each way through a knot of atoms needs its own integral, so large ones are untied first.
        if len(groups) < 2 or (sites and max(knots, default=0) > (2 if len(knots) == 1 else 6)):
            return None
        return (yield leaves.compiled(self, task.formula, groups))

    def _thresholds(self, task: Task) -> Steps[Plan | None]:
        [variable] = self.forms.variables_in(self.forms.free(task.formula))
        if (found := leaves.ranges(self.forms, task.formula)) is None:
            return None
        law, terms = (yield self.law(variable)), []
        for condition, (low, high) in found:
            terms.append(
                self.plans.product([(yield self.event(condition)), self._range(law, low, high)])
            )
        return self.plans.total(terms)

    def _range(self, law: Law, low: Node | None, high: Node | None) -> Plan:
        forms, plans = self.forms, self.plans
        if not low and not high:
            return plans.one
        plan = self._leaf(plans.make(Range, law, low, high))
        if not law.discrete or not all(type(limit) is Const for limit in (low, high) if limit):
            return plan
        # A count's own masses are smooth in its parameters, and stay tight far in its tails.
        ends = [
            number_of(limit) if limit else end
            for limit, end in ((low, law.support.lo - 0.5), (high, law.support.hi + 0.5))
        ]
        first, last = max(ends[0], law.support.lo - 0.5), min(ends[1], law.support.hi + 0.5)
        if last - first > (1 if law.fixed else MOST_SUMMED_VALUES):
            if law.fixed or high or not first - law.support.lo <= MOST_SUMMED_VALUES:
                return plan
            return plans.make(
                Meet, plans.mix(self._range(law, None, low), plans.zero, plans.one), plan
            )
        terms = []
        for value in map(forms.graph.const, range(math.ceil(first), math.ceil(last))):
            inside, log = observed(forms, law.family, value, law.parameters)
            log = spelled_out(forms, log)
            if inside is not forms.graph.false and log is not forms.graph.null:
                test = (
                    plans.one
                    if inside is forms.graph.true
                    else self._leaf(plans.make(Test, inside))
                )
                terms.append(plans.product([test, self._leaf(plans.make(Weight, log))]))
        return plans.total(terms)

    def _eliminated(self, task: Task) -> Steps[Plan]:
        forms, outer = self.forms, self.names
        arguments, inner = abstract(forms, task) if has_context(forms, task) else ([], task)
        if inner not in self._functions:
            self.names = tuple(self.named(argument, outer) for argument in arguments)
            self._functions[inner] = plan = yield self._function(inner, len(arguments))
            self.names = self.names[: len(arguments)]
            self.note(plan, inner)
            self.names = outer
        return self.plans.call(self._functions[inner], arguments)

    def named(self, argument: Node, names: tuple[Node, ...]) -> Node:
        graph = self.forms.graph
        return graph.substitute(
            [argument], {graph.slot(index): name for index, name in enumerate(names)}
        )[0]

    def _function(self, task: Task, arity: int) -> Steps[Plan]:
        forms = self.forms
        free = free_in(forms, task)
        sites = hard_sites(forms, task) or [Site(task.formula, free & ~forms.choices, True)]
        choice = integrate.choose(forms, task, sites, arity)
        choices = union(forms.free(site.node) for site in sites) & forms.choices
        if choices and (choice is None or choice[2] > 1):
            return (yield branch.branch(self, task, branch.busiest(forms, task, choices)))
        assert choice is not None
        variable = choice[0]
        # In the one case that uses it, the variable is a plain term and may be convolved.
        holders = [
            node for node in switches_in(forms, sites) if forms.free(node) & forms.bits[variable]
        ]
        if len(holders) == 1 and (
            guards := union(map(forms.free, holders[0].args[:-1:2])) & forms.choices
        ):
            return (yield branch.branch(self, task, branch.busiest(forms, task, guards)))
        # Exact values keep ties exact, and give fixed parameters to what depends on them.
        exact = (
            not free & forms.continuous
            or free & forms.dependent
            or any(
                type(node) is Apply and forms.mask(node) & forms.bits[variable]
                for node in postorder([task.formula])
            )
        )
        if exact and variable.family.kind == "count" and not forms.mask(variable) & CONTEXT:
            if plan := (yield branch.on_count(self, task, variable)):
                return plan
        return (yield integrate.function(self, task, arity, choice))

    # Laws

    def law(self, variable: Var) -> Steps[Law]:
        forms, graph, family = self.forms, self.forms.graph, variable.family
        key: object = (family, variable.args)
        if isinstance(variable.name, Combination) and family is MERGED:
            expression, outer, self.names = variable.name.expression, self.names, ()
            under = forms.less(expression, graph.slot(0))
            key = cdf, sf = (yield self.event(under)), (yield self.event(graph.negate(under)))
            self.names = outer
            if key not in self._laws:
                inner = {}
                for own in forms.variables_in(
                    forms.free(expression) & ~forms.choices & ~forms.dependent
                ):
                    inner[own] = yield self.law(own)
                merged = Merge(cdf, sf, expression, inner)  # type: ignore[arg-type]
                self._laws[key] = Law(
                    family, (), Interval(*forms.range(variable)), (), merged=merged
                )
        elif key not in self._laws:
            law = self._laws[key] = Law(
                family, variable.args, Interval(*forms.range(variable)), None
            )
            terms = Terms(graph)
            slots = [terms.wrap(graph.slot(index)) for index in range(len(variable.args) + 1)]
            law.log_density = terms.node(family.log_density(terms, *slots))
            if not forms.mask(variable) & CONTEXT:
                law.values = tuple(map(enclose, variable.args))
        return self._laws[key]
