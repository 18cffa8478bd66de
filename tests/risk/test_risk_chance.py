"""chance/2, against closed forms and the law of total probability."""

import math
from statistics import NormalDist

import pytest

import hplp

PARTS = """
rate ~ lognormal(-1, 0.5).  other ~ uniform(1, 2).
life(_) ~ exponential(rate).  spare ~ weibull(2, other).  hits ~ poisson(3 * rate).
0.3::hot.  0.2::a; 0.5::b.  faults ~ binomial(4, 0.6).
seal ~ exponential(4 * rate) :- hot.
seal ~ exponential(rate) :- \\+ hot.
P::stuck :- P is rate / (1 + rate).
load ~ normal(rate, 1).  strength ~ normal(2, 0.5).  reading ~ gaussian(2 * load, 4).
repair ~ exponential(sqrt(rate - 0.3)) :- rate > 0.3.
"""
GOALS = [
    "life(1) < 1, life(2) < 2 ; a, \\+ life(1) > 0.5",
    "seal < 1, (hot ; b)",
    "stuck, spare < 1 ; a",
    "hits >= 2, hits < 4",
    "load > strength ; rate > 1",
    "min(life(1), max(life(2), 2 * life(3))) < 1",
    "life(1) + life(2) > 3",
    "faults ~= 2, stuck",
    "reading - strength < rate",
    "hits ~= 2 ; life(1) > sqrt(rate - 0.2), life(1) < 3",
    "\\+ repair > 1",
]


@pytest.mark.parametrize("goal", GOALS)
def test_the_mean_of_a_chance_is_the_probability(goal):
    model = hplp.parse(PARTS)
    mean, total = model.expect(f"chance(({goal}), [rate])"), model.query(goal)
    assert mean.status == total.status == "converged"
    assert mean.lower <= total.upper and total.lower <= mean.upper


def test_a_chance_follows_the_observed_value():
    found = hplp.parse(PARTS).expect("chance((life(1) < 1, \\+ hot), [rate])", "rate ~= 2")
    assert found.lower <= 0.7 * -math.expm1(-2) <= found.upper < found.lower + 1e-9


def test_a_chance_given_a_goal_and_inside_a_rule():
    model = hplp.parse(PARTS + "risky :- chance((hot, a ; b), [hot]) > 0.6.")
    assert model.query("risky").estimate == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("expression", "over"),
    [
        ("chance(top, [rate(pump)])", ()),
        ("chance(top, [rate(_)])", ()),
        ("top", ()),
        ("top", "rate(_)"),
    ],
)
def test_quantiles_of_a_chance(expression, over):
    model = hplp.parse(
        "rate(pump) ~ lognormal(-3, 1). life(_) ~ exponential(rate(pump)).\n"
        "top :- life(1) < 2, life(2) < 2."
    )
    for row in model.quantile(expression, [0.05, 0.95], over=over):
        truth = math.expm1(-2 * math.exp(-3 + NormalDist().inv_cdf(row.value))) ** 2
        assert row.status == "converged" and row.lower <= truth <= row.upper


def test_a_goal_stands_for_its_chance_in_blog():
    model = hplp.parse(
        "random Real P ~ UniformReal(0, 0.2); random Boolean Down(Integer i) ~ BooleanDistrib(P);",
        "blog",
    )
    [row] = model.quantile("Down(1) & Down(2)", 0.5)
    assert row.status == "converged" and row.lower <= 0.01 <= row.upper


@pytest.mark.parametrize(
    ("expression", "given", "words"),
    [
        ("chance(life(1) < 1, [life(2)])", [], "cannot sum out rate"),
        ("chance(life(1) < life(2), [rate])", [], "no formula"),
        ("chance(life(1) < 1, [rate])", ["life(1) > 0.5"], "evidence bears on life"),
        ("chance(hot, [nothing])", [], "neither a random variable"),
        ("chance(hot, rate)", [], "a goal and a list"),
    ],
)
def test_what_chance_refuses(expression, given, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(PARTS).expect(expression, given)
