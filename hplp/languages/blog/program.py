"""A BLOG program that grounds its queries and evidence on request."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from hplp.languages.blog import definitions, inputs
from hplp.languages.blog.checker import Checker
from hplp.languages.blog.core import Expr
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.definitions import Evidence
from hplp.languages.blog.display import spelled
from hplp.languages.blog.instances import Instance
from hplp.languages.blog.lowering import BlogLowering
from hplp.languages.blog.overloads import a, is_numbered, library
from hplp.languages.blog.parser import parse_goal, parse_program
from hplp.languages.blog.syntax import Observation, Query, Syntax
from hplp.languages.blog.types import ANY, BOOLEAN, COUNTS, INTEGER, MATRIX, REAL, STRING
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir.nodes import Const, Node
from hplp_solver.ir.problem import Problem, Row

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions
    from hplp.languages.program import Reading


def read(
    text: str,
    file: str,
    *,
    included: Iterable[tuple[str, str]] = (),
    facts: Mapping[str, Iterable[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    extensions: Extensions | None = None,
) -> BlogProgram:
    """Reads `text`, and the further (text, file) pairs in `included`, as one checked model."""
    sources = [(text, file), *included]
    statements = [statement for source in sources for statement in parse_program(*source)]
    declared = Declarations(statements)
    inputs.apply_settings(declared, settings or {})
    inputs.apply_facts(declared, facts or {})
    checker = Checker(declared, library(extensions))
    observations = [s for s in statements if isinstance(s, Observation)]
    # Bodies may use the names that evidence introduces, so those come first.
    naming = {
        i: definitions.evidence(checker, observation)
        for i, observation in enumerate(observations)
        if definitions.introduces_symbols(checker, observation)
    }
    definitions.define_all(checker)
    evidence = [
        naming.get(i) or definitions.evidence(checker, o) for i, o in enumerate(observations)
    ]
    queries = [
        (s.text, checker.check(s.expression, {})) for s in statements if isinstance(s, Query)
    ]
    return BlogProgram(checker, evidence, queries)


class BlogProgram:
    def __init__(
        self,
        checker: Checker,
        evidence: Sequence[Evidence],
        queries: Sequence[tuple[str, Expr]],
        lowering: BlogLowering | None = None,
    ) -> None:
        self._checker, self._evidence, self._queries = checker, evidence, queries
        self.declared = checker.declared
        self._lowering = lowering or BlogLowering(checker.declared)
        self._rows: tuple[Row, ...] | None = None

    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        checker = Checker(self._checker.declared, self._checker.library)
        checker.symbols = dict(self._checker.symbols)  # Names from `given` last for this call.
        extra = [definitions.evidence(checker, inputs.observation(checker, text)) for text in given]
        if extra and self._checker.has_inputs:  # Their values are part of what is ground.
            program = BlogProgram(checker, [*self._evidence, *extra], self._queries)
            return program.ground(queries, (), reading, budget)
        asked = self._queries if queries is None else [self._query(checker, q) for q in queries]
        run = partial(self._lowering.instances.run, budget=budget)
        if self._rows is None:
            for item in self._evidence:
                run(partial(self._note, item))
            self._rows = tuple(run(partial(self._observe, item)) for item in self._evidence)
        evidence = self._rows + tuple(run(partial(self._observe, item, False)) for item in extra)
        rows = tuple(
            Row(text, run(partial(self._answer, expression, reading)), expression.span)
            for text, expression in asked
        )
        return Problem(self._lowering.graph, rows, evidence)

    def _subject(self, item: Evidence) -> Instance | None:
        """What the evidence observes, if that is a random function on constants."""
        if item.left.form != "apply" or not item.left.detail.random:
            return None
        arguments = tuple(self._lowering.ground(arg) for arg in item.left.args)
        null = self._lowering.graph.null
        plain = all(type(argument) is Const and argument is not null for argument in arguments)
        return Instance(item.left.detail, arguments) if plain else None

    def _note(self, item: Evidence) -> None:
        lowering = self._lowering
        if (subject := self._subject(item)) and type(value := lowering.ground(item.right)) is Const:
            shape = lowering.build.shape(value)
            if not shape or shape[0] > 1 or shape[1] == 1:  # A row may turn out to mean a column.
                lowering.observed.setdefault(subject, value)

    def _observe(self, item: Evidence, own: bool = True) -> Row:
        lowering, build = self._lowering, self._lowering.build
        subject = self._subject(item) if own else None
        left = lowering.definition(subject) if subject else lowering.ground(item.left)
        right = lowering.ground(item.right)
        if isinstance(left, Node) and isinstance(right, Node):
            wanted, found = build.shape(left), build.shape(right)
            if wanted and found and wanted != found:
                if found != (1, wanted[0]) or wanted[1] != 1:
                    problem = "a {}x{} matrix is observed to be a {}x{} one".format(*wanted, *found)
                    raise ModelError(problem, item.right.span, "write a column as [1; 2]")
                right = build.matrix(matrices.TRANSPOSE, [right])
        return Row(item.text, lowering.sets.equal(left, right), item.left.span)

    def _answer(self, expression: Expr, reading: Reading) -> Node:
        """The value as answers show it: objects, timesteps and sets by their names."""
        lowering, kind, numbered = self._lowering, expression.type, is_numbered(expression)
        if reading == "goal" and kind != BOOLEAN:
            problem = f"a goal must be a Boolean, but this is {a(kind)}"
            raise ModelError(problem, expression.span, "compare it with a value")
        value = lowering.ground(expression)
        if kind == BOOLEAN:
            holds = lowering.build.truth(value)
            return lowering.build.indicator(holds) if numbered and reading != "goal" else holds
        if numbered or kind in (INTEGER, REAL, STRING, MATRIX, COUNTS, ANY):
            return value
        return spelled(lowering.universe, value, kind)

    def _parsed(self, text: str) -> Observation:
        return parse_goal(text, "<query>")

    def _query(self, checker: Checker, text: str) -> tuple[str, Expr]:
        label, left, right = self._parsed(text)
        whole = Syntax("compare", left.span, (left, right), "==") if right else left
        return label, checker.check(whole, {})
