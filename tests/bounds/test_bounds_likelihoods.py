"""Posteriors of two parameters whose likelihood is unbounded, or looks so on wide cells."""

import numpy as np
import pytest
from scipy import integrate, stats

import hplp

LIVES = [55, 87, 120, 143, 201, 66, 98]
LENGTHS = [4.2, 5.5, 6.1, 4.9, 5.8]
SHARES = [0.3, 0.5, 0.45, 0.7, 0.2]
SHAPE, CENTRE = ("gamma(2, 1)", stats.gamma(2)), ("normal(4, 3)", stats.norm(4, 3))
SPREAD = "exponential(1)", stats.expon()
SCALE = "lognormal(4.5, 1)", stats.lognorm(1, scale=np.exp(4.5))

# The priors of a and b, the law of the data as text and in SciPy, the data, and a limit on a.
CASES = {
    "weibull": (SHAPE, SCALE, "weibull(a, b)", lambda a, b: stats.weibull_min(a, 0, b), LIVES, 2),
    "gamma": (SHAPE, SCALE, "gamma(a, b)", lambda a, b: stats.gamma(a, 0, b), LIVES, 2),
    "inverse gamma": (
        SHAPE,
        SCALE,
        "inverse_gamma(a, b)",
        lambda a, b: stats.invgamma(a, 0, b),
        LIVES,
        2,
    ),
    "beta": (SHAPE, SHAPE, "beta(a, b)", stats.beta, SHARES, 2),
    "rate": (SHAPE, SHAPE, "exponential(a)", lambda a, _: stats.expon(0, 1 / a), [0], 2),
    "lognormal": (
        CENTRE,
        SPREAD,
        "lognormal(a, b)",
        lambda a, b: stats.lognorm(b, 0, np.exp(a)),
        LIVES,
        4.5,
    ),
    "laplace": (CENTRE, SPREAD, "laplace(a, b)", stats.laplace, LENGTHS, 5),
    "logistic": (CENTRE, SPREAD, "logistic(a, b)", stats.logistic, LENGTHS, 5),
    "gumbel": (CENTRE, SPREAD, "gumbel(a, b)", stats.gumbel_r, LENGTHS, 5),
    "student": (CENTRE, SPREAD, "student_t(4, a, b)", lambda a, b: stats.t(4, a, b), LENGTHS, 5),
}


@np.errstate(all="ignore")
def posterior(first, second, law, data, limit):
    """By the midpoint rule over the priors' quantiles."""
    steps, under = (np.arange(600) + 0.5) / 600, first.cdf(limit)

    def mass(start, share):
        a, b = first.ppf(start + share * steps)[:, None], second.ppf(steps)
        return share * np.nansum(np.exp(sum(law(a, b).logpdf(x) for x in data)))

    above = mass(under, 1 - under)
    return above / (above + mass(0, under))


@pytest.mark.parametrize("name", CASES)
def test_the_bounds_close_on_the_posterior(name):
    (a, first), (b, second), text, law, data, limit = CASES[name]
    model = hplp.parse(f"a ~ {a}. b ~ {b}. x(_) ~ {text}.")
    given = [f"x({index}) ~= {x}" for index, x in enumerate(data)]
    answer = model.query(f"a > {limit}", given=given, eps=3e-3, timeout=30)
    assert answer.upper - answer.lower <= 6e-3
    assert answer.lower - 3e-4 <= posterior(first, second, law, data, limit) <= answer.upper + 3e-4


def test_a_likelihood_with_no_finite_mean_says_so():
    model = hplp.parse("a ~ normal(0, 1). b ~ exponential(1). x(_) ~ laplace(a, b).")
    answer = model.query("a > 1", given=[f"x({index}) ~= 1" for index in range(3)], timeout=5)
    assert (answer.lower, answer.upper) == (0, 1)
    assert "no upper bound was found" in answer.note


@pytest.mark.parametrize(("count", "stagger"), [(400, 0), (40, 2)])
def test_censored_weibull_lifetimes(count, stagger):
    lives = (100 * np.random.default_rng(5).weibull(2, count)).round(2)
    ends = 120 + stagger * np.arange(count)
    model = hplp.parse("k ~ gamma(2, 1). s ~ uniform(60, 160). life(_) ~ weibull(k, s).")
    given = [
        f"life({index}) ~= {life}" if life < end else f"life({index}) > {end}"
        for index, (life, end) in enumerate(zip(lives, ends, strict=True))
    ]
    k, s = np.linspace(0.505, 4.495, 400)[:, None], np.linspace(60.25, 159.75, 200)
    logs = np.log(k) - k
    for life, end in zip(lives, ends, strict=True):
        logs = logs - (min(life, end) / s) ** k + (life < end) * (np.log(k) + k * np.log(life / s))
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    for answer, truth in [
        (model.query("k > 2", given=given, eps=5e-3), (weights * (k > 2)).sum()),
        (model.expect("k", given=given, eps=3e-2), (weights * k).sum()),
    ]:
        assert answer.status == "converged"
        assert answer.lower - 2e-4 <= truth <= answer.upper + 2e-4


def test_weibull_lifetimes_of_a_known_shape():
    model = hplp.parse("s ~ uniform(0, 300). life(_) ~ weibull(2.5, s).")
    given = [f"life({index}) ~= {life}" for index, life in enumerate(LIVES)]
    answer = model.query("s > 120", given=given, eps=1e-6)

    def mass(lo, hi):
        def likelihood(s):
            return np.prod(100 * stats.weibull_min.pdf(LIVES, 2.5, 0, s))

        return integrate.quad(likelihood, lo, hi, epsabs=0)[0]

    assert answer.upper - answer.lower <= 2e-6
    assert answer.lower <= mass(120, 300) / mass(1, 300) <= answer.upper


@pytest.mark.parametrize("waits", [False, True])
def test_rates_under_a_shared_scale(waits):
    """Each unit has one failure after a known time, or a count of failures in it."""
    units = [(94.3, 5), (15.7, 1), (62.9, 5), (5.2, 0)]
    model = hplp.parse(
        "b ~ uniform(0.01, 2). rate(_) ~ gamma(1.5, b). wait(I) ~ exponential(rate(I))."
        "count(I, T) ~ poisson(rate(I) * T)."
    )
    given = [
        f"wait({index}) ~= {time}" if waits else f"count({index}, {time}) ~= {count}"
        for index, (time, count) in enumerate(units)
    ]
    answer = model.query("rate(0) > 0.04", given=given, eps=1e-6)

    def mass(least):
        def unit(b, time, count, least):
            def joint(rate):
                return rate ** (0.5 + (waits or count)) * np.exp(-rate * (time + 1 / b)) / b**1.5

            return integrate.quad(joint, least, 10, epsabs=0, points=[0.1, 1])[0]

        def whole(b):
            return np.prod([unit(b, *own, least * (own is units[0])) for own in units])

        return integrate.quad(whole, 0.01, 2, epsabs=0)[0]

    assert answer.status == "converged"
    assert answer.lower - 1e-8 <= mass(0.04) / mass(0) <= answer.upper + 1e-8
