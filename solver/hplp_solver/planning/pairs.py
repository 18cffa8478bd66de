"""Finds a variable that is only added to one of two numbers, through which alone it acts.

The mean over it is a table of those two that costs no more than the function inside it does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, ratio, terms_of
from hplp_solver.normal_form.structure import free_in, union
from hplp_solver.planning.context import context_rows, echelon, eliminated
from hplp_solver.planning.invert import invert
from hplp_solver.planning.merged import MERGED

MOST_VARIABLES = 4  # In one link. More are better merged first.


class AddedNoise(NamedTuple):
    """Some tasks, as functions of u in slot 0 and of t + `variable` in slot 1."""

    variable: Var
    arguments: tuple[Node, Node]  # u and t.
    tasks: list[Task]


def addition(forms: Forms, tasks: Sequence[Task]) -> AddedNoise | None:
    """For tasks whose context is at most slots 0 and 1."""
    free = union(free_in(forms, task) for task in tasks) & forms.continuous
    if free.bit_count() > MOST_VARIABLES:
        return None
    tasks = [invert(forms, task) for task in tasks]  # Tests then follow the table's axes.
    tested = union(forms.free(task.formula) for task in tasks)  # They go last, next to the test.
    ready = free & ~forms.dependent & ~forms.levels
    for variable in (*forms.variables_in(ready & ~tested), *forms.variables_in(ready & tested)):
        plain = variable.family is not MERGED and not forms.mask(variable) & CONTEXT
        if plain and (found := _added(forms, tasks, variable)):
            return found
    return None


def _added(forms: Forms, tasks: Sequence[Task], variable: Var) -> AddedNoise | None:
    first, second, own = map(forms.graph.slot, range(3))
    tasks = [forms.substitute(task, {variable: own}) for task in tasks]
    formulas = [task.formula for task in tasks]
    roots = formulas + [term for task in tasks for _, term in terms_of(task.weight)[0]]
    moving: set[Node] = {own}
    for node in postorder(roots):
        moving.update(() if moving.isdisjoint(node.args) else [node])
    moving.update(roots)  # A term of the weight, such as the continuation, is no state.
    for opaque in (True, False):
        rows = context_rows(forms, formulas, opaque, moving)  # A form that is tested comes first.
        rows += context_rows(forms, roots, opaque, moving)
        w = next((row for row in rows if own in row), None)
        if w is None or len(echelon(rows, 2)) != 2:
            continue
        w = {node: ratio(weight, w[own]) for node, weight in w.items()}
        [(pivot, u)] = echelon(eliminated(row, own, w) for row in rows).items()
        new = {node: forms.zero for row in rows for node in row}
        new |= {pivot: first, own: forms.sum([(1, second), (-w.get(pivot, 0), first)])}
        u_form, t_form = (
            forms.sum((weight, node) for node, weight in row.items() if node is not own)
            for row in (u, w)
        )
        return AddedNoise(variable, (u_form, t_form), [forms.substitute(x, new) for x in tasks])
    return None
