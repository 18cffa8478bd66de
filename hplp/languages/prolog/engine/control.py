"""Negation, if-then-else and unification."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import CallingStep, given, match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import (
    ANSWERS,
    ORDER,
    AnswerTable,
    Consumer,
    Denial,
    State,
    Task,
)
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.terms import Term, Variable, is_symbolic
from hplp.languages.prolog.unification import Frame, Ties, freeze, is_ground, resolve, unify
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import Node


class Subgoal(CallingStep):
    """A step that looks at all the solutions of a goal together."""

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        return [self.goal]

    def complete(
        self, engine: Engine, table: AnswerTable, state: State, mode: int
    ) -> Task[AnswerTable]:
        key = self.arguments.key(state[0])
        callee = yield from engine.call(table, self.predicate, key, state, mode)
        if callee.rows is None:
            raise ModelError(
                "this goal needs all the solutions of a call that depends on its own result",
                hint="recursion cannot pass through findall, once or a condition that binds",
            )
        return callee

    def by_values(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        """Splits on discrete inputs, for a step that looks at a goal in all worlds at once."""
        cases = []
        for state in states:
            inputs = self.arguments.key(state[0])
            if engine.attempt.generic and any(map(is_symbolic, inputs)):
                raise UnsupportedError("this goal could tell an unknown number from its values")
            cases += [case for _, case in split(engine, table, inputs, state, partial=True)]
        return cases

    def failure(
        self, engine: Engine, table: AnswerTable, state: State, callee: AnswerTable
    ) -> State | None:
        """The state in the worlds where the call surely has no solution."""
        if callee.rows is None:
            engine.wait(Consumer(table, self, state, None, callee))
            return state[0], (*state[1], Denial(callee.any_answer(), self))
        if not callee.rows and callee.gap is None:
            return state
        graph = engine.graph
        if callee.value is None:
            either = [callee.holds(graph), callee.gap or graph.false]
            callee.value = graph.negate(graph.disjoin(either))
        return given(engine, state, callee.value)


class Negation(Subgoal):
    inspected = CallingStep.inspected

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out = []
        for state in states:
            callee = yield from engine.call(
                table, self.predicate, self.arguments.key(state[0]), state
            )
            if failed := self.failure(engine, table, state, callee):
                out.append(failed)
        return out


class FirstSolution(Subgoal):
    """Takes each world's first solution. With a `flag`, it binds that to `then` or to `else`."""

    inspected = CallingStep.inspected

    def __init__(self, predicate: Predicate, arguments: Arguments, flag: Variable | None) -> None:
        super().__init__(predicate, arguments)
        self.flag = flag

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        for state in states:
            key = self.arguments.key(state[0])
            passed: list[State] = []
            if is_ground(key):
                callee = yield from engine.call(table, self.predicate, key, state)
                if callee.rows is None:
                    engine.wait(Consumer(table, self, state, None, callee))
                rows = [(key, callee.any_answer())] if callee.rows is None else callee.rows
            else:
                callee = yield from self.complete(engine, table, state, mode=ORDER)
                rows = _firsts(engine, callee)
            self.arguments.bind(state, callee, rows, passed)
            if self.flag is None:
                out += passed
                continue
            marked = [(each, "then") for each in passed]
            if failed := self.failure(engine, table, state, callee):
                marked.append((failed, "else"))
            out += filter(None, (match(engine, each, [self.flag], [way]) for each, way in marked))
        return out


def _firsts(engine: Engine, callee: AnswerTable) -> list:
    graph, rows = engine.graph, []
    none_yet: Node = graph.negate(callee.gap or graph.false)
    for args, node in callee.rows or ():
        first = graph.conjoin([none_yet, node or graph.true])
        if first is not graph.false:
            rows.append((args, None if first is graph.true else first))
        none_yet = graph.conjoin([none_yet, graph.negate(node or graph.true)])
    return rows


class Possible(Subgoal):
    """Succeeds for certain with each instance that has a proof."""

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        for state in self.by_values(engine, table, states):
            callee = yield from self.complete(engine, table, state, mode=ANSWERS)
            if callee.gap is not None:
                raise ModelError("possible/1 needs a goal whose grounding is finite")
            rows = [(args, None) for args, _ in callee.rows or ()]
            self.arguments.bind(state, callee, rows, out)
        return out


class Try(Subgoal):
    """ProbLog's try_call: a goal whose grounding meets a mistake has no solutions."""

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        out: list[State] = []
        for state in self.by_values(engine, table, states):
            try:
                callee = engine.solve(self.predicate, self.arguments.key(state[0]), engine.attempt)
            except ModelError:
                continue
            if callee.gap is not None:
                engine.cut(table, (*state[1], callee.gap))
            self.arguments.bind(state, callee, callee.rows or (), out)
        return out


class Unify(Step):
    compares = True

    def __init__(self, left: Term, right: Term) -> None:
        self.left, self.right = (left,), (right,)

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        sides = *self.left, *self.right
        return () if any(type(resolve(term, frame)) is Variable for term in sides) else sides

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out = []
        for state in states:
            if new := match(engine, state, self.left, self.right):
                out.append(new)
            elif engine.database.variables:
                matcher = Matcher(engine, table, _written(self, *self.left, *self.right))
                out += yield from matcher.unify(state, *self.left, *self.right)
        return out


def _written(step: Step, *terms: Term) -> tuple[Term, ...]:
    return () if step.clause.library else terms


class Approach(Step):
    """A test that may be what ends a counting loop."""

    distance: Term = 0

    def note(self, engine: Engine, left: Term, right: Term) -> None:
        distance = abs(left - right)
        if distance < self.distance < math.inf:
            engine.attempt.foresee(distance // (self.distance - distance))
        self.distance = distance


class Relate(Approach):
    r"""`\=`, and with `identity` also `==` and `\==`. Symbolic numbers are compared by value."""

    compares = True

    def __init__(self, left: Term, right: Term, wanted: bool, identity: bool) -> None:
        self.left, self.right, self.wanted, self.identity = left, right, wanted, identity

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        return self.left, self.right

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out, graph, declared = [], engine.graph, engine.database.variables
        for state in states:
            left, right = resolve(self.left, state[0]), resolve(self.right, state[0])
            simple = type(left) in (str, int) and type(right) in (str, int)
            if simple and (left, 0) not in declared and (right, 0) not in declared:
                if (left == right) == self.wanted:
                    out.append(state)
                if table.spent and type(left) is type(right) is int:
                    self.note(engine, left, right)
                continue
            frame = state[0][:]
            ties: Ties = []
            exist: Node = graph.true
            if self.identity:
                left, right = freeze(left), freeze(right)
            if unify(left, right, frame, ties):
                same = engine.symbols.tie(ties)
            elif not declared:
                same = graph.false
            else:
                same, exist = yield from self._by_value(engine, table, state, left, right)
            if new := given(engine, state, exist, same if self.wanted else graph.negate(same)):
                out.append(new)
        return out

    def _by_value(
        self, engine: Engine, table: AnswerTable, state: State, left: Term, right: Term
    ) -> Task[tuple[Node, Node]]:
        """Where the terms are equal if names stand for values, and where those values exist."""
        graph, source = engine.graph, _written(self, self.left, self.right)
        matcher = Matcher(engine, table, source, identity=self.identity)
        found = yield from matcher.unify((state[0], ()), left, right)
        same = graph.disjoin([graph.conjoin(condition) for _, condition in found])
        return same, graph.conjoin(matcher.needs)
