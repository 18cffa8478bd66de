"""Runs a method's chunks, here or on workers, and merges what they find in a fixed order."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError, UnsupportedError
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.regions import satisfiable
from hplp_solver.sampling.chains import Chains
from hplp_solver.sampling.columns import Oversized
from hplp_solver.sampling.draws import Draws
from hplp_solver.sampling.estimates import Estimate, Status, summarise
from hplp_solver.sampling.filters import Filters
from hplp_solver.sampling.method import Method, Outcome, Settings
from hplp_solver.sampling.point_masses import narrowed
from hplp_solver.sampling.tally import Tally
from hplp_solver.sampling.weighting import Weighting

if TYPE_CHECKING:
    from collections.abc import Generator

    from hplp_solver.workers import Workers

METHODS: dict[str, type[Method]] = {
    "lw": Weighting,
    "rejection": Weighting,
    "mh": Chains,
    "smc": Filters,
}
MISSED_POINT_MASS = (
    "An observed value may come from a point mass that no sample reached. That would outweigh "
    "all these samples, however rare it is. Use `hplp query`."
)


def sample(
    problem: Problem,
    *,
    method: str = "lw",
    n: int = 100_000,
    seed: int | None = None,
    budget: Budget | None = None,
    filtering: bool = False,
    keep: Callable[[Draws], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
    workers: Workers | None = None,
    recipe: Callable[[], Problem] | None = None,
) -> list[Estimate]:
    """Estimates each query from `n` samples, or from those drawn before the budget ran out.

    `keep` is handed the samples chunk by chunk. `workers` get their own copy of the problem from
    `recipe`, which must pickle, and make no difference to the result.
    """
    settings = _settings(method, n, seed, filtering, keep is not None)
    budget, total = budget or Budget(), Outcome()
    status: Status = "converged"
    missing, report = math.inf, progress or (lambda done, n: None)
    try:
        _keep_memory()
        settings, missing = _seek_point_masses(problem, settings, budget)
        report(0, n)
        with closing(_outcomes(problem, settings, budget, workers, recipe)) as outcomes:
            for outcome in outcomes:
                _merge(outcome, total)
                for draws in outcome.draws if keep else ():
                    keep(draws)  # type: ignore[misc]
                report(total.n, n)
                if total.n < n:
                    budget.check()
    except Stopped as stop:
        status = stop.reason
    except KeyboardInterrupt:
        status = "interrupted"
    except MemoryError:
        status = "memory"
    if total.densities > missing:
        total.warnings.add(MISSED_POINT_MASS)
    if status == "converged" and len({query for query, _ in total.tallies}) < len(problem.queries):
        raise _no_sample(method, total)
    return _estimates(problem, total, METHODS[method].independent, status)


def _estimates(
    problem: Problem, total: Outcome, independent: bool, status: Status
) -> list[Estimate]:
    groups: list[list[Tally]] = [[] for _ in problem.queries]
    for (query, _), tally in total.tallies.items():
        groups[query].append(tally)
    estimates = []
    for row, tallies, rhat in zip_longest(problem.queries, groups, total.rhats):
        if tallies:
            with np.errstate(all="ignore"):
                found = summarise(row, tallies, independent, status, total.n, rhat)
            estimates.append(replace(found, warnings=(*sorted(total.warnings), *found.warnings)))
        else:
            estimates.append(Estimate(row.label, status, 0, 0.0))
    return estimates


def _keep_memory() -> None:
    """Halves the time under glibc, which otherwise returns each chunk's arrays to the system.

    It keeps up to twice the largest block that has been freed. This one is never touched.
    """
    np.empty(30 << 20, np.uint8)


def _settings(method: str, n: int, seed: int | None, filtering: bool, keep: bool) -> Settings:
    if method not in METHODS:
        raise ValueError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if not isinstance(n, Real) or not 1 <= float(n) < math.inf or n % 1:
        raise ValueError(f"n must be a whole number, 1 or more, not {n!r}")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    if filtering and method != "smc":
        raise ValueError("filtering needs the method smc")
    if filtering and keep:
        raise UnsupportedError(
            "filtering gives each query samples of its own, which do not fit in one table",
            hint="keep the samples without filtering",
        )
    entropy: Any = np.random.SeedSequence(seed).entropy
    return Settings(method, int(n), int(entropy), filtering, keep)


def _seek_point_masses(
    problem: Problem, settings: Settings, budget: Budget
) -> tuple[Settings, float]:
    """Narrows the evidence if a trial shows that this reaches point masses which chance does not.

    Where neither reaches them, it also gives the count of densities that they would leave.
    """
    least, narrow = narrowed(problem)
    if narrow is problem or settings.method == "rejection":
        return settings, math.inf

    def densities(problem: Problem) -> float:
        problem = replace(problem, queries=(Row("true", problem.graph.true),))
        trial = Settings("smc", 1, settings.seed, filtering=False, keep=False)
        return Filters(problem, trial, budget).trial.densities

    if (by_chance := densities(problem)) <= least:
        return settings, math.inf
    if (by_design := densities(narrow)) < math.inf:
        return settings._replace(narrow=by_design < by_chance), math.inf
    evidence = problem.graph.conjoin(row.node for row in narrow.evidence)
    return settings, math.inf if satisfiable(problem.graph, evidence, budget) is False else least


def _merge(outcome: Outcome, total: Outcome) -> None:
    with np.errstate(all="ignore"):
        for (query, group), tally in outcome.tallies.items():
            total.add(query, group, tally)
    total.rhats = list(map(max, total.rhats, outcome.rhats)) or total.rhats or outcome.rhats
    if outcome.fatal_row and outcome.fatal_step >= total.fatal_step:
        total.fatal_step, total.fatal_row = outcome.fatal_step, outcome.fatal_row
    total.warnings |= outcome.warnings
    total.n += outcome.n


def _no_sample(method: str, total: Outcome) -> EvidenceError:
    assert total.fatal_row is not None
    row = total.fatal_row
    hint = "`hplp query` answers under rare evidence, and tells if it is impossible"
    if method == "rejection":
        hint = f"the method lw can weigh what rejection never hits; {hint}"
    return EvidenceError(
        f"no sample out of {total.n:,} met the evidence: the last failed at {row.label}",
        row.span,
        hint,
    )


def _outcomes(
    problem: Problem,
    settings: Settings,
    budget: Budget,
    workers: Workers | None,
    recipe: Callable[[], Problem] | None,
) -> Generator[Outcome, None, None]:
    """If a chunk outgrows its memory, the samples still due come from a run with smaller ones."""
    due = settings.n
    while due:
        run = METHODS[settings.method](problem, settings, budget)
        try:
            with closing(_chunks(run, budget, workers, recipe)) as outcomes:
                for outcome in outcomes:
                    due -= outcome.n
                    yield outcome
            return
        except Oversized as signal:
            settings = settings._replace(n=due, seed=settings.seed + (1 << 128), most=signal.room)


def _chunks(
    run: Method, budget: Budget, workers: Workers | None, recipe: Callable[[], Problem] | None
) -> Generator[Outcome, None, None]:
    done = 0
    while done < run.chunks and (not (workers and recipe) or workers.patience_left() > 0):
        yield run.chunk(done, budget)
        done += 1
    if workers and recipe:
        for outcomes in workers.stream(Task(run, budget, recipe), _shares(run, done, budget)):
            yield from outcomes


def _shares(run: Method, start: int, budget: Budget) -> Iterator[tuple[range, float]]:
    for first in range(start, run.chunks, run.chunks_per_task):
        yield range(first, min(first + run.chunks_per_task, run.chunks)), budget.seconds_left()


class Task:
    """Runs some chunks. Away from the thread that made it, it works on a problem of its own."""

    def __init__(self, run: Method, budget: Budget, recipe: Callable[[], Problem]) -> None:
        self.settings, self.recipe = run.settings, recipe
        self._home: tuple[int, Method, Budget] | None = threading.get_ident(), run, budget

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_home": None}

    def __call__(self, work: tuple[range, float]) -> list[Outcome]:
        chunks, seconds = work
        if self._home and self._home[0] == threading.get_ident():
            _, run, budget = self._home
        else:
            problem, budget = self.recipe(), self._home[2] if self._home else Budget(seconds)
            _keep_memory()
            run = problem.graph.memo.get(Task)  # type: ignore[assignment]
            if run is None or run.settings != self.settings or run.problem != problem:
                run = METHODS[self.settings.method](problem, self.settings, budget)
                problem.graph.memo[Task] = run
        return [run.chunk(index, budget) for index in chunks]
