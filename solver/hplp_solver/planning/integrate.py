"""Integrates continuous variables out, as low in the plan as they can sit."""

from __future__ import annotations

from hplp_solver.integration.plan import Call, Convolution, Integral, Plan, below
from hplp_solver.ir.nodes import Var
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import Site, has_context
from hplp_solver.planning.case import Case
from hplp_solver.planning.context import abstract
from hplp_solver.planning.elimination import Candidate, choose, dependent_groups
from hplp_solver.planning.planner import Planner
from hplp_solver.planning.relax import with_relaxation
from hplp_solver.planning.separate import separate
from hplp_solver.trampoline import Steps

RELAXED_DIMENSIONS = 3  # From here on, boxes converge so slowly that cheap relaxations help.
HARD_DIMENSIONS = 4  # From here on, a careful choice of the next variable gains nothing.


def eliminate(case: Case) -> Steps[Plan]:
    """The last rule, which always applies: a call of an integral on the context that it needs."""
    planner, forms = case.planner, case.forms
    given = has_context(forms, case.task)
    arguments, inner = abstract(forms, case.task) if given else ([], case.task)
    if inner not in planner.functions:
        steps = _integral(case.of(inner) if arguments else case, len(arguments))
        planner.functions[inner] = yield planner.within(planner.meanings(arguments), steps)
    return planner.plans.call(planner.functions[inner], arguments)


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


def _integral(case: Case, arity: int) -> Steps[Plan]:
    """For a task whose context is slots 0 to arity - 1."""
    planner, forms, outer = case.planner, case.forms, case.planner.names
    sites = case.sites or [Site(case.task.formula, case.free & ~forms.choices, weight=True)]
    choice = choose(forms, case.task, sites, arity)
    variables: list[Var] = []
    while choice:
        planner.charge()
        variables.append(choice.variable)
        planner.names += (choice.variable,)
        rest, hurry = choice.rest, len(variables) >= HARD_DIMENSIONS
        choice = yield _joined(planner, choice, arity + len(variables), hurry)
    plan = yield _mean(case, arity, variables, rest)
    planner.names = outer
    planner.note(plan, case.task)
    return plan


def _mean(case: Case, arity: int, variables: list[Var], rest: Task) -> Steps[Plan]:
    planner, forms, plans = case.planner, case.forms, case.planner.plans
    if (body := (yield planner.plan(rest))).closed:
        return body
    law, single = (yield planner.law(variables[0])), len(variables) == 1
    separable = single and arity == 1 and law.fixed and not law.discrete
    if separable and (convolutions := separate(forms, plans, law, body)):
        return convolutions
    if single and not arity and law.merged:  # On a lattice, its CDF's errors cancel.
        moved = forms.substitute(rest, {forms.graph.slot(0): forms.graph.slot(1)})
        kernel = yield planner.within(planner.names * 2, planner.plan(moved))
        table = plans.make(Convolution, law, plans.one, kernel)
        return plans.make(Integral, 0, (), plans.call(table, [forms.zero]))
    integral = yield planner.integral(arity, variables, body, case.task.weight)
    slow = len(variables) >= RELAXED_DIMENSIONS
    return (yield with_relaxation(case, integral)) if slow else integral
