"""Reads BLOG text into statements. Keywords ignore case, and are names where no keyword can be."""

from __future__ import annotations

import re
from fractions import Fraction

from hplp.languages.blog import syntax
from hplp.languages.blog.powers import check_powers
from hplp.languages.blog.syntax import Binder, Name, Syntax, TypeName
from hplp.languages.blog.types import ANY, BOOLEAN, INTEGER, REAL, STRING
from hplp.languages.tokens import SourceText, TokenReader
from hplp_solver.errors import LimitError, ParseError, Span
from hplp_solver.ir.nodes import NULL, Number

MAX_DIGITS = 300
NUMERAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(
    rf"""[\s\ufeff]+|//.*|/\*[\s\S]*?\*/|(?P<name>[^\W\d]\w*)|(?P<number>{NUMERAL})"""
    r"""|(?P<string>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
    r"""|(?P<unclosed>/\*[\s\S]*|["'].*)|(?P<mark>[<>=!]=|[=-]>|.)"""
)
# From the loosest to the tightest. As in BLOG, & and | share a level, and so do * / % and ^.
_LEVELS = [
    ("logic", {"=>"}),
    ("logic", set("&|")),
    ("compare", {"<", "<=", ">", ">=", "==", "!="}),
    ("chain", set("+-")),
    ("chain", set("*/%^")),
]
_COMPARISON, _SUM = 2, 3
_PREFIXES = set("+-!@")
_WORDS = {"true": (True, BOOLEAN), "false": (False, BOOLEAN), "null": (NULL, ANY)}
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_HINTS = {
    **dict.fromkeys(_LEVELS[_COMPARISON][1], "comparisons do not chain; join them with &"),
    **dict.fromkeys("&|", "the connectives are & and |, written once"),
    "=": "compare with ==",
}


def parse_program(text: str, file: str) -> list[syntax.Statement]:
    parser = _BlogParser(text, file)
    return parser.whole(parser.program)


def parse_goal(text: str, file: str) -> syntax.Observation:
    """An expression, or `left = right` as in an `obs` statement."""
    parser = _BlogParser(text, file)
    return parser.whole(parser.goal)


def parse_number(text: str, span: Span | None) -> Number:
    digits, _, exponent = text.lower().partition("e")
    whole_digits = len(digits.partition(".")[0])
    if len(text) > MAX_DIGITS or not -400 < int(exponent or 0) + whole_digits <= MAX_DIGITS + 8:
        raise LimitError("this number is too large, too small or too long", span, "rescale it")
    value = Fraction(text)
    return value.numerator if value.denominator == 1 else value


class _BlogParser(TokenReader):
    def __init__(self, text: str, file: str) -> None:
        source = SourceText(text, file)
        super().__init__(source, _TOKEN.finditer(source.text))
        self._bracketed: set[Syntax] = set()

    def unexpected(self, *wanted: str) -> ParseError:
        if self.next.kind != "unclosed":
            return super().unexpected(*wanted)
        if self.next.text[0] == "/":
            return ParseError("this comment never ends", self.here(), "close it with */")
        return ParseError("this string never ends", self.here(), "close it on the same line")

    def hint(self) -> str:
        return _HINTS.get(self.next.text, "")

    # Statements

    def program(self) -> list[syntax.Statement]:
        statements = []
        while self.next.kind != "end":
            if self.next.text.lower() in ("param", "distribution"):  # BLOG itself ignores them.
                while self.next.text not in (";", ""):
                    self.take()
            elif self.next.text != ";":
                statements.append(self._statement())
            self.expect(";")
        return statements

    def goal(self) -> syntax.Observation:
        observation = self._observation()
        self.accept(";")
        return observation

    def _statement(self) -> syntax.Statement:
        if self.next.kind == "unclosed":
            raise self.unexpected()
        place, keyword = self.here(), self.take()
        match keyword.text.lower():
            case "type":
                return syntax.TypeDeclaration(self.listed(self._name))
            case "distinct" | "guaranteed":
                return syntax.Distinct(self._type(), self.listed(self._object))
            case "fixed" | "nonrandom":
                head = self._type(), self._name(), self.arguments(self._parameter)
                body = self._expression() if self.accept("=") else None
                return syntax.FunctionDefinition(False, *head, body)
            case "random":
                head = self._type(), self._name(), self.arguments(self._parameter)
                self.expect("=" if self.next.text == "=" else "~")
                return syntax.FunctionDefinition(True, *head, self._expression())
            case "origin" | "generating":
                result, name = self._type(), self._name()
                self.expect("(")
                origin = syntax.Origin(result, name, self._type())
                if self.next.kind == "name":
                    self.take()
                self.expect(")")
                return origin
            case "#":
                name, origins = self._name(), self.arguments(lambda: (self._label(), self._name()))
                self.expect("~")
                return syntax.NumberStatement(name, origins, self._expression())
            case "obs":
                return self._observation()
            case "query":
                start, expression = self.next.start, self._expression()
                return syntax.Query(self._since(start), expression)
        hint = "start it with type, distinct, fixed, random, origin, #, obs or query"
        raise ParseError(f"expected a statement, but found {keyword.text!r}", place, hint)

    def _since(self, start: int) -> str:
        return " ".join(self.source.text[start : self.next.start].split())

    def _observation(self) -> syntax.Observation:
        start, left = self.next.start, self._expression()
        right = self._expression() if self.accept("=") else None
        return syntax.Observation(self._since(start), left, right)

    def _name(self) -> Name:
        span = self.here()
        return Name(self.take_kind("name").text, span)

    def _label(self) -> Name:
        name = self._name()
        self.expect("=")
        return name

    def _object(self) -> tuple[Name, int | None]:
        name = self._name()
        if not self.accept("["):
            return name, None
        span, length = self.here(), self.take_kind("number").text
        if not length.isdigit():
            raise ParseError("an array's length must be a whole number", span)
        self.expect("]")
        return name, int(parse_number(length, span))

    def _type(self) -> TypeName:
        name, dimensions = self._name(), 0
        parts = self.listed(self._type) if self.accept("<") else ()
        if parts:
            self.expect(">")
        while self.accept("["):
            self.expect("]")
            dimensions += 1
        if len(parts) + dimensions > 3 or any(x.parts for part in parts for x in part.parts):
            raise LimitError("this type is nested too deeply", name.span, "use a simpler one")
        return TypeName(name, parts, dimensions)

    def _parameter(self) -> Binder:
        return Binder(self._type(), self._name())

    def _binder(self) -> Binder:
        kind, name = self._type(), self._name()
        return Binder(kind, name, self._expression(_SUM) if self.accept("in") else None)

    # Expressions

    def _expression(self, level: int = 0, first: Syntax | None = None) -> Syntax:
        """Its `first` atom may have been read already."""
        if level == len(_LEVELS):
            return self._operand(first)
        (form, marks), operands = _LEVELS[level], [self._expression(level + 1, first)]
        signs: list[Name] = []
        while self.next.text in marks and not (level == _COMPARISON and signs):
            signs.append(Name(self.next.text, self.here()))
            self.take()
            operands.append(self._expression(level + 1))
        if not signs:
            return operands[0]
        detail = signs[0].text if level == _COMPARISON else tuple(signs)
        run = Syntax(form, operands[0].span, tuple(operands), detail)
        if any(sign.text == "^" for sign in signs):
            check_powers(run, self._bracketed)
        return run

    def _operand(self, first: Syntax | None) -> Syntax:
        prefixes = []
        while not first and self.next.text in _PREFIXES:
            prefixes.append((self.here(), self.take().text))
        operand = first or self._atom()
        while self.next.text == "[":
            self.take()
            operand = Syntax("index", operand.span, (operand, self._expression()))
            self.expect("]")
        for span, sign in reversed(prefixes):
            operand = Syntax("call", span, (operand,), sign)
        return operand

    def _atom(self) -> Syntax:
        """`if` and the quantifiers reach as far right as they can."""
        if self.next.kind not in ("name", "number", "string") and self.next.text not in {*"([{#"}:
            raise self.unexpected("an expression")
        span, (kind, text, _) = self.here(), self.take()
        if kind == "number":
            number_type = INTEGER if text.isdigit() else REAL
            return Syntax("literal", span, (), (parse_number(text, span), number_type))
        if kind == "string":
            text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
            return Syntax("literal", span, (), (text, STRING))
        match text.lower():
            case "(":
                self._bracketed.add(inner := self._expression())
                self.expect(")")
                return inner
            case "[" | "{":
                closing = "]" if text == "[" else "}"
                collection = self._collection(span, closing)
                self.expect(closing)
                return collection
            case "#":
                return _count(self._atom())
            case "if":
                return self._conditional(span)
            case "case":
                subject = self._expression()
                self.expect("in")
                self.expect("{")
                pairs = self._pairs(self._expression())
                self.expect("}")
                return Syntax("case", span, (subject, *pairs))
            case "forall" | "exists" as form:
                binder = self._parameter()
                return Syntax(form, span, (self._expression(),), (binder,))
        if self.next.text == "(":
            return self._call(span, text)
        return Syntax("literal" if text in _WORDS else "name", span, (), _WORDS.get(text, text))

    def _call(self, span: Span, name: str) -> Syntax:
        self.take()
        if self.next.kind == "name" and self.peek() == "=":
            pairs = self.listed(lambda: (self._label().text, self._expression()))
            labels, args = zip(*pairs, strict=True)
            call = Syntax("named", span, args, (name, labels))
        else:
            args = () if self.next.text == ")" else self.listed(self._expression)
            call = Syntax("call" if args else "name", span, args, name)
        self.expect(")")
        return call

    def _conditional(self, span: Span) -> Syntax:
        """A run of `else if` or `else (if` may be long, so it is read in a loop."""
        parts: list[Syntax] = []
        outer = []
        while True:
            parts.append(self._expression())
            self.expect("then")
            parts.append(self._expression())
            if not self.accept("else"):
                found = Syntax("if", span, tuple(parts))
                break
            if self.peek().lower() == "if" and self.accept("("):
                outer.append((span, parts))
                span, parts = self.here(), []
            if not self.accept("if"):
                found = _otherwise(span, parts, self._expression())
                break
        for span, parts in reversed(outer):
            self.expect(")")
            self._bracketed.add(found)
            found = _otherwise(span, parts, self._expression(first=found))
        return found

    def _pairs(self, first: Syntax) -> tuple[Syntax, ...]:
        parts = [first]
        while True:
            self.expect("->")
            parts.append(self._expression())
            if not self.accept(","):
                return tuple(parts)
            parts.append(self._expression())

    def _collection(self, span: Span, closing: str) -> Syntax:
        rows = [] if self.next.text == closing else [self.listed(self._expression)]
        if rows and self.accept("for"):
            binders = self.listed(self._binder)
            condition = self._expression() if self.accept(":") else _true(span)
            return Syntax("comprehension", span, (condition, *rows[0]), binders)
        while closing == "]" and self.accept(";"):
            rows.append(self.listed(self._expression))
        entries = tuple(entry for row in rows for entry in row)
        if closing == "]":
            return Syntax("array", span, entries, tuple(map(len, rows)))
        if len(entries) == 1 and self.next.text == "->":
            return Syntax("map", span, self._pairs(*entries))
        return Syntax("set", span, entries)


def _otherwise(span: Span, parts: list[Syntax], last: Syntax) -> Syntax:
    return Syntax("if", span, (*parts, *(last.args if last.form == "if" else [last])))


def _true(span: Span) -> Syntax:
    return Syntax("literal", span, (), _WORDS["true"])


def _count(counted: Syntax) -> Syntax:
    span = counted.span
    if counted.form == "name":  # A type, so count {x for T x}.
        binder = Binder(TypeName(Name(counted.detail, span), (), 0), Name("x", span))
        parts = _true(span), Syntax("name", span, (), "x")
        counted = Syntax("comprehension", span, parts, (binder,))
    return Syntax("call", span, (counted,), "size")
