"""Integrates continuous variables out, as low in the plan as they can sit."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from hplp_solver.integration.plan import (
    Call,
    Convolution,
    Integral,
    Law,
    Plan,
    below,
)
from hplp_solver.ir.nodes import Node
from hplp_solver.normal_form.structure import (
    Site,
    has_context,
)
from hplp_solver.planning.case import Case
from hplp_solver.planning.context import abstract
from hplp_solver.planning.elimination import Candidate, choose, dependent_groups
from hplp_solver.planning.moments import log_root_mean_square
from hplp_solver.planning.relax import with_relaxation
from hplp_solver.planning.separate import separate
from hplp_solver.trampoline import Steps

if TYPE_CHECKING:
    from hplp_solver.planning.planner import Planner

RELAXED_DIMENSIONS = 3  # From here on, boxes converge so slowly that cheap relaxations help.
HARD_DIMENSIONS = 4  # From here on, a careful choice of the next variable gains nothing.


def eliminate(case: Case) -> Steps[Plan]:
    """The last rule, which always applies: a call of an integral on the context that it needs."""
    planner, forms, outer = case.planner, case.forms, case.planner.names
    arguments, inner = (
        abstract(forms, case.task) if has_context(forms, case.task) else ([], case.task)
    )
    if inner not in planner.functions:
        slots: dict[Node, Node] = {
            forms.graph.slot(index): name for index, name in enumerate(outer)
        }
        planner.names = names = tuple(forms.graph.substitute(arguments, slots))
        plan = yield _function(case.of(inner) if arguments else case, len(arguments))
        planner.functions[inner], planner.names = plan, names
        planner.note(plan, inner)
        planner.names = outer
    return planner.plans.call(planner.functions[inner], arguments)


def _function(case: Case, arity: int) -> Steps[Plan]:
    """For a task whose context is slots 0 to arity - 1."""
    forms = case.forms
    sites = case.sites or [Site(case.task.formula, case.free & ~forms.choices, weight=True)]
    choice = choose(forms, case.task, sites, arity)
    assert choice is not None
    return (yield _integral(case, arity, choice))


def _dense(body: Plan) -> list[Integral]:
    """The inner integrals that need a grid for each cell."""

    def inner(plan: Plan) -> tuple[Plan, ...]:
        return () if plan.closed else (plan.function,) if type(plan) is Call else plan.parts()

    return [plan for plan in below([body], inner) if type(plan) is Integral and plan.arity]


def _joined(planner: Planner, choice: Candidate, slot: int, hurry: bool) -> Steps[Candidate | None]:
    """The next variable of the same integral, if there is to be one.

    A single inner integral joins the outer one, so that boxes adapt to both, unless it is a
    convolution or a link of a chain: those are cheaper as tables.
    """
    forms = planner.forms
    groups = dependent_groups(forms, choice.rest)
    if not groups or (len(groups) > 1 and not hurry):
        return None
    if choice.rank <= 1 and not hurry and "tables" in planner.switches:
        inner = _dense((yield planner.plan(choice.rest)))
        if not inner or any(_dense(plan.body) for plan in inner):
            return None
    sites = [site for group in groups for site in group]
    return choose(forms, choice.rest, sites, slot, choice, hurry)


def _integral(case: Case, arity: int, first: Candidate) -> Steps[Plan]:
    planner, forms, plans = case.planner, case.forms, case.planner.plans
    laws: list[Law] = []
    choice: Candidate | None = first
    while choice:
        planner.charge()
        laws.append((yield planner.law(choice.variable)))
        planner.names += (choice.variable,)
        rest = choice.rest
        choice = yield _joined(planner, choice, arity + len(laws), len(laws) >= HARD_DIMENSIONS)
    body, law = (yield planner.plan(rest)), laws[0]
    if body.closed:
        return body
    if (
        arity == len(laws) == 1
        and law.fixed
        and not law.discrete
        and (convolutions := separate(forms, plans, law, body))
    ):
        return convolutions
    if not arity and len(laws) == 1 and law.merged:  # On a lattice, its CDF's errors cancel.
        planner.names *= 2
        kernel = yield planner.plan(
            forms.substitute(rest, {forms.graph.slot(0): forms.graph.slot(1)})
        )
        table = plans.make(Convolution, law, plans.one, kernel)
        return plans.make(Integral, 0, (), plans.call(table, [forms.zero]))
    size = math.inf if arity or body.bounded else log_root_mean_square(forms, case.task.weight)
    integral = plans.make(Integral, arity, tuple(laws), body, size)
    planner.axes.setdefault(integral, planner.names[arity:])
    return (yield with_relaxation(case, integral)) if len(laws) >= RELAXED_DIMENSIONS else integral
