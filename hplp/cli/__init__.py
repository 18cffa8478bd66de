"""The `hplp` command."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from hplp.cli.arguments import parse_arguments
from hplp.cli.supervisor import INTERRUPTED, supervise

BROKEN_PIPE = 141
YOUNG_OBJECTS = 200_000  # Models are millions of small objects that live to the end.


def run(argv: Sequence[str]) -> int:
    """Carries out one command line and returns its exit status."""
    return supervise(parse_arguments(argv))


def main() -> NoReturn:
    """Tunes the process in ways that a library must not, and runs the command."""
    # Idle BLAS threads slow start-up and compete with --jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(YOUNG_OBJECTS, 20, 20)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        status = BROKEN_PIPE
    with suppress(OSError):
        sys.stderr.flush()
    # Freeing a large model takes seconds, and abandoned work may still be in a native call.
    os._exit(status)
