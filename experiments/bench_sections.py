"""The parts of the benchmark table. Each yields rows as it measures them."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from operator import eq
from typing import NamedTuple, TypeVar

import command_benchmark
import filter_benchmark
import network_benchmark
import numpyro_benchmark
import problog_benchmark
import risk_benchmark
import sampler_benchmark
import structure_benchmark
import tasks_benchmark
from diagnosis_cases import REFERENCE_ERROR, Case
from structure_models import MODELS
from timing import Row, Section, Settings, figure, trace

import hplp

Answer = TypeVar("Answer")

BLOG_RATE = 81_000  # Samples a second on sampler_benchmark's diagnosis model, as recorded.
# No rule of the planner simplifies this, so the time goes into splitting boxes.
TANGLE = """
    x(_) ~ normal(0, 1).
    q :- sin(x(1) * x(2)) + cos(x(2) * x(3)) + sin(x(3) * x(1)) > 1.
"""
TANGLE_EPS = 0.0041  # One core takes about as long as the job of sampling.
JOB_SECONDS = 10


class Recorded(NamedTuple):
    """The best that the original IHPMC reached on a problem."""

    task: str
    load: Callable[[], hplp.Model]
    goal: str
    given: list[str]
    truth: float
    halfwidth: float
    wording: str


def _diagnosis(task: str, case: Case, halfwidth: float, wording: str) -> Recorded:
    return Recorded(task, case.load, case.goal, case.given, case.reference(), halfwidth, wording)


def _normals(count: int, halfwidth: float, wording: str) -> Recorded:
    goal = " + ".join(f"x({i})" for i in range(count)) + " > 1"
    truth = math.erfc((1 - count) / math.sqrt(2 * count)) / 2
    load = partial(hplp.parse, "x(_) ~ normal(1, 1).")
    return Recorded(f"sum of {count} normals", load, goal, [], truth, halfwidth, wording)


def hybrid(_: Settings) -> Iterator[Row]:
    for problem in (
        _diagnosis("diagnosis, low limits", Case(10, 0.01, 30), 8e-3, "±8e-3 after 10 s"),
        _diagnosis("diagnosis, 100 parts", Case(100, 0.01, 60), 1.5e-6, "stalls at ±1.5e-6"),
        _diagnosis("diagnosis, rare evidence", Case(10, 1e-4, 60, True), 1e-6, "±1e-6 in 3.8 s"),
        _normals(2, 8e-6, "±8e-6 after 10 s"),
        _normals(3, 0.075, "stalls at ±0.075"),
    ):
        steps = trace(problem.load, problem.goal, problem.given, 1)
        level = next((step for step in steps if step.halfwidth <= problem.halfwidth), None)
        reached = steps[-1].halfwidth
        yield Row(
            problem.task,
            f"±{figure(reached)}" + (f"; as tight in {figure(level.seconds)} s" if level else ""),
            problem.wording,
            figure(problem.halfwidth / reached) if reached else "exact",
            steps[-1].contains(problem.truth, REFERENCE_ERROR),
        )


def scaling(_: Settings) -> Iterator[Row]:
    def cell(row: structure_benchmark.Row) -> str:
        short = "" if row.status == "converged" else f", {row.status} at ±{figure(row.halfwidth)}"
        return f"{figure(row.seconds)} s{short}"

    for model in MODELS:
        small, large = structure_benchmark.rows([model.__name__])
        finished = small.status == large.status == "converged"
        yield Row(
            model.__name__.replace("_", " "),
            cell(small),
            cell(large),
            figure(large.seconds / small.seconds) if finished else "",
            small.agrees and large.agrees,
        )


def wide(settings: Settings) -> Iterator[Row]:
    import wide_benchmark  # It imports OpenTURNS.

    return wide_benchmark.rows(settings)


def filtering(_: Settings) -> Iterator[Row]:
    readings = filter_benchmark.stream(100)
    for n in 1000, 100_000:
        steps = filter_benchmark.by_hplp("DC", n), filter_benchmark.ByHand(n).step
        ours, theirs = (filter_benchmark.milliseconds(step, readings) for step in steps)
        cells = f"{figure(ours)} ms", f"{figure(theirs)} ms", figure(theirs / ours)
        yield Row(f"{n:,} particles", *cells)


def sampling(_: Settings) -> Iterator[Row]:
    for name, n, ours, theirs in sampler_benchmark.rows():
        rate = f"{figure(n / ours / 1e6)} million"
        yield Row(name, rate, f"NumPy: {figure(n / theirs / 1e6)} million", figure(theirs / ours))
        if name == "diagnosis":
            recorded = f"BLOG, as recorded: {BLOG_RATE:,}"
            yield Row(name, rate, recorded, figure(n / ours / BLOG_RATE))


def _timed(job: Callable[[int], Answer], jobs: int) -> tuple[float, Answer]:
    start = time.perf_counter()
    answer = job(jobs)
    return time.perf_counter() - start, answer


def _speed_up(
    task: str, job: Callable[[int], Answer], agree: Callable[[Answer, Answer], bool]
) -> Row:
    """Cores that share a cache or a host slow each other, so two separate runs set the limit."""
    (one, alone), (two, shared) = _timed(job, 1), _timed(job, 2)
    with ProcessPoolExecutor(2) as pool:
        limit = sum(one / seconds for seconds, _ in pool.map(_timed, [job] * 2, [1] * 2))
    cells = f"{figure(two)} s", f"{figure(one)} s", f"{figure(one / two)} of {figure(limit)}"
    return Row(task, *cells, agree(alone, shared))


def _bound(jobs: int) -> hplp.Answer:
    return hplp.parse(TANGLE).query("q", eps=TANGLE_EPS, timeout=3 * JOB_SECONDS, jobs=jobs)


def _overlap(a: hplp.Answer, b: hplp.Answer) -> bool:
    return a.status == b.status == "converged" and max(a.lower, b.lower) <= min(a.upper, b.upper)


def _estimate(case: Case, n: int, jobs: int) -> float:
    return case.load().sample(case.goal, n=n, seed=1, jobs=jobs).estimate


def cores(_: Settings) -> Iterator[Row]:
    yield _speed_up(f"bounds on three tangled normals, to ±{figure(TANGLE_EPS)}", _bound, _overlap)
    case = Case(10, 0.01, 30)
    pilot = case.load().sample(case.goal, n=10**10, seed=1, timeout=JOB_SECONDS / 10)
    n = max(int(float(f"{10 * pilot.n:.1e}")), 100_000)  # One core takes about JOB_SECONDS.
    yield _speed_up(
        f"diagnosis, {figure(n / 1e6)} million samples", partial(_estimate, case, n), eq
    )


SMALL, LARGE = (f"size {size}" for size in structure_benchmark.SIZES)
GOAL = f"±{figure(structure_benchmark.EPS)}"
SECTIONS = {
    "hybrid": Section(
        ("Hybrid bounds", "half-width in 1 s", "original IHPMC, as recorded", "times tighter"),
        hybrid,
    ),
    "problog": problog_benchmark.SECTION,
    "tasks": tasks_benchmark.SECTION,
    "scram": network_benchmark.FAULT_TREES,
    "cuts": risk_benchmark.SECTION,
    "pyagrum": network_benchmark.BAYESIAN_NETWORKS,
    "openturns": Section(
        ("Wide models, to ±5%", "hplp", "OpenTURNS", "times faster"), wide, ("openturns",)
    ),
    "numpyro": numpyro_benchmark.SECTION,
    "sampling": Section(("Sampling", "samples a second", "peer", "times faster"), sampling),
    "filter": Section(("Filtering", "a step", "NumPy by hand", "times faster"), filtering),
    "cores": Section(
        ("Two cores", "`--jobs 2`", "one core", "times faster, of the machine's limit"), cores
    ),
    "scaling": Section((f"Scaling, to {GOAL}", SMALL, f"hplp at {LARGE}", "times longer"), scaling),
    "commands": command_benchmark.SECTION,
}
