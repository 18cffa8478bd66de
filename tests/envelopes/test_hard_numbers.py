"""The envelopes alone, on programs whose floats mislead, and on those that boxes cannot serve."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import hplp
from hplp_solver.budget import Stopped
from hplp_solver.envelopes import integrals
from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.numerics.interval import Interval
from hplp_solver.refinement import companion, propositional, solve

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NORMALS = "x(_) ~ normal(0, 1)."


@pytest.fixture(autouse=True)
def without_the_planner(monkeypatch):
    def refuse(*_):
        raise Stopped("precision")
        yield

    monkeypatch.setattr(solve, "probabilities", refuse)
    monkeypatch.setattr(propositional, "refine", refuse)


def total(term, count):
    return " + ".join(term.format(i) for i in range(count))


@pytest.mark.parametrize(
    ("text", "goal", "truth"),
    [
        # Each (1 - b) ** 0.02 is uniform, as is each g ** 0.001 to within 0.1%.
        ("b(_) ~ beta(1, 0.02).", "(1 - b(1)) ** 0.02 + (1 - b(2)) ** 0.02 < 0.5", 1 / 8),
        ("b ~ beta(1, 0.02). u ~ uniform(0, 1).", "log1p(-b) + u < -50", math.exp(-1.01)),
        ("g(_) ~ gamma(0.001, 1).", "g(1) ** 0.001 + g(2) ** 0.001 < 0.5", 1 / 8),
        ("g(_) ~ inverse_gamma(0.001, 1).", "g(1) ** -0.001 + g(2) ** -0.001 < 0.5", 1 / 8),
        (NORMALS, "log(1 + exp(1000 * x(1))) + sin(x(2)) < 1000", stats.norm.cdf(1)),
        (NORMALS, "log(exp(-1000 * x(1) ** 2) * (2 + sin(x(2)))) > -1000", math.erf(0.5**0.5)),
        (NORMALS, "log(1 + 1.0e-20 * exp(x(1))) * 1.0e20 + sin(x(2)) / 1000 > 1", 0.5),
    ],
)
def test_lost_digits_decide_nothing(monkeypatch, text, goal, truth):
    monkeypatch.setattr(companion, "AFTERWARDS", 120_000)
    lower, upper = hplp.parse(text).query(goal, eps=0.01, seed=1).narrowest
    assert lower <= 1.002 * truth and 0.998 * truth <= upper


@pytest.mark.parametrize(
    ("text", "goal", "truth"),
    [
        (NORMALS, "max(0, x(1) * x(2)) + max(0, x(3) * x(4)) > 0", 3 / 4),
        ("n(_) ~ poisson(2).", "n(1) + n(2) >= 4", stats.poisson.sf(3, 4)),
        ("e(_) ~ exponential(1.0e200).", "e(1) + e(2) > 1.0e-199", stats.gamma.sf(10, 2)),
        ("e(_) ~ exponential(1.0e-200).", "e(1) + e(2) > 2.0e201", stats.gamma.sf(20, 2)),
        ("e(_) ~ exponential(1).", "e(1) + e(2) > 580", stats.gamma.sf(580, 2)),
        (
            f"{NORMALS} small :- sqrt(x(1)) < 1. q :- \\+ small, x(2) > 4.",
            "q",
            (0.5 + stats.norm.sf(1)) * stats.norm.sf(4),
        ),
    ],
)
def test_ties_and_extreme_scales_converge(text, goal, truth):
    answer = hplp.parse(text).query(goal, rel_eps=0.1, risk=1e-6, seed=1)
    assert answer.status == "converged" and answer.narrowest[0] <= truth <= answer.narrowest[1]


def shared_factor():
    def given(x):
        return stats.norm.pdf(x) * stats.chi2.sf(90 * math.exp(-0.2 * x), 20)

    return integrate.quad(given, -10, 10, epsabs=0)[0]


@pytest.mark.parametrize(
    ("text", "goal", "truth"),
    [
        ("e(_) ~ exponential(1).", total("e({})", 40) + " > 80", stats.gamma.sf(80, 40)),
        (NORMALS, f"exp(0.2 * x(20)) * ({total('x({}) ** 2', 20)}) > 90", shared_factor()),
        # Two products of standard normals add up to a Laplace variable.
        (
            f"{NORMALS} y(_) ~ normal(0, 1).",
            total("x({0}) * y({0})", 12) + " > 22",
            integrate.quad(lambda g: stats.gamma.pdf(g, 6) * stats.gamma.sf(g + 22, 6), 0, 50)[0],
        ),
    ],
    ids=["sum", "shared_factor", "pairs"],
)
def test_a_grid_covers_a_long_sum(text, goal, truth):
    model = hplp.parse(text)
    answer = model.query(goal, rel_eps=0.2, risk=1e-6, seed=1)
    assert answer.status == "converged" and answer.narrowest[0] <= truth <= answer.narrowest[1]
    assert truth <= answer.upper < 1000 * truth


def test_a_poisson_regression_with_a_vague_prior_has_an_envelope():
    """Over the prior's range its rates reach exp(500)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=40).round(2)
    y = rng.poisson(np.exp(1 + x / 2))
    model = hplp.parse(
        """a ~ normal(0, 10). b ~ normal(0, 10).
        y(I) ~ poisson(exp(a + b * X)) :- row(I, X, _). evidence(y(I) ~= Y) :- row(I, _, Y).""",
        facts={"row": list(zip(range(40), x, y, strict=True))},
    )
    a, b = np.meshgrid(np.arange(0, 2, 0.02), np.arange(-0.4975, 1.5, 0.005))
    logs = stats.poisson.logpmf(y, np.exp(a[..., None] + b[..., None] * x)).sum(axis=-1)
    truth = special.softmax(logs - (a * a + b * b) / 200)[b > 0.5].sum()
    answer = model.query("b > 0.5", eps=0.03, risk=1e-6, seed=1)
    assert answer.status == "converged" and answer.narrowest[0] <= truth <= answer.narrowest[1]


def test_a_cyclic_network_is_simulated():
    """Around a ring, either way leads to the opposite node."""
    ring = " ".join(f"0.9::edge({i}, {(i + 1) % 12})." for i in range(12))
    model = hplp.parse(f"{ring} on(0). on(B) :- (edge(A, B) ; edge(B, A)), on(A).")
    for given, truth in (([], 1 - (1 - 0.9**6) ** 2), (["\\+ edge(0, 1)"], 0.9**6)):
        lower, upper = model.query("on(6)", given=given, eps=0.01, risk=1e-6, seed=1).likely
        assert lower <= truth <= upper < lower + 0.02


def test_a_rare_propositional_event_goes_on_to_envelopes():
    model = hplp.parse("0.001::a(_). q :- a(1), a(2), a(3) ; a(3), a(4), a(5).")
    lower, upper = model.query("q", rel_eps=0.05, risk=1e-6, seed=1).narrowest
    assert lower <= 2e-9 - 1e-15 <= upper < 1.11 * lower


def test_a_run_of_zeros_does_not_ruin_the_bettors():
    sequence = ConfidenceSequence(1e-6)
    with np.errstate(all="ignore"):
        for hits in [0, 0, 0, *[10] * 200]:
            tally = BatchTally.of(Interval.point(np.ones(hits)), 1000, (0.0, 1.0))
            sequence.add({"only": tally}, aim=0.001)
        assert sequence.interval().lo > 0.008


def test_bounds_nearly_as_wide_as_can_be_give_no_estimate():
    assert hplp.Answer("q", 1e-30, 1, "timeout").as_dict()["estimate"] is None


def test_a_union_is_bounded_below_by_its_parts_less_their_pairs():
    def given(x):
        return stats.norm.pdf(x) * -math.expm1(10 * stats.norm.logcdf(6 - x / 2))

    truth = integrate.quad(given, -10, 12, epsabs=0)[0]
    model = hplp.parse(f"{NORMALS} fails :- between(1, 10, I), x(0) / 2 + x(I) > 6.")
    answer = model.query("fails", rel_eps=0.01, risk=0)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


@pytest.mark.parametrize(
    ("law", "density"), [("student_t(4, ", stats.t(4)), ("laplace(", stats.laplace)]
)
def test_a_robust_scale_may_near_zero(law, density):
    y = [0.3, -1.1, 0.9, 2.4, 0.2, 0.6]
    evidence = " ".join(f"evidence(y({i}) ~= {value})." for i, value in enumerate(y))
    model = hplp.parse(f"m ~ normal(0, 2). s ~ uniform(0, 3). y(_) ~ {law}m, s). {evidence}")
    m, s = np.meshgrid(np.arange(-7.99, 8, 0.02), np.arange(0.01, 3, 0.02))
    logs = sum(density.logpdf((value - m) / s) - np.log(s) for value in y) - m * m / 8
    answer = model.query("m > 0.4", eps=0.03, risk=1e-6, seed=1)
    lower, upper = answer.narrowest
    assert answer.status == "converged" and lower <= special.softmax(logs)[m > 0.4].sum() <= upper


@pytest.mark.parametrize("ask", [hplp.Model.expect, hplp.Model.query])
def test_no_stake_depends_on_the_samples_that_it_is_bet_on(monkeypatch, ask):
    """Two runs differ only in their third batch, so all their bets so far must be the same."""
    monkeypatch.setattr(solve, "expectations", solve.probabilities)
    text = f"{NORMALS} y ~ logistic(x(1) * x(2), 1). evidence(y ~= 0.7). s ~ val(x(1) + x(2))."
    draw, add = integrals._batch, ConfidenceSequence.add

    def run(seed):
        bets, means, count = [], [], itertools.count(1)

        def batch(streams, statistics, counts, rng):
            if (index := next(count)) > 3:
                raise Stopped("interrupted")
            return draw(
                streams, statistics, counts, np.random.default_rng(seed * (index == 3) + index)
            )

        def bet(sequence, tallies, *terms, **more):
            bets.append((terms, more, [(own.size, own.limits) for own in tallies.values()]))
            means.append([own.means for own in tallies.values()])
            add(sequence, tallies, *terms, **more)

        monkeypatch.setattr(integrals, "_batch", batch)
        monkeypatch.setattr(ConfidenceSequence, "add", bet)
        ask(hplp.parse(text), "s" if ask is hplp.Model.expect else "s > 0", risk=0.01, seed=1)
        return bets, means

    (bets, means), (others, other_means) = run(10), run(20)
    assert bets == others and means != other_means
