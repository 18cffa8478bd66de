"""Two stores of BDDs with complemented edges: ours for tiny jobs, and OxiDD's for the rest."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from hplp_solver.budget import Budget

T = TypeVar("T")

BYTES_PER_NODE = 110  # In OxiDD's store, unique table and cache, and in our copy of the result.
STACK_BYTES_PER_LEVEL = 600
POLL_SECONDS = 0.02
_STACK_SIZE_LOCK = threading.Lock()  # Python sets the stack size for the whole process.


class Full(Exception):  # noqa: N818 - a signal to try another order or more room
    """The manager has no room for another node."""


class Table(NamedTuple):
    """BDDs as arrays. An edge is twice a node's row, plus one if complemented.

    Row 0 is false; the other rows are sorted by level, deepest first.
    """

    levels: np.ndarray
    high: np.ndarray
    low: np.ndarray
    roots: list[int]


class Manager(Protocol):
    false: Any
    true: Any

    def variable(self, level: int) -> Any: ...
    def negate(self, f: Any, /) -> Any: ...
    def conjoin(self, f: Any, g: Any) -> Any: ...
    def disjoin(self, f: Any, g: Any) -> Any: ...
    def top(self, f: Any) -> int:
        """The level of the first variable; constants are below every variable."""

    def export(self, roots: Sequence[Any]) -> Table: ...
    def check(self) -> None:
        """Raises if the work is no longer wanted."""


class SmallManager:
    """Saves the import and the start of OxiDD, which take as long as thousands of steps here."""

    false, true = 0, 1

    def __init__(self, levels: int, steps: int, budget: Budget) -> None:
        self.check = budget.check
        self._steps = steps
        self._nodes = [(levels, 0, 0)]
        self._unique: dict[tuple[int, int, int], int] = {}
        self._products: dict[tuple[int, int], int] = {}

    def _node(self, level: int, high: int, low: int) -> int:
        if high == low:
            return low
        sign = low & 1
        key = level, high ^ sign, low ^ sign
        edge = self._unique.get(key)
        if edge is None:
            edge = self._unique[key] = 2 * len(self._nodes)
            self._nodes.append(key)
        return edge ^ sign

    def variable(self, level: int) -> int:
        return self._node(level, 1, 0)

    def negate(self, f: int) -> int:
        return f ^ 1

    def top(self, f: int) -> int:
        return self._nodes[f >> 1][0]

    def disjoin(self, f: int, g: int) -> int:
        return self.conjoin(f ^ 1, g ^ 1) ^ 1

    def conjoin(self, f: int, g: int) -> int:
        nodes, products = self._nodes, self._products
        results: list[int] = []
        work = [(f, g, -1)]  # With a level, both cofactors of the pair are among the results.
        while work:
            f, g, level = work.pop()
            if f > g:
                f, g = g, f
            if level >= 0:
                results[-1] = products[f, g] = self._node(level, results.pop(), results[-1])
            elif f == 1 or f == g:
                results.append(g)
            elif f == 0 or f == g ^ 1:
                results.append(0)
            elif (f, g) in products:
                results.append(products[f, g])
            elif len(products) > self._steps:
                raise Full
            else:
                f_level, f_high, f_low = nodes[f >> 1]
                g_level, g_high, g_low = nodes[g >> 1]
                level = min(f_level, g_level)
                f_high, f_low = (f_high ^ f & 1, f_low ^ f & 1) if f_level == level else (f, f)
                g_high, g_low = (g_high ^ g & 1, g_low ^ g & 1) if g_level == level else (g, g)
                work += (f, g, level), (f_high, g_high, -1), (f_low, g_low, -1)
        return results[0]

    def export(self, roots: Sequence[int]) -> Table:
        nodes = self._nodes
        live = {0, *(root >> 1 for root in roots)}
        for row in range(len(nodes) - 1, 0, -1):
            if row in live:
                live.update((nodes[row][1] >> 1, nodes[row][2] >> 1))
        kept = sorted(live, key=lambda row: -nodes[row][0])
        new = {row: 2 * i for i, row in enumerate(kept)}
        rows = [
            (level, new[high >> 1] | high & 1, new[low >> 1] | low & 1)
            for level, high, low in map(nodes.__getitem__, kept)
        ]
        levels, high, low = np.array(rows).T
        return Table(levels, high, low, [new[root >> 1] | root & 1 for root in roots])


class NativeManager:
    """OxiDD, with room for `capacity` nodes. Use it through `run`."""

    negate = staticmethod(operator.invert)

    def __init__(self, levels: int, capacity: int, budget: Budget) -> None:
        from oxidd.bcdd import BCDDManager
        from oxidd.util import DDMemoryError

        self._no_room = DDMemoryError
        self._levels, self._capacity, self._budget = levels, capacity, budget
        self._abandoned = False
        self._store = BCDDManager(capacity, max(capacity // 2, 1024), 1)
        self._store.add_vars(levels)
        self.false, self.true = self._store.false(), self._store.true()

    def run(self, job: Callable[[NativeManager], T]) -> T:
        """Does the job on a thread, since native calls recurse deeply and hear no signals."""
        from concurrent.futures import Future, wait

        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(job(self))
            except self._no_room:
                future.set_exception(Full())
            except BaseException as error:
                future.set_exception(error)

        with _STACK_SIZE_LOCK:
            usual = threading.stack_size((8 + (self._levels * STACK_BYTES_PER_LEVEL >> 20)) << 20)
            try:
                threading.Thread(target=work, daemon=True).start()
            finally:
                threading.stack_size(usual)
        try:
            while not wait([future], POLL_SECONDS).done:
                self._budget.check()
        finally:
            self._abandoned = not future.done()
        return future.result()

    def check(self) -> None:
        if self._abandoned:
            raise Full

    def variable(self, level: int) -> Any:
        return self._store.var(level)

    def top(self, f: Any) -> int:
        level = f.node_level()
        return self._levels if level is None else level

    def conjoin(self, f: Any, g: Any) -> Any:
        return self._apply(operator.and_, f, g)

    def disjoin(self, f: Any, g: Any) -> Any:
        return self._apply(operator.or_, f, g)

    def _apply(self, connective: Callable[[Any, Any], Any], f: Any, g: Any) -> Any:
        self.check()
        try:
            return connective(f, g)
        except self._no_room:
            self._store.gc()
            if self._store.num_inner_nodes() > self._capacity * 0.6:
                raise  # Going on would mostly collect garbage.
            return connective(f, g)

    def export(self, roots: Sequence[Any]) -> Table:
        import tempfile

        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "bdd")
            self._store.export_dddmp(path, roots, ascii=True)
            with open(path, "rb") as file:
                return self._read_dddmp(file)

    def _read_dddmp(self, file: Any) -> Table:
        """Its nodes count from 1, which is true; a negative number is a complemented edge."""
        header = {}
        while (words := file.readline().split())[0] != b".nodes":
            header[words[0]] = words[1:]
        file.readline()
        chunks = [np.array([-1, 1, 1], np.int32)]
        while text := file.read(1 << 21) + file.readline():  # Pieces let other threads run.
            self.check()
            if text := text.partition(b".end")[0].strip():
                numbers = np.fromstring(text, np.int32, sep=" ")
                chunks.append(numbers.reshape(-1, 4)[:, 1:].ravel())
        support, high, low = np.concatenate(chunks).reshape(-1, 3).T
        levels = np.array([*map(int, header.get(b".permids", [])), self._levels], np.int32)[support]
        if (np.diff(levels) > 0).any():
            raise RuntimeError("OxiDD did not export its nodes level by level")

        def edges(numbers: np.ndarray) -> np.ndarray:
            rows = np.abs(numbers) - 1
            return 2 * rows + ((numbers < 0) ^ (rows == 0))

        roots = edges(np.array([*map(int, header[b".rootids"])])).tolist()
        return Table(levels, edges(high), edges(low), roots)
