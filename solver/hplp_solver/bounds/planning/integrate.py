"""Variable elimination for continuous variables: which to integrate next, and how."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from hplp_solver.bounds.forms import CONTEXT, Forms, Task, flattened
from hplp_solver.bounds.plan import Call, Convolution, Frechet, Integral, Law, Meet, Plan, below
from hplp_solver.bounds.planning.context import context_basis
from hplp_solver.bounds.planning.invert import invert
from hplp_solver.bounds.planning.merge import MERGED
from hplp_solver.bounds.planning.separate import separate
from hplp_solver.bounds.planning.structure import (
    CONNECTIVES,
    Site,
    atoms_of,
    commonest,
    components,
    hard_sites,
    switches_in,
    union,
)
from hplp_solver.nodes import And, Node, Not, Slot, Var, postorder
from hplp_solver.trampoline import Steps

if TYPE_CHECKING:
    from hplp_solver.bounds.planning.planner import Planner

CANDIDATES = 3
HARD_DIMENSIONS = 4  # From here on, boxes converge so slowly that cheap relaxations help.
MOST_RELAXED_ATOMS = 100


def _dependent_groups(forms: Forms, sites: list[Site]) -> list[list[Site]]:
    groups = components(sites, lambda site: forms.free(site.node) & ~forms.choices)
    return [group for group in groups if union(forms.mask(site.node) for site in group) & CONTEXT]


def _rank(forms: Forms, group: list[Site]) -> int:
    return len(context_basis(forms, [site.node for site in group]))


def _candidates(forms: Forms, sites: list[Site]) -> list[Var]:
    """Variables in the most sites: among those next to the context first, then among all."""
    masks = [site.mask for site in sites for _ in range(2 if site.weight else 1)]
    near = union(site.mask for site in sites if forms.mask(site.node) & CONTEXT)
    ready = union(masks) & ~forms.dependent
    ready = ready & ~forms.levels or ready
    switched = union(map(forms.free, switches_in(forms, sites)))
    found: list[Var] = []
    for allowed in (near & ready, ready):
        best = commonest(masks, allowed)
        tied = list(islice(forms.variables_in(best & ~switched or best), 8))
        if len(sites) <= 4:  # Leave for the exact leaf a variable that can be solved for.
            linear = {
                node
                for site in sites
                if not site.weight
                for _, node in flattened(site.node.args[0])[0]
            }
            tied.sort(
                key=lambda v: (
                    v.family is MERGED,
                    v.family.kind != "count",
                    v in linear and len(linear) > 1,
                )
            )
        found += tied[:CANDIDATES]
    return list(dict.fromkeys(found))


def choose(
    forms: Forms, task: Task, sites: list[Site], slot: int, hurry: bool = False
) -> tuple[Var, Task, int] | None:
    """The variable that leaves the narrowest rest, that rest, and the width of its context."""
    best = None
    for variable in _candidates(forms, sites):
        rest = invert(forms, forms.substitute(task, {variable: forms.graph.slot(slot)}))
        groups = [] if hurry else _dependent_groups(forms, hard_sites(forms, rest))
        rank = max((_rank(forms, group) for group in groups), default=0)
        if best is None or rank < best[2]:
            best = variable, rest, rank
        if rank <= 1:
            break
    return best


def is_chain(forms: Forms, task: Task) -> bool:
    """Whether the variables can be integrated one by one with a single number as the context."""
    slot = sum(type(node) is Slot for node in postorder(task))
    while sites := hard_sites(forms, task):
        if not (choice := choose(forms, task, sites, slot)) or choice[2] > 1:
            return False
        task, slot = choice[1], slot + 1
    return True


def _dense(body: Plan) -> list[Plan]:
    """The inner integrals that need a grid for each cell."""

    def inner(plan: Plan) -> tuple[Plan, ...]:
        return () if plan.closed else (plan.function,) if type(plan) is Call else plan.parts()

    return [plan for plan in below([body], inner) if type(plan) is Integral and plan.arity]


def function(planner: Planner, task: Task, arity: int, first: tuple[Var, Task, int]) -> Steps[Plan]:
    """Integrates a task whose context is slots 0 to arity - 1."""
    forms, plans = planner.forms, planner.plans
    laws: list[Law] = []
    choice: tuple[Var, Task, int] | None = first
    while choice:
        variable, rest, rank = choice
        laws.append((yield planner.law(variable)))
        planner.names += (variable,)
        planner.budget.check()
        groups = _dependent_groups(forms, hard_sites(forms, rest))
        hurry = len(laws) >= HARD_DIMENSIONS
        # A single inner integral joins this one, so that boxes adapt to both, unless it is a
        # convolution or a link of a chain: those are cheaper as tables.
        joins = len(groups) == 1 or (hurry and bool(groups))
        if joins and rank <= 1 and not hurry and "tables" in planner.rules:
            inner = _dense((yield planner.plan(rest)))
            joins = bool(inner) and not any(_dense(plan.functions()[0]) for plan in inner)
        sites = [site for group in groups for site in group]
        choice = choose(forms, rest, sites, arity + len(laws), hurry) if joins else None
    body = yield planner.plan(rest)
    if body.closed:
        return body
    if arity == len(laws) == 1 and laws[0].fixed and not laws[0].discrete:
        if separated := separate(forms, plans, laws[0], body):
            return separated
    if not arity and len(laws) == 1 and laws[0].merged:  # On a lattice, its CDF's errors cancel.
        graph = forms.graph
        planner.names *= 2
        kernel = yield planner.plan(forms.substitute(rest, {graph.slot(0): graph.slot(1)}))
        table = plans.make(Convolution, laws[0], plans.one, kernel)
        return plans.make(Integral, 0, (), plans.call(table, [forms.zero]))
    integral = plans.make(Integral, arity, tuple(laws), body)
    planner.axes.setdefault(integral, planner.names[arity:])
    if not arity and len(laws) >= HARD_DIMENSIONS and task.weight is forms.zero:
        planner.note(integral, task)
        if 1 < len(atoms_of([task.formula])) <= MOST_RELAXED_ATOMS:
            return plans.make(Meet, integral, (yield _relaxed(planner, task.formula, {})))
    return integral


def _relaxed(planner: Planner, formula: Node, known: dict[Node, Plan]) -> Steps[Plan]:
    """Bounds from the probabilities of the single constraints."""
    if formula not in known:
        negated = type(formula) is Not
        node = formula.args[0] if negated else formula
        if type(node) in CONNECTIVES:
            events = []
            for arg in node.args:
                events.append(
                    (
                        yield _relaxed(
                            planner, planner.forms.graph.negate(arg) if negated else arg, known
                        )
                    )
                )
            known[formula] = planner.plans.make(
                Frechet, tuple(events), (type(node) is And) != negated
            )
        else:
            known[formula] = yield planner.event(formula)
    return known[formula]
