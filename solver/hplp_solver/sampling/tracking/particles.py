"""The weighted particles after one step. A step makes new ones, so one that fails changes nothing.

They live on islands that are resampled apart, and whose disagreement gives the standard error.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.errors import EvidenceError, HplpError, LimitError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.columns import Column, Oversized, Rows, spread, take
from hplp_solver.sampling.estimates import LEAST_ESS, SampledRow
from hplp_solver.sampling.method import generator
from hplp_solver.sampling.outcomes import Outcome, Samples
from hplp_solver.sampling.plan import SamplingPlan, first_plan
from hplp_solver.sampling.rare import Rarity
from hplp_solver.sampling.tally import systematic
from hplp_solver.sampling.tracking import liu_west
from hplp_solver.sampling.tracking.handover import Handover, Held
from hplp_solver.sampling.world import ChunkContext, Conflict, World

ISLANDS, LEAST_ISLAND = 20, 50
MOST_PARTICLES = 5_000_000
# An island's log weight shrinks by this factor at each step. Otherwise luck would add up, until
# one island had all the weight.
FADING = 0.9
RARE_SHARE = 0.05  # Of the particles, the most that one rare value is given.
PROBE_SIZE, MOST_ODDS = 2048, 0.1  # Of what no particle has reached, against the particles.
RECOVERY = 25  # For how many steps a collapse of the weights is reported.
# Each of these has its own random numbers in every step, so a query changes no later answer.
PURPOSES = RESAMPLING, HANDOVER, KERNEL, EVIDENCE, QUERIES = range(5)

COLLAPSED = (
    "Only about {ess:.0f} particles explained the evidence {{when}}, so the estimate may be far "
    "off. Use more particles, or a model that allows for such a reading."
)
UNSEEN = (
    "A rare case that no particle reached could explain the evidence {when}, so the estimate may "
    "be far off. Use `hplp query`, or a model in which that case is a rare coin."
)
MOVED = (
    "Liu and West's kernel has moved {names}. The standard error leaves out its bias, which is "
    "small only if their posterior has one peak."
)


class _StepWorld(World):
    def measure(self) -> None:
        """The number of particles is the user's choice, so a batch is never too large."""


@dataclass(frozen=True, eq=False)
class _StepPlan(SamplingPlan):
    known: frozenset[Var] = frozenset()  # Evidence can only test these, which have their values.

    @cached_property
    def clamps(self) -> dict[Node, tuple[Var, Node]]:
        every = SamplingPlan(self.problem, self.steps, self.pushing, self.freeing).clamps
        return {node: pair for node, pair in every.items() if pair[0] not in self.known}


@dataclass(frozen=True)
class ParticleSet:
    seed: int
    islands: int
    world: World
    held: dict[Var, Held] = field(default_factory=dict)  # What `world` started with.
    steps: int = 0
    log_evidence: float = 0.0
    confined: bool = False  # Whether evidence has ever ruled a particle out.
    moved: frozenset[str] = frozenset()  # The parameters that the kernel has moved.
    doubt: tuple[int, str] | None = None  # The last step whose evidence was poorly explained.
    warnings: frozenset[str] = frozenset()

    @staticmethod
    def blank(n: int, seed: int) -> ParticleSet:
        if n > MOST_PARTICLES:
            raise LimitError(f"a filter has at most {MOST_PARTICLES:,} particles")
        islands = min(max(n // LEAST_ISLAND, 2), ISLANDS)
        context = ChunkContext(Graph(), generator(seed, 0), Budget(), False, Rarity())
        return ParticleSet(seed, islands, World(context, -(-n // islands) * islands, "adaptive"))

    def rng(self, purpose: int) -> np.random.Generator:
        return generator(self.seed, len(PURPOSES) * self.steps + purpose)

    def context(self, graph: Graph, purpose: int, budget: Budget, rarity: Rarity) -> ChunkContext:
        return ChunkContext(graph, self.rng(purpose), budget, False, rarity)

    def _copy(self, parents: Rows | None, purpose: int, budget: Budget) -> World:
        """A world in which more can be drawn, while this one stays as it is."""
        old = self.world
        context = self.context(old.graph, purpose, budget, Rarity())
        context.symbols, context.constants = old.symbols, old.context.constants
        context.expansions = old.expansions
        world = _StepWorld(context, old.size, old.eagerness)
        if parents is None and not old.memo.partial:
            world.memo.full, world.memo.given = dict(old.memo.full), old.memo.given
        else:
            world.memo = old.memo.descendants(old.memo.everyone if parents is None else parents)
        world.pins = old.pins
        return world

    # Steps

    def step(self, budget: Budget) -> FilterStep:
        size, logs = self.world.size, spread(self.world.log_weights, self.world.size)
        logs = logs.reshape(self.islands, -1)
        tops = logs.max(axis=1, keepdims=True)
        alive = tops > -np.inf
        weights = np.exp(logs - np.where(alive, tops, 0))
        sums = np.where(alive, weights.sum(axis=1, keepdims=True), 1)
        weights /= sums
        totals = tops + np.log(sums)
        faded = FADING * (totals - totals.max())
        wasted = np.einsum("ij,ij", weights, weights) * logs.shape[1] > 2 * self.islands
        if not (wasted or self.world.deaths):
            world = self._copy(None, HANDOVER, budget)
            return FilterStep(
                self, Handover(world, self.held), (logs + (faded - totals)).ravel(), False
            )
        offset = self.rng(RESAMPLING).random()
        parents = systematic(weights.ravel(), size, offset)
        world = self._copy(parents, HANDOVER, budget)
        logs = faded.ravel().take(parents // logs.shape[1])
        return FilterStep(self, Handover(world, self.held), logs, True)

    # Answers

    def estimates(self, problem: Problem, budget: Budget) -> list[SampledRow]:
        world = self._copy(None, QUERIES, budget)
        rows = self.world.living(world.memo.everyone)
        values = {query: world.value(row.node, rows) for query, row in enumerate(problem.queries)}
        logs, islands = take(self.world.log_weights, rows), rows // (world.size // self.islands)
        outcome = Outcome(world.size, warnings=set(self.warnings))
        outcome.record(problem, world.context, Samples(len(rows), values, logs, groups=islands))
        name = "liu-west" if self.moved else "filter"
        blank = SampledRow("", "converged", 0, 0.0, method=name, log_evidence=self.log_evidence)
        found = outcome.estimates(problem, replace(blank, warnings=(*self._doubts(),)), False)
        # What all particles agree on is carried as a constant, but is no surer for that.
        return [
            row if row.stderr or not row.ess else replace(row, stderr=1 / row.ess) for row in found
        ]

    def _doubts(self) -> Iterator[str]:
        if self.doubt and (ago := self.steps - self.doubt[0]) < RECOVERY:
            when = f"{ago} step{'s' * (ago > 1)} ago" if ago else "of this step"
            yield self.doubt[1].format(when=when)
        if self.moved:
            yield MOVED.format(names=", ".join(sorted(self.moved)))


@dataclass
class FilterStep:
    """A step under way: the front end fills `handover`, and then the evidence is weighed."""

    before: ParticleSet
    handover: Handover
    log_weights: Column
    resampled: bool

    def observe(self, problem: Problem, budget: Budget) -> ParticleSet:
        before, held = self.before, self.handover.held
        moved = before.moved
        if self.resampled:
            rng = before.rng(KERNEL)
            if new := liu_west.moved(held, before.islands, before.confined, rng):
                held, moved = held | new, frozenset(str(var.name) for var in new)
        steps = first_plan(problem, pushing=True).steps
        plan: SamplingPlan = _StepPlan(problem, steps, True, False, known=frozenset(held))
        while True:
            try:
                world = self._weighed(plan, held, budget)
                break
            except Conflict as conflict:
                plan = plan.after(conflict)
        top = world.log_weights.max()
        weights = spread(np.exp(world.log_weights - top), world.size)
        total = weights.sum()
        ess = float(total**2 / np.einsum("i,i", weights, weights))
        doubt = UNSEEN * self._misses_much(plan, held, world, budget)
        if ess < min(LEAST_ESS, world.size / ISLANDS):
            doubt = COLLAPSED.format(ess=ess)
        gain = top + np.log(total / np.exp(self.log_weights).sum())
        return replace(
            before,
            world=world,
            held=held,
            steps=before.steps + 1,
            log_evidence=before.log_evidence + float(gain),
            confined=before.confined or bool(world.deaths),
            moved=moved,
            doubt=(before.steps + 1, doubt) if doubt else before.doubt,
            warnings=before.warnings | world.context.warnings,
        )

    def _misses_much(
        self, plan: SamplingPlan, held: dict[Var, Held], world: World, budget: Budget
    ) -> bool:
        """Gives the conditions that went one way the chance of one particle, as `unseen` does."""
        if places := world.context.one_sided():
            with suppress(Conflict, HplpError):  # A pretended world need not make sense.
                probe = self._weighed(plan, held, budget, places)
                weights = np.exp(probe.log_weights - probe.log_weights.max())
                lucky = (weights * probe.pretending).sum()
                return bool(lucky > (MOST_ODDS + 2 * len(places) / world.size) * weights.sum())
        return False

    def _weighed(
        self, plan: SamplingPlan, held: dict[Var, Held], budget: Budget, places: Sequence[Node] = ()
    ) -> World:
        """With `places` to pretend about, it takes only some of the particles."""
        size, problem = len(self.log_weights), plan.problem
        nodes = postorder(part.node for step in plan.steps for part in step)
        some = slice(None, None, 1 + size // PROBE_SIZE if places else 1)
        context = self.before.context(
            problem.graph, EVIDENCE, budget, _rarity(plan, nodes, held, size)
        )
        context.suspects = {node for node in nodes if type(node) is not Var}
        context.pretended, context.chance = dict(zip(places, count())), 1 / size
        world = _StepWorld(context, len(self.log_weights[some]), plan.eagerness("adaptive"))
        world.memo.full.update((var, one.column[some]) for var, one in held.items())
        world.log_weights = self.log_weights[some].copy()
        plan.prepare(world)
        rows = world.memo.everyone
        for number, parts in enumerate(plan.steps):
            if not len(rows := plan.take_in(world, number, rows)):
                label, _, span = parts[-1].row
                hint = "it is impossible after the earlier steps, or too rare for so few particles"
                raise EvidenceError(f"no particle meets the evidence {label}", span, hint)
        densities = take(world.densities, rows)
        if len(densities) > 1:  # A point mass outweighs any density.
            world.kill(rows[densities > densities.min()])
        return world


def _rarity(plan: SamplingPlan, nodes: list[Node], held: Iterable[Var], size: int) -> Rarity:
    """Proposes rare values of the variables under the evidence, as it may be their doing."""
    discrete = {
        node
        for node in nodes
        if type(node) is Var and node.family.kind in ("boolean", "index", "count")
    }.difference(held, (var for var, _ in plan.clamps.values()))
    rarity = Rarity.for_run(size)._replace(share=RARE_SHARE)
    return rarity.shared_by(sum(len(var.args) for var in discrete), discrete)


@contextmanager
def evaluating() -> Iterator[None]:
    """Surrounds all work on particles."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Oversized:
        problem = "the values of one variable outgrow the memory for a batch"
        raise LimitError(problem, hint="use fewer particles") from None
