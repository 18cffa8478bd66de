"""The families on the whole real line."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic
from hplp_solver.distributions.positive import exponential_tail
from hplp_solver.distributions.scalar import (
    POSITIVE,
    REAL,
    Scalar,
    image,
    is_narrow,
    rising_mean,
    share,
)
from hplp_solver.distributions.scaled import LocationScale, Symmetric
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward

LEAST_DF, NEARLY_NORMAL_DF = 1e-300, 1e6  # Past the second, differences of lgamma lose digits.


def _exponential_tails_norm(order: int) -> Interval:
    """For any density below exp(-|z|)."""
    return rising_mean(1, order) * outward.exp(outward.log(2) / order)


class Normal(Symmetric):
    name = "normal"
    parameters = ("mean", "standard deviation")
    domains = (REAL, POSITIVE)

    def _z_sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.standard_normal(size)

    def _z_log_density(self, ops: Arithmetic, z: Any) -> Any:
        return (ops.square(z) + ops.log(2 * ops.pi)) / -2

    def _z_cdf(self, z: Interval, log: bool) -> Interval:
        return special.log_normal(z) if log else special.normal(z)

    def _z_norm(self, order: int) -> Interval:
        # For an even order n, the moment is 1 * 3 * ... * (n - 1).
        return outward.sqrt(2 * rising_mean(0.5, (order + 1) // 2))

    def _z_inverse_cdf(self, tail: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri

        return ndtri(tail)


NORMAL = Normal()


class Gaussian(Normal):
    name = "gaussian"
    parameters = ("mean", "variance")

    def _split(self, ops: Arithmetic, mean: Any, variance: Any) -> tuple[Any, ...]:
        return mean, ops.sqrt(variance)

    def _standard(self, ops: Arithmetic) -> tuple[Scalar, tuple[Any, ...]]:
        return NORMAL._standard(ops)

    def log_density(self, ops: Arithmetic, x: Any, mean: Any, variance: Any) -> Any:
        return (ops.square(x - mean) / variance + ops.log(variance) + ops.log(2 * ops.pi)) / -2


class Laplace(Symmetric):
    name = "laplace"
    parameters = ("location", "scale")
    domains = (REAL, POSITIVE)

    def summit(self, x: Interval) -> Interval:
        return x

    def _z_sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        draws = rng.standard_exponential(size)
        draws -= rng.standard_exponential(size)
        return draws

    def _z_log_density(self, ops: Arithmetic, z: Any) -> Any:
        return -ops.abs(z) - ops.log(ops.constant(2))

    def _z_cdf(self, z: Interval, log: bool) -> Interval:
        left, right = z.clip(-INF, 0.0), outward.exp(-z.clip(0.0, INF)) / 2
        return left + outward.log1p(-right) if log else outward.exp(left) * (1 - right)

    def _z_norm(self, order: int) -> Interval:
        return rising_mean(1, order)

    def _z_inverse_cdf(self, tail: np.ndarray) -> np.ndarray:
        return np.where(tail < 0.5, np.log(2 * tail), -np.log(2 - 2 * tail))


class Logistic(Symmetric):
    name = "logistic"
    parameters = ("location", "scale")
    domains = (REAL, POSITIVE)

    def summit(self, x: Interval) -> Interval:
        return x

    def _z_sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.logistic(size=size)

    def _z_log_density(self, ops: Arithmetic, z: Any) -> Any:
        size = ops.abs(z)
        return -size - 2 * ops.log(1 + ops.exp(-size))

    def _z_log_density_range(self, z: Interval) -> Interval:
        return image(self._z_log_density_at, z, self._z_mode)

    def _z_crest(self, z: Interval) -> Interval:
        return super()._z_crest(z) * Interval(1.5434046384182, 1.5434046384183)  # z tanh(z/2) = 1

    def _z_cdf(self, z: Interval, log: bool) -> Interval:
        return -outward.softplus(-z) if log else outward.sigmoid(z)

    def _z_norm(self, order: int) -> Interval:
        return _exponential_tails_norm(order)

    def _z_inverse_cdf(self, tail: np.ndarray) -> np.ndarray:
        return np.log(tail) - np.log1p(-tail)


class StudentT(Symmetric):
    name = "student_t"
    parameters = ("degrees of freedom", "location", "scale")
    domains = (POSITIVE, REAL, POSITIVE)

    def summit(self, x: Interval) -> Interval:
        return x

    def _split(self, ops: Arithmetic, df: Any, location: Any, scale: Any) -> tuple[Any, ...]:
        return location, scale, df

    def _z_sample(self, rng: np.random.Generator, size: int, df: Any) -> np.ndarray:
        return rng.standard_t(df, size)

    def _z_log_density(self, ops: Arithmetic, z: Any, df: Any) -> Any:
        peak = ops.lgamma((df + 1) / 2) - ops.lgamma(df / 2) - ops.log(df * ops.pi) / 2
        return peak - (df + 1) / 2 * ops.log(1 + ops.square(z) / df)

    def _z_log_density_range(self, z: Interval, df: Interval) -> Interval:
        # No t density passes the normal's peak, however wide the range of df.
        return self._z_log_density(outward, z, df).clip(-INF, -0.9189385332)

    def _z_cdf(self, z: Interval, log: bool, df: Interval) -> Interval:
        limit = 2 * special.PADS["betainc"].shapes[1]

        def at(t: Interval, high: bool) -> Interval:
            # The tails thin as df grows, towards the normal's.
            heavy = (t.lo < 0) == high
            nu = Interval.point(np.clip(np.where(heavy, df.lo, df.hi), LEAST_DF, limit))
            square = outward.square(t)
            half = nu.map(lambda n: n / 2)
            both = special.beta(
                half, Interval.point(0.5), share(nu, square), share(square, nu), log
            )
            if log:
                left = both - outward.log(2)
                value = Interval.where(t.lo < 0, left, outward.log1p(-outward.exp(left)))
            else:
                value = Interval.where(t.lo < 0, both / 2, 1 - both / 2)
            if np.any(beyond := ~heavy & (df.hi > limit)):
                value = Interval.where(beyond, NORMAL._z_cdf(t, log), value)
            flat = heavy & (df.lo < LEAST_DF) & np.isfinite(t.lo)  # Half the mass is at each end.
            return Interval.where(flat, outward.log(0.5) if log else 0.5, value)

        if is_narrow(z) and np.all((df.lo == df.hi) & (df.lo > LEAST_DF) & (df.lo <= limit)):
            return at(z, False)
        return Interval(at(Interval.point(z.lo), False).lo, at(Interval.point(z.hi), True).hi)

    def _z_norm(self, order: int, df: Interval) -> Interval:
        # Z is a normal over the root of a gamma variable, and its moments fall as df grows.
        nu = Interval.point(np.minimum(df.lo, NEARLY_NORMAL_DF))
        log_moment = outward.lgamma((nu - order) / 2) - outward.lgamma(nu / 2)
        return NORMAL._z_norm(order) * outward.sqrt(nu / 2) * outward.exp(log_moment / order)

    def _z_inverse_cdf(self, tail: np.ndarray, df: float) -> np.ndarray:
        from scipy.special import stdtrit

        return np.copysign(stdtrit(df, tail), tail - 0.5)


class Gumbel(LocationScale):
    """The law of maxima: exp(-Z) is exponential."""

    name = "gumbel"
    parameters = ("location", "scale")
    domains = (REAL, POSITIVE)

    def summit(self, x: Interval) -> Interval:
        return x

    def _z_sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return -np.log(rng.standard_exponential(size))

    def _z_log_density(self, ops: Arithmetic, z: Any) -> Any:
        return -z - ops.exp(-z)

    def _z_crest(self, z: Interval) -> Interval:
        # The roots of z (1 - exp(-z)) = 1.
        right = Interval(1.3499764854011, 1.3499764854012)
        return Interval.where(z.hi > 0, right, Interval(-0.8064659942364, -0.8064659942363))

    def _z_tail(self, z: Interval, upper: bool, log: bool) -> Interval:
        return exponential_tail(outward.exp(-z), not upper, log, lambda: -z)

    def _z_norm(self, order: int) -> Interval:
        return _exponential_tails_norm(order)

    def _z_quantile(self, tail: np.ndarray, upper: bool) -> np.ndarray:
        return -np.log(-np.log1p(-tail) if upper else -np.log(tail))
