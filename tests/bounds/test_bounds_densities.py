"""Enclosures of pooled log likelihoods on cells of every size, against SciPy at points in them."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.distributions import FAMILIES
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.ir.graph import Graph
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.taylor import Taylor

CELLS = 3000
LAWS = {
    "weibull": lambda a, b: stats.weibull_min(a, 0, b),
    "gamma": lambda a, b: stats.gamma(a, 0, b),
    "inverse_gamma": lambda a, b: stats.invgamma(a, 0, b),
    "beta": stats.beta,
    "lognormal": lambda a, b: stats.lognorm(b, 0, np.exp(a)),
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "gumbel": stats.gumbel_r,
    "student_t": lambda a, b: stats.t(3, a, b),
}


def sides(rng):
    """Cells along one positive axis, some from 0 or to infinity, and a point in each."""
    point = 10 ** rng.uniform(-2.5, 1.7, CELLS)
    lo, hi = point * np.exp(10 ** rng.uniform(-4, 0.5, (2, CELLS)) * [[-1], [1]])
    return lo * (rng.random(CELLS) > 0.2), np.where(rng.random(CELLS) > 0.1, hi, np.inf), point


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("hundredths", [(12, 35, 36, 80, 95), (50, 50, 50), (40, 40, 40, 41)])
@np.errstate(all="ignore")
def test_the_model_and_the_range_contain_the_likelihood(name, hundredths):
    rng, graph = np.random.default_rng(sum(hundredths)), Graph()
    data = tuple(Fraction(x, 100) for x in hundredths)
    parameters = [graph.const(3)] * (name == "student_t") + [graph.slot(0), graph.slot(1)]
    density = observation(graph, FAMILIES[name])
    weight = graph.add(*(graph.apply(density, graph.const(x), *parameters) for x in data))
    axes = sides(rng), sides(rng)
    slots = [Taylor.axis(index, lo, hi) for index, (lo, hi, _) in enumerate(axes)]
    found = Evaluator(Budget()).evaluate(stacked(Forms(graph), weight, final=True), slots)

    truth = sum(LAWS[name](axes[0][2], axes[1][2]).logpdf(float(x)) for x in data)
    known, slack = np.isfinite(truth), 1e-9 * (1 + np.abs(truth))
    assert known.mean() > 0.5
    assert np.all(((found.lo <= truth + slack) & (truth - slack <= found.hi))[known])
    plane = found.centre + sum(
        found.slopes.get(index, 0) * (point - slot.centre) / slot.slopes[index]
        for index, (slot, (_, _, point)) in enumerate(zip(slots, axes, strict=True))
    )
    assert not np.any((np.abs(plane - truth) > found.radius + slack)[known])
