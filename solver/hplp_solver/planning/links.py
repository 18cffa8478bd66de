"""Plans a chain backwards: each link is a function of its state that calls the next link's.

A link's task has a placeholder for that call. Its state is scaled and shifted, so that like
links differ only in their variables' names, and are planned once.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import Any, NamedTuple

from hplp_solver.integration.plan import Call, Placeholder, Plan, below, inner_plans, is_table
from hplp_solver.ir.nodes import Node, Number, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Task, ratio
from hplp_solver.normal_form.structure import free_in, has_context, union
from hplp_solver.planning.case import Case
from hplp_solver.planning.context import Row, origin
from hplp_solver.planning.continuation import LATER_CHANCE, LATER_WEIGHT
from hplp_solver.planning.pairs import MOST_VARIABLES, addition
from hplp_solver.planning.separate import separate
from hplp_solver.planning.stages import Stage, Staging
from hplp_solver.trampoline import Steps

FALSE, TRUE = 0, 1  # The ends of a decision diagram.

Parts = list[tuple[Task, Plan | None]]  # Each way through a link, with its continuation.


@dataclass
class Link:
    first: int  # The index of its first stage.
    state: dict[Node, Row]  # A basis, by pivot, of what it and later links need of earlier ones.
    stages: list[Stage] = field(default_factory=list)
    roots: list[Node] = field(default_factory=list)  # Its atoms, and its terms of the weight.
    # For each node of the decision diagram that leads into it: where it leads, and on what.
    ways: dict[int, dict[int, Node]] = field(default_factory=dict)
    weighted: bool = False  # Whether a later link has a term of the weight.
    cost: float = 0.0
    continuations: int = 0

    def continues(self, target: int) -> bool:
        return target != TRUE or self.weighted


class StateCoordinate(NamedTuple):
    """One number of a state: row / scale - shift."""

    row: Row
    scale: Number
    whole: bool
    shift: Number = 0


class Chain:
    def __init__(self, case: Case, staging: Staging) -> None:
        self.case, self.planner, self.forms, self.staging = case, case.planner, case.forms, staging
        self._scales = {term: scale for scale, term in flattened(case.task.weight)[0]}
        self._around: dict[Plan, list[Plan]] = {}

    def plan(self, links: Sequence[Link]) -> Steps[Plan]:
        planner, forms, outer = self.planner, self.forms, self.planner.names
        later: dict[int, Plan] = {}
        outgoing: list[StateCoordinate] = []
        for link in reversed(links):
            planner.charge()
            incoming = [self._coordinate(row) for row in link.state.values()]
            tasks, arguments = self._tasks(link, incoming, outgoing)
            if len(incoming) == 1:
                slot = forms.graph.slot(0)
                shift = origin(forms, (task.formula for task in tasks.values()), slot)
                shift = math.floor(shift) if incoming[0].whole else shift
                moved: dict[Node, Node] = {slot: forms.sum([(1, slot)], shift)}
                tasks = {way: forms.substitute(task, moved) for way, task in tasks.items()}
                incoming = [incoming[0]._replace(shift=shift)]
            planner.names = tuple(map(self._meaning, incoming)) if incoming else outer
            whole = tuple(coordinate.whole for coordinate in incoming)
            exact = all(whole if incoming else (c.whole for c in outgoing))
            exact &= bool(incoming) or not has_context(forms, self.case.task)
            counts = union(map(forms.free, arguments)) & forms.counts & ~forms.dependent
            summed = list(forms.variables_in(counts)) if exact else []
            if whole == (False,) and len(arguments) == 1:
                summed = self._only_step(tasks.values(), arguments)
            real = not any(coordinate.whole for coordinate in (*incoming, *outgoing))
            paired = real and 2 in (len(incoming), len(outgoing))
            smoothed = self._smoothed if incoming else self._opening
            functions = {}
            for entry, exits in link.ways.items():
                parts = [(tasks[entry, target], later.get(target)) for target in exits]
                plan = (yield smoothed(parts)) if paired and parts else None
                functions[entry] = plan or (yield self._function(parts, whole, summed))
            later, outgoing = functions, incoming
        return next(iter(later.values()))

    def _only_step(self, tasks: Iterable[Task], arguments: list[Node]) -> list[Var]:
        """The link's one variable, if that is added to the state. One convolution then takes all
        the ways through the link, and the jumps between them cancel."""
        forms = self.forms
        free = union(free_in(forms, task) for task in tasks)
        if free.bit_count() != 1 or not free & forms.continuous:
            return []
        [variable] = forms.variables_in(free)
        added = {term for _, term in flattened(arguments[0])[0]} == {variable, forms.graph.slot(0)}
        return [variable] if added and not forms.mask(variable) & CONTEXT else []

    def _coordinate(self, row: Row) -> StateCoordinate:
        grain = self.forms.grain(self.forms.graph.linear((w, node) for node, w in row.items()))
        return StateCoordinate(row, grain or self.staging.newest_weight(row), bool(grain))

    def _meaning(self, coordinate: StateCoordinate) -> Node:
        terms = ((ratio(weight, coordinate.scale), node) for node, weight in coordinate.row.items())
        return self.forms.graph.linear(terms, -coordinate.shift)

    def _tasks(
        self, link: Link, incoming: list[StateCoordinate], outgoing: list[StateCoordinate]
    ) -> tuple[dict[tuple[int, int], Task], list[Node]]:
        """A task over slots for each way through a link, and the state that it passes on.

        Earlier nodes matter only in the linear forms of the state. So each pivot can carry the
        whole of its form, and the other nodes nothing.
        """
        forms, graph = self.forms, self.forms.graph
        new = {
            pivot: graph.scale(coordinate.scale, graph.slot(index))
            for index, (pivot, coordinate) in enumerate(zip(link.state, incoming, strict=True))
        }

        def is_local(node: Node) -> bool:
            return self.staging.is_local(node, link.first)

        passed = [[node for node in c.row if node in new or is_local(node)] for c in outgoing]
        conditions = [when for exits in link.ways.values() for when in exits.values()]
        terms = [root for root in link.roots if not root.boolean]
        for node in postorder([*conditions, *terms, *(n for ns in passed for n in ns)], is_local):
            if is_local(node):
                new[node] = forms.rebuild(node, [new[arg] for arg in node.args])
            else:
                new.setdefault(node, forms.zero)
        arguments = [
            forms.sum(((ratio(c.row[node], c.scale), new[node]) for node in nodes), -c.shift)
            for c, nodes in zip(outgoing, passed, strict=True)
        ]
        weight = onward = forms.sum((self._scales[term], new[term]) for term in terms)
        if arguments:
            later = graph.apply(LATER_WEIGHT if link.weighted else LATER_CHANCE, *arguments)
            onward = forms.sum([(1, weight), (1, later)])
        tasks = {
            (entry, target): Task(new[when], onward if link.continues(target) else weight)
            for entry, exits in link.ways.items()
            for target, when in exits.items()
        }
        return tasks, arguments

    def _opening(self, parts: Parts) -> Steps[Plan | None]:
        """The first link as an integral over one variable, where boxes would have too many axes."""
        planner, forms = self.planner, self.forms
        free = union(free_in(forms, task) for task, _ in parts) & forms.continuous
        if free.bit_count() <= 2 or has_context(forms, self.case.task):
            return None
        for variable in islice(forms.variables_in(free & ~forms.dependent), MOST_VARIABLES):
            slots: dict[Node, Node] = {variable: forms.graph.slot(0)}
            given = [(forms.substitute(task, slots), later) for task, later in parts]
            if body := (yield planner.within([variable], self._smoothed(given))):
                return body if body.closed else (yield planner.integral(0, [variable], body))
        return None

    def _smoothed(self, parts: Parts) -> Steps[Plan | None]:
        """For a state of two real numbers: a table for each variable that is only added to one."""
        planner, forms, plans = self.planner, self.forms, self.planner.plans
        graph, (tasks, laters) = forms.graph, zip(*parts, strict=True)
        last = union(free_in(forms, task) for task in tasks).bit_count() < 2 and not any(laters)
        if last or not (found := addition(forms, tasks)):  # An exact leaf is better than a table.
            return None
        u, t = planner.meanings(found.arguments)
        names = u, graph.add(t, found.variable)
        parts = list(zip(found.tasks, laters, strict=True))
        kernel = yield planner.within(names, self._smoothed(parts))
        if not kernel:
            kernel, _ = yield planner.within(names, self._total(parts, False))
        if kernel.closed:
            return kernel
        body = plans.call(kernel, [graph.slot(0), graph.add(graph.slot(1), graph.slot(2))])
        table = yield planner.integral(2, [found.variable], body, whole=(False, False))
        return plans.call(table, found.arguments)

    def _function(self, parts: Parts, whole: tuple[bool, ...], summed: list[Var]) -> Steps[Plan]:
        """A link as a function of its state. The `summed` variables are its axes."""
        planner, forms, arity = self.planner, self.forms, len(whole)
        slots: dict[Node, Node] = {v: forms.graph.slot(i) for i, v in enumerate(summed, arity)}
        parts = [(forms.substitute(task, slots), later) for task, later in parts]
        names = (*planner.names, *summed)
        body, exposed = yield planner.within(names, self._total(parts, any(whole)))
        if body.closed or not (summed or (arity and exposed) or (arity > 1 and body.tabulated)):
            return body
        separable = arity == len(summed) == 1 and (law := (yield planner.law(summed[0]))).fixed
        if separable and (convolutions := separate(forms, planner.plans, law, body)):
            return convolutions
        return (yield planner.integral(arity, summed, body, whole=whole))

    def _total(self, parts: Parts, whole: bool) -> Steps[tuple[Plan, bool]]:
        """The sum of the tasks, each with its continuation, and whether that needs a table."""
        plans, terms, exposed = self.planner.plans, [], False
        for task, later in parts:
            if later is not plans.zero:
                template = yield self.planner.plan(task)
                terms.append(self._filled(template, later) if later else template)
                exposed |= self._needs_table(template, whole)
        return plans.total(terms, weighted=self.case.weighted), exposed

    def _needs_table(self, template: Plan, whole: bool) -> bool:
        """Whether it calls the next link directly. Untabulated, such calls would multiply.

        A call on the same real state is inlined instead, since a table would blur its jumps.
        """
        reached = below([template], lambda p: () if p.closed or is_table(p) else inner_plans(p))
        calls = [p for p in reached if type(p) is Call and type(p.function) is Placeholder]
        same = (self.forms.graph.slot(0),)
        inlined = set(below([template], lambda p: p.parts())) if calls and not whole else set()
        return any(call not in inlined or call.arguments != same for call in calls)

    def _filled(self, template: Plan, later: Plan) -> Plan:
        planner, plans = self.planner, self.planner.plans
        if template not in self._around:
            holding: dict[Plan, None] = {}
            for plan in below([template], inner_plans):
                if type(plan) is Placeholder or any(part in holding for part in inner_plans(plan)):
                    holding[plan] = None
            self._around[template] = list(holding)
        new: dict[Plan, Plan] = {}

        def filled(value: Any) -> Any:
            if type(value) is tuple:
                return tuple(map(filled, value))
            return new.get(value, value) if isinstance(value, Plan) else value

        for plan in self._around[template]:
            values = [filled(getattr(plan, own.name)) for own in fields(plan) if own.init]
            if type(plan) is Placeholder:
                new[plan] = later
            elif type(plan) is Call:
                new[plan] = plans.call(*values)
            else:
                new[plan] = plans.make(type(plan), *values)
            if plan in planner.origins:
                planner.note(new[plan], planner.origins[plan][0])
            if plan in planner.axes:
                planner.axes.setdefault(new[plan], planner.axes[plan])
        return new.get(template, template)
