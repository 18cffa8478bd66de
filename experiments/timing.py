"""Timed runs through the public library, and the machine that they ran on."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import hplp

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "experiments" / "results"


class Step(NamedTuple):
    seconds: float
    lower: float
    upper: float

    @property
    def halfwidth(self) -> float:
        return (self.upper - self.lower) / 2

    def contains(self, value: float, slack: float) -> bool:
        return self.lower - slack <= value <= self.upper + slack


def trace(
    load: Callable[[], hplp.Model], goal: str, given: Sequence[str], seconds: float, **options: Any
) -> list[Step]:
    """Each bound known within `seconds` of starting to read the program, and no later one."""
    steps = [Step(0.0, 0.0, 1.0)]
    start = time.perf_counter()
    for answer in load().refine(goal, given, timeout=seconds, **options):
        step = Step(time.perf_counter() - start, answer.lower, answer.upper)
        if step.seconds <= seconds and step.halfwidth < steps[-1].halfwidth:
            steps.append(step)
    return steps


def warm_up() -> None:
    """Loads the libraries that hplp imports late, so that the first run does not pay for them."""
    model = hplp.load(ROOT / "programs" / "diagnosis.pl", settings={"parts": 3, "p": 0.1})
    for method in ("auto", "tree"):
        model.query("fails(2)", ["fails(0)"], eps=0.01, timeout=3, method=method)
    for method in ("lw", "smc"):
        model.sample("fails(0)", n=1000, seed=1, method=method)


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")  # On Linux, `platform` gives only the architecture.
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    processor = next(names, platform.processor() or platform.machine())
    gigabytes = psutil.virtual_memory().total / 2**30
    versions = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", *packages))
    return (
        f"{processor}, {os.cpu_count()} cores, {gigabytes:.0f} GB, {platform.system()}; "
        f"Python {platform.python_version()}, {versions}"
    )
