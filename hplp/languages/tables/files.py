"""Reads a delimited text file: finds its separator and header, and refuses what is ambiguous."""

from __future__ import annotations

import csv
import io
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from ftfy import guess_bytes
from ftfy.badness import is_bad

from hplp.languages.doubts import doubt
from hplp.languages.input_files import FilePath, read_bytes
from hplp.languages.tables import Blank, Table
from hplp.languages.tables.cells import NO_NUMBER, Column, is_numeral, is_value
from hplp_solver.errors import ParseError, Span

SEPARATORS = "\t;|,"  # Among equals the first wins, since commas also stand in numbers and prose.
# As other code pages look when read as Windows-1252: no ASCII, or signs within words.
GARBLED = re.compile(r"[^\x00-\x7f]{4}|[ƒ\x80-\x9f]|[a-z][£¥¯¿„\u201a]|[£¥³¹Ÿ][a-zà-ÿ]{2}")
FOREIGN_WORD = re.compile(r"[A-Za-z]{0,20}[^\W\x00-\x7f]\w{0,20}")
LINES_SAMPLED = 200
MOST_TITLE_ROWS = 20
INDEXED = {1}, {0, 1}  # The filled cells of a header and a row, as pandas saves one column.
NO_ROW = re.compile(r'"?sep=."?|```\w*')  # Excel's hint, and a fence pasted from Markdown.
TOTAL = re.compile(
    r"(grand |sub-?)?totals?:?|sum:?|summe|gesamt|totaal|totale|合计|合計|итого", re.I
)
TOTAL_ROUNDING = 0.01  # A total is often shown with fewer digits than its parts.


class Record(NamedTuple):
    span: Span
    cells: list[str]
    after_gap: bool  # Whether an empty row stands above it.

    def filled(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell}


def read_table(path: FilePath, censored: bool = False) -> Table:
    """The rows under the header, with exact numbers. Titles and empty rows are skipped.

    With `censored` the cells are measurements, and one such as >120 is a limit on its value.
    """
    file = os.fspath(path)
    text = _decoded(read_bytes(path), file)
    separator = _separator(text)
    records = _records(text, separator, file)
    if not records:
        raise ParseError("the table is empty", Span(file, 1, 1), "start with a header line")
    header, *body = records[_header_place(records) :]
    places = _check_widths(header, body)
    spans = [record.span for record in body]
    texts = [[record.cells[place] for record in body] for place in places]
    names = [header.cells[place] for place in places]
    _check_header(header, names, texts)
    _check_units(body, texts)
    columns = [
        Column(name or str(place + 1), cells, spans, place == places[0], censored)
        for name, cells, place in zip(names, texts, places, strict=True)
    ]
    marks = {mark for column in columns for mark in column.proved_marks}
    rows = list(zip(*(column.values(separator, marks) for column in columns), strict=True))
    _check_footer(body, rows)
    return Table(tuple(names), rows, list(spans))


def _decoded(data: bytes, file: str) -> str:
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise ParseError("this is a workbook, not text", Span(file, 1, 1), "save the sheet as CSV")
    with suppress(UnicodeDecodeError):  # UTF-16 that is cut off.
        text, encoding = guess_bytes(data)
        # It takes any file whose lines end in CR for Mac Roman.
        is_sure = "utf" in encoding or not (
            encoding == "macroman" or GARBLED.search(text) or is_bad(text)
        )
        if is_sure and "\0" not in text:
            text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff")).replace("\xa0", " ")
            if "utf" not in encoding and (word := FOREIGN_WORD.search(text)):
                # Czech and Turkish letters have the codes of Western ones, so only a reader knows.
                place = Span(file, text.count("\n", 0, word.start()) + 1, 1)
                problem = f"the table is not UTF-8, and is read as Windows-1252, with '{word[0]}'"
                doubt(problem, place, "if that is misspelt, save the table as CSV UTF-8")
            return unicodedata.normalize("NFC", text)
    problem = "the table is not text in UTF-8, UTF-16 or Windows-1252"
    raise ParseError(problem, Span(file, 1, 1), "save it as CSV UTF-8")


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """The one that Excel's `sep=` line names, or that cuts most rows into equally many cells."""
    if stated := re.match(r'"?sep=([^\w\n"])"?\n', text):
        return stated[1]
    if re.fullmatch(r"[^,\n]*(\n-?[0-9]++(,[0-9]++([eE][+-]?[0-9]++)?)?)++\s*", text):
        return ";"  # One column of decimal commas, which shows no separator.

    def agreeing(separator: str) -> int:
        try:
            rows = [row for row in islice(_reader(text, separator), LINES_SAMPLED) if any(row)]
        except csv.Error:
            return 0
        count = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        # A title may stand above the rows, but most of those below it must be cut.
        below = next((len(rows) - i for i, row in enumerate(rows) if len(row) > 1), 0)
        return count if 2 * count > below and (count > 1 or len(rows) == 1) else 0

    best = max(SEPARATORS, key=agreeing)
    return best if agreeing(best) else ","


def _records(text: str, separator: str, file: str) -> list[Record]:
    """The rows that hold something."""
    lines, reader = text.split("\n"), _reader(text, separator)
    records: list[Record] = []
    line, gap = 1, False
    try:
        for row in reader:
            span, cells = Span(file, line, 1, text), [cell.strip() for cell in row]
            if '"' in lines[line - 1]:
                _check_quotes("\n".join(lines[line - 1 : reader.line_num]), row, separator, span)
            if any(cells) and not NO_ROW.fullmatch(lines[line - 1]):
                records.append(Record(span, cells, gap))
            line, gap = reader.line_num + 1, not any(cells)
    except csv.Error as error:
        span = Span(file, line, 1, text)
        raise ParseError(f"this is not CSV: {error}", span, "check the quotes") from None
    return records


def _check_quotes(written: str, row: Sequence[str], separator: str, span: Span) -> None:
    """The csv module lets a quote run on to the next one, or to the end, swallowing rows."""
    s = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]|"")*+" *|(?! *")[^{s}\n]*)'
    swallowed = any("\n" in text and text.count(separator) >= len(row) - 1 > 0 for text in row)
    if not re.fullmatch(rf"{cell}(?:{s}{cell})*", written) or (swallowed and _is_rows(row, s)):
        hint = 'close it in the same cell; a quote inside a quoted cell is written ""'
        raise ParseError("a quote is never closed, or text follows its end", span, hint)


def _is_rows(row: Sequence[str], separator: str) -> bool:
    """Whether a cell of several lines has separators with no space after, unlike prose."""
    return any(re.search(rf"{separator}\S.*\n", text) for text in row)


def _header_place(records: Sequence[Record]) -> int:
    """Above the header may stand titles, comments and rows that name groups of columns."""
    wide = [i for i, record in enumerate(records[:MOST_TITLE_ROWS]) if len(record.filled()) > 1]
    if not wide:
        return _single_header_place(records)
    first = records[wide[0]]
    if (
        wide[0]
        and not first.after_gap
        and (records[wide[0] - 1].filled(), first.filled()) == INDEXED
    ):
        return wide[0] - 1
    wide = [place for place in wide if not _is_remark(records[place])] or wide
    for place in wide:
        header, body = records[place], records[place + 1 : place + LINES_SAMPLED]
        if any(map(is_value, header.cells)):
            break
        used = set().union(*(record.filled() for record in body))
        numbers = any(is_value(cell) for record in body for cell in record.cells)
        if place == wide[0]:
            apart = len(body) > 1 and body[0].after_gap and not body[1].after_gap
            if apart and not any(map(is_value, body[0].cells)):
                if not numbers:
                    raise _title_or_header(header)
            elif used - {0} <= header.filled():
                break
        elif numbers and used - {0} <= header.filled():  # Only numbers prove where names end.
            return place
    return wide[0]


def _is_remark(record: Record) -> bool:
    """As `# Source: plant, north` and `Exported:,2024` are."""
    label, second = record.cells[:2]
    return label.endswith(":") > second.endswith(":") or (label[:2] == "# " and ":" in label)


def _title_or_header(record: Record) -> ParseError:
    problem = "this line could be a title or the header"
    return ParseError(problem, record.span, "remove the title, or the empty row under the header")


def _single_header_place(records: Sequence[Record]) -> int:
    place = 0
    while place + 1 < len(records) and records[place].cells[0].startswith("# "):
        place += 1
    first, *rest = records[place:]
    if len(rest) > 1 and rest[0].after_gap and not is_value("".join(rest[0].cells)):
        if is_value("".join(rest[1].cells)):
            return place + 1
        if not all(record.after_gap for record in rest):
            raise _title_or_header(first)
    return place


def _check_widths(header: Record, body: Sequence[Record]) -> list[int]:
    """Returns the places of the columns, without the empty ones that a spreadsheet leaves."""
    width = max(header.filled()) + 1
    used = header.filled()
    for record in body:
        if len(record.cells) < width or any(record.cells[width:]):
            problem = f"this row has {max(record.filled()) + 1} cells, but the header has {width}"
            hint = "give each row a cell for each column, and quote cells that hold the separator"
            raise ParseError(problem, record.span, hint)
        if record.cells == header.cells and width > 1:
            raise ParseError("this row repeats the header", record.span, "remove it")
        if len(used) < width:
            used |= record.filled()
    return sorted(used)


def _check_header(header: Record, names: Sequence[str], texts: Sequence[Sequence[str]]) -> None:
    """A first row that looks like the others is data, which would be lost."""

    def shape(text: str) -> str:
        return re.sub(r"\d+", "0", text)

    suspects = [name for name in names if is_value(name)]
    if not any(is_value(cell) for cells in texts for cell in cells[:LINES_SAMPLED]):
        everything = {cell for cells in texts for cell in cells if cell}
        suspects += [name for name in names if name in everything]
        suspects += [
            name
            for name, cells in zip(names, texts, strict=True)
            if shape(name) != name and shape(name) in map(shape, cells[:LINES_SAMPLED])
        ]
    if suspects:
        problem = f"the first line must name the columns, but {suspects[0]!r} looks like a value"
        raise ParseError(problem, header.span, "start with a header line, or rename the column")


def _check_units(body: Sequence[Record], texts: Sequence[Sequence[str]]) -> None:
    if len(body) < 2 or any(is_numeral(cells[0]) and is_numeral(cells[1]) for cells in texts):
        return
    tops = [cells[0] for cells in texts if all(map(is_numeral, cells[1:]))]
    if any(tops):
        worded = all(top and top.lower() not in NO_NUMBER and top[0] != "#" for top in tops)
        bracketed = any(re.fullmatch(r"\(.*\)|\[.*\]", top) for top in tops)
        if bracketed or not texts[0][0] or (worded and len(body) > 2):
            problem = "this row has text where all others have numbers, like a second header"
            raise ParseError(problem, body[0].span, "remove it, or move it down if it is data")


def _check_footer(body: Sequence[Record], rows: Sequence[tuple[Any, ...]]) -> None:
    """A total or a note under the table would become one more fact."""
    if len(rows) < 2 or len(rows[0]) < 2:
        return
    for place, row in enumerate(rows):
        labelled = isinstance(row[0], str) and TOTAL.fullmatch(row[0])
        if labelled or (place == len(rows) - 1 > 1 and isinstance(row[0], Blank)):
            gaps = any(isinstance(cell, Blank) for cell in row)
            if (labelled and gaps) or _is_sum(row, rows[:place]):
                raise ParseError("this row is a total, not data", body[place].span, "remove it")
    start = max((i for i, record in enumerate(body) if record.after_gap), default=0)
    lone = [len(record.filled()) == 1 for record in body]
    if start and all(lone[start:]) and not any(lone[:start]):
        hint = "remove it, or the empty row above it if it is data"
        raise ParseError("this row looks like a note under the table", body[start].span, hint)


def _is_sum(row: tuple[Any, ...], above: Sequence[tuple[Any, ...]]) -> bool:
    for place, cell in enumerate(row):
        if hasattr(cell, "denominator") and cell:
            total = sum(r[place] for r in above if hasattr(r[place], "denominator"))
            if abs(total - cell) / abs(cell) <= TOTAL_ROUNDING:
                return True
    return False
