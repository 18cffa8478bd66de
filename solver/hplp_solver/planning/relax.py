"""Frechet's bounds on a hard formula, from the probabilities of its easy parts."""

from __future__ import annotations

from hplp_solver.distributions.terms import invalid
from hplp_solver.integration.plan import Frechet, Meet, Plan
from hplp_solver.ir.nodes import Less, Node
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import atoms_of, conjuncts
from hplp_solver.planning.case import Case
from hplp_solver.planning.cost import CELLS, direct_cost
from hplp_solver.trampoline import Steps

EASY = CELLS**3  # A part that costs less, as one with two axes does, is planned in full.


def with_relaxation(case: Case, plan: Plan) -> Steps[Plan]:
    """Then a union is never above the sum of its parts, however slowly `plan` converges."""
    if not plan.closed or not case.plain or len(atoms_of([case.task.formula])) < 2:
        return plan
    if not _laws_are_valid(case):
        return plan
    case.planner.note(plan, case.task)
    return case.planner.plans.make(Meet, plan, (yield _relaxed(case, case.task.formula, {})))


def _laws_are_valid(case: Case) -> bool:
    """A part is planned without the tests that guard its parameters, so it must need none.

    Where a parameter is invalid, masses are arbitrary and may total more than 1.
    """
    forms = case.forms
    for variable in forms.variables_in(case.free & forms.dependent):
        for wrong, _ in invalid(forms.graph, variable.family, variable.args):
            if type(wrong) is not Less or not forms.is_positive(forms.subtract(*wrong.args)):
                return False
    return True


def _relaxed(case: Case, formula: Node, known: dict[Node, Plan]) -> Steps[Plan]:
    forms, planner = case.forms, case.planner
    parts = conjuncts(forms, formula)[0]
    if not (conjunction := len(parts) > 1):
        parts = list(map(forms.graph.negate, conjuncts(forms, forms.graph.negate(formula))[0]))
    if len(parts) == 1:
        return (yield planner.event(parts[0]))
    for part in parts:
        if part not in known:
            planner.charge()
            easy = direct_cost(case.of(Task(part, forms.zero))) < EASY
            known[part] = yield (planner.event(part) if easy else _relaxed(case, part, known))
    return planner.plans.make(Frechet, tuple(known[part] for part in parts), conjunction)
