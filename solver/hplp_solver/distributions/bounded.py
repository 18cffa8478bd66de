"""The continuous families on a bounded range."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, Noise, Requirement
from hplp_solver.distributions.scalar import (
    LEAST_DRAW,
    POSITIVE,
    REAL,
    Scalar,
    image,
    log_gamma_ratio,
    past_peak,
    rising_mean,
    share,
    within,
)
from hplp_solver.distributions.scaled import stretch
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward
from hplp_solver.numerics.rounding import BELOW_ONE


class OnInterval(Scalar):
    """The parameters are points, in order from end to end, so the law can be mirrored."""

    _cdf: Callable[..., Interval]
    _inverse_cdf: Callable[..., np.ndarray]

    def requirements(self, ops: Arithmetic, *parameters: Any) -> list[Requirement]:
        width = parameters[-1] - parameters[0]
        return [Requirement(width, True, "the lower end must be below the upper end")]

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        return parameters[0], parameters[-1]

    def _norm(self, order: int, *parameters: Interval) -> Interval:
        return outward.abs(parameters[0].hull(parameters[-1]))

    def _tail(self, x: Interval, upper: bool, log: bool, *points: Interval) -> Interval:
        mass = self._cdf(-x, *(-p for p in points[::-1])) if upper else self._cdf(x, *points)
        return outward.log(mass) if log else mass

    def _quantile(self, tail: np.ndarray, upper: bool, *points: float) -> np.ndarray:
        sign = -1 if upper else 1
        return sign * self._inverse_cdf(tail, *(sign * p for p in points[::sign]))


class Uniform(OnInterval):
    name = "uniform"
    parameters = ("lower end", "upper end")
    domains = (REAL, REAL)

    def sample(self, rng: np.random.Generator, size: int, lo: Any, hi: Any) -> np.ndarray:
        return stretch(rng.random(size), lo, hi - lo)

    def log_density(self, ops: Arithmetic, x: Any, lo: Any, hi: Any) -> Any:
        return -ops.log(hi - lo)

    def noise(self, ops: Arithmetic, lo: Any, hi: Any) -> Noise:
        return Noise(self, (ops.constant(0), ops.constant(1)), lambda z: lo + (hi - lo) * z)

    def _cdf(self, x: Interval, lo: Interval, hi: Interval) -> Interval:
        return share(x - lo, hi - x)

    def _slopes(self, x: Interval, lo: Interval, hi: Interval) -> tuple[Any, Any]:
        return x.hi <= hi.lo, x.lo >= lo.hi

    def _log_density_range(self, x: Interval, lo: Interval, hi: Interval) -> Interval:
        # The density is positive only where the ends lie on either side of x.
        reach = hi.clip(x.lo, INF) - lo.clip(-INF, x.hi)
        return within(-outward.log(reach), x, lo, hi)

    def _inverse_cdf(self, tail: np.ndarray, lo: float, hi: float) -> np.ndarray:
        return lo + (hi - lo) * tail


class Triangular(OnInterval):
    name = "triangular"
    parameters = ("lower end", "mode", "upper end")
    domains = (REAL, REAL, REAL)

    def requirements(self, ops: Arithmetic, lo: Any, mode: Any, hi: Any) -> list[Requirement]:
        text = "the mode must lie between the ends"
        sides = [Requirement(side, False, text) for side in (mode - lo, hi - mode)]
        return super().requirements(ops, lo, hi) + sides

    def sample(
        self, rng: np.random.Generator, size: int, lo: Any, mode: Any, hi: Any
    ) -> np.ndarray:
        return rng.triangular(lo, mode, hi, size)

    def log_density(self, ops: Arithmetic, x: Any, lo: Any, mode: Any, hi: Any) -> Any:
        def ramp(part: Any, side: Any) -> Any:
            upright = ops.power(ops.constant(0), side)  # 1 for a side of no width, or else 0.
            return (part + upright) / (side + upright)

        height = ops.minimum(ramp(x - lo, mode - lo), ramp(hi - x, hi - mode))
        return ops.log(2 * height / (hi - lo))

    def _cdf(self, x: Interval, lo: Interval, mode: Interval, hi: Interval) -> Interval:
        rise, fall = share(x - lo, mode - x), share(x - mode, hi - x)
        past = (fall * (2 - fall)).meet(1 - outward.square(1 - fall))
        mass = share(mode - lo, hi - mode) * outward.square(rise)
        mass += share(hi - mode, mode - lo) * past
        return Interval.where(x.lo >= hi.hi, 1, Interval.where(x.hi <= lo.lo, 0, mass))

    def _mode(self, lo: Interval, mode: Interval, hi: Interval) -> Interval:
        return mode

    def _log_density_range(
        self, x: Interval, lo: Interval, mode: Interval, hi: Interval
    ) -> Interval:
        def ramp(part: Interval, rest: Interval) -> Interval:
            ratio = share(part, rest)  # At an upright side both are 0, and the height is full.
            return Interval(np.where(rest.hi <= 0, 1.0, ratio.lo),
                            np.where(rest.lo <= 0, 1.0, ratio.hi))  # fmt: skip

        height = outward.minimum(ramp(x - lo, mode - x), ramp(hi - x, x - mode))
        return within(outward.log(2 * height) - outward.log(hi - lo), x, lo, hi)

    def _inverse_cdf(self, tail: np.ndarray, lo: float, mode: float, hi: float) -> np.ndarray:
        left = lo + np.sqrt(tail * (hi - lo) * (mode - lo))
        return np.where(left < mode, left, hi - np.sqrt((1 - tail) * (hi - lo) * (hi - mode)))


class Beta(Scalar):
    name = "beta"
    parameters = ("first shape", "second shape")
    domains = (POSITIVE, POSITIVE)
    sharpens = True

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        return 0, 1

    def sample(self, rng: np.random.Generator, size: int, a: Any, b: Any) -> np.ndarray:
        return rng.beta(a, b, size).clip(LEAST_DRAW, BELOW_ONE)

    def log_density(self, ops: Arithmetic, x: Any, a: Any, b: Any) -> Any:
        constant = ops.lgamma(a + b) - ops.lgamma(a) - ops.lgamma(b)
        return ops.xlogy(a - 1, x) + ops.xlogy(b - 1, 1 - x) + constant

    def steepness(self, x: Interval) -> Interval:
        """x * (1 - x) * density / a is the first term of a positive series for the CDF."""
        return 1 / (x * (1 - x)).clip(0.0, 1.0)

    def _tail(self, x: Interval, upper: bool, log: bool, a: Interval, b: Interval) -> Interval:
        return special.beta(b, a, 1 - x, x, log) if upper else special.beta(a, b, x, 1 - x, log)

    def _slopes(self, x: Interval, a: Interval, b: Interval) -> tuple[Any, Any]:
        def slope(end: Any) -> Interval:
            """Has the sign of the density's slope, and is linear in x."""
            t = Interval.point(end).clip(0.0, 1.0)
            return (a - 1) * (1 - t) - (b - 1) * t

        sign = slope(x.lo).hull(slope(x.hi))
        outside = (x.hi < 0) | (x.lo > 1)
        return outside | ((sign.lo >= 0) & (x.hi <= 1)), (sign.hi <= 0) & (x.lo >= 0)

    def _log_density_range(self, x: Interval, a: Interval, b: Interval) -> Interval:
        def turn() -> Interval:  # The mode, or the lowest point of a U.
            return share(outward.abs(a - 1), outward.abs(b - 1))

        def at(t: Interval) -> Interval:
            # Its slope in a is log(t) + digamma(a + b) - digamma(a), below log(t) + b / (a - 1).
            def given(own: Interval) -> Interval:
                density = partial(self.log_density, outward, t, own)
                return past_peak(density, b, lambda: 1 - own / outward.log1p(-t))

            return past_peak(given, a, lambda: 1 - b / outward.log(t))

        return within(image(at, x.clip(0.0, 1.0), turn), x, 0, 1)

    def _norm(self, order: int, a: Interval, b: Interval) -> Interval:
        most = Interval.point(a.hi)
        bound = rising_mean(most, order) / rising_mean(most + b.lo, order)
        return Interval.where(a.hi < INF, bound.clip(0.0, 1.0), 1)

    def log_inverse_moment(self, order: Fraction, a: Interval, b: Interval) -> Interval | None:
        least = Interval.point(a.lo)
        own = log_gamma_ratio(least - order, least)
        whole = log_gamma_ratio(least + b - order, least + b)
        return own and whole and own - whole

    def _quantile(self, tail: np.ndarray, upper: bool, a: float, b: float) -> np.ndarray:
        from scipy.special import betainccinv, betaincinv

        x = (betainccinv if upper else betaincinv)(a, b, tail)
        return np.nan_to_num(x, nan=float(upper))  # The root finder gives up in the farthest tails.
