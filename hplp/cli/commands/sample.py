"""The command `sample`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING

from hplp.cli import options, values
from hplp.cli.commands import Command
from hplp.cli.session import CommandSession
from hplp.output.tables import write_csv
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from hplp_solver.sampling import Draws

LEAST_ROOM = 1 << 18  # Samples held for --plot and --size.


def _declare(parser: ArgumentParser) -> None:
    options.goals(parser)
    options.sweep(parser)
    add = parser.add_argument
    methods = ("auto", "lw", "rejection", "mh", "smc", "hmc", "vi")
    add("--method", dest="sampler", choices=methods, default="auto", help="default: auto")
    either = parser.add_mutually_exclusive_group().add_argument
    text = "sample until every effective sample size reaches N (default 10000)"
    either("--ess", metavar="N", type=values.count, help=text)
    either("-n", type=values.count, help="draw this many samples instead")
    add("--seed", metavar="K", type=values.seed, help="gives the same answer every time")
    text = "with smc, answer each query from the evidence up to its own step"
    add("--filtering", action="store_true", help=text)
    add("--draws", metavar="CSV", type=values.output(), help="write the weighted samples")
    add("--size", metavar="N", type=values.count, help="with --draws, write N unweighted samples")
    add("--plot", metavar="PICTURE", type=values.picture, help="draw a histogram of each query")
    options.workers(parser)
    options.formats(parser)


def _mistake(arguments: Namespace) -> str | None:
    if arguments.sweep and (arguments.draws or arguments.plot):
        return "--sweep cannot be combined with --draws or --plot"
    if arguments.size and not arguments.draws:
        return "--size needs --draws"
    if arguments.filtering and arguments.sampler not in ("auto", "smc"):
        return "--filtering needs --method smc"
    return None


def _sample(session: CommandSession) -> None:
    from hplp.cli.reports import Report
    from hplp.questions.sampling import Sampling, estimate, unsampled
    from hplp_solver.sampling import Reservoir

    arguments, question = session.arguments, session.question()
    sampling = Sampling(
        arguments.n, arguments.seed, arguments.sampler, arguments.filtering, arguments.ess
    ).for_size(arguments.size)
    nothing = unsampled(question, "running")
    if arguments.sweep:
        task = partial(estimate, question=question, sampling=sampling)
        return session.sweep(task, nothing)

    def progress(done: int, total: int) -> None:
        session.report, session.sampling = Report(nothing, done, total), True

    session.report = Report(nothing, 0, sampling.n or 1)
    grounder, file = session.grounder(), _DrawsFile(arguments.draws)
    reservoir = Reservoir(max(LEAST_ROOM, 2 * (arguments.size or 0)), arguments.seed)

    def keep(draws: Draws) -> None:
        if arguments.plot or arguments.size:
            reservoir.add(draws)
        if arguments.draws and not arguments.size:
            file.add(draws)

    keeping = keep if arguments.draws or arguments.plot else None
    estimates = estimate(grounder, question, session.job, sampling, keeping, progress)
    kept = reservoir.draws()
    if kept and arguments.size:
        file.add(kept.resample(arguments.size, arguments.seed))
    session.report = Report(estimates, draw=partial(_draw, kept) if kept else None)


def _draw(draws: Draws, path: str) -> None:
    from hplp.output import histograms, plots

    plots.save(histograms.histograms(draws), path)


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
