"""Branching: on a discrete variable, on what the context settles, or on a weight's cases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import reduce

import numpy as np

from hplp_solver.conditioning.density import greatest
from hplp_solver.distributions import UNIFORM_INT
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Cases, Enclosed, Equal, Node, Var, postorder
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, flattened, terms_of
from hplp_solver.normal_form.structure import (
    atoms_of,
    commonest,
    free_in,
    hard_sites,
    switching,
    width,
)
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import ALL, NIL, NONE, UP, Mass
from hplp_solver.planning.case import Case
from hplp_solver.trampoline import Steps

MOST_VALUES = 400
FEW_WAYS = 64
FEW_DECIDED = 6
CELLS_PER_AXIS = 150  # What one more dimension of integration costs, as a number of branches.

Values = list[tuple[Node, Mass]]


# When to branch


def on_only_choice(case: Case) -> Steps[Plan | None]:
    alone = case.free.bit_count() == 1 and case.free & case.forms.choices
    return (yield from on_choice(case, case.free)) if alone else None


def on_population(case: Case) -> Steps[Plan | None]:
    """A count that others are drawn from; given it, those are plain choices."""
    forms = case.forms
    for drawn in forms.variables_in(case.free & forms.counts & forms.dependent):
        if drawn.family is UNIFORM_INT and (plan := (yield from on_count(case, forms.free(drawn)))):
            return plan
    return None


def on_few_weights(case: Case) -> Steps[Plan | None]:
    return (yield from on_weight(case)) if 0 < len(case.weight_cases) <= 2 else None


def on_switching_count(case: Case) -> Steps[Plan | None]:
    """A count that decides which terms a constraint has."""
    return (yield from on_count(case, switching(case.forms, case.sites)))


def on_normal_mixture(case: Case) -> Steps[Plan | None]:
    """Each branch has a closed form, which beats a table."""
    forms, choices = case.forms, case.site_choices
    if not choices or case.free & forms.continuous & ~forms.normals:
        return None
    ways = math.prod(map(_arity, forms.variables_in(choices)))
    return (yield from on_choice(case, choices)) if ways <= FEW_WAYS else None


def on_context(case: Case) -> Steps[Plan | None]:
    """What is left to integrate then depends on less of the context."""
    return (yield from on_decided(case)) if case.sites else None


def to_save_dimensions(case: Case) -> Steps[Plan | None]:
    if not _saves_dimensions(case):
        return None
    return (yield from on_choice(case, case.free & case.forms.choices))


def without_sites(case: Case) -> Steps[Plan | None]:
    """Nothing needs integrating, yet nothing could be compiled."""
    if case.sites:
        return None
    if choices := case.free & case.forms.choices:
        return (yield from on_choice(case, choices))
    return (yield from on_weight(case)) if case.weight_cases else None


def _saves_dimensions(case: Case) -> bool:
    """Whether enumerating the choices saves more than it costs, judging by one path."""
    forms, task = case.forms, case.task
    before, branches = width(case.sites), 1.0
    while before > 1 and branches < CELLS_PER_AXIS**before:
        if not (choices := free_in(forms, task) & forms.choices):
            break
        variable = _busiest(forms, task, choices)
        values = _choice_values(forms, task, variable)[:4]
        rests = {forms.substitute(task, {variable: value}) for value, _ in values}
        if not (live := [rest for rest in rests if free_in(forms, rest) & ~forms.choices]):
            return True
        task = max(live, key=lambda t: (len(atoms_of([t.formula])), t.formula.id, t.weight.id))
        branches *= _arity(variable) if len(live) > 1 else 1.5
        if branches < CELLS_PER_AXIS ** (before - width(hard_sites(forms, task))):
            return True
    return False


# How to branch


def on_choice(case: Case, allowed: int) -> Steps[Plan]:
    variable = _busiest(case.forms, case.task, allowed)
    return _on_values(case, variable, _choice_values(case.forms, case.task, variable), NONE)


def on_count(case: Case, allowed: int) -> Steps[Plan | None]:
    """On a count with fixed parameters and few likely values, if there is one."""
    forms = case.forms
    for count in forms.variables_in(allowed & forms.counts & ~forms.dependent):
        if forms.mask(count) & CONTEXT or not (values := _likely_values(count, case.planner.tail)):
            continue
        listed, missing = _count_values(forms, count, values)
        heaviest = 0.0 if missing == NONE else greatest(case.task.weight)
        if heaviest < 1e6:
            case.planner.truncated |= missing != NONE
            ceiling = ALL if case.plain else Mass(NIL, UP.exp(Decimal(heaviest + 1)))
            return (yield from _on_values(case, count, listed, missing.times(ceiling)))
    return None


def on_decided(case: Case) -> Steps[Plan | None]:
    if not 0 < len(case.decided) <= FEW_DECIDED:
        return None
    forms, planner, atom = case.forms, case.planner, case.decided[0]
    yes = yield planner.plan(forms.substitute(case.task, {atom: forms.graph.true}))
    no = yield planner.plan(forms.substitute(case.task, {atom: forms.graph.false}))
    return (yield planner.either(atom, yes, no))


def on_weight(case: Case) -> Steps[Plan]:
    forms, (scale, switch), terms = case.forms, case.weight_cases[0], []
    assert type(switch) is Cases
    weights, offset = flattened(case.task.weight)
    rest = forms.sum((term for term in weights if term[1] is not switch), offset)
    for when, value in forms.options(switch):
        formula, weight = (
            forms.conjoin([case.task.formula, when]),
            forms.sum([(1, rest), (scale, value)]),
        )
        terms.append((yield case.planner.plan(Task(formula, weight))))
    return case.planner.plans.total(terms, weighted=True)


def _on_values(
    case: Case, variable: Var, values: Iterable[tuple[Node, Mass]], others: Mass
) -> Steps[Plan]:
    """`others` encloses what the values that are not listed contribute."""
    planner, plans = case.planner, case.planner.plans
    masses: dict[Task, Mass] = defaultdict(lambda: NONE)
    for value, mass in values:
        planner.budget.check()
        if mass.hi:
            rest = case.forms.substitute(case.task, {variable: value})
            masses[rest] = masses[rest].plus(mass)
    terms = [plans.constant(others)]
    for rest, mass in masses.items():
        terms.append(plans.product([plans.constant(mass), (yield planner.plan(rest))]))
    return plans.total(terms, weighted=case.task.weight is not case.forms.zero)


# Variables and their values


def _arity(choice: Var) -> int:
    return max(len(choice.args), 2)


def _busiest(forms: Forms, task: Task, allowed: int) -> Var:
    """The variable that most of the task depends on; along a chain, that is its start."""
    nodes = [
        *postorder([task.formula], lambda n: n.boolean),
        *(term for _, term in terms_of(task.weight)[0]),
    ]
    return next(forms.variables_in(commonest(map(forms.mask, nodes), allowed)))


def _mass_of(node: Node) -> Mass:
    """Of a constant expression that is a probability."""
    if (value := number_of(node)) is not None:
        return Mass.exact(value)
    if type(node) is Enclosed:
        return Mass(Mass.exact(max(node.lower, 0)).lo, Mass.exact(node.upper).hi)
    extent = enclose(node)
    return Mass.between(float(extent.lo), max(float(extent.hi), 0.0))


def _choice_values(forms: Forms, task: Task, variable: Var) -> Values:
    """The values that the task does not mention count as one."""
    graph = forms.graph
    if variable.boolean:
        chance = variable.args[0]
        return [
            (graph.true, _mass_of(chance)),
            (graph.false, _mass_of(graph.subtract(graph.const(1), chance))),
        ]
    bit = forms.bits[variable]
    nodes = postorder(task, lambda n: bool(forms.mask(n) & bit))
    named = {node.args[1] for node in nodes if type(node) is Equal and node.args[0] is variable}
    values: Values = [
        (graph.const(index), _mass_of(weight)) for index, weight in enumerate(variable.args)
    ]
    others = [(value, mass) for value, mass in values if value not in named]
    rest = [(others[0][0], reduce(Mass.plus, (mass for _, mass in others)))] if others else []
    return [*((value, mass) for value, mass in values if value in named), *rest]


def _likely_values(count: Var, tail: float) -> range | None:
    """All but `tail` of a count's values, if they are few."""
    extent = enclose(count)
    least, most = float(extent.lo), float(extent.hi)
    if most - least >= MOST_VALUES:
        parameters = [float(enclose(arg).lo) for arg in count.args]
        least = max(least, count.family.quantile(np.array([tail]), False, *parameters)[0])
        most = min(most, count.family.quantile(np.array([tail]), True, *parameters)[0] + 1)
    return range(math.ceil(least), math.floor(most) + 1) if most - least < MOST_VALUES else None


def _count_values(forms: Forms, count: Var, values: range) -> tuple[Values, Mass]:
    """The masses of these values, and an upper bound on that of all the others."""
    family, extent, parameters = count.family, enclose(count), list(map(enclose, count.args))
    masses = family.density(Interval.point(np.array(values, float)), *parameters)
    ends = zip(values, *np.broadcast_arrays(masses.lo, masses.hi, values)[:2], strict=True)
    listed: Values = [(forms.graph.const(k), Mass.between(lo, hi)) for k, lo, hi in ends]
    tails = (
        [family.cdf(Interval.point(values[0] - 1), *parameters)] if extent.lo < values[0] else []
    )
    tails += [family.sf(Interval.point(values[-1]), *parameters)] if extent.hi > values[-1] else []
    return listed, reduce(Mass.plus, (Mass.between(0.0, float(tail.hi)) for tail in tails), NONE)
