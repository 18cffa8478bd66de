"""Builds the tables under some integrals: domains from the top down, values from the bottom up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from hplp_solver.integration import compounds, convolution, counts, meshes, placement, smoothing
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.grids import Axis, Grid, models_on
from hplp_solver.integration.lookup import Polyline, Tabulated
from hplp_solver.integration.placement import GRID_RATIO, Spread
from hplp_solver.integration.plan import (
    Call,
    CompoundTail,
    Convolution,
    Integral,
    Inversion,
    Output,
    Plan,
    Product,
    Range,
    SlotLaw,
    Test,
    below,
    is_table,
)
from hplp_solver.numerics.rounding import inflated, roundoff
from hplp_solver.trampoline import Steps

MOST_WHOLE_CELLS = 1 << 18  # Beyond this, a cell holds several whole numbers.


def _inner(plan: Plan) -> list[Plan]:
    return [part for part in plan.parts() + plan.functions() if part.tabulated and not part.closed]


def tables_under(roots: Sequence[Plan]) -> list[Plan]:
    return [plan for plan in below(roots, _inner) if is_table(plan)]


def longest_chain(roots: Sequence[Plan]) -> int:
    """The most tables that are built one from another."""
    lengths: dict[Plan, int] = {}
    for plan in below(roots, _inner):
        lengths[plan] = max((lengths[part] for part in _inner(plan)), default=0) + is_table(plan)
    return max(lengths.values(), default=0)


def _read_by(plan: Plan) -> list[Plan]:
    reached = below(_inner(plan), lambda part: () if is_table(part) else _inner(part))
    return [part for part in reached if is_table(part)]


def kept_count(roots: Sequence[Plan]) -> int:
    """How many tables the roots read themselves; the others are dropped once used."""
    return len({table for root in roots for table in _read_by(root)})


def _domains(evaluator: Evaluator, roots: Sequence[Plan]) -> dict[Plan, tuple[Spread, ...]]:
    """Where each table is read, and for a convolution also where its variable matters."""
    spreads, tail = evaluator.spreads, evaluator.tail
    callers: dict[Plan, dict[int, list[Spread]]] = defaultdict(dict)
    domains: dict[Plan, tuple[Spread, ...]] = {}

    def send(plan: Plan, slots: list[Spread]) -> None:
        callers[plan][id(slots)] = slots

    def ask(law: SlotLaw, where: Spread) -> Spread:
        for function in (law.merged.cdf, law.merged.sf) if law.merged else ():
            send(function, [where])
        return where

    for plan in reversed(below(roots, _inner)):
        options = list(callers.pop(plan, {}).values())
        slots = (
            options[0]
            if len(options) == 1
            else [placement.union(same) for same in zip(*options, strict=False)]
        )
        if type(plan) is Product:  # Where a test fails, the other factors do not matter.
            for test in (part for part in plan.parts() if type(part) is Test):
                slots = placement.passing(test.formula, slots)
        for part in plan.parts():
            send(part, slots)
        match plan:
            case Range():
                limits = placement.union(
                    [spreads.of(limit, slots, tail) for limit in plan.expressions()]
                )
                ask(plan.law, limits.within(*spreads.of_law(plan.law, tail)[1:]))
            case Call():
                send(
                    plan.function,
                    [spreads.of(argument, slots, tail) for argument in plan.arguments],
                )
            case Output() if plan.stack.body not in callers:
                send(
                    plan.stack.body,
                    [ask(own, spreads.of_law(own, tail)) for own in plan.stack.laws],
                )
            case Inversion():
                for law in plan.laws:
                    ask(law, spreads.of_law(law, tail))
            case Integral():
                if plan.whole == (False, False):
                    slots = [meshes.roomy(own, tail) for own in slots[:2]]
                domains |= {plan: tuple(slots[: plan.arity])} if is_table(plan) else {}
                inner = slots[: plan.arity]
                for law in plan.laws:
                    inner.append(ask(law, spreads.given(law, inner, tail)))
                spreads.ranges[plan] = inner[plan.arity :]
                send(plan.body, inner)
            case CompoundTail():
                domains[plan] = (slots[0],)
            case Convolution():
                t, x = domains[plan] = spreads.of_convolution(plan, slots[0], tail)
                zero = placement.fixed(0.0)
                margin = (
                    3 * (t.hi - t.lo + x.hi - x.lo) / evaluator.resolution
                )  # Lattices overhang.
                x, reached = x.widened(margin), placement.total([(1, t), (1, x)], 0, tail)
                if type(plan.kernel) is Range:  # Trimmed ranges are not rare at their ends.
                    reached = reached._replace(lo=t.lo + x.lo, hi=t.hi + x.hi)
                send(plan.weight, [zero, ask(plan.law, x)])
                send(plan.kernel, [zero, reached.widened(margin)])
    return domains


def _tabulate(evaluator: Evaluator, plan: Integral, domain: Sequence[Spread]) -> Steps[Tabulated]:
    """Integrates over a grid for every cell of the table."""
    whole, scaled = plan.whole or (False,), evaluator.deep or not plan.bounded
    cells, integrate = 2 * evaluator.resolution // GRID_RATIO, partial(evaluator.over_grid, plan)
    if whole == (False, False):
        if kernel := smoothing.kernel_of(plan):
            return (yield smoothing.tabulate(evaluator, plan.laws[0], kernel, domain, cells))
        shear = meshes.shear(*domain)
        domain = domain[0], meshes.off_diagonal(domain[0], domain[1], shear, evaluator.tail)
        axes = list(map(meshes.pilot, domain))
        if cells > 2 * meshes.PILOT_CELLS:
            rough, _ = yield models_on(axes, integrate, scaled, shear)
            axes = meshes.fitted(axes, domain, rough.centre, cells)
        y, exponent = yield models_on(axes, integrate, scaled, shear)
        return Grid(axes, y, exponent, shear)
    if whole == (False,) and meshes.is_skewed(domain[0]):
        axes = [meshes.pilot(domain[0], cells if plan.laws else evaluator.resolution)]
        return Grid(axes, *(yield models_on(axes, integrate, scaled)))
    if whole == (False,) and not plan.laws:
        cells = evaluator.resolution
    most_whole = round(MOST_WHOLE_CELLS ** (1 / len(whole)))
    axes = [
        Axis.covering(lo, hi, most_whole if own else cells, own)
        for (_, lo, hi), own in zip(domain, whole, strict=True)
    ]
    y, exponent = yield models_on(axes, integrate, scaled)
    if whole != (False,):
        return Grid(axes, y, exponent)
    # Neighbouring models do not quite meet; join them halfway and widen both to match.
    left, right = (y.centre - y.slopes[0])[1:-1], (y.centre + y.slopes[0])[1:-1]
    values = 0.5 * (np.append(left, right[-1]) + np.append(left[0], right))
    mismatch = np.maximum(np.abs(values[:-1] - left), np.abs(values[1:] - right))
    radius = inflated(y.radius[1:-1] + mismatch) + roundoff(np.abs(left) + np.abs(right))
    start, step = axes[0].edges[0], axes[0].edges[1] - axes[0].edges[0]
    return Polyline(round(start / step), step, values, radius, y.lo, y.hi, exponent)


def _table(evaluator: Evaluator, plan: Plan, domain: Sequence[Spread]) -> Steps[Tabulated]:
    if type(plan) is Integral:
        return _tabulate(evaluator, plan, domain)
    if type(plan) is CompoundTail:
        return compounds.tabulate(evaluator, plan, domain)
    assert type(plan) is Convolution
    return (counts if plan.law.discrete else convolution).convolve(evaluator, plan, domain)


def build(evaluator: Evaluator, roots: Sequence[Plan]) -> Steps[None]:
    """Leaves in the evaluator the tables that `roots` read, at its current resolution."""
    domains = _domains(evaluator, roots)
    order = sorted(domains, key=lambda plan: plan.id)
    reads = {plan: _read_by(plan) for plan in [*order, *roots]}
    last_reader = {table: plan for plan, tables in reads.items() for table in tables}
    evaluator.tables, evaluator.measures = {}, {}
    for plan in order:
        evaluator.tables[plan] = yield _table(evaluator, plan, domains[plan])
        for table in reads[plan]:
            if last_reader[table] is plan:
                del evaluator.tables[table]
