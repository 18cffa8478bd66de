"""`hplp query` beside ProbLog with PySDD, on fresh programs."""

import json
import sys
from collections.abc import Iterator

from problog_instances import program
from timing import HPLP, Row, Section, Settings, compared, run

SIZES = {
    "grid": (6, 7, 8),
    "graph": (12, 14, 16),
    "smokers": (12, 15, 18),
    "network": (8, 10, 12),
    "hmm": (40, 70, 100),
    "fault_tree": (100, 150, 200),
}
PRINTED_PRECISION = 1e-7  # ProbLog prints eight significant digits.


def agree(ours: str, theirs: str) -> bool:
    bounds = {row["query"].replace(" ", ""): row for row in json.loads(ours)["results"]}
    pairs = (line.rpartition(":") for line in theirs.strip().splitlines())
    values = {goal.strip(): float(value) for goal, _, value in pairs}
    return bounds.keys() == values.keys() and all(
        row["lower"] - PRINTED_PRECISION <= values[goal] <= row["upper"] + PRINTED_PRECISION
        for goal, row in bounds.items()
    )


def rows(settings: Settings) -> Iterator[Row]:
    texts = {
        f"{kind} {size}".replace("_", " "): program(kind, settings.seed, size)
        for kind, sizes in SIZES.items()
        for size in settings.chosen(*sizes)
    }
    for path in settings.models(".pl", texts):
        ours = run([*HPLP, "query", path, "--eps", "1e-9", "--json"])
        theirs = run([sys.executable, "-m", "problog", path, "-k", "sdd"], settings.limit)
        yield compared(path.stem, ours, theirs, agree)


HEADING = ("Discrete programs", "hplp", "ProbLog with SDDs", "times faster")
SECTION = Section(HEADING, rows, ("problog", "pysdd"))
