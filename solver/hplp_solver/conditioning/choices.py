"""Opens a node that chooses between values into its alternatives."""

from __future__ import annotations

from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Cases, Node, Pending, Select


def chooses(node: Node) -> bool:
    return type(node) in (Cases, Select, Pending) or (
        type(node) is Apply and bool(node.operator.extreme)
    )


def options(graph: Graph, node: Node) -> list[tuple[Node, Node]]:
    """Conditions that exclude each other and cover every world, each with the node's value."""
    if type(node) is Pending:
        return [(graph.negate(node.args[0]), node.args[1]), (node.args[0], node)]
    if type(node) is Select:
        table = zip(node.keys, node.args[1:], strict=False)
        found = [(graph.equal(node.args[0], key), value) for key, value in table]
        return [*found, (graph.negate(graph.disjoin(when for when, _ in found)), node.args[-1])]
    if type(node) is Apply:
        a, *rest = graph.candidates(node)
        b = graph.apply(node.operator, *rest) if len(rest) > 1 else rest[0]
        first = graph.less(a, b) if node.operator.extreme < 0 else graph.less(b, a)
        return [(first, a), (graph.conjoin([graph.negate(first), graph.defined(a)]), b)]
    assert type(node) is Cases
    found = []
    none: Node = graph.true
    for when, value in [*node.branches(), (graph.true, node.args[-1])]:
        found.append((graph.conjoin([none, when]), value))
        none = graph.conjoin([none, graph.negate(when)])
    return found
