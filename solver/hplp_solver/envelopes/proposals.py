"""Normal distributions fitted to where a part's mass lies. They bound nothing, but cut variance."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from hplp_solver.envelopes.modes import Peak

LEAST_VARIANCE = 0.3  # Relative to the first guess. Narrower tails would give wild weights.
WIDENING = 1.15
LEAST_HITS, HITS_PER_AXIS = 20, 4  # To fit a mean, and a covariance.
BETTER = 1.3  # A fit is replaced only from this many times its hits.
NOISE = 1.2  # Times the edge of Marchenko and Pastur's law.
MOST_FITTED_AXES = 200  # Beyond this only the mean moves.


class PointSource(Protocol):
    cost: float  # The work of one draw.

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, one a column, and the log of their density over the standard normal's."""


class Proposal:
    """mean + root @ z for a standard normal z; without a `root`, mean + z."""

    def __init__(self, mean: np.ndarray, root: np.ndarray | None, first: Proposal | None = None):
        self.mean, self.root, self._first = mean, root, first or self
        self._inverse = None if root is None else np.linalg.inv(root)
        self._log_size = 0.0 if root is None else np.linalg.slogdet(root)[1]
        self.cost = len(mean) * (0.015 + (0.0 if root is None else 0.0002 * len(mean)))
        self.hits = 0.0  # The effective size of the sample that it was fitted to.

    @staticmethod
    def at(mode: Peak) -> Proposal:
        if mode.precision is None:
            return Proposal(mode.point, None)
        sizes, directions = np.linalg.eigh(mode.precision)
        return Proposal(mode.point, directions / np.sqrt(sizes))

    def _standard(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.mean[:, None]
        return offsets if self._inverse is None else self._inverse @ offsets

    def _placed(self, standard: np.ndarray) -> np.ndarray:
        return self.mean[:, None] + (standard if self.root is None else self.root @ standard)

    def log_ratio(self, points: np.ndarray, standard: np.ndarray | None = None) -> np.ndarray:
        standard = self._standard(points) if standard is None else standard
        squares = np.einsum("ij,ij->j", points, points) - np.einsum("ij,ij->j", standard, standard)
        return squares / 2 - self._log_size

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        standard = rng.standard_normal((len(self.mean), count))
        points = self._placed(standard)
        return points, self.log_ratio(points, standard)

    def refitted(self, points: np.ndarray, weights: np.ndarray) -> Proposal:
        """To a better sample than before, keeping only what stands out from that sample's noise."""
        first, size = self._first, len(self.mean)
        weights = weights / weights.sum()
        if not (hits := 1 / (weights @ weights)) > max(BETTER * self.hits, LEAST_HITS):
            return self
        standard = first._standard(points)
        mean = standard @ weights
        mean *= max(1 - size / hits / (mean @ mean + 1e-300), 0.0)  # As James and Stein shrink.
        root = first.root
        if size <= MOST_FITTED_AXES and hits > HITS_PER_AXIS * size:
            offsets = standard - mean[:, None]
            sizes, directions = np.linalg.eigh((offsets * weights) @ offsets.T)
            # Marchenko and Pastur: noise alone moves the roots of the eigenvalues by this much.
            plain = np.abs(np.sqrt(np.maximum(sizes, 0.0)) - 1) < NOISE * math.sqrt(size / hits)
            own = directions * np.sqrt(
                np.where(plain, 1, np.maximum(sizes * WIDENING, LEAST_VARIANCE))
            )
            root = own if root is None else root @ own
        fitted = Proposal(first._placed(mean[:, None])[:, 0], root, first)
        fitted.hits = hits
        return fitted
