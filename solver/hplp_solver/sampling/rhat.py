"""The split R-hat of chains whose length is not known in advance."""

from __future__ import annotations

import math

import numpy as np

from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column

MOST_BLOCKS = 32


class Halves:
    """For blocks of steps: their number, and each chain's sum and sum of squares."""

    def __init__(self) -> None:
        self._reference: Column | None = None
        self._blocks: list[np.ndarray] = []

    def add(self, column: Column, chains: int) -> None:
        """Takes the values of some steps, with all chains side by side in each."""
        if self._reference is None:
            self._reference = column[:1]
        if columns.has_symbols(self._reference):
            x = columns.equal(column, self._reference) * 1.0
        else:
            x = _as_number(column) - _as_number(self._reference)
        for half in np.array_split(x.reshape(-1, chains), 2):
            self._blocks.append(np.stack([half**power for power in range(3)]).sum(axis=1))
        if len(self._blocks) > MOST_BLOCKS:
            self._blocks = list(map(np.add, self._blocks[::2], self._blocks[1::2]))
            self._blocks += [0 * self._blocks[0]] * (len(self._blocks) % 2)

    def rhat(self) -> float:
        running = np.cumsum(self._blocks, axis=0)
        middle = np.abs(running[:, 0, 0] - running[-1, 0, 0] / 2).argmin()
        counts, sums, squares = np.hstack([running[middle], running[-1] - running[middle]])
        if counts.min() < 2:
            return math.inf
        means = sums / counts
        within = float(((squares - sums * means) / (counts - 1)).mean())
        between = float(means.var())
        if within <= 1e-12 * between:
            return math.inf if between else 1.0
        return math.sqrt(1 - 1 / counts.mean() + between / within)


def _as_number(column: Column) -> np.ndarray:
    x = np.nan_to_num(column.real.astype(float))
    return x.sum(axis=2) @ np.arange(1, x.shape[1] + 1) if x.ndim == 3 else x
