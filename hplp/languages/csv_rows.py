"""Reads a CSV file as the rows of a predicate."""

import csv
import io
import re
from fractions import Fraction

from hplp.languages.source import FilePath, read_text
from hplp_solver.errors import ParseError, Span

WHOLE = re.compile(r"[+-]?[0-9]{1,1000}")
DECIMAL = re.compile(
    r"[+-]?([0-9]{1,1000}(\.[0-9]{0,1000})?|\.[0-9]{1,1000})([eE][+-]?[0-9]{1,3})?"
)
GROUPED = re.compile(r"[+-]?([0-9]+,[0-9]+|[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?)")

Cell = int | Fraction | str


def _cell(text: str) -> Cell:
    if WHOLE.fullmatch(text):
        return int(text)
    return Fraction(text) if DECIMAL.fullmatch(text) else text


def read_rows(path: FilePath) -> list[tuple[Cell, ...]]:
    """The rows after the header line, with exact numbers. Blank rows are skipped."""
    text = read_text(path)

    def mistake(line: int, problem: str, hint: str) -> ParseError:
        return ParseError(problem, Span(str(path), line, 1, text), hint)

    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    if text.count('"') % 2 and (opened := re.search(r'(^|,) *"[^"]*\Z', text, re.MULTILINE)):
        raise mistake(
            text.count("\n", 0, opened.start()) + 1, "a quote is never closed", "close it"
        )
    try:
        found = [(reader.line_num, tuple(_cell(cell.strip()) for cell in row)) for row in reader]
    except csv.Error as error:
        raise mistake(reader.line_num, f"this is not CSV: {error}", "check the quotes") from None
    rows = {line: row for line, row in found if _filled(row)}
    first = min(rows, default=1)
    header = rows.pop(first, ())
    width = _filled(header)
    if not header or not all(isinstance(name, str) for name in header):
        raise mistake(first, "the first line must name the columns", "start with a header line")
    if width == 1 and re.search(r"[;\t|]", str(header[0])):
        raise mistake(first, "the columns are not separated by commas", "save it with commas")
    # Whole numbers may share a column with names, as identifiers do; decimals are measurements.
    measured = {i for row in rows.values() for i, c in enumerate(row) if type(c) is Fraction}
    for line, row in rows.items():
        if not _filled(row) <= width <= len(row):
            problem = f"this row has {_filled(row)} cells, but the header has {width}"
            raise mistake(line, problem, "start with the header, and quote cells with a comma")
        for i in measured:
            if i < width and isinstance(row[i], str):
                problem = f"the column {header[i]} holds numbers, but {row[i]!r} is not one"
                raise mistake(line, problem, "write a plain decimal such as 1200.5")
        for cell in row:
            if isinstance(cell, str) and GROUPED.fullmatch(cell):
                problem = f"{cell!r} could be a number, but its comma is ambiguous"
                raise mistake(line, problem, "write a plain decimal such as 1200.5")
    return [row[:width] for row in rows.values()]


def _filled(row: tuple[Cell, ...]) -> int:
    """The number of cells, without the empty ones that a spreadsheet leaves at the end."""
    return next((i for i in range(len(row), 0, -1) if row[i - 1] != ""), 0)
