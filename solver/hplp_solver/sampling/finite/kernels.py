"""Markov moves on many particles side by side, which tune themselves on the whole population."""

from __future__ import annotations

import math
from itertools import count

import numpy as np

from hplp_solver.sampling.finite.gibbs import Gibbs
from hplp_solver.sampling.finite.lowering import IMPOSSIBLE
from hplp_solver.sampling.finite.mixture import Mixture
from hplp_solver.sampling.finite.target import Particles, Target

MOST_DENSE_AXES = 300
ACCEPTANCE, BOUNCING_ACCEPTANCE, WALK_ACCEPTANCE = 0.8, 0.55, 0.3
TURNED = 0.85  # Of the furthest squared distance.
ADAPTATION = 1.2  # The change of the log step size for a miss of 1 in the acceptance rate.
CAREFUL_SHARE, CAREFUL_FACTOR = 0.1, 0.25  # Some steps are shorter, to get into narrow places.
MOST_LEAPS = 256
DIVERGENCE = 1000.0  # A trajectory that loses this much log density has fallen off a cliff.
OUTLIER = 4.0  # In widths of the central 80%.
RIDGE = 1e-4


class Metric:
    """A root of the matrix that makes the posterior round: a matrix, or a column of scales."""

    def __init__(self, points: np.ndarray, slopes: np.ndarray, walls: bool) -> None:
        """The geometric mean of the covariance and the inverse covariance of the gradient.

        For a normal posterior that is exact from few points (Seyboldt and others, nutpie).
        """
        x, g = _trimmed(points), _trimmed(slopes)
        spreads, pulls = (np.clip(part.std(axis=1), 1e-150, 1e150) for part in (x, g))
        spreads = np.where(spreads > 1e-150, spreads, 1 / np.maximum(pulls, 1))
        self.root = np.sqrt(spreads / np.maximum(pulls, 1 / spreads))[:, None]
        self.dense = 1 < len(x) <= MOST_DENSE_AXES
        if self.dense:
            x, g, ridge = x / self.root, g * self.root, RIDGE * np.eye(len(x))
            sizes, axes = np.linalg.eigh(x @ x.T / x.shape[1] + ridge)
            whitening = axes * np.sqrt(sizes)
            bends = whitening.T @ (g @ g.T / x.shape[1] + ridge) @ whitening
            sizes, axes = np.linalg.eigh(bends)
            # Gradients do not show walls, so with those only the covariance limits the scale.
            self.root = self.root * (whitening @ (axes / np.maximum(sizes, walls or 1e-12) ** 0.25))

    def push(self, momenta: np.ndarray) -> np.ndarray:
        return self.root @ momenta if self.dense else self.root * momenta

    def pull(self, slopes: np.ndarray) -> np.ndarray:
        return self.root.T @ slopes if self.dense else self.root * slopes


def _trimmed(rows: np.ndarray) -> np.ndarray:
    low, high = np.quantile(rows, [0.1, 0.9], axis=1, keepdims=True)
    reach = np.where(high > low, OUTLIER * (high - low), np.inf)
    rows = rows.clip(low - reach, high + reach)
    return rows - rows.mean(axis=1, keepdims=True)


class Population:
    """Each move leaves prior ** (1 - heat) * joint ** heat as it is."""

    def __init__(self, target: Target, particles: Particles, rng: np.random.Generator) -> None:
        self.target, self.particles, self.rng, self.heat = target, particles, rng, 1.0
        self.step, self.stride = max(target.size, 1) ** -0.25, 2 / max(target.size, 1) ** 0.5
        self.turn = math.pi  # The time after which trajectories turn back.
        self._metric: Metric | None = None
        self._slopes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.particles.joint)

    def reset(self, particles: Particles, heat: float) -> None:
        self.particles, self.heat, self._slopes = particles, heat, None

    @property
    def slopes(self) -> np.ndarray:
        if self._slopes is None:
            self._slopes = self.target.slopes(self.particles.points, self.heat)[1]
        return self._slopes

    @property
    def metric(self) -> Metric:
        if self._metric is None:
            points = self.particles.points[: self.target.size]
            self._metric = Metric(points, self.slopes, bool(self.target.form.conditions))
        return self._metric

    def forget_metric(self) -> None:
        self._metric = None

    def _accept(self, proposed: Particles, log_odds: np.ndarray) -> np.ndarray:
        moved = -self.rng.standard_exponential(len(self)) < log_odds
        self.particles = proposed.where(moved, self.particles)
        return moved

    def hamiltonian(self, tune: bool = False, most_leaps: int = MOST_LEAPS) -> None:
        """One trajectory, of the same random number of leapfrog steps for all."""
        leaps = math.ceil(self.rng.uniform(0.25, 0.75) * self.turn / self.step)
        self._trajectory(min(leaps, most_leaps), tune)

    def measure_turn(self) -> None:
        """Follows one trajectory for as long as the particles, on average, move further away."""
        self._trajectory(MOST_LEAPS, tune=True, measuring=True)

    def _trajectory(self, leaps: int, tune: bool, measuring: bool = False) -> None:
        rng, metric, size = self.rng, self.metric, self.target.size
        careful = rng.random(len(self)) < CAREFUL_SHARE
        steps = self.step * rng.uniform(0.8, 1.2, len(self)) * np.where(careful, CAREFUL_FACTOR, 1)
        momenta = rng.standard_normal((size, len(self)))
        start = self.particles.tempered(self.heat) - (momenta * momenta).sum(axis=0) / 2
        points, pulls = self.particles.points.copy(), metric.pull(self.slopes) * (steps / 2)
        way, chances, furthest = np.zeros_like(momenta), np.zeros(len(self)), 0.0
        for leap in count(1):
            momenta += pulls
            way += (advance := momenta * steps)
            points[:size] += metric.push(advance)
            proposed, slopes = self.target.slopes(points, self.heat)
            pulls = metric.pull(slopes) * (steps / 2)
            if (outside := self._outside(proposed)).any():  # Reflects in place of the two kicks.
                normals = pulls[:, outside] / (np.linalg.norm(pulls[:, outside], axis=0) + 1e-300)
                pulls[:, outside] = -normals * (normals * momenta[:, outside]).sum(axis=0)
            momenta += pulls
            gain = proposed.tempered(self.heat) - (momenta * momenta).sum(axis=0) / 2 - start
            if tune:  # What falls off a cliff counts as it was before: no step size avoids that.
                odds = np.nan_to_num(np.exp(np.minimum(gain, 0)))
                chances = np.where((gain > -DIVERGENCE) | outside, odds, chances)
            if measuring:
                distance = float(odds @ np.nan_to_num(np.where(odds > 0, way * way, 0).sum(axis=0)))
                if distance > furthest:
                    self.turn, furthest = leap * self.step, distance
                if distance <= TURNED * furthest or leap * self.step > 2 * self.turn:
                    break
            if leap >= leaps:
                break
        self._slopes = np.where(self._accept(proposed, gain), slopes, self._slopes)  # type: ignore[arg-type]
        if tune:
            rate = chances[~careful].mean()
            wanted = BOUNCING_ACCEPTANCE if outside.mean() > CAREFUL_SHARE else ACCEPTANCE
            self.step *= math.exp(ADAPTATION * (rate - wanted)) if rate > 0.05 else 0.2

    def _outside(self, particles: Particles) -> np.ndarray:
        """Where a hard constraint is broken, so that the gradient is across its wall."""
        hard = self.target.form.constrained and self.heat * IMPOSSIBLE < -DIVERGENCE
        return ~particles.possible & (particles.joint > -np.inf) & hard

    def walk(self, tune: bool = False) -> None:
        """A random walk in the shape of the metric."""
        points, size = self.particles.points.copy(), self.target.size
        strides = self.stride * np.exp(0.5 * self.rng.standard_normal(len(self)))
        points[:size] += self.metric.push(self.rng.standard_normal((size, len(self)))) * strides
        proposed = self.target.at(points)
        gain = proposed.tempered(self.heat) - self.particles.tempered(self.heat)
        rate, self._slopes = self._accept(proposed, gain).mean(), None
        self.stride *= math.exp(2 * ADAPTATION * (rate - WALK_ACCEPTANCE) * tune)

    def jump(self, mixture: Mixture, points: np.ndarray) -> float:
        """Proposes these draws from the mixture, which may lie in other modes. For heat 1."""
        target, looseness = self.target, self.particles.points[self.target.looseness, :1]
        if other_coordinates := (looseness != 1).any():
            self.particles = target.at(target.loosened(self.particles.points, 1.0))
        proposed = target.at(points)
        gain = mixture.log_weights(proposed) - mixture.log_weights(self.particles)
        rate, self._slopes = float(self._accept(proposed, gain).mean()), None
        if other_coordinates:
            self.particles = target.at(target.loosened(self.particles.points, looseness))
        return rate

    def loosen(self) -> None:
        """Centres each variable as far as the data, and not its scale, decide its value."""
        target, points = self.target, self.particles.points
        if target.scales is not None:
            rest = (1 - points[target.looseness]) * np.nan_to_num(target.scales(points))
            # Under a normal prior alone, these two are equal. Data raise the first.
            scores, units = (
                self.slopes[target.loose] * np.exp(rest),
                points[target.loose] / np.exp(rest),
            )
            ratio = np.median(scores**2, axis=1) / np.median(units**2, axis=1)
            looseness = 1 / np.fmax(ratio, 1)[:, None]
            self.reset(target.at(target.loosened(points, looseness)), self.heat)

    def sweep(self, gibbs: Gibbs | None) -> None:
        """A Metropolis-within-Gibbs update of each discrete variable."""
        if gibbs:
            points = gibbs.sweep(self.particles.points.copy(), self.heat, self.rng)
            self.reset(self.target.at(points), self.heat)
