"""Numbers at the ends of the doubles, and ranges without an end, with their right values."""

import math

import numpy as np
import pytest
from campaign_commands import allowing
from scipy import special, stats

import hplp
from hplp_solver.distributions import BETA, FAMILIES, GAMMA, arrays
from hplp_solver.distributions.norms import growth
from hplp_solver.integration.tails import log_tail
from hplp_solver.ir.graph import Graph
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.taylor import Taylor


def test_a_quantile_whose_spread_would_overflow():
    [answer] = hplp.parse("x ~ uniform(-1.7e308, 1.7e308).").quantile("x", 0.75, timeout=None)
    assert answer.status == "converged" and answer.lower <= 8.5e307 <= answer.upper


@pytest.mark.parametrize(
    ("text", "value", "truth"),
    [
        (
            "x ~ exponential(1e200). y ~ exponential(1e200). z ~ exponential(1e-280).",
            "x * y * z",
            1e-120,
        ),
        ("x ~ gamma(2, 1e200).", "sqrt(x)", 1e100 * math.gamma(2.5)),
        ("x ~ lognormal(-5e11, 1e6).", "x", 1.0),
    ],
)
def test_means_whose_parts_leave_the_doubles(text, value, truth):
    answer = hplp.parse(text).expect(value, rel_eps=1e-3, timeout=None)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


def test_a_norm_that_underflows_on_the_way():
    graph = Graph()
    x, y, z = (
        graph.variable(name, GAMMA, [graph.const(1), graph.const(10**power)])
        for name, power in zip("xyz", (0, 0, 280), strict=True)
    )
    tiny = graph.multiply(*(graph.divide(v, graph.const(10**200)) for v in (x, y)))
    assert growth(graph.multiply(tiny, z), 1, {}).size >= 1e-120


def test_a_far_tail_of_a_logistic():
    answer = hplp.parse("x ~ truncated(logistic(0, 1), -2000, -1000).").query("x > -1001")
    assert answer.lower <= -math.expm1(-1) <= answer.upper < answer.lower + 1e-9


@pytest.mark.parametrize(
    ("law", "oracle"),
    [
        ("gamma(k, 0.1)", lambda k: stats.gamma(k, 0, 0.1)),
        ("inverse_gamma(k, 1)", stats.invgamma),
        ("beta(k, 4)", lambda k: stats.beta(k, 4)),
        ("beta(2, k)", lambda k: stats.beta(2, k)),
    ],
)
def test_a_shape_whose_prior_has_a_heavy_tail(law, oracle):
    data = np.linspace(0.2, 0.6, 41).round(2)
    given = [f"t({i}) {'>' if i % 4 == 0 else '~='} {x}" for i, x in enumerate(data)]
    model = hplp.parse(f"k ~ lognormal(1, 1). t(_) ~ {law}.")
    logs = (np.arange(-600, 600) + 0.5) / 200
    laws = oracle(3.5 * np.exp(logs)[:, None])
    terms = np.where(np.arange(41) % 4 == 0, laws.logsf(data), laws.logpdf(data))
    truth = special.softmax(terms.sum(axis=1) - (logs + math.log(3.5) - 1) ** 2 / 2)[600:].sum()
    with allowing(400_000):
        answer = model.query("k > 3.5", given, eps=3e-3, risk=0, timeout=None)
    assert answer.status == "converged" and answer.lower - 1e-4 <= truth <= answer.upper + 1e-4


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(("family", "oracle"), [(GAMMA, stats.gamma), (BETA, stats.beta)])
@np.errstate(all="ignore")
def test_the_models_of_tails_hold_for_any_shapes(family, oracle, upper):
    rng, count = np.random.default_rng(3), 2 + (family is BETA)
    lo = 10 ** rng.uniform(-2, [[-0.31], [1.5], [1.5]], (3, 600))[:count]
    hi = lo * (1 + 10 ** rng.uniform(-5, 0, lo.shape))
    args = [Taylor.axis(i, lo[i], hi[i]) for i in range(count)]
    model = log_tail(family, upper, *args, *[Taylor.flat(1.0, 1.0)] * (3 - count))
    assert np.mean(model.radius < (model.hi - model.lo) / 8) > 0.4
    for _ in range(12):
        places = np.clip(rng.uniform(-1.5, 1.5, lo.shape), -1, 1)
        x, *shapes = (lo + hi + places * (hi - lo)) / 2
        truth = (oracle.logsf if upper else oracle.logcdf)(x, *shapes)
        line = model.centre + sum(slope * places[i] for i, slope in model.slopes.items())
        assert not np.any(np.abs(truth - line) > model.radius + 1e-12 * (1 + np.abs(truth)))


@pytest.mark.parametrize(("test", "mean"), [("k(I) ~= 0", np.e - 1), ("k(I) >= 1", 1 / (np.e - 1))])
def test_a_count_that_stops_an_endless_loop_bounds_its_mean(test, mean):
    rules = f"n(I, 0) :- {test}. n(I, N) :- \\+ {test}, J is I + 1, n(J, M), N is M + 1."
    model = hplp.parse(f"k(_) ~ poisson(1). {rules} v ~ val(N) :- n(0, N).")
    answer = model.expect("v", eps=0.5, timeout=None)
    assert answer.lower <= mean <= answer.upper < mean + 1


@pytest.mark.parametrize("family", [f for f in FAMILIES.values() if f.sharpens], ids=str)
def test_no_shape_fits_two_unequal_values(family):
    rng = np.random.default_rng(0)
    x, y = values = rng.uniform(0.01, 0.99, (2, 5000))
    shape, other = 10 ** rng.uniform(-2, 2, (2, 5000))
    logs = family.log_density(arrays, values, shape, other)
    most = np.log(shape * family.steepness(Interval.point(values)).hi)
    assert np.all((logs - most).sum(axis=0) <= shape * np.log(4 * x * y / (x + y) ** 2) + 1e-9)


def test_a_shape_and_a_scale_that_both_have_heavy_tails():
    data = np.random.default_rng(0).gamma(2.5, 10, 30).round(1)
    model = hplp.parse("k ~ lognormal(1, 1). s ~ lognormal(2, 1). t(_) ~ gamma(k, s).")
    steps = (np.arange(-150, 150) + 0.5) / 50
    k, s = np.exp(1 + steps)[:, None], np.exp(2 + steps)
    logs = sum(stats.gamma.logpdf(x, k, 0, s) for x in data) - (steps**2 + steps[:, None] ** 2) / 2
    with allowing(3_000_000):
        given = [f"t({i}) ~= {x}" for i, x in enumerate(data)]
        answer = model.query("log(k) > 1", given, eps=1e-2, risk=0, timeout=None)
    truth = special.softmax(logs)[150:].sum()
    assert answer.status == "converged" and answer.lower - 1e-3 <= truth <= answer.upper + 1e-3
