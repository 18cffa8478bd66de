"""Solves an observed equation for one continuous variable, by the inverses of its operators."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Node, Sum, Var, postorder
from hplp_solver.ir.record import Operator
from hplp_solver.trampoline import Steps, run

MOST_ROOTS = 64


class Root(NamedTuple):
    """Where `condition` holds, `value` solves the equation, whose slope there has this size."""

    condition: Node
    value: Node
    slope: Node


class Solution(NamedTuple):
    roots: list[Root]
    identities: list[Node]  # Where the equation holds whatever the variable is, as 0 * x = 0 does.


class AffinePart(NamedTuple):
    """slope * inner + intercept, where only `inner` depends on the unknown."""

    inner: Node
    slope: Term
    intercept: Term


class _UnsolvableError(Exception):
    pass


def inverted(graph: Graph, operator: Operator, target: Node) -> Root:
    """Solves operator(x) = target, for a record that has an inverse."""
    assert operator.inverse and operator.partials
    ops, (least, most) = (
        Terms(graph),
        (None if e is None else graph.const(e) for e in operator.image),
    )
    inside = graph.conjoin(
        graph.less(a, b) for a, b in ((least, target), (target, most)) if a and b
    )
    value = operator.inverse(ops.apply, ops.wrap(target))
    [slope] = operator.partials(ops.apply, ops.wrap(target), value)
    return Root(inside, value.node, graph.scale(operator.monotone, ops.node(slope)))


class Equation:
    def __init__(self, signs: Signs, unknown: Var) -> None:
        self.signs, self.graph, self.unknown = signs, signs.graph, unknown
        self.ops = Terms(signs.graph)
        self._identities: list[Node] = []
        self._lines: dict[Node, AffinePart] = {}

    def solve(self, difference: Node) -> Solution | None:
        """Of difference = 0, which has no choice between values left in it."""
        graph, roots = self.graph, []
        todo = [(difference, Root(graph.true, graph.const(0), graph.const(1)))]
        try:
            while todo:
                node, root = todo.pop()
                if graph.null in root or root.condition is graph.false:
                    continue
                if node is self.unknown:
                    roots.append(root)
                    continue
                if len(todo) + len(roots) > MOST_ROOTS:
                    return None
                for inner, own in self._step(node, root):
                    condition = graph.conjoin([root.condition, own.condition])
                    slope = graph.multiply(root.slope, own.slope)
                    todo.append((inner, Root(condition, own.value, slope)))
        except _UnsolvableError:
            return None
        return Solution(roots, self._identities)

    def _moves(self, node: Node) -> bool:
        return bool(self.signs.mask(node) & self.signs.bits[self.unknown])

    def _step(self, node: Node, root: Root) -> list[tuple[Node, Root]]:
        """From node = root.value, equations one operation further in."""
        ops, target = self.ops, self.ops.wrap(root.value)
        inner, slope, intercept = self._line(node)
        if inner is not node:
            return [(inner, self._divided(target - intercept, slope, inner, root.condition))]
        if type(node) is not Apply:
            raise _UnsolvableError
        first, last = node.args[0], node.args[-1]
        if node.operator is op.MUL:
            base, factor, degree = run(self._monomial(node))
            power = ops.power(ops.wrap(base), degree).node
            return [(power, self._divided(target, factor, power, root.condition))]
        if node.operator is op.POW and not self._moves(last):
            return self._root_of_power(first, ops.wrap(last), target)
        if node.operator is op.POW and not self._moves(first):
            return self._exponent(first, last, target)
        if node.operator is op.DIV:
            return self._quotient(first, last, target, root.condition)
        if not node.operator.inverse:
            raise _UnsolvableError
        return [(first, inverted(self.graph, node.operator, root.value))]

    def _line(self, root: Node) -> AffinePart:
        lines, ops = self._lines, self.ops
        if root not in lines:
            for node in postorder([root], lambda n: n not in lines and self._is_linear(n)):
                if node not in lines and self._moves(node):
                    found = self._line_given_arguments(node) if self._is_linear(node) else None
                    lines[node] = found or AffinePart(node, ops.constant(1), ops.constant(0))
        return lines[root]

    def _monomial(self, node: Node) -> Steps[tuple[Node, Term, int]]:
        """The node as factor * base ** degree."""
        inner, slope, intercept = self._line(node)
        if intercept.node is not self.graph.const(0):
            return node, self.ops.constant(1), 1
        operator = inner.operator if type(inner) is Apply else None
        if operator is op.POW and type(degree := number_of(inner.args[1])) is int and degree > 0:
            return inner.args[0], slope, degree
        if operator is not op.MUL:
            return inner, slope, 1
        left, right = inner.args
        base, a, m = found = yield self._monomial(left)
        other, b, n = found if right is left else (yield self._monomial(right))
        if other is not base:
            raise _UnsolvableError
        return base, slope * a * b, m + n

    def _is_linear(self, node: Node) -> bool:
        """In those of its arguments that depend on the unknown."""
        if type(node) is Apply and node.operator in (op.MUL, op.DIV):
            left, right = map(self._moves, node.args)
            return left != right and (left or node.operator is op.MUL)
        return type(node) is Sum and self._moves(node)

    def _line_given_arguments(self, node: Node) -> AffinePart | None:
        graph, wrap = self.graph, self.ops.wrap
        lines = {arg: self._lines[arg] for arg in node.args if self._moves(arg)}
        inner, *others = {line.inner for line in lines.values()}
        if others:
            return None
        rest = graph.const(0) if type(node) is Sum else None
        slopes = [lines[arg].slope.node if arg in lines else rest or arg for arg in node.args]
        intercepts = [lines[arg].intercept.node if arg in lines else arg for arg in node.args]
        if type(node) is Sum:
            slope = graph.linear(zip(node.weights, slopes, strict=True))
        else:
            slope = graph.rebuild(node, slopes)
        return AffinePart(inner, wrap(slope), wrap(graph.rebuild(node, intercepts)))

    def _less(self, a: Term | int, b: Term | int) -> Node:
        low, high = self.ops.node(a), self.ops.node(b)
        evident = self.signs.positive(gap := self.graph.subtract(high, low))
        return self.signs.defined(gap) if evident else self.graph.less(low, high)

    def _size(self, x: Term) -> Node:
        return (x if self.signs.nonnegative(x.node) else self.ops.abs(x)).node

    def _divided(self, target: Term, factor: Term, inner: Node, where: Node) -> Root:
        """Solves factor * inner = target. A quotient by 0 is NULL, which has no weight."""
        graph, signs, zero = self.graph, self.signs, self.graph.const(0)
        lo, hi = signs.range(factor.node)
        if lo <= 0 <= hi and not signs.nonzero(target.node):
            if signs.mask(factor.node) & signs.continuous:
                raise _UnsolvableError  # Near a factor of 0 the density of the product has a pole.
            flat = graph.equal(factor.node, zero), graph.equal(target.node, zero)
            self._identities.append(graph.conjoin([where, *flat, graph.defined(inner)]))
        return Root(graph.true, (target / factor).node, self._size(factor))

    def _quotient(
        self, top: Node, bottom: Node, target: Term, where: Node
    ) -> list[tuple[Node, Root]]:
        """Solves top - target * bottom = 0, whose slope is `bottom` times the quotient's."""
        graph, wrap = self.graph, self.ops.wrap
        cleared = graph.subtract(top, graph.multiply(target.node, bottom))
        self.signs.mask(cleared)
        if not self._moves(cleared):  # As for c / x = 0, or (x + 1) / x = 1.
            if self.signs.nonzero(cleared):
                return []
            raise _UnsolvableError
        size = graph.divide(graph.const(1), self._size(wrap(bottom)))
        return [(cleared, Root(graph.true, graph.const(0), size))]

    def _root_of_power(self, base: Node, exponent: Term, target: Term) -> list[tuple[Node, Root]]:
        ops, signs, power = self.ops, self.signs, number_of(exponent.node)
        whole = power is not None and Fraction(power).denominator == 1
        if not signs.nonzero(exponent.node) or target.node is self.graph.const(0):
            raise _UnsolvableError
        if power is None and not (signs.nonnegative(base) or signs.smooth(exponent.node)):
            raise _UnsolvableError
        found = []
        for sign in (1, -1) if whole and not signs.nonnegative(base) else (1,):
            size = target * (sign if power and power % 2 else 1)
            value = ops.power(size, 1 / exponent)
            slope = self._size(exponent * size / value)
            found.append((base, Root(self._less(0, size), (value * sign).node, slope)))
        return found

    def _exponent(self, base: Node, exponent: Node, target: Term) -> list[tuple[Node, Root]]:
        log = self.ops.log(self.ops.wrap(base))
        if not self.signs.positive(base) or not self.signs.nonzero(log.node):
            raise _UnsolvableError
        value = self.ops.log(target) / log
        return [(exponent, Root(self._less(0, target), value.node, self._size(target * log)))]
