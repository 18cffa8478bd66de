"""Sums of products of two tables with named axes, with their rounding counted."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from hplp_solver.numerics.products import Scaled

LONGEST_SUM = 1 << 11  # A longer one is done in two stages, which round less.
SPARE_BITS = 64


class Tensor(NamedTuple):
    """As `Scaled`. Every positive value is between 2 ** low and 2 ** high.

    Those two rule out underflow in advance, since BLAS threads do not report it.
    """

    values: np.ndarray
    axes: Sequence[int]
    exponent: int
    roundings: int
    low: int
    high: int

    def scaled(self) -> Scaled:
        return Scaled(self.values, self.exponent, self.roundings)


def tensor(table: Scaled, axes: Sequence[int]) -> Tensor:
    """For a table with no value above 1."""
    return Tensor(table.values, axes, table.exponent, table.roundings, _low(table.values), 1)


def _low(values: np.ndarray) -> int:
    if values.dtype == object:
        return 0
    return int(np.frexp(values.min(where=values > 0, initial=np.inf))[1]) - 1


def _centred(old: Tensor) -> Tensor:
    """Measures the range of the values, and scales it to lie around 1."""
    low, high = _low(old.values), int(np.frexp(old.values.max())[1])
    shift = (low + high) // 2
    values = np.ldexp(old.values, -shift)
    return Tensor(values, old.axes, old.exponent + shift, old.roundings, low - shift, high - shift)


def _fits(a: Tensor, b: Tensor) -> bool:
    limit = (1024 if a.values.dtype == float else np.finfo(np.longdouble).maxexp) - SPARE_BITS
    return a.low + b.low > -limit and a.high + b.high < limit


def contract(a: Tensor, b: Tensor, keep: Container[int], sizes: Sequence[int]) -> Tensor:
    """The product, summed over all axes but `keep`. Raises FloatingPointError if out of range."""
    if not _fits(a, b) and a.values.dtype != object:
        a, b = _centred(a), _centred(b)
        if not _fits(a, b):
            raise FloatingPointError
    a, b = _sum_own(a, b.axes, keep), _sum_own(b, a.axes, keep)
    if a.values.size > b.values.size:
        a, b = b, a
    batch, inner, right = [], [], []
    count = length = 1
    late = 1  # The length of the second stage of a long sum.
    staged = []
    for v in b.axes:  # The larger table keeps its order as far as it can.
        if v not in a.axes:
            right.append(v)
        elif v in keep:
            batch.append(v)
            count *= sizes[v]
        elif length < LONGEST_SUM:
            inner.append(v)
            length *= sizes[v]
        else:
            staged.append(v)
            late *= sizes[v]
    left = [v for v in a.axes if v not in b.axes]
    x = _arranged(a, staged + batch + left + inner).reshape(late * count, -1, length)
    y = _arranged(b, staged + batch + inner + right).reshape(late * count, length, -1)
    values = x * y if length == 1 else x @ y
    if staged:
        values = values.reshape(late, -1).sum(axis=0)
    axes = batch + left + right
    return Tensor(
        values.reshape([sizes[v] for v in axes]),
        axes,
        a.exponent + b.exponent,
        a.roundings + b.roundings + length + late - 1,
        a.low + b.low - 1,
        a.high + b.high + (length * late).bit_length(),
    )


def _arranged(table: Tensor, axes: list[int]) -> np.ndarray:
    return table.values.transpose(list(map(table.axes.index, axes)))


def _sum_own(table: Tensor, others: Sequence[int], keep: Container[int]) -> Tensor:
    """Sums over the axes that only this table has, and that are not kept."""
    own = [i for i, v in enumerate(table.axes) if v not in keep and v not in others]
    if not own:
        return table
    values, lengths = table.values, [table.values.shape[i] for i in own]
    for i in own:
        values = np.add.reduce(values, i, keepdims=True)
    return Tensor(
        values.squeeze(tuple(own)),
        [v for v in table.axes if v in keep or v in others],
        table.exponent,
        table.roundings + sum(lengths),
        table.low,
        table.high + math.prod(lengths).bit_length(),
    )
