"""The groups of options that several commands share."""

import os
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from hplp.cli import values


def _repeated(
    parser: ArgumentParser, flag: str, metavar: str, read: Callable[[str], Any], text: str
) -> None:
    parser.add_argument(flag, metavar=metavar, type=read, action="append", default=[], help=text)


def model(parser: ArgumentParser, optional: bool = False) -> None:
    text = "a .pl, .pclp, .blog or .dblog program, an Open-PSA .xml file or a .bif network"
    count = "?" if optional else None
    parser.add_argument("file", metavar="FILE", nargs=count, default=os.devnull, help=text)
    _repeated(parser, "--given", "GOAL", str, "evidence, conjoined with the file's own")
    _repeated(parser, "--include", "FILE", str, "a further file of the same model")
    text = "replace the fact NAME(...) or the constant"
    _repeated(parser, "--set", "NAME=VALUE", values.named(values.value), text)
    text = "add a fact NAME(...) for each row of a table"
    _repeated(parser, "--facts", "NAME=CSV", values.named(str), text)
    text = "replace each deviate of an Open-PSA file by its mean"
    parser.add_argument("--at-means", action="store_true", help=text)


def goals(parser: ArgumentParser, text: str = "default: the file's own queries") -> None:
    parser.add_argument("goals", metavar="GOAL", nargs="*", default=[], help=text)


def sweep(parser: ArgumentParser) -> None:
    text = "answer for each of A,B,C or FIRST:LAST:STEP, and print CSV"
    _repeated(parser, "--sweep", "NAME=VALUES", values.named(values.values), text)


def tolerance(parser: ArgumentParser, default: str = " (default 1e-3)") -> None:
    either = parser.add_mutually_exclusive_group().add_argument
    either("-e", "--eps", metavar="E", type=values.amount, help="stop at a half-width of E")
    text = f"stop at a half-width of R times the answer{default}"
    either("--rel-eps", metavar="R", type=values.amount, help=text)


def confidence(parser: ArgumentParser) -> None:
    text = "also stop on a sampled interval that misses with probability at most R; 0 never samples"
    risk = values.number("a probability below 1", lambda x: 0 <= x < 1)
    parser.add_argument("--risk", metavar="R", type=risk, help=text)
    parser.add_argument("--seed", metavar="K", type=values.seed, help="repeats a run's samples")


def limits(parser: ArgumentParser) -> None:
    add, text = parser.add_argument, "seconds (default 60), or inf"
    add("--timeout", metavar="S", type=values.positive, default=60.0, help=text)
    add("--max-memory", metavar="MB", type=values.positive, help="stop at this much memory")


def workers(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-j", "--jobs", metavar="N", type=values.count, help="spread long runs over N processes")
    address = values.needing_extra("distributed", "cluster", str)
    add("--cluster", metavar="ADDRESS", type=address, help="spread them over a Dask cluster")


def formats(parser: ArgumentParser, csv: bool = True) -> None:
    either = parser.add_mutually_exclusive_group().add_argument
    either("--json", action="store_true", help="print one JSON object")
    if csv:
        either("--csv", action="store_true", help="print a table")


def bounding(parser: ArgumentParser, default: str = " (default 1e-3)") -> None:
    """All that steers and prints a run that narrows bounds."""
    tolerance(parser, default)
    confidence(parser)
    workers(parser)
    formats(parser)
