"""Enclosures of the normal, gamma and beta integrals, from SciPy's values and empirical pads.

Each pad is at least 8 times the worst error measured against mpmath over its range of shapes.
Outside that range, and below the smallest double, the proved bounds of `series` take over.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.numerics import series
from hplp_solver.numerics.interval import EPS, GAMMA_PAD, INF, TINY, Interval, outward, quiet


class Pad(NamedTuple):
    ulps: Callable[..., Any]  # The relative error in units of EPS, given the value and arguments.
    floor: float  # The absolute error, which covers underflow inside the function.
    shapes: tuple[float, float] = (0, INF)  # The tested range.


def _depth(value: Any) -> Any:
    """How far into a tail a probability is; errors in its exponent grow with this."""
    return -np.log(np.maximum(value, TINY))


def _smaller_tail(value: Any) -> Any:
    """A value near 1 comes from its complement, and has only that one's error."""
    return np.minimum(1, 4 * np.abs(1 - value))


def _gamma_ulps(value: Any, a: Any, x: Any) -> Any:
    # Away from the centre SciPy forms exp(a log x - x - lgamma(a)), whose terms cancel.
    terms = (
        (np.abs(a - x) > 0.39 * a) * (a <= LARGE_SHAPE) * np.fmin(np.abs(a * np.log(x)) + x, 1e7)
    )
    corner = (a < 2) & (x > 0.3) & (x < 3)  # Its series and fraction both lose digits here.
    return 640 + 64 * _depth(value) + (48 * terms + 6000 * corner) * _smaller_tail(value)


def _beta_ulps(value: Any, a: Any, b: Any) -> Any:
    small, large, depth = np.minimum(a, b), np.maximum(a, b), _depth(value)
    ulps = 512 + 64 * depth + 80 * np.sqrt(np.minimum(small, 1e9) * (1 + depth))
    # Moderate shapes go through plain powers and finite sums, whose errors grow with them.
    return ulps + np.minimum(32 * large, 8000) * _smaller_tail(value)


PADS = {
    "ndtr": Pad(lambda value, z: 32 + 12 * np.square(np.clip(z, -40, 0)), TINY),
    "log_ndtr": Pad(lambda value, z: 32 + 12 * np.square(np.clip(z, 0, 40)), TINY),
    "ndtri": Pad(lambda value, p: 32, TINY),
    "erf": Pad(lambda value, x: 24, TINY),
    "erfc": Pad(lambda value, x: 96 + 12 * np.square(np.clip(x, 0, 30)), TINY),
    "gammainc": Pad(_gamma_ulps, 1e-300, (1e-10, 1e12)),
    "betainc": Pad(_beta_ulps, 1e-240, (1e-10, 1e9)),
}
CLOSE, CLOSE_NORMAL = 1e-13, 1e-11  # Relative widths that are not worth a further evaluation.
NEWTON_STEPS = 6
LEAST_SPREAD = 1e-12  # Below it the pads of lgamma hide the root.
LARGE_SHAPE = 1e5  # Past this SciPy's gamma integral is wrong, and Temme's expansion serves.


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
        wide = ~(growth < CLOSE_NORMAL)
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


def _rising(name: str, x: Interval, sign: int = 1) -> Interval:
    """The range of a function of SciPy's that rises, or with a sign of -1 falls."""
    import scipy.special

    first, last = (x.lo, x.hi)[::sign]
    lo = _padded(name, getattr(scipy.special, name)(first), first)
    hi = lo if first is last else _padded(name, getattr(scipy.special, name)(last), last)
    return Interval(np.fmax(lo.lo, -INF), np.fmin(hi.hi, INF))  # Padding inf gives NaN.


@quiet
def normal_quantile(p: Interval) -> Interval:
    return _rising("ndtri", p.clip(0.0, 1.0))


@quiet
def erf(x: Interval) -> Interval:
    return _rising("erf", x).clip(-1.0 * (x.lo < 0), 1.0 * (x.hi > 0))


@quiet
def erfc(x: Interval) -> Interval:
    return _rising("erfc", x, -1).clip(0.0, 2.0)


def weibull_root(spread: Any) -> Any:
    """The t > 0 at which lgamma(1 + 2t) - 2 lgamma(1 + t), which is convex, reaches `spread`."""
    from scipy.special import digamma, gammaln

    t = np.sqrt(spread) + spread
    near_zero = np.sqrt(6 * spread) / np.pi  # Rounding hides the function, but not its series.
    for _ in range(NEWTON_STEPS):
        excess = gammaln(1 + 2 * t) - 2 * gammaln(1 + t) - spread
        t = t - excess / (2 * (digamma(1 + 2 * t) - digamma(1 + t)))
    return np.where(spread < LEAST_SPREAD, near_zero, t)


@quiet
def weibull_power(spread: Interval) -> Interval:
    """1 / shape of the Weibull law that has log(1 + cov ** 2) equal to `spread`.

    Newton's root is moved outward, and then proved to lie on the right side.
    """

    def end(target: Any, side: int) -> Any:
        t = weibull_root(target) * (1 + side * 16 * GAMMA_PAD * (1 + 1 / target))
        usable = (t > 0) & (t < INF)
        point = Interval.point(np.where(usable, t, 1.0))
        value = outward.lgamma(1 + 2 * point) - 2 * outward.lgamma(1 + point)
        proved = value.lo >= target if side > 0 else value.hi <= target
        return np.where(usable & proved, t, INF if side > 0 else 0.0)[()]

    return Interval(end(spread.lo, -1), end(np.maximum(spread.hi, LEAST_SPREAD), 1))


def _monotone(
    at: Callable[..., Interval],
    arguments: tuple[Interval, ...],
    rising: tuple[bool, ...],
    growth: Any,
) -> Interval:
    """The range of a function that rises or falls in each argument, from two corners.

    `growth` bounds the log of the ratio of the corners; where it is tiny, one corner is enough.
    """
    lows = [x.lo if up else x.hi for x, up in zip(arguments, rising, strict=True)]
    highs = [x.hi if up else x.lo for x, up in zip(arguments, rising, strict=True)]
    growth, *ends = np.broadcast_arrays(growth, *lows, *highs)
    flat = [np.asarray(end, float).ravel() for end in ends]
    lows, highs = flat[: len(lows)], flat[len(lows) :]
    result = at(*lows)
    close = growth.ravel() < CLOSE
    result.hi = np.where(close, np.minimum(result.hi * (1 + 1.01 * growth.ravel()), 1), result.hi)
    apart = ~close & reduce(np.logical_or, map(np.not_equal, lows, highs))
    if apart.any():
        result.hi[apart] = at(*(end[apart] for end in highs)).hi
    return result.map(lambda end: end.reshape(growth.shape)[()])


def _completed(
    value: Interval,
    floor: float,
    tested: Any,
    ends: tuple[Any, Any],
    log: bool,
    log_tail: Callable[[Any, bool], Interval],
) -> Interval:
    """Fills in where SciPy's value is of no use, from series for this tail or its complement."""
    if not tested.all():
        value = Interval.where(tested, value, Interval(0.0, 1.0))
    far = ~(ends[0] | ends[1]) & (~tested | (log & (value.lo < floor / CLOSE)))
    result = outward.log(value) if log else value
    if far.any():
        bound = log_tail(far, False)
        if not tested[far].all():
            bound = bound.meet(outward.log1p(-outward.exp(log_tail(far, True))))
        bound = result[far].meet(bound if log else outward.exp(bound))
        result.lo[far], result.hi[far] = bound.lo, bound.hi
    return _exactly(result, *ends, log)


def _temme(a: np.ndarray, x: np.ndarray, upper: bool) -> np.ndarray:
    """Temme's uniform expansion of the gamma integral (DLMF 8.12), to three terms."""
    from scipy.special import ndtr

    s = np.clip((x - a) / a, -0.14, 0.14)  # Further out the tail underflows.
    eta = s * np.sqrt(np.polyval(2 / np.arange(22, 1, -1), -s))  # eta^2 / 2 = s - log(1 + s)
    c0 = -571 / 261273600, 1 / 25515, -139 / 777600, 1 / 2835, 1 / 864, -2 / 135, 1 / 12, -1 / 3
    c1 = 1 / 4860, -77 / 77760, 1 / 378, -1 / 288, -1 / 540
    terms = np.polyval(c0, eta) + (np.polyval(c1, eta) + 25 / 6048 / a) / a
    z = eta * np.sqrt(a)
    rest = np.exp(-z * z / 2) / np.sqrt(2 * np.pi * a) * terms
    return ndtr(-z) + rest if upper else ndtr(z) - rest


def _gamma_value(a: np.ndarray, x: np.ndarray, upper: bool) -> np.ndarray:
    from scipy.special import gammainc, gammaincc

    large = a > LARGE_SHAPE
    value = (gammaincc if upper else gammainc)(np.where(large, 1.0, a), x)
    if large.any():
        value[large] = _temme(a[large], x[large], upper)
    return value


@quiet
def gamma(shape: Interval, x: Interval, upper: bool, log: bool = False) -> Interval:
    """The lower or upper tail of gamma(shape, 1) at x, or its log."""

    def at(a: Any, x: Any) -> Interval:
        tested = _tested("gammainc", a)
        return _completed(
            _padded("gammainc", _gamma_value(np.where(tested, a, 1.0), x, upper), a, x),
            PADS["gammainc"].floor,
            tested,
            (x == INF, x == 0) if upper else (x == 0, x == INF),
            log,
            lambda far, other: series.log_gamma_tail(a[far], x[far], upper != other),
        )

    x = x.clip(0.0, INF)
    # x times the density is at most x + 1 times the upper tail, and `shape` times the lower.
    growth = (x.hi - x.lo) / x.lo * (x.hi + 1 if upper else shape.hi)
    growth = np.where((shape.lo == shape.hi) & (not log), growth, INF)
    return _monotone(at, (shape, x), (upper, not upper), growth)


NEAR_ONE = 1 / 64  # Closer to 1 than this, x has lost digits that 1 - x still has.


def _off_whole(shape: np.ndarray, other: np.ndarray) -> np.ndarray:
    """SciPy's formulas for a small whole shape cancel when the other is large or fractional.

    One ulp lower it takes a general path; the pad is measured with this shift in place.
    """
    risky = (shape < 41) & (np.floor(shape) == shape)
    risky &= (other > 100) | ((other > 5) & (np.floor(other) != other))
    return np.where(risky, shape * (1 - EPS / 2), shape) if risky.any() else shape


def _beta_value(a: np.ndarray, b: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    from scipy.special import betainc, betaincc

    a, b = _off_whole(a, b), _off_whole(b, a)
    near = y < NEAR_ONE
    if not near.any():
        return betainc(a, b, x)
    value = betainc(np.where(near, b, a), np.where(near, a, b), np.where(near, y, x))
    cancels = near & (value > 0.5)
    value = np.where(near, 1 - value, value)
    value[cancels] = betaincc(b[cancels], a[cancels], y[cancels])  # It is many times slower.
    return value


@quiet
def beta(a: Interval, b: Interval, x: Interval, y: Interval, log: bool = False) -> Interval:
    """The lower tail of beta(a, b) at x, or its log; y is 1 - x."""

    def at(a: Any, b: Any, x: Any, y: Any) -> Interval:
        def log_tail(far: Any, other: bool) -> Interval:
            near = y[far] < NEAR_ONE
            given = Interval.point(np.where(near, y[far], x[far]))
            u, v = Interval.where(near, 1 - given, given), Interval.where(near, given, 1 - given)
            if other:
                return series.log_beta_tail(b[far], a[far], v, u)
            return series.log_beta_tail(a[far], b[far], u, v)

        least = np.minimum(x, y)  # SciPy's products of it underflow.
        tested = _tested("betainc", a) & _tested("betainc", b) & ((least == 0) | (least > 1e-280))
        value = _beta_value(np.where(tested, a, 1.0), np.where(tested, b, 1.0), x, y)
        padded, floor = _padded("betainc", value, a, b), PADS["betainc"].floor
        return _completed(padded, floor, tested, (x == 0, (y == 0) & (x > 0)), log, log_tail)

    x, y = x.clip(0.0, 1.0), y.clip(0.0, 1.0)
    # x times the density is at most a times the tail, divided by y if b is below 1.
    width = np.where(y.hi < NEAR_ONE, y.hi - y.lo, x.hi - x.lo)
    growth = width / x.lo * a.hi / np.where(b.lo < 1, y.lo, 1.0)
    growth = np.where((a.lo == a.hi) & (b.lo == b.hi) & (not log), growth, INF)
    return _monotone(at, (a, b, x, y), (False, True, True, False), growth)
