"""The functions that an `Apply` node can apply, exactly on constants and in floats on arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from hplp_solver.errors import LimitError
from hplp_solver.ir.nodes import NULL, Number

MAX_POWER_BITS = 1 << 20


@dataclass(frozen=True, eq=False)
class Operator:
    name: str
    array: Callable[..., Any]  # One particle along the first axis; NaN stands for NULL.
    exact: Callable[..., Hashable] | None = None  # Returns None where the result is irrational.
    integer: bool = False  # Whether every result is a whole number.
    boolean: bool = False
    numeric: bool = True  # Whether `exact` takes numbers only.


def _root(value: Number, degree: int) -> Number | None:
    """The rational root of a non-negative number, if it has one."""

    def whole(n: int) -> int | None:
        if degree == 2:
            root = math.isqrt(n)
        elif n.bit_length() < 1000 and degree < 64:
            root = round(n ** (1 / degree))
        else:
            return n if n < 2 else None
        return root if root**degree == n else None

    top, bottom = whole(value.numerator), whole(value.denominator)
    return None if top is None or bottom is None else Fraction(top, bottom)


def _power(base: Number, exponent: Number) -> Hashable:
    if (base < 0 and exponent.denominator > 1) or (base == 0 and exponent < 0):
        return NULL
    root = base if exponent.denominator == 1 else _root(base, exponent.denominator)
    if root is None:
        return None
    bits = max(root.numerator.bit_length(), root.denominator.bit_length()) - 1
    if bits * abs(exponent.numerator) > MAX_POWER_BITS:
        raise LimitError(
            f"a power has more than {MAX_POWER_BITS:,} bits", hint="work with its logarithm"
        )
    return Fraction(root) ** exponent.numerator


def _at(point: int, value: int) -> Callable[[Number], Hashable]:
    """A transcendental function, rational at one point only."""
    return lambda x: value if x == point else None


def _dividing(function: Callable[[Number, Number], Number]) -> Callable[..., Hashable]:
    return lambda a, b: function(a, b) if b else NULL


def _divide(a: Any, b: Any) -> Any:
    return np.divide(a, np.where(b == 0, np.nan, b))


def _raise_to(base: Any, exponent: Any) -> Any:
    if np.any(negative := np.less(exponent, 0)):
        base = np.where(negative & (base == 0), np.nan, base)
    return np.float_power(base, exponent)


def _log_gamma(x: Any) -> Any:
    from scipy.special import gammaln  # Discrete programs never load SciPy.

    return gammaln(x)


def _xlogy(x: Any, y: Any) -> Any:
    return x * np.log(np.where(y > 0, y, np.where((x == 0) & (y == 0), 1.0, np.nan)))


def _exact_xlogy(x: Number, y: Number) -> Hashable:
    return 0 if y == 1 or x == 0 <= y else NULL if y <= 0 else None


MUL = Operator("*", np.multiply, lambda a, b: a * b)
DIV = Operator("/", _divide, _dividing(Fraction))
POW = Operator("**", _raise_to, _power)
ABS = Operator("abs", np.abs, abs)
MIN = Operator("min", lambda *xs: reduce(np.minimum, xs), min)
MAX = Operator("max", lambda *xs: reduce(np.maximum, xs), max)
SQRT = Operator("sqrt", np.sqrt, lambda x: _power(x, Fraction(1, 2)))
EXP = Operator("exp", np.exp, _at(0, 1))
LOG = Operator(
    "log",
    lambda x: np.log(np.where(x > 0, x, np.nan)),
    lambda x: NULL if x <= 0 else _at(1, 0)(x),
)
XLOGY = Operator("xlogy", _xlogy, _exact_xlogy)  # x * log(y), and 0 where both are 0.
SIN = Operator("sin", np.sin, _at(0, 0))
COS = Operator("cos", np.cos, _at(0, 1))
TAN = Operator("tan", np.tan, _at(0, 0))
ATAN = Operator("atan", np.arctan, _at(0, 0))
LGAMMA = Operator("lgamma", _log_gamma, lambda x: NULL if x <= 0 else 0 if x in (1, 2) else None)
PI = Operator("pi", lambda: np.pi)
SIGN = Operator("sign", np.sign, lambda x: (x > 0) - (x < 0), integer=True)
FLOOR = Operator("floor", np.floor, math.floor, integer=True)
TRUNCATE = Operator("truncate", np.trunc, math.trunc, integer=True)
MOD = Operator("mod", np.mod, _dividing(lambda a, b: a % b))  # Has the divisor's sign.

# Defined wherever their arguments are.
TOTAL = frozenset({MUL, ABS, MIN, MAX, EXP, SIN, COS, TAN, ATAN, PI, SIGN, FLOOR, TRUNCATE})
