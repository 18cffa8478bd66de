"""All minimal cut sets as one ZBDD a module, which is counted and ranked without being listed."""

from __future__ import annotations

import heapq
import marshal
import math
import operator
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, Protocol, TypeVar

from hplp_solver.budget import Budget, Stopped
from hplp_solver.risk import minimal
from hplp_solver.risk.trees import ModuleDiagram, most_nodes

T = TypeVar("T")
Chain = tuple[int, "Chain"] | None  # A list that shares its tail.

POLL_SECONDS = 0.05
SMALLEST_CAPACITY, LARGEST_CAPACITY = 1 << 12, 1 << 29
IMPOSSIBLE_COST = 1e6  # For a probability of 0. It must stay below that of having no set.


def costs_of(chances: Sequence[float]) -> list[float]:
    return [-math.log(chance) if chance else IMPOSSIBLE_COST for chance in chances]


class Family(Protocol):
    def heaviest(self, weights: Sequence[float]) -> float: ...
    def likeliest(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]: ...


class CutSetFamily:
    """Node 0 has no set, and node 1 the empty one. A variable from `events` on is a module."""

    def __init__(self, diagrams: Sequence[ModuleDiagram], events: int, budget: Budget) -> None:
        self._events, self._budget = events, budget
        self._nodes = [(0, 0, 0)] * 2  # Variable, with it and without it; children first.
        self._roots: list[int] = []
        for diagram, (nodes, root) in zip(diagrams, _in_child(diagrams, budget), strict=True):
            number = [0, 1, *range(len(self._nodes), len(self._nodes) + len(nodes))]
            self._nodes += [(diagram.variables[v], number[hi], number[lo]) for v, hi, lo in nodes]
            self._roots.append(number[root])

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


def _in_child(diagrams: Sequence[ModuleDiagram], budget: Budget) -> Any:
    jobs = [
        (list(zip(*(part[2:].tolist() for part in d[1:4]), strict=True)), d.root, d.monotone)
        for d in diagrams
    ]
    levels = max(len(diagram.variables) for diagram in diagrams)
    capacity = int(min(max(most_nodes(budget), SMALLEST_CAPACITY), LARGEST_CAPACITY))
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as reply:
        request.write(marshal.dumps((list(map(str, sys.path)), jobs, levels, capacity)))
        request.seek(0)
        command = [sys.executable, "-P", minimal.__file__]
        with subprocess.Popen(command, stdin=request, stdout=reply, stderr=reply) as child:
            try:
                while child.returncode is None:
                    budget.check()
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(POLL_SECONDS)
            finally:
                child.kill()
        reply.seek(0)
        if child.returncode == 1:
            raise RuntimeError(f"OxiDD failed: {reply.read().decode(errors='replace')}")
        if child.returncode:  # It was full, or the system killed it for its size.
            raise Stopped("memory")
        return marshal.loads(reply.read())
