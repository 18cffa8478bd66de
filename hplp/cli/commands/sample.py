"""The command `sample`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from hplp.cli import options, values
from hplp.cli.commands import Command
from hplp.cli.session import Session
from hplp.output.tables import write_csv
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from hplp_solver.sampling import Draws


def _declare(parser: ArgumentParser) -> None:
    options.goals(parser)
    options.sweep(parser)
    add = parser.add_argument
    methods = ("lw", "rejection", "mh", "smc")
    add("--method", dest="sampler", choices=methods, default="lw", help="default: lw")
    add("-n", type=values.count, default=100_000, help="the number of samples (default 100000)")
    add("--seed", metavar="K", type=values.seed, help="gives the same answer every time")
    text = "with smc, answer each query from the evidence up to its own step"
    add("--filtering", action="store_true", help=text)
    add("--draws", metavar="CSV", type=values.output(), help="write the weighted samples")
    options.workers(parser)
    options.formats(parser)


def _mistake(arguments: Namespace) -> str | None:
    if arguments.sweep and arguments.draws:
        return "--sweep cannot be combined with --draws"
    if arguments.filtering and arguments.sampler != "smc":
        return "--filtering needs --method smc"
    return None


def _sample(session: Session) -> None:
    from hplp.cli.reports import Report
    from hplp.questions.grounding import Grounder
    from hplp.questions.sampling import Sampling, estimate, unsampled

    arguments, question = session.arguments, session.question()
    sampling = Sampling(arguments.n, arguments.seed, arguments.sampler, arguments.filtering)
    nothing = unsampled(question, "running")
    if arguments.sweep:
        task = partial(estimate, question=question, sampling=sampling)
        return session.sweep(task, nothing)

    def progress(done: int, total: int) -> None:
        session.report, session.sampling = Report(nothing, done, total), True

    session.report = Report(nothing, 0, sampling.n)
    grounder = Grounder(session.source())
    keep = _DrawsFile(arguments.draws).add if arguments.draws else None
    session.report = Report(estimate(grounder, question, session.job, sampling, keep, progress))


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


SAMPLE = Command(_declare, _sample, _mistake)
