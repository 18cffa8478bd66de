"""Compiles circuits to BDDs, racing variable orders under growing caps on the number of nodes."""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, INPUT, Circuit
from hplp_solver.discrete.managers import Full, Manager, NativeManager, SmallManager, Table

Cubes = dict[int, list[tuple[int, bool]]]  # An input gate as a conjunction of levels and signs.

FIRST_CAPACITY = 1 << 15
GROWTH = 4


class Attempt:
    """The compilation of `roots` with the variables in one order."""

    def __init__(
        self, circuit: Circuit, roots: Sequence[int], order: list[int], cubes: Cubes, levels: int
    ) -> None:
        self.circuit, self.roots = circuit, roots
        self.order, self.cubes, self.levels = order, cubes, levels
        self.progress = 0  # The operations that the last run completed.

    def run(self, manager: Manager) -> Table:
        circuit = self.circuit
        gates = circuit.cone(self.roots)
        readers = Counter(literal >> 1 for gate in gates for literal in circuit.args[gate])
        readers.update(root >> 1 for root in self.roots)
        values: dict[int, Any] = {}
        self.progress = 0
        for stage in circuit.stages(gates):
            manager.check()
            if isinstance(stage, list):
                self._iterate(manager, values, stage)
            elif circuit.kinds[stage] == INPUT:
                values[stage] = self._cube(manager, stage)
            else:
                values[stage] = self._gate(manager, values, stage)
            for gate in stage if isinstance(stage, list) else (stage,):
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
            self.progress += 1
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


def race(
    attempts: Iterator[Attempt], most_nodes: Callable[[], int], budget: Budget
) -> Iterator[tuple[Attempt, Table] | int]:
    """Yields each attempt that succeeds, and the cap after each round.

    It ends when no remaining attempt fits in `most_nodes()`.
    """
    first = next(attempts)
    steps = 2_000 if "oxidd" in sys.modules else 10_000
    try:
        yield first, first.run(SmallManager(first.levels, steps + 4 * first.levels, budget))
    except Full:
        attempts = chain([first], attempts)
    capacity = FIRST_CAPACITY + 8 * first.levels
    while True:
        capacity = min(capacity, limit := most_nodes())
        failed = []
        for attempt in attempts:
            try:
                yield attempt, NativeManager(attempt.levels, capacity, budget).run(attempt.run)
            except Full:
                failed.append(attempt)
        if not failed or capacity == limit:
            return
        yield capacity
        attempts = islice(sorted(failed, key=lambda attempt: -attempt.progress), None)
        capacity *= GROWTH
