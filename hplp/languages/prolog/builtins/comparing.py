"""The standard order of terms: variables, numbers by value, atoms, strings, then structures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hplp.languages.prolog.builtins.registry import Context
from hplp.languages.prolog.engine.tables import State, Task
from hplp.languages.prolog.numbers.splitting import is_discrete
from hplp.languages.prolog.random.names import name_or_value
from hplp.languages.prolog.terms import (
    NUMERIC,
    OPEN,
    Real,
    Structure,
    Symbolic,
    Term,
    Text,
    Variable,
    has_functor,
    is_symbolic,
    rewrite,
    signature,
)
from hplp_solver.ir.nodes import Node


def rank(term: Term) -> tuple[Any, ...]:
    kind = type(term)
    if kind is int:
        return 1, term, 1
    if kind is Real:
        return 1, term.value, 0
    if kind is str:
        return 2, term
    if kind is Variable:
        return 0, term.index
    if kind is Symbolic:
        return (1,)
    return (3, term.value) if kind is Text else (4, len(term.args), term.name)


def compare(context: Context, left: Term, right: Term) -> tuple[Node, Node]:
    """The conditions that `left` comes before `right`, and that it does or they are the same."""
    symbols, graph = context.engine.symbols, context.engine.graph
    numbers: list[tuple[Node, Node]] = []  # The symbolic ones before the first plain difference.
    before, up_to = graph.false, graph.true
    stack = [(left, right)]
    while stack:
        a, b = stack.pop()
        if a is b:
            continue
        if Symbolic in (type(a), type(b)) and type(a) in NUMERIC and type(b) in NUMERIC:
            if a != b:
                numbers.append((symbols.node(a), symbols.node(b)))
        elif (first := rank(a)) != (second := rank(b)):
            before = up_to = graph.const(first < second)
            break
        elif isinstance(a, Structure):
            stack += reversed(list(zip(a.args, b.args, strict=True)))

    def lexical(x: Node, y: Node, rest: Node) -> Node:
        if rest is graph.true:
            return symbols.less(x, y, False)
        tied = graph.conjoin([symbols.less(x, y, False), rest])
        return graph.disjoin([symbols.less(x, y, True), tied])

    conditions: list[Node] = [before, up_to]
    for x, y in reversed(numbers):
        conditions = [lexical(x, y, rest) for rest in conditions]
    return conditions[0], conditions[1]


def valued(
    context: Context, terms: Sequence[Term], ties_matter: bool = False
) -> Task[list[tuple[list[Term], State]]]:
    """The terms in each case, with values in place of the names that comparing them would reach.

    With `ties_matter`, equal values would be taken for the same name.
    """
    if not any(map(context.engine.declared.within, terms)):
        return [(list(terms), context.state)]
    done, waiting = [], [(list(terms), context.state)]
    while waiting:
        found, state = waiting.pop()
        if not (names := _reached(context, found, ties_matter)):
            done.append((found, state))
            continue
        cases: list[tuple[dict[Term, Term], State]] = [({}, state)]
        for name in names:
            before, cases = cases, []
            for values, case in before:
                context.engine.budget.check()
                options = yield from context.matcher.fetch(case, name, True)
                cases += (({**values, name: value}, new) for value, new in options)
        waiting += (([rewrite(t, values.get) for t in found], case) for values, case in cases[::-1])
    return done


def _reached(context: Context, terms: list[Term], ties_matter: bool) -> list[Term]:
    """The next names whose values could decide the order. A column holds rival subterms."""
    declared = context.engine.declared
    columns = [(terms, True)]
    while columns:
        column, leading = columns.pop()
        if len(column := list(dict.fromkeys(column))) < 2:
            continue
        if names := [
            t for t in column if _stands_for_value(context, t, column, leading, ties_matter)
        ]:
            return names
        groups: dict[Any, list[Term]] = {}
        for term in column:
            if isinstance(term, Structure) and not declared.is_name(term):
                groups.setdefault(signature(term), []).append(term)
        for group in groups.values():
            inner = []
            for position, args in enumerate(zip(*(term.args for term in group), strict=True)):
                inner.append((list(args), leading and not position))
                if _decides(context, args):
                    break
            columns += reversed(inner)
    return []


def _decides(context: Context, column: tuple[Term, ...]) -> bool:
    """Whether these terms differ from each other, except with probability 0."""
    engine = context.engine
    return len(set(column)) == len(column) and not any(
        is_discrete(engine, term.node) if type(term) is Symbolic else is_symbolic(term)
        for term in column
    )


def _stands_for_value(
    context: Context, term: Term, column: list[Term], leading: bool, ties_matter: bool
) -> bool:
    engine, declared = context.engine, context.engine.declared
    if type(term) in OPEN or not declared.is_random(term):
        return False
    if has_functor(term, "-", 2) and all(has_functor(other, "-", 2) for other in column):
        return False  # These are pairs.
    if engine.labels.is_value(term):
        return False
    if not (declared.is_name(term) and declared.is_listed(term)):
        return True
    # A name that serves as a key stays one among other keys, and as the second part of a pair.
    others = [other for other in column if other != term]
    names = [other for other in others if declared.is_name(other)]
    if not leading or not (names or any(declared.may_equal(term, other) for other in others)):
        return False
    if ties_matter and names and not context.matcher.is_written(term, context.state):
        raise name_or_value(term, names[0], listed=True)
    return True
