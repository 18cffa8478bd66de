"""The rounding of linear algebra, bounded a priori."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hplp_solver.numerics.interval import EPS, INF, TINY, Interval, quiet
from hplp_solver.numerics.rounding import rounding


@quiet
def centred(x: Interval) -> tuple[Any, Any]:
    """A finite centre, and a radius around it that covers x."""
    centre = 0.5 * x.lo + 0.5 * x.hi
    if not np.isfinite(centre).all():
        centre = np.where(np.isfinite(centre), centre, 0.0)
    return centre, np.maximum(x.hi - centre, centre - x.lo) * (1 + 4 * EPS)


@quiet
def around(centre: Any, radius: Any) -> Interval:
    """For a radius that is a sum of a few sizes. NaN stands for an unknown value."""
    radius = radius * (1 + 1e-12) + (np.abs(centre) * (2 * EPS) + TINY)
    return Interval(np.fmax(centre - radius, -INF), np.fmin(centre + radius, INF))


@quiet
def scaled(weights: Any, amounts: Any) -> Any:
    """Their product, in which a weight of 0 annuls even an infinite or unknown amount."""
    product = weights * amounts
    return np.where(weights == 0, 0.0, product) if np.isnan(product).any() else product


class Plane(NamedTuple):
    """One for each of some boxes, which lie along the last array axis."""

    slopes: np.ndarray  # By coordinate, along the array axis before that.
    heights: np.ndarray

    def size(self, box: Interval) -> np.ndarray:
        """The most that the sizes of its terms add up to."""
        return (np.abs(self.slopes) * box.magnitude()).sum(axis=-2) + np.abs(self.heights)

    def greatest(self, box: Interval) -> np.ndarray:
        terms = self.slopes * np.where(self.slopes > 0, box.hi, box.lo)
        slack = rounding(len(box.lo)) * self.size(box)
        return around(terms.sum(axis=-2) + self.heights, slack).hi


def rotation_slack(basis: np.ndarray, reach: float) -> float:
    """How far the log density of a standard normal vector can be from that of its coordinates.

    The columns of `basis` are orthonormal but for rounding, and the vector is within `reach` of 0.
    """
    size, count = basis.shape
    defect = np.abs(basis.T @ basis - np.eye(count)).sum(axis=0).max() + count * rounding(size)
    assert defect < 0.01
    return 2 * float(defect) * (reach * reach + count)
