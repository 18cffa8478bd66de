"""Branching on the values of a discrete variable."""

from __future__ import annotations

import math
from collections import defaultdict
from decimal import Decimal
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from hplp_solver import discrete
from hplp_solver.bounds.density import greatest
from hplp_solver.bounds.forms import CONTEXT, Forms, Task, terms_of
from hplp_solver.bounds.mass import NIL, NONE, UP, Mass
from hplp_solver.bounds.plan import Plan
from hplp_solver.bounds.planning.structure import (
    Site,
    atoms_of,
    commonest,
    free_in,
    hard_sites,
    width,
)
from hplp_solver.distributions import UNIFORM_INT
from hplp_solver.graph import number_of
from hplp_solver.interval import Interval
from hplp_solver.nodes import Enclosed, Equal, Node, Var, postorder
from hplp_solver.problem import Tolerance
from hplp_solver.ranges import enclose
from hplp_solver.trampoline import Steps

if TYPE_CHECKING:
    from hplp_solver.bounds.planning.planner import Planner

MOST_VALUES = 400
MANY_CHOICES = 24
CELLS_PER_AXIS = 150  # What one more dimension of integration costs, as a number of branches.


def mass_of(node: Node) -> Mass:
    """Of a constant expression that is a probability."""
    if (value := number_of(node)) is not None:
        return Mass.exact(value)
    if type(node) is Enclosed:
        return Mass(Mass.exact(max(node.lower, 0)).lo, Mass.exact(node.upper).hi)
    extent = enclose(node)
    return Mass.between(float(extent.lo), max(float(extent.hi), 0.0))


def likely_values(variable: Var, tail: float) -> range | None:
    """All but `tail` of the values of a count with fixed parameters, if they are few."""
    extent = enclose(variable)
    if extent.hi - extent.lo < MOST_VALUES:
        return range(math.ceil(extent.lo), math.floor(extent.hi) + 1)
    parameters = [float(enclose(arg).lo) for arg in variable.args]
    lo, hi = (
        variable.family.quantile(np.array([tail]), upper, *parameters)[0] for upper in (False, True)
    )
    return (
        range(int(max(lo, extent.lo)), int(min(hi + 1, extent.hi)) + 1)
        if hi - lo < MOST_VALUES
        else None
    )


def arity(variable: Var) -> int:
    return max(len(variable.args), 2)


def busiest(forms: Forms, task: Task, allowed: int) -> Var:
    """The variable that most of the task depends on; along a chain, that is its start."""
    nodes = [
        *postorder([task.formula], lambda n: n.boolean),
        *(term for _, term in terms_of(task.weight)[0]),
    ]
    return next(forms.variables_in(commonest(map(forms.mask, nodes), allowed)))


def _values(forms: Forms, task: Task, variable: Var) -> list[tuple[Node, Mass]]:
    graph = forms.graph
    if variable.boolean:
        chance = variable.args[0]
        return [
            (graph.true, mass_of(chance)),
            (graph.false, mass_of(graph.subtract(graph.const(1), chance))),
        ]
    bit = forms.bits[variable]
    nodes = postorder(task, lambda n: bool(forms.mask(n) & bit))
    named = {node.args[1] for node in nodes if type(node) is Equal and node.args[0] is variable}
    values = [(graph.const(index), mass_of(weight)) for index, weight in enumerate(variable.args)]
    others = [(value, mass) for value, mass in values if value not in named]
    rest = [(others[0][0], reduce(Mass.plus, (mass for _, mass in others)))] if others else []
    return [*((value, mass) for value, mass in values if value in named), *rest]


def _counts(
    planner: Planner, task: Task, variable: Var, values: range
) -> tuple[list[tuple[Node, Mass]], Plan]:
    """The masses of some values of a count, and a bound on what the other values contribute."""
    forms, plans, family = planner.forms, planner.plans, variable.family
    parameters = [enclose(arg) for arg in variable.args]
    masses = family.density(Interval.point(np.array(values, float)), *parameters)
    ends = np.broadcast_arrays(masses.lo, masses.hi, values)
    listed = [
        (forms.graph.const(int(k)), Mass.between(lo, hi)) for lo, hi, k in zip(*ends, strict=True)
    ]
    extent, missing = enclose(variable), NONE
    for beyond, tail, edge in (
        (extent.lo < values[0], family.cdf, values[0] - 1),
        (extent.hi > values[-1], family.sf, values[-1]),
    ):
        if beyond:
            missing = missing.plus(
                Mass.between(0.0, float(tail(Interval.point(edge), *parameters).hi))
            )
    planner.truncated |= missing != NONE
    if missing != NONE and task.weight is not forms.zero:
        missing = missing.times(Mass(NIL, UP.exp(Decimal(greatest(task.weight) + 1))))
    return listed, plans.constant(missing)  # type: ignore[return-value]


def branch(planner: Planner, task: Task, variable: Var, values: range | None = None) -> Steps[Plan]:
    forms, plans = planner.forms, planner.plans
    listed, rest = (
        _counts(planner, task, variable, values)
        if values
        else (_values(forms, task, variable), plans.zero)
    )
    masses: dict[Task, Mass] = defaultdict(lambda: NONE)
    for value, mass in listed:
        planner.budget.check()
        if mass.hi > NIL:
            case = forms.substitute(task, {variable: value})
            masses[case] = masses[case].plus(mass)
    terms = [rest]
    for case, mass in masses.items():
        terms.append(plans.product([plans.constant(mass), (yield planner.plan(case))]))
    return plans.total(terms)


def on_count(planner: Planner, task: Task, variable: Var) -> Steps[Plan | None]:
    """If the count has few likely values, and the weight of the others can be bounded."""
    values = likely_values(variable, planner.tail)
    if not values or not (
        len(values) > np.ptp(planner.forms.range(variable)) or greatest(task.weight) < 1e6
    ):
        return None
    return (yield branch(planner, task, variable, values))


def on_population(planner: Planner, task: Task) -> Steps[Plan | None]:
    """Branches on a count that others are drawn from, after which those are plain choices."""
    forms = planner.forms
    for drawn in forms.variables_in(free_in(forms, task) & forms.counts & forms.dependent):
        for size in forms.variables_in(forms.free(drawn) & forms.counts & ~forms.dependent):
            if drawn.family is UNIFORM_INT and not forms.mask(size) & CONTEXT:
                return (yield on_count(planner, task, size))
    return None


def exactly(planner: Planner, task: Task) -> Plan | None:
    """A large discrete part goes to the engine for propositional models."""
    forms = planner.forms
    mask = forms.mask(task.formula)
    if (
        task.weight is not forms.zero
        or mask & ~forms.choices
        or mask.bit_count() < MANY_CHOICES
        or not discrete.is_propositional([task.formula])
    ):
        return None
    *_, [bounds] = discrete.refine(
        forms.graph, [task.formula], forms.graph.true, Tolerance(relative=1e-12), planner.budget
    )
    underflows = 0 < bounds.upper < 1e-280
    return None if underflows else planner.plans.constant(Mass.between(bounds.lower, bounds.upper))


def worth_branching(forms: Forms, task: Task, sites: list[Site]) -> bool:
    """Whether enumerating the choices saves more dimensions than it costs; follows one path."""
    before, branches = width(sites), 1.0
    while (
        before > 1
        and branches < CELLS_PER_AXIS**before
        and (choices := free_in(forms, task) & forms.choices)
    ):
        variable = busiest(forms, task, choices)
        cases = {
            forms.substitute(task, {variable: value})
            for value, _ in _values(forms, task, variable)[:4]
        }
        if not (live := [case for case in cases if free_in(forms, case) & ~forms.choices]):
            return True
        task = max(
            live, key=lambda case: (len(atoms_of([case.formula])), case.formula.id, case.weight.id)
        )
        branches *= arity(variable) if len(live) > 1 else 1.5
        if branches < CELLS_PER_AXIS ** (before - width(hard_sites(forms, task))):
            return True
    return False
