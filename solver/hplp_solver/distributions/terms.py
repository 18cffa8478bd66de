"""Runs the distributions' formulas on ground nodes, and checks their parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hplp_solver.distributions.family import Family
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    Apply,
    Cases,
    Const,
    Node,
    Number,
    Pending,
    Select,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.ranges import enclose


def _binary(method: str, reflected: bool = False) -> Callable[[Term, Any], Term]:
    def combine(self: Term, other: Any) -> Term:
        nodes = self.node, self.ops.node(other)
        return Term(self.ops, getattr(self.ops.graph, method)(*nodes[:: -1 if reflected else 1]))

    return combine


class Term:
    """A node with Python's arithmetic operators."""

    __slots__ = ("node", "ops")

    def __init__(self, ops: Terms, node: Node) -> None:
        self.ops, self.node = ops, node

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("multiply")
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)

    def __neg__(self) -> Term:
        return Term(self.ops, self.ops.graph.scale(-1, self.node))


def _applying(operator: Operator) -> Callable[..., Term]:
    return lambda self, *operands: self.apply(operator, *operands)


class Terms:
    """The arithmetic that builds ground expressions. The log of 0 is NULL, as everywhere."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def wrap(self, node: Node) -> Term:
        """A condition becomes 0 or 1."""
        if node.boolean:
            node = self.graph.cases([(node, self.graph.const(1))], self.graph.const(0))
        return Term(self, node)

    def node(self, operand: Term | Number) -> Node:
        return operand.node if isinstance(operand, Term) else self.graph.const(Fraction(operand))

    def constant(self, number: Number) -> Term:
        return Term(self, self.node(number))

    def apply(self, operator: Operator, *operands: Any) -> Term:
        return Term(self, self.graph.apply(operator, *map(self.node, operands)))

    exp = _applying(op.EXP)
    log = _applying(op.LOG)
    sqrt = _applying(op.SQRT)
    abs = _applying(op.ABS)
    minimum = _applying(op.MIN)
    lgamma = _applying(op.LGAMMA)

    @property
    def pi(self) -> Term:
        return self.apply(op.PI)

    def square(self, x: Any) -> Term:
        return self.power(x, 2)

    def power(self, x: Any, y: Any) -> Term:
        return (
            Term(self, self.node(x)) if number_of(self.node(y)) == 1 else self.apply(op.POW, x, y)
        )

    def xlogy(self, x: Any, y: Any) -> Term:
        factor = number_of(self.node(x))
        if factor is None:
            return self.apply(op.XLOGY, x, y)
        return self.log(y) * factor if factor else self.constant(0)


def check_parameters(
    graph: Graph, family: Family, nodes: Sequence[Node], span: Span | None = None
) -> None:
    """Raises ModelError if the parameters are wrong in every world; see also `invalid`."""
    listed = family.kind == "index"
    names = family.parameters * (max(len(nodes), 1) if listed else 1)
    hint = "" if listed else f"write {family.name}({', '.join(names)})"
    if len(nodes) != len(names):
        count = f"{len(names)} parameter{'s' * (len(names) > 1)}"
        raise ModelError(f"{family.name} takes {count}, but got {len(nodes)}", span, hint)
    if family.kind == "vector" or graph.null in nodes:
        return
    for name, node in zip(names, nodes, strict=True):
        if node.boolean or (type(node) is Const and not is_number(node.value)):
            problem = f"the {name} of {family.name} must be a number, but got {_show(node)}"
            raise ModelError(problem, span, hint)
    values = [number_of(node) for node in nodes]
    numbers = [value for value in values if value is not None]
    if family.kind == "boolean" and numbers and 0 <= numbers[0] <= 1:
        return  # Programs have these by the hundred thousand.
    if listed and len(numbers) == len(nodes):
        broken = ["a weight must not be negative"] if min(numbers) < 0 else []
        if sum(numbers) != 1:
            broken.append(f"the weights must sum to 1, not {_show(graph.const(sum(numbers)))}")
    else:
        broken = [text for wrong, text in invalid(graph, family, nodes) if wrong is graph.true]
    if broken:
        shown = ", ".join(map(_show, nodes[:8])) + ", ..." * (len(nodes) > 8)
        raise ModelError(f"in {family.name}({shown}), {broken[0]}", span, hint)


def invalid(graph: Graph, family: Family, nodes: Sequence[Node]) -> list[tuple[Node, str]]:
    """The conditions under which parameters break a requirement, each with its text.

    Those that ranges rule out are left out, and those that ranges prove are plain true. A
    condition may still have probability 0, such as a uniform(0, 1) scale being 0.
    """
    ops, zero = Terms(graph), graph.const(0)
    found = []
    needs = family.requirements(ops, *map(ops.wrap, nodes))
    if family.kind == "index" and number_of(factored_total(graph, nodes)) == 1:
        needs = needs[: len(nodes)]  # Only the signs are left to check.
    for value, strict, text in needs:
        node = ops.node(value)
        if type(node) is not Const:
            extent = enclose(node)
            if extent.lo > 0 or (extent.lo == 0 and not strict):
                continue
            if extent.hi < 0 and (graph.defined(node) is graph.true or _is_fixed(node)):
                node = graph.const(-1)
        found.append((graph.less(node, zero, not strict), text))
    for position in family.whole:
        if not is_whole(node := nodes[position]):
            text = f"the {family.parameters[position]} must be a whole number"
            found.append((graph.less(graph.apply(op.FLOOR, node), node), text))
    return [(condition, text) for condition, text in found if condition is not graph.false]


def factored_total(graph: Graph, nodes: Sequence[Node]) -> Node:
    """Their sum, with a * x + a * (1 - x) made a, so that the entries of a Dirichlet give 1."""
    weights: dict[Node, Number] = defaultdict(int)
    todo: list[tuple[Number, Node]] = [(1, node) for node in nodes]
    while todo:
        weight, term = todo.pop()
        if type(term) is Sum:
            weights[graph.const(term.offset)] += weight
            todo += [(weight * own, arg) for own, arg in zip(term.weights, term.args, strict=True)]
            continue
        is_product = type(term) is Apply and term.operator is op.MUL
        for common, share in (term.args, term.args[::-1]) if is_product else ():
            pair = common, graph.linear([(-1, share)], 1)
            twins = [graph.multiply(a, b) for a, b in (pair, pair[::-1])]
            if twin := next((x for x in twins if weights.get(x) == weight), None):
                del weights[twin]
                todo.append((weight, common))
                break
        else:
            weights[term] += weight
    return graph.linear((weight, term) for term, weight in weights.items())


def _is_fixed(root: Node) -> bool:
    return all(type(node) in (Const, Sum, Apply) for node in postorder([root]))


def is_whole(root: Node) -> bool:
    """Whether `root` is evidently a whole number wherever it is a number."""
    whole: set[Node] = set()
    for node in postorder([root], lambda n: type(n) is not Var and not n.boolean):
        closed = all(arg in whole for arg in node.args)
        match node:
            case Const():
                found = type(node.value) is not Fraction
            case Var():
                found = node.family.kind in ("boolean", "index", "count")
            case Sum():
                found = closed and all(type(n) is int for n in (node.offset, *node.weights))
            case Apply():
                found = node.operator.integer or (node.operator.keeps_whole and closed)
            case Pending() if node.outline:
                found = node.outline.whole
            case Select():
                found = whole.issuperset(node.args[1:])
            case _:
                found = node.boolean or (type(node) is Cases and closed)
        if found:
            whole.add(node)
    return root in whole


def _show(node: Node) -> str:
    if type(node) is not Const:
        return str(node.name) if type(node) is Var else "a condition" if node.boolean else "..."
    if not is_number(value := node.value):
        return str(value).lower() if node.boolean else str(value)
    return f"{Decimal(value.numerator) / value.denominator:.15g}"
