"""The commands of risk analysis: cuts, importance, quantile and solve."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from fractions import Fraction

from hplp.cli import options, values
from hplp.cli.commands import Command
from hplp.cli.session import CommandSession


def _level(text: str) -> Fraction:
    if not 0 < float(level := values.exact(text)) < 1:
        raise ArgumentTypeError(f"expected a probability strictly between 0 and 1, not {text!r}")
    return level


def _range(text: str) -> tuple[float, float]:
    ends = [float(values.exact(end.strip())) for end in text.split(":")]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ArgumentTypeError(f"expected NAME=LO:HI with LO below HI, but got {text!r}")
    return ends[0], ends[1]


def _declare_ranking(parser: ArgumentParser, what: str) -> None:
    options.goals(parser, "default: the file's own query")
    add = parser.add_argument
    add("--top", metavar="N", type=values.count, default=20, help=f"list N {what} (default 20)")
    options.tolerance(parser)
    options.formats(parser)


def _one_goal(arguments: Namespace) -> str | None:
    return "give one goal" if len(arguments.goals) > 1 else None


def _cuts(session: CommandSession) -> None:
    from hplp.questions import rankings

    question = session.question("goal")
    session.publish([rankings.CutSets(rankings.asked(question))])
    session.publish(rankings.cuts(session.grounder(), question, session.job, session.arguments.top))


def _declare_importance(parser: ArgumentParser) -> None:
    _declare_ranking(parser, "events")
    measures = ("birnbaum", "criticality", "diagnostic", "raw", "rrw")
    add, text = parser.add_argument, "the measure that ranks them (default criticality)"
    add("--by", choices=measures, default="criticality", help=text)
    add("--plot", metavar="PICTURE", type=values.picture, help="draw that measure as bars")


def _importance(session: CommandSession) -> None:
    from hplp.questions import rankings

    question, top, by = session.question("goal"), session.arguments.top, session.arguments.by
    session.publish([rankings.Importance(rankings.asked(question), by=by)])
    session.publish(rankings.importance(session.grounder(), question, session.job, top, by))


def _declare_quantile(parser: ArgumentParser) -> None:
    add, text = parser.add_argument, "a number, or a goal whose events have uncertain parameters"
    add("goals", metavar="EXPRESSION", nargs=1, help=text)
    add("levels", metavar="P", nargs="+", type=_level, help="such as 0.05 0.5 0.95")
    text = "for a goal: a variable whose value its chance is given; repeatable"
    add("--over", metavar="NAME", action="append", default=[], help=text)
    options.bounding(parser)


def _quantile(session: CommandSession) -> None:
    from hplp.questions import inverses

    question, levels = session.question("number"), session.arguments.levels
    question = question._replace(queries=(*(question.queries or ()), *session.arguments.over))
    session.publish([inverses.unknown_quantiles(inverses.asked(question), levels, "running")])
    session.publish(inverses.quantiles(session.grounder(), question, session.job, levels))


def _declare_solve(parser: ArgumentParser) -> None:
    options.goals(parser, "default: the file's own query")
    add = parser.add_argument
    read, text = values.named(_range), "the setting to find, and where to look"
    add("--for", dest="unknown", metavar="NAME=LO:HI", type=read, required=True, help=text)
    add("--target", metavar="P", type=_level, required=True, help="the probability to reach")
    add("--whole", action="store_true", help="the setting is a count: find two adjacent ones")
    options.bounding(parser)


def _solve_mistake(arguments: Namespace) -> str | None:
    name, ends = arguments.unknown
    if name in dict(arguments.set):
        return f"{name} is both set and solved for"
    if arguments.whole and not all(end.is_integer() for end in ends):
        return "with --whole, LO and HI must be whole numbers"
    return _one_goal(arguments)


def _solve(session: CommandSession) -> None:
    from hplp.questions.answers import Answers
    from hplp.questions.inverses import Unknown, solutions

    arguments, question = session.arguments, session.question("goal")
    name, (low, high) = arguments.unknown
    unknown = Unknown(name, low, high, arguments.whole)
    session.publish([Answers([unknown.unbracketed("running")])])
    steps = solutions(session.source(), question, session.job, unknown, arguments.target)
    session.publish(Answers([answer]) for answer in steps)


CUTS = Command(lambda parser: _declare_ranking(parser, "cut sets"), _cuts, _one_goal)
IMPORTANCE = Command(_declare_importance, _importance, _one_goal)
QUANTILE = Command(_declare_quantile, _quantile)
SOLVE = Command(_declare_solve, _solve, _solve_mistake)
