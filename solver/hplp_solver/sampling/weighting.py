"""Likelihood weighting, and rejection, which is the same without pushing evidence back."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.method import LARGEST_CHUNK, TRIAL_SIZE, Method, Settings, room, share
from hplp_solver.sampling.outcomes import Outcome
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.world import ChunkContext, World

CROWDED = 0.8  # The dead are cleared away once no more than this share of particles is alive.
LIGHT_BYTES, LIGHT_CHUNK = 16, 1 << 18
LOOP_BYTES = 48 << 20  # Of a chunk. A loop's deep levels have few particles, so are mostly calls.
STEP = 1 << 15  # The largest chunk of a run that stops at an effective sample size.


class Weighting(Method):
    independent = True
    chunks_per_task = 8

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        super().__init__(problem, settings, budget)
        self.name = settings.method
        try_out = partial(self.attempt, 0, budget, partial(self.batch, TRIAL_SIZE), TRIAL_SIZE)
        self.trial, self.plan, trial = try_out()
        if trial.expansions and room(trial) < LARGEST_CHUNK and not self.trial.is_cut_off:
            self.plan = replace(self.plan, expansions=trial.expansions)  # Frees within those too.
            _, self.plan, trial = try_out()
        self.suspect(trial)
        # Where a particle is little work, a longer chunk spreads the cost of the calls.
        size = LIGHT_CHUNK if trial.peak <= LIGHT_BYTES else room(trial)
        if problem.graph.has_deferred:
            size = max(size, int(LOOP_BYTES / max(trial.peak, LOOP_BYTES / LIGHT_CHUNK)))
        if trial.expansions:  # A loop's chunk may take seconds, and few may be needed.
            self.chunks_per_task = 1
        self._size = min(size, settings.most)
        self._divide(settings.n, STEP if settings.ess else settings.n)

    def _divide(self, n: int, most: int) -> None:
        """The trial is the first chunk, unless it has too many samples."""
        self._tried = int(n >= TRIAL_SIZE)
        self._rest = n - TRIAL_SIZE * self._tried
        self.chunks = self._tried - (-self._rest // min(self._size, most))

    def resized(self, n: int) -> Weighting:
        """A run of `n` samples that needs no trial of its own."""
        run = copy(self)
        run._divide(n, n)
        run.crossed = set()
        return run

    def chunk(self, index: int, budget: Budget) -> Outcome:
        if index < self._tried:
            return self.trial
        index += 1 - self._tried
        size = share(self._rest, self.chunks - self._tried, index - 1)
        return self.attempt(index, budget, partial(self.batch, size), index * size)[0]

    def batch(self, size: int, plan: SamplingPlan, context: ChunkContext) -> Outcome:
        world = World(context, size, plan.eagerness("adaptive"))
        plan.prepare(world)
        rows = world.memo.everyone
        for step in range(len(plan.steps)):
            rows = plan.take_in(world, step, rows)
            if not len(rows):
                world.measure()
                return Outcome(size, plan.fatal(step))
            # A loop leaves many scattered values, which cost more to move than they save.
            if len(rows) <= CROWDED * world.size and not world.graph.has_deferred:
                world.select(rows)
                rows = world.memo.everyone
        outcome = Outcome(size)
        self.answer(world, rows, range(len(self.problem.queries)), 0, outcome)
        return outcome
