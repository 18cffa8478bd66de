"""Plain IHPMC: one integral over every variable, with three-valued constraints and no structure."""

from __future__ import annotations

from hplp_solver.conditioning.lower import choice_by_thresholds
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Node, Var, by_id
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import free_in
from hplp_solver.planning.leaves import settled
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps


def plain_tree(planner: Planner, task: Task) -> Steps[Plan]:
    forms, graph, original = planner.forms, planner.forms.graph, task
    atoms: dict[Node, Node] = {}
    for choice in forms.variables_in(free_in(forms, task) & forms.choices):
        for when, value in choice_by_thresholds(forms, choice, choice.args):
            atoms |= {} if value is graph.false else {graph.equal(choice, value): when}
    task = forms.substitute(task, atoms)
    variables: list[Var] = []
    while free := free_in(forms, task):  # Parameters come before what depends on them.
        ready = sorted(forms.variables_in(free & ~forms.dependent), key=by_id)
        task = forms.substitute(
            task, {v: graph.slot(i) for i, v in enumerate(ready, len(variables))}
        )
        variables += ready
    test = settled(planner, Task(task.formula, forms.zero))
    factors = test, (yield planner.plan(Task(graph.true, task.weight)))
    if (body := planner.plans.product(factors)).closed:
        return body
    integral = yield planner.integral(0, variables, body)
    planner.note(integral, original)
    return integral
