"""Compiles circuits to BDDs, racing variable orders under growing caps on the number of nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, Circuit
from hplp_solver.discrete.compiler import BddCompiler, BddJob
from hplp_solver.discrete.junction import megabytes_allowed
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.small import BddTable, Full, SmallManager
from hplp_solver.discrete.worker import BYTES_PER_NODE, IDLE_MEGABYTES, Worker

Cube = Sequence[tuple[int, bool]]  # A conjunction of a variable's own levels, with signs.

SMALLEST_CAPACITY = 1 << 12
FIRST_CAPACITY = 1 << 18  # OxiDD fills it in about the time that it takes to start.
LARGEST_CAPACITY = 1 << 29
GROWTH = 6
WIDE_FIELD = 1 << 21  # Past this capacity, fewer heuristics stay in the race.
HOPELESS = 0.3  # With less of the work done, a round tries only the leader.
MOST_HOPELESS = 6
LAGGING, NEAR_THE_END = 3, 0.03  # An order drops out with this many times the leader's rest to do.
WALKS = ("fewest", "deep", "fullest")  # They suit fault trees, however large their estimates.
STEPS_TO_START, STEPS_TO_CALL = 12_000, 2_000  # What OxiDD's overhead buys in Python.


class Race:
    """Tries an order from every heuristic, and then goes on with those that got furthest."""

    def __init__(
        self,
        circuit: Circuit,
        roots: Sequence[int],
        width: Callable[[int], int],
        cube: Callable[[int, int], Cube],
        worker: Worker,
        orders: Orders | None = None,
    ) -> None:
        """A variable takes `width` levels, in which `cube(variable, value)` spells each input."""
        orders = orders or Orders(circuit, roots, worker.budget)
        gates = circuit.cone(roots)
        definitions = {gate: (circuit.kinds[gate] == AND, circuit.args[gate]) for gate in gates}
        stages = circuit.stages(gates)
        inputs = [(g, at[0], cube(*at)) for g in gates if (at := circuit.inputs.get(g))]

        def job(order: Order) -> BddJob:
            starts = [0, *accumulate(map(width, order))]
            first = dict(zip(order, starts, strict=False))
            cubes = {g: [(first[v] + level, sign) for level, sign in own] for g, v, own in inputs}
            return BddJob(stages, definitions, cubes, list(roots), starts[-1])

        self._job, self._orders, self._worker = job, orders, worker
        self._gates, self._tried_quick = len(gates), False
        self._progress: dict[str, float] = {}
        self._finished: set[Order] = set()

    @property
    def progress(self) -> float:
        """The largest share of the work that an attempt has completed."""
        return max(self._progress.values(), default=0.0)

    def quick(self) -> Iterator[tuple[Order, BddTable]]:
        """Yields what one short try in Python gives, the first time that it is asked."""
        if not self._tried_quick:
            self._tried_quick = True
            yield from self._in_python(self._orders.first, STEPS_TO_CALL)

    def small(self) -> Iterator[tuple[Order, BddTable]]:
        """Yields what comes without OxiDD. Until that has started, Python gets longer tries."""
        yield from self.quick()
        if self._worker.running or self._finished:
            return
        found = list(self._in_python(self._orders.deep, STEPS_TO_START))
        # Ranking orders costs more than it can save on a BDD no larger than its circuit.
        if not any(len(table.levels) <= self._gates for _, table in found):
            likeliest = next(iter(self._orders.ranked(FIRST_CAPACITY).values()))
            if likeliest != self._orders.deep:
                found += self._in_python(likeliest, STEPS_TO_START)
        yield from sorted(found, key=lambda result: len(result[1].levels))

    def _in_python(self, order: Order, steps: int) -> Iterator[tuple[Order, BddTable]]:
        job = self._job(order)
        manager = SmallManager(job.levels, steps + 4 * len(job.gates), self._worker.budget)
        with suppress(Full):
            table = manager.export(BddCompiler(job, manager).run())
            self._finished.add(order)
            yield order, table

    def round(self, capacity: int) -> Iterator[tuple[Order, BddTable]]:
        """Yields the result of each attempt that needs at most `capacity` nodes at a time."""
        ranked = self._orders.ranked(capacity)
        names = [name for name, order in ranked.items() if order not in self._finished]
        if self._progress:  # Estimates compare one heuristic's orders better than two heuristics.
            leaders = 1 if self.progress < HOPELESS else 3 if capacity <= WIDE_FIELD else 2
            furthest = sorted(names, key=lambda name: -self._progress.get(name, 0))[:leaders]
            names = list(filter(self._keeps_up, furthest))
        else:
            names = list(dict.fromkeys(names[:1] + [n for n in WALKS if n in names] + names))
        for name in names:
            order = ranked[name]
            job = self._job(order)
            outcome = self._worker.compile(job, capacity + 8 * job.levels)
            if isinstance(outcome, BddTable):
                self._finished.add(order)
                yield order, outcome
            else:
                self._progress[name] = outcome
                if name not in names[: len(WALKS)] and self._is_decided():
                    return

    def results(self, limit: float) -> Iterator[tuple[Order, BddTable]]:
        """Yields the result of each attempt that fits, from the least room up."""
        yield from self.small()
        for capacity in capacities(limit, self._worker.budget):
            yield from self.round(capacity)

    def _keeps_up(self, name: str) -> bool:
        rest = 1 - self._progress.get(name, 1)
        return rest <= LAGGING * (1 - self.progress) + NEAR_THE_END

    def _is_decided(self) -> bool:
        """Whether more orders are a waste, as one is far ahead or many have got nowhere."""
        if self.progress < HOPELESS:
            return len(self._progress) >= MOST_HOPELESS
        return sum(map(self._keeps_up, self._progress)) == 1


def most_nodes(budget: Budget) -> float:
    return megabytes_allowed(budget) * 2**20 / BYTES_PER_NODE


def capacities(limit: float, budget: Budget) -> Iterator[int]:
    """Growing caps on the number of nodes, up to what memory allows."""
    capacity = FIRST_CAPACITY
    while True:
        room = max(budget.megabytes_left() - IDLE_MEGABYTES, 0) * 2**20 / BYTES_PER_NODE
        most = int(min(limit, room, LARGEST_CAPACITY))
        if capacity >= most:
            if most > capacity * 1.5 / GROWTH or capacity == FIRST_CAPACITY:
                yield max(most, SMALLEST_CAPACITY)
            return
        yield capacity
        capacity *= GROWTH
