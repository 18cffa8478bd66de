"""Sums, comparisons and operators on columns, keeping exact ties tied."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from hplp_solver.distributions.scalar import LEAST_DRAW
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import NULL, Sum
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics.rounding import BELOW_ONE as BELOW_ONE
from hplp_solver.sampling import columns, whole
from hplp_solver.sampling.columns import TIE, Column, SymbolCodes

# These turn NaN into NaN by themselves.
SCALAR = frozenset(operators.OPERATORS) - {operators.POW}
DIGITS = 12
LEAST_EXPONENT = -1080
CLIPPED = LEAST_DRAW * 1e10


class RunningTotal:
    """Adds up a Sum one term at a time, so that no term need be kept."""

    def __init__(self, node: Sum, symbols: SymbolCodes, discrete: bool) -> None:
        self._symbols, self._discrete = symbols, discrete
        self._terms = len(node.args)
        self._total = symbols.column(node.offset)
        self._offset = abs(int(node.offset))
        self._empty = not node.offset
        self._size = np.abs(self._total * 1.0)
        self._largest = self._size  # Among the offset and the arguments, once one is large.

    def add(self, weight: Any, column: Column) -> None:
        if self._discrete and whole.is_large(column):
            self._largest = np.fmax(self._largest, np.abs(column * 1.0))
        if not (column.dtype.kind in "bi" and type(weight) is int and self._fits(weight, column)):
            column, weight = self._symbols.numbers(column), float(weight)
        else:
            small = column.itemsize == 1 and abs(weight) * self._terms < 2**20
            column = column.astype(np.int32 if small else np.int64, copy=False)
        if self._empty:
            self._total, self._empty = column if weight == 1 else weight * column, False
        elif weight == -1:
            self._total = self._total - column
        else:
            self._total = self._total + (column if weight == 1 else weight * column)
        if self._total.dtype == float and (self._discrete or len(self._total) == 1):
            self._size = self._size + np.abs(weight * column) + np.abs(self._total) / self._terms

    def _fits(self, weight: int, column: Column) -> bool:
        size = 2**31 if column.itemsize < 8 else max(int(column.max()), -int(column.min()))
        size = max(size, self._offset)
        return self._total.dtype != float and abs(weight) * size * self._terms < 2**62

    def result(self) -> Column:
        if self._discrete and self._total.dtype == float:
            if whole.is_large(self._largest):
                whole.check_shrunk(self._largest, self._total)
            cancelled = whole.is_large(self._size) and np.abs(self._total) < whole.NEAR * self._size
            if np.any(cancelled & (self._size >= whole.EXACT)):
                raise whole.too_large()
        if self._total.dtype == float and (self._discrete or len(self._total) == 1):
            return snap(self._total, self._size * self._terms**0.5)
        return self._total


@cache
def _grids() -> np.ndarray:
    """For each binary exponent, the power of ten that keeps DIGITS digits."""
    digits = DIGITS - np.floor(np.arange(LEAST_EXPONENT, 1026) * np.log10(2))
    return 10.0 ** np.clip(digits, 0, 300)


def snap(values: Column, size: Column) -> Column:
    """Moves values onto a short decimal that only rounding at this size keeps them from."""
    if (values == np.rint(values)).all():
        return values
    grid = _grids().take(np.frexp(size)[1] - LEAST_EXPONENT, mode="clip")
    short = np.rint(values * grid) / grid
    return np.where(np.abs(short - values) <= TIE / 4 * size, short, values)


def less(left: Column, right: Column, strict: bool, symbols: SymbolCodes, rounded: bool) -> Column:
    if not left.dtype.kind == right.dtype.kind == "i":
        left, right = symbols.numbers(left), symbols.numbers(right)
        if rounded and len(left) < len(right):  # Shifting the constant side costs nothing.
            left = _shifted(left, up=strict)
        elif rounded:
            right = _shifted(right, up=not strict)
    return left < right if strict else left <= right


def _shifted(x: Column, up: bool) -> Column:
    """Just past everything that ties with x."""
    larger = x * (1 + TIE)
    return (np.maximum if up else np.minimum)(larger, x * (1 - TIE), out=larger)


def apply(
    operator: Operator, args: Sequence[Column], symbols: SymbolCodes, discrete: bool
) -> Column:
    result = _in_floats(operator, args, symbols, discrete)
    plain = discrete and operator.numeric and all(arg.dtype.kind in "bif" for arg in args)
    return whole.repaired(operator, args, result) if plain and args else result


def _in_floats(
    operator: Operator, args: Sequence[Column], symbols: SymbolCodes, discrete: bool
) -> Column:
    if operator in SCALAR:
        numbers = [symbols.numbers(arg) for arg in args]
        result = np.atleast_1d(operator.array(*numbers))
        if operator is operators.MOD and (discrete or len(result) == 1):
            result = snap(result, np.abs(numbers[0]) + np.abs(numbers[1]))
            return np.where(columns.equal(result, numbers[1]), 0.0, result)
    elif not operator.numeric and any(map(columns.has_symbols, args)):
        result = _exactly(operator, args, symbols)
    elif all(map(columns.is_regular, args)):
        result = _on_arrays(operator, args, symbols)
    else:
        parts = [
            (places, _on_arrays(operator, part, symbols))
            for places, part in columns.regular_parts(args)
        ]
        result = columns.null_elsewhere(max(map(len, args)), parts)
    if operator.boolean:
        return columns.truth(result)
    rounded = result.ndim == 1 and result.dtype == float and not operator.integer
    return snap(result, np.abs(result)) if rounded and (discrete or len(result) == 1) else result


def is_clipped(column: Column) -> np.ndarray:
    """Where a draw, or a multiple of it, stands in for one that is beyond the range of doubles."""
    if column.dtype != float or column.ndim > 1:
        return np.zeros(1, bool)
    return ((column > 0) & (column < CLIPPED)) | (column > 1 / CLIPPED) | (column == BELOW_ONE)


def out_of_range(result: Column, first: Column, operator: Operator) -> bool:
    """Whether an exponential or a power of `first` has become infinite, or 0 by rounding."""
    if result.dtype != float:
        return False
    lost = result == 0 if operator is operators.EXP else (result == 0) & (first != 0)
    return bool(lost.any() or np.isinf(result).any())


def _on_arrays(operator: Operator, args: Sequence[Column], symbols: SymbolCodes) -> Column:
    ready = [
        arg
        if (arg.ndim == 3 or arg.dtype == bool) and not operator.numeric
        else symbols.numbers(arg)
        for arg in args
    ]
    result = np.atleast_1d(operator.array(*ready))
    if result.dtype != bool:
        result = result.astype(float, copy=False)
    if result.ndim == 3 and np.isnan(result.sum()):
        result = np.where(np.isnan(result).any(axis=(1, 2), keepdims=True), np.nan, result)
    return result


def _exactly(operator: Operator, args: Sequence[Column], symbols: SymbolCodes) -> Column:
    """Calls the operator once for each combination of values that occurs."""
    size = max(map(len, args))
    combinations = np.zeros(size, np.intp)
    for arg in args:
        groups = columns.group(arg)
        combinations = columns.group(combinations * (groups.slots[-1] + 1) + groups.codes).codes
    _, first, codes = np.unique(combinations, return_index=True, return_inverse=True)
    values = [symbols.decode(columns.spread(arg, size)[first]) for arg in args]
    results = []
    for given in zip(*values, strict=True):
        exact = operator.exact or (lambda *_: None)
        result = NULL if NULL in given else exact(*map(columns.exactly, given))
        if result is None:
            raise ModelError(f"{operator.name} cannot take {', '.join(map(str, given))}")
        results.append(result)
    return symbols.table(results).take(codes, axis=0)
