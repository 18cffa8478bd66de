"""Models on which a plain sampler is confidently wrong, or needlessly slow."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit

import hplp
from hplp_solver.sampling import columns

METHODS = ("lw", "smc", "mh")
STUCK = r"""
    0.000001::stuck.  wear ~ uniform(0, 1).  noise ~ normal(4, 1).
    reading ~ val(4) :- stuck, wear > 0.5.
    reading ~ val(noise) :- \+ (stuck, wear > 0.5).
    state ~ {0.000001: off, 0.999999: on}.  gain(off) ~ val(0).  gain(on) ~ val(2).
    level(off) ~ val(1).  level(on) ~ normal(1, 1).
"""


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("given", "goal", "truth"),
    [
        ("reading ~= 4", "wear > 0.75", 0.5),
        ("2 * reading + 1 =:= 9", "stuck", 1),
        ("level(state) ~= 1", "state ~= off", 1),
        ("gain(state) * noise =:= 0", "state ~= off", 1),
        ("(noise ~= 3 ; stuck)", "stuck", 1),
        ("reading ~= 3", "wear > 0.75", 0.25),
        (r"reading ~= 4, \+ stuck", "wear > 0.75", 0.25),
    ],
)
def test_a_rare_point_mass_outweighs_the_density(method, given, goal, truth):
    answer = hplp.parse(STUCK).sample(goal, given, method=method, n=8000, seed=1)
    assert abs(answer.estimate - truth) <= 4 * answer.stderr < 0.1
    assert not answer.warnings


def test_a_point_mass_out_of_reach_is_reported():
    model = hplp.parse("t ~ normal(0, 1). g ~ val(4) :- t > 6. g ~ normal(4, 1) :- t =< 6.")
    warning = model.sample("t > 1", "g ~= 4", n=1000, seed=1).warnings[0]
    assert "point mass" in warning
    assert not model.sample("t > 1", ["g ~= 4", "t < 2"], n=1000, seed=1).warnings


@pytest.mark.parametrize("law", ["gamma(0.001, 0.001)", "weibull(0.001, 1)", "beta(0.001, 0.001)"])
def test_draws_stay_inside_the_support(law):
    assert hplp.parse(f"x ~ {law}.").sample("x > 0").estimate == 1
    assert hplp.parse("p ~ beta(0.01, 0.01).").sample("p < 1").estimate == 1


def test_leaving_the_range_of_doubles_is_reported():
    model = hplp.parse("x ~ uniform(800, 900).")
    for goal in "exp(x) > exp(x - 1)", "exp(-x) > 0", "x ** 200 > x ** 199":
        assert "floating point" in model.sample(goal, n=500).warnings[0]
    assert not model.sample("exp(x / 100) > floor(x / 850) ** 2", n=500).warnings


def test_only_infinity_equals_infinity():
    left, right = np.array([1, np.inf, -np.inf, 0]), np.array([np.inf, np.inf, np.inf, 0])
    with np.errstate(invalid="ignore"):
        assert columns.equal(left, right).tolist() == [False, True, False, True]


@pytest.mark.parametrize("method", ["mh", "smc", "hmc", "vi"])
def test_a_regression_with_three_kinds_of_observation(method):
    rng = np.random.default_rng(0)
    xs = np.r_[0, 1, rng.normal(size=58).round(2)]
    ys, counts = rng.normal(0.5 * xs, 3).round(2), rng.poisson(np.exp(0.5 * xs))
    hits = rng.random(60) < expit(0.5 * xs)
    text = """
        b ~ normal(0, 1).
        y(I) ~ normal(b * X, 3) :- x(I, X).
        count(I) ~ poisson(exp(b * X)) :- x(I, X).
        hit(I) ~ flip(1 / (1 + exp(-b * X))) :- x(I, X).
    """
    given = [
        f"y({i}) ~= {ys[i]}, count({i}) ~= {counts[i]}, hit({i}) ~= {str(hits[i]).lower()}"
        for i in range(60)
    ]
    b = np.linspace(-2, 3, 2001)
    z = b[:, None] * xs
    logs = -((ys - z) ** 2) / 18 + counts * z - np.exp(z) + np.log(expit(np.where(hits, z, -z)))
    truth = np.average(b, weights=np.exp(logs.sum(axis=1) - b * b / 2))

    model = hplp.parse(text, facts={"x": list(enumerate(xs.tolist()))})
    answer = model.sample("b", given, method=method, n=4000, seed=1)
    assert abs(answer.mean - truth) <= 4 * answer.stderr < 0.03


def test_observations_of_what_may_not_exist_are_weighed_one_by_one():
    model = hplp.parse("0.5::on. m ~ normal(0, 1) :- on. y(_) ~ normal(m, 1).")
    answer = model.sample("m", [f"y({i}) ~= 1" for i in range(9)], method="mh", n=4000, seed=1)
    assert abs(answer.mean - 0.9) <= 4 * answer.stderr < 0.06 and answer.defined == 1


def test_all_filters_still_count_at_the_end_of_a_long_series():
    ys, mean, variance = np.random.default_rng(0).normal(0, 1.5, 300).round(2), 0, 0
    for y in ys:
        mean, variance = 0.9 * mean, 0.81 * variance + 1
        mean, variance = (mean + variance * y) / (variance + 1), variance / (variance + 1)
    model = hplp.parse("""
        x(0) ~ normal(0, 1).  x(T) ~ normal(0.9 * x(S), 1) :- T > 0, S is T - 1.
        y(T) ~ normal(x(T), 1).
    """)
    given = [f"y({t}) ~= {y}" for t, y in enumerate(ys)]
    answer = model.sample("x(299)", given, method="smc", n=2000, seed=1)
    assert abs(answer.mean - mean) <= 4 * answer.stderr and answer.ess > 250


def test_a_mean_that_a_few_samples_decide_is_reported():
    model = hplp.parse("x ~ normal(0, 5). c ~ student_t(1, 0, 1). g ~ gamma(0.5, 1).")
    rows = model.sample_all(["exp(x)", "c", "x", "g", "exp(x / 10)"], seed=1)
    assert [bool(row.warnings) for row in rows] == [True, True, False, False, False]


@pytest.mark.parametrize("method", ["lw", "smc"])
def test_a_large_part_that_the_trial_missed_does_not_fill_the_memory(method, monkeypatch):
    def peak(megabytes):
        monkeypatch.setattr(columns, "MOST_BYTES", megabytes << 20)
        tracemalloc.start()
        try:
            answer = model.sample("v", method=method, n=30_000, seed=1)
            assert answer.n == 30_000 and 0.0003 < answer.defined < 0.0007
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    model = hplp.parse(f"0.0005::rare. v ~ dirichlet({[1] * 40}) :- rare.")
    model.sample("v", method=method, n=100, seed=1)  # Imports take memory too.
    assert peak(2) < 0.6 * peak(1000)


def test_a_whole_number_with_a_heavy_tail_gets_a_warning():
    model = hplp.parse("u ~ uniform(0, 1).")
    assert "extreme samples" in model.sample("floor(1 / u ** 2)", n=2000, seed=1).warnings[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_count_with_very_many_values_gets_a_mean_but_no_table(method):
    answer = hplp.parse("k ~ poisson(1e12).").sample("k", method=method, n=30_000, seed=1)
    assert answer.distribution is None and abs(answer.mean - 1e12) < 4 * answer.stderr < 1e5


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("1e-6::a. 2e-6::b. f :- a ; b.", 1 / 3),
        ("1e-6::a; 3e-6::b. 2e-6::c. f :- a ; c ; b.", 1 / 6),
        (r"0.999999::a. 0.999998::b. f :- \+ (a, b).", 2 / 3),
        ("0.01::e(_). a :- e(1). f :- a, e(2), e(3) ; e(4), e(5), e(6) ; a, e(7), e(8).", 0.67),
        ("1e-6::a. 1e-6::b. x ~ uniform(0, 1). f :- a, x < 0.25 ; b.", 0.2),
        ("2e-6::a; 0.3::v. 1e-4::e(_). f :- a ; e(1), (e(2) ; e(3), v).", 2 / 2.013),
        ("1e-6::a. 1e-6::b. 0.5::c. f :- (a ; c), a ; c, b.", 2 / 3),
        ("0.5::a. 0.5::b. 1e-6::c. x ~ uniform(0, 1). f :- c ; a ; x < 0.5 ; b.", 4 / 7),
    ],
)
def test_each_rare_cause_of_the_evidence_gets_its_share(method, text, truth):
    answer = hplp.parse(text).sample("a", "f", method=method, n=4000, seed=1)
    assert abs(answer.estimate - truth) <= 4 * answer.stderr < (0.2 if method == "mh" else 0.12)


def test_shared_rare_causes_are_reported():
    model = hplp.parse("1e-5::e(_). f(I) :- e(0) ; e(I).")
    assert "share rare causes" in model.sample("e(0)", ["f(1)", "f(2)"], n=1000, seed=1).warnings[0]
    assert not model.sample("f(2)", "f(1)", n=1000, seed=1).warnings
