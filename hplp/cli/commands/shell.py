"""The command shell."""

from __future__ import annotations

import sys
from argparse import ArgumentParser
from typing import Any, cast

from hplp.cli import MISTAKE, options
from hplp.cli.commands import Command
from hplp.cli.session import CommandSession
from hplp_solver.errors import HplpError


def _declare(parser: ArgumentParser) -> None:
    options.tolerance(parser)
    options.formats(parser)


def _run(session: CommandSession) -> None:
    from hplp.cli.reports import report_of
    from hplp.questions.jobs import Options
    from hplp.questions.shell import Shell

    arguments = session.arguments

    def show(results: Any) -> None:
        report = report_of(results)
        report.print(arguments)
        for remark in report.remarks():
            print(remark, file=sys.stderr)

    limits = {
        name: getattr(arguments, name) for name in ("eps", "rel_eps", "timeout", "max_memory")
    }
    try:
        shell = Shell(session.source(), arguments.given, cast(Options, limits), show)
    except HplpError as error:
        print(error, file=sys.stderr)
        sys.exit(MISTAKE)
    shell.run()
    sys.exit(MISTAKE if shell.mistakes and not sys.stdin.isatty() else 0)


SHELL = Command(_declare, _run, interactive=True)
