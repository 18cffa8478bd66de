"""Rare thresholds and narrow branches that no sample reaches by chance."""

import math

import pytest
from scipy.special import expit, ndtr

import hplp
from hplp_solver.budget import Stopped

READING = r"y ~ normal(10, 1) :- fault. y ~ normal(0, 1) :- \+ fault. evidence(y ~= 6.5)."
ENDLESS = """0.5::more(_). fault :- from(0). from(N) :- hot(N).
    from(N) :- more(N), M is N + 1, from(M)."""
P = ndtr(-5.5)


def seen(chance):
    return expit(math.log(chance / (1 - chance)) + 15)


CASES = {
    "endless": (f"x(_) ~ normal(0, 1). hot(N) :- x(N) > 5.5. {ENDLESS} {READING}", seen(2 * P)),
    "counted": (
        f"n ~ poisson(3). x(_) ~ exponential(1). "
        f"fault :- n ~= N, between(1, N, I), x(I) > 17. {READING}",
        seen(3 * math.exp(-17)),
    ),
    "wide": (
        f"x(_) ~ normal(0, 1). fault :- between(1, 420, I), x(I) > 6.2. {READING}",
        seen(420 * ndtr(-6.2)),
    ),
    "sum": (
        f"x(_, _) ~ normal(0, 0.5). "
        f"hot(N) :- x(N, 1) + x(N, 2) + x(N, 3) + x(N, 4) > 5.5. {ENDLESS} {READING}",
        seen(2 * P),
    ),
    "band": (
        f"x(_) ~ normal(0, 1). hot(N) :- x(N) > 1, x(N) < 1.0000001. {ENDLESS} {READING}",
        seen(2 * 0.242e-7),
    ),
    "close": (
        f"x(_) ~ normal(0, 1). hot(N) :- abs(x(N) - 1) < 1e-9. {ENDLESS} {READING}",
        seen(4 * 0.242e-9),
    ),
    "narrow": (
        r"""n ~ poisson(1). x(_) ~ normal(0, 1000). 0.5::fault. evidence(y ~= 3).
        y ~ normal(x(N), 0.0001) :- fault, n ~= N. y ~ normal(0, 1000) :- \+ fault.""",
        0.5,
    ),
}
LOSS = r"""x ~ normal(0, 1). z ~ normal(0, 1). y ~ normal(z, 1). evidence(y ~= 1).
    loss ~ val(1e9) :- x > 5.5. loss ~ val(z) :- x =< 5.5."""


@pytest.fixture(autouse=True)
def without_bounds(monkeypatch):
    monkeypatch.setattr("hplp.questions.crosscheck.MOST_NODES", 0)


@pytest.mark.parametrize("name", ["endless", "counted"])
def test_tails_are_proposed(name):
    text, truth = CASES[name]
    answer = hplp.parse(text).sample("fault", ess=1000, seed=1)
    assert not answer.warnings and abs(answer.estimate - truth) < 4 * answer.stderr < 0.1


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "auto") for name in ("sum", "narrow", "band", "close")]
    + [("counted", "mh"), ("sum", "smc")],
)
def test_what_cannot_be_proposed_is_warned_of(name, method):
    text, truth = CASES[name]
    answer = hplp.parse(text).sample("fault", method=method, n=10_000, seed=1)
    assert "rare case" in answer.warnings[-1] and abs(answer.estimate - truth) < 2 * answer.stderr


@pytest.mark.parametrize("method", ["hmc", "smc", "mh"])
def test_a_threshold_that_only_a_mean_depends_on(method):
    answer = hplp.parse(LOSS).sample("loss", method=method, n=10_000, seed=1)
    assert "rare case of x" in answer.warnings[-1]
    assert abs(answer.mean - (0.5 + 1e9 * P)) < answer.stderr


def test_a_threshold_that_only_the_evidence_makes_rare():
    text = """x ~ lognormal(0, 10). y ~ normal(log(x), 1). evidence(y ~= 0).
        loss ~ val(1e9) :- x > exp(5.5). loss ~ val(0) :- x =< exp(5.5)."""
    answer = hplp.parse(text).sample("loss", method="hmc", n=10_000, seed=1)
    assert "rare case of x" in answer.warnings[-1]
    assert abs(answer.mean - 1e9 * ndtr(-5.5 * 1.01**0.5)) < answer.stderr


def test_more_thresholds_than_a_search_takes():
    text, truth = CASES["wide"]
    answer = hplp.parse(text).sample("fault", n=20_000, seed=1)
    assert abs(answer.estimate - truth) < 4 * answer.stderr < 0.4


def test_rejection_proposes_tails():
    text = r"""x ~ normal(0, 1). fault :- x > 5. 0.9::alarm :- fault.
        0.00001::alarm :- \+ fault. evidence(alarm)."""
    answer = hplp.parse(text).sample("fault", method="rejection", seed=1)
    truth = 0.9 * ndtr(-5) / (0.9 * ndtr(-5) + 1e-5)
    assert not answer.warnings and abs(answer.estimate - truth) < 4 * answer.stderr < 0.01


# Each makes a fault about as rare as 1e-14, which a reading of 9.4 then makes likely.
TOGETHER = {
    "coins": ("0.018::a(_). fault :- \\+ (between(1, 8, I), \\+ a(I)).", 0.018**8),
    "product": (
        """d(_) ~ finite([0.982: 0, 0.018: 1]). all(0, 1).
        all(N, P) :- N > 0, M is N - 1, all(M, Q), P is Q * d(N).
        z ~ normal(14 * P, 1) :- all(8, P). fault :- all(8, P), P > 0. evidence(z ~= 9.4).""",
        0.018**8,
    ),
    "counted": (
        """x(_) ~ normal(0, 1). d(I) ~ val(1) :- x(I) > 3.4. d(I) ~ val(0) :- x(I) =< 3.4.
        fault :- d(1) + d(2) + d(3) + d(4) > 3.5.""",
        ndtr(-3.4) ** 4,
    ),
}
FAR = READING.replace("10", "14").replace("6.5", "9.4")


@pytest.mark.parametrize("name", TOGETHER)
@pytest.mark.parametrize("options", [{}, {"filtering": True}])
def test_several_rare_things_at_once(name, options):
    text, chance = TOGETHER[name]
    answer = hplp.parse(text + FAR * (name != "product")).sample("fault", n=5000, seed=1, **options)
    summed = name != "counted" and not options
    assert abs(answer.estimate - expit(math.log(chance) + 14 * 9.4 - 98)) < 4 * answer.stderr
    assert not answer.warnings if summed else "rare case" in answer.warnings[-1]


def test_a_stream_doubts_a_reading_that_a_rare_threshold_explains():
    text = r"""x(0) ~ normal(0, 1). x(T) ~ normal(0.5 * x(S), 1) :- T > 0, S is T - 1.
        y(T) ~ normal(14, 1) :- x(T) > 7. y(T) ~ normal(0, 1) :- x(T) =< 7."""
    tracker = hplp.parse(text).filter(seed=1)
    for reading, doubted in (0.3, False), (-2.5, False), (9.4, True):
        tracker.step(given={"y": reading})
        assert ("rare case" in "".join(tracker.sample("x > 7").warnings)) == doubted


def test_a_run_that_is_stopped_is_still_checked():
    def stop(done, total):
        if done:
            raise Stopped("timeout")

    answer = hplp.parse(CASES["sum"][0]).sample("fault", seed=1, progress=stop)
    assert answer.status == "timeout" and "rare case" in answer.warnings[-1]


def test_a_case_that_the_evidence_rules_out_gets_no_warning():
    text = f"0.5::a. 0.5::b. fault :- a, b. evidence(\\+ a). {FAR}"
    assert not hplp.parse(text).sample("b", filtering=True, n=5000, seed=1).warnings


def test_a_threshold_that_cannot_matter_gets_no_warning():
    text = CASES["sum"][0].replace("6.5", "0.5")
    assert not hplp.parse(text).sample("more(0)", seed=1).warnings
