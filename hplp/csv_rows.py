"""Reads a CSV file as the rows of a predicate."""

import csv
import io
import re
from fractions import Fraction

from hplp.source import FilePath, read_text
from hplp_solver.errors import ParseError, Span

WHOLE = re.compile(r"[+-]?[0-9]{1,1000}")
DECIMAL = re.compile(
    r"[+-]?([0-9]{1,1000}(\.[0-9]{0,1000})?|\.[0-9]{1,1000})([eE][+-]?[0-9]{1,3})?"
)

Cell = int | Fraction | str


def _cell(text: str) -> Cell:
    if WHOLE.fullmatch(text):
        return int(text)
    return Fraction(text) if DECIMAL.fullmatch(text) else text


def read_rows(path: FilePath) -> list[tuple[Cell, ...]]:
    """The rows after the header line, with exact numbers. Blank rows are skipped."""
    text = read_text(path)
    reader = csv.reader(io.StringIO(text), skipinitialspace=True, strict=True)

    def mistake(problem: str, hint: str) -> ParseError:
        return ParseError(problem, Span(str(path), max(reader.line_num, 1), 1, text), hint)

    rows: list[tuple[Cell, ...]] = []
    try:
        for cells in reader:
            row = tuple(_cell(cell.strip()) for cell in cells)
            if all(cell == "" for cell in row):
                continue
            if not rows and len(row) == 1 and re.search(r"[;\t|]", cells[0]):
                raise mistake("the columns are not separated by commas", "save it with commas")
            if not rows and not all(isinstance(cell, str) and cell for cell in row):
                raise mistake("the first line must name every column", "start with a header line")
            if rows and len(row) != len(rows[0]):
                raise mistake(
                    f"this row has {len(row)} cells, but the header has {len(rows[0])}",
                    "start with the header line, and quote cells that hold a comma",
                )
            rows.append(row)
    except csv.Error as error:
        raise mistake(f"this is not CSV: {error}", "check the quotes") from None
    return rows[1:]
