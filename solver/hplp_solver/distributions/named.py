"""Named parameters, as in lognormal(mean = 300, sd = 30), turned into a family's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Node, postorder
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval

Conversion = Callable[..., tuple[Any, ...]]  # Takes a `Terms`, then the values in the names' order.

SYNONYMS = {"std": "sd", "stddev": "sd", "cv": "cov", "ef": "error_factor", "loc": "location"}
LOWER_LIMITS = {"sd": 0, "cov": 0, "variance": 0, "median": 0, "rate": 0, "error_factor": 1}
POSITIVE_MEANS = ("lognormal", "gamma", "weibull", "exponential", "inverse_gamma", "beta")
ERROR_FACTOR_LEVEL = Fraction(95, 100)  # An error factor is this quantile over the median.


def _same(ops: Terms, *values: Term) -> tuple[Any, ...]:
    return values


def _lognormal(ops: Terms, mean: Term, cov: Term) -> tuple[Any, ...]:
    variance = ops.apply(op.LOG1P, ops.square(cov))
    return ops.log(mean) - variance / 2, ops.sqrt(variance)


def _sigma(ops: Terms, error_factor: Term) -> Term:
    return ops.log(error_factor) / ops.apply(op.NORMAL_QUANTILE, ERROR_FACTOR_LEVEL)


def _gumbel(ops: Terms, mean: Term, sd: Term) -> tuple[Any, ...]:
    scale = sd * ops.sqrt(6) / ops.pi
    return mean + scale * ops.apply(op.DIGAMMA, 1), scale  # digamma(1) is minus Euler's constant.


def _weibull(ops: Terms, mean: Term, cov: Term) -> tuple[Any, ...]:
    power = ops.apply(op.WEIBULL_POWER, ops.apply(op.LOG1P, ops.square(cov)))
    return 1 / power, mean / ops.exp(ops.lgamma(1 + power))


def _beta(ops: Terms, mean: Term, sd: Term) -> tuple[Any, ...]:
    total = mean * (1 - mean) / ops.square(sd) - 1
    return mean * total, (1 - mean) * total


def _by_cov(convert: Conversion) -> dict[str, Conversion]:
    return {"mean cov": convert, "mean sd": lambda ops, mean, sd: convert(ops, mean, sd / mean)}


def _by_sd(convert: Conversion) -> dict[str, Conversion]:
    return {"mean sd": convert, "mean cov": lambda ops, m, cov: convert(ops, m, cov * ops.abs(m))}


FORMS: dict[str, dict[str, Conversion]] = {
    "normal": _by_sd(_same) | {"mean variance": lambda ops, m, variance: (m, ops.sqrt(variance))},
    "gaussian": _by_sd(lambda ops, mean, sd: (mean, ops.square(sd))) | {"mean variance": _same},
    "lognormal": _by_cov(_lognormal) | {
        "median error_factor": lambda ops, median, ef: (ops.log(median), _sigma(ops, ef)),
        "mean error_factor": lambda ops, mean, ef: (
            ops.log(mean) - ops.square(_sigma(ops, ef)) / 2, _sigma(ops, ef)
        ),
        "mu sigma": _same,
    },
    "gamma": _by_cov(lambda ops, mean, cov: (1 / ops.square(cov), mean * ops.square(cov))) | {
        "shape scale": _same, "shape rate": lambda ops, shape, rate: (shape, 1 / rate),
    },
    "gumbel": _by_sd(_gumbel) | {"location scale": _same},
    "weibull": _by_cov(_weibull) | {"shape scale": _same},
    "exponential": {"rate": _same, "mean": lambda ops, mean: (1 / mean,)},
    "beta": _by_sd(_beta) | {"alpha beta": _same},
    "uniform": _by_sd(lambda ops, m, sd: (m - sd * ops.sqrt(3), m + sd * ops.sqrt(3))) | {
        "lower upper": _same,
    },
    "laplace": _by_sd(lambda ops, m, sd: (m, sd / ops.sqrt(2))) | {"location scale": _same},
    "logistic": _by_sd(lambda ops, m, sd: (m, sd * ops.sqrt(3) / ops.pi)) | {
        "location scale": _same,
    },
    "inverse_gamma": {"shape scale": _same},
    "student_t": {"df location scale": _same},
    "triangular": {"lower mode upper": _same},
    "poisson": {"mean": _same},
    "binomial": {"n p": _same},
    "geometric": {"p": _same},
    "negative_binomial": {"r p": _same},
    "uniform_int": {"lower upper": _same},
    "flip": {"p": _same},
}  # fmt: skip


def positional(graph: Graph, family: Family, named: list[tuple[str, Node]]) -> list[Node]:
    """The parameters of `family` that these names and values, in any order, stand for."""
    forms = FORMS.get(family.name, {})
    given = {SYNONYMS.get(name, name): node for name, node in named}
    names = next((names for names in forms if sorted(names.split()) == sorted(given)), None)
    if names is None or len(given) < len(named):
        choices = "; ".join(names.replace(" ", ", ") for names in forms)
        raise ModelError(
            f"{family.name} cannot be given by {' and '.join(name for name, _ in named)}",
            hint=f"it takes one of: {choices}" if forms else "leave the names out",
        )
    ops = Terms(graph)
    wrong = _out_of_range(graph, family, given)
    found = forms[names](ops, *(ops.wrap(given[name]) for name in names.split()))
    # A conversion may hide a wrong sign, so there the parameters are made invalid outright.
    nodes = list(map(ops.node, found))
    _mark_total(graph, nodes, set(given.values()))
    return [graph.cases([(wrong, graph.const(-1))], node) for node in nodes]


def _mark_total(graph: Graph, roots: list[Node], given: set[Node]) -> None:
    """Else a variable with the parameter log(3) would seem not to exist in some worlds."""
    ranges: dict[Node, Interval] = {}
    for node in postorder(roots, lambda n: n not in given):
        if type(node) is Apply and node not in given and (domain := node.operator.domain):
            extents = [enclose(arg, ranges) for arg in node.args]
            if domain.decide([(float(x.lo), float(x.hi)) for x in extents]):
                graph.mark_total(node)


def _out_of_range(graph: Graph, family: Family, given: Mapping[str, Node]) -> Node:
    limits = LOWER_LIMITS | ({"mean": 0} if family.name in POSITIVE_MEANS else {})
    faults = []
    for name, node in given.items():
        if name in limits and not (extent := enclose(node)).lo > limits[name]:
            if extent.hi <= limits[name]:
                need = f"above {limits[name]}" if limits[name] else "positive"
                raise ModelError(f"the {name} of {family.name} must be {need}")
            faults.append(graph.less(node, graph.const(limits[name]), strict=False))
    return graph.disjoin(faults)
