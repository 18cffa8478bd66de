"""Builds the tables under some integrals: domains from the top down, values from the bottom up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hplp_solver.integration import placement
from hplp_solver.integration.convolution import convolve, lattice, lattice_step
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.lookup import Table
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import (
    Call,
    Convolution,
    Integral,
    Law,
    Plan,
    Range,
    below,
    is_table,
)
from hplp_solver.numerics import semiring
from hplp_solver.numerics.taylor import GROW, ROUNDING, Taylor
from hplp_solver.trampoline import Steps

ROWS_AT_ONCE = 2048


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

    def ask(law: Law, where: Spread) -> Spread:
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
            case Integral():
                domains |= {plan: (slots[0],)} if is_table(plan) else {}
                send(
                    plan.body,
                    slots[: plan.arity]
                    + [ask(law, spreads.of_law(law, tail)) for law in plan.laws],
                )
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


def _tabulate(evaluator: Evaluator, plan: Integral, domain: Spread) -> Steps[Table]:
    """Integrates over a grid for every cell of the lattice."""
    size = max(abs(domain.lo), abs(domain.hi))
    step = lattice_step(
        domain.hi - domain.lo, size, 2 * evaluator.resolution // placement.GRID_RATIO
    )
    first, count = lattice(domain.lo, domain.hi, step)
    edges = np.concatenate([[-np.inf], (first + np.arange(count + 1.0)) * step, [np.inf]])
    rows = []
    for start in range(0, count + 2, ROWS_AT_ONCE):
        block = edges[start : start + ROWS_AT_ONCE + 1]
        y = evaluator.over_grid(plan, [Taylor.axis(0, block[:-1], block[1:])])
        rows.append(
            np.stack(
                np.broadcast_arrays(
                    y.centre, y.slopes.get(0, 0.0), y.radius, y.lo, y.hi, semiring.exponent_of(y)
                )
            )
        )
        yield
    centre, slope, radius, lo, hi, exponents = np.concatenate(rows, axis=1)
    exponent = 0 if plan.bounded and not evaluator.deep else int(max(exponents[1:-1].max(), -1e15))
    y = semiring.rescaled(
        Taylor(centre, {0: slope}, radius, lo, hi, exponents.astype(np.int64)), exponent
    )
    # Neighbouring models do not quite meet; join them halfway and widen both to match.
    left, right = (y.centre - y.slopes[0])[1:-1], (y.centre + y.slopes[0])[1:-1]
    values = 0.5 * (np.append(left, right[-1]) + np.append(left[0], right))
    mismatch = np.maximum(np.abs(values[:-1] - left), np.abs(values[1:] - right))
    radius = (y.radius[1:-1] + mismatch) * GROW + ROUNDING * (np.abs(left) + np.abs(right))
    return Table(first, step, values, radius, y.lo, y.hi, exponent)


def build(evaluator: Evaluator, roots: Sequence[Plan], direct: bool) -> Steps[None]:
    """Leaves in the evaluator the tables that `roots` read, at its current resolution."""
    domains = _domains(evaluator, roots)
    order = sorted(domains, key=lambda plan: plan.id)
    reads = {plan: _read_by(plan) for plan in [*order, *roots]}
    last_reader = {table: plan for plan, tables in reads.items() for table in tables}
    evaluator.tables = {}
    for plan in order:
        if type(plan) is Convolution:
            evaluator.tables[plan] = yield convolve(evaluator, plan, domains[plan], direct)
        else:
            assert type(plan) is Integral
            evaluator.tables[plan] = yield _tabulate(evaluator, plan, domains[plan][0])
        for table in reads[plan]:
            if last_reader[table] is plan:
                del evaluator.tables[table]
