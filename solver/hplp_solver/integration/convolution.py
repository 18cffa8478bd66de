"""Tabulates t -> integral of kernel(t + x) weight(x) dF(x), to second order in the lattice step.

The kernel is replaced by its cell means and the measure by its cell masses. Their correlation is
exact at the lattice points, with straight lines between. What that leaves out is a product of
two small things, the kernel's variation on a cell and the measure's departure from an even
spread, so it can be bounded by further correlations. Only the CDF is needed, not a density, and
jumps may lie anywhere.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hplp_solver.integration import laws
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.lookup import Table
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import Convolution, Law, Plan
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import EPS, TINY, Interval
from hplp_solver.numerics.taylor import ROUNDING, Array, Taylor
from hplp_solver.trampoline import Steps

BLOCK = 64
DIRECT_PRODUCTS = 1 << 20  # Above this many, an FFT is faster.
TABLE_WORK, PRODUCTS_PER_WORK = 1500, 2000
SUBDIVISIONS, SUBDIVISION_ROUNDS = 32, 3
SAFETY = 1 + 1e-8  # Covers the rounding of the error terms themselves.


def lattice(lo: float, hi: float, step: float) -> tuple[int, int]:
    """The first index and the number of cells that cover [lo, hi] with room to spare."""
    first = math.floor(lo / step - 1e-3)
    return first, math.floor(hi / step + 1e-3) + 1 - first


def lattice_step(width: float, size: float, count: int) -> float:
    """A step with so short a mantissa that its multiples up to `size` are exact."""
    mantissa, exponent = math.frexp(max(width / count, size * 2.0**-44, 1e-200))
    return math.ldexp(math.ceil(mantissa * 32), exponent - 5)


class Pieces(NamedTuple):
    """A function's models on the lattice's cells, some subdivided, then on two infinite cells."""

    edges: Array
    starts: Array  # The first piece of each lattice cell.
    share: Array  # Of its lattice cell's width.
    centre: Array
    slope: Array
    radius: Array
    lo: Array  # These two have the infinite cells at their ends.
    hi: Array
    exponent: int

    def per_cell(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)


def _models(evaluator: Evaluator, plan: Plan, lo: Array, hi: Array) -> Steps[Taylor]:
    step, rows = evaluator.chunk(plan, 1), []
    for start in range(0, len(lo), step):
        x = Taylor.axis(0, lo[start : start + step], hi[start : start + step])
        y = evaluator.evaluate(plan, [semiring.ZERO, x]).narrowed().settled()
        fields = (
            y.centre,
            y.slopes.get(0, 0.0),
            y.radius,
            y.lo,
            y.hi,
            0 if y.exponent is None else y.exponent,
        )
        rows.append(np.stack(np.broadcast_arrays(*fields, x.lo)[:-1]))
        yield
    centre, slope, radius, low, high, exponent = np.concatenate(rows, axis=1)
    return Taylor(
        centre, {0: slope}, radius, low, high, exponent.astype(np.int64) if exponent.any() else None
    )


def _pieces(evaluator: Evaluator, plan: Plan, points: Array) -> Steps[Pieces]:
    cuts = evaluator.spreads.cuts(plan, 1)
    edges = np.concatenate(
        [[-np.inf], np.union1d(points, cuts[(cuts > points[0]) & (cuts < points[-1])]), [np.inf]]
    )
    lo, hi = edges[:-1], edges[1:]
    models = yield _models(evaluator, plan, lo, hi)
    exponent = 0 if models.exponent is None else int(semiring.exponent_of(models)[1:-1].max())

    def rows(y: Taylor) -> Array:
        y = semiring.rescaled(y, exponent) if y.exponent is not None or exponent else y
        return np.stack([y.centre, y.slopes[0], y.radius, y.lo, y.hi])

    data = rows(models)
    for _ in range(SUBDIVISION_ROUNDS):  # Corners jumps and sharp bends.
        error = np.where(np.isfinite(hi - lo), data[2] * (hi - lo), 0.0)
        rough = np.flatnonzero(error > error.sum() * max(0.01, 100 / len(error)))
        if not len(rough):
            break
        fine = np.linspace(lo[rough], hi[rough], SUBDIVISIONS + 1, axis=1)
        fine = np.minimum(fine, hi[rough, None])
        new_lo, new_hi = fine[:, :-1].ravel(), fine[:, 1:].ravel()
        new_lo, new_hi = new_lo[new_lo < new_hi], new_hi[new_lo < new_hi]
        lo, hi = np.append(np.delete(lo, rough), new_lo), np.append(np.delete(hi, rough), new_hi)
        finer = yield _models(evaluator, plan, new_lo, new_hi)
        data = np.hstack([np.delete(data, rough, axis=1), rows(finer)])
        order = np.argsort(lo, kind="stable")
        lo, hi, data = lo[order], hi[order], data[:, order]
    edges = lo[1:]
    share = np.diff(edges) / (points[1] - points[0])
    centre, slope, radius = data[:3, 1:-1]
    return Pieces(
        edges,
        np.searchsorted(edges, points[:-1]),
        share,
        centre,
        slope,
        radius,
        data[3],
        data[4],
        exponent,
    )


class Masses(NamedTuple):
    """weight(x) dF(x) is an even spread of `even` on each cell, plus a measure of total size at
    most `loose` there, plus one whose running total stays within `wobble` of 0 there."""

    even: Array
    loose: Array
    wobble: Array
    outside: Interval  # What lies left and right of the lattice.


class Line(NamedTuple):
    """A broken line that follows a CDF."""

    increments: Array
    strays: Array  # How far the CDF can be from it on each cell.
    at_edges: Array  # And at each edge.
    outside: Interval  # The mass left and right of the edges.


def _line(evaluator: Evaluator, law: Law, edges: Array) -> Line:
    """Right of the median it works with the CDF less 1, which keeps the tail's digits."""
    count = len(edges) - 1
    split = int(np.clip(np.searchsorted(edges, evaluator.median(law)), 0, count))

    def tail(x: Taylor, upper: bool) -> Taylor:
        return semiring.plain(laws.tail(evaluator, law, x, upper)).narrowed().settled()

    sides = []
    for upper, points in ((False, edges[: split + 1]), (True, edges[split:])):
        if len(points) > 1:
            y = tail(Taylor.axis(0, points[:-1], points[1:]), upper)
            y = -y if upper else y
            sides.append(
                np.broadcast_arrays(y.centre, y.slopes.get(0, 0.0), y.radius, points[1:])[:3]
            )
    centre, slope, radius = np.hstack(sides)
    ends = Taylor.flat(edges[[0, -1]], edges[[0, -1]])
    under, over = tail(ends, False), tail(ends, True)
    outside = Interval.where(np.array([True, False]), under.range, over.range)
    pins = taylor.choose(np.array([split > 0, split == count]), under, -over).map(
        lambda field: np.broadcast_to(field, 2)
    )

    # Neighbouring models do not quite meet, and the vaguer one yields more. The ends are pinned.
    gaps = np.append(centre - slope, pins.centre[1]) - np.append(pins.centre[0], centre + slope)
    rounding = ROUNDING * (np.abs(centre) + np.abs(slope))
    if 0 < split < count:
        gaps[split] += 1
        rounding[split - 1 : split + 1] += ROUNDING
    share = np.concatenate(
        [[0.0], (radius[:-1] + TINY) / (radius[:-1] + radius[1:] + 2 * TINY), [1.0]]
    )
    before, after = (gaps * (1 - share))[:-1], (gaps * share)[1:]
    rounding = _pairs(_pairs(rounding + ROUNDING * (np.abs(before) + np.abs(after))))[1:-1]
    radius = radius + rounding
    pinned = pins.radius + rounding[[0, -1]]
    at_edges = np.minimum(
        np.append(radius + np.abs(before), pinned[1]), np.append(pinned[0], radius + np.abs(after))
    )
    strays = radius + np.maximum(np.abs(before), np.abs(after))
    return Line(2 * slope + before + after, strays, at_edges, outside)


def _masses(evaluator: Evaluator, law: Law, weight: Pieces) -> Masses:
    increments, strays, at_edges, outside = _line(evaluator, law, weight.edges)
    most = np.abs(increments) + 2 * strays
    pieces = weight.centre * increments
    even = weight.per_cell(pieces)
    # The weight's mean on a piece is near its centre. Summed by parts, the line's errors count
    # only where the weight steps.
    loose = weight.radius * most + np.abs(weight.slope) * np.minimum(4 * strays, most)
    steps = at_edges * np.abs(np.diff(weight.centre, prepend=0.0, append=0.0))
    loose = loose + steps[:-1] + len(pieces) * EPS * np.abs(pieces)
    loose[-1] += steps[-1]
    wobble = np.abs(weight.centre) * strays + 0.5 * (np.abs(weight.slope) + weight.radius) * most
    owner = np.repeat(even, np.diff(weight.starts, append=len(pieces)))
    uneven = weight.per_cell(np.abs(pieces - owner * weight.share))
    wobble = np.maximum.reduceat(wobble, weight.starts) + uneven + ROUNDING * np.abs(even)
    beyond = outside * Interval(weight.lo[[0, -1]], weight.hi[[0, -1]])
    return Masses(even, weight.per_cell(loose), wobble, beyond)


def _correlate(short: Array, long: Array, direct: bool) -> tuple[Array, float]:
    """sum(short[i] * long[i + k]) for each k, and a bound on its rounding beyond the relative."""
    count = len(long) - len(short) + 1
    if direct or count * len(short) <= DIRECT_PRODUCTS:
        # As matrix products, BLOCK outputs a row, which is many times faster than np.correlate.
        band = sliding_window_view(np.pad(short, BLOCK - 1), BLOCK)[:, ::-1].copy()
        rows = sliding_window_view(np.pad(long, (0, BLOCK - 1)), len(band))[::BLOCK]
        parts = [rows[start : start + BLOCK].copy() @ band for start in range(0, len(rows), BLOCK)]
        return np.concatenate(parts).ravel()[:count], len(short) * TINY
    size = 1 << (len(long) - 1).bit_length()
    result = np.fft.irfft(np.fft.rfft(long, size) * np.fft.rfft(short, size).conj(), size)[:count]
    # Percival's bound for radix 2 is under 13 log2(size) half-ulps of the product of the norms.
    norms = (np.linalg.norm(short) + 1e-150) * (np.linalg.norm(long) + 1e-150)
    return result, float(32 * math.log2(size) * EPS * norms)


def _pairs(values: Array) -> Array:
    """The larger of each two neighbours, with zeros beyond the ends."""
    return np.maximum(np.append(0.0, values), np.append(values, 0.0))


def convolve(
    evaluator: Evaluator, plan: Convolution, spreads: tuple[Spread, ...], direct: bool
) -> Steps[Table]:
    """`direct` forgoes the FFT, whose absolute error would swamp far tails."""
    domain, (_, least, most) = spreads
    size = max(abs(domain.lo), abs(domain.hi)) + max(abs(least), abs(most))
    step = lattice_step(domain.hi - domain.lo + most - least, size, evaluator.resolution)
    (first, count), (x_first, x_count) = (
        lattice(domain.lo, domain.hi, step),
        lattice(least, most, step),
    )
    weight = yield _pieces(evaluator, plan.weight, (x_first + np.arange(x_count + 1.0)) * step)
    kernel = yield _pieces(
        evaluator, plan.kernel, (first + x_first + np.arange(count + x_count + 1.0)) * step
    )
    even, loose, wobble, outside = _masses(evaluator, plan.law, weight)

    evaluator.budget.check(
        TABLE_WORK + count + x_count + direct * count * x_count // PRODUCTS_PER_WORK
    )

    means = kernel.per_cell(kernel.centre * kernel.share)
    radii = kernel.per_cell(kernel.radius)
    left, right = kernel.centre - kernel.slope, kernel.centre + kernel.slope
    height = np.maximum.reduceat(np.abs(kernel.centre) + np.abs(kernel.slope), kernel.starts)
    jumps = np.abs(left - np.append(left[0], right[:-1]))
    variation = kernel.per_cell(2 * np.abs(kernel.slope) + jumps + ROUNDING * np.abs(kernel.centre))
    rounding = (len(kernel.share) + 8) * EPS * np.abs(even)
    uneven = _pairs(wobble + loose) + 0.25 * np.abs(np.diff(even, prepend=0.0, append=0.0))
    errors = [
        (_pairs(np.abs(even)), kernel.per_cell(kernel.radius * kernel.share)),
        (uneven, variation + 2 * radii),
        (loose + rounding, np.maximum(height[:-1], height[1:])),
    ]
    values, radius = _correlate(even, means, direct)
    for short, long in errors:
        error, slack = _correlate(short, long, direct)
        radius = radius + error + slack

    # Past either end of a lattice, the kernel stays within its range on that side.
    ends, sides = [], []
    for extreme, end, sign in ((np.minimum, kernel.lo, -1), (np.maximum, kernel.hi, 1)):
        cells = np.concatenate([end[:1], extreme.reduceat(end[1:-1], kernel.starts), end[-1:]])
        before, after = extreme.accumulate(cells), extreme.accumulate(cells[::-1])[::-1]
        sides.append(
            [[before[0], before[-1]], [before[count], after[x_count + 1]], [after[0], after[-1]]]
        )
        for side in (before[1 : x_count + 1], after[count + 1 : -1]):
            steps = np.abs(np.diff(side, prepend=side[0], append=side[-1]))
            doubt = (loose + rounding) @ _pairs(_pairs(side))[1:-1] + _pairs(wobble) @ steps
            ends.append(even @ side + sign * (doubt * SAFETY + TINY))
    tails = Interval(*np.array(sides)) * outside
    tails = tails[:, 0] + tails[:, 1]  # For t left of the table, within it, and right of it.
    outer = Interval(np.fmax(ends[:2], 0.0), np.fmin(ends[2:], np.inf)) + tails[::2]
    middle = tails[1].mid()
    values = values + middle
    radius = (radius + max(tails.hi[1] - middle, middle - tails.lo[1])) * SAFETY
    lo = np.minimum(values[:-1], values[1:]) * (1 - ROUNDING) - radius
    hi = np.maximum(values[:-1], values[1:]) * (1 + ROUNDING) + radius
    exponent = weight.exponent + kernel.exponent
    ceiling = 1.0 if plan.bounded and not exponent else np.inf
    lo = np.fmax(np.concatenate([outer.lo[:1], lo, outer.lo[1:]]), 0.0)
    hi = np.fmin(np.concatenate([outer.hi[:1], hi, outer.hi[1:]]), ceiling)
    return Table(
        first, step, np.nan_to_num(values, posinf=0.0, neginf=0.0), radius, lo, hi, exponent
    )
