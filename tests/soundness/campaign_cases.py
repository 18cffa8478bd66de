"""A program with its true answer, and the exact numbers that programs are written with."""

import math
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction

import mpmath

mp = mpmath.mp.clone()  # Other tests set mpmath's global precision.
mp.dps = 60
ORACLE_ERROR = mp.mpf("1e-30")  # Relative; far below the gap between two doubles.
UNKNOWN = "unknown"  # The truth of a program that may even be a mistake.


@dataclass
class Case:
    text: str
    goal: str
    truth: object  # A number; None if the evidence is impossible; both ends if credal.
    given: tuple = ()
    error: object = 0  # How far an inexact oracle can be from the truth.
    mean: bool = False
    reaches: float | None = None  # The relative width that is due within the allowed work.
    may_refuse: bool = False  # Whether an error that names an unsupported feature will do.
    language: str = "pl"
    effort: int = 1  # How many times the usual work it is allowed.

    def __str__(self):
        given = "".join(f"evidence(({goal})).\n" for goal in self.given)
        ask = "expect" if self.mean else "query"
        return f"{self.text}\n{given}% {ask}: {self.goal}\n% truth: {self.truth}"


def real(x):
    return mp.mpf(x.numerator) / x.denominator if isinstance(x, Fraction) else mp.mpf(x)


class Unsound(AssertionError):  # noqa: N818
    """A bound that excludes the truth, or that has widened."""


def holds(lower, truth, upper, error):
    if isinstance(truth, int | Fraction) and not error:
        return lower <= truth <= upper
    truth = real(truth)
    error = error + ORACLE_ERROR * abs(truth) if abs(truth) < math.inf else 0
    return lower <= truth + error and truth - error <= upper


def exactly(text):
    return Fraction(Decimal(text))


def rounded(x, digits=3):
    return exactly(f"{float(x):.{digits - 1}e}")


def between(rng, lo, hi):
    return Fraction(rng.randint(round(20 * lo), round(20 * hi)), 20)


def magnitude(rng, lo, hi):
    """A two-digit number from 10 ** lo to 10 ** hi."""
    return rounded(10 ** rng.uniform(lo, hi), 2)


def chance(rng, extreme=0.2):
    if rng.random() >= extreme:
        return between(rng, 0.05, 0.95)
    small = magnitude(rng, -14, -2)
    return rng.choice([small, small, 1 - small])


def show(x):
    """Program text that means exactly this rational number."""
    x = Fraction(x)
    decimal = Context(prec=400).divide(Decimal(x.numerator), Decimal(x.denominator))
    text = f"{decimal:f}" if Fraction(decimal) == x else f"({x.numerator}/{x.denominator})"
    return f"({text})" if text.startswith("-") else text


def call(name, *numbers):
    return f"{name}({', '.join(x if isinstance(x, str) else show(x) for x in numbers)})"


def linear(weights, names):
    return " + ".join(f"{show(w)} * {name}" for w, name in zip(weights, names, strict=True))


def lines(*parts):
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part))
