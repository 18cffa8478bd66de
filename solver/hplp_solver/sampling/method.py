"""What the methods share: chunks with seeds of their own, a trial run, and the tallying."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling.columns import Column, Rows, take
from hplp_solver.sampling.draws import Draws, plain_array
from hplp_solver.sampling.plan import Plan, first_plan
from hplp_solver.sampling.point_masses import narrowed
from hplp_solver.sampling.tally import Tally, Weights
from hplp_solver.sampling.traits import is_continuous
from hplp_solver.sampling.world import Conflict, Context, World

T = TypeVar("T")

TRIAL_SIZE = 256
LARGEST_CHUNK = 1 << 16
CHUNK_BYTES = 96 << 20
GROUPS = 32  # Dependent samples are tallied in up to this many independent groups.


class Settings(NamedTuple):
    method: str
    n: int
    seed: int
    filtering: bool
    keep: bool
    narrow: bool = False  # Whether to look only where the evidence meets point masses.
    most: int = 1 << 30  # Particles in a batch, whatever the trial shows.


@dataclass
class Outcome:
    """What one chunk has found."""

    n: int = 0
    tallies: dict[tuple[int, int], Tally] = field(default_factory=dict)  # By query and group.
    draws: list[Draws] = field(default_factory=list)
    rhats: list[float] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)
    fatal_step: int = 0  # Where the last particle died, if all did,
    fatal_row: Row | None = None  # and the evidence there.

    def died(self, plan: Plan, step: int) -> Outcome:
        self.fatal_step, self.fatal_row = step, plan.steps[step][-1].row
        return self

    @property
    def densities(self) -> float:
        """The fewest that any sample has; infinite if none met the evidence."""
        return min((tally.densities for tally in self.tallies.values()), default=math.inf)

    def add(self, query: int, group: int, tally: Tally) -> None:
        self.tallies[query, group] = self.tallies.get((query, group), Tally()).plus(tally)


class Method:
    """Every choice here follows from the problem and the settings, so all workers make the same."""

    independent = False
    chunks: int
    chunks_per_task = 1

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.problem, self.settings = problem, settings
        if settings.narrow:
            problem = narrowed(problem).problem
        self.plan = first_plan(problem, pushing=settings.method != "rejection")

    def chunk(self, index: int, budget: Budget) -> Outcome:
        raise NotImplementedError

    def attempt(
        self, stream: int, budget: Budget, work: Callable[[Plan, Context], T]
    ) -> tuple[T, Plan, Context]:
        """Does `work` with a stream of random numbers, planning again until nothing conflicts."""
        plan = self.plan
        while True:
            seed = np.random.SeedSequence(self.settings.seed, spawn_key=(stream,))
            context = Context(
                self.problem.graph,
                np.random.Generator(np.random.SFC64(seed)),
                budget,
                trial=not stream,
            )
            try:
                with np.errstate(all="ignore"):
                    return work(plan, context), plan, context
            except Conflict as conflict:
                plan = plan.after(conflict)

    def answer(
        self, world: World, rows: Rows, queries: Sequence[int], group: int, into: Outcome
    ) -> None:
        values = {query: world.value(self.problem.queries[query].node, rows) for query in queries}
        world.measure()
        logs, densities = take(world.log_weights, rows), take(world.densities, rows)
        self.record(world.context, values, len(rows), logs, densities, group, into)

    def record(
        self,
        context: Context,
        values: dict[int, Column],
        size: int,
        log_weights: Column,
        densities: Column,
        group: int,
        into: Outcome,
    ) -> None:
        weights = Weights(size, log_weights, densities)
        into.warnings |= context.warnings
        for query, column in values.items():
            continuous = _continuous(self.problem.queries[query].node, context)
            into.add(query, group, Tally.of(column, weights, context.symbols, continuous))
        if self.settings.keep:
            labels = tuple(row.label for row in self.problem.queries)
            arrays = (*values.values(), log_weights, densities)
            *plain, logs, counts = (plain_array(a, size, context.symbols) for a in arrays)
            into.draws.append(Draws(labels, tuple(plain), logs, counts))


def _continuous(node: Node, context: Context) -> bool:
    trait = context.traits[node]
    return trait.continuous or (trait.lazy and is_continuous([node], context.expansions))


def room(trial: Context, copies: float = 1) -> int:
    """How many particles fit in memory at once, going by a trial run."""
    return int(np.clip(CHUNK_BYTES / max(trial.peak * copies, 1), 32, LARGEST_CHUNK))


def share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)
