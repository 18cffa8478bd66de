"""Builds the BDDs of a circuit's roots. Run as a script, it does so with OxiDD for a `Worker`.

It imports only the standard library, so that the script starts quickly.
"""

from __future__ import annotations

import marshal
import operator
import os
import queue
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

STACK_BYTES_PER_LEVEL = 600
POLL_SECONDS = 0.02
STEP = 1e-9  # The progress of one operation within a gate.
CROWDED = 0.9  # Of the room. OxiDD's own thread starts to collect garbage at 0.95.
MOST_COLLECTIONS = 12  # With more, the next larger room would have been quicker.


class BddJob(NamedTuple):
    """Gates are numbered and negated as in a `Circuit`."""

    stages: list[int | list[int]]  # A gate, or the gates of a cycle.
    gates: dict[int, tuple[bool, tuple[int, ...]]]  # Whether it is a conjunction, and of what.
    cubes: dict[int, list[tuple[int, bool]]]  # An input as a conjunction of levels with signs.
    roots: list[int]
    levels: int


class Manager(Protocol):
    false: Any
    true: Any

    def variable(self, level: int) -> Any: ...
    def negate(self, f: Any, /) -> Any: ...
    def conjoin(self, f: Any, g: Any) -> Any: ...
    def disjoin(self, f: Any, g: Any) -> Any: ...
    def top(self, f: Any) -> int:
        """The level of the first variable; constants are below every variable."""


class BddCompiler:
    def __init__(self, job: BddJob, manager: Manager) -> None:
        self._job, self._manager = job, manager
        self._values: dict[int, Any] = {}
        self.progress = 0.0  # The share of the gates that are done, and a little for each step.

    def run(self) -> list[Any]:
        job, values = self._job, self._values
        readers = Counter(a >> 1 for _, args in job.gates.values() for a in args)
        readers.update(root >> 1 for root in job.roots)
        for stage in job.stages:
            if isinstance(stage, list):
                self._iterate(stage)
            else:
                values[stage] = self._cube(stage) if stage in job.cubes else self._gate(stage)
            for gate in stage if isinstance(stage, list) else (stage,):
                self.progress += 1 / len(job.gates)
                for a in job.gates[gate][1]:
                    readers[a >> 1] -= 1
                    if not readers[a >> 1]:
                        del values[a >> 1]  # Lets the manager reuse its nodes.
        return self._read(job.roots)

    def _read(self, literals: Iterable[int]) -> list[Any]:
        negate, values = self._manager.negate, self._values
        return [negate(values[a >> 1]) if a & 1 else values[a >> 1] for a in literals]

    def _cube(self, gate: int) -> Any:
        manager = self._manager
        cube = manager.true
        for level, sign in reversed(self._job.cubes[gate]):
            bit = manager.variable(level)
            cube = manager.conjoin(bit if sign else manager.negate(bit), cube)
        return cube

    def _gate(self, gate: int) -> Any:
        manager = self._manager
        conjunction, args = self._job.gates[gate]
        parts = self._read(args)
        if len(parts) > 2:  # From the bottom up, each step adds nodes above the others.
            parts.sort(key=manager.top, reverse=True)
        connect = manager.conjoin if conjunction else manager.disjoin
        result = parts[0] if parts else manager.false
        for part in parts[1:]:
            result = connect(result, part)
            self.progress += STEP
        return result

    def _iterate(self, cycle: list[int]) -> None:
        """Raises the gates of a cycle from false until none changes."""
        self._values.update(dict.fromkeys(cycle, self._manager.false))

        def update(gate: int) -> bool:
            before, self._values[gate] = self._values[gate], self._gate(gate)
            return before != self._values[gate]

        settle({gate: self._job.gates[gate][1] for gate in cycle}, update)


def settle(cycle: dict[int, tuple[int, ...]], update: Callable[[int], bool]) -> None:
    """Updates each gate, and again whenever `update` reports a change in one of its arguments."""
    users: dict[int, list[int]] = {gate: [] for gate in cycle}
    for gate, args in cycle.items():
        for a in args:
            users.get(a >> 1, []).append(gate)
    pending, waiting = deque(cycle), set(cycle)
    while pending:
        gate = pending.popleft()
        waiting.remove(gate)
        for user in users[gate] if update(gate) else ():
            if user not in waiting:
                waiting.add(user)
                pending.append(user)


class NativeManager:
    """OxiDD, with room for `capacity` nodes. It raises a MemoryError where that is too little."""

    negate = staticmethod(operator.invert)

    def __init__(self, levels: int, capacity: int, cache: int) -> None:
        from oxidd.bcdd import BCDDManager

        self._levels, self._capacity = levels, capacity
        self._collections_left = MOST_COLLECTIONS
        self.live = self._collections = 0  # The nodes in use after the latest collection.
        self.store = BCDDManager(capacity, cache, 1)
        self.store.add_vars(levels)
        self.false, self.true = self.store.false(), self.store.true()

    def variable(self, level: int) -> Any:
        return self._apply(self.store.var, level)

    def top(self, f: Any) -> int:
        level = f.node_level()
        return self._levels if level is None else level

    def conjoin(self, f: Any, g: Any) -> Any:
        return self._apply(operator.and_, f, g)

    def disjoin(self, f: Any, g: Any) -> Any:
        return self._apply(operator.or_, f, g)

    def _apply(self, operation: Callable[..., Any], *operands: Any) -> Any:
        """It comes to the same whether or not OxiDD's thread collects in time to make room."""
        store = self.store
        try:
            result = operation(*operands)
            crowded = store.approx_num_inner_nodes() > CROWDED * self._capacity
            if not crowded and store.gc_count() == self._collections:
                return result
        except MemoryError:
            self._collect()
            result = operation(*operands)
        self._collect()
        self._collections_left -= 1
        if self._collections_left < 0:
            raise MemoryError
        return result

    def _collect(self) -> None:
        # `gc` does nothing while OxiDD's own thread collects. Adding variables waits for that.
        self.store.add_vars(0)
        self.store.gc()
        self.live, self._collections = self.store.num_inner_nodes(), self.store.gc_count()


def _attempt(
    job: BddJob, capacity: int, cache: int, seconds: float, path: str
) -> tuple[str, float]:
    """How it ended, and its progress: "done", "full", "failed", or "slow" in one operation."""
    # Operations recurse once for each level. OxiDD's own thread would reserve a gigabyte.
    stack_bytes = (8 + (job.levels * STACK_BYTES_PER_LEVEL >> 20)) << 20
    os.environ["OXIDD_STACK_SIZE"] = str(stack_bytes)
    manager = NativeManager(job.levels, capacity, cache)
    compiler = BddCompiler(job, manager)
    outcome = "failed"

    def work() -> None:
        nonlocal outcome, seconds
        try:
            roots, seconds = compiler.run(), float("inf")
            manager.store.export_dddmp(path, roots, ascii=True)
            outcome = "done"
        except MemoryError:
            outcome = "full"

    threading.stack_size(stack_bytes)
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    progress, since = -1.0, 0.0
    while thread.is_alive():
        if compiler.progress != progress:
            progress, since = compiler.progress, time.process_time()
        elif time.process_time() - since > seconds:
            return "slow", progress
        thread.join(POLL_SECONDS)
    # Of two orders that fail at the same step, the one with the smaller BDDs is ahead.
    return outcome, compiler.progress - STEP * min(manager.live / capacity, 1) / 2


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    sys.path[:] = marshal.load(sys.stdin.buffer)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(marshal.loads(marshal.load(sys.stdin.buffer)))
        finally:
            os._exit(0)  # The parent is gone, however that came about.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        job, *limits = requests.get()
        print(*_attempt(BddJob(*job), *limits), flush=True)


if __name__ == "__main__":
    try:
        _serve()
    except BaseException as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)
