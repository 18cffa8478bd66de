"""Sequential Monte Carlo: independent particle filters, weighted by how well each explains all."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.sampling.columns import Column, Rows, spread, take
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import Memo
from hplp_solver.sampling.method import GROUPS, TRIAL_SIZE, Method, Settings, room, share
from hplp_solver.sampling.outcomes import Outcome
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.tally import systematic
from hplp_solver.sampling.traces import Move, Rerun, Trace, can_shift
from hplp_solver.sampling.world import ChunkContext, World

LEAST_FILTERS, USUAL_FILTERS, USUAL_SIZE = 10, 20, 10_000
LONG_LIFE = 8  # What is still used this many steps after it was drawn is a static parameter.
LONG_SERIES, MEMORY = 100, 25  # In steps: see `_normalised`.
MOVES = 3
HISTORY_BYTES = 48 << 20  # A move needs the whole past. Beyond this, it is let go.


class Filters(Method):
    name = "smc"

    def __init__(self, problem: Problem, settings: Settings, budget: Budget) -> None:
        super().__init__(problem, settings, budget)
        self.static: list[Var] = []
        self._due: dict[int, list[int]] = {}
        self._forgetting = range(0)
        try_out = partial(self.attempt, 0, budget, partial(self.batch, TRIAL_SIZE), TRIAL_SIZE)
        self.trial, self.plan, trial = try_out()
        if trial.expansions:
            self.plan = self.plan.reordered(trial.expansions)
            self.trial, self.plan, trial = try_out()
        self.suspect(trial)
        born = self.plan.births
        static = static_parameters(self.plan, born)
        self.static = [] if self.trial.is_cut_off else static  # A move needs every weight.
        if settings.filtering:
            self._due = _due_steps(self.plan, born)
        if len(self.plan.steps) > LONG_SERIES and not static:
            asked = [
                born[v] for row in problem.queries for v in _nearest(self.plan, row.node, born)
            ]
            end = len(self.plan.steps) if settings.filtering else min(asked, default=0)
            self._forgetting = range(end - MEMORY, 0, -MEMORY)
        self.normalised = not (self._forgetting or settings.filtering)
        usual = min(max(settings.n // USUAL_SIZE, LEAST_FILTERS), USUAL_FILTERS, settings.n)
        largest = min(room(trial, copies=2), settings.most, USUAL_SIZE if settings.ess else 1 << 30)
        self.chunks = max(usual, -(-settings.n // largest))
        self.least_chunks = LEAST_FILTERS

    def _rare_count(self, context: ChunkContext) -> int:
        """Resampling renews the particles, so each step has the whole share for rare values."""
        counts: Counter[int] = Counter()
        for number, _, step in context.rare.values():
            counts[step] += number
        return max(counts.values())

    def chunk(self, index: int, budget: Budget) -> Outcome:
        size = share(self.settings.n, self.chunks, index)
        work, samples = partial(self.batch, size, group=index % GROUPS), (index + 1) * size
        return self.attempt(index + 1, budget, work, None if self.static else samples)[0]

    def batch(
        self, size: int, plan: SamplingPlan, context: ChunkContext, group: int = 0
    ) -> Outcome:
        outcome, waiting = Outcome(size), dict.fromkeys(range(len(self.problem.queries)))
        due = self._due
        if due and plan.steps is not self.plan.steps:
            due = _due_steps(plan, plan.births)
        world: World
        if self.static and not context.pretended:
            world = Remembering(context, plan, Trace.empty(size), 0)
        else:
            plan.prepare(world := World(context, size, plan.eagerness("adaptive")))
        rows, world.favour = world.memo.everyone, np.zeros(1)
        for step in range(len(plan.steps)):
            if step and (parents := resample(world, rows)) is not None:
                if isinstance(world, Remembering) and world.impoverished(step):
                    world = world.moved(self.static, step)
                rows = parents
            if step in self._forgetting:
                world.log_weights = _normalised(world.log_weights, rows, size)
            if not len(rows := plan.take_in(world, step, rows)):
                return replace(outcome, fatal=plan.fatal(step))
            if ready := due.get(step):
                self.answer(world, rows, ready, group, outcome)
                world.release(plan.problem.queries[query].node for query in ready)
                for query in ready:
                    del waiting[query]
        self.answer(world, rows, list(waiting), group, outcome)
        return outcome


def _normalised(log_weights: Column, rows: Rows, size: int) -> Column:
    """Forgets how well a filter has done so far, which is mostly luck once its states are gone.

    Over a long series that luck adds up, until one filter would have all the weight.
    """
    logs = spread(take(log_weights, rows), len(rows))
    return log_weights - logs.max() - np.log(np.exp(logs - logs.max()).sum() / size)


def resample(world: World, rows: Rows) -> Rows | None:
    """Resamples systematically once half the particles are wasted, and returns the new rows.

    Particles with different counts of densities cannot be compared until the end, since later
    evidence may add more to some, so each count is resampled apart. Half the children go by weights
    that overlook how rare a `world.favour`ed value is, which gives later evidence time to tell.
    """
    size = world.size
    logs, densities = spread(take(world.log_weights, rows), len(rows)), take(world.densities, rows)
    children = _children(logs, densities, size)
    if favoured := world.favour is not None and len(world.favour) > 1:
        children += _children(logs + world.favour[rows], densities, size)  # type: ignore[index]
        children /= 2
    if np.einsum("i,i", children, children) < 2 * size:
        return None
    places = systematic(children, size, world.context.rng.random())
    world.select(rows.take(places))
    if not favoured and densities.min() == densities.max():
        places = np.array([children.argmax()])  # All get the same weight.
    world.log_weights = logs = logs.take(places) - np.log(children.take(places))
    if favoured:  # Evidence that has made a rare value likely ends the favour.
        world.favour = np.clip(world.favour, 0, np.maximum(logs.max() - logs, 0))  # type: ignore[arg-type]
    return world.memo.everyone


def _children(logs: Column, densities: Column, size: int) -> Column:
    """How many children each particle can expect."""
    if densities.min() == densities.max():
        weights = np.exp(logs - logs.max())
        return weights * (size / weights.sum())
    levels, level = np.unique(densities, return_inverse=True)
    tops = np.full(len(levels), -np.inf)
    np.maximum.at(tops, level, logs)
    weights, quotas = np.exp(logs - tops[level]), 0.5 ** np.arange(len(levels))
    return weights * (quotas * (size / quotas.sum()) / np.bincount(level, weights))[level]


class Remembering(Rerun):
    """A filter that keeps its past, so that moves can spread the static parameters out again."""

    def __init__(self, context: ChunkContext, plan: SamplingPlan, trace: Trace, steps: int) -> None:
        super().__init__(context, plan, trace, Move())
        self._past: list[tuple[Memo, np.ndarray]] | None = []  # Draws, and who descends from them.
        self._drawn = Memo(self.size)
        self._founders = self.memo.everyone
        self._moved_at, self._bytes = steps, 0
        self._drawn = self.take_in(steps).values
        self.old = Trace.empty(0)

    def draw(self, var: Var, law: ParticleLaw, rows: Rows) -> Column:
        values = super().draw(var, law, rows)
        if not self.tracing and self._past is not None:
            self._drawn.add(var, rows, values)
        return values

    def select(self, parents: np.ndarray) -> None:
        super().select(parents)
        self._founders = self._founders.take(parents)
        self._bytes += self._drawn.nbytes() + parents.nbytes
        if self._past is not None and self._bytes < HISTORY_BYTES:
            self._past.append((self._drawn, parents))
        else:
            self._past = None
        self._drawn = Memo(self.size)

    def impoverished(self, step: int) -> bool:
        """A move runs through all the steps so far, so each waits for their number to double."""
        distinct = 1 + int(np.count_nonzero(self._founders[1:] != self._founders[:-1]))
        return self._past is not None and step >= 2 * self._moved_at and distinct * 3 < self.size

    def moved(self, parameters: list[Var], steps: int) -> Remembering:
        values, lineage = Memo(self.size), self.memo.everyone
        for drawn, parents in reversed(self._past or []):
            lineage = parents.take(lineage)
            inherited = drawn.descendants(lineage)
            for var in inherited:
                values.add(var, *inherited.known(var))
        context, plan, rng = self.context, self.plan, self.context.rng
        trace = Rerun(
            context, plan, Trace.empty(self.size)._replace(values=values), Move()
        ).take_in(steps)
        reals = [var for var in parameters if can_shift(var)]
        others = [var for var in parameters if not can_shift(var)]
        moves = [Move(set(reals), 1.4 / len(reals) ** 0.5, values)] * MOVES if reals else []
        moves += [Move({others[i]}) for i in rng.permutation(len(others))[:MOVES]]
        for move in moves:
            world = Rerun(context, plan, trace, move)
            new = world.take_in(steps)
            trace = trace.updated(new, world.accepted(new, across_densities=False))
        fresh = Remembering(context, plan, trace, steps)
        fresh.log_weights, fresh.densities = self.log_weights, self.densities
        fresh.favour = np.zeros(1)
        return fresh


def static_parameters(plan: SamplingPlan, born: dict[Node, int]) -> list[Var]:
    lasting = [
        used for node in born for used in plan.uses(node) if born[node] - born[used] >= LONG_LIFE
    ]
    observed = {var for var, _ in plan.clamps.values()}
    under = set(plan.cone(lasting, set(observed)))
    return [node for node in born if type(node) is Var and node in under]


def asks_of_the_end(plan: SamplingPlan) -> bool:
    """Whether the queries read only the last states, of which a filter still has many."""
    born = plan.births
    read = postorder(plan.problem.query_nodes(), lambda node: node not in born)
    steps = [born[node] for node in read if node in born and node.args]
    return min(steps, default=0) >= len(plan.steps) - MEMORY


def _due_steps(plan: SamplingPlan, born: dict[Node, int]) -> dict[int, list[int]]:
    """For filtering, the queries to answer after each step.

    A query waits for the evidence that needs its variables, and then for as long as no further
    variable of the same declarations appears, since that would be the next time step.
    """
    arrivals: defaultdict[str, list[int]] = defaultdict(list)
    for node, step in born.items():
        if type(node) is Var:
            arrivals[_declaration(node)].append(step)
    due: defaultdict[int, list[int]] = defaultdict(list)
    for query, row in enumerate(plan.problem.queries):
        nearest = _nearest(plan, row.node, born)
        now = max((born[var] for var in nearest), default=len(plan.steps))
        names = {_declaration(var) for var in nearest if born[var] == now}
        later = [step for name in names for step in arrivals[name] if step > now]
        due[min(later, default=len(plan.steps)) - 1].append(query)
    return due


def _nearest(plan: SamplingPlan, query: Node, born: dict[Node, int]) -> list[Var]:
    """The first variables under a query that the evidence needs too."""
    nearest, seen, stack = [], {query}, [query]
    while stack:
        if type(node := stack.pop()) is Var and node in born:
            nearest.append(node)
        else:
            stack += (new := set(plan.uses(node)) - seen)
            seen |= new
    return nearest


def _declaration(var: Var) -> str:
    """Its name without arguments or a time slice."""
    return str(var.name).partition("(")[0].partition(":")[0]
