"""Standard errors, filters, chains, budgets and workers."""

import math
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hplp_solver.budget import Budget
from hplp_solver.sampling import Draws, sample
from hplp_solver.workers import Workers


def tracking(g, length):
    """A walk with readings, and the means of the Kalman filter for it."""
    states, given, means, mean, variance = [], [], [], 0, 0
    for t in range(length):
        states.append(g.var(f"x({t})", "normal", states[-1] if t else 0, 1))
        seen = round(2 * math.sin(t / 3), 2)
        given.append(g.eq(g.var(f"y({t})", "normal", states[-1], 1), seen))
        gain = (variance + 1) / (variance + 2)
        mean, variance = mean + gain * (seen - mean), gain
        means.append(mean)
    return states, given, means


@pytest.mark.parametrize(
    ("method", "runs", "n"),
    [("lw", 150, 1000), ("rejection", 150, 1000), ("smc", 60, 2000), ("mh", 20, 2000)],
)
def test_standard_errors_have_their_nominal_coverage(g, method, runs, n):
    x = g.var("x", "normal", 0, 1)
    y = g.var("y", "normal", x, 1)
    given, truth = ([g.lt(0, y)], math.pi**-0.5) if method == "rejection" else ([g.eq(y, 2)], 1)
    answers = [g.ask(x, given, method=method, n=n, seed=seed) for seed in range(runs)]
    scores = np.array([(answer.mean - truth) / answer.stderr for answer in answers])
    assert np.mean(np.abs(scores) < 1.96) >= 0.95 - 3 * math.sqrt(0.05 / runs)
    assert abs(math.log(np.sqrt(np.mean(scores**2)))) < 0.1 + 2 / math.sqrt(runs)


def test_a_filter_finds_the_order_of_the_evidence(g):
    states, given, means = tracking(g, 40)
    random.Random(1).shuffle(given)
    assert g.expect(means[-1], states[-1], given, method="smc").ess > 2000


def test_filtering_answers_each_query_at_its_own_step(g):
    states, given, means = tracking(g, 12)
    answers = sample(g.problem(states, given), method="smc", n=20_000, seed=1, filtering=True)
    assert [answer.mean for answer in answers] == pytest.approx(means, abs=0.04)


def test_a_filter_forgets_the_past(builder):
    def peak(length):
        states, given, _ = tracking(g := builder(), length)
        tracemalloc.start()
        g.ask(
            states[-1],
            given,
            method="smc",
            n=100_000,
            budget=(budget := Budget()),
            progress=lambda *_: setattr(budget, "deadline", 0),
        )
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(500) < 40 << 20  # Keeping the states alone would take that much.


def test_a_filter_keeps_a_static_parameter_alive(g):
    mean, chunks = g.var("mean", "normal", 0, 100), []
    given = [g.eq(g.var(f"x({i})", "normal", mean, 1), 3 + (-1) ** i) for i in range(40)]
    answer = g.expect(3, mean, given, method="smc", n=10_000, keep=chunks.append)
    assert answer.sd == pytest.approx(40**-0.5, rel=0.1)
    assert len(np.unique(Draws.join(chunks)["q0"])) > 2000  # About 50 draws of the prior fit.


def test_chains_cross_between_worlds_with_different_variables(g):
    count = g.var("count", "uniform_int", 1, 4)
    total = g.lookup(
        "total", count, lambda k: g.add(*(g.var(f"x({i})", "normal", 1, 1) for i in range(k.value)))
    )
    likelihoods = {
        k: math.exp(-((4 - k) ** 2) / (2 * k + 2)) / math.sqrt(k + 1) for k in range(1, 5)
    }
    truth = sum(k * p for k, p in likelihoods.items()) / sum(likelihoods.values())
    answer = g.expect(truth, count, [g.eq(g.var("y", "normal", total, 1), 4)], method="mh")
    assert answer.rhat < 1.1


def test_chains_find_a_posterior_that_the_prior_misses(g):
    a, b = g.var("a", "normal", 0, 100), g.var("b", "normal", 0, 100)
    given = [
        g.eq(g.var(f"y({x})", "normal", g.linear([(x, a), (1, b)]), 0.1), 2 * x) for x in (4, 5, 6)
    ]
    answer = g.expect(2, a, given, method="mh")
    assert answer.sd == pytest.approx(0.1 / math.sqrt(2), rel=0.1)


def test_a_small_effective_sample_is_called_out(g):
    x = g.var("x", "normal", 0, 1)
    answer = g.ask(x, [g.eq(g.var("y", "normal", x, 0.001), 3)])
    assert answer.ess < 5
    assert "too small to trust" in answer.warnings[0]


@pytest.mark.parametrize("method", ["lw", "smc", "mh"])
def test_a_seed_gives_the_same_answer_with_any_workers(builder, method, monkeypatch):
    monkeypatch.setattr("hplp_solver.workers.PATIENCE_SECONDS", 0)

    def recipe(clutter=True):
        g = builder()
        order = ["y", "x"] if clutter else ["x", "y"]  # The nodes get other numbers.
        made = {name: g.var(name, "poisson", 3) for name in order}
        size = g.lookup("size", made["x"], lambda k: g.var(f"size({k.value})", "normal", k, 1))
        return g.problem([size], [g.eq(made["x"], made["y"])])

    options = {"method": method, "n": 3000 if method == "mh" else 700_000, "seed": 5}
    alone = sample(recipe(clutter=False), **options)
    with ThreadPoolExecutor(2) as pool:
        workers = Workers(lambda: pool, 2, Budget())
        assert sample(recipe(), **options, workers=workers, recipe=recipe) == alone


def test_workers_keep_the_chunks_before_one_that_is_too_large(builder, monkeypatch):
    monkeypatch.setattr("hplp_solver.workers.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("hplp_solver.sampling.columns.MOST_BYTES", 1 << 16)

    def recipe():
        g = builder()
        return g.problem([g.var("x", "normal", 0, 1)])

    alone = sample(recipe(), method="lw", n=20_000, seed=5)
    with ThreadPoolExecutor(2) as pool:
        options = {"workers": Workers(lambda: pool, 2, Budget()), "recipe": recipe}
        assert sample(recipe(), method="lw", n=20_000, seed=5, **options) == alone


def test_a_problem_without_queries_has_no_rows(g):
    assert sample(g.problem([], [g.var("coin", "flip", 0.3)]), seed=1) == []


def test_an_interrupt_keeps_what_was_gathered(g):
    def interrupt(done, n):
        if done > 1000:
            raise KeyboardInterrupt

    answer = g.expect(0.3, g.var("coin", "flip", 0.3), n=10**12, progress=interrupt)
    assert (answer.status, answer.n < 10**6) == ("interrupted", True)
    assert g.ask(g.var("coin", "flip", 0.3), budget=Budget(-1)).as_dict() == {
        "query": "q0", "status": "timeout", "n": 0, "ess": 0.0,
    }  # fmt: skip


def test_kept_samples_reproduce_the_estimate(g):
    x, chunks = g.var("x", "normal", 0, 1), []
    answer = g.ask(x, [g.eq(g.var("y", "normal", x, 1), 1), g.lt(0, x)], keep=chunks.append)
    draws = Draws.join(chunks)
    assert draws.weights @ draws["q0"] == pytest.approx(answer.mean)
    assert draws.header() == ["q0", "log_weight", "densities"]
    assert min(row[0] for row in draws.rows()) > 0
