"""Importance sampling from a fitted proposal, Markov chains, and tempered SMC."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.sampling.columns import spread
from hplp_solver.sampling.finite.answers import OnPoints
from hplp_solver.sampling.finite.gibbs import Gibbs
from hplp_solver.sampling.finite.kernels import MOST_LEAPS, Population
from hplp_solver.sampling.finite.lowering import IMPOSSIBLE
from hplp_solver.sampling.finite.mixture import (
    Mixture,
    PilotRun,
    effective_size,
    largest_power,
    log_total,
    normalised,
)
from hplp_solver.sampling.finite.target import Particles
from hplp_solver.sampling.method import GROUPS, UNSETTLED, Settings, generator
from hplp_solver.sampling.outcomes import Outcome
from hplp_solver.sampling.rhat import Halves
from hplp_solver.sampling.tally import systematic

LARGEST_STEP = 1 << 15  # Samples in one chunk.
CHAINS, FEWEST_CHAINS, LIGHT_TAPE = 256, 128, 2000
ISLANDS, ISLAND_SIZE = 16, 64
KEPT_SHARE = 0.6  # Of the effective size, by one rise in heat.
MOVES, MOST_WARM_LEAPS = 2, 12  # At each heat.
MOST_STAGES = 1000
HOPELESS = 1e3  # A penalty that the best particle still has.
MOST_TRIES = 32  # Batches from the prior, to find some particles that have weight.
DIRECT_START = 0.02  # A proposal at least this efficient needs no tempering.
WINDOW = 5  # In warm-up, the metric is fitted anew after so many moves.
MOST_WINDOWS = 32  # In one round of warm-up. Each round has twice as many as the last.
FORGOTTEN, STALLED = 0.05, 0.9  # A correlation with the start, and its ratio over a round.
SWEEPS, LEAST_SWEEPS = 16, 4  # In one chunk.
LEAST_JUMPS = 0.1  # Jumps that are accepted more seldom are tried less often.
SELDOM = 4
STUCK, PATIENCE = 1.5, 128  # Chains with this R-hat after so many sweeps keep to their modes.
GOOD_JUMPS, FEW_LEAPS = 0.3, 4


class ImportanceSampler(OnPoints):
    independent = True

    def __init__(
        self, mixture: Mixture, pilot: PilotRun, settings: Settings, budget: Budget
    ) -> None:
        super().__init__(mixture.target, settings, budget)
        self._mixture = mixture
        needed = 1.05 * (settings.ess or math.inf) / max(pilot.efficiency, 1e-9)
        self._size = int(min(LARGEST_STEP, self.room, max(needed / 2, 1024)))
        self.chunks = -(-settings.n // self._size)

    def chunk(self, index: int, budget: Budget) -> Outcome:
        outcome = Outcome(min(self._size, self.settings.n - index * self._size))
        with np.errstate(all="ignore"):
            rng = generator(self.settings.seed, 2 * index + 2)
            particles = self.target.at(self._mixture.draw(rng, outcome.n))
            logs = self._mixture.log_weights(particles) + self.target.log_scale
            if len(alive := (logs > -np.inf).nonzero()[0]):
                points = particles.points[:, alive]
                found, context = self.answers(points, 2 * index + 3, self.target.budget)
                found = found._replace(log_weights=logs[alive] + found.log_weights)
                self.record(context, found, outcome)
        return outcome


class Moving(OnPoints):
    """What chains and tempered SMC share: a population that is led to the posterior, and moves."""

    def __init__(
        self, mixture: Mixture, pilot: PilotRun, settings: Settings, budget: Budget
    ) -> None:
        super().__init__(mixture.target, settings, budget)
        self._mixture, self._pilot, self._efficiency = mixture, pilot, pilot.efficiency
        self._population: Population | None = None
        self._gibbs = Gibbs(self.target) if self.target.kept else None
        self._jumping, self._sweeps = 0.0, 0  # The share of jumps accepted.
        self._spare = np.empty((0, 0))

    def _start(
        self, rng: np.random.Generator, islands: int, size: int
    ) -> tuple[Population, np.ndarray] | None:
        """Equally weighted particles on each island, and each island's log evidence."""
        target, total = self.target, islands * size
        self._jumping = float(bool(self._mixture.components))
        direct = self._efficiency >= DIRECT_START
        drawn, logs = [], []
        for _ in range(MOST_TRIES):
            points = (self._mixture if direct else target).draw(rng, total)
            drawn.append(particles := target.at(points))
            alive = np.where(particles.joint - particles.prior > -np.inf, 0.0, -np.inf)
            logs.append(self._mixture.log_weights(particles) if direct else alive)
            if effective_size(np.concatenate(logs)) >= KEPT_SHARE * total:
                break
        particles = Particles.join(drawn)
        if not np.max(logs) > -np.inf:
            return None
        places, evidence = _resampled(np.concatenate(logs), islands, size, rng)
        population = self._population = Population(target, particles.take(places), rng)
        population.heat = float(direct)
        for stage in range(MOST_STAGES):
            if population.heat == 1:
                break
            if population.particles.joint.max() < min(
                IMPOSSIBLE, -HOPELESS / (population.heat or 1e-300)
            ):
                return None  # They have gathered where the constraints are least broken.
            evidence += self._heat_up(population, islands, last=stage == MOST_STAGES - 1)
        feasible = population.particles.possible.reshape(islands, size)
        if not feasible.any():
            return None
        return population, np.where(feasible.all(axis=1), evidence, -np.inf)

    def _heat_up(self, population: Population, islands: int, last: bool) -> np.ndarray:
        particles, left = population.particles, 1 - population.heat
        gains = np.nan_to_num(particles.joint - particles.prior, nan=-np.inf) * left
        power = 1.0 if last else largest_power(gains, KEPT_SHARE * len(population))
        heat = 1.0 if power == 1 else population.heat + power * left
        size = len(population) // islands
        places, evidence = _resampled(gains * power, islands, size, population.rng)
        population.reset(particles.take(places), heat)
        self._refit(population)
        for _ in range(MOVES):
            population.sweep(self._gibbs)
            if self.target.size:
                population.hamiltonian(tune=True, most_leaps=MOST_WARM_LEAPS)
        return evidence

    def _refit(self, population: Population) -> None:
        population.loosen()
        population.forget_metric()

    def _window(self, population: Population) -> None:
        self._refit(population)
        for move in range(WINDOW):
            if self.target.size and move == WINDOW // 2 and self._jumping < GOOD_JUMPS:
                population.measure_turn()
            self._move(population, tune=True)

    def _warm_up(self, population: Population) -> None:
        """Tunes the moves, and goes on while the chains are still forgetting their starts."""
        rows = slice(self.target.size + len(self.target.kept))
        self._window(population)
        self._window(population)
        start, memory, windows = population.particles.points[rows], math.inf, 1
        noise = math.sqrt(2 * math.log(len(start) + 1) / len(population))
        while windows <= MOST_WINDOWS:
            for _ in range(windows):
                self._window(population)
            before, memory = memory, _correlation(start, population.particles.points[rows])
            if memory < FORGOTTEN + noise or (windows > 2 and memory > STALLED * before):
                break
            windows *= 2

    def _move(self, population: Population, tune: bool = False) -> None:
        self._sweeps += 1
        population.sweep(self._gibbs)
        if self._jumping and (self._jumping >= LEAST_JUMPS or self._sweeps % SELDOM == 0):
            if self._spare.shape[1] < len(population):  # Draws from the prior cost less in bulk.
                count = max(min(SWEEPS * len(population), self.room), len(population))
                self._spare = self._mixture.draw(population.rng, count)
            points, self._spare = np.split(self._spare, [len(population)], axis=1)
            rate = population.jump(self._mixture, points)
            self._jumping = max(rate, 1e-9) if tune else self._jumping
        if self.target.size and self.name == "mh":
            population.walk(tune)
        if self.target.size and (self.name != "mh" or tune):
            brief = self._jumping >= GOOD_JUMPS  # Then jumps cross the posterior for less.
            population.hamiltonian(tune, FEW_LEAPS if brief else MOST_LEAPS)

    def _states(self, population: Population, sweeps: int) -> Iterator[np.ndarray]:
        with suppress(Stopped):  # The caller asks the budget again, and keeps these samples.
            for _ in range(sweeps):
                self._move(population)
                yield population.particles.points

    def _cut_short(self, most: int) -> Outcome:
        """What there is when the run ends in warm-up: the particles, or else the pilot run."""
        points, logs = self._pilot.particles.points, self._pilot.log_weights + self.target.log_scale
        population = self._population
        if population and population.heat == 1 and population.particles.possible.all():
            points, logs = population.particles.points, np.zeros(len(population))
            self.normalised = False
        self.warnings.add(UNSETTLED)
        groups = np.arange(len(logs)) * GROUPS // len(logs)
        return self._record([points], logs, groups, most, 3)[0]

    def _record(
        self, states: list[np.ndarray], logs: np.ndarray, groups: np.ndarray, most: int, stream: int
    ) -> tuple[Outcome, list[np.ndarray]]:
        """`logs` and `groups` are by chain. Also gives each query's values."""
        outcome, chains = Outcome(), np.tile(np.arange(len(logs)), len(states))
        points = np.hstack(states)
        if (dead := logs[chains] == -np.inf).all():
            return Outcome(min(len(chains), most)), []
        points[:, dead] = points[:, [dead.argmin()]]  # A query may have no value at such a point.
        found, context = self.answers(points, stream, Budget())
        weights = logs[chains] + found.log_weights
        found = found._replace(log_weights=weights, groups=groups[chains], chains=chains)
        if len(places := (weights[:most] > -np.inf).nonzero()[0]):
            self.record(context, found.among(places), outcome)
        outcome.n = len(weights[:most])
        return outcome, [spread(column, len(chains)) for column in found.values.values()]


class Ensemble(Moving):
    """Many short chains, with Hamiltonian moves or, for `mh`, a random walk."""

    normalised = False

    def __init__(
        self, mixture: Mixture, pilot: PilotRun, settings: Settings, budget: Budget
    ) -> None:
        super().__init__(mixture, pilot, settings, budget)
        self._count = CHAINS if self.target.tape.size < LIGHT_TAPE else FEWEST_CHAINS
        long = settings.n / self._count if settings.ess is None else 0
        self._length = int(max(min(max(SWEEPS, long / SWEEPS), self.room / self._count), 2))
        self.chunks = -(-settings.n // (self._length * self._count))
        self._halves = [Halves() for _ in self.problem.queries]
        self._done: dict[int, Outcome] = {}

    def chunk(self, index: int, budget: Budget) -> Outcome:
        with np.errstate(all="ignore"):
            return self._done.pop(index, None) or self._continued(index)

    def is_stuck(self, budget: Budget) -> bool:
        """Runs ahead, to see whether the chains come to agree."""
        for index in range(min(PATIENCE // self._length + 1, self.chunks)):
            self._done[index] = outcome = self.chunk(index, budget)
            if max(outcome.rhats, default=1.0) < STUCK or budget.seconds_left() <= 0:
                return False
        return len(self._done) < self.chunks

    def _continued(self, index: int) -> Outcome:
        most = min(self._length * self._count, self.settings.n - index * self._length * self._count)
        if not index:
            try:
                if not (started := self._start(generator(self.settings.seed, 2), 1, self._count)):
                    self.chunks = 1
                    return Outcome(most)
                self._warm_up(started[0])
            except Stopped:
                return self._cut_short(most)
        assert self._population
        if not (states := list(self._states(self._population, self._length))):
            return Outcome() if index else self._cut_short(most)
        groups = np.arange(self._count) * GROUPS // self._count  # Neighbours may be relatives.
        outcome, values = self._record(states, np.zeros(self._count), groups, most, index + 3)
        for half, column in zip(self._halves, values, strict=True):
            half.add(column, self._count)
        outcome.rhats = [half.rhat() for half in self._halves]
        return outcome


class Tempering(Moving):
    """Islands of particles, each weighted by its estimate of the evidence. A chunk starts anew."""

    def __init__(
        self, mixture: Mixture, pilot: PilotRun, settings: Settings, budget: Budget
    ) -> None:
        super().__init__(mixture, pilot, settings, budget)
        self._islands = min(ISLANDS, settings.n)
        # With few particles for its dimensions, an island's estimate of the evidence is wild.
        size = min(ISLAND_SIZE + 2 * len(self.target.inputs), self.room // ISLANDS // LEAST_SWEEPS)
        self._size = max(min(size, settings.n // (ISLANDS * LEAST_SWEEPS)), LEAST_SWEEPS)
        total = self._islands * self._size
        self._length = max(min(SWEEPS, self.room // total, -(-settings.n // total)), 1)
        self.chunks = -(-settings.n // (self._length * total))

    def chunk(self, index: int, budget: Budget) -> Outcome:
        whole = self._length * self._islands * self._size
        most = min(whole, self.settings.n - index * whole)
        with np.errstate(all="ignore"):
            rng = generator(self.settings.seed, 2 * index + 2)
            states = []
            with suppress(Stopped):
                if not (started := self._start(rng, self._islands, self._size)):
                    self.chunks = self.chunks if index else 1
                    return Outcome(most)
                population, evidence = started
                self._window(population)
                states = list(self._states(population, self._length))
            if not states:
                return Outcome() if index else self._cut_short(most)
            logs = (evidence + self.target.log_scale).repeat(self._size)
            groups = ((np.arange(self._islands) + index * ISLANDS) % GROUPS).repeat(self._size)
            return self._record(states, logs, groups, most, 2 * index + 3)[0]


def _correlation(before: np.ndarray, after: np.ndarray) -> float:
    """The largest, over the rows."""
    x, y = (rows - rows.mean(axis=1, keepdims=True) for rows in (before, after))
    products, scales = (x * y).sum(axis=1), np.sqrt((x * x).sum(axis=1) * (y * y).sum(axis=1))
    return float(np.nan_to_num(products / scales).max(initial=0))


def _resampled(
    logs: np.ndarray, islands: int, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Resamples each island apart, and gives the log of its mean weight."""
    table = logs.reshape(islands, -1).T
    evidence, weights = log_total(table) - math.log(len(table)), normalised(table)
    places = np.empty((islands, size), int)
    for island in range(islands):
        source = island if evidence[island] > -np.inf else int(evidence.argmax())
        places[island] = systematic(weights[:, source], size, rng.random()) + source * len(table)
    return places.ravel(), evidence
