"""`hplp mpe`, `decide` and `learn` beside ProbLog's `mpe`, `dt` and `lfi`, on fresh programs."""

import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import chdir
from itertools import combinations
from random import Random

from timing import HPLP, Row, Section, Settings, compared, run

NUMBER = r"-?\d[\d.e+-]*"


def diagnosis(rng: Random, size: int) -> list[str]:
    """Each alarm is a noisy-or of three nearby faults."""
    lines = [f"{rng.uniform(0.05, 0.25):.3f}::fault({i})." for i in range(size + 5)]
    for j in range(size):
        causes = rng.sample(range(j, j + 6), 3)
        lines += [f"{rng.uniform(0.3, 0.9):.3f}::alarm({j}) :- fault({i})." for i in causes]
        lines += [f"0.02::alarm({j}).", f"evidence(alarm({j}), {str(rng.random() < 0.3).lower()})."]
    return ["\n".join(lines)]


def leaflets(rng: Random, size: int) -> list[str]:
    """News spreads between neighbours, from the houses that get a leaflet."""
    pairs = rng.sample(list(combinations(range(size), 2)), size * 3 // 2)
    lines = [f"next({a}, {b}). next({b}, {a})." for a, b in pairs]
    for i in range(size):
        lines += [f"?::leaflet({i}). utility(leaflet({i}), -2.5). utility(knows({i}), 6)."]
    lines += ["0.25::knows(X) :- leaflet(X).", "0.3::knows(X) :- next(X, Y), knows(Y)."]
    return ["\n".join(lines)]


def network(rng: Random, size: int, count: int = 8) -> list[str]:
    """`size` examples of a noisy-or network, with a fifth of the values unseen."""
    parents = [rng.sample(range(i), min(i, 2)) for i in range(count)]
    rules = [(i, p, rng.uniform(0.2, 0.6)) for i in range(count) for p in (None, *parents[i])]
    examples = []
    for _ in range(size):
        true: set[int | None] = {None}
        for head, parent, chance in rules:
            true |= {head} if parent in true and rng.random() < chance else set()
        seen = [i for i in range(count) if rng.random() < 0.8] or [0]
        examples.append("".join(f"evidence(x{i}, {str(i in true).lower()}).\n" for i in seen))
    clauses = (f"t(0.4)::x{i}" + ("." if p is None else f" :- x{p}.") for i, p, _ in rules)
    return ["\n".join(clauses), "---\n".join(examples)]


def same_utility(ours: str, theirs: str) -> bool:
    score = re.search(rf"SCORE: ({NUMBER})", theirs)
    best = json.loads(ours)["results"][0]["estimate"]
    return score is not None and math.isclose(best, float(score[1]), rel_tol=1e-3)


def as_likely(ours: str, theirs: str) -> bool:
    """ProbLog stops when its steps are small, which may be short of the optimum."""
    found = re.search(rf"^({NUMBER}) \[", theirs, re.MULTILINE)
    return found is not None and json.loads(ours)["log_likelihood"] >= float(found[1]) - 0.01


# Our command: ProbLog's, the programs, their sizes, and the check. ProbLog's mpe explains other
# atoms than ours, so their probabilities cannot be compared.
TASKS = {
    "mpe": ("mpe", diagnosis, (40, 400), lambda ours, theirs: True),
    "decide": ("dt", leaflets, (11, 8), same_utility),
    "learn": ("lfi", network, (1000, 100), as_likely),
}


def rows(settings: Settings) -> Iterator[Row]:
    for name, (peer, make, sizes, agree) in TASKS.items():
        for size in sorted(settings.chosen(*sizes)):
            program, *examples = make(Random(settings.seed), size)
            for path in Settings().models(".pl", {name: program + "\n"}):
                files = [path, *(path.with_suffix(".ev") for _ in examples)]
                for file, text in zip(files[1:], examples, strict=True):
                    file.write_text(text, encoding="utf-8")
                ours = run([*HPLP, name, *files, "--json"])
                with chdir(path.parent):  # ProbLog's MaxSAT solver leaves a file where it runs.
                    theirs = run([sys.executable, "-m", "problog", peer, *files], settings.limit)
                yield compared(f"{name}, size {size}", ours, theirs, agree)


HEADING = ("Explaining, deciding and learning", "hplp", "ProbLog", "times faster")
SECTION = Section(HEADING, rows, ("problog", "pysdd"))
