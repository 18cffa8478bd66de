"""The steps that fetch a random variable's value."""

from __future__ import annotations

from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import State, Table, Task
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.random.names import not_a_value
from hplp.languages.prolog.random.values import instances, read
from hplp.languages.prolog.terms import NUMERIC, Symbolic, Term, signature
from hplp.languages.prolog.unification import resolve


class Observe(Step):
    """`Name ~= Value`, or with `exists` just the test that the variable has a value."""

    def __init__(
        self, name: Term, target: Term, symbolic: bool, exists: bool = False, strict: bool = True
    ) -> None:
        self.strict = strict
        self.name, self.target, self.symbolic, self.exists = name, target, symbolic, exists

    def run(self, engine: Engine, table: Table, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        matcher = Matcher(engine, table, (self.target,), strict=self.strict)
        for state in (yield from instances(engine, table, [self.name], states, self.strict)):
            name = resolve(self.name, state[0])
            known = engine.declared.is_name(name)
            if not (known or type(name) in NUMERIC or engine.arithmetic.function(signature(name))):
                raise not_a_value(engine, name, "a random variable")
            if self.exists:
                value = yield from read(engine, table, name, state, self.strict)
                out += filter(None, [given(engine, state, value.exists)])
            else:
                out += yield from matcher.observe(state, name, self.target, self.symbolic)
        return out


class Fetch(Step):
    """Binds the node of an expression that a user asks about, whatever its type."""

    def __init__(self, expression: Term, result: Term) -> None:
        self.expression, self.result = expression, result

    def run(self, engine: Engine, table: Table, states: list[State]) -> Task[list[State]]:
        out = []
        for state in (yield from instances(engine, table, [self.expression], states, True)):
            term = resolve(self.expression, state[0])
            value = yield from read(engine, table, term, state, needed=True)
            node = value.node
            if value.exists is not engine.graph.defined(node):
                node = engine.graph.cases([(value.exists, node)], engine.graph.null)
            out.append(match(engine, state, [self.result], [Symbolic(node)]))
        return list(filter(None, out))
