"""Ranges of ground expressions, and the checks on parameters."""

from fractions import Fraction

import pytest
from numerics_oracles import mp

from hplp_solver.distributions import FAMILIES
from hplp_solver.distributions.terms import Terms, check_parameters, invalid
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import INF, Interval


@pytest.fixture
def graph():
    return Graph()


def variable(graph, name, *parameters):
    nodes = [graph.const(p) if isinstance(p, int | Fraction) else p for p in parameters]
    return graph.variable("x", FAMILIES[name], nodes)


def ends(node, known=None):
    found = enclose(node, known)
    return found.lo, found.hi


def test_ranges_follow_supports(graph):
    count, z = variable(graph, "poisson", 3), variable(graph, "normal", 0, 1)
    coin = variable(graph, "flip", Fraction(1, 2))
    assert ends(graph.scale(Fraction(1, 3), count)) == (0, INF)
    assert ends(graph.multiply(z, z)) == (0, INF)
    assert ends(variable(graph, "binomial", count, Fraction(1, 2)), {count: Interval(2, 9)}) == (
        0,
        9,
    )
    assert ends(graph.add(variable(graph, "uniform", 1, 3), graph.const(2))) == (3, 5)
    assert ends(graph.cases([(coin, graph.const(4))], graph.null)) == (4, 4)
    assert ends(graph.select(count, {graph.const(0): graph.const(7)}, graph.const(-1))) == (-1, 7)
    assert ends(graph.slot(0)) == (-INF, INF)


def test_a_constant_expression_is_a_few_ulps_wide(graph):
    lo, hi = ends(graph.apply(op.SQRT, graph.const(2)))
    assert lo < mp.sqrt(2) < hi < lo + 1e-15


def test_a_deep_chain_needs_no_recursion(graph):
    total = step = variable(graph, "uniform", 0, 1)
    for _ in range(3000):
        total = graph.apply(op.ABS, graph.add(total, step))
    assert ends(total) == (0, 3001)


def test_xlogy_of_a_random_factor_is_zero_at_zero(graph):
    ops, count = Terms(graph), variable(graph, "poisson", 3)
    term = ops.xlogy(ops.wrap(count), 0)
    for value, expected in (0, graph.const(0)), (2, graph.null):
        assert graph.substitute([term.node], {count: graph.const(value)}) == [expected]


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("normal", [0, -1], r"normal\(0, -1\), the standard deviation must be positive"),
        ("normal", [0], "normal takes 2 parameters, but got 1"),
        ("normal", ["warm", 1], "mean of normal must be a number, but got warm"),
        ("exponential", [0], "rate must be positive"),
        ("flip", [Fraction(3, 2)], r"flip\(1.5\), the probability must be between 0 and 1"),
        ("flip", [True], "must be a number, but got true"),
        ("uniform", [2, 2], "lower end must be below"),
        ("triangular", [0, 5, 1], "mode must lie between"),
        ("binomial", [Fraction(5, 2), 0], "number of trials must be a whole number"),
        ("geometric", [0], "above 0"),
        ("categorical", [Fraction(1, 2), Fraction(1, 4)], "sum to 1, not 0.75"),
        ("categorical", [2, -1], "must not be negative"),
        ("uniform_int", [3, 2], "lower end"),
    ],
)
def test_bad_constant_parameters_are_named(graph, name, values, message):
    with pytest.raises(ModelError, match=message):
        check_parameters(graph, FAMILIES[name], [graph.const(value) for value in values])


def test_random_parameters_give_conditions_unless_their_range_settles_it(graph):
    z, bias = variable(graph, "normal", 0, 1), variable(graph, "beta", 1, 1)
    count, zero = variable(graph, "poisson", 3), graph.const(0)
    assert invalid(graph, FAMILIES["binomial"], [graph.add(count, count), bias]) == []
    check_parameters(graph, FAMILIES["normal"], [zero, z])
    [(condition, text)] = invalid(graph, FAMILIES["normal"], [zero, z])
    assert condition is graph.less(z, zero, strict=False)
    assert text == "the standard deviation must be positive"
    [(_, text)] = invalid(graph, FAMILIES["binomial"], [bias, bias])
    assert "whole number" in text
    with pytest.raises(ModelError, match="standard deviation"):
        root = graph.apply(op.SQRT, graph.const(2))
        check_parameters(graph, FAMILIES["normal"], [zero, graph.scale(-1, root)])
