"""Fits the cells of a table of real numbers to where its mass and its curvature are.

All of this is estimation: it affects speed, and never a bound.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hplp_solver.integration import placement
from hplp_solver.integration.grids import Axis
from hplp_solver.integration.placement import Spread
from hplp_solver.numerics.taylor import Array

PILOT_CELLS = 60  # Along each axis of a first table, which shows where the function bends.
TAIL_MASS, TAIL_POWER = 0.01, 3  # Beyond the typical values, mass is taken to fall off like this.
EVEN_SHARE = 0.07  # Of the cells, which are spread as the pilot's are.
MOST_ASPECT = 2.0  # How many times more cells than usual one axis may take from the other.
CORRELATED = 0.4
WIDEST_EVEN = 60  # In standard deviations.


def _scale(spread: Spread) -> tuple[float, float]:
    low, middle, high = np.quantile(spread.points, [0.05, 0.5, 0.95])
    width = high - low or np.ptp(spread.points) or spread.hi - spread.lo
    return float(middle), max(float(width) / 3, 1e-9 * abs(middle), 1e-100)


def roomy(spread: Spread, tail: float) -> Spread:
    """With a range that reaches far to both sides, even where the state cannot go.

    Cells that hold mass overlap such places, so what is unknown there would seep in link by link.
    """
    reach = _scale(spread)[1] * (placement.deviations(tail) + tail ** (-1 / (TAIL_POWER + 1)))
    return Spread(spread.points, spread.points.min() - reach, spread.points.max() + reach)


def shear(first: Spread, second: Spread) -> float:
    """The multiple of the first number to take off the second, so that no cells are wasted on a
    state that keeps to a diagonal."""
    covariance = np.cov(first.points, second.points)
    correlation = abs(covariance[0, 1]) / np.sqrt(covariance[0, 0] * covariance[1, 1])
    varies = np.ptp(first.points) > 0 and np.isfinite(correlation)
    worth = varies and correlation > CORRELATED
    return float(covariance[0, 1] / covariance[0, 0]) if worth else 0.0


def off_diagonal(first: Spread, second: Spread, share: float, tail: float) -> Spread:
    return roomy(placement.total([(1, second), (-share, first)], 0, tail), tail)


def is_skewed(spread: Spread) -> bool:
    """Whether even cells would nearly all lie in the tails."""
    return spread.hi - spread.lo > WIDEST_EVEN * _scale(spread)[1]


def pilot(spread: Spread, cells: int = PILOT_CELLS) -> Axis:
    """Even cells among the typical values, and growing ones beyond."""
    middle, scale = _scale(spread)
    ends = np.array([min(spread.lo, middle), max(spread.hi, middle)])
    ends = np.arcsinh((ends - middle) / scale)
    steps = np.linspace(ends[0] - 0.01, ends[1] + 0.01, cells + 1)
    return Axis(np.unique(middle + scale * np.sinh(steps)))


def _masses(axis: Axis, spread: Spread) -> Array:
    middle, scale = _scale(spread)
    counts = np.histogram(spread.points, axis.edges)[0] / len(spread.points)
    away = np.abs(axis.edges[1:] + axis.edges[:-1] - 2 * middle) / (2 * scale)
    return _blurred(counts) + TAIL_MASS / (1 + away**2) ** (TAIL_POWER / 2 + 1)


def _blurred(values: Array) -> Array:
    padded = np.pad(values, 1, "edge")
    return 0.25 * (padded[:-2] + padded[2:]) + 0.5 * values


def _bends(values: Array, axis: Axis) -> Array:
    """How far each row lies from the line between its neighbours."""
    gaps = np.diff(axis.edges[1:] + axis.edges[:-1])[:, None]
    line = (values[:-2] * gaps[1:] + values[2:] * gaps[:-1]) / (gaps[1:] + gaps[:-1])
    return np.pad(np.abs(values[1:-1] - line), ((1, 1), (0, 0)), "edge")


def fitted(
    axes: Sequence[Axis], spreads: Sequence[Spread], values: Array, cells: int
) -> list[Axis]:
    """About cells ** 2 in all, given the function's `values` on the cells of a pilot's axes.

    A cell's error falls with the square of the number of its parts, so the least total error comes
    from numbers in proportion to the cube roots of the errors.
    """
    values = np.nan_to_num(values[1:-1, 1:-1], posinf=0.0, neginf=0.0)
    if min(values.shape) < 3:
        return list(axes)
    mass = np.outer(*map(_masses, axes, spreads))
    twist = np.pad(np.abs(np.diff(np.diff(values, axis=0), axis=1)), ((0, 1), (0, 1)), "edge")
    errors = [
        (mass * (_bends(values, axes[0]) + twist)).sum(axis=1),
        (mass.T * (_bends(values.T, axes[1]) + twist.T)).sum(axis=1),
    ]
    needs = [np.cbrt(_blurred(error) + 1e-300) for error in errors]
    aspect = np.clip((needs[0].sum() / needs[1].sum()) ** 0.75, 1 / MOST_ASPECT, MOST_ASPECT)
    found = []
    for axis, need, count in zip(axes, needs, (cells * aspect, cells / aspect), strict=True):
        total = np.append(0.0, np.cumsum(need + EVEN_SHARE * need.mean()))
        places = np.linspace(0, total[-1], math.ceil(count) + 1)
        found.append(Axis(np.unique(np.interp(places, total, axis.edges))))
    return found
