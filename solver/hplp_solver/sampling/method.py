"""What the methods share: chunks with seeds of their own, a trial run, and the tallying."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeVar

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column, Rows, spread, take
from hplp_solver.sampling.cutoff import patience_after
from hplp_solver.sampling.draws import Draws, plain_array
from hplp_solver.sampling.estimates import Estimate, summarise
from hplp_solver.sampling.plan import SamplingPlan, pruned_plan
from hplp_solver.sampling.point_masses import narrowed
from hplp_solver.sampling.rare import Rarity, Tails
from hplp_solver.sampling.tally import Sketch, Tally, Weights
from hplp_solver.sampling.traits import is_continuous
from hplp_solver.sampling.world import Conflict, Context, World

T = TypeVar("T")

TRIAL_SIZE = 256
RARE_SEARCHES = 3
LARGEST_CHUNK = 1 << 16
CHUNK_BYTES = 96 << 20
GROUPS = 64  # Dependent samples are tallied in up to this many independent groups.
UNSETTLED = (
    "The run ended before the sampler had settled, so the estimate may be far off. Allow more time."
)


class Settings(NamedTuple):
    method: str
    n: int  # With `ess`, the most samples.
    seed: int
    filtering: bool
    keep: bool
    ess: float | None = None  # Sampling ends once every query has this effective sample size.
    enough: int | None = None  # The samples that a method draws unless it is told otherwise.
    forwards: bool = False  # Whether it is settled that `method` runs the model forwards.
    narrow: bool = False  # Whether to look only where the evidence meets point masses.
    most: int = 1 << 30  # Particles in a batch, whatever the trial shows.
    haste: float = 1  # By how much sooner than usual particles are cut off.
    tails: Tails | None = None
    pretended: frozenset[Node] = frozenset()  # See `unseen`.


@dataclass
class Outcome:
    """What one chunk has found."""

    n: int = 0
    tallies: dict[tuple[int, int], Tally] = field(default_factory=dict)  # By query and group.
    sketches: dict[int, Sketch] = field(default_factory=dict)  # By query.
    draws: list[Draws] = field(default_factory=list)
    rhats: list[float] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)
    unweighed: bool = False  # Whether a particle was cut off in the evidence.
    fatal_step: int = 0  # Where the last particle died, if all did,
    fatal_row: Row | None = None  # and the evidence there.

    def died(self, plan: SamplingPlan, step: int) -> Outcome:
        self.fatal_step, self.fatal_row = step, plan.steps[step][-1].row
        return self

    @property
    def densities(self) -> float:
        """The fewest that any sample has; infinite if none met the evidence."""
        return min((tally.densities for tally in self.tallies.values()), default=math.inf)

    @property
    def is_cut_off(self) -> bool:
        return any(tally.undecided for tally in self.tallies.values())

    def add(self, query: int, group: int, tally: Tally) -> None:
        self.tallies[query, group] = self.tallies.get((query, group), Tally()).plus(tally)


class Replay(NamedTuple):
    """A trial of the queries on posterior points, and their means there if some tests flip."""

    survey: Context
    means: Callable[[frozenset[Node], Budget], list[float]]


class Method:
    """Every choice here follows from the problem and the settings, so all workers make the same."""

    name: str
    independent = False
    normalised = True  # Whether the mean weight estimates the probability of the evidence.
    has_searched = False  # Whether it was led to every rare threshold and narrow branch.
    trial: Outcome  # Of a method that runs the model forwards,
    survey: Context  # and what else that trial has seen.
    replay: Replay | None = None
    chunks: int
    least_chunks = 1  # Fewer give no standard error to stop on.
    chunks_per_task = 1  # 0 if each chunk continues the one before, so that workers cannot help.

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.problem, self.settings = problem, settings
        if settings.narrow:
            problem = narrowed(problem).problem
        self.plan = pruned_plan(problem, settings.method != "rejection", budget)
        self.rarity = Rarity.for_run(settings.ess or settings.n)

    def chunk(self, index: int, budget: Budget) -> Outcome:
        raise NotImplementedError

    def pilot(self, budget: Budget) -> float:
        """Runs every chunk, and gives the least effective sample size of any query."""
        total = Outcome()
        for index in range(self.chunks):
            for key, tally in self.chunk(index, budget).tallies.items():
                total.add(*key, tally)
        sizes = []
        for query, row in enumerate(self.problem.queries):
            if not (groups := [tally for (own, _), tally in total.tallies.items() if own == query]):
                return 0.0
            blank = Estimate(row.label, "converged", 0, 0.0)
            sizes.append(summarise(blank, row.node, groups, None, self.independent).ess)
        return min(sizes, default=math.inf)

    def attempt(
        self,
        stream: int,
        budget: Budget,
        work: Callable[[SamplingPlan, Context], T],
        samples: float | None = None,
    ) -> tuple[T, SamplingPlan, Context]:
        """Does `work` with a stream of random numbers, planning again until nothing conflicts.

        Stream 0 is the trial. It is done again if it finds rare values, which may lead to others.
        Given the `samples` that the run will then have, particles may be cut off.
        """
        plan, searches = self.plan, 0 if stream else RARE_SEARCHES
        while True:
            rng = generator(self.settings.seed, stream)
            context = Context(self.problem.graph, rng, budget, not stream, self.rarity)
            context.tails, context.pretended = self.settings.tails, self.settings.pretended
            if samples is not None:
                context.patience = patience_after(samples) / self.settings.haste
            try:
                with np.errstate(all="ignore"):
                    result = work(plan, context)
            except Conflict as conflict:
                plan = plan.after(conflict)
                continue
            if not (searches and self._boost(context)):
                return result, plan, context
            searches -= 1

    def _boost(self, trial: Context) -> bool:
        """Whether the trial has found further values to propose."""
        if not trial.rare:
            return False
        rarity = self.rarity.shared_by(self._rare_count(trial), self.rarity.variables)
        found = {var for var, rare in trial.rare.items() if rare.least < rarity.limit}
        if not (further := found - set(rarity.variables)):
            return False
        self.rarity = rarity._replace(variables={*rarity.variables, *further})
        return True

    def _rare_count(self, context: Context) -> int:
        return sum(rare.number for rare in context.rare.values())

    def answer(
        self, world: World, rows: Rows, queries: Sequence[int], group: int, into: Outcome
    ) -> None:
        values, undecided = {}, {}
        for query in queries:
            node = self.plan.problem.queries[query].node
            if world.cutoff:
                world.cutoff.restart()
            values[query] = world.value(node, rows)
            if world.cutoff and world.cutoff.refused:
                undecided[query] = take(world.cutoff.undecided(node, world.expansions), rows)
        world.measure()
        logs, densities = take(world.log_weights, rows), take(world.densities, rows)
        if world.cutoff and world.cutoff.refused:
            into.unweighed |= bool(world.cutoff.unweighed[rows].any())
        self.record(world.context, values, len(rows), logs, densities, group, into, None, undecided)

    def record(
        self,
        context: Context,
        values: dict[int, Column],
        size: int,
        log_weights: Column,
        densities: Column,
        group: int,
        into: Outcome,
        chains: np.ndarray | None = None,
        undecided: Mapping[int, Column] = {},
    ) -> None:
        """`undecided` has, for some queries, the samples that were cut off. No draw keeps those."""
        everyone = Weights(size, log_weights, densities)
        into.warnings |= context.warnings
        for query, column in values.items():
            weights = everyone
            if (unknown := undecided.get(query)) is not None and unknown.any():
                into.add(
                    query, group, Tally.unfinished(Weights.among(unknown, log_weights, densities))
                )
                if unknown.all():
                    continue
                weights = Weights.among(~unknown, log_weights, densities)
                column = take(column, (~unknown).nonzero()[0])
            continuous = _continuous(self.problem.queries[query].node, context)
            into.add(query, group, tally := Tally.of(column, weights, context.symbols, continuous))
            if tally.table is None and column.ndim == 1:
                sketch = Sketch.of(column, weights)
                into.sketches[query] = into.sketches.get(query, Sketch()).plus(sketch)
        if self.settings.keep:
            kept = spread(~reduce(or_, undecided.values(), np.zeros(1, bool)), size).nonzero()[0]
            labels = tuple(row.label for row in self.problem.queries)
            arrays = (take(x, kept) for x in (*values.values(), log_weights, densities))
            if len(kept):
                *plain, logs, counts = (plain_array(a, len(kept), context.symbols) for a in arrays)
                into.draws.append(Draws(labels, tuple(plain), logs, counts, chains))

    def record_chains(
        self,
        context: Context,
        values: Sequence[Column],
        log_weights: Column,
        densities: Column,
        chains: np.ndarray,
        groups: np.ndarray,
        into: Outcome,
    ) -> None:
        """Sample i comes from `chains[i]`, which is in the independent group `groups[i]`."""
        found = columns.group(groups)
        for group, places in zip(found.values.tolist(), found.places(), strict=True):
            *own, logs, counts = (take(x, places) for x in (*values, log_weights, densities))
            self.record(
                context,
                dict(enumerate(own)),
                len(places),
                logs,
                counts,
                group,
                into,
                chains[places],
            )
        into.n += len(chains)


def _continuous(node: Node, context: Context) -> bool:
    trait = context.traits[node]
    return trait.continuous or (trait.lazy and is_continuous([node], context.expansions))


def generator(seed: int, stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(stream,))))


def room(trial: Context, copies: float = 1) -> int:
    """How many particles fit in memory at once, going by a trial run."""
    return int(np.clip(CHUNK_BYTES / max(trial.peak * copies, 1), 32, LARGEST_CHUNK))


def share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)
