"""Times ProbLog (with PySDD) beside `hplp query` on fresh programs, and compares the answers.

Both run as whole processes, start-up included. They come with `pip install hplp[peers]`.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from problog_instances import program

SIZES = {
    "grid": (6, 7, 8),
    "graph": (12, 14, 16),
    "smokers": (12, 15, 18),
    "network": (8, 10, 12),
    "hmm": (40, 70, 100),
    "fault_tree": (100, 150, 200),
}
PRINTED_PRECISION = 1e-7  # ProbLog prints eight significant digits.


class Row(NamedTuple):
    name: str
    hplp_seconds: float
    problog_seconds: float  # The time limit, if it gave no answer by then.
    agree: bool | None  # None if ProbLog gave no answer.


def timed(arguments: list[str], limit: float | None = None) -> tuple[float, str | None]:
    start = time.perf_counter()
    try:
        done = subprocess.run(
            [sys.executable, "-m", *arguments], capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return time.perf_counter() - start, None
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start, done.stdout


def agree(ours: str, theirs: str) -> bool:
    bounds = {row["query"].replace(" ", ""): row for row in json.loads(ours)["results"]}
    pairs = (line.rpartition(":") for line in theirs.strip().splitlines())
    values = {goal.strip(): float(value) for goal, _, value in pairs}
    return bounds.keys() == values.keys() and all(
        row["lower"] - PRINTED_PRECISION <= values[goal] <= row["upper"] + PRINTED_PRECISION
        for goal, row in bounds.items()
    )


def rows(quick: bool = False, seed: int = 1) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for kind, sizes in SIZES.items():
            for size in sizes[1:2] if quick else sizes:
                path = Path(folder, f"{kind}_{size}.pl")
                path.write_text(program(kind, seed, size), encoding="utf-8")
                ours, bounds = timed(["hplp", "query", str(path), "--eps", "1e-9", "--json"])
                theirs, values = timed(["problog", str(path), "-k", "sdd"], 8 if quick else 60)
                yield Row(
                    path.stem, ours, theirs, agree(bounds, values) if bounds and values else None
                )


def speed_up(table: list[Row]) -> float | None:
    """The geometric mean over the runs that take ProbLog more than a second."""
    ratios = [row.problog_seconds / row.hplp_seconds for row in table if row.problog_seconds > 1]
    return statistics.geometric_mean(ratios) if ratios else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one size each, within a minute")
    parser.add_argument("--seed", type=int, default=1, help="picks other programs")
    options = parser.parse_args()
    if not all(map(importlib.util.find_spec, ("problog", "pysdd"))):
        parser.error("this needs ProbLog and PySDD: pip install problog pysdd")
    print(f"{'program':16}{'hplp s':>8}{'ProbLog s':>11}{'ratio':>8}  answers")
    table = []
    for row in rows(options.quick, options.seed):
        table.append(row)
        name, ours, theirs, same = row
        verdict = {True: "agree", False: "DIFFER", None: "ProbLog was stopped"}[same]
        print(f"{name:16}{ours:8.2f}{theirs:11.2f}{theirs / ours:8.1f}  {verdict}", flush=True)
    if mean := speed_up(table):
        print(f"Where ProbLog takes over a second, the geometric mean of the ratios is {mean:.1f}.")
        print("A run that was stopped counts with the time that it had taken.")
    return int(any(row.agree is False for row in table))


if __name__ == "__main__":
    sys.exit(main())
