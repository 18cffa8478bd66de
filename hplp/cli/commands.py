"""What each command does. It publishes a report whenever it knows more."""

from __future__ import annotations

import time
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from hplp.answers import Answers
from hplp.cli.reports import ExplanationReport, Report, SweepReport
from hplp.grounding import Grounder, Question
from hplp.jobs import Job, Options, job_for
from hplp.source import Source, language_of, read_text
from hplp.tables import write_csv
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from hplp.cli.supervisor import Session
    from hplp.sweeps import Task
    from hplp_solver.sampling import Draws


def carry_out(session: Session) -> None:
    arguments = session.arguments
    options = {k: v for k, v in vars(arguments).items() if k in Options.__optional_keys__}
    job = session.resources.enter_context(job_for(cast(Options, options), session.budget))
    question = Question(
        tuple(map(str.strip, arguments.goals)) or None,
        tuple(arguments.given),
        "goal" if arguments.command == "explain" else "either",
    )
    command = {"sample": _sample, "explain": _explain, "plot": _plot}.get(arguments.command, _bound)
    command(session, question, job)


def _source(arguments: Namespace) -> Source:
    facts: dict[str, list[Any]] = {}
    for name, path in arguments.facts:
        from hplp.csv_rows import read_rows

        facts.setdefault(name, []).extend(read_rows(path))
    source = Source(read_text(arguments.file), arguments.file, language_of(arguments.file))
    return source.adding(arguments.include, facts, dict(arguments.set))


def _start(session: Session, question: Question) -> Grounder:
    """Publishes the bounds that hold of anything before it reads the program."""
    from hplp.bounding import unanswered

    session.report = Report(unanswered(question, "running", session.arguments.command == "expect"))
    return Grounder(_source(session.arguments))


def _bound(session: Session, question: Question, job: Job) -> None:
    from hplp import bounding

    arguments = session.arguments
    means = arguments.command == "expect"
    if arguments.sweep:
        task = partial(bounding.settle, question=question, means=means)
        return _sweep(session, job, task, bounding.unanswered(question, "running", means))
    history: list[tuple[float, Answers]] = []

    def draw(path: str) -> None:
        from hplp import plots

        plots.save(plots.convergence(history[:], "mean" if means else "probability"), path)

    for answers in bounding.narrow(_start(session, question), question, job, means):
        if arguments.plot:
            history.append((time.monotonic() - session.started, answers))
        session.report = Report(answers, draw=draw)


def _sample(session: Session, question: Question, job: Job) -> None:
    from hplp.sampling import Sampling, estimate, unsampled

    arguments = session.arguments
    sampling = Sampling(arguments.n, arguments.seed, arguments.sampler, arguments.filtering)
    nothing = unsampled(question, "running")
    if arguments.sweep:
        task = partial(estimate, question=question, sampling=sampling)
        return _sweep(session, job, task, nothing)

    def progress(done: int, total: int) -> None:
        session.report, session.sampling = Report(nothing, done, total), True

    session.report = Report(nothing, 0, sampling.n)
    grounder = Grounder(_source(arguments))
    keep = _DrawsFile(arguments.draws).add if arguments.draws else None
    session.report = Report(estimate(grounder, question, job, sampling, keep, progress))


class _DrawsFile:
    """Writes each chunk as it comes, so that memory does not grow with their number."""

    def __init__(self, path: str) -> None:
        self._path, self._begun = path, False

    def add(self, draws: Draws) -> None:
        try:
            with open(
                self._path, "a" if self._begun else "w", encoding="utf-8", newline=""
            ) as file:
                if not self._begun:
                    write_csv(file, [draws.header()])
                write_csv(file, draws.rows())
        except OSError as error:
            raise HplpError(f"cannot write {self._path}: {error.strerror}") from None
        self._begun = True


def _sweep(session: Session, job: Job, task: Task, waiting: Any) -> None:
    from hplp.sweeps import Sweep, grid, sweep

    arguments = session.arguments
    points, finished = grid(dict(arguments.sweep)), Sweep()
    report = partial(SweepReport, waiting, total=len(points), points=points, finished=finished)
    session.report = report(0)
    for point in sweep(_source(arguments), points, task, job, arguments.timeout):
        finished.append(point)
        session.report = report(len(finished))
        session.budget.check()


def _explain(session: Session, question: Question, job: Job) -> None:
    from hplp.explanations import explain

    found = explain(_start(session, question), question, job)
    session.report = ExplanationReport(found.answers, draw=found.save, explanation=found)


def _plot(session: Session, question: Question, job: Job) -> None:
    from hplp.bands import posteriors

    for posterior in posteriors(_start(session, question), question, job):
        session.report = Report(posterior.answers, draw=posterior.save)
