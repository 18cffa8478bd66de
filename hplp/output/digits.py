"""Writes bounds as decimals, rounded outward, with the digits that their width deserves."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

MOST_DIGITS = 12  # Beyond these an exact answer shows only its rounding error.
WIDTH_DIGITS = 2


def _written(number: float, place: int, rounding: str) -> str:
    """`number` as a multiple of 10 ** place."""
    if math.isinf(number):
        return str(number)
    exact = Decimal(number)
    digits = max(exact.adjusted() - place + 1, WIDTH_DIGITS)
    rounded = Context(prec=digits, rounding=rounding).normalize(exact)
    if not rounded:
        return "0"
    return f"{rounded:f}" if -5 < rounded.adjusted() < 15 else f"{rounded:e}"


def _last_place(lower: float, upper: float, width: float) -> int:
    size = max((abs(end) for end in (lower, upper) if math.isfinite(end)), default=0.0)
    magnitude = Decimal(size).adjusted()
    if math.isinf(width):
        return magnitude - 3
    finest = magnitude - MOST_DIGITS + 1
    return max(Decimal(width).adjusted() - WIDTH_DIGITS + 1, finest) if width > 0 else finest


def interval_text(lower: float, upper: float, width: float | None = None) -> str:
    """An interval that contains [lower, upper]. `width` is the uncertainty, if not all of it."""
    place = _last_place(lower, upper, upper - lower if width is None else width)
    return f"[{_written(lower, place, ROUND_FLOOR)}, {_written(upper, place, ROUND_CEILING)}]"


def rounded_text(number: float, width: float) -> str:
    """An estimate, to the digits that an uncertainty of `width` leaves meaningful."""
    if math.isnan(number):
        return "unknown"
    return _written(number, _last_place(number, number, width), ROUND_HALF_EVEN)
