"""Removes what is still undecided, leaving what surely and what possibly holds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.conditioning.limits import Enclosures
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Cases,
    Equal,
    Fixpoint,
    Less,
    Loop,
    Node,
    Not,
    Or,
    Pending,
    Select,
    postorder,
)


class Bracket(NamedTuple):
    """For a condition. For a value: what it is unless `possible`, which is then the doubt."""

    sure: Node
    possible: Node


class Brackets:
    """Of some roots, and of every node under them."""

    def __init__(self, graph: Graph, roots: Sequence[Node]) -> None:
        self.graph = graph
        self._open: dict[Node, Bracket] = {}
        self.limits = Enclosures(graph, self._open)
        for node in postorder(roots):
            if type(node) is Pending or not self._open.keys().isdisjoint(node.args):
                self._open[node] = self._bracket(node)
                if not node.boolean and type(node) is not Fixpoint:
                    self.limits.add(node)

    def of(self, node: Node) -> Bracket:
        return self._open.get(node) or Bracket(
            node, node if node.boolean or type(node) is Fixpoint else self.graph.false
        )

    def doubt(self, node: Node) -> Node:
        graph, (sure, possible) = self.graph, self.of(node)
        return graph.conjoin([possible, graph.negate(sure)]) if node.boolean else possible

    def _doubt_in(self, node: Node) -> Node:
        graph, of, doubt = self.graph, self.of, self.doubt
        if type(node) is Pending:
            return graph.disjoin([of(node.args[0]).possible, doubt(node.args[1])])
        if type(node) is Cases:
            steps = [
                step
                for c, v in node.branches()
                for step in ((of(c).sure, doubt(v)), (of(c).possible, graph.true))
            ]
            return graph.cases(steps, doubt(node.args[-1]))
        if type(node) is Select:
            key, table = node.args[0], dict(zip(node.keys, map(doubt, node.args[1:]), strict=False))
            return graph.disjoin(
                [doubt(key), graph.select(of(key).sure, table, doubt(node.args[-1]))]
            )
        return graph.disjoin(map(doubt, node.args))

    def _bracket(self, node: Node) -> Bracket:
        graph = self.graph
        sure, possible = zip(*map(self.of, node.args), strict=True)
        if type(node) is Not:
            return Bracket(graph.negate(possible[0]), graph.negate(sure[0]))
        if type(node) in (And, Or, Fixpoint, Loop):
            return Bracket(graph.rebuild(node, sure), graph.rebuild(node, possible))
        if type(node) is Pending and node.outline and not node.boolean:
            # Any placeholder will do. With an end of its range, a sum and its bound are one node.
            ends = (end for end in (node.outline.lo, node.outline.hi, 0) if math.isfinite(end))
            return Bracket(graph.const(Fraction(next(ends))), graph.true)
        value = sure[1] if type(node) is Pending else graph.rebuild(node, sure)
        doubt = self._doubt_in(node)
        if not node.boolean:
            return Bracket(value, doubt)
        # Where it is undecided often depends on `value`, which each bound can take as known.
        [if_true], [if_false] = (
            graph.substitute([doubt], {value: x})
            if value.args and type(node) is Pending
            else [doubt]
            for x in (graph.true, graph.false)
        )
        must, may = self._by_limits(node)
        surely = graph.disjoin([must, graph.conjoin([value, graph.negate(if_true)])])
        possibly = graph.disjoin([value, graph.conjoin([if_false, may])])
        return Bracket(value if must is value else surely, value if may is value else possibly)

    def _by_limits(self, node: Node) -> Bracket:
        """What the ranges of unexpanded calls say of a comparison."""
        graph = self.graph
        if type(node) is Equal and number_of(value := node.args[1]) is not None:
            low, high, _ = self.limits.of(node.args[0])
            ends = ((a, b) for a, b in ((low, value), (value, high)) if a and b)
            return Bracket(graph.false, graph.conjoin(graph.less(a, b, False) for a, b in ends))
        if type(node) is not Less:
            return Bracket(graph.false, graph.true)
        a, b = map(self.limits.of, node.args)
        exact = a.exact and b.exact
        return Bracket(
            graph.less(a.high, b.low, node.strict) if a.high and b.low and exact else graph.false,
            graph.less(a.low, b.high, node.strict) if a.low and b.high else graph.true,
        )
