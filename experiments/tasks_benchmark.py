"""Times mpe, decide and learn beside ProbLog's, on fresh programs, and compares the answers.

Both run as whole processes, and the times are processor seconds with start-up included. ProbLog
comes with `pip install hplp[peers]`; its mpe needs its bundled MaxSAT solver.
"""

import argparse
import json
import math
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from random import Random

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


# Our command: ProbLog's, the programs, their sizes, and where ProbLog prints the figure compared.
TASKS: dict[str, tuple[str, Callable[[Random, int], list[str]], tuple[int, ...], str]] = {
    "mpe": ("mpe", diagnosis, (40, 400), ""),
    "decide": ("dt", leaflets, (8, 11), rf"SCORE: ({NUMBER})"),
    "learn": ("lfi", network, (100, 1000), rf"^({NUMBER}) \["),
}


def timed(command: list[str], limit: int) -> tuple[float, str | None]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))

    before = spent()
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)
    return spent() - before, None if done.returncode else done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=60, help="processor seconds for each run")
    parser.add_argument("--peer", default=sys.executable, help="a Python that has ProbLog")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{'task':14}{'hplp':>7}{'ProbLog':>10}  expected utility or log likelihood")
    for name, (theirs, make, sizes, pattern) in TASKS.items():
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder:
                files = []
                for i, text in enumerate(make(Random(arguments.seed), size)):
                    files.append(str(Path(folder, f"{i}.pl")))
                    Path(files[-1]).write_text(text + "\n", encoding="utf-8")
                command = [sys.executable, "-m", "hplp", name, *files, "--json", "--timeout", "inf"]
                ours, output = timed(command, arguments.limit)
                peer, printed = timed(
                    [arguments.peer, "-m", "problog", theirs, *files], arguments.limit
                )
            document = json.loads(output) if output else {"results": [{"estimate": math.nan}]}
            value = document.get("log_likelihood", document["results"][0]["estimate"])
            found = re.search(pattern, printed or "", re.MULTILINE) if pattern else None
            figures = f"{value:.8g}, {float(found[1]):.8g}" if found else ""
            seconds = f"{peer:.2f}" if printed else f">{peer:.0f}"
            print(f"{f'{name} {size}':14}{ours:7.2f}{seconds:>10}  {figures}", flush=True)


if __name__ == "__main__":
    main()
