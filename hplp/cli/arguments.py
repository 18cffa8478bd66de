"""The command line's grammar."""

import argparse
import math
import re
import sys
from collections.abc import Sequence

from hplp import __version__
from hplp.cli import options
from hplp.cli.commands import COMMANDS, find
from hplp.cli.values import MOST_POINTS

EPILOG = """\
example:
  hplp {} {}

exit status:
  0 done; 1 a mistake in the program or evidence; 2 usage; 3 stopped early, with valid
  bounds; 4 the claim of --below or --above does not hold; 130 interrupted"""
NEGATED = re.compile(r"-[\d.]|-\w*[<>(*+~]")  # As in -1e-3 or -x<0, which are not options.


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Only the chosen command's parser is built, and it lets options and goals mix freely."""
    if not argv or argv[0] not in COMMANDS:
        _overview(argv)
    name = argv[0]
    command = find(name)
    parser = _parser(f"hplp {name}", COMMANDS[name].summary.capitalize() + ".", name)
    options.model(parser, optional=command.interactive)
    command.declare(parser)
    options.limits(parser)
    absent = dict.fromkeys(("sweep", "plot", "output", "csv", "jobs", "cluster"))
    parser.set_defaults(command=name, run=command.run, **{k: parser.get_default(k) for k in absent})
    # To argparse, nothing with a space in it is an option.
    arguments = parser.parse_intermixed_args([f" {a}" if NEGATED.match(a) else a for a in argv[1:]])
    if len(dict(arguments.sweep or ())) < len(arguments.sweep or ()):
        parser.error("a name is swept twice; list all its values in one --sweep")
    if math.prod(len(values) for _, values in arguments.sweep or ()) > MOST_POINTS:
        parser.error(f"a sweep has at most {MOST_POINTS:,} points")
    if mistake := command.mistake(arguments):
        parser.error(mistake)
    return arguments


def _parser(name: str, description: str, shown: str = "query") -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=EPILOG.format(shown, COMMANDS[shown].example),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _overview(argv: Sequence[str]) -> None:
    """Exits with the help, the version or a usage error."""
    parser = _parser("hplp", "Guaranteed bounds for hybrid probabilistic logic programs.")
    parser.add_argument("--version", action="version", version=f"hplp {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, entry in COMMANDS.items():
        commands.add_parser(name, help=entry.summary)
    parser.parse_args(argv)
    parser.print_help(sys.stderr)
    sys.exit(2)
