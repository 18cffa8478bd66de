"""The steps that call a predicate, and that hand a clause's answers to its table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import BATCH, Lazy, Step
from hplp.languages.prolog.engine.tables import AnswerTable, Consumer, State, Task
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    OPEN,
    Term,
    Variable,
    compound,
    is_callable,
    parts,
)
from hplp.languages.prolog.unification import (
    Frame,
    Ties,
    resolve,
    unify,
)
from hplp_solver.errors import ModelError


class CallingStep(Step):
    def __init__(self, predicate: Predicate, arguments: Arguments) -> None:
        self.predicate, self.arguments = predicate, arguments

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        """A ground sublist is passed on, if no head looks at it."""
        return [
            term
            for i, term in enumerate(self.arguments.terms)
            if i in self.predicate.inspects or type(resolve(term, frame)) in OPEN
        ]


class PredicateCall(CallingStep):
    def run(
        self, engine: Engine, table: AnswerTable, states: list[State]
    ) -> Task[list[State] | Lazy]:
        predicate, arguments, mode = self.predicate, self.arguments, table.mode
        known = predicate.spaces[mode].get
        out: list[State] = []
        later: list[tuple[State, AnswerTable]] = []
        for state in states:
            key = arguments.key(state[0])
            callee = known(key)
            if callee is None or not callee.final:
                # This is `engine.call`, without a generator for each level of a deep recursion.
                callee, is_new = engine.find(table, predicate, key, state, mode)
                if is_new:
                    yield callee
                if not callee.final:
                    engine.link(table, callee, state)
            rows = callee.rows
            if rows is None:
                engine.wait(Consumer(table, self, state, arguments.bind, callee))
            elif later or len(out) + len(rows) > 16 * BATCH:
                later.append((state, callee))
            elif rows:
                arguments.bind(state, callee, rows, out)
        return Lazy(self._batches(out, later)) if later else out

    def _batches(
        self, out: list[State], later: list[tuple[State, AnswerTable]]
    ) -> Iterator[list[State]]:
        for state, callee in later:
            rows = callee.rows or []
            for start in range(0, len(rows), BATCH):
                if len(out) >= BATCH:
                    yield out
                    out = []
                self.arguments.bind(state, callee, rows[start : start + BATCH], out)
        yield out


class MetaCall(Step):
    """call/N, and a variable as a goal."""

    def __init__(self, closure: Term, *extra: Term) -> None:
        self.closure, self.extra = closure, extra

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        for state in states:
            goal = resolve(self.closure, state[0])
            if type(goal) is Variable:
                hint = "bind it earlier in the body; only variables start with a capital letter"
                raise ModelError(
                    f"the goal {brief(self.closure)} is an unbound variable", hint=hint
                )
            if not is_callable(goal):
                raise ModelError(f"{brief(goal)} cannot be called as a goal")
            if self.extra:
                name, args = parts(goal)
                goal = compound(name, (*args, *(resolve(term, state[0]) for term in self.extra)))
            predicate, terms = engine.procedures.dynamic(goal, self.clause)
            arguments = Arguments(terms)
            key = arguments.key(state[0])
            callee = yield from engine.call(table, predicate, key, state, table.mode)
            if callee.rows is None:
                engine.wait(Consumer(table, self, state, arguments.bind, callee))
            else:
                arguments.bind(state, callee, callee.rows, out)
        return out


class Conclude(Step):
    def __init__(self, head: Arguments) -> None:
        self.head = head

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        return () if table.ground or table.predicate.gives_sublists else self.head.terms

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        new = False
        for frame, condition in states:
            if table.done:
                break
            if table.ground:
                new |= table.add(table.key, condition)
            elif table.add(args := self.head.key(frame), condition):
                new = True
                if not OPEN.isdisjoint(map(type, args)):
                    table.flat = False
        if new and (table.consumers or len(states) > 1):
            engine.announce(table)
        return []


def match(
    engine: Engine,
    state: State,
    terms: Sequence[Term],
    values: Sequence[Term],
    by_value: bool = False,
) -> State | None:
    """Unifies pairwise in a copy of the frame. Symbolic numbers add to the condition."""
    frame, condition = state[0][:], state[1]
    ties: Ties = []
    for term, value in zip(terms, values):  # noqa: B905 - a built-in may add a condition at the end
        if term is value:
            continue
        if type(term) is Variable and frame[term.index] is None and type(value) not in OPEN:
            frame[term.index] = value
        elif not unify(term, value, frame, ties, by_value):
            return None
    return (
        given(engine, (frame, condition), engine.symbols.tie(ties)) if ties else (frame, condition)
    )


def given(engine: Engine, state: State, *nodes: Any) -> State | None:
    """The state under further conditions, or None if one of them is plainly false."""
    graph = engine.graph
    for node in nodes:
        if node is graph.false:
            return None
        if node is not graph.true:
            state = state[0], (*state[1], node)
    return state
