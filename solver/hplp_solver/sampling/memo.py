"""What is known so far: for each node, its values in some or all of the particles."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import cache

import numpy as np

from hplp_solver.sampling.columns import Column, Rows, combine, spread, take, unify

SPARSE = 32  # Values of fewer than one particle in this many are searched, not indexed.


@cache
def _numbers(size: int) -> Rows:
    numbers = np.arange(size)
    numbers.flags.writeable = False
    return numbers


def first(count: int) -> Rows:
    """0, 1, ..., count - 1, without filling an array each time."""
    return _numbers(1 << count.bit_length())[:count]


def narrow(rows: Rows, places: Rows) -> Rows:
    """The rows in these places."""
    if len(places) == len(rows):
        return rows
    return places if rows[-1] == len(rows) - 1 else rows.take(places)


def where(rows: Rows, mask: np.ndarray) -> Rows:
    """The rows for which a mask, which may be a constant, holds."""
    if len(mask) == 1:
        return rows if mask[0] else rows[:0]
    return narrow(rows, mask.nonzero()[0]) if len(rows) else rows


class Partial:
    """Values of some particles. Pieces are only put together when someone looks across them."""

    __slots__ = ("count", "mask", "pieces", "size", "values")

    def __init__(self, size: int) -> None:
        self.size, self.count = size, 0
        self.pieces: list[tuple[Rows, Column]] = []
        self.mask: np.ndarray | None = None
        self.values: Column = np.empty(0)

    def gather(self) -> None:
        """Leaves one sorted piece, or none and everything under `mask`."""
        if self.count * SPARSE < self.size:
            if len(self.pieces) > 1:
                rows = np.concatenate([rows for rows, _ in self.pieces])
                values = np.concatenate(unify([spread(v, len(r)) for r, v in self.pieces]))
                order = rows.argsort(kind="stable")
                self.pieces = [(rows[order], values[order])]
        elif self.pieces:
            if self.mask is None:
                self.mask = np.zeros(self.size, bool)
                self.values = combine(self.size, self.pieces)
            else:
                self.values, *new = unify([self.values, *(v for _, v in self.pieces)])
                for (rows, _), values in zip(self.pieces, new, strict=True):
                    self.values[rows] = values
            for rows, _ in self.pieces:
                self.mask[rows] = True
            self.pieces = []

    def has(self, rows: Rows) -> np.ndarray:
        self.gather()
        if self.mask is not None:
            return take(self.mask, rows)
        known = self.pieces[0][0]
        if len(rows) * SPARSE > self.size:
            mask = np.zeros(self.size, bool)
            mask[known] = True
            return take(mask, rows)
        return known.take(known.searchsorted(rows), mode="clip") == rows

    def get(self, rows: Rows) -> Column:
        if self.pieces and self.pieces[-1][0] is rows:
            return self.pieces[-1][1]
        self.gather()
        if self.mask is not None:
            return take(self.values, rows)
        known, values = self.pieces[0]
        return take(values, known.searchsorted(rows))

    def all(self) -> tuple[Rows, Column]:
        self.gather()
        if self.mask is None:
            return self.pieces[0]
        rows = self.mask.nonzero()[0]
        return rows, take(self.values, rows)


class Memo:
    def __init__(self, size: int) -> None:
        self.size = size
        self.everyone = first(size)
        self.full: dict[Hashable, Column] = {}
        self.given: dict[Hashable, Column] = {}  # Constants, which descendants share.
        self.partial: dict[Hashable, Partial] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self.full or key in self.partial or key in self.given

    def __iter__(self) -> Iterator[Hashable]:
        return iter([*self.full, *self.partial])

    def complete(self, key: Hashable) -> bool:
        if key in self.partial:
            return self.partial[key].count == self.size
        return key in self.full or key in self.given

    def has(self, key: Hashable, rows: Rows) -> np.ndarray:
        """For each row, or for all at once, whether its value is known."""
        if self.complete(key):
            return np.ones(1, bool)
        return self.partial[key].has(rows) if key in self.partial else np.zeros(1, bool)

    def missing(self, key: Hashable, rows: Rows) -> Rows:
        return where(rows, ~self.has(key, rows)) if key in self else rows

    def get(self, key: Hashable, rows: Rows) -> Column:
        """The values of rows that are all known."""
        if key in self.full:
            return take(self.full[key], rows)
        return self.given[key] if key in self.given else self.partial[key].get(rows)

    def known(self, key: Hashable) -> tuple[Rows, Column]:
        return (self.everyone, self.full[key]) if key in self.full else self.partial[key].all()

    def add(self, key: Hashable, rows: Rows, values: Column) -> None:
        """Takes the values of rows that were all missing."""
        if len(rows) == self.size:
            self.full[key] = values
        elif len(rows):
            if (partial := self.partial.get(key)) is None:
                partial = self.partial[key] = Partial(self.size)
            partial.pieces.append((rows, values))
            partial.count += len(rows)

    def drop(self, key: Hashable) -> None:
        self.full.pop(key, None)
        self.partial.pop(key, None)

    def nbytes(self) -> int:
        total = sum(values.nbytes for values in self.full.values())
        arrays = {id(a): a for p in self.partial.values() for piece in p.pieces for a in piece}
        total += sum(array.nbytes for array in arrays.values())  # Many pieces share their rows.
        return total + sum(
            partial.values.nbytes + len(partial.values) for partial in self.partial.values()
        )

    def descendants(self, parents: np.ndarray) -> Memo:
        """The memo in which particle i is a copy of particle parents[i]; parents never fall."""
        new = Memo(len(parents))
        new.given = self.given
        new.full = {
            key: values if len(values) == 1 else values.take(parents, axis=0)
            for key, values in self.full.items()
        }
        for key, partial in self.partial.items():
            partial.gather()
            if partial.mask is not None:
                heirs = partial.mask.take(parents).nonzero()[0]
                new.add(key, heirs, partial.values.take(parents.take(heirs), axis=0))
                continue
            rows, values = partial.pieces[0]
            ends = parents.searchsorted(rows, side="right")
            counts = ends - parents.searchsorted(rows)
            origins = first(len(rows)).repeat(counts)
            heirs = (ends - counts.cumsum()).take(origins) + first(len(origins))
            new.add(key, heirs, values if len(values) == 1 else values.take(origins, axis=0))
        return new
