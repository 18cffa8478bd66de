"""Taylor models of the parts of likelihoods that are functions of several arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from hplp_solver.distributions import BETA, GAMMA
from hplp_solver.distributions.family import Family
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.record import on_intervals
from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward
from hplp_solver.numerics.rounding import around, centred
from hplp_solver.numerics.taylor import Array, Taylor


def _plane(
    value: Taylor, terms: Sequence[tuple[Interval, Taylor, Array]], image: Interval
) -> Taylor:
    """value + the sum of slope * (x - point), which is also known to lie in `image`."""
    parts = [(1.0, value)]
    for slope, x, point in terms:
        step = taylor.linear([(1.0, x)], -point)
        parts.append((1.0, taylor.multiply(Taylor.over(slope), step, -INF, INF)))
    total = taylor.linear(parts)
    return total.within(image).narrowed().settled()


def concave(operator: Operator, args: Sequence[Taylor]) -> Taylor:
    """It lies under its tangent plane, and is furthest under it at a corner."""
    assert operator.partials
    points = [x.range.mid() for x in args]
    centre = on_intervals(operator, *points)
    slopes = operator.partials(on_intervals, centre, *map(Interval.point, points))
    middles = [Interval.point(slope.mid()) for slope in slopes]
    above = centre
    for slope, middle, x, point in zip(slopes, middles, args, points, strict=True):
        above += (slope - middle) * (x.range - point)
    rises = [
        [(end, middle * (Interval.point(end) - point)) for end in (x.lo, x.hi)]
        for middle, x, point in zip(middles, args, points, strict=True)
    ]
    corners = [(on_intervals(operator, *(end for end, _ in own)), own) for own in product(*rises)]
    below = reduce(np.minimum, ((value - sum(r for _, r in own)).lo for value, own in corners))
    finite = reduce(np.logical_and, (np.isfinite(x.hi - x.lo) for x in args))
    value = Interval(np.where(finite, below, -INF), np.where(finite, above.hi, INF))
    image = on_intervals(operator, *(x.range for x in args))
    return _plane(Taylor.over(value), list(zip(middles, args, points, strict=True)), image)


def log_rising(operator: Operator, start: Taylor, steps: Taylor) -> Taylor:
    """By its chord in the start."""
    assert operator.partials
    span = start.range.clip(0.0, INF)
    ends = Interval.point(span.lo), Interval.point(span.hi)
    first, last = (on_intervals(operator, end, steps.range) for end in ends)
    steep, gentle = (operator.partials(on_intervals, None, end, steps.range)[0] for end in ends)
    slope = Interval(np.maximum(gentle.lo, 0.0), steep.hi)
    x = start.within(span)
    return taylor.chord(x, first, last, slope, -1, Interval(first.lo, last.hi))


def _convex(function: Callable[..., Interval], args: Sequence[Taylor]) -> Taylor:
    """A convex function of positive arguments, from its values at the corners and the centre.

    Less any plane, it is highest at a corner. And as the centre lies halfway between each point and
    its mirror image, no point is further below the centre than that corner is above it.
    """
    varying = [i for i, x in enumerate(args) if x.slopes]
    centres, radii = zip(*(centred(args[i].range) for i in varying), strict=True)
    sides = list(map(around, centres, radii))

    def at(point: Sequence[Array]) -> Interval:
        given = dict(zip(varying, map(Interval.point, point), strict=True))
        return function(*(given.get(i, x.range) for i, x in enumerate(args)))

    corners = list(product(*((side.lo, side.hi) for side in sides)))
    values, terms = list(map(at, corners)), []
    for place, (i, centre, side) in enumerate(zip(varying, centres, sides, strict=True)):
        ends = [corner[place] for corner in corners]
        rise = sum(y.hi if end is side.hi else -y.hi for y, end in zip(values, ends, strict=True))
        slope = Interval.point(np.nan_to_num(2 * rise / len(ends) / (side.hi - side.lo)))
        values = [
            y - slope * (Interval.point(end) - centre) for y, end in zip(values, ends, strict=True)
        ]
        terms.append((slope, args[i], centre))
    top = reduce(np.maximum, (y.hi for y in values))
    usable = reduce(np.logical_and, ((side.lo > 0) & (side.hi < INF) for side in sides))
    value = Interval((2 * at(centres) - top).lo, top)
    return _plane(Taylor.over(Interval.where(usable, value, WHOLE_LINE)), terms, WHOLE_LINE)


def _log_beta(a: Interval, b: Interval) -> Interval:
    return outward.lgamma(a) + outward.lgamma(b) - outward.lgamma(a + b)


def log_tail(family: Family, upper: bool, x: Taylor, *parameters: Taylor) -> Taylor:
    """Of a continuous law, by the mean value theorem in x, and by convexity in the shapes."""
    tail = family.log_sf if upper else family.log_cdf
    ranges = [parameter.range for parameter in parameters]
    image, middle = tail(x.range, *ranges), x.range.mid()
    there = partial(tail, Interval.point(middle))
    if family is GAMMA and parameters[0].slopes:
        # The second derivative is what a cut takes off the variance of log X, which is log-concave.
        value = -_convex(lambda shape: -there(shape, ranges[1]), parameters[:1])
    elif family is BETA and any(parameter.slopes for parameter in parameters):
        # The tail is a ratio of two integrals, and the log of each is convex by Hoelder.
        part = _convex(lambda a, b: there(a, b) + _log_beta(a, b), parameters)
        value = taylor.linear([(1.0, part), (-1.0, _convex(_log_beta, parameters))])
    else:
        value = Taylor.over(there(*ranges))
    hazard = outward.exp(family.log_density_range(x.range, *ranges) - image)
    return _plane(value, [(-hazard if upper else hazard, x, middle)], image)
