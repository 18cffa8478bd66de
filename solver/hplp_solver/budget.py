"""Limits on time and memory, which every long loop polls, and a count of the work done.

The clock only ever stops a run. Whatever chooses between methods or shares effort among them reads
`Budget.work`, which is the same on every machine, so a longer run continues a shorter one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal

Reason = Literal["timeout", "memory", "precision", "interrupted"]
MEMORY_POLL_SECONDS = 0.05


class Stopped(Exception):  # noqa: N818 - a signal to keep the bounds so far, not a mistake
    """Work ended early. Whatever bounds were reported before still hold."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason: Reason = reason


class Budget:
    """A deadline in `seconds` from now and a cap on the process's resident `megabytes`."""

    def __init__(self, seconds: float | None = None, megabytes: float | None = None) -> None:
        now = time.monotonic()
        self.deadline = math.inf if seconds is None else now + seconds
        self.megabytes = megabytes
        self.work = 0  # Charged so far, in units of about a microsecond.
        self._most_work = math.inf
        self._next_memory_poll = now
        self._reason: Reason = "timeout"

    def stop(self, reason: Reason) -> None:
        """Makes every later `check` raise. Another thread or a signal handler may call it."""
        # Just past, not infinitely so: callers work out time limits from what is left.
        self._reason, self.deadline = reason, time.monotonic() - 1

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def megabytes_left(self) -> float:
        if self.megabytes is None:
            return math.inf
        import psutil  # Only runs with a cap pay for the import.

        return self.megabytes - psutil.Process().memory_info().rss / 2**20

    @contextmanager
    def allowing(self, work: float) -> Iterator[None]:
        """Within the block, which must not yield, `check` also raises after this much more work."""
        outer, self._most_work = self._most_work, min(self._most_work, self.work + work)
        try:
            yield
        finally:
            self._most_work = outer

    def check(self, work: int = 0) -> None:
        """Charges `work`, and raises `Stopped` at a limit. Cheap enough for any loop."""
        self.work += work
        now = time.monotonic()
        if now > self.deadline or self.work > self._most_work:
            raise Stopped(self._reason)
        if self.megabytes is not None and now >= self._next_memory_poll:
            self._next_memory_poll = now + MEMORY_POLL_SECONDS
            if self.megabytes_left() < 0:
                raise Stopped("memory")


class Relay(Budget):
    """For what outlives a run, as a program does whose parts are ground on demand.

    It has the limits of the `run` that uses it now, but its own count of work, in which each check
    is at least a unit. So what an earlier run left done does not change how a later one goes.
    """

    def __init__(self) -> None:
        super().__init__()
        self.run = Budget()

    def follow(self, run: Budget) -> "Relay":
        self.run, self.megabytes = run, run.megabytes
        return self

    def seconds_left(self) -> float:
        return self.run.seconds_left()

    def check(self, work: int = 0) -> None:
        self.work += work or 1
        self.run.check()
        if self.work > self._most_work:
            raise Stopped("timeout")


@cache  # A second block would come from the heap, and take milliseconds to clear.
def keep_memory() -> None:
    """Halves the time under glibc, which otherwise returns each batch's arrays to the system.

    It keeps up to twice the largest block that has been freed. This one is never touched.
    """
    bytes(30 << 20)
