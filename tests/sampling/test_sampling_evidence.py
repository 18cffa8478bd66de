"""Observations of densities, against closed forms."""

import math
from fractions import Fraction

import pytest

from hplp_solver.errors import EvidenceError, UnsupportedError
from hplp_solver.ir import operators

WEIGHING = pytest.mark.parametrize("method", ["lw", "smc", "mh"])


def phi(x, mean=0, sd=1):
    return math.exp(-(((x - mean) / sd) ** 2) / 2) / sd / math.sqrt(2 * math.pi)


def tail(x):
    return math.erfc(x / math.sqrt(2)) / 2


def odds(a, b):
    return a / (a + b)


@WEIGHING
def test_a_point_mass_outweighs_a_density(g, method):
    rare, other = g.var("rare", "flip", 0.01), g.var("other", "flip", 0.5)
    gpa = g.either(rare, g.either(other, 4, 10), g.var("gpa", "uniform", 0, 10))
    assert g.ask(g.conjoin([rare, other]), [g.eq(gpa, 4)], method=method).estimate == 1


@WEIGHING
def test_densities_are_counted_over_all_the_evidence(g, method):
    coin = g.var("coin", "flip", 0.5)
    x, y = (g.var(name, "normal", 0, 1) for name in "xy")
    given = [g.eq(g.either(coin, x, 1), 1), g.eq(g.either(coin, 2, y), 2)]
    g.expect(odds(phi(1), phi(2)), coin, given, method=method)


def test_linear_functions_carry_their_jacobian(g):
    coin, x = g.var("coin", "flip", 0.5), g.var("x", "normal", 0, 1)
    reading = g.either(coin, g.linear([(3, x)], 1), x)
    g.expect(odds(phi(1 / 3) / 3, phi(2)), coin, [g.eq(reading, 2)])


def test_a_random_gain_and_a_transform_carry_theirs(g):
    coin, x = g.var("coin", "flip", 0.5), g.var("x", "normal", 0, 1)
    g.expect(odds(phi(1) / 2, phi(2)), coin, [g.eq(g.multiply(g.either(coin, 2, 1), x), 2)])
    reading = g.either(coin, g.apply(operators.EXP, x), x)
    g.expect(odds(phi(math.log(2)) / 2, phi(2)), coin, [g.eq(reading, 2)])


def test_a_censored_reading_is_a_point_mass_at_its_limit(g):
    coin = g.var("coin", "flip", 0.5)
    reading = g.apply(operators.MIN, g.var("x", "normal", g.either(coin, 1, 0), 1), g.const(1))
    g.expect(odds(0.5, tail(1)), coin, [g.eq(reading, 1)])
    g.expect(odds(phi(-1), phi(0)), coin, [g.eq(reading, 0)])


@WEIGHING
def test_a_sum_is_solved_for_one_term(g, method):
    x = g.var("x", "normal", 0, 1)
    g.expect(1, x, [g.eq(g.add(x, g.var("y", "normal", x, 1)), 2.5)], method=method)


def test_a_walk_observed_at_every_step(g):
    drift, position, given = g.var("drift", "normal", 0, 1), g.const(0), []
    for t in range(1, 5):
        position = g.add(position, g.var(f"step({t})", "normal", drift, 1))
        given.append(g.eq(position, t))
    g.expect(4 / 5, drift, given[::-1])


def test_two_variables_observed_equal(g):
    x, y = g.var("x", "normal", 0, 1), g.var("y", "normal", 2, 1)
    g.expect(1, x, [g.eq(x, y)])


@WEIGHING
def test_an_observed_variable_that_other_evidence_needs(g, method):
    coin = g.var("coin", "flip", 0.5)
    x, y, z = (g.var(name, "normal", 0, 1) for name in "xyz")
    given = [g.lt(y, x), g.eq(g.either(coin, g.scale(2, x), z), 2)]
    g.expect(odds(phi(1) / 2 * tail(-1), phi(2) / 2), coin, given, method=method)


def test_observations_that_select_each_others_parents(g):
    coin, x = g.var("coin", "flip", 0.5), g.var("x", "normal", 0, 1)
    y = g.var("y", "normal", x, 1)
    given = [g.eq(g.either(coin, x, y), 1), g.eq(g.either(coin, y, x), 2)]
    g.expect(odds(phi(1), phi(2)), coin, given)


def test_a_variable_observed_twice_counts_once(g):
    a, b = g.var("a", "flip", 0.5), g.var("b", "flip", 0.5)
    x, y = (g.var(name, "normal", 0, 1) for name in "xy")
    first, second = g.either(a, x, y), g.either(b, x, y)
    assert g.ask(g.eq(a, b), [g.eq(first, 1), g.eq(second, 1)]).estimate == 1
    assert g.ask(g.eq(a, b), [g.eq(first, 1), g.eq(second, 2)]).estimate == 0


@WEIGHING
def test_alternatives_add_their_densities(g, method):
    x, y = (g.var(name, "normal", 0, 1) for name in "xy")
    given = [g.disjoin([g.eq(x, 1), g.eq(y, 2)])]
    g.expect(odds(phi(1), phi(2)), g.eq(x, 1), given, method=method)


def test_alternatives_that_are_ground_on_demand(g):
    x, y = (g.var(name, "normal", 0, 1) for name in "xy")
    hidden = [
        g.pending(i, g.true, g.false, lambda e=e: e) for i, e in enumerate([g.eq(x, 1), g.eq(y, 2)])
    ]
    g.expect(odds(phi(1), phi(2)), g.eq(x, 1), [g.disjoin(hidden)])


def test_rare_discrete_evidence_is_weighed_not_waited_for(g):
    cause = g.var("cause", "flip", 0.5)
    a, b = g.var("a", "flip", 3e-9), g.var("b", "flip", 1e-9)
    g.expect(0.75, cause, [g.disjoin([g.conjoin([cause, a]), g.conjoin([g.negate(cause), b])])])
    count = g.var("count", "poisson", g.either(cause, 1, 1.01))
    g.expect(odds(math.exp(0.01), 1.01**30), cause, [g.eq(g.linear([(2, count)], 1), 61)])


def test_weights_far_below_the_smallest_float(g):
    mean = g.var("mean", "normal", 0, 0.05)
    given = [g.eq(g.var(f"x({i})", "normal", mean, 1), (-1) ** i * 3) for i in range(400)]
    assert g.expect(0, mean, given, n=2000).sd == pytest.approx(800**-0.5, rel=0.1)


@pytest.mark.parametrize("method", ["lw", "rejection", "smc", "mh"])
def test_factors(g, method):
    coin = g.var("coin", "flip", 0.5)
    g.expect(odds(math.e, 1), coin, factors=[g.either(coin, 1, 0)], method=method)


def test_an_observed_value_keeps_its_ties(g):
    x, y = (g.var(name, "normal", 0, 1) for name in "xy")
    assert g.ask(g.lt(g.scale(3, x), 0.9), [g.eq(x, 0.3)]).estimate == 0
    total = g.add(x, y)
    assert g.ask(g.lt(total, 0.001), [g.eq(total, Fraction(1, 1000))]).estimate == 0


def test_what_cannot_be_solved_is_refused(g):
    x = g.var("x", "normal", 0, 1)
    with pytest.raises(UnsupportedError, match="cannot solve"):
        g.ask(x, [g.eq(g.apply(operators.SIN, x), 0.5)])


@pytest.mark.parametrize("method", ["lw", "rejection", "smc", "mh"])
def test_evidence_that_no_sample_meets(g, method):
    x = g.var("x", "uniform", 0, 1)
    with pytest.raises(EvidenceError, match="hplp query"):
        g.ask(x, [g.lt(2, x)], method=method)
