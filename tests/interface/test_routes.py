"""The planner's choices are reused under other numbers, and answers do not rest on them."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import hplp
from hplp_solver.planning.routes import Router

PROGRAMS = [
    """t ~ normal(0, 1). l(_) ~ normal(A, 1) :- a(A). P::k(_) :- p(P).
    f(I) :- k(I) ; t > l(I). q :- b(B), f(1), t < B. evidence(e). e :- between(1, 3, I), f(I).""",
    """u ~ uniform(-1, 2). x ~ normal(0, 1). y ~ gamma(2, 1). P::k :- p(P).
    q :- a(A), b(B), (u < A, x + y > B ; u > B, k, x > y * A).""",
    """x(_) ~ normal(0, 1). P::k :- p(P).
    q :- a(A), b(B), x(1) + A * x(2) + x(3) > B, (k ; x(1) + B * x(2) + x(3) < A).""",
    """n ~ poisson(R) :- p(P), R is 1 + 9 * P. x ~ normal(A, 1) :- a(A).
    q :- b(B), n * x > B, x < n.""",
]


@pytest.fixture
def searches(monkeypatch):
    """The tasks with something to integrate that strategies have bid for."""
    made, search = [], Router._search

    def counted(router, case):
        made.extend(case.sites[:1])
        return search(router, case)

    monkeypatch.setattr(Router, "_search", counted)
    return made


@pytest.mark.parametrize("rules", PROGRAMS)
def test_reused_routes_give_the_bounds_of_a_fresh_model(rules):
    """The values swap thresholds, leave supports and make choices certain."""
    text, rng = "a(1). b(1). p(0.5). " + rules, random.Random(rules)
    model = hplp.parse(text)
    for _ in range(8):
        settings = {name: rng.choice([0, 1, rng.randint(-200, 300) / 100]) for name in "ab"}
        settings["p"] = rng.choice([0, 1, rng.random(), rng.random()])
        reused = model.but(settings=settings).query("q", eps=1e-3)
        fresh = hplp.parse(text, settings=settings).query("q", eps=1e-3)
        assert reused.status == fresh.status == "converged"
        assert max(reused.lower, fresh.lower) <= min(reused.upper, fresh.upper)


def test_a_longer_sweep_searches_no_more(searches):
    model, counts = hplp.parse("a(1). b(1). p(0.5). " + PROGRAMS[0]), []
    for size in (3, 6):
        searches.clear()
        model.sweep("q", {"p": np.linspace(0.1, 0.9, size)}, eps=0.05)
        counts.append(len(searches))
    assert 0 < counts[0] == counts[1]


def test_points_that_workers_may_take_share_no_routes(searches):
    model, counts = hplp.parse("a(1). b(1). p(0.5). " + PROGRAMS[0]), []
    with ThreadPoolExecutor(1) as executor:
        for size in (1, 3):
            searches.clear()
            model.sweep("q", {"p": np.linspace(0.1, 0.9, size)}, eps=0.05, executor=executor)
            counts.append(len(searches))
    assert 0 < 3 * counts[0] == counts[1]


def test_a_route_that_does_not_suit_the_new_numbers_is_given_up():
    """Large counts are integrated, but only branching settles the ties of small ones."""
    model = hplp.parse("s(1). n(_) ~ poisson(S) :- s(S). q :- floor(1.5 * n(1)) > n(2) + 1.")
    model.but(settings={"s": 5000}).query("q", eps=0.1)
    answer = model.but(settings={"s": 2}).query("q", eps=1e-5)
    n, law = np.arange(60), stats.poisson(2)
    assert answer.status == "converged"
    assert answer.lower <= law.pmf(n) @ law.cdf(np.floor(1.5 * n) - 2) <= answer.upper
