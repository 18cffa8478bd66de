"""Estimates of the work that a task takes, in about microseconds, for six digits or so.

They choose among plans that are all valid, so they affect speed and never a bound.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Apply, Cases, Less, Node, Sum, postorder
from hplp_solver.ir.operators import MOD
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.masks import pack
from hplp_solver.normal_form.structure import (
    Site,
    atoms_of,
    commonest,
    components,
    conjuncts,
    find_modules,
    switches_in,
    switching,
    union,
)
from hplp_solver.planning.case import Case
from hplp_solver.planning.compiling import LARGEST_GROUP
from hplp_solver.planning.merge import merged_case
from hplp_solver.planning.merged import stands_for
from hplp_solver.trampoline import Steps

TASK, NODE = 400, 40  # Planning one task, and each of its nodes.
TABLE = INTEGRAL = 30_000  # Their fixed cost, over a few rounds.
CELLS = 1000  # What one more axis multiplies an integral by.
ROUGH = 100  # A further factor where boxes converge to first order only.
MOST_AXES = 4  # Integrals with more are all alike: too slow.
MOST_SWITCHES = 300  # Keeps estimates finite.

Ceiling = Callable[[], float]  # The cost that an offer must beat.


class Offer(NamedTuple):
    """A strategy's way to plan a task. `steps` has not started, so an offer is cheap to drop."""

    cost: float
    steps: Steps[Plan]


def planning_cost(task: Task) -> float:
    return TASK + NODE * len(postorder(task))


def direct_cost(case: Case) -> float:
    """Of merging what can be, and integrating the rest as it stands."""
    known, key = case.planner.costs, case.planner.likeness.key(case.task)
    if key not in known:
        forms, merged = case.forms, merged_case(case)
        hidden = list(filter(None, map(stands_for, forms.variables_in(merged.free))))
        tables = TABLE * sum(forms.free(expression).bit_count() for expression in hidden)
        tables += CELLS ** min(depth, MOST_AXES) if (depth := _braid(forms, hidden)) > 2 else 0
        known[key] = planning_cost(case.task) + tables + _boxes(merged)
    return known[key]


def _braid(forms: Forms, roots: list[Node]) -> int:
    """How many times in a row strands feed each other, as two queues do. No merging parts those."""
    nodes = postorder(roots, forms.is_random)
    uses = Counter(arg for node in nodes for arg in node.args)
    # A network of maxima and minima alone, as for a median, becomes logic.
    twice = (n for n in uses if uses[n] > 1 and type(n) is Sum)
    shared: set[Node] = {node for node in twice if forms.free(node).bit_count() > 1}
    shared -= find_modules(forms, roots) if shared else shared
    depths: Counter[Node] = Counter()
    for node in nodes if shared else ():
        depths[node] = (node in shared) + max((depths[arg] for arg in node.args), default=0)
    return max(depths.values(), default=0)


def _boxes(case: Case) -> float:
    forms, variables = case.forms, union(site.mask for site in case.sites)
    if not variables:
        return 0.0
    if not variables & ~forms.dependent:  # Their parameters wait for a choice.
        return math.inf
    evaluations = _evaluations(forms, case.sites, 0) * CELLS ** tangled_axes(case)
    if not _is_rough(case):
        return INTEGRAL + evaluations
    return INTEGRAL * (CELLS if _lands_on_steps(case) else 1) + evaluations * ROUGH


def _lands_on_steps(case: Case) -> bool:
    """Whether counts alone are rounded. Boxes never settle floor(1.5 * n) where it is whole."""
    forms = case.forms
    return any(
        type(node) is Apply
        and (node.operator.integer or node.operator is MOD)
        and forms.mask(node) & forms.counts
        and not forms.mask(node) & forms.continuous
        for node in postorder([case.task.formula])
    )


def tangled_axes(case: Case) -> int:
    """Large groups of sites that only the logic ties together still end up in one integral."""
    forms, formula = case.forms, case.task.formula
    groups = components(case.sites, lambda site: site.mask)
    if (large := sum(len(group) > LARGEST_GROUP for group in groups)) < 2:
        return 0
    sides = (conjuncts(forms, side)[0] for side in (formula, forms.graph.negate(formula)))
    apart = any(len(components(parts, forms.free)) > 1 for parts in sides)
    return 0 if apart else min(large, MOST_AXES) - 1


def _is_rough(case: Case) -> bool:
    """Whether a count makes ties, or is a parameter or the argument of a function."""
    forms = case.forms
    if not (counts := case.free & forms.counts):
        return False
    if not case.free & forms.continuous or case.free & forms.dependent:
        return True
    nodes = postorder([case.task.formula])
    return any(type(node) is Apply and forms.mask(node) & counts for node in nodes)


def _evaluations(forms: Forms, sites: Sequence[Site], axes: int) -> float:
    """AND/OR search: fixes the busiest variable of each independent group, until all are leaves."""
    total = 0.0
    for group in components(sites, lambda site: site.mask):
        hard = [site for site in group if site.mask.bit_count() > (not site.weight)]
        if not hard:
            total += sum(_switching_cost(forms, [site]) for site in group)
        elif axes == MOST_AXES:
            total += len(group) * _switching_cost(forms, group)
        else:
            busiest = commonest((site.mask for site in hard), union(site.mask for site in hard))
            others = union(site.mask for site in group) ^ (busiest & -busiest)
            rest = [site._replace(variables=pack(site.mask & others)) for site in group]
            total += CELLS * _evaluations(forms, rest, axes + 1)
    return total


def switching_thresholds(forms: Forms, sites: Sequence[Site]) -> list[Node]:
    """The constraints on continuous variables that choose among terms inside the sites."""
    atoms = atoms_of(when for node in switches_in(forms, sites) for when in node.args[:-1:2])
    return [
        atom
        for atom in atoms
        if type(atom) is Less and forms.mask(atom) & forms.continuous
        if not (forms.mask(atom) & CONTEXT or forms.switches(atom.args[0]))
    ]


def _switching_cost(forms: Forms, sites: Sequence[Site]) -> float:
    """A switch within a constraint or weight costs a little more than branching on it would."""
    if not any(site.weight or forms.switches(site.node.args[0]) for site in sites):
        return 1.0
    choices = list(forms.variables_in(switching(forms, sites) & forms.choices))[:MOST_SWITCHES]
    branches = math.prod(float(max(len(choice.args), 2) + 1) for choice in choices)
    branches *= 3.0 ** min(len(switching_thresholds(forms, sites)), MOST_SWITCHES)
    return min(branches, 3.0**MOST_SWITCHES) * (
        3 if any(type(s.node) is Cases for s in sites) else 1
    )
