"""Finds the states of chains: choices among numbers that each test, and carry on, the last one."""

from __future__ import annotations

from collections.abc import Iterable

from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Cases, Const, Node, by_id
from hplp_solver.ir.parts import branches_of, tests_of


class States:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.found: set[Node] = set()
        self._latest: dict[Node, Node] = {}  # The newest choice among numbers under a node.

    def search(self, nodes: Iterable[Node]) -> None:
        """Each node comes after its arguments."""
        for node in nodes:
            if type(node) is Cases and not node.boolean:
                values = [x for x in branches_of(node) if x is not self.graph.null]
                if len(values) > 1 and any(type(x) is not Const for x in values):
                    tested = self._under(tests_of(node))
                    if tested and tested is self._under(values):
                        self.found |= {tested, node}
                    self._latest[node] = node
                    continue
            if self._latest and (latest := self._under(node.args)):
                self._latest[node] = latest

    def _under(self, nodes: Iterable[Node]) -> Node | None:
        return max(filter(None, map(self._latest.get, nodes)), key=by_id, default=None)
