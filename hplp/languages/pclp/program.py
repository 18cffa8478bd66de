"""A loaded .pclp program, which the Prolog engine grounds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.pclp.delays import Delays
from hplp.languages.pclp.encoding import data_constant
from hplp.languages.pclp.functions import Functions
from hplp.languages.pclp.parser import parse
from hplp.languages.pclp.syntax import (
    Atom,
    Comparison,
    Datum,
    Directive,
    DrawRule,
    Expression,
    Goal,
    LogicVar,
    Rule,
    Statement,
    variables,
)
from hplp.languages.pclp.translation import MIDWAY, REFUSE, SETTLE, SHOW, Translator
from hplp.languages.program import Reading
from hplp.languages.prolog import load
from hplp.languages.prolog.builtins.registry import BuiltinPredicate, Context, Solutions
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.procedures import new_engine
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.syntax import source
from hplp.languages.prolog.terms import Term, make_list, split_list
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError, ParseError, Span, UnsupportedError
from hplp_solver.ir.problem import Problem, Row


class PclpProgram:
    def __init__(self, statements: Sequence[Statement]) -> None:
        rules = [statement for statement in statements if type(statement) is Rule]
        self._translator = Translator(rules)
        self._directives = [statement for statement in statements if type(statement) is Directive]
        builtins = {
            (SETTLE, 3): BuiltinPredicate(self._settle),
            (REFUSE, 1): BuiltinPredicate(self._refuse),
            (SHOW, 1): BuiltinPredicate(lambda context, args: True),
        }
        clauses = (source.Statement(self._translator.clause(rule)) for rule in rules)
        database = load(clauses)
        self._translator.restore_names(database)
        self._engine = new_engine(database, None, builtins)
        definitions = (statement for statement in statements if type(statement) is DrawRule)
        self._functions = Functions(self._engine.graph, definitions)
        self._delays = Delays(self._translator.encoding, self._functions)
        self._questions: dict[Atom, TermQuestion] = {}

    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        self._engine.budget = self._functions.budget = budget
        asked: list[Goal | Expression] = [self._read(text, reading) for text in queries or ()]
        if queries is None:
            asked += self._stated("query")
        observed = self._stated("evidence")
        observed += [self._given(text) for text in given]
        for goal in observed:
            if variables(goal):
                raise ModelError(f"the evidence {goal} is not ground", goal.span)

        def ground(attempt: Attempt) -> list[list[Row]]:
            groups = observed, asked
            return [
                [row for goal in goals for row in self._rows(goal, attempt)] for goals in groups
            ]

        evidence, rows = horizon.first(ground)
        nodes = iter(self._functions.objects.resolve([r.node for r in rows + evidence], budget))
        resolved = (tuple(r._replace(node=next(nodes)) for r in part) for part in (rows, evidence))
        return Problem(self._engine.graph, *resolved)

    def _given(self, text: str) -> Goal:
        if not isinstance(text, DataEvidence):
            return parse(text, "<given>", "question")
        name = parse("~" + text.name.removeprefix("~"), "<given>", "value")
        kind, value = self._functions.type_of(name), text.value
        if kind == "Bool" and text.truth() is not None:
            value = text.truth()
        elif kind in ("Real", "Object") and type(value) in (int, float, Fraction):
            value = Fraction(str(value))
        constant = data_constant(value)
        if kind == "Object" and constant.type == "Real" and constant.value.denominator == 1:
            constant = Datum("Object", int(constant.value))
        return Comparison("=", (name, constant), name.span)

    def _stated(self, kind: str) -> list[Goal]:
        return list({str(d.goal): d.goal for d in self._directives if d.kind == kind}.values())

    def _read(self, text: str, reading: Reading) -> Goal | Expression:
        if reading == "value":
            return parse(text, "<query>", "value")
        try:
            return parse(text, "<query>", "question")
        except ParseError:
            if reading != "goal":
                with suppress(ParseError):
                    return parse(text, "<query>", "value")
            raise

    def _rows(self, goal: Goal | Expression, attempt: Attempt) -> list[Row]:
        functions, span = self._functions, getattr(goal, "span", None)
        if isinstance(goal, Atom):
            return self._call_rows(goal, attempt)
        if not variables(goal):
            node = (
                functions.condition(goal) if isinstance(goal, Comparison) else functions.node(goal)
            )
            return [Row(str(goal), node, span)]
        if isinstance(goal, Comparison) and goal.relation == "=":
            for unknown, known in (goal.args, goal.args[::-1]):
                if type(unknown) is LogicVar and not variables(known):
                    listing = functions.listing(known)
                    return [Row(f"{known} = {value}", when, span) for value, when in listing]
        hint = "write a rule whose body lists the values of its variables"
        raise ModelError(f"the query {goal} is not ground", span, hint)

    def _call_rows(self, call: Atom, attempt: Attempt) -> list[Row]:
        if call not in self._questions:
            term = self._translator.question(call)
            self._questions[call] = TermQuestion(
                self._engine, term, source.Statement(term), str(call)
            )
        question, graph = self._questions[call], self._engine.graph
        if not variables(call):
            node = question.condition(question.some, question.some(attempt), question.term)
            return [Row(str(call), node, call.span)]
        try:
            found = question.each(attempt)
        except ModelError as error:
            if error.span:
                raise
            raise _vague(call.span, f"some answers to {call} are not ground") from None
        if found.gap is not graph.false:
            raise _vague(call.span, f"the answers to {call} have no end")
        rows = []
        for instance, node in found.nodes.items():
            args = map(self._translator.encoding.decode, split_list(instance.args[0].args[0])[0])
            rows.append(Row(str(replace(call, args=tuple(args))), node, call.span))
        return rows or [Row(str(call), graph.false, call.span)]

    def _settle(self, context: Context, lists: Term, head: Term, left: Term) -> Solutions:
        goals = [goal for part in split_list(lists)[0] for goal in split_list(part)[0]]
        foresee = context.engine.attempt.foresee
        settled = self._delays.settle(
            goals, context.state[0], None if head == MIDWAY else head, foresee
        )
        return [(lists, head, make_list(settled[0]), settled[1])] if settled else False

    def _refuse(self, context: Context, number: int) -> Solutions:
        raise self._translator.mistake(number)


def _vague(span: Span, problem: str) -> UnsupportedError:
    return UnsupportedError(problem, span, "ask about one instance at a time")
