"""Enclosures of pooled log likelihoods on cells of every size, against SciPy at points in them."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.conditioning.tails import log_mass
from hplp_solver.distributions import FAMILIES
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.ir.graph import Graph
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.taylor import Taylor

CELLS = 700
LAWS = {
    "weibull": lambda a, b: stats.weibull_min(a, 0, b),
    "gamma": lambda a, b: stats.gamma(a, 0, b),
    "inverse_gamma": lambda a, b: stats.invgamma(a, 0, b),
    "beta": stats.beta,
    "lognormal": lambda a, b: stats.lognorm(b, 0, np.exp(a)),
    "normal": stats.norm,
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


def check(graph, weight, rng, log_likelihood, relative):
    axes = sides(rng), sides(rng)
    slots = [Taylor.axis(index, lo, hi) for index, (lo, hi, _) in enumerate(axes)]
    found = Evaluator(Budget()).evaluate(stacked(Forms(graph), weight, final=True), slots)

    truth = log_likelihood(axes[0][2], axes[1][2])
    known, slack = np.isfinite(truth), relative * (1 + np.abs(truth))
    assert known.mean() > 0.2
    assert np.all(((found.lo <= truth + slack) & (truth - slack <= found.hi))[known])
    plane = found.centre + sum(
        found.slopes.get(index, 0) * (point - slot.centre) / slot.slopes[index]
        for index, (slot, (_, _, point)) in enumerate(zip(slots, axes, strict=True))
    )
    assert not np.any((np.abs(plane - truth) > found.radius + slack)[known])
    narrow = known & np.all([hi < 1.01 * lo for lo, hi, _ in axes], axis=0)
    assert (
        np.mean((found.radius < 0.2 * found.reach + 1e-9)[narrow]) > 0.25
    )  # It is of second order.


def parameters_of(graph, name):
    return [graph.const(3)] * (name == "student_t") + [graph.slot(0), graph.slot(1)]


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("hundredths", [(12, 35, 36, 80, 95), (50, 50, 50), range(10, 90, 2)])
@np.errstate(all="ignore")
def test_the_model_and_the_range_contain_the_likelihood(name, hundredths):
    graph, data = Graph(), [Fraction(x, 100) for x in hundredths]
    density, parameters = observation(graph, FAMILIES[name]), parameters_of(graph, name)
    weight = graph.add(*(graph.apply(density, graph.const(x), *parameters) for x in data))

    def log_likelihood(a, b):
        return LAWS[name](a, b).logpdf(np.array(data, float)[:, None]).sum(axis=0)

    check(graph, weight, np.random.default_rng(sum(hundredths)), log_likelihood, 1e-9)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("side", ["above", "below", "between"])
@np.errstate(all="ignore")
def test_the_model_and_the_range_contain_a_censored_likelihood(name, side):
    graph, rows = Graph(), [(Fraction(x, 10), Fraction(x + 2, 10)) for x in (1, 4, 4, 7)]
    ends = [
        (None if side == "below" else graph.const(a), None if side == "above" else graph.const(b))
        for a, b in rows
    ]
    parameters = parameters_of(graph, name)
    weight = graph.add(*(log_mass(graph, FAMILIES[name], *own, parameters) for own in ends))

    def log_likelihood(a, b):
        law, (low, high) = LAWS[name](a, b), np.array(rows, float).T[..., None]
        over, under = law.sf(low), law.cdf(high)
        inside = np.where(over < under, over - law.sf(high), under - law.cdf(low))
        mass = {"above": over, "below": under, "between": inside}[side]
        return np.log(np.where(mass > 1e-250, mass, np.nan)).sum(axis=0)

    check(graph, weight, np.random.default_rng(len(side)), log_likelihood, 1e-8)
