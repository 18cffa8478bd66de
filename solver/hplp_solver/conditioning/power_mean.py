"""The one function of the shape through which Weibull data enter their likelihood."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from hplp_solver.ir.nodes import Number
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics.interval import EPS, Interval, outward

ELEMENTS_AT_ONCE = 1 << 16


def row_sums(x: Interval) -> Interval:
    lo, hi = (np.sum(end, axis=-1) for end in (x.lo, x.hi))
    below, above = (end.shape[-1] * EPS * np.sum(np.abs(end), axis=-1) for end in (x.lo, x.hi))
    return Interval(np.fmax(lo - below, -np.inf), hi + above)


def intervals(numbers: Sequence[Number]) -> Interval:
    ends = list(map(Interval.exact, numbers))
    return Interval(np.array([x.lo for x in ends]), np.array([x.hi for x in ends]))


@dataclass(frozen=True, eq=False)
class LogPowerMean(Operator):
    """k -> log(mean((x / max(x)) ** k)) over positive data, for k >= 0. It is convex and falls."""

    logs: Interval = field(kw_only=True)  # Of x / max(x).

    @staticmethod
    def of(data: Sequence[Number]) -> LogPowerMean:
        top = max(data)
        logs = outward.log(intervals([Fraction(x) / top for x in data])).clip(-np.inf, 0.0)
        return LogPowerMean("log power mean", np.add, domain=None, logs=logs)

    def at(self, shapes: np.ndarray) -> tuple[Interval, Interval]:
        """Its values and slopes. Boxes share most of their ends, so each is worked out once."""
        count = len(self.logs.lo)
        points, places = np.unique(shapes, return_inverse=True)
        ends = np.empty((4, len(points)))
        step = max(ELEMENTS_AT_ONCE // count, 1)
        for start in range(0, len(points), step):
            powers = outward.exp(self.logs * Interval.point(points[start : start + step, None]))
            total = row_sums(powers).clip(1.0, count)
            value, slope = outward.log(total / count), row_sums(powers * self.logs) / total
            ends[:, start : start + step] = value.lo, value.hi, slope.lo, slope.hi
        found = ends[:, places.reshape(np.shape(shapes))]
        return Interval(*found[:2]), Interval(*found[2:])
