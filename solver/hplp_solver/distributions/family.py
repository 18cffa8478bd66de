"""What a distribution declares, once, for both bounds and sampling."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from hplp_solver.numerics.interval import Interval

Kind = Literal["boolean", "index", "count", "continuous", "vector"]


class Arithmetic(Protocol):
    """Formulas are written once over `ops`: arrays, intervals or ground terms.

    Operands also support + - * / and negation, with each other and with ints and Fractions.
    """

    @property
    def pi(self) -> Any: ...
    def constant(self, number: Any) -> Any: ...
    def exp(self, x: Any) -> Any: ...
    def log(self, x: Any) -> Any: ...
    def sqrt(self, x: Any) -> Any: ...
    def abs(self, x: Any) -> Any: ...
    def square(self, x: Any) -> Any: ...
    def power(self, x: Any, y: Any) -> Any: ...
    def minimum(self, x: Any, y: Any) -> Any: ...
    def lgamma(self, x: Any) -> Any: ...
    def xlogy(self, x: Any, y: Any) -> Any:
        """x * log(y), and 0 where x is 0."""


class Requirement(NamedTuple):
    """Parameters are valid only where `value` > 0, or >= 0 if not `strict`."""

    value: Any
    strict: bool
    text: str  # "the standard deviation must be positive"


class Noise(NamedTuple):
    """A variable written as `shape(z)` of a variable z ~ family(*parameters)."""

    family: Family
    parameters: tuple[Any, ...]
    shape: Callable[[Any], Any]


class Family:
    """Flip is "boolean"; categorical is "index", with one weight a parameter and values from 0."""

    name: str
    kind: Kind
    parameters: tuple[str, ...]
    whole: tuple[int, ...] = ()  # The positions of parameters that must be whole numbers.
    # Whether the first parameter is a shape k that cannot grow large on unequal values: at x and y
    # together, the bound from `steepness` holds with a further (4 x y / (x + y) ** 2) ** k.
    sharpens = False

    def __repr__(self) -> str:
        return self.name

    def requirements(self, ops: Arithmetic, *parameters: Any) -> list[Requirement]:
        return []

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        """The least and greatest value, each a parameter, an int, or None where there is none."""
        return None, None

    def sample(self, rng: np.random.Generator, size: int, *parameters: Any) -> np.ndarray:
        """Parameters are floats or arrays of `size`."""
        raise NotImplementedError

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        """The log density or log mass at an x within the support."""
        raise NotImplementedError

    def noise(self, ops: Arithmetic, *parameters: Any) -> Noise | None:
        """Moves location, scale and what else it can out of the parameters."""
        return None

    # Enclosures, valid for every x and parameter within the given intervals.

    def cdf(self, x: Interval, *parameters: Interval) -> Interval:
        """P(X <= x), to relative accuracy in the lower tail."""
        raise NotImplementedError

    def sf(self, x: Interval, *parameters: Interval) -> Interval:
        """P(X > x), to relative accuracy in the upper tail."""
        raise NotImplementedError

    def log_cdf(self, x: Interval, *parameters: Interval) -> Interval:
        """Stays tight where the probability is below the smallest double."""
        raise NotImplementedError

    def log_sf(self, x: Interval, *parameters: Interval) -> Interval:
        raise NotImplementedError

    def log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        """Over any x, infinite or outside the support too; the true range for point parameters.

        For a discrete family it ranges over the whole numbers in x.
        """
        raise NotImplementedError

    def density(self, x: Interval, *parameters: Interval) -> Interval:
        raise NotImplementedError

    def steepness(self, x: Interval) -> Interval | None:
        """A c for which the density at x is at most c times the first parameter, if there is one.

        It keeps a likelihood in check where that parameter is unbounded.
        """
        return None

    def summit(self, x: Interval) -> Interval | None:
        """The location at which x is likeliest, where the last parameters are location and scale.

        It promises that the log density is concave in the log of the scale, which keeps a
        likelihood in check where the scale nears 0.
        """
        return None

    def trend(self, x: Interval, *parameters: Interval) -> np.ndarray:
        """1 where the density never falls on x, -1 where it never rises, 0 where unsure."""
        raise NotImplementedError

    def norm(self, order: int, *parameters: Interval) -> float:
        """An upper bound on E[|X| ** order] ** (1 / order); infinite if that moment is."""
        raise NotImplementedError

    def log_inverse_moment(self, order: Fraction, *parameters: Interval) -> Interval | None:
        """Its upper end bounds log E[X ** -order], if that is known to be finite."""
        return None

    def quantile(self, tail: np.ndarray, upper: bool, *parameters: float) -> np.ndarray:
        """About where the lower or upper tail has this mass. It places cells; no bound uses it."""
        raise NotImplementedError


class BuiltIn(Family):
    """Its class has one instance, so that it keeps its identity when it is sent to a worker."""

    only: ClassVar[Family]

    def __init__(self) -> None:
        type(self).only = self

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (type(self), "only")
