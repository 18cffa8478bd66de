"""Gives `Param` nodes their values."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    Apply,
    Const,
    CredalVar,
    Enclosed,
    Equal,
    Hole,
    Less,
    Lookup,
    Node,
    Number,
    Param,
    Pending,
    Select,
    Var,
    postorder,
)
from hplp_solver.ir.problem import Problem
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval

NOT_COPIED = (Pending, Lookup, CredalVar)  # They lead back into the graph that made them.


def params_in(graph: Graph, roots: Iterable[Node]) -> list[Param]:
    return [node for node in postorder(roots) if type(node) is Param] if graph.has_params else []


class ProblemTemplate:
    """A problem with `Param` nodes, from which a problem without them is copied for any values.

    Each copy has a graph of its own, so a long sweep leaves nothing behind.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        roots = problem.roots()
        while True:
            self.nodes = postorder(roots)
            guards = {n.guard for n in self.nodes if type(n) is Var and n.guard} - set(self.nodes)
            if not guards:
                break
            roots += guards
        self.copyable = not any(type(node) in NOT_COPIED for node in self.nodes)
        self.varying: set[Node] = set()  # The nodes that have a Param under them.
        for node in self.nodes:
            if type(node) is Param or not self.varying.isdisjoint(node.args):
                self.varying.add(node)

    def bind(self, values: Mapping[Hashable, Number]) -> tuple[Problem, dict[Node, Node]]:
        """The copy, and what each node has become in it. Parameters of laws are not checked."""
        assert self.copyable
        old, graph = self.problem, Graph()
        new: dict[Node, Node] = {}
        ranges: dict[Node, Interval] = {}
        for node in self.nodes:
            copy = (
                graph.const(values[node.name]) if type(node) is Param else copied(graph, node, new)
            )
            new[node] = _settled(graph, copy, ranges) if node in self.varying else copy
        graph.labels = {
            new[node]: label
            for node, label in old.graph.labels.items()
            if node in new and type(new[node]) is not Const
        }
        return replace(old.rewritten(new[root] for root in old.roots()), graph=graph), new


def copied(graph: Graph, node: Node, new: dict[Node, Node]) -> Node:
    """`node` in another graph, where `new` has its arguments already."""
    args = [new[arg] for arg in node.args]
    match node:
        case Const():
            return graph.const(node.value)
        case Var():
            guard = node.guard and new[node.guard]
            return graph.variable(node.name, node.family, args, node.tag, node.span, guard)
        case Select():
            keys = (graph.const(key.value) for key in node.keys)
            return graph.select(args[0], dict(zip(keys, args[1:], strict=False)), args[-1])
        case Apply() if not args:
            return graph.apply(node.operator)
        case Enclosed():
            return graph.enclosed(node, node.lower, node.upper)
        case Hole():
            return graph.hole(node.index)
    return graph.rebuild(node, args)


def _settled(graph: Graph, node: Node, ranges: dict[Node, Interval]) -> Node:
    """Decides from ranges what a front end would have, had it known the values."""

    def extents() -> list[tuple[float, float]]:
        return [(float(x.lo), float(x.hi)) for x in (enclose(arg, ranges) for arg in node.args)]

    if type(node) is Equal and node.args[1] is graph.null:
        return graph.negate(graph.defined(node.args[0]))
    if type(node) is Less:
        (a_lo, a_hi), (b_lo, b_hi) = extents()
        if a_hi < b_lo or (a_hi == b_lo and not node.strict):
            return graph.conjoin(map(graph.defined, node.args))
        if a_lo > b_hi or (a_lo == b_hi and node.strict):
            return graph.false
    if type(node) is Apply and node.operator.domain and not node.operator.total:
        if (inside := node.operator.domain.decide(extents())) is False:
            return graph.null
        if inside:
            graph.mark_total(node)
    return node
