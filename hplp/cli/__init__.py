"""The `hplp` command. It imports almost nothing until `main` can catch a Ctrl-C."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

MISTAKE, STOPPED_EARLY, CLAIM_FAILS, INTERNAL_ERROR = 1, 3, 4, 70
INTERRUPTED, BROKEN_PIPE = 130, 141


def run(argv: Sequence[str]) -> int:
    """Carries out one command line and returns its exit status."""
    from hplp.cli.arguments import parse_arguments
    from hplp.cli.commands import find
    from hplp.cli.session import CommandSession
    from hplp.cli.supervisor import supervise
    from hplp.cli.terminal import showing_warnings

    arguments = parse_arguments(argv)
    with showing_warnings():
        if find(arguments.command).interactive:
            arguments.run(CommandSession(arguments))
        return supervise(arguments)


def main() -> NoReturn:
    try:
        status = _status()
    except KeyboardInterrupt:
        status = INTERRUPTED
    # Freeing a large model takes seconds, and abandoned work may still be in a native call.
    os._exit(status)


def _status() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Print the bounds then too.
    from hplp.cli.terminal import prepare_streams
    from hplp.cli.tuning import tune

    tune()
    try:
        prepare_streams()
        try:
            status = run(sys.argv[1:])
        except SystemExit as usage:  # The help and the version must be flushed too.
            status = int(usage.code or 0)
        sys.stdout.flush()
    except BrokenPipeError:
        status = BROKEN_PIPE
    except OSError as error:
        status = MISTAKE
        with suppress(OSError):
            print(f"hplp: cannot write the answer: {error.strerror}", file=sys.stderr)
    with suppress(OSError):
        sys.stderr.flush()
    return status
