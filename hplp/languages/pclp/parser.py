"""Turns .pclp text into statements, checking what can be seen in one statement alone."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from hplp.languages.pclp import literals
from hplp.languages.pclp.syntax import (
    Addition,
    Call,
    Comparison,
    Constant,
    Definition,
    Directive,
    Expression,
    Function,
    Goal,
    LawSyntax,
    Rule,
    Statement,
    Variable,
    variables,
)
from hplp_solver.errors import LimitError, ModelError, ParseError, Span

MAX_NESTING = 50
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
TOKEN_NAMES = {"RELATION": "a comparison such as = or <", "NAME": "a name", "VARIABLE": "a value"}


class Placed(NamedTuple):
    """An expression with its place, which constants and variables do not keep."""

    expression: Any
    span: Span
    depth: int = 0


def _bare(items: Sequence[Placed]) -> tuple[Any, ...]:
    return tuple(item.expression for item in items)


def _number(expression: Expression) -> Fraction | None:
    numeric = isinstance(expression, Constant) and expression.type in ("Integer", "Real")
    return Fraction(expression.value) if numeric else None  # type: ignore[union-attr]


def _check_head(head: Call | Function) -> None:
    for arg in head.args:
        if type(arg) not in (Constant, Variable):
            hint = f"write a variable X there, and X = {arg} in a rule's body"
            raise ParseError(f"a head takes constants and variables, not {arg}", head.span, hint)


def _faulty(problem: str, span: Span, hint: str = "") -> LawSyntax:
    """As in the original, a definition's mistake counts only once grounding reaches it."""
    return LawSyntax("faulty", (problem, span, hint))


class _Builder(Transformer):
    file = text = ""

    def span(self, token: Any) -> Span:
        return Span(self.file, token.line, token.column, self.text)

    def program(self, items: list[Statement]) -> list[Statement]:
        return items

    def question(self, items: list[Goal]) -> Goal:
        return items[0]

    def value(self, items: list[Placed]) -> Expression:
        return items[0].expression

    def constant(self, items: list[Token]) -> Placed:
        span = self.span(token := items[0])
        return Placed(literals.constant(token.type, token.value, span), span)

    def variable(self, items: list[Token]) -> Placed:
        return Placed(Variable(items[0].value), self.span(items[0]))

    def function(self, items: list[Any]) -> Placed:
        tilde, name, *args = items
        span, depth = self.span(tilde), 1 + max((arg.depth for arg in args), default=0)
        if depth > MAX_NESTING:
            raise LimitError(f"random functions are nested more than {MAX_NESTING} deep", span)
        return Placed(Function(name.value, _bare(args), span), span, depth)

    def sum(self, items: list[Placed]) -> Placed:
        if len(items) == 1:
            return items[0]
        span = items[0].span
        return Placed(Addition(_bare(items), span), span, max(item.depth for item in items))

    def call(self, items: list[Any]) -> Call:
        return Call(items[0].value, _bare(items[1:]), self.span(items[0]))

    def comparison(self, items: list[Any]) -> Comparison:
        left, relation, right = items
        return Comparison(relation.value, (left.expression, right.expression), left.span)

    def rule(self, items: list[Any]) -> Rule:
        _check_head(items[0])
        return Rule(items[0], tuple(items[1:]))

    def query(self, items: list[Any]) -> Directive:
        return Directive(items[0].value, items[1])

    evidence = query

    def definition(self, items: list[Any]) -> Definition:
        head, law = items[0].expression, items[1]
        _check_head(head)
        if law.name == "uniformOtherObject":
            for variable in variables(parent := law.parameters[0]):
                if variable not in head.args or variable.name == "_":
                    law = _faulty(f"{variable} does not occur in {head}", parent.span)
        return Definition(head, law)

    def named_law(self, items: list[Any]) -> LawSyntax:
        name, args, span = items[0].value, _bare(items[1:]), self.span(items[0])
        match name, [_number(arg) for arg in args]:
            case "flip", [Fraction() as chance] if 0 <= chance <= 1:
                return LawSyntax(name, (chance,))
            case "norm", [Fraction() as mean, Fraction() as spread] if spread > 0:
                return LawSyntax(name, (mean, spread))
            case "uniformObjects", [Fraction() as size] if size > 0 and size.denominator == 1:
                return LawSyntax(name, (int(size),))
            case "uniformOtherObject", [None] if type(args[0]) is Function:
                return LawSyntax(name, args)
        if name in USAGE:
            return _faulty(f"the parameters of {name} are not valid", span, f"write {USAGE[name]}")
        nearest = " or ".join(get_close_matches(name, USAGE, 1) or USAGE)
        raise ModelError(f"unknown distribution {name}", span, f"did you mean {nearest}?")

    def entry(self, items: list[Placed]) -> list[Placed]:
        return items

    def table(self, items: list[Any]) -> LawSyntax:
        weights: dict[Constant, Fraction] = {}
        for number, name in items[1:]:
            weight, label = _number(number.expression), name.expression
            if weight is None or weight < 0:
                return _faulty("a weight must be a number that is not negative", number.span)
            if label.type != "String":
                raise ModelError(f"the label {label} is not a String", name.span, "quote it")
            weights[label] = weights.get(label, 0) + weight
        if not (total := sum(weights.values())):
            return _faulty("all the weights are 0", self.span(items[0]))
        return LawSyntax("table", tuple((label, w / total) for label, w in weights.items() if w))


class Parser:
    """One for each program, since it holds the text that it is reading."""

    def __init__(self) -> None:
        self._builder = _Builder(visit_tokens=False)
        grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
        starts = ["program", "question", "value"]
        self._lark = Lark(grammar, parser="lalr", start=starts, transformer=self._builder)

    def parse(self, text: str, file: str, start: str) -> Any:
        """A "program" gives statements, a "question" a goal, and a "value" an expression."""
        text = unicodedata.normalize("NFC", text)  # As files are read.
        self._builder.text, self._builder.file = text, file
        code = literals.blank_comments(text, file)
        try:
            return self._lark.parse(code, start=start)
        except UnexpectedCharacters as error:
            at, expected, found = error.pos_in_stream or 0, error.allowed, repr(error.char)
        except UnexpectedToken as error:
            at, expected, found = (
                error.token.start_pos or 0,
                error.expected,
                repr(error.token.value),
            )
            if error.token.type == "$END":
                at, found = len(code.rstrip()), "end of the text"
        hint = HINTS.get(code[at : at + 1]) or f"expected {self._describe(expected)}"
        raise ParseError(
            f"syntax error: unexpected {found}", literals.span_at(text, file, at), hint
        )

    def _describe(self, expected: set[str]) -> str:
        marks = {
            t.name: repr(t.pattern.value) for t in self._lark.terminals if len(t.pattern.value) < 3
        }
        names = {**marks, **TOKEN_NAMES}
        return " or ".join(sorted({names[name] for name in expected if name in names})) or "the end"
