"""Matrices: a constant value, and the operators that make, combine and read them.

In arrays a matrix has the shape (particles, rows, columns), and a first axis of length 1 stands for
every particle. The same functions fold constants exactly, on arrays of Python numbers.
Sizes and block limits are arguments like any other, but must be the same for every particle.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import NULL, Apply, Const, Node
from hplp_solver.ir.operators import LOG as SCALAR_LOG
from hplp_solver.ir.operators import Operator

MAX_ENTRIES = 1_000_000
MAX_EXACT_STEPS = 20_000  # Products and inverses that cost more are left to floating point.


class Matrix:
    """An immutable matrix, made from rows of numbers. `entries` keeps them exact."""

    def __init__(self, rows: Any) -> None:
        self.entries = np.array(rows, dtype=object, ndmin=2)
        self.entries.flags.writeable = False
        self.shape: tuple[int, int] = self.entries.shape
        self._key = (self.shape, tuple(self.entries.flat))
        self._hash = hash(self._key)

    @cached_property
    def array(self) -> np.ndarray:
        try:
            floats = self.entries.astype(float)
        except OverflowError:
            raise LimitError("a matrix has an entry beyond 1e308", hint="rescale it") from None
        floats.flags.writeable = False
        return floats

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and self._key == other._key

    def __repr__(self) -> str:
        return "[" + "; ".join(", ".join(f"{x:.15g}" for x in row) for row in self.array) + "]"


def check_size(rows: int, columns: int) -> None:
    if rows < 0 or columns < 0:
        raise ModelError(f"a matrix cannot be {rows}x{columns}", hint="sizes are at least 0")
    if max(rows, 1) * max(columns, 1) > MAX_ENTRIES:
        raise LimitError(f"a matrix has more than {MAX_ENTRIES:,} entries", hint="split it up")


def _size(m: Any) -> str:
    return f"{m.shape[-2]}x{m.shape[-1]}"


def _whole(x: Any) -> int:
    return int(np.ravel(x)[0])


def _each(x: Any) -> Any:
    """A scalar for each particle, shaped to meet a matrix."""
    return np.reshape(x, (-1, 1, 1))


def _square(m: Any) -> Any:
    if m.shape[-2] != m.shape[-1]:
        raise ModelError(f"this needs a square matrix, but got a {_size(m)} one")
    return m


def _add(a: Any, b: Any) -> Any:
    if a.shape[-2:] != b.shape[-2:]:
        raise ModelError(
            f"cannot add a {_size(a)} and a {_size(b)} matrix", hint="sizes must match"
        )
    return a + b


def _product(a: Any, b: Any) -> Any:
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    if (rows, inner) == (1, 1) or b.shape[-2:] == (1, 1):
        return a * b
    if inner != b.shape[-2]:
        raise ModelError(
            f"cannot multiply a {_size(a)} by a {_size(b)} matrix",
            hint="the first needs as many columns as the second has rows; is a transpose missing?",
        )
    check_size(rows, columns)
    if a.dtype == object and rows * inner * columns > MAX_EXACT_STEPS:
        return None
    if len(a) == 1 and columns == 1:  # One large product beats many small ones.
        return (b[:, :, 0] @ a[0].T)[:, :, None]
    if len(b) == 1:
        return (a.reshape(len(a) * rows, inner) @ b[0]).reshape(len(a), rows, columns)
    return a @ b


def _eliminate(m: Any) -> tuple[Any, Any]:
    """The exact determinant and inverse by Gauss-Jordan elimination, or None if too costly."""
    n = len(m)
    if 2 * n**3 > MAX_EXACT_STEPS:
        return None, None
    work, determinant = np.hstack([m, np.eye(n, dtype=int).astype(object)]), Fraction(1)
    for i in range(n):
        pivot = next((j for j in range(i, n) if work[j, i]), None)
        if pivot is None:
            return 0, NULL
        if pivot != i:
            work[[i, pivot]], determinant = work[[pivot, i]], -determinant
        determinant *= work[i, i]
        row = work[i] / Fraction(work[i, i])
        work = work - np.outer(work[:, i], row)
        work[i] = row
    return determinant, work[None, :, n:]


def _determinant(m: Any) -> Any:
    return _eliminate(_square(m)[0])[0] if m.dtype == object else np.linalg.det(_square(m))


def _inverse(m: Any) -> Any:
    if m.dtype == object:
        return _eliminate(_square(m)[0])[1]
    sign, size = np.linalg.slogdet(_square(m))
    regular = _each((sign != 0) & np.isfinite(size))
    return np.where(regular, np.linalg.inv(np.where(regular, m, np.eye(m.shape[-1]))), np.nan)


def _log_determinant(m: Any) -> Any:
    sign, size = np.linalg.slogdet(_square(m))
    return np.where(sign > 0, size, np.nan)


def _column(m: Any) -> Any:
    """All entries, counting down the columns."""
    return m.mT.reshape(*m.shape[:-2], math.prod(m.shape[-2:]), 1)


def _diagonal(m: Any) -> Any:
    if 1 not in m.shape[-2:]:
        return np.diagonal(_square(m), axis1=-2, axis2=-1)[..., None]
    n = math.prod(m.shape[-2:])
    check_size(n, n)
    return _column(m) * np.eye(n, dtype=int).astype(m.dtype)


def _stack(axis: int) -> Callable[..., Any]:
    def stack(*blocks: Any) -> Any:
        if len({block.shape[-3 - axis] for block in blocks}) > 1:
            raise ModelError(f"cannot stack matrices of sizes {', '.join(map(_size, blocks))}")
        check_size(sum(block.shape[axis] for block in blocks), blocks[0].shape[-3 - axis])
        batch = np.broadcast_shapes(*(block.shape[:-2] for block in blocks))
        return np.concatenate([np.broadcast_to(b, batch + b.shape[-2:]) for b in blocks], axis)

    return stack


def _repeat(m: Any, down: Any, across: Any) -> Any:
    check_size(m.shape[-2] * _whole(down), m.shape[-1] * _whole(across))
    return np.tile(m, (max(_whole(down), 0), max(_whole(across), 0)))


def _span(axis: int) -> Callable[..., Any]:
    def span(m: Any, first: Any, last: Any) -> Any:
        first, last = _whole(first), _whole(last)
        if not 0 <= first <= last < m.shape[axis]:
            what = "columns" if axis == -1 else "rows"
            raise ModelError(
                f"a {_size(m)} matrix has no {what} {first} to {last}", hint="indices start at 0"
            )
        return np.take(m, range(first, last + 1), axis)

    return span


def _entry(m: Any, row: Any, column: Any) -> Any:
    if np.any((row < 0) | (row >= m.shape[-2]) | (column < 0) | (column >= m.shape[-1])):
        raise ModelError(f"an index is outside its {_size(m)} matrix", hint="indices start at 0")
    if row.size == column.size == 1:
        return m[:, _whole(row), _whole(column)]
    return m[np.arange(len(m)), row.astype(np.intp), column.astype(np.intp)]


def _only_entry(m: Any) -> Any:
    if m.shape[-2:] != (1, 1):
        raise ModelError(f"a number is needed, but got a {_size(m)} matrix", hint="index it")
    return m[:, 0, 0]


def _assemble(rows: Any, *entries: Any) -> Any:
    """A matrix from its entries, row after row."""
    flat = np.stack(np.broadcast_arrays(*entries), axis=-1)
    return flat.reshape(*flat.shape[:-1], _whole(rows), len(entries) // _whole(rows))


def spelled_out(graph: Graph, matrix: Node, most: int) -> list[list[Node]] | None:
    """The rows of a constant or assembled matrix that has at most `most` entries."""
    if type(matrix) is Const and type(value := matrix.value) is Matrix:
        fits = value.entries.size <= most
        return [list(map(graph.const, row)) for row in value.entries] if fits else None
    if type(matrix) is not Apply or matrix.operator is not ASSEMBLE or len(matrix.args) > most + 1:
        return None
    rows, *entries = matrix.args
    width = len(entries) // int(number_of(rows) or 1)
    return [entries[start : start + width] for start in range(0, len(entries), width)]


def _operator(name: str, function: Callable[..., Any], rational: bool = True) -> Operator:
    def exact(*args: Any) -> Hashable:
        arrays = (a.entries[None] if type(a) is Matrix else np.array([a], object) for a in args)
        result = function(*arrays)
        if not isinstance(result, np.ndarray):
            return result
        return Matrix(result[0]) if result.ndim == 3 else result.item()

    return Operator(name, function, exact if rational else None, domain=None, numeric=False)


ASSEMBLE = replace(_operator("a matrix of random entries", _assemble), domain=EVERYWHERE)
ENTRY = _operator("matrix indexing", _entry)
ONLY_ENTRY = _operator("a 1x1 matrix as a number", _only_entry)
COLUMN = _operator("matrix flattening", _column)
ADD = _operator("matrix +", _add)
SHIFT = _operator("matrix + number", lambda m, x: m + _each(x))
SCALE = _operator("matrix * number", lambda m, x: m * _each(x))
PRODUCT = _operator("matrix *", _product)
TRANSPOSE = _operator("transpose", lambda m: m.mT)
INVERSE = _operator("inv", _inverse)
DETERMINANT = _operator("det", _determinant)
LOG_DETERMINANT = _operator("logdet", _log_determinant, rational=False)
TRACE = _operator("trace", lambda m: np.trace(_square(m), axis1=-2, axis2=-1))
DIAGONAL = _operator("diag", _diagonal)
REPEAT = _operator("repmat", _repeat)
VSTACK = _operator("vstack", _stack(-2))
HSTACK = _operator("hstack", _stack(-1))
ROWS = _operator("getrows", _span(-2))
COLUMNS = _operator("getcols", _span(-1))
HEIGHT = _operator("numrows", lambda m: np.array(m.shape[-2]))
WIDTH = _operator("numcols", lambda m: np.array(m.shape[-1]))
ROW_SUMS = _operator("rowsum", lambda m: m.sum(-1, keepdims=True))
COLUMN_SUMS = _operator("colsum", lambda m: m.sum(-2, keepdims=True))
TOTAL = _operator("matsum", lambda m: m.sum((-2, -1)))
ABS = _operator("matrix abs", np.abs)
EXP = _operator("matrix exp", np.exp, rational=False)
LOG = _operator("matrix log", SCALAR_LOG.array, rational=False)
