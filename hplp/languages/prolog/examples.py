"""Reads examples to learn from: ProbLog's evidence files, and tables."""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections.abc import Hashable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.prolog.data import like, to_term
from hplp.languages.prolog.database import nearest
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.syntax.parser import parse_goal, parse_program
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import OPEN, Real, Term, make, signature
from hplp.languages.tables import Blank, Censored, Table
from hplp.languages.tokens import SourceText
from hplp_solver.errors import HplpError, ModelError, Span
from hplp_solver.ir.nodes import Const, Node, is_number, postorder
from hplp_solver.tasks.examples import Example, Measurement

SEPARATOR = re.compile(r"^[ \t]*---.*$", re.MULTILINE)
RELATIONS = {"~=": "=", "=:=": "=", "<": "<", ">": ">", "=<": "=<", "<=": "=<", ">=": ">="}
CENSORED = re.compile(r"\s*(>=|=<|<=|<|>)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*")
MISSING = ("?", "na", "n/a", "nan")


class ExampleReader:
    """Each atom and each variable is ground once, however many examples observe it."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._subjects = engine, dict[Term, list[Node]]()

    def _is_variable(self, term: Term) -> bool:
        return signature(term) in self.engine.database.variables and type(term) not in OPEN

    def _nodes(self, term: Term, statement: Statement) -> list[Node]:
        if term not in self._subjects:
            question = TermQuestion(self.engine, term, statement)
            if self._is_variable(term):
                rows = horizon.first(question.value_rows)
            else:
                rows = horizon.first(lambda attempt: question.evidence_rows(attempt, every=True))
            self._subjects[term] = [row.node for row in rows]
        return self._subjects[term]

    def _constant(self, term: Term) -> Any:
        if type(term) is Real:
            return term.value
        node = self.engine.symbols.node(term)
        return node.value if type(node) is Const else term

    def evidence_file(self, text: str, file: str) -> list[Example]:
        """Lines of dashes separate the examples."""
        source = SourceText(text, file)
        ends = [match.start() for match in SEPARATOR.finditer(source.text)]
        source.text = SEPARATOR.sub(lambda match: " " * len(match[0]), source.text)
        statements = parse_program(source)
        stops = [*(statement.offset for statement in statements[1:]), None]
        known: dict[str, list[Measurement]] = {}  # By text, which is quicker to compare than terms.
        groups: dict[int, tuple[Statement, list[Measurement]]] = {}
        for own, stop in zip(statements, stops, strict=False):
            if (written := source.text[own.offset : stop]) not in known:
                self.engine.budget.check()
                known[written] = list(self._stated(own))
            groups.setdefault(bisect(ends, own.offset), (own, []))[1].extend(known[written])
        return [Example(tuple(seen), 1, first.span()) for first, seen in groups.values()]

    def _stated(self, statement: Statement) -> Iterator[Measurement]:
        if signature(statement.term) not in (("evidence", 1), ("evidence", 2), ("observe", 1)):
            hint = "write evidence(a, true). or evidence(x ~= 3.2). A table's name ends in .csv"
            raise ModelError("an example holds only evidence", statement.span(), hint)
        goal: Term
        goal, value = (*statement.term.args, "true")[:2]
        if self._is_variable(goal) and value != "none":
            goal, value = make("~=", goal, value), "true"
        if value not in ("true", "false", "none"):
            raise ModelError(f"evidence is true or false, not {brief(value)}", statement.span())
        truth = value == "true"
        while signature(goal) in (("\\+", 1), ("not", 1)) and type(goal) not in OPEN:
            [goal], truth = goal.args, not truth
        name, arity = signature(goal) or ("", 0)
        if value == "none":
            return
        if truth and arity == 2 and name in RELATIONS and self._is_variable(goal.args[0]):
            right = goal.args[1]
            is_name = name == "~=" and type(right) is str and not self._is_variable(right)
            if is_name or type(right) in (int, Real):
                [node] = self._nodes(goal.args[0], statement)
                yield Measurement(node, RELATIONS[name], self._constant(right))
                return
        yield from (Measurement(node, "=", truth) for node in self._nodes(goal, statement))

    def table(self, table: Table) -> list[Example]:
        if table.rows and not table.columns:
            raise ModelError("the table of examples has no header", hint="name each column")
        span = next(filter(None, table.spans), None)
        readers = [self._column(name, span) for name in table.columns]
        examples = []
        for row, at in zip(table.rows, table.spans or [None] * len(table.rows), strict=True):
            self.engine.budget.check()
            try:
                cells = [read(cell) for read, cell in zip(readers, row, strict=True)]
            except ModelError as error:
                raise ModelError(error.problem, at, error.hint) from None
            examples.append(Example(tuple(filter(None, cells)), 1, at))
        return examples

    def _column(self, name: str, span: Span | None) -> Any:
        database = self.engine.database
        known = database.variables.keys() | database.relations.keys()
        term: Term = name
        for spelling in name, name.lower():
            with suppress(HplpError):
                if signature(term) not in known:
                    term = parse_goal(SourceText(spelling, "<column>")).term
        if (found := signature(term)) not in known or type(term) in OPEN:
            hint = nearest(*(found or (name.lower(), 0)), known) or "remove the column"
            file = f" of {span.file}" if span else ""
            raise ModelError(f"the column {name}{file} names no one atom or variable", hint=hint)
        [node] = self._nodes(term, Statement(term))

        def read(cell: Any) -> Measurement | None:
            if node.boolean:
                if (truth := DataEvidence(name, cell).truth()) is not None:
                    return Measurement(node, "=", truth)
                if str(cell).lower() not in MISSING:
                    hint = "write true or false, or leave it blank if it was not seen"
                    raise ModelError(f"{name} is true or false, not {cell}", hint=hint)
                return None
            if is_number(cell):
                return Measurement(node, "=", cell)
            if type(cell) is float and math.isfinite(cell):
                return Measurement(node, "=", Fraction(repr(cell)))
            if isinstance(cell, Censored):
                return Measurement(node, RELATIONS[cell.relation], cell.limit)
            if isinstance(cell, str) and (match := CENSORED.fullmatch(cell)):
                return Measurement(node, RELATIONS[match[1]], Fraction(match[2]))
            value = self._constant(to_term(like(cell, {str})))
            if is_number(value) or self.engine.graph.const(value) in postorder([node]):
                return Measurement(node, "=", value)
            if str(cell).lower() not in MISSING:
                hint = "leave it blank if it was not seen, and write a censored number as >120"
                raise ModelError(f"{name} never has the value {cell}", hint=hint)
            return None

        remembered = lru_cache(None, typed=True)(read)

        def checked(cell: Any) -> Measurement | None:
            if not isinstance(cell, Hashable):
                hint = "give each number a variable and a column of its own"
                raise ModelError(f"{name} takes one value in an example, not {cell}", hint=hint)
            return None if cell is None or type(cell) is Blank else remembered(cell)

        return checked
