"""Turns questions into ground problems, remembering the recent ones."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from hplp.languages import collector
from hplp.languages.data_evidence import data_evidence
from hplp.languages.program import Reading
from hplp.languages.source import Source
from hplp_solver.budget import Budget, Relay
from hplp_solver.errors import ModelError
from hplp_solver.ir.conditional_tables import expanded
from hplp_solver.ir.problem import Problem

if TYPE_CHECKING:
    from hplp.questions.templates import Templates

T = TypeVar("T")
Goals = str | Iterable[str]
Evidence = Goals | Mapping[str, Any]  # Or a pandas row.

PROBLEMS_KEPT, ANSWERS_KEPT = 256, 1024


class Recent(OrderedDict[Hashable, T]):
    """Forgets its oldest entry when it has too many."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, key: Hashable, value: T) -> None:
        super().__setitem__(key, value)
        if len(self) > self._most:
            self.popitem(last=False)


class Question(NamedTuple):
    queries: tuple[str, ...] | None  # None asks the program's own.
    given: tuple[str, ...]
    reading: Reading


def texts_of(goals: Goals | None) -> tuple[str, ...]:
    if isinstance(goals, str):
        return (goals,)
    found = () if goals is None else tuple(goals)
    if isinstance(goals, Mapping) or not all(isinstance(text, str) for text in found):
        raise TypeError(r'goals and evidence are strings, as in ["x ~= 2", r"\+ rain"]')
    return found


def question_of(goals: Goals | None, given: Evidence, reading: Reading) -> Question:
    observed = data_evidence(given) if hasattr(given, "items") else texts_of(given)
    return Question(None if goals is None else texts_of(goals), observed, reading)


def only(rows: Sequence[T], question: Question) -> T:
    """The row of a question that should have exactly one."""
    if len(rows) != 1:
        raise ModelError(
            f"{', '.join(question.queries or ())} has {len(rows)} answers, not one",
            hint="bind its variables, or get every answer from query_all or sample_all",
        )
    return rows[0]


class Grounder:
    """Grounders whose sources differ only in their settings may share their `templates`."""

    def __init__(self, source: Source, templates: Templates | None = None) -> None:
        self.source, self.templates = source, templates
        self.open = templates and templates.program_for(source)
        self._program = None if self.open else source.read()
        self._problems = Recent[Problem](PROBLEMS_KEPT)
        self.relay = Relay()  # Parts that are ground on demand stop with the run that needs them.

    def ground(self, question: Question, budget: Budget, tables: bool = False) -> Problem:
        """Conditional tables are expanded, unless the caller can take whole `tables`.

        Such a caller only bounds the problem, which may then be a copy in a graph of its own.
        """
        self.relay.follow(budget)
        shared = self.open if tables else None
        problem = shared and shared.ground(question, self.source.settings, budget)
        problem = problem or self._ground_afresh(question)
        if self.templates:
            self.templates.share_plans(problem)
        return problem if tables else expanded(problem, budget)

    def _ground_afresh(self, question: Question) -> Problem:
        if question not in self._problems:
            self._program = self._program or self.source.read()
            start = self.relay.work
            with collector.paused():
                problem = self._program.ground(*question, self.relay)
            if self.templates:
                self.templates.costs[question] = self.relay.work - start
            if "chance" in problem.graph.memo:
                from hplp_solver.risk.chance import check_evidence

                check_evidence(problem)
            self._problems[question] = problem
        return self._problems[question]


_worker = threading.local()  # Graphs grow as they are used, so threads must not share one.


@dataclass(frozen=True)
class Recipe:
    """Grounds a question again in a worker, which keeps the result for the job's next task."""

    source: Source
    question: Question
    job: bytes  # Tells jobs apart, since the files that a program consults may change.

    def __call__(self) -> Problem:
        if getattr(_worker, "job", None) != self.job:
            _worker.problem = Grounder(self.source).ground(self.question, Budget())
            _worker.job = self.job
        return _worker.problem
