"""Lists the values that a discrete node can take, where they are few."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hplp_solver.errors import HplpError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Const, Node, Number, is_number
from hplp_solver.ir.values import Listing, ValueSets

MAX_VALUES = 400


class _Numbers(ValueSets):
    def given(self, node: Node, parts: list[tuple[Const, ...]]) -> Listing | None:
        if type(node) is Apply and not (node.boolean or node.operator.numeric):
            return None
        try:
            return super().given(node, parts)
        except HplpError:  # The values that cause it may be in no world.
            return None


class Supports:
    def __init__(self, graph: Graph) -> None:
        self._sets = _Numbers(graph, MAX_VALUES)

    def of(self, root: Node) -> tuple[Any, ...] | None:
        """Every value that it takes in some world, and perhaps others; None if there are many."""
        found = self._sets.of(root)
        return found and tuple(x.value for x in found.listed)

    def declare(self, node: Node, values: Iterable[Any] | None) -> None:
        distinct = tuple(dict.fromkeys(map(self._sets.graph.const, values or ())))
        self._sets.known[node] = Listing(distinct) if 0 < len(distinct) <= MAX_VALUES else None

    def extent(self, node: Node) -> tuple[Number, Number] | None:
        """The least and greatest value, if it has few and all are numbers."""
        values = self.of(node)
        return (min(values), max(values)) if values and all(map(is_number, values)) else None
