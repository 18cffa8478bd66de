"""The diagnosis experiments: error against time for two bounding methods and three samplers.

Writes CSV files and figures to experiments/results/, and the combined figure to docs/.
"""

import argparse
import csv
import itertools
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import diagnosis_figures as figures
from diagnosis_cases import REFERENCE_ERROR, Case
from diagnosis_figures import BOUNDERS, SAMPLERS, Experiment, Run
from timing import RESULTS, ROOT, machine, trace, warm_up

import hplp

SETTINGS = {
    "no evidence": (0.01, 60, False),
    "rare evidence": (0.0001, 60, True),
    "low limits": (0.01, 30, False),
    "low limits, frequent breaks": (0.3, 30, False),
}
PARTS = (10, 100)
FIRST_SAMPLES, GROWTH = 10_000, 4


class Effort(NamedTuple):
    """For one method on one case. In all, at most 8 x (2 x 2 + 3 x 7) = 200 seconds."""

    bounding_seconds: float = 2.0
    sampling_seconds: float = 7.0  # For all seeds and sample sizes together.
    seeds: int = 5


QUICK = Effort(0.3, 0.5, 2)


def sampled(case: Case, method: str, effort: Effort) -> Iterator[Run]:
    """Fresh runs of growing size, the last one sized to use the time that is left."""
    deadline = time.perf_counter() + effort.sampling_seconds
    # Methods that coincide on this model would hide each other if they shared their seeds.
    seeds = itertools.count(1000 * list(SAMPLERS).index(method))
    n = FIRST_SAMPLES
    while True:
        batch = []
        for seed in itertools.islice(seeds, effort.seeds):
            start = time.perf_counter()
            if start >= deadline:
                return
            try:
                answer = case.load().sample(
                    case.goal, case.given, method=method, n=n, seed=seed, timeout=deadline - start
                )
                if answer.status != "converged":
                    return
                estimate = answer.estimate
            except hplp.EvidenceError:
                estimate = math.nan
            batch.append(Run(time.perf_counter() - start, estimate, samples=n, seed=seed))
        yield from batch
        affordable = 0.85 * (deadline - time.perf_counter()) / sum(run.seconds for run in batch)
        if affordable < 1.5:
            return
        n = int(n * (GROWTH if affordable > 2.5 * GROWTH else affordable))


def conduct(name: str, case: Case, effort: Effort) -> Experiment:
    runs = {}
    for method in BOUNDERS:
        steps = trace(case.load, case.goal, case.given, effort.bounding_seconds, method=method)
        runs[method] = [Run(t, (lower + upper) / 2, lower, upper) for t, lower, upper in steps]
    for method in SAMPLERS:
        runs[method] = list(sampled(case, method, effort))
    return Experiment(name, case, case.reference(), effort.bounding_seconds, runs)


def write_csv(experiment: Experiment, path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["method", *Run._fields, "guaranteed_halfwidth", "reference", "error"])
        for method, runs in experiment.runs.items():
            for run in runs:
                numbers = [*run, run.halfwidth, experiment.reference, experiment.error(run)]
                writer.writerow([method, *("" if math.isnan(x) else x for x in numbers)])


def is_sound(experiment: Experiment) -> bool:
    return all(
        run.lower - REFERENCE_ERROR <= experiment.reference <= run.upper + REFERENCE_ERROR
        for method in BOUNDERS
        for run in experiment.runs[method]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a rough run that leaves docs/ alone")
    quick = parser.parse_args().quick
    folder = RESULTS / "quick" if quick else RESULTS
    folder.mkdir(parents=True, exist_ok=True)
    warm_up()
    experiments = []
    for parts, (name, settings) in itertools.product(PARTS, SETTINGS.items()):
        experiment = conduct(name, Case(parts, *settings), QUICK if quick else Effort())
        experiments.append(experiment)
        write_csv(experiment, folder / f"{experiment.stem}.csv")
        widths = (f"{method} ±{experiment.runs[method][-1].halfwidth:.0e}" for method in BOUNDERS)
        verdict = "" if is_sound(experiment) else "  A BOUND MISSES THE REFERENCE"
        print(
            f"{experiment.stem:34}{experiment.reference:.12f}  {'  '.join(widths)}{verdict}",
            flush=True,
        )
    figures.write_all(experiments, folder, machine())
    print(f"Figures and CSV files are in {folder}")
    if not all(map(is_sound, experiments)):
        return 1
    if not quick:
        figures.shrink(folder / "diagnosis.png", ROOT / "docs" / "diagnosis.png")
    return 0


if __name__ == "__main__":
    sys.exit(main())
