"""Times ten wide reliability models beside OpenTURNS, at equal accuracy.

hplp runs until its likely interval, at a risk of 1e-9, has a half-width of 5%. An OpenTURNS
method runs until its own standard error gives the same half-width at that risk, by the normal
approximation. Nothing is tuned to a model. Times are processor seconds, without imports.

A peer's answer is marked `off` where it lies outside hplp's interval by more than its own
half-width, and `short` where its time ran out before its accuracy was reached. The ratio is to the
fastest method with neither mark.
"""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import openturns as ot
from scipy.stats import norm
from timing import Row, Settings, figure
from wide_models import MODELS, Wide

import hplp

RISK, WIDTH = 1e-9, 0.05
ERRORS = float(norm.isf(RISK / 2))  # Standard errors in a half-width.
SHORT_SECONDS = 2.5  # For each method on each model, in the short form.
BLOCK, STAGE_SIZE = 1000, 10_000
LAWS = {
    "normal": ot.Normal,
    "lognormal": ot.LogNormal,
    "uniform": ot.Uniform,
    "triangular": ot.Triangular,
    "exponential": ot.Exponential,
    "gumbel": lambda location, scale: ot.Gumbel(scale, location),
    "weibull": lambda shape, scale: ot.WeibullMin(scale, shape),
    "beta": lambda a, b: ot.Beta(a, b, 0, 1),
}


class Estimate(NamedTuple):
    value: float
    error: float  # The standard error, relative to the value.


def failure(model: Wide) -> ot.ThresholdEvent:
    laws = ot.JointDistribution(
        [LAWS[name](*parameters) for name, *parameters in model.laws.values()]
    )
    margin = model.margins[0] if len(model.margins) == 1 else f"min({', '.join(model.margins)})"
    function = ot.SymbolicFunction(list(model.laws), [margin])
    return ot.ThresholdEvent(
        ot.CompositeRandomVector(function, ot.RandomVector(laws)), ot.Less(), 0
    )


def _estimate(algorithm) -> Estimate:
    algorithm.run()
    result = algorithm.getResult()
    error = result.getCoefficientOfVariation()
    return Estimate(result.getProbabilityEstimate(), error if error > 0 else math.inf)


def form_is(event, error: float, seconds: float) -> Estimate:
    """Importance sampling around FORM's design point."""
    search = ot.AbdoRackwitz()
    search.setStartingPoint(event.getAntecedent().getDistribution().getMean())
    form = ot.FORM(search, event)
    form.run()
    algorithm = ot.PostAnalyticalImportanceSampling(form.getResult())
    algorithm.setBlockSize(BLOCK)
    algorithm.setMaximumOuterSampling(10**9)
    algorithm.setMaximumCoefficientOfVariation(error)
    end = time.process_time() + seconds
    algorithm.setStopCallback(lambda: time.process_time() > end)
    return _estimate(algorithm)


def staged(method, event, error: float, seconds: float) -> Estimate:
    """These take a size and no accuracy, so independent runs are averaged."""
    runs, end = [], time.process_time() + seconds
    while True:
        algorithm = method(event)
        algorithm.setBlockSize(BLOCK)
        algorithm.setMaximumOuterSampling(STAGE_SIZE // BLOCK)
        algorithm.setStopCallback(lambda: time.process_time() > end + seconds)
        runs.append(_estimate(algorithm))
        if time.process_time() > end + seconds:
            raise RuntimeError("a run does not end")
        total = sum(run.value for run in runs)
        spread = math.hypot(*(run.value * run.error for run in runs if run.value))
        found = Estimate(total / len(runs), spread / total if total else math.inf)
        if found.error <= error or time.process_time() > end:
            return found


PEERS = {
    "FORM + IS": form_is,
    "subset": partial(staged, ot.SubsetSampling),
    "cross-entropy": partial(staged, ot.StandardSpaceCrossEntropyImportanceSampling),
}


class Attempt(NamedTuple):
    seconds: float
    text: str
    right: bool = False
    finished: bool = False


def attempt(name: str, model: Wide, likely: tuple[float, float], seconds: float) -> Attempt:
    ot.RandomGenerator.SetSeed(1)
    start = time.process_time()
    try:
        value, error = PEERS[name](failure(model), WIDTH / ERRORS, seconds)
    except (RuntimeError, TypeError, ValueError):  # What OpenTURNS turns its exceptions into.
        return Attempt(math.inf, f"{name} failed")
    spent, reached = time.process_time() - start, ERRORS * error
    off = not value * (1 - reached) <= likely[1] or not value * (1 + reached) >= likely[0]
    short = reached > 1.1 * WIDTH
    marks = " off" * off + f" short ±{reached:.0%}" * short
    return Attempt(spent, f"{name} {figure(spent)} s{marks}", not off, not short)


def rows(settings: Settings) -> Iterator[Row]:
    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    hplp.parse(MODELS[0]().program()).query("fails", rel_eps=0.5, risk=RISK)  # Late imports.
    for make in MODELS:
        model, start = make(), time.process_time()
        answer = hplp.parse(model.program()).query(
            "fails", rel_eps=WIDTH, risk=RISK, seed=settings.seed
        )
        ours, converged = time.process_time() - start, answer.status == "converged"
        attempts, best = [], math.inf
        for name in PEERS:
            patience = 10 if settings.full else min(SHORT_SECONDS, best)
            attempts.append(found := attempt(name, model, answer.narrowest, patience))
            best = min(best, found.seconds) if found.right and found.finished else best
        least = min([best, *(found.seconds for found in attempts if found.right)])
        ratio = ""
        if converged and least < math.inf:
            ratio = figure(best / ours) if best < math.inf else f"over {figure(least / ours)}"
        yield Row(
            f"{make.__name__.replace('_', ' ')}, {len(model.laws)} variables",
            f"{figure(answer.estimate)} in {figure(ours)} s{'' if converged else ' short'}",
            "; ".join(found.text for found in attempts),
            ratio,
        )
