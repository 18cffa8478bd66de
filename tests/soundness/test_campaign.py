"""Random programs against independent oracles. `soak.py` runs many more."""

import math
from collections import Counter

import campaign
import pytest

import hplp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # The library prints nothing.

PROGRAMS = 200
FAMILIES = campaign.FAMILIES | campaign.CHECKS
CONVERGING = ["tails", "extremes", "arrivals", "parts", "gaussian", "conjugate", "shared"]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_step_contains_the_truth_and_only_tightens(name):
    costly = name in campaign.CHECKS or FAMILIES[name].generate.__module__ == "campaign_large"
    seeds = range(math.ceil(PROGRAMS * FAMILIES[name].percent / (300 if costly else 100)))
    tally = sum((campaign.run(name, seed) for seed in seeds), Counter())
    assert FAMILIES[name].converges(tally), tally


@pytest.mark.parametrize("name", CONVERGING)
def test_query_and_expect_reach_their_default_tolerance(name):
    case = campaign.program(name, 0)
    model = hplp.parse(case.text)
    with campaign.metered(10 * campaign.ALLOWANCE):
        answer = (model.expect if case.mean else model.query)(case.goal, case.given, timeout=None)
    assert answer.status == "converged", case
    assert campaign.holds(answer.lower, case.truth, answer.upper, case.error), case


def test_problog_agrees_on_discrete_programs():
    problog = pytest.importorskip("problog")
    compared = 0
    for seed in range(15):
        case = campaign.program("discrete", seed)
        if case.truth is None or "0.00" in case.text or "0.99" in case.text:
            continue  # ProbLog rounds very small weights to 0.
        seen = ", ".join(case.given or ["true"])
        text = f"{case.text}\ngoal :- {case.goal}.\nseen :- {seen}.\nevidence(seen).\nquery(goal)."
        try:
            [theirs] = problog.get_evaluatable().create_from(text).evaluate().values()
        except problog.errors.ProbLogError:  # It refuses some programs with nested cycles.
            continue
        [ours] = hplp.parse(text).query_all(rel_eps=1e-12, timeout=None)
        assert ours.lower - 1e-9 <= theirs <= ours.upper + 1e-9, text
        compared += 1
    assert compared >= 3
