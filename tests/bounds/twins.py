"""Builds a model twice at once: as ground nodes, and as a direct NumPy simulation."""

import contextlib
import operator
from fractions import Fraction
from itertools import islice

import numpy as np

from hplp_solver import refinement as bounds
from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions import FAMILIES
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Problem, Row, Tolerance
from hplp_solver.refinement import solve
from hplp_solver.refinement.options import SolverOptions

DRAWS = {
    "normal": lambda r, n, m, s: m + s * r.standard_normal(n),
    "gaussian": lambda r, n, m, v: m + np.sqrt(v) * r.standard_normal(n),
    "uniform": lambda r, n, a, b: a + (b - a) * r.random(n),
    "triangular": lambda r, n, a, m, b: r.triangular(a, m, b, n),
    "beta": lambda r, n, a, b: r.beta(a, b, n),
    "exponential": lambda r, n, rate: r.standard_exponential(n) / rate,
    "gamma": lambda r, n, k, s: r.gamma(k, s, n),
    "weibull": lambda r, n, k, s: s * r.weibull(k, n),
    "lognormal": lambda r, n, m, s: r.lognormal(m, s, n),
    "laplace": lambda r, n, m, s: r.laplace(m, s, n),
    "gumbel": lambda r, n, m, s: r.gumbel(m, s, n),
    "logistic": lambda r, n, m, s: r.logistic(m, s, n),
    "student_t": lambda r, n, df, m, s: m + s * r.standard_t(df, n),
    "flip": lambda r, n, p: r.random(n) < p,
    "poisson": lambda r, n, mean: r.poisson(mean, n) * 1.0,
    "binomial": lambda r, n, k, p: r.binomial(np.asarray(k, int), p, n) * 1.0,
    "geometric": lambda r, n, p: r.geometric(p, n) - 1.0,
    "categorical": lambda r, n, *w: (
        sum(u >= c for u in [r.random(n)] for c in np.cumsum(np.broadcast_arrays(*w), 0)[:-1]) * 1.0
    ),
}
FUNCTIONS = {
    "abs": (op.ABS, np.abs),
    "min": (op.MIN, np.minimum),
    "max": (op.MAX, np.maximum),
    "sqrt": (op.SQRT, np.sqrt),
    "exp": (op.EXP, np.exp),
    "log": (op.LOG, lambda x: np.log(np.where(x > 0, x, np.nan))),
    "sin": (op.SIN, np.sin),
    "cos": (op.COS, np.cos),
    "floor": (op.FLOOR, np.floor),
    "**": (op.POW, lambda x, k: np.where((x == 0) & (k < 0), np.nan, np.float_power(x, k))),
    "/": (op.DIV, lambda a, b: a / np.where(b == 0, np.nan, b)),
}


def _binary(build, simulate, sign, swap=False):
    def method(self, other):
        a, b = (self, self.world.lift(other))[:: -1 if swap else 1]
        graph = self.world.graph
        return Twin(
            self.world,
            build(graph, a.node, b.node),
            simulate(a.draws, b.draws),
            f"({a} {sign} {b})",
        )

    return method


class Twin:
    def __init__(self, world, node, draws, text):
        self.world, self.node, self.draws, self.text = world, node, draws, text[:300]

    def __repr__(self):
        return self.text

    __add__ = __radd__ = _binary(Graph.add, operator.add, "+")
    __mul__ = __rmul__ = _binary(Graph.multiply, operator.mul, "*")
    __sub__ = _binary(Graph.subtract, operator.sub, "-")
    __rsub__ = _binary(Graph.subtract, operator.sub, "-", swap=True)
    __lt__ = _binary(Graph.less, operator.lt, "<")
    __gt__ = _binary(Graph.less, operator.lt, "<", swap=True)
    __le__ = _binary(lambda g, a, b: g.less(a, b, False), operator.le, "<=")
    __ge__ = _binary(lambda g, a, b: g.less(a, b, False), operator.le, "<=", swap=True)
    __and__ = _binary(lambda g, *args: g.conjoin(args), operator.and_, "&")
    __or__ = _binary(lambda g, *args: g.disjoin(args), operator.or_, "|")
    equals = _binary(Graph.equal, operator.eq, "==")

    def __invert__(self):
        return Twin(self.world, self.world.graph.negate(self.node), ~self.draws, f"~{self}")

    def __truediv__(self, other):
        return self.world.apply("/", self, other)

    def __pow__(self, other):
        return self.world.apply("**", self, other)


class World:
    def __init__(self, size=1, seed=0):
        self.graph, self.rng, self.size, self.names = Graph(), np.random.default_rng(seed), size, []

    def lift(self, x):
        if isinstance(x, Twin):
            return x
        return Twin(self, self.graph.const(Fraction(str(x))), np.float64(x), str(x))

    def draw(self, family, *parameters):
        args, name = [self.lift(x) for x in parameters], f"x{len(self.names)}"
        self.names.append(f"{name} ~ {family}{tuple(args)}")
        node = self.graph.variable(name, FAMILIES[family], [arg.node for arg in args])
        return Twin(
            self, node, DRAWS[family](self.rng, self.size, *(arg.draws for arg in args)), name
        )

    def apply(self, name, *args):
        args = [self.lift(x) for x in args]
        with np.errstate(all="ignore"):
            draws = FUNCTIONS[name][1](*(arg.draws for arg in args))
        return Twin(
            self,
            self.graph.apply(FUNCTIONS[name][0], *(arg.node for arg in args)),
            draws,
            f"{name}{tuple(args)}",
        )

    def when(self, condition, then, otherwise):
        a, b = self.lift(then), self.lift(otherwise)
        node = self.graph.cases([(condition.node, a.node)], b.node)
        return Twin(
            self,
            node,
            np.where(condition.draws, a.draws, b.draws),
            f"({a} if {condition} else {b})",
        )

    def problem(self, query, given=()):
        return Problem(
            self.graph, (Row("query", query.node),), tuple(Row("given", g.node) for g in given)
        )

    def rounds(self, query, given=(), eps=0.0, most=None, **options):
        """The bounds after each of the first few rounds."""
        problem, tolerance, budget = self.problem(query, given), Tolerance(eps), Budget()
        if query.node.boolean:
            steps = solve.probabilities(problem, tolerance, SolverOptions(budget, **options))
        else:
            steps = bounds.expect(problem, tolerance, budget)
        seen = []
        with contextlib.suppress(Stopped):
            seen.extend(row for [row] in islice(steps, most))
        return seen
