"""Checks what `forms` promises of the normal form. The tests run it on every task planned."""

from __future__ import annotations

from hplp_solver.ir import operators as op
from hplp_solver.ir.check import MalformedError, Rules, enforce, node_rules
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
    Apply,
    Cases,
    Const,
    CredalVar,
    Equal,
    Less,
    Lookup,
    Node,
    Param,
    Pending,
    Select,
    Sum,
    Var,
)
from hplp_solver.normal_form.facts import is_normal
from hplp_solver.normal_form.forms import Forms, Task

LOWERED_AWAY = (Select, Lookup, Pending, CredalVar, Param)


def check_task(forms: Forms, task: Task) -> None:
    if not task.formula.boolean or task.weight.boolean:
        raise MalformedError("a task is a condition and a number")
    done = forms.graph.memo.setdefault(check_task, set())
    enforce(task, lambda node: _rules(forms, node), done)


def _rules(forms: Forms, node: Node) -> Rules:
    yield from node_rules(forms.graph, node)
    yield type(node) not in LOWERED_AWAY, "the normal form has no such node"
    args = node.args
    if type(node) in (Sum, Apply, Var, Less):
        yield not any(arg.boolean for arg in args), "a condition is no number"
    match node:
        case Const():
            yield node.boolean or number_of(node) is not None, "no value is NULL or a symbol"
        case Var() if is_normal(node):
            yield number_of(args[0]) == 0 and number_of(args[1]), "a normal is centred and fixed"
        case Sum() if len(args) > 1:
            yield node.weights[0] == 1 and not node.offset, "a primitive sum starts with weight 1"
        case Apply():
            yield node.operator not in (op.DIV, op.SQRT), "quotients and roots are powers"
        case Less():
            scaled = type(args[0]) is Sum and len(args[0].args) == 1
            yield type(args[1]) is Const and not scaled, "a primitive is compared with a constant"
        case Equal():
            index = type(args[0]) is Var and args[0].family.kind == "index"
            yield index and type(args[1]) is Const, "only an index variable is tested for equality"
        case Cases():
            yield not node.boolean, "a choice between conditions is written with connectives"
