"""Runs the formulas of operator records on nodes in normal form."""

from __future__ import annotations

from collections.abc import Container

from hplp_solver.distributions.terms import Terms
from hplp_solver.ir.nodes import Apply, Cases, Node, Sum, postorder
from hplp_solver.ir.record import Formula
from hplp_solver.normal_form.forms import Forms


def in_normal_form(forms: Forms, function: Formula, operand: Node) -> Node:
    ops = Terms(forms.graph)
    return normalised(forms, ops.node(function(ops.apply, ops.wrap(operand))), [operand])


def normalised(forms: Forms, root: Node, parts: Container[Node]) -> Node:
    """Arithmetic on conditions, variables and `parts` that are in normal form already."""

    def opens(node: Node) -> bool:
        return type(node) in (Sum, Apply, Cases) and node not in parts

    new: dict[Node, Node] = {}
    for node in filter(opens, postorder([root], opens)):
        new[node] = forms.built(node, [new.get(arg, arg) for arg in node.args])
    return new.get(root, root)
