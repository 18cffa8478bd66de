"""A proposal for the posterior: Student's t around each mode, and the prior in case they fail.

It is fitted by variational steps, each of which is kept only if the importance weights improve.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hplp_solver.sampling.finite.target import Particles, Target

PRIOR_SHARES = 0.05, 0.7  # No weight exceeds the likelihood by more than the inverse of its share.
EVEN_SHARE = 0.2  # Spread evenly over the components, in case their masses are off.
LEAST_FREEDOM = 6
NEGLIGIBLE = 1e-6  # A component with a smaller share of the mass is dropped.
LEAST_PILOT, PILOT_PER_AXIS, PILOT_PER_COMPONENT = 2048, 16, 128
MOST_ROUNDS = 6
GOOD_EFFICIENCY = 0.6
LEAST_GAIN = 0.05  # A round that lowers the divergence by less ends the fit.
LEAST_JUDGES = 50  # The weights that compare two proposals are flattened to this effective size.
MOST_STRETCH = 4.0  # Of a precision, in one step.


class Component(NamedTuple):
    centre: np.ndarray
    root: np.ndarray  # Of the scale matrix.
    wanted: bool = False  # By a query, however little mass it has.


class PilotRun(NamedTuple):
    particles: Particles
    log_weights: np.ndarray
    shares: np.ndarray  # For each component and last the prior: its share of each point.

    @property
    def weights(self) -> np.ndarray:
        return normalised(self.log_weights)

    @property
    def efficiency(self) -> float:
        return effective_size(self.log_weights) / len(self.log_weights)


class Mixture:
    def __init__(
        self,
        target: Target,
        components: list[Component],
        masses: np.ndarray | None = None,
        prior: float = 0.0,
    ) -> None:
        self.target, self.components, count = target, components, len(components)
        shares = np.ones(count) if masses is None else (1 - EVEN_SHARE) * masses
        shares, prior = shares + EVEN_SHARE / max(count, 1), np.clip(prior, *PRIOR_SHARES)
        self.shares = np.append(shares / shares.sum() * (1 - prior), prior)
        self.shares /= self.shares.sum()
        # In many dimensions, heavier tails than these would put most draws at the wrong radius.
        self._freedom = freedom = max(LEAST_FREEDOM, size := target.size)
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant -= size / 2 * math.log(freedom * math.pi)
        self._inverses = [np.linalg.inv(one.root) for one in components]
        self._peaks = [constant - np.linalg.slogdet(one.root)[1] for one in components]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        target = self.target
        sources = rng.choice(len(self.shares), count, p=self.shares)
        points = target.survey[:, :1].repeat(count, axis=1)
        for index, (centre, root, _) in enumerate(self.components):
            own = (sources == index).nonzero()[0]
            noise = rng.standard_normal((target.size, len(own)))
            noise *= np.sqrt(self._freedom / rng.chisquare(self._freedom, len(own)))
            points[: target.size, own] = centre[:, None] + root @ noise
        if len(own := (sources == len(self.components)).nonzero()[0]):
            points[:, own] = target.draw(rng, len(own))
        return points

    def whitened(self, index: int, points: np.ndarray) -> np.ndarray:
        centre = self.components[index].centre
        return self._inverses[index] @ (points[: len(centre)] - centre[:, None])

    def log_parts(self, particles: Particles) -> np.ndarray:
        """The log density of each component and of the prior, times its share."""
        logs = np.empty((len(self.shares), len(particles.prior)))
        for index, peak in enumerate(self._peaks):
            u = self.whitened(index, particles.points)
            radii = np.einsum("ij,ij->j", u, u) / self._freedom
            logs[index] = peak - (self._freedom + len(u)) / 2 * np.log1p(radii)
        logs[-1] = particles.prior
        return np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf) + np.log(self.shares)[:, None]

    def log_weights(self, particles: Particles) -> np.ndarray:
        logs = particles.joint - log_total(self.log_parts(particles))
        return np.where(particles.possible & np.isfinite(logs), logs, -np.inf)

    def pilot(self, rng: np.random.Generator, least: int = LEAST_PILOT) -> PilotRun:
        sizes = PILOT_PER_AXIS * self.target.size, PILOT_PER_COMPONENT * len(self.components)
        count = min(max(least, *sizes), self.target.batch)
        particles = self.target.at(self.draw(rng, count))
        parts = self.log_parts(particles)
        shares = np.nan_to_num(np.exp(parts - log_total(parts)))
        return PilotRun(particles, self.log_weights(particles), shares)

    def refitted(self, pilot: PilotRun, by_gradient: bool | None) -> Mixture:
        """With the masses that the pilot shows. Unless None, the components move as well."""
        masses = pilot.shares[:-1] @ pilot.weights
        if not masses.sum() > 0:
            return self
        masses /= masses.sum()
        unseen = (pilot.shares[:-1, pilot.log_weights > -np.inf] > 0.5).sum(axis=1) == 0
        wanted = np.array([one.wanted for one in self.components])
        kept = ((masses > NEGLIGIBLE) | unseen | wanted).nonzero()[0].tolist()
        components = [self.components[i] for i in kept]
        if by_gradient is not None:
            slopes = self.target.slopes(pilot.particles.points)[1] if by_gradient else None
            for place, index in enumerate(kept):
                if not components[place].wanted:
                    components[place] = self._stepped(index, pilot, slopes)
        return Mixture(self.target, components, masses[kept], pilot.shares[-1] @ pilot.weights)

    def _stepped(self, index: int, pilot: PilotRun, slopes: np.ndarray | None) -> Component:
        """Matches moments, or regresses the gradient on the point: a natural-gradient step."""
        centre, root, _ = component = self.components[index]
        own = ((pilot.shares[index] > 0.5) & (pilot.log_weights > -np.inf)).nonzero()[0]
        if len(own) < 4 * len(centre) + 8:
            return component
        weights = flattened_weights(pilot.log_weights[own], max(len(own) / 8, 3 * len(centre)))
        u = self.whitened(index, pilot.particles.points[:, own])
        u -= (mean := u @ weights)[:, None]
        scatter = (u * weights) @ u.T
        if slopes is None:
            sizes, axes = np.linalg.eigh(scatter)
            sizes = np.clip(sizes, MOST_STRETCH**-4, MOST_STRETCH)
        else:
            pulls = root.T @ slopes[:, own]
            bends = np.linalg.lstsq(scatter, (u * weights) @ pulls.T)[0]
            if not np.isfinite(bends).all():
                return component
            sizes, axes = np.linalg.eigh(-(bends + bends.T) / 2)
            sizes = 1 / np.clip(sizes, 1 / MOST_STRETCH, MOST_STRETCH)
            mean += (axes * sizes) @ (axes.T @ (pulls @ weights))
        return Component(centre + root @ mean, root @ (axes * np.sqrt(sizes)))


def fitted(
    target: Target, components: list[Component], rng: np.random.Generator
) -> tuple[Mixture, PilotRun]:
    """The best proposal that was found, and a pilot run from it."""
    mixture = Mixture(target, components)
    pilot = mixture.pilot(rng)
    if len(components) > 1:
        mixture = mixture.refitted(pilot, None)
        pilot = mixture.pilot(rng)
    for _ in range(MOST_ROUNDS if components else 0):
        progress = 0.0
        for by_gradient in (True, False):
            if pilot.efficiency < GOOD_EFFICIENCY:
                other = mixture.refitted(pilot, by_gradient)
                if (gain := _gain(mixture, pilot, other, trial := other.pilot(rng))) > 0:
                    mixture, pilot, progress = other, trial, progress + gain
        if progress < LEAST_GAIN:
            break
    return mixture, pilot


def _gain(old: Mixture, before: PilotRun, new: Mixture, after: PilotRun) -> float:
    """By how much the divergence from the posterior falls, judged on the draws of both.

    A proposal that has lost a mode would look perfect on its own draws.
    """
    both = Particles.join([before.particles, after.particles])
    first, second = (log_total(mixture.log_parts(both)) for mixture in (old, new))
    usable = both.possible & np.isfinite(first - second)
    if not usable.any():
        return 0.0
    logs = (both.joint - np.logaddexp(first, second))[usable]
    return float(
        flattened_weights(logs, min(len(logs) / 2, LEAST_JUDGES)) @ (second - first)[usable]
    )


def log_total(logs: np.ndarray) -> np.ndarray:
    """The log of the sum along the first axis."""
    top = np.maximum(logs.max(axis=0), -1e300)
    return top + np.log(np.exp(logs - top).sum(axis=0))


def normalised(logs: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.exp(logs - log_total(logs)))


def effective_size(logs: np.ndarray) -> float:
    weights = normalised(logs)
    return float(1 / (weights @ weights)) if weights.any() else 0.0


def largest_power(logs: np.ndarray, size: float) -> float:
    """The largest power, up to 1, of the weights that leaves them this effective size."""
    if effective_size(logs) >= size:
        return 1.0
    low, high = -100.0, 0.0  # Its logarithm.
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if effective_size(logs * math.exp(middle)) >= size else (low, middle)
        )
    return math.exp(low)


def flattened_weights(logs: np.ndarray, size: float) -> np.ndarray:
    return normalised(logs * largest_power(logs, size))


def tail_index(log_weights: np.ndarray) -> float:
    """Pareto's k for the largest weights, by probability-weighted moments (Hosking and Wallis).

    Their variance is finite if k is below 1/2.
    """
    weights = np.sort(normalised(log_weights))
    count = int(3 * math.sqrt(len(weights)))
    excess = weights[-count:] - weights[-count - 1]
    first, second = excess.mean(), (excess * (1 - (np.arange(count) + 0.65) / count)).mean()
    return float(2 - first / (first - 2 * second)) if first > 1e-9 * weights[-1] else 0.0
