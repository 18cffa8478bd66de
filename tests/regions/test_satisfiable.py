import itertools
import random
import subprocess
import sys
from fractions import Fraction

import pytest
from world_oracle import grid, random_condition, value

from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph
from hplp_solver.regions import negligible, satisfiable
from hplp_solver.regions.smt import decide


@pytest.fixture
def g():
    return Graph()


def var(g, name, family, *parameters):
    nodes = [p if hasattr(p, "args") else g.const(Fraction(p)) for p in parameters]
    return g.variable(name, FAMILIES[family], nodes)


def between(g, low, x, high):
    return g.conjoin([g.less(g.const(Fraction(low)), x), g.less(x, g.const(Fraction(high)))])


@pytest.mark.parametrize("seed", range(80))
def test_agrees_with_a_search_of_all_worlds(g, seed):
    x, y = var(g, "x", "uniform", 0, 2), var(g, "y", "uniform", 1, 3)
    k, a = var(g, "k", "categorical", "1/2", 0, "1/2"), var(g, "a", "flip", "1/2")
    formula = random_condition(g, random.Random(seed), [x, y, k], [a])
    worlds = itertools.product(grid(0, 2), grid(1, 3), [0, 2], [False, True])
    holding = [w for w in worlds if value(formula, dict(zip((x, y, k, a), w, strict=True)))]
    assert satisfiable(g, formula, Budget()) is bool(holding)
    assert decide(g, formula, Budget(), 10**7) is bool(holding)
    if any(u % 1 and v % 1 and (u - v) % 1 for u, v, *_ in holding):
        assert not negligible(g, formula, Budget())


def test_supports_follow_random_parameters(g):
    top = var(g, "top", "uniform", 1, 2)
    x = var(g, "x", "uniform", 0, top)
    assert satisfiable(g, g.less(top, x), Budget()) is False
    assert satisfiable(g, between(g, "1.999", x, 3), Budget()) is True


def test_counts_are_whole(g):
    n, m = var(g, "n", "poisson", 3), var(g, "m", "poisson", 3)
    assert satisfiable(g, between(g, 2, n, 3), Budget()) is False
    assert satisfiable(g, between(g, 2, g.add(n, m), 3), Budget()) is False
    assert satisfiable(g, between(g, 1000, n, 1002), Budget()) is True


def test_what_is_approximated_never_proves_a_world(g):
    x = var(g, "x", "normal", 0, 1)
    assert satisfiable(g, g.less(g.apply(operators.EXP, x), g.const(0)), Budget()) is False
    assert satisfiable(g, g.less(g.const(9), g.apply(operators.ATAN, x)), Budget()) is False
    assert satisfiable(g, g.less(g.apply(operators.LGAMMA, x), g.const(-5)), Budget()) is None
    assert satisfiable(g, g.pending("p", g.true, g.false, lambda: g.false), Budget()) is None
    assert satisfiable(g, g.less(g.multiply(x, x), g.const(0)), Budget()) is False


def test_ties_of_continuous_variables_are_negligible(g):
    x, y, z = (var(g, name, "normal", 0, 1) for name in "xyz")
    circle = [g.less(x, y), g.less(y, z), g.less(z, x)]
    for formula in (
        g.conjoin(circle),
        g.negate(g.disjoin(circle)),
        g.conjoin([g.less(x, y, False), g.less(y, x, False)]),
        g.equal(x, g.slot(0)),
        g.equal(g.apply(operators.MAX, x, y), g.const(1)),
    ):
        assert negligible(g, formula, Budget())


def test_other_ties_are_not_negligible(g):
    x, n = var(g, "x", "normal", 0, 1), var(g, "n", "poisson", 3)
    for formula in (
        g.equal(n, g.const(70)),
        g.equal(g.slot(0), g.slot(1)),
        g.equal(g.subtract(g.add(x, n), x), g.const(70)),
        g.conjoin([g.equal(x, g.apply(operators.ABS, x)), between(g, 5, x, "5.001")]),
        g.equal(x, g.pending("p", g.true, g.null, lambda: x)),
    ):
        assert not negligible(g, formula, Budget())


def test_easy_questions_do_not_load_z3():
    script = """
import sys
from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.ir.graph import Graph
from hplp_solver.regions import satisfiable
g = Graph()
xs = [g.variable(i, FAMILIES["exponential"], [g.const(1)]) for i in range(300)]
narrow = [g.conjoin([g.less(g.const(60), x), g.less(x, g.const(61))]) for x in xs]
assert satisfiable(g, g.conjoin(narrow), Budget()) is True
assert satisfiable(g, g.conjoin([*narrow, g.less(xs[7], g.const(5))]), Budget()) is False
assert satisfiable(g, g.less(xs[0], xs[1]), Budget()) is True
assert "z3" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
