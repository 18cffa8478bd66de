"""Likelihood weighting, and rejection, which is the same without pushing evidence back."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.method import (
    LARGEST_CHUNK,
    TRIAL_SIZE,
    Method,
    Outcome,
    Settings,
    room,
    share,
)
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.world import Context, World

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
        first = min(settings.n, TRIAL_SIZE)
        self._first, self.plan, trial = self.attempt(0, budget, partial(self._weigh, first))
        if trial.expansions and room(trial) < LARGEST_CHUNK:  # Free within those parts too.
            self.plan = replace(self.plan, expansions=trial.expansions)
            _, self.plan, trial = self.attempt(0, budget, partial(self._weigh, first))
        self.survey = trial
        self._rest = settings.n - first
        # Where a particle is little work, a longer chunk spreads the cost of the calls.
        size = LIGHT_CHUNK if trial.peak <= LIGHT_BYTES else room(trial)
        if problem.graph.has_deferred:
            size = max(size, int(LOOP_BYTES / max(trial.peak, LOOP_BYTES / LIGHT_CHUNK)))
        size = min(size, STEP) if settings.ess else size
        self.chunks = 1 - (-self._rest // min(size, settings.most))

    def chunk(self, index: int, budget: Budget) -> Outcome:
        if not index:
            return self._first
        size = share(self._rest, self.chunks - 1, index - 1)
        return self.attempt(index, budget, partial(self._weigh, size))[0]

    def _weigh(self, size: int, plan: SamplingPlan, context: Context) -> Outcome:
        world = World(context, size, plan.eagerness("adaptive"))
        plan.prepare(world)
        rows = world.memo.everyone
        for step in range(len(plan.steps)):
            rows = plan.take_in(world, step, rows)
            if not len(rows):
                world.measure()
                return Outcome(size).died(plan, step)
            # A loop leaves many scattered values, which cost more to move than they save.
            if len(rows) <= CROWDED * world.size and not world.graph.has_deferred:
                world.select(rows)
                rows = world.memo.everyone
        outcome = Outcome(size)
        self.answer(world, rows, range(len(self.problem.queries)), 0, outcome)
        return outcome
