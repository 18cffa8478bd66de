"""The standard streams, and progress that redraws itself in place on a terminal."""

import codecs
import errno
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TextIO

from hplp.languages.doubts import ModelWarning

QUIET_SECONDS = 0.5  # Short runs show nothing.
FRAME_SECONDS = 0.1
MOST_LINES = 10
ASCII_TREE = str.maketrans("└├│─", "`+|-")


def prepare_streams() -> None:
    """Pipes and files get UTF-8 on every system, as the programs themselves are."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115 - open until the exit
    if sys.stdout is None:
        raise OSError(errno.EBADF, "standard output is closed")
    codecs.register_error("hplp", _in_ascii)
    for stream in (sys.stdout, sys.stderr):
        chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
        encoding = stream.encoding if chosen else "utf-8"
        stream.reconfigure(encoding=encoding, errors="hplp")  # type: ignore[union-attr]


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(ASCII_TREE)
    return text.encode("ascii", "backslashreplace").decode(), error.end


@contextmanager
def showing_warnings() -> Iterator[None]:
    """Each doubt about the model is shown once, however often a sweep reads the model."""
    shown: set[str] = set()
    usual = warnings.showwarning

    def show(message: Warning | str, *where: Any, **how: Any) -> None:
        if not isinstance(message, ModelWarning):
            usual(message, *where, **how)
        elif (text := str(message)) not in shown:
            shown.add(text)
            print(f"hplp: warning: {text}", file=sys.stderr, flush=True)

    with warnings.catch_warnings(action="always", category=ModelWarning):
        warnings.showwarning = show
        yield


class LiveLines:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.enabled = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._next_frame = QUIET_SECONDS
        self._shown = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self.show([])

    def wanted(self, elapsed: float) -> bool:
        if not self.enabled or elapsed < self._next_frame:
            return False
        self._next_frame = elapsed + FRAME_SECONDS
        return True

    def show(self, lines: Sequence[str]) -> None:
        """Lines are cut to the screen, since one that wraps or scrolls could not be erased."""
        columns, rows = os.get_terminal_size(self._stream.fileno())
        kept = [line[: (columns or 80) - 1] for line in lines[: (rows or 24) - 1]]
        erase = f"\r\x1b[{self._shown}A\x1b[J" if self._shown else ""
        self._stream.write(erase + "".join(f"{line}\n" for line in kept))
        self._stream.flush()
        self._shown = len(kept)
