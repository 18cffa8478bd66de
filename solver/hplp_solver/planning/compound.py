"""Sums of many independent terms that each have a few point masses and a density, as losses do.

Such a sum becomes a choice among its own point masses and one merged variable, whose two tails are
tables that serve every threshold.
"""

from __future__ import annotations

from collections import Counter
from decimal import Decimal

from hplp_solver.distributions import CATEGORICAL
from hplp_solver.integration.compounds import point_masses
from hplp_solver.integration.plan import Atoms, CompoundTail, CompoundTerm, Constant
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Cases, Node, Number, Sum, Var, postorder
from hplp_solver.ir.parts import chooses, flattened
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Combination, Forms, Task, Terms
from hplp_solver.normal_form.structure import commonest, components
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import ALL, NONE
from hplp_solver.planning.case import Case
from hplp_solver.planning.merged import MERGED, OFF_ITS_ATOM
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps, each, run

# With fewer terms that have both kinds of value, or fewer splits in all, branching is as quick.
LEAST_TERMS, LEAST_SPLITS = 3, 5
MOST_OPTIONS = 32  # Of one term.
MOST_CASES = 16  # Of the common causes together.
MOST_ATOMS = 256  # Of the sum. A term that would give it more is left out.
RAREST = Decimal("1e-100")  # A table is divided by the chance that the sum is off its point masses.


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


def _compounded(planner: Planner, total: Node, cases: int = 1) -> Node:
    """The sum with one variable for all such terms, or else itself."""
    forms, graph = planner.forms, planner.forms.graph
    terms, offset = flattened(total)
    clusters = list(map(forms.sum, components(terms, lambda term: forms.free(term[1]))))
    if len(clusters) < LEAST_TERMS:
        return _by_common_cause(planner, total, cases)
    rough = {node: options for node in clusters if (options := _options(forms, node))}
    splits = [len(own) - 1 for own in rough.values() if any(forms.smooth(x) for _, x in own)]
    if len(splits) < LEAST_TERMS or sum(splits) < LEAST_SPLITS:
        return total
    counts: Counter[CompoundTerm] = Counter()
    parts: Terms = []
    others: Terms = []
    atoms: Atoms = ((0, ALL),)
    rest = NONE
    for node in clusters:
        term, least = run(_term(planner, node, rough[node])) if node in rough else (None, 0)
        both = term and point_masses(atoms, rest, term.atoms, term.rest)
        if term and both and len(both[0]) <= MOST_ATOMS:
            counts[term] += 1
            parts.append((1, forms.sum([(1, node)], -least)))
            (atoms, rest), offset = both, offset + least
            forms.effort += len(atoms) * len(term.atoms)
        else:
            others.append((1, node))
    if len(parts) < LEAST_TERMS or rest.lo < RAREST:
        return total
    expression = forms.sum(parts)
    variable = graph.variable(Combination(expression), MERGED, (), OFF_ITS_ATOM)
    forms.ranges[variable] = Interval(*forms.range(expression))
    plans = (
        planner.plans.make(CompoundTail, tuple(counts.items()), rest, up) for up in (False, True)
    )
    planner.given_laws[variable] = run(planner.merged_law(expression, *plans))
    outcomes = [(variable, rest), *((graph.const(value), mass) for value, mass in atoms)]
    weights = [graph.enclosed((expression, x), *mass.fractions()) for x, mass in outcomes]
    index = graph.variable("the kind of total", CATEGORICAL, weights, expression)
    branches = [(graph.equal(index, graph.const(i)), x) for i, (x, _) in enumerate(outcomes)]
    return forms.sum([(1, graph.cases(branches[:-1], branches[-1][1])), *others], offset)


def _by_common_cause(planner: Planner, total: Node, cases: int) -> Node:
    """Given the choice that most of them share, the terms may be independent."""
    forms, graph = planner.forms, planner.forms.graph
    masks = [forms.free(node) for _, node in flattened(total)[0]]
    cause = next(forms.variables_in(commonest(masks, forms.choices & ~forms.dependent)), None)
    if cause is None or sum(bool(mask & forms.bits[cause]) for mask in masks) < LEAST_TERMS:
        return total
    states = [True, False] if cause.boolean else range(len(cause.args))
    if (cases := cases * len(states)) > MOST_CASES:
        return total
    given = [forms.replace([total], {cause: graph.const(state)})[0] for state in states]
    sums = [_compounded(planner, own, cases) for own in given]
    whens = (graph.equal(cause, graph.const(state)) for state in states)
    return total if sums == given else graph.cases(zip(whens, sums[:-1], strict=False), sums[-1])


def _options(forms: Forms, root: Node) -> list[tuple[Node, Node]] | None:
    """Conditions that exclude each other, with values: some constant, and any others smooth."""
    found: list[tuple[Node, Node]] = []
    todo: list[tuple[Node, Node]] = [(forms.graph.true, root)]
    # With other parameters, a variable in a value would no longer be the one in its condition.
    kept: dict[Node, Node] = {x: x for x in forms.variables_in(forms.free(root) & forms.dependent)}
    while todo:
        when, node = todo.pop()
        if number_of(node) is not None or forms.smooth(node):
            found.append((when, node))
            continue
        numbers = postorder([node], lambda n: not n.boolean and type(n) is not Var)
        choice = next((n for n in reversed(numbers) if chooses(n) and not forms.smooth(n)), None)
        if choice is None or len(found) + len(todo) > MOST_OPTIONS:
            return None
        for condition, value in _alternatives(forms, choice):
            if (both := forms.conjoin([when, condition])) is not forms.graph.false:
                todo.append((both, forms.replace([node], kept | {choice: value})[0]))
    return found if any(number_of(value) is not None for _, value in found) else None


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
) -> Steps[tuple[CompoundTerm | None, Number]]:
    """The term less its least constant value, and that value. It must need no integral."""
    forms, graph = planner.forms, planner.forms.graph
    conditions: dict[Number | None, list[Node]] = {None: []}
    for when, value in options:
        conditions.setdefault(number_of(value), []).append(when)
    plans = yield each(planner.event(forms.disjoin(own)) for own in conditions.values())
    if any(type(plan) is not Constant for plan in plans):
        return None, 0
    values = [value for value in conditions if value is not None]
    least, (rest, *masses) = min(values), (plan.mass for plan in plans)
    pairs = sorted(zip(values, masses, strict=True))
    atoms = tuple((value - least, mass) for value, mass in pairs if mass.hi or value == least)
    limit = forms.sum([(1, graph.slot(0))], least)
    unders = [(when, forms.less(x, limit)) for when, x in options if number_of(x) is None]
    overs = [(when, graph.negate(under)) for when, under in unders]
    tails = (planner.event(forms.disjoin(map(forms.conjoin, side))) for side in (unders, overs))
    cdf, sf = yield planner.within((), each(tails))
    if cdf.tabulated or sf.tabulated:  # A chain's links have lattices that suit each table.
        return None, 0
    law = yield planner.merged_law(forms.sum([(1, node)], -least), cdf, sf)
    return CompoundTerm(law, atoms, rest), least
