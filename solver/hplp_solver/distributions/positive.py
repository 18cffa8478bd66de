"""The scale families on the positive numbers."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, Noise
from hplp_solver.distributions.scalar import (
    LEAST_DRAW,
    POSITIVE,
    log_gamma_ratio,
    past_peak,
    rising_mean,
    vanishing,
)
from hplp_solver.distributions.scaled import LocationScale
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, VAST, Interval, outward


def exponential_tail(
    t: Interval, upper: bool, log: bool, log_t: Callable[[], Interval] | None = None
) -> Interval:
    """Of the standard exponential at t >= 0. `log_t` gives log(t), where t may have underflowed."""
    if upper:
        return -t if log else outward.exp(-t)
    mass = -outward.expm1(-t)
    if not log:
        return mass
    return outward.log(mass).meet((log_t() if log_t else outward.log(t)) - Interval(0.0, t.hi))


class Exponential(LocationScale):
    name = "exponential"
    parameters = ("rate",)
    domains = (POSITIVE,)
    positive = True

    def _split(self, ops: Arithmetic, rate: Any) -> tuple[Any, ...]:
        return 0, 1 / rate

    def log_density(self, ops: Arithmetic, x: Any, rate: Any) -> Any:
        return ops.log(rate) - rate * x

    def steepness(self, x: Interval) -> Interval:
        return Interval.exact(1)

    def log_inverse_moment(self, order: Fraction, rate: Interval) -> Interval | None:
        return GAMMA.log_inverse_moment(order, Interval.exact(1), 1 / rate)

    def noise(self, ops: Arithmetic, rate: Any) -> Noise:
        return Noise(*self._standard(ops), lambda z: z / rate)

    def _z_sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return rng.standard_exponential(size)

    def _z_log_density(self, ops: Arithmetic, z: Any) -> Any:
        return -z

    def _z_log_density_range(self, z: Interval) -> Interval:
        return -z

    def _z_tail(self, z: Interval, upper: bool, log: bool) -> Interval:
        return exponential_tail(z, upper, log)

    def _z_norm(self, order: int) -> Interval:
        return rising_mean(1, order)

    def _z_quantile(self, tail: np.ndarray, upper: bool) -> np.ndarray:
        return -np.log(tail) if upper else -np.log1p(-tail)


EXPONENTIAL = Exponential()


class ShapeAndScale(LocationScale):
    parameters = ("shape", "scale")
    domains = (POSITIVE, POSITIVE)
    positive = sharpens = True

    def steepness(self, x: Interval) -> Interval:
        """x * density / shape is t ** a * exp(-t) / a! for some t and a, which is at most 1."""
        return 1 / x.clip(0.0, INF)

    def log_inverse_moment(
        self, order: Fraction, shape: Interval, scale: Interval
    ) -> Interval | None:
        own = self._z_log_inverse_moment(Interval.exact(order), shape.clip(0.0, INF))
        return own and own - outward.log(scale) * order

    def _z_log_inverse_moment(self, order: Interval, shape: Interval) -> Interval | None:
        raise NotImplementedError


class Weibull(ShapeAndScale):
    """Z ** shape is exponential."""

    name = "weibull"

    def noise(self, ops: Arithmetic, shape: Any, scale: Any) -> Noise:
        return Noise(*EXPONENTIAL._standard(ops), lambda z: scale * ops.power(z, 1 / shape))

    def _z_sample(self, rng: np.random.Generator, size: int, shape: Any) -> np.ndarray:
        draws = rng.standard_exponential(size)
        draws **= 1 / shape
        return np.maximum(draws, LEAST_DRAW, out=draws)

    def _z_log_density(self, ops: Arithmetic, z: Any, shape: Any) -> Any:
        return ops.log(shape) + ops.xlogy(shape - 1, z) - ops.power(z, shape)

    def _z_mode(self, shape: Interval) -> Interval:
        return outward.power((1 - 1 / shape).clip(0.0, 1.0), 1 / shape)

    def _z_tail(self, z: Interval, upper: bool, log: bool, shape: Interval) -> Interval:
        hazard = Interval.where((z.hi == 0) | (z.lo == INF), z, outward.power(z, shape))
        return exponential_tail(hazard, upper, log, lambda: shape * outward.log(z))

    def _z_norm(self, order: int, shape: Interval) -> Interval:
        return outward.exp(outward.lgamma(1 + order / shape) / order)

    def _z_log_inverse_moment(self, order: Interval, shape: Interval) -> Interval | None:
        return log_gamma_ratio(1 - order / shape, Interval.exact(1))

    def _z_quantile(self, tail: np.ndarray, upper: bool, shape: float) -> np.ndarray:
        return EXPONENTIAL._z_quantile(tail, upper) ** (1 / shape)


class Gamma(ShapeAndScale):
    name = "gamma"

    def log_density(self, ops: Arithmetic, x: Any, shape: Any, scale: Any) -> Any:
        return ops.xlogy(shape - 1, x) - x / scale - (ops.lgamma(shape) + shape * ops.log(scale))

    def _z_sample(self, rng: np.random.Generator, size: int, shape: Any) -> np.ndarray:
        draws = rng.standard_gamma(shape, size)
        return np.maximum(draws, LEAST_DRAW, out=draws)

    def _z_log_density(self, ops: Arithmetic, z: Any, shape: Any) -> Any:
        return ops.xlogy(shape - 1, z) - z - ops.lgamma(shape)

    def _z_log_density_at(self, z: Interval, shape: Interval) -> Interval:
        # Its slope in the shape is log(z) - digamma(shape), and digamma(z + 1) > log(z).
        return past_peak(partial(super()._z_log_density_at, z), shape, lambda: z + 1)

    def _z_mode(self, shape: Interval) -> Interval:
        return (shape - 1).clip(0.0, INF)

    def _z_crest(self, z: Interval, shape: Interval) -> Interval:
        return shape

    def _z_tail(self, z: Interval, upper: bool, log: bool, shape: Interval) -> Interval:
        return special.gamma(shape, z, upper, log)

    def _z_norm(self, order: int, shape: Interval) -> Interval:
        return rising_mean(shape.hi, order)

    def _z_log_inverse_moment(self, order: Interval, shape: Interval) -> Interval | None:
        least = Interval.point(shape.lo)
        return log_gamma_ratio(least - order, least)

    def _z_quantile(self, tail: np.ndarray, upper: bool, shape: float) -> np.ndarray:
        from scipy.special import gammainccinv, gammaincinv

        return (gammainccinv if upper else gammaincinv)(shape, tail)


GAMMA = Gamma()


class InverseGamma(ShapeAndScale):
    """1 / Z is gamma(shape, 1)."""

    name = "inverse_gamma"

    def _z_sample(self, rng: np.random.Generator, size: int, shape: Any) -> np.ndarray:
        return 1 / GAMMA._z_sample(rng, size, shape)

    def _z_log_density(self, ops: Arithmetic, z: Any, shape: Any) -> Any:
        return -(shape + 1) * ops.log(z) - 1 / z - ops.lgamma(shape)

    def _z_log_density_at(self, z: Interval, shape: Interval) -> Interval:
        value = past_peak(partial(super()._z_log_density_at, z), shape, lambda: 1 / z + 1)
        return vanishing(value, z.hi == 0)

    def _z_mode(self, shape: Interval) -> Interval:
        return 1 / (shape + 1)

    def _z_crest(self, z: Interval, shape: Interval) -> Interval:
        return 1 / shape

    def _z_tail(self, z: Interval, upper: bool, log: bool, shape: Interval) -> Interval:
        return special.gamma(shape, Interval.where(z.hi == 0, INF, 1 / z), not upper, log)

    def _z_norm(self, order: int, shape: Interval) -> Interval:
        return 1 / rising_mean((shape - order).clip(0.0, VAST).lo, order)

    def _z_log_inverse_moment(self, order: Interval, shape: Interval) -> Interval | None:
        return log_gamma_ratio(shape + order, shape)

    def _z_quantile(self, tail: np.ndarray, upper: bool, shape: float) -> np.ndarray:
        return 1 / GAMMA._z_quantile(tail, not upper, shape)
