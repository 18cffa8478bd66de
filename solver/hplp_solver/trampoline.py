"""Recursion on the heap, for algorithms whose depth grows with the model."""

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")

# A function that would call itself yields the call's generator instead and is sent its result.
Steps = Generator[Any, Any, T]


def run(steps: Steps[T]) -> T:
    stack: list[Steps[Any]] = [steps]
    result: Any = None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as done:
            stack.pop()
            result = done.value
    return result
