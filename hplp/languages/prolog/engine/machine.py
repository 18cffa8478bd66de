"""Runs calls depth first on a stack of its own, and iterates cycles to their fixpoints."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Protocol, cast

from hplp.languages.prolog.database import Clause, Database, Predicate, Signature, all_plain
from hplp.languages.prolog.engine import completion, feedback, recursion
from hplp.languages.prolog.engine.facts import fact_table
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.step import BATCH, Step, in_batches
from hplp.languages.prolog.engine.sublists import COUNT_INSTEAD, expanded
from hplp.languages.prolog.engine.tables import (
    ANSWERS,
    ORDER,
    PROOFS,
    AnswerTable,
    Condition,
    Consumer,
    State,
    T,
    Task,
)
from hplp.languages.prolog.numbers.arithmetic import Calculator
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.random.declared import Declared
from hplp.languages.prolog.random.labels import Labels
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    Compound,
    Pattern,
    Real,
    Symbolic,
    Term,
    Variable,
    has_functor,
    occurrences,
)
from hplp.languages.prolog.unification import Key, is_ground
from hplp_solver.budget import Budget
from hplp_solver.errors import HplpError, LimitError, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Sum

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

MAX_DEPTH = 320_000
MANY = 1_024  # Answers with random numbers, at which a recursion may be doubling.
MANY_LISTS, MANY_LEVELS = 1 << 12, 20  # So many answers, with so many levels still above.
MAX_ANSWERS = 2_000_000
MAX_NESTING = 40
_SMALL = frozenset({str, Compound, type(None)})
RUNAWAY = "check that the recursion reaches its base case"


class ClauseCode(Protocol):
    first: Step

    def enter(self, engine: Engine, table: AnswerTable) -> State | None:
        """The state in which the body starts, if the head unifies with the call."""

    def enter_by_value(
        self, engine: Engine, table: AnswerTable, loose: tuple[int, ...]
    ) -> Task[list[State]]:
        """For a head that differs from the call as syntax. Names count as values at `loose`."""


class Language(Protocol):
    """What goals mean. The machine only runs them."""

    def compile(self, clause: Clause) -> ClauseCode: ...

    def is_goal(self, term: Term) -> bool: ...

    def predicate(self, found: Signature, from_library: bool = False) -> Predicate | None: ...

    def dynamic(self, goal: Term, caller: Clause) -> tuple[Predicate, Sequence[Term]]: ...

    def auxiliary(
        self, goal: Term, head: Sequence[Variable], statement: Statement
    ) -> Predicate: ...


class Engine:
    def __init__(
        self,
        database: Database,
        extensions: Extensions | None,
        language: Callable[[Engine], Language],
    ) -> None:
        self.database, self.graph = database, Graph()
        self.families = extensions.distributions if extensions else {}
        self.symbols = Symbols(self.graph)
        self.arithmetic = Calculator(self.symbols, database, extensions)
        self.labels = Labels(database)
        self.declared = Declared(database, self.arithmetic, self.families)
        self.procedures = language(self)
        self.budget = Budget()
        self.attempt = Attempt(0, 0, 0)
        self.memo: dict[Hashable, Any] = {}  # What built-ins remember, each under its own key.
        self._nesting = 0  # Of subqueries.
        self._unfinished: list[AnswerTable] = []
        self._code: dict[Clause, ClauseCode] = {}
        self._agenda: list[Consumer] = []
        self._unknown = AnswerTable(
            Predicate("", 0), (), ANSWERS, False
        )  # Stands for a call not made.
        self._unknown.rows, self._unknown.gap = [], self.graph.true

    def solve(
        self, predicate: Predicate, key: Key, attempt: Attempt, path: int | None = None
    ) -> AnswerTable:
        """Completes a table. If it raises, only complete tables are left behind."""
        root = AnswerTable(self._unknown.predicate, (), ANSWERS, False)
        root.path = path
        root.low = mark = len(self._unfinished)
        waiting, outer = len(self._agenda), self.attempt
        stack: list[tuple[AnswerTable, Task]] = [(root, self.call(root, predicate, key, ([], ())))]
        self.attempt = attempt
        try:
            while True:
                self.budget.check()
                if len(stack) == 1:
                    try:
                        table = next(stack[0][1])
                    except StopIteration as stop:
                        return self._solved(stop.value)
                elif (table := next(stack[-1][1], root)) is root:
                    stack.pop()
                    continue
                stack.append((table, self._evaluate(table)))
        except HplpError as error:
            steps = (table.step for table, _ in reversed(stack))
            blamed = next((s for s in steps if s and not s.clause.library), None)
            if error.span or blamed is None:
                raise
            raise type(error)(error.problem, blamed.span(), error.hint) from None
        finally:
            for table in self._unfinished[mark:]:
                table.predicate.spaces[table.mode].pop(table.key, None)
            del self._unfinished[mark:], self._agenda[waiting:]
            self.attempt = outer

    def inner(self, key: Hashable, solve: Callable[[], T]) -> T:
        """The remembered result of a subquery or a chance."""
        if key not in self.memo:
            if self._nesting >= MAX_NESTING:
                raise LimitError(f"chances and subqueries nest more than {MAX_NESTING} deep")
            self._nesting += 1
            try:
                self.memo[key] = solve()
            finally:
                self._nesting -= 1
        return self.memo[key]

    @staticmethod
    def _solved(table: AnswerTable) -> AnswerTable:
        if table.rows is None:
            raise UnsupportedError("this inner query depends on its own answer", hint=RUNAWAY)
        return table

    def call(
        self, caller: AnswerTable, predicate: Predicate, key: Key, state: State, mode: int = ANSWERS
    ) -> Task[AnswerTable]:
        """The table of a call. It has no rows yet if it is in a cycle with its caller."""
        table, is_new = self.find(caller, predicate, key, state, mode)
        if is_new:
            yield table
        if not table.final:
            self.link(caller, table, state)
        return table

    def find(
        self, caller: AnswerTable, predicate: Predicate, key: Key, state: State, mode: int
    ) -> tuple[AnswerTable, bool]:
        """The table to use for a call, and whether it must be evaluated first."""
        if mode == ORDER and is_ground(key):
            mode = ANSWERS
        deferrals = self.attempt.deferrals
        if deferrals and predicate in deferrals.predicates and mode != PROOFS and caller.step:
            lazy = self._open(caller, predicate, key, state, mode)
            if deferrals.answer(lazy):
                return lazy, False
        tables = predicate.spaces[mode]
        table = tables.get(key)
        if table is not None and table.fresh:
            table = None
        if table is not None and (table.final or table.rows is None):
            if mode != ANSWERS and not table.final:  # Prolog would loop, so there is no order.
                return self.find(caller, predicate, key, state, ANSWERS)
            return table, False
        if predicate.extensional and all_plain(key) and not self._by_value(predicate, key):
            table = tables[key] = fact_table(self.symbols, self.budget, predicate, key, mode)
            return table, False
        new = self._open(caller, predicate, key, state, mode)
        if table and table.attempt is self.attempt and (not table.gap or table.spent <= new.spent):
            return table, False
        if new.spent > caller.spent and not self.attempt.admits(new.spent, new):
            return self._unknown, False
        if new.doubt and Symbolic in map(type, key) and recursion.is_bushy(new, len(tables)):
            self._notice(new, branching=True)
        new.index = new.low = len(self._unfinished)
        self._unfinished.append(new)
        tables[key] = new
        return new, True

    def _notice(self, table: AnswerTable, branching: bool) -> None:
        if self.attempt.probe and self.attempt.deferrals:
            self.attempt.deferrals.notice(table, branching)

    def _by_value(self, predicate: Predicate, key: Key) -> tuple[int, ...]:
        return self.declared.by_value(predicate, key) if self.database.variables else ()

    def link(self, caller: AnswerTable, table: AnswerTable, state: State) -> None:
        """Passes on to the caller whatever keeps a table from being final."""
        if table.rows is None:
            caller.low = min(caller.low, table.low)
        elif table.gap is not None:
            self.cut(caller, (*state[1], table.gap))
        caller.deferred |= table.deferred
        if table.fresh and not table.predicate.draws_once:
            caller.draws()

    def _open(
        self, caller: AnswerTable, predicate: Predicate, key: Key, state: State, mode: int
    ) -> AnswerTable:
        table = AnswerTable(predicate, key, mode, is_ground(key))
        table.parent, table.site, table.frame = caller, caller.step, state[0]
        table.path = None if caller.step else caller.path
        table.depth = caller.depth + 1 + (0 if _SMALL.issuperset(map(type, key)) else _bulk(key))
        table.depth += predicate.kind == "variable"  # It holds about twice the memory.
        if table.depth > MAX_DEPTH:
            raise _runaway(
                table, f"calls nest more than {MAX_DEPTH:,} deep, or hold terms as large"
            )
        if doubt := caller.doubt + bool(state[1] or caller.uncertain):
            table.doubt, table.spent = doubt, caller.spent
            if predicate.kind != "auxiliary" and recursion.is_charged(table, self.database):
                table.spent += 1
        return table

    def cut(self, table: AnswerTable, condition: Condition) -> None:
        """Records that `table` may miss answers where `condition` holds."""
        if table.predicate.first_only:  # What comes after a solution does not matter.
            proofs = [proof for answer in table.answers for proof in answer.proofs]
            condition += tuple(completion.refutations(self.graph, proofs))
        table.cut(condition)

    def wait(self, consumer: Consumer) -> None:
        callee = consumer.callee
        if callee.consumers is None:
            callee.consumers = []
        callee.consumers.append(consumer)
        if callee.answers:
            self._schedule(consumer)

    def announce(self, table: AnswerTable) -> None:
        """Called when a table has new answers."""
        if len(table.answers) > MAX_ANSWERS:
            raise _runaway(table, f"one call has more than {MAX_ANSWERS:,} answers")
        if len(table.answers) >= MANY and Symbolic in map(type, table.answers[-1].args or ()):
            self._notice(table, branching=False)
        if len(table.answers) >= MANY_LISTS and table.uncertain and not table.cutoff:
            is_list = any(has_functor(term, CONS, 2) for term in table.answers[-1].args or ())
            if is_list and table.is_nested(MANY_LEVELS):
                problem = f"the possible lists of {table.predicate} multiply at each level"
                raise LimitError(f"{problem}, and are too many to try", hint=COUNT_INSTEAD)
        for consumer in table.consumers or ():
            self._schedule(consumer)

    def _schedule(self, consumer: Consumer) -> None:
        if consumer.bind is not None and not consumer.scheduled:
            consumer.scheduled = True
            self._agenda.append(consumer)

    def _evaluate(self, table: AnswerTable) -> Task[None]:
        mark, key, predicate = len(self._agenda), table.key, table.predicate
        loose = self._by_value(predicate, key)
        for clause in predicate.candidates(key, loose):
            if table.done:
                break
            if (code := self._code.get(clause)) is None:
                code = self._code[clause] = self.procedures.compile(clause)
            if (state := code.enter(self, table)) is not None:
                yield from self._run(table, code.first, [state])
            elif loose:
                states = yield from code.enter_by_value(self, table, loose)
                yield from self._run(table, code.first, states)
        if len(self._agenda) > mark:
            yield from self._iterate(table, mark)
        table.fresh &= predicate.kind == "variable" or not predicate.draws_once
        if table.low == table.index:
            alone = self._unfinished[-1] is table and not table.consumers
            if (
                alone
                and not (table.ground or self.attempt.generic)
                and predicate.kind == "relation"
            ):
                feedback.join_answers(self.symbols, table)
            completion.complete(
                self.graph, self.budget, self.attempt, self._unfinished[table.index :]
            )
            del self._unfinished[table.index :]

    def _run(self, table: AnswerTable, step: Step, states: list[State]) -> Task[None]:
        backlog: list[tuple[Step, Iterator[list[State]]]] = []
        while True:
            while states:
                table.step = step
                if self.symbols.has_sublists:
                    states = self._plain(table, step, states)
                result = step.run(self, table, states)
                if type(result) is GeneratorType:
                    result = yield from result
                if type(result) is not list:
                    backlog.append((step, result.batches))
                elif len(result) > BATCH:
                    backlog.append((step, in_batches(result)))
                elif result:
                    states, step = result, step.next
                    continue
                break
            if not backlog or table.done:
                return
            self.budget.check()
            step, batches = backlog[-1]
            table.step = step
            if (batch := next(batches, None)) is None:
                backlog.pop()
            states, step = batch or [], step.next

    def _plain(self, table: AnswerTable, step: Step, states: list[State]) -> list[State]:
        looks = ((state, step.inspected(self, table, state[0]), step.compares) for state in states)
        return [new for look in looks for new in expanded(self.symbols, self.budget, *look)]

    def _iterate(self, leader: AnswerTable, mark: int) -> Task[None]:
        """Feeds answers to waiting calls, round by round, while `leader` heads their cycle."""
        agenda, rounds, spent = self._agenda, 0, leader.spent
        while len(agenda) > mark and leader.low == leader.index:
            rounds += 1
            if rounds > MAX_DEPTH:
                raise _runaway(leader, f"answers build on each other {MAX_DEPTH:,} times over")
            batch, charged = agenda[mark:], False
            del agenda[mark:]
            for consumer in batch:
                self.budget.check()
                states, novel = self._feed(consumer, spent + 1)
                charged |= novel
                step = leader.step = cast(Step, consumer.step)
                yield from self._run(consumer.table, step.next, states)
                leader.low = min(leader.low, consumer.table.low)
            spent += charged

    def _feed(self, consumer: Consumer, spent: int) -> tuple[list[State], bool]:
        """The states that a consumer's new answers lead to, and whether any of them is charged."""
        answers = consumer.callee.answers[consumer.seen :]
        consumer.seen += len(answers)
        consumer.scheduled = False
        rows, charged = [], False
        for answer in answers if not consumer.table.done else ():
            args, key = answer.args or (), consumer.callee.key
            outputs = (new for new, old in zip(args, key, strict=True) if new is not old)
            if not answer.certain and any(recursion.is_novel(t, self.database) for t in outputs):
                charged = True
                if not self.attempt.admits(spent):
                    self.cut(consumer.table, (*consumer.state[1], answer))
                    continue
            rows.append((args, None if answer.certain else answer))
        states: list[State] = []
        assert consumer.bind is not None
        consumer.bind(consumer.state, consumer.callee, rows, states)
        return states, charged


def _bulk(key: Key) -> int:
    """What a call's long numbers, and its terms that must be copied, weigh in calls."""
    total = 0
    for term in key:
        if type(term) is int:
            total += term.bit_length() >> 9
        elif type(term) is Real:
            total += term.value.denominator.bit_length() >> 9
        elif type(term) is Symbolic and type(term.node) is Sum:
            total += term.node.weights[0].denominator.bit_length() >> 9
        elif type(term) is Pattern:
            found = occurrences(term)  # Repeats mean shared parts, which can double at each call.
            total += (term.depth >> 1) + 2 * (len(found) - len(set(found)))
    return total


def _runaway(table: AnswerTable, problem: str) -> LimitError:
    while table.predicate.kind == "auxiliary" and table.parent is not None:
        table = table.parent
    at = f", at {brief(table.predicate.atom(table.key))}" if table.predicate.name else ""
    return LimitError(f"runaway recursion: {problem}{at}", hint=RUNAWAY)
