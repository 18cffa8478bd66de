"""Sums of many independent terms that are each a fixed number or else continuous, as losses are.

Such a sum has one point mass. It becomes a flip that chooses between that value and one merged
variable, whose two tails are tables that serve every threshold.
"""

from __future__ import annotations

from collections import Counter
from decimal import Decimal
from functools import reduce

from hplp_solver.distributions import FLIP
from hplp_solver.integration.plan import Compound, CompoundTerm, Constant
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Cases, Node, Number, Sum, postorder
from hplp_solver.ir.parts import chooses, flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Combination, Forms, Task, Terms
from hplp_solver.normal_form.structure import components
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import ALL, NONE, Mass
from hplp_solver.planning.case import Case
from hplp_solver.planning.merged import MERGED, OFF_ITS_ATOM
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps, each, run

LEAST_TERMS = 5  # Fewer are as quickly branched on.
MOST_OPTIONS = 32  # Of one term.
RAREST = Decimal("1e-100")  # A table is divided by the chance that the sum is off its point mass.


def compound(case: Case) -> Task:
    forms, known = case.forms, case.planner.compounds
    size = (case.free & forms.continuous).bit_count()
    if size < LEAST_TERMS or "tables" not in case.planner.switches:
        return case.task

    def is_candidate(node: Node) -> bool:
        if type(node) is not Sum or not (forms.switches(node) or node in forms.kinked):
            return False
        own = len(node.args) > 1 and not forms.mask(node) & (CONTEXT | forms.levels)
        return own and node in case.modules

    nodes = postorder(case.task, lambda node: forms.is_random(node) and not is_candidate(node))
    sums = list(filter(is_candidate, nodes))
    for total in sums:
        if total not in known:
            known[total] = _compounded(case.planner, total)
    new = {total: known[total] for total in sums if known[total] is not total}
    return forms.substitute(case.task, new) if new else case.task


def _compounded(planner: Planner, total: Node) -> Node:
    """The sum with one variable for all such terms, or else itself."""
    forms, graph = planner.forms, planner.forms.graph
    terms, offset = flattened(total)
    clusters = list(map(forms.sum, components(terms, lambda term: forms.free(term[1]))))
    rough = {node: options for node in clusters if (options := _options(forms, node))}
    if len(rough) < LEAST_TERMS:
        return total
    counts: Counter[CompoundTerm] = Counter()
    parts: Terms = []
    others: Terms = []
    for node in clusters:
        if node in rough and (found := run(_term(planner, node, rough[node]))):
            counts[found[0]] += 1
            parts.append((1, forms.sum([(1, node)], -found[1])))
            offset += found[1]
        else:
            others.append((1, node))
    atom, rest = reduce(_both, counts.elements(), (ALL, NONE))
    if len(parts) < LEAST_TERMS or rest.lo < RAREST:
        return total
    expression = forms.sum(parts)
    variable = graph.variable(Combination(expression), MERGED, (), OFF_ITS_ATOM)
    forms.ranges[variable] = Interval(*forms.range(expression))
    plans = (planner.plans.make(Compound, tuple(counts.items()), rest, up) for up in (False, True))
    planner.given_laws[variable] = run(planner.merged_law(expression, *plans))
    rare = min(atom, rest, key=lambda mass: mass.hi)  # Its complement then loses no digits.
    chance = graph.enclosed(expression, *rare.fractions())
    name = f"{'all terms are' if rare is atom else 'some term is not'} 0"
    flip = graph.variable(name, FLIP, [chance], expression)
    value = graph.cases([(flip if rare is rest else graph.negate(flip), variable)], forms.zero)
    return forms.sum([(1, value), *others], offset)


def _both(so_far: tuple[Mass, Mass], term: CompoundTerm) -> tuple[Mass, Mass]:
    atom, rest = so_far
    return atom.times(term.atom), rest.plus(atom.times(term.rest))


def _options(forms: Forms, root: Node) -> list[tuple[Node, Node]] | None:
    """Conditions that exclude each other, with values: some constant, and the others smooth."""
    found: list[tuple[Node, Node]] = []
    todo: list[tuple[Node, Node]] = [(forms.graph.true, root)]
    while todo:
        when, node = todo.pop()
        if number_of(node) is not None or forms.smooth(node):
            found.append((when, node))
            continue
        numbers = postorder([node], lambda n: not n.boolean)
        choice = next((n for n in reversed(numbers) if chooses(n) and not forms.smooth(n)), None)
        if choice is None or len(found) + len(todo) > MOST_OPTIONS:
            return None
        for condition, value in _alternatives(forms, choice):
            if (both := forms.conjoin([when, condition])) is not forms.graph.false:
                todo.append((both, forms.replace([node], {choice: value})[0]))
    return found if len({forms.smooth(value) for _, value in found}) == 2 else None


def _alternatives(forms: Forms, node: Node) -> list[tuple[Node, Node]]:
    if type(node) is Cases:
        return forms.options(node)
    assert type(node) is Apply
    a, *rest = (forms.sum([(1, x)]) for x in forms.graph.candidates(node))
    b = forms.apply(node.operator, *rest) if len(rest) > 1 else rest[0]
    first = forms.less(a, b) if node.operator.extreme < 0 else forms.less(b, a)
    return [(first, a), (forms.graph.negate(first), b)]


def _term(
    planner: Planner, node: Node, options: list[tuple[Node, Node]]
) -> Steps[tuple[CompoundTerm, Number] | None]:
    """The term less its one constant value, and that value. Its chance must need no integral."""
    forms, graph = planner.forms, planner.forms.graph
    constants = {number for _, value in options if (number := number_of(value)) is not None}
    if len(constants) > 1:
        return None
    [constant] = constants
    smooth = [(when, forms.sum([(1, x)], -constant)) for when, x in options if forms.smooth(x)]
    moving = forms.disjoin(when for when, _ in smooth)
    atom, rest = (yield planner.event(graph.negate(moving))), (yield planner.event(moving))
    if type(atom) is not Constant or type(rest) is not Constant:
        return None
    unders = [(when, forms.less(x, graph.slot(0))) for when, x in smooth]
    overs = [(when, graph.negate(under)) for when, under in unders]
    tails = (planner.event(forms.disjoin(map(forms.conjoin, side))) for side in (unders, overs))
    sides = yield planner.within((), each(tails))
    law = yield planner.merged_law(forms.sum([(1, node)], -constant), *sides)
    return CompoundTerm(law, atom.mass, rest.mass), constant
