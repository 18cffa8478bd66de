"""Times ten wide reliability models beside OpenTURNS, at equal accuracy.

    python experiments/wide_benchmark.py [--rel-eps 0.05] [--seconds 10] [MODEL...]

hplp runs until its likely interval, at a risk of 1e-9, has that relative half-width. An OpenTURNS
method runs until its own standard error gives the same half-width at that risk, by the normal
approximation. Nothing is tuned to a model. Times are processor seconds, without imports.

A peer's answer is marked `off` where it lies outside hplp's interval by more than its own
half-width, and `short` where its time ran out before its accuracy was reached.
"""

import argparse
import math
import time
from functools import partial
from typing import NamedTuple

import openturns as ot
from scipy.stats import norm
from wide_models import MODELS, Wide

import hplp

RISK = 1e-9
ERRORS = float(norm.isf(RISK / 2))  # Standard errors in a half-width.
BLOCK, FIRST_SIZE = 1000, 10_000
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
    """These take a size and no accuracy, so a first run shows the size that is needed."""

    def run(size: float) -> Estimate:
        algorithm = method(event)
        algorithm.setBlockSize(BLOCK)
        algorithm.setMaximumOuterSampling(math.ceil(size / BLOCK))
        return _estimate(algorithm)

    start = time.process_time()
    first = run(FIRST_SIZE)
    growth = min(1.1 * (first.error / error) ** 2, seconds / (time.process_time() - start) - 1)
    return run(FIRST_SIZE * growth) if growth > 1 else first


PEERS = {
    "FORM + IS": form_is,
    "subset": partial(staged, ot.SubsetSampling),
    "cross-entropy": partial(staged, ot.StandardSpaceCrossEntropyImportanceSampling),
}


def peer_cell(
    method, model: Wide, likely: tuple[float, float], width: float, seconds: float
) -> str:
    ot.RandomGenerator.SetSeed(1)
    start = time.process_time()
    try:
        value, error = method(failure(model), width / ERRORS, seconds)
    except (RuntimeError, TypeError, ValueError):  # What OpenTURNS turns its exceptions into.
        return "failed"
    spent, reached = time.process_time() - start, ERRORS * error
    off = not value * (1 - reached) <= likely[1] or not value * (1 + reached) >= likely[0]
    marks = " off" * off + f" short ±{reached:.0%}" * (reached > 1.1 * width)
    return f"{value:.3g} in {spent:.2f} s{marks}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--rel-eps", type=float, default=0.05)
    parser.add_argument("--seconds", type=float, default=10, help="for each peer on each model")
    options = parser.parse_args()
    ot.Log.Show(ot.Log.NONE)
    ot.TBB.Disable()
    hplp.parse(MODELS[0]().program()).query("fails", rel_eps=0.5, risk=RISK)  # Late imports.
    print(
        "| model | variables | hplp |", " | ".join(PEERS), "|\n" + "|---" * (3 + len(PEERS)) + "|"
    )
    for make in MODELS:
        if options.models and make.__name__ not in options.models:
            continue
        model, start = make(), time.process_time()
        answer = hplp.parse(model.program()).query(
            "fails", rel_eps=options.rel_eps, risk=RISK, seed=1
        )
        own = f"{answer.estimate:.3g} in {time.process_time() - start:.2f} s"
        own += " short" * (answer.status != "converged")
        task = model, answer.narrowest, options.rel_eps, options.seconds
        cells = [peer_cell(method, *task) for method in PEERS.values()]
        print(
            f"| {make.__name__} | {len(model.laws)} | {own} |", " | ".join(cells), "|", flush=True
        )


if __name__ == "__main__":
    main()
