"""Facts that come from Python values and from CSV files."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hplp.languages.csv_rows import read_rows
from hplp.languages.prolog.database import Clause, Database, Predicate, nearest
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import Real, Term, compound, make, make_list
from hplp_solver.errors import ModelError

EMPTY_TABLE = "$empty_table"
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


def _table(name: str, facts: list[Statement]) -> list[Statement]:
    """A table with no rows still defines its name."""
    return facts or [Statement(make(":-", make(EMPTY_TABLE, name)))]


def python_facts(facts: Mapping[str, Iterable[Any]]) -> list[Statement]:
    tables = []
    for label, rows in facts.items():
        name, statements = label.removeprefix(WEIGHTED), []
        for row in rows:
            is_row = isinstance(row, Iterable) and not isinstance(row, str)
            args = tuple(map(to_term, row if is_row else [row]))
            if name == label:
                statements.append(Statement(compound(name, args)))
            elif args and type(args[0]) in (int, Real):
                statements.append(Statement(make("::", args[0], compound(name, args[1:]))))
            else:
                raise ModelError(f"a row of {label} starts with its probability, unlike {row!r}")
        tables += _table(name, statements)
    return tables


def apply_settings(database: Database, settings: Mapping[str, Any]) -> None:
    """Each setting replaces the facts `name(Value)`."""
    settable = {
        found: predicate
        for found, predicate in database.relations.items()
        if found[1] == 1 and predicate.extensional and found[0] not in ("query", "evidence")
    }
    for name, value in settings.items():
        if (name, 1) not in settable:
            hint = nearest(name, 1, settable) or f"state a default in the program: {name}(Value)."
            raise ModelError(f"cannot set {name}: there is no fact {name}(Value)", hint=hint)
        database.relations[name, 1] = predicate = Predicate(name, 1)
        predicate.add(Clause((to_term(value),), "true", Statement(name)))


def csv_facts(path: str, name: str) -> list[Statement]:
    """As in ProbLog, a column with one float in it holds floats throughout."""
    columns = []
    for cells in zip(*read_rows(path), strict=True):
        floats = Fraction in map(type, cells)
        columns.append([to_term(Fraction(c) if floats and type(c) is int else c) for c in cells])
    return _table(name, [Statement(compound(name, args)) for args in zip(*columns, strict=True)])
