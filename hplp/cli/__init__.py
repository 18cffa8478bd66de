"""The `hplp` command."""

import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from hplp.cli.arguments import parse_arguments
from hplp.cli.supervisor import INTERRUPTED, MISTAKE, supervise
from hplp.cli.tuning import tune

BROKEN_PIPE = 141


def run(argv: Sequence[str]) -> int:
    """Carries out one command line and returns its exit status."""
    return supervise(parse_arguments(argv))


def main() -> NoReturn:
    tune()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Print the bounds then too.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        status = BROKEN_PIPE
    except OSError as error:
        print(f"hplp: cannot write the answer: {error.strerror}", file=sys.stderr)
        status = MISTAKE
    with suppress(OSError):
        sys.stderr.flush()
    # Freeing a large model takes seconds, and abandoned work may still be in a native call.
    os._exit(status)
