"""Many independent thresholds are flips whose chances come from one array operation."""

import math
from random import Random

import pytest
from scipy import stats

import hplp
from hplp_solver.planning.planner import Planner

LAWS = {
    "normal(3, 2)": stats.norm(3, 2),
    "exponential(0.4)": stats.expon(0, 2.5),
    "weibull(1.5, 4)": stats.weibull_min(1.5, 0, 4),
    "gamma(2, 1.5)": stats.gamma(2, 0, 1.5),
    "lognormal(log(3), 0.5)": stats.lognorm(0.5, 0, 3),
    "uniform(1, 5)": stats.uniform(1, 4),
    "triangular(0, 2, 8)": stats.triang(0.25, 0, 8),
    "gumbel(2, 1)": stats.gumbel_r(2, 1),
    "laplace(3, 1)": stats.laplace(3, 1),
    "beta(2, 3)": stats.beta(2, 3),
}


def pairs(seed):
    """A program whose goal is that both tests of some pair hold, and each pair's chance."""
    rng, lines, chances = Random(seed), [], []
    for i, (law, oracle) in enumerate(2 * [*LAWS.items()]):
        limit, under = round(oracle.ppf(rng.random()), 2), rng.random() < 0.5
        spellings = ["x({}) < {}", "{1} >= x({0})"] if under else ["x({}) >= {}", "{1} < x({0})"]
        lines.append(f"x({i}) ~ {law}. t({i}) :- {rng.choice(spellings).format(i, limit)}.")
        chances.append(oracle.cdf(limit) if under else oracle.sf(limit))
    lines.append("q :- between(0, 9, I), J is I + 10, t(I), t(J).")
    return "\n".join(lines), chances


def near(answer, truth):
    return answer.lower - 1e-13 <= truth <= answer.upper + 1e-13 < answer.lower + 1e-9


@pytest.mark.parametrize("seed", range(5))
def test_they_need_no_planner(seed, monkeypatch):
    monkeypatch.delattr(Planner, "plan")
    text, chances = pairs(seed)
    misses = [1 - a * b for a, b in zip(chances[:10], chances[10:], strict=True)]
    model = hplp.parse(text)
    assert near(model.query("q"), 1 - math.prod(misses))
    assert near(model.query("q", ["t(0)"]), 1 - (1 - chances[10]) * math.prod(misses[1:]))


def test_a_variable_that_is_read_twice_is_not_taken_for_two():
    text, chances = pairs(0)
    model = hplp.parse(f"{text} y ~ uniform(0, 1). P::coin :- P is y.")
    some = 1 - math.prod(1 - a * b for a, b in zip(chances[:10], chances[10:], strict=True))
    assert near(model.query("q, y < 0.5, y > 0.2"), 0.3 * some)
    answer = model.query("q, y < 0.5, coin")
    assert answer.lower <= some / 8 <= answer.upper


def test_a_tail_below_the_doubles_still_counts_as_evidence():
    model = hplp.parse(f"{pairs(0)[0]} y ~ normal(0, 1).")
    assert near(model.query("q", ["y > 50"], eps=1e-10), model.query("q").estimate)
