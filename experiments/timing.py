"""Timed runs of commands and of the library, and the Markdown tables that report them."""

from __future__ import annotations

import importlib.util
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import hplp

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "experiments" / "results"
HPLP = [sys.executable, "-m", "hplp"]
POLL_SECONDS, TICK = 0.25, 0.01
WRONG = " **WRONG ANSWER**"


class Settings(NamedTuple):
    full: bool = False  # More sizes, and more patience with the peers.
    seed: int = 1
    files: Sequence[Path] = ()  # The user's models, in place of generated ones.

    @property
    def limit(self) -> float:
        """Processor seconds after which a process is stopped."""
        return 60 if self.full else 6

    def chosen(self, *sizes: Any) -> Sequence[Any]:
        """The short form takes the second size alone."""
        return sizes if self.full else sizes[1:2]

    def models(self, suffix: str, texts: Mapping[str, str]) -> Iterator[Path]:
        """The user's files of this kind, unzipped for the peers, or else `texts` as files."""
        contents = {f"{name}{suffix}": text.encode() for name, text in texts.items()}
        if self.files:
            from hplp.languages.source import read_bytes

            names = {file.name.removesuffix(".gz"): file for file in self.files}
            contents = {n: read_bytes(file) for n, file in names.items() if n.endswith(suffix)}
        with tempfile.TemporaryDirectory() as folder:
            for name, content in contents.items():
                Path(folder, name).write_bytes(content)
                yield Path(folder, name)


class Row(NamedTuple):
    task: str
    ours: str = ""
    beside: str = ""
    ratio: str = ""
    right: bool = True  # Whether the answer passed its check.


class Run(NamedTuple):
    seconds: float  # Of the processor, for the whole process and its children.
    output: str | None  # None if it failed or was stopped.
    stopped: bool = False

    def __str__(self) -> str:
        end = "stopped at " if self.stopped else "no answer in " if self.output is None else ""
        return f"{end}{figure(self.seconds)} s"


def figure(x: float) -> str:
    """Two significant digits."""
    if not 1e-3 <= x < 1e5:
        return f"{x:.1e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    rounded = float(f"{x:.1e}")
    return f"{rounded:,.{max(1 - math.floor(math.log10(rounded)), 0)}f}"


def run(command: Sequence[object], limit: float = math.inf, typed: str = "") -> Run:
    """Runs a command, with `typed` as its input, for about `limit` processor seconds at most."""
    start, pipe = sum(os.times()[2:4]), subprocess.PIPE
    text: str | None = typed
    words = list(map(str, command))
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        while True:
            with suppress(subprocess.TimeoutExpired):
                output, _ = process.communicate(text, POLL_SECONDS)
                seconds = max(sum(os.times()[2:4]) - start, TICK)
                return Run(seconds, None if process.returncode else output)
            text = None
            with suppress(psutil.NoSuchProcess):
                # ProbLog's MaxSAT solver is a child, which would outlive it and slow later runs.
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                if (seconds := sum(sum(member.cpu_times()[:4]) for member in family)) > limit:
                    for member in family:
                        member.kill()
                    return Run(seconds, None, stopped=True)


def compared(task: str, ours: Run, theirs: Run, agree: Callable[[str, str], bool]) -> Row:
    """The ratio is how many times faster hplp is. `agree` is given both outputs."""
    ratio, right = "", True
    if ours.output is not None and theirs.output is not None:
        ratio, right = figure(theirs.seconds / ours.seconds), agree(ours.output, theirs.output)
    elif ours.output is not None and theirs.stopped:
        ratio = f"over {figure(theirs.seconds / ours.seconds)}"
    return Row(task, str(ours), str(theirs), ratio, right)


class Section(NamedTuple):
    heading: tuple[str, str, str, str]
    rows: Callable[[Settings], Iterable[Row]]
    needs: tuple[str, ...] = ()  # Python packages, or programs on the PATH.

    def missing(self) -> list[str]:
        return [n for n in self.needs if not (importlib.util.find_spec(n) or shutil.which(n))]


def show(heading: Sequence[str], rows: Iterable[Row]) -> list[str]:
    """Prints a Markdown table as its rows are measured, and returns its lines."""
    lines = [f"| {' | '.join(heading)} |", "| --- | --- | --- | --: |"]
    print(*lines, sep="\n", flush=True)
    for task, ours, beside, ratio, right in rows:
        lines.append(f"| {task} | {ours}{'' if right else WRONG} | {beside} | {ratio} |")
        print(lines[-1], flush=True)
    return lines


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
    installed = (name for name in packages if importlib.util.find_spec(name.lower()))
    versions = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "SciPy", *installed))
    return (
        f"{processor}, {os.cpu_count()} cores, {gigabytes:.0f} GB, {platform.system()}; "
        f"Python {platform.python_version()}, {versions}"
    )
