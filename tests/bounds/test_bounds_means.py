"""Means whose tails need a moment of a reciprocal."""

import math

import pytest
from scipy import special

import hplp

RATE = "r ~ gamma(6, 0.01). x(_) ~ exponential(r). evidence(x(0) ~= 55). evidence(x(1) ~= 85)."


@pytest.mark.parametrize(
    ("program", "expression", "truth"),
    [
        (RATE, "1 / r", 240 / 7),
        (RATE, "x(2)", 240 / 7),
        ("x ~ gamma(3, 2).", "log(x)", special.digamma(3) + math.log(2)),
        ("x ~ exponential(2).", "log(x)", special.digamma(1) - math.log(2)),
        ("x ~ lognormal(1, 0.5).", "1 / x", math.exp(-0.875)),
        ("x ~ weibull(6, 2).", "1 / x", special.gamma(5 / 6) / 2),
        ("x ~ beta(6, 2).", "1 / x", 7 / 5),
        ("x ~ inverse_gamma(3, 2).", "x ** -2", 3),
        ("a ~ gamma(9, 1). b ~ gamma(3, 1).", "a / (a + b)", 0.75),
    ],
)
def test_the_bounds_close_on_the_mean(program, expression, truth):
    answer = hplp.parse(program).expect(expression)
    assert answer.status == "converged"
    assert answer.lower <= truth <= answer.upper


@pytest.mark.parametrize("law", ["exponential(1)", "gamma(1, 2)", "beta(1, 3)", "uniform(0, 1)"])
def test_an_infinite_mean_gets_no_upper_bound(law):
    assert hplp.parse(f"x ~ {law}.").expect("1 / x").upper == math.inf


def test_a_count_in_the_variance_leaves_the_weight_bounded():
    model = hplp.parse(
        "h ~ poisson(0.7). z ~ gaussian(0.1, 0.25). y ~ gaussian(z, 1 / (h + 2)). evidence(y ~= 0)."
    )
    variances = {h: 0.25 + 1 / (h + 2) for h in range(30)}
    weights = {
        h: 0.7**h / math.factorial(h) * math.exp(-0.005 / v) / math.sqrt(v)
        for h, v in variances.items()
    }
    truth = sum(h * weight for h, weight in weights.items()) / sum(weights.values())
    answer = model.expect("h", risk=0)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


def test_a_count_in_a_rate_leaves_the_weight_bounded():
    model = hplp.parse(
        "h ~ poisson(0.7). r ~ gamma(2, 1). y ~ poisson(r * (h + 1)). evidence(y ~= 2)."
    )
    weights = {h: 0.7**h / math.factorial(h) * (h + 1) ** 2 / (h + 2) ** 4 for h in range(30)}
    truth = sum(h * weight for h, weight in weights.items()) / sum(weights.values())
    answer = model.expect("h", risk=0)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper
