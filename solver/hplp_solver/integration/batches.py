"""Evaluates many like leaves as one array, with a row for each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.integration import laws
from hplp_solver.integration.expressions import as_float
from hplp_solver.integration.plan import Batch
from hplp_solver.normal_form.forms import split
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.taylor import Array, Taylor

ELEMENTS = 16384
ELEMENTS_PER_WORK = 3


class LeafRows(NamedTuple):
    scales: Array
    offsets: Array
    parameters: tuple[Interval, ...] | None  # None if all leaves have one law.


def rows_of(plan: Batch) -> LeafRows:
    parts = [split(leaf.expressions()[0]) for leaf in plan.leaves]
    scales, offsets = np.array(
        [(as_float(scale), as_float(offset)) for scale, _, offset in parts]
    ).T
    if len({leaf.law for leaf in plan.leaves}) == 1:
        return LeafRows(scales, offsets, None)
    columns = zip(*(leaf.law.values or () for leaf in plan.leaves), strict=True)
    ends = (np.array([(value.lo, value.hi) for value in column]).T for column in columns)
    return LeafRows(
        scales,
        offsets,
        tuple(Interval.point(lo) if (lo == hi).all() else Interval(lo, hi) for lo, hi in ends),
    )


def _folded(rows: Taylor, join: Callable[[Taylor, Taylor], Taylor]) -> Taylor:
    """Joins the rows pairwise."""

    def part(x: Taylor, index: slice | int) -> Taylor:
        return x.map(lambda field: np.broadcast_to(field, x.lo.shape)[index])

    spare = []
    while (count := len(rows.lo)) > 1:
        spare += [part(rows, -1)] * (count % 2)
        rows = join(part(rows, slice(count // 2)), part(rows, slice(count // 2, count & ~1)))
    return reduce(join, spare, part(rows, 0))


def evaluate(
    evaluator: laws.TailEvaluator, plan: Batch, rows: LeafRows, primitive: Taylor
) -> Taylor:
    def either(a: Taylor, b: Taylor) -> Taylor:
        return semiring.mix(a, semiring.ONE, b)

    join = partial(semiring.times, deep=evaluator.deep) if plan.conjunction else either
    first, count = plan.leaves[0], len(plan.leaves)
    step = min(max(ELEMENTS // np.size(primitive.lo), 1), count)
    blocks: list[Taylor] = []  # Those of equal height are joined row by row, and folded last.
    for start in range(0, count, step):
        evaluator.budget.check(step * np.size(primitive.lo) // ELEMENTS_PER_WORK)
        block = (slice(start, start + step), *(None for _ in np.shape(primitive.lo)))
        law = (
            first.law
            if rows.parameters is None
            else replace(first.law, values=tuple(p[block] for p in rows.parameters))
        )
        limits = taylor.linear([(rows.scales[block], primitive)], rows.offsets[block])
        values = laws.tail(evaluator, law, limits, first.high is None)
        blocks.append(join(blocks.pop(), values) if blocks and start + step <= count else values)
    return reduce(join, (_folded(block, join) for block in blocks))
