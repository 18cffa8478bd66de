"""Memoises functions applied to arguments, in any depth and around circles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from hplp.languages.blog.core import Function
from hplp.languages.blog.values import Value
from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.nodes import Const

MAX_CHAIN = 200_000
MAX_INSTANCES = 5_000_000
# Expression levels on Python's stack before it is unwound, and how many such stretches may nest.
STRETCH, MAX_STRETCHES = 40, 3
# Recursive calls that some worlds never make are ground this many times; the rest wait for demand.
FIRST_CREDIT, LATER_CREDIT = 128, 8
MIN_ALLOWANCE = 5.0  # Seconds.

T = TypeVar("T")


class Instance(NamedTuple):
    function: Function
    arguments: tuple[Value, ...]


@dataclass(slots=True)
class _Frame:
    instance: Instance
    doubt: int
    attempts: int = 0


class _TooDeepError(Exception):
    """Unwinds Python's stack. The frames stay on ours, and are tried again from the top."""


class Instances:
    def __init__(self, compute: Callable[[Instance], Value], spell: Callable[[Instance], str]):
        self.budget = Budget()
        self._allowance = MIN_ALLOWANCE
        self.doubt = 0  # How many random conditions stand between the query and here.
        self._compute, self._spell = compute, spell
        self._values: dict[Instance, Value] = {}
        self._errors: dict[Instance, ModelError] = {}
        self._stack: list[_Frame] = []
        self._open: dict[Instance, _Frame] = {}
        self._calls: defaultdict[Function, list[_Frame]] = defaultdict(list)
        self._depth = self._stretches = self._credit = 0

    def run(self, work: Callable[[], T], budget: Budget | None = None) -> T:
        """The way in for a query, and without a budget for each part that is ground on demand.

        Such a part may be needed long after the query's deadline, so it gets a span of its own.
        """
        if budget:
            self._allowance = max(budget.seconds_left(), MIN_ALLOWANCE)
        self.budget = budget or Budget(self._allowance)
        self._credit = FIRST_CREDIT if budget else LATER_CREDIT
        self.budget.check()
        try:
            return work()
        except RecursionError:
            problem = "sets or arrays are built from one another too many times over"
            raise LimitError(problem, hint="state the membership as a Boolean function") from None

    def is_open(self, function: Function) -> bool:
        return bool(self._calls[function])

    def value(self, instance: Instance) -> Value | None:
        """None where it has to wait until some world needs it."""
        if instance not in self._values and instance not in self._errors:
            if self._waits(instance):
                return None
            self._ground(instance)
        if instance in self._errors:
            raise self._errors[instance].with_traceback(None)
        return self._values[instance]

    def _waits(self, instance: Instance) -> bool:
        if frame := self._open.get(instance):
            if frame.doubt == self.doubt:
                raise self._circle(frame)
            return True
        calls = self._calls[instance.function]
        if not calls or calls[-1].doubt == self.doubt:
            return False
        if _height(instance) < min(_height(calls[-1].instance), MAX_CHAIN / 2):
            return False  # Counting down, as to an earlier timestep, has to end.
        self._credit -= 1
        return self._credit < 0

    def _ground(self, instance: Instance) -> None:
        self._check_limits(instance)
        # A caller that keeps being unwound would redo its work for each of its many calls.
        own = not self._stack or (self._stack[-1].attempts > 2 and self._stretches < MAX_STRETCHES)
        frame = self._open[instance] = _Frame(instance, self.doubt)
        self._stack.append(frame)
        self._calls[instance.function].append(frame)
        if own:
            self._finish(len(self._stack) - 1)
        elif self._depth + instance.function.body.depth > STRETCH:
            raise _TooDeepError
        else:
            self._attempt(self._depth)

    def _finish(self, base: int) -> None:
        self._stretches += 1
        try:
            while len(self._stack) > base:
                try:
                    self._attempt(0)
                except _TooDeepError:
                    continue
        finally:
            self._stretches -= 1
            while len(self._stack) > base:
                self._pop()

    def _attempt(self, depth: int) -> None:
        self.budget.check()
        frame, before = self._stack[-1], (self._depth, self.doubt)
        frame.attempts += 1
        self._depth, self.doubt = depth + frame.instance.function.body.depth + 2, frame.doubt
        try:
            self._values[frame.instance] = self._compute(frame.instance)
        except ModelError as error:
            self._errors[frame.instance] = error
        finally:
            self._depth, self.doubt = before
        self._pop()

    def _pop(self) -> None:
        instance = self._stack.pop().instance
        del self._open[instance]
        self._calls[instance.function].pop()

    def _check_limits(self, instance: Instance) -> None:
        if len(self._stack) >= MAX_CHAIN:
            raise LimitError(
                f"{self._spell(instance)} is more than {MAX_CHAIN:,} calls deep",
                instance.function.span,
                "does the recursion have a base case that it reaches?",
            )
        if len(self._values) >= MAX_INSTANCES:
            problem = f"the model has more than {MAX_INSTANCES:,} function values"
            raise LimitError(problem, instance.function.span, "use fewer objects or timesteps")

    def _circle(self, start: _Frame) -> ModelError:
        names = [self._spell(frame.instance) for frame in self._stack[self._stack.index(start) :]]
        shown = names if len(names) < 9 else [*names[:4], "...", *names[-4:]]
        return ModelError(
            f"{names[0]} depends on itself: {' -> '.join([*shown, names[0]])}",
            start.instance.function.span,
            "no world may follow a circle of dependencies",
        )


def _height(instance: Instance) -> int:
    values = (a.value for a in instance.arguments if type(a) is Const)
    return sum(abs(value) for value in values if type(value) is int)
