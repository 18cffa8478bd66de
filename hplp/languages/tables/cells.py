"""Gives the cells of one column their values. The column decides what a cell alone cannot."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hplp.languages.tables import Blank
from hplp_solver.errors import ParseError, Span

WHOLE = re.compile(r"[+-]?[0-9]{1,1000}")
PADDED = re.compile(r"0[0-9]+")  # An identifier, such as 007.
DECIMAL = re.compile(
    r"[+-]?([0-9]{1,1000}(\.[0-9]{0,1000})?|\.[0-9]{1,1000})([eE][+-]?[0-9]{1,3})?"
)
# Numbers in any notation, with thousands marks, a currency, a percent sign or brackets.
NUMERAL = re.compile(r"[(+-]?[$€£]? ?[.,]?[0-9][0-9., ']*([eE][+-]?[0-9]+)? ?[%€]?[)-]?")
MISWRITTEN = re.compile(r"\([0-9]+\)|[0-9]+ ?[-€]|[$€£] ?[0-9]+|[+-]?inf(inity)?", re.I)
GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{others} '][0-9]{{3}})+(\{mark}[0-9]+)?")
    for mark, others in (".,", ",.")
}
TRUTHS = {"true": True, "false": False}
LOCAL_TRUTHS = {"WAHR": True, "FALSCH": False, "VRAI": True, "FAUX": False}
SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
NO_NUMBER = frozenset({"na", "n/a", "nan", "null", "none", "<na>", "-", "?", "."})
KEY_NAME = re.compile(r"(.*[ _])?(id|no|nr|item|code|key|tag|name|part|node|from|to|version)", re.I)


def _plain(text: str) -> str:
    """With ASCII for full-width digits, narrow spaces and the typographic minus."""
    if text.isascii() or any(unicodedata.category(c) == "No" for c in text):  # 10² is not 102.
        return text
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def is_numeral(text: str) -> bool:
    return bool(NUMERAL.fullmatch(_plain(text)))


def is_value(text: str) -> bool:
    """Whether no column would have this name."""
    return is_numeral(text) or text.lower() in TRUTHS


@dataclass(frozen=True)
class Column:
    name: str
    cells: Sequence[str]
    spans: Sequence[Span]
    is_first: bool

    def values(self, separator: str) -> list[Any]:
        distinct = list(dict.fromkeys(self.cells))
        mark = self._decimal_mark(distinct, separator)
        known = {text: self._value(text, mark) for text in distinct}
        if any(type(value) in (int, Fraction) for value in known.values()):
            known |= {text: None for text in distinct if text.lower() in NO_NUMBER}
        if set(distinct) - {""} <= LOCAL_TRUTHS.keys():
            known |= LOCAL_TRUTHS
        self._check_numbers(known)
        self._check_identifiers(known)
        return [
            Blank(self.name, i + 1, self.spans[i]) if (value := known[text]) is None else value
            for i, text in enumerate(self.cells)
        ]

    def _mistake(self, text: str, problem: str, hint: str) -> ParseError:
        return ParseError(problem, self.spans[self.cells.index(text)], hint)

    def _decimal_mark(self, distinct: Sequence[str], separator: str) -> str:
        """The mark that some cell proves to be decimal, as 0,5 does and 1,200 does not."""
        numerals = [text for text in distinct if ("," in text or "." in text) and is_numeral(text)]
        proved = [
            mark
            for mark, other in (".,", ",.")
            if any(
                _number(text, mark) is not None and _number(text, other) is None
                for text in numerals
            )
        ]
        if len(proved) == 1:
            return proved[0]
        # Only where the comma is free for decimals can 1.200 be twelve hundred.
        for text in numerals:
            readings = {_number(text, mark) for mark in ".,"} - {None}
            if readings and ("," in text or (separator == ";" and not proved)):
                problem = f"{text!r} could be a number, but its comma or point is ambiguous"
                hint = "use one decimal mark and no thousands marks, and write 1.2000 for 1.200"
                raise self._mistake(text, problem, hint)
        return "."

    def _value(self, text: str, mark: str) -> Any:
        if not text or SPREADSHEET_ERROR.fullmatch(text):
            return None
        if PADDED.fullmatch(text):
            return text
        number = _number(text, mark)
        return TRUTHS.get(text.lower(), text) if number is None else number

    def _check_numbers(self, known: dict[str, Any]) -> None:
        """Whole numbers may share a column with names, as identifiers do; decimals may not."""
        measured = Fraction in map(type, known.values())
        whole = int in map(type, known.values())
        for text, value in known.items():
            if measured and value == text and PADDED.fullmatch(text):
                known[text] = int(text)
            elif type(value) in (str, bool) and (
                measured or (whole and MISWRITTEN.fullmatch(text))
            ):
                problem = f"the column {self.name} holds numbers, but {text!r} is not one"
                raise self._mistake(text, problem, "write a plain decimal such as 1200.5")

    def _check_identifiers(self, known: dict[str, Any]) -> None:
        """Items 1.1 and 1.10 would become one."""
        if not (self.is_first or KEY_NAME.fullmatch(self.name)):
            return
        spellings: dict[Any, str] = {}
        for text, value in known.items():
            if type(value) in (int, Fraction) and value >= 1:
                first = spellings.setdefault(value, text)
                if first != text:
                    problem = f"{first} and {text} are one number, but may be two identifiers"
                    hint = "start identifiers with a letter, or write the number in one way"
                    raise self._mistake(text, problem, hint)


def _number(text: str, mark: str) -> int | Fraction | None:
    """The cell's value if `mark` is the decimal mark."""
    text = _plain(text)
    if WHOLE.fullmatch(text):
        return int(text)
    if text.endswith("%"):
        share = None if text.endswith("%%") else _number(text[:-1].rstrip(), mark)
        return None if share is None else Fraction(share, 100)
    other = "," if mark == "." else "."
    if GROUPED[mark].fullmatch(text):
        text = re.sub(f"[{other} ']", "", text)
        if WHOLE.fullmatch(text):
            return int(text)
    if other in text:
        return None
    text = text.replace(mark, ".")
    return Fraction(text) if DECIMAL.fullmatch(text) else None
