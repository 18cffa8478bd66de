"""Normal observations in normal form: their sums of squares, and the normals that they observe.

Squares are kept as squares of linear forms, since multiplied out they would cancel.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction

from hplp_solver.conditioning.density import Observed, observation
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Const, Node, Number, by_id
from hplp_solver.normal_form.facts import is_normal, variance_of
from hplp_solver.normal_form.forms import Forms, Terms, flattened

MOST_CHAINED, MOST_USES = 16, 3
MOST_REGRESSORS = 12


def _squares(forms: Forms, residuals: Terms, basis: Sequence[Node]) -> tuple[Terms, Number]:
    """sum(count * residual ** 2) as weighted squares of one form a term, and a constant."""
    size = len(basis) + 1
    gram = [[Fraction(0)] * size for _ in range(size)]
    for count, residual in residuals:
        terms, offset = flattened(residual)
        weights = {node: weight for weight, node in terms}
        row = [*(weights.get(node, 0) for node in basis), offset]
        for i in range(size):
            for j in range(i, size):
                gram[i][j] += count * row[i] * row[j]
    squares: Terms = []
    for i in range(size - 1):
        if pivot := gram[i][i]:
            form = forms.sum(
                ((gram[i][j] / pivot, basis[j]) for j in range(i, size - 1)), gram[i][-1] / pivot
            )
            squares.append((pivot, form))
            for j in range(i + 1, size):
                for k in range(j, size):
                    gram[j][k] -= gram[i][j] * gram[i][k] / pivot
    return squares, gram[-1][-1]


def _pooled_normals(
    forms: Forms, residuals: Terms, basis: Sequence[Node], variance: Node, apart: bool
) -> Terms:
    graph, count = forms.graph, sum(count for count, _ in residuals)

    if count <= max(len(basis), 1) or len(basis) > MOST_REGRESSORS:
        return [(own, _density(forms, residual, variance)) for own, residual in residuals]
    squares, least = _squares(forms, residuals, basis)
    if type(variance) is Const or (apart and all(map(is_normal, basis))):
        kept: Terms = [
            (1, _density(forms, form, graph.scale(1 / Fraction(own), variance)))
            for own, form in squares
        ]
        count, total = count - len(squares), forms.sum([], least)
    else:  # Apart, the factors would be unbounded as the variance nears 0.
        kept, total = [], forms.sum(((own, forms.power(form, 2)) for own, form in squares), least)
    return [*kept, _at_root_mean_square(forms, count, total, variance)]


def _density(forms: Forms, residual: Node, variance: Node) -> Node:
    return forms.graph.apply(observation(forms.graph, GAUSSIAN), residual, forms.zero, variance)


def _at_root_mean_square(
    forms: Forms, count: Number, squares: Node, variance: Node
) -> tuple[Number, Node]:
    """A product of densities is that at their root mean square, to the power of their number."""
    residual = forms.apply(op.SQRT, forms.graph.scale(Fraction(1, count), squares))
    return count, _density(forms, residual, variance)


def pooled(forms: Forms, weight: Node, apart: bool = False) -> Node:
    """The same weight up to a constant, with one term for many normal observations.

    With `apart`, a normal mean keeps a factor of its own, for `absorb_normals`.
    """
    kept: Terms = []
    normal: dict[Node, dict[frozenset[Node], Terms]] = defaultdict(lambda: defaultdict(list))
    for count, term in flattened(weight)[0]:
        operator = (
            term.operator if type(term) is Apply and count.denominator == 1 and count > 0 else None
        )
        if isinstance(operator, Observed) and operator.family in (NORMAL, GAUSSIAN):
            residual = forms.subtract(*term.args[:2])
            variance = forms.power(term.args[2], 2 if operator.family is NORMAL else 1)
            basis = frozenset(node for _, node in flattened(residual)[0])
            normal[variance][basis].append((count, residual))
        else:
            kept.append((count, term))
    for variance, groups in normal.items():
        largest = max(groups, key=len)
        for basis in [b for b in groups if b < largest and len(largest) <= MOST_REGRESSORS]:
            groups[largest] += groups.pop(basis)  # As for a regression's point at 0.
        curves: dict[int, Terms] = defaultdict(list)  # By the variables of a nonlinear mean.
        for basis, residuals in groups.items():
            if len(residuals) == 1:
                curves[forms.mask(residuals[0][1])] += residuals
            else:
                kept += _pooled_normals(forms, residuals, sorted(basis, key=by_id), variance, apart)
        for mask, residuals in curves.items():
            if len(residuals) > max(mask.bit_count(), 1) and forms.mask(variance):
                squares = stacked(forms, forms.sum((n, forms.power(r, 2)) for n, r in residuals))
                kept.append(
                    _at_root_mean_square(forms, sum(n for n, _ in residuals), squares, variance)
                )
            else:
                kept += [
                    t
                    for own in residuals
                    for t in _pooled_normals(forms, [own], _basis(own[1]), variance, apart)
                ]
    return forms.sum(term for term in flattened(forms.sum(kept))[0] if forms.mask(term[1]))


def _basis(residual: Node) -> list[Node]:
    return [node for _, node in flattened(residual)[0]]


def absorb_normals(forms: Forms, weight: Node, others: list[Node]) -> tuple[Node, list[Node]]:
    """Conditions normal variables on normal observations whose variance or slope is random.

    With z ~ N(0, v) and a z + r ~ N(0, s) observed, r ~ N(0, a a v + s) is what remains of the
    weight, and z is normal with mean -a v r / (a a v + s) and variance v s / (a a v + s).
    """
    graph, chained = forms.graph, 0

    def times(a: Node, b: Node) -> Node:
        return forms.apply(op.MUL, a, b)

    while True:
        terms, busy = flattened(weight)[0], 0
        changes: dict[Node, Node] = {}
        uses = Counter(
            z for _, term in terms for z in forms.variables_in(forms.mask(term) & forms.normals)
        )
        for count, term in reversed(terms):
            if (
                count != 1
                or type(term) is not Apply
                or term.operator is not observation(graph, GAUSSIAN)
            ):
                continue
            residual, _, noise = term.args
            for z in sorted(
                forms.variables_in(forms.mask(residual) & forms.normals & ~forms.mask(noise)),
                key=uses.__getitem__,
            ):
                # Each further weight that z is in makes the formulas grow, so few are followed.
                if (
                    uses[z] > MOST_USES
                    or (uses[z] > 1 and (changes or chained == MOST_CHAINED))
                    or forms.mask(term) & busy
                    or not (line := forms.affine(residual, z))
                ):
                    continue
                (slope, rest), prior = line, z.args[1]
                total = forms.sum([(1, times(prior, forms.power(slope, 2))), (1, noise)])
                fresh = forms.normal(z.name, variance_of(z), (z, "posterior"))
                forms.noises.add((z, "posterior"))
                share = forms.power(total, -1)
                spread = forms.power(
                    forms.sum(
                        [(1, times(times(prior, forms.power(slope, 2)), forms.power(noise, -1)))], 1
                    ),
                    Fraction(-1, 2),
                )
                changes[z] = forms.sum(
                    [
                        (-1, times(times(times(prior, slope), share), rest)),
                        (1, times(spread, fresh)),
                    ]
                )
                changes[term] = graph.apply(term.operator, rest, forms.zero, total)
                chained, busy = (
                    chained + (uses[z] > 1),
                    busy | (-1 if uses[z] > 1 else forms.bits[z]),
                )
                break
        if not changes:
            return weight, others
        weight, *others = forms.replace([weight, *others], changes)
