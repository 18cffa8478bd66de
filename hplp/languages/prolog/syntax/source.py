"""Source texts, and the statements that a parser finds in them."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple

from hplp.languages.prolog.terms import Structure, Term
from hplp_solver.errors import Span


class Source:
    def __init__(self, text: str, file: str) -> None:
        self.text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))  # As files are read.
        self.file = file

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def span(self, offset: int) -> Span:
        line = bisect_right(self._line_starts, offset)
        return Span(self.file, line, offset - self._line_starts[line - 1] + 1, self.text)


class Statement(NamedTuple):
    """A clause or directive as one term, whose variables have names."""

    term: Term
    source: Source | None = None
    offset: int = 0

    def span(self, part: Term = None) -> Span | None:
        """Where `part` of the statement stands, or else where the statement starts."""
        if self.source is None:
            return None
        text, offset = self.source.text, self.offset
        if isinstance(part, Structure) and offset <= part.at < len(text):
            offset = part.at
        elif type(part) is str:  # Atoms carry no position.
            stop = re.compile(r"\.\s|$").search(text, offset)
            word = re.compile(rf"(?<!\w){re.escape(part)}(?![\w(])")
            if stop and (match := word.search(text, offset, stop.end())):
                offset = match.start()
        return self.source.span(offset)
