"""Chooses the moves of a batch of chains, learning during burn-in which ones get them furthest."""

from __future__ import annotations

import math
from collections import deque
from typing import cast

import numpy as np

from hplp_solver.distributions.vector import IsotropicNormal, MultivariateNormal, UniformVector
from hplp_solver.ir.nodes import Var
from hplp_solver.sampling.memo import Memo
from hplp_solver.sampling.traces import Move, can_shift

REDRAW, SHIFT, GLIDE = range(3)
LEVELS = 8  # A level redraws or shifts 4 ** level variables, or glides 2 ** -level of the way.
MOST_DIMENSIONS = 300
SPACE_FILLING = (MultivariateNormal, IsotropicNormal, UniformVector)
REFIT_STEPS, SNAPSHOTS = 10, 8


class NormalFit:
    """A normal distribution fitted to the real variables that all chains have."""

    def __init__(self, variables: list[Var], snapshots: list[Memo]) -> None:
        self.shapes = {var: snapshots[-1].known(var)[1].shape[1:] for var in variables}
        self._ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        self.dimensions = int(self._ends[-1])
        points = np.concatenate([self._points(values) for values in snapshots])
        self._mean = points.mean(axis=0)
        if np.isnan(self._mean).any():
            raise np.linalg.LinAlgError("the vectors vary in length")
        covariance = np.atleast_2d(np.cov(points.T))
        self._root = np.linalg.cholesky(covariance + 1e-9 * np.diag(covariance.diagonal()))
        self._inverse = np.linalg.inv(self._root)

    def _points(self, values: Memo) -> np.ndarray:
        points = np.full((values.size, self.dimensions), np.nan)
        for (var, shape), block in zip(self.shapes.items(), self._blocks(points), strict=True):
            if var in values and (known := values.known(var))[1].shape[1:] == shape:
                block[known[0]] = known[1].reshape(len(known[1]), -1)
        return points

    def _blocks(self, points: np.ndarray) -> list[np.ndarray]:
        return np.split(points, self._ends[:-1], axis=1)

    def glide(self, values: Memo, way: float, rng: np.random.Generator) -> Move:
        """A Crank-Nicolson step, which the fit would always accept, in any number of dimensions."""
        old = (self._points(values) - self._mean) @ self._inverse.T
        new = math.sqrt(1 - way * way) * old + way * rng.standard_normal(old.shape)
        log_ratios = np.nan_to_num((new * new - old * old).sum(axis=1) / 2, nan=-np.inf)
        points = np.nan_to_num(self._mean + new @ self._root.T)
        blocks = zip(self.shapes.items(), self._blocks(points), strict=True)
        destinations = {var: block.reshape(-1, *shape) for (var, shape), block in blocks}
        return Move(destinations=destinations, odds=log_ratios)


class Proposals:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._pools: tuple[list[Var], list[Var]] = [], []  # To redraw, and to shift.
        self._population: Memo | None = None
        self._snapshots: deque[Memo] = deque(maxlen=SNAPSHOTS)
        self._fit: NormalFit | None = None
        self._tries, self._gains = np.ones((3, LEVELS)), np.ones((3, LEVELS))
        self._last, self._distance, self._steps = (0, 0), 0.0, 0

    def learn(self, values: Memo, accepted: float) -> None:
        """Takes note of how the last move went, and of where the chains are now."""
        self._tries *= 0.99
        self._gains *= 0.99
        self._tries[self._last] += 1
        self._gains[self._last] += accepted * self._distance
        self._population = values
        variables = list(dict.fromkeys([*self._pools[0], *cast(list[Var], values)]))
        self._pools = variables, [var for var in variables if can_shift(var)]
        self._steps += 1
        if self._steps % REFIT_STEPS == 0:
            self._snapshots.append(values)
            self._refit()

    def _refit(self) -> None:
        snapshots = list(self._snapshots)[len(self._snapshots) // 2 :]
        reals = [
            var
            for var in self._pools[1]
            if var.family.kind == "continuous" or isinstance(var.family, SPACE_FILLING)
            if all(snapshot.complete(var) for snapshot in snapshots)
        ]
        size = sum(snapshots[-1].known(var)[1][0].size for var in reals)
        try:
            self._fit = NormalFit(reals, snapshots) if 0 < size <= MOST_DIMENSIONS else None
        except np.linalg.LinAlgError:  # Mostly, the chains have yet to part.
            self._fit = None

    def propose(self, values: Memo) -> Move:
        rng, levels = self._rng, np.arange(LEVELS)
        usable = np.array(
            [4.0 ** (levels - 1) < len(pool) for pool in self._pools]
            + [(levels < 3) & (self._fit is not None)]
        )
        if not usable.any():
            return Move()
        merit = self._gains / self._tries * usable
        odds = (merit / (merit.sum() or 1) + usable / usable.sum() / 2).cumsum()
        kind, level = self._last = divmod(int(odds.searchsorted(rng.random() * odds[-1])), LEVELS)
        if kind == GLIDE:
            assert self._fit is not None
            self._distance = self._fit.dimensions * 4.0**-level
            return self._fit.glide(values, 2.0**-level, rng)
        pool = self._pools[kind]
        chosen = {pool[i] for i in rng.permutation(len(pool))[: 4**level]}
        self._distance = len(chosen)
        if kind == REDRAW:
            return Move(chosen)
        stride = 1.7 / math.sqrt(len(chosen)) * math.exp(0.2 - rng.exponential(0.7))
        if rng.random() < 0.15:  # A leap, for a chain that is far from the rest.
            stride *= 10 ** rng.uniform(0.3, 2.5)
        self._distance *= min(stride, 1) ** 2
        return Move(chosen, stride, self._population)
