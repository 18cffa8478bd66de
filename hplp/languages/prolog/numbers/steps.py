"""`is`, the comparisons and `between`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.control import Approach
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import BATCH, Lazy, Step
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers.arithmetic import NotPlainError, Value
from hplp.languages.prolog.numbers.splitting import split, window
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.random.values import evaluate, instances
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import NUMERIC, Symbolic, Term, Variable
from hplp.languages.prolog.unification import resolve
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.nodes import Node

MAX_TRIES = 1_000_000  # Of `between` up to infinity.
# The general evaluation starts again after one of these, and explains a real mistake.
_NOT_QUICK = (NotPlainError, ArithmeticError, TypeError, ValueError)
_TESTS = {
    "<": operator.lt, ">": operator.gt, "=<": operator.le, "<=": operator.le, ">=": operator.ge,
    "=:=": operator.eq, "=\\=": operator.ne,
}  # fmt: skip


class Is(Step):
    def __init__(self, engine: Engine, result: Term, expression: Term) -> None:
        self.result, self.expression = result, expression
        self.quick = engine.arithmetic.compile(expression) if type(result) is Variable else None

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Any:
        if (quick := self.quick) is None:
            return self._general(engine, table, states)
        out, slot = [], self.result.index
        try:
            for frame, condition in states:
                value = quick(frame)
                if type(value) is not int:
                    if type(value) is not Fraction:
                        raise NotPlainError
                    value = engine.arithmetic.term(value)
                if frame[slot] is None:
                    frame = frame[:]
                    frame[slot] = value
                elif type(frame[slot]) is not int or type(value) is not int:
                    raise NotPlainError
                elif frame[slot] != value:
                    continue
                out.append((frame, condition))
        except _NOT_QUICK:
            return self._general(engine, table, states)
        return out

    def _general(
        self, engine: Engine, table: AnswerTable, states: list[State]
    ) -> Task[list[State]]:
        out = []
        for state in (yield from instances(engine, table, [self.expression], states, needed=True)):
            needs: list[Node] = []
            value = yield from evaluate(engine, table, self.expression, state, needs)
            if isinstance(value, Node):
                needs.append(engine.graph.defined(value))
            if new := given(engine, state, *needs):
                number = engine.arithmetic.term(value)
                out += yield from Matcher(engine, table).match(new, self.result, number)
        return out


class Compare(Approach):
    def __init__(self, engine: Engine, name: str, left: Term, right: Term) -> None:
        self.name, self.test, self.sides = name, _TESTS[name], [left, right]
        self.left, self.right = map(engine.arithmetic.compile, self.sides)

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Any:
        left, right, test = self.left, self.right, self.test
        if left is None or right is None:
            return self._general(engine, table, states)
        try:
            out = []
            for state in states:
                a, b = left(state[0]), right(state[0])
                if a is None or b is None:
                    raise NotPlainError
                if test(a, b):
                    out.append(state)
        except _NOT_QUICK:
            return self._general(engine, table, states)
        if table.spent:
            self.note(engine, a, b)
        return out

    def _general(
        self, engine: Engine, table: AnswerTable, states: list[State]
    ) -> Task[list[State]]:
        out = []
        for state in (yield from instances(engine, table, self.sides, states, needed=True)):
            needs: list[Node] = []
            left = yield from evaluate(engine, table, self.sides[0], state, needs)
            right = yield from evaluate(engine, table, self.sides[1], state, needs)
            if new := given(engine, state, *needs, compare(engine, self.name, left, right)):
                out.append(new)
        return out


def compare(engine: Engine, name: str, left: Value, right: Value) -> Node:
    graph, symbols = engine.graph, engine.symbols
    nodes = [side for side in (left, right) if isinstance(side, Node)]
    if nodes and float not in (type(left), type(right)):
        a, b = engine.arithmetic.node(left), engine.arithmetic.node(right)
        if name in ("<", "=<", "<="):
            return symbols.less(a, b, name == "<")
        if name in (">", ">="):
            return symbols.less(b, a, name == ">")
        test = symbols.equal(a, b) if name == "=:=" else graph.negate(symbols.equal(a, b))
    else:  # Beside an infinity, any number is as good as 0.
        sides = (0 if isinstance(side, Node) else side for side in (left, right))
        test = graph.const(_TESTS[name](*sides))
    return graph.conjoin([*map(graph.defined, nodes), test])


class Between(Step):
    """With a symbolic upper end, each value holds where it is within reach."""

    def __init__(self, *terms: Term) -> None:
        self.terms = terms

    def run(
        self, engine: Engine, table: AnswerTable, states: list[State]
    ) -> Task[list[State] | Lazy]:
        jobs: list[tuple[State, Any, Any, Term]] = []
        for whole in states:
            ends = [resolve(term, whole[0]) for term in self.terms[:2]]
            needs: list[Node] = []
            for i, end in enumerate(ends):
                if type(end) is not int:
                    ends[i] = yield from evaluate(engine, table, end, whole, needs)
                    self._check(end, ends[i], upper=bool(i))
            tested = resolve(self.terms[2], whole[0])
            if engine.declared.is_random(tested):
                number = yield from evaluate(engine, table, tested, whole, needs)
                tested = engine.arithmetic.term(number)
            state = given(engine, whole, *needs)
            if state and type(ends[0]) is int:
                jobs.append((state, ends[0], ends[1], tested))
            elif state:
                for (low,), case in split(engine, table, (Symbolic(ends[0]),), state):
                    jobs.append((case, low, ends[1], tested))
        batches = (batch for job in jobs for batch in self._solve(engine, table, *job))
        if all(
            type(x) is not Variable or (type(hi) is int and hi - lo < BATCH)
            for _, lo, hi, x in jobs
        ):
            return [state for batch in batches for state in batch]
        return Lazy(batches)

    @staticmethod
    def _check(term: Term, value: Value, upper: bool) -> None:
        random = isinstance(value, Node) and is_whole(value)
        if not (type(value) is int or random or (upper and value == math.inf)):
            hint = "round it with floor or ceiling"
            raise ModelError(f"between/3 needs integers, but got {brief(term)}", hint=hint)

    def _solve(
        self, engine: Engine, table: AnswerTable, state: State, low: int, high: Value, value: Term
    ) -> Iterator[list[State]]:
        frame, condition = state
        if type(value) is not Variable:
            yield self._test(engine, state, low, high, value)
        elif type(high) is int:
            for start in range(low, high + 1, BATCH):
                batch = []
                for number in range(start, min(start + BATCH, high + 1)):
                    new = frame[:]
                    new[value.index] = number
                    batch.append((new, condition))
                yield batch
        else:
            yield from self._reach(engine, table, state, low, high, value)

    def _reach(
        self,
        engine: Engine,
        table: AnswerTable,
        state: State,
        low: int,
        high: Value,
        value: Variable,
    ) -> Iterator[list[State]]:
        endless = type(high) is float
        last = low + engine.attempt.counts
        if not endless:
            top = engine.symbols.range(high)[1]
            last = math.floor(top) if top - low < 100 * BATCH else max(window(engine, high)[1], low)
        for number in range(low, low + MAX_TRIES):
            reached = given(engine, state, compare(engine, "=<", number, high))
            if reached is None:
                return
            if number > last and (not endless or state[1] or table.uncertain):
                engine.cut(table, reached[1])
                return
            yield list(filter(None, [match(engine, reached, [value], [number])]))
        problem = f"between/3 has tried {MAX_TRIES:,} values and has no end"
        raise LimitError(problem, hint="give it an upper end, or put the search inside once/1")

    @staticmethod
    def _test(engine: Engine, state: State, low: int, high: Value, value: Term) -> list[State]:
        if type(value) is int and type(high) is int:
            return [state] if low <= value <= high else []
        if type(value) not in NUMERIC or not (
            type(value) is int or is_whole(engine.symbols.node(value))
        ):
            raise ModelError(f"between/3 needs integers, but got {brief(value)}")
        number = value if type(value) is int else engine.symbols.node(value)
        tests = compare(engine, "=<", low, number), compare(engine, "=<", number, high)
        return list(filter(None, [given(engine, state, *tests)]))
