"""Tails as terms, truncated laws, named parameters and vector laws, against SciPy."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, stats

import hplp
from hplp_solver.distributions import FAMILIES, arrays
from hplp_solver.distributions.tails import tail
from hplp_solver.distributions.terms import Terms
from hplp_solver.distributions.truncated import truncate
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval

LAWS = {
    "normal": ((1, 2), stats.norm(1, 2)),
    "gaussian": ((1, 4), stats.norm(1, 2)),
    "laplace": ((1, 2), stats.laplace(1, 2)),
    "logistic": ((1, 2), stats.logistic(1, 2)),
    "gumbel": ((1, 2), stats.gumbel_r(1, 2)),
    "student_t": ((3, 1, 2), stats.t(3, 1, 2)),
    "exponential": ((0.5,), stats.expon(0, 2)),
    "weibull": ((1.5, 2), stats.weibull_min(1.5, 0, 2)),
    "gamma": ((2.5, 2), stats.gamma(2.5, 0, 2)),
    "inverse_gamma": ((3, 2), stats.invgamma(3, 0, 2)),
    "lognormal": ((0.5, 1), stats.lognorm(1, 0, math.exp(0.5))),
    "triangular": ((-1, 0, 7), stats.triang(1 / 8, -1, 8)),
    "beta": ((2, 3), stats.beta(2, 3)),
    "poisson": ((3,), stats.poisson(3)),
    "binomial": ((10, 0.25), stats.binom(10, 0.25)),
    "geometric": ((0.25,), stats.geom(0.25, -1)),
    "negative_binomial": ((2, 0.5), stats.nbinom(2, 0.5)),
}


def constants(graph, numbers):
    return [None if x is None else graph.const(Fraction(float(x))) for x in numbers]


def holds(found, truth, width=1e-9):
    slack = 1e-12 * (1 + np.abs(truth))
    return np.all((found.lo - slack <= truth) & (truth <= found.hi + slack)) and np.all(
        found.hi - found.lo < width
    )


@pytest.mark.parametrize("name", LAWS)
def test_tails_as_terms(name):
    graph, (parameters, law) = Graph(), LAWS[name]
    for x in -0.5, 0.75, 3:
        node, *given = constants(graph, (x, *parameters))
        for upper, truth in enumerate([law.cdf(x), law.sf(x)]):
            plain = tail(graph, FAMILIES[name], node, given, upper=bool(upper))
            log = tail(graph, FAMILIES[name], node, given, upper=bool(upper), log=True)
            assert holds(enclose(plain), truth)
            assert not truth or holds(enclose(log), math.log(truth))


@pytest.mark.parametrize("log", [False, True])
def test_a_tail_has_slopes_and_derivatives(log):
    graph, law, x = Graph(), stats.gamma(2.5), np.array([0.5, 1.25, 4])
    shape, one = constants(graph, (2.5, 1))
    fixed, free = (
        tail(graph, FAMILIES["gamma"], graph.slot(0), [k, one], upper=True, log=log).operator
        for k in (shape, graph.slot(1))
    )
    assert pickle.loads(pickle.dumps(fixed)) is fixed
    slope = -law.pdf(x) / (law.sf(x) if log else 1)
    assert holds(fixed.slope(Interval.point(x)), slope)
    assert log or list(fixed.curvature(Interval(x, x + 0.5))) == [-1, 0, 1]
    by_x, by_shape, _ = free.derivative(None, x, 2.5, 1.0)
    near = [getattr(stats.gamma(k), "logsf" if log else "sf")(x) for k in (2.4999, 2.5001)]
    assert by_x == pytest.approx(slope) and by_shape == pytest.approx((near[1] - near[0]) / 2e-4)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("levels", [(0.4, 0.9), (0.97, None), (None, 0.3)])
def test_truncated_laws(name, levels):
    graph, (parameters, law) = Graph(), LAWS[name]
    lo, hi = (level and law.ppf(level) for level in levels)
    given, ends = constants(graph, parameters), constants(graph, (lo, hi))
    family, nodes = truncate(graph, FAMILIES[name], given, *ends)
    count, boxes = family.kind == "count", list(map(enclose, nodes))
    before, last = 0 if lo is None else law.cdf(lo - count), 1 if hi is None else law.cdf(hi)
    x = law.ppf([0.01, 0.2, 0.5, 0.8, 0.98, 0.999])
    cdf = np.clip((law.cdf(x) - before) / (last - before), 0, 1)
    assert holds(family.cdf(Interval.point(x), *boxes), cdf)
    assert holds(family.sf(Interval.point(x), *boxes), 1 - cdf)
    inside = (x >= (-np.inf if lo is None else lo)) & (x <= (np.inf if hi is None else hi))
    density = (law.pmf(x) if count else law.pdf(x)) / (last - before) * inside
    assert holds(family.density(Interval.point(x), *boxes), density)

    floats, ops, at = [float(box.lo) for box in boxes], Terms(graph), x[inside][0]
    log = math.log(density[inside][0])
    assert family.log_density(arrays, at, *floats) == pytest.approx(log)
    term = family.log_density(ops, ops.constant(at), *map(ops.wrap, nodes))
    assert holds(enclose(term.node), log)
    draws = family.sample(np.random.default_rng(1), 2000, *floats)
    assert np.abs((draws[:, None] <= x).mean(axis=0) - cdf).max() < 0.05
    assert family.norm(2, *boxes) >= 0.9 * np.sqrt(np.mean(draws**2.0))


def test_a_truncated_family_survives_the_trip_to_a_worker():
    graph = Graph()
    family, _ = truncate(graph, FAMILIES["normal"], constants(graph, (0, 1)), graph.const(1), None)
    assert pickle.loads(pickle.dumps(family)) is family


def test_a_range_far_in_the_tail_is_sampled():
    graph = Graph()
    family, _ = truncate(graph, FAMILIES["normal"], constants(graph, (0, 1)), graph.const(1), None)
    means = np.repeat([-100.0, 0.0], 1000)
    draws = family.sample(np.random.default_rng(2), 2000, means, 1.0, 1.0)
    assert stats.kstest(stats.truncnorm.cdf(draws, 1 - means, np.inf, means), "uniform")[1] > 0.01


def test_a_sparse_dirichlet_keeps_its_smallest_entries():
    model = hplp.parse("p ~ dirichlet([0.02, 0.02, 0.02]). q(T) :- p ~= [_, _, C], C < T.")
    found = model.sample("q(1.0e-40)", n=20_000, seed=1, method="lw").estimate
    assert found == pytest.approx(stats.beta.cdf(1e-40, 0.02, 0.04), abs=0.01)
    assert contains(model.query("q(0.5)", risk=0), stats.beta.cdf(0.5, 0.02, 0.04))


def contains(answer, truth, width=2e-3):
    return answer.lower - 1e-11 <= truth <= answer.upper + 1e-11 < answer.lower + width


@pytest.mark.parametrize(
    "name", ["normal", "gaussian", "lognormal", "gamma", "gumbel", "weibull", "beta", "logistic"]
)
@pytest.mark.parametrize("spread", ["sd = 0.06", "cov = 0.2"])
def test_named_moments(name, spread):
    draws = hplp.parse(f"x ~ {name}({spread}, mean = 0.3).")
    assert contains(draws.expect("x", eps=1e-4), 0.3)
    assert contains(draws.expect("(x - 0.3) ** 2", eps=1e-5), 0.0036, 3e-5)


def _posterior(weight):
    """The share of the weight that lies above 0."""
    below, above = (integrate.quad(weight, *ends)[0] for ends in ((-20, 0), (0, 20)))
    return above / (below + above)


MVN = "v ~ multivariate_normal([1, 2, 0], [[2, 1, 0], [1, 2, -1], [0, -1, 3]])."
BLOG_MVN = "random RealMatrix v ~ MultivarGaussian([1; 2], [2, 1; 1, 2]);"
# fmt: off
PROGRAMS = [
    ("x ~ lognormal(median = 10, error_factor = 3).", "x > 30", 0.05),
    ("x ~ gamma(shape = 2, rate = 4).", "x > 1", stats.gamma.sf(4, 2)),
    ("x ~ truncated(normal(0, 1), 0, inf).", "x > 1", 2 * stats.norm.sf(1)),
    ("x ~ truncated(truncated(normal(0, 1), 0, 5), -inf, 2).", "x > 1",
     stats.truncnorm.sf(1, 0, 2)),
    ("x ~ truncated(poisson(2), 0.5, inf).", "x =:= 1", 2 / math.expm1(2)),
    ("x ~ truncated({0.2: 1, 0.3: 2, 0.5: 3}, 2, 3).", "x =:= 2", 3 / 8),
    ("x ~ truncated(uniform(0, 4), 3, 9).", "x > 3.25", 0.75),
    ("m ~ {0.5: 0, 0.5: 1}. x ~ truncated(normal(m, 1), 0, inf). evidence(x ~= 0.5).", "m =:= 0",
     2 / (2 + 1 / stats.norm.cdf(1))),
    ("u ~ uniform(0, 1). x ~ truncated(exponential(1), u, inf).", "x > 1", 1 - math.exp(-1)),
    ("m ~ normal(0, 2). x ~ truncated(normal(m, 1), 0, inf). evidence(x ~= 0.5).", "m > 0",
     _posterior(lambda m: stats.norm.pdf(m, 0, 2) * stats.truncnorm.pdf(0.5, -m, np.inf, m))),
    ("p ~ dirichlet([1, 2, 3, 4, 5]). r ~ finite([A: 1, B: 2, C: 3, D: 4, E: 5]) :-"
     " p ~= [A, B, C, D, E].", "r ~= 4", 4 / 15),
    ("p ~ dirichlet([1, 1, 1, 1, 1]). r(_) ~ finite([A: 1, B: 2, C: 3, D: 4, E: 5]) :-"
     " p ~= [A, B, C, D, E]. evidence(r(I) ~= K) :- between(1, 6, I), K is 1 + I mod 5.",
     "r(0) ~= 4", 2 / 11),
    (f"{MVN} q :- v ~= [A, B, C], A + B - C > 4.", "q", stats.norm.sf(4, 3, math.sqrt(11))),
    (f"{MVN} q :- v ~= [A, _, _], A > 2. evidence(v ~= [_, 3, _]).", "q",
     stats.norm.sf(2, 1.5, math.sqrt(1.5))),
    ("v ~ dirichlet([1, 2, 3]). q :- v ~= [_, B, _], B > 0.5.", "q", stats.beta.sf(0.5, 2, 4)),
    ("v ~ multinomial(6, [1, 2, 1]). q :- v ~= [_, 3, _].", "q", stats.binom.pmf(3, 6, 0.5)),
    ("v ~ multinomial(4, [1, 0, 1, 0]). q :- v ~= [1, 0, 3, 0].", "q", 0.25),
    ("p ~ dirichlet([1, 1, 1]). v ~ multinomial(6, P) :- p ~= P. evidence(v ~= [3, 2, 1])."
     " q :- p ~= [A, _, _], A > 0.5.", "q", stats.beta.sf(0.5, 4, 5)),
    ("0.5::z. v ~ dirichlet([1, 2, 3]) :- z. v ~ dirichlet([1, 1, 1]) :- \\+ z."
     " evidence(v ~= [0.2, 0.3, 0.5]).", "z", 4.5 / 6.5),
]
BLOG_PROGRAMS = [
    (BLOG_MVN, "v[0] + v[1] > 4", stats.norm.sf(4, 3, math.sqrt(6))),
    (f"{BLOG_MVN} random RealMatrix y ~ MultivarGaussian([1, 1] * v, [3]); obs y = [6];",
     "v[0] > 2", 0.5),
    ("random Boolean z ~ BooleanDistrib(0.5); obs v = [1; 0]; random RealMatrix v ~"
     " MultivarGaussian(if z then [1; 0] else [0; 0], eye(2));", "z", 1 / (1 + math.exp(-0.5))),
    ("random RealMatrix p ~ Dirichlet([1; 2; 3]); random Integer k ~ Discrete(p);", "k == 1",
     1 / 3),
    ("random Boolean z ~ BooleanDistrib(0.5); obs p = [0.2; 0.3; 0.5]; random RealMatrix p ~"
     " if z then Dirichlet([1; 2; 3]) else Dirichlet([1; 1; 1]);", "z", 4.5 / 6.5),
    ("random Integer[] n ~ Multinomial(6, [1; 2; 1]);", "n[1] == 3", stats.binom.pmf(3, 6, 0.5)),
    ("random Real x ~ Truncated(Gaussian(0, 4), 0, inf);", "x > 2", 2 * stats.norm.sf(1)),
    ("random Integer x ~ Truncated(Poisson(2), -inf, 1);", "x == 1", 2 / 3),
    ("random Real x ~ LogNormal(median = 10, error_factor = 3);", "x > 30", 0.05),
]
# fmt: on


@pytest.mark.parametrize(("text", "goal", "truth"), PROGRAMS + BLOG_PROGRAMS)
def test_programs(text, goal, truth):
    model = hplp.parse(text, language="blog" if text.startswith("random") else "pl")
    assert contains(model.query(goal, timeout=20), truth)
    assert model.sample(goal, n=20_000, seed=1).estimate == pytest.approx(truth, abs=0.02)


@pytest.mark.parametrize(
    ("law", "words"),
    [
        ("normal(mean = 1, 2)", "expected name = Value"),
        ("normal(mean = 1, median = 2)", "cannot be given by mean and median"),
        ("lognormal(mean = 1, sd = -2)", "sd of lognormal must be positive"),
        ("lognormal(median = 1, error_factor = 1)", "must be above 1"),
        ("gamma(mean = 1, sd = u)", "invalid parameter"),
        ("truncated(exponential(1), -2, -1)", "positive probability"),
        ("truncated(poisson(1), 0.2, 0.8)", "positive probability"),
        ("truncated(normal(0, 1), inf, 0)", "lower end"),
        ("truncated(normal(0, 1), 0)", "two ends"),
        ("truncated(flip(0.5), 0, 1)", "cannot take flip"),
        ("truncated({0.5: a, 0.5: b}, 0, 1)", "not numbers"),
        ("truncated(dirichlet([1, 1]), 0, 1)", "cannot take dirichlet"),
        ("multivariate_normal([0, 0], [[1, 2], [2, 1]])", "positive definite"),
        ("multivariate_normal([0, 0], [[1, 0.5], [0.2, 1]])", "symmetric"),
    ],
)
def test_mistakes(law, words):
    with pytest.raises(hplp.HplpError, match=words):
        hplp.parse(f"u ~ normal(1, 1). x ~ {law}. q :- x ~= X, X > 1.").query("q")


@pytest.mark.parametrize(
    ("expression", "truth"),
    [
        ("softplus(x) - softplus(-x)", 0),
        ("expm1(x)", math.expm1(0.5)),
        ("log_normal_cdf(x)", -1),
        ("log1p(x * x)", stats.norm.expect(lambda x: math.log1p(x * x))),
    ],
)
def test_means_of_unbounded_functions_are_finite(expression, truth):
    assert contains(hplp.parse("x ~ normal(0, 1).").expect(expression, eps=5e-4), truth)


@pytest.mark.parametrize(
    ("goal", "truth"),
    [
        ("gamma(u - 1) < 0", 1),
        ("gamma(u - 2) > 0", 1),
        ("gamma(-0.5) < -3.544, gamma(-0.5) > -3.545", 1),
        ("lgamma(-0.5) > 1.265, lgamma(-0.5) < 1.266", 1),
        ("asin(2 * u) < 9", 0.5),
        ("acos(2 * u) < 9", 0.5),
        ("atanh(2 * u) < 99", 0.5),
        ("acosh(8 * u - 4) < 9", 3 / 8),
        ("atan2(sqrt(u - 0.5), 0) < 9", 0.5),
        ("log1p(-2 * u) < 9", 0.5),
        ("normal_quantile(2 * u) < 99", 0.5),
        ("log(2 * u - 1, 2) < 0", 0.5),
    ],
)
def test_functions_have_values_on_their_domains_alone(goal, truth):
    model = hplp.parse("u ~ uniform(0, 1).")
    assert contains(model.query(goal, timeout=10), truth)
    assert model.sample(goal, n=4000, seed=1).estimate == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("name", ["normal", "gamma", "poisson", "beta"])
def test_truncated_enclosures_hold_over_boxes(name):
    graph, rng, (parameters, _) = Graph(), np.random.default_rng(3), LAWS[name]
    count, ends = name == "poisson", (1, 4) if name != "beta" else (0.25, 0.5)
    family, _ = truncate(
        graph, FAMILIES[name], constants(graph, parameters), *constants(graph, ends)
    )
    at = [rng.uniform(0, 1.3 * ends[1], 300), *(p * rng.lognormal(0, 1, 300) for p in parameters)]
    at[0] = np.round(at[0]) if count else at[0]
    reach = rng.choice([0, 0.01, 1, np.inf], (len(at), 2, 300))
    x, *boxes = (
        Interval(x - below, x + above) for x, (below, above) in zip(at, reach, strict=True)
    )
    law = {"gamma": lambda a, b: stats.gamma(a, 0, b), "normal": stats.norm}.get(name)
    law = (law or getattr(stats, name))(*at[1:])
    mass = law.cdf(ends[1]) - law.cdf(ends[0] - count)
    cdf = np.clip((law.cdf(at[0]) - law.cdf(ends[0] - count)) / np.maximum(mass, 1e-6), 0, 1)
    density = (law.pmf if count else law.pdf)(at[0]) * (at[0] >= ends[0]) * (at[0] <= ends[1])
    for method, truth in ((family.cdf, cdf), (family.density, density / np.maximum(mass, 1e-6))):
        found = method(x, *boxes, *map(Interval.point, ends))
        assert np.all(((found.lo - 1e-7 <= truth) & (truth <= found.hi + 1e-7))[mass > 1e-6])


def test_every_entry_of_a_vector_that_is_drawn_whole_can_be_observed():
    model = hplp.parse("0.5::f. w ~ dirichlet([1, 0.25]) :- f. w ~ dirichlet([2, 0.25]) :- \\+ f.")
    found = model.sample("f", given=["w ~= [0.4, 0.6]"], n=20_000, seed=1, method="lw")
    assert found.estimate == pytest.approx(2 / 3, abs=0.02)


def test_an_isotropic_normal_is_bounded_entry_by_entry():
    text = "random RealMatrix v ~ IsotropicMultivarGaussian([1; 2], 2.0); query v[0] + v[1] > 5.0;"
    [answer] = hplp.parse(text, "blog").query_all()
    assert answer.lower <= 0.158655253931457 <= answer.upper < 0.1587
