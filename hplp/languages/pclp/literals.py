"""Reads constants, and removes comments."""

import re
from fractions import Fraction

from hplp.languages.pclp.syntax import Datum
from hplp.languages.tokens import SourceText
from hplp_solver.errors import LimitError, ParseError, Span

MAX_DIGITS = 1000
TRUTHS = {"true": True, "false": False}
CONTROL_NAMES = (  # noqa: SIM905 - the ASCII codes from 0, in order
    "NUL SOH STX ETX EOT ENQ ACK BEL BS HT LF VT FF CR SO SI DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN "
    "EM SUB ESC FS GS RS US SP"
).split()
ESCAPES = {
    **dict(zip("abfnrtv\\\"'", "\a\b\f\n\r\t\v\\\"'", strict=True)),
    **{name: chr(code) for code, name in enumerate(CONTROL_NAMES)},
    **{"^" + chr(64 + code): chr(code) for code in range(32)},
    "DEL": "\x7f",
    "&": "",
}
ESCAPE = re.compile(
    rf"\\([0-9]+|x[0-9a-fA-F]+|o[0-7]+|\s+\\|\^.|DEL|{'|'.join(CONTROL_NAMES)}|.)", re.DOTALL
)
OUTSIDE_COMMENT = re.compile(r'"(?:\\\s+\\|\\.|[^"\\\n])*"?|//.*|/\*')
INSIDE_COMMENT = re.compile(r"/\*|\*/")


def constant(kind: str, text: str, span: Span) -> Datum:
    """The value of a token."""
    if kind == "name":
        return Datum("Bool", TRUTHS[text]) if text in TRUTHS else Datum("String", text)
    if kind == "String":
        return Datum("String", ESCAPE.sub(lambda m: _unescape(m[1], span), text[1:-1]))
    if len(text) > MAX_DIGITS:
        raise LimitError(f"a number has more than {MAX_DIGITS} digits", span)
    if kind == "Object":
        return Datum("Object", int(text[1:]))
    if kind == "Integer":
        return Datum("Integer", int(text, 10 if text.lstrip("-").isdigit() else 0))
    try:
        return Datum("Real", Fraction("".join(text.split())))
    except ZeroDivisionError:
        raise ParseError("this fraction divides by zero", span) from None


def _unescape(code: str, span: Span) -> str:
    if code.rstrip("\\").isspace():  # A gap, which continues the string on another line.
        return ""
    try:
        if code in ESCAPES:
            return ESCAPES[code]
        character = chr(int(code) if code.isdigit() else int("0" + code, 0))
        return character.encode().decode()  # Refuses half a surrogate pair.
    except (ValueError, OverflowError):
        raise ParseError(f"\\{code} is not an escape", span, "write a backslash as \\\\") from None


def blank_comments(source: SourceText) -> str:
    """Turns comments into spaces, so that every position stays as it is."""
    text = source.text
    pieces, done = [], 0
    while opening := OUTSIDE_COMMENT.search(text, done):
        start, end = opening.span()
        depth = int(opening[0] == "/*")
        while depth:
            mark = INSIDE_COMMENT.search(text, end)
            if not mark:
                hint = "comments nest, so each /* needs a */ of its own"
                raise ParseError("this comment never ends", source.span(start), hint)
            depth, end = depth + (1 if mark[0] == "/*" else -1), mark.end()
        found = text[start:end]
        pieces += [text[done:start], found if found[0] == '"' else re.sub(r".", " ", found)]
        done = end
    return "".join([*pieces, text[done:]])
