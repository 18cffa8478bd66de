"""All minimal cut sets as one ZBDD a module, which is counted and ranked without being listed."""

from __future__ import annotations

import heapq
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Protocol, TypeVar

from hplp_solver.budget import Budget
from hplp_solver.risk.minimal import MinimalSets
from hplp_solver.risk.trees import ModuleDiagram

T = TypeVar("T")
Chain = tuple[int, "Chain"] | None  # A list that shares its tail.

IMPOSSIBLE_COST = 1e6  # For a probability of 0. It must stay below that of having no set.


def costs_of(chances: Sequence[float]) -> list[float]:
    return [-math.log(chance) if chance else IMPOSSIBLE_COST for chance in chances]


class SetFamily(Protocol):
    def heaviest(self, weights: Sequence[float]) -> float: ...
    def likeliest(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]: ...


class CutSetFamily:
    """Node 0 has no set, and node 1 the empty one. A variable from `events` on is a module."""

    def __init__(self, diagrams: Sequence[ModuleDiagram], events: int, budget: Budget) -> None:
        self._events, self._budget = events, budget
        self._nodes = [(0, 0, 0)] * 2  # Variable, with it and without it; children first.
        self._roots: list[int] = []
        for diagram, monotone in diagrams:
            sets, number = MinimalSets(diagram, monotone, budget), {0: 0, 1: 1}
            for node, (level, high, low) in sets.reachable():
                number[node] = len(self._nodes)
                self._nodes.append((diagram.variables[level], number[high], number[low]))
            self._roots.append(number[sets.root])

    def _fold(
        self,
        weights: Sequence[T],
        ends: tuple[T, T],
        either: Callable[[T, T], T],
        both: Callable[[T, T], T],
    ) -> list[T]:
        """Evaluates every node in a semiring, given the weight of each event."""
        self._budget.check()
        values, events, roots = list(ends), self._events, self._roots
        for variable, high, low in self._nodes[2:]:
            own = weights[variable] if variable < events else values[roots[variable - events]]
            values.append(either(both(own, values[high]), values[low]))
        return values

    def count(self) -> int:
        return self._fold([1] * self._events, (0, 1), operator.add, operator.mul)[self._roots[-1]]

    def heaviest(self, weights: Sequence[float]) -> float:
        """The largest total weight of any set."""
        return self._fold(weights, (-math.inf, 0), max, operator.add)[self._roots[-1]]

    def likeliest(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]:
        """Each set with the product of its events' chances, by a best-first search."""
        costs = costs_of(chances)
        best = self._fold(costs, (math.inf, 0.0), min, operator.add)
        costs += [best[root] for root in self._roots]
        ticket = count(0, -1)
        root = self._roots[-1]
        # The cost of the best set that takes `chosen`, and one set from each pending node.
        heap: list[tuple[float, int, Chain, Chain]] = [(best[root], 0, (root, None), None)]
        while heap and best[root] < math.inf:
            self._budget.check()
            cost, _, pending, chosen = heapq.heappop(heap)
            while pending:
                node, pending = pending
                if node == 1:
                    continue
                variable, high, low = self._nodes[node]
                taken: tuple[float, Chain, Chain]
                if variable < self._events:
                    taken = costs[variable] + best[high], (high, pending), (variable, chosen)
                else:
                    inner = self._roots[variable - self._events]
                    taken = costs[variable] + best[high], (inner, (high, pending)), chosen
                left = best[low], (low, pending), chosen
                near, far = (taken, left) if taken[0] <= left[0] else (left, taken)
                if far[0] < math.inf:
                    heapq.heappush(heap, (cost + far[0] - near[0], next(ticket), far[1], far[2]))
                _, pending, chosen = near
            members = []
            while chosen:
                members.append(chosen[0])
                chosen = chosen[1]
            yield math.exp(-cost), sorted(members)
