"""Multiplies an expression out, as a polynomial in some of its parts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction

from hplp_solver.conditioning.signs import Signs
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Number, Sum, postorder
from hplp_solver.ir.parts import branches_of, tests_of, with_branches

MOST_DEGREE = 4
MOST_MONOMIALS = 64

Monomial = frozenset[tuple[Node, Number]]  # Factors, each with its power.
Polynomial = dict[Monomial, Node]  # With coefficients.
CONSTANT: Monomial = frozenset()
OPENED = (op.MUL, op.DIV, op.POW, op.SQRT)


def monomial(node: Node, power: Number = 1) -> Monomial:
    return frozenset([(node, power)])


class Expansion:
    """Coefficients have nothing that is `inside`, and every factor of a monomial is.

    `given` may say how to write a node, which is then not opened.
    """

    def __init__(
        self,
        signs: Signs,
        inside: Callable[[Node], bool],
        given: Callable[[Node], Polynomial | None] = lambda _: None,
    ) -> None:
        self.signs, self.graph, self.inside, self.given = signs, signs.graph, inside, given
        self.zero, self.one = self.graph.const(0), self.graph.const(1)
        self._known: dict[Node, Polynomial] = {}

    def __call__(self, root: Node) -> Polynomial:
        known = self._known

        def opens(node: Node) -> bool:
            if node in known or not self.inside(node):
                return False
            if (own := self.given(node)) is not None:
                known[node] = own
            return node not in known and self._opens(node)

        for node in postorder([root], opens):
            if node in known:
                continue
            if not self.inside(node):
                known[node] = {CONSTANT: node}
            else:
                found = self._given_arguments(node) if self._opens(node) else None
                known[node] = {monomial(node): self.one} if found is None else found
        return known[root]

    def _opens(self, node: Node) -> bool:
        if tests := tests_of(node):
            return not node.boolean and not any(map(self.inside, tests))
        return type(node) is Sum or (type(node) is Apply and node.operator in OPENED)

    def _given_arguments(self, node: Node) -> Polynomial | None:
        parts = [self._known[arg] for arg in node.args]
        if type(node) is Sum:
            scaled = zip(node.weights, parts, strict=True)
            terms = [(key, w, own) for w, part in scaled for key, own in part.items()]
            return self._collected([*terms, (CONSTANT, node.offset, self.one)])
        if type(node) is not Apply:
            return self._by_cases(node)
        if node.operator is op.MUL:
            return self._product(*parts)
        if node.operator is op.DIV:
            return self._product(parts[0], self._power(node.args[1], -1))
        exponent = Fraction(1, 2) if node.operator is op.SQRT else number_of(node.args[1])
        return None if exponent is None else self._power(node.args[0], exponent)

    def _collected(self, terms: Iterable[tuple[Monomial, Number, Node]]) -> Polynomial:
        groups: dict[Monomial, list[tuple[Number, Node]]] = defaultdict(list)
        for key, weight, coefficient in terms:
            groups[key].append((weight, coefficient))
        sums = {key: self.graph.linear(group) for key, group in groups.items()}
        return {key: total for key, total in sums.items() if total is not self.zero}

    def _by_cases(self, node: Node) -> Polynomial:
        parts = [self._known[branch] for branch in branches_of(node)]

        def coefficient(key: Monomial) -> Node:
            return with_branches(self.graph, node, (part.get(key, self.zero) for part in parts))

        keys = dict.fromkeys(key for part in parts for key in part)
        return self._collected((key, 1, coefficient(key)) for key in keys)

    def _product(self, left: Polynomial | None, right: Polynomial | None) -> Polynomial | None:
        if left is None or right is None or len(left) * len(right) > MOST_MONOMIALS:
            return None
        return self._collected(
            (_times(a, b), 1, self._multiplied(x, y))
            for a, x in left.items()
            for b, y in right.items()
        )

    def _multiplied(self, x: Node, y: Node) -> Node:
        if x is y:
            return self._raised(x, 2)
        return self.graph.multiply(*sorted((x, y), key=lambda node: node.id))

    def _raised(self, x: Node, exponent: Number) -> Node:
        return self.graph.apply(op.POW, x, self.graph.const(exponent))

    def _power(self, base: Node, exponent: Number) -> Polynomial | None:
        own, whole = self._known[base], exponent.denominator == 1
        if len(own) == 1:
            [(key, coefficient)] = own.items()
            if whole or all(self.signs.positive(factor) for factor, _ in key):
                raised = frozenset((factor, power * exponent) for factor, power in key)
                return {raised: self._raised(coefficient, exponent)}
        if not whole or not 0 < exponent <= MOST_DEGREE:
            return {monomial(base, exponent): self.one}
        result: Polynomial | None = own
        for _ in range(int(exponent) - 1):
            result = self._product(result, own)
        return result


def _times(a: Monomial, b: Monomial) -> Monomial:
    powers = dict(a)
    for factor, power in b:
        powers[factor] = powers.get(factor, 0) + power
    return frozenset(item for item in powers.items() if item[1])
