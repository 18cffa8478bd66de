"""Whatever one engine can observe, so can the others, in parts that are ground on demand too.

A coin decides whether the reading 0.7 came from the form or from a uniform variable of density 1,
so its posterior odds are the form's density, Jacobian included.
"""

import numpy as np
import pytest
from scipy import integrate, special, stats

from hplp.languages.source import Source
from hplp.questions.grounding import Grounder, Question
from hplp_solver.budget import Budget
from hplp_solver.ir.problem import Problem, Tolerance
from hplp_solver.refinement import refine
from hplp_solver.sampling import sample

V = 0.7
VARIABLES = "x ~ normal(0.5, 1). y ~ uniform(0.5, 2). z ~ normal(0, 1). k ~ binomial(2, 0.4)."
K = stats.binom.pmf(range(3), 2, 0.4)


def x_at(t):
    return np.exp(-((t - 0.5) ** 2) / 2) / np.sqrt(2 * np.pi)


def over_y(density):
    return integrate.quad(density, 0.5, 2)[0] / 1.5


def over_y_and_k(density):
    """Where k is not 0."""
    return over_y(lambda y: K[1] * density(y, 1) + K[2] * density(y, 2))


DENSITIES = {
    "2 * x + 1": x_at((V - 1) / 2) / 2,
    "x + y": over_y(lambda y: x_at(V - y)),
    "x * y": over_y(lambda y: x_at(V / y) / y),
    "x / y": over_y(lambda y: x_at(V * y) * y),
    "x / y + 0.7": over_y(lambda y: x_at(0) * y),
    "1 / x": x_at(1 / V) / V**2,
    "x / (1 + x)": x_at(V / (1 - V)) / (1 - V) ** 2,
    "3 * exp(x)": x_at(np.log(V / 3)) / V,
    "sqrt(x + y)": over_y(lambda y: x_at(V * V - y) * 2 * V),
    "sigmoid(x)": x_at(special.logit(V)) / V / (1 - V),
    "2 ** x": x_at(np.log2(V)) / V / np.log(2),
    "x * x": (x_at(V**0.5) + x_at(-(V**0.5))) / 2 / V**0.5,
    "x ** 3": x_at(V ** (1 / 3)) / 3 / V ** (2 / 3),
    "2 * abs(x)": (x_at(V / 2) + x_at(-V / 2)) / 2,
    "max(x, y) - 1": x_at(V + 1) * 0.8 + special.ndtr(V + 0.5) / 1.5,
    "min(x, 1)": x_at(V),
    "k * x": K[1] * x_at(V) + K[2] * x_at(V / 2) / 2,
    "exp(x) + k * y": K[0] * x_at(np.log(V)) / V + K[1] * special.ndtr(np.log(V - 0.5) - 0.5) / 1.5,
    "k * x + k * z + 0.7 * exp(y - 1)": K[0] / 1.5 / V
    + over_y_and_k(lambda y, k: stats.norm.pdf(V - V * np.exp(y - 1), k / 2, k * 2**0.5)),
    "k / y + 0.7": np.inf,  # A point mass, where k is 0.
    "2 * log(y + k * x) + 0.7": K[0] / 3 + over_y_and_k(lambda y, k: x_at((1 - y) / k) / k / 2),
}


def problem_for(form, lazy):
    text = f"""{VARIABLES} u ~ uniform(0, 1). 0.5::c.
        seen :- c, {form} =:= {V}. seen :- \\+ c, u =:= {V}. evidence(seen)."""
    problem = Grounder(Source(text, "<text>", "pl")).ground(
        Question(("c",), (), "either"), Budget()
    )
    graph, [row] = problem.graph, problem.evidence
    node = graph.pending("seen", graph.true, graph.false, lambda: row.node) if lazy else row.node
    return Problem(graph, problem.queries, (row._replace(node=node),))


# A filter is sure to run the model forwards, where other methods may fall back on its density.
WAYS = [("bounds", False), ("lw", False), ("filter", True)]
CASES = [(form, *way) for form in DENSITIES for way in WAYS]
CASES += [("x * x", method, True) for method in ("bounds", "lw", "mh")]
CASES += [("max(x, y) - 1", "smc", False)]


@pytest.mark.parametrize(("form", "method", "lazy"), CASES)
def test_every_engine_gives_the_posterior(form, method, lazy):
    truth = DENSITIES[form] / (1 + DENSITIES[form]) if DENSITIES[form] < np.inf else 1
    problem = problem_for(form, lazy)
    if method == "bounds":
        *_, [found] = refine(problem, Tolerance(0.01), Budget())
        assert found.lower <= truth <= found.upper < found.lower + 0.021
    else:
        how = {"filtering": True} if method == "filter" else {"method": method}
        [found] = sample(problem, n=8000, seed=1, **how)
        assert abs(found.estimate - truth) < 4.5 * found.stderr < 0.08
