"""The steps that fetch a random variable's value."""

from __future__ import annotations

from dataclasses import dataclass

from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.random.names import not_a_value
from hplp.languages.prolog.random.values import instances, read
from hplp.languages.prolog.terms import NUMERIC, Pattern, Symbolic, Term, signature
from hplp.languages.prolog.unification import resolve


@dataclass(eq=False)
class Observe(Step):
    """`Name ~= Value`. With `differs`, its negation where the variables of both sides exist."""

    name: Term
    target: Term
    symbolic: bool
    differs: bool = False
    strict: bool = True

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        graph, sides = engine.graph, [self.name]
        if type(self.target) is Pattern and engine.declared.is_random(self.target):
            sides.append(self.target)
        for state in (yield from instances(engine, table, sides, states, self.strict)):
            name = resolve(self.name, state[0])
            known = engine.declared.is_name(name)
            if not (known or type(name) in NUMERIC or engine.arithmetic.function(signature(name))):
                raise not_a_value(engine, name, "a random variable")
            matcher = Matcher(engine, table, (self.target,), strict=self.strict)
            found = yield from matcher.observe(state, name, self.target, self.symbolic)
            if self.differs:
                # A label that this variable never takes need not exist as a variable.
                needs = matcher.needs[: 1 if engine.labels.is_value(self.target) else None]
                tests = ([x for x in own[len(state[1]) :] if x not in needs] for _, own in found)
                other = graph.negate(graph.disjoin(map(graph.conjoin, tests)))
                found = list(filter(None, [given(engine, state, *needs, other)]))
            out += found
        return out


class Fetch(Step):
    """Binds the node of an expression that a user asks about, whatever its type."""

    def __init__(self, expression: Term, result: Term) -> None:
        self.expression, self.result = expression, result

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out = []
        for state in (yield from instances(engine, table, [self.expression], states, True)):
            term = resolve(self.expression, state[0])
            value = yield from read(engine, table, term, state, needed=True)
            node = value.node
            if value.exists is not engine.graph.defined(node):
                node = engine.graph.cases([(value.exists, node)], engine.graph.null)
            out.append(match(engine, state, [self.result], [Symbolic(node)]))
        return list(filter(None, out))
