"""Fault trees with uncertain rates, against enumeration and Gauss-Hermite quadrature."""

import itertools
import random

import numpy as np
import pytest
from scipy.stats import norm

import hplp
from hplp_solver.refinement import exchangeable, race

PARTS = 13
WORLDS = np.array(list(itertools.product([False, True], repeat=PARTS)))
POINTS, WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
RATES = np.exp(-2.5 + 0.6 * POINTS)

# How part I of type T fails, and its chance given the type's rate.
SPELLINGS = [
    ("P::down(I) :- type(I, T), P is 1 - exp(-rate(T)).", 1 - np.exp(-RATES)),
    (
        "life(I) ~ exponential(rate(T)) :- type(I, T).\ndown(I) :- life(I) < 2.",
        1 - np.exp(-2 * RATES),
    ),
    (
        "limit(_) ~ normal(0.3, 0.1).\ndown(I) :- type(I, T), rate(T) > limit(I).",
        norm.cdf(RATES, 0.3, 0.1),
    ),
]


def random_formula(rng, name):
    """Its clauses, and where it holds. Every part occurs in it, some of them negated."""
    parts = rng.sample(range(PARTS), PARTS) + rng.choices(range(PARTS), k=5)
    text, truth = "", np.zeros(len(WORLDS), bool)
    for start in range(0, len(parts), 3):
        cut = {part: rng.random() < 0.85 for part in parts[start : start + 3]}
        body = ", ".join(f"down({i})" if sign else f"\\+ down({i})" for i, sign in cut.items())
        text += f"{name} :- {body}.\n"
        truth |= np.all([WORLDS[:, i] == sign for i, sign in cut.items()], axis=0)
    return text, truth


def masses(types, chances):
    found = np.ones(len(WORLDS))
    for kind in set(types):
        down = WORLDS[:, np.equal(types, kind)]
        count, size = down.sum(axis=1, keepdims=True), down.shape[1]
        found *= (chances**count * (1 - chances) ** (size - count)) @ WEIGHTS
    return found


@pytest.fixture
def without_the_planner(monkeypatch):
    monkeypatch.setattr(race, "OUTSIDER_HEAD_START", -(10**12))
    monkeypatch.setattr(race, "TRAILING_COST", 1)
    monkeypatch.setattr(exchangeable, "FIRST_WIDTH", 1)
    calls = []
    refine = exchangeable.refine
    monkeypatch.setattr(exchangeable, "refine", lambda *a: calls.append(a) or refine(*a))
    yield
    assert calls


@pytest.mark.usefixtures("without_the_planner")
@pytest.mark.parametrize(
    ("seed", "kinds"), list(enumerate([2, 4, 5, PARTS, PARTS, PARTS, 3, 7, 6]))
)
def test_every_step_holds_the_truth_and_the_last_is_tight(seed, kinds):
    rng = random.Random(seed)
    rules, chances = SPELLINGS[seed % 3]
    types = [i % kinds for i in range(PARTS)]
    (top, fails), (alarm, rings) = random_formula(rng, "top"), random_formula(rng, "alarm")
    facts = "".join(f"type({i}, {kind}).\n" for i, kind in enumerate(types))
    model = hplp.parse(f"rate(_) ~ lognormal(-2.5, 0.6).\n{rules}\n{facts}{top}{alarm}")
    weights = masses(types, chances) * (rings if seed % 2 else 1)
    truth = weights[fails].sum() / weights.sum()
    steps = list(model.refine("top", ["alarm"] * (seed % 2), rel_eps=0.01, risk=0))
    assert all(step.lower <= truth <= step.upper for step in steps)
    assert steps[-1].status == "converged"


@pytest.mark.usefixtures("without_the_planner")
def test_impossible_evidence_is_still_an_error():
    model = hplp.parse(
        "x(_) ~ uniform(0, 1).\ny(_) ~ uniform(0, 1).\n"
        "top :- between(1, 13, I), x(I) + y(I) > 1.9.\nalarm :- x(0) * x(0) + y(0) > 2."
    )
    with pytest.raises(hplp.EvidenceError):
        model.query("top", ["alarm, top"], timeout=20)
