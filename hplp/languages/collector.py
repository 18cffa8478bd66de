"""Keeps the garbage collector from walking a model again and again while it is being built."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

LARGE = 200_000  # Objects.
freezes = 0  # How many large results it may hide from the collector for good. Only commands do.


@contextmanager
def paused() -> Iterator[None]:
    global freezes
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if freezes and gc.get_count()[0] > LARGE:
            freezes -= 1
            gc.freeze()
        if was_enabled:
            gc.enable()
