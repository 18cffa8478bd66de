"""Gives fixed functions their values from Python: settings for constants, and rows of facts."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from hplp.languages.blog.checker import Checker
from hplp.languages.blog.core import Function
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.overloads import a
from hplp.languages.blog.parser import parse_goal
from hplp.languages.blog.syntax import Observation, Syntax
from hplp.languages.blog.types import ANY, BOOLEAN, COUNTS, INTEGER, REAL, STRING, TIMESTEP, Type
from hplp.languages.data_evidence import DataEvidence
from hplp.languages.hints import suggestion
from hplp.languages.tables import Blank, Table
from hplp.languages.tables.frames import as_table, plain_value
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir.nodes import NULL

CONSTANT = re.compile(r"[^\W\d]\w*(\[[0-9]+\])?|@[0-9]+|-?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")


def apply_settings(declared: Declarations, settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        function = fixed_functions(declared, name, constant=True)[0]
        declared.bodies[function] = syntax_of(value, function.result, function.span, name)


def apply_facts(declared: Declarations, facts: Mapping[str, Iterable[Any]]) -> None:
    """A row holds arguments and a value, or for a Boolean function just arguments that fit."""
    for name, given in facts.items():
        table = as_table(given)
        rows = table.rows
        candidates = fixed_functions(declared, name, constant=False)
        fits = [(f, kinds) for f in candidates for kinds in _layouts(f)]
        fits = [(f, kinds) for f, kinds in fits if all(len(row) == len(kinds) for row in rows)]
        if not fits:
            widths = " or ".join(str(len(kinds)) for kinds in _layouts(candidates[0]))
            raise ModelError(
                f"each row of facts for {name} needs {widths} values", candidates[0].span
            )
        function, kinds = fits[0]
        arity, span = len(function.parameters), function.span
        function.needs_rows = True
        cells = _cells(table, name, kinds, arity, span)
        form = "ListInterp" if len(kinds) == arity else "TabularInterp"
        declared.bodies[function] = Syntax(
            "call", span, (syntax_of(arity, INTEGER, span, name), *cells), form
        )


def observation(checker: Checker, given: str) -> Observation:
    """Evidence that was typed, or that is a name with its value."""
    if not isinstance(given, DataEvidence):
        return parse_goal(given, "<given>")
    return with_value(checker, parse_goal(given.name, "<given>"), given)


def with_value(checker: Checker, name: Observation, given: DataEvidence) -> Observation:
    _, left, right = name
    if right or left.form not in ("name", "call"):
        raise ModelError(f"the evidence names {given.name}, which is no one variable", left.span)
    kind = checker.check(left, {}).type
    return Observation(str(given), left, syntax_of(given.value, kind, left.span, given.name))


def _cells(table: Table, name: str, kinds: Sequence[Type], arity: int, span: Span) -> list[Syntax]:
    """A row whose value is blank is left out, and so is missed only where it is needed."""
    cells: list[Syntax] = []
    values: dict[str, tuple[Any, ...]] = {}
    for row, place in zip(table.rows, table.spans, strict=True):
        for key in row[:arity]:
            if isinstance(key, Blank):
                raise key.error(name)
        if isinstance(row[-1], Blank):
            continue
        if values.setdefault(repr(row[:arity]), row[arity:]) != row[arity:]:
            problem = f"two rows give {name}({', '.join(map(str, row[:arity]))}) different values"
            raise ModelError(problem, place or span, "keep one of them")
        cells += (
            syntax_of(x, kind, place or span, name) for x, kind in zip(row, kinds, strict=True)
        )
    return cells


def _layouts(function: Function) -> list[Sequence[Type]]:
    listed: list[Sequence[Type]] = [function.parameters] if function.result == BOOLEAN else []
    return [*listed, (*function.parameters, function.result)]


def fixed_functions(declared: Declarations, name: str, constant: bool) -> list[Function]:
    known = [f for f in declared.bodies if not f.random and constant != bool(f.parameters)]
    if found := [function for function in known if function.name == name]:
        return found
    what = "fixed constant" if constant else "fixed function"
    hint = suggestion(name, (function.name for function in known)) or "declare it as fixed"
    raise ModelError(f"unknown {what} {name}", hint=hint)


def syntax_of(value: Any, kind: Type, span: Span, name: str, depth: int = 0) -> Syntax:
    """A value for `name`. A string is a String where one is wanted, and otherwise one constant."""
    value = plain_value(value)
    if isinstance(value, str) and kind != STRING:
        if not CONSTANT.fullmatch(value):
            raise ModelError(f"{name} needs {a(kind)}, but got the text {value!r}", span)
        written = parse_goal(value, "<value>").left
        if written.form != "literal":
            return replace(written, span=span)
        value = None if written.detail[0] is NULL else written.detail[0]
    if type(value) is int and kind == STRING:
        value = str(value)
    if isinstance(value, list | tuple | set | frozenset) and depth < 2:
        element = kind.element if kind.parts else INTEGER if kind == COUNTS else REAL
        items = tuple(syntax_of(item, element, span, name, depth + 1) for item in value)
        if kind.name == "Set":
            return Syntax("set", span, items)
        column = depth == 0 and not kind.parts and all(item.form != "array" for item in items)
        return Syntax("array", span, items, (1,) * len(items) if column else (len(items),))
    if isinstance(value, float | Decimal) and math.isfinite(value):
        value = Fraction(str(value))  # 0.1 means one tenth, as it does in a program.
    if type(value) is Fraction and kind in (INTEGER, TIMESTEP, BOOLEAN):
        value = value.numerator if value.denominator == 1 else value
        if type(value) is not int:
            raise ModelError(f"{name} needs {a(kind)}, but got {float(value)}", span)
    kinds: dict[type, Type] = {bool: BOOLEAN, int: INTEGER, Fraction: REAL, str: STRING}
    if value is not None and type(value) not in kinds:
        raise ModelError(f"{value!r:.60} is not a value of BLOG's", span)
    return Syntax(
        "literal", span, (), (NULL if value is None else value, kinds.get(type(value), ANY))
    )
