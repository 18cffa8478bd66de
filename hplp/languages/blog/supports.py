"""Lists the values that a discrete node can take, where they are few."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from math import prod
from typing import Any

from hplp_solver.errors import HplpError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    NULL,
    Apply,
    Cases,
    Const,
    Node,
    Number,
    Select,
    Sum,
    Var,
    is_number,
    postorder,
)

MAX_VALUES = 400
MAX_COMBINATIONS = 1000


class Supports:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Node, tuple[Any, ...] | None] = {}

    def of(self, root: Node) -> tuple[Any, ...] | None:
        """Every value that it takes in some world, and perhaps others; None if there are many."""
        known = self._known
        if root not in known:
            for node in postorder([root], lambda n: n not in known and not n.boolean):
                if node not in known:
                    self.declare(node, self._given_arguments(node))
        return known[root]

    def declare(self, node: Node, values: Iterable[Any] | None) -> None:
        distinct = tuple(dict.fromkeys(values or ()))
        self._known[node] = distinct if 0 < len(distinct) <= MAX_VALUES else None

    def extent(self, node: Node) -> tuple[Number, Number] | None:
        """The least and greatest value, if it has few and all are numbers."""
        values = self.of(node)
        return (min(values), max(values)) if values and all(map(is_number, values)) else None

    def _given_arguments(self, node: Node) -> Iterable[Any] | None:
        if type(node) is Const:
            return [node.value]
        if node.boolean:
            return [True, False]
        if type(node) is Var:
            return self._of_variable(node)
        args = node.args
        if type(node) in (Cases, Select):
            args = args[1:] if type(node) is Select else (*args[1::2], args[-1])
        parts = [part for arg in args if (part := self._known[arg])]
        if len(parts) < len(args):
            return None
        if type(node) in (Cases, Select):
            return [value for part in parts for value in part]
        if type(node) is Sum:
            return _sums(node, parts)
        if type(node) is Apply and node.operator.numeric and node.operator.exact:
            if prod(map(len, parts)) > MAX_COMBINATIONS:
                return None
            graph = self._graph
            try:
                found = [graph.rebuild(node, list(map(graph.const, xs))) for xs in product(*parts)]
            except HplpError:
                return None
            values = [result.value for result in found if type(result) is Const]
            return values if len(values) == len(found) else None
        return None

    def _of_variable(self, node: Var) -> Iterable[Any] | None:
        if node.family.kind not in ("index", "count"):
            return None
        ends = [
            [x for x in self._known[end] or () if is_number(x)] if isinstance(end, Node) else [end]
            for end in node.family.support(*node.args)
        ]
        if not all(ends) or None in ends[0] + ends[1] or max(ends[1]) - min(ends[0]) > MAX_VALUES:
            return None
        values: list[Any] = list(range(int(min(ends[0])), int(max(ends[1])) + 1))
        return values if self._graph.defined(node) is self._graph.true else [*values, NULL]


def _sums(node: Sum, parts: list[tuple[Any, ...]]) -> list[Any] | None:
    totals: list[Any] = [node.offset]
    for weight, part in zip(node.weights, parts, strict=True):
        if len(totals) * len(part) > MAX_COMBINATIONS:
            return None
        totals = sorted({total + weight * x for total in totals for x in part if x is not NULL})
    return [*totals, NULL] if any(NULL in part for part in parts) else totals
