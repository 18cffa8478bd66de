"""Facts that come from Python values and from tables."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from hplp.languages.prolog.database import Clause, Database, Predicate, nearest
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    Compound,
    Real,
    Term,
    compound,
    make,
    make_list,
    subterms,
)
from hplp.languages.tables import Blank, Table
from hplp.languages.tables.frames import as_table
from hplp.languages.tokens import SourceText
from hplp_solver.errors import ModelError, ParseError, Span

EMPTY_TABLE = "$empty_table"
BLANK = "$blank"  # $blank(Table, Column, Row) stands for an empty cell.
WEIGHTED = "P::"  # Under the name "P::edge", each row starts with its probability.


def to_term(value: Any) -> Term:
    if type(value).__module__ == "numpy":
        short = value.ndim == 0 and value.dtype.kind == "f"  # A float32 prints its own digits.
        value = float(str(value)) if short else value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Fraction):
        return Real(value)
    if isinstance(value, float | Decimal) and math.isfinite(value):
        return Real(Fraction(str(value)))
    if isinstance(value, list | tuple | range):
        return make_list([to_term(item) for item in value])
    hint = "use finite numbers, strings, booleans, or lists of them"
    raise ModelError(f"the Python value {value!r} cannot be part of a fact", hint=hint)


def is_blank(term: Term) -> bool:
    return type(term) is Compound and term.name == BLANK


class TableRows(SourceText):
    """The source of a table's facts. The offset of each is the place of its row."""

    def __init__(self, name: str, table: Table, given: bool) -> None:
        super().__init__("", name)
        self.name, self.given = name, given  # Given from outside, or loaded by the program.
        self.blanks: dict[Term, Blank] = {}
        self.columns, self._spans = table.columns, table.spans

    @cached_property
    def header(self) -> Span | None:
        """For a file, the last line above its rows that holds something."""
        if (first := self._spans[0]) is None:
            return None
        above = first.source.split("\n", first.line)[: first.line - 1]
        lines = (i for i, text in enumerate(above, 1) if any(map(str.isalnum, text)))
        return first._replace(line=max(lines, default=1))

    def lost_row(self, name: str) -> ParseError:
        problem = f"the first line must name the columns, but {name!r} is used as a value"
        return ParseError(problem, self.header, "start with a header line, or rename the column")

    def span(self, offset: int) -> Span:
        return self._spans[offset] or Span(f"<facts {self.name}>", offset + 1, 1)

    def term(self, cell: Any) -> Term:
        if type(cell) is str or type(cell) is int:
            return cell
        if not isinstance(cell, Blank):
            return to_term(cell)
        term = make(BLANK, self.name, cell.column, cell.row)
        self.blanks[term] = cell
        return term


def _table_facts(label: str, table: Table, given: bool) -> list[Statement]:
    name = label.removeprefix(WEIGHTED)
    source, statements = TableRows(name, table, given), []
    for place, row in enumerate(table):
        args = tuple(map(source.term, row))
        if name == label:
            fact = compound(name, args)
        elif args and type(args[0]) in (int, Real):
            fact = make("::", args[0], compound(name, args[1:]))
        elif args and is_blank(args[0]):
            raise row[0].error(name)
        else:
            problem = f"a row of {label} starts with its probability, unlike {row!r}"
            raise ModelError(problem, table.spans[place])
        statements.append(Statement(fact, source, place))
    # A table with no rows still defines its name.
    return statements or [Statement(make(":-", make(EMPTY_TABLE, name)))]


def python_facts(facts: Mapping[str, Iterable[Any]]) -> list[Statement]:
    return [s for label, rows in facts.items() for s in _table_facts(label, as_table(rows), True)]


def like(value: Any, kinds: set[type]) -> Any:
    """A setting as the program has it: 1e2 and "007" are integers where it has only those."""
    if isinstance(value, list | tuple):
        return [like(item, kinds) for item in value]
    if isinstance(value, str) and value[:1] == "0" and value.isdecimal() and str not in kinds:
        return int(value)
    if isinstance(value, Fraction | float | Decimal) and value % 1 == 0 and Real not in kinds:
        return int(Fraction(str(value)))
    return value


def apply_settings(database: Database, settings: Mapping[str, Any]) -> None:
    """Each setting replaces the facts `name(Value)`."""
    settable = {
        found: predicate
        for found, predicate in database.relations.items()
        if found[1] == 1 and predicate.extensional and found[0] not in ("query", "evidence")
    }
    for name, value in settings.items():
        if (name, 1) not in settable:
            hint = nearest(name, 1, settable) or nearest(name.lower(), 1, settable)
            hint = hint or f"state a default in the program: {brief(name)}(Value)."
            raise ModelError(f"cannot set {name}: there is no fact {name}(Value)", hint=hint)
        defaults = subterms([clause.head[0] for clause in settable[name, 1].clauses], bool)
        value = like(value, {type(term) for term in defaults if term != "[]"})
        database.relations[name, 1] = predicate = Predicate(name, 1)
        predicate.add(Clause((to_term(value),), "true", Statement(name)))


def csv_facts(path: str, name: str) -> list[Statement]:
    """As in ProbLog, a column with one float in it holds floats throughout."""
    table = as_table(path)
    columns = [
        [Fraction(c) if type(c) is int else c for c in cells]
        if Fraction in map(type, cells)
        else cells
        for cells in zip(*table, strict=True)
    ]
    table.rows = list(zip(*columns, strict=True))
    return _table_facts(name, table, given=False)
