"""Families of the form location + scale * Z, which declare only the standard variable Z."""

from __future__ import annotations

from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, Noise
from hplp_solver.distributions.plain import arrays
from hplp_solver.distributions.scalar import Scalar, image, is_narrow, vanishing, within
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward


class LocationScale(Scalar):
    """The `_z` methods describe Z, and take the parameters that are left: its shapes."""

    positive = False  # Whether Z lies in [0, inf), in which case the location is 0.

    def _split(self, ops: Arithmetic, *parameters: Any) -> tuple[Any, ...]:
        """The location, the scale and the shapes."""
        return (0, parameters[-1], *parameters[:-1]) if self.positive else parameters

    def _standard(self, ops: Arithmetic, *shapes: Any) -> tuple[Scalar, tuple[Any, ...]]:
        """Z as a family and its parameters."""
        location = () if self.positive else (ops.constant(0),)
        return self, (*shapes, *location, ops.constant(1))

    def _z_sample(self, rng: np.random.Generator, size: int, *shapes: Any) -> np.ndarray:
        raise NotImplementedError

    def _z_log_density(self, ops: Arithmetic, z: Any, *shapes: Any) -> Any:
        raise NotImplementedError

    def _z_tail(self, z: Interval, upper: bool, log: bool, *shapes: Interval) -> Interval:
        raise NotImplementedError

    def _z_mode(self, *shapes: Interval) -> Interval:
        return Interval.exact(0)

    def _z_crest(self, z: Interval, *shapes: Interval) -> Interval:
        """Where |z| times the density is greatest, on the side of 0 where z lies."""
        return Interval.point(np.where(z.hi > 0, 1.0, -1.0))

    def _z_norm(self, order: int, *shapes: Interval) -> Interval:
        raise NotImplementedError

    def _z_quantile(self, tail: np.ndarray, upper: bool, *shapes: float) -> np.ndarray:
        raise NotImplementedError

    def _z_log_density_at(self, z: Interval, *shapes: Interval) -> Interval:
        return vanishing(self._z_log_density(outward, z, *shapes), z.infinite())

    def _z_log_density_range(self, z: Interval, *shapes: Interval) -> Interval:
        return image(lambda t: self._z_log_density_at(t, *shapes), z, lambda: self._z_mode(*shapes))

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        return (0 if self.positive else None), None

    def sample(self, rng: np.random.Generator, size: int, *parameters: Any) -> np.ndarray:
        location, scale, *shapes = self._split(arrays, *parameters)
        return stretch(self._z_sample(rng, size, *shapes), location, scale)

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        location, scale, *shapes = self._split(ops, *parameters)
        return self._z_log_density(ops, (x - location) / scale, *shapes) - ops.log(scale)

    def noise(self, ops: Arithmetic, *parameters: Any) -> Noise:
        location, scale, *shapes = self._split(ops, *parameters)
        return Noise(*self._standard(ops, *shapes), lambda z: location + scale * z)

    def standardised(self, ops: Arithmetic, x: Any, *parameters: Any) -> tuple[Any, Scalar, Any]:
        """The value of Z at which the variable is x, with Z's family and parameters."""
        location, scale, *shapes = self._split(ops, *parameters)
        return (x - location) / scale, *self._standard(ops, *shapes)

    def _standardise(self, x: Interval, *parameters: Interval) -> tuple[Interval, list[Interval]]:
        location, scale, *shapes = self._split(outward, *parameters)
        z = (x - location) / scale
        # An infinite x stays so whatever finite values unbounded parameters take.
        if np.any(infinite := x.infinite()):
            z = Interval.where(infinite, x, z)
        return (z.clip(0.0, INF) if self.positive else z), shapes

    def _tail(self, x: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        z, shapes = self._standardise(x, *parameters)
        return self._z_tail(z, upper, log, *shapes)

    def _mode(self, *parameters: Interval) -> Interval:
        location, scale, *shapes = self._split(outward, *parameters)
        return location + scale * self._z_mode(*shapes)

    def _log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        location, scale, *_ = self._split(outward, *parameters)
        z, shapes = self._standardise(x, *parameters)
        result = self._z_log_density_range(z, *shapes) - outward.log(scale)
        if not is_narrow(scale):
            # The density is also |z| g(z) / |x - location|, in which the scale occurs only once.
            def moment(t: Interval) -> Interval:
                size = outward.abs(t)
                value = outward.log(size) + self._z_log_density_at(t, *shapes)
                return vanishing(value, (size.hi == 0) | (size.lo == INF))

            distance = outward.abs(x - location)
            other = image(moment, z, lambda: self._z_crest(z, *shapes)) - outward.log(distance)
            result = result.meet(Interval.where(distance.lo > 0, other, WHOLE_LINE))
        result = vanishing(result, x.infinite())
        return within(result, x, 0, INF) if self.positive else result

    def _norm(self, order: int, *parameters: Interval) -> Interval:
        location, scale, *shapes = self._split(outward, *parameters)
        return outward.abs(location) + scale * self._z_norm(order, *shapes)

    def _quantile(self, tail: np.ndarray, upper: bool, *parameters: float) -> np.ndarray:
        location, scale, *shapes = self._split(arrays, *parameters)
        return location + scale * self._z_quantile(tail, upper, *shapes)


class Symmetric(LocationScale):
    """Z is symmetric about 0, so it declares only its lower tail."""

    def _z_cdf(self, z: Interval, log: bool, *shapes: Interval) -> Interval:
        raise NotImplementedError

    def _z_inverse_cdf(self, tail: np.ndarray, *shapes: float) -> np.ndarray:
        raise NotImplementedError

    def _z_tail(self, z: Interval, upper: bool, log: bool, *shapes: Interval) -> Interval:
        return self._z_cdf(-z if upper else z, log, *shapes)

    def _z_quantile(self, tail: np.ndarray, upper: bool, *shapes: float) -> np.ndarray:
        z = self._z_inverse_cdf(tail, *shapes)
        return -z if upper else z

    def _z_log_density_range(self, z: Interval, *shapes: Interval) -> Interval:
        return self._z_log_density(outward, z, *shapes)  # Exact if z occurs once in the formula.


def stretch(draws: np.ndarray, location: Any, scale: Any) -> np.ndarray:
    """location + scale * draws, in place."""
    if np.ndim(scale) or scale != 1:
        draws *= scale
    if np.ndim(location) or location != 0:
        draws += location
    return draws
