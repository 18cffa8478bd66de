"""Facts that come from Python values and from CSV files."""

from __future__ import annotations

import csv
import io
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hplp.prolog.database import Clause, Database, Predicate, nearest
from hplp.prolog.syntax import literals
from hplp.prolog.syntax.source import Source, Statement
from hplp.prolog.terms import Real, Term, compound, make, make_list
from hplp_solver.errors import ModelError, ParseError, Span

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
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
        return (
            literals.number(repr(float(value))) if type(value) is float else Real(Fraction(value))
        )
    if isinstance(value, list | tuple | range):
        return make_list([to_term(item) for item in value])
    hint = "use finite numbers, strings, booleans, or lists of them"
    raise ModelError(f"the Python value {value!r} cannot be part of a fact", hint=hint)


def python_facts(facts: Mapping[str, Iterable[Any]]) -> list[Statement]:
    statements = []
    for label, rows in facts.items():
        name = label.removeprefix(WEIGHTED)
        for row in rows:
            is_row = isinstance(row, Iterable) and not isinstance(row, str)
            args = tuple(map(to_term, row if is_row else [row]))
            if name == label:
                statements.append(Statement(compound(name, args)))
            elif args and type(args[0]) in (int, Real):
                statements.append(Statement(make("::", args[0], compound(name, args[1:]))))
            else:
                raise ModelError(f"a row of {label} starts with its probability, unlike {row!r}")
    return statements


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


def csv_facts(source: Source, name: str) -> list[Statement]:
    """The first line names the columns. A column holds integers, floats or atoms throughout."""
    reader = csv.reader(io.StringIO(source.text, newline=""), skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and rows and len(cells) != len(rows[0]):
                raise csv.Error(f"this row has {len(cells)} fields, but the first {len(rows[0])}")
            if any(cells):
                rows.append(cells)
    except csv.Error as error:
        at = Span(source.file, reader.line_num, 1, source.text)
        raise ParseError(str(error), at, "quote fields that hold commas") from None
    if rows and len(rows[0]) == 1 and re.search("[;\t]", rows[0][0]):
        at = source.span(0)
        raise ParseError("the columns are not separated by commas", at, "save it with commas")
    columns = [_column(cells) for cells in zip(*rows[1:], strict=True)]
    if rows and not columns:
        return [Statement(make(":-", make("dynamic", make("/", name, len(rows[0])))))]
    return [Statement(compound(name, args)) for args in zip(*columns, strict=True)]


def _column(cells: tuple[str, ...]) -> list[Term]:
    """In a column that starts with a number, a gap or a word stays an atom."""
    if not _NUMBER.fullmatch(next(filter(None, cells), "")):
        return list(cells)
    terms = [literals.number(c.lstrip("+")) if _NUMBER.fullmatch(c) else c for c in cells]
    if any(type(term) is Real for term in terms):
        return [Real(Fraction(term)) if type(term) is int else term for term in terms]
    return terms
