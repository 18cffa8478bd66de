"""Tabulates (u, t) -> the mean of kernel(u, t + X), to second order, by matrix products.

Along each row of cells the kernel is a broken line with jumps, give or take a radius. Its mean is
then a sum over the edges: each jump times X's CDF there, and each kink times that CDF's integral.
Cells may have any widths, since both come from a fine table of the CDF. The jumps of the kernel's
tests cross the cells at a slant, so they are taken out first, and come back as exact tails.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from hplp_solver.integration import laws, meshes, placement
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.grids import Axis, Grid, models_on, sheared
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import Call, Integral, Plan, SlotLaw
from hplp_solver.ir.nodes import Slot, Sum
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array, Taylor
from hplp_solver.trampoline import Steps, run

KNOTS_PER_CELL = 6  # On each side of the median.
LEAST_TAIL = 1e-12  # Errors here are absolute, so a smaller tail would gain nothing.
EXACT_BITS = 48  # Edges keep so few of the largest one's, and their differences are then exact.
MOST_TESTS = 4
TABLE_WORK = 3000


class Transition(NamedTuple):
    """By the kernel's edge w and the table's edge or cell t, of the CDF F at w - t."""

    cdf: Array
    area: Array  # The integral of F.
    wobble: Array  # How far F strays from its chord as t crosses a cell.
    sag: Array  # The same for its integral, which is convex.
    size: Array  # Bounds the terms behind `area` and `sag`, for their rounding.


class BrokenCdf:
    """A CDF of straight pieces, within `error` of a law's own."""

    def __init__(self, evaluator: Evaluator, law: SlotLaw, count: int) -> None:
        tails = 0.5 * max(evaluator.tail, LEAST_TAIL) ** (np.linspace(0.003, 1, count) ** 1.7)
        sides = [evaluator.spreads.quantiles(law, tails, upper) for upper in (False, True)]
        self.knots = knots = np.unique(np.nan_to_num([*sides[0], *sides[1], evaluator.median(law)]))
        exact = law.family.cdf(Interval.point(knots), *law.values or ())
        values = np.maximum.accumulate(np.clip(np.nan_to_num(exact.mid()), 0.0, 1.0))
        values[0], values[-1] = 0.0, 1.0
        wobble = laws.measure(evaluator, law, knots[:-1], knots[1:]).wobble
        gap = np.maximum(exact.hi - values, values - exact.lo).max()
        self.error = inflated(gap + wobble.max(initial=0.0)) if len(knots) > 1 else 1.0
        # The rest are by piece, with an infinite piece at each end.
        self.starts, self.values = np.append(knots[0], knots), np.append(0.0, values)
        self.density = density = np.pad(np.diff(values) / np.diff(knots), 1)
        middle = len(knots) // 2
        areas = np.diff(self.starts) * 0.5 * (self.values[1:] + self.values[:-1])
        self.areas = _running(areas, middle)
        changes = np.abs(np.diff(density)) + roundoff(density[1:] + density[:-1])
        self.variations = _running(changes, middle)

    def most_within(self, width: float) -> float:
        """Bounds the law's mass on any stretch so wide."""
        masses = np.minimum(np.diff(self.values)[1:], self.density[1:-1] * width)
        return inflated(masses.sum() + 2 * self.error)

    def transition(self, w: Array, t: Array) -> Transition:
        points, widths = w[:, None] - t, np.diff(t)
        piece = np.searchsorted(self.knots, points, side="right")
        run, start, before = points - self.starts[piece], self.values[piece], self.areas[piece]
        cdf = start + self.density[piece] * run
        area = before + 0.5 * run * (start + cdf)
        mass = np.abs(np.diff(cdf)) + roundoff(1.0)
        variation = self.variations[piece]
        variation = _pairs(roundoff(np.abs(variation), len(self.knots))) - np.diff(variation)
        wobble = np.fmin(0.25 * widths * variation, mass)
        sag = widths * np.minimum(mass / 8 + wobble / 2, mass / 4)
        return Transition(cdf, area, wobble, sag, _pairs(np.abs(before) + np.abs(area)) + sag)


def _running(steps: Array, middle: int) -> Array:
    """Running totals that are 0 at `middle`, so that far tails do not swamp the digits there."""
    left, right = np.cumsum(steps[:middle][::-1]), np.cumsum(steps[middle:])
    return np.concatenate([-left[::-1], [0.0], right])


def _pairs(values: Array) -> Array:
    return values[..., 1:] + values[..., :-1]


def _smoothed(
    kernel: Taylor, w: Axis, t: Axis, law: BrokenCdf, tails: Sequence[Taylor] = ()
) -> tuple[Taylor, Array]:
    """Models on the table's cells, and their coefficients of the product of both coordinates.

    The kernel's ranges still include the jumps that the `tails` stand for.
    """
    cdf, area, wobble, sag, size = law.transition(w.edges, t.edges)
    sides, steps = ((0, 0), (1, 1)), len(law.knots) + w.size
    rise = np.pad(kernel.slopes[1][:, 1:-1], sides)
    slope = np.pad(2 * rise[:, 1:-1] / np.diff(w.edges), sides)
    kinks, parts = np.diff(slope), (kernel.centre, kernel.slopes[0], kernel.radius)
    jumps = [np.diff(kernel.centre) - _pairs(rise), *map(np.diff, parts[1:])]
    # At the edges of t: the value, its slope in u, and the mean of the kernel's radius.
    value, tilt, radius = (part[:, -1:] - own @ cdf for part, own in zip(parts, jumps, strict=True))
    value += kinks @ area
    # Between them, a convex part lies under its chord and a concave part over it.
    under, over = np.maximum(kinks, 0.0) @ sag, np.maximum(-kinks, 0.0) @ sag
    jumping = np.abs(jumps).sum(axis=0)
    variation = jumping.sum(axis=1) + 2 * np.abs(rise).sum(axis=1)
    heights = (np.abs(kernel.centre) + kernel.reach).sum(axis=1)
    by_row = law.error * variation + roundoff(4 * heights, w.size) + underflow(steps)
    radius = np.abs(np.maximum(radius[:, 1:], radius[:, :-1])) + 0.5 * (under + over)
    radius += jumping @ wobble + roundoff(_pairs(np.abs(slope)) @ size, steps) + by_row[:, None]
    radius, twist = inflated(radius), 0.5 * np.diff(tilt)
    centre = 0.5 * (_pairs(value) + over - under)
    slopes = {0: 0.5 * _pairs(tilt), 1: 0.5 * np.diff(value)}
    for tail in tails:
        radius = inflated(radius + tail.radius) + roundoff(np.abs(tail.centre) + tail.reach)
        centre = centre + tail.centre
        slopes = {axis: own + tail.slopes.get(axis, 0.0) for axis, own in slopes.items()}
    # A mean lies within its row's range, which is all that is known where t is infinite.
    lo, hi = kernel.lo.min(axis=1, keepdims=True), kernel.hi.max(axis=1, keepdims=True)
    inner = Taylor(centre, slopes, radius + np.abs(twist), lo, hi).narrowed()
    lo, hi = np.hstack([lo, inner.lo, lo]), np.hstack([hi, inner.hi, hi])
    slopes = {axis: np.pad(own, sides) for axis, own in slopes.items()}
    radius = np.pad(radius, sides, constant_values=np.inf)
    return Taylor(np.pad(centre, sides), slopes, radius, lo, hi), np.pad(twist, sides)


def _without_jumps(
    models: Taylor, at: Callable[[Taylor, Taylor], Taylor], u: Taylor, w: Taylor, gaps: Array
) -> tuple[Taylor, list[Taylor]]:
    """The kernel less a step at each of the gaps, outside those. Also the steps' heights.

    Any heights would do, so they count as exact. `at` evaluates the kernel, and u is a column.
    """
    heights, shape = [], models.centre.shape
    for gap in gaps:
        below, above = (at(u, Taylor.flat(end, end)) for end in gap)
        rises = above.centre - below.centre, above.slopes.get(0, 0.0) - below.slopes.get(0, 0.0)
        centre, slope = (np.nan_to_num(x + np.zeros_like(u.lo), posinf=0, neginf=0) for x in rises)
        heights.append(Taylor(centre, {0: slope}, 0.0, -np.inf, np.inf))
    starts, ends = np.append(-np.inf, gaps[:, 1]), np.append(gaps[:, 0], np.inf)
    u, w = (x.map(lambda field: np.broadcast_to(field, shape)) for x in (u, w))
    fields = np.stack([models.centre, models.slopes[0], models.slopes[1], models.radius])
    taken, found = np.zeros((4, shape[0], 1)), np.zeros(shape, bool)
    for start, end, height in zip(starts, ends, [*heights, None], strict=True):
        inside = (w.lo >= start) & (w.hi <= end)
        crossed = (w.lo <= end) & (w.hi >= start) & ~inside
        np.subtract(fields, taken, out=fields, where=inside)
        if crossed.any():  # The model of the first side is widened to cover the others.
            x, y = (own.map(itemgetter(crossed)) for own in (u, w))
            y = Taylor(y.centre, y.slopes, y.radius, np.fmax(y.lo, start), np.fmin(y.hi, end))
            side = at(x, y)
            own = side.centre, side.slopes.get(0, 0.0), side.slopes.get(1, 0.0), side.radius
            new = np.stack(np.broadcast_arrays(*own, y.lo)[:4]) - taken[:, crossed.nonzero()[0], 0]
            first = np.where(found[crossed], fields[:, crossed], new)
            first[3] = np.maximum(first[3], new[3] + np.abs(new[:3] - first[:3]).sum(axis=0))
            fields[:, crossed], found = first, found | crossed
        if height:
            taken[:2] += height.centre, height.slopes[0]
    centre, *slopes, radius = fields
    size = np.abs(fields).sum(axis=0) + sum(np.abs(h.centre) + h.reach for h in heights)
    radius = inflated(radius) + roundoff(size)
    return Taylor(centre, dict(enumerate(slopes)), radius, models.lo, models.hi), heights


def _on_one_lattice(*axes: Axis) -> list[Axis]:
    largest = max(np.abs(axis.edges).max() for axis in axes)
    step = math.ldexp(1.0, math.frexp(largest)[1] - EXACT_BITS)
    places = (np.round(axis.edges / step) for axis in axes)
    return [Axis(np.unique([own[0] - 1, *own, own[-1] + 1]) * step) for own in places]


def kernel_of(plan: Integral) -> Plan | None:
    """The function that the integral's body calls on (u, t + X), if that is all that it does."""
    if len(plan.laws) != 1 or not (law := plan.laws[0]).fixed or law.merged or law.discrete:
        return None
    match plan.body:
        case Call(
            arguments=(
                Slot(index=0),
                Sum(args=(Slot(index=1), Slot(index=2)), weights=(1, 1), offset=0),
            )
        ):
            return plan.body.function
    return None


def tabulate(
    evaluator: Evaluator, law: SlotLaw, kernel: Plan, domain: Sequence[Spread], cells: int
) -> Steps[Grid]:
    if (BrokenCdf, law) not in evaluator.measures:  # Like links of a chain share it.
        evaluator.measures[BrokenCdf, law] = BrokenCdf(evaluator, law, KNOTS_PER_CELL * cells)
    cdf, spreads, tail = evaluator.measures[BrokenCdf, law], evaluator.spreads, evaluator.tail
    (of_u, of_t), cuts = domain, spreads.cuts(kernel, 1)
    noise = spreads.of_law(law, tail)
    shear = meshes.shear(of_u, placement.total([(1, of_t), (1, noise)], 0, tail))
    of_t = meshes.off_diagonal(of_u, of_t, shear, tail)
    of_w = meshes.roomy(placement.total([(1, of_t), (1, noise)], 0, tail), tail)

    def on_cells(args: Sequence[Taylor]) -> Steps[Taylor]:
        yield
        return evaluator.evaluate(kernel, args).narrowed().settled()

    def models(u: Axis, w: Axis) -> Steps[tuple[Taylor, int]]:
        evaluator.budget.check(TABLE_WORK + u.size * w.size)
        return models_on([u, w], on_cells, evaluator.deep or not kernel.bounded, shear)

    u, t, w = map(meshes.pilot, (of_u, of_t, of_w))
    rough, _ = yield models(u, w)
    _, t = meshes.fitted([u, t], [of_u, of_t], _smoothed(rough, w, t, cdf)[0].centre, cells)
    u, w = meshes.fitted([u, w], [of_u, of_w], rough.centre, cells)
    w, t = _on_one_lattice(w, t)
    fine, exponent = yield models(u, w)
    tails = []
    if 0 < len(cuts) // 2 <= MOST_TESTS:
        gaps = cuts[: len(cuts) // 2 * 2].reshape(-1, 2)
        column = Taylor.axis(0, *(end[:, None] for end in u.cells()))
        cells_of_w, cells_of_t = (
            Taylor.axis(1, *w.cells()),
            Taylor.axis(1, t.edges[:-1], t.edges[1:]),
        )
        fine, heights = _without_jumps(
            fine,
            lambda *args: semiring.rescaled(run(on_cells(args)), exponent),
            column,
            sheared([column, cells_of_w], shear)[1],
            gaps,
        )
        size = (np.abs(fine.centre) + fine.reach + fine.hi).max(axis=1, keepdims=True)
        size += sum(np.abs(own.centre) + own.reach for own in heights)
        for (start, end), height in zip(gaps, heights, strict=True):
            evaluator.budget.check(u.size * t.size // 2)
            limit = taylor.linear([(-1.0, sheared([column, cells_of_t], shear)[1])], start)
            over = semiring.plain(laws.tail(evaluator, law, limit, upper=True)).settled()
            tails.append(taylor.multiply(height, over, -np.inf, np.inf))
            tails[-1].radius = tails[-1].radius + size * cdf.most_within(inflated(end - start))
    table, twist = _smoothed(fine, w, t, cdf, tails)
    return Grid([u, t], table, exponent, shear, twist)
