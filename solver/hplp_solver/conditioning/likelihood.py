"""Shrinks the weights: constants become coins, and like observations share one term."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

from hplp_solver.conditioning.density import Observed, observation, spelled_out
from hplp_solver.conditioning.lower import Options
from hplp_solver.distributions import EXPONENTIAL, FLIP, GAUSSIAN, NORMAL
from hplp_solver.distributions.family import Family
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Const, Node, Number, by_id
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.facts import is_normal
from hplp_solver.normal_form.forms import Forms, Terms, flattened
from hplp_solver.numerics.interval import Interval, outward

LEAST_POWER_OF_TWO = -100_000
MOST_REGRESSORS = 12


def _exp(log: Interval) -> tuple[Fraction, Fraction]:
    """Rational bounds that do not underflow."""
    power = int(max(log.hi / math.log(2), LEAST_POWER_OF_TWO))
    scaled = outward.exp(log - outward.log(Interval.point(2.0)) * power)
    return Fraction(float(scaled.lo)) * Fraction(2) ** power, Fraction(float(scaled.hi)) * Fraction(
        2
    ) ** power


def as_coins(forms: Forms, options: Options, token: Hashable) -> Node:
    """Weights that are constants act as evidence that a coin of that relative weight came up."""
    graph = forms.graph
    spelled = [
        (when, spelled_out(forms, value)) for when, value in options if value is not graph.null
    ]
    logs = [(when, enclose(value)) for when, value in spelled if value is not graph.null]
    top = max((float(log.hi) for _, log in logs), default=0.0)
    if not math.isfinite(top):
        raise UnsupportedError(
            "the evidence observes a value whose density is infinite",
            hint="observe a small range around it",
        )
    if len(logs) == 1:
        return logs[0][0]
    ways = []
    for index, (when, log) in enumerate(logs):
        lower, upper = _exp(log - top)
        chance = graph.enclosed((token, index), min(lower, Fraction(1)), min(upper, Fraction(1)))
        ways.append(
            graph.conjoin(
                [when, graph.variable("the weight of the evidence", FLIP, [chance], (token, index))]
            )
        )
    return graph.disjoin(ways)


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

    def density(residual: Node, variance: Node) -> Node:
        return graph.apply(observation(graph, GAUSSIAN), residual, forms.zero, variance)

    if count <= max(len(basis), 1) or len(basis) > MOST_REGRESSORS:
        return [(own, density(residual, variance)) for own, residual in residuals]
    squares, least = _squares(forms, residuals, basis)
    if type(variance) is Const or (apart and all(map(is_normal, basis))):
        kept: Terms = [
            (1, density(form, graph.scale(1 / Fraction(own), variance))) for own, form in squares
        ]
        count, total = count - len(squares), forms.sum([], least)
    else:  # Apart, the factors would be unbounded as the variance nears 0.
        kept, total = [], forms.sum(((own, forms.power(form, 2)) for own, form in squares), least)
    # A product of densities is that at their root mean square, to the power of their number.
    return [
        *kept,
        (count, density(forms.apply(op.SQRT, graph.scale(Fraction(1, count), total)), variance)),
    ]


def pooled(forms: Forms, weight: Node, apart: bool = False) -> Node:
    """The same weight up to a constant, at a cost that does not grow with the observations.

    With `apart`, a normal mean keeps a factor of its own, for `absorb_normals`.
    """
    graph, kept = forms.graph, []
    normal: dict[Node, dict[frozenset[Node], Terms]] = defaultdict(lambda: defaultdict(list))
    alike: dict[tuple[Family, tuple[Node, ...]], list[Number]] = defaultdict(list)
    for count, term in flattened(weight)[0]:
        if (
            type(term) is not Apply
            or not isinstance(term.operator, Observed)
            or count.denominator > 1
        ):
            kept.append((count, term))
        elif (family := term.operator.family) in (NORMAL, GAUSSIAN):
            residual = forms.subtract(*term.args[:2])
            variance = forms.power(term.args[2], 2 if family is NORMAL else 1)
            normal[variance][frozenset(node for _, node in flattened(residual)[0])].append(
                (count, residual)
            )
        elif (value := number_of(term.args[0])) is not None:
            alike[family, term.args[1:]] += [value] * int(count)
        else:
            kept.append((count, term))
    for (family, parameters), data in alike.items():
        if family is EXPONENTIAL:  # Its log density is linear in the value.
            mean = graph.const(Fraction(sum(data), len(data)))
            kept.append((len(data), graph.apply(observation(graph, family), mean, *parameters)))
        else:
            kept.append((1, graph.apply(observation(graph, family, tuple(data)), *parameters)))
    for variance, groups in normal.items():
        largest = max(groups, key=len)
        for basis in [
            basis for basis in groups if basis < largest and len(largest) <= MOST_REGRESSORS
        ]:
            groups[largest] += groups.pop(basis)  # As for a regression's point at 0.
        for basis, residuals in groups.items():
            kept += _pooled_normals(forms, residuals, sorted(basis, key=by_id), variance, apart)
    return forms.sum(term for term in flattened(forms.sum(kept))[0] if forms.mask(term[1]))
