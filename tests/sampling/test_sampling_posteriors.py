"""The methods for finite models, `auto`, and the calibration of their standard errors."""

import math

import numpy as np
import pytest
from calibration import error
from known_posteriors import FAMILIES, log_normal, ordered, schools, seen
from scipy.special import betaln

import hplp
from hplp_solver.budget import Budget
from hplp_solver.sampling import chains
from hplp_solver.sampling.finite import kernels

SLOW = ["schools", "regimes", "ordered", "population", "selection", "sudden_jump"]
COINS = "p ~ beta(1, 1). c(_) ~ flip(p). " + seen("c", np.arange(60) % 3 == 0)


def test_errors_in_standard_errors_look_standard_normal():
    runs = [(name, seed) for name in FAMILIES for seed in range(1 if name in SLOW else 2)]
    found = [error(name, "auto", seed, ess=500) for name, seed in runs]
    z = np.array([x for x in found if x is not None])
    assert len(z) > 0.9 * len(found) and np.abs(z).max() < 4
    assert abs(z.mean()) < 0.5 and 0.65 < z.std() < 1.35


@pytest.mark.parametrize("method", ["lw", "vi", "hmc", "smc", "mh"])
def test_no_method_misses_what_is_rare(method):
    names = ["several_faults", "seen_threshold", "narrow_branch"]
    assert max(abs(error(name, method, 0, ess=1000)) for name in names) < 4


@pytest.mark.parametrize("method", ["lw", "vi", "smc"])
def test_log_evidence_and_quantiles(method):
    answer = hplp.parse(COINS).sample("p", method=method, seed=1)
    assert answer.method == method
    assert answer.log_evidence == pytest.approx(betaln(21, 41), abs=0.05)
    exact = np.quantile(np.random.default_rng(0).beta(21, 41, 10**5), [0.05, 0.25, 0.5, 0.75, 0.95])
    assert list(answer.quantiles.values()) == pytest.approx(exact, abs=0.005)


def test_auto_stops_at_the_effective_size_and_says_what_ran():
    small, large = (hplp.parse(COINS).sample("p", seed=1, ess=ess) for ess in (2000, 50_000))
    assert small.method == "vi" and 2000 <= small.ess < 10_000 and large.ess >= 50_000
    assert hplp.parse(COINS).sample("p", n=1234, method="hmc").n == 1234
    assert hplp.parse("0.3::a.").sample("a").method == "lw"


def test_a_filter_keeps_a_rare_failure_until_the_evidence_tells():
    model = hplp.parse(
        r"""s(0) ~ val(ok).
        s(T) ~ {1e-7: dead, 0.9999999: ok} :- T > 0, S is T - 1, s(S) ~= ok.
        s(T) ~ val(dead) :- T > 0, S is T - 1, s(S) ~= dead.
        bad(T) ~ flip(0.1) :- s(T) ~= ok. bad(T) ~ flip(0.9) :- s(T) ~= dead."""
        + seen("bad", np.arange(20) >= 13)
    )
    odds = 1e-7 * sum(9.0 ** (7 - abs(t - 13)) for t in range(1, 20))
    answer = model.sample("s(19) ~= dead", method="smc", n=20_000, seed=1)
    assert abs(answer.estimate - odds / (1 + odds)) < 4 * answer.stderr < 0.05


def test_gibbs_steps_keep_a_count_within_its_support():
    model = hplp.parse("n ~ geometric(0.9). y ~ normal(n * 1.25, 1). evidence(y ~= 1.1).")
    weights = np.exp(log_normal(1.1, 1.25 * np.arange(30), 1)) * 0.1 ** np.arange(30)
    answer = model.sample("n > 0", method="hmc", ess=2000, seed=1)
    assert abs(answer.estimate - (1 - weights[0] / weights.sum())) < 4 * answer.stderr < 0.04


@pytest.mark.parametrize("method", ["auto", "lw"])
@pytest.mark.parametrize(
    "text",
    [
        "s ~ {0.5: 0.0001, 0.5: 1000}. y ~ normal(x, s). linked :- s < 1. evidence(y ~= 3).",
        "k ~ binomial(1, 0.5). y ~ normal(x, 1e-4 + 1000 * k). linked :- k < 1. evidence(y ~= 3).",
    ],
)
def test_a_narrow_branch_is_found_however_it_is_spelled(method, text, monkeypatch):
    monkeypatch.setattr("hplp.questions.crosscheck.MOST_NODES", 0)
    answer = hplp.parse(f"x ~ normal(0, 1000). {text}").sample("linked", method=method, seed=1)
    assert abs(answer.estimate - 1 / (1 + 0.5**0.5)) < 4 * answer.stderr < 0.03


def test_vi_says_when_it_cannot_be_trusted():
    text, query, _ = schools(np.random.default_rng(1), groups=120)
    answer = hplp.parse(text).sample(query, method="vi", n=5000, seed=1)
    assert "cannot be trusted" in answer.warnings[0]


def test_gradient_methods_refuse_an_endless_model_by_name():
    text, query, _ = FAMILIES["endless_fault"](np.random.default_rng(0))
    with pytest.raises(hplp.UnsupportedError, match=r"hmc needs a density.*recursion"):
        hplp.parse(text).sample(query, method="hmc")


def test_invalid_parameters_are_an_error_and_not_a_weight_of_zero():
    model = hplp.parse("s ~ normal(1, 1). y(_) ~ normal(0, s). " + seen("y", [1] * 40))
    with pytest.raises(hplp.ModelError, match="must be positive"):
        model.sample("s", seed=1)


def test_a_shift_far_into_the_tail_is_only_rejected():
    text = "k ~ poisson(1). a ~ normal(1, 1.5). z(_) ~ flip(0.5). y ~ weibull(2, exp(a))."
    a = np.linspace(-4, 10, 5001)
    truth = np.average(a, weights=np.exp(log_normal(a, 1, 1.5) - 2 * a - np.exp(-2 * a)))
    answer = hplp.parse(text).sample("a", ["y ~= 1", "z(k) ~= true"], method="mh", n=8000, seed=1)
    assert abs(answer.mean - truth) < 4 * answer.stderr < 0.2


@pytest.mark.parametrize("endless", [False, True])
def test_time_that_ends_in_warm_up_still_gives_an_answer(endless, monkeypatch):
    def stop(self, *_):
        budget.stop("timeout")
        budget.check()

    budget = Budget()
    monkeypatch.setattr(chains.ChainBatch, "burn_in", stop)
    monkeypatch.setattr(kernels.Population, "walk", stop)
    monkeypatch.setattr("hplp.questions.jobs.budget_for", lambda _: budget)
    model = hplp.parse(f"{COINS} k ~ poisson(1). z(_) ~ flip(0.5).")
    answer = model.sample("p", ["z(k) ~= true"] * endless, method="mh", seed=1)
    assert answer.status == "timeout" and 0 < answer.mean < 1
    assert any("settled" in warning for warning in answer.warnings)


def test_a_tiny_effective_size_gives_no_tiny_error():
    model = hplp.parse("x ~ normal(0, 1). y ~ normal(x, 0.0001). evidence(y ~= 3).")
    mean, event = model.sample_all(["x", "x > 3"], method="lw", n=1000, seed=1)
    assert mean.stderr == math.inf and event.stderr >= 0.5


def test_certain_bounds_refute_a_miss(monkeypatch):
    monkeypatch.setattr("hplp_solver.sampling.world.LEAST_TRIES", math.inf)
    model = hplp.parse("x ~ normal(0, 1). 0.00001::broken. evidence((broken ; x > 4.5)).")
    answer = model.sample("broken", method="rejection", n=20_000, seed=1)
    assert "missed something" in answer.warnings[0]
    assert answer.stderr == pytest.approx(1 - 1 / (1 + 0.339767), abs=0.01)


@pytest.mark.parametrize(
    ("goal", "truth"),
    [
        ("x(1) < x(2)", 1 / 2),
        ("x(1) - 2 * x(2) < 0", 1 / 2),
        ("max(x(1), x(2)) < x(3)", 1 / 3),
        ("x(1) / (x(1) + x(2) + x(3)) > 0.5", 1 / 3),
        ("log(x(1)) < -1000", math.exp(-1)),
        ("1 - p(1) < 1 - p(2)", 1 / 2),
    ],
)
def test_draws_that_would_underflow_do_not_tie(goal, truth):
    answer = hplp.parse("x(_) ~ gamma(0.001, 1). p(_) ~ beta(0.001, 0.001).").sample(goal, seed=1)
    assert abs(answer.estimate - truth) < 4 * answer.stderr < 0.02 and not answer.warnings


def test_ties_of_underflow_in_an_endless_model_are_reported():
    model = hplp.parse("x(_) ~ gamma(0.001, 1). k ~ poisson(2).")
    for goal in "x(k) < x(-1)", "x(k) - x(-1) < 0":
        assert "floating point" in model.sample(goal, n=1000, seed=1).warnings[0]


def test_large_whole_numbers_are_exact_or_refused():
    model = hplp.parse(
        """k ~ uniform_int(1, 2). far ~ geometric(1e-18). many ~ poisson(1e14).
        trials ~ binomial(10 ** 17, 0.5). odd ~ uniform_int(2 ** 53 + 1, 2 ** 53 + 2)."""
    )
    assert model.sample("2 ** 60 + k > 2 ** 60 + 1", seed=1).estimate == pytest.approx(
        0.5, abs=0.02
    )
    assert model.sample("3 ** (34 + k) mod 2", seed=1).distribution == {1: 1}
    answer = model.sample("2 ** 53 + k", seed=1)
    assert list(answer.distribution) == [2**53 + 1, 2**53 + 2] and abs(answer.sd - 0.5) < 0.01
    refused = ["3 ** (44 + k) mod 2", "10 ** 20 + k > 10 ** 20 + 1", "far mod 2", "odd mod 2"]
    for goal in *refused, "many", "trials":
        with pytest.raises(hplp.HplpError, match=r"too large|above 1e13"):
            model.sample(goal, n=1000, seed=1)


def test_draws_for_other_libraries(capsys):
    model = hplp.parse(COINS)
    table = model.draws(["p", "p > 0.3"], seed=1, ess=2000, progress=True).to_pandas()
    assert "#]" in capsys.readouterr().err
    assert table["p"] @ table["weight"] == pytest.approx(21 / 62, abs=0.005)
    plain = model.draws("p", size=500, seed=1)
    assert len(plain) == 500 and plain["p"].std() == pytest.approx(0.0596, abs=0.01)
    text, query, _ = ordered(np.random.default_rng(1))
    with pytest.warns(UserWarning, match="disagree"):
        [chain] = hplp.parse(text).draws(query, method="mh", n=8192, seed=1).by_chain().values()
    assert chain.shape == (64, 128) and (chain[:, 1:] == chain[:, :-1]).mean() > 0.2
    assert list(model.sample("p", ess=500).to_pandas().filter(like="%")) == list(
        model.sample("p", ess=500).quantiles
    )


def test_the_command_writes_a_histogram_and_unweighted_draws(tmp_path):
    from hplp.cli import run

    (tmp_path / "m.pl").write_text(f"{COINS} k ~ {{0.5: 'a$b', 0.5: c}}.")
    picture, table = tmp_path / "h.svg", tmp_path / "d.csv"
    options = ["--plot", str(picture), "--draws", str(table), "--size", "300", "--ess", "1000"]
    assert run(["sample", str(tmp_path / "m.pl"), "p", "k", *options]) == 0
    assert "density" in picture.read_text() and len(table.read_text().splitlines()) == 301


def test_a_state_that_all_particles_share_is_not_taken_as_certain():
    text = "worn:0 ~ flip(0.00001). worn:t+1 ~ val(W) := worn:t ~= W."
    tracker = hplp.parse(text).filter(n=200, seed=1)
    for _ in range(3):
        tracker.step()
    row = tracker.sample("worn ~= true")
    assert row.estimate == 0 and row.stderr >= 1e-5
