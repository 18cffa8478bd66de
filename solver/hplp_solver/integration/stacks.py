"""Evaluates sums over rows of data on an array of cells, with the rows along a further axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hplp_solver.conditioning.density import NEGLIGIBLE_LOG
from hplp_solver.conditioning.sums import LogSumExp, Rows, RowSum, Shared, Stack, law_range
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.numerics.rows import remainder_as_axis, weighted_sum, without_remainder_axes
from hplp_solver.numerics.taylor import Taylor

POOR_REACH = 0.5  # From this much a row on, the law's own range can beat the formula's model.
KINDS = (LogSumExp, RowSum, Shared, Stack)

Evaluate = Callable[[Node, Sequence[Taylor]], Taylor]


def value_of(evaluate: Evaluate, operator: Operator, args: Sequence[Taylor]) -> Taylor:
    if isinstance(operator, Shared):
        return remainder_as_axis(args[0], operator.number)
    if isinstance(operator, RowSum):
        return _row_sum(evaluate, operator.rows, args)
    if isinstance(operator, LogSumExp):
        [x] = args
        values, slopes = operator.at(np.stack(np.broadcast_arrays(x.lo, x.hi)))
        slope, image = Interval(slopes.lo[0], slopes.hi[1]), Interval(values.lo[1], values.hi[0])
        return taylor.chord(x, values[0], values[1], slope, 1, image)
    assert isinstance(operator, Stack)
    # Rounding may have lost a sign that a quotient or a scale depends on.
    args = [x.within(x.range.clip(*ends)) for x, ends in zip(args, operator.extents, strict=True)]
    model = without_remainder_axes(evaluate(operator.formula, args))
    return (
        _checked(model, operator.law, operator.rows, args)
        if operator.law and operator.rows
        else model
    )


def _shape(values: Sequence[Taylor]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(x.lo) for x in values))


def _row_sum(evaluate: Evaluate, rows: Rows, args: Sequence[Taylor]) -> Taylor:
    parts, shape = [], _shape(args)
    for block in rows.blocks(shape):
        columns = [Taylor.flat(x.lo[block], x.hi[block]) for x in rows.columns]
        values, counts = evaluate(rows.nodes[0], [*args, *columns]), rows.counts.lo[block[0]]
        values.lo = np.broadcast_to(values.lo, (len(counts), *shape))
        parts.append((1.0, weighted_sum(counts, values)))
    return taylor.linear(parts) if len(parts) > 1 else parts[0][1]


def _checked(model: Taylor, law: Operator, rows: Rows, args: Sequence[Taylor]) -> Taylor:
    """The formula's model, with the law's own range on the cells where that model is poor."""
    shape = _shape([model, *args])
    poor = np.broadcast_to(~(model.reach < POOR_REACH * float(rows.size)), shape)
    if not poor.any():
        return model
    ranges = [Interval(*(np.broadcast_to(end, shape)[poor] for end in (x.lo, x.hi))) for x in args]
    image = law_range(law, rows, ranges)
    lo, hi = np.full(shape, -INF), np.full(shape, INF)
    lo[poor], hi[poor] = image.lo, image.hi
    hi = np.maximum(np.fmin(model.hi, hi), NEGLIGIBLE_LOG)
    lo = np.minimum(np.fmax(model.lo, lo), hi)  # Off the support the formula means nothing.
    return Taylor(model.centre, model.slopes, model.radius, lo, hi)
