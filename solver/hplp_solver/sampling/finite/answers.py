"""Answers the queries at given points: summed variables are drawn back, and the rest forward."""

from __future__ import annotations

import heapq
from collections import defaultdict
from functools import partial

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.ir.nodes import NULL, Node, Var, postorder
from hplp_solver.sampling.columns import Column
from hplp_solver.sampling.finite.mixture import normalised
from hplp_solver.sampling.finite.summing import PathLink
from hplp_solver.sampling.finite.target import MOST_FLOATS, Target
from hplp_solver.sampling.method import TRIAL_SIZE, Method, Settings
from hplp_solver.sampling.outcomes import Outcome, Samples
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.world import ChunkContext, World

RARE = 1e-3
RARE_SHARE = 0.1  # Of the samples, for rare paths, which a mean may depend on.
UNSET = -np.inf


class Backward:
    """Follows the paths of the dynamic program from their ends, each point its own way."""

    def __init__(self, target: Target, favouring: bool) -> None:
        self._ends = list(filter(None, map(PathLink.last_decision, target.ends)))
        self._rows: dict[PathLink, slice] = {}
        logs: list[Node] = []
        stack, seen = list(self._ends), set(self._ends)
        while stack:
            link = stack.pop()
            if link.options:
                self._rows[link] = slice(len(logs), len(logs) + len(link.options))
                logs += [log for _, log in link.options]
            fresh = [x for x in dict.fromkeys(_earlier(link)) if x is not None and x not in seen]
            seen.update(fresh)
            stack += fresh
        self.tape = target.compile(target.form(logs)) if logs else None
        self.batch = max(MOST_FLOATS // (len(logs) + 1), 256)
        self._share = RARE_SHARE * favouring / max(len(self._rows), 1)

    def draw(self, world: World, points: np.ndarray) -> None:
        rng, everyone = world.context.rng, world.memo.everyone
        logs = (
            np.nan_to_num(self.tape(points), nan=-np.inf, neginf=-np.inf) if self.tape else points
        )
        drawn: defaultdict[Var, np.ndarray] = defaultdict(lambda: np.full(world.size, UNSET))
        waiting = {link: [everyone] for link in self._ends}
        queue = [(-link.number, link) for link in waiting]
        heapq.heapify(queue)
        while queue:
            link = heapq.heappop(queue)[1]
            rows = np.concatenate(waiting.pop(link))
            parts = [rows]
            if link.variable:
                value = link.value.value  # type: ignore[attr-defined]
                drawn[link.variable][rows] = np.nan if value is NULL else value
            else:
                rows.sort()
                picks = self._pick(world, rows, logs[self._rows[link]][:, rows], rng)
                parts = [rows[picks == index] for index in range(len(link.options))]
            for earlier, part in zip(_earlier(link), parts, strict=True):
                if earlier and len(part):
                    if earlier not in waiting:
                        heapq.heappush(queue, (-earlier.number, earlier))
                    waiting.setdefault(earlier, []).append(part)
        for var, values in drawn.items():
            rows = (values != UNSET).nonzero()[0]
            world.memo.add(var, rows, _typed(var, values[rows]))

    def _pick(
        self, world: World, rows: np.ndarray, logs: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        chances = offered = normalised(logs)
        if (
            self._share
            and (rare := (chances < min(RARE, self._share / len(logs))) & (chances > 0)).any()
        ):
            offered = chances + self._share * rare / np.maximum(rare.sum(axis=0), 1)
        ends = offered.cumsum(axis=0)
        picks = (ends[:-1] <= rng.random(len(rows)) * ends[-1]).sum(axis=0)
        if offered is not chances:
            places = picks, np.arange(len(rows))
            world.weigh(rows, np.log(chances[places] * ends[-1] / offered[places]))
        return picks


def _earlier(link: PathLink) -> list[PathLink | None]:
    return [path.last_decision() for path, _ in link.options] or [link.back]


def _typed(var: Node, values: np.ndarray) -> Column:
    if var.boolean:
        return values > 0
    return values if np.isnan(values).any() else values.astype(np.int64)


class OnPoints(Method):
    """A method that samples the points of a target. Its problem has only the queries."""

    chunks_per_task = 0

    def __init__(self, target: Target, settings: Settings, budget: Budget) -> None:
        super().__init__(target.problem, settings._replace(narrow=False), budget)
        self.target, self.name = target, settings.method
        self.warnings: set[str] = set()
        means = postorder(row.node for row in self.problem.queries if not row.node.boolean)
        summed = any(type(node) is Var and node.family.kind != "continuous" for node in means)
        self.backward = Backward(target, favouring=summed)
        self.is_observed = target.is_observed
        self.room = min(target.batch, self.backward.batch, settings.most)
        self._tried: np.ndarray | None = None  # The points of the trial.

    def answers(
        self, points: np.ndarray, stream: int, budget: Budget
    ) -> tuple[Samples, ChunkContext]:
        if self._tried is None:
            self._tried = points[:, np.arange(TRIAL_SIZE) % points.shape[1]]
            _, self.plan, seen = self.attempt(0, budget, partial(self._answer, self._tried))
            self.suspect(seen)
        found, _, context = self.attempt(stream, budget, partial(self._answer, points))
        context.warnings |= self.warnings
        return found, context

    def batch(self, size: int, plan: SamplingPlan, context: ChunkContext) -> Outcome:
        assert self._tried is not None
        outcome, points = Outcome(size), self._tried[:, np.arange(size) % TRIAL_SIZE]
        outcome.record(self.problem, context, self._answer(points, plan, context))
        return outcome

    def _answer(self, points: np.ndarray, plan: SamplingPlan, context: ChunkContext) -> Samples:
        world = World(context, points.shape[1], plan.eagerness("adaptive"))
        plan.prepare(world)
        self.backward.draw(world, points)
        everyone, target = world.memo.everyone, self.target
        for var, row in zip(target.variables, points, strict=False):
            if var in world.users:
                world.memo.add(var, everyone, _typed(var, row) if var in target.kept else row)
        values = [world.value(row.node, everyone) for row in self.problem.queries]
        world.measure()
        return Samples(
            world.size, dict(enumerate(values)), world.log_weights, groups=world.pretending
        )
