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
        ("d ~ normal(100, 5). t ~ gamma(20, 0.5).", "d / t", 100 / 9.5),
    ],
)
def test_the_bounds_close_on_the_mean(program, expression, truth):
    answer = hplp.parse(program).expect(expression)
    assert answer.status == "converged"
    assert answer.lower <= truth <= answer.upper


@pytest.mark.parametrize("law", ["exponential(1)", "gamma(1, 2)", "beta(1, 3)", "uniform(0, 1)"])
def test_an_infinite_mean_gets_no_upper_bound(law):
    assert hplp.parse(f"x ~ {law}.").expect("1 / x").upper == math.inf
