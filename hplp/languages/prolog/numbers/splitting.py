"""Splits a state on the values of a symbolic number, where a goal must look at it as syntax."""

from __future__ import annotations

import math
import sys

from hplp.languages.prolog.engine.calls import given
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import AnswerTable, State
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import Symbolic, replaced, symbols
from hplp.languages.prolog.unification import Key
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.nodes import Const, Equal, Node, Not, Var

MAX_WINDOW = 100_000


def outcomes(engine: Engine, table: AnswerTable, node: Node, state: State) -> list[Node] | None:
    """The values to try for `node`, or None if it is continuous. It cuts off an unbounded count."""
    graph, known = engine.graph, engine.symbols
    if (values := known.values(node)) is not None:
        return list(values)
    number = known.numeric_part(node)
    if not is_whole(number) or known.is_constant(node):
        return None
    first, last = window(engine, number)
    if last - first > MAX_WINDOW:
        problem = f"{brief(Symbolic(node))} has more than {MAX_WINDOW:,} likely values to try"
        raise LimitError(problem, hint="compare it with <, > or =:= instead")
    below = known.less(number, graph.const(first), True)
    outside = graph.disjoin([below, known.less(graph.const(last), number, True)])
    engine.cut(table, (*state[1], outside))
    return [*known.non_numbers(node), *map(graph.const, range(first, last + 1))]


def is_discrete(engine: Engine, node: Node) -> bool:
    known = engine.symbols
    return known.values(node) is not None or is_whole(known.numeric_part(node))


def window(engine: Engine, node: Node) -> tuple[int, int]:
    """The whole values of a count that this attempt grounds."""
    lo, hi = engine.symbols.range(node)
    centre, width = min(max(0, lo), hi), float(engine.attempt.counts)
    peaked = type(node) is Var and node.family.name in ("poisson", "binomial")
    if peaked and all(type(arg) is Const for arg in node.args):
        mean = math.prod(engine.symbols.range(arg)[1] for arg in node.args)
        centre = min(mean, sys.float_info.max / 2)
        width *= 1 + math.sqrt(centre) / 8
    return math.ceil(max(lo, centre - width)), math.floor(min(hi, centre + width))


def assume(engine: Engine, state: State, test: Node) -> State | None:
    """Like `given`, but it also sees whether the state has already fixed the tested value."""
    for part in state[1][-32:]:
        if part is test:
            return state
        if type(part) is Equal and type(test) is Equal:
            fixed = type(part.args[1]) is Const and type(test.args[1]) is Const
            if fixed and part.args[0] is test.args[0]:
                return None
        elif (type(part) is Not and part.args[0] is test) or (
            type(test) is Not and test.args[0] is part
        ):
            return None
    return given(engine, state, test)


def split(
    engine: Engine,
    table: AnswerTable,
    terms: Key,
    state: State,
    partial: bool = False,
    shallow: bool = False,
) -> list[tuple[Key, State]]:
    """The terms and the state in each case of the symbolic numbers in the terms.

    With `partial`, continuous ones stay; with `shallow`, so do those inside structures.
    """
    cases = [(terms, state)]
    for symbol in symbols(*(term for term in terms if not shallow or type(term) is Symbolic)):
        finer = []
        for known, (frame, condition) in cases:
            values = outcomes(engine, table, symbol.node, (frame, condition))
            if values is None and not (partial or engine.symbols.is_constant(symbol.node)):
                raise continuous(symbol)
            if values is None:
                finer.append((known, (frame, condition)))
            for value in values or ():
                engine.budget.check()
                term = engine.symbols.term(value)
                case = replaced(frame, symbol, term), condition
                if new := assume(engine, case, engine.symbols.test(symbol.node, value)):
                    finer.append((tuple(replaced(known, symbol, term)), new))
        cases = finer
    return cases


def continuous(symbol: Symbolic) -> UnsupportedError:
    return UnsupportedError(
        f"this goal must look at {brief(symbol)} as a term, but it has too many possible values",
        hint="compare a continuous value with <, > or =:=, or round it with floor",
    )
