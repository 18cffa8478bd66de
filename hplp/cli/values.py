"""Reads the values of options. Each reader says what it expected."""

import argparse
import math
import os
import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from importlib.util import find_spec
from typing import Any

PICTURES = (".png", ".svg", ".pdf")
MOST_POINTS = 100_000
MOST_EXPONENT = 400


def number(wanted: str, valid: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if valid(found := float(text)):
                return found
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, but got {text!r}")

    return read


amount = number("a number, 0 or more", lambda x: x >= 0)
positive = number("a positive number", lambda x: x > 0)


def count(text: str) -> int:
    return int(number("a whole number, 1 or more", lambda x: x >= 1 and x.is_integer())(text))


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, but got {text!r}")
    return int(text)


def exact(text: str) -> Fraction:
    """0.1 is one tenth, as it is in a program."""
    if re.fullmatch(r" ?[+-]?\d+/[1-9]\d*", text):
        return Fraction(text)
    number("a number", math.isfinite)(text)
    if abs(int(text.lower().partition("e")[2] or 0)) > MOST_EXPONENT:
        raise argparse.ArgumentTypeError(f"{text} is too small: exponents end at {MOST_EXPONENT}")
    return Fraction(text)


def value(text: str) -> Any:
    """A number, true or false, a list in brackets, or else a name."""
    text = unicodedata.normalize("NFC", text.strip())
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
        return [value(part) for part in text[1:-1].split(",") if part.strip()]
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch("0[0-9]+", text):  # A name, as in a table, unless the program has a number.
        return text
    if text.lstrip("+-.")[:1].isdigit():
        return int(text) if text.lstrip("+-").isdecimal() else exact(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if not text or not set(text).isdisjoint(",[]()"):
        raise argparse.ArgumentTypeError(
            f"expected a number, a name or a flat list such as [1,2], but got {text!r}"
        )
    return text


def values(text: str) -> list[Any]:
    if text.count(":") != 2:
        return [value(part) for part in text.split(",")]
    first, last, step = map(exact, text.split(":"))
    if not step or not 0 <= (last - first) / step < MOST_POINTS:
        raise argparse.ArgumentTypeError(
            f"FIRST:LAST:STEP must lead from FIRST to LAST in under {MOST_POINTS:,} steps"
        )
    points = (first + i * step for i in range((last - first) // step + 1))
    return [x.numerator if x.denominator == 1 else x for x in points]


def named(read: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def pair(text: str) -> tuple[str, Any]:
        name, equals, rest = text.partition("=")
        if not (name.strip() and equals):
            raise argparse.ArgumentTypeError(f"expected NAME=..., but got {text!r}")
        return name.strip(), read(rest)

    return pair


class OutputPath(str):
    """A file that the command will write, and so must not read."""


def output(*suffixes: str) -> Callable[[str], str]:
    """Checked now, so that a long run does not end in nothing."""

    def check(path: str) -> str:
        if suffixes and not path.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"{path} must end in {' or '.join(suffixes)}")
        if os.path.isdir(path) or not os.access(os.path.dirname(path) or ".", os.W_OK):
            raise argparse.ArgumentTypeError(f"cannot write {path}: check its folder")
        return OutputPath(path)

    return check


def needing_extra(module: str, extra: str, read: Callable[[str], str]) -> Callable[[str], str]:
    def check(text: str) -> str:
        if find_spec(module) is None:
            advice = f'run pip install ".[{extra}]" in a clone of hplp'
            raise argparse.ArgumentTypeError(f"this needs the extra '{extra}': {advice}")
        return read(text)

    return check


picture = needing_extra("matplotlib", "plot", output(*PICTURES))
