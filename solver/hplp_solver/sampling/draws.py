"""The weighted samples themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hplp_solver.ir.nodes import NULL
from hplp_solver.sampling.columns import Column, Symbols, by_shape, has_symbols, spread, unify
from hplp_solver.sampling.estimates import value_text


@dataclass(frozen=True, eq=False)
class Draws:
    """One array a query, with a sample along the first axis. Rejected samples are left out.

    Numbers and matrices have NaN where they are undefined; symbols are objects.
    """

    labels: tuple[str, ...]
    columns: tuple[np.ndarray, ...]
    log_weights: np.ndarray
    densities: np.ndarray  # Point masses outweigh densities: only samples with the fewest count.

    def __len__(self) -> int:
        return len(self.log_weights)

    def __getitem__(self, label: str) -> np.ndarray:
        return dict(zip(self.labels, self.columns, strict=True))[label]

    @property
    def weights(self) -> np.ndarray:
        """They sum to 1."""
        logs = np.where(self.densities == self.densities.min(), self.log_weights, -np.inf)
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    @staticmethod
    def join(chunks: Sequence[Draws]) -> Draws:
        return Draws(
            chunks[0].labels,
            tuple(map(_joined, zip(*(chunk.columns for chunk in chunks), strict=True))),
            np.concatenate([chunk.log_weights for chunk in chunks]),
            np.concatenate([chunk.densities for chunk in chunks]),
        )

    def header(self) -> list[str]:
        return [*self.labels, "log_weight", "densities"]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The cells of a table; an undefined value is empty."""
        cells = map(_cells, self.columns)
        return zip(*cells, self.log_weights.tolist(), self.densities.tolist(), strict=True)


def plain_array(column: Column, size: int, symbols: Symbols) -> np.ndarray:
    """A column that means the same without its table of symbols."""
    column = spread(column, size)
    if has_symbols(column):
        return np.fromiter(symbols.decode(column), object, size)
    if column.dtype.kind in "uc":
        return symbols.numbers(column)
    return column.astype(np.int64) if column.dtype.kind == "i" else column


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    kinds = {part.dtype.kind for part in parts}
    if kinds == {"b"} or kinds <= {"i", "f"}:
        return np.concatenate(unify(parts))
    values = [NULL if x != x else x for part in parts for x in part.tolist()]
    return np.fromiter(values, object, len(values))


def _cells(column: np.ndarray) -> list[Any]:
    if column.ndim == 3:
        cells = [""] * len(column)
        for places, block in by_shape(column):
            for place, matrix in zip(places.tolist(), block.tolist(), strict=True):
                cells[place] = str(matrix)
        return cells
    if column.dtype.kind in "if":
        return [x if x == x else "" for x in column.tolist()]
    return [
        "" if x is NULL else x if type(x) in (int, float) else value_text(x)
        for x in column.tolist()
    ]
