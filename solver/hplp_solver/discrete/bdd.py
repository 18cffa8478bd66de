"""Compiles circuits to BDDs, racing variable orders under growing caps on the number of nodes."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, INPUT, Circuit
from hplp_solver.discrete.managers import (
    BYTES_PER_NODE,
    Full,
    Manager,
    NativeManager,
    SmallManager,
    Table,
)
from hplp_solver.discrete.orders import Order, Orders

Cubes = dict[int, list[tuple[int, bool]]]  # An input gate as a conjunction of levels and signs.

FIRST_CAPACITY = 1 << 15
LARGEST_CAPACITY = 1 << 29
GROWTH = 4
FAVOURITES = 10  # In the first round; later ones have fewer.


class Attempt:
    """The compilation of `roots` with the variables in one order."""

    def __init__(self, circuit: Circuit, roots: Sequence[int], cubes: Cubes, levels: int) -> None:
        self.circuit, self.roots, self.cubes, self.levels = circuit, roots, cubes, levels
        self.progress = 0.0  # The share of the gates that are done, and a little for each step.

    def run(self, manager: Manager) -> Table:
        circuit = self.circuit
        gates = circuit.cone(self.roots)
        readers = Counter(literal >> 1 for gate in gates for literal in circuit.args[gate])
        readers.update(root >> 1 for root in self.roots)
        values: dict[int, Any] = {}
        for stage in circuit.stages(gates):
            manager.check()
            if isinstance(stage, list):
                self._iterate(manager, values, stage)
            elif circuit.kinds[stage] == INPUT:
                values[stage] = self._cube(manager, stage)
            else:
                values[stage] = self._gate(manager, values, stage)
            for gate in stage if isinstance(stage, list) else (stage,):
                self.progress += 1 / len(gates)
                for literal in circuit.args[gate]:
                    readers[literal >> 1] -= 1
                    if not readers[literal >> 1]:
                        del values[literal >> 1]  # Lets the manager reuse its nodes.
        return manager.export(_read(manager, values, self.roots))

    def _cube(self, manager: Manager, gate: int) -> Any:
        cube = manager.true
        for level, sign in reversed(self.cubes[gate]):
            bit = manager.variable(level)
            cube = manager.conjoin(bit if sign else manager.negate(bit), cube)
        return cube

    def _gate(self, manager: Manager, values: dict[int, Any], gate: int) -> Any:
        parts = _read(manager, values, self.circuit.args[gate])
        if len(parts) > 2:  # From the bottom up, each step adds nodes above the others.
            parts.sort(key=manager.top, reverse=True)
        connect = manager.conjoin if self.circuit.kinds[gate] == AND else manager.disjoin
        result = parts[0] if parts else manager.false
        for part in parts[1:]:
            result = connect(result, part)
            self.progress += 1e-9
        return result

    def _iterate(self, manager: Manager, values: dict[int, Any], cycle: list[int]) -> None:
        """Raises the gates of a cycle from false until none changes."""
        users = self.circuit.users(cycle)
        values.update(dict.fromkeys(cycle, manager.false))
        queue, waiting = deque(cycle), set(cycle)
        while queue:
            manager.check()
            gate = queue.popleft()
            waiting.remove(gate)
            value = self._gate(manager, values, gate)
            if value != values[gate]:
                values[gate] = value
                stale = [user for user in users[gate] if user not in waiting]
                queue.extend(stale)
                waiting.update(stale)


def _read(manager: Manager, values: dict[int, Any], literals: Iterable[int]) -> list[Any]:
    return [manager.negate(values[a >> 1]) if a & 1 else values[a >> 1] for a in literals]


class Race:
    """Tries the orders that look best, beside the one that has got furthest."""

    def __init__(self, orders: Orders, attempt: Callable[[Order], Attempt], budget: Budget) -> None:
        self._orders, self._attempt, self._budget = orders, attempt, budget
        self._progress: dict[Order, float] = {}
        self._finished: set[Order] = set()

    @property
    def progress(self) -> float:
        """The largest share of the work that an attempt has completed."""
        return max(self._progress.values(), default=0.0)

    def small(self) -> Iterator[tuple[Order, Table]]:
        """Yields the first order's result if it is tiny."""
        order = self._orders.first
        attempt = self._attempt(order)
        steps = (2_000 if "oxidd" in sys.modules else 10_000) + 4 * attempt.levels
        with suppress(Full):
            table = attempt.run(SmallManager(attempt.levels, steps, self._budget))
            self._finished.add(order)
            yield order, table

    def round(self, capacity: int) -> Iterator[tuple[Order, Table]]:
        """Yields the result of each attempt that needs at most `capacity` nodes at a time."""
        ranked = [order for order in self._orders.ranked(capacity) if order not in self._finished]
        favourites = max(FAVOURITES * FIRST_CAPACITY // max(capacity, FIRST_CAPACITY), 2)
        furthest = sorted(ranked, key=lambda order: -self._progress.get(order, 0))[:1]
        for order in dict.fromkeys([*ranked[:1], *furthest, *ranked[:favourites]]):
            attempt = self._attempt(order)
            manager = NativeManager(attempt.levels, capacity + 8 * attempt.levels, self._budget)
            try:
                table = manager.run(attempt.run)
            except Full:
                self._progress[order] = attempt.progress
            else:
                self._finished.add(order)
                yield order, table
            finally:
                del manager  # Before the next takes its memory.


def capacities(most_nodes: float, budget: Budget) -> Iterator[int]:
    """Growing caps on the number of nodes, up to what memory allows."""
    capacity = FIRST_CAPACITY
    while True:
        room = max(budget.megabytes_left(), 0) * 2**20 / BYTES_PER_NODE
        most = int(min(most_nodes, room, LARGEST_CAPACITY))
        if capacity >= most:
            if most > capacity * 1.5 / GROWTH or capacity == FIRST_CAPACITY:
                yield max(most, 1024)
            return
        yield capacity
        capacity *= GROWTH
