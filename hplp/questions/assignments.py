"""The likeliest assignments and the best decisions: what the library hands back, and the runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from hplp.output.digits import interval_text
from hplp.output.tables import TextTable
from hplp.output.values import value_text
from hplp.questions.answers import Answer, Status
from hplp.questions.bounding import DEFAULT_TOLERANCE
from hplp.questions.grounding import Grounder, Question
from hplp.questions.jobs import Job
from hplp.questions.rankings import Ranked, check_top, to_the_end
from hplp_solver.credal import has_credal
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.conditional_tables import table_of
from hplp_solver.ir.nodes import Const, Lookup, Pending, Var, postorder
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.tasks.search import Score, Standing

if TYPE_CHECKING:
    from hplp.languages.source import Source
    from hplp.questions.choices import Subject

PROBABILITY, UTILITY = "probability", "expected utility"
NOTHING_YET = "no assignment was found in time"
UNPROVED = "the bounds hold, but an assignment that is not listed may be better, up to {:.6g}"
UNLISTED = "any other value"
LONGEST_LABEL = 200
SMALLEST_SHOWN = 1e-300


@dataclass(frozen=True, kw_only=True)
class Assignment(Answer):
    """The bounds are on its probability given the evidence, or on its expected utility."""

    assignment: Mapping[str, Hashable] = field(hash=False)
    log_probability: tuple[float, float] | None = None  # It does not underflow.

    def as_dict(self) -> dict[str, Any]:
        logs = {"log_probability": list(self.log_probability)} if self.log_probability else {}
        return super().as_dict() | {"assignment": dict(self.assignment)} | logs


@dataclass(frozen=True, repr=False)
class Assignments(Ranked[Assignment]):
    """The best first. `goal` says what the bounds are on."""

    note: str = NOTHING_YET
    ceiling: float = math.inf  # No assignment that is not listed is worth more.
    remarks: tuple[str, ...] = ()

    @property
    def best(self) -> Mapping[str, Hashable]:
        """The first row's assignment; empty if the run stopped before it had one."""
        return self.rows[0].assignment if self.rows else {}

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.assignment))

    def table(self) -> TextTable:
        """A column for each assignment, and a line for each name."""
        lines = [
            [name, *(value_text(row.assignment.get(name, "-")) for row in self.rows)]
            for name in self._names()
        ]
        _, *figures = zip(*(row.cells() for row in self.rows), strict=True) if self.rows else [()]
        for name, cells in zip((self.goal, "bounds", "status"), figures, strict=False):
            lines += [[name, *cells]] * any(cells)
        if self.goal == PROBABILITY and any(row.upper < SMALLEST_SHOWN for row in self.rows):
            logs = filter(None, (row.log_probability for row in self.rows))
            lines.append(["its logarithm", *(interval_text(*ends) for ends in logs)])
        return TextTable(["", *(f"#{i + 1}" for i in range(len(self.rows)))], lines)

    def caption(self) -> str:
        return f"the highest {self.goal}" if self.rows else "no assignment yet"

    def summary(self) -> dict[str, Any]:
        return {"ceiling": self.ceiling} | super().summary()

    def records(self) -> list[dict[str, Any]]:
        """A name that is also a column's gets a mark."""
        return [
            Answer.as_dict(row)
            | {name + "_" * hasattr(row, name): row.assignment.get(name) for name in self._names()}
            for row in self.rows
        ]

    def __repr__(self) -> str:
        return self.table().text(header=len(self.rows) > 1) if self.rows else self.caption()


def _label(assignment: Mapping[str, Hashable]) -> str:
    parts = (
        "\\+ " * (not value) + name if type(value) is bool else f"{name} = {value_text(value)}"
        for name, value in assignment.items()
    )
    text = ", ".join(parts) or "true"
    return text if len(text) <= LONGEST_LABEL else text[:LONGEST_LABEL] + "..."


def _listed(
    measure: str,
    subjects: Sequence[Subject],
    standing: Standing,
    ends: Callable[[Score], Sequence[Any]],
) -> Assignments:
    rows = []
    status: Status = "converged" if standing.converged else "running"
    for values, worth in standing.leaders:
        entries: dict[str, Hashable] = {}
        for own, value in zip(subjects, values, strict=True):
            entries |= own.entries(value) if type(value) is Const else {own.row.label: UNLISTED}
        lower, upper = map(float, ends(worth)[:2])
        logs = (float(worth[0]), float(worth[1])) if measure == PROBABILITY else None
        rows.append(
            Assignment(
                _label(entries), lower, upper, status, assignment=entries, log_probability=logs
            )
        )
    none_left = measure == PROBABILITY and standing.ceiling == -math.inf
    ceiling = 0.0 if none_left else float(ends(Score(standing.ceiling, standing.ceiling))[1])
    note = NOTHING_YET if not rows else "" if standing.proved else UNPROVED.format(ceiling)
    return Assignments(measure, rows, "running", note, ceiling)


def _refuse_credal(problem: Problem) -> None:
    if has_credal(problem.roots()):
        hint = "compare the alternatives with `hplp query`"
        raise UnsupportedError("credal sets need not leave one assignment the best", hint=hint)


def likeliest(
    grounder: Grounder, question: Question, job: Job, top: int, everything: bool
) -> Iterator[Assignments]:
    """Over the question's rows, or over `everything` that they and the evidence depend on."""
    from hplp.questions.choices import all_choices, subject
    from hplp_solver.tasks import likeliest as solver

    check_top(top)

    def steps() -> Iterator[Assignments]:
        problem = grounder.ground(question, job.budget, tables=True)
        _refuse_credal(problem)
        subjects = [subject(row, question.queries or ()) for row in problem.queries]
        if everything:
            problem, subjects = all_choices(grounder, question, job.budget)
        if not subjects:
            hint = "give evidence or a query that depends on one" if everything else "name some"
            raise ModelError(
                f"there is no {'discrete choice' if everything else 'goal'} to explain", hint=hint
            )
        problem = replace(problem, queries=tuple(own.row for own in subjects))
        tolerance = job.tolerance or DEFAULT_TOLERANCE
        for standing in solver.likeliest(problem, top, tolerance, job.budget, job.workers):
            yield _listed(PROBABILITY, subjects, standing, solver.probability)

    return to_the_end(Assignments(PROBABILITY, ceiling=1.0), steps())


def decide(source: Source, given: tuple[str, ...], job: Job, top: int) -> Iterator[Assignments]:
    from hplp.languages.prolog.decisions import choice_of, gains, open_decisions
    from hplp.questions.choices import choice_subjects
    from hplp.questions.rules import rules_of
    from hplp_solver.tasks.decisions import best_decisions
    from hplp_solver.tasks.utilities import Utility

    check_top(top)

    def steps() -> Iterator[Assignments]:
        whole = source.read()
        program = rules_of(whole, "decisions and utilities")
        choices = open_decisions(program)
        problem = whole.ground((), given, "goal", job.budget)
        found = gains(program)
        rows = tuple(Row(gain.label, node) for gain in found for node in gain[1:3])
        _refuse_credal(problem := replace(problem, queries=rows))
        nodes = postorder(problem.roots())
        if any(type(node) in (Pending, Lookup) and not table_of(node) for node in nodes):
            hint = "bound the recursion or the count that it depends on"
            raise UnsupportedError("decide needs a finite grounding", hint=hint)
        decisions = [node for node in nodes if type(node) is Var and choice_of(node) in choices]
        subjects = choice_subjects(problem.graph, decisions, atoms=True)
        remarks = [gain.remark for gain in found if gain.remark][:1]
        remarks += ["no utility depends on a decision; write one as ?::act"] * (not decisions)
        utilities = [Utility(gain.goal, gain.amount) for gain in found]
        limits = job.tolerance or DEFAULT_TOLERANCE, job.budget, job.workers
        for standing in best_decisions(problem, decisions, utilities, top, *limits):
            yield replace(_listed(UTILITY, subjects, standing, tuple), remarks=tuple(remarks))

    return to_the_end(Assignments(UTILITY), steps())
