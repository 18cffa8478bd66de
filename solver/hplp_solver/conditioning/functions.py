"""Functions of two arguments that likelihoods need. Spelled out, each would cancel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.distributions.tails import at_points, log_difference
from hplp_solver.ir import operators as op
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.record import Formula
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward, quiet


@dataclass(frozen=True, eq=False)
class Concave(Operator):
    """In all its arguments at once."""


@quiet
def _normal_mass(centre: Interval, reach: Interval) -> Interval:
    """It rises with the reach, and as the centre nears 0."""

    def at(distance: Any, own: Any) -> Interval:
        middle_, half = Interval.point(-distance), Interval.point(np.maximum(own, 0.0))
        return log_difference(*(special.log_normal(middle_ + x) for x in (half, -half)))

    size = outward.abs(centre)
    if size.lo is size.hi and reach.lo is reach.hi:
        return at(size.lo, reach.lo).clip(-INF, 0.0)
    return Interval(at(size.hi, reach.lo).lo, at(size.lo, reach.hi).hi).clip(-INF, 0.0)


def _normal_mass_partials(f: Formula, value: Any, centre: Any, reach: Any) -> tuple[Any, Any]:
    left, right = (
        f(op.EXP, -f(op.POW, end, 2) / 2 - value) / f(op.SQRT, 2 * f(op.PI))
        for end in (centre - reach, centre + reach)
    )
    return right - left, right + left


# log P(|Z - centre| <= reach) for a standard normal Z. Prekopa's theorem shows it to be concave.
LOG_NORMAL_MASS = Concave(
    "log normal mass",
    partial(at_points, _normal_mass),
    domain=EVERYWHERE,
    interval=_normal_mass,
    partials=_normal_mass_partials,
)


@dataclass(frozen=True, eq=False)
class LogSum(Operator):
    """log(exp(a) + exp(b)). Written with softplus, its range would be lost where one is -inf."""


@quiet
def _log_sum(a: Interval, b: Interval) -> Interval:
    def at(x: Any, y: Any) -> Interval:
        larger, smaller = Interval.point(np.maximum(x, y)), Interval.point(np.minimum(x, y))
        return larger + outward.softplus((smaller - larger).clip(-INF, 0.0))

    return Interval(at(a.lo, b.lo).lo, at(a.hi, b.hi).hi)


def _shares(f: Formula, value: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return f(op.SIGMOID, a - b), f(op.SIGMOID, b - a)


LOG_SUM = LogSum("log sum", np.logaddexp, domain=EVERYWHERE, interval=_log_sum, partials=_shares)


@dataclass(frozen=True, eq=False)
class LogRising(Operator):
    """lgamma(start + steps) - lgamma(start), which is used only for start > 0 and steps >= 0.

    In the start it rises and is concave, with far less curvature than either of its terms.
    """


@quiet
def _log_rising(start: Interval, steps: Interval) -> Interval:
    def at(end: Any) -> Interval:
        x = Interval.point(np.maximum(end, 0.0))
        return outward.lgamma(x + steps) - outward.lgamma(x)

    return at(start.lo) if start.lo is start.hi else Interval(at(start.lo).lo, at(start.hi).hi)


def _log_rising_partials(f: Formula, value: Any, start: Any, steps: Any) -> tuple[Any, Any]:
    last = f(op.DIGAMMA, start + steps)
    return last - f(op.DIGAMMA, start), last


LOG_RISING = LogRising(
    "log rising factorial",
    partial(at_points, _log_rising),
    domain=EVERYWHERE,
    interval=_log_rising,
    partials=_log_rising_partials,
)
