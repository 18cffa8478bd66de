"""First-order Taylor models over arrays of cells, with their rounding enclosed.

On a cell whose axes are scaled to u[i] in [-1, 1], a model says that the value lies within
`radius` of `centre + sum(slopes[i] * u[i])`, and also within [lo, hi]. The radius shrinks with
the square of the cell's width. The range covers jumps and infinite cells, where the radius is
infinite or NaN; both mean "unknown". Callers silence NumPy's floating-point warnings.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from hplp_solver.numerics.interval import EPS, TINY, Interval
from hplp_solver.numerics.rounding import inflated, roundoff

Array = Any  # An ndarray or a NumPy scalar; everything here broadcasts.
ROUNDING = 8 * EPS  # Covers the few operations behind a centre or slope, relative to their terms.
NOISE, LEAST_RADIUS = 16 * ROUNDING, 1e-290  # A radius this small is no reason to drop the slopes.


class Taylor:
    __slots__ = ("_reach", "centre", "exponent", "hi", "lo", "radius", "slopes")

    def __init__(
        self,
        centre: Array,
        slopes: dict[int, Array],
        radius: Array,
        lo: Array,
        hi: Array,
        exponent: Array | None = None,  # Everything is multiplied by 2 ** exponent.
    ) -> None:
        self.centre, self.slopes, self.radius = centre, slopes, radius
        self.lo, self.hi, self.exponent = lo, hi, exponent
        self._reach: Array | None = None

    @staticmethod
    def flat(lo: Array, hi: Array, exponent: Array | None = None) -> Taylor:
        """Only the range is known."""
        lo, hi = np.asarray(lo, float), np.asarray(hi, float)
        centre = 0.5 * lo + 0.5 * hi
        centre = np.where(np.isfinite(centre), centre, 0.0)
        radius = inflated(np.maximum(hi - centre, centre - lo))
        return Taylor(centre, {}, radius, lo, hi, exponent)

    @staticmethod
    def over(image: Interval, exponent: Array | None = None) -> Taylor:
        return Taylor.flat(image.lo, image.hi, exponent)

    @staticmethod
    def axis(index: int, lo: Array, hi: Array) -> Taylor:
        """The coordinate itself, on cells [lo, hi]."""
        finite = np.isfinite(hi - lo)
        centre = np.where(finite, 0.5 * lo + 0.5 * hi, 0.0)
        slope = np.where(finite, 0.5 * (hi - lo), 0.0)
        radius = np.where(finite, 2 * EPS * (np.abs(centre) + slope) + TINY, np.inf)
        return Taylor(centre, {index: slope}, radius, lo, hi)

    @property
    def reach(self) -> Array:
        """How far the value can be from the centre."""
        if self._reach is None:
            total = self.radius
            for slope in self.slopes.values():
                total = total + np.abs(slope)
            self._reach = inflated(total)
        return self._reach

    @property
    def range(self) -> Interval:
        return Interval(self.lo, self.hi)

    def map(self, function: Any) -> Taylor:
        """Reshapes or indexes every array alike."""
        exponent = None if self.exponent is None else function(self.exponent)
        slopes = {axis: function(slope) for axis, slope in self.slopes.items()}
        centre, radius, lo, hi = map(function, (self.centre, self.radius, self.lo, self.hi))
        return Taylor(centre, slopes, radius, lo, hi, exponent)

    def within(self, image: Interval) -> Taylor:
        """With this range in place of its own."""
        return Taylor(self.centre, self.slopes, self.radius, image.lo, image.hi, self.exponent)

    def narrowed(self) -> Taylor:
        """With its range cut down to what the model allows."""
        reach = self.reach + EPS * np.abs(self.centre)
        self.lo = np.fmax(self.lo, self.centre - reach)
        self.hi = np.fmin(self.hi, self.centre + reach)
        return self

    def settled(self) -> Taylor:
        """With the model replaced by the range wherever that says more."""
        noise = NOISE * np.abs(self.centre) + LEAST_RADIUS
        good = self.radius <= 0.5 * (self.hi - self.lo) + noise
        good = good & np.isfinite(self.reach + self.centre)
        return (
            self if good.all() else choose(good, self, Taylor.flat(self.lo, self.hi, self.exponent))
        )

    def __neg__(self) -> Taylor:
        slopes = {axis: -slope for axis, slope in self.slopes.items()}
        return Taylor(-self.centre, slopes, self.radius, -self.hi, -self.lo, self.exponent)


def choose(where: Array, yes: Taylor, no: Taylor) -> Taylor:
    if where.all():
        return yes
    if not where.any():
        return no
    exponent = None
    if yes.exponent is not None or no.exponent is not None:
        exponent = np.where(where, *(0 if x.exponent is None else x.exponent for x in (yes, no)))
    slopes = {
        axis: np.where(where, yes.slopes.get(axis, 0.0), no.slopes.get(axis, 0.0))
        for axis in yes.slopes | no.slopes
    }
    return Taylor(
        np.where(where, yes.centre, no.centre),
        slopes,
        np.where(where, yes.radius, no.radius),
        np.where(where, yes.lo, no.lo),
        np.where(where, yes.hi, no.hi),
        exponent,
    )


def combine_slopes(terms: Sequence[tuple[Array, Taylor]]) -> dict[int, Array]:
    slopes: dict[int, Array] = {}
    for weight, term in terms:
        for axis, slope in term.slopes.items():
            slopes[axis] = slopes[axis] + weight * slope if axis in slopes else weight * slope
    return slopes


def linear(terms: Sequence[tuple[Array, Taylor]], offset: Array = 0.0) -> Taylor:
    """offset + sum(weight * term), where each constant may be off by its own rounding.

    An array of weights has one sign.
    """
    rounding = (len(terms) + 4) * EPS
    centre = lo = hi = offset
    radius: Array = TINY
    size = lo_size = hi_size = abs(offset)
    rising = [(weight if type(weight) is float else np.min(weight)) > 0 for weight, _ in terms]
    for (weight, term), rises in zip(terms, rising, strict=True):
        low, high = (term.lo, term.hi) if rises else (term.hi, term.lo)
        low, high, middle = weight * low, weight * high, weight * term.centre
        centre, lo, hi = centre + middle, lo + low, hi + high
        lo_size, hi_size = lo_size + np.abs(low), hi_size + np.abs(high)
        radius = radius + abs(weight) * term.radius
        size = size + np.abs(middle) + abs(weight) * term.reach
    lo = np.fmax(lo - (rounding * lo_size + TINY), -np.inf)  # fmax turns inf - inf into -inf.
    hi = np.fmin(hi + (rounding * hi_size + TINY), np.inf)
    if np.fmin.reduce(lo_size, None, initial=1.0) < 2 * TINY:  # A quotient may need its sign.
        lows = (x.lo if up else -x.hi for (_, x), up in zip(terms, rising, strict=True))
        lo = np.where(reduce(np.minimum, lows, offset) >= 0, np.fmax(lo, 0.0), lo)
    result = Taylor(centre, combine_slopes(terms), inflated(radius) + rounding * size, lo, hi)
    return result.narrowed() if len(terms) > 1 else result


def multiply(a: Taylor, b: Taylor, lo: Array, hi: Array) -> Taylor:
    """The product, given its range."""
    size_a, size_b = np.abs(a.centre), np.abs(b.centre)
    radius = inflated(size_a * b.radius + size_b * a.radius + a.reach * b.reach)
    radius = radius + (ROUNDING * (size_a + a.reach) * (size_b + b.reach) + TINY)
    slopes = combine_slopes([(b.centre, a), (a.centre, b)])
    return Taylor(a.centre * b.centre, slopes, radius, lo, hi)


def chord(
    x: Taylor, at_lo: Interval, at_hi: Interval, slope: Interval, bend: Array, image: Interval
) -> Taylor:
    """f(x), from f at both ends of x's range and f' over it. `bend` is f'' 's sign, or 0.

    A function whose slope varies by d over a width w stays within d * w / 4 of its chord, and on
    one side only if it is convex or concave.
    """
    width = x.hi - x.lo
    mean = np.fmin(np.fmax((at_hi.lo - at_lo.lo) / width, slope.lo), slope.hi)
    rise = mean * width
    sag = inflated(0.25) * width * (slope.hi - slope.lo)
    top = np.maximum(at_lo.hi, at_hi.hi - rise) + sag * (bend <= 0)
    bottom = np.minimum(at_lo.lo, at_hi.lo - rise) - sag * (bend >= 0)
    steepness = np.abs(mean)
    size = steepness * (np.abs(x.centre) + x.reach + np.abs(x.lo) + width)
    size = size + np.abs(top) + np.abs(bottom)
    radius = inflated(0.5 * (top - bottom) + steepness * x.radius) + (ROUNDING * size + TINY)
    centre = 0.5 * (top + bottom) + mean * (x.centre - x.lo)
    slopes = {axis: mean * own for axis, own in x.slopes.items()}
    return Taylor(centre, slopes, radius, image.lo, image.hi).settled()


def maximum(a: Taylor, b: Taylor) -> Taylor:
    lead = linear([(1.0, a), (-1.0, b)])
    a_wins, b_wins = (lead.lo >= 0) | (a.lo >= b.hi), (lead.hi <= 0) | (b.lo >= a.hi)
    result = choose(a_wins, a, b)
    if not (a_wins | b_wins).all():
        ends = Interval.point(np.maximum(lead.lo, 0.0)), Interval.point(np.maximum(lead.hi, 0.0))
        excess = chord(lead, *ends, Interval(0.0, 1.0), 1, Interval(ends[0].lo, ends[1].hi))
        result = choose(a_wins | b_wins, result, linear([(1.0, b), (1.0, excess)]))
    lo, hi = np.maximum(a.lo, b.lo), np.maximum(a.hi, b.hi)
    return Taylor(result.centre, result.slopes, result.radius, lo, hi)


def averaged(value: Taylor, drifts: dict[int, Interval]) -> Taylor:
    """The mean over some axes of each cell, whose own means lie in `drifts`."""
    centre = value.centre
    radius = value.radius + roundoff(np.abs(centre) + value.reach, 2 * len(drifts))
    for axis, drift in drifts.items():
        if (slope := value.slopes.get(axis)) is not None:
            centre = centre + slope * (0.5 * (drift.lo + drift.hi))
            radius = radius + np.abs(slope) * (0.5 * (drift.hi - drift.lo))
    slopes = {axis: slope for axis, slope in value.slopes.items() if axis not in drifts}
    mean = Taylor(centre, slopes, inflated(radius), value.lo, value.hi, value.exponent)
    return mean.narrowed().settled()
