"""Runs the formulas of operator records on nodes in normal form."""

from __future__ import annotations

from hplp_solver.distributions.terms import Terms
from hplp_solver.ir.nodes import Apply, Node, Sum, postorder
from hplp_solver.ir.record import Formula
from hplp_solver.normal_form.forms import Forms


def in_normal_form(forms: Forms, function: Formula, operand: Node) -> Node:
    ops = Terms(forms.graph)
    formula = ops.node(function(ops.apply, ops.wrap(operand)))

    def opens(node: Node) -> bool:
        return type(node) in (Sum, Apply) and node is not operand

    new: dict[Node, Node] = {}
    for node in filter(opens, postorder([formula], opens)):
        args = [new.get(arg, arg) for arg in node.args]
        if type(node) is Sum:
            new[node] = forms.sum(zip(node.weights, args, strict=True), node.offset)
        elif type(node) is Apply:
            new[node] = forms.apply(node.operator, *args)
    return new.get(formula, formula)
