"""Interval arithmetic with outward rounding: every bound passes through this module.

Ends are floats or float arrays that broadcast. They may be infinite, and are never NaN.
Scalars are rounded exactly. Arrays are padded by an ulp or two, which keeps zeros and signs.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

EPS = 2.0**-52
TINY = sys.float_info.min  # The smallest normal double: it covers any underflow.
HUGE = sys.float_info.max
INF = math.inf
VAST = 1e300  # A cap that leaves room to add many such numbers.

# Empirical pads, tested against mpmath like those in special.py.
ELEMENTARY_PAD = 8 * EPS  # exp, log, powers and trigonometry, relative to the result.
GAMMA_PAD = 24 * EPS  # lgamma and digamma, relative to the result's size plus 1.

quiet = np.errstate(all="ignore")  # Use these two as decorators only: `with` is not re-entrant.
_trapping = np.errstate(all="raise")  # The processor's flags find the rare hard cases for free.


@quiet
def down(x: Any) -> Any:
    """A number below every real that rounds to x."""
    x = np.minimum(x, HUGE)
    return np.fmax(x - (np.abs(x) * EPS + TINY), -INF)


def up(x: Any) -> Any:
    """A number above every real that rounds to x."""
    return -down(-x)


class Interval:
    """The reals from `lo` to `hi`. A plain number or array as an operand counts as exact."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # Makes `array * interval` come here.

    def __init__(self, lo: Any, hi: Any) -> None:
        self.lo, self.hi = lo, hi

    @staticmethod
    def point(x: Any) -> Interval:
        x = np.asarray(x, float)[()]
        return Interval(x, x)

    @staticmethod
    def exact(number: int | Fraction) -> Interval:
        """The tightest enclosure: a point if a double equals the number."""
        return _scalar(*_bracket(number.numerator, number.denominator))

    @staticmethod
    def of(x: Any) -> Interval:
        if type(x) is Interval:
            return x
        return Interval.exact(x) if type(x) is int or type(x) is Fraction else Interval.point(x)

    @staticmethod
    def where(condition: Any, then: Any, otherwise: Any) -> Interval:
        a, b = Interval.of(then), Interval.of(otherwise)
        if np.ndim(condition) == 0 and not _has_arrays(a, b):
            return a if condition else b
        lo = np.where(condition, a.lo, b.lo)
        points = a.lo is a.hi and b.lo is b.hi
        return Interval(lo, lo if points else np.where(condition, a.hi, b.hi))

    def __repr__(self) -> str:
        return f"Interval({self.lo}, {self.hi})"

    def __getitem__(self, index: Any) -> Interval:
        return self.map(lambda end: end[index])

    def map(self, function: Callable[[Any], Any]) -> Interval:
        """Applies an exact function that never falls, or a rearrangement, to both ends."""
        lo = function(self.lo)
        return Interval(lo, lo if self.lo is self.hi else function(self.hi))

    def hull(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def meet(self, other: Interval) -> Interval:
        """The intersection; lo > hi where there is none."""
        return Interval(np.maximum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def clip(self, lo: Any, hi: Any) -> Interval:
        """Moves both ends into [lo, hi], so the result is never empty."""
        return self.map(lambda end: np.minimum(np.maximum(end, lo), hi))

    @quiet
    def mid(self) -> Any:
        """A finite point inside: the centre, or else the point nearest to 0."""
        centre = 0.5 * self.lo + 0.5 * self.hi
        inside = np.clip(np.where(np.isfinite(centre), centre, 0.0), self.lo, self.hi)
        return np.clip(inside, -HUGE, HUGE)

    def magnitude(self) -> Any:
        return np.maximum(-self.lo, self.hi)

    def infinite(self) -> Any:
        """Where this is an infinite point, such as the log of an exact 0."""
        return (self.lo == INF) | (self.hi == -INF)

    @quiet
    def padded(self, relative: Any) -> Interval:
        """Moves each end outward by a fraction, below 1, of its size."""
        return _widen(self.lo, self.hi, relative)

    def __neg__(self) -> Interval:
        lo = 0.0 - self.hi  # Unlike -x, this never makes a negative zero.
        return Interval(lo, lo if self.lo is self.hi else 0.0 - self.lo)

    def __add__(self, other: Any) -> Interval:
        a, b = self, Interval.of(other)
        if not _has_arrays(a, b):
            return _scalar(_sum_below(a.lo, b.lo), 0.0 - _sum_below(-a.hi, -b.hi))
        if _equals(a, 0) or _equals(b, 0):
            return b if _equals(a, 0) else a
        try:
            return _plain_sum(a, b)
        except FloatingPointError:
            return _careful_sum(a, b)

    def __mul__(self, other: Any) -> Interval:
        a, b = self, Interval.of(other)
        if not _has_arrays(a, b):
            return _scalar_corners(_bracket_product, a, b)
        if _equals(a, 1) or _equals(b, 1):
            return b if _equals(a, 1) else a
        positive = _least(a.lo) >= 0 and _least(b.lo) >= 0
        try:
            return _plain_product(a, b, positive)
        except FloatingPointError:
            return _careful_product(a, b, positive)

    def __truediv__(self, other: Any) -> Interval:
        """Encloses the quotients by every divisor but 0."""
        b = Interval.of(other)
        if not _has_arrays(self, b) and (b.lo > 0 or b.hi < 0):
            return _scalar_corners(_bracket_quotient, self, b)
        return self * _reciprocal(b)

    def __sub__(self, other: Any) -> Interval:
        return self + -Interval.of(other)

    def __rsub__(self, other: Any) -> Interval:
        return -self + other

    def __rtruediv__(self, other: Any) -> Interval:
        return Interval.of(other) / self

    __radd__ = __add__
    __rmul__ = __mul__


WHOLE_LINE = Interval(np.float64(-INF), np.float64(INF))


def _has_arrays(a: Interval, b: Interval) -> bool:
    return np.ndarray in (type(a.lo), type(a.hi), type(b.lo), type(b.hi))


def _equals(x: Interval, number: int) -> bool:
    return not _has_arrays(x, x) and x.lo == number == x.hi


def _least(end: Any) -> Any:
    return np.minimum.reduce(end, None, float, initial=INF) if type(end) is np.ndarray else end


def _ends(x: Interval) -> tuple[Any, ...]:
    return (x.lo,) if x.lo is x.hi else (x.lo, x.hi)


# Scalars, in Python's own floats and integers


def _scalar(lo: float, hi: float) -> Interval:
    low = np.float64(lo)
    return Interval(low, low if lo == hi else np.float64(hi))


def _bracket(top: int, bottom: int) -> tuple[float, float]:
    """The doubles next to top / bottom, for a positive bottom."""
    try:
        near = top / bottom
    except OverflowError:
        return (HUGE, INF) if top > 0 else (-INF, -HUGE)
    n, d = near.as_integer_ratio()
    excess = n * bottom - top * d
    if excess > 0:
        return math.nextafter(near, -INF), near
    return near, math.nextafter(near, INF) if excess else near


def _sum_below(x: float, y: float) -> float:
    x, y = float(x), float(y)
    total = x + y
    if not math.isfinite(total):
        return -INF if total != INF else INF if INF in (x, y) else HUGE
    error = y - (total - x) if abs(x) >= abs(y) else x - (total - y)  # Exact, as Dekker showed.
    return total if error >= 0 else math.nextafter(total, -INF)


def _bracket_product(x: float, y: float) -> tuple[float, float]:
    if math.isinf(x) or math.isinf(y):
        return (x * y, x * y) if x and y else (0.0, 0.0)
    (a, b), (c, d) = x.as_integer_ratio(), y.as_integer_ratio()
    return _bracket(a * c, b * d)


def _bracket_quotient(x: float, y: float) -> tuple[float, float]:
    if math.isinf(x) or math.isinf(y):
        return (0.0, 0.0) if math.isinf(y) else (x / y, x / y)
    (a, b), (c, d) = x.as_integer_ratio(), y.as_integer_ratio()
    return _bracket(a * d, b * c) if c > 0 else _bracket(-a * d, -b * c)


def _scalar_corners(
    bracket: Callable[[float, float], tuple[float, float]], a: Interval, b: Interval
) -> Interval:
    ends = [end for x in _ends(a) for y in _ends(b) for end in bracket(float(x), float(y))]
    return _scalar(min(ends), max(ends))


# Arrays


def _widen(lo: Any, hi: Any, relative: Any = EPS) -> Interval:
    return Interval(lo * (1 - np.copysign(relative, lo)), hi * (1 + np.copysign(relative, hi)))


def _overflowed(x: Interval, *operands: Interval) -> Interval:
    """Where a result overflowed the true value is finite, unless an operand is infinite."""
    if np.max(x.lo, initial=0) < INF and np.min(x.hi, initial=0) > -INF:
        return x
    limit = np.where(reduce(np.logical_or, [a.infinite() for a in operands], False), INF, HUGE)
    return Interval(np.minimum(x.lo, limit), np.maximum(x.hi, -limit))


@_trapping
def _plain_sum(a: Interval, b: Interval) -> Interval:
    lo = a.lo + b.lo
    return _widen(lo, lo if a.lo is a.hi and b.lo is b.hi else a.hi + b.hi)


@quiet
def _careful_sum(a: Interval, b: Interval) -> Interval:
    return _overflowed(_widen(np.fmax(a.lo + b.lo, -INF), np.fmin(a.hi + b.hi, INF)), a, b)


@_trapping
def _plain_product(a: Interval, b: Interval, positive: bool) -> Interval:
    if positive:
        return Interval(a.lo * b.lo * (1 - EPS), a.hi * b.hi * (1 + EPS))
    corners = [x * y for x in _ends(a) for y in _ends(b)]
    return _widen(reduce(np.minimum, corners), reduce(np.maximum, corners))


@quiet
def _careful_product(a: Interval, b: Interval, positive: bool) -> Interval:
    """Allows for underflow, overflow and 0 * inf."""
    if positive:
        lo = np.fmax(a.lo * b.lo * (1 - EPS) - TINY, 0.0)
        hi = np.where((a.hi > 0) & (b.hi > 0), a.hi * b.hi * (1 + EPS) + TINY, 0.0)
        return _overflowed(Interval(lo, hi), a, b)
    corners = [x * y for x in _ends(a) for y in _ends(b)]
    # A NaN is 0 * inf. Another corner then gives 0 or passes it, unless all are NaN.
    lo, hi = reduce(np.fmin, corners), reduce(np.fmax, corners)
    lost = reduce(np.logical_or, map(np.isnan, corners))
    wide = _widen(np.where(lost, np.fmin(lo, 0.0), lo), np.where(lost, np.fmax(hi, 0.0), hi))
    negative = ((a.lo < 0) & (b.hi > 0)) | ((a.hi > 0) & (b.lo < 0))
    plus = ((a.hi > 0) & (b.hi > 0)) | ((a.lo < 0) & (b.lo < 0))
    lo = np.maximum(wide.lo - TINY, np.where(negative, -INF, 0.0))
    return _overflowed(Interval(lo, np.minimum(wide.hi + TINY, np.where(plus, INF, 0.0))), a, b)


@quiet
def _reciprocal(x: Interval) -> Interval:
    # A reciprocal is at least 2 ** -1024, so rounding moves even a subnormal one by 2 EPS.
    inverse = _overflowed(_widen(np.divide(1.0, x.hi), np.divide(1.0, x.lo), 4 * EPS))
    if _least(x.lo) > 0:
        return inverse
    bounded_below = (x.hi < 0) | ((x.lo >= 0) & (x.hi > 0))
    bounded_above = (x.lo > 0) | ((x.hi <= 0) & (x.lo < 0))
    return Interval(
        np.where(bounded_below, inverse.lo, -INF)[()], np.where(bounded_above, inverse.hi, INF)[()]
    )


def _rising(function: Callable[[Any], Any], x: Interval, pad: float = ELEMENTARY_PAD) -> Interval:
    image = x.map(function)
    return _widen(image.lo, image.hi, pad)


def _near_identity(function: Callable[[Any], Any], x: Interval) -> Interval:
    """For a rising function that is close to x near 0, where a relative pad would underflow."""
    y = _rising(function, x)
    return Interval(y.lo - np.minimum(np.abs(y.lo), TINY) - TINY * (x.lo < 0),
                    y.hi + np.minimum(np.abs(y.hi), TINY) + TINY * (x.hi > 0))  # fmt: skip


def _gamma_pad(value: Any) -> Interval:
    return _overflowed(_widen(value - GAMMA_PAD, value + GAMMA_PAD, GAMMA_PAD))


def _positive_power(x: Interval, y: Interval) -> Interval:
    corners = [np.power(np.abs(a), b, dtype=float) for a in _ends(x) for b in _ends(y)]
    lo, hi = reduce(np.minimum, corners), reduce(np.maximum, corners)
    lo = np.clip(lo * (1 - ELEMENTARY_PAD) - TINY, 0.0, HUGE)
    hi = hi * (1 + ELEMENTARY_PAD) + TINY * (x.hi > 0)
    at_least_one = ((x.lo >= 1) | (y.hi <= 0)) & ((x.hi <= 1) | (y.lo >= 0))
    at_most_one = ((x.hi <= 1) | (y.hi <= 0)) & ((x.lo >= 1) | (y.lo >= 0))
    return Interval(np.maximum(lo, 1.0 * at_least_one), np.where(at_most_one, np.fmin(hi, 1), hi))


def _passes(turns: Interval, phase: float) -> Any:
    """Whether `turns` may contain a whole number plus `phase`."""
    shifted = turns - phase
    return np.floor(shifted.hi) >= shifted.lo


class Outward:
    """Functions of intervals. A partial one encloses the image of what lies in its domain."""

    pi = Interval(np.float64(math.pi), np.float64(math.nextafter(math.pi, INF)))

    def constant(self, number: int | Fraction) -> Interval:
        return Interval.exact(number)

    def abs(self, x: Any) -> Interval:
        x = Interval.of(x)
        if x.lo is x.hi:
            return x.map(np.abs)
        return Interval(np.maximum(np.maximum(x.lo, -x.hi), 0.0), x.magnitude())

    def minimum(self, x: Any, y: Any) -> Interval:
        x, y = Interval.of(x), Interval.of(y)
        return Interval(np.minimum(x.lo, y.lo), np.minimum(x.hi, y.hi))

    def maximum(self, x: Any, y: Any) -> Interval:
        x, y = Interval.of(x), Interval.of(y)
        return Interval(np.maximum(x.lo, y.lo), np.maximum(x.hi, y.hi))

    def floor(self, x: Any) -> Interval:
        return Interval.of(x).map(np.floor)

    def square(self, x: Any) -> Interval:
        size = self.abs(x)
        return size * size

    @quiet
    def sqrt(self, x: Any) -> Interval:
        return _rising(np.sqrt, Interval.of(x).clip(0.0, INF), EPS)  # IEEE 754 rounds it correctly.

    @quiet
    def exp(self, x: Any) -> Interval:
        x = Interval.of(x)
        y = x.map(np.exp)
        lo = np.maximum(y.lo * (1 - ELEMENTARY_PAD) - TINY, x.lo >= 0)
        hi = y.hi * (1 + ELEMENTARY_PAD) + TINY * (x.hi > -INF)
        return _overflowed(Interval(lo, np.where(x.hi <= 0, np.minimum(hi, 1.0), hi)[()]), x)

    @quiet
    def expm1(self, x: Any) -> Interval:
        return _overflowed(_near_identity(np.expm1, Interval.of(x))).clip(-1.0, INF)

    @quiet
    def log(self, x: Any) -> Interval:
        return _rising(np.log, Interval.of(x).clip(0.0, INF))

    @quiet
    def log1p(self, x: Any) -> Interval:
        return _near_identity(np.log1p, Interval.of(x).clip(-1.0, INF))

    def sigmoid(self, x: Any) -> Interval:
        return (1 / (1 + self.exp(-Interval.of(x)))).clip(0.0, 1.0)

    @quiet
    def softplus(self, x: Any) -> Interval:
        """log(1 + exp(x)), in a form whose three steps neither overflow nor amplify errors."""
        x = Interval.of(x)
        y = _rising(
            lambda t: np.maximum(t, 0) + np.log1p(np.exp(-np.abs(t))), x, 3 * ELEMENTARY_PAD
        )
        return Interval(np.maximum(y.lo - TINY, 0.0), y.hi + TINY * (x.hi > -INF))

    def cosh(self, x: Any) -> Interval:
        size = self.abs(x)
        lo, hi = (self.exp(end) + self.exp(-end) for end in (size.lo, size.hi))
        return Interval(lo.lo, hi.hi) / 2

    def xlogy(self, x: Any, y: Any) -> Interval:
        return x * self.log(y)

    @quiet
    def power(self, x: Any, y: Any) -> Interval:
        """A negative base counts only with whole exponents, and 0 ** 0 is 1."""
        x, y = Interval.of(x), Interval.of(y)
        if _equals(y, 1) or _equals(y, 2) or _equals(y, -1):
            return x if y.lo == 1 else self.square(x) if y.lo == 2 else 1 / x
        result = _positive_power(x.clip(0.0, INF), y)
        whole = Interval(np.ceil(y.lo), np.floor(y.hi))
        negative = (x.lo < 0) & (whole.lo <= whole.hi)
        if np.any(negative):
            size = _positive_power((-x).clip(0.0, INF), whole)
            signed = Interval.where(whole.lo % 2 == 1, -size, size)
            signed = Interval.where(whole.lo < whole.hi, size.hull(-size), signed)
            both = Interval.where((x.hi < 0) | ((x.hi == 0) & (y.hi < 0)), signed, result)
            result = Interval.where(negative, both.hull(signed), result)
        return result.map(lambda end: end[()])

    @quiet
    def atan(self, x: Any) -> Interval:
        return _near_identity(np.arctan, Interval.of(x))

    def sin(self, x: Any) -> Interval:
        return self._wave(np.sin, Interval.of(x), 0.25)

    def cos(self, x: Any) -> Interval:
        return self._wave(np.cos, Interval.of(x), 0.0)

    @quiet
    def _wave(self, function: Callable[[Any], Any], x: Interval, crest: float) -> Interval:
        a, b = function(x.lo), function(x.hi)
        ends = _near_identity(np.positive, Interval(np.minimum(a, b), np.maximum(a, b)))
        turns = x / (2 * self.pi)
        return Interval(
            np.where(_passes(turns, crest + 0.5), -1.0, np.fmax(ends.lo, -1.0))[()],
            np.where(_passes(turns, crest), 1.0, np.fmin(ends.hi, 1.0))[()],
        )

    @quiet
    def tan(self, x: Any) -> Interval:
        x = Interval.of(x)
        return Interval.where(_passes(x / self.pi, 0.5), WHOLE_LINE, _near_identity(np.tan, x))

    @quiet
    def lgamma(self, x: Any) -> Interval:
        """Over the positive part of x."""
        from scipy.special import gammaln

        def at(end: Any) -> Interval:
            # gammaln overflows on subnormal numbers, where the true value is below 745.
            value = _gamma_pad(gammaln(np.maximum(end, TINY)))
            value.hi = np.where(end < TINY, INF, value.hi)[()]
            return Interval.where((end == 1) | (end == 2), 0, value)

        x = Interval.of(x)
        ends = reduce(Interval.hull, map(at, _ends(x)))
        dips = (x.lo < 1.461632145) & (x.hi > 1.461632144)
        return Interval(np.where(dips, -0.12148629053585, ends.lo)[()], ends.hi)

    @quiet
    def digamma(self, x: Any) -> Interval:
        """Over the positive part of x."""
        from scipy.special import digamma

        x = Interval.of(x)
        y = x.clip(TINY, INF).map(digamma)
        return Interval(np.where(x.lo < TINY, -INF, _gamma_pad(y.lo).lo)[()], _gamma_pad(y.hi).hi)


outward = Outward()
