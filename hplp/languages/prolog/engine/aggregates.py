"""atleast and aggregate_all: counts, sums and extremes of uncertain solutions, as one number."""

from __future__ import annotations

from fractions import Fraction

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import MetaCall, given
from hplp.languages.prolog.engine.control import Subgoal
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.sublists import Members
from hplp.languages.prolog.engine.tables import ANSWERS, AnswerTable, State, Task, disjoined
from hplp.languages.prolog.numbers.arithmetic import Value
from hplp.languages.prolog.numbers.steps import compare
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.random.values import evaluate
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NIL,
    NUMERIC,
    OPEN,
    Real,
    Term,
    is_callable,
    is_symbolic,
    make,
    split_list,
)
from hplp.languages.prolog.unification import Key, Ties, resolve, unify
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node, Var
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.tallies import count_of


def aggregate(engine: Engine, kind: str, solutions: Members) -> tuple[Term, Node] | None:
    """The count, sum, max or min of the solutions that hold, and where there is one."""
    graph, arithmetic = engine.graph, engine.arithmetic
    if kind == "count":
        return engine.symbols.term(count_of(graph, (node for _, node in solutions))), graph.true
    if kind != "sum" and not solutions:
        return None
    values = [_number(term) for term, _ in solutions]
    if all(node is graph.true for _, node in solutions) and not any(
        isinstance(value, Node) for value in values
    ):
        return arithmetic.term(
            sum(values) if kind == "sum" else (max if kind == "max" else min)(values)
        ), graph.true
    pairs = [(node, arithmetic.node(v)) for v, (_, node) in zip(values, solutions, strict=True)]
    if kind == "sum":
        result = graph.add(*(graph.cases([pair], graph.const(0)) for pair in pairs))
        exists: Node = graph.true
    else:
        result = engine.symbols.extreme(pairs, greatest=kind == "max")
        exists = graph.disjoin(node for node, _ in pairs)
    if result.args and any(type(term) is Real for term, _ in solutions):
        engine.symbols.untyped.add(result)
    return engine.symbols.term(result), exists


def _number(term: Term) -> Value:
    if type(term) not in NUMERIC:
        raise ModelError(f"an aggregate needs finite numbers, but got {brief(term)}")
    return term if type(term) is int else Fraction(term.value) if type(term) is Real else term.node


class Aggregate(Subgoal):
    """Its predicate's arguments are the goal's variables, and then the number to aggregate."""

    def __init__(
        self, predicate: Predicate, arguments: Arguments, hidden: int, kind: str, result: Term
    ) -> None:
        super().__init__(predicate, arguments)
        self.hidden, self.kind, self.result = hidden, kind, result

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        graph, matcher = engine.graph, Matcher(engine, table)
        for state in states:
            callee = yield from self.complete(engine, table, state, ANSWERS)
            if callee.value is None:
                rows = instances(engine, callee, self.hidden)
                solutions = [(args[-1] if args else NIL, node) for args, node in rows]
                callee.value = [aggregate(engine, self.kind, solutions)]
            for number, exists in filter(None, callee.value):
                if new := given(engine, state, exists, graph.negate(callee.gap or graph.false)):
                    out += yield from matcher.match(new, self.result, number)
        return out


def instances(engine: Engine, table: AnswerTable, hidden: int) -> list[tuple[Key, Node]]:
    """The answers, told apart by all but their first `hidden` arguments.

    Two with symbolic numbers are one instance in the worlds where those are equal.
    """
    graph, blank = engine.graph, (None,) * hidden
    rows = list(disjoined(graph, ((blank + a[hidden:], n) for a, n in table.rows or ())).items())
    varying = {i for args, _ in rows for i, arg in enumerate(args) if is_symbolic(arg)}
    if not varying:
        return rows
    groups: dict[Key, list[tuple[Key, Node]]] = {}
    found = []
    for args, node in rows:
        rivals = groups.setdefault(tuple(a for i, a in enumerate(args) if i not in varying), [])
        engine.budget.check(len(rivals))
        repeats = [graph.conjoin([own, _same(engine, args, other)]) for other, own in rivals]
        found.append((args, graph.conjoin([node, graph.negate(graph.disjoin(repeats))])))
        rivals.append((args, node))
    return found


def _same(engine: Engine, left: Key, right: Key) -> Node:
    graph, symbols = engine.graph, engine.symbols
    ties: Ties = []
    for a, b in zip(left, right, strict=True):
        ground = a is not None and b is not None and OPEN.isdisjoint(map(type, (a, b)))
        if a != b and not (ground and unify(a, b, [], ties)):
            return graph.false
    for a, b in () if engine.attempt.generic else ties:  # There x(I) may be any other x.
        terms = [term for _, term in flattened(graph.subtract(symbols.node(a), symbols.node(b)))[0]]
        kinds = [term.family.kind if type(term) is Var else None for term in terms]
        if "continuous" in kinds and None not in kinds:  # Equal with probability 0.
            return graph.false
    return symbols.tie(ties)


class AtLeast(Step):
    def __init__(self, count: Term, goals: Term) -> None:
        self.count, self.goals = count, goals

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        graph = engine.graph
        for state in states:
            events = yield from self._events(engine, table, state)
            if events is None:  # The goals depend on the vote, so it is solved with their cycle.
                step = MetaCall(make("$atleast", self.count, self.goals))
                step.clause, step.goal, step.next = self.clause, self.goal, self.next
                out += yield from step.run(engine, table, [state])
                continue
            needs: list[Node] = []
            needed = yield from evaluate(engine, table, self.count, state, needs)
            enough = compare(engine, ">=", count_of(graph, events), needed)
            out += filter(None, [given(engine, state, *needs, enough)])
        return out

    def _events(self, engine: Engine, table: AnswerTable, state: State) -> Task[list[Node] | None]:
        goals, tail = split_list(listed := resolve(self.goals, state[0]))
        if tail != NIL or not all(map(is_callable, goals)):
            problem = f"atleast/2 needs a list of goals, but got {brief(listed)}"
            raise ModelError(problem, hint="write atleast(2, [down(a), down(b), down(c)])")
        events = []
        for goal in goals:
            predicate, terms = engine.procedures.dynamic(goal, self.clause)
            callee = yield from engine.call(table, predicate, Arguments(terms).key(state[0]), state)
            if callee.rows is None:
                return None
            events.append(callee.holds(engine.graph))
        return events
