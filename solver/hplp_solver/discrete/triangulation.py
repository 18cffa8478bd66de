"""Orders in which to eliminate variables, so that the tables on the way stay small."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import count
from random import Random
from typing import NamedTuple

from hplp_solver.budget import Budget

MOST_NEIGHBOURS = 40  # No table with more axes fits in memory.
JITTER = 0.35  # By this share, restarts vary each variable's score at random.
WORK_PER_SCORE = 3
SIZE, FILL, WEIGHTED_FILL = range(3)  # What a greedy order keeps small. The first is quickest.


class Ordering(NamedTuple):
    entries: float  # Of all its tables together.
    variables: list[int]


def orderings(
    sizes: Sequence[int],
    scopes: Sequence[Sequence[int]],
    most: float,
    budget: Budget,
    kept: Set[int] = frozenset(),
) -> Iterator[Ordering | None]:
    """Without end, an ordering with fewer entries than `most` and than the last, or else None.

    The variables in `kept` are not eliminated.
    """
    graph: dict[int, set[int]] = defaultdict(set)
    for scope in scopes:
        for v in scope:
            graph[v].update(scope)
    for v, near in graph.items():
        near.remove(v)
    start = _peel(graph, sizes, kept, budget)
    rng = Random(0)
    for attempt in count():
        copy = {v: set(near) for v, near in graph.items()}
        if attempt == 1:  # The order of definition suits chains and grids.
            found = _in_turn(copy, sizes, kept, most - start.entries, budget)
        else:
            jitter = JITTER * (attempt > 3)
            biases = {v: 1 + jitter * rng.random() for v in graph if v not in kept}
            kind = SIZE if attempt % 6 == 0 else (FILL, WEIGHTED_FILL)[attempt % 2]
            found = _greedy(copy, sizes, biases, kind, most - start.entries, budget)
        if found and (entries := start.entries + found.entries) < most:
            yield Ordering(most := entries, start.variables + found.variables)
        else:
            yield None


def _entries(sizes: Sequence[int], v: int, near: set[int]) -> float:
    if len(near) > MOST_NEIGHBOURS:
        return math.inf
    return sizes[v] * math.prod(map(sizes.__getitem__, near))


def _remove(graph: dict[int, set[int]], v: int) -> set[int]:
    near = graph.pop(v)
    for u in near:
        graph[u] |= near
        graph[u] -= {u, v}
    return near


def _peel(
    graph: dict[int, set[int]], sizes: Sequence[int], kept: Set[int], budget: Budget
) -> Ordering:
    """Removes the variables whose neighbours are all joined, which no best order regrets."""
    order, entries, stack = [], 0.0, sorted(graph, reverse=True)
    while stack:
        budget.check(2)
        near = graph.get(v := stack.pop())
        if near is None or v in kept or len(near) > MOST_NEIGHBOURS:
            continue
        if all(len(near - graph[u]) == 1 for u in near):
            order.append(v)
            entries += _entries(sizes, v, near)
            for u in graph.pop(v):
                graph[u].remove(v)
            stack += near
    return Ordering(entries, order)


def _in_turn(
    graph: dict[int, set[int]], sizes: Sequence[int], kept: Set[int], most: float, budget: Budget
) -> Ordering | None:
    order, entries = sorted(graph.keys() - kept), 0.0
    for v in order:
        budget.check(5)
        if (entries := entries + _entries(sizes, v, graph[v])) >= most:
            return None
        _remove(graph, v)
    return Ordering(entries, order)


def _greedy(
    graph: dict[int, set[int]],
    sizes: Sequence[int],
    biases: dict[int, float],
    kind: int,
    most: float,
    budget: Budget,
) -> Ordering | None:
    """Takes the variable that adds the fewest edges, the lightest edges, or the smallest table."""
    size = sizes.__getitem__

    def score(v: int) -> tuple[float, float]:
        near = graph[v]
        if (entries := _entries(sizes, v, near)) >= most:
            return math.inf, entries
        if kind == FILL:
            cost = sum([len(near - graph[u]) for u in near]) - len(near)
        elif kind == WEIGHTED_FILL:
            cost = sum([size(u) * (sum(map(size, near - graph[u])) - size(u)) for u in near])
        else:
            cost = int(entries)
        return cost * biases[v], entries * biases[v]

    scores = {v: score(v) for v in biases}
    heap = sorted((cost, v) for v, cost in scores.items())
    order, total = [], 0.0
    while heap:
        cost, v = heapq.heappop(heap)
        if scores.get(v) != cost:
            continue
        if (total := total + _entries(sizes, v, graph[v])) >= most:
            return None
        del scores[v]
        order.append(v)
        changed = set(near := graph[v])
        if kind != SIZE and cost[0]:  # A new edge also helps the common neighbours of its ends.
            changed.update(*(graph[a] & graph[b] for a in near for b in near - graph[a] if a < b))
        _remove(graph, v)
        budget.check(WORK_PER_SCORE * len(changed) * (1 if kind == SIZE else 2))
        for u in filter(scores.__contains__, changed):
            scores[u] = score(u)
            heapq.heappush(heap, (scores[u], u))
    return Ordering(total, order)
