"""Takes nodes apart: into conjuncts, independent groups, linear forms, supports and options."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.modules import below_nodes, leaders
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    CredalVar,
    Equal,
    Less,
    Lookup,
    Node,
    Not,
    Number,
    Or,
    Pending,
    Select,
    Sum,
    Var,
    by_id,
    postorder,
)

if TYPE_CHECKING:
    from hplp_solver.distributions.family import Family

Terms = dict[Node, Number]


def conjuncts(graph: Graph, formula: Node, met: set[Node] | None = None) -> list[Node]:
    """The conditions that must all hold, in order, with nested conjunctions opened.

    An empty set `met` receives those and every conjunction on the way.
    """
    found, seen, stack = [], set() if met is None else met, [formula]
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
    below = below_nodes(postorder(conditions), lambda node: type(node) is not Const)
    leader = leaders(below, (condition.id for condition in conditions))
    groups: dict[int, list[Node]] = {}
    for condition in conditions:
        groups.setdefault(leader[condition.id], []).append(condition)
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


def flattened(root: Node) -> tuple[list[tuple[Number, Node]], Number]:
    """The terms of `linear_form` that do not cancel, oldest first, and the offset."""
    if type(root) is not Sum:
        return ([(1, root)], 0) if (number := number_of(root)) is None else ([], number)
    weights, offset = linear_form([(1, root)])
    return [(weights[node], node) for node in sorted(weights, key=by_id) if weights[node]], offset


def difference_of(graph: Graph, test: Node) -> tuple[list[tuple[Number, Node]], Number] | None:
    """The left side minus the right, flattened, if `test` compares numbers."""
    if type(test) not in (Less, Equal) or any(
        side.boolean or (type(side) is Const and number_of(side) is None) for side in test.args
    ):
        return None
    return flattened(graph.subtract(*test.args))


def support_of(graph: Graph, family: Family, parameters: Iterable[Node]) -> list[Node | None]:
    """The least and greatest value of a law over numbers, where it has them."""
    ends = family.support(*parameters)
    return [end if end is None or isinstance(end, Node) else graph.const(end) for end in ends]


def support_limits(
    graph: Graph, family: Family, value: Node, parameters: Iterable[Node]
) -> list[tuple[Node, Node]]:
    """Pairs (a, b), such that `value` is within the support where each a =< b."""
    least, most = support_of(graph, family, parameters)
    return [(a, b) for a, b in ((least, value), (value, most)) if a and b]


def states_of(variable: Var, most: int) -> Sequence[bool | int] | None:
    """The values of a flip or a choice, or of a count that has at most so many."""
    if variable.family.kind in ("boolean", "index"):
        return (False, True) if variable.boolean else range(len(variable.args))
    if variable.family.kind != "count":
        return None
    ends = variable.family.support(*variable.args)
    low, high = (number_of(end) if isinstance(end, Node) else end for end in ends)
    few = type(low) is int and type(high) is int and high - low < most
    return range(low, high + 1) if few else None  # type: ignore[arg-type, operator]


def branches_of(node: Node) -> list[Node]:
    """The nodes whose value a Cases or Select may take, the default last; none for other kinds."""
    if type(node) is Cases:
        return [*node.args[1::2], node.args[-1]]
    return list(node.args[1:]) if type(node) is Select else []


def tests_of(node: Node) -> Sequence[Node]:
    """What decides the branch of a Cases or Select; nothing for other kinds."""
    return node.args[:-1:2] if type(node) is Cases else node.args[: type(node) is Select]


def with_branches(graph: Graph, choice: Node, values: Iterable[Node]) -> Node:
    """The same Cases or Select among other values, the default last."""
    *branches, default = values
    if type(choice) is Select:
        return graph.select(choice.args[0], dict(zip(choice.keys, branches, strict=True)), default)
    return graph.cases(zip(tests_of(choice), branches, strict=True), default)


def by_cases(graph: Graph, choice: Node, conditions: Iterable[Node]) -> Node:
    """As `with_branches` for conditions, but in And, Or and Not alone."""
    if type(choice) is Select:
        tests = (when for when, _ in options(graph, choice))
        return graph.disjoin(map(graph.conjoin, zip(tests, conditions, strict=True)))
    *branches, result = conditions
    for test, branch in zip(reversed(tests_of(choice)), reversed(branches), strict=True):
        taken = graph.conjoin([test, branch])
        result = graph.disjoin([taken, graph.conjoin([graph.negate(test), result])])
    return result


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


def is_lazy(node: Node) -> bool:
    return type(node) is Pending or type(node) is Lookup


def linked(roots: Sequence[Node], fixed: Iterable[Node] = ()) -> list[Node]:
    """For each root, a node that it shares with all roots that random variables connect it to.

    The nodes in `fixed` count as constants.
    """
    constants = set(fixed)
    nodes = postorder(roots, lambda node: node not in constants)
    random: dict[int, list[int]] = {}
    for node in nodes:
        if type(node) is CredalVar or is_lazy(node):  # Their arguments do not show what they use.
            return [node] * len(roots)
        below = [arg.id for arg in node.args if arg.id in random]
        if node not in constants and (below or type(node) is Var):
            random[node.id] = below
    first, leader = {root.id: root for root in roots}, leaders(random, (root.id for root in roots))
    return [first[leader[root.id]] for root in roots]
