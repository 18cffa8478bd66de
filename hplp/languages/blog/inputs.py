"""Gives fixed functions their values from Python: settings for constants, and rows of facts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from hplp.languages.blog.core import Function
from hplp.languages.blog.declarations import Declarations, unknown
from hplp.languages.blog.parser import parse_goal
from hplp.languages.blog.syntax import Name, Syntax
from hplp.languages.blog.types import ANY, BOOLEAN, INTEGER, REAL, STRING, Type
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir.nodes import NULL


def apply_settings(declared: Declarations, settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        function = _fixed(declared, name, constant=True)[0]
        declared.bodies[function] = _syntax(value, function.result, function.span)


def apply_facts(declared: Declarations, facts: Mapping[str, Iterable[Any]]) -> None:
    """A row holds arguments and a value, or for a Boolean function just arguments that fit."""
    for name, given in facts.items():
        rows = [tuple(r) if isinstance(r, tuple | list | np.ndarray) else (r,) for r in given]
        candidates = _fixed(declared, name, constant=False)
        fits = [(f, kinds) for f in candidates for kinds in _layouts(f)]
        fits = [(f, kinds) for f, kinds in fits if all(len(row) == len(kinds) for row in rows)]
        if not fits:
            widths = " or ".join(str(len(kinds)) for kinds in _layouts(candidates[0]))
            raise ModelError(
                f"each row of facts for {name} needs {widths} values", candidates[0].span
            )
        function, kinds = fits[0]
        arity, span = len(function.parameters), function.span
        cells = [_syntax(x, kind, span) for row in rows for x, kind in zip(row, kinds, strict=True)]
        form = "ListInterp" if len(kinds) == arity else "TabularInterp"
        declared.bodies[function] = Syntax(
            "call", span, (_syntax(arity, INTEGER, span), *cells), form
        )


def _layouts(function: Function) -> list[Sequence[Type]]:
    listed: list[Sequence[Type]] = [function.parameters] if function.result == BOOLEAN else []
    return [*listed, (*function.parameters, function.result)]


def _fixed(declared: Declarations, name: str, constant: bool) -> list[Function]:
    known = [f for f in declared.bodies if not f.random and constant != bool(f.parameters)]
    if found := [function for function in known if function.name == name]:
        return found
    what = "fixed constant" if constant else "fixed function"
    error = unknown(
        what, Name(name, Span("", 1, 1)), (f.name for f in known), "declare it as fixed"
    )
    raise ModelError(error.problem, hint=error.hint)


def _syntax(value: Any, kind: Type, span: Span, depth: int = 0) -> Syntax:
    """A string is a String where one is wanted, and otherwise a name or other expression."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str) and kind != STRING:
        return parse_goal(value, "<value>").left
    if isinstance(value, list | tuple | set | frozenset) and depth < 2:
        element = kind.element if kind.parts else REAL
        items = tuple(_syntax(item, element, span, depth + 1) for item in value)
        if kind.name == "Set":
            return Syntax("set", span, items)
        column = depth == 0 and not kind.parts and all(item.form != "array" for item in items)
        return Syntax("array", span, items, (1,) * len(items) if column else (len(items),))
    if isinstance(value, float | Decimal) and math.isfinite(value):
        value = Fraction(str(value))  # 0.1 means one tenth, as it does in a program.
    kinds: dict[type, Type] = {bool: BOOLEAN, int: INTEGER, Fraction: REAL, str: STRING}
    if value is not None and type(value) not in kinds:
        raise ModelError(f"{value!r:.60} is not a value of BLOG's", span)
    return Syntax(
        "literal", span, (), (NULL if value is None else value, kinds.get(type(value), ANY))
    )
