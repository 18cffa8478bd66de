"""Enclosed probabilities of any size, and the rounding of sums of their products.

Scalars are decimals rounded outward, whose exponents have no practical limit. Arrays are floats
with a count of roundings: since no term is negative, the count bounds the relative error.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.nodes import Number
from hplp_solver.ir.problem import Bounds


def _context(rounding: str) -> decimal.Context:
    return decimal.Context(36, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX, clamp=0, traps=[])


DOWN, UP = _context(decimal.ROUND_FLOOR), _context(decimal.ROUND_CEILING)
ZERO, ONE = Decimal(0), Decimal(1)
ROUNDOFF = UP.divide(1, 2**53)
SMALLEST_FLOAT_WEIGHT = Decimal("1e-290")
NEGLIGIBLE_SPREAD = Decimal("1.000000000001")


class Mass(NamedTuple):
    """A probability between two bounds."""

    lower: Decimal
    upper: Decimal

    @staticmethod
    def between(lower: Number, upper: Number) -> Mass:
        return Mass(
            max(ZERO, DOWN.divide(lower.numerator, lower.denominator)),
            min(ONE, UP.divide(upper.numerator, upper.denominator)),
        )

    def plus(self, other: Mass) -> Mass:
        return Mass(DOWN.add(self.lower, other.lower), min(ONE, UP.add(self.upper, other.upper)))

    def times(self, other: Mass) -> Mass:
        return Mass(DOWN.multiply(self.lower, other.lower), UP.multiply(self.upper, other.upper))

    def meet(self, other: Mass) -> Mass:
        return Mass(max(self.lower, other.lower), min(self.upper, other.upper))

    def share(self, rest: Mass) -> Mass:
        """self / (self + rest), supposing that the sum is positive."""
        if not self.upper or not rest.upper:
            return CERTAIN if self.upper else NEVER
        return Mass(
            DOWN.divide(self.lower, UP.add(self.lower, rest.upper)),
            UP.divide(self.upper, DOWN.add(self.upper, rest.lower)),
        )

    def bounds(self) -> Bounds:
        lower, upper = float(self.lower), float(self.upper)
        if Decimal.from_float(lower) > self.lower:
            lower = math.nextafter(lower, 0)
        if Decimal.from_float(upper) < self.upper:
            upper = math.nextafter(upper, 2)
        return Bounds(lower, min(upper, 1.0))


NEVER, CERTAIN, UNKNOWN = Mass(ZERO, ZERO), Mass(ONE, ONE), Mass(ZERO, ONE)


def total(masses: Iterable[Mass]) -> Mass:
    return reduce(Mass.plus, masses, NEVER)


class Scaled(NamedTuple):
    """values * 2 ** exponent, where no term of any value was rounded more than `roundings` times.

    The values are floats, or decimals that need neither scale nor count.
    """

    values: np.ndarray
    exponent: int = 0
    roundings: int = 0

    def times(self, other: Scaled) -> Scaled:
        return Scaled(
            self.values * other.values,
            self.exponent + other.exponent,
            self.roundings + other.roundings + 1,
        )

    def sum(self, axes: Iterable[int]) -> Scaled:
        """Keeps the summed axes, with length 1."""
        values, roundings = self.values, self.roundings
        for axis in axes:
            if values.shape[axis] > 1:
                roundings += values.shape[axis] - 1
                values = np.add.reduce(values, axis, keepdims=True)
        return Scaled(values, self.exponent, roundings)

    def reshape(self, shape: Sequence[int]) -> Scaled:
        return Scaled(self.values.reshape(shape), self.exponent, self.roundings)

    def rescaled(self) -> Scaled:
        if self.values.dtype == object:
            return self
        shift = int(np.frexp(self.values.max())[1])
        if abs(shift) < 32:
            return self
        return Scaled(np.ldexp(self.values, -shift), self.exponent + shift, self.roundings)


def evaluate(
    polynomials: Callable[[np.ndarray], list[Scaled]],
    variables: Sequence[Sequence[Mass]],
    precise: bool,
) -> list[Mass]:
    """Encloses probabilities that are sums of products with at most one mass of each variable.

    `polynomials` gets all the masses in one array. Floats are used unless `precise` or too small.
    """
    lowers = [mass.lower for masses in variables for mass in masses]
    uppers = [mass.upper for masses in variables for mass in masses]

    def in_floats(weights: list[Decimal], dtype: type) -> list[tuple[Decimal, Decimal]]:
        with np.errstate(all="raise"):
            results = polynomials(np.array(list(map(float, weights)), dtype))
        return [ends for result in results for ends in _widen(result, len(variables))]

    def in_decimals(weights: list[Decimal], context: decimal.Context) -> list[Decimal]:
        with decimal.localcontext(context):
            results = polynomials(np.array(weights, object))
        return [Decimal(value) for result in results for value in result.values.flat]

    smallest = min(filter(None, lowers + uppers), default=ONE)
    # On most processors a long double reaches far below a double.
    for dtype in () if precise or smallest < SMALLEST_FLOAT_WEIGHT else (float, np.longdouble):
        with suppress(FloatingPointError):
            ends = in_floats(lowers, dtype)
            lows, spread = [low for low, _ in ends], _spread(variables)
            if spread < NEGLIGIBLE_SPREAD:
                highs = [UP.multiply(high, spread) for _, high in ends]
            else:
                highs = [high for _, high in in_floats(uppers, dtype)]
            break
    else:
        lows, highs = in_decimals(lowers, DOWN), in_decimals(uppers, UP)
    return [Mass(low, min(high, ONE)) for low, high in zip(lows, highs, strict=True)]


def shares(true: np.ndarray, false: np.ndarray, roundings: np.ndarray) -> list[Bounds]:
    """Encloses true / (true + false), for floats that were rounded at most `roundings` times."""
    slack = 1 - (2 * roundings + 8) * 2.0**-53  # The 8 covers the operations here.
    with np.errstate(all="ignore"):
        share = true / (true + false)
    lower = np.where(share < 1e-300, 0.0, share * slack)
    upper = np.where(true > 0, np.minimum(np.maximum(share, 1e-300) / slack, 1.0), 0.0)
    return list(map(Bounds, np.where(false > 0, lower, 1.0).tolist(), upper.tolist()))


def _spread(variables: Sequence[Sequence[Mass]]) -> Decimal:
    """How many times larger a product can be with the upper masses than with the lower."""
    spread = ONE
    for masses in variables:
        for lower, upper in masses:
            if lower != upper:
                spread = UP.multiply(spread, UP.divide(upper, lower))  # Infinite over 0.
    return spread


def rounding_factor(roundings: int) -> Decimal:
    """After n roundings, computed * (1 - n u) <= exact <= computed / (1 - n u)."""
    return DOWN.subtract(ONE, UP.multiply(roundings, ROUNDOFF))


def _widen(result: Scaled, conversions: int) -> list[tuple[Decimal, Decimal]]:
    slack = rounding_factor(result.roundings + conversions)
    below = DOWN.multiply(_power_of_two(result.exponent, DOWN), slack)
    above = UP.divide(_power_of_two(result.exponent, UP), slack)
    return [
        (DOWN.multiply(DOWN.divide(*ratio), below), UP.multiply(UP.divide(*ratio), above))
        for ratio in [value.as_integer_ratio() for value in result.values.flat]
    ]


def _power_of_two(exponent: int, context: decimal.Context) -> Decimal:
    """By squaring, since `Context.power` does not promise to round in the direction asked."""
    power, base = ONE, Decimal(2 if exponent > 0 else "0.5")
    for bit in reversed(f"{abs(exponent):b}"):
        if bit == "1":
            power = context.multiply(power, base)
        base = context.multiply(base, base)
    return power
