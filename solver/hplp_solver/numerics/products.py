"""The rounding of sums of products of probabilities.

Arrays are floats with a count of roundings: since no term is negative, the count bounds the
relative error.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import DOWN, UNIT, UP, Mass, power_of_two

ROUNDOFF = UP.divide(1, 2**53)
SMALLEST_FLOAT_WEIGHT = Decimal("1e-290")
NEGLIGIBLE_SPREAD = Decimal("1.000000000001")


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


def evaluate(
    polynomials: Callable[[np.ndarray], list[Scaled]],
    variables: Sequence[Sequence[Mass]],
    precise: bool,
) -> list[Mass]:
    """Encloses probabilities that are sums of products with at most one mass of each variable.

    `polynomials` gets all the masses in one array. Floats are used unless `precise` or too small.
    """
    lowers = [mass.lo for masses in variables for mass in masses]
    uppers = [mass.hi for masses in variables for mass in masses]

    def in_floats(weights: list[Decimal], dtype: type) -> list[tuple[Decimal, Decimal]]:
        with np.errstate(all="raise"):
            results = polynomials(np.array(list(map(float, weights)), dtype))
        return [ends for result in results for ends in _widen(result, len(variables))]

    def in_decimals(weights: list[Decimal], context: decimal.Context) -> list[Decimal]:
        with decimal.localcontext(context):
            results = polynomials(np.array(weights, object))
        return [Decimal(value) for result in results for value in result.values.flat]

    smallest = min(filter(None, lowers + uppers), default=UNIT)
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
    return [Mass(low, min(high, UNIT)) for low, high in zip(lows, highs, strict=True)]


def shares(true: np.ndarray, false: np.ndarray, roundings: np.ndarray) -> Interval:
    """Encloses true / (true + false), for floats that were rounded at most `roundings` times."""
    slack = 1 - (2 * roundings + 8) * 2.0**-53  # The 8 covers the operations here.
    with np.errstate(all="ignore"):
        share = true / (true + false)
    lower = np.where(share < 1e-300, 0.0, share * slack)
    upper = np.where(true > 0, np.minimum(np.maximum(share, 1e-300) / slack, 1.0), 0.0)
    return Interval(np.where(false > 0, lower, 1.0), upper)


def _spread(variables: Sequence[Sequence[Mass]]) -> Decimal:
    """How many times larger a product can be with the upper masses than with the lower."""
    spread = UNIT
    for masses in variables:
        for lower, upper in masses:
            if lower != upper:
                spread = UP.multiply(spread, UP.divide(upper, lower))  # Infinite over 0.
    return spread


def roundings_within(masses: Iterable[Mass]) -> int:
    """How many roundings cover the widths of positive masses, and the step to a double."""
    spread = max(UP.divide(mass.gap, mass.lo) for mass in masses)
    return 2 + math.ceil(spread / ROUNDOFF)


def after_roundings(lo: float, hi: float, roundings: int) -> Mass:
    """Encloses a probability whose ends were computed with so many roundings."""
    slack = _rounding_factor(roundings)
    return Mass(DOWN.multiply(Decimal(lo), slack), min(UNIT, UP.divide(Decimal(hi), slack)))


def _rounding_factor(roundings: int) -> Decimal:
    """After n roundings, computed * (1 - n u) <= exact <= computed / (1 - n u)."""
    return DOWN.subtract(UNIT, UP.multiply(roundings, ROUNDOFF))


def _widen(result: Scaled, conversions: int) -> list[tuple[Decimal, Decimal]]:
    slack = _rounding_factor(result.roundings + conversions)
    scale = power_of_two(result.exponent)
    below, above = DOWN.multiply(scale.lo, slack), UP.divide(scale.hi, slack)
    return [
        (DOWN.multiply(DOWN.divide(*ratio), below), UP.multiply(UP.divide(*ratio), above))
        for ratio in [value.as_integer_ratio() for value in result.values.flat]
    ]
