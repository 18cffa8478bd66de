"""The values of number and string tokens."""

import re
from fractions import Fraction

from hplp.languages.prolog.terms import Real
from hplp_solver.errors import LimitError, ParseError

MAX_DIGITS = 4000
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_ESCAPES |= {"e": "\x1b", "s": " "}
_ESCAPE = (
    r"\\(?:x(?P<hex>[0-9a-fA-F]+)\\?|(?P<octal>[0-7]+)\\?|u(?P<short>[0-9a-fA-F]{4})"
    r"|U(?P<long>[0-9a-fA-F]{8})|(?P<skip>c\s+)|[\s\S])"
)


def number(text: str) -> int | Real:
    if text[:2] == "0'":
        if len(character := unquote(f"'{text[2:]}'")) != 1:
            raise ParseError(f"{text} is no character", hint="write a backslash as 0'\\\\")
        return ord(character)
    if len(text) <= MAX_DIGITS:
        if text.lstrip("-").replace("_", "").isdigit():
            return int(text)
        if text[:2] in ("0x", "0o", "0b"):
            return int(text, 0)
        digits, _, exponent = text.lower().replace("_", "").partition("e")
        whole, _, decimals = digits.partition(".")
        power = int(exponent or 0) - len(decimals)
        if abs(power) <= MAX_DIGITS:
            return Real(Fraction(int(whole + decimals) * 10 ** max(power, 0), 10 ** max(-power, 0)))
    raise LimitError(f"this number has more than {MAX_DIGITS:,} digits", hint="rescale it")


def unquote(text: str) -> str:
    """An escape that Prolog does not know stays as it is, as in a Windows path."""

    def replace(match: re.Match[str]) -> str:
        if digits := match["hex"] or match["short"] or match["long"] or match["octal"]:
            code = int(digits, 8 if match["octal"] else 16)
            if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
                raise ParseError(f"there is no character with the code {digits}")
            return chr(code)
        if match["skip"]:
            return ""
        last = match[0][-1]
        return last if last in "\\'\"`" else _ESCAPES.get(last, match[0])

    return re.sub(f"{_ESCAPE}|{text[0] * 2}", replace, text[1:-1])
