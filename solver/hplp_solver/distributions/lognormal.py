"""The exponential of a normal variable."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, Noise
from hplp_solver.distributions.real import NORMAL
from hplp_solver.distributions.scalar import POSITIVE, REAL, Scalar, image, vanishing
from hplp_solver.numerics.interval import Interval, outward, quiet


class Lognormal(Scalar):
    name = "lognormal"
    parameters = ("mean of the log", "standard deviation of the log")
    domains = (REAL, POSITIVE)

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        return 0, None

    @quiet
    def sample(self, rng: np.random.Generator, size: int, mu: Any, sigma: Any) -> np.ndarray:
        draws = NORMAL.sample(rng, size, mu, sigma)
        return np.exp(draws, out=draws)

    def log_density(self, ops: Arithmetic, x: Any, mu: Any, sigma: Any) -> Any:
        log_x = ops.log(x)
        return NORMAL.log_density(ops, log_x, mu, sigma) - log_x

    def noise(self, ops: Arithmetic, mu: Any, sigma: Any) -> Noise:
        normal = NORMAL.noise(ops, mu, sigma)
        return normal._replace(shape=lambda z: ops.exp(normal.shape(z)))

    def summit(self, x: Interval) -> Interval:
        return outward.log(x)

    def _tail(self, x: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        return NORMAL._tail(outward.log(x), upper, log, *parameters)

    def _mode(self, mu: Interval, sigma: Interval) -> Interval:
        return outward.exp(mu - outward.square(sigma))

    def _log_density_range(self, x: Interval, mu: Interval, sigma: Interval) -> Interval:
        def at(log_x: Interval) -> Interval:
            value = NORMAL._log_density_range(log_x, mu, sigma) - log_x
            return vanishing(value, log_x.infinite())

        return image(at, outward.log(x), lambda: mu - outward.square(sigma))

    def _norm(self, order: int, mu: Interval, sigma: Interval) -> Interval:
        return outward.exp(mu + order * outward.square(sigma) / 2)

    def log_inverse_moment(self, order: Fraction, mu: Interval, sigma: Interval) -> Interval:
        return outward.square(sigma * order) / 2 - mu * order

    def _quantile(self, tail: np.ndarray, upper: bool, mu: float, sigma: float) -> np.ndarray:
        return np.exp(NORMAL._quantile(tail, upper, mu, sigma))
