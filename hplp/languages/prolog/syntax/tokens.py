"""Prolog's tokens."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from hplp.languages.prolog.syntax.operators import INFIX

_CODE = r"\\(?:x[0-9a-fA-F]+|[0-7]+)\\"
_SIMPLE = r"(?:[A-Za-z]\w*|-?[0-9]+(?:\.[0-9]+)?|'[^'\\\n,()]*')"
_OPERATOR = "|".join(["pr", *filter(str.isalpha, INFIX)])
_PATTERNS = {
    # A structure with simple arguments, such as `edge(a, X)`. Most of a large program is these.
    "FLAT": rf"(?!(?:{_OPERATOR})\()[a-z]\w*\({_SIMPLE}(?:, ?{_SIMPLE})*\)",
    "WORD": r"[^\W\d]\w*",
    "NUMBER": (
        rf"0'(?:{_CODE}?|\\u[0-9a-fA-F]{{4}}|\\U[0-9a-fA-F]{{8}}|\\.|''|[^\\'])"
        r"|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+"
        r"|(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
    ),
    "END": r"\.",
    # The longest known operator, so that `a:-\+b` and `2*-1` need no spaces.
    "SYMBOL": (
        r"[,;]|:[-=:]|\\=@=|-->|\*->|=\.\.|=:=|=\\=|=@=|\\==|@=<|@>=|<[-=<]|>[=<>]|=[=<>]|\?-|->"
        r"|\\[=+/]|@[<>]|~=|/[\\/]|\*\*|/(?!\*)|[-+*\\^<>=~:?@#&$!|]"
    ),
    "OPEN": r"[(\[{]",
    "CLOSE": r"[)\]}]",
    "QUOTED": rf"'(?:[^'\\\n]|''|{_CODE}|\\[\s\S])*'",
    "STRING": rf'"(?:[^"\\\n]|""|{_CODE}|\\[\s\S])*"',
    "STRAY": r"[\s\S]",
    "EOF": r"\Z",
}
LEAVES = frozenset({"FLAT", "WORD", "NUMBER", "QUOTED", "STRING"})
_SPACE = r"(?:\s+|%[^\n]*|/\*[\s\S]*?\*/)*+"
TOKEN = re.compile(_SPACE + "(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _PATTERNS.items()) + ")")

# Generated clauses come by the hundred thousand, so one such as `0.3::a(7) :- b, c(x).` is read at
# one go.
PLAIN_GOAL = re.compile(rf"(?!(?:{_OPERATOR}|not)\b)[a-z]\w*+(?:\({_SIMPLE}(?:, ?{_SIMPLE})*\))?")
PLAIN_CLAUSE = re.compile(
    rf"\s*(?:([0-9]+(?:\.[0-9]+)?(?:e-[0-9]+)?) ?:: ?)?({PLAIN_GOAL.pattern})"
    rf"(?: ?:- ?({PLAIN_GOAL.pattern}(?:, ?{PLAIN_GOAL.pattern})*+))?\.\s"
)


class Item(NamedTuple):
    """A token, or a GROUP in brackets, whose `text` is the opening one."""

    kind: str
    text: str
    start: int
    end: int
    value: Any  # The term. A group has pieces, since its commas may yet separate arguments.
