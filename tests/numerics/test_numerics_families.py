"""One table of cases drives every family's enclosures, sampler and formulas."""

import os
import pickle
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from numerics_oracles import law, mp

from hplp_solver.distributions import FAMILIES, arrays
from hplp_solver.distributions.terms import Terms
from hplp_solver.errors import LimitError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import INF, Interval, outward

pytestmark = pytest.mark.filterwarnings("error")

BOXES = 1500 if os.environ.get("HPLP_SOAK") else 12
CASES = {
    "normal": [(0, 1), (-3.1, 0.2)],
    "gaussian": [(2, 5)],
    "laplace": [(1, 0.7)],
    "logistic": [(-1, 2)],
    "student_t": [(1, 0, 1), (7.5, 2, 3), (5000, 0, 1)],
    "gumbel": [(3, 1.5)],
    "exponential": [(0.3,)],
    "weibull": [(0.6, 2), (1, 1), (3.5, 100)],
    "gamma": [(0.5, 2), (1, 1), (7.3, 0.1), (900, 3)],
    "inverse_gamma": [(0.7, 1), (9, 4)],
    "lognormal": [(0.5, 0.8)],
    "uniform": [(-1, 2.5)],
    "triangular": [(0, 1, 4), (1, 1, 2), (-2, 3, 3)],
    "beta": [(2, 3), (0.5, 0.5), (1, 1), (0.8, 4), (3, 0.9), (300, 70.5)],
    "flip": [(0.3,), (0.001,), (1,)],
    "categorical": [(0.25, 0, 0.125, 0.625), (1 / 64,) * 64, (1,)],
    "poisson": [(0,), (0.2,), (6,), (500,)],
    "binomial": [(0, 0.5), (10, 0.3), (7, 0), (7, 1), (2000, 0.99)],
    "geometric": [(0.2,), (1,)],
    "negative_binomial": [(0.5, 0.1), (12, 0.6), (3, 1)],
    "uniform_int": [(-2, 5), (3, 3)],
}
each_case = pytest.mark.parametrize(
    ("family", "parameters"),
    [(FAMILIES[name], tuple(map(float, p))) for name, cases in CASES.items() for p in cases],
    ids=lambda value: str(value)[:30],
)


def points(parameters):
    return [Interval.point(p) for p in parameters]


def landmarks(family, parameters, masses):
    x = [family.quantile(np.array(masses), upper, *parameters) for upper in (False, True)]
    return np.unique(np.concatenate(x))


def on_an_edge(family, x, parameters):
    """A density's value at an end of its support is a matter of convention."""
    return family.kind == "continuous" and x in family.support(*parameters)


def test_the_table_covers_every_family():
    assert set(CASES) == set(FAMILIES)
    assert all(pickle.loads(pickle.dumps(family)) is family for family in FAMILIES.values())


@each_case
def test_enclosures_at_points_are_true_and_tight(family, parameters):
    xs = np.append(landmarks(family, parameters, [1e-100, 1e-9, 0.02, 0.5]), [-INF, -1, 0, INF])
    for index, method in enumerate([family.cdf, family.sf, family.density]):
        together = method(Interval.point(xs), *points(parameters))
        for i, x in enumerate(xs):
            if index == 2 and on_an_edge(family, x, parameters):
                continue
            truth = law(family.name, x, parameters)[index]
            for found in together[i], method(Interval.point(x), *points(parameters)):
                assert found.lo <= truth <= found.hi, (method, x)
                assert found.hi - found.lo <= 1e-9 * truth + (1e-239 if truth else 0), (method, x)


@pytest.mark.parametrize(
    ("name", "parameters", "x"),
    [
        ("normal", (0, 1), 1000),
        ("normal", (0, 1), -50),
        ("laplace", (0, 1), 5000),
        ("logistic", (0, 1), -5000),
        ("student_t", (400, 0, 1), 500),
        ("gumbel", (0, 1), 2000),
        ("gumbel", (0, 1), -9),
        ("exponential", (2,), 1e4),
        ("weibull", (5, 1), 1e-100),
        ("gamma", (2.5, 1), 3000),
        ("gamma", (400, 1), 5),
        ("gamma", (1e7, 1), 1.2e7),
        ("inverse_gamma", (3, 1), 1e-4),
        ("lognormal", (0, 1), 1e30),
        ("beta", (500, 3.5), 0.01),
        ("beta", (2, 9e4), 0.02),
        ("poisson", (3,), 1000),
        ("poisson", (5000,), 10),
        ("binomial", (5000, 0.5), 4900),
        ("binomial", (1e6, 0.001), 0),
        ("geometric", (0.5,), 5000),
        ("negative_binomial", (2.5, 0.5), 5000),
    ],
)
def test_log_tails_stay_tight_below_the_smallest_double(name, parameters, x):
    family, tails = FAMILIES[name], law(name, x, parameters)[:2]
    assert min(tails) < mp.mpf("1e-320")
    for method, pair in (family.log_cdf, tails), (family.log_sf, tails[::-1]):
        found = method(Interval.point(x), *points(parameters))
        assert found.lo <= log_tail(*pair) <= found.hi
        assert found.hi - found.lo < 1e-9 * (1 + abs(found.lo))


def log_tail(mass, rest):
    return mp.log(mass) if mass < rest else mp.log1p(-rest)


def widened(rng, centres):
    """Intervals around the centres: points, narrow, wide or endless on each side."""
    reach = rng.choice([0, 0, 0, 1e-15, 1e-3, 0.3, 2, INF], (2, BOXES))
    reach = reach * (np.abs(centres) + 0.1) * rng.uniform(0.5, 1, (2, BOXES))
    return Interval(centres - reach[0], centres + reach[1])


@each_case
def test_enclosures_over_boxes_contain_the_truth(family, parameters):
    rng = np.random.default_rng(7)
    marks = np.append(landmarks(family, parameters, [1e-30, 1e-3, 0.1, 0.3, 0.5]), [-1, 0, 1])
    xs = rng.choice(marks, BOXES)
    x, boxes = widened(rng, xs), [widened(rng, np.full(BOXES, p)) for p in parameters]
    methods = family.cdf, family.sf, family.density, family.log_cdf, family.log_sf
    results = [method(x, *boxes) for method in methods]
    for i, at in enumerate(xs):
        lower, upper, density = law(family.name, at, parameters)
        truths = lower, upper, density, log_tail(lower, upper), log_tail(upper, lower)
        for method, found, truth in zip(methods, results, truths, strict=True):
            if method == family.density and on_an_edge(family, at, parameters):
                continue
            alone = [method(x[i], *(box[i] for box in boxes))] if i % 12 == 0 else []
            for result in found[i], *alone:
                assert result.lo <= truth <= result.hi, (method, at, x[i], [b[i] for b in boxes])


@each_case
def test_density_ranges_and_trends_match_a_grid(family, parameters):
    marks = landmarks(family, parameters, [1e-3, 0.2, 0.45])
    edges = np.concatenate([[marks[0] - 2], marks, [marks[-1] + 2]])
    grid = np.linspace(edges[:-1], edges[1:], 1001)
    grid = grid if family.kind == "continuous" else np.floor(grid)
    values = family.density(Interval.point(grid), *points(parameters))
    cells = Interval(edges[:-1], edges[1:])
    found, trend = (f(cells, *points(parameters)) for f in (family.density, family.trend))
    assert np.all((found.lo <= values.hi) & (values.lo <= found.hi))
    assert np.allclose(found.lo, values.lo.min(axis=0))
    assert np.allclose(found.hi[1:-1], values.hi.max(axis=0)[1:-1], rtol=1e-3)
    assert np.all((values.hi[1:] >= values.lo[:-1])[:, trend > 0])
    assert np.all((values.lo[1:] <= values.hi[:-1])[:, trend < 0])


@pytest.mark.parametrize(
    "name", ["normal", "gaussian", "laplace", "logistic", "gumbel", "student_t", "gamma", "weibull"]
)
@pytest.mark.parametrize("x", [-0.5, 0.5])
def test_density_is_tight_over_a_wide_scale(name, x):
    family = FAMILIES[name]
    others = points(CASES[name][0][:-1])
    found = family.density(Interval.point(x), *others, Interval(0.0, INF))
    grid = family.density(Interval.point(x), *others, Interval.point(np.geomspace(0.01, 99, 9999)))
    assert grid.lo.max() <= found.hi <= grid.hi.max() * 1.0001


@each_case
@pytest.mark.parametrize("varying", [False, True])
def test_samples_follow_the_distribution(family, parameters, varying):
    size = 40_000
    given = [np.full(size, p) for p in parameters] if varying else parameters
    draws = family.sample(np.random.default_rng(8), size, *given)
    assert draws.shape == (size,)
    for x in landmarks(family, parameters, [0.001, 0.1, 0.3, 0.5]):
        p = float(law(family.name, x, parameters)[0])
        assert abs(np.mean(draws <= x) - p) <= 4.5 * np.sqrt(p * (1 - p) / size)
    for order in 1, 2:
        moment = np.mean(np.abs(draws.astype(float)) ** order) ** (1 / order)
        assert moment <= family.norm(order, *points(parameters)) * 1.3
    norms = [family.norm(order, *points(parameters)) for order in (1, 2, 64, 1024)]
    assert norms[0] == INF or norms[0] <= 3 * np.mean(np.abs(draws.astype(float))) + 3
    assert all(a <= b * 1.5 for a, b in pairwise(norms))


@each_case
def test_one_formula_serves_arrays_and_terms(family, parameters):
    ops = Terms(Graph())
    for x in landmarks(family, parameters, [0.1, 0.4]):
        truth = mp.log(law(family.name, x, parameters)[2])
        assert family.log_density(arrays, np.array([x]), *parameters) == pytest.approx(float(truth))
        term = family.log_density(ops, *(ops.constant(Fraction(v)) for v in (x, *parameters)))
        found = enclose(term.node)
        assert found.lo <= truth + 1e-60 and truth - 1e-60 <= found.hi
        assert found.hi - found.lo < 1e-8


@each_case
def test_densities_add_up_to_the_distribution(family, parameters):
    a, b = (family.quantile(np.array([0.05]), up, *parameters)[0] for up in (False, True))
    if family.kind == "continuous":
        edges = np.linspace(a, b, 100_001)
        x, width = (edges[1:] + edges[:-1]) / 2, (b - a) / 100_000
    else:
        x, width = np.arange(a + 1, b + 1), 1
    total = np.sum(np.exp(family.log_density(arrays, x, *parameters)) * np.ones_like(x)) * width
    lower, upper = family.cdf(Interval.point([a, b]), *points(parameters)).lo
    assert total == pytest.approx(upper - lower, abs=1e-5)


@each_case
def test_noise_gives_the_same_distribution(family, parameters):
    noise = family.noise(arrays, *parameters)
    assert (noise is None) == (family.kind != "continuous" or family.name in ("beta", "triangular"))
    if noise:
        masses = np.array([0.01, 0.4, 0.9])
        x = noise.shape(noise.family.quantile(masses, False, *noise.parameters))
        assert x == pytest.approx(family.quantile(masses, False, *parameters))


@pytest.mark.parametrize("family", FAMILIES.values(), ids=str)
def test_extreme_parameters_give_consistent_enclosures(family):
    sizes = [0, 1e-300, 1e-12, 1, 1e13, 1e300]
    rows = np.array(list(product([-1e300, -1, *sizes], *[sizes] * len(family.parameters)))).T
    valid = np.all([rows[1 + i] % 1 == 0 for i in family.whole] + [rows[0] < INF], axis=0)
    with np.errstate(over="ignore"):
        requirements = family.requirements(arrays, *rows[1:])
    for value, strict, _ in requirements:
        valid &= value > 0 if strict else value >= 0
    x, *parameters = points(rows[:, valid])
    lower, upper = family.cdf(x, *parameters), family.sf(x, *parameters)
    assert np.all(((lower + upper).lo <= 1) & ((lower + upper).hi >= 1))
    for found, log in (lower, family.log_cdf), (upper, family.log_sf):
        both = found.meet(outward.exp(log(x, *parameters)))
        assert np.all(both.lo <= both.hi)
    density = family.density(x, *parameters)
    assert np.all(density.lo <= density.hi)
    assert family.norm(3, *parameters) >= 0


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("poisson", (1e20,)),
        ("binomial", (1e20, 0.5)),
        ("negative_binomial", (5, 1e-30)),
        ("uniform_int", (-1e20, 0)),
    ],
)
def test_counts_too_large_to_sample_are_refused(name, parameters):
    with pytest.raises(LimitError, match=name):
        FAMILIES[name].sample(np.random.default_rng(0), 10, *parameters)


def test_a_normal_is_accurate_enough_for_conditioning_in_its_tail():
    normal, standard = FAMILIES["normal"], points((0, 1))
    half = normal.sf(Interval.point(0), *standard)
    ratio = normal.sf(Interval.exact(Fraction("12.1")), *standard)
    ratio /= normal.sf(Interval.point(12), *standard)
    assert half.hi - half.lo < 1e-14
    assert ratio.hi - ratio.lo < 1e-12


@each_case
def test_what_keeps_a_likelihood_in_check_holds(family, parameters):
    for at in landmarks(family, parameters, [1e-3, 0.2, 0.45]):
        x, density = Interval.point(at), law(family.name, at, parameters)[2]
        if (steepness := family.steepness(x)) is not None:
            assert density <= float(steepness.hi) * parameters[0]
        if (summit := family.summit(x)) is not None:
            *shapes, location, scale = points(parameters)
            scales = scale * Interval.point(np.geomspace(0.1, 10, 41))
            logs = family.log_density_range(x, *shapes, location, scales)
            assert np.all((logs[:-2] + logs[2:]).lo <= (logs[1:-1] * 2).hi)
            assert density <= family.density(x, *shapes, summit, scale).hi


@each_case
@pytest.mark.parametrize("order", [Fraction(1, 4), Fraction(3, 2)])
def test_inverse_moments_match_the_quantiles(family, parameters, order):
    if (log := family.log_inverse_moment(order, *points(parameters))) is None:
        return
    tails = (np.arange(200_000) + 0.5) / 200_000
    with np.errstate(all="ignore"):
        mean = np.mean(family.quantile(tails, False, *parameters) ** -float(order))
    assert log.hi - 0.3 <= np.log(mean) <= log.hi + 1e-4
