"""Reads BLOG text into statements."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.visitors import Transformer_NonRecursive

from hplp.languages.blog import syntax
from hplp.languages.blog.powers import check_powers
from hplp.languages.blog.syntax import Binder, Name, Syntax, TypeName
from hplp.languages.blog.types import ANY, BOOLEAN, INTEGER, REAL, STRING
from hplp_solver.errors import LimitError, ParseError, Span
from hplp_solver.ir.nodes import NULL, Number

MAX_DIGITS = 300
_WORDS = {"true": (True, BOOLEAN), "false": (False, BOOLEAN), "null": (NULL, ANY)}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_EXPECTED = {
    "END": "`;`", "EQUAL": "`=`", "TILDE": "`~`", "THEN": "`then`", "IN": "`in`",
    "RPAR": "`)`", "RSQB": "`]`", "RBRACE": "`}`", "COMMA": "`,`", "BRACE": "`{`",
}  # fmt: skip


def parse_program(text: str, file: str) -> list[syntax.Statement]:
    return _parse(text, file, "program")


def parse_goal(text: str, file: str) -> syntax.Observation:
    """An expression, or `left = right` as in an `obs` statement."""
    return _parse(text, file, "goal")


def parse_number(text: str, span: Span | None) -> Number:
    digits, _, exponent = text.lower().partition("e")
    whole_digits = len(digits.partition(".")[0])
    if len(text) > MAX_DIGITS or not -400 < int(exponent or 0) + whole_digits <= MAX_DIGITS + 8:
        raise LimitError("this number is too large, too small or too long", span, "rescale it")
    value = Fraction(text)
    return value.numerator if value.denominator == 1 else value


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", start=["program", "goal"])


def _parse(text: str, file: str, start: str) -> Any:
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))  # As files are read.
    try:
        tree = _parser().parse(text, start)
    except UnexpectedInput as error:
        raise _explain(error, text, file) from None
    return _Builder(text, file).transform(tree)


def _explain(error: UnexpectedInput, text: str, file: str) -> ParseError:
    span = Span(file, max(error.line, 1), max(error.column, 1), text)
    at = error.pos_in_stream or 0
    if "/*" in text[max(at - 1, 0) : at + 2]:
        return ParseError("this comment never ends", span, "close it with */")
    if not isinstance(error, UnexpectedToken):
        if text[at] in "\"'":
            return ParseError("this string never ends", span, "close it on the same line")
        return ParseError(f"unexpected character {text[at]!r}", span, "remove it")
    found = f"`{error.token}`"
    if error.token.type == "$END":
        found = "the end of the text"
        span = span._replace(column=error.token.end_column or 1)
    accepted = error.accepts
    if "QUERY" in accepted:
        wanted = "a statement: type, distinct, fixed, random, origin, #, obs or query"
    elif "STRING" in accepted:
        wanted = "an expression"
    else:
        names = {"NAME": "a name", "NUMBER": "a number", **_EXPECTED}
        wanted = " or ".join(v for k, v in names.items() if k in accepted) or "an operator"
    hint = {
        "COMPARATOR": "comparisons do not chain; join them with &",
        "CONNECTIVE": "the connectives are & and |, written once",
        "EQUAL": "compare with ==",
    }.get(error.token.type, "")
    return ParseError(f"expected {wanted}, but found {found}", span, hint)


class _Builder(Transformer_NonRecursive):
    """One method for each rule of the grammar."""

    def __init__(self, text: str, file: str) -> None:
        super().__init__(visit_tokens=False)
        self.text, self.file = text, file
        self._bracketed: set[Syntax] = set()

    def _call_userfunc(self, tree: Tree, new_children: Any = None) -> Any:
        return getattr(self, tree.data)(*new_children)  # Lark's own would wrap our errors.

    def _span(self, token: Token) -> Span:
        return Span(self.file, token.line or 1, token.column or 1, self.text)

    def _between(self, first: Token, last: Token) -> str:
        return " ".join(self.text[first.end_pos : last.start_pos].split())

    def program(self, *statements: Any) -> list[syntax.Statement]:
        return [statement for statement in statements if not isinstance(statement, Token)]

    def goal(self, left: Syntax, right: Syntax | None) -> syntax.Observation:
        return syntax.Observation(" ".join(self.text.split()).removesuffix(";"), left, right)

    def types(self, *names: Name) -> syntax.TypeDeclaration:
        return syntax.TypeDeclaration(names)

    def distinct(self, kind: TypeName, *objects: tuple[Name, int | None]) -> syntax.Distinct:
        return syntax.Distinct(kind, objects)

    def fixed(self, *parts: Any) -> syntax.FunctionDefinition:
        return syntax.FunctionDefinition(False, *parts)

    def random(self, *parts: Any) -> syntax.FunctionDefinition:
        return syntax.FunctionDefinition(True, *parts)

    def origin(self, result: TypeName, name: Name, kind: TypeName, *_: Token) -> syntax.Origin:
        return syntax.Origin(result, name, kind)

    def number(self, *parts: Any) -> syntax.NumberStatement:
        return syntax.NumberStatement(*parts)

    def observation(
        self, start: Token, left: Syntax, right: Syntax | None, end: Token
    ) -> syntax.Observation:
        return syntax.Observation(self._between(start, end), left, right)

    def query(self, start: Token, expression: Syntax, end: Token) -> syntax.Query:
        return syntax.Query(self._between(start, end), expression)

    def object(self, name: Name, length: Token | None) -> tuple[Name, int | None]:
        if length is None:
            return name, None
        if not length.isdigit():
            raise ParseError("an array's length must be a whole number", self._span(length))
        return name, int(parse_number(length, self._span(length)))

    def row(self, *items: Any) -> tuple[Any, ...]:
        return items

    parameters = pairs = binders = dimension = row

    def origins(self, *names: Name) -> tuple[tuple[Name, Name], ...]:
        return tuple(zip(names[::2], names[1::2], strict=True))

    def binder(self, *parts: Any) -> Binder:
        return Binder(*parts)

    def type(self, name: Name, *rest: Any) -> TypeName:
        parts = tuple(part for part in rest if part)
        if len(rest) > 3 or any(inner.parts for part in parts for inner in part.parts):
            raise LimitError("this type is nested too deeply", name.span, "use a simpler one")
        return TypeName(name, parts, len(rest) - len(parts))

    def name(self, token: Token) -> Name:
        return Name(str(token), self._span(token))

    def _run(self, form: str, parts: Sequence[Any]) -> Syntax:
        if len(parts) == 1:
            return parts[0]
        return Syntax(form, parts[0].span, tuple(parts[::2]), tuple(map(self.name, parts[1::2])))

    def logic(self, *parts: Any) -> Syntax:
        return self._run("logic", parts)

    def chain(self, *parts: Any) -> Syntax:
        chain = self._run("chain", parts)
        if "^" in parts[1::2]:
            check_powers(chain, self._bracketed)
        return chain

    def bracketed(self, inner: Syntax) -> Syntax:
        self._bracketed.add(inner)
        return inner

    def compare(self, left: Syntax, operator: Token, right: Syntax) -> Syntax:
        return Syntax("compare", left.span, (left, right), str(operator))

    def prefix(self, operator: Token, operand: Syntax) -> Syntax:
        return Syntax("call", self._span(operator), (operand,), str(operator))

    def index(self, array: Syntax, index: Syntax) -> Syntax:
        return Syntax("index", array.span, (array, index))

    def numeral(self, token: Token) -> Syntax:
        span = self._span(token)
        kind = INTEGER if token.isdigit() else REAL
        return Syntax("literal", span, (), (parse_number(token, span), kind))

    def string(self, token: Token) -> Syntax:
        text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
        return Syntax("literal", self._span(token), (), (text, STRING))

    def word(self, token: Token) -> Syntax:
        if token in _WORDS:
            return Syntax("literal", self._span(token), (), _WORDS[token])
        return Syntax("name", self._span(token), (), str(token))

    def call(self, name: Token, arguments: tuple[Syntax, ...] = ()) -> Syntax:
        return Syntax("call" if arguments else "name", self._span(name), arguments, str(name))

    def named(self, name: Token, *parts: Any) -> Syntax:
        names = tuple(map(str, parts[::2]))
        return Syntax("named", self._span(name), parts[1::2], (str(name), names))

    def conditional(self, start: Token, *parts: Syntax) -> Syntax:
        if len(parts) == 3 and parts[2].form == "if":
            parts = parts[:2] + parts[2].args
        return Syntax("if", self._span(start), parts)

    def case(self, start: Token, subject: Syntax, pairs: tuple[Syntax, ...]) -> Syntax:
        return Syntax("case", self._span(start), (subject, *pairs))

    def quantifier(self, start: Token, binder: Binder, body: Syntax) -> Syntax:
        return Syntax(start.lower(), self._span(start), (body,), (binder,))

    def map(self, start: Token, pairs: tuple[Syntax, ...]) -> Syntax:
        return Syntax("map", self._span(start), pairs)

    def set(self, start: Token, members: tuple[Syntax, ...] = ()) -> Syntax:
        return Syntax("set", self._span(start), members)

    def array(self, start: Token, *rows: tuple[Syntax, ...]) -> Syntax:
        entries = tuple(entry for row in rows for entry in row)
        return Syntax("array", self._span(start), entries, tuple(len(row) for row in rows))

    def comprehension(
        self, start: Token, heads: Sequence[Syntax], binders: Any, condition: Syntax | None
    ) -> Syntax:
        span = self._span(start)
        condition = condition or Syntax("literal", span, (), _WORDS["true"])
        return Syntax("comprehension", span, (condition, *heads), binders)

    def count(self, counted: Syntax) -> Syntax:
        span = counted.span
        if counted.form == "name":  # A type, so count {x for T x}.
            binder = Binder(TypeName(Name(counted.detail, span), (), 0), Name("x", span))
            parts = Syntax("literal", span, (), _WORDS["true"]), Syntax("name", span, (), "x")
            counted = Syntax("comprehension", span, parts, (binder,))
        return Syntax("call", span, (counted,), "size")
