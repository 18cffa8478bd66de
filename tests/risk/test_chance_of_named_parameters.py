"""An uncertain rate is usually given by its median and error factor."""

import math

import pytest
from scipy import stats

import hplp

SIGMA = math.log(3) / stats.norm.ppf(0.95)
SPREAD = math.sqrt(math.log(1.25))


@pytest.mark.parametrize(
    ("law", "rate"),
    [
        ("lognormal(median = 0.1, error_factor = 3)", stats.lognorm(SIGMA, scale=0.1)),
        ("lognormal(mean = 0.1, cov = 0.5)", stats.lognorm(SPREAD, scale=0.1 / math.sqrt(1.25))),
    ],
)
def test_quantile_of_a_vote_with_a_common_cause(law, rate):
    model = hplp.parse(f"""
        rate ~ {law}.
        life(_) ~ exponential(0.9 * rate).
        shock ~ exponential(0.1 * rate).
        top :- shock < 1 ; atleast(2, [life(a) < 1, life(b) < 1, life(c) < 1]).
    """)
    [answer] = model.quantile("top", [0.05], rel_eps=0.01)
    one, common = -math.expm1(-0.9 * rate.ppf(0.05)), -math.expm1(-0.1 * rate.ppf(0.05))
    truth = common + (1 - common) * (3 * one**2 - 2 * one**3)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper
