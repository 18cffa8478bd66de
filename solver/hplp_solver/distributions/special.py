"""Enclosures of the normal, gamma and beta integrals, from SciPy's values and empirical pads.

Each pad is at least 8 times the worst error measured against mpmath over its range of shapes.
Outside that range, and below the smallest double, the proved bounds of `series` take over.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.distributions import series
from hplp_solver.interval import EPS, INF, TINY, Interval, outward, quiet


class Pad(NamedTuple):
    ulps: Callable[..., Any]  # The relative error in units of EPS, given the value and arguments.
    floor: float  # The absolute error, which covers underflow inside the function.
    shapes: tuple[float, float] = (0, INF)  # The tested range.


def _depth(value: Any) -> Any:
    """How far into a tail a probability is; errors in its exponent grow with this."""
    return -np.log(np.maximum(value, TINY))


PADS = {
    "ndtr": Pad(lambda value, z: 24 + 12 * np.square(np.clip(z, -40, 0)), TINY),
    "log_ndtr": Pad(lambda value, z: 32 + 12 * np.square(np.clip(z, 0, 40)), TINY),
    "gammainc": Pad(lambda value, a, x: 4e6, 1e-300, (1e-10, 1e5)),
    "betainc": Pad(lambda value, a, b: 4e6, 1e-240, (1e-10, 1e5)),
}


def _padded(name: str, value: Any, *arguments: Any) -> Interval:
    pad = PADS[name]
    error = np.abs(value) * (EPS * pad.ulps(value, *arguments)) + pad.floor
    return Interval(value - error, value + error)


def _tested(name: str, shape: Any) -> Any:
    least, greatest = PADS[name].shapes
    return (shape >= least) & (shape <= greatest)


def _exactly(value: Interval, zero: Any, one: Any, log: bool) -> Interval:
    """A probability or its log, set to 0 and 1 where it is known to be so."""
    least, greatest = (-INF, 0.0) if log else (0.0, 1.0)
    if np.any(zero | one):
        value = Interval.where(zero, least, Interval.where(one, greatest, value))
    return value.clip(least, greatest)


@quiet
def normal(z: Interval) -> Interval:
    """P(Z <= z) for a standard normal Z."""
    from scipy.special import ndtr

    result = _padded("ndtr", ndtr(z.lo), z.lo)
    if z.lo is not z.hi:
        # The log of the integral has slope below 1 + max(-z, 0), which saves a second call.
        growth = np.asarray((z.hi - z.lo) * (1 + np.maximum(-z.lo, 0)))
        hi = np.asarray(result.hi * (1 + 1.001 * growth))
        wide = ~(growth < 1e-11)
        if wide.any():
            end = np.broadcast_to(z.hi, wide.shape)[wide]
            hi[wide] = _padded("ndtr", ndtr(end), end).hi
        result.hi = hi
    return _exactly(result, z.hi == -INF, z.lo == INF, False)


@quiet
def log_normal(z: Interval) -> Interval:
    from scipy.special import log_ndtr

    finite = z.clip(-1e150, INF)  # Its square must not overflow.
    value = finite.map(log_ndtr)
    lo = np.where(z.lo < finite.lo, -INF, _padded("log_ndtr", value.lo, finite.lo).lo)
    result = Interval(lo, _padded("log_ndtr", value.hi, finite.hi).hi)
    return _exactly(result, z.hi == -INF, z.lo == INF, True)


@quiet
def _monotone(
    at: Callable[..., Interval], arguments: tuple[Interval, ...], rising: tuple[bool, ...]
) -> Interval:
    """The range of a function that rises or falls in each argument, from two corners."""

    def corner(high: bool) -> Interval:
        ends = [x.hi if up == high else x.lo for x, up in zip(arguments, rising, strict=True)]
        spread = np.broadcast_arrays(*(np.asarray(end, float) for end in ends))
        flat = at(*(end.ravel() for end in spread))
        return flat.map(lambda end: end.reshape(spread[0].shape)[()])

    low = corner(False)
    if all(x.lo is x.hi or np.all(x.lo == x.hi) for x in arguments):
        return low
    return Interval(low.lo, corner(True).hi)


def _completed(
    value: Interval,
    tested: Any,
    ends: tuple[Any, Any],
    log: bool,
    log_tail: Callable[[Any, bool], Interval],
) -> Interval:
    """Fills in where SciPy's value is of no use, from series for this tail or its complement."""
    if not tested.all():
        value = Interval.where(tested, value, Interval(0.0, 1.0))
    open_ = ~(ends[0] | ends[1])
    far = open_ & (~tested | (value.lo < 1e-12 * PADS["betainc"].floor ** 0.9 if log else False))
    result = outward.log(value) if log else value
    if far.any():
        bound = log_tail(far, False)
        if not tested[far].all():
            bound = bound.meet(outward.log1p(-outward.exp(log_tail(far, True))))
        bound = result[far].meet(bound if log else outward.exp(bound))
        result.lo[far], result.hi[far] = bound.lo, bound.hi
    return _exactly(result, *ends, log)


def gamma(shape: Interval, x: Interval, upper: bool, log: bool = False) -> Interval:
    """The lower or upper tail of gamma(shape, 1) at x, or its log."""
    from scipy.special import gammainc, gammaincc

    def at(a: Any, x: Any) -> Interval:
        tested = _tested("gammainc", a)
        value = (gammaincc if upper else gammainc)(np.where(tested, a, 1.0), x)
        return _completed(
            _padded("gammainc", value, a, x),
            tested,
            (x == INF, x == 0) if upper else (x == 0, x == INF),
            log,
            lambda far, other: series.log_gamma_tail(a[far], x[far], upper != other),
        )

    return _monotone(at, (shape, x.clip(0.0, INF)), (upper, not upper))


def beta(a: Interval, b: Interval, x: Interval, y: Interval, log: bool = False) -> Interval:
    """The lower tail of beta(a, b) at x, or its log. y is 1 - x, and has the digits near 1."""
    from scipy.special import betainc, betaincc

    def at(a: Any, b: Any, x: Any, y: Any) -> Interval:
        tested = _tested("betainc", a) & _tested("betainc", b)
        near_one = y < 1 / 64  # betaincc is much the slower, so it serves only here.
        value = np.zeros(x.shape)
        for part, function, arguments in (
            (tested & ~near_one, betainc, (a, b, x)),
            (tested & near_one, betaincc, (b, a, y)),
        ):
            value[part] = function(*(argument[part] for argument in arguments))

        def log_tail(far: Any, other: bool) -> Interval:
            small = Interval.point(np.where(near_one, y, x)[far])
            u = Interval.where(near_one[far], 1 - small, small)
            v = Interval.where(near_one[far], small, 1 - small)
            if other:
                return series.log_beta_tail(b[far], a[far], v, u)
            return series.log_beta_tail(a[far], b[far], u, v)

        padded = _padded("betainc", value, a, b)
        return _completed(padded, tested, (x == 0, (y == 0) & (x > 0)), log, log_tail)

    arguments = a, b, x.clip(0.0, 1.0), y.clip(0.0, 1.0)
    return _monotone(at, arguments, (False, True, True, False))
