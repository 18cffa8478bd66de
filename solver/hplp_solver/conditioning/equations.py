"""Solves an observed equation for one variable, by the inverses of its operators.

Bounds substitute the roots into the model, and samplers evaluate them on their particles.
"""

from __future__ import annotations

from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.conditioning.expansion import CONSTANT, Expansion, Polynomial, monomial
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Equal, Node, Sum, Var, by_id, postorder
from hplp_solver.ir.parts import chooses, options
from hplp_solver.trampoline import Steps, run

MOST_ROOTS = 64


class Root(NamedTuple):
    """Where `condition` holds, `value` solves the equation, whose slope there has this size."""

    condition: Node
    value: Node
    slope: Node


class Solution(NamedTuple):
    roots: list[Root]
    # Where the unknown drops out, as in 0 * x + y = 1, and what is then left of the equation.
    remainders: list[tuple[Node, Node]]
    poles: list[Node]  # Where the density may be infinite, as that of x * y is at 0.


class _UnsolvableError(Exception):
    pass


def outermost_choice(equality: Node) -> Node | None:
    """Among the values that the sides of an equality are computed from."""
    parts = postorder(equality.args, lambda n: type(n) in (Sum, Apply) and not chooses(n))
    return max(filter(chooses, parts), key=by_id, default=None)


def with_option(graph: Graph, equality: Node, choice: Node, value: Node) -> Node:
    """Leaves parameters alone, since a variable with other parameters is another variable."""

    def opens(node: Node) -> bool:
        return node is equality or (type(node) in (Sum, Apply) and node.id > choice.id)

    new = {choice: value}
    for part in postorder([equality], opens):
        if part not in new and opens(part):
            new[part] = graph.rebuild(part, [new.get(arg, arg) for arg in part.args])
    return new[equality]


def cases_of(graph: Graph, test: Node, choice: Node) -> list[tuple[Node, Node]]:
    """For each option of the choice, the condition in which it is taken and what the test becomes.

    An extreme that equals a constant has its other candidates compared with that constant.
    """
    found = options(graph, choice)
    whens = [when for when, _ in found]
    if type(choice) is Apply and type(test) is Equal and test.args[0] is choice:
        (_, a), (_, b), value = *found, test.args[1]
        if number_of(value) is not None:
            rising = choice.operator.extreme > 0
            pairs = ((b, value), (a, value)) if rising else ((value, b), (value, a))
            whens = [graph.less(*pairs[0]), graph.less(*pairs[1], strict=False)]
    cases = (with_option(graph, test, choice, value) for _, value in found)
    return list(zip(whens, cases, strict=True))


def _without_reciprocals(node: Node) -> Node:
    """A part of the node that is 0 just where the node is."""
    if type(node) is Sum and len(node.args) == 1 and not node.offset:
        return node.args[0]
    if type(node) is Apply and node.operator is op.DIV:
        return node.args[0]
    if type(node) is Apply and node.operator is op.MUL and any(map(_is_reciprocal, node.args)):
        return node.args[_is_reciprocal(node.args[0])]
    return node


def _is_reciprocal(node: Node) -> bool:
    return type(node) is Apply and node.operator is op.POW and number_of(node.args[1]) == -1


class Equation:
    """The nodes in `fixed` have been observed, so they count as constants of unknown value."""

    def __init__(self, signs: Signs, unknown: Var, fixed: Collection[Node] = ()) -> None:
        self.signs, self.graph, self.unknown, self.fixed = signs, signs.graph, unknown, fixed
        self.ops = Terms(signs.graph)
        self._solution = Solution([], [], [])
        self._expand = Expansion(signs, self._moves, self._unopened)

    def solve(self, equality: Node) -> Solution | None:
        """None unless the unknown is reached through arithmetic alone."""
        graph, roots = self.graph, self._solution.roots
        side, target = sorted(equality.args, key=self._moves, reverse=True)
        if self._moves(target):
            side, target = graph.subtract(*equality.args), graph.const(0)
        if not self._moves(side):
            return None
        todo = [(side, Root(graph.true, target, graph.const(1)))]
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
        return self._solution

    def _moves(self, node: Node) -> bool:
        """Whether it depends on the unknown, other than through what is fixed."""
        if node is self.unknown:
            return True
        if node.id < self.unknown.id or not node.args or node in self.fixed:
            return False
        if not self.signs.mask(node) & self.signs.bits.get(self.unknown):
            return False
        return not self.fixed or self.unknown in postorder(
            [node], lambda n: n.id > self.unknown.id and n not in self.fixed
        )

    def _step(self, node: Node, root: Root) -> list[tuple[Node, Root]]:
        """From node = root.value, equations one operation further in."""
        ops, target = self.ops, self.ops.wrap(root.value)
        inner, slope, intercept = self._line(node)
        if inner is not node:
            return [(inner, self._divided(target - intercept, slope, inner, root))]
        if type(node) is not Apply:
            raise _UnsolvableError
        first, last = node.args[0], node.args[-1]
        if node.operator is op.MUL:
            base, factor, degree = run(self._monomial(node))
            power = ops.power(ops.wrap(base), degree).node
            return [(power, self._divided(target, factor, power, root))]
        if node.operator is op.POW and not self._moves(last):
            return self._root_of_power(first, ops.wrap(last), target)
        if node.operator is op.POW and not self._moves(first):
            return self._exponent(first, last, target)
        if node.operator is op.DIV:
            return self._quotient(node, root)
        if not node.operator.inverse:
            raise _UnsolvableError
        return [(first, self._inverted(node.operator, target))]

    def _inverted(self, operator: op.Operator, target: Term) -> Root:
        assert operator.inverse and operator.partials
        graph, ops = self.graph, self.ops
        least, most = (None if end is None else graph.const(end) for end in operator.image)
        ends = (least, target.node), (target.node, most)
        inside = graph.conjoin(graph.less(a, b) for a, b in ends if a and b)
        value = operator.inverse(ops.apply, target)
        [slope] = operator.partials(ops.apply, target, value)
        return Root(inside, value.node, graph.scale(operator.monotone, ops.node(slope)))

    def _unopened(self, node: Node) -> Polynomial | None:
        """Only what is linear in the parts that depend on the unknown is multiplied out."""
        linear = type(node) is Sum
        if type(node) is Apply and node.operator in (op.MUL, op.DIV):
            left, right = map(self._moves, node.args)
            linear = left != right and (left or node.operator is op.MUL)
        return None if linear else {monomial(node): self.graph.const(1)}

    def _line(self, node: Node) -> tuple[Node, Term, Term]:
        """The node as slope * inner + intercept, where only `inner` depends on the unknown."""
        ops, terms = self.ops, dict(self._expand(node))
        intercept = ops.wrap(terms.pop(CONSTANT, self.graph.const(0)))
        if len(terms) != 1:
            raise _UnsolvableError
        [([(inner, _)], slope)] = terms.items()
        return inner, ops.wrap(slope), intercept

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

    def _less(self, a: Term | int, b: Term | int) -> Node:
        low, high = self.ops.node(a), self.ops.node(b)
        evident = self.signs.positive(gap := self.graph.subtract(high, low))
        return self.signs.defined(gap) if evident else self.graph.less(low, high)

    def _size(self, x: Term) -> Node:
        return (x if self.signs.nonnegative(x.node) else self.ops.abs(x)).node

    def _spans_zero(self, node: Node) -> bool:
        lo, hi = self.signs.range(node)
        return lo <= 0 <= hi

    def _near_zero(self, node: Node) -> tuple[bool, bool]:
        """Whether it may have a point mass at 0, and whether it may have a density there."""
        if _is_reciprocal(node) or not self._spans_zero(node):
            return False, False
        if type(node) is Const:
            return number_of(node) == 0, False
        if node not in self.fixed and (inner := _without_reciprocals(node)) is not node:
            return self._near_zero(inner)

        def opens(n: Node) -> bool:
            smooth = type(n) is Sum or (type(n) is Apply and not n.operator.integer)
            return smooth and n not in self.fixed

        parts = postorder([node], opens)
        leaves = {n for n in parts if not opens(n) and type(n) is not Const}
        dense = {n for n in leaves if type(n) is Var and n.family.kind == "continuous"}
        dense.difference_update(self.fixed)
        # An analytic function of continuous variables has no point mass.
        analytic = bool(dense) and dense == leaves and not any(map(chooses, parts))
        proved = leaves.isdisjoint(self.fixed) and self.signs.nonzero(node)
        return not (analytic or proved), bool(dense)

    def _is_zero(self, node: Node) -> Node:
        """As two comparisons, since an equality would count as an observation."""
        graph, zero = self.graph, self.graph.const(0)
        return graph.conjoin([graph.less(node, zero, False), graph.less(zero, node, False)])

    def _divided(self, target: Term, factor: Term, inner: Node, outer: Root) -> Root:
        """Solves factor * inner = target. A quotient by 0 is NULL, which has no weight."""
        graph, (vanishes, nears) = self.graph, self._near_zero(factor.node)
        if (vanishes or nears) and self._spans_zero(target.node):
            has_mass, has_density = self._near_zero(target.node)
            if nears and has_mass:
                pole = graph.conjoin([outer.condition, self._is_zero(target.node)])
                self._solution.poles.append(pole)
            if vanishes:
                flat = graph.conjoin([outer.condition, self._is_zero(factor.node)])
                left = graph.multiply(outer.slope, target.node) if has_density else target.node
                rest = graph.conjoin([graph.equal(left, graph.const(0)), graph.defined(inner)])
                self._solution.remainders.append((flat, rest))
        return Root(graph.true, (target / factor).node, self._size(factor))

    def _quotient(self, node: Apply, outer: Root) -> list[tuple[Node, Root]]:
        """Solves top - target * bottom = 0, whose slope is `bottom` times the quotient's."""
        graph, wrap, (top, bottom) = self.graph, self.ops.wrap, node.args
        cleared = graph.subtract(top, graph.multiply(outer.value, bottom))
        if not self._moves(cleared):  # As for c / x = 0, or (x + 1) / x = 1.
            has_mass, has_density = self._near_zero(cleared)
            if has_density:
                raise _UnsolvableError
            rest = graph.conjoin([graph.equal(cleared, graph.const(0)), graph.defined(node)])
            self._solution.remainders.extend([(outer.condition, rest)] * has_mass)
            return []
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
