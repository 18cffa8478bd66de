"""Gives the cells of one column their values. The column decides what a cell alone cannot."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from hplp.languages.tables import Blank, Censored
from hplp_solver.errors import ParseError, Span
from hplp_solver.ir.nodes import is_number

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
COMPARISON = re.compile(r"^(>=|=<|<=|<|>) *(?=[-+.,]?[0-9])")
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
    censored: bool = False  # Whether a number may follow a comparison, as in >120.

    @cached_property
    def _plain_cells(self) -> Sequence[str]:
        return [COMPARISON.sub("", text) for text in self.cells] if self.censored else self.cells

    @cached_property
    def _distinct(self) -> list[str]:
        return list(dict.fromkeys(self._plain_cells))

    @cached_property
    def proved_marks(self) -> set[str]:
        """The marks that some cell proves to be decimal, as 0,5 does and 1,200 does not."""
        return {
            mark
            for mark, other in (".,", ",.")
            if any(
                _number(text, mark) is not None and _number(text, other) is None
                for text in self._distinct
                if mark in text or text.count(other) > 1
            )
        }

    def values(self, separator: str, marks: set[str]) -> list[Any]:
        """`marks` are those proved in any column of the table."""
        distinct, mark = self._distinct, self._decimal_mark(separator, self.proved_marks or marks)
        known = {text: self._value(text, mark) for text in distinct}
        if any(type(value) in (int, Fraction) for value in known.values()):
            known |= {text: None for text in distinct if text.lower() in NO_NUMBER}
        if set(distinct) - {""} <= LOCAL_TRUTHS.keys():
            known |= LOCAL_TRUTHS
        self._check_numbers(known)
        self._check_identifiers(known)
        values = [
            Blank(self.name, i + 1, self.spans[i]) if (value := known[text]) is None else value
            for i, text in enumerate(self._plain_cells)
        ]
        for i, text in enumerate(self.cells if self.censored else ()):
            if match := COMPARISON.match(text):
                values[i] = Censored(match[1], values[i]) if is_number(values[i]) else text
        return values

    def _mistake(self, text: str, problem: str, hint: str) -> ParseError:
        return ParseError(problem, self.spans[self._plain_cells.index(text)], hint)

    def _decimal_mark(self, separator: str, proved: set[str]) -> str:
        if len(proved) == 1:
            return min(proved)
        # Semicolons are what spreadsheets turn to where the comma is the decimal mark.
        usual, doubtful = ",." if separator == ";" and not proved else ".,"
        for text in self._distinct:
            if doubtful in text and any(_number(text, mark) is not None for mark in ".,"):
                problem = f"{text!r} could be a number, but its comma or point is ambiguous"
                hint = "use one decimal mark and no thousands marks, and write 1.2000 for 1.200"
                raise self._mistake(text, problem, hint)
        return usual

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
        if self.censored or not (self.is_first or KEY_NAME.fullmatch(self.name)):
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
    if text[:1].isalpha():
        return None
    if WHOLE.fullmatch(text):
        return int(text)
    whole, _, decimals = text.partition(mark)
    if WHOLE.fullmatch(whole) and decimals.isdecimal() and len(decimals) < 1000:
        return Fraction(int(whole + decimals), 10 ** len(decimals))  # Far quicker than from text.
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
