"""Memoised recursion on a stack of our own, since formulas may be very deep."""

from collections.abc import Callable, Generator, Hashable, Iterable
from typing import TypeVar

from hplp_solver.budget import Budget
from hplp_solver.nodes import Node

K = TypeVar("K", bound=Hashable)


def recurse(
    step: Callable[[K], Generator[K, Node, Node]], key: K, memo: dict[K, Node], budget: Budget
) -> Node:
    """Runs `step(key)`, which makes a recursive call by yielding its argument."""
    stack = [] if key in memo else [(key, step(key))]
    result: Node | None = None
    while stack:
        budget.check()
        current, frame = stack[-1]
        try:
            wanted = next(frame) if result is None else frame.send(result)
        except StopIteration as done:
            result = memo[current] = done.value
            stack.pop()
        else:
            result = memo.get(wanted)
            if result is None:
                stack.append((wanted, step(wanted)))
    return memo[key]


def each(keys: Iterable[K]) -> Generator[K, Node, list[Node]]:
    results = []
    for key in keys:
        results.append((yield key))  # A comprehension cannot yield.
    return results
