"""Takes conditions apart: into conjuncts, independent groups and linear forms."""

from collections.abc import Iterable

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Cases,
    Const,
    Node,
    Not,
    Number,
    Or,
    Select,
    Sum,
    Var,
    postorder,
)

Terms = dict[Node, Number]


def conjuncts(graph: Graph, formula: Node) -> list[Node]:
    """The conditions that must all hold, in order, with nested conjunctions opened."""
    found, seen, stack = [], set(), [formula]
    while stack:
        node = stack.pop()
        if node in seen:
            continue
        seen.add(node)
        if type(node) is And:
            stack += reversed(node.args)
        elif type(node) is Not and type(node.args[0]) is Or:
            stack += map(graph.negate, reversed(node.args[0].args))
        else:
            found.append(node)
    return found


def independent_parts(graph: Graph, conditions: list[Node]) -> list[Node]:
    """Conjunctions of the conditions, no two of which share anything but constants."""
    if len(conditions) == 1:
        return conditions
    leader: dict[Node, Node] = {}

    def find(node: Node) -> Node:
        while (above := leader.get(node, node)) is not node:
            leader[node] = leader.get(above, above)
            node = above
        return node

    for node in postorder(conditions):
        for arg in node.args:
            if type(arg) is not Const:
                leader[find(arg)] = find(node)
    groups: dict[Node, list[Node]] = {}
    for condition in conditions:
        groups.setdefault(find(condition), []).append(condition)
    return [graph.conjoin(group) for group in groups.values()]


def linear_form(terms: Iterable[tuple[Number, Node]]) -> tuple[Terms, Number]:
    """The weights and offset of a sum once nested sums are opened.

    A term that cancels stays with weight 0, since the sum is NULL wherever that term is.
    """
    weights: Terms = {}
    for weight, node in terms:
        weights[node] = weights.get(node, 0) + weight
    offset: Number = 0
    for node in reversed(postorder(weights, lambda n: type(n) is Sum)):
        if type(node) is Sum:
            weight = weights.pop(node)
            offset += weight * node.offset
            for inner, arg in zip(node.weights, node.args, strict=True):
                weights[arg] = weights.get(arg, 0) + weight * inner
        elif (number := number_of(node)) is not None:
            offset += weights.pop(node) * number
    return weights, offset


def support(graph: Graph, variable: Var) -> list[Node | None]:
    """The least and greatest value of a count or continuous variable, where it has them."""
    ends = variable.family.support(*variable.args)
    return [end if end is None or isinstance(end, Node) else graph.const(end) for end in ends]


def branches_of(node: Node) -> list[Node]:
    """The nodes whose value a Cases or Select may take, the default last; none for other kinds."""
    if type(node) is Cases:
        return [*node.args[1::2], node.args[-1]]
    return list(node.args[1:]) if type(node) is Select else []
