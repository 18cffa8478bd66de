"""Shrinks the weights: constants become coins, and like observations share one term."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from fractions import Fraction

from hplp_solver import operators as op
from hplp_solver.bounds.density import Observed, observation, spelled_out
from hplp_solver.bounds.forms import Forms, Terms, flattened
from hplp_solver.bounds.prepare.lower import Options
from hplp_solver.distributions import FLIP, GAUSSIAN, NORMAL
from hplp_solver.errors import UnsupportedError
from hplp_solver.graph import number_of
from hplp_solver.interval import Interval, outward
from hplp_solver.nodes import Apply, Node, Number, by_id
from hplp_solver.ranges import enclose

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


def _sum_of_squares(forms: Forms, residuals: list[tuple[Number, Node]], basis: list[Node]) -> Node:
    """sum(count * residual ** 2) as one square for each term, and what no choice of them removes."""
    size = len(basis) + 1
    gram = [[Fraction(0)] * size for _ in range(size)]
    for count, residual in residuals:
        terms, offset = flattened(residual)
        weights = {node: weight for weight, node in terms}
        row = [*(weights[node] for node in basis), offset]
        for i in range(size):
            for j in range(i, size):
                gram[i][j] += count * row[i] * row[j]
    squares: Terms = []
    for i, node in enumerate(basis):
        if pivot := gram[i][i]:
            form = forms.sum(
                [(1, node), *((gram[i][j] / pivot, basis[j]) for j in range(i + 1, size - 1))],
                gram[i][-1] / pivot,
            )
            squares.append((pivot, forms.power(form, 2)))
            for j in range(i + 1, size):
                for k in range(j, size):
                    gram[j][k] -= gram[i][j] * gram[i][k] / pivot
    return forms.sum(squares, gram[-1][-1])


def pooled(forms: Forms, weight: Node) -> Node:
    """The same weight up to a constant, at a cost that does not grow with the observations."""
    graph, kept = forms.graph, []
    normal: dict[tuple, Terms] = defaultdict(list)
    alike: dict[tuple, list[Number]] = defaultdict(list)
    for count, term in flattened(weight)[0]:
        if (
            type(term) is not Apply
            or not isinstance(term.operator, Observed)
            or type(count) is not int
        ):
            kept.append((count, term))
        elif (family := term.operator.family) in (NORMAL, GAUSSIAN):
            residual = forms.subtract(*term.args[:2])
            basis = tuple(sorted((node for _, node in flattened(residual)[0]), key=by_id))
            normal[family, term.args[2], basis].append((count, residual))
        elif (value := number_of(term.args[0])) is not None:
            alike[family, term.args[1:]] += [value] * count
        else:
            kept.append((count, term))
    for (family, parameters), data in alike.items():
        kept.append((1, graph.apply(observation(graph, family, tuple(data)), *parameters)))
    for (family, spread, basis), residuals in normal.items():
        operator, count = observation(graph, family), sum(count for count, _ in residuals)
        if len(residuals) <= max(len(basis), 1) or len(basis) > MOST_REGRESSORS:
            kept += [
                (own, graph.apply(operator, residual, forms.zero, spread))
                for own, residual in residuals
            ]
            continue
        squares = _sum_of_squares(forms, residuals, list(basis))
        if variance := number_of(forms.power(spread, 2) if family is NORMAL else spread):
            kept.append((Fraction(-1, 2) / variance, squares))
        else:  # Their product is the density at their root mean square, to the power of their number.
            typical = forms.apply(op.SQRT, graph.scale(Fraction(1, count), squares))
            kept.append((count, graph.apply(operator, typical, forms.zero, spread)))
    return forms.sum(flattened(forms.sum(kept))[0])
