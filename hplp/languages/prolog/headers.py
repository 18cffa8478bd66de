"""Checks the header of a table of plain words, which looks like any other row or like a title.

The file alone cannot tell, but the program that reads it often can.
"""

from __future__ import annotations

from hplp.languages.doubts import doubt
from hplp.languages.prolog.data import TableRows, is_blank
from hplp.languages.prolog.database import Clause
from hplp.languages.prolog.terms import Term
from hplp_solver.errors import ParseError

# What columns are often called, and cells hardly ever.
_HEADINGS = frozenset({
    "id", "name", "tag", "key", "label", "item", "part", "component", "event", "from", "to",
    "source", "src", "target", "dst", "destination", "start", "end", "node", "type", "kind",
    "category", "class", "group", "parent", "child", "description", "value",
})  # fmt: skip


def word(name: str) -> str:
    return name.lower().replace("_", "").replace(" ", "")


def check_header(
    table: TableRows, rows: list[Clause], used: list[set[Term]], called: list[set[str]]
) -> None:
    """For each column, `used` has the constants that can meet it, and `called` its variables."""
    names = table.columns[-len(used) :]
    cells = [cell for row in rows for cell in row.head if not is_blank(cell)]
    if table.header is None or any(type(cell) is not str for cell in cells):
        return

    def is_heading(text: str, place: int) -> bool:
        words = {word(text), *text.lower().replace("_", " ").split()[-1:]}
        return bool(words & {*_HEADINGS, *map(word, called[place]), word(table.name)})

    if any(map(is_heading, names, range(len(names)))):
        return
    for name, constants in zip(names, used, strict=True):
        if name in constants:
            raise table.lost_row(name)
    if len(names) == 1 and len(cells) > 1 and is_heading(cells[0], 0):
        problem = f"this row could be the header, with the title {names[0]!r} above it"
        hint = "remove the title, or call the column `name` if this row is data"
        raise ParseError(problem, rows[0].statement.span(), hint)
    capitalised = all(name[:1].isupper() for name in names) and not any(
        cell[:1].isupper() for cell in cells
    )
    if not capitalised or len(names) == 1:
        problem = "this line is taken for the header, but nothing tells it from data or a title"
        hint = "start with a header that names a column as the program's variable for it does"
        doubt(problem, table.header, hint)
