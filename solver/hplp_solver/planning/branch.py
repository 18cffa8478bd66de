"""Branching: on a discrete variable, on what the context settles, or on a weight's cases."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.conditioning.density import greatest
from hplp_solver.distributions import UNIFORM
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Cases, Enclosed, Equal, Node, Var, postorder
from hplp_solver.ir.parts import branches_of, flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.facts import CONTEXT
from hplp_solver.normal_form.forms import Forms, Task, terms_of
from hplp_solver.normal_form.structure import commonest, switches_in, switching, union
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import ALL, NIL, NONE, UP, Mass
from hplp_solver.planning.case import Case
from hplp_solver.planning.cost import (
    Ceiling,
    Offer,
    direct_cost,
    planning_cost,
    switching_thresholds,
    tangled_axes,
)
from hplp_solver.trampoline import Steps

MOST_VALUES = 400
FEW_DECIDED = 6
MODEST = 10_000_000  # A search that costs less is not worth a second thought on the way down.
HEAVIEST_LOG = 1e6  # Beyond this weight, the values that are left out would swamp the rest.
LOPSIDED = 1.5  # What a split multiplies the work by if only one of its parts is left to integrate.
# A probe's work, as a share of the cost to beat. The whole search would be several times its path.
PROBE_SHARE, LEAST_PROBE = 0.05, 50_000

Values = list[tuple[Node, Mass]]


class CaseSplit(NamedTuple):
    """A task as the sum of mass * part over `parts`, plus something within `rest`."""

    parts: Iterable[tuple[Mass, Task]]  # Lazy, since most splits are only looked at.
    size: int
    samples: Iterable[Task]  # A few of the parts, the largest among them.
    rest: Mass = NONE


def offer(case: Case, ceiling: Ceiling) -> Offer | None:
    """The one branching rule: splits if the parts cost less than `ceiling` in all."""
    if case.sites and 0 < len(case.decided) <= FEW_DECIDED:  # The outer integral settles them.
        return Offer(0, on_decided(case))
    choices = case.free & case.forms.choices
    for allowed in dict.fromkeys([case.site_choices or choices, choices]):
        if not (split := _next_split(case, allowed)):
            break
        if ceiling() == math.inf:
            return Offer(0, _planned(case, split))
        if "branch" in case.planner.switches and (found := _probe(case, split, allowed, ceiling())):
            cost, depth = found
            return Offer(cost, _planned(case, split, allowed, depth if cost < MODEST else 1))
    return None


def committed(case: Case) -> Steps[Plan | None]:
    """Goes on as a probe of an earlier task did, without estimating again at every level."""
    allowed, depth = case.planner.committed.pop(case.task, (0, 0))
    split = _next_split(case, allowed) if depth and case.sites else None
    return (yield _planned(case, split, allowed, depth)) if split else None


def _probe(
    case: Case, split: CaseSplit | None, allowed: int, ceiling: float
) -> tuple[float, int] | None:
    """Knuth's estimate of a search tree from one path, and the depth at which that is cheap enough.

    A part that needs no further split is a leaf, so a loop's paths add up and do not multiply.
    """
    forms, branches, leaves, depth = case.forms, 1.0, 0.0, 0
    # A part with these same sites costs no less, unless it is the logic that ties them together.
    no_gain = None if tangled_axes(case) else case.sites
    end = case.planner.work() + max(PROBE_SHARE * ceiling, LEAST_PROBE)
    while split and case.planner.work() < end:
        case.planner.charge()
        parts = [case.of(task) for task in dict.fromkeys(split.samples)]
        live = [part for part in parts if part.free & ~forms.choices] or parts[:1]
        case = max(live, key=lambda part: (part.free & ~forms.choices).bit_count())
        going = [part for part in live if part.free & allowed or switches_in(forms, part.sites)]
        if len(going) == 1 and split.size == len(parts):
            case, leaves = going[0], leaves + branches * max(len(live) - 1, LOPSIDED - 1)
        else:
            branches *= split.size if len(live) > 1 else LOPSIDED
        split, depth = _next_split(case, allowed), depth + 1
        if (branches + leaves) * planning_cost(case.task) >= ceiling:
            break
        due = not split or depth.bit_count() == 1  # Estimates are dear, so they grow rarer.
        if (
            due
            and case.sites != no_gain
            and (cost := (branches + leaves) * direct_cost(case)) < ceiling
        ):
            return cost, depth
    return None


def _next_split(case: Case, choices: int) -> CaseSplit | None:
    """First what decides which terms and parameters there are, last what is only a term."""
    forms, free = case.forms, case.free
    parameters = union(
        forms.free(arg) for own in forms.variables_in(free & forms.dependent) for arg in own.args
    )
    if split := _on_count(case, parameters | switching(forms, case.sites)):
        return split
    if case.weight_cases and (len(case.weight_cases) <= FEW_DECIDED or not free & choices):
        return _on_weight(case)
    if free & choices:
        first = _exit(case, choices) if case.sites else 0
        variable = _busiest(forms, case.task, first or free & choices)
        return _on_values(case, variable, _choice_values(forms, case.task, variable))
    return (_on_threshold(case) or _on_count(case, free)) if case.sites else None


def _on_count(case: Case, allowed: int) -> CaseSplit | None:
    """On a count with fixed parameters and few likely values, if there is one."""
    forms = case.forms
    for count in forms.variables_in(allowed & forms.counts & ~forms.dependent):
        if forms.mask(count) & CONTEXT or not (values := _likely_values(count, case.planner.tail)):
            continue
        listed, missing = _count_values(forms, count, values)
        heaviest = 0.0 if missing == NONE else greatest(case.task.weight)
        if heaviest < HEAVIEST_LOG:
            ceiling = Mass(NIL, UP.exp(Decimal(heaviest + 1))) if case.weighted else ALL
            return _on_values(case, count, listed, missing.times(ceiling))
    return None


def _on_threshold(case: Case) -> CaseSplit | None:
    """On the first constraint that switches terms.

    A uniform variable keeps just its side of a limit, and that range may settle other constraints.
    """
    forms, graph = case.forms, case.forms.graph
    if not (atom := next(iter(switching_thresholds(forms, case.sites)), None)):
        return None
    variable, limit = atom.args[0], terms_of(atom.args[1])[1]
    uniform = type(variable) is Var and variable.family is UNIFORM
    lo, hi = map(number_of, variable.args) if uniform else (None, None)
    if type(variable) is Var and lo is not None and hi is not None and lo < limit < hi:
        values = []
        for ends in (lo, limit), (limit, hi):
            part = graph.variable(variable.name, UNIFORM, map(graph.const, ends), variable)
            values.append((part, Mass.exact(Fraction(ends[1] - ends[0]) / (hi - lo))))
        return _on_values(case, variable, values)
    parts = []
    for literal, value in (atom, graph.true), (graph.negate(atom), graph.false):
        formula, weight = forms.substitute(case.task, {atom: value})
        parts.append(Task(forms.conjoin([literal, formula]), weight))
    return CaseSplit([(ALL, part) for part in parts], len(parts), parts)


def _on_values(case: Case, variable: Var, values: Values, rest: Mass = NONE) -> CaseSplit:
    def given(value: Node) -> Task:
        return case.forms.substitute(case.task, {variable: value})

    values = [(value, mass) for value, mass in values if mass.hi]
    samples = (given(value) for value, _ in values[:2] + values[2:][-2:])
    return CaseSplit(((mass, given(value)) for value, mass in values), len(values), samples, rest)


def _on_weight(case: Case) -> CaseSplit:
    forms, (scale, switch) = case.forms, case.weight_cases[0]
    assert type(switch) is Cases
    weights, offset = flattened(case.task.weight)
    rest = forms.sum((term for term in weights if term[1] is not switch), offset)
    parts = [
        Task(forms.conjoin([case.task.formula, when]), forms.sum([(1, rest), (scale, value)]))
        for when, value in forms.options(switch)
    ]
    return CaseSplit([(ALL, part) for part in parts], len(parts), parts)


def _planned(case: Case, split: CaseSplit, allowed: int = 0, depth: int = 1) -> Steps[Plan]:
    """The parts are split on the `allowed` choices in turn, down to this depth in all."""
    planner, plans = case.planner, case.planner.plans
    planner.truncated |= split.rest != NONE
    masses: dict[Task, Mass] = defaultdict(lambda: NONE)
    for mass, part in split.parts:
        planner.charge()
        masses[part] = masses[part].plus(mass)
        yield
    terms = [plans.constant(split.rest)]
    for part, mass in masses.items():
        if depth > 1:
            planner.committed[part] = allowed, depth - 1
        terms.append(plans.product([plans.constant(mass), (yield planner.plan(part))]))
    return plans.total(terms, weighted=case.weighted)


def on_choice(case: Case, choice: Var) -> Steps[Plan]:
    return _planned(case, _on_values(case, choice, _choice_values(case.forms, case.task, choice)))


def on_decided(case: Case) -> Steps[Plan]:
    """On an atom that the context settles."""
    forms, planner, atom = case.forms, case.planner, case.decided[0]
    yes = yield planner.plan(forms.substitute(case.task, {atom: forms.graph.true}))
    no = yield planner.plan(forms.substitute(case.task, {atom: forms.graph.false}))
    return (yield planner.either(atom, yes, no))


# Variables and their values


def _exit(case: Case, choices: int) -> int:
    """The choice that decides the outermost switch between ending a loop and going on."""
    forms = case.forms
    for node in reversed(postorder(case.task, lambda n: bool(forms.free(n) & choices))):
        lopsided = type(node) is Cases and len(set(map(forms.switches, branches_of(node)))) > 1
        if lopsided and (mask := forms.free(node.args[0])).bit_count() == 1:
            return mask & choices
    return 0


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
