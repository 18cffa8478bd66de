"""Gives ground expressions and comparisons their meaning in the ground model."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hplp.languages.hints import suggestion
from hplp.languages.pclp.objects import Objects, RandomObject
from hplp.languages.pclp.syntax import (
    FALSE,
    TRUE,
    Addition,
    Comparison,
    Datum,
    DrawRule,
    Expression,
    LogicVar,
    RandomTerm,
    Type,
    spell,
)
from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import LimitError, ModelError, Span, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.regions import satisfiable
from hplp_solver.trampoline import Steps, run

MAX_ANCESTORS = 100_000  # In a chain of uniformOtherObject definitions.
MAX_LISTED_OBJECTS = 1000
RELATIONS = {
    "=": operator.eq, "/=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip

Outcome = Datum | RandomObject | Node  # A Node is a random Real.


class Alternatives(NamedTuple):
    """The outcomes of an expression, each with its condition. Exactly one condition holds."""

    type: Type
    outcomes: dict[Any, Node]


def nearest(name: str, arity: int, known: Iterable[tuple[str, int]], prefix: str = "") -> str:
    """A hint for a predicate or function that nothing defines."""
    hint = suggestion(f"{prefix}{name}/{arity}", (f"{prefix}{n}/{a}" for n, a in known))
    return hint or "define it, or check its spelling"


def check_types(action: str, types: Sequence[Type], span: Span, numeric: bool) -> None:
    for other in types:
        if other != types[0]:
            mixed = {other, types[0]} == {"Integer", "Real"}
            hint = "an Integer is never a Real: write 1.0 for 1" if mixed else ""
            raise ModelError(f"type error: cannot {action} {types[0]} and {other}", span, hint)
    if numeric and types[0] not in ("Integer", "Real"):
        problem = f"type error: cannot {action} values of type {types[0]}"
        raise ModelError(problem, span, "this needs Integers or Reals")


def add_constants(terms: Sequence[Datum], span: Span) -> Datum:
    check_types("add", [term.type for term in terms], span, numeric=True)
    return Datum(terms[0].type, sum(term.value for term in terms))


def compare_constants(relation: str, left: Datum, right: Datum, span: Span) -> bool:
    _check_comparison(relation, left.type, right.type, span)
    return RELATIONS[relation](left.value, right.value)


def _check_comparison(relation: str, left: Type, right: Type, span: Span) -> None:
    ordered = relation not in ("=", "/=")
    check_types("order" if ordered else "compare", [left, right], span, ordered)


class Functions:
    def __init__(self, graph: Graph, definitions: Iterable[DrawRule]) -> None:
        self.graph, self.objects, self.budget = graph, Objects(graph), Budget()
        self._definitions: dict[tuple[str, int], list[DrawRule]] = defaultdict(list)
        self._exact: dict[tuple[str, tuple[Any, ...]], tuple[int, DrawRule]] = {}
        self._general: dict[tuple[str, int], list[tuple[int, DrawRule]]] = defaultdict(list)
        for position, definition in enumerate(definitions):
            name, args = definition.head.name, definition.head.args
            self._definitions[name, len(args)].append(definition)
            if LogicVar in map(type, args):
                self._general[name, len(args)].append((position, definition))
            else:
                self._exact[name, args] = position, definition
        # By function and arguments: the value, and the one that it has unless an earlier
        # instance has equal arguments.
        self._values: dict[tuple[str, tuple[Outcome, ...]], Alternatives] = {}
        self._own: dict[tuple[str, int], dict[tuple[Outcome, ...], Alternatives]] = defaultdict(
            dict
        )
        self._at_random: dict[tuple[str, int], list[tuple[Outcome, ...]]] = defaultdict(list)
        self._unfinished: set[tuple[str, tuple[Outcome, ...]]] = set()

    def condition(self, comparison: Comparison) -> Node:
        graph, relation = self.graph, comparison.relation
        left, right = map(self._value, comparison.args)
        _check_comparison(relation, left.type, right.type, comparison.span)
        if left.type in ("Integer", "Real"):
            a, b = self._number(left), self._number(right)
            if relation not in ("=", "/="):
                a, b = (a, b) if relation[0] == "<" else (b, a)
                return graph.less(a, b, strict=len(relation) == 1)
            equal = graph.equal(a, b)
        else:
            fewer, more = sorted([left.outcomes, right.outcomes], key=len)
            equal = graph.disjoin(
                graph.conjoin([here, more[y], self._same(x, y)])
                for x, here in fewer.items()
                for y in (more if left.type == "Object" else more.keys() & [x])
            )
        return equal if relation == "=" else graph.negate(equal)

    def node(self, expression: Expression) -> Node:
        """The value as one node. Strings and objects are spelled as in a program."""
        graph, value = self.graph, self._value(expression)
        if value.type == "Bool":
            return value.outcomes.get(TRUE, graph.false)
        if value.type in ("Integer", "Real"):
            return self._number(value)
        *branches, (_, last) = [(when, graph.const(str(c))) for c, when in self.listing(expression)]
        return graph.cases(branches, last)

    def type_of(self, expression: Expression) -> Type:
        return self._value(expression).type

    def listing(self, expression: Expression) -> list[tuple[Datum, Node]]:
        """Each constant that an expression can equal, with the condition that it does."""
        options = []
        for outcome, when in self._value(expression).outcomes.items():
            if isinstance(outcome, Datum):
                options.append((when, outcome))
            elif isinstance(outcome, RandomObject) and outcome.size <= MAX_LISTED_OBJECTS:
                for number in range(outcome.size):
                    there = self.graph.conjoin([when, self.objects.equal(outcome, number)])
                    options.append((there, Datum("Object", number)))
            else:
                span, hint = getattr(expression, "span", None), "compare it with a value"
                raise UnsupportedError(f"{expression} has too many values to list", span, hint)
        return list(self._collect(options).items())

    def _value(self, expression: Expression) -> Alternatives:
        self._unfinished.clear()
        return run(self._evaluate(expression, {}))

    def _number(self, value: Alternatives) -> Node:
        *branches, (_, last) = [
            (when, self.graph.const(x.value) if isinstance(x, Datum) else x)
            for x, when in value.outcomes.items()
        ]
        return self.graph.cases(branches, last)

    def _same(self, a: Any, b: Any) -> Node:
        if isinstance(b, RandomObject):
            a, b = b, a
        if isinstance(a, RandomObject) and isinstance(b, RandomObject):
            return self.objects.equal(a, b)
        if isinstance(a, RandomObject) and b.type == "Object":
            return self.objects.equal(a, b.value)
        return self.graph.const(a == b)

    def _collect(self, options: Iterable[tuple[Node, Any]]) -> dict[Any, Node]:
        conditions = defaultdict(list)
        for when, outcome in options:
            if when is not self.graph.false:
                conditions[outcome].append(when)
        return {outcome: self.graph.disjoin(whens) for outcome, whens in conditions.items()}

    def _mix(self, choices: Sequence[tuple[Node, Alternatives]], use: RandomTerm) -> Alternatives:
        types = sorted({value.type for _, value in choices})
        if len(types) > 1:
            raise ModelError(f"type error: {use} may be {' or '.join(types)}", use.span)
        if len(choices) == 1:
            return choices[0][1]
        options = (
            (self.graph.conjoin([chosen, when]), outcome)
            for chosen, value in choices
            for outcome, when in value.outcomes.items()
        )
        return Alternatives(types[0], self._collect(options))

    def _evaluate(
        self, expression: Expression, bound: Mapping[LogicVar, Any]
    ) -> Steps[Alternatives]:
        graph = self.graph
        if isinstance(expression, Datum | LogicVar):
            outcome = bound[expression] if isinstance(expression, LogicVar) else expression
            return Alternatives(getattr(outcome, "type", "Object"), {outcome: graph.true})
        args: list[Alternatives] = []
        for part in expression.args:
            args.append((yield self._evaluate(part, bound)))
        if isinstance(expression, Addition):
            check_types("add", [arg.type for arg in args], expression.span, numeric=True)
            total: Any = graph.add(*map(self._number, args))
            if hasattr(total, "value"):
                total = Datum(args[0].type, total.value)
            return Alternatives(args[0].type, {total: graph.true})
        combinations: list[tuple[Node, tuple[Outcome, ...]]] = [(graph.true, ())]
        for arg in args:
            if any(isinstance(outcome, Node) for outcome in arg.outcomes):
                problem = f"a random Real cannot be an argument of ~{expression.name}"
                raise UnsupportedError(problem, expression.span)
            self.budget.check()
            combinations = [
                (both, (*outcomes, outcome))
                for so_far, outcomes in combinations
                for outcome, when in arg.outcomes.items()
                if (both := graph.conjoin([so_far, when])) is not graph.false
            ]
        choices = []
        for when, outcomes in combinations:
            choices.append((when, (yield self._instance(expression, outcomes))))
        return self._mix(choices, expression)

    def _instance(self, use: RandomTerm, args: tuple[Outcome, ...]) -> Steps[Alternatives]:
        """In each world, the value of the first instance made that has equal arguments."""
        graph, key, function = self.graph, (use.name, args), (use.name, len(args))
        if key in self._values:
            return self._values[key]
        self.budget.check()
        if key in self._unfinished:
            raise ModelError(f"~{spell(*key)} is defined in terms of itself", use.span)
        if len(self._unfinished) > MAX_ANCESTORS:
            problem = f"~{use.name} has a chain of more than {MAX_ANCESTORS:,} parents"
            raise LimitError(problem, use.span, "define its first object last in the file")
        self._unfinished.add(key)
        own = yield self._define(use, args)
        self._unfinished.remove(key)
        at_random = RandomObject in map(type, args)
        choices = []
        unmatched: Node = graph.true
        for other in self._own[function] if at_random else self._at_random[function]:
            equal = graph.conjoin(map(self._same, args, other))
            if equal is not graph.false:
                choices.append((graph.conjoin([unmatched, equal]), self._own[function][other]))
                unmatched = graph.conjoin([unmatched, graph.negate(equal)])
        self._values[key] = self._mix([*choices, (unmatched, own)], use)
        self._own[function][args] = own
        if at_random:
            self._at_random[function].append(args)
        return self._values[key]

    def _candidates(self, use: RandomTerm, args: tuple[Outcome, ...]) -> list[DrawRule]:
        """The definitions that may match, the last in the file first."""
        function = use.name, len(args)
        if function not in self._definitions:
            hint = nearest(*function, self._definitions, "~")
            raise ModelError(f"undefined random function ~{use.name}/{len(args)}", use.span, hint)
        if RandomObject in map(type, args):
            return self._definitions[function][::-1]
        exact = [self._exact[use.name, args]] if (use.name, args) in self._exact else []
        return [found for _, found in sorted([*self._general[function], *exact], reverse=True)]

    def _define(self, use: RandomTerm, args: tuple[Outcome, ...]) -> Steps[Alternatives]:
        graph, name = self.graph, "~" + spell(use.name, args)
        choices = []
        unmatched: Node = graph.true
        for definition in self._candidates(use, args):
            bound: dict[Any, Outcome] = {}
            tests = [
                self._same(arg, bound.setdefault(part, arg) if type(part) is LogicVar else part)
                for part, arg in zip(definition.head.args, args, strict=True)
                if part != LogicVar("_")
            ]
            if (matches := graph.conjoin(tests)) is not graph.false:
                value = yield self._draw(name, definition, bound)
                choices.append((graph.conjoin([unmatched, matches]), value))
                unmatched = graph.conjoin([unmatched, graph.negate(matches)])
                if unmatched is graph.false:
                    break
        [unmatched] = self.objects.resolve([unmatched], self.budget)
        if satisfiable(graph, unmatched, self.budget) is not False:
            hint = f"add a definition for ~{spell(use.name, '_' * len(args))} before the others"
            raise ModelError(f"no definition of {name} for these arguments", use.span, hint)
        return self._mix(choices, use)

    def _draw(
        self, name: str, definition: DrawRule, bound: dict[Any, Outcome]
    ) -> Steps[Alternatives]:
        graph, (law, parameters), span = self.graph, definition.law, definition.head.span

        def variable(family: str, numbers: Iterable[Any]) -> Node:
            tag = object()  # Each draw is made once, and names alone may coincide.
            return graph.variable(name, FAMILIES[family], map(graph.const, numbers), tag, span)

        if law == "faulty":
            raise ModelError(*parameters)
        if law == "flip":
            heads = variable("flip", parameters)
            return Alternatives(
                "Bool", self._collect([(heads, TRUE), (graph.negate(heads), FALSE)])
            )
        if law == "norm":
            return Alternatives("Real", {variable("normal", parameters): graph.true})
        if law == "table":
            index = variable("categorical", [weight for _, weight in parameters])
            labels = enumerate(label for label, _ in parameters)
            outcomes = {label: graph.equal(index, graph.const(i)) for i, label in labels}
            graph.labels.update((when, f"{name} = {label}") for label, when in outcomes.items())
            return Alternatives("String", outcomes)
        if law == "uniformObjects":
            return Alternatives(
                "Object", {RandomObject(name, parameters[0], None, span): graph.true}
            )
        parent: Alternatives = yield self._evaluate(parameters[0], bound)
        if parent.type != "Object":
            problem = f"type error: uniformOtherObject needs an Object, not a {parent.type}"
            raise ModelError(problem, parameters[0].span)
        if any(x.size < 2 for x in parent.outcomes):
            raise ModelError(f"{parameters[0]} has only one object, so there is no other", span)
        return Alternatives(
            "Object",
            {RandomObject(name, x.size, x, span): when for x, when in parent.outcomes.items()},
        )
