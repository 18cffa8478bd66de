import random
from fractions import Fraction

import numpy as np
import pytest

from hplp_solver.distributions import NORMAL
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.tape import Tape


def variables(graph, count):
    return [graph.variable(i, NORMAL, [graph.const(0), graph.const(1)]) for i in range(count)]


def random_function(rng, graph, inputs):
    """Nodes, each with the plain NumPy function that it should compute."""
    pool = [(node, lambda x, i=i: x[i]) for i, node in enumerate(inputs)]
    root_two = graph.apply(op.SQRT, graph.const(2))
    for _ in range(25):
        (a, f), (b, g), (c, h) = rng.choices(pool, k=3)
        w = Fraction(rng.randint(-9, 9), 10)
        options = [
            (
                graph.linear([(w, a), (1, b)], 1),
                lambda x, f=f, g=g, w=w: float(w) * f(x) + g(x) + 1,
            ),
            (graph.multiply(a, b), lambda x, f=f, g=g: f(x) * g(x)),
            (graph.multiply(root_two, a), lambda x, f=f: 2**0.5 * f(x)),
            (graph.apply(op.SIN, a), lambda x, f=f: np.sin(f(x))),
            (graph.apply(op.POW, a, graph.const(2)), lambda x, f=f: f(x) ** 2),
            (graph.apply(op.MAX, a, b), lambda x, f=f, g=g: np.maximum(f(x), g(x))),
            (
                graph.cases([(graph.less(graph.const(1), a), graph.apply(op.LOG, a))], c),
                lambda x, f=f, h=h: np.where(f(x) > 1, np.log(np.maximum(f(x), 1)), h(x)),
            ),
        ]
        pool.append(rng.choice(options))
    return pool[-6:]


@pytest.mark.parametrize("seed", range(20))
def test_values_and_gradients_match_plain_numpy(seed):
    graph = Graph()
    inputs = variables(graph, 3)
    roots, functions = zip(*random_function(random.Random(seed), graph, inputs), strict=True)
    x, seeds = np.random.default_rng(seed).normal(size=(3, 7)), np.arange(1.0, 7)[:, None]
    values, slopes = Tape(roots, inputs).gradient(x, seeds)

    def plain(x):
        return np.array([f(x) + 0 * x[0] for f in functions])

    assert values == pytest.approx(plain(x), rel=1e-9, abs=1e-12)
    steps = 1e-6 * np.eye(3)[..., None]
    wanted = [(seeds * (plain(x + h) - plain(x - h))).sum(axis=0) / 2e-6 for h in steps]
    assert slopes == pytest.approx(np.array(wanted), rel=1e-4, abs=1e-5)


def test_like_terms_share_one_step():
    graph = Graph()
    a, b = inputs = variables(graph, 2)
    terms = (graph.apply(op.SOFTPLUS, graph.linear([(i, a), (1, b)])) for i in range(1, 1000))
    assert len(Tape([graph.add(*terms)], inputs).steps) == 3
