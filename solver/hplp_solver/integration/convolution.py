"""Tabulates t -> integral of kernel(t + x) weight(x) dF(x), to second order in the lattice step.

The kernel is replaced by its cell means and the measure by its cell masses. Their correlation is
exact at the lattice points, with straight lines between. What that leaves out is a product of
two small things, the kernel's variation on a cell and the measure's departure from an even
spread, so it can be bounded by further correlations. Only the CDF is needed, not a density, and
jumps may lie anywhere.

Where the kernel is much the smoother, as far along a chain, that product is worked out for its
slopes, and only its curvature is left to bound.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.lookup import Polyline, lattice, lattice_step
from hplp_solver.integration.pieces import CellMasses, Pieces, masses_of, pairs, pieces_of
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import Constant, Convolution
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import centred, inflated, roundoff, underflow, widened
from hplp_solver.numerics.sums import correlate
from hplp_solver.numerics.taylor import Array
from hplp_solver.trampoline import Steps

TABLE_WORK, PRODUCTS_PER_WORK = 1000, 2000
MOST_PARTS = 8  # Of each cell of a measure that covers few of them.


def _masses(
    evaluator: Evaluator, plan: Convolution, step: float, first: int, count: int, parts: int
) -> Steps[CellMasses]:
    """Like links of a chain share them."""
    key = plan.law, plan.weight, step, first, count, parts
    if key in evaluator.measures:
        return evaluator.measures[key]
    weight = yield pieces_of(evaluator, plan.weight, (first + np.arange(count + 1.0)) * step, parts)
    masses = masses_of(evaluator, plan.law, weight)
    if type(plan.weight) is Constant:
        evaluator.measures = {key: masses}
    return masses


def _on_lattice(masses: CellMasses, kernel: Pieces, direct: bool) -> tuple[Array, Array]:
    """Values at the lattice points, and how far the integral strays from the lines between.

    The kernel is a broken line with these `rises`, plus a rest of small variation, give or take a
    radius. As the measure is not negative, the radius is integrated like a kernel of its own.
    """
    even, loose, wobble, lean, doubt, *_ = masses
    size, rises = np.abs(even), kernel.per_cell(2 * kernel.slope)
    uneven = pairs(wobble + loose) + 0.25 * np.abs(np.diff(even, prepend=0.0, append=0.0))
    doubt, hinge = pairs(doubt + loose + roundoff(np.abs(lean), len(even))), size / 8 + wobble / 2
    kinks = np.abs(np.diff(rises)) + roundoff(np.abs(rises[1:]))
    smooth = kinks.sum() * hinge.sum() < np.abs(rises).sum() * (uneven.sum() - doubt.sum())
    line = np.repeat(rises, kernel.counts()) * kernel.share if smooth else 0.0

    left, right = kernel.centre - kernel.slope, kernel.centre + kernel.slope
    jumps = np.abs(left - np.append(left[0], right[:-1]))
    jumps = jumps + np.abs(np.diff(kernel.radius, prepend=kernel.radius[0]))
    tops = np.abs(kernel.centre) + np.abs(kernel.slope) + kernel.radius
    height = np.maximum.reduceat(tops, kernel.starts)
    errors = [
        (uneven, kernel.per_cell(np.abs(2 * kernel.slope - line) + jumps + roundoff(tops))),
        (loose + roundoff(size, len(kernel.share)), np.maximum(height[:-1], height[1:])),
    ]
    values, radius = correlate(even, kernel.per_cell(kernel.centre * kernel.share), direct)
    inherited, slack = correlate(size, kernel.per_cell(kernel.radius * kernel.share), direct)
    radius = radius + np.maximum(inherited[:-1], inherited[1:]) + slack
    if smooth:
        correction, slack = correlate(lean, rises, direct)
        values, radius = values - correction, radius + slack
        errors += [(doubt, np.abs(rises)), (hinge, kinks)]
    for short, long in errors:
        error, slack = correlate(short, long, direct)
        radius = radius + error + slack
    return values, radius


def _beyond(masses: CellMasses, kernel: Pieces, count: int) -> tuple[Interval, Interval]:
    """The integral for t left and right of the table, and within it the part for far-out x.

    Past either end of a lattice, the kernel stays within its range on that side.
    """
    even, size = masses.even, len(masses.even)
    loose = masses.loose + roundoff(np.abs(even), len(kernel.share))
    ends, sides = [], []
    for extreme, end, sign in ((np.minimum, kernel.lo, -1), (np.maximum, kernel.hi, 1)):
        cells = np.concatenate([end[:1], extreme.reduceat(end[1:-1], kernel.starts), end[-1:]])
        before, after = extreme.accumulate(cells), extreme.accumulate(cells[::-1])[::-1]
        sides.append(
            [[before[0], before[-1]], [before[count], after[size + 1]], [after[0], after[-1]]]
        )
        for side in (before[1 : size + 1], after[count + 1 : -1]):
            steps = np.abs(np.diff(side, prepend=side[0], append=side[-1]))
            doubt = loose @ pairs(pairs(side))[1:-1] + pairs(masses.wobble) @ steps
            ends.append(even @ side + sign * (inflated(doubt) + underflow(size)))
    tails = Interval(*np.array(sides)) * masses.outside
    tails = tails[:, 0] + tails[:, 1]  # For t left of the table, within it, and right of it.
    return Interval(np.fmax(ends[:2], 0.0), np.fmin(ends[2:], np.inf)) + tails[::2], tails[1]


def convolve(evaluator: Evaluator, plan: Convolution, spreads: Sequence[Spread]) -> Steps[Polyline]:
    domain, (_, least, most) = spreads
    size = max(abs(domain.lo), abs(domain.hi)) + max(abs(least), abs(most))
    step = lattice_step(domain.hi - domain.lo + most - least, size, evaluator.resolution)
    first, count = lattice(domain.lo, domain.hi, step)
    x_first, x_count = lattice(least, most, step)
    parts = min(1 << max(2 * count // x_count, 1).bit_length() - 1, MOST_PARTS)
    masses = yield _masses(evaluator, plan, step, x_first, x_count, parts)
    points = (first + x_first + np.arange(count + x_count + 1.0)) * step
    kernel = yield pieces_of(evaluator, plan.kernel, points)
    products = evaluator.direct * count * x_count
    evaluator.budget.check(TABLE_WORK + (count + x_count) // 2 + products // PRODUCTS_PER_WORK)

    values, radius = _on_lattice(masses, kernel, evaluator.direct)
    outer, tails = _beyond(masses, kernel, count)
    middle, doubt = centred(tails)
    values, radius = values + middle, inflated(radius + doubt)
    line = widened(Interval.point(values[:-1]).hull(Interval.point(values[1:])))
    lo, hi = line.lo - radius, line.hi + radius
    exponent = masses.exponent + kernel.exponent
    ceiling = 1.0 if plan.bounded and not exponent else np.inf
    lo = np.fmax(np.concatenate([outer.lo[:1], lo, outer.lo[1:]]), 0.0)
    hi = np.fmin(np.concatenate([outer.hi[:1], hi, outer.hi[1:]]), ceiling)
    return Polyline(
        first, step, np.nan_to_num(values, posinf=0.0, neginf=0.0), radius, lo, hi, exponent
    )
