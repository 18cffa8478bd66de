"""Writes .pclp expressions as Prolog terms, and reads them back once their variables are bound."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hplp.languages.pclp.syntax import (
    Addition,
    Comparison,
    Datum,
    Expression,
    LogicVar,
    RandomTerm,
)
from hplp.languages.prolog import terms
from hplp.languages.prolog.data import to_term
from hplp.languages.prolog.terms import Real, Term, make
from hplp_solver.errors import ModelError

Part = RandomTerm | Addition | Comparison
PART = "$part"  # $part(Number, Arguments...) is the numbered Part with other arguments.


def constant_term(constant: Datum) -> Term:
    if constant.type == "Real":
        return Real(constant.value)
    if constant.type == "Object":
        return make("#", constant.value)
    return make("bool", str(constant)) if constant.type == "Bool" else constant.value


def term_constant(term: Term) -> Datum | None:
    kind = type(term)
    if kind is int or kind is str:
        return Datum("Integer" if kind is int else "String", term)
    if kind is Real:
        return Datum("Real", term.value)
    if kind is not terms.Compound or term.name not in ("#", "bool"):
        return None
    [value] = term.args
    return Datum("Object", value) if term.name == "#" else Datum("Bool", value == "true")


def data_constant(value: Any) -> Datum:
    """A value from Python or from a table."""
    constant = Datum("Bool", value) if type(value) is bool else term_constant(to_term(value))
    if constant is None:
        raise ModelError(f"a .pclp program has no lists such as {value!r}")
    return constant


class Encoding:
    """Numbers the parts of a program, so that their terms keep their names and places."""

    def __init__(self) -> None:
        self.parts: list[Part] = []

    def encode(self, part: Expression | Comparison, variable: Callable[[LogicVar], Term]) -> Term:
        if isinstance(part, Datum):
            return constant_term(part)
        if isinstance(part, LogicVar):
            return variable(part)
        args = [self.encode(arg, variable) for arg in part.args]
        self.parts.append(part)
        return make(PART, len(self.parts) - 1, *args)

    def decode(self, term: Term) -> Any:
        if term is None or type(term) is terms.Variable:
            return LogicVar("_")
        if constant := term_constant(term):
            return constant
        number, *args = term.args
        return replace(self.parts[number], args=tuple(map(self.decode, args)))
