"""Random programs against independent oracles. HPLP_SOAK sets how many, HPLP_SEED which."""

import math
import os
from collections import Counter

import campaign
import pytest

import hplp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # The library prints nothing.

PROGRAMS = max(int(os.environ.get("HPLP_SOAK", "0")), 200)
FIRST = int(os.environ.get("HPLP_SEED", "0"))
FAMILIES = campaign.FAMILIES | campaign.CHECKS
CONVERGING = ["tails", "extremes", "arrivals", "parts", "gaussian", "conjugate", "shared"]


@pytest.mark.parametrize("name", FAMILIES)
def test_every_step_contains_the_truth_and_only_tightens(name, tallies):
    family, failures = FAMILIES[name], []
    tally = tallies[name] = Counter()
    for seed in range(FIRST, FIRST + math.ceil(PROGRAMS * family.percent / 100)):
        try:
            tally += campaign.run(name, seed)
        except Exception as error:  # A soak goes on, to show every fault at once.
            tally.update(["programs", "failed"])
            failures.append(error)
    if failures:
        raise ExceptionGroup(f"{len(failures)} programs failed", failures)
    # Answering [0, 1] is sound, but must not pass. Small samples get three deviations of leeway.
    due = tally["answered"] * family.converging
    assert tally["within 1e-3"] >= due - 3 * math.sqrt(due * (1 - family.converging)), tally


@pytest.mark.parametrize("name", CONVERGING)
def test_query_and_expect_reach_their_default_tolerance(name):
    case = campaign.program(name, 0)
    model = hplp.parse(case.text)
    with campaign.metered(10 * campaign.ALLOWANCE):
        answer = (model.expect if case.mean else model.query)(case.goal, case.given, timeout=None)
    assert answer.status == "converged", case
    assert campaign.holds(answer.lower, case.truth, answer.upper, case.error), case


def test_problog_agrees_on_discrete_programs(tallies):
    problog = pytest.importorskip("problog")
    tally = tallies["problog"] = Counter()
    for seed in range(FIRST, FIRST + max(PROGRAMS // 40, 15)):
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
        tally.update(["programs", "answered"])
    assert tally["programs"] >= 3
