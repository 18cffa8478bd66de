"""A clause's body compiles to a chain of steps, each of which maps states to states."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hplp.languages.prolog.engine.tables import AnswerTable, State
from hplp.languages.prolog.terms import Term
from hplp.languages.prolog.unification import Frame

if TYPE_CHECKING:
    from hplp.languages.prolog.database import Clause
    from hplp.languages.prolog.engine.machine import Engine
    from hplp_solver.errors import HplpError, Span

BATCH = 256  # More states than this go down the chain in several batches, to bound memory.


class Step:
    next: Step
    clause: Clause
    goal: Term = None
    compares = False  # Whether it only compares the two terms that it inspects.

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Any:
        """Returns a list of states or a `Lazy`, or a `Task` that returns one of these."""
        raise NotImplementedError

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        """The terms in which it must not meet a sublist."""
        return [self.goal]

    def span(self) -> Span | None:
        return self.clause.statement.span(self.goal)


class Fault(Step):
    """A goal that is a mistake only if it is reached, as in a driver clause that never runs."""

    def __init__(self, error: Callable[[], HplpError]) -> None:
        self.error = error

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        raise self.error()


class Lazy:
    """Batches of states that are made only when the ones before them have been used."""

    def __init__(self, batches: Iterator[list[State]]) -> None:
        self.batches = batches


def in_batches(states: list[State]) -> Iterator[list[State]]:
    return (states[start : start + BATCH] for start in range(0, len(states), BATCH))
