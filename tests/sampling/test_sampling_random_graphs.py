"""Every method against exact enumeration, on random ground models of every kind of node."""

import itertools
import math
import random
from fractions import Fraction

import pytest

from hplp_solver.distributions import CATEGORICAL, FLIP, NORMAL
from hplp_solver.ir import operators
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling import sample

TENTHS = [Fraction(k, 10) for k in range(4)]


class RandomModel:
    """Builds each node together with a plain function from a world to the node's value.

    A world gives every coin and die a value. A reading is continuous in some worlds; its function
    returns a constant, or the name and mean of the normal variable that it is there.
    """

    def __init__(self, seed):
        self.rng, self.graph = random.Random(seed), Graph()
        self.laws, self.tokens = [], itertools.count()
        self.truths = [self.coin() for _ in range(2)]
        self.numbers = [self.die(), self.die()]
        for _ in range(14):
            self.truths.append(self.truth())
            self.numbers.append(self.number())

    def coin(self):
        g, index, p = self.graph, len(self.laws), Fraction(self.rng.randint(2, 8), 10)
        self.laws.append(lambda w: {True: p, False: 1 - p})
        return g.variable(f"coin({index})", FLIP, [g.const(p)]), lambda w: w[index]

    def dependent_coin(self):
        g, index, (c, f) = self.graph, len(self.laws), self.rng.choice(self.truths)
        p, q = Fraction(1, 5), Fraction(7, 10)
        self.laws.append(lambda w: {True: p if f(w) else q, False: 1 - (p if f(w) else q)})
        bias = g.cases([(c, g.const(p))], g.const(q))
        return g.variable(f"coin({index})", FLIP, [bias]), lambda w: w[index]

    def die(self):
        g, index, weights = self.graph, len(self.laws), [Fraction(k, 10) for k in (2, 3, 5)]
        self.laws.append(lambda w: dict(enumerate(weights)))
        var = g.variable(f"die({index})", CATEGORICAL, map(g.const, weights))
        faces = self.rng.sample(TENTHS, 3)
        return g.pick(var, [g.const(x) for x in faces]), lambda w: faces[w[index]]

    def truth(self):
        g, rng = self.graph, self.rng
        (a, f), (b, h) = rng.sample(self.truths, 2)
        (x, u), (y, v) = rng.sample(self.numbers, 2)
        k, strict = rng.choice(TENTHS), rng.random() < 0.5
        match rng.randrange(9):
            case 0:
                return g.conjoin([a, b]), lambda w: f(w) and h(w)
            case 1:
                return g.disjoin([a, b]), lambda w: f(w) or h(w)
            case 2:
                return g.negate(a), lambda w: not f(w)
            case 3:
                return g.less(x, y, strict), lambda w: u(w) < v(w) if strict else u(w) <= v(w)
            case 4:
                return g.equal(x, y), lambda w: u(w) == v(w)
            case 5:
                return g.equal(x, g.const(k)), lambda w: u(w) == k
            case 6 if len(self.laws) < 7:
                return self.dependent_coin()
            case 7:
                loop = [g.disjoin([a, g.hole(1)]), g.disjoin([b, g.hole(0)]), g.hole(2)]
                return g.fixpoint(loop)[0], lambda w: f(w) or h(w)
        return self.choice(self.truths, boolean=True)

    def number(self):
        g = self.graph
        (x, u), (y, v) = self.rng.sample(self.numbers, 2)
        match self.rng.randrange(5):
            case 0:
                return g.add(x, y), lambda w: u(w) + v(w)
            case 1:
                return g.linear([(3, x), (-1, y)], TENTHS[1]), lambda w: 3 * u(w) - v(w) + TENTHS[1]
            case 2:
                return g.apply(operators.MAX, x, y), lambda w: max(u(w), v(w))
        return self.choice(self.numbers)

    def choice(self, pool, boolean=False):
        g, rng, token = self.graph, self.rng, next(self.tokens)
        (a, f), (b, h) = rng.sample(pool, 2)
        (c, test), (key, u), k = rng.choice(self.truths), rng.choice(self.numbers), TENTHS[2]
        match rng.randrange(4):
            case 0:
                return g.cases([(c, a)], b), lambda w: f(w) if test(w) else h(w)
            case 1:
                return g.select(key, {g.const(k): a}, b), lambda w: f(w) if u(w) == k else h(w)
            case 2:
                node = g.lookup(token, key, lambda x: a if x.value < k else b, boolean)
                return node, lambda w: f(w) if u(w) < k else h(w)
        node = g.pending(token, c, b, lambda: g.cases([(c, a)], b))
        return node, lambda w: f(w) if test(w) else h(w)

    def readings(self):
        g, pool = self.graph, [(self.graph.const(1), lambda w: 1)]
        for name in "xyz":
            mean, u = self.rng.choice(self.numbers)
            node = g.variable(name, NORMAL, [mean, g.const(1)])
            pool.append((node, lambda w, name=name, u=u: (name, u(w))))
        for _ in range(3):
            pool.append(self.choice(pool))
        return [(*reading, self.rng.choice([1, 1, 2])) for reading in self.rng.sample(pool[3:], 2)]

    def worlds(self):
        worlds = [((), 1)]
        for law in self.laws:
            worlds = [((*w, x), p * q) for w, p in worlds for x, q in law(w).items()]
        return worlds


def likelihood(world, readings):
    """The count of densities, and their product."""
    fixed = {}
    for _, function, seen in readings:
        value = function(world)
        if (fixed.setdefault(value, seen) if isinstance(value, tuple) else value) != seen:
            return 0, 0
    return len(fixed), math.prod(math.exp(-((x - mean) ** 2) / 2) for (_, mean), x in fixed.items())


def check(seed, method, n):
    model = RandomModel(seed)
    g, rng = model.graph, model.rng
    evidence, queries = rng.sample(model.truths[4:], 2), rng.sample(model.truths, 3)
    readings = model.readings() if method != "rejection" and seed % 2 else []
    weights = []
    for world, p in model.worlds():
        count, density = likelihood(world, readings)
        if density and all(holds(world) for _, holds in evidence):
            weights.append((count, world, p * density))
    least = min((count for count, _, _ in weights), default=0)
    weights = [(world, p) for count, world, p in weights if count == least]
    if (total := sum(p for _, p in weights)) < 0.005:
        return 0
    observed = [node for node, _ in evidence] + [g.equal(x, g.const(v)) for x, _, v in readings]
    rows = [tuple(Row("", node) for node in nodes) for nodes in ([q for q, _ in queries], observed)]
    answers = sample(Problem(g, *rows), method=method, n=n, seed=seed)
    for answer, (_, holds) in zip(answers, queries, strict=True):
        truth = sum(p for world, p in weights if holds(world)) / total
        assert abs(answer.estimate - truth) <= 5 * answer.stderr + 1e-9, (seed, truth, answer)
    return 1


@pytest.mark.parametrize(
    ("method", "models", "n"),
    [("lw", 40, 20_000), ("rejection", 15, 20_000), ("smc", 15, 20_000), ("mh", 5, 10_000)],
)
def test_estimates_match_enumeration(method, models, n):
    assert sum(check(seed, method, n) for seed in range(models)) >= models // 4
