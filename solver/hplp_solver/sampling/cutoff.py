"""Cuts off the particles that stay in a recursion far longer than the others.

A fair walk takes so long to end that some particle of a batch never would. Dropping that one would
favour short runs, so it stays in the result as *undecided*. Any rule is then unbiased. This one
counts work as the size of what is ground on demand, which depends on neither clock nor worker.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions.scaled import Symmetric
from hplp_solver.ir.nodes import NULL, Cases, Const, Equal, Node, Select, Var
from hplp_solver.ir.parts import branches_of
from hplp_solver.sampling.columns import Column, Rows
from hplp_solver.sampling.traits import Traits, reached

# In nodes, of which 30,000 take about a second to ground.
PATIENCE = 12_000  # For the last few particles, in a run of up to
USUAL_SAMPLES = 10_000  # this many samples. Beyond that it grows with their square root,
MOST_GROWTH = 16  # up to this factor.
CROWD = 2  # The patience grows by this much with the odds that a particle is still inside.
ARGUMENTS = 4  # So many count as one more node.
UNTRACKED = 1 / 8  # Of the patience. Most batches need less, so no particle's own work is noted.


def patience_after(samples: float) -> float:
    return PATIENCE * min(math.sqrt(max(samples / USUAL_SAMPLES, 1)), MOST_GROWTH)


class Cutoff:
    """Work is counted afresh for each query and each step of evidence."""

    def __init__(self, size: int, patience: float, ground: Collection[Node], budget: Budget):
        self._patience, self._ground, self._budget = patience, ground, budget
        self.refused: set[Node] = set()
        self.cut = np.zeros(size, bool)  # Particles in which those nodes have a placeholder.
        self.unweighed = np.zeros(size, bool)  # Those whose weight is only an upper bound.
        self.guessed = False  # Whether such a bound only goes by what other particles met.
        self.restart(size)

    def restart(self, living: int) -> None:
        self._living = living
        self.peak = -math.inf  # The highest log density, per number, of a law that is observed.
        self.peaked: set[Node] = set()  # Those laws.
        self._total = 0
        self._own: np.ndarray | None = None
        self._sizes: dict[Node, int] = {}
        self._counted: set[Node] = set()

    def enter(
        self, node: Node, rows: Callable[[], Rows], ground: Callable[[], Node], expected: float = 0
    ) -> Node | None:
        """The branch of `node` that these particles take; None if they are cut off instead."""
        if self._own is None and self._total + expected > UNTRACKED * self._patience:
            self._own = np.zeros(len(self.cut))
        if self._own is not None and self._is_late(rows(), expected):
            self._refuse(node, rows())
            return None
        try:
            branch = ground()
        except Stopped:
            self._budget.check()  # It goes on only in a batch that answers for a stopped run.
            self._refuse(node, rows())
            return None
        size = self.size_of(branch)
        if self._own is not None:
            self._own[rows()] += size
        return branch

    def _refuse(self, node: Node, rows: Rows) -> None:
        self.refused.add(node)
        self.cut[rows] = True
        if self._own is not None:
            self._own[rows] = math.inf

    def _is_late(self, rows: Rows, expected: float) -> bool:
        assert self._own is not None
        own = self._own[rows].min() + expected
        # Where each particle goes its own way, the batch's work counts too.
        work = math.sqrt(own * (self._total + expected))
        if work <= self._patience:
            return False
        if own == math.inf:
            return True
        inside, before = (max(int((self._own > x).sum()), len(rows)) for x in (own, own / 2))
        if 2 * inside < before:  # They thin out faster than the work grows, so will end.
            return False
        odds = inside / (self._living - inside + 1)  # Vast in a counted loop, which all are inside.
        return bool(work > self._patience * (1 + CROWD * odds))

    def size_of(self, branch: Node) -> int:
        """Of what it adds to the model and to the branches before it."""
        if branch not in self._sizes:
            size, stack, counted, ground = 0, [branch], self._counted, self._ground
            while stack:
                if (node := stack.pop()) not in counted and node not in ground:
                    counted.add(node)
                    size += 1 + len(node.args) // ARGUMENTS
                    stack += node.args
            self._sizes[branch] = size
            self._total += size
        return self._sizes[branch]

    def has_peak(self, reading: Node, traits: Traits) -> bool:
        """Whether `peak` holds however long a loop runs: it may only shift the laws, or pick one.

        Otherwise a longer run could meet a narrower law, or a point mass.
        """
        if type(reading) is not Equal or type(reading.args[1]) is not Const:
            return False
        stack = [reading.args[0]]
        while stack:
            if type(node := stack.pop()) in (Cases, Select):
                stack += branches_of(node)
            elif type(node) is Var and node in self.peaked:
                names = zip(node.family.parameters, node.args, strict=False)
                shifts = [x for name, x in names if name in ("mean", "location")]
                free = shifts if isinstance(node.family, Symmetric) else []
                if sum(traits[x].lazy for x in node.args) > sum(traits[x].lazy for x in free):
                    return False
            elif type(node) is not Const or node.value is not NULL:
                return False
        return True

    def undecided(self, root: Node, expansions: Mapping[Node, Iterable[Node]]) -> Column:
        """For each particle, whether its weight or its value of `root` is unknown."""
        return self.unweighed if self.refused.isdisjoint(reached([root], expansions)) else self.cut

    def select(self, parents: np.ndarray) -> None:
        self.cut, self.unweighed = self.cut.take(parents), self.unweighed.take(parents)
