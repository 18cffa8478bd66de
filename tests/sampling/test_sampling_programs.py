"""Every method against the solver's bounds, on random hybrid programs."""

import random

import pytest

import hplp

LAWS = ["normal({}, 1)", "laplace({}, 1)", "uniform({0} - 1, {0} + 2)", "gumbel({}, 0.5)"]


def random_program(seed):
    rng = random.Random(seed)
    lines = [
        f"0.{rng.randint(2, 8)}::a.  k ~ {rng.choice(['poisson(1)', 'uniform([0, 1, 2])'])}.",
        f"x ~ {rng.choice(LAWS).format(0)}.",
        f"y ~ {rng.choice(LAWS).format(rng.choice(['x', 'k']))} :- a.",
        f"y ~ {rng.choice(LAWS).format(rng.choice(['x', '1']))} :- \\+ a.",
        "z ~ normal(y, 1).",
    ]
    tests = ["a", "\\+ a", "x > 0", "x < y", "y > 0.5", "k ~= 1", "y + k < 2", "k > x"]
    for head in ("q", "q", "e", "e"):
        lines.append(f"{head} :- {', '.join(rng.sample(tests, rng.randint(1, 2)))}.")
    return "\n".join(lines)


def check(seed, method):
    model = hplp.parse(random_program(seed))
    given = ["e"] if method == "rejection" or seed % 2 else ["e", "z ~= 0.7"]
    bounds = model.query("q", given=given, eps=2e-3)
    answer = model.sample("q", given=given, method=method, n=20_000, seed=seed)
    margin = 4.5 * answer.stderr
    assert bounds.lower - margin <= answer.estimate <= bounds.upper + margin
    assert margin < 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("method", ["lw", "rejection", "mh", "smc"])
def test_estimates_lie_within_the_bounds(method, seed):
    check(seed, method)


def test_a_vector_is_observed_whole_or_in_part():
    model = hplp.parse("""
        centre ~ multivariate_normal([0, 0], [[1, 0], [0, 1]]).
        seen ~ multivariate_normal(centre, [[1, 0], [0, 1]]).
    """)
    answer = model.sample("centre", given=["seen ~= [1, 2]"], seed=1)
    assert [row[0] for row in answer.mean] == pytest.approx([0.5, 1], abs=0.02)
    answer = model.sample("centre", given=["seen ~= [1, _]"], seed=1)
    assert [row[0] for row in answer.mean] == pytest.approx([0.5, 0], abs=0.02)
