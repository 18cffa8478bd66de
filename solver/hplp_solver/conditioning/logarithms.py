"""An arithmetic on ground nodes that takes logarithms apart.

A logarithm of a product becomes a sum, and one of a link function becomes its own operator. The
results neither underflow nor cancel, and they show a likelihood's sufficient statistics.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Const, Node, Sum
from hplp_solver.ir.parts import branches_of, flattened, with_branches

MOST_FACTORS = 256  # Shared factors could otherwise be opened exponentially often.

Factors = list[tuple[Node, Node]]  # Bases and their exponents.


class LogTerms(Terms):
    def __init__(self, signs: Signs) -> None:
        super().__init__(signs.graph)
        self.signs, self.one = signs, signs.graph.const(1)
        self._logs: dict[Node, Node] = {}

    def log(self, x: Any) -> Term:  # type: ignore[override]
        if (node := self.node(x)) not in self._logs:
            self._logs[node] = self._log_of_product(node)
        return Term(self, self._logs[node])

    def power(self, x: Any, y: Any) -> Term:
        base, exponent = self.node(x), self.node(y)
        if type(base) is Apply and base.operator is op.SQRT and number_of(exponent) == 2:
            inner = base.args[0]
            return self.wrap(inner) if self.signs.nonnegative(inner) else super().power(x, y)
        whole = type(number_of(exponent)) is int
        if whole or not self.signs.positive(base):
            return super().power(x, y)
        return self.exp(self.log(x) * y)

    def xlogy(self, x: Any, y: Any) -> Term:
        return self.log(y) * x if self.signs.positive(self.node(y)) else super().xlogy(x, y)

    def flat(self, node: Node) -> Node:
        """Without nested sums, so that what cancels is gone."""
        return self.graph.linear(*flattened(node)) if type(node) is Sum else node

    def _log_of_product(self, root: Node) -> Node:
        graph = self.graph
        todo: Factors = [(root, self.one)]
        parts: list[Node] = []
        while todo:
            base, power = todo.pop()
            if len(parts) + len(todo) < MOST_FACTORS and (factors := self._factors(base)):
                todo += [(inner, graph.multiply(power, own)) for inner, own in factors]
            else:
                parts.append(graph.multiply(power, self._log_of_factor(base)))
        return parts[0] if len(parts) == 1 else self._reflected(self.flat(graph.add(*parts)))

    def _reflected(self, total: Node) -> Node:
        """Uses softplus(x) = x + softplus(-x) where that cancels terms."""
        graph = self.graph
        for weight, term in flattened(total)[0]:
            if type(term) is Apply and term.operator is op.SOFTPLUS:
                x = term.args[0]
                mirror = graph.apply(op.SOFTPLUS, graph.scale(-1, x))
                change = [(-weight, term), (weight, x), (weight, mirror)]
                other = self.flat(graph.linear([(1, total), *change]))
                total = min(total, other, key=lambda node: len(flattened(node)[0]))
        return total

    def _factors(self, node: Node) -> Factors | None:
        """A product equal to the node, which is positive only where all its factors are."""
        graph, signs, one = self.graph, self.signs, self.one
        if type(node) is Sum:
            return self._factors_of_sum(node)
        if type(node) is not Apply:
            return None
        if node.operator in (op.MUL, op.DIV) and any(map(signs.nonnegative, node.args)):
            sign = graph.const(1 if node.operator is op.MUL else -1)
            return [(node.args[0], one), (node.args[1], sign)]
        if node.operator is op.POW and signs.positive(node.args[0]):
            return [(node.args[0], node.args[1])]
        if node.operator is op.SQRT:
            return [(node.args[0], graph.const(Fraction(1, 2)))]
        if node.operator is op.ERFC:
            return [(graph.const(2), one), (self._normal_cdf(-self.wrap(node.args[0])), one)]
        return None

    def _normal_cdf(self, x: Term) -> Node:
        """(1 + erf(x)) / 2."""
        return self.apply(op.NORMAL_CDF, x * self.sqrt(2)).node

    def _factors_of_sum(self, node: Sum) -> Factors | None:
        """Of offset + weight * term."""
        graph, one = self.graph, self.one
        terms, offset = flattened(node)
        if len(terms) != 1:
            return None
        [(weight, term)] = terms
        if not offset:
            return [(graph.const(weight), one), (term, one)] if weight > 0 else None
        if type(term) is not Apply or not term.args or offset < 0:
            return None
        operator, x, share = term.operator, self.wrap(term.args[0]), Fraction(weight) / offset
        if operator is op.DIV or (operator is op.POW and number_of(term.args[1]) == -1):
            top, bottom = term.args if operator is op.DIV else (one, x.node)
            top = self.flat(graph.linear([(offset, bottom), (weight, top)]))
            simple = len(flattened(top)[0]) <= len(flattened(bottom)[0])
            usable = simple and self.signs.positive(bottom)
            return [(top, one), (bottom, graph.const(-1))] if usable else None
        if operator in (op.SIGMOID, op.NORMAL_CDF) and share == -1:
            rest = self.apply(operator, -x)
        elif operator is op.ERFC and share == Fraction(-1, 2):
            rest = self.apply(operator, -x) / 2
        elif operator is op.ERF and share in (1, -1):
            rest = 2 * self.wrap(self._normal_cdf(x * share))
        elif operator is op.EXP and share == -1:
            rest = -self.apply(op.EXPM1, x)
        else:
            return None
        return [(graph.const(offset), one), (rest.node, one)]

    def _log_of_factor(self, node: Node) -> Node:
        graph = self.graph
        if (branches := branches_of(node)) and self.signs.mask(node) & self.signs.continuous:
            return with_branches(graph, node, (self.log(self.wrap(x)).node for x in branches))
        operator = node.operator if type(node) is Apply else None
        if operator is op.EXP:
            return node.args[0]
        if operator is op.SIGMOID:
            return graph.scale(-1, graph.apply(op.SOFTPLUS, graph.scale(-1, node.args[0])))
        if operator is op.NORMAL_CDF:
            return graph.apply(op.LOG_NORMAL_CDF, node.args[0])
        if type(node) is Sum and (logs := self._exponents(node)):
            return graph.add(logs[0], graph.apply(op.SOFTPLUS, graph.subtract(logs[1], logs[0])))
        return graph.apply(op.LOG, node)

    def _exponents(self, node: Sum) -> list[Node] | None:
        """The x and y for which the node is exp(x) + exp(y)."""
        graph = self.graph
        terms, offset = flattened(node)
        terms = [(offset, self.one), *terms] if offset else terms
        if len(terms) != 2 or not all(
            weight > 0
            and (type(term) is Const or (type(term) is Apply and term.operator is op.EXP))
            for weight, term in terms
        ):
            return None
        return [graph.add(graph.apply(op.LOG, graph.const(w)), *term.args) for w, term in terms]
