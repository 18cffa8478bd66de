"""Metropolis-Hastings, with many chains side by side."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.ir.nodes import Var
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column, spread, unify
from hplp_solver.sampling.method import GROUPS, TRIAL_SIZE, UNSETTLED, Method, Settings, room, share
from hplp_solver.sampling.outcomes import Outcome, Samples
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.proposals import Proposals
from hplp_solver.sampling.rhat import Halves
from hplp_solver.sampling.traces import Move, Rerun, Trace
from hplp_solver.sampling.world import ChunkContext

USUAL_BATCH, LARGEST_BATCH = 1 << 18, 1 << 21  # Samples from one set of chains.
LEAST_CHAINS, MOST_CHAINS = 128, 2048
USUAL_LENGTH = 400
SEARCH_DRAWS = 1_000_000  # How many draws may go into looking for places to start.
FIRST_ROUND, LAST_ROUND = 40, 1280  # The steps in rounds of burn-in, which double.
BUFFER_BYTES = 16 << 20


class Chains(Method):
    name = "mh"
    normalised = False

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        super().__init__(problem, settings, budget)

        def try_out(plan: SamplingPlan, context: ChunkContext) -> None:
            ChainBatch(plan, context, TRIAL_SIZE).step(Move(), answering=True)

        _, self.plan, trial = self.attempt(0, budget, try_out)
        self._most = min(room(trial, copies=8), MOST_CHAINS)
        self.chunks = -(-settings.n // (USUAL_BATCH if settings.ess else LARGEST_BATCH))

    def chunk(self, index: int, budget: Budget) -> Outcome:
        n = share(self.settings.n, self.chunks, index)
        return self.attempt(index + 1, budget, partial(self._run, n))[0]

    def _run(self, n: int, plan: SamplingPlan, context: ChunkContext) -> Outcome:
        size = min(max(n // USUAL_LENGTH, LEAST_CHAINS), self._most, n)
        batch, outcome = ChainBatch(plan, context, size), Outcome()
        if not batch.start(max(n, SEARCH_DRAWS)):
            return Outcome(n, plan.fatal(batch.furthest))
        halves = [Halves() for _ in self.problem.queries]
        buffer: list[list[Column]] = []
        # After a stop, the caller asks the budget again, and keeps these samples.
        with suppress(Stopped):
            batch.burn_in()
            for _ in range(-(-n // size)):
                batch.step(batch.proposals.propose(batch.trace.values), answering=True)
                buffer.append([*batch.answers, batch.trace.densities])
                if len(buffer) * sum(column.nbytes for column in buffer[0]) > BUFFER_BYTES:
                    self._flush(batch, buffer, halves, n, outcome)
        if not (buffer or outcome.n):
            context.budget = Budget()
            context.warnings.add(UNSETTLED)
            batch.step(Move(), answering=True)
            buffer.append([*batch.answers, batch.trace.densities])
        self._flush(batch, buffer, halves, n, outcome)
        outcome.rhats = [half.rhat() for half in halves]
        return outcome

    def _flush(
        self,
        batch: ChainBatch,
        buffer: list[list[Column]],
        halves: list[Halves],
        n: int,
        into: Outcome,
    ) -> None:
        if not buffer:
            return
        whole = [np.concatenate(unify(part)) for part in zip(*buffer, strict=True)]
        for half, column in zip(halves, whole, strict=False):
            half.add(column, batch.size)
        chains = np.tile(np.arange(batch.size), len(buffer))[: n - into.n]
        *values, logs, densities = (column[: len(chains)] for column in whole)
        groups = batch.origins[chains] % GROUPS
        samples = Samples(len(chains), dict(enumerate(values)), logs, densities, groups, chains)
        self.record(batch.context, samples, into)
        into.n += len(chains)
        buffer.clear()


class ChainBatch:
    """All chains make the same kind of move at once, each with random numbers of its own."""

    def __init__(self, plan: SamplingPlan, context: ChunkContext, size: int) -> None:
        self.plan, self.context, self.size = plan, context, size
        self.queries = plan.problem.query_nodes()
        self.trace = Trace.empty(size)
        self.answers: list[Column] = []  # Last comes the log weight of what only queries drew.
        self.origins = np.arange(size)  # Chains that start from one draw are not independent.
        self.furthest = 0
        self.proposals = Proposals(context.rng)

    def step(self, move: Move, answering: bool = False) -> float:
        """Returns the share of chains that moved."""
        world = Rerun(self.context, self.plan, self.trace, move)
        new = world.take_in(len(self.plan.steps))
        self.furthest = max(self.furthest, world.step)
        accepted = world.accepted(new, across_densities=True)
        if len(rows := accepted.nonzero()[0]):
            self.trace = self.trace.updated(new, accepted)
        if answering and len(rows):
            fresh = [world.value(node, rows) for node in self.queries]
            fresh.append(columns.take(world.log_weights, rows))
            world.measure()
            if self.answers:
                rest = (~accepted).nonzero()[0]
                pairs = zip(fresh, self.answers, strict=True)
                fresh = [columns.combine(self.size, [(rows, a), (rest, b)]) for a, b in pairs]
            self.answers = [spread(column, self.size) for column in fresh]
        return len(rows) / self.size

    def start(self, draws: int) -> bool:
        """Finds each chain a world in which the evidence holds."""
        for tries in range(1, 1 + min(-(-draws // self.size), 2000)):
            self.step(Move(set(cast(list[Var], self.trace.values))))
            if tries >= 8 and 2 * len(self._starts()) > self.size:
                break
        if not len(starts := self._starts()):
            return False
        self.origins = np.sort(np.resize(starts, self.size))
        self.trace = self.trace.descendants(self.origins)
        return True

    def _starts(self) -> np.ndarray:
        alive = self.trace.log_weights > -np.inf
        least = self.trace.densities[alive].min(initial=np.iinfo(np.int32).max)
        return (alive & (self.trace.densities == least)).nonzero()[0]

    def burn_in(self) -> None:
        """Tunes the moves, until the chains have forgotten where they were a round ago."""
        steps = FIRST_ROUND
        while steps <= LAST_ROUND:
            before = self._log_joint()
            for _ in range(steps):
                accepted = self.step(self.proposals.propose(self.trace.values))
                self.proposals.learn(self.trace.values, accepted)
            after = self._log_joint()
            change = after - before
            # Quantiles, since a few chains that lag far behind must not pass for the spread.
            width = min(change.std(), np.ptp(np.quantile(after, [0.1, 0.9])) + 1)
            drifting = abs(change.mean()) > 3 * width / math.sqrt(self.size) + 1e-9
            if steps > FIRST_ROUND and not drifting and change.var() >= 1.5 * after.var() - 1e-12:
                break
            steps *= 2
        self.step(Move(), answering=True)

    def _log_joint(self) -> np.ndarray:
        total = self.trace.log_weights.copy()
        for var in self.trace.log_priors:
            rows, logs = self.trace.log_priors.known(var)
            total[rows] += np.nan_to_num(logs, posinf=0.0, neginf=0.0)
        return total
