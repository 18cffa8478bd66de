"""The command line's grammar."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from importlib.util import find_spec
from typing import Any

from hplp import __version__

COMMANDS = {
    "query": "bound the probability of goals",
    "expect": "bound the mean of expressions",
    "sample": "estimate probabilities, distributions and means by sampling",
    "explain": "show how a query is solved, and where its remaining gap sits",
    "plot": "draw a guaranteed band around the distribution of an expression",
}
EPILOG = """\
example:
  hplp query programs/diagnosis.pl "fails(9)" --given "fails(0)" --eps 1e-6

exit status:
  0 done; 1 a mistake in the program or evidence; 2 usage; 3 stopped early, with valid
  bounds; 4 the claim of --below or --above does not hold; 130 interrupted"""
PICTURES = (".png", ".svg", ".pdf")
MOST_POINTS = 100_000
MOST_EXPONENT = 400
NEGATED = re.compile(r"-[\d.]|-\w*[<>(*+~]")  # As in -1e-3 or -x<0, which are not options.


def _number(wanted: str, valid: Callable[[float], bool]) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if valid(number := float(text)):
                return number
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {wanted}, but got {text!r}")

    return read


_amount = _number("a number, 0 or more", lambda x: x >= 0)
_positive = _number("a positive number", lambda x: x > 0)


def _count(text: str) -> int:
    return int(_number("a whole number, 1 or more", lambda x: x >= 1 and x.is_integer())(text))


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, but got {text!r}")
    return int(text)


def _exact(text: str) -> Fraction:
    """0.1 is one tenth, as it is in a program."""
    if re.fullmatch(r" ?[+-]?\d+/[1-9]\d*", text):
        return Fraction(text)
    _number("a number", math.isfinite)(text)
    if abs(int(text.lower().partition("e")[2] or 0)) > MOST_EXPONENT:
        raise argparse.ArgumentTypeError(f"{text} is too small: exponents end at {MOST_EXPONENT}")
    return Fraction(text)


def _value(text: str) -> Any:
    """A number, true or false, a list in brackets, or else a name."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]") and "[" not in text[1:]:
        return [_value(part) for part in text[1:-1].split(",") if part.strip()]
    if text in ("true", "false"):
        return text == "true"
    if text.lstrip("+-.")[:1].isdigit():
        return int(text) if text.lstrip("+-").isdecimal() else _exact(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if not text or not set(text).isdisjoint(",[]()"):
        raise argparse.ArgumentTypeError(
            f"expected a number, a name or a flat list such as [1,2], but got {text!r}"
        )
    return text


def _values(text: str) -> list[Any]:
    if text.count(":") != 2:
        return [_value(part) for part in text.split(",")]
    first, last, step = map(_exact, text.split(":"))
    if not step or not 0 <= (last - first) / step < MOST_POINTS:
        raise argparse.ArgumentTypeError(
            f"FIRST:LAST:STEP must lead from FIRST to LAST in under {MOST_POINTS:,} steps"
        )
    points = (first + i * step for i in range((last - first) // step + 1))
    return [x.numerator if x.denominator == 1 else x for x in points]


def _named(read: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def pair(text: str) -> tuple[str, Any]:
        name, equals, value = text.partition("=")
        if not (name.strip() and equals):
            raise argparse.ArgumentTypeError(f"expected NAME=..., but got {text!r}")
        return name.strip(), read(value)

    return pair


def _output(*suffixes: str) -> Callable[[str], str]:
    """Checked now, so that a long run does not end in nothing."""

    def check(path: str) -> str:
        if suffixes and not path.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"{path} must end in {' or '.join(suffixes)}")
        if os.path.isdir(path) or not os.access(os.path.dirname(path) or ".", os.W_OK):
            raise argparse.ArgumentTypeError(f"cannot write {path}: check its folder")
        return path

    return check


def _extra(module: str, extra: str, read: Callable[[str], str]) -> Callable[[str], str]:
    def check(text: str) -> str:
        if find_spec(module) is None:
            advice = f'run pip install ".[{extra}]" in a clone of hplp'
            raise argparse.ArgumentTypeError(f"this needs the extra '{extra}': {advice}")
        return read(text)

    return check


_picture = _extra("matplotlib", "plot", _output(*PICTURES))


def _model_options(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument("file", metavar="FILE", help="a .pl, .pclp, .blog or .dblog program")
    if command in ("expect", "plot"):
        parser.add_argument("goals", metavar="EXPRESSION", nargs="+" if command == "expect" else 1)
    else:
        parser.add_argument(
            "goals", metavar="GOAL", nargs="*", default=[], help="default: the file's own queries"
        )

    def repeated(flag: str, metavar: str, read: Callable[[str], Any], text: str) -> None:
        parser.add_argument(
            flag, metavar=metavar, type=read, action="append", default=[], help=text
        )

    repeated("--given", "GOAL", str, "evidence, conjoined with the file's own")
    repeated("--include", "FILE", str, "a further file of the same model")
    repeated("--set", "NAME=VALUE", _named(_value), "replace the fact NAME(...) or the constant")
    repeated("--facts", "NAME=CSV", _named(str), "add a fact NAME(...) for each row of a table")
    if command in ("query", "expect", "sample"):
        text = "answer for each of A,B,C or FIRST:LAST:STEP, and print CSV"
        repeated("--sweep", "NAME=VALUES", _named(_values), text)


def _bounding_options(parser: argparse.ArgumentParser, command: str) -> None:
    either = parser.add_mutually_exclusive_group().add_argument
    either("-e", "--eps", metavar="E", type=_amount, help="stop at a half-width of E")
    default = "" if command == "plot" else " (default 1e-3)"
    text = f"stop at a half-width of R times the answer{default}"
    either("--rel-eps", metavar="R", type=_amount, help=text)
    add = parser.add_argument
    if command in ("query", "expect"):
        for side in ("below", "above"):
            text = f"stop once decided; exit 0 if every answer is {side} P, else 4"
            add(f"--{side}", metavar="P", type=_exact, help=text)
        add("--plot", metavar="PICTURE", type=_picture, help="draw the bounds closing over time")
    if command in ("query", "plot"):
        text = "tree is plain box splitting, for comparison"
        add("--method", choices=("auto", "tree"), default="auto", help=text)
    if command == "explain":
        text = "write a .svg picture, a Graphviz .dot file or .txt"
        add("-o", "--output", metavar="FILE", type=_output(".svg", ".dot", ".txt"), help=text)
    if command == "plot":
        text = "a .png, .svg or .pdf file"
        add("-o", "--output", metavar="PICTURE", type=_picture, required=True, help=text)


def _sampling_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    methods = ("lw", "rejection", "mh", "smc")
    add("--method", dest="sampler", choices=methods, default="lw", help="default: lw")
    add("-n", type=_count, default=100_000, help="the number of samples (default 100000)")
    add("--seed", metavar="K", type=_seed, help="gives the same answer every time")
    text = "with smc, answer each query from the evidence up to its own step"
    add("--filtering", action="store_true", help=text)
    add("--draws", metavar="CSV", type=_output(), help="write the weighted samples")


def _run_options(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument
    add("--timeout", metavar="S", type=_positive, default=60.0, help="seconds (default 60), or inf")
    add("--max-memory", metavar="MB", type=_positive, help="stop at this much memory")
    if command != "explain":
        add("-j", "--jobs", metavar="N", type=_count, help="spread long runs over N processes")
        address = _extra("distributed", "cluster", str)
        add("--cluster", metavar="ADDRESS", type=address, help="spread them over a Dask cluster")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--json", action="store_true", help="print one JSON object")
    if command != "explain":
        either("--csv", action="store_true", help="print a table")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Only the chosen command's parser is built, and it lets options and goals mix freely."""
    if not argv or argv[0] not in COMMANDS:
        _overview(argv)
    command = argv[0]
    parser = _parser(f"hplp {command}", COMMANDS[command].capitalize() + ".")
    _model_options(parser, command)
    if command == "sample":
        _sampling_options(parser)
    else:
        _bounding_options(parser, command)
    _run_options(parser, command)
    absent = dict.fromkeys(("sweep", "plot", "output", "draws", "csv", "jobs", "cluster"))
    parser.set_defaults(command=command, **{k: parser.get_default(k) for k in absent})
    # To argparse, nothing with a space in it is an option.
    arguments = parser.parse_intermixed_args([f" {a}" if NEGATED.match(a) else a for a in argv[1:]])
    if len(dict(arguments.sweep or ())) < len(arguments.sweep or ()):
        parser.error("a name is swept twice; list all its values in one --sweep")
    if arguments.sweep and (arguments.plot or arguments.draws):
        parser.error("--sweep cannot be combined with --plot or --draws")
    if math.prod(len(values) for _, values in arguments.sweep or ()) > MOST_POINTS:
        parser.error(f"a sweep has at most {MOST_POINTS:,} points")
    if command == "sample" and arguments.filtering and arguments.sampler != "smc":
        parser.error("--filtering needs --method smc")
    return arguments


def _parser(name: str, description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _overview(argv: Sequence[str]) -> None:
    """Exits with the help, the version or a usage error."""
    parser = _parser("hplp", "Guaranteed bounds for hybrid probabilistic logic programs.")
    parser.add_argument("--version", action="version", version=f"hplp {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, text in COMMANDS.items():
        commands.add_parser(name, help=text)
    parser.parse_args(argv)
    parser.print_help(sys.stderr)
    sys.exit(2)
