"""Removes linear cycles, such as those of reachability, by Gaussian elimination over and/or."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Container

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, FALSE, OR, TRUE, Circuit

CONSTANT = -1  # The column of the terms without an unknown.
MOST_PRODUCTS = 20_000  # Beyond four for each gate of the cycle.


def unwind(
    old: Circuit,
    cycle: list[int],
    outputs: Container[int],
    new: Circuit,
    read: Callable[[int], int],
    budget: Budget,
) -> list[int] | None:
    """Acyclic literals for the cycle's gates, or None if it is not linear or too dense.

    Each gate is an unknown: x[i] = rows[i][CONSTANT] or any(rows[i][j] and x[j]). `read` gives
    the new literal for an argument from outside, and `outputs` are the gates that are used there.
    """
    members = set(cycle)
    rows: dict[int, dict[int, int]] = {}
    for gate in cycle:
        inner = [a >> 1 for a in old.args[gate] if a >> 1 in members]
        outer = new.gate(
            old.kinds[gate], [read(a) for a in old.args[gate] if a >> 1 not in members]
        )
        if old.kinds[gate] == OR:
            row = {CONSTANT: outer} | dict.fromkeys(inner if outer != TRUE else (), TRUE)
        elif len(inner) > 1:
            return None
        else:
            row = {inner[0] if inner else CONSTANT: outer}
        rows[gate] = {j: factor for j, factor in row.items() if factor != FALSE and j != gate}
    pivots = _pivots(rows, outputs, budget)
    if pivots is None:
        return None

    sums = {i: defaultdict(list, {j: [a] for j, a in row.items()}) for i, row in rows.items()}
    for pivot, readers in pivots:
        budget.check()
        row = rows[pivot] = {j: new.gate(OR, terms) for j, terms in sums.pop(pivot).items()}
        for reader in readers:
            factor = new.gate(OR, sums[reader].pop(pivot))
            for j, term in row.items():
                if j != reader:  # In the least solution, x = a or (b and x) is x = a.
                    sums[reader][j].append(new.gate(AND, (factor, term)))
    solution = {CONSTANT: TRUE}
    for pivot, _ in reversed(pivots):
        terms = [new.gate(AND, (factor, solution[j])) for j, factor in rows[pivot].items()]
        solution[pivot] = new.gate(OR, terms)
    return [solution[gate] for gate in cycle]


def _pivots(
    rows: dict[int, dict[int, int]], outputs: Container[int], budget: Budget
) -> list[tuple[int, list[int]]] | None:
    """Each unknown with the rows that then read it, least fill first and a lone output last."""
    reads = {i: set(row) for i, row in rows.items()}
    readers: dict[int, set[int]] = defaultdict(set)
    for i, row in rows.items():
        for j in row:
            readers[j].add(i)

    last = [i for i in rows if i in outputs]
    if len(last) > 1:  # Holding several back would tie each to all the others.
        last = []

    def rank(i: int) -> tuple[bool, int, int]:
        return i in last, len(reads[i]) * len(readers[i]), i

    heap = sorted(map(rank, rows))
    pivots = []
    allowed = MOST_PRODUCTS + 4 * len(rows)
    while heap:
        budget.check()
        _, products, pivot = entry = heapq.heappop(heap)
        if pivot not in reads or entry != rank(pivot):
            continue
        if (allowed := allowed - products) < 0:
            return None
        columns, users = reads.pop(pivot), readers.pop(pivot)
        pivots.append((pivot, sorted(users)))
        for i in users:
            reads[i] |= columns
            reads[i] -= {i, pivot}
        for j in columns - {CONSTANT}:
            readers[j] |= users
            readers[j] -= {j, pivot}
        for i in (users | columns) - {CONSTANT}:
            heapq.heappush(heap, rank(i))
    return pivots
