"""The rising function that takes a standard normal to a continuous law, tabulated and enclosed."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from hplp_solver.distributions import NORMAL
from hplp_solver.distributions.family import Family
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Var
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, down, outward, quiet, up
from hplp_solver.numerics.rounding import around, roundoff

KNOTS_PER_UNIT = 64  # A power of 2, so that knots are exact.
USUAL_REACH, MOST_REACH = 9, 37  # Beyond the latter, a normal tail underflows.
NUDGE = 1e-7  # Quantiles this far to either side are then checked to enclose the true one.
INTERPOLATION_ERROR = 1e-9  # In the normal's units. Cells that miss it use the quantile function.
FINER, MOST_KNOTS_PER_UNIT = 4, 1024  # Steep tails need smaller cells to meet it.
PIECES = 8  # A range is cut into this many, on each of which the function is all but straight.
LARGEST = 1e150


def transport_for(graph: Graph, variable: Var) -> Transport:
    key = Transport, variable.family, variable.args
    if key not in graph.memo:
        parameters = list(map(enclose, variable.args))
        graph.memo[key] = Transport(variable.family, parameters, enclose(variable))
    return graph.memo[key]


class Polygon(NamedTuple):
    """The function is within `sags` of the polygon through `values` at the knots."""

    first: int  # The first knot, times KNOTS_PER_UNIT.
    values: np.ndarray
    ranges: Interval  # At each knot.
    turns: np.ndarray  # By cell: how much the polygon's slope has varied, up to a constant.
    sags: np.ndarray  # By knot: their sum over the cells before it, up to a constant.


def _running(amounts: np.ndarray, middle: int) -> np.ndarray:
    """Sums that start in the middle, so that huge tails do not swamp the differences there."""
    return np.concatenate(
        [-np.cumsum(amounts[:middle][::-1])[::-1], [0], np.cumsum(amounts[middle:])]
    )


class Transport:
    def __init__(self, family: Family, parameters: list[Interval], support: Interval) -> None:
        self.family, self.support, self._enclosed = family, support, parameters
        self.parameters = [float(parameter.mid()) for parameter in parameters]
        self._tables: dict[int, Polygon] = {}
        self._density, self._misses = KNOTS_PER_UNIT, 0  # Of the cubics.

    def _quantiles(self, points: np.ndarray) -> np.ndarray:
        found = np.empty(points.shape)
        for side, upper in ((points <= 0, False), (~(points <= 0), True)):
            found[side] = self.family.quantile(ndtr(-np.abs(points[side])), upper, *self.parameters)
        return found

    def _slopes(self, points: Interval, values: Interval) -> Interval:
        bell = NORMAL.log_density_range(points, Interval.exact(0), Interval.exact(1))
        return outward.exp(bell - self.family.log_density_range(values, *self._enclosed))

    @quiet
    def slopes(self, points: np.ndarray) -> np.ndarray:
        step = 1 / KNOTS_PER_UNIT / 64
        return (self.values(points + step) - self.values(points - step)) / (2 * step)

    @cached_property
    def _cubics(self) -> np.ndarray:
        """Hermite's on each cell, as in Hoermann and Leydold's inversion; NaN where it is poor."""
        knots = np.arange(-USUAL_REACH * self._density, USUAL_REACH * self._density + 1)
        points = knots / self._density
        x = self._quantiles(points)
        steps = self._slopes(Interval.point(points), Interval.point(x)).lo / self._density
        rise, left, right = np.diff(x), steps[:-1], steps[1:]
        cubics = np.array([left + right - 2 * rise, 3 * rise - 2 * left - right, left, x[:-1]])
        error = np.polyval(cubics, 0.5) - self._quantiles(points[:-1] + 0.5 / self._density)
        poor = ~(np.abs(error) <= INTERPOLATION_ERROR * self._density * rise)
        poor[[0, -1]] = True  # Points beyond the table fall into these.
        cubics[-1, poor] = np.nan
        return cubics

    @quiet
    def values(self, points: np.ndarray) -> np.ndarray:
        places = (points + USUAL_REACH) * self._density
        cells = places.astype(np.intp)
        places -= cells
        found = self._cubics[0].take(cells, mode="clip")
        for coefficients in self._cubics[1:]:
            found *= places
            found += coefficients.take(cells, mode="clip")
        if (poor := np.isnan(found)).any():
            found[poor] = self._quantiles(points[poor])
            self._misses += int(poor.sum())
        # A finer table is made once the misses have cost as much as it will.
        knots = FINER * len(self._cubics.T)
        if self._misses > 2 * knots and self._density < MOST_KNOTS_PER_UNIT:
            self._density *= FINER
            del self._cubics
        return found

    def _checked(self, points: np.ndarray, sign: int) -> np.ndarray:
        """At each point a value that is proved to lie on this side of the function's."""
        guess = (up if sign > 0 else down)(self._quantiles(points + sign * NUDGE))
        x, tail = (
            Interval.point(np.nan_to_num(guess)),
            special.normal(Interval.point(-np.abs(points))),
        )
        upper = points > 0
        own = Interval.where(
            upper, self.family.sf(x, *self._enclosed), self.family.cdf(x, *self._enclosed)
        )
        proved = np.where(upper == (sign > 0), own.hi <= tail.lo, own.lo >= tail.hi)
        if sign > 0:
            return np.minimum.accumulate(np.where(proved, x.lo, self.support.hi)[::-1])[::-1]
        return np.maximum.accumulate(np.where(proved, x.lo, self.support.lo))

    def _table(self, reach: int) -> Polygon:
        if reach not in self._tables:
            knots = np.arange(-reach * KNOTS_PER_UNIT, reach * KNOTS_PER_UNIT + 1)
            points = knots / KNOTS_PER_UNIT
            ranges = Interval(self._checked(points, -1), self._checked(points, 1))
            kept = ranges.magnitude() < LARGEST
            if kept.sum() < 2:
                kept[:2] = True
            knots, points, ranges = knots[kept], points[kept], ranges[kept]
            values, errors = ranges.mid(), ranges.hi - ranges.lo
            cells = Interval(ranges.lo[:-1], ranges.hi[1:])
            slopes = self._slopes(Interval(points[:-1], points[1:]), cells)
            # A function whose slope varies by d over a width w is within d * w / 4 of its chord.
            smooth = (slopes.hi - slopes.lo) / (4 * KNOTS_PER_UNIT) + errors[:-1] + errors[1:]
            sags = np.fmin(smooth, cells.hi - cells.lo) + roundoff(cells.magnitude())
            middle = int(np.argmin(np.abs(knots[:-1])))
            turns = np.abs(np.diff(values, 2)) * KNOTS_PER_UNIT
            self._tables[reach] = Polygon(
                int(knots[0]), values, ranges, _running(turns, middle), _running(sags, middle)
            )
        return self._tables[reach]

    def pieces(self, points: Interval) -> tuple[np.ndarray, Interval, Interval]:
        """Cuts of each range, along a new first axis, and the function's range.

        The second result has values at the cuts whose polygons lie below and above the function.
        """
        table = self._table(
            USUAL_REACH if np.max(points.magnitude()) <= USUAL_REACH else MOST_REACH
        )
        last = len(table.values) - 1
        shares = np.linspace(0, 1, PIECES + 1)[:, None, None]
        cuts = np.minimum(points.lo + (points.hi - points.lo) * shares, points.hi)
        cuts[-1] = points.hi
        places = cuts * KNOTS_PER_UNIT
        cells = np.clip(np.floor(places) - table.first, 0, last - 1).astype(np.intp)
        left, right = table.values[cells], table.values[cells + 1]
        polygon = left + (right - left) * (places - (cells + table.first))
        turns = table.turns[cells]
        sags = table.sags[cells[1:] + 1], table.sags[cells[:-1]]
        errors = np.diff(turns, axis=0) * np.diff(cuts, axis=0) / 4 + sags[0] - sags[1]
        size = np.abs(turns).max(axis=0) * (points.hi - points.lo) + np.abs(sags).max(axis=(0, 1))
        errors = np.pad(errors + roundoff(size, last), ((1, 1), (0, 0), (0, 0)), "edge")
        under, over = places[0] < table.first, places[-1] > table.first + last
        errors = np.where(under | over, INF, np.maximum(errors[:-1], errors[1:]))
        image = Interval(
            np.where(under, self.support.lo, table.ranges.lo[cells[0]]),
            np.where(over, self.support.hi, table.ranges.hi[cells[-1] + 1]),
        )
        heights = around(polygon, errors)
        return cuts, heights, image.meet(Interval(heights.lo.min(axis=0), heights.hi.max(axis=0)))
