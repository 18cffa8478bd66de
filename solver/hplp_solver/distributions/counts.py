"""The families on whole numbers."""

# Each family names the parameters that the base classes take as a list.
# mypy: disable-error-code="override"

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hplp_solver.distributions.family import Arithmetic, Kind, Requirement
from hplp_solver.distributions.positive import exponential_tail
from hplp_solver.distributions.scalar import (
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_PROBABILITY,
    PROBABILITY,
    REAL,
    Scalar,
    first_where,
    image,
    rising_mean,
    share,
    vanishing,
    within,
)
from hplp_solver.errors import LimitError
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward, quiet

EXACT = 2.0**53  # Doubles hold every whole number up to this.
MOST_DRAWN = 1e13  # NumPy's samplers lose their accuracy on larger means,
MOST_INTEGER = 1e18  # and its integers end a little after this.
FEW_EDGES = 20  # A pass for each is quicker than a table.
MOST_TABLED_MEAN, LEAST_TABLED_DRAWS = 30, 2000  # Where a table beats NumPy's Poisson sampler.


def whole_numbers(x: Interval) -> Interval:
    """From the first whole number in x to the last; lo > hi if it has none."""
    if x.lo is x.hi and np.all(np.floor(x.lo) == x.lo):
        return x
    return Interval(np.ceil(x.lo), np.floor(x.hi))


def _plus(a: Interval, b: Any) -> Interval:
    """A sum of whole numbers, which needs no rounding unless it is huge."""
    total = a + b
    return Interval.where(total.magnitude() < EXACT / 16, total.map(np.rint), total)


def invert(cumulative: Any, rng: np.random.Generator, size: int) -> np.ndarray:
    """Counts the `cumulative` probabilities, floats or arrays, that a uniform draw passes."""
    u, edges = rng.random(size), len(cumulative)
    if edges < FEW_EDGES or np.ndim(cumulative[-1]):
        count: Any = np.zeros(size, np.int8 if edges < FEW_EDGES else np.int32)
        for edge in cumulative:
            count += (u >= edge).view(np.int8)
        return count
    # A guide table over equal cells settles nearly every draw with one look-up.
    cells = 32 << edges.bit_length()
    scaled = np.multiply(cumulative, cells)
    guide = np.searchsorted(scaled, np.arange(cells + 1), side="right").astype(np.int32)
    u *= cells
    draws = np.where(guide[:-1] == guide[1:], guide[:-1], np.int32(-1)).take(u.astype(np.intp))
    unsettled = np.flatnonzero(draws < 0)
    draws[unsettled] = np.searchsorted(scaled, u[unsettled], side="right")
    return draws


class CountFamily(Scalar):
    """`_whole_tail` sees only whole numbers k, and its value counts only within the support."""

    kind: Kind = "count"

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        return 0, None

    def _clipped(self, parameters: tuple[Interval, ...]) -> list[Interval]:
        clipped = super()._clipped(parameters)
        for position in self.whole:
            inner = whole_numbers(clipped[position])
            clipped[position] = Interval.where(inner.lo <= inner.hi, inner, inner.lo)
        return clipped

    def _ends(self, *parameters: Interval) -> tuple[Interval, Interval]:
        least, greatest = self.support(*parameters)
        return Interval.of(least), Interval.of(INF if greatest is None else greatest)

    def _drawable(self, count: Any, most: float = MOST_DRAWN) -> Any:
        if np.max(np.abs(count), initial=0) > most:
            raise LimitError(
                f"{self.name} cannot be sampled with counts above {most:.0e}".replace("+", ""),
                hint="use a continuous distribution at this size",
            )
        return count

    def _whole_tail(self, k: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        raise NotImplementedError

    def _likeliest(self, k: Interval, *others: Interval) -> Interval:
        """The value of the last parameter that gives k the most mass."""
        raise NotImplementedError

    def _tail(self, x: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        k = outward.floor(x)
        least, greatest = self._ends(*parameters)
        value = self._whole_tail(k.clip(least.lo, INF), upper, log, *parameters)
        zero, one = (-INF, 0.0) if log else (0.0, 1.0)
        before = k.hi < least.lo, k.lo < least.hi  # Surely, and possibly.
        after = (k.lo >= greatest.hi), k.hi >= greatest.lo
        empty, full = (after, before) if upper else (before, after)
        return Interval(
            np.where(full[0], one, np.where(empty[1], zero, value.lo))[()],
            np.where(empty[0], zero, np.where(full[1], one, value.hi))[()],
        )

    def _log_mass(self, k: Interval, *parameters: Interval) -> Interval:
        """Over whole numbers k in the support."""
        *others, last = parameters

        def at(n: Interval) -> Interval:
            def given(p: Interval) -> Interval:
                return vanishing(self.log_density(outward, n, *others, p), p.lo == INF)

            return vanishing(image(given, last, lambda: self._likeliest(n, *others)), n.lo == INF)

        return image(at, k, lambda: self._mode(*parameters))

    def _log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        k = whole_numbers(x)
        least, greatest = self._ends(*parameters)
        empty = k.lo > k.hi
        inside = Interval.where(empty, k.lo, k).clip(least.lo, greatest.hi)
        value = self._log_mass(inside, *parameters).clip(-INF, 0.0)
        return vanishing(within(value, k, least, greatest), empty)

    def _quantile(self, tail: np.ndarray, upper: bool, *parameters: float) -> np.ndarray:
        points = [Interval.point(p) for p in parameters]
        least, greatest = (float(end.lo) for end in self._ends(*points))

        def reached(k: Any) -> Any:
            mass = self._tail(Interval.point(k), upper, False, *points)
            return mass.lo <= tail if upper else mass.hi >= tail

        span = 16.0
        while least + span < min(greatest, EXACT) and not np.all(reached(least + span)):
            span *= 16
        found = first_where(lambda steps: reached(least + steps), -1, int(span))
        return np.minimum(least + found, greatest)


class Poisson(CountFamily):
    name = "poisson"
    parameters = ("mean",)
    domains = (NON_NEGATIVE,)

    def sample(self, rng: np.random.Generator, size: int, mean: Any) -> np.ndarray:
        if np.ndim(mean) or mean > MOST_TABLED_MEAN or size < LEAST_TABLED_DRAWS:
            return rng.poisson(self._drawable(mean), size)
        # The table runs on until what is left is far below the spacing of uniform doubles.
        ratios = mean / np.arange(1, 20 + mean + 10 * math.sqrt(mean))
        return invert(np.cumprod(np.append(math.exp(-mean), ratios)).cumsum(), rng, size)

    def log_density(self, ops: Arithmetic, x: Any, mean: Any) -> Any:
        return ops.xlogy(x, mean) - mean - ops.lgamma(x + 1)

    def _whole_tail(self, k: Interval, upper: bool, log: bool, mean: Interval) -> Interval:
        return special.gamma(_plus(k, 1), mean, not upper, log)

    def _mode(self, mean: Interval) -> Interval:
        return outward.floor(mean)

    def _likeliest(self, k: Interval) -> Interval:
        return k

    def _norm(self, order: int, mean: Interval) -> Interval:
        return rising_mean(mean.hi, order)  # Its moments are below those of gamma(mean, 1).


class Binomial(CountFamily):
    name = "binomial"
    parameters = ("number of trials", "probability")
    domains = (NON_NEGATIVE, PROBABILITY)
    whole = (0,)

    def support(self, n: Any, p: Any) -> tuple[Any, Any]:
        return 0, n

    def sample(self, rng: np.random.Generator, size: int, n: Any, p: Any) -> np.ndarray:
        return rng.binomial(np.asarray(self._drawable(n)).astype(np.int64), p, size)

    def log_density(self, ops: Arithmetic, x: Any, n: Any, p: Any) -> Any:
        ways = ops.lgamma(n + 1) - ops.lgamma(x + 1) - ops.lgamma(n - x + 1)
        return ways + ops.xlogy(x, p) + ops.xlogy(n - x, 1 - p)

    def _whole_tail(
        self, k: Interval, upper: bool, log: bool, n: Interval, p: Interval
    ) -> Interval:
        a, b = _plus(k, 1), _plus(n, -k).clip(1.0, INF)
        return special.beta(a, b, p, 1 - p, log) if upper else special.beta(b, a, 1 - p, p, log)

    def _mode(self, n: Interval, p: Interval) -> Interval:
        return outward.floor((n + 1) * p)

    def _likeliest(self, k: Interval, n: Interval) -> Interval:
        return Interval.where(n.hi == 0, 0, k / n)

    def _norm(self, order: int, n: Interval, p: Interval) -> Interval:
        return outward.minimum(n, rising_mean((n * p).hi, order))


class NegativeBinomial(CountFamily):
    """The number of failures before the r-th success."""

    name = "negative_binomial"
    parameters = ("number of successes", "probability")
    domains = (POSITIVE, POSITIVE_PROBABILITY)

    def sample(self, rng: np.random.Generator, size: int, r: Any, p: Any) -> np.ndarray:
        return rng.poisson(self._drawable(rng.standard_gamma(r, size) * ((1 - p) / p)))

    def log_density(self, ops: Arithmetic, x: Any, r: Any, p: Any) -> Any:
        ways = ops.lgamma(x + r) - ops.lgamma(x + 1) - ops.lgamma(r)
        return ways + r * ops.log(p) + ops.xlogy(x, 1 - p)

    def _whole_tail(
        self, k: Interval, upper: bool, log: bool, r: Interval, p: Interval
    ) -> Interval:
        b = _plus(k, 1)
        return special.beta(b, r, 1 - p, p, log) if upper else special.beta(r, b, p, 1 - p, log)

    def _mode(self, r: Interval, p: Interval) -> Interval:
        return outward.floor((r - 1) * (1 / p - 1)).clip(0.0, INF)

    def _likeliest(self, k: Interval, r: Interval) -> Interval:
        return share(r, k)

    def _norm(self, order: int, r: Interval, p: Interval) -> Interval:
        # It is Poisson with a gamma mean m, and a Poisson's norm is below m + (order - 1) / 2.
        return (1 / p - 1) * rising_mean(r.hi, order) + (order - 1) / 2


NEGATIVE_BINOMIAL = NegativeBinomial()


class Geometric(CountFamily):
    """The number of failures before the first success."""

    name = "geometric"
    parameters = ("probability",)
    domains = (POSITIVE_PROBABILITY,)

    @quiet
    def sample(self, rng: np.random.Generator, size: int, p: Any) -> np.ndarray:
        draws = rng.standard_exponential(size)
        draws /= -np.log1p(-p)
        return np.floor(draws, out=draws)  # Floats, since a tiny p overflows any integer type.

    def log_density(self, ops: Arithmetic, x: Any, p: Any) -> Any:
        return ops.log(p) + ops.xlogy(x, 1 - p)

    def _whole_tail(self, k: Interval, upper: bool, log: bool, p: Interval) -> Interval:
        return exponential_tail((k + 1) * -outward.log1p(-p), upper, log)

    def _mode(self, p: Interval) -> Interval:
        return Interval.exact(0)

    def _likeliest(self, k: Interval) -> Interval:
        return 1 / (k + 1)

    def _norm(self, order: int, p: Interval) -> Interval:
        return NEGATIVE_BINOMIAL._norm(order, Interval.exact(1), p)


class UniformInt(CountFamily):
    """Both ends are included."""

    name = "uniform_int"
    parameters = ("lower end", "upper end")
    domains = (REAL, REAL)
    whole = (0, 1)

    def requirements(self, ops: Arithmetic, lo: Any, hi: Any) -> list[Requirement]:
        return [Requirement(hi - lo, False, "the lower end must not be above the upper end")]

    def support(self, lo: Any, hi: Any) -> tuple[Any, Any]:
        return lo, hi

    def sample(self, rng: np.random.Generator, size: int, lo: Any, hi: Any) -> np.ndarray:
        lo, hi = self._drawable(lo, MOST_INTEGER), self._drawable(hi, MOST_INTEGER)
        if np.ndim(lo) == np.ndim(hi) == 0:
            dtype = np.int32 if max(-lo, hi) < 2**30 else np.int64
            return rng.integers(int(lo), int(hi) + 1, size, dtype)
        count = np.subtract(hi, lo, dtype=float) + 1
        if np.max(count, initial=0) > 2**20:  # Scaling a double would show its 53 bits.
            return rng.integers(np.asarray(lo, np.int64), np.asarray(hi, np.int64) + 1, size)
        return (rng.random(size) * count).astype(np.int64) + np.asarray(lo, np.int64)

    def log_density(self, ops: Arithmetic, x: Any, lo: Any, hi: Any) -> Any:
        return -ops.log(hi - lo + 1)

    def _whole_tail(
        self, k: Interval, upper: bool, log: bool, lo: Interval, hi: Interval
    ) -> Interval:
        below, above = k - lo + 1, hi - k
        mass = share(above, below) if upper else share(below, above)
        return outward.log(mass) if log else mass

    def _slopes(self, x: Interval, lo: Interval, hi: Interval) -> tuple[Any, Any]:
        return x.hi <= hi.lo, x.lo >= lo.hi

    def _log_mass(self, k: Interval, lo: Interval, hi: Interval) -> Interval:
        return self.log_density(outward, k, lo.clip(-INF, k.hi), hi.clip(k.lo, INF))

    def _norm(self, order: int, lo: Interval, hi: Interval) -> Interval:
        return outward.abs(lo.hull(hi))
