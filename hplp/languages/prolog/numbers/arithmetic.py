"""Applies arithmetic functions to values: ints, Fractions, infinities and nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from hplp.languages.prolog.database import Database
from hplp.languages.prolog.numbers.functions import FUNCTIONS, Evaluable
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    Real,
    Structure,
    Symbolic,
    Term,
    Variable,
    compound,
    signature,
)
from hplp.languages.prolog.unification import Frame
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Const, Node

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

Value = Any  # int, Fraction, an infinite float or a Node.
MAX_EXACT_BITS = 1 << 14  # A longer denominator gives way to an enclosure.
MAX_COMPILED_DEPTH = 40
MAX_TABULATED = 256


class NotPlainError(Exception):
    """A compiled expression met something other than an exact number."""


class Calculator:
    def __init__(self, symbols: Symbols, database: Database, extensions: Extensions | None) -> None:
        self.symbols, self.graph, self.database = symbols, symbols.graph, database
        self.extensions = extensions.functions if extensions else {}

    def function(self, found: tuple[str, int] | None) -> Evaluable | None:
        if found is None or found in self.database.variables:
            return None
        if operator := self.extensions.get(found[0]):
            return Evaluable(None, lambda ops, *args: ops.apply(operator, *args))
        return FUNCTIONS.get(found)

    def node(self, value: Value) -> Node:
        if type(value) is float:
            raise ModelError("inf can only be compared, or be an argument of min or max")
        return value if isinstance(value, Node) else self.graph.const(value)

    def term(self, value: Value) -> Term:
        if type(value) is int:
            return value
        if type(value) is float:
            return "inf" if value > 0 else compound("-", ("inf",))
        if type(value) is not Fraction:
            return Symbolic(value)
        if value.denominator.bit_length() <= MAX_EXACT_BITS:
            return Real(value)
        unit = Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length() - 128)
        lower = math.floor(value / unit) * unit
        return self.symbols.term(self.graph.enclosed(value, lower, lower + unit))

    def call(self, name: str, *args: Value) -> Value:
        return self.compute(name, FUNCTIONS[name, len(args)], args)

    def compute(self, name: str, function: Evaluable, args: tuple[Value, ...]) -> Value:
        plain = not any(isinstance(arg, Node) for arg in args)
        if plain and function.exact:
            try:
                result = function.exact(*args)
            except (ArithmeticError, TypeError, ValueError):
                raise self._undefined(name, args) from None
            if type(result) is float and not math.isinf(result):
                if result != 0:
                    raise self._undefined(name, args)
                return Fraction(0)
            if result is not None:
                return result
        if name in ("min", "max") and float in map(type, args):
            infinite, other = sorted(args, key=lambda arg: type(arg) is not float)
            return other if (infinite > 0) == (name == "min") else infinite
        if function.symbolic is None:
            return self._tabulate(name, function, args)
        node = function.symbolic(self, *map(self.node, args))
        if node is self.graph.null and all(map(self._is_constant, args)):
            raise self._undefined(name, args)
        if type(node) is Const:
            node = self.graph.needing(map(self.node, args), node)
        if (number := number_of(node)) is None:
            return node
        return number if not plain and type(number) is int else Fraction(number)

    def _tabulate(self, name: str, function: Evaluable, args: tuple[Value, ...]) -> Node:
        """Applies a function that has no operator to each value of a random argument."""
        position, node = next((i, arg) for i, arg in enumerate(args) if isinstance(arg, Node))
        values = self.symbols.values(node)
        if values is None or len(values) > MAX_TABULATED:
            raise UnsupportedError(f"{name} needs integers with at most {MAX_TABULATED} values")
        table = {}
        for number in map(number_of, values):
            case = (*args[:position], number, *args[position + 1 :])
            table[self.graph.const(number)] = self.node(self.compute(name, function, case))
        return self.graph.select(node, table)

    def _is_constant(self, value: Value) -> bool:
        return not isinstance(value, Node) or (
            value is not self.graph.null and self.symbols.is_constant(value)
        )

    def _undefined(self, name: str, args: tuple[Value, ...]) -> ModelError:
        shown = brief(compound(name, tuple(map(self.term, args))))
        return ModelError(f"{shown} has no value", hint="test the arguments before using them")

    def apply(self, operator: op.Operator, *args: Node) -> Node:
        """Like `Graph.apply`, with what ranges can add."""
        node = self.graph.apply(operator, *args)
        if type(node) is Const:
            return node
        if operator.integer and self.symbols.is_constant(node):
            lo, hi = self.symbols.range(node)
            if lo == hi:
                return self.graph.const(int(lo))
        if operator.domain and not operator.total and getattr(node, "operator", None) is operator:
            inside = operator.domain.decide([self.symbols.range(arg) for arg in args])
            if inside:
                self.graph.mark_total(node)
            elif inside is False:
                return self.graph.null
        return node

    def compile(self, term: Term) -> Callable[[Frame], Value] | None:
        """A quick way to evaluate `term` on exact numbers. It raises on anything else."""
        if type(term) is Variable:
            return _reader(term.index)
        if type(term) in (int, Real):
            value = term if type(term) is int else term.value
            return lambda frame: value
        function = self.function(signature(term))
        if not isinstance(term, Structure) or term.depth > MAX_COMPILED_DEPTH or function is None:
            return None
        exact, parts = function.exact, [self.compile(arg) for arg in term.args]
        first, last = parts[0], parts[-1]
        if exact is None or first is None or last is None:
            return None
        if len(parts) == 1:
            return lambda frame: exact(first(frame))
        if type(constant := term.args[1]) is int:
            return lambda frame: exact(first(frame), constant)
        return lambda frame: exact(first(frame), last(frame))


def _reader(slot: int) -> Callable[[Frame], Value]:
    def read(frame: Frame) -> Value:
        term = frame[slot]
        if type(term) is int:
            return term
        if type(term) is Real:
            return term.value
        raise NotPlainError

    return read
