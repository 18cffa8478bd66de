"""The clock stops a run, draws progress and starts workers. It never chooses a method."""

import itertools
import re
import time
from pathlib import Path

import pytest

import hplp
from hplp.languages.source import Source

ROOT = Path(__file__).parents[2]
CLOCK = re.compile(
    r"^\s*(import|from) (time|datetime)\b|\.(seconds_left|patience_left|deadline)\b", re.MULTILINE
)
READERS = {
    "solver/hplp_solver/budget.py": "stops a run",
    "hplp/cli/supervisor.py": "stops a run, and draws progress",
    "hplp/cli/session.py": "draws progress",
    "hplp/cli/commands/bounds.py": "draws progress",
    "hplp/languages/blog/instances.py": "stops a part that is ground on demand",
    "solver/hplp_solver/regions/smt.py": "stops Z3",
    "solver/hplp_solver/risk/maxsat.py": "stops Z3",
    "solver/hplp_solver/integration/parallel.py": "stops a worker",
    "solver/hplp_solver/sampling/driver.py": "stops a worker",
    "solver/hplp_solver/sampling/finite/methods.py": "stops a run",
    "solver/hplp_solver/discrete/compiler.py": "enlarges a cache",
    "solver/hplp_solver/workers.py": "starts workers",
    "hplp/questions/sweeps.py": "starts workers",
}


def test_only_these_files_read_the_clock():
    files = [*ROOT.glob("hplp/**/*.py"), *ROOT.glob("solver/hplp_solver/**/*.py")]
    readers = [file for file in files if CLOCK.search(file.read_text(encoding="utf-8"))]
    assert readers and {file.relative_to(ROOT).as_posix() for file in readers} <= READERS.keys()


TEXT = "s(1). x ~ gamma(2, 1). y ~ normal(x, 1). q :- s(S), x > S, y > 0."
QUESTIONS = {
    "cdf": lambda model, **limits: model.cdf("x", **limits).answers,
    "quantile": lambda model, **limits: model.quantile("x", 0.9, **limits),
    "sweep": lambda model, **limits: model.sweep("q", {"s": [1, 2, 3, 4]}, **limits),
    "solve": lambda model, **limits: model.solve("q", "s", (1, 4), 0.5, eps=0.01, **limits),
}


@pytest.mark.parametrize("ask", QUESTIONS.values(), ids=QUESTIONS)
def test_a_slow_machine_does_the_same_work_and_gives_the_same_answer(ask, monkeypatch):
    reads, read = [], Source.read
    monkeypatch.setattr(Source, "read", lambda source: reads.append(1) or read(source))
    quick = ask(hplp.parse(TEXT), timeout=None, jobs=1), len(reads)
    reads.clear()
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)  # A second at each look.
    assert (ask(hplp.parse(TEXT), timeout=1e9, jobs=1), len(reads)) == quick


def test_parts_that_are_ground_on_demand_forget_an_earlier_deadline(monkeypatch):
    model, now = hplp.load(ROOT / "programs/geometric.pl"), time.monotonic
    steps = model.refine("even", eps=1e-12, timeout=None)
    next(steps)
    model.query("even", eps=0.1, timeout=100)
    monkeypatch.setattr(time, "monotonic", lambda: now() + 101)
    assert model.query("even", eps=1e-9, timeout=100).status == "converged"
    monkeypatch.setattr(time, "monotonic", lambda: now() + 202)
    assert list(steps)[-1].status == "converged"
