"""The one family of errors, and the source positions that they carry."""

import re
from typing import NamedTuple

LONG_LINE = re.compile(r"^(.{400}).{200,}(.{200})$", re.MULTILINE)  # It may quote a damaged file.


class Span(NamedTuple):
    """Where something starts in a source; lines and columns count from 1."""

    file: str
    line: int
    column: int
    source: str = ""  # The whole text, so that a message can quote the line.

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class HplpError(Exception):
    """A mistake in a model or its evidence: where it is, what it is and how to fix it."""

    def __init__(self, problem: str, span: Span | None = None, hint: str = "") -> None:
        super().__init__(problem, span, hint)  # Keeps it picklable.
        self.problem, self.span, self.hint = problem, span, hint

    def __str__(self) -> str:
        at = self.span
        lines = [f"{at!r}: {self.problem}" if at else self.problem]
        if at and at.line <= len(source := at.source.split("\n")) and source[at.line - 1].strip():
            start = max(at.column - 60, 0)
            quoted = source[at.line - 1][start : start + 120].rstrip().replace("\t", " ")
            lines += [f"    {quoted}", " " * (3 + at.column - start) + "^"]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return LONG_LINE.sub(r"\1...\2", "\n".join(lines))


class ParseError(HplpError):
    """The text is not a program."""


class ModelError(HplpError):
    """The program parses but has no meaning."""


class EvidenceError(HplpError):
    """The evidence cannot hold, or no sample met it."""


class UnsupportedError(HplpError):
    """The model uses a construct that the chosen method cannot handle."""


class LimitError(HplpError):
    """The model is past a stated limit of size or nesting."""
