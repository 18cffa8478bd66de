"""Columns: the values of one node in many particles, along the first axis of an array.

A first axis of length 1 stands for every particle. The array's type says what it holds:

    bool       truth values
    signed     whole numbers
    float      numbers, with NaN for NULL
    unsigned   codes of `SymbolCodes`
    complex    a mixture: a number, or 1j * (code + 1)
    3 axes     matrices, padded with NaN where their shapes differ; NULL is all NaN
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.errors import LimitError, ModelError, UnsupportedError
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import NULL, Number, is_number

Column = np.ndarray
Rows = np.ndarray  # Particle numbers, or positions among them, in rising order.

TIE = 2e-15  # Numbers closer than this share of their size differ only by rounding.
DENSE_RANGE = 1 << 16  # Whole numbers this close together are counted rather than sorted.
MOST_BYTES = 128 << 20  # For the values of a batch,
SMALL_BATCH = 2048  # unless it has no more particles than this.


class Oversized(Exception):  # noqa: N818 - a signal to use smaller batches, not a mistake
    """Particles have reached a part of the model that is larger than a trial run showed."""

    @staticmethod
    def check(size: int, total_bytes: int) -> None:
        if size > SMALL_BATCH and total_bytes > MOST_BYTES:
            raise Oversized(min(size // 4, size * (MOST_BYTES // 4) // total_bytes))

    @property
    def room(self) -> int:
        return max(self.args[0], SMALL_BATCH)


class SymbolCodes:
    """Turns constants into columns and back, numbering symbols as they come."""

    def __init__(self) -> None:
        self.values: list[Hashable] = [NULL, False, True]
        self._codes: dict[Hashable, int] = {NULL: 0}

    def column(self, value: Hashable) -> Column:
        if type(value) is bool:
            return np.array([value])
        if type(value) is int and abs(value) < 2**63:
            return np.array([value], np.int8 if abs(value) < 128 else np.int64)
        if is_number(value):
            try:
                return np.array([float(value)])
            except OverflowError:
                raise LimitError("a number is beyond 1e308", hint="rescale it") from None
        if isinstance(value, Matrix):
            return value.array[None]
        if value not in self._codes:
            self._codes[value] = len(self.values)
            self.values.append(value)
        return np.array([self._codes[value]], np.uint32)

    def table(self, values: Sequence[Hashable]) -> Column:
        return np.concatenate(unify([self.column(value) for value in values]))

    def decode(self, column: Column) -> list[Any]:
        """Plain values: int, float, bool, NULL, a symbol or a Matrix."""
        if column.ndim == 3:
            found: list[Any] = [NULL] * len(column)
            for places, block in by_shape(column):
                for place, entries in zip(places, block.tolist(), strict=True):
                    found[place] = Matrix([[exactly(x) for x in row] for row in entries])
            return found
        items = column.tolist()
        match column.dtype.kind:
            case "u":
                return [self.values[code] for code in items]
            case "f":
                return [_plain(x) for x in items]
            case "c":
                return [self.values[int(z.imag) - 1] if z.imag else _plain(z.real) for z in items]
        return items

    def numbers(self, column: Column) -> Column:
        """As floats, with false as 0 and true as 1."""
        kind = column.dtype.kind
        if column.ndim == 3:
            raise ModelError("arithmetic needs a number, but got a matrix", hint="index it")
        if kind in "bif":
            return column.astype(float, copy=False)
        codes = column if kind == "u" else column.imag - 1
        if (code := int(codes.max())) > 0:
            value = self.values[code]
            shown = str(value).lower() if type(value) is bool else value
            raise ModelError(f"arithmetic needs a number, but got {shown}", hint="compare with ~=")
        return np.where(codes == 0, np.nan, column.real)


def _plain(x: float) -> Any:
    return NULL if x != x else int(x) if x.is_integer() and abs(x) <= 2**53 else x


def exactly(x: Any) -> Any:
    """For a float, the short decimal or simple fraction that it stands for."""
    if type(x) is not float:
        return x
    if not np.isfinite(x):
        raise LimitError("a number is beyond 1e308", hint="rescale it")
    for guess in (Fraction(f"{x:.12g}"), Fraction(x).limit_denominator(10**6)):
        if abs(float(guess) - x) <= TIE * abs(x):
            return guess
    exact: Number = Fraction(repr(x))
    return exact


def is_null(column: Column) -> np.ndarray:
    if column.ndim == 3:
        return np.isnan(column[:, 0, 0]) if column.size else np.zeros(len(column), bool)
    match column.dtype.kind:
        case "f":
            return np.isnan(column)
        case "u":
            return column == 0
        case "c":
            return column == 1j
    return np.zeros(len(column), bool)


def has_symbols(column: Column) -> bool:
    kind = column.dtype.kind
    return bool(column.any() if kind == "u" else kind == "c" and column.imag.max() > 1)


def truth(column: Column) -> Column:
    return column if column.dtype == bool else equal(column, np.array([True]))


def take(column: Column, places: Rows) -> Column:
    return column if len(column) in (1, len(places)) else column.take(places, axis=0)


def spread(column: Column, size: int) -> Column:
    return column if len(column) == size else column.repeat(size, axis=0)


def unify(columns: Sequence[Column]) -> list[Column]:
    """The same values in arrays of one type and one shape of matrix."""
    first = columns[0]
    if all(c.dtype == first.dtype and c.shape[1:] == first.shape[1:] for c in columns):
        return list(columns)
    if any(c.ndim == 3 for c in columns):
        shape = tuple(max(c.shape[axis] for c in columns if c.ndim == 3) for axis in (1, 2))
        return [_padded(c, shape) for c in columns]
    kinds = {c.dtype.kind for c in columns}
    if kinds <= {"i", "f"}:
        dtype = np.result_type(*{c.dtype for c in columns})
        return [c.astype(dtype, copy=False) for c in columns]
    columns = [c.astype(np.uint32) + 1 if c.dtype == bool else c for c in columns]
    if kinds <= {"b", "u"}:
        return list(columns)
    if "c" not in kinds and not any(map(has_symbols, columns)):
        return [np.full(len(c), np.nan) if c.dtype.kind == "u" else c * 1.0 for c in columns]
    return [1j * (c + 1) if c.dtype.kind == "u" else np.where(c != c, 1j, c) for c in columns]


def _padded(column: Column, shape: tuple[int, ...]) -> Column:
    if column.shape[1:] == shape:
        return column
    padded = np.full((len(column), *shape), np.nan)
    if column.ndim == 3:
        padded[:, : column.shape[1], : column.shape[2]] = column
    elif not is_null(column).all():
        raise UnsupportedError(
            "a value is a matrix in some worlds and something else in others",
            hint="make it a matrix, or undefined, in all of them",
        )
    return padded


def combine(size: int, parts: Sequence[tuple[Rows, Column]]) -> Column:
    """Puts each part in its places. A part of length `size` gives what it has in those places."""
    columns = unify([column for _, column in parts])
    Oversized.check(size, 2 * size * columns[0][:1].nbytes)
    base = max(range(len(parts)), key=lambda i: len(parts[i][0]) * (len(columns[i]) in (1, size)))
    if len(columns[base]) in (1, size):
        result = columns[base].repeat(size // len(columns[base]), axis=0)
    else:
        base, result = -1, np.zeros((size, *columns[0].shape[1:]), columns[0].dtype)
    for i, ((places, _), column) in enumerate(zip(parts, columns, strict=True)):
        if i != base:
            result[places] = take(column, places)
    return result


def blend(mask: np.ndarray, yes: Column, no: Column) -> Column:
    """Like `np.where`, which is five times slower on a random mask because it branches."""
    yes, no = unify([yes, no])
    if yes.ndim == 3 or yes.dtype.kind == "c":
        return np.where(mask[:, None, None] if yes.ndim == 3 else mask, yes, no)
    ones, others = (x.view(f"u{x.itemsize}") for x in (yes, no))
    bits = (ones ^ others) * mask
    bits ^= others
    return bits.view(yes.dtype)


def equal(left: Column, right: Column) -> Column:
    """NULL equals NULL."""
    if (left.ndim == 3) != (right.ndim == 3):
        return is_null(left) & is_null(right)
    if left.dtype.kind == right.dtype.kind == "i":
        return left == right
    left, right = unify([left, right])
    if left.dtype.kind in "bu":
        return left == right
    same = (np.abs(left - right) < TIE * np.abs(right)) | (left == right)
    if (missing := right != right).any():
        same |= missing & (left != left)
    return same.all(axis=(1, 2)) if same.ndim == 3 else same


class DistinctValues(NamedTuple):
    """The distinct values of a column: particle i has values[j] where codes[i] is slots[j]."""

    values: Column
    slots: np.ndarray
    codes: np.ndarray

    def look_up(self, table: Column) -> Column:
        """table[j] for every particle that has values[j]."""
        sparse = np.zeros((self.slots[-1] + 1, *table.shape[1:]), table.dtype)
        sparse[self.slots] = table
        return sparse.take(self.codes, axis=0)

    def places(self) -> list[Rows]:
        if len(self.slots) <= 4:
            return [(self.codes == slot).nonzero()[0] for slot in self.slots.tolist()]
        codes = self.codes.astype(np.min_scalar_type(self.slots[-1]))  # Sorts by radix.
        order = codes.argsort(kind="stable")
        cuts = codes.searchsorted(self.slots.astype(codes.dtype), sorter=order).tolist()
        return [order[a:b] for a, b in zip(cuts, [*cuts[1:], None], strict=True)]


def group(column: Column) -> DistinctValues:
    if len(column) == 1:
        return DistinctValues(column, np.zeros(1, np.intp), np.zeros(1, np.intp))
    if column.ndim == 3:
        flat = np.nan_to_num(column.reshape(len(column), -1), nan=np.inf)
        _, first, codes = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        return DistinctValues(column[first], np.arange(len(first)), codes.ravel())
    kind = column.dtype.kind
    if kind != "c":
        least, most = np.fmin.reduce(column).item(), np.fmax.reduce(column).item()
        if most - least < DENSE_RANGE and abs(least) < 2**52 and least == int(least):
            least = 0 if 0 <= least < 64 else int(least)
            shifted = np.fmin(column, most + 1) if kind == "f" else column  # NULL comes last.
            codes = shifted.astype(np.intp, copy=False)
            if kind != "f" or (codes == shifted).all():
                codes = codes - least if least else codes
                slots = np.bincount(codes).nonzero()[0]
                values = (slots + least).astype(column.dtype)
                if values[-1] > most:
                    values[-1] = np.nan
                return DistinctValues(values, slots, codes)
    values, codes = np.unique(column, return_inverse=True)
    return DistinctValues(values, np.arange(len(values)), codes)


def is_regular(column: Column) -> bool:
    """Whether no particle has NULL, and all have matrices of one shape if any has."""
    if column.ndim == 3:
        return not column.size or not np.isnan(column[:, -1, -1]).any()
    return column.dtype.kind in "bi" or not is_null(column).any()


def regular_parts(columns: Sequence[Column]) -> Iterator[tuple[Rows, list[Column]]]:
    """Splits the particles so that each column is regular, and leaves out those with a NULL."""
    size = max(map(len, columns))
    shapes = [_shapes(column) for column in columns]
    known = reduce(np.logical_and, [shape > 0 for shape in shapes])
    places = spread(known, size).nonzero()[0]
    if not len(places):
        return
    kinds = np.zeros(len(places), np.intp)
    for column, shape in zip(columns, shapes, strict=True):
        if column.ndim == 3:
            kinds = group(kinds * (shape.max() + 1) + take(shape, places)).codes
    for members in group(kinds).places():
        part = places[members]
        yield part, [_trimmed(take(column, part)) for column in columns]


def by_shape(column: Column) -> Iterator[tuple[Rows, Column]]:
    return ((places, block) for places, [block] in regular_parts([column]))


def _shapes(column: Column) -> np.ndarray:
    """A number for each particle's shape, 0 for NULL."""
    if column.ndim < 3 or not column.size:
        return 1 - is_null(column)
    rows, columns = (np.count_nonzero(e == e, axis=1) for e in (column[:, :, 0], column[:, 0]))
    return rows * (column.shape[2] + 1) + columns


def _trimmed(column: Column) -> Column:
    if column.ndim < 3 or not column.size:
        return column
    rows, columns = (np.count_nonzero(e == e) for e in (column[0, :, 0], column[0, 0]))
    return column[:, :rows, :columns]


def null_elsewhere(size: int, parts: Sequence[tuple[Rows, Column]]) -> Column:
    """Each part in its places, and NULL in the others."""
    rest = np.ones(size, bool)
    for places, _ in parts:
        rest[places] = False
    return combine(size, [*parts, (rest.nonzero()[0], np.zeros(1, np.uint32))])
