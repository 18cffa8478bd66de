"""The statements that a parser finds in a text."""

from __future__ import annotations

import re
from typing import NamedTuple

from hplp.languages.prolog.terms import Structure, Term
from hplp.languages.tokens import SourceText
from hplp_solver.errors import Span


class Statement(NamedTuple):
    """A clause or directive as one term, whose variables have names."""

    term: Term
    source: SourceText | None = None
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
