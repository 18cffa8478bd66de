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
from hplp_solver.sampling.method import GROUPS, TRIAL_SIZE, Method, Outcome, Settings, room, share
from hplp_solver.sampling.plan import Plan
from hplp_solver.sampling.proposals import Proposals
from hplp_solver.sampling.traces import Move, Rerun, Trace
from hplp_solver.sampling.world import Context

LARGEST_BATCH = 1 << 21  # Samples from one set of chains.
MOST_CHAINS = 2048
USUAL_LENGTH = 400
SEARCH_DRAWS = 1_000_000  # How many draws may go into looking for places to start.
FIRST_ROUND, LAST_ROUND = 40, 1280  # The steps in rounds of burn-in, which double.
BUFFER_BYTES = 16 << 20


class Chains(Method):
    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        super().__init__(problem, settings, budget)

        def try_out(plan: Plan, context: Context) -> None:
            Batch(self, plan, context, TRIAL_SIZE).step(Move(), answering=True)

        _, self.plan, trial = self.attempt(0, budget, try_out)
        self._most = min(room(trial, copies=8), MOST_CHAINS)
        self.chunks = -(-settings.n // LARGEST_BATCH)

    def chunk(self, index: int, budget: Budget) -> Outcome:
        n = share(self.settings.n, self.chunks, index)
        return self.attempt(index + 1, budget, partial(self._run, n))[0]

    def _run(self, n: int, plan: Plan, context: Context) -> Outcome:
        size = min(max(n // USUAL_LENGTH, 4 * GROUPS), self._most, n)
        batch, outcome = Batch(self, plan, context, size), Outcome()
        if not batch.start(max(n, SEARCH_DRAWS)):
            return Outcome(n).died(plan, batch.furthest)
        batch.burn_in()
        length = -(-n // size)
        halves = [Halves(length) for _ in self.problem.queries]
        buffer: list[list[Column]] = []
        with suppress(Stopped):  # The caller asks the budget again, and keeps these samples.
            for time in range(length):
                batch.step(batch.proposals.propose(batch.trace.values), answering=True)
                buffer.append([*batch.answers, batch.trace.densities])
                for half, column in zip(halves, batch.answers, strict=True):
                    half.add(time, column)
                if len(buffer) * sum(column.nbytes for column in buffer[0]) > BUFFER_BYTES:
                    self._flush(batch, buffer, n, outcome)
        self._flush(batch, buffer, n, outcome)
        outcome.rhats = [half.rhat() for half in halves]
        return outcome

    def _flush(self, batch: Batch, buffer: list[list[Column]], n: int, into: Outcome) -> None:
        if not buffer:
            return
        size = min(len(buffer) * batch.size, n - into.n)
        *values, densities = (
            np.concatenate(unify(part))[:size] for part in zip(*buffer, strict=True)
        )
        groups = columns.group(np.tile(batch.origins % GROUPS, len(buffer))[:size])
        for group, places in zip(groups.values.tolist(), groups.places(), strict=True):
            own = {query: column[places] for query, column in enumerate(values)}
            self.record(
                batch.context, own, len(places), np.zeros(1), densities[places], group, into
            )
        into.n += size
        buffer.clear()


class Batch:
    """All chains make the same kind of move at once, each with random numbers of its own."""

    def __init__(self, method: Method, plan: Plan, context: Context, size: int) -> None:
        self.plan, self.context, self.size = plan, context, size
        self.queries = [row.node for row in method.problem.queries]
        self.trace = Trace.empty(size)
        self.answers: list[Column] = []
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


class Halves:
    """Sums over the first and second half of each chain, for the split R-hat."""

    def __init__(self, length: int) -> None:
        self._middle = length // 2
        self._counts = np.zeros((2, 1))
        self._reference: Column | None = None
        self._sums: np.ndarray | None = None

    def add(self, time: int, column: Column) -> None:
        if self._reference is None:
            self._reference = column[:1]
        if columns.has_symbols(self._reference):
            x = columns.equal(column, self._reference) * 1.0
        else:
            x = _as_number(column) - _as_number(self._reference)
        if self._sums is None:
            self._sums = np.zeros((2, 2, len(x)))
        half = int(time >= self._middle)
        self._counts[half] += 1
        self._sums[:, half] += x, x * x

    def rhat(self) -> float:
        if self._sums is None or not (used := self._counts[:, 0] > 1).any():
            return math.inf
        counts = self._counts[used]
        means, squares = self._sums[:, used] / counts
        within = float(((squares - means * means) * counts / (counts - 1)).mean())
        between = float(means.var())
        if within <= 1e-12 * between:
            return math.inf if between else 1.0
        return math.sqrt(1 - 1 / counts.mean() + between / within)


def _as_number(column: Column) -> np.ndarray:
    x = np.nan_to_num(column.real.astype(float))
    return x.sum(axis=2) @ np.arange(1, x.shape[1] + 1) if x.ndim == 3 else x
