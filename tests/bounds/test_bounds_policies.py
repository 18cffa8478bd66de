"""Chains whose next state is chosen by testing the last one, beside a plain forward recurrence."""

from collections import Counter

import pytest
from scipy.stats import poisson

import hplp

WEEKS = 15
STEP = "stock(W, S) :- W > 0, V is W - 1, stock(V, P), "
REORDER = {
    "clauses": f"{STEP}P < 5, S is 12 - demand(W). {STEP}P >= 5, S is P - demand(W).",
    "whole limits": f"{STEP}P =< 4, S is 12 - demand(W). {STEP}P >= 5, S is P - demand(W).",
    "if-then-else": f"{STEP}(P < 5 -> S is 12 - demand(W) ; S is P - demand(W)).",
    "helper": f"""{STEP}order(P, Q), S is P + Q - demand(W).
        order(P, Q) :- P < 5, Q is 12 - P. order(P, 0) :- P >= 5.""",
    "min and max": f"{STEP}S is P + (12 - P) * max(0, min(1, 5 - P)) - demand(W).",
    "variables": """level(0) ~ val(12).
        level(W) ~ val(12 - demand(W)) :- W > 0, V is W - 1, level(V) < 5.
        level(W) ~ val(level(V) - demand(W)) :- W > 0, V is W - 1, level(V) >= 5.
        stock(W, S) :- W > 0, S is level(W).""",
}


def shortage(following, ever):
    law, masses = {12: 1.0}, poisson.pmf(range(40), 4)
    for _ in range(WEEKS):
        law, earlier = Counter(), law
        for stock, chance in earlier.items():
            for demand, mass in enumerate(masses):
                law[stock if ever and stock < 0 else following(stock, demand)] += chance * mass
    return sum(chance for stock, chance in law.items() if stock < 0)


def assert_bounds(rules, following, ever):
    model = hplp.parse(f"""demand(_) ~ poisson(4). stock(0, 12). {rules}
        q :- between({1 if ever else WEEKS}, {WEEKS}, W), stock(W, S), S < 0.""")
    answer = model.query("q", eps=1e-4)
    assert answer.lower - 1e-12 <= shortage(following, ever) <= answer.upper + 1e-12
    assert answer.upper - answer.lower <= 2e-4


@pytest.mark.parametrize("ever", [False, True])
@pytest.mark.parametrize("spelling", REORDER)
def test_a_reorder_policy_is_a_chain(spelling, ever):
    assert_bounds(REORDER[spelling], lambda p, d: (12 if p < 5 else p) - d, ever)


def test_a_policy_of_three_branches_is_a_chain():
    def following(p, d):
        return max(-1, (12 if p <= 2 else p + 4 if p <= 5 else p) - d)

    policy = "(P =< 2 -> A = 12 ; P =< 5 -> A is P + 4 ; A = P), S is A - min(A + 1, demand(W))."
    assert_bounds(STEP + policy, following, ever=False)


@pytest.mark.parametrize(("low", "high"), [(2, 2), (1, 3), (3, 1)], ids=["exact", "gap", "overlap"])
def test_guards_with_a_gap_or_an_overlap_keep_their_meaning(low, high):
    model = hplp.parse(f"""demand(_) ~ binomial(2, 0.5). stock(0, 4).
        {STEP}P < {low}, S is 5 - demand(W). {STEP}P >= {high}, S is P - demand(W).
        q :- stock(6, S), S < 3.""")
    law = {frozenset([4]): 1.0}  # Of the set of answers.
    for _ in range(6):
        law, earlier = Counter(), law
        for stocks, chance in earlier.items():
            starts = {5 for p in stocks if p < low} | {p for p in stocks if p >= high}
            for demand, mass in enumerate([0.25, 0.5, 0.25]):
                law[frozenset(p - demand for p in starts)] += chance * mass
    truth = sum(chance for stocks, chance in law.items() if min(stocks, default=3) < 3)
    answer = model.query("q", eps=1e-6)
    assert answer.lower - 1e-12 <= truth <= answer.upper + 1e-12 <= answer.lower + 1e-5


ONWARD = f"W < {WEEKS}, V is W + 1, "
ACCUMULATORS = {
    "a test at the end": f"""q :- run(0, 12). run({WEEKS}, S) :- S < 0.
        run(W, P) :- {ONWARD}P < 5, S is P + 9 - demand(W), run(V, S).
        run(W, P) :- {ONWARD}P >= 5, S is P - demand(W), run(V, S).""",
    "a result": f"""q :- run(0, 12, S), S < 0. run({WEEKS}, S, S).
        run(W, P, E) :- {ONWARD}P < 5, S is P + 9 - demand(W), run(V, S, E).
        run(W, P, E) :- {ONWARD}P >= 5, S is P - demand(W), run(V, S, E).""",
}


@pytest.mark.parametrize("spelling", ACCUMULATORS)
def test_a_state_that_is_passed_on_as_an_argument_is_a_chain(spelling):
    answer = hplp.parse("demand(_) ~ poisson(4)." + ACCUMULATORS[spelling]).query("q", eps=1e-4)
    truth = shortage(lambda p, d: p + 9 * (p < 5) - d, ever=False)
    assert answer.lower - 1e-12 <= truth <= answer.upper + 1e-12
    assert answer.upper - answer.lower <= 2e-4


def test_a_count_of_resets_beside_a_running_sum():
    """A part lasts 1 + poisson(2) steps, so its third end comes after 3 + poisson(6)."""
    model = hplp.parse("""wear(_) ~ exponential(1). run(8, _, R, R). q :- run(0, 0, 0, R), R >= 3.
        run(T, X, R, F) :- T < 8, U is T + 1, X + wear(T) > 2, S is R + 1, run(U, 0, S, F).
        run(T, X, R, F) :- T < 8, U is T + 1, Y is X + wear(T), Y =< 2, run(U, Y, R, F).""")
    answer = model.query("q", eps=0.01)
    assert answer.lower <= poisson.cdf(5, 6) <= answer.upper <= answer.lower + 0.02
