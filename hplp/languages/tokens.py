"""A source text with its places, and the tokens that a recursive-descent parser takes from it.

Building a parser generator's tables would take longer than answering most models.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeVar

from hplp_solver.errors import LimitError, ParseError, Span

MAX_NESTING = 50
T = TypeVar("T")


class SourceText:
    def __init__(self, text: str, file: str) -> None:
        self.text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))  # As files are read.
        self.file = file

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def span(self, offset: int) -> Span:
        line = bisect_right(self._line_starts, offset)
        return Span(self.file, line, offset - self._line_starts[line - 1] + 1, self.text)


class Token(NamedTuple):
    kind: str
    text: str
    start: int


def too_deep(span: Span) -> LimitError:
    problem = f"this expression is nested more than {MAX_NESTING} deep"
    return LimitError(problem, span, "give parts of it names of their own")


class TokenReader:
    """A match's group names its kind, and one with no group is skipped. Keywords are names."""

    def __init__(self, source: SourceText, matches: Iterable[re.Match[str]]) -> None:
        tokens = [Token(m.lastgroup, m[0], m.start()) for m in matches if m.lastgroup]
        end = tokens[-1].start + len(tokens[-1].text) if tokens else 0
        self.source, self._rest = source, [Token("end", "", end), *reversed(tokens)]
        self.next = self._rest.pop()
        self._wanted: list[str] = []  # What could have stood at the next token.

    def whole(self, read: Callable[[], T]) -> T:
        try:
            found = read()
        except RecursionError:
            raise too_deep(self.here()) from None
        if self.next.kind != "end":
            raise self.unexpected("the end")
        return found

    def here(self) -> Span:
        return self.source.span(self.next.start)

    def peek(self) -> str:
        """The text of the token after the next."""
        return self._rest[-1].text if self._rest else ""

    def take(self) -> Token:
        token, self.next, self._wanted = self.next, self._rest.pop(), []
        return token

    def accept(self, mark: str) -> bool:
        if found := self.next.text.lower() == mark:
            self.take()
        else:
            self._wanted.append(f"`{mark}`")
        return found

    def expect(self, mark: str) -> None:
        if not self.accept(mark):
            raise self.unexpected()

    def take_kind(self, kind: str) -> Token:
        if self.next.kind != kind:
            raise self.unexpected(f"a {kind}")
        return self.take()

    def listed(self, read: Callable[[], T], separator: str = ",") -> tuple[T, ...]:
        items = [read()]
        while self.accept(separator):
            items.append(read())
        return tuple(items)

    def arguments(self, read: Callable[[], T]) -> tuple[T, ...]:
        """A list in round brackets, which may be empty or absent."""
        if not self.accept("(") or self.accept(")"):
            return ()
        items = self.listed(read)
        self.expect(")")
        return items

    def unexpected(self, *wanted: str) -> ParseError:
        options = " or ".join(dict.fromkeys([*wanted, *reversed(self._wanted)]))
        found = repr(self.next.text) if self.next.text else "the end of the text"
        problem = f"syntax error: expected {options}, but found {found}"
        return ParseError(problem, self.here(), self.hint())

    def hint(self) -> str:
        """What users mean, in this language, by the token that is out of place."""
        return ""
