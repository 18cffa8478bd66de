"""Turns .pclp text into statements, checking what can be seen in one statement alone."""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any

from hplp.languages.hints import suggestion
from hplp.languages.pclp import literals
from hplp.languages.pclp.syntax import (
    Addition,
    Atom,
    Comparison,
    Datum,
    Directive,
    DrawRule,
    Expression,
    Goal,
    LawSyntax,
    LogicVar,
    RandomTerm,
    Rule,
    Statement,
    variables,
)
from hplp.languages.tokens import MAX_NESTING, SourceText, TokenReader, too_deep
from hplp_solver.errors import ModelError, ParseError, Span

TOKEN = re.compile(
    r"""(?P<variable>[A-Z_]\w*) | (?P<name>[^\W\d]\w*) | (?P<Object>\#[0-9]+)
    | (?P<String>"(?:\\\s+\\|\\.|[^"\\\n])*")
    | (?P<Real>-?[0-9]+(?:\s*/\s*[0-9]+|(?:\.[0-9]+)?[eE][-+]?[0-9]{1,3}|\.[0-9]+))
    | (?P<Integer>-?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|[0-9]+))
    | (?P<mark><-|[<>/]=|\S)""",
    re.VERBOSE,
)
RELATIONS = ("=", "/=", "<", "<=", ">", ">=")
USAGE = {
    "flip": "flip(P) with P from 0.0 to 1.0",
    "norm": "norm(Mean, Sd) with a positive standard deviation",
    "uniformObjects": "uniformObjects(N) with a positive whole N",
    "uniformOtherObject": "uniformOtherObject(~name) with a random function",
}
HINTS = {
    ":": "a rule is written head <- goal, goal.",
    "%": "comments start with //",
    ";": "write a rule for each alternative",
    "\\": "there is no negation; inequality is /=",
    "-": "there is no subtraction; add a negative constant, as in I + -1",
    "*": "there are no products, only sums",
    "[": "there are no lists",
}


def parse(text: str, file: str, start: str) -> Any:
    """A "program" gives statements, a "question" a goal, and a "value" an expression."""
    parser = _PclpParser(SourceText(text, file))
    return parser.whole(getattr(parser, start))


def _number(expression: Expression) -> Fraction | None:
    numeric = isinstance(expression, Datum) and expression.type in ("Integer", "Real")
    return Fraction(expression.value) if numeric else None  # type: ignore[union-attr]


def _check_head(head: Atom | RandomTerm) -> None:
    for arg in head.args:
        if type(arg) not in (Datum, LogicVar):
            hint = f"write a variable X there, and X = {arg} in a rule's body"
            raise ParseError(f"a head takes constants and variables, not {arg}", head.span, hint)


def _faulty(problem: str, span: Span, hint: str = "") -> LawSyntax:
    """As in the original, a definition's mistake counts only once grounding reaches it."""
    return LawSyntax("faulty", (problem, span, hint))


class _PclpParser(TokenReader):
    def __init__(self, source: SourceText) -> None:
        super().__init__(source, TOKEN.finditer(literals.blank_comments(source)))
        self._depth = 0

    def hint(self) -> str:
        return HINTS.get(self.next.text[:1], "")

    def program(self) -> list[Statement]:
        statements = []
        while self.next.kind != "end":
            statements.append(self._statement())
            self.expect(".")
        return statements

    def question(self) -> Goal:
        goal = self._goal()
        self.accept(".")
        return goal

    def value(self) -> Expression:
        expression = self._sum()
        self.accept(".")
        return expression

    def _statement(self) -> Statement:
        if self.next.text in ("query", "evidence"):
            return Directive(self.take().text, self._goal())
        if self.next.text == "~":
            return self._definition()
        _check_head(head := self._call())
        return Rule(head, self.listed(self._goal) if self.accept("<-") else ())

    def _goal(self) -> Goal:
        is_name = self.next.kind == "name" and self.next.text not in literals.TRUTHS
        if is_name and self.peek() not in ("+", *RELATIONS):
            return self._call()
        span, left = self.here(), self._sum()
        if self.next.text not in RELATIONS:
            raise self.unexpected("a comparison such as = or <")
        return Comparison(self.take().text, (left, self._sum()), span)

    def _call(self) -> Atom:
        span = self.here()
        return Atom(self.take_kind("name").text, self.arguments(self._sum), span)

    def _sum(self) -> Expression:
        span, terms = self.here(), self.listed(self._term, "+")
        return Addition(terms, span) if terms[1:] else terms[0]

    def _term(self) -> Expression:
        if self.next.kind == "variable":
            return LogicVar(self.take().text)
        return self._function() if self.next.text == "~" else self._constant()

    def _constant(self) -> Datum:
        if self.next.kind in ("mark", "variable", "end"):
            raise self.unexpected("a value")
        span, (kind, text, _) = self.here(), self.take()
        return literals.constant(kind, text, span)

    def _function(self) -> RandomTerm:
        span, _ = self.here(), self.take()
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise too_deep(span)
        call = self._call()
        self._depth -= 1
        return RandomTerm(call.name, call.args, span)

    def _definition(self) -> DrawRule:
        _check_head(head := self._function())
        self.expect("~")
        law = self._table() if self.next.text == "{" else _named_law(self._call())
        if law.name == "uniformOtherObject":
            for variable in variables(parent := law.parameters[0]):
                if variable not in head.args or variable.name == "_":
                    law = _faulty(f"{variable} does not occur in {head}", parent.span)
        return DrawRule(head, law)

    def _entry(self) -> tuple[Span, Fraction | None, Datum]:
        place, weight = self.here(), _number(self._constant())
        self.expect(":")
        span, label = self.here(), self._constant()
        if label.type != "String":
            raise ModelError(f"the label {label} is not a String", span, "quote it")
        return place, weight, label

    def _table(self) -> LawSyntax:
        span, _, entries = self.here(), self.take(), self.listed(self._entry)
        self.expect("}")
        weights: dict[Datum, Fraction] = {}
        for place, weight, label in entries:
            if weight is None or weight < 0:
                return _faulty("a weight must be a number that is not negative", place)
            weights[label] = weights.get(label, 0) + weight
        if not (total := sum(weights.values())):
            return _faulty("all the weights are 0", span)
        return LawSyntax("table", tuple((label, w / total) for label, w in weights.items() if w))


def _named_law(call: Atom) -> LawSyntax:
    name, args, span = call.name, call.args, call.span
    match name, [_number(arg) for arg in args]:
        case "flip", [Fraction() as chance] if 0 <= chance <= 1:
            return LawSyntax(name, (chance,))
        case "norm", [Fraction() as mean, Fraction() as spread] if spread > 0:
            return LawSyntax(name, (mean, spread))
        case "uniformObjects", [Fraction() as size] if size > 0 and size.denominator == 1:
            return LawSyntax(name, (int(size),))
        case "uniformOtherObject", [None] if type(args[0]) is RandomTerm:
            return LawSyntax(name, args)
    if name in USAGE:
        return _faulty(f"the parameters of {name} are not valid", span, f"write {USAGE[name]}")
    hint = suggestion(name, USAGE) or f"use {' or '.join(USAGE)}"
    raise ModelError(f"unknown distribution {name}", span, hint)
