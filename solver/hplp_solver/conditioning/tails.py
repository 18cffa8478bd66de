"""The log probability that a variable lies in an interval: the likelihood of a censored value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from hplp_solver import distributions as laws
from hplp_solver.conditioning.functions import LOG_NORMAL_MASS
from hplp_solver.conditioning.logarithms import LogTerms
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.tails import at_points, log_between, tail
from hplp_solver.distributions.terms import Term
from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics.interval import Interval, quiet


@dataclass(frozen=True, eq=False)
class LogMass(Operator):
    """log P(low < X <= high). Its args are the ends that it has, then the family's parameters."""

    family: Family = field(kw_only=True)
    has_low: bool = field(kw_only=True)
    has_high: bool = field(kw_only=True)


def log_mass(
    graph: Graph, family: Family, low: Node | None, high: Node | None, parameters: Sequence[Node]
) -> Node:
    key = family, low is not None, high is not None
    if (LogMass, key) not in graph.memo:
        side = "mass" if low and high else "survival" if low else "cdf"
        graph.memo[LogMass, key] = LogMass(
            f"log {family.name} {side}",
            partial(at_points, partial(_enclosure, *key)),
            domain=EVERYWHERE,
            interval=partial(_enclosure, *key),
            family=family,
            has_low=key[1],
            has_high=key[2],
        )
    return graph.apply(graph.memo[LogMass, key], *filter(None, (low, high)), *parameters)


@quiet
def _enclosure(family: Family, has_low: bool, has_high: bool, *args: Interval) -> Interval:
    if not (has_low and has_high):
        return (family.log_sf if has_low else family.log_cdf)(*args)
    return log_between(family, *args)


def mass_formula(ops: LogTerms, operator: LogMass, args: Sequence[Term]) -> Term:
    """In closed form where the family has one, and else in the tails of its standard member."""
    family, ends = operator.family, operator.has_low + operator.has_high
    limits, parameters = args[:ends], args[ends:]
    positive = family.kind == "continuous" and family.support(*parameters)[0] == 0
    inside = not positive or all(ops.signs.positive(x.node) for x in limits)
    if ends == 2 and inside and family in MASSES:
        return MASSES[family](ops, *args)
    own = TAILS[family] if inside and family in TAILS else partial(_tail, family)
    if ends == 1:
        return own(ops, operator.has_low, *args)
    first, second = (own(ops, True, limit, *parameters) for limit in limits)
    return first + _from_hazard(ops, False, first - second)


def _tail(family: Family, ops: LogTerms, upper: bool, x: Term, *parameters: Term) -> Term:
    nodes = list(map(ops.node, parameters))
    return ops.wrap(tail(ops.graph, family, x.node, nodes, upper=upper, log=True))


def _gamma(ops: LogTerms, upper: bool, z: Term, shape: Term) -> Term:
    return _tail(laws.GAMMA, ops, upper, z, shape, ops.constant(1))


def _from_hazard(ops: LogTerms, upper: bool, hazard: Term) -> Term:
    return -hazard if upper else ops.log(-ops.apply(op.EXPM1, -hazard))


# Simpler forms than `tail` can give, for an x inside the support. A count's tail becomes a smooth
# function of its parameter. (ops, upper, x, *parameters) -> log P(X > x) or log P(X <= x).
TAILS: dict[Family, Callable[..., Term]] = {
    laws.LOGNORMAL: lambda ops, up, x, m, s: _tail(laws.NORMAL, ops, up, ops.log(x), m, s),
    laws.EXPONENTIAL: lambda ops, up, x, rate: _from_hazard(ops, up, rate * x),
    laws.WEIBULL: lambda ops, up, x, k, s: _from_hazard(ops, up, ops.power(x / s, k)),
    laws.INVERSE_GAMMA: lambda ops, up, x, k, s: _gamma(ops, not up, s / x, k),
    laws.GEOMETRIC: lambda ops, up, n, p: _from_hazard(ops, up, -(n + 1) * ops.log(1 - p)),
    laws.POISSON: lambda ops, up, n, mean: _gamma(ops, not up, mean, n + 1),
    laws.NEGATIVE_BINOMIAL: lambda ops, up, n, r, p: _tail(laws.BETA, ops, up, p, r, n + 1),
}


def _normal(ops: LogTerms, a: Term, b: Term, mean: Term, deviation: Term) -> Term:
    return ops.apply(LOG_NORMAL_MASS, ((a + b) / 2 - mean) / deviation, (b - a) / 2 / deviation)


def _logistic(ops: LogTerms, a: Term, b: Term, location: Term, scale: Term) -> Term:
    tails = (_tail(laws.LOGISTIC, ops, x is a, x, location, scale) for x in (a, b))
    return sum(tails, _from_hazard(ops, False, (b - a) / scale))


def _gumbel(ops: LogTerms, a: Term, b: Term, location: Term, scale: Term) -> Term:
    hazard = ops.exp((location - b) / scale)
    return _from_hazard(ops, False, hazard * ops.apply(op.EXPM1, (b - a) / scale)) - hazard


def _weibull(ops: LogTerms, a: Term, b: Term, shape: Term, scale: Term) -> Term:
    hazard = ops.power(a / scale, shape)
    return _from_hazard(ops, False, hazard * ops.apply(op.EXPM1, shape * ops.log(b / a))) - hazard


# (ops, a, b, *parameters) -> log P(a < X <= b), with no difference of tails, which would cancel.
MASSES: dict[Family, Callable[..., Term]] = {
    laws.NORMAL: _normal,
    laws.GAUSSIAN: lambda ops, a, b, m, v: _normal(ops, a, b, m, ops.sqrt(v)),
    laws.LOGNORMAL: lambda ops, a, b, m, s: _normal(ops, ops.log(a), ops.log(b), m, s),
    laws.LOGISTIC: _logistic,
    laws.GUMBEL: _gumbel,
    laws.EXPONENTIAL: lambda ops, a, b, rate: _from_hazard(ops, False, rate * (b - a)) - rate * a,
    laws.WEIBULL: _weibull,
}
