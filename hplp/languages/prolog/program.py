"""A loaded program, which grounds its own queries or those that it is given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.program import Reading
from hplp.languages.prolog import slices
from hplp.languages.prolog.checks import check_bar
from hplp.languages.prolog.data_evidence import observed_goal
from hplp.languages.prolog.database import Database
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.deferral import Deferrals
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.procedures import new_engine
from hplp.languages.prolog.factors import factor_rows
from hplp.languages.prolog.goal_values import goal_values
from hplp.languages.prolog.lint import Linter
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.syntax.operators import NEGATIONS
from hplp.languages.prolog.syntax.parser import parse_goal
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    NUMERIC,
    Pattern,
    Term,
    has_functor,
    make,
    rename,
    signature,
    split_list,
    variables,
)
from hplp.languages.tokens import SourceText
from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError, ModelError, UnsupportedError
from hplp_solver.ir.nodes import Const
from hplp_solver.ir.problem import Problem, Row

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions
    from hplp.languages.prolog.random.declared import Declared


class PrologProgram:
    def __init__(self, database: Database, extensions: Extensions | None = None) -> None:
        self.engine, self.extensions = new_engine(database, extensions), extensions
        self._questions: dict[Term, TermQuestion] = {}
        self.linter: Linter | None = None

    def lint(self, declared: Declared) -> None:
        """Looks for slips in the clauses, and from now on in each goal."""
        self.linter = Linter(declared)
        self.linter.check_program()

    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        self.engine.budget = budget
        asked = None if queries is None else [self._typed(text, "<query>") for text in queries]
        observed = [each for text in given for each in self._each(self._typed(text, "<given>"))]

        def ground(attempt: Attempt) -> Problem:
            for directive in self.engine.database.directives:
                self._run(directive, attempt)
            evidence = self._evidence(attempt)  # First, so that chains are ground from their start.
            evidence += (row for question in observed for row in question.evidence_rows(attempt))
            questions = self._own_queries(attempt) if asked is None else asked
            rows = [row for question in questions for row in self._rows(question, reading, attempt)]
            if asked is None:
                rows = list({row[:2]: row for row in rows}.values())
            weights = tuple(self._factors(attempt))
            return Problem(self.engine.graph, tuple(rows), tuple(evidence), weights)

        try:
            means = reading in ("number", "sampled")
            return horizon.first(ground, Deferrals(self.engine, means))
        except RecursionError:
            problem = "names of random variables or goals are nested too deeply inside each other"
            raise LimitError(problem, hint="fetch the inner values one at a time") from None

    def _run(self, directive: Statement, attempt: Attempt) -> None:
        """A goal runs only for its errors. An uncertain one was surely meant to do more."""
        [node] = self._question(directive.term, directive).some(attempt).nodes.values()
        if type(node) is not Const:
            goal = brief(directive.term)
            hint = f"write query({goal}), evidence({goal}) or evidence({goal}, false)"
            problem = f"the directive {goal} is uncertain, and would have no effect"
            raise ModelError(problem, directive.span(), hint)

    def _each(self, question: TermQuestion) -> list[TermQuestion]:
        if not has_functor(question.term, CONS, 2):
            return [question]
        return [self._question(goal, question.statement) for goal in _goals(question.term)]

    def _typed(self, text: str, file: str) -> TermQuestion:
        if isinstance(text, DataEvidence):
            statement = observed_goal(text, self.engine.database)
            if self.linter:
                self.linter.check_observed(statement)
            return self._question(statement.term, statement)
        if (text, file) not in self._questions:
            statement = parse_goal(SourceText(text, file), sliced := self.engine.database.sliced)
            statement = slices.typed(statement, sliced) if sliced else statement
            label = " ".join(text.strip().removesuffix(".").splitlines())
            check_bar(statement.term, statement)
            if self.linter:
                self.linter.check_goal(statement)
            self._questions[text, file] = TermQuestion(
                self.engine, statement.term, statement, label
            )
        return self._questions[text, file]

    def _rows(self, question: TermQuestion, reading: Reading, attempt: Attempt) -> list[Row]:
        engine, term = self.engine, question.term
        declared = signature(term) in engine.database.variables
        is_value = declared or type(term) in NUMERIC or engine.arithmetic.function(signature(term))
        is_goal = engine.procedures.is_goal(term)
        if reading in ("value", "number") and is_goal and not declared:
            return goal_values(question, attempt) or question.goal_rows(attempt)
        as_value = reading == "value" or (reading != "goal" and bool(is_value) and not is_goal)
        if as_value and attempt.deferrals:
            attempt.deferrals.means = True
        return question.value_rows(attempt) if as_value else question.goal_rows(attempt)

    def _stated(
        self, name: str, arity: int, attempt: Attempt
    ) -> list[tuple[tuple[Term, ...], Statement]]:
        """The arguments of the `query` or `evidence` clauses, once their bodies have run."""
        engine, found = self.engine, []
        predicate = engine.database.relations.get((name, arity))
        for clause in predicate.clauses if predicate else ():
            if clause.body == "true":
                found.append((clause.head, clause.statement))
                continue
            free = variables(*clause.head)
            body = engine.procedures.auxiliary(clause.body, free, clause.statement)
            table = engine.solve(body, (None,) * len(free), attempt)
            if table.gap is not None:
                problem = f"this clause states no end of {name} goals"
                raise UnsupportedError(problem, clause.statement.span(), "bound its body")
            for args, node in table.rows or ():
                values = {v: v if a is None else a for v, a in zip(free, args, strict=True)}
                head = tuple(rename(term, values.__getitem__) for term in clause.head)
                if name == "evidence" and node is not None and node is not engine.graph.true:
                    raise _uncertain_evidence(head[0], clause.statement)
                found.append((head, clause.statement))
        if arity > 1:
            return found
        return [((goal,), statement) for (term,), statement in found for goal in _goals(term)]

    def _question(self, term: Term, statement: Statement) -> TermQuestion:
        """Kept, so that asking again gives the same nodes."""
        key = term, statement.source, statement.offset
        if key not in self._questions:
            self._questions[key] = TermQuestion(self.engine, term, statement)
        return self._questions[key]

    def _own_queries(self, attempt: Attempt) -> list[TermQuestion]:
        questions = []
        for (goal,), statement in self._stated("query", 1, attempt):
            check_bar(goal, statement)
            negated = signature(goal) in NEGATIONS
            question = self._question(make("\\+", *goal.args) if negated else goal, statement)
            if negated and type(goal) is Pattern and self._is_atom(goal.args[0]):
                # As in ProbLog, this asks about each instance of the atom.
                question.goal = make(",", make("possible", *goal.args), goal)
            questions.append(question)
        return questions

    def _is_atom(self, goal: Term) -> bool:
        return signature(goal) in self.engine.database.relations

    def _evidence(self, attempt: Attempt) -> list[Row]:
        stated = [*self._stated("evidence", 1, attempt), *self._stated("evidence", 2, attempt)]
        rows: list[Row] = []
        for (goal, *rest), statement in sorted(stated, key=lambda pair: pair[1].offset):
            truth = rest[0] if rest else "true"
            if truth not in ("true", "false", "none"):
                raise ModelError(
                    f"evidence is true or false, not {brief(truth)}",
                    statement.span(),
                    f"to observe a value, write evidence({brief(make('~=', goal, truth))})",
                )
            if truth == "false" and signature(goal) in NEGATIONS:
                [goal], truth = goal.args, "true"
            if truth != "none":
                every = self._is_atom(goal)
                rows += self._question(goal, statement).evidence_rows(
                    attempt, every, truth == "true"
                )
        return rows

    def _factors(self, attempt: Attempt) -> list[Row]:
        predicate = self.engine.database.relations.get(("factor", 2))
        if predicate is None or self._is_ordinary_factor():
            return []
        rows: list[Row] = []
        for clause in predicate.clauses:
            question = self._question(clause.head[0], clause.statement)
            rows += factor_rows(question, attempt, clause.body, clause.head[1])
        return rows

    def _is_ordinary_factor(self) -> bool:
        """A ProbLog program may have its own factor/2, whose first arguments are no goals."""
        clauses = self.engine.database.relations["factor", 2].clauses
        if any(self.engine.procedures.is_goal(clause.head[0]) for clause in clauses):
            return False
        return self.engine.database.mentions(("factor", 2))


def _uncertain_evidence(goal: Term, statement: Statement) -> ModelError:
    problem = f"the evidence {brief(goal)} is stated only where this clause's uncertain body holds"
    hint = (
        "to observe both, write evidence((Body, Goal)); for 'if', evidence((\\+ Body ; Goal)); "
        "to observe the goal wherever the body can hold, make the body possible(Body)"
    )
    return ModelError(problem, statement.span(), hint)


def _goals(term: Term) -> list[Term]:
    """A list of goals, as DC writes its evidence, stands for each of them."""
    items, tail = split_list(term)
    return items if tail == NIL else [term]
