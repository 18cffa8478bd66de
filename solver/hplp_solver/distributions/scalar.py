"""What the scalar families share, so that each declares only its own formulas."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.distributions.family import Arithmetic, BuiltIn, Kind, Requirement
from hplp_solver.numerics.interval import INF, Interval, outward, quiet
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.numerics.sums import bounded_sum

NARROW_STEPS = 48  # The operations whose rounding still leaves an interval a mere number.
LEAST_DRAW = 1e-290  # Under a small shape many draws would round to 0, outside the support.


class ValidRange(NamedTuple):
    """The valid values of one parameter."""

    lo: float = -INF
    hi: float = INF
    strict: bool = False  # Whether `lo` itself is left out.
    text: str = ""


REAL = ValidRange()
POSITIVE = ValidRange(0, INF, True, "be positive")
NON_NEGATIVE = ValidRange(0, INF, False, "not be negative")
PROBABILITY = ValidRange(0, 1, False, "be between 0 and 1")
POSITIVE_PROBABILITY = ValidRange(0, 1, True, "be above 0 and at most 1")


class Scalar(BuiltIn):
    """Subclasses see parameters clipped to their domains. One method gives both tails, or logs."""

    kind: Kind = "continuous"
    domains: tuple[ValidRange, ...]

    def requirements(self, ops: Arithmetic, *parameters: Any) -> list[Requirement]:
        found = []
        for name, domain, value in zip(self.parameters, self.domains, parameters, strict=True):
            text = f"the {name} must {domain.text}"
            if domain.lo == 0:
                found.append(Requirement(value, domain.strict, text))
            if domain.hi == 1:
                found.append(Requirement(1 - value, False, text))
        return found

    def _clipped(self, parameters: tuple[Interval, ...]) -> list[Interval]:
        pairs = zip(parameters, self.domains, strict=True)
        return [p if d is REAL else p.clip(d.lo, d.hi) for p, d in pairs]

    def cdf(self, x: Interval, *parameters: Interval) -> Interval:
        return self._tail(x, False, False, *self._clipped(parameters)).clip(0.0, 1.0)

    def sf(self, x: Interval, *parameters: Interval) -> Interval:
        return self._tail(x, True, False, *self._clipped(parameters)).clip(0.0, 1.0)

    def log_cdf(self, x: Interval, *parameters: Interval) -> Interval:
        return self._tail(x, False, True, *self._clipped(parameters)).clip(-INF, 0.0)

    def log_sf(self, x: Interval, *parameters: Interval) -> Interval:
        return self._tail(x, True, True, *self._clipped(parameters)).clip(-INF, 0.0)

    def log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        return self._log_density_range(x, *self._clipped(parameters))

    def density(self, x: Interval, *parameters: Interval) -> Interval:
        return outward.exp(self.log_density_range(x, *parameters))

    def trend(self, x: Interval, *parameters: Interval) -> np.ndarray:
        rises, falls = self._slopes(x, *self._clipped(parameters))
        return np.where(rises, 1, np.where(falls, -1, 0))

    def norm(self, order: int, *parameters: Interval) -> float:
        return float(np.max(self._norm(order, *self._clipped(parameters)).hi))

    @quiet
    def quantile(self, tail: np.ndarray, upper: bool, *parameters: float) -> np.ndarray:
        # A positive parameter can round to 0, by which Python's own floats refuse to divide.
        return self._quantile(np.asarray(tail, float), upper, *map(np.float64, parameters))

    def _tail(self, x: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        raise NotImplementedError

    def _mode(self, *parameters: Interval) -> Interval:
        """The density never falls before this point, and never rises after it."""
        raise NotImplementedError

    def _slopes(self, x: Interval, *parameters: Interval) -> tuple[Any, Any]:
        """Where the density never falls, and where it never rises."""
        mode = self._mode(*parameters)
        return x.hi <= mode.lo, x.lo >= mode.hi

    def _log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        raise NotImplementedError

    def _norm(self, order: int, *parameters: Interval) -> Interval:
        """Only the upper end counts."""
        raise NotImplementedError

    def _quantile(self, tail: np.ndarray, upper: bool, *parameters: float) -> np.ndarray:
        raise NotImplementedError


@quiet
def is_narrow(x: Interval) -> bool:
    """Whether x is no wider than rounding makes a number."""
    if x.lo is x.hi:
        return True
    return bool(np.all(np.isfinite(x.lo) & (x.hi - x.lo <= roundoff(np.abs(x.lo), NARROW_STEPS))))


def image(
    function: Callable[[Interval], Interval], x: Interval, turn: Callable[[], Interval]
) -> Interval:
    """The range over x of a function that is monotone on each side of a point in `turn()`."""
    if is_narrow(x):
        return function(x)
    points = Interval.point(x.lo), Interval.point(x.hi), turn().clip(x.lo, x.hi)
    return reduce(Interval.hull, map(function, points))


def past_peak(
    log_density: Callable[[Interval], Interval], shape: Interval, peak: Callable[[], Interval]
) -> Interval:
    """Over a range of shapes, which may have no end: no density rises with it beyond `peak()`."""
    value = log_density(shape)
    if not np.any(shape.hi == INF):
        return value
    before = log_density(shape.clip(-INF, np.maximum(shape.lo, peak().hi)))
    return Interval(value.lo, np.minimum(value.hi, before.hi))


def first_where(holds: Callable[[Any], Any], below: Any, above: Any) -> np.ndarray:
    """Bisects the integers in (below, above] for many tests at once, each false and then true."""
    for _ in range((above - below - 1).bit_length()):
        middle = below // 2 + above // 2 + (below % 2 | above % 2)  # The sum could overflow.
        found = holds(middle)
        below, above = np.where(found, below, middle), np.where(found, middle, above)
    return above


def vanishing(value: Interval, where: Any) -> Interval:
    """A log density, with the density set to 0 in places."""
    return Interval.where(where, -INF, value) if np.any(where) else value


def within(log_density: Interval, x: Interval, least: Any, greatest: Any) -> Interval:
    """Extends a log density, enclosed over the part of x in the support, to all of x."""
    a, b = Interval.of(least), Interval.of(greatest)
    return Interval(
        np.where((x.lo < a.hi) | (x.hi > b.lo), -INF, log_density.lo)[()],
        np.where((x.hi < a.lo) | (x.lo > b.hi), -INF, log_density.hi)[()],
    )


def share(part: Interval, rest: Interval) -> Interval:
    """part / (part + rest), where negative amounts count as 0 and at least one is positive."""
    part, rest = part.clip(0.0, INF), rest.clip(0.0, INF)
    ratio = Interval.where(part.hi == 0, 0, 1 / (1 + (rest / part).clip(0.0, INF)))
    return Interval.where((rest.hi == 0) & (part.hi > 0), 1, ratio).clip(0.0, 1.0)


def rising_mean(start: Any, count: int) -> Interval:
    """The geometric mean of start, start + 1, ..., which is a gamma variable's norm."""
    start = Interval.of(start)
    steps = np.arange(count).reshape(-1, *[1] * np.broadcast(start.lo, start.hi).ndim)
    return outward.exp(bounded_sum(outward.log(start + steps)) / count)


def log_gamma_ratio(top: Interval, bottom: Interval) -> Interval | None:
    """None unless both are positive: the moments that have this form are then infinite."""
    return outward.lgamma(top) - outward.lgamma(bottom) if min(top.lo, bottom.lo) > 0 else None
