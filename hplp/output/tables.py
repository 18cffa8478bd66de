"""Rows as aligned text, HTML, CSV or a data frame. Whatever a cell holds stays text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

if TYPE_CHECKING:
    from pandas import DataFrame

WIDEST_ALIGNED = 60  # One long query should not push every other row's figures off the screen.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Escapes line breaks and terminal control codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, longest: int) -> str:
    """Printable, and cut in the middle, since long names differ at either end."""
    if len(text) > longest:
        text = f"{text[: 2 * longest // 3 - 3]}...{text[-(longest // 3) :]}"
    return printable(text)


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self, header: bool = True) -> str:
        rows = [list(map(printable, row)) for row in [self.header] * header + list(self.rows)]
        widths = [
            max((len(cell) for cell in column if len(cell) <= WIDEST_ALIGNED), default=0)
            for column in zip(*rows, strict=True)
        ]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def html(self, caption: str = "") -> str:
        from html import escape

        def line(tag: str, cells: Sequence[str]) -> str:
            inner = "".join(f'<{tag} style="text-align:left">{escape(c)}</{tag}>' for c in cells)
            return f"<tr>{inner}</tr>"

        title = f"<caption>{escape(caption)}</caption>" if caption else ""
        body = "".join(line("td", row) for row in self.rows)
        # The classes keep a notebook from reading $...$ in a query as mathematics.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore">{title}'
            f"<thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"
        )


def write_csv(stream: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import csv

    csv.writer(stream, lineterminator="\n").writerows(
        [f"'{c}" if isinstance(c, str) and c.startswith(FORMULA_STARTS) else c for c in row]
        for row in rows
    )


def data_frame(data: Any, **options: Any) -> DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_pandas needs pandas: run pip install pandas") from error
    return pandas.DataFrame(data, **options)


def write_records(stream: TextIO, records: Sequence[Mapping[str, Any]]) -> None:
    """CSV with a column for every key that some record has."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    write_csv(stream, [columns, *([record.get(key) for key in columns] for record in records)])
