"""Likelihood weighting beside hand-written NumPy for the same five models.

Run it as `python experiments/sampler_benchmark.py [SAMPLES]`. Times are CPU seconds, the best of
three, and hplp's include parsing and grounding.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import hplp

CHUNK = 1 << 16  # Fits the cache, as a careful author would see to.
READINGS = (0.2, 1.0, 0.5, 0.6)

# Gives the weight of the samples in which the query holds, and the weight of all.
ByHand = Callable[[np.random.Generator, int], tuple[float, float]]


def diagnosis(rng: np.random.Generator, n: int) -> tuple[float, float]:
    temp, fails = rng.normal(20, 5, n), np.zeros(n, bool)
    for _ in range(10):
        fails |= (rng.random(n) < 0.01) | (temp > rng.normal(30, 5, n))
    return np.count_nonzero(fails), n


def alarm(rng: np.random.Generator, n: int) -> tuple[float, float]:
    burglary, quake = rng.random(n) < 0.001, rng.random(n) < 0.002
    rings = rng.random(n) < np.array([0.001, 0.29, 0.94, 0.95])[2 * burglary + quake]
    weights = np.where(rings, 0.9 * 0.7, 0.05 * 0.01)
    return weights[burglary].sum(), weights.sum()


def tug_of_war(rng: np.random.Generator, n: int) -> tuple[float, float]:
    strength = rng.normal(10, 2, (4, n))
    pull = np.where(rng.random((4, n)) < 0.1, strength / 2, strength)
    wins = pull[0] + pull[1] > pull[2] + pull[3]
    return np.count_nonzero(wins & (strength[0] > strength[2])), np.count_nonzero(wins)


def mixture(rng: np.random.Generator, n: int) -> tuple[float, float]:
    share, logs = rng.beta(0.5, 1, n), np.zeros(n)
    for x in READINGS:
        logs -= (x + 0.5 - (rng.random(n) < share)) ** 2 / 2
    weights = np.exp(logs)
    return weights @ (share > 0.5), weights.sum()


def outage(rng: np.random.Generator, n: int) -> tuple[float, float]:
    units, temp = rng.poisson(4, n), rng.normal(20, 5, n)
    owner = np.arange(n).repeat(units)
    down = np.zeros(n, bool)
    down[owner[temp[owner] > rng.normal(35, 4, len(owner))]] = True
    return np.count_nonzero(down), n


PROGRAMS: dict[ByHand, str] = {
    diagnosis: """
        temp ~ normal(20, 5).  limit(_) ~ normal(30, 5).  0.01::broken(_).
        fails(I) :- broken(I) ; temp > limit(I) ; I < 9, J is I + 1, fails(J).
        query(fails(0)).
    """,
    alarm: r"""
        0.001::burglary.  0.002::quake.
        0.95::rings :- burglary, quake.     0.94::rings :- burglary, \+ quake.
        0.29::rings :- \+ burglary, quake.  0.001::rings :- \+ burglary, \+ quake.
        0.9::john :- rings.  0.05::john :- \+ rings.
        0.7::mary :- rings.  0.01::mary :- \+ rings.
        evidence(john).  evidence(mary).  query(burglary).
    """,
    tug_of_war: r"""
        strength(_) ~ normal(10, 2).  0.1::lazy(_).
        pull(P) ~ val(strength(P) / 2) :- lazy(P).
        pull(P) ~ val(strength(P)) :- \+ lazy(P).
        evidence(pull(a) + pull(b) > pull(c) + pull(d)).
        query(strength(a) > strength(c)).
    """,
    mixture: """
        share ~ beta(0.5, 1).  z(_) ~ flip(share).
        x(I) ~ normal(0.5, 1) :- z(I) ~= true.
        x(I) ~ normal(-0.5, 1) :- z(I) ~= false.
        query(share > 0.5).
    """
    + "".join(f"evidence(x({i}) ~= {x}).\n" for i, x in enumerate(READINGS)),
    outage: """
        units ~ poisson(4).  temp ~ normal(20, 5).  limit(_) ~ normal(35, 4).
        outage :- units ~= N, between(1, N, I), temp > limit(I).
        query(outage).
    """,
}


class Row(NamedTuple):
    model: str
    samples: int
    hplp_seconds: float
    numpy_seconds: float


def _by_hand(model: ByHand, n: int) -> float:
    rng = np.random.default_rng(1)
    hits, total = np.sum([model(rng, min(CHUNK, n - done)) for done in range(0, n, CHUNK)], axis=0)
    return hits / total


def _by_hplp(text: str, n: int) -> tuple[float, float]:
    [answer] = hplp.parse(text).sample_all(method="lw", n=n, seed=1)
    return answer.estimate, answer.stderr


def _timed(work: Callable[[], object]) -> tuple[float, object]:
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def rows(n: int = 4_000_000) -> list[Row]:
    found = []
    for model, text in PROGRAMS.items():
        ours, (estimate, stderr) = _timed(partial(_by_hplp, text, n))
        theirs, reference = _timed(partial(_by_hand, model, n))
        if abs(estimate - reference) > 7 * stderr:
            raise AssertionError(f"{model.__name__}: hplp gives {estimate}, NumPy {reference}")
        found.append(Row(model.__name__.replace("_", " "), n, ours, theirs))
    return found


if __name__ == "__main__":
    print(f"{'samples a second':<18}{'hplp':>14}{'NumPy':>14}{'time ratio':>12}")
    for name, n, ours, theirs in rows(*(int(float(arg)) for arg in sys.argv[1:2])):
        print(f"{name:<18}{n / ours:>14,.0f}{n / theirs:>14,.0f}{ours / theirs:>12.2f}")
