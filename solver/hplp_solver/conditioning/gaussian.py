"""Conditions linear-Gaussian models in closed form, in exact rational arithmetic."""

from __future__ import annotations

import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import Observed
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.distributions.family import Family
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Sum, Var, postorder
from hplp_solver.ir.parts import flattened

CONSTANT_BITS = 64


def fixed_variance(family: Family, spread: Node) -> Number | None:
    """Of a normal law whose second parameter is `spread`, if it is a positive rational."""
    if family is NORMAL and type(spread) is Apply and spread.operator is op.SQRT:
        family, spread = GAUSSIAN, spread.args[0]
    value = number_of(spread)
    if family not in (NORMAL, GAUSSIAN) or value is None or value <= 0:
        return None
    return value * value if family is NORMAL else value


def _short(number: Fraction) -> Fraction:
    """Large terms of the constant cancel, so floats will not do, but exact ones grow too long."""
    return Fraction((number.numerator << CONSTANT_BITS) // number.denominator, 1 << CONSTANT_BITS)


def _log_normaliser(variance: Number) -> float:
    return (
        math.log(2 * math.pi) + math.log(variance.numerator) - math.log(variance.denominator)
    ) / 2


class Information:
    """The log density -x' precision x / 2 + potential' x + constant, stored sparsely."""

    def __init__(self) -> None:
        self.precision: dict[Node, dict[Node, Fraction]] = defaultdict(dict)
        self.potential: dict[Node, Fraction] = defaultdict(Fraction)
        self.constant: Fraction = Fraction(0)
        self.log_scale = 0.0  # The irrational part of the constant.

    def add(self, residual: Node, variance: Number) -> None:
        terms, offset = flattened(residual)
        self.constant -= _short(Fraction(offset * offset) / variance / 2)
        self.log_scale -= _log_normaliser(variance)
        for a, x in terms:
            share, row = Fraction(a) / variance, self.precision[x]
            self.potential[x] -= share * offset
            for b, y in terms:
                row[y] = row.get(y, 0) + share * b

    def eliminate(self, x: Node) -> tuple[list[tuple[Fraction, Node]], Fraction, Fraction]:
        """Integrates x out, and returns its law given the rest: terms, offset and variance."""
        row = self.precision.pop(x)
        variance = 1 / row.pop(x)
        offset, terms = (
            self.potential.pop(x) * variance,
            [(-a * variance, y) for y, a in row.items()],
        )
        self.constant += _short(offset * offset / variance / 2)
        self.log_scale += _log_normaliser(variance)
        for y, a in row.items():
            other = self.precision[y]
            del other[x]
            self.potential[y] -= a * offset
            for slope, z in terms:
                other[z] = other.get(z, 0) + a * slope
        return terms, offset, variance

    def sparsest_first(self, variables: set[Node]) -> Iterator[Node]:
        """A minimum-degree order. The caller eliminates each before it asks for the next."""
        rows = self.precision
        heap = [(len(rows[x]), -x.id, x) for x in variables]
        heapq.heapify(heap)
        while heap:
            degree, _, x = heapq.heappop(heap)
            if x in rows and degree == len(rows[x]):
                near = variables.intersection(rows[x]) - {x}
                yield x
                for y in near:
                    heapq.heappush(heap, (len(rows[y]), -y.id, y))


def condition(
    graph: Graph, weights: list[Node], others: list[Node], budget: Budget
) -> tuple[list[Node], list[Node], float]:
    """Drops the weights on linear functions of normals, whose posterior takes their place.

    Also returns the log of their mean, or NaN if nothing reads those normals.
    """
    linear: set[Node] = set()
    for node in postorder(weights):
        if type(node) is Var and len(node.args) == 2 and fixed_variance(node.family, node.args[1]):
            linear.update([node] if node.args[0] in linear else [])
        elif number_of(node) is not None or (type(node) is Sum and linear.issuperset(node.args)):
            linear.add(node)
    information, rest, residuals = Information(), [], []
    for weight in weights:
        if weight in linear:  # exp(a x) only shifts a normal.
            residuals.append(weight)
            information.constant += flattened(weight)[1]
            for slope, variable in flattened(weight)[0]:
                information.potential[variable] += slope
            continue
        if (
            type(weight) is Apply
            and isinstance(weight.operator, Observed)
            and len(weight.args) == 3
        ):
            variance = fixed_variance(weight.operator.family, weight.args[2])
            if variance and linear.issuperset(weight.args[:2]):
                residuals.append(graph.subtract(*weight.args[:2]))
                information.add(residuals[-1], variance)
                continue
        rest.append(weight)
    variables: set[Node] = set()
    for node in postorder(residuals):
        if type(node) is Var:
            variables.add(node)
            information.add(
                graph.subtract(node, node.args[0]), fixed_variance(node.family, node.args[1]) or 1
            )
    kept = variables.intersection(postorder([*rest, *others], lambda n: n not in variables))
    for variable in information.sparsest_first(variables - kept) if kept else ():
        budget.check()
        information.eliminate(variable)
    laws = [
        (variable, information.eliminate(variable)) for variable in information.sparsest_first(kept)
    ]
    posterior: dict[Node, Node] = {}
    for variable, (terms, offset, variance) in reversed(laws):
        assert type(variable) is Var
        mean = graph.linear([(slope, posterior[node]) for slope, node in terms], offset)
        posterior[variable] = graph.variable(
            variable.name, GAUSSIAN, [mean, graph.const(variance)], (variable, "posterior")
        )
    new = graph.substitute([*rest, *others], posterior) if posterior else [*rest, *others]
    known = not information.precision and abs(information.constant) < sys.float_info.max
    log_mean = information.constant + information.log_scale if known else math.nan
    return new[: len(rest)], new[len(rest) :], log_mean
