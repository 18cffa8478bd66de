"""The posteriors of many parts in one pass, rather than in one pass each.

Given a few shared variables, the evidence is a tree of independent parts. One pass up finds each
part's probability, and one pass down what the rest of the evidence is worth if that part holds and
if it fails. A query about one part then needs only that part.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from hplp_solver.integration.plan import Integral, Output, Plan, Stacked, Total
from hplp_solver.ir.nodes import And, Node, Not, Or, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.masks import places
from hplp_solver.normal_form.structure import (
    atoms_of,
    commonest,
    components,
    free_in,
    independent_tasks,
)
from hplp_solver.planning.moments import log_root_mean_square
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps, each

LEAST_QUERIES = 8
MOST_SHARED = 2
SMALL = 4  # A query gains if its part has this many times fewer variables than the evidence.

Queries = dict[int, Node]
Pair = tuple[Plan, Plan]  # Where something holds, and where it fails.


@dataclass
class EvidenceTree:
    """A conjunction of independent children, or a leaf. If `negated`, the task is its opposite."""

    task: Task
    negated: bool = False
    children: list[EvidenceTree] = field(default_factory=list)
    queries: Queries = field(default_factory=dict)  # Those that no single child can answer.
    value: Pair = field(init=False)


def posteriors(planner: Planner, evidence: Task, queries: Sequence[Node]) -> Steps[dict[int, Pair]]:
    """By index, the masses of the evidence with and without each query that gains by this."""
    forms = planner.forms
    size = free_in(forms, evidence).bit_count()
    if min(len(queries), size) < LEAST_QUERIES:
        return {}
    shared: list[Var] = []
    task, asked = evidence, list(queries)
    while True:
        root, gaining = yield _tree(planner, task, dict(enumerate(asked)), size // SMALL)
        if gaining >= max(LEAST_QUERIES, len(queries) / 2):
            break
        if len(shared) == MOST_SHARED or not (variable := _busiest(forms, task, asked)):
            return {}
        formula, weight, *asked = forms.replace(
            [*task, *asked], {variable: forms.graph.slot(len(shared))}
        )
        task, shared = Task(formula, weight), [*shared, variable]
    plans, found = planner.plans, dict[int, Pair]()
    passes = _Passes(planner, found, weighted=evidence.weight is not forms.zero)
    yield planner.within(
        shared, each([passes.up(root), passes.down(root, (plans.one, plans.zero))])
    )
    bodies = tuple(dict.fromkeys(p for pair in found.values() for p in pair if not p.closed))
    laws = tuple((yield each(map(planner.law, shared))))
    log_size = log_root_mean_square(forms, evidence.weight)
    stack = plans.make(Integral, 0, laws, plans.make(Stacked, bodies), log_size)
    guide = plans.make(Integral, 0, laws, plans.make(Total, bodies, True))
    outputs = {body: plans.make(Output, stack, guide, index) for index, body in enumerate(bodies)}
    planner.axes |= dict.fromkeys(outputs.values(), tuple(shared))
    return {index: (outputs.get(a, a), outputs.get(b, b)) for index, (a, b) in found.items()}


def _busiest(forms: Forms, task: Task, queries: Sequence[Node]) -> Var | None:
    uses = [*atoms_of([task.formula, *queries]), *(term for _, term in flattened(task.weight)[0])]
    allowed = free_in(forms, task) & forms.continuous & ~forms.dependent
    return next(forms.variables_in(commonest(map(forms.mask, uses), allowed)), None)


def _tree(
    planner: Planner, task: Task, queries: Queries, small: int
) -> Steps[tuple[EvidenceTree, int]]:
    """Also gives how many queries it keeps: those that a part with few variables can answer."""
    forms, graph = planner.forms, planner.forms.graph
    root, kept = EvidenceTree(task, queries=queries), 0
    todo = [root]
    while todo:
        planner.charge()
        yield
        part = todo.pop()
        formula, weight = part.task
        core = formula.args[0] if type(formula) is Not else formula
        tasks: list[Task] = []
        if weight is not forms.zero:
            offset = graph.const(flattened(weight)[1])
            tasks = independent_tasks(forms, part.task)
            tasks += [] if offset is forms.zero else [Task(graph.true, offset)]
        elif type(core) in (And, Or):
            part.negated = (type(core) is Or) == (core is formula)
            args = core.args if type(core) is And else map(graph.negate, core.args)
            tasks = [Task(forms.conjoin(own), weight) for own in components(args, forms.free)]
        itself = (formula, graph.negate(formula))
        if len(tasks) > 1 and part.queries:
            part.children = [EvidenceTree(own) for own in tasks]
            _hand_down(forms, part, itself)
            todo += part.children
        if (mask := free_in(forms, part.task)).bit_count() > small:
            easy = [i for i, q in part.queries.items() if not forms.free(q) & mask]
            easy += [i for i, q in part.queries.items() if q in itself]
            part.queries = {index: part.queries[index] for index in easy}
        kept += len(part.queries)
    return root, kept


def _hand_down(forms: Forms, part: EvidenceTree, itself: Sequence[Node]) -> None:
    """Gives each query to the one child that it shares variables with, if there is one."""
    largest = max(part.children, key=lambda child: free_in(forms, child.task).bit_count())
    others = (child for child in part.children if child is not largest)
    owners = {place: child for child in others for place in places(free_in(forms, child.task))}
    whole = free_in(forms, part.task)
    minor = whole ^ free_in(forms, largest.task)
    for index, query in list(part.queries.items()):
        if query not in itself and (mask := forms.free(query) & whole):
            child = owners[(mask & minor).bit_length() - 1] if mask & minor else largest
            if mask & free_in(forms, child.task) == mask:
                child.queries[index] = part.queries.pop(index)


@dataclass
class _Passes:
    planner: Planner
    found: dict[int, Pair]
    weighted: bool

    def _both(self, a: Pair, b: Pair) -> Pair:
        plans = self.planner.plans
        return plans.product([a[0], b[0]]), plans.mix(a[1], plans.one, b[1])

    def _weighed(self, value: Pair, outside: Pair) -> Plan:
        plans = self.planner.plans
        return plans.total(map(plans.product, zip(value, outside, strict=True)), self.weighted)

    def _given(self, part: EvidenceTree, condition: Node) -> Steps[Pair]:
        """Where a part has a weight it is asserted, so its failing counts for nothing."""
        planner, forms, (formula, weight) = self.planner, self.planner.forms, part.task
        holds = yield planner.plan(Task(forms.conjoin([formula, condition]), weight))
        if weight is not forms.zero:
            return holds, planner.plans.zero
        return holds, (yield planner.event(forms.conjoin([forms.graph.negate(formula), condition])))

    def up(self, part: EvidenceTree) -> Steps[None]:
        if not part.children:
            part.value = yield self._given(part, self.planner.forms.graph.true)
            return
        yield each(map(self.up, part.children))
        *_, value = accumulate((child.value for child in part.children), self._both)
        part.value = (value[1], value[0]) if part.negated else value

    def down(self, part: EvidenceTree, outside: Pair) -> Steps[None]:
        planner, forms, plans = self.planner, self.planner.forms, self.planner.plans
        planner.charge()
        for index, query in part.queries.items():
            masses = []
            for condition in (query, forms.graph.negate(query)):
                if condition is part.task.formula:
                    value = part.value[0], plans.zero
                elif forms.graph.negate(condition) is part.task.formula:
                    value = plans.zero, part.value[1]
                elif forms.free(query) & free_in(forms, part.task):
                    value = yield self._given(part, condition)
                else:
                    chance = yield planner.event(condition)
                    holds, fails = (plans.product([chance, own]) for own in part.value)
                    value = holds, fails
                masses.append(self._weighed(value, outside))
            self.found[index] = masses[0], masses[1]
        holds, fails = outside[::-1] if part.negated else outside
        values, unit = [child.value for child in part.children], (plans.one, plans.zero)
        before = accumulate(values, self._both, initial=unit)
        after = list(accumulate(reversed(values[1:]), self._both, initial=unit))
        for child, left, right in zip(part.children, before, reversed(after), strict=False):
            rest = self._weighed(self._both(left, right), (holds, fails))
            yield self.down(child, (rest, fails))
