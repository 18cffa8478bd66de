"""One run of a command: its arguments, its limits and its latest report."""

from __future__ import annotations

import math
import threading
import time
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from hplp.cli.values import OutputPath
from hplp_solver.budget import Budget

if TYPE_CHECKING:
    from hplp.cli.reports import Report
    from hplp.languages.program import Reading
    from hplp.languages.source import Source
    from hplp.questions.answers import Answers
    from hplp.questions.grounding import Grounder, Question
    from hplp.questions.jobs import Job
    from hplp.questions.rankings import Ranked
    from hplp.questions.sweeps import Task


class CommandSession:
    """What the working thread and the supervisor share."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments = arguments
        self.started = time.monotonic()
        points = math.prod(len(values) for _, values in arguments.sweep or ())
        self.budget = Budget(arguments.timeout * points, arguments.max_memory)
        self.report: Report | None = None  # Replaced whole, never changed.
        self.resources = ExitStack()  # Closed by the supervisor, even if the work is abandoned.
        self.sampling = False  # A sampler's figures exist only once it has summed them up.
        self.error: BaseException | None = None
        self.done = threading.Event()

    def work(self) -> None:
        try:
            from hplp.languages.input_files import OUTPUTS
            from hplp.questions.jobs import within_floats

            OUTPUTS.set([v for v in vars(self.arguments).values() if isinstance(v, OutputPath)])
            with within_floats():
                self.arguments.run(self)
        except BaseException as error:
            self.error = error
        self.done.set()

    @cached_property
    def job(self) -> Job:
        from hplp.questions.jobs import Options, job_for

        options = {k: v for k, v in vars(self.arguments).items() if k in Options.__optional_keys__}
        return self.resources.enter_context(job_for(cast(Options, options), self.budget))

    def question(self, reading: Reading = "either") -> Question:
        from hplp.questions.grounding import Question

        goals = tuple(map(str.strip, self.arguments.goals))
        return Question(goals or None, tuple(self.arguments.given), reading)

    def source(self) -> Source:
        from hplp.languages.source import Source, language_of, read_model
        from hplp.languages.tables import Table
        from hplp.languages.tables.frames import as_table

        arguments = self.arguments
        facts: dict[str, Table] = {}
        for name, path in arguments.facts:
            facts[name] = facts.get(name, Table()) + as_table(path)
        source = Source(read_model(arguments.file), arguments.file, language_of(arguments.file))
        return source.adding(
            arguments.include, facts, dict(arguments.set), at_means=arguments.at_means
        )

    def start(self, question: Question, means: bool = False) -> Grounder:
        """Publishes the bounds that hold of anything before it reads the program."""
        from hplp.questions.bounding import unanswered

        self.publish([unanswered(question, "running", means)])
        return self.grounder()

    def grounder(self) -> Grounder:
        from hplp.questions.grounding import Grounder

        return Grounder(self.source())

    def publish(self, steps: Iterable[Answers | Ranked[Any]]) -> None:
        from hplp.cli.reports import report_of

        for results in steps:
            self.report = report_of(results)

    def sweep(self, task: Task, waiting: Any) -> None:
        """Runs `task` at each point of --sweep; `waiting` stands in for those not yet reached."""
        from hplp.cli.reports import SweepReport
        from hplp.questions.sweeps import Sweep, grid, sweep

        points, finished = grid(dict(self.arguments.sweep)), Sweep()
        report = partial(SweepReport, waiting, total=len(points), points=points, finished=finished)
        self.report = report(0)
        for point in sweep(self.source(), points, task, self.job, self.arguments.timeout):
            finished.append(point)
            self.report = report(len(finished))
            self.budget.check()
