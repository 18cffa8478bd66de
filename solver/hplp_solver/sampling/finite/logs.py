"""Arithmetic on logarithms, for values that would underflow and for sums of weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from hplp_solver.conditioning.logarithms import LogTerms
from hplp_solver.distributions.scalar import LEAST_DRAW
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Sum, Var, postorder
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.parts import flattened


def _log_sum(*logs: Any) -> Any:
    top = reduce(np.fmax, logs)
    return top + np.log(sum(np.fmax(np.exp(log - top), 0) for log in logs))


# The log of a sum of exponentials, in which NULL is the log of 0.
LOG_SUM = Operator(
    "logsumexp",
    _log_sum,
    domain=None,
    partials=lambda f, y, *logs: tuple(np.fmax(np.exp(log - y), 0) for log in logs),
)
# The value of a positive variable, which must not round to 0 or to infinity.
POSITIVE = replace(op.EXP, array=lambda x: np.exp(x).clip(LEAST_DRAW, 1 / LEAST_DRAW), spellings=())


class StableTerms(LogTerms):
    """Also takes logarithms of positive variables, and of sums of them, without their values."""

    def _log_of_factor(self, node: Node) -> Node:
        if _is_positive_variable(node):
            return node.args[0]
        if type(node) is Apply and node.operator in (op.MIN, op.MAX) and self._are_tiny(node.args):
            return self.apply(node.operator, *map(self.log, map(self.wrap, node.args))).node
        if type(node) is Sum:
            terms, offset = flattened(node)
            parts = [self.graph.scale(*term) for term in terms]
            parts += [self.graph.const(offset)] if offset else []
            if len(parts) > 1 and self._are_tiny(parts):
                return self.apply(LOG_SUM, *map(self.log, map(self.wrap, parts))).node
        return super()._log_of_factor(node)

    def _are_tiny(self, nodes: Sequence[Node]) -> bool:
        """Whether all are positive, and some may be too close to 0 for floating point."""
        risky = any(map(_is_positive_variable, postorder(nodes, lambda n: type(n) is not Var)))
        return risky and all(self.signs.positive(x) and self._is_total(x) for x in nodes)

    def _is_total(self, node: Node) -> bool:
        return self.signs.defined(node) is self.graph.true

    def less(self, left: Node, right: Node, strict: bool) -> Node:
        """A comparison that stays right where its sides round to the end of their range."""
        graph, positive = self.graph, self.signs.positive
        if self._is_total(left) and self._is_total(right):  # Brings what is subtracted across.
            terms, offset = flattened(graph.subtract(right, left))
            left = graph.linear([(-w, x) for w, x in terms if w < 0], max(-offset, 0))
            right = graph.linear([(w, x) for w, x in terms if w > 0], max(offset, 0))
        if _is(left, op.SIGMOID) and _is(right, op.SIGMOID):
            return graph.less(left.args[0], right.args[0], strict)
        for sign, side, other in ((1, left, right), (-1, right, left)):
            limit = number_of(other)
            if limit is not None and limit <= 0 and positive(side):
                return graph.false if sign > 0 else self.signs.defined(side)
            if limit is not None and limit >= 1 and _is(side, op.SIGMOID):
                return self.signs.defined(side) if sign > 0 else graph.false
        if positive(left) and positive(right):
            left, right = (self.log(self.wrap(side)).node for side in (left, right))
        return graph.less(left, right, strict)

    def complement(self, node: Sum) -> Node | None:
        """1 - sigmoid(x) as sigmoid(-x), which keeps its digits near 0."""
        if node.weights != (-node.offset,) or not _is(node.args[0], op.SIGMOID):
            return None
        return (node.offset * self.apply(op.SIGMOID, -self.wrap(node.args[0].args[0]))).node

    def mixture(self, node: Sum) -> Node:
        """a + softplus(b - a) as a log of a sum, which keeps b where a is hugely negative."""
        graph, terms = self.graph, list(zip(node.weights, node.args, strict=True))
        for weight, term in terms:
            if weight == 1 and len(terms) > 1 and _is(term, op.SOFTPLUS):
                rest = [pair for pair in terms if pair[1] is not term]
                gap = term.args[0]
                inner = list(zip(gap.weights, gap.args, strict=True)) if type(gap) is Sum else []
                if type(gap) is Sum and all((-own, arg) in inner for own, arg in rest):
                    other = graph.linear([*rest, *inner], node.offset + gap.offset)
                    return graph.apply(LOG_SUM, graph.linear(rest, node.offset), other)
        return node


def _is(node: Node, operator: Operator) -> bool:
    return type(node) is Apply and node.operator is operator


def _is_positive_variable(node: Node) -> bool:
    return _is(node, POSITIVE)
