"""Planes and ranges against plain evaluation, on random functions, laws, boxes and rotations."""

import random
from fractions import Fraction
from unittest import mock

import mpmath
import numpy as np
import pytest
from scipy import special, stats

from hplp_solver.distributions import FAMILIES
from hplp_solver.envelopes.cautious import CautiousTape
from hplp_solver.envelopes.coordinates import Axes
from hplp_solver.envelopes.polyhedra import Polyhedron
from hplp_solver.envelopes.relaxation import PlaneRelaxation
from hplp_solver.envelopes.transport import Transport
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.tape import Tape
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.tilted import Tilted

LAWS = [
    ("gaussian", (0, 2), stats.norm(0, 2**0.5)),
    ("uniform", (-1, 3), stats.uniform(-1, 4)),
    ("gumbel", (0, 1), stats.gumbel_r()),
    ("exponential", (2,), stats.expon(scale=0.5)),
    ("weibull", (Fraction(1, 2), 1), stats.weibull_min(0.5)),
    ("gamma", (3, 1), stats.gamma(3)),
    ("triangular", (0, 1, 4), stats.triang(0.25, 0, 4)),
    ("student_t", (3, 0, 1), stats.t(3)),
    ("beta", (Fraction(1, 2), 2), stats.beta(0.5, 2)),
    ("laplace", (0, 1), stats.laplace()),
]
UNARY = [op.EXP, op.LOG, op.SIN, op.ABS, op.SOFTPLUS, op.SIGMOID, op.ATAN, op.FLOOR, op.LGAMMA]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(scope="module")
def forms():
    return Forms(Graph())


def random_nodes(rng, forms, inputs):
    graph, pool = forms.graph, list(inputs)
    for _ in range(rng.randint(2, 9)):
        a, b, c = rng.choices(pool, k=3)
        power = rng.choice([2, 3, -1, -2, Fraction(1, 2), Fraction(-3, 2)])
        node = rng.choice([
            graph.linear([(Fraction(rng.randint(-9, 9), 7), a), (1, b)], rng.randint(-2, 2)),
            graph.multiply(a, b),
            graph.apply(rng.choice(UNARY), a),
            graph.apply(op.POW, a, graph.const(power)),
            graph.apply(rng.choice([op.MIN, op.MAX]), a, b),
            graph.cases([(graph.less(a, graph.const(1)), b)], c),
        ])  # fmt: skip
        pool += [node] * bool(node.args)
    return pool[-3:]


def check_planes(forms, seed):
    rng, draws, graph = random.Random(seed), np.random.default_rng(seed), forms.graph
    laws = {
        graph.variable(i, FAMILIES[name], map(graph.const, parameters)): law
        for i, (name, parameters, law) in enumerate(rng.choices(LAWS, k=3))
    }
    roots = random_nodes(rng, forms, laws)
    axes = Axes(forms, [*laws, *roots])
    tape = CautiousTape(roots, axes.variables)
    rotation = np.linalg.qr(draws.normal(size=(3, 3)))[0] if seed % 2 else np.eye(3)
    centre, half = draws.uniform(-2, 2, (3, 30)), 10 ** draws.uniform(-3, 0.3, (3, 30))
    box, anchor = Interval(centre - half, centre + half), centre + half * draws.uniform(-1, 1)
    relaxed = PlaneRelaxation(Tape(roots, axes.variables), axes, rotation, box, anchor)
    seeds = np.hstack([np.eye(3), -np.eye(3), draws.normal(size=(3, 1))])
    slopes, heights, _ = relaxed.planes(seeds)
    for _ in range(6):
        points = centre + half * np.clip(draws.uniform(-1.5, 1.5, centre.shape), -1, 1)
        chances = stats.norm.cdf(rotation @ points)
        x = np.array([laws[v].ppf(p) for v, p in zip(axes.variables, chances, strict=True)])
        assert axes.values(rotation @ points) == pytest.approx(x, rel=1e-6, abs=1e-8)
        rows = tape.forward(x)
        valid, values = np.isfinite(rows).all(axis=0), tape.roots.take(rows)
        noise = 1e-9 * (1 + np.abs(values))
        assert ((values + noise >= relaxed.ranges.lo) & (values - noise <= relaxed.ranges.hi))[
            :, valid
        ].all()
        above = (slopes * points).sum(axis=1) + heights + np.abs(seeds.T) @ noise
        assert (above >= seeds.T @ values)[:, valid].all()
    return np.isfinite(heights).mean()


def test_planes_lie_above_random_functions(forms):
    assert np.mean([check_planes(forms, seed) for seed in range(60)]) > 0.8


@pytest.mark.parametrize("slope", [0, 0.3, -4, 25, 40, -1e3, 1e6])
@pytest.mark.parametrize(("lo", "hi"), [(-8, 8), (0.5, 0.5001), (-7, -6), (20, 90)])
def test_tilted_masses_and_draws(slope, lo, hi):
    with mpmath.workdps(60):
        ends = sorted(
            abs(mpmath.mpf(end) - slope) if not lo < slope < hi else mpmath.mpf(end) - slope
            for end in (lo, hi)
        )
        mass = mpmath.ncdf(-ends[0]) - mpmath.ncdf(-ends[1])
        truth = mpmath.log(mass) + mpmath.mpf(slope) ** 2 / 2
    tilted = Tilted(*(np.array([[float(x)]]) for x in (slope, lo, hi)))
    found = tilted.enclosed()
    assert found.lo[0] <= truth <= found.hi[0] < truth + 0.003
    [points], log_ratio = tilted.draw(np.random.default_rng(0), np.zeros(4000, int))
    weights = np.exp(slope * points - log_ratio - found.hi[0])
    assert lo <= points.min() and points.max() <= hi
    assert weights.max() < 1 + 1e-6 and weights.mean() > 0.99


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_polyhedron_bounds_its_weights_and_is_unbiased(count):
    """Equal correlations of 1/2 give an orthant the probability 1 / (count + 1)."""
    slopes = np.hstack([np.ones((count, 1)), np.eye(count)])
    polyhedron = Polyhedron(slopes, np.zeros(count), 8.0)
    points, log_ratio = polyhedron.draw(np.random.default_rng(0), 20_000)
    assert (slopes @ points > -1e-9).all() and (-log_ratio <= polyhedron.log_mass.hi).all()
    assert np.exp(-log_ratio).mean() == pytest.approx(1 / (count + 1), rel=0.01)
    assert 1 <= np.exp(polyhedron.log_mass.hi) * (count + 1) < 1.5


def test_a_steep_tail_gets_a_finer_table():
    parameters = [Interval.exact(1) / 2, Interval.exact(1)]
    transport = Transport(FAMILIES["inverse_gamma"], parameters, Interval(0.0, np.inf))
    points = np.random.default_rng(0).uniform(2, 5, 20_000)
    truth = special.erfinv(special.ndtr(-points)) ** -2  # Levy's law.
    for _ in range(3):
        assert np.allclose(transport.values(points), truth, rtol=1e-7, atol=0)
    with mock.patch.object(transport, "_quantiles", side_effect=AssertionError):
        assert np.allclose(transport.values(points), truth, rtol=1e-7, atol=0)
