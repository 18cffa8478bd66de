"""Sums and products of non-negative Taylor models, with exponents where doubles would run out.

An upper end of exactly 0 is kept, since it is what cancels an unbounded weight.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import TINY, VAST, Interval, outward
from hplp_solver.numerics.rounding import inflated, roundoff, widened
from hplp_solver.numerics.taylor import ROUNDING, Array, Taylor

LOG_TWO = outward.log(Interval.point(2.0))
LEAST_EXPONENT = -(2**50)
MOST_SHIFT = 4000  # It takes any double to 0 or infinity.
LOG_OF_NOTHING = -1e200  # Finite, so that sums with an unbounded log are not NaN.
ZERO, ONE = Taylor.flat(0.0, 0.0), Taylor.flat(1.0, 1.0)


def below(x: Array) -> Array:
    return np.fmax(x * (1 - ROUNDING) - TINY, 0.0)


def above(x: Array, positive: Array) -> Array:
    return np.where(positive, x * (1 + ROUNDING) + TINY, 0.0)


def exponent_of(x: Taylor) -> Array:
    return np.where(x.hi > 0, 0 if x.exponent is None else x.exponent, LEAST_EXPONENT)


def rescaled(x: Taylor, exponent: Array) -> Taylor:
    """The same value, written with another exponent."""
    shift = np.clip(exponent_of(x) - exponent, -MOST_SHIFT, MOST_SHIFT).astype(np.int32)
    shift = np.where(x.hi > 0, shift, 0)
    slopes = {axis: np.ldexp(slope, shift) for axis, slope in x.slopes.items()}
    lo, hi = np.minimum(below(np.ldexp(x.lo, shift)), VAST), above(np.ldexp(x.hi, shift), x.hi > 0)
    return Taylor(
        np.ldexp(x.centre, shift), slopes, np.ldexp(x.radius, shift) + TINY, lo, hi, exponent
    )


def plain(x: Taylor) -> Taylor:
    """Without an exponent, for a value that is known to be a probability."""
    if x.exponent is None:
        return x
    x = rescaled(x, 0)
    x.exponent = None
    return x


def normalised(x: Taylor) -> Taylor:
    """With an exponent that brings the upper end near 1."""
    return rescaled(x, exponent_of(x) + np.frexp(np.where(np.isfinite(x.hi), x.hi, x.lo))[1])


def aligned(terms: Sequence[Taylor]) -> Sequence[Taylor]:
    if all(term.exponent is None for term in terms):
        return terms
    exponent = exponent_of(terms[0])
    for term in terms[1:]:
        exponent = np.maximum(exponent, exponent_of(term))
    return [rescaled(term, exponent) for term in terms]


def times(a: Taylor, b: Taylor, deep: bool = False) -> Taylor:
    hi = above(a.hi * b.hi, np.minimum(a.hi, b.hi) > 0)
    result = taylor.multiply(a, b, below(a.lo * b.lo), hi)
    if a.exponent is None and b.exponent is None and not deep:
        return result
    result.exponent = np.maximum(exponent_of(a) + exponent_of(b), LEAST_EXPONENT)
    return normalised(result)


def plus(a: Taylor, b: Taylor) -> Taylor:
    a, b = aligned([a, b])
    size = np.abs(a.centre) + np.abs(b.centre) + a.reach + b.reach
    slopes = a.slopes | {i: s + a.slopes[i] if i in a.slopes else s for i, s in b.slopes.items()}
    radius, hi = inflated(a.radius + b.radius) + ROUNDING * size, (a.hi + b.hi) * (1 + ROUNDING)
    return Taylor(a.centre + b.centre, slopes, radius, below(a.lo + b.lo), hi, a.exponent)


def summed(parts: Taylor) -> Taylor:
    """Over the first array axis."""
    if parts.exponent is not None:
        parts = rescaled(parts, exponent_of(parts).max(axis=0))
    radius = parts.radius + roundoff(np.abs(parts.centre) + parts.reach, len(parts.lo))
    slopes = {axis: slope.sum(axis=0) for axis, slope in parts.slopes.items()}
    ends = widened(parts.range.map(lambda end: end.sum(axis=0)), len(parts.lo))
    centre, radius = parts.centre.sum(axis=0), inflated(radius.sum(axis=0))
    return Taylor(centre, slopes, radius, ends.lo, ends.hi, parts.exponent)


def stacked(rows: Sequence[Taylor], shape: tuple[int, ...]) -> Taylor:
    """Along a new first array axis."""

    def stack(fields: Iterable[Array]) -> Array:
        return np.stack([np.broadcast_to(field, shape) for field in fields])

    axes = sorted({axis for row in rows for axis in row.slopes})
    slopes = {axis: stack(row.slopes.get(axis, 0.0) for row in rows) for axis in axes}
    fields = zip(*((row.centre, row.radius, row.lo, row.hi) for row in rows), strict=True)
    centre, radius, lo, hi = map(stack, fields)
    scaled = any(row.exponent is not None for row in rows)
    return Taylor(centre, slopes, radius, lo, hi, stack(map(exponent_of, rows)) if scaled else None)


def minus(a: Taylor, b: Taylor) -> Taylor:
    """max(a - b, 0)."""
    a, b = aligned([a, b])
    result = taylor.maximum(taylor.linear([(1.0, a), (-1.0, b)]), ZERO)
    result.exponent = a.exponent
    return result


def complement(chance: Taylor) -> Taylor:
    chance = plain(chance)
    slopes = {axis: -slope for axis, slope in chance.slopes.items()}
    centre = 1 - chance.centre
    radius = inflated(chance.radius) + ROUNDING * np.abs(centre)
    return Taylor(centre, slopes, radius, below(1 - chance.hi), (1 - chance.lo) * (1 + ROUNDING))


def mix(chance: Taylor, yes: Taylor, no: Taylor) -> Taylor:
    """chance * yes + (1 - chance) * no. An error in `chance` counts only as far as they differ."""
    if chance.exponent is not None or yes.exponent is not None or no.exponent is not None:
        return plus(times(chance, yes), times(complement(chance), no))
    p, q, lead = chance.centre, 1 - chance.centre, yes.centre - no.centre
    slopes = taylor.combine_slopes([(lead, chance), (p, yes), (q, no)])
    swing = yes.radius + no.radius
    for axis in yes.slopes | no.slopes:
        swing = swing + np.abs(yes.slopes.get(axis, 0.0) - no.slopes.get(axis, 0.0))
    size_p, size_q = np.abs(p), np.abs(q)
    radius = np.abs(lead) * chance.radius + size_p * yes.radius + size_q * no.radius
    size = (size_p + chance.reach) * (np.abs(yes.centre) + yes.reach)
    size = size + (size_q + chance.reach) * (np.abs(no.centre) + no.reach)
    radius = inflated(radius + chance.reach * swing) + (ROUNDING * size + TINY)
    most = np.minimum(chance.hi, 1.0)
    low: Array = np.where(yes.lo > no.lo, chance.lo, most)
    high: Array = np.where(yes.hi > no.hi, most, chance.lo)
    lo = below(low * yes.lo + (1 - low) * no.lo)
    possible = ((high > 0) & (yes.hi > 0)) | ((high < 1) & (no.hi > 0))
    hi = np.fmin(above(high * yes.hi + (1 - high) * no.hi, possible), np.maximum(yes.hi, no.hi))
    return Taylor(p * yes.centre + q * no.centre, slopes, radius, lo, hi)


def meet(main: Taylor, other: Taylor) -> Taylor:
    main, other = aligned([main, other])
    best = taylor.choose(main.radius <= other.radius, main, other)
    lo, hi = np.maximum(main.lo, other.lo), np.minimum(main.hi, other.hi)
    return Taylor(best.centre, best.slopes, best.radius, lo, hi, main.exponent)


def exponent_near(log: Interval) -> Array:
    """An exponent that brings exp(log) near 1."""
    size = np.where(np.isfinite(log.hi), log.hi, np.where(np.isfinite(log.lo), log.lo, 0.0))
    return np.clip(size / LOG_TWO.lo, LEAST_EXPONENT, -LEAST_EXPONENT).astype(np.int64)


def log_scale(exponent: Array) -> Interval:
    return Interval.point(np.asarray(exponent, float)) * LOG_TWO


def exp(log: Taylor) -> Taylor:
    exponent = exponent_near(log.range)
    scale = log_scale(exponent)
    x = taylor.linear([(1.0, log), (-1.0, Taylor.over(scale))])
    at_lo, at_hi = outward.exp(Interval.point(x.lo)), outward.exp(Interval.point(x.hi))
    image = Interval(np.minimum(at_lo.lo, VAST), np.where(log.hi > -np.inf, at_hi.hi, 0.0))
    result = taylor.chord(x, at_lo, at_hi, Interval(at_lo.lo, at_hi.hi), 1, image)
    result.exponent = exponent
    return result


def log(x: Taylor) -> Taylor:
    at_lo, at_hi = outward.log(Interval.point(x.lo)), outward.log(Interval.point(x.hi))
    image = Interval(
        np.where(x.lo > 0, at_lo.lo, -np.inf), np.where(x.hi > 0, at_hi.hi, LOG_OF_NOTHING)
    )
    result = taylor.chord(x, at_lo, at_hi, 1 / x.range, -1, image)
    if x.exponent is None:
        return result
    scale = log_scale(x.exponent)
    return taylor.linear([(1.0, result), (1.0, Taylor.over(scale))])
