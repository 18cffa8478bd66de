"""Sums over many rows of data, with their rounding enclosed."""

from __future__ import annotations

from typing import Any

import numpy as np

from hplp_solver.numerics.interval import INF, TINY, Interval, quiet
from hplp_solver.numerics.rounding import around, centred, inflated, roundoff
from hplp_solver.numerics.taylor import Taylor

ELEMENTS_AT_ONCE = 1 << 15  # Few enough to stay in cache.


def weighted_sum(counts: np.ndarray, x: Taylor) -> Taylor:
    """Over the first axis, for positive counts that may be off by their own rounding."""
    shape, slack = (len(counts), *np.shape(x.lo)[1:]), roundoff(1.0, len(counts))

    def total(part: Any) -> Any:
        return np.einsum("i,i...->...", counts, np.broadcast_to(part, shape))

    radius = total(x.radius + slack * (np.abs(x.centre) + x.reach)) * (1 + slack) + TINY
    lo = np.fmax(total(x.lo - slack * np.abs(x.lo)) - TINY, -INF)
    hi = np.fmin(total(x.hi + slack * np.abs(x.hi)) + TINY, INF)
    if np.any((lo < 0) & (hi > 0)):  # Its sign may be all that a quotient has.
        lo = np.where(np.min(x.lo, axis=0) >= 0, np.fmax(lo, 0.0), lo)
    slopes = {axis: total(slope) for axis, slope in x.slopes.items()}
    return Taylor(total(x.centre), slopes, radius, lo, hi).narrowed()


@quiet
def log_sum_exp(offsets: Interval, slopes: Interval, points: Any) -> tuple[Interval, Interval]:
    """log(sum(exp(offsets + slopes * point))) and its derivative, for finite rows and slopes <= 0.

    Boxes share most of their ends, so each distinct point is worked out once.
    """
    (offset, offset_error), (slope, slope_error) = centred(offsets), centred(slopes)
    distinct, places = np.unique(points, return_inverse=True)
    value, mean = np.empty((2, len(distinct)))
    step = max(ELEMENTS_AT_ONCE // len(slope), 1)
    for start in range(0, len(distinct), step):
        block = slice(start, start + step)
        powers = np.multiply.outer(distinct[block], slope)
        powers += offset
        top = powers.max(axis=1)
        powers -= top[:, None]
        total = np.exp(powers, out=powers).sum(axis=1)
        value[block], mean[block] = top + np.log(total), np.einsum("ij,j->i", powers, slope) / total
    size = np.abs(distinct) * np.abs(slope).max() + np.abs(offset).max()
    error = offset_error.max() + np.abs(distinct) * slope_error.max()  # Of each exponent.
    error += roundoff(size) + roundoff(1.0, len(slope))
    logs = around(value, error + roundoff(np.abs(value)))
    derivative = around(
        mean, np.abs(mean) * np.expm1(3 * error) + slope_error.max() + TINY * len(slope)
    )
    places = places.reshape(np.shape(points))
    return logs[places], derivative.clip(slopes.lo.min(), 0.0)[places]


def remainder_as_axis(x: Taylor, number: int) -> Taylor:
    """Such axes are numbered below 0. Each must stand for one remainder alone."""
    known = np.isfinite(x.radius)
    slopes = x.slopes | {-1 - number: np.where(known, x.radius, 0.0)}
    return Taylor(x.centre, slopes, np.where(known, 0.0, x.radius), x.lo, x.hi)


def without_remainder_axes(x: Taylor) -> Taylor:
    radius = sum((np.abs(slope) for axis, slope in x.slopes.items() if axis < 0), x.radius)
    slopes = {axis: slope for axis, slope in x.slopes.items() if axis >= 0}
    return (
        x
        if len(slopes) == len(x.slopes)
        else Taylor(x.centre, slopes, inflated(radius), x.lo, x.hi)
    )
