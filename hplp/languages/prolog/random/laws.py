"""Reads a distribution as written into a law, from which a variable can be made."""

from __future__ import annotations

import math
from collections.abc import Hashable
from fractions import Fraction
from typing import TYPE_CHECKING

from hplp.languages.prolog.database import nearest
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.random import vectors
from hplp.languages.prolog.random.assembly import GroundLaw
from hplp.languages.prolog.random.values import evaluate, read
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    OPEN,
    Real,
    Term,
    has_functor,
    is_callable,
    make,
    operands,
    parts,
    signature,
    split_list,
)
from hplp.languages.prolog.unification import resolve
from hplp_solver.distributions import CATEGORICAL, FAMILIES, STUDENT_T, UNIFORM_INT, Family
from hplp_solver.distributions.choices import SLACK
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Node

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine

_DC_NAMES = {"contUniform": "uniform", "bool": "flip", "invgamma": "inverse_gamma"}
_OTHER_NAMES = {"bernoulli": "flip", "categorical": "finite", "discrete": "finite"}  # For hints.
_OTHER_NAMES |= {"exp": "exponential", "t": "student_t", "constant": "val", "delta": "val"}
_SPECIAL_CASES = {
    "halfnormal": "truncated(normal(0, Sd), 0, inf)",
    "cauchy": "student_t(1, Loc, Scale)",
    "halfcauchy": "truncated(student_t(1, 0, Scale), 0, inf)",
    "chisquared": "gamma(Df / 2, 2)",
    "chisquare": "gamma(Df / 2, 2)",
    "erlang": "gamma(Stages, 1 / Rate)",
    "rayleigh": "weibull(2, sqrt(2) * Sigma)",
    "truncatednormal": "truncated(normal(Mean, Sd), Lo, Hi)",
}
_LISTED = ("finite", "propfinite", "logfinite")


def weighted_items(distribution: Term) -> list[tuple[Term, Term]] | None:
    """The weights and values of `{W: V, ...}` or `finite([W: V, ...])`."""
    if has_functor(distribution, "{}", 1):
        items = operands(distribution.args[0], ",")
    elif signature(distribution) in [(name, 1) for name in _LISTED]:
        items = _elements(distribution.args[0], distribution)
    else:
        return None
    for item in items:
        if not has_functor(item, ":", 2):
            hint = "write {0.3: yes, 0.7: no}, with brackets around a region of several parts"
            raise ModelError(f"expected Weight: Value, but got {brief(item)}", hint=hint)
    return [item.args for item in items]


def _elements(term: Term, distribution: Term) -> list[Term]:
    items, tail = split_list(term)
    if tail != NIL:
        raise ModelError(f"{distribution.name} needs a list, but got {brief(term)}")
    return items


def normalised(graph: Graph, weights: list[Node]) -> list[Node]:
    """Weights that another program printed may miss a total of 1 by their rounding."""
    numbers = [number for number in map(number_of, weights) if number is not None]
    total = Fraction(sum(numbers))
    if len(numbers) == len(weights) and total != 1 and abs(total - 1) * SLACK <= 1:
        return [graph.scale(1 / total, weight) for weight in weights]
    return weights


class Reader:
    """Reads one distribution in one state. `needs` gathers where its parameters exist."""

    def __init__(self, engine: Engine, table: AnswerTable, state: State, tag: Hashable) -> None:
        self.engine, self.table, self.state, self.tag = engine, table, state, tag
        self.needs: list[Node] = []
        self.floats: set[int] = set()

    def law(self, term: Term) -> Task[GroundLaw]:
        engine, term = self.engine, resolve(term, self.state[0])
        if not is_callable(term):
            hint = "write val(Value) for a fixed value"
            raise ModelError(f"{brief(term)} is not a distribution", hint=hint)
        if has_functor(term, CONS, 2):
            hint = "write uniform([a, b]) or {0.3: a, 0.7: b}"
            raise ModelError(f"the list {brief(term)} is not a distribution", hint=hint)
        name, args = parts(term)
        family = engine.families.get(name)
        if family is None:
            if (items := weighted_items(term)) is not None:
                return (yield from self._finite(name, items))
            if name == "val" and len(args) == 1:
                return self.made(None, [], [(yield from self.value(args[0]))])
            if name == "uniform" and len(args) == 1:
                return (yield from self._uniform(term))
            if name == "student" and len(args) == 1:
                return self.made(STUDENT_T, (yield from self.numbers([*args, 0, 1])))
            if name == "student" and len(args) == 3:  # DC's last parameter is the squared scale.
                parameters = [*args[:2], make("sqrt", args[2])]
                return self.made(STUDENT_T, (yield from self.numbers(parameters)))
            if name == "truncated":
                return (yield from self._truncated(args))
            if vectors.is_vector(name, args):
                return (yield from vectors.law(self, name, args))
            if name not in FAMILIES and engine.declared.is_random(term):
                hint = f"write val({brief(term)}) for a variable that equals it"
                raise ModelError(f"{brief(term)} is a value, not a distribution", hint=hint)
            family = self._family(name, len(args))
        if any(has_functor(arg, "=", 2) for arg in args):
            return self.made(family, (yield from self._named(family, args)))
        return self.made(family, (yield from self.numbers(args)))

    def _named(self, family: Family, args: tuple[Term, ...]) -> Task[list[Node]]:
        from hplp_solver.distributions.named import positional  # Few programs need it.

        for arg in args:
            if not has_functor(arg, "=", 2) or type(arg.args[0]) is not str:
                hint = "name all parameters or none, as in normal(mean = 0, sd = 1)"
                raise ModelError(f"expected name = Value, but got {brief(arg)}", hint=hint)
        names, terms = zip(*(arg.args for arg in args), strict=True)
        nodes = yield from self.numbers(terms)
        return positional(self.engine.graph, family, list(zip(names, nodes, strict=True)))

    def _truncated(self, args: tuple[Term, ...]) -> Task[GroundLaw]:
        from hplp_solver.distributions.truncated import truncate, truncated_weights

        engine, hint = self.engine, "write truncated(normal(0, 1), 0, inf)"
        if len(args) != 3:
            raise ModelError("truncated takes a distribution and two ends", hint=hint)
        law = yield from self.law(args[0])
        ends = []
        for term, far in zip(args[1:], (-math.inf, math.inf), strict=True):
            end = yield from evaluate(engine, self.table, term, self.state, self.needs)
            if type(end) is float and end != far:
                raise ModelError("the lower end of truncated must come first", hint=hint)
            ends.append(None if type(end) is float else engine.arithmetic.node(end))
        if law.values is not None:
            if any(map(engine.symbols.non_numbers, law.values)):
                raise ModelError(f"{brief(args[0])} has values that are not numbers", hint=hint)
            weights: list[Node] = list(law.parameters) or [engine.graph.const(1)]
            weights = truncated_weights(engine.graph, weights, law.values, *ends)
            return self.made(CATEGORICAL, weights, list(law.values))
        assert law.family
        return self.made(*truncate(engine.graph, law.family, law.parameters, *ends))

    def made(
        self, family: Family | None, parameters: list[Node], values: list[Node] | None = None
    ) -> GroundLaw:
        exists = self.engine.graph.conjoin(self.needs)
        listed = None if values is None else tuple(values)
        return GroundLaw(
            self.tag, family, tuple(parameters), listed, exists, frozenset(self.floats)
        )

    def _family(self, name: str, arity: int) -> Family:
        family = FAMILIES.get(_DC_NAMES.get(name, name))
        if family is None or family is CATEGORICAL:
            families = {**FAMILIES, **self.engine.families}
            known = [(n, len(f.parameters)) for n, f in families.items() if f is not CATEGORICAL]
            meant = _OTHER_NAMES.get(name, name)
            hint = nearest(meant, arity, [*known, ("finite", 1), ("val", 1), ("truncated", 3)])
            if spelt := _SPECIAL_CASES.get(name.replace("_", "").lower()):
                hint = f"write {spelt}"
            hint = hint or f"the distributions are {', '.join(sorted(dict(known)))}, finite and val"
            raise ModelError(f"there is no distribution called {name}", hint=hint)
        return family

    def numbers(self, terms: list[Term] | tuple[Term, ...]) -> Task[list[Node]]:
        nodes = []
        for term in terms:
            value = yield from evaluate(self.engine, self.table, term, self.state, self.needs)
            nodes.append(self.engine.arithmetic.node(value))
        return nodes

    def value(self, term: Term, literal: bool = False) -> Task[Node]:
        """Names and arithmetic are evaluated; any other term is a value as it stands."""
        engine = self.engine
        if type(term) in OPEN:
            hint = "bind it in the body; an atom starts with a lower-case letter"
            raise ModelError(f"the value {brief(term)} has an unbound variable", hint=hint)
        computed = signature(term) in engine.database.variables or engine.declared.is_expression(
            term
        )
        if computed and not literal:
            value = yield from read(engine, self.table, term, self.state)
            self.floats |= value.floats
            if value.exists is engine.graph.defined(value.node):
                return value.node
            return engine.graph.cases([(value.exists, value.node)], engine.graph.null)
        if type(term) is Real and term.value.denominator == 1:
            self.floats.add(term.value.numerator)
        return engine.symbols.node(term)

    def _is_pair(self, term: Term) -> bool:
        """Among listed values, `1-2` is no difference."""
        declared = self.engine.database.variables
        return has_functor(term, "-", 2) and all(
            type(arg) in (int, Real, str) and signature(arg) not in declared for arg in term.args
        )

    def _finite(self, name: str, items: list[tuple[Term, Term]]) -> Task[GroundLaw]:
        graph, apply = self.engine.graph, self.engine.arithmetic.apply
        for weight, value in items:
            known = signature(weight) in self.engine.database.variables
            if type(weight) is str and type(value) is Real and not known:
                hint = f"the weight comes first: {brief(value)}: {brief(weight)}"
                raise ModelError(f"{brief(weight)} is not a weight", hint=hint)
        weights = yield from self.numbers([weight for weight, _ in items])
        if name == "logfinite":
            weights = [apply(operators.EXP, weight) for weight in weights]
        if name in ("propfinite", "logfinite"):
            total = graph.add(*weights)
            if number_of(total) == 0:
                raise ModelError("the weights of propfinite are all 0")
            weights = [apply(operators.DIV, weight, total) for weight in weights]
        return (yield from self._choice(normalised(graph, weights), [value for _, value in items]))

    def _uniform(self, term: Term) -> Task[GroundLaw]:
        [options] = term.args
        if has_functor(options, ":", 2):
            return self.made(UNIFORM_INT, (yield from self.numbers(options.args)))
        if not has_functor(options, CONS, 2) and options != NIL:
            hint = "write uniform(Lo, Hi), uniform([a, b, c]), or uniform(Lo:Hi) for integers"
            raise ModelError(
                f"uniform needs a list or two ends, but got {brief(options)}", hint=hint
            )
        items = _elements(options, term)
        weight = self.engine.graph.const(Fraction(1, len(items) or 1))
        return (yield from self._choice([weight] * len(items), items))

    def _choice(self, weights: list[Node], items: list[Term]) -> Task[GroundLaw]:
        """With nothing to choose from, the variable has no value."""
        values, labels = [], self.engine.labels.among(self.table.predicate, items)
        for item in items:
            values.append((yield from self.value(item, item in labels or self._is_pair(item))))
        if not values:
            return self.made(None, [], [self.engine.graph.null])
        return self.made(CATEGORICAL, weights, values)
