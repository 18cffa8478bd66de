"""Expressions between which an undecided number lies, from the ranges of unexpanded calls."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.conditioning.density import Observed
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Cases, Node, Pending, Sum
from hplp_solver.ir.parts import branches_of
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval

# Their first parameter is a location, and their density falls with the distance from it.
PEAKED = frozenset({"normal", "gaussian", "laplace", "logistic"})
RISING = (op.MIN, op.MAX, op.EXP, op.FLOOR, op.TRUNCATE)  # And defined everywhere.


class Ends(NamedTuple):
    """Wherever the node is a number, these are numbers around it. None is no limit."""

    low: Node | None
    high: Node | None
    exact: bool  # Whether they are numbers only where the node is.


class Enclosures:
    def __init__(self, graph: Graph, undecided: Container[Node]) -> None:
        self.graph, self._undecided = graph, undecided
        self._ends: dict[Node, Ends] = {}
        self._ranges: dict[Node, Interval] = {}

    def of(self, node: Node) -> Ends:
        if node not in self._undecided:
            return Ends(node, node, True)
        return self._ends.get(node, Ends(None, None, False))

    def add(self, node: Node) -> None:
        """For an undecided number, after its arguments."""
        found, extent = self._symbolic(node), enclose(node, self._ranges)
        low, high = (
            self.graph.const(Fraction(float(end))) if math.isfinite(end) else None
            for end in (extent.lo, extent.hi)
        )
        if found is None:
            self._ends[node] = Ends(low, high, type(node) is Pending and bool(node.outline))
        else:
            own = (found.low or not low) and (found.high or not high)
            self._ends[node] = Ends(found.low or low, found.high or high, found.exact and bool(own))

    def _monotone(self, node: Node, rising: Sequence[bool]) -> Ends:
        """For a node that rises or falls with each of its arguments."""
        args = [self.of(arg) for arg in node.args]
        sides = ([x[up != side] for x, up in zip(args, rising, strict=True)] for side in (1, 0))
        low, high = (self.graph.rebuild(node, own) if all(own) else None for own in sides)  # type: ignore[arg-type]
        return Ends(low, high, all(x.exact for x in args))

    def _symbolic(self, node: Node) -> Ends | None:
        if type(node) is Sum:
            return self._monotone(node, [weight > 0 for weight in node.weights])
        if type(node) is Cases:
            if not any(when in self._undecided for when, _ in node.branches()):
                return self._monotone(node, [True] * len(node.args))
            numbers = [value for value in branches_of(node) if value is not self.graph.null]
            return self.of(numbers[0])._replace(exact=False) if len(numbers) == 1 else None
        if type(node) is not Apply:
            return None
        operator, decided = node.operator, [a for a in node.args if a not in self._undecided]
        if operator in RISING or (
            operator is op.MUL and decided and enclose(decided[0], self._ranges).lo >= 0
        ):
            return self._monotone(node, [True] * len(node.args))
        peaked = isinstance(operator, Observed) and operator.family.name in PEAKED
        if peaked and len(decided) == len(node.args) - 1 and node.args[1] not in decided:
            return Ends(None, self._nearest_peak(node), False)
        return None

    def _nearest_peak(self, density: Node) -> Node:
        graph, (x, location, *others) = self.graph, density.args
        low, high, _ = self.of(location)
        beyond = [(graph.less(x, low), low)] if low else []
        beyond += [(graph.less(high, x), high)] if high else []
        return graph.cases(
            [(when, graph.rebuild(density, [x, end, *others])) for when, end in beyond],
            graph.rebuild(density, [x, x, *others]),
        )
