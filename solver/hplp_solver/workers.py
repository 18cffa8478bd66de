"""Spreads independent pieces of work over any `concurrent.futures` executor."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 0.5  # A little more than starting a process costs: shorter jobs cannot gain.
WARMING = 0.6  # Local processes start up during this last share of that time.
POLL_SECONDS = 0.05
MOST_STARTS = 3


def packed(function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """The same function, in a form that reaches workers even if it holds lambdas."""
    import cloudpickle

    return partial(_call_packed, cloudpickle.dumps(function))


def _call_packed(data: bytes, item: Any) -> Any:
    import pickle

    return pickle.loads(data)(item)


def _import(modules: tuple[str, ...]) -> None:
    for module in modules:
        import_module(module)


class Workers:
    """Work is done in the calling thread until the job has lasted long enough to gain.

    `start` gives the executor, and is called again if that one breaks; whoever supplies it shuts
    it down. `count` is about how many pieces can run at once. `alive` says whether anyone is
    left to do them, for executors that would wait for ever. A `cold` executor has yet to start its
    processes.
    """

    def __init__(
        self,
        start: Callable[[], Executor],
        count: int,
        budget: Budget,
        alive: Callable[[], bool] = lambda: True,
        cold: bool = False,
    ) -> None:
        self.count = count
        self._start, self._budget, self._alive = start, budget, alive
        self._worthwhile_at = time.monotonic() + PATIENCE_SECONDS
        self._starts, self._cold = 0, cold
        self._executor: Executor | None = None

    def patience_left(self) -> float:
        """Seconds until work is handed over. While it is positive, nothing is pickled."""
        return self._worthwhile_at - time.monotonic()

    def ready(self, *modules: str) -> bool:
        """Whether work is handed over by now. Just before, cold workers import these modules."""
        left = self.patience_left()
        if self._cold and 0 < left < WARMING * PATIENCE_SECONDS:
            self._cold = False
            for _ in range(self.count):
                self._submit(_import, modules)
        return left <= 0

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Results in the order of `items`. The function, items and results should pickle."""
        return list(self.stream(function, items))

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, but lazily, with only a few items in flight."""
        flying: deque[tuple[Item, Future[Result] | None]] = deque()
        try:
            for item in items:
                flying.append((item, self._submit(function, item) if self.ready() else None))
                while flying and (flying[0][1] is None or len(flying) > 4 * self.count):
                    yield self._collect(function, *flying.popleft())
            while flying:
                yield self._collect(function, *flying.popleft())
        finally:
            for _, future in flying:
                if future is not None:
                    future.cancel()

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result] | None:
        if self._executor is None:
            if self._starts == MOST_STARTS:
                return None
            self._starts += 1
            self._executor = self._start()
        try:
            return self._executor.submit(function, item)
        except Exception:  # Each kind of executor has its own way to say that it is broken.
            self._executor = None
            return None

    def _collect(
        self, function: Callable[[Item], Result], item: Item, future: Future[Result] | None
    ) -> Result:
        """Work that a worker dropped is done here, where a true fault shows itself again."""
        self._budget.check()
        if future is not None and self._finished(future):
            error = future.exception()
            if error is None or isinstance(error, HplpError | Stopped):
                return future.result()
        return function(item)

    def _finished(self, future: Future[Result]) -> bool:
        from concurrent.futures import wait

        while not future.done():
            self._budget.check()
            if not wait([future], POLL_SECONDS).done and not self._alive():
                future.cancel()
                return False
        return not future.cancelled()
