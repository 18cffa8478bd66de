"""Decides where to cut off a grounding that may have no end.

A recursive call is charged if something uncertain lies behind it and it has an argument that the
program does not spell out and that is not shrinking. Every endless uncertain recursion is charged
again and again. A first attempt, the probe, follows charged calls a long way in the hope that the
program is finite. If that fails, the predicate's calls are deferred, where that is possible and of
use. Otherwise grounding starts shallow and deepens on demand.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from hplp_solver.errors import LimitError, UnsupportedError

T = TypeVar("T")
SHALLOW = 16  # Charged calls in a row, and values of an unbounded count, in a first grounding.
SHALLOW_WORK = 2_000  # Charged calls in all.
PROBE = 100
PROBE_WORK = 10_000
LARGE = 2_000  # Answers, in a grounding that should grow gently.
PROOFS_PER_CALL = 8  # That cost as much.
MAX_FORESIGHT = 200_000


class _TooMuchError(Exception):
    """An attempt did more work than it was allowed, on reaching the table `call`."""

    def __init__(self, call: Any) -> None:
        self.call = call


class RestartError(Exception):
    """Ends a probe, since a call cannot be summarised while it is being solved."""

    def __init__(self, consider: Callable[[], object]) -> None:
        self.consider = consider


class Deferring(Protocol):
    """See `deferral.Deferrals`. It takes tables."""

    predicates: set[Any]
    means: bool

    def adopt_above(self, call: Any) -> bool: ...

    def notice(self, call: Any, branching: bool) -> None: ...

    def answer(self, table: Any) -> bool: ...


class Attempt:
    """One grounding at one depth. Tables that it cut off are of no use to other attempts."""

    def __init__(
        self, depth: int, counts: int, cap: float, deferrals: Deferring | None = None
    ) -> None:
        self.depth, self.counts, self.cap, self.deferrals = depth, counts, cap, deferrals
        self.probe = False
        self.generic = False  # Whether it runs clauses on unknown numbers, for a summary.
        self.work = 0
        self.answers = 0  # In the tables that it has cut off.
        self.next: Attempt | None = None

    def admits(self, spent: int, call: Any = None) -> bool:
        """Whether to go on past `spent` charged calls in a row."""
        self.work += 1
        if self.work > self.cap or (self.probe and spent > self.depth):
            raise _TooMuchError(call)
        return spent <= self.depth

    def charge(self, answers: int, proofs: int) -> None:
        """For a table that was cut off. Where results combine, proofs far outnumber calls."""
        self.answers += answers
        self.work += 0 if self.probe else proofs // PROOFS_PER_CALL

    def foresee(self, rounds: int) -> None:
        """A counter is `rounds` short of the limit that it is compared with."""
        if self.probe and rounds <= MAX_FORESIGHT:
            self.depth = max(self.depth, PROBE + 4 * rounds)
            self.cap = max(self.cap, PROBE_WORK + 20 * rounds)


def first(ground: Callable[[Attempt], T], deferrals: Deferring | None = None) -> T:
    try:
        if found := probe(ground, deferrals, PROBE, PROBE_WORK):
            return found[0]
        return _deepest(ground, Attempt(0, SHALLOW // 2, 0, deferrals), SHALLOW)
    except (UnsupportedError, LimitError):
        if not (deferrals and deferrals.predicates):
            raise
    return first(ground)  # A goal may have needed a deferred result as a plain term.


def probe(
    ground: Callable[[Attempt], T], deferrals: Deferring | None, depth: int, cap: int
) -> tuple[T] | None:
    """Grounds all but the deferred calls, if that is little enough."""
    while True:
        attempt = Attempt(depth, SHALLOW, cap, deferrals)
        attempt.probe = True
        try:
            return (_finish(ground, attempt),)
        except RestartError as error:
            error.consider()
        except _TooMuchError as error:
            if not (deferrals and deferrals.adopt_above(error.call)):
                return None


def deeper(ground: Callable[[Attempt], T], before: Attempt) -> T:
    """Rows that deepen from the same attempt share the next one, and so its tables."""
    if before.next is not None:
        return ground(before.next)
    if before.answers > LARGE:  # Answers can grow with a power of the depth.
        return _deepest(ground, before, max(before.depth // 3, 1))
    return _deepest(ground, before, before.depth)


def _deepest(ground: Callable[[Attempt], T], before: Attempt, extra: int) -> T:
    """Recursion that branches gets fewer extra levels, so that the work grows by a fixed factor."""
    while True:
        cap = SHALLOW_WORK + 8 * before.work if extra > 1 else math.inf
        attempt = Attempt(before.depth + extra, 2 * before.counts, cap, before.deferrals)
        try:
            result = _finish(ground, attempt)
        except _TooMuchError:
            extra //= 2
        else:
            before.next = attempt
            return result


def _finish(ground: Callable[[Attempt], T], attempt: Attempt) -> T:
    result = ground(attempt)
    attempt.cap, attempt.probe = math.inf, False  # Other rows may still use it.
    return result
