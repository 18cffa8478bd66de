"""Recursion on the heap, for algorithms whose depth grows with the model."""

from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any, TypeVar

from hplp_solver.budget import Budget

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# A function that would call itself yields the call's generator instead and is sent its result.
# A bare `yield` marks a place where the work may pause.
Steps = Generator[Any, Any, T]

SLICE = 50_000  # The work between two pauses.


def run(steps: Steps[T]) -> T:
    stack: list[Steps[Any]] = [steps]
    result: Any = None
    while stack:
        try:
            call, result = stack[-1].send(result), None
            if call is not None:
                stack.append(call)
        except StopIteration as done:
            stack.pop()
            result = done.value
    return result


def paced(steps: Steps[T], budget: Budget) -> Generator[None, None, T]:
    """As `run`, but yields whenever the budget's work passes a multiple of `SLICE`."""
    stack: list[Steps[Any]] = [steps]
    result: Any = None
    begun = budget.work // SLICE
    while stack:
        try:
            call, result = stack[-1].send(result), None
            if call is not None:
                stack.append(call)
        except StopIteration as done:
            stack.pop()
            result = done.value
        if budget.work // SLICE > begun:
            yield
            begun = budget.work // SLICE
    return result


def memoised(
    step: Callable[[K], Generator[K, T, T]], key: K, memo: dict[K, T], budget: Budget
) -> T:
    """Runs `step(key)`, which makes a recursive call by yielding its argument."""

    def call(key: K) -> Steps[T]:
        budget.check()
        frame = step(key)
        try:
            wanted = next(frame)
            while True:
                wanted = frame.send(memo[wanted] if wanted in memo else (yield call(wanted)))
        except StopIteration as done:
            memo[key] = done.value
        return memo[key]

    return memo[key] if key in memo else run(call(key))


def each(calls: Iterable[Any]) -> Steps[list[Any]]:
    """Makes the calls in turn, as a comprehension would if it could yield."""
    results = []
    for call in calls:
        results.append((yield call))
    return results
