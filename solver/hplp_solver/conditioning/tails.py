"""The log probability that a variable lies in an interval: the likelihood of a censored value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hplp_solver import distributions as laws
from hplp_solver.conditioning.logarithms import LogTerms
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Term
from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.record import on_arrays
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward, quiet

STEP = 1e-5  # Of central differences, relative to the parameter. No bound rests on them.


@dataclass(frozen=True, eq=False)
class LogMass(Operator):
    """log P(low < X <= high). Its args are the ends that it has, then the family's parameters."""

    family: Family = field(kw_only=True)
    has_low: bool = field(kw_only=True)
    has_high: bool = field(kw_only=True)


def support_of(graph: Graph, family: Family, parameters: Iterable[Node]) -> list[Node | None]:
    ends = family.support(*parameters)
    return [end if end is None or isinstance(end, Node) else graph.const(end) for end in ends]


def log_mass(
    graph: Graph, family: Family, low: Node | None, high: Node | None, parameters: Sequence[Node]
) -> Node:
    key = family, low is not None, high is not None
    if (LogMass, key) not in graph.memo:
        side = "mass" if low and high else "survival" if low else "cdf"
        graph.memo[LogMass, key] = LogMass(
            f"log {family.name} {side}",
            partial(_values, *key),
            domain=EVERYWHERE,
            interval=partial(_enclosure, *key),
            partials=partial(_partials, *key),
            family=family,
            has_low=key[1],
            has_high=key[2],
        )
    return graph.apply(graph.memo[LogMass, key], *filter(None, (low, high)), *parameters)


@quiet
def _enclosure(family: Family, has_low: bool, has_high: bool, *args: Interval) -> Interval:
    if not (has_low and has_high):
        return (family.log_sf if has_low else family.log_cdf)(*args)
    low, high, *parameters = args
    sides = [
        _log_difference(tail(wide, *parameters), tail(narrow, *parameters))
        for tail, wide, narrow in ((family.log_sf, low, high), (family.log_cdf, high, low))
    ]
    return sides[0].meet(sides[1])


def _log_difference(a: Interval, b: Interval) -> Interval:
    """log(exp(a) - exp(b)), which rises with a and falls with b."""

    def at(larger: Any, smaller: Any) -> Interval:
        top = Interval.point(larger)
        gap = (Interval.point(smaller) - top).clip(-INF, 0.0)
        return Interval.where(larger > -INF, top + outward.log(-outward.expm1(gap)), -INF)

    return Interval(at(a.lo, b.hi).lo, at(a.hi, b.lo).hi)


@quiet
def _values(family: Family, has_low: bool, has_high: bool, *args: Any) -> Any:
    absent = np.isnan(sum(args))
    points = (Interval.point(np.where(absent, 1.0, arg)) for arg in args)
    found = _enclosure(family, has_low, has_high, *points)
    return np.where(absent, np.nan, np.where(found.lo > -INF, found.mid(), found.hi))


def _partials(
    family: Family, has_low: bool, has_high: bool, f: Any, _value: Any, *args: Any
) -> tuple[Any, ...]:
    """On arrays only: an incomplete gamma or beta function has no closed form in its shape."""
    if f is not on_arrays:
        return (WHOLE_LINE,) * len(args)

    def along(position: int) -> Any:
        step = STEP * np.where(args[position] == 0, 1.0, np.abs(args[position]))
        left, right = (
            _values(family, has_low, has_high, *args[:position], x, *args[position + 1 :])
            for x in (args[position] - step, args[position] + step)
        )
        return (right - left) / (2 * step)

    return tuple(map(along, range(len(args))))


def mass_formula(ops: LogTerms, operator: LogMass, args: Sequence[Term]) -> Term:
    """In ordinary operators where the family has closed forms, and else in its standard tails."""
    family, ends = operator.family, operator.has_low + operator.has_high
    limits, parameters = args[:ends], args[ends:]
    positive = family.kind == "continuous" and family.support(*parameters)[0] == 0
    closed = family in TAILS and (not positive or all(ops.signs.positive(x.node) for x in limits))
    tail = TAILS[family] if closed else partial(_standard_tail, family)
    if ends == 1:
        return tail(ops, operator.has_low, *args)
    low, high = limits
    survival = tail(ops, True, low, *parameters)
    if closed and family in HAZARDS:
        hazard = HAZARDS[family](ops, low, high, *parameters)
    else:
        hazard = survival - tail(ops, True, high, *parameters)
    return survival + _from_hazard(ops, False, hazard)


def _standard_tail(family: Family, ops: LogTerms, upper: bool, x: Term, *parameters: Term) -> Term:
    low, high = (x.node, None) if upper else (None, x.node)
    return ops.wrap(log_mass(ops.graph, family, low, high, list(map(ops.node, parameters))))


def _from_hazard(ops: LogTerms, upper: bool, hazard: Term) -> Term:
    return -hazard if upper else ops.log(-ops.apply(op.EXPM1, -hazard))


def _normal(ops: LogTerms, upper: bool, x: Term, mean: Term, deviation: Term) -> Term:
    return ops.apply(op.LOG_NORMAL_CDF, (mean - x if upper else x - mean) / deviation)


def _logistic(ops: LogTerms, upper: bool, x: Term, location: Term, scale: Term) -> Term:
    return -ops.apply(op.SOFTPLUS, (x - location if upper else location - x) / scale)


def _beta(ops: LogTerms, upper: bool, p: Term, a: Term, b: Term) -> Term:
    return _standard_tail(laws.BETA, ops, upper, p, a, b)


def _gamma(ops: LogTerms, upper: bool, z: Term, shape: Term) -> Term:
    return _standard_tail(laws.GAMMA, ops, upper, z, shape, ops.constant(1))


def _student(ops: LogTerms, upper: bool, x: Term, df: Term, location: Term, scale: Term) -> Term:
    standard = df, ops.constant(0), ops.constant(1)
    return _standard_tail(laws.STUDENT_T, ops, upper, (x - location) / scale, *standard)


# (ops, upper, x, *parameters) -> log P(X > x) or log P(X <= x), for an x inside the support.
TAILS: dict[Family, Callable[..., Term]] = {
    laws.NORMAL: _normal,
    laws.GAUSSIAN: lambda ops, up, x, m, v: _normal(ops, up, x, m, ops.sqrt(v)),
    laws.LOGNORMAL: lambda ops, up, x, m, s: _normal(ops, up, ops.log(x), m, s),
    laws.LOGISTIC: _logistic,
    laws.STUDENT_T: _student,
    laws.LAPLACE: lambda ops, up, x, m, s: _standard_tail(
        laws.LAPLACE, ops, up, (x - m) / s, ops.constant(0), ops.constant(1)
    ),
    laws.GUMBEL: lambda ops, up, x, m, s: _from_hazard(ops, not up, ops.exp((m - x) / s)),
    laws.EXPONENTIAL: lambda ops, up, x, rate: _from_hazard(ops, up, rate * x),
    laws.WEIBULL: lambda ops, up, x, k, s: _from_hazard(ops, up, ops.power(x / s, k)),
    laws.GAMMA: lambda ops, up, x, k, s: _gamma(ops, up, x / s, k),
    laws.INVERSE_GAMMA: lambda ops, up, x, k, s: _gamma(ops, not up, s / x, k),
    laws.GEOMETRIC: lambda ops, up, n, p: _from_hazard(ops, up, -(n + 1) * ops.log(1 - p)),
    laws.POISSON: lambda ops, up, n, mean: _gamma(ops, not up, mean, n + 1),
    laws.NEGATIVE_BINOMIAL: lambda ops, up, n, r, p: _beta(ops, up, p, r, n + 1),
}

# (ops, low, high, *parameters) -> the hazard met between the ends, where a difference would cancel.
HAZARDS: dict[Family, Callable[..., Term]] = {
    laws.EXPONENTIAL: lambda ops, a, b, rate: rate * (b - a),
    laws.WEIBULL: lambda ops, a, b, k, s: (
        ops.power(a / s, k) * ops.apply(op.EXPM1, k * ops.log(b / a))
    ),
}
