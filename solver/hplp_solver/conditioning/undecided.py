"""Removes what is still undecided, leaving what surely and what possibly holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    And,
    Cases,
    Fixpoint,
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


def brackets(graph: Graph, roots: Sequence[Node]) -> list[Bracket]:
    open_: dict[Node, Bracket] = {}

    def of(node: Node) -> Bracket:
        return open_.get(node) or Bracket(
            node, node if node.boolean or type(node) is Fixpoint else graph.false
        )

    def doubt(node: Node) -> Node:
        sure, possible = of(node)
        return graph.conjoin([possible, graph.negate(sure)]) if node.boolean else possible

    def doubt_in(node: Node) -> Node:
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

    for node in postorder(roots):
        if type(node) is not Pending and open_.keys().isdisjoint(node.args):
            continue
        sure, possible = zip(*map(of, node.args), strict=True)
        if type(node) is Not:
            open_[node] = Bracket(graph.negate(possible[0]), graph.negate(sure[0]))
        elif type(node) in (And, Or, Fixpoint, Loop):
            open_[node] = Bracket(graph.rebuild(node, sure), graph.rebuild(node, possible))
        else:
            value, unsure = (
                sure[1] if type(node) is Pending else graph.rebuild(node, sure),
                doubt_in(node),
            )
            if not node.boolean:
                open_[node] = Bracket(value, unsure)
                continue
            # A doubt often says "and not proved already", which each end can take as settled.
            [if_true], [if_false] = (
                graph.substitute(
                    [unsure], {value: x} if value.args and type(node) is Pending else {}
                )
                for x in (graph.true, graph.false)
            )
            open_[node] = Bracket(
                graph.conjoin([value, graph.negate(if_true)]), graph.disjoin([value, if_false])
            )
    return list(map(of, roots))
