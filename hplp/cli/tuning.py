"""Process-wide settings that suit a command, but that a library must leave alone."""

import gc
import os
import sys

from hplp.languages import collector

YOUNG_OBJECTS = 200_000  # Models are millions of small objects that live to the end.
# glibc hands each freed array back to the system, and the next one faults its pages in again.
# By environment variable: the number of the `mallopt` parameter, and its value.
ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 16 * 2**20),
    "MALLOC_ARENA_MAX": (-8, 1),
}


def tune() -> None:
    """Call it before NumPy is imported. Worker processes inherit the environment."""
    # Idle BLAS threads slow start-up and compete with --jobs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(YOUNG_OBJECTS, 20, 20)
    collector.freezes = 2  # Its first program, as read and as ground.
    if sys.platform == "linux":
        import ctypes

        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
        for name, (parameter, value) in ALLOCATOR.items():
            if mallopt and name not in os.environ:
                os.environ[name] = str(value)
                mallopt(parameter, value)
