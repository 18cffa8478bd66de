"""Choices among a few alternatives, numbered from 0."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np

from hplp_solver.distributions.counts import CountFamily, invert
from hplp_solver.distributions.family import Arithmetic, Kind, Requirement
from hplp_solver.distributions.scalar import PROBABILITY, Scalar
from hplp_solver.numerics.interval import INF, Interval, outward

SLACK = 10**9  # Computed weights may miss a total of 1 by one part in this many.
LEAST_BYTEWISE = 4000  # Fewer flips are drawn sooner as doubles.


class Categorical(CountFamily):
    """Takes any number of parameters: the weights of 0, 1, 2, ..."""

    name = "categorical"
    kind: Kind = "index"
    parameters = ("weight",)

    def requirements(self, ops: Arithmetic, *weights: Any) -> list[Requirement]:
        excess = (sum(weights) - 1) * SLACK
        return [
            *(Requirement(weight, False, "a weight must not be negative") for weight in weights),
            *(Requirement(1 + x, False, "the weights must sum to 1") for x in (excess, -excess)),
        ]

    def support(self, *weights: Any) -> tuple[Any, Any]:
        return 0, len(weights) - 1

    def sample(self, rng: np.random.Generator, size: int, *weights: Any) -> np.ndarray:
        return invert(list(accumulate(weights[:-1])), rng, size)

    def log_density(self, ops: Arithmetic, x: Any, *weights: Any) -> Any:
        one = ops.constant(1)
        return ops.log(
            sum(w * (1 - ops.minimum(ops.abs(x - i), one)) for i, w in enumerate(weights))
        )

    def _clipped(self, parameters: tuple[Interval, ...]) -> list[Interval]:
        return [weight.clip(0.0, 1.0) for weight in parameters]

    def _weights(self, *parameters: Interval) -> tuple[Interval, ...]:
        return parameters

    def _whole_tail(self, k: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        mass = Interval.exact(0)
        for i, weight in enumerate(self._weights(*parameters)):
            surely, possibly = (k.hi < i, k.lo < i) if upper else (k.lo >= i, k.hi >= i)
            mass += Interval(weight.lo * surely, weight.hi * possibly)
        return outward.log(mass) if log else mass

    def _slopes(self, x: Interval, *parameters: Interval) -> tuple[Any, Any]:
        single = np.ceil(x.lo) >= np.floor(x.hi)
        return single, single

    def _log_mass(self, k: Interval, *parameters: Interval) -> Interval:
        mass = Interval(1.0, 0.0)
        for i, weight in enumerate(self._weights(*parameters)):
            mass = Interval.where((k.lo <= i) & (i <= k.hi), mass.hull(weight), mass)
        return outward.log(mass.clip(0.0, INF))

    def _norm(self, order: int, *parameters: Interval) -> Interval:
        return self._ends(*parameters)[1]


class Flip(Categorical):
    """As a number, false is 0 and true is 1."""

    name = "flip"
    kind: Kind = "boolean"
    parameters = ("probability",)
    domains = (PROBABILITY,)

    def requirements(self, ops: Arithmetic, p: Any) -> list[Requirement]:
        return Scalar.requirements(self, ops, p)

    def support(self, p: Any) -> tuple[Any, Any]:
        return 0, 1

    def sample(self, rng: np.random.Generator, size: int, p: Any) -> np.ndarray:
        if np.ndim(p) or size < LEAST_BYTEWISE:
            return rng.random(size) < p
        # Compares a uniform number with p a byte at a time: the first nearly always decides.
        first = rng.integers(0, 2**64, -(-size // 8), np.uint64).view(np.uint8)[:size]
        digit = min(int(p * 256), 255)
        draws, ties = first < digit, np.flatnonzero(first == digit)
        draws[ties] = rng.random(ties.size) < p * 256 - digit
        return draws

    def log_density(self, ops: Arithmetic, x: Any, p: Any) -> Any:
        return ops.log(x * p + (1 - x) * (1 - p))

    def _weights(self, p: Interval) -> tuple[Interval, ...]:
        return 1 - p, p
