"""What the methods share: chunks with seeds of their own, a trial run, and the tallying."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import count
from operator import or_
from typing import NamedTuple, TypeVar

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.columns import Column, Rows, take
from hplp_solver.sampling.cutoff import PATIENCE, patience_after
from hplp_solver.sampling.estimates import SampledRow, Status
from hplp_solver.sampling.outcomes import Outcome, Samples
from hplp_solver.sampling.plan import SamplingPlan, pruned_plan
from hplp_solver.sampling.point_masses import narrowed
from hplp_solver.sampling.rare import Rarity, Tails
from hplp_solver.sampling.tally import SampleTally
from hplp_solver.sampling.traits import reached
from hplp_solver.sampling.world import ChunkContext, Conflict, World

T = TypeVar("T")

TRIAL_SIZE = 256
RARE_SEARCHES = 3
PROBE_HASTE = 4  # A loop that is pretended to go on may not end.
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
    filtering: bool = False
    keep: bool = False
    ess: float | None = None  # Sampling ends once every query has this effective sample size.
    enough: int | None = None  # The samples that a method draws unless it is told otherwise.
    forwards: bool = False  # Whether it is settled that `method` runs the model forwards.
    narrow: bool = False  # Whether to look only where the evidence meets point masses.
    most: int = 1 << 30  # Particles in a batch, whatever the trial shows.
    haste: float = 1  # By how much sooner than usual particles are cut off. Later, if below 1.
    whole: bool = False  # Whether to give up with a LimitError instead.
    tails: Tails | None = None
    doubted: bool = False  # Whether a run forwards may have missed something rare.


class Method:
    """Every choice here follows from the problem and the settings, so all workers make the same."""

    name: str
    independent = False
    normalised = True  # Whether the mean weight estimates the probability of the evidence.
    has_searched = False  # Whether it was led to every rare threshold and narrow branch.
    trial: Outcome  # Of a method that runs the model forwards,
    survey: ChunkContext  # and what else that trial has seen.
    chunks: int
    least_chunks = 1  # Fewer give no standard error to stop on.
    chunks_per_task = 1  # 0 if each chunk continues the one before, so that workers cannot help.

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        self.problem, self.settings = problem, settings
        self.is_observed = bool(problem.evidence or problem.log_weights)
        if settings.narrow:
            problem = narrowed(problem).problem
        self.plan = pruned_plan(problem, settings.method != "rejection", budget)
        self.rarity = Rarity.for_run(settings.ess or settings.n)
        self.suspects: dict[Node, int] = {}  # Numbered, since workers have nodes of their own.
        self.crossed: set[Node] = set()

    def chunk(self, index: int, budget: Budget) -> Outcome:
        raise NotImplementedError

    def batch(self, size: int, plan: SamplingPlan, context: ChunkContext) -> Outcome:
        """Runs that many particles side by side."""
        raise NotImplementedError

    def outcome(self, budget: Budget) -> Outcome:
        """Of all the chunks."""
        total = Outcome()
        for index in range(self.chunks):
            self.merge(self.chunk(index, budget), total)
        return total

    def merge(self, outcome: Outcome, total: Outcome) -> None:
        total.merge(outcome, continued=not self.chunks_per_task)
        self.crossed.update(x for x, number in self.suspects.items() if number in outcome.crossed)

    def pilot(self, budget: Budget) -> float:
        """Runs every chunk, and gives the least effective sample size of any query."""
        return min((row.ess for row in self.estimates(self.outcome(budget))), default=math.inf)

    def estimates(self, total: Outcome, status: Status = "converged") -> list[SampledRow]:
        evidence = total.log_evidence() if self.normalised and self.is_observed else None
        blank = SampledRow("", status, 0, 0.0, method=self.name, log_evidence=evidence)
        return total.estimates(self.problem, blank, self.independent)

    def suspect(self, survey: ChunkContext) -> None:
        """Takes the trial's conditions that went one way, under the evidence or a mean."""
        self.survey, found = survey, survey.one_sided()
        under = reached(sensitive(self.problem), survey.expansions) if found else ()
        self.suspects = {place: i for i, place in enumerate(x for x in found if x in under)}

    def suspects_left(self) -> list[Node]:
        """Those that no chunk so far has seen go the other way."""
        return [place for place in self.suspects if place not in self.crossed]

    def probe(self, places: Sequence[Node], chance: float, size: int, budget: Budget) -> Outcome:
        """Gives each place that chance. Particles in which one goes the other way are group 1."""

        def pretend(plan: SamplingPlan, context: ChunkContext) -> Outcome:
            context.pretended, context.chance = dict(zip(places, count())), chance
            context.patience = PATIENCE / PROBE_HASTE
            return self.batch(size, plan, context)

        return self.attempt(1, budget, pretend)[0]

    def attempt(
        self,
        stream: int,
        budget: Budget,
        work: Callable[[SamplingPlan, ChunkContext], T],
        samples: float | None = None,
    ) -> tuple[T, SamplingPlan, ChunkContext]:
        """Does `work` with a stream of random numbers, planning again until nothing conflicts.

        Stream 0 is the trial. It is done again if it finds rare values, which may lead to others.
        Given the `samples` that the run will then have, particles may be cut off.
        """
        plan, searches = self.plan, 0 if stream else RARE_SEARCHES
        while True:
            rng = generator(self.settings.seed, stream)
            context = ChunkContext(self.problem.graph, rng, budget, not stream, self.rarity)
            context.tails, context.suspects = self.settings.tails, self.suspects
            if samples is not None:
                context.patience = patience_after(samples) / self.settings.haste
                context.whole = self.settings.whole
            try:
                with np.errstate(all="ignore"):
                    result = work(plan, context)
            except Conflict as conflict:
                plan = plan.after(conflict)
                continue
            if not (searches and self._boost(context)):
                return result, plan, context
            searches -= 1

    def _boost(self, trial: ChunkContext) -> bool:
        """Whether the trial has found further values to propose."""
        if not trial.rare:
            return False
        rarity = self.rarity.shared_by(self._rare_count(trial), self.rarity.variables)
        found = {var for var, rare in trial.rare.items() if rare.least < rarity.limit}
        if not (further := found - set(rarity.variables)):
            return False
        self.rarity = rarity._replace(variables={*rarity.variables, *further})
        return True

    def _rare_count(self, context: ChunkContext) -> int:
        return sum(rare.number for rare in context.rare.values())

    def answer(
        self, world: World, rows: Rows, queries: Sequence[int], group: int, into: Outcome
    ) -> None:
        values, undecided, cutoff = {}, {}, world.cutoff
        for query in queries:
            node = self.plan.problem.queries[query].node
            if cutoff:
                cutoff.restart(len(rows))
            values[query] = world.value(node, rows)
            if cutoff and cutoff.refused and not world.context.pretended:
                undecided[query] = take(cutoff.undecided(node, world.expansions), rows)
                into.unweighed |= bool(cutoff.unweighed[rows].any())
                into.guessed |= cutoff.guessed
        world.measure()
        groups = world.pretending if world.context.pretended else np.array([group])
        parts = (take(x, rows) for x in (world.log_weights, world.densities, groups))
        self.record(world.context, Samples(len(rows), values, *parts), into, undecided)

    def record(
        self,
        context: ChunkContext,
        samples: Samples,
        into: Outcome,
        undecided: Mapping[int, Column] = {},
    ) -> None:
        """`undecided` has, for some queries, the samples that were cut off. No draw keeps those."""
        into.crossed |= {
            number
            for place, number in self.suspects.items()
            if context.sightings.get(place, (0, 0))[not self.survey.sightings[place][True]]
        }
        whole = {query: x for query, x in samples.values.items() if query not in undecided}
        into.record(self.problem, context, samples._replace(values=whole))
        for query, unknown in undecided.items():
            own = samples._replace(values={query: samples.values[query]})
            if unknown.any():
                weights = own.among(unknown.nonzero()[0]).weights()
                into.add(query, int(samples.groups[0]), SampleTally.unfinished(weights))
            if not unknown.all():
                into.record(self.problem, context, own.among((~unknown).nonzero()[0]))
        if self.settings.keep and undecided:
            samples = samples.among((~reduce(or_, undecided.values())).nonzero()[0])
        if self.settings.keep and samples.size:
            into.draws.append(samples.draws(self.problem, context.symbols))


def sensitive(problem: Problem) -> list[Node]:
    """The evidence and the means: under these, something rare can move an answer far."""
    means = (row for row in problem.queries if not row.node.boolean)
    return [row.node for row in (*problem.evidence, *problem.log_weights, *means)]


def generator(seed: int, stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=(stream,))))


def room(trial: ChunkContext, copies: float = 1) -> int:
    """How many particles fit in memory at once, going by a trial run."""
    return int(np.clip(CHUNK_BYTES / max(trial.peak * copies, 1), 32, LARGEST_CHUNK))


def share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)
