"""The values of random variables, and of the expressions that name them."""

from __future__ import annotations

from fractions import Fraction
from typing import NamedTuple

from hplp.languages.prolog import scope
from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers import arithmetic
from hplp.languages.prolog.numbers.splitting import assume, continuous, outcomes
from hplp.languages.prolog.random.assembly import RandomValue, assemble
from hplp.languages.prolog.random.names import nonexistent, not_a_value, random_part
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    Pattern,
    Real,
    Symbolic,
    Term,
    Variable,
    compound,
    parts,
    rewrite,
    signature,
    subterms,
)
from hplp.languages.prolog.unification import fresh, resolve
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node


def _declarations(
    engine: Engine, table: AnswerTable, name: Term, state: State
) -> Task[AnswerTable]:
    functor, args = parts(name)
    predicate = engine.database.variables[functor, len(args)]
    callee = yield from engine.call(table, predicate, Arguments(args).key(state[0]), state)
    if callee.rows is None:
        raise ModelError(
            f"the random variable {brief(name)} depends on itself",
            hint="give each step its own variable, as in x(T) ~ normal(x(S), 1) :- S is T - 1",
        )
    return callee


def instances(
    engine: Engine, table: AnswerTable, terms: list[Term], states: list[State], needed: bool = False
) -> Task[list[State]]:
    """Binds the unbound arguments of the names in `terms`, in each way that is declared.

    If their values are `needed`, a name with no instance in any world is a mistake.
    """
    declared = engine.database.variables

    def is_evaluated(term: Term) -> bool:
        function = engine.arithmetic.function(signature(term))
        return type(term) is Pattern and not (function and function.quoting)

    done, waiting = [], states[::-1]
    while waiting:
        state = waiting.pop()
        resolved = [t for term in terms if type(t := resolve(term, state[0])) is Pattern]
        names = [
            part
            for part in subterms(resolved, is_evaluated)
            if type(part) is Pattern and signature(part) in declared
        ]
        if not names:
            done.append(state)
            continue
        name = next(n for n in names if not any(m in names for m in n.args))  # Innermost first.
        waiting += reversed((yield from _declared(engine, table, name, state, needed)))
    return done


def _declared(
    engine: Engine, table: AnswerTable, name: Term, state: State, needed: bool
) -> Task[list[State]]:
    """A random part of the name matches anything here; `value_of` then selects by its value."""
    predicate = engine.database.variables[name.name, len(name.args)]
    frame = state[0][:]
    args = list(name.args)
    masked = []
    for position in range(len(args)):
        if random_part(engine, predicate, name, [position]) is not None:
            args[position] = fresh(frame)
            masked.append(position)
    callee = yield from _declarations(
        engine, table, compound(name.name, tuple(args)), (frame, state[1])
    )
    if not callee.rows and callee.gap is None:
        assemble(engine, callee)  # It raises if no head matches.
        if needed:
            raise nonexistent(engine, name)
    rows = (
        tuple(name.args[i] if i in masked else arg for i, arg in enumerate(found))
        for found, _ in callee.rows or ()
    )
    return list(filter(None, (match(engine, state, name.args, row) for row in dict.fromkeys(rows))))


def value_of(engine: Engine, table: AnswerTable, name: Term, state: State) -> Task[RandomValue]:
    """The value of a ground name. A random part inside the name selects among variables."""
    graph = engine.graph
    predicate: Predicate = engine.database.variables[parts(name)[0], len(parts(name)[1])]
    known = predicate.tables.get(parts(name)[1])
    if known is not None and known.final and known.value is not None:
        return known.value
    part = random_part(engine, predicate, name, range(predicate.arity))
    if part is None:
        callee = yield from _declarations(engine, table, name, state)
        if callee.gap is graph.true:
            return RandomValue(graph.null, graph.false)
        if callee.value is None:
            callee.value = assemble(engine, callee)
        return callee.value
    if type(part) is Symbolic:
        key = RandomValue(part.node, graph.true)
    else:
        key = yield from value_of(engine, table, part, state)
    options = outcomes(engine, table, key.node, state)
    if options is None:
        raise continuous(part)
    nodes, exists, floats = {}, {}, frozenset[int]()
    for option in options:
        engine.budget.check()
        if case := assume(engine, state, engine.symbols.test(key.node, option)):
            term = key.term(engine, option)
            chosen = rewrite(name, lambda t, new=term: new if t == part else None)  # type: ignore[misc]
            nodes[option], exists[option], more = yield from value_of(engine, table, chosen, case)
            floats |= more
    total = len(nodes) == len(options) and engine.symbols.values(key.node) is not None
    if total and nodes and key.exists is graph.true:  # The last option serves as the default.
        defaults = nodes[options[-1]], exists[options[-1]]
    else:
        defaults = graph.null, graph.false
    node = graph.select(key.node, nodes, defaults[0])  # type: ignore[arg-type]
    present = graph.select(key.node, exists, defaults[1])  # type: ignore[arg-type]
    return RandomValue(node, graph.conjoin([key.exists, present]), floats)


def needed_value(engine: Engine, table: AnswerTable, name: Term, state: State) -> Task[RandomValue]:
    """A name that has a value in no world is taken for a slip, which would drop a whole clause."""
    value = yield from value_of(engine, table, name, state)
    if value.node is engine.graph.null:
        functor, args = parts(name)
        own = engine.database.variables[functor, len(args)].tables.get(args)
        if table.cutoff is None or (own is not None and own.final):
            raise nonexistent(engine, name)
    return value


class _Application(NamedTuple):
    name: str
    function: arithmetic.Evaluable
    arity: int


def evaluate(
    engine: Engine, table: AnswerTable, term: Term, state: State, needs: list[Node]
) -> Task[arithmetic.Value]:
    """Adds to `needs` the conditions under which the variables in the expression exist."""
    values: list[arithmetic.Value] = []
    stack = [resolve(term, state[0])]
    while stack:
        term = stack.pop()
        kind = type(term)
        if kind is int:
            values.append(term)
        elif kind is Real:
            values.append(term.value)
        elif kind is Symbolic:
            values.append(term.node)
        elif kind is _Application:
            start = len(values) - term.arity
            values[start:] = [
                engine.arithmetic.compute(term.name, term.function, tuple(values[start:]))
            ]
        elif (found := signature(term)) in engine.database.variables:
            if kind is Pattern:
                raise not_a_value(
                    engine, next(t for t in subterms([term], bool) if type(t) is Variable), "a name"
                )
            value = yield from needed_value(engine, table, term, state)
            needs.append(value.exists)
            values.append(_number(engine, term, value))
        elif found and (function := engine.arithmetic.function(found)):
            if function.quoting:
                node = function.quoting(engine, table.step, *parts(term)[1])
                values.append(node if (number := number_of(node)) is None else Fraction(number))
                continue
            stack += _Application(found[0], function, found[1]), *reversed(parts(term)[1])
            if len(stack) % 1024 < 2:
                engine.budget.check()
        else:
            scope.check_number(term)
            raise not_a_value(engine, term, "a number or a random variable")
    return values[0]


def _number(engine: Engine, name: Term, value: RandomValue) -> arithmetic.Value:
    if others := engine.symbols.non_numbers(value.node):
        shown = brief(engine.symbols.term(others[0]))
        raise ModelError(
            f"arithmetic needs a number, but {brief(name)} can be {shown}",
            hint=f"test it with {brief(name)} ~= {shown}",
        )
    if number_of(value.node) is None:
        return value.node
    term = value.term(engine, value.node)
    return term if type(term) is int else term.value


def read(
    engine: Engine, table: AnswerTable, term: Term, state: State, needed: bool = False
) -> Task[RandomValue]:
    """The value of a random variable of any type, or of an arithmetic expression."""
    if signature(term) in engine.database.variables and type(term) is not Pattern:
        return (yield from (needed_value if needed else value_of)(engine, table, term, state))
    needs: list[Node] = []
    number = yield from evaluate(engine, table, term, state, needs)
    node, graph = engine.arithmetic.node(number), engine.graph
    whole_float = type(number) is not int and type(number_of(node)) is int
    floats = frozenset([int(number)] if whole_float and not isinstance(number, Node) else [])
    return RandomValue(node, graph.conjoin([*needs, graph.defined(node)]), floats)
