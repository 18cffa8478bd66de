"""Runs a method's chunks, here or on workers, and merges what they find in a fixed order."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped, keep_memory
from hplp_solver.errors import EvidenceError, HplpError, LimitError, UnsupportedError
from hplp_solver.ir.nodes import postorder
from hplp_solver.ir.parts import is_lazy
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.regions import satisfiable
from hplp_solver.sampling.choice import start
from hplp_solver.sampling.columns import Oversized
from hplp_solver.sampling.draws import Draws
from hplp_solver.sampling.estimates import LEAST_ESS, SampledRow, Status
from hplp_solver.sampling.filters import Filters
from hplp_solver.sampling.method import Method, Settings
from hplp_solver.sampling.outcomes import UNKNOWN_WEIGHT, Outcome
from hplp_solver.sampling.point_masses import narrowed
from hplp_solver.sampling.unseen import doubted
from hplp_solver.sampling.weighting import Weighting

if TYPE_CHECKING:
    from hplp_solver.workers import Workers

METHODS = ("auto", "lw", "rejection", "mh", "smc", "hmc", "vi")
USUAL_SAMPLES, USUAL_ESS = 100_000, 10_000
MOST_SAMPLES = 10**9  # For a run that stops at an effective sample size,
MOST_FRUITLESS = 2_000_000  # and for one in which no sample has met the evidence.
MOST_STEERED = 2_000_000  # Samples of a run that proposes tails, if nothing says how many.
MOST_GROWTH = 4  # The samples grow by at most this factor between two looks at their ESS.
GOOD_RHAT = 1.05
UNANIMOUS_EXCESS = 4  # So many dependent samples that all agree count for one.
SWAMPED = 10  # Standard errors. If more than that is undecided, the ESS hardly matters.
MORE_PATIENCE = 16  # Tells a loop that is only long from one that has no mean length.
LEAST_ENDED = 30  # Such long samples, in a second run that is stopped. Fewer may end by luck.
SCOUTS = 2048  # Samples that tell this beforehand, where there can be no second run.
# For a run that is stopped with no samples yet:
LAST_SAMPLES, LAST_HASTE, LAST_SECONDS = 2048, 16, 1.0
MISSED_POINT_MASS = (
    "An observed value may come from a point mass that no sample reached. That would outweigh "
    "all these samples, however rare it is. Use `hplp query`."
)


def sample(
    problem: Problem,
    *,
    method: str = "auto",
    n: int | None = None,
    ess: float | None = None,
    seed: int | None = None,
    budget: Budget | None = None,
    filtering: bool = False,
    keep: Callable[[Draws], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
    workers: Workers | None = None,
    recipe: Callable[[], Problem] | None = None,
) -> list[SampledRow]:
    """Estimates each query from `n` samples, or from enough for an effective size of `ess`.

    A run that the budget stops answers from the samples so far. `progress` is told how many
    samples there are, and how many are expected.
    `keep` is handed the samples chunk by chunk. `workers` get their own copy of the problem from
    `recipe`, which must pickle, and make no difference to the result.
    """
    settings = _settings(method, n, ess, seed, filtering, keep is not None)
    driver = Driver(problem, budget or Budget(), keep, progress, workers, recipe)
    if keep or method == "mh":  # No second run: draws cannot be taken back, and chains refuse.
        settings = settings._replace(haste=driver.fitting_haste(settings))
    run, rows = driver.attempt(settings)
    if not keep and any(_is_cut(row) and row.status == "converged" for row in rows):
        run, rows = driver.patiently(settings, rows) or (run, rows)
    if stopped := any(row.status != "converged" for row in rows):
        driver = driver._replace(budget=Budget(LAST_SECONDS), workers=None)
        if run is None and rows[0].status != "memory" and not filtering:
            run, rows = driver.last_resort(settings, rows)
    if run is None or not rows or any(_is_cut(row) or not row.n for row in rows):
        return rows
    found, tails = doubted(problem, run, rows, driver.budget)
    if found == rows or stopped or keep:  # Draws cannot be taken back.
        return found
    summable = method == "auto" and isinstance(run, Weighting) and not run.plan.ground
    retries = [settings._replace(doubted=True)] * summable
    name = run.name if isinstance(run, Filters | Weighting) else "lw"
    if tails and tails.suffice(min(settings.n, MOST_STEERED)) and method in ("auto", name):
        steered = settings._replace(method=name, enough=None, forwards=True, tails=tails)
        retries.append(steered if n or ess else steered._replace(n=MOST_STEERED))
    for retry in retries:
        with suppress(HplpError):  # Parameters may be invalid that far out.
            run, again = driver.attempt(retry)
            sound = all(row.status == "converged" and not row.warnings for row in again)
            if run and sound and not (isinstance(run, Filters) and run.static):
                found = doubted(problem, run, again, driver.budget).rows
                if found == again:
                    break
    return found


class Driver(NamedTuple):
    problem: Problem
    budget: Budget
    keep: Callable[[Draws], None] | None
    progress: Callable[[int, int], None] | None
    workers: Workers | None
    recipe: Callable[[], Problem] | None

    def attempt(self, settings: Settings) -> tuple[Method | None, list[SampledRow]]:
        problem, total = self.problem, Outcome()
        status: Status = "converged"
        missing, report = math.inf, self.progress or (lambda done, n: None)
        run, due = None, int(min(settings.ess or math.inf, settings.n))
        try:
            keep_memory()
            settings, missing = _seek_point_masses(problem, settings, self.budget)
            report(0, due)
            with closing(self._outcomes(settings)) as outcomes:
                for count, (run, outcome) in enumerate(outcomes, 1):
                    run.merge(outcome, total)
                    if self.keep:
                        for draws in outcome.draws:
                            self.keep(draws)
                    if total.n >= due and run.settings.ess and count >= run.least_chunks:
                        due = _samples_due(run, total)
                        if total.n >= due:
                            report(total.n, total.n)
                            break
                    report(total.n, min(max(due, total.n), run.settings.n))
                    if total.n < settings.n:
                        self.budget.check()
        except Stopped as stop:
            status = stop.reason
        except KeyboardInterrupt:
            status = "interrupted"
        except MemoryError:
            status = "memory"
        if total.densities > missing:
            total.warnings.add(MISSED_POINT_MASS)
        if run is None:
            return None, [SampledRow(row.label, status, 0, 0.0) for row in problem.queries]
        rows = run.estimates(total, status)
        if status == "converged" and not all(row.n for row in rows):
            raise _no_sample(problem, settings.method, total)
        return run, rows

    def patiently(
        self, settings: Settings, cut: list[SampledRow]
    ) -> tuple[Method, list[SampledRow]] | None:
        """A second run that follows loops further, if they all end in it."""
        with suppress(LimitError):
            run, rows = self.attempt(settings._replace(haste=1 / MORE_PATIENCE, whole=True))
            if run and all(
                new.status == "converged" or new.n * (old.undecided or 0) >= LEAST_ENDED
                for old, new in zip(cut, rows, strict=True)
                if _is_cut(old)
            ):
                return run, rows
        return None

    def fitting_haste(self, settings: Settings) -> float:
        """Below 1 if a small run has loops that end only with more patience."""
        if any(map(is_lazy, postorder(self.problem.roots()))):
            scout = self._replace(keep=None, progress=None, workers=None)
            small = Settings("lw", min(settings.n, SCOUTS), settings.seed, forwards=True)
            for haste in 1, 1 / MORE_PATIENCE:
                try:
                    scout.attempt(small._replace(haste=haste, whole=True))
                except LimitError:
                    continue
                except HplpError:  # The run itself reports it, unless its method copes.
                    break
                return haste
        return 1

    def last_resort(
        self, settings: Settings, blank: list[SampledRow]
    ) -> tuple[Method | None, list[SampledRow]]:
        """If a loop has taken all the time, a few samples that are cut off early still answer."""
        if any(map(is_lazy, postorder(self.problem.roots()))):
            size = min(settings.n, LAST_SAMPLES)
            hasty = Settings("lw", size, settings.seed, keep=settings.keep, forwards=True)
            with suppress(EvidenceError):
                run, rows = self.attempt(hasty._replace(haste=LAST_HASTE))
                return run, [replace(row, status=blank[0].status) for row in rows]
        return None, blank

    def _outcomes(self, settings: Settings) -> Generator[tuple[Method, Outcome], None, None]:
        """If a chunk outgrows its memory, the samples still due come from smaller ones."""
        due = settings.n
        while due:
            run = start(self.problem, settings, self.budget)
            try:
                with closing(self._chunks(run)) as outcomes:
                    for outcome in outcomes:
                        due -= outcome.n
                        yield run, outcome
                return
            except Oversized as signal:
                due -= settings.n - run.settings.n
                seed = settings.seed + (1 << 128)
                settings = run.settings._replace(n=due, seed=seed, most=signal.room)

    def _chunks(self, run: Method) -> Generator[Outcome, None, None]:
        done, step, budget = 0, run.chunks_per_task, self.budget
        workers = self.workers if step else None
        while done < run.chunks and not (workers and self.recipe and workers.ready(__name__)):
            yield run.chunk(done, budget)
            done += 1
        if workers and self.recipe:
            left = range(done, run.chunks)
            tasks = ((left[i : i + step], budget.seconds_left()) for i in range(0, len(left), step))
            for outcomes, signal in workers.stream(Share(run, budget, self.recipe), tasks):
                yield from outcomes
                if signal:
                    raise signal


def _is_cut(row: SampledRow) -> bool:
    return bool(row.undecided) or UNKNOWN_WEIGHT in row.warnings


def _samples_due(run: Method, total: Outcome) -> int:
    """How many samples in all the ESS asked for will take, going by those so far."""
    wanted, shortfall = run.settings.ess or 0.0, 0.0
    for row in run.estimates(total):
        if not row.n:
            return min(MOST_GROWTH * total.n, MOST_FRUITLESS)
        ess = row.ess
        if (row.undecided or 0.0) ** 2 * ess > SWAMPED**2:
            ess = total.n
        if row.unanimous and not run.independent and ess >= LEAST_ESS:
            ess = total.n / UNANIMOUS_EXCESS
        shortfall = max(shortfall, wanted / ess)
        if row.rhat and not run.chunks_per_task:  # Its square exceeds 1 by about 1 / the length.
            shortfall = max(shortfall, (row.rhat**2 - 1) / (GOOD_RHAT**2 - 1))
    enough = run.settings.enough or MOST_SAMPLES
    return min(math.ceil(total.n * min(shortfall, MOST_GROWTH)), enough)


def _settings(
    method: str, n: int | None, ess: float | None, seed: int | None, filtering: bool, keep: bool
) -> Settings:
    if method not in METHODS:
        raise ValueError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if n is not None and (not isinstance(n, Real) or not 1 <= float(n) < math.inf or n % 1):
        raise ValueError(f"n must be a whole number, 1 or more, not {n!r}")
    if ess is not None and not (isinstance(ess, Real) and 1 <= float(ess) < math.inf):
        raise ValueError(f"ess must be a number, 1 or more, not {ess!r}")
    if n is not None and ess is not None:
        raise ValueError("give n or ess, not both")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise ValueError(f"the seed must be a whole number, 0 or more, not {seed!r}")
    if filtering and (method := "smc" if method == "auto" else method) != "smc":
        raise ValueError("filtering needs the method smc")
    if filtering and keep:
        raise UnsupportedError(
            "filtering gives each query samples of its own, which do not fit in one table",
            hint="keep the samples without filtering",
        )
    entropy: Any = np.random.SeedSequence(seed).entropy
    settings = Settings(method, int(n or MOST_SAMPLES), int(entropy), filtering, keep)
    if n is not None:
        return settings
    plain = ess is None and method not in ("auto", "hmc", "vi")
    return settings._replace(ess=float(ess or USUAL_ESS), enough=USUAL_SAMPLES if plain else None)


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
        trial = Settings("smc", 1, settings.seed)
        return Filters(problem, trial, budget).trial.densities

    if (by_chance := densities(problem)) <= least:
        return settings, math.inf
    if (by_design := densities(narrow)) < math.inf:
        return settings._replace(narrow=by_design < by_chance), math.inf
    impossible = satisfiable(problem.graph, narrow.condition(), budget) is False
    return settings, math.inf if impossible else least


def _no_sample(problem: Problem, method: str, total: Outcome) -> EvidenceError:
    row = total.fatal[1] if total.fatal else (*problem.log_weights, *problem.evidence)[-1]
    hint = "`hplp query` answers under rare evidence, and tells if it is impossible"
    if method == "rejection":
        hint = f"the method lw can weigh what rejection never hits; {hint}"
    return EvidenceError(
        f"no sample out of {total.n:,} met the evidence: the last failed at {row.label}",
        row.span,
        hint,
    )


class Share:
    """Runs some chunks. Away from the thread that made it, it works on a problem of its own."""

    def __init__(self, run: Method, budget: Budget, recipe: Callable[[], Problem]) -> None:
        self.settings, self.recipe = run.settings, recipe
        self._home: tuple[int, Method, Budget] | None = threading.get_ident(), run, budget

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_home": None}

    def __call__(self, work: tuple[range, float]) -> tuple[list[Outcome], Oversized | None]:
        """Chunks before one that is too large still count, as they would without workers."""
        chunks, seconds = work
        if self._home and self._home[0] == threading.get_ident():
            _, run, budget = self._home
        else:
            problem, budget = self.recipe(), self._home[2] if self._home else Budget(seconds)
            keep_memory()
            run = problem.graph.memo.get(Share)  # type: ignore[assignment]
            if run is None or run.settings != self.settings or run.problem != problem:
                run = start(problem, self.settings, budget)
                problem.graph.memo[Share] = run
        outcomes: list[Outcome] = []
        try:
            for index in chunks:
                outcomes.append(run.chunk(index, budget))
        except Oversized as signal:
            return outcomes, signal
        return outcomes, None
