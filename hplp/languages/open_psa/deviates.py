"""Random deviates, each as a random variable and as its mean."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from hplp.languages.open_psa.document import Element
from hplp_solver.distributions import BETA, CATEGORICAL, GAMMA, LOGNORMAL, NORMAL, UNIFORM, Family
from hplp_solver.distributions.terms import Term, check_parameters
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.operators import NORMAL_QUANTILE
from hplp_solver.ir.ranges import enclose

FAMILIES: dict[str, tuple[Family, Callable[[Term, Term], Term]]] = {  # Each with its mean.
    "uniform-deviate": (UNIFORM, lambda low, high: (low + high) / 2),
    "normal-deviate": (NORMAL, lambda mean, _: mean),
    "lognormal-deviate": (LOGNORMAL, lambda mu, sigma: mu.ops.exp(mu + sigma * sigma / 2)),
    "gamma-deviate": (GAMMA, lambda shape, scale: shape * scale),
    "beta-deviate": (BETA, lambda a, b: a / (a + b)),
}
DEVIATES = frozenset({*FAMILIES, "histogram"})


def deviate(element: Element, args: list[Term], name: str, at_mean: bool) -> Term:
    ops = args[0].ops

    def variable(family: Family, parameters: list[Term], label: str = name) -> Term:
        nodes = [parameter.node for parameter in parameters]
        return Term(ops, ops.graph.variable(label, family, nodes, element, element.span))

    if element.tag == "histogram":
        return _histogram(args[::2], args[1::2], None if at_mean else variable, name)
    family, mean = FAMILIES[element.tag]
    if family is LOGNORMAL and len(element.parts(2, 3)) == 3:
        sigma = _spread(*args)
        if at_mean or number_of(sigma.node) == 0:
            return args[0]
        return variable(family, [ops.log(args[0]) - sigma * sigma / 2, sigma])
    element.parts(2)
    if not at_mean:
        return variable(family, args)
    check_parameters(ops.graph, family, [arg.node for arg in args])
    return mean(*args)


def _spread(mean: Term, error_factor: Term, level: Term) -> Term:
    """The error factor is the quantile at `level` over the median."""
    confidence = number_of(level.node)
    if enclose(mean.node).hi <= 0 or enclose(error_factor.node).hi < 1:
        raise ModelError("a lognormal needs a positive mean, and an error factor of 1 or more")
    if confidence is None or not 0.5 < confidence < 1:
        raise ModelError("the confidence level must be a number between 0.5 and 1, such as 0.95")
    return mean.ops.log(error_factor) / mean.ops.apply(NORMAL_QUANTILE, level)


def _histogram(
    ends: list[Term], weights: list[Term], variable: Callable[..., Term] | None, name: str
) -> Term:
    """A bin is chosen in proportion to its weight, and the value is uniform within it."""
    ops, bins = ends[0].ops, list(pairwise(ends))
    total = sum(weights, ops.constant(0))
    if any(enclose((high - low).node).hi <= 0 for low, high in bins):
        raise ModelError("the ends of a histogram's bins must increase")
    if enclose(total.node).hi <= 0 or any(enclose(weight.node).hi < 0 for weight in weights):
        raise ModelError("the weights of a histogram must be 0 or more, and not all 0")
    shares = [weight / total for weight in weights]
    if variable is None:
        middles = ((low + high) / 2 for low, high in bins)
        return sum((s * m for s, m in zip(shares, middles, strict=True)), ops.constant(0))
    values = [variable(UNIFORM, list(ends)).node for ends in bins]
    return Term(ops, ops.graph.pick(variable(CATEGORICAL, shares, f"bin of {name}").node, values))
