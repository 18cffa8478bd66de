"""The weighted model: its weights against SciPy's, and posteriors that have closed forms."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import hplp
from hplp.languages.source import Source
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget
from hplp_solver.conditioning.stages import prepare
from hplp_solver.conditioning.weighted import weighted_model
from hplp_solver.ir.nodes import postorder
from hplp_solver.ir.tape import Tape

T = np.array([0.15, 0.5, 0.85])
normal = stats.norm.pdf


def ground(text, query="t"):
    return Grounder(Source(text, "<text>", "pl")).ground(Question((query,), (), "either"), Budget())


def log_weights(model, points):
    """At these values of the one free variable, if there is one."""
    model = model.spelled_out()
    inputs = [*model.variables(), model.graph.null]
    values = np.vstack([points[: len(inputs) - 1], np.full_like(points, np.nan)])
    holds, *terms = Tape([model.condition, *model.terms], inputs)(values)
    return np.where(holds, np.nan_to_num(sum(terms), nan=-np.inf), -np.inf) + model.log_scale


@pytest.mark.parametrize(
    ("text", "likelihood"),
    [
        ("c ~ flip(t). evidence(c ~= false).", 1 - T),
        ("t::a. 0.3::b. evidence((a ; b)).", 1 - 0.7 * (1 - T)),
        ("t::a ; (1 - t) / 2::b. evidence(\\+ b).", (1 + T) / 2),
        (
            "c ~ flip(t) :- t < 0.6. c ~ flip(0.2) :- t >= 0.6. evidence(c ~= true).",
            [0.15, 0.5, 0.2],
        ),
        ("c ~ flip(sqrt(t - 0.4)). evidence(\\+ c ~= true).", 1 - np.sqrt(np.maximum(T - 0.4, 0))),
        ("P::a :- P is max(0, t - 0.4). 0.5::b. evidence((a ; b)).", [0.5, 0.55, 0.725]),
        ("x ~ normal(0, 1). evidence(2 * t - x > 1).", stats.norm.cdf(2 * T - 1)),
        (
            "x ~ normal(t, 1). evidence((x < 0 ; x > 2)).",
            stats.norm.cdf(-T) + stats.norm.cdf(T - 2),
        ),
        ("x ~ weibull(2, 1). evidence(x > t - 0.5).", np.exp(-(np.maximum(T - 0.5, 0) ** 2))),
        ("x ~ uniform(0, t). evidence(x > 0.3).", np.maximum(1 - 0.3 / T, 0)),
        ("x ~ uniform(0, t). evidence(x ~= 0.3).", (T > 0.3) / T),
        ("n ~ poisson(t). evidence((n > 0.5, n < 3)).", np.exp(-T) * (T + T * T / 2)),
        ("n ~ binomial(3, t). evidence(n =\\= 1).", 1 - 3 * T * (1 - T) ** 2),
        (
            "k ~ {t: 1, 1 - t: 2}. x ~ uniform(0, k). evidence(x ~= 1.5).",
            (1 - T) / 2,
        ),
        (
            "k ~ {t: 1, 1 - t: 2}. x ~ normal(k * t, 1). evidence(x ~= 1).",
            T * normal(1, T) + (1 - T) * normal(1, 2 * T),
        ),
        ("x ~ normal(t, 1). evidence(3 * exp(x) ~= 6).", normal(math.log(2), T) / 6),
        ("x ~ normal(t, 1). evidence(x ** 2 ~= 4).", (normal(2, T) + normal(-2, T)) / 4),
    ],
)
def test_the_weight_is_the_likelihood(text, likelihood):
    model = weighted_model(ground(f"t ~ beta(2, 2). {text}"), Budget(), collapse=False)
    assert [str(variable.name) for variable in model.variables()] == ["t"]
    assert np.allclose(np.exp(log_weights(model, T[None])), likelihood, rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    ("link", "log_chance"),
    [
        *(
            (text, special.log_expit)
            for text in [
                "sigmoid(t)",
                "1 / (1 + exp(-t))",
                "exp(t) / (1 + exp(t))",
                "1 - 1 / (1 + exp(t))",
                "(1 + exp(-t)) ** -1",
                "(1 + tanh(t / 2)) / 2",
            ]
        ),
        *(
            (text, special.log_ndtr)
            for text in ["normal_cdf(t)", "(1 + erf(t / sqrt(2))) / 2", "erfc(-t / sqrt(2)) / 2"]
        ),
    ],
)
def test_a_link_keeps_its_digits_however_it_is_spelled(link, log_chance):
    text = f"t ~ normal(0, 1). P::y(_) :- P is {link}. evidence((y(1), y(2), \\+ y(3)))."
    t = np.array([-2000, -1, 0.5, 2000])
    found = log_weights(weighted_model(ground(text), Budget()), t[None])
    assert np.allclose(found, 2 * log_chance(t) + log_chance(-t), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "density"),
    [
        (
            "t ~ exponential(2). x(_) ~ exponential(t). evidence((x(1) ~= 3, x(2) > 1)).",
            2 / 6**2,
        ),
        ("t ~ uniform(0, 1). t::c(_). evidence((c(1), c(2), \\+ c(3))).", 1 / 12),
        (
            "t ~ inverse_gamma(2, 3). x ~ gaussian(0, t). evidence(x ~= 1).",
            stats.t.pdf(1, 4, 0, 1.5**0.5),
        ),
        (
            "t ~ normal(1, 2). x(_) ~ normal(t, 3). evidence((x(1) ~= 0, 2 * x(2) ~= 8)).",
            stats.multivariate_normal.pdf([0, 4], [1, 1], [[13, 4], [4, 13]]) / 2,
        ),
    ],
)
def test_collapsing_leaves_the_density_of_the_evidence(text, density):
    model = weighted_model(ground(text), Budget())
    [found] = log_weights(model, np.ones((1, 1)))
    assert math.isclose(found, math.log(density), rel_tol=1e-9)


def test_a_regression_collapses_to_its_noise():
    rows = np.array([(0, 1.5), (1, 2.5), (2, 2.0), (4, 6.5), (5, 5.0)])
    seen = ", ".join(f"y({x:g}) ~= {y}" for x, y in rows)
    text = "t ~ beta(2, 2). b(_) ~ normal(1, 2). y(X) ~ normal(b(0) + b(1) * X, 2 * t)."
    text += f" evidence(({seen}))."
    x, y = rows.T
    truth = [
        stats.multivariate_normal.logpdf(y, 1 + x, 4 + 4 * np.outer(x, x) + 4 * t * t * np.eye(5))
        for t in T
    ]
    assert np.allclose(log_weights(weighted_model(ground(text), Budget()), T[None]), truth)


DIE = "w ~ dirichlet([1, 2, 3]). r(_) ~ finite([A: 1, B: 2, C: 3]) :- w ~= [A, B, C]."
COUNTS = "n(I) ~ poisson(I * t). evidence(n(I) ~= I) :- between(1, 40, I)."


@pytest.mark.parametrize(
    ("text", "goal", "truth"),
    [
        (f"t ~ exponential(2). {COUNTS}", "t > 1", stats.gamma.sf(1, 821, 0, 1 / 822)),
        (f"t ~ gamma(1, 0.5). {COUNTS}", "t > 1", stats.gamma.sf(1, 821, 0, 1 / 822)),
        (f"{DIE} evidence(r(I) ~= 3) :- between(1, 30, I).", "r(0) ~= 2", 2 / 36),
        (f"{DIE} evidence(r(1) ~= 3).", "r(0) > 1", 6 / 7),
        (f"{DIE} evidence(r(1) ~= 3).", "r(0) ~= 3, r(2) ~= 3, r(3) ~= 2", 4 * 5 * 2 / (7 * 8 * 9)),
        (f"t ~ gamma(1, 0.5). {COUNTS} x ~ exponential(t).", "x > 2", (822 / 824) ** 821),
        ("t ~ normal(0, 1). factor(true, t - t * t).", "t > 1", stats.norm.sf(1, 1 / 3, 3**-0.5)),
        ("t ~ exponential(2). factor(true, 3 * t). evidence(t < 2).", "t > 1", special.expit(1)),
        # The product is 0 wherever the count is, which outweighs any density.
        ("n ~ poisson(1). x ~ normal(0, 1). evidence(n * x ~= 0).", "n ~= 0", 1),
        ("y ~ uniform(1, 2). x ~ normal(0, 1). evidence(x * y ~= 0).", "y > 1.5", math.log2(4 / 3)),
        ("x ~ normal(0, 1). y ~ uniform(1, 2). evidence(x * y ~= 0).", "y > 1.5", math.log2(4 / 3)),
        ("x ~ normal(1, 1). evidence(x * x ~= 2).", "x > 0", special.expit(8**0.5)),
    ],
)
def test_posteriors_in_closed_form(text, goal, truth):
    answer = hplp.parse(text).query(goal, eps=1e-7, risk=0)
    assert answer.status == "converged"
    assert answer.lower - 1e-12 <= truth <= answer.upper + 1e-12


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("t ~ exponential(2). factor(true, 2 * t).", "improper"),
        ("t ~ normal(0, 1). factor(true, t * t).", "improper"),
        ("t ~ beta(2, 2). factor(true, -2 * log(t)).", "improper"),
        ("t ~ exponential(1). x(_) ~ normal(0, t). evidence((x(1) ~= 0, x(2) ~= 0)).", "improper"),
        ("t ~ normal(0, 1). evidence(exp(t) ~= -1).", "probability 0"),
        ("t ~ normal(0, 1). evidence(t * t ~= 0).", "cannot be solved"),
        ("t ~ normal(0, 1). u ~ normal(0, 1). evidence(t * u ~= 0).", "cannot be solved"),
        (
            "t ~ uniform(1, 2). x(_) ~ uniform(0, t). evidence(x(I) > 3) :- between(1, 9, I).",
            "probability 0",
        ),
        ("t ~ normal(1, 1). t::c(_). evidence(c(I)) :- between(1, 9, I).", "invalid"),
        (
            "t ~ normal(1, 1). x(_) ~ normal(0, t). evidence(x(I) > 1) :- between(1, 9, I).",
            "invalid",
        ),
    ],
)
def test_what_has_no_posterior_says_why(text, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(text).query("t > 0.5", risk=0)


def test_the_planner_sees_a_weight_whose_size_does_not_grow_with_the_data():
    def size(count):
        text = f"""t ~ uniform(1, 3). s ~ uniform(5, 90). life(_) ~ weibull(t, s).
            evidence((life(f(I)) ~= I, life(r(I)) > I)) :- between(1, {count}, I)."""
        return len(postorder(prepare(ground(text), 0, 0, Budget()).sure))

    assert size(60) == size(6)


def mean_under(density, function, lo, hi):
    return (
        integrate.quad(lambda t: density(t) * function(t), lo, hi)[0]
        / integrate.quad(density, lo, hi)[0]
    )


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("x ~ weibull(t, 3).", lambda t: 3 * special.gamma(1 + 1 / t)),
        ("x ~ lognormal(1, t).", lambda t: math.exp(1 + t * t / 2)),
        ("z ~ normal(t, t). x ~ val(V) :- V is z * z - 3.", lambda t: 2 * t * t - 3),
        ("r ~ gamma(t, 2). x ~ poisson(3 * r).", lambda t: 6 * t),
    ],
)
def test_a_predicted_mean_needs_no_integral_over_its_noise(text, function):
    model = hplp.parse(f"t ~ uniform(0.5, 2). y ~ laplace(0, t). evidence(y ~= 1). {text}")
    answer = model.expect("x", eps=1e-5, risk=0)
    truth = mean_under(lambda t: math.exp(-1 / t) / t, function, 0.5, 2)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


def test_a_mean_stays_within_its_range_when_the_likelihood_has_no_bound():
    model = hplp.parse("a ~ uniform(0, 2). b ~ exponential(1). x(_) ~ laplace(a, b).")
    answer = model.expect("a", given=[f"x({index}) ~= 1" for index in range(3)], risk=0)
    assert 0 <= answer.lower <= answer.upper <= 2


@pytest.mark.parametrize("mean", [False, True])
def test_shares_under_an_unknown_beta_prior(mean):
    batches = [(9, 0), (7, 7), (12, 4), (12, 4), (20, 9)]
    model = hplp.parse(
        "a ~ exponential(0.5). b ~ gamma(2, 1). p(_) ~ beta(a, b). n(I, N) ~ binomial(N, p(I))."
    )
    given = [f"n({i}, {n}) ~= {k}" for i, (n, k) in enumerate(batches)]
    points, shares = special.roots_laguerre(80)
    a, b = points[:, None] / 4, points / 4
    weights = np.outer(shares, shares) * b * np.exp(3.5 * a + 3 * b)
    weights *= np.prod([stats.betabinom.pmf(k, n, a, b) for n, k in batches], axis=0)
    value = (a + 4) / (a + b + 12) if mean else stats.beta.sf(0.3, a + 4, b + 8)
    truth = (weights * value).sum() / weights.sum()
    ask = model.expect if mean else model.query
    answer = ask("p(2)" if mean else "p(2) > 0.3", given, eps=4e-3, risk=0)
    assert answer.status == "converged" and answer.lower - 1e-4 <= truth <= answer.upper + 1e-4


def test_a_posterior_whose_mean_and_variance_depend_on_a_choice():
    model = hplp.parse(
        "h ~ uniform_int(0, 2). z ~ gaussian(0.2, 1). x ~ gaussian(z + 1, 0.25)."
        "y(_) ~ gaussian(z / (h + 2) + 0.25, h + 1)."
    )

    def mass(h, start):
        def joint(z):
            own = normal([0.75, 2.8], z / (h + 2) + 0.25, math.sqrt(h + 1)).prod()
            return normal(z, 0.2) * normal(0, z + 1, 0.5) * own

        return integrate.quad(joint, start, 9)[0]

    answer = model.query("z > h", ["x ~= 0", "y(0) ~= 0.75", "y(1) ~= 2.8"], eps=1e-6, risk=0)
    truth = sum(mass(h, h) for h in range(3)) / sum(mass(h, -9) for h in range(3))
    assert answer.status == "converged" and answer.lower - 1e-8 <= truth <= answer.upper + 1e-8
