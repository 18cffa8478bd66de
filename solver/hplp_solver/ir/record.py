"""All that is known of a function. Every pass reads it from here, and none keeps its own table."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from hplp_solver.ir.domains import Domain
from hplp_solver.numerics.interval import INF, Interval, quiet

# A formula's first argument is `f`, where f(operator, *operands) applies an operator. It combines
# the results with + - * / and integers, so it runs on arrays, on intervals and on nodes alike.
Formula = Callable[..., Any]


def on_arrays(operator: Operator, *operands: Any) -> Any:
    return operator.array(*operands)


def on_intervals(operator: Operator, *operands: Any) -> Interval:
    assert operator.interval, f"{operator.name} has no enclosure"
    return operator.interval(*map(Interval.of, operands))


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    array: Callable[..., Any]  # One particle along the first axis; NaN stands for NULL.
    exact: Callable[..., Hashable] | None = None  # In the domain. None where it is irrational.
    _: KW_ONLY
    domain: Domain | None  # Outside it the value is NULL. None if only `array` can tell.
    interval: Callable[..., Interval] | None = None  # Encloses the image of what is in the domain.
    partials: Formula | None = None  # (f, value, *args) -> one partial derivative an argument.
    spellings: tuple[str, ...] = ()  # Its names as a function of one real, in every language.

    # Of a function of one argument. Given `partials` and `continuous`, it has a `slope`.
    continuous: bool = False  # On its whole domain, which is an interval.
    secants: Callable[[Interval], Interval] | None = None  # A `slope` better than the partial's.
    bend: int | Formula = 0  # The sign of the second derivative, or (f, value, x) -> one like it.
    monotone: int = 0  # +1 if it rises strictly, -1 if it falls strictly.
    image: tuple[int | None, int | None] = (None, None)  # Its infimum and supremum, if finite.
    inverse: Formula | None = None  # (f, y) -> x, for each y strictly inside `image`.
    growth: Formula | None = None  # (f, x) -> at least its size, in powers, exp and log.

    smt: str = "true"  # SMT-LIB facts about the value {y} of the arguments {0} and {1}.
    smt_exact: bool = False  # Whether those facts fix the value.

    extreme: int = 0  # +1 if it is the greatest of its `Graph.candidates`, -1 if the least.
    keeps_density: bool = False  # Whether it has no point mass if none of its arguments has one.
    keeps_whole: bool = False  # Whether whole arguments give a whole result.
    integer: bool = False  # Whether every result is a whole number.
    boolean: bool = False
    numeric: bool = True  # Whether `exact` takes numbers only.

    @property
    def total(self) -> bool:
        """Whether it has a value wherever its arguments have."""
        return self.domain is not None and not self.domain.clauses

    @property
    def has_slope(self) -> bool:
        return self.continuous or self.secants is not None

    @quiet
    def derivative(self, value: Any, *args: Any) -> tuple[Any, ...]:
        """The partial derivatives on floats, given `array(*args)`. They broadcast against it."""
        assert self.partials, f"{self.name} has no derivative"
        return self.partials(on_arrays, value, *args)

    def clipped(self, x: Interval) -> Interval:
        """Leaves out of a first argument's range what lies beyond the ends of the domain."""
        return x if self.domain is None or self.total else x.clip(*self.domain.limits)

    def slope(self, x: Interval, value: Interval | None = None) -> Interval:
        """Encloses (f(a) - f(b)) / (a - b) for all a and b in both x and the domain.

        Passing `interval(x)` as `value` saves working it out again.
        """
        x = self.clipped(x)
        if self.secants:
            slope = self.secants(x)
        else:
            assert self.continuous and self.partials, f"{self.name} has no slope"
            slope = Interval.of(self.partials(on_intervals, value or on_intervals(self, x), x)[0])
        if self.monotone:
            return slope.clip(0.0, INF) if self.monotone > 0 else slope.clip(-INF, 0.0)
        return slope

    def curvature(self, x: Interval, value: Interval | None = None) -> Any:
        """+1 where it is proved convex on x's part of the domain, -1 if concave, and else 0."""
        sign: Any = self.bend
        if callable(sign):
            x = self.clipped(x)
            bend = sign(on_intervals, value or on_intervals(self, x), x)
            sign = np.where(bend.lo >= 0, 1, np.where(bend.hi <= 0, -1, 0))
        return np.broadcast_to(sign, np.broadcast(x.lo, x.hi).shape)
