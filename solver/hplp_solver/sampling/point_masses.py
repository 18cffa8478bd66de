"""Finds the ways for evidence to hold with the fewest densities.

A point mass outweighs any density however rare it is, so a sampler cannot wait to come across it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from hplp_solver.conditioning.equations import cases_of
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import And, Apply, Const, Equal, Node, Or, Sum
from hplp_solver.ir.parts import branches_of, chooses, options
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.traits import Traits, has_density
from hplp_solver.trampoline import Steps, each, run


class Narrowed(NamedTuple):
    """Counts go by form alone: two observations of one variable count twice, and a vector once."""

    densities: int
    problem: Problem  # The one that was given, if every way has that many.


def narrowed(problem: Problem) -> Narrowed:
    fewest = _Fewest(problem.graph)
    found = [run(fewest.of(row.node)) for row in problem.evidence]
    rows = [row._replace(node=node) for row, (_, node) in zip(problem.evidence, found, strict=True)]
    if tuple(rows) != problem.evidence:
        problem = replace(problem, evidence=tuple(rows))
    return Narrowed(sum(count for count, _ in found), problem)


class _Fewest:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._traits = graph, Traits.of(graph)
        self._known: dict[Node, tuple[int, Node]] = {}

    def of(self, node: Node) -> Steps[tuple[int, Node]]:
        """The least count of densities, and the condition that `node` holds with that many."""
        if not self._traits[node].dense[True]:
            return 0, node
        if node not in self._known:
            self._known[node] = yield self._work_out(node)
        return self._known[node]

    def _work_out(self, node: Node) -> Steps[tuple[int, Node]]:
        graph = self._graph
        parts = node.args if type(node) is And else self._alternatives(node)
        found = yield from each(map(self.of, parts))
        if type(node) is And:
            return sum(count for count, _ in found), graph.conjoin(part for _, part in found)
        least = min((count for count, _ in found), default=1)
        kept = tuple(part for count, part in found if count == least)
        return least, node if kept == parts else graph.disjoin(kept)

    def _alternatives(self, node: Node) -> tuple[Node, ...]:
        """The ways for a condition to hold; none if it cannot be taken apart without grounding."""
        graph = self._graph
        if type(node) is Or:
            ways = list(node.args)
        elif type(node) is Equal and type(node.args[1]) is Const:
            ways = self._ways_to_equal(node, *node.args)
        else:
            ways = list(map(graph.conjoin, options(graph, node))) if branches_of(node) else []
        if any(self._traits[way].lazy for way in ways):
            return ()
        return tuple(way for way in ways if way is not graph.false)

    def _ways_to_equal(self, node: Node, left: Node, value: Node) -> list[Node]:
        graph = self._graph
        if type(left) is Apply and left.operator is operators.MUL and number_of(value) == 0:
            return [graph.conjoin([graph.equal(x, value), graph.defined(left)]) for x in left.args]
        if (taken := branches_of(left)) and all(has_density(x) or x is graph.null for x in taken):
            return []  # A plain mixture, of which there may be thousands.
        while type(left) in (Sum, Apply) and not chooses(left):
            left, *others = [arg for arg in left.args if self._traits[arg].continuous]
            if others:
                return []
        if not chooses(left) or self._traits[left].lazy:
            return []
        return list(map(graph.conjoin, cases_of(graph, node, left)))
