"""The commands that give bounds: query, expect, explain and plot."""

from __future__ import annotations

import time
from argparse import ArgumentParser
from functools import partial
from typing import TYPE_CHECKING

from hplp.cli import options, values
from hplp.cli.commands import Command
from hplp.cli.session import CommandSession

if TYPE_CHECKING:
    from hplp.questions.answers import Answers


def _method_option(parser: ArgumentParser) -> None:
    text = "tree is plain box splitting, for comparison"
    parser.add_argument("--method", choices=("auto", "tree"), default="auto", help=text)


def _declare_bounds(parser: ArgumentParser, means: bool) -> None:
    add = parser.add_argument
    if means:
        add("goals", metavar="EXPRESSION", nargs="+")
    else:
        options.goals(parser)
        _method_option(parser)
    options.sweep(parser)
    options.bounding(parser)
    for side in ("below", "above"):
        text = f"stop once decided; exit 0 if every answer is {side} P, else 4"
        add(f"--{side}", metavar="P", type=values.exact, help=text)
    add("--plot", metavar="PICTURE", type=values.picture, help="draw the bounds closing over time")


def _bound(session: CommandSession, means: bool) -> None:
    from hplp.cli.reports import Report
    from hplp.questions import bounding

    arguments, question = session.arguments, session.question("number" if means else "either")
    if arguments.sweep:
        task = partial(bounding.settle, question=question, means=means)
        return session.sweep(task, bounding.unanswered(question, "running", means))
    history: list[tuple[float, Answers]] = []

    def draw(path: str) -> None:
        from hplp.output import plots

        plots.save(plots.convergence(history[:], "mean" if means else "probability"), path)

    for answers in bounding.narrow(session.start(question, means), question, session.job, means):
        if arguments.plot:
            history.append((time.monotonic() - session.started, answers))
        session.report = Report(answers, draw=draw)


def _declare_explain(parser: ArgumentParser) -> None:
    options.goals(parser)
    options.tolerance(parser)
    text = "write a .svg picture, a Graphviz .dot file or .txt"
    path = values.output(".svg", ".dot", ".txt")
    parser.add_argument("-o", "--output", metavar="FILE", type=path, help=text)
    options.formats(parser, csv=False)


def _explain(session: CommandSession) -> None:
    from hplp.cli.reports import ExplanationReport
    from hplp.questions.explanations import explain

    question = session.question("goal")
    found = explain(session.start(question), question, session.job)
    session.report = ExplanationReport(found.answers, draw=found.save, explanation=found)


def _declare_plot(parser: ArgumentParser) -> None:
    add, text = parser.add_argument, "a .png, .svg or .pdf file"
    add("goals", metavar="EXPRESSION", nargs=1)
    add("-o", "--output", metavar="PICTURE", type=values.picture, required=True, help=text)
    _method_option(parser)
    options.bounding(parser, default="")


def _plot(session: CommandSession) -> None:
    from hplp.cli.reports import Report
    from hplp.questions.bands import posteriors

    question = session.question("number")
    for posterior in posteriors(session.start(question), question, session.job):
        session.report = Report(posterior.answers, draw=posterior.save)


QUERY = Command(partial(_declare_bounds, means=False), partial(_bound, means=False))
EXPECT = Command(partial(_declare_bounds, means=True), partial(_bound, means=True))
EXPLAIN = Command(_declare_explain, _explain)
PLOT = Command(_declare_plot, _plot)
