"""Enclosures of single non-negative numbers, in decimals that neither underflow nor overflow."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

DOWN = Context(prec=34, rounding=ROUND_FLOOR, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
UP = Context(prec=34, rounding=ROUND_CEILING, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
NIL, UNIT, INFINITY = Decimal(0), Decimal(1), Decimal("Infinity")
VANISHING = Decimal("1e-2000")


def times_up(a: Decimal, b: Decimal) -> Decimal:
    return UP.multiply(a, b) if a and b else NIL


def float_down(x: Decimal) -> float:
    nearest = float(x)
    return nearest if Decimal(nearest) <= x else math.nextafter(nearest, -math.inf)


def float_up(x: Decimal) -> float:
    nearest = float(x)
    return nearest if Decimal(nearest) >= x else math.nextafter(nearest, math.inf)


class Mass(NamedTuple):
    lo: Decimal
    hi: Decimal

    @staticmethod
    def exact(value: int | Fraction) -> Mass:
        top, bottom = Decimal(value.numerator), Decimal(value.denominator)
        return Mass(DOWN.divide(top, bottom), UP.divide(top, bottom))

    @staticmethod
    def between(lo: float, hi: float, exponent: int = 0) -> Mass:
        """[lo, hi] * 2 ** exponent."""
        mass = Mass(Decimal(max(lo, 0.0)), Decimal(hi))
        return mass.times(power_of_two(exponent)) if exponent else mass

    def floats(self) -> tuple[float, float, int]:
        """The inverse of `between`."""
        size = self.hi if self.hi.is_finite() else self.lo
        exponent = (
            int(size.adjusted() * math.log2(10)) if size and abs(size.adjusted()) > 100 else 0
        )
        scaled = self.times(power_of_two(-exponent)) if exponent else self
        return float_down(scaled.lo), float_up(scaled.hi), exponent

    def fractions(self) -> tuple[Fraction, Fraction]:
        """For a probability. The ends of a vanishing one would have too many digits to keep."""
        lo = self.lo if self.lo > VANISHING else NIL
        return Fraction(lo), Fraction(min(max(self.hi, VANISHING), UNIT) if self.hi else NIL)

    @property
    def gap(self) -> Decimal:
        return UP.subtract(self.hi, self.lo)

    def plus(self, other: Mass) -> Mass:
        return Mass(DOWN.add(self.lo, other.lo), UP.add(self.hi, other.hi))

    def times(self, other: Mass) -> Mass:
        return Mass(DOWN.multiply(self.lo, other.lo), times_up(self.hi, other.hi))

    def over(self, other: Mass) -> Mass:
        """For a divisor that is not exactly 0."""
        hi = UP.divide(self.hi, other.lo) if self.hi else NIL
        return Mass(DOWN.divide(self.lo, other.hi), hi)

    def share(self, rest: Mass) -> Mass:
        """self / (self + rest), for finite masses whose sum is positive."""
        if not self.hi or not rest.hi:
            return ALL if self.hi else NONE
        return Mass(
            DOWN.divide(self.lo, UP.add(self.lo, rest.hi)),
            UP.divide(self.hi, DOWN.add(self.hi, rest.lo)),
        )

    def probability(self) -> tuple[float, float]:
        return float_down(self.lo), min(float_up(self.hi), 1.0)

    def power(self, count: int) -> Mass:
        result, square = ALL, self
        while count:
            if count & 1:
                result = result.times(square)
            square, count = square.times(square), count >> 1
        return result

    def complement(self) -> Mass:
        return Mass(max(DOWN.subtract(UNIT, self.hi), NIL), max(UP.subtract(UNIT, self.lo), NIL))

    def meet(self, other: Mass) -> Mass:
        return Mass(max(self.lo, other.lo), min(self.hi, other.hi))

    def mix(self, yes: Mass, no: Mass) -> Mass:
        """p * yes + (1 - p) * no, which is linear in p and so extreme at an end of it."""
        ends = [Mass(p, p) for p in {self.lo, min(self.hi, UNIT)}]
        values = [p.times(yes).plus(p.complement().times(no)) for p in ends]
        return Mass(min(value.lo for value in values), max(value.hi for value in values))


def power_of_two(exponent: int) -> Mass:
    """By squaring, since `Context.power` does not promise to round in the direction asked."""
    base = Decimal(2 if exponent > 0 else "0.5")
    return Mass(base, base).power(abs(exponent))


def total(probabilities: Iterable[Mass]) -> Mass:
    """Of events that exclude each other."""
    return reduce(Mass.plus, probabilities, NONE).meet(ANY)


NONE, ALL, ANY, UNBOUNDED = Mass(NIL, NIL), Mass(UNIT, UNIT), Mass(NIL, UNIT), Mass(NIL, INFINITY)
