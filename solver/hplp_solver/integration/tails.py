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
from hplp_solver.numerics.taylor import Array, Taylor

LEAST_STEP = 1e-5  # Of a secant, relative to the shape. Shorter ones are mostly rounding.


def _plane(
    value: Interval, terms: Sequence[tuple[Interval, Taylor, Array]], image: Interval
) -> Taylor:
    """value + the sum of slope * (x - point), which is also known to lie in `image`."""
    parts = [(1.0, Taylor.flat(value.lo, value.hi))]
    for slope, x, point in terms:
        step = taylor.linear([(1.0, x)], -point)
        parts.append((1.0, taylor.multiply(Taylor.flat(slope.lo, slope.hi), step, -INF, INF)))
    total = taylor.linear(parts)
    return Taylor(total.centre, total.slopes, total.radius, image.lo, image.hi).narrowed().settled()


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
    return _plane(value, list(zip(middles, args, points, strict=True)), image)


def log_rising(operator: Operator, start: Taylor, steps: Taylor) -> Taylor:
    """By its chord in the start."""
    assert operator.partials
    span = start.range.clip(0.0, INF)
    ends = Interval.point(span.lo), Interval.point(span.hi)
    first, last = (on_intervals(operator, end, steps.range) for end in ends)
    steep, gentle = (operator.partials(on_intervals, None, end, steps.range)[0] for end in ends)
    slope = Interval(np.maximum(gentle.lo, 0.0), steep.hi)
    x = Taylor(start.centre, start.slopes, start.radius, span.lo, span.hi)
    return taylor.chord(x, first, last, slope, -1, Interval(first.lo, last.hi))


def log_tail(family: Family, upper: bool, x: Taylor, *parameters: Taylor) -> Taylor:
    """Of a continuous law, by the mean value theorem in x, and in a gamma or beta shape."""
    tail = family.log_sf if upper else family.log_cdf
    ranges = [parameter.range for parameter in parameters]
    image = tail(x.range, *ranges)
    hazard = outward.exp(family.log_density_range(x.range, *ranges) - image)
    terms = [(-hazard if upper else hazard, x, x.range.mid())]
    if family is GAMMA and parameters[0].slopes:
        terms.append((_gamma_slope(tail, x.range, *ranges), parameters[0], ranges[0].mid()))
    if family is BETA and any(parameter.slopes for parameter in parameters):
        mirror = family.log_cdf if upper else family.log_sf  # 1 - X has the shapes swapped.
        slopes = (
            _beta_slope(tail, x.range, *ranges),
            _beta_slope(mirror, 1 - x.range, *ranges[::-1]),
        )
        terms += [
            (slope, own, own.range.mid()) for slope, own in zip(slopes, parameters, strict=True)
        ]
    points = [Interval.point(point) for _, _, point in terms]
    return _plane(tail(*points, *ranges[len(terms) - 1 :]), terms, image)


def _secants(
    low: Callable[[Array], Interval], high: Callable[[Array], Interval], shape: Interval
) -> tuple[Interval, Interval]:
    """The slopes of `low` just below a range of shapes, and of `high` just above it."""
    step = np.maximum((shape.hi - shape.lo) / 8, LEAST_STEP * shape.hi)
    below, above = np.maximum(shape.lo - step, shape.lo / 2), shape.hi + step
    left, right = (
        (function(last) - function(first)) / (Interval.point(last) - first)
        for function, first, last in ((low, below, shape.lo), (high, shape.hi, above))
    )
    return left, right


def _gamma_slope(
    tail: Callable[..., Interval], x: Interval, shape: Interval, scale: Interval
) -> Interval:
    """The derivative in the shape is E[log X | the tail] - digamma(shape), which rises with x.

    It falls with the shape: log X has a log-concave density, so a cut lowers its variance.
    """

    def at(z: Array, own: Array) -> Interval:
        return tail(*map(Interval.point, (z, own, 1.0)))

    z = x / scale
    most, least = _secants(partial(at, z.hi), partial(at, z.lo), shape)
    usable = (z.lo > 0) & (shape.lo > 0) & np.isfinite(z.hi + shape.hi)
    return Interval.where(usable, Interval(least.lo, most.hi), WHOLE_LINE)


def _beta_slope(tail: Callable[..., Interval], x: Interval, a: Interval, b: Interval) -> Interval:
    """The derivative in a is E[log X | the tail] - E[log X]. Both rise with a and fall with b.

    The first also rises with x, and is the derivative of the tail before it is normalised.
    """

    def unnormalised(end: Array, second: Array, first: Array) -> Interval:
        end, first, second = map(Interval.point, (end, first, second))
        return tail(end, first, second) + outward.lgamma(first) - outward.lgamma(first + second)

    def mean_log(first: Array, second: Array) -> Interval:
        return outward.digamma(first) - outward.digamma(Interval.point(first) + second)

    least, most = _secants(partial(unnormalised, x.lo, b.hi), partial(unnormalised, x.hi, b.lo), a)
    slope = Interval(least.lo, most.hi) - Interval(mean_log(a.lo, b.hi).lo, mean_log(a.hi, b.lo).hi)
    usable = (x.lo > 0) & (x.hi < 1) & (a.lo > 0) & (b.lo > 0) & np.isfinite(a.hi + b.hi)
    return Interval.where(usable, slope, WHOLE_LINE)
