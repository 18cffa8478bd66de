"""ProbLog's probabilistic facts, rules and annotated disjunctions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from fractions import Fraction

from hplp.languages.prolog.database import Choice
from hplp.languages.prolog.engine.calls import given
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.values import evaluate
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    OPEN,
    Real,
    Symbolic,
    Term,
    Variable,
    is_symbolic,
    joined,
    make_list,
    symbols,
)
from hplp.languages.prolog.unification import Frame, Key, Ties, is_ground, make_key, resolve, unify
from hplp_solver.distributions import CATEGORICAL, FLIP
from hplp_solver.distributions.choices import SLACK
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.errors import ModelError, Span, UnsupportedError
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Node, Var


def choose(
    graph: Graph,
    name: Term,
    tag: Hashable,
    weights: Sequence[Node],
    span: Span | None,
    guard: Node | None = None,
    exhaustive: bool = False,
) -> list[Node]:
    """Exclusive conditions with these probabilities, which sum to 1 if `exhaustive`, or to less."""
    return _options(graph, name, tag, _checked(graph, name, weights, span, exhaustive), span, guard)


def _checked(
    graph: Graph, name: Term, weights: Sequence[Node], span: Span | None, exhaustive: bool = False
) -> Sequence[Node]:
    """The parameters of a flip, or of a categorical variable with a last value for no head."""
    numbers = [number for number in map(number_of, weights) if number is not None]
    total = sum(numbers)
    if any(number < 0 for number in numbers) or (total > 1 and (total - 1) * SLACK > 1):
        shown = ", ".join(brief(Real(Fraction(number))) for number in numbers[:8])
        problem = f"the probability of {brief(name)} must lie between 0 and 1, but is {shown}"
        if len(weights) > 1 and total > 1:
            problem = f"the probabilities of {brief(name)} sum to {brief(Real(Fraction(total)))}"
        raise ModelError(problem, span, "the heads of one clause share a total of at most 1")
    if total > 1:  # By no more than the rounding of floats that another program printed.
        weights = [graph.scale(1 / Fraction(total), weight) for weight in weights]
    if len(weights) == 1:
        if not numbers:
            check_parameters(graph, FLIP, weights, span)
        return weights
    if len(numbers) < len(weights):
        if not exhaustive:
            weights = [*weights, graph.linear([(-1, weight) for weight in weights], 1)]
        check_parameters(graph, CATEGORICAL, weights, span)
    elif total < 1:
        weights = [*weights, graph.const(1 - total)]
    return weights


def _options(
    graph: Graph,
    name: Term,
    tag: Hashable,
    weights: Sequence[Node],
    span: Span | None,
    guard: Node | None,
) -> list[Node]:
    if len(weights) == 1:
        return [graph.variable(name, FLIP, weights, tag, span, guard)]
    index = graph.variable(name, CATEGORICAL, weights, tag, span, guard)
    return [
        graph.const(certain == 1)
        if type(certain := number_of(weight)) is int and certain in (0, 1)
        else graph.equal(index, graph.const(i))
        for i, weight in enumerate(weights)
    ]


class Choose(Step):
    """Ends a probabilistic clause's body: each instance of its variables makes one choice."""

    def __init__(self, choice: Choice, terms: list[Term], identity: list[Variable]) -> None:
        self.choice, self.identity = choice, identity
        self.heads, self.probabilities = terms[: len(terms) // 2], terms[len(terms) // 2 :]
        self._span: Span | None = None
        self.fixed = all(type(term) in (int, Real) for term in self.probabilities)

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        return [*self.identity, *self.heads, *self.probabilities]

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        if self.choice.chosen is None:
            self.choice.chosen = {}
        out, chosen, self._span = [], self.choice.chosen, self._span or self.span()
        for whole in states:
            key = make_key(self.identity, whole[0])
            cases = [(key, whole)]
            if any(map(is_symbolic, key)):
                cases = split(engine, table, key, whole, partial=True)
            for key, state in cases:
                needs: list[Node] = []
                if not self.fixed:
                    key = yield from self._computed(engine, table, key, state, needs)
                elif key not in chosen:
                    self._check_distinct(engine, key)
                    name = joined(self._instances(engine, state), ";")
                    weights, tag = self._constant(engine, name), (self.choice, key)
                    chosen[key] = _options(engine.graph, name, tag, weights, self._span, None)
                if new := given(engine, state, *needs, chosen[key][self.clause.position]):
                    out.append(new)
        return out

    def _constant(self, engine: Engine, name: Term) -> Sequence[Node]:
        """Checked once for all the clauses and instances that have these probabilities."""
        key = Choose, *self.probabilities
        if (weights := engine.memo.get(key)) is None:
            nodes = list(map(engine.symbols.node, self.probabilities))
            weights = engine.memo[key] = _checked(engine.graph, name, nodes, self._span)
        return weights

    def _computed(
        self, engine: Engine, table: AnswerTable, key: Key, state: State, needs: list[Node]
    ) -> Task[Key]:
        """Makes the choice for probabilities that the body works out, and gives its key."""
        name, weights = joined(self._instances(engine, state), ";"), []
        for term in self.probabilities:
            value = yield from evaluate(engine, table, term, state, needs)
            weights.append(engine.arithmetic.node(value))
        instance, chosen = (*key, *weights), self.choice.chosen
        assert chosen is not None
        if instance not in chosen:
            self._check_distinct(engine, key)
            tag, guard = (self.choice, key), _guard(engine.graph, state)
            chosen[instance] = choose(engine.graph, name, tag, weights, self._span, guard)
        return instance

    def _check_distinct(self, engine: Engine, key: Key) -> None:
        """`lucky(die)` and `lucky(3)` could be two choices, or one where the die shows 3."""
        if not (engine.database.variables and key and is_ground(key)):
            return
        declared, term = engine.declared, make_list(key)
        plain, named = engine.memo.setdefault(self.choice, ([], []))
        own, others = (named, plain) if declared.within(term) else (plain, named)
        own.append(term)
        for other in others:
            ties: Ties = []
            if unify(term, other, [], ties, defers=declared.defers):
                names = [t for tie in ties for t in tie if declared.is_name(t)]
                if names and not any(map(declared.is_listed, names)):
                    raise UnsupportedError(
                        f"this clause makes one choice for {brief(names[0])}, "
                        "and another for what may be its value",
                        hint=f"fetch the value first, as in {brief(names[0])} ~= V, and pass V",
                    )

    def _instances(self, engine: Engine, state: State) -> list[Term]:
        heads = [resolve(head, state[0]) for head in self.heads]
        for head in heads:
            if type(head) in OPEN:
                raise ModelError(
                    f"the probabilistic head {brief(head)} still has an unbound variable",
                    hint="bind it in the body or in the call: each ground instance is one choice",
                )
            for symbol in symbols(head) if is_symbolic(head) else ():
                if not self._may_name(engine, symbol, state):
                    raise UnsupportedError(
                        f"the probabilistic head {brief(head)} holds a continuous value",
                        hint="name the choice by something discrete, and use the value in the body",
                    )
        return heads

    def _may_name(self, engine: Engine, symbol: Symbolic, state: State) -> bool:
        """Two ways to compute a value may agree, and would then have to share their choice."""
        weights = [resolve(term, state[0]) for term in self.probabilities]
        node = symbol.node
        return type(node) is Var or engine.symbols.is_constant(node) or symbol in symbols(*weights)


def _guard(graph: Graph, state: State) -> Node:
    """Inside a cycle, a part of the condition is not known yet."""
    return graph.conjoin(part for part in state[1] if isinstance(part, Node))
