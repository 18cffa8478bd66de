"""Likely intervals for a propositional model by plain rejection sampling, cycles included."""

from __future__ import annotations

import numpy as np

from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.envelopes.integrals import Tools
from hplp_solver.envelopes.odds import RARE, UNIT
from hplp_solver.ir.nodes import Fixpoint, Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.numerics.interval import Interval
from hplp_solver.sampling.columns import spread
from hplp_solver.sampling.rare import Rarity
from hplp_solver.sampling.world import ChunkContext, World

LEAST_BATCH, MOST_BATCH, MOST_BYTES = 1 << 12, 1 << 17, 1 << 26
# In units of work:
NODE_WORK, GATE_WORK, DRAW_WORK = 12, 0.0002, 0.004  # The last two are for each sample.
TRIAL, PATIENCE = 100_000, 3_000_000  # After the first, a row that needs the second is slow.


class Simulation:
    """The samples that meet the evidence are independent draws of each query's truth."""

    def __init__(self, problem: Problem, tools: Tools, risk: float) -> None:
        self._graph, self._tools = problem.graph, tools
        self._queries = [row.node for row in problem.queries]
        self._evidence = problem.graph.conjoin(row.node for row in problem.evidence)
        nodes = postorder([self._evidence, *self._queries])
        self._nodes, self._variables = len(nodes), sum(type(node) is Var for node in nodes)
        self._cyclic = any(type(node) is Fixpoint for node in nodes)
        self._sequences = [ConfidenceSequence(risk / len(self._queries)) for _ in self._queries]
        self._hits, self._size = [0] * len(self._queries), LEAST_BATCH
        self._drawn = self._kept = self._work = 0

    def certain(self, index: int) -> Interval:
        return UNIT

    def tighten(self, index: int) -> bool:
        return False

    def undecided(self, index: int) -> float:
        return 0.0

    def likely(self, index: int) -> Interval:
        return self._sequences[index].interval().meet(UNIT)

    def guess(self, index: int) -> float:
        return (self._hits[index] + 0.5) / (self._kept + 1)

    def sample(self, index: int, aims: list[float]) -> bool:
        """Says whether to go on. Envelopes serve rare events better, unless there are cycles."""
        size, budget = self._size, self._tools.budget
        self._size = max(min(2 * size, MOST_BATCH, MOST_BYTES // self._nodes), LEAST_BATCH)
        work = int(
            self._nodes * (NODE_WORK + GATE_WORK * size) + self._variables * DRAW_WORK * size
        )
        budget.check(work)
        self._work += work
        context = ChunkContext(self._graph, self._tools.rng, budget, False, Rarity())
        world = World(context, size, "adaptive")
        rows = np.flatnonzero(spread(world.value(self._evidence, world.memo.everyone), size))
        self._drawn, self._kept = self._drawn + size, self._kept + len(rows)
        for i, aim in enumerate(aims):
            if len(rows) and aim < np.inf:
                hits = int(spread(world.value(self._queries[i], rows), len(rows)).sum())
                self._sequences[i].add({"kept": BatchTally.of_hits(hits, len(rows))}, aim)
                self._hits[i] += hits
        chance, aim = self.guess(index), aims[index]
        needed = 2 * self._sequences[index].threshold * (chance * (1 - chance) + aim) / aim / aim
        rare = min(chance, 1 - chance) * self._kept < RARE * self._drawn
        slow = self._work > TRIAL and needed * self._work > PATIENCE * self._kept
        return self._cyclic or not (rare and slow)
