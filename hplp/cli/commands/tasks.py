"""The commands mpe, map, decide and learn."""

from __future__ import annotations

from argparse import ArgumentParser
from functools import partial

from hplp.cli import options, values
from hplp.cli.commands import Command
from hplp.cli.session import CommandSession


def _declare_best(parser: ArgumentParser, goals: str = "") -> None:
    add = parser.add_argument
    if goals:
        options.goals(parser, f"{goals} (default: the queries)")
    add("--top", metavar="K", type=values.count, default=1, help="list the K best (default 1)")
    options.tolerance(parser)
    options.workers(parser)
    options.formats(parser)


def _likeliest(session: CommandSession, everything: bool) -> None:
    from hplp.questions.assignments import PROBABILITY, Assignments, likeliest

    session.publish([Assignments(PROBABILITY, ceiling=1.0)])
    grounder, top = session.grounder(), session.arguments.top
    session.publish(likeliest(grounder, session.question(), session.job, top, everything))


def _decide(session: CommandSession) -> None:
    from hplp.questions.assignments import UTILITY, Assignments, decide

    session.publish([Assignments(UTILITY)])
    given, top = tuple(session.arguments.given), session.arguments.top
    session.publish(decide(session.source(), given, session.job, top))


def _declare_learn(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "ProbLog's evidence file, or a .csv with a column for each name"
    add("examples", metavar="EXAMPLES", nargs="?", help=f"{text} (default: the file's evidence)")
    text = "write the program with the estimates in place"
    add("-o", "--output", metavar="OUT.pl", type=values.output(), help=text)
    options.formats(parser)


def _learn(session: CommandSession) -> None:
    from hplp.questions.learning import Learned, learn

    session.publish([Learned("parameters")])
    examples, given = session.arguments.examples, tuple(session.arguments.given)
    session.publish(learn(session.source(), examples, given, session.job))


MPE = Command(
    partial(_declare_best, goals="also explain what these depend on"),
    partial(_likeliest, everything=True),
)
MAP = Command(
    partial(_declare_best, goals="the goals and variables to assign"),
    partial(_likeliest, everything=False),
)
DECIDE = Command(_declare_best, _decide)
LEARN = Command(_declare_learn, _learn)
