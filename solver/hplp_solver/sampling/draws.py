"""The weighted samples themselves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from hplp_solver.ir.nodes import NULL
from hplp_solver.sampling.columns import Column, SymbolCodes, by_shape, has_symbols, spread, unify
from hplp_solver.sampling.estimates import value_text
from hplp_solver.sampling.tally import systematic

CHAINS = 4


@dataclass(frozen=True, eq=False)
class Draws:
    """One array a query, with a sample along the first axis. Rejected samples are left out.

    Numbers and matrices have NaN where they are undefined; symbols are objects.
    """

    labels: tuple[str, ...]
    columns: tuple[np.ndarray, ...]
    log_weights: np.ndarray
    densities: np.ndarray  # Point masses outweigh densities: only samples with the fewest count.
    chains: np.ndarray | None = None  # For Markov chains: which one each sample comes from.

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
        chains = [chunk.chains for chunk in chunks if chunk.chains is not None]
        return Draws(
            chunks[0].labels,
            tuple(map(_joined, zip(*(chunk.columns for chunk in chunks), strict=True))),
            np.concatenate([chunk.log_weights for chunk in chunks]),
            np.concatenate([chunk.densities for chunk in chunks]),
            np.concatenate(chains) if len(chains) == len(chunks) else None,
        )

    def resample(self, size: int, seed: int | None = None) -> Draws:
        """`size` draws of equal weight, in random order. They repeat if `size` nears the ESS."""
        if not isinstance(size, Integral) or size < 1:
            raise ValueError(f"size must be a whole number, 1 or more, not {size!r}")
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(self))  # Even steps must not fall in step with the chains.
        places = rng.permutation(order[systematic(self.weights[order], size, rng.random())])
        values = tuple(column[places] for column in self.columns)
        return Draws(self.labels, values, np.zeros(size), self.densities[places])

    def by_chain(self) -> dict[str, np.ndarray]:
        """Unweighted arrays with axes (chain, draw, ...), which is what ArviZ reads.

        Short chains are joined end to end. Weighted samples are resampled to their effective size,
        and dealt into four chains.
        """
        weights, draws = self.weights, self
        if self.chains is not None and weights.min() == weights.max():
            counts = np.bincount(self.chains)
            steps = np.arange(counts[counts > 0].min())
            places = self.chains.argsort(kind="stable")[
                (counts.cumsum() - counts)[counts > 0, None] + steps
            ]
            while len(places) > places.shape[1] and len(places) % 2 == 0:  # As ArviZ expects.
                places = places.reshape(len(places) // 2, -1)
        else:
            length = max(round(1 / (weights @ weights)) // CHAINS, 1)
            draws = self.resample(CHAINS * length, seed=0)
            places = np.arange(len(draws)).reshape(CHAINS, length)
        return {label: draws[label][places] for label in self.labels}

    def to_arviz(self) -> Any:
        """The posterior as a dataset for `arviz.summary`, `arviz.ess` and their plots."""
        import arviz

        return arviz.convert_to_dataset(self.by_chain())

    def to_pandas(self) -> Any:
        """A row for each sample: a column for each query, and `weight`, which sums to 1."""
        import pandas

        values = [list(column) if column.ndim > 1 else column for column in self.columns]
        values = [[None if x is NULL else x for x in c] if _has_objects(c) else c for c in values]
        table = pandas.DataFrame(dict(zip(self.labels, values, strict=True)))
        name = "weight"
        while name in self.labels:
            name += "_"
        return table.assign(**{name: self.weights})

    def header(self) -> list[str]:
        return [*self.labels, "log_weight", "densities"]

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """The cells of a table; an undefined value is empty."""
        cells = map(_cells, self.columns)
        return zip(*cells, self.log_weights.tolist(), self.densities.tolist(), strict=True)


class Reservoir:
    """Holds the samples of a run, resampling whenever there are more than it has room for."""

    def __init__(self, room: int, seed: int | None) -> None:
        self._room, self._rng = room, np.random.default_rng(seed)
        self._chunks: list[Draws] = []

    def add(self, draws: Draws) -> None:
        self._chunks.append(draws)
        if sum(map(len, self._chunks)) > 2 * self._room:
            both = Draws.join(self._chunks)
            logs = both.log_weights[both.densities == both.densities.min()]
            kept = both.resample(self._room, int(self._rng.integers(2**63)))
            kept.log_weights[:] = np.logaddexp.reduce(logs) - np.log(self._room)
            self._chunks = [kept]

    def draws(self) -> Draws | None:
        return Draws.join(self._chunks) if self._chunks else None


def _has_objects(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == object


def plain_array(column: Column, size: int, symbols: SymbolCodes) -> np.ndarray:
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
