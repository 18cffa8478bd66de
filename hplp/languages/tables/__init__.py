"""Tables of data: files as spreadsheets save them (`files`), and rows from Python (`frames`)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hplp_solver.errors import ModelError, Span


@dataclass(frozen=True)
class Blank:
    """A cell with no value. That is a mistake only where the value is needed."""

    column: str
    row: int  # Counted from 1.
    span: Span | None = field(default=None, compare=False)

    def error(self, table: str) -> ModelError:
        row = "" if self.span else f" in row {self.row}"
        problem = f"the column {self.column} of {table} is blank{row}, but its value is needed"
        return ModelError(problem, self.span, "fill the cell in, or remove the row")


@dataclass(frozen=True)
class Censored:
    """A measurement that is only known to stand in this relation to a limit."""

    relation: str
    limit: Any


@dataclass
class Table:
    """A cell of a file is a bool, an int, a Fraction, a str or a Blank."""

    columns: tuple[str, ...] = ()  # Their names, if they have any.
    rows: list[tuple[Any, ...]] = field(default_factory=list)
    spans: list[Span | None] = field(default_factory=list)  # One for each row.

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def __add__(self, other: Table) -> Table:
        """One table after the other. Columns with the same names may come in another order."""
        rows = other.rows
        if len(set(self.columns)) == len(other.columns) > 0 and {*self.columns} == {*other.columns}:
            order = list(map(other.columns.index, self.columns))
            rows = [tuple(row[i] for i in order) for row in rows]
        return Table(self.columns or other.columns, self.rows + rows, self.spans + other.spans)
