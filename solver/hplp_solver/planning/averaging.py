"""Averages variables out of an expression whose mean is wanted (Rao-Blackwellisation)."""

from __future__ import annotations

import math

from hplp_solver.conditioning.expansion import CONSTANT, Expansion, Monomial, monomial
from hplp_solver.conditioning.predictions import MEANS
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions import EXPONENTIAL, GAMMA, GAUSSIAN
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Node, Var
from hplp_solver.normal_form.forms import Forms
from hplp_solver.normal_form.formulas import normalised
from hplp_solver.planning.moments import norm

MOST_VARIABLES = 256  # In one expression.


def averaged(forms: Forms, node: Node, fixed: int, order: int | None) -> Node:
    """A node of the same mean under any weight on the variables in `fixed`.

    Hoelder's inequality pairs that weight with a norm of this `order`, or with none if None.
    """
    loose = forms.free(node) & ~fixed & ~forms.choices
    if not 0 < loose.bit_count() <= MOST_VARIABLES:
        return node
    # The order of integration is free if the node has one sign, or is integrable.
    lo, hi = forms.range(node)
    if lo < 0 < hi and not (order and math.isfinite(norm(forms, node, order))):
        return node
    for variable in reversed(list(forms.variables_in(loose))):
        if forms.free(node) & forms.bits[variable]:
            node = _Averaging(forms, variable)(node) or node
    return node


class _Averaging:
    def __init__(self, forms: Forms, variable: Var) -> None:
        self.forms, self.variable, self.ops = forms, variable, Terms(forms.graph)
        self.signs, bit = Signs(forms.graph), forms.bits[variable]
        self.expand = Expansion(self.signs, lambda node: bool(forms.mask(node) & bit))
        self.parameters = list(map(self.ops.wrap, variable.args))

    def __call__(self, node: Node) -> Node | None:
        graph, polynomial = self.forms.graph, self.expand(node)
        means = {key: self._mean(key) for key in polynomial if key}
        nodes = {key: mean.node for key, mean in means.items() if mean}
        if len(nodes) < len(means) or any(
            self.signs.defined(x) is not graph.true for x in nodes.values()
        ):
            return None
        if list(nodes) == [monomial(self.variable)]:  # Its own form has the tighter range.
            mean = normalised(self.forms, nodes[monomial(self.variable)], self.variable.args)
            return self.forms.replace([node], {self.variable: mean})[0]
        one = graph.const(1)
        total = graph.add(
            *(graph.multiply(c, nodes.get(key, one)) for key, c in polynomial.items())
        )
        return normalised(self.forms, total, [])

    def _mean(self, key: Monomial) -> Term | None:
        ops, variable, family = self.ops, self.variable, self.variable.family
        if len(key) > 1:
            return None
        [(factor, power)] = key
        if factor is variable and power == 1 and family.name in MEANS:
            finite = math.isfinite(norm(self.forms, variable, 1))
            return MEANS[family.name](ops, *self.parameters) if finite else None
        if factor is variable and family is GAUSSIAN:
            return self.parameters[1] if power == 2 else None
        if factor is variable:
            return self._of_power(ops.constant(power), ops.constant(0))
        if type(factor) is not Apply or factor.operator is not op.EXP:
            return None
        line = {own: ops.wrap(c) * power for own, c in self.expand(factor.args[0]).items()}
        rest = line.pop(CONSTANT, ops.constant(0))
        if family is GAUSSIAN and list(line) == [monomial(variable)]:
            return ops.exp(rest + ops.square(*line.values()) * self.parameters[1] / 2)
        log = monomial(ops.log(ops.wrap(variable)).node)
        return self._of_power(line[log], rest) if list(line) == [log] else None

    def _of_power(self, power: Term, log_factor: Term) -> Term | None:
        """The mean of exp(log_factor) * variable ** power, as for a Weibull life."""
        ops, family = self.ops, self.variable.family
        if family not in (EXPONENTIAL, GAMMA):
            return None
        first, last = self.parameters[0], self.parameters[-1]
        shape, scale = (first, last) if family is GAMMA else (ops.constant(1), 1 / first)
        if not self.signs.positive((shape + power).node):
            return None
        return ops.exp(
            log_factor + ops.lgamma(shape + power) - ops.lgamma(shape) + power * ops.log(scale)
        )
