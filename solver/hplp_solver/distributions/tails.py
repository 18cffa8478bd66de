"""The distribution functions of the scalar laws, as ground expressions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from hplp_solver.distributions import EXPONENTIAL, GUMBEL, LOGISTIC, LOGNORMAL, NORMAL, WEIBULL
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.scaled import LocationScale
from hplp_solver.distributions.terms import Term, Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Node, Number
from hplp_solver.ir.record import Formula, Operator
from hplp_solver.numerics.interval import INF, Interval, outward, quiet

STEP = 1e-5  # Of a central difference, relative to the parameter.


def tail(
    graph: Graph,
    family: Family,
    x: Node,
    parameters: Sequence[Node],
    *,
    upper: bool = False,
    log: bool = False,
) -> Node:
    """P(X <= x), or P(X > x) if `upper`, for valid parameters. The log of 0 is NULL or -inf."""
    ops = Terms(graph)
    if family is LOGNORMAL:
        below = graph.less(x, graph.const(0), strict=False)
        there: Node = graph.const(int(upper))
        there = graph.apply(op.LOG, there) if log else there
        normal = tail(graph, NORMAL, graph.apply(op.LOG, x), parameters, upper=upper, log=log)
        return graph.cases([(below, there)], normal)
    z, shapes = ops.wrap(x), [ops.wrap(parameter) for parameter in parameters]
    if isinstance(family, LocationScale):
        z, family, shapes = family.standardised(ops, z, *shapes)
    if family is WEIBULL:
        z, family = ops.power(ops.apply(op.MAX, z, 0), shapes[0]), EXPONENTIAL
    elif family is GUMBEL:
        z, family, upper = ops.exp(-z), EXPONENTIAL, not upper
    elif family is EXPONENTIAL:
        z = ops.apply(op.MAX, z, 0)
    if closed := _closed_form(ops, family, z, upper, log):
        return closed.node
    fixed = tuple(number_of(shape.node) for shape in shapes)
    if None in fixed or family.kind != "continuous":
        return ops.apply(_operator(family, upper, log), z, *shapes).node
    return ops.apply(_operator(family, upper, log, fixed), z).node


def _closed_form(ops: Terms, family: Family, z: Term, upper: bool, log: bool) -> Term | None:
    if family is NORMAL:
        return ops.apply(op.LOG_NORMAL_CDF if log else op.NORMAL_CDF, -z if upper else z)
    if family is LOGISTIC:
        z = -z if upper else z
        return -ops.apply(op.SOFTPLUS, -z) if log else ops.apply(op.SIGMOID, z)
    if family is not EXPONENTIAL:
        return None
    if upper:
        return -z if log else ops.exp(-z)
    mass = -ops.apply(op.EXPM1, -z)
    return ops.log(mass) if log else mass


@quiet
def log_difference(a: Interval, b: Interval) -> Interval:
    """log(exp(a) - exp(b)), which rises with a and falls with b."""

    def at(larger: Any, smaller: Any) -> Interval:
        top = Interval.point(larger)
        gap = (Interval.point(smaller) - top).clip(-INF, 0.0)
        return Interval.where(larger > -INF, top + outward.log(-outward.expm1(gap)), -INF)

    return Interval(at(a.lo, b.hi).lo, at(a.hi, b.lo).hi)


def log_between(family: Family, lo: Interval, hi: Interval, *parameters: Interval) -> Interval:
    """log P(lo < X <= hi), as a difference of lower tails and as one of upper tails."""
    below = log_difference(family.log_cdf(hi, *parameters), family.log_cdf(lo, *parameters))
    above = log_difference(family.log_sf(lo, *parameters), family.log_sf(hi, *parameters))
    return Interval.where(lo.lo >= hi.hi, -INF, below.meet(above))


@quiet
def middle(x: Interval) -> Any:
    """A float from an enclosure. One that is unbounded below is the log of a mass that may be 0."""
    return np.where(x.lo == -INF, -INF, x.mid())


@dataclass(frozen=True, eq=False)
class Tail(Operator):
    """Of x and the parameters; or of x alone, with a slope, if those are `fixed` numbers."""

    family: Family = field(kw_only=True)
    upper: bool = field(kw_only=True)
    log: bool = field(kw_only=True)
    fixed: tuple[Number, ...] = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _operator, (self.family, self.upper, self.log, self.fixed)


def _operator(family: Family, upper: bool, log: bool, fixed: Any = ()) -> Tail:
    return _interned(family, upper, log, fixed)


@cache
def _interned(family: Family, upper: bool, log: bool, fixed: tuple[Number, ...]) -> Tail:
    given = list(map(Interval.exact, fixed))
    plain, logged = (family.sf, family.log_sf) if upper else (family.cdf, family.log_cdf)

    def interval(x: Interval, *parameters: Interval) -> Interval:
        return (logged if log else plain)(x, *parameters, *given)

    def secants(x: Interval, *parameters: Interval) -> Interval:
        density = family.log_density_range(x, *parameters, *given)
        size = outward.exp(density - interval(x, *parameters) if log else density)
        return -size if upper else size

    def bend(f: Formula, y: Interval, x: Interval) -> Interval:
        trend = family.trend(x, *given) * (-1 if upper else 1)
        return Interval(np.where(trend > 0, 0.0, -1.0), np.where(trend < 0, 0.0, 1.0))

    name = f"{'log ' * log}{family.name} {'survival' if upper else 'CDF'}"
    array = partial(at_points, interval)
    rate = Operator(f"slope of {name}", partial(at_points, secants), domain=None, interval=secants)

    def partials(f: Formula, y: Any, *args: Any) -> tuple[Any, ...]:
        own = f(rate, *args) if family.kind == "continuous" else 0
        return own, *(f(_difference(array, i), *args) for i in range(1, len(args)))

    return Tail(
        name, array, domain=EVERYWHERE, interval=interval, partials=partials,
        secants=secants if fixed else None, bend=bend if fixed and not log else 0,
        image=(None, 0) if log else (0, 1), family=family, upper=upper, log=log, fixed=fixed,
    )  # fmt: skip


@quiet
def at_points(interval: Any, *args: Any) -> Any:
    missing = np.isnan(sum(np.abs(arg) for arg in args))
    points = (Interval.point(np.where(missing, 1.0, arg)) for arg in args)
    return np.where(missing, np.nan, middle(interval(*points)))


@cache
def _difference(array: Any, position: int) -> Operator:
    """Estimates a derivative that has no formula. It steers samplers, and has no enclosure."""

    def estimate(*args: Any) -> Any:
        step = STEP * np.where(args[position] == 0, 1.0, np.abs(args[position]))
        above, below = (
            array(*args[:position], args[position] + shift, *args[position + 1 :])
            for shift in (step, -step)
        )
        return (above - below) / (2 * step)

    return Operator("estimated derivative", estimate, domain=None)
