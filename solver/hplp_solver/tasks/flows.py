"""Bounds a weighted sum of a BDD's roots while its decisions are fixed from the top down.

What is fixed leaves a flow into each edge below. The bound is that flow times the most that the
edge can still give, so a step costs only the layers down to the next decision.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from hplp_solver.budget import Budget
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.tasks.buckets import ENTRIES_PER_WORK
from hplp_solver.tasks.masses import Compiled

MOST_ENTRIES = 1 << 21
UNDERFLOW = 1e-280  # Covers all that a flow of 1 can lose to it.


class Flow:
    """`weights` are by root, and not negative. `order` has the BDD's decisions in their order."""

    def __init__(
        self, masses: Compiled, weights: Mapping[int, float], order: Sequence[int], budget: Budget
    ) -> None:
        diagram, self._budget = masses.diagram, budget
        chances = [masses.weights[layer.variable] for layer in diagram.layers]
        best = diagram.sums(chances, masses.columns.keys(), budget)[:, 0].astype(float)
        self.slack = 2 * (masses.error + roundoff(1.0, 2 * diagram.size + 4 * len(chances)))
        self._lost = UNDERFLOW * sum(weights.values())
        cut, places = np.unique([diagram.roots[root] for root in weights], return_inverse=True)
        self.start = np.bincount(places, list(weights.values()))
        # For each decision: a matrix for each value, and those of the chances down to the next.
        self._steps: dict[int, tuple[list[csr_array], list[csr_array]]] = {}
        self._best, column, most = {-1: best[cut]}, -1, 1
        for (variable, edges, children), own in zip(diagram.layers, chances, strict=True):
            budget.check(200 + len(cut) // 5)
            tested = cut >= edges.start
            targets = np.tile(cut, (len(children), 1))
            targets[:, tested] = children[:, cut[tested] - edges.start]
            below, rows = np.unique(targets, return_inverse=True)
            rows, old = rows.reshape(targets.shape), np.arange(len(cut))
            shape = len(below), len(cut)
            if variable in masses.columns:
                moves = [csr_array((np.ones(len(cut)), (row, old)), shape) for row in rows]
                self._steps[column := masses.columns[variable]] = moves, []
            else:
                shares = np.broadcast_to(own.astype(float), rows.shape).ravel()
                move = csr_array((shares, (rows.ravel(), np.tile(old, len(rows)))), shape)
                if column < 0:
                    self.start = move @ self.start
                else:
                    self._steps[column][1].append(move)
            cut, self._best[column], most = below, best[below], max(most, len(below))
        # The most cases whose flows can be extended at once.
        self.widest = MOST_ENTRIES // most
        self._above, column = {}, -1  # The last decision of the BDD before each other one.
        for v in order:
            self._above[v], column = column, v if v in self._steps else column

    def extend(self, column: int, size: int, flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bounds by case and value, and the flows that go with them."""
        if column not in self._steps:  # It has no bearing on the roots.
            after = np.repeat(flows[:, None], size, axis=1)
            return self._bounds(after, self._above[column]), after
        moves, chances = self._steps[column]
        found = np.hstack([move @ flows.T for move in moves])
        for chance in chances:
            self._budget.check(20 + found.size // ENTRIES_PER_WORK)
            found = chance @ found
        after = found.reshape(len(found), size, len(flows)).T
        return self._bounds(after, column), after

    def _bounds(self, flows: np.ndarray, column: int) -> np.ndarray:
        return flows @ self._best[column] * (1 + self.slack) + self._lost
