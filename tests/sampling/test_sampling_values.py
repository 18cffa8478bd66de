"""Laziness, ties, undefined values, symbols and matrices."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy import stats

from hplp_solver.distributions import arrays, vector
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import NULL, CredalSet


def one_of(g, name, *values):
    index = g.var(name, "categorical", *[Fraction(1, len(values))] * len(values))
    return g.pick(index, [g.node(value) for value in values])


def test_exact_ties_stay_tied(g):
    a, b = one_of(g, "a", 0.1, 1000000.1), one_of(g, "b", 0.2, -1000000)
    total = g.add(a, b)
    g.expect(0.25, g.eq(total, 0.3))
    g.expect(0.25, g.eq(total, 0.1))
    g.expect(0.5, g.lt(total, 0.3))
    assert list(g.ask(total).distribution) == [-999999.9, 0.1, 0.3, 1000000.3]
    cents = g.apply(operators.FLOOR, g.scale(100, one_of(g, "c", 0.29, 0.57)))
    assert list(g.ask(cents).distribution) == [29, 57]
    assert g.ask(g.apply(operators.MOD, one_of(g, "d", 0.3, 0.7), g.node(0.1))).mean == 0


def test_numbers_symbols_and_null_in_one_value(g):
    answer = g.ask(one_of(g, "v", 2, 4.5, "yes", NULL))
    assert list(answer.distribution) == [2, 4.5, "yes", NULL]
    assert (answer.mean, answer.defined) == pytest.approx((3.25, 0.5), abs=0.05)
    assert list(answer.as_dict()["distribution"]) == ["2", "4.5", "yes", "null"]


def test_a_chain_far_deeper_than_the_recursion_limit(g):
    total = g.const(0)
    for i in range(3000):
        total = g.add(total, g.var(f"step({i})", "normal", 1, 1))
    g.expect(3000, total, n=200)


def test_a_branching_recursion_meets_its_branches_again(g):
    def walk(time, place):
        if place in (0, 12):
            return g.const(place == 12)
        return g.pending((time, place), g.true, g.false, partial(step, time, place))

    def step(time, place):
        up = g.var(f"up({time})", "flip", 0.5)
        ways = [(up, place + 1), (g.negate(up), place - 1)]
        return g.disjoin(g.conjoin([way, walk(time + 1, to)]) for way, to in ways)

    g.expect(1 / 3, walk(0, 4), n=3000)


@pytest.mark.parametrize("observed", [False, True])
def test_circles_are_an_error_only_where_a_world_follows_them(g, observed):
    coin, end = g.var("coin", "flip", 0.5), g.var("end", "flip", 0.3)

    def side(own, exits):
        return g.lookup(
            (own, exits),
            coin,
            lambda c: end if exits and c.value == own else side(not own, exits),
            True,
        )

    g.expect(1 if observed else 0.3, side(True, True), [side(False, True)] * observed)
    with pytest.raises(ModelError, match="depends on itself"):
        g.ask(coin if observed else side(True, False), [side(True, False)] * observed)


@pytest.mark.parametrize("method", ["lw", "mh"])
def test_parameters_need_be_valid_only_where_they_are_used(g, method):
    spread = g.var("spread", "normal", 1, 1)
    x, valid = g.var("x", "normal", 0, spread), g.lt(0, spread)
    g.expect(stats.norm.cdf(1) / 2, g.conjoin([valid, g.lt(0, x)]), method=method)
    g.expect(0.5, g.lt(0, x), [valid], method=method)
    with pytest.raises(ModelError, match=r"m:7:1: for x ~ normal, .* must be positive"):
        g.ask(x, method=method)


def test_credal_variables_are_refused(g):
    with pytest.raises(UnsupportedError, match="credal"):
        g.ask(g.lt(g.credal("x", CredalSet(g.const(0))), 1))


COVARIANCE = [[2, 0.6], [0.6, 1]]
LAWS = [
    (
        "multivariate_normal",
        [[[1], [2]], COVARIANCE],
        stats.multivariate_normal([1, 2], COVARIANCE),
    ),
    ("isotropic_normal", [[[1, 2]], 3], stats.multivariate_normal([1, 2], 3)),
    ("dirichlet", [[[2], [3], [4]]], stats.dirichlet([2, 3, 4])),
    ("multinomial", [6, [[1], [3], [4]]], stats.multinomial(6, [1 / 8, 3 / 8, 1 / 2])),
    ("inverse_wishart", [COVARIANCE, 12], stats.invwishart(12, COVARIANCE)),
    ("gem", [3, 2], stats.dirichlet([1, 3])),
]


@pytest.mark.parametrize(("name", "parameters", "oracle"), LAWS)
def test_vector_families_match_scipy(g, name, parameters, oracle):
    draws = oracle.rvs(20_000, random_state=1)
    answer = g.ask(g.var("v", name, *parameters))
    assert np.ravel(answer.mean) == pytest.approx(draws.mean(axis=0).ravel(), abs=0.05)
    assert np.ravel(answer.sd) == pytest.approx(draws.std(axis=0).ravel(), rel=0.1)
    given = [np.array([p], float) if isinstance(p, list) else float(p) for p in parameters]
    x = draws[:1].reshape(1, len(draws[0]), -1).astype(float)
    expected = (oracle.logpmf if name == "multinomial" else oracle.logpdf)(draws[0])
    assert vector.VECTOR_FAMILIES[name].log_density(arrays, x, *given)[0] == pytest.approx(expected)


def test_tiny_concentrations_still_give_shares(g):
    answer = g.ask(g.var("v", "dirichlet", [[0.001], [0.003]]))
    assert np.ravel(answer.mean) == pytest.approx([0.25, 0.75], abs=0.02)


@pytest.mark.parametrize("method", ["lw", "mh"])
def test_observed_vectors(g, method):
    shares = g.var("shares", "dirichlet", [[1], [1], [1]])
    given = [g.eq(g.var("counts", "multinomial", 5, shares), [[4], [1], [0]])]
    g.expect(5 / 8, vector.entry(g, shares, 0), given, method=method)
    centre = g.var("centre", "uniform_vector", [[-9, 9], [-9, 9]])
    given = [g.eq(g.var("seen", "multivariate_normal", centre, COVARIANCE), [[1], [2]])]
    g.expect(2, vector.entry(g, centre, 1), given, method=method, n=50_000)


@pytest.mark.parametrize("method", ["lw", "mh"])
def test_vectors_whose_length_is_random(g, method):
    length = g.var("length", "uniform_int", 1, 3)
    shares = g.lookup("s", length, lambda k: g.var("shares", "dirichlet", [[1]] * k.value))
    index = g.var("index", "discrete", shares)
    g.expect(2.4, length, [g.eq(index, 1)], method=method)
    g.expect(math.fsum(1 / k for k in (1, 2, 3)) / 3, g.eq(index, 0), method=method)
