"""Exact leaves: what the context settles, and thresholds on one variable."""

from __future__ import annotations

import math
from typing import NamedTuple

from hplp_solver.conditioning.density import observed
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.integration.plan import Meet, Placeholder, Plan, Range, SlotLaw, Test, Weight
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Const, Node
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.forms import Task, terms_of
from hplp_solver.normal_form.structure import atoms_of, ladders_of
from hplp_solver.planning import branch
from hplp_solver.planning.case import Case
from hplp_solver.planning.continuation import is_continuation, is_later_chance
from hplp_solver.planning.planner import Planner
from hplp_solver.trampoline import Steps

MOST_SPLITS = 8000
MOST_SUMMED_VALUES = 64


class Stretch(NamedTuple):
    """low < X < high, where the context meets `condition`."""

    condition: Node
    low: Node | None
    high: Node | None


def settled(planner: Planner, task: Task) -> Plan:
    """For a task with no free variable, and no cases in its weight."""
    plans, graph = planner.plans, planner.forms.graph
    terms = flattened(task.weight)[0]
    if later := next((term for _, term in terms if is_continuation(term)), None):
        call = plans.call(plans.make(Placeholder, is_later_chance(later)), later.args)
        rest = task._replace(weight=planner.forms.subtract(task.weight, later))
        return plans.product([settled(planner, rest), planner.leaf(call)])
    log = stacked(planner.forms, task.weight, final=True)
    if task.formula is graph.false or log is graph.null:
        return plans.zero
    factors = [] if task.formula is graph.true else [planner.leaf(plans.make(Test, task.formula))]
    factors += [] if log is planner.forms.zero else [planner.leaf(plans.make(Weight, log))]
    return plans.product(factors)


def given(case: Case) -> Steps[Plan | None]:
    yield
    return None if case.free or case.weight_cases else settled(case.planner, case.task)


def thresholds(case: Case) -> Steps[Plan | None]:
    planner = case.planner
    if not case.plain or case.free.bit_count() != 1 or case.free & case.forms.choices or case.sites:
        return None
    if 0 < len(case.decided) <= branch.FEW_DECIDED:  # They may guard an undefined threshold.
        return (yield branch.on_decided(case))
    if (stretches := _stretches(planner, case.task.formula)) is None:
        return None
    law, terms = (yield planner.law(next(case.forms.variables_in(case.free)))), []
    for condition, low, high in stretches:
        test = yield planner.event(condition)
        terms.append(planner.plans.product([test, _range(planner, law, low, high)]))
    return planner.plans.total(terms)


def _stretches(planner: Planner, formula: Node) -> list[Stretch] | None:
    """The disjoint ranges of its one variable that make up a formula; None if they are many."""
    forms, graph = planner.forms, planner.forms.graph
    found: list[Stretch] = []
    # Each entry has the tightest lower and upper limit so far from each ladder.
    stack: list[tuple[Node, dict[Node, Node], dict[Node, Node]]] = [(formula, {}, {})]
    for _ in range(MOST_SPLITS):
        if not stack:
            return found
        planner.charge()
        formula, lows, highs = stack.pop()
        if formula is graph.false:
            continue
        if not forms.free(formula):
            low = forms.apply(op.MAX, *lows.values()) if lows else None
            high = forms.apply(op.MIN, *highs.values()) if highs else None
            found.append(Stretch(formula, low, high))
            continue
        ladder = ladders_of(filter(forms.free, atoms_of([formula])))[0]
        middle = len(ladder) // 2
        primitive, limit = ladder[middle].args
        threshold = forms.sum([(1, limit), *((-w, node) for w, node in terms_of(primitive)[0][1:])])
        [above] = forms.replace([formula], dict.fromkeys(ladder[: middle + 1], graph.false))
        [under] = forms.replace([formula], dict.fromkeys(ladder[middle:], graph.true))
        stack.append((above, lows | {primitive: threshold}, highs))
        stack.append((under, lows, highs | {primitive: threshold}))
    return None


def _range(planner: Planner, law: SlotLaw, low: Node | None, high: Node | None) -> Plan:
    plans = planner.plans
    if not low and not high:
        return plans.one
    plan = planner.leaf(plans.make(Range, law, low, high))
    if not law.discrete or any(type(limit) is not Const for limit in (low, high) if limit):
        return plan
    # A count's own masses are smooth in its parameters, and stay tight far in its tails.
    least, most = float(law.support.lo), float(law.support.hi)
    first = max(math.ceil(terms_of(low)[1]), least) if low else least
    last = min(math.floor(terms_of(high)[1]), most) if high else most
    if last - first < (1 if law.fixed else MOST_SUMMED_VALUES):
        return _summed(planner, law, range(math.ceil(first), math.floor(last) + 1))
    if not law.fixed and not high and first - least <= MOST_SUMMED_VALUES:
        under = _summed(planner, law, range(math.ceil(least), math.ceil(first)))
        return plans.make(Meet, plans.mix(under, plans.zero, plans.one), plan)
    return plan


def _summed(planner: Planner, law: SlotLaw, values: range) -> Plan:
    forms = planner.forms
    masses = (observed(forms, law.family, forms.graph.const(k), law.parameters) for k in values)
    return planner.plans.total(settled(planner, Task(*mass)) for mass in masses)
