"""Lists the values that a discrete node can take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Node, Number, Sum, Var
from hplp_solver.ir.parts import branches_of, support_of
from hplp_solver.trampoline import Steps, run

FEW_CALLS = 1000  # Of a function, which are always worth making.
PAIRS_PER_VALUE = 10  # Partial sums coincide, so there may be more pairs of them than values.


class Listing(NamedTuple):
    """Every value that a node takes in some world, NULL included, and perhaps others."""

    listed: tuple[Const, ...]
    complete: bool = True  # A subclass may leave unlikely values out.


class ValueSets:
    """Lists up to `most` values of a node, from those of its arguments."""

    def __init__(self, graph: Graph, most: int) -> None:
        self.graph, self.most = graph, most
        self.known: dict[Node, Listing | None] = {}

    def of(self, node: Node) -> Listing | None:
        return self.known[node] if node in self.known else run(self._visit(node))

    def otherwise(self, node: Node, too_many: bool) -> Listing | None:
        """For a node that has too many values, or whose arguments do not tell them."""
        return None

    def counted(self, node: Node, wholes: range) -> Listing | None:
        """These numbers, and NULL if the node may be."""
        if wholes.stop - wholes.start > self.most:
            return self.otherwise(node, too_many=True)
        absent = [self.graph.null] * (self.graph.defined(node) is not self.graph.true)
        return Listing((*map(self.graph.const, wholes), *absent))

    def _inputs(self, node: Node) -> Sequence[Node]:
        if type(node) is Var and node.family.kind == "count":
            return list(filter(None, support_of(self.graph, node.family, node.args)))
        if node.boolean:
            return ()
        return node.args if type(node) in (Sum, Apply) else branches_of(node)

    def _visit(self, node: Node) -> Steps[Listing | None]:
        if node not in self.known:
            parts = []
            for arg in self._inputs(node):
                parts.append((yield self._visit(arg)))
            if None in parts:
                found = self.otherwise(node, too_many=False)
            else:
                found = self.given(node, [part.listed for part in parts])
            complete = found and found.complete and all(part.complete for part in parts if part)
            self.known[node] = found and Listing(found.listed, bool(complete))
        return self.known[node]

    def given(self, node: Node, parts: list[tuple[Const, ...]]) -> Listing | None:
        """From the values of its branches, its arguments or the ends of its support."""
        graph = self.graph
        if type(node) is Const or node.boolean:
            return Listing((node,) if type(node) is Const else (graph.true, graph.false))
        if type(node) is Sum:
            return self._of_sum(node, parts)
        if type(node) is Apply and math.prod(map(len, parts)) > max(self.most, FEW_CALLS):
            return self.otherwise(node, too_many=True)
        if type(node) is Apply:
            return self._distinct(node, (graph.rebuild(node, args) for args in product(*parts)))
        if branches_of(node):
            return self._distinct(node, (value for part in parts for value in part))
        if type(node) is Var and node.family.kind == "index":
            return self.counted(node, range(len(node.args)))
        if type(node) is Var and len(parts) == 2:  # A count, between these ends.
            lows, highs = (_numbers(part) or [0] for part in parts)
            return self.counted(node, range(math.ceil(min(lows)), math.floor(max(highs)) + 1))
        return self.otherwise(node, too_many=False)

    def _distinct(self, node: Node, values: Iterable[Node]) -> Listing | None:
        found: dict[Const, None] = {}
        for value in values:
            if type(value) is not Const or len(found) > self.most:
                return self.otherwise(node, too_many=type(value) is Const)
            found[value] = None
        return Listing(tuple(found))

    def _of_sum(self, node: Sum, parts: list[tuple[Const, ...]]) -> Listing | None:
        graph, totals = self.graph, {node.offset}
        for weight, part in zip(node.weights, parts, strict=True):
            if len(totals) * len(part) > PAIRS_PER_VALUE * self.most:
                return self.otherwise(node, too_many=True)
            totals = {total + weight * x for x in _numbers(part) for total in totals}
        absent = [graph.null] * any(len(_numbers(part)) < len(part) for part in parts)
        return self._distinct(node, [*map(graph.const, sorted(totals)), *absent])


def _numbers(values: Iterable[Const]) -> list[Number]:
    return [number for number in map(number_of, values) if number is not None]
