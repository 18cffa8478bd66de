"""The rounding of linear algebra, bounded a priori."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from hplp_solver.numerics.interval import Interval, quiet
from hplp_solver.numerics.rounding import around, roundoff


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
        slack = roundoff(self.size(box), len(box.lo))
        return around(terms.sum(axis=-2) + self.heights, slack).hi


def rotation_slack(basis: np.ndarray, reach: float) -> float:
    """How far the log density of a standard normal vector can be from that of its coordinates.

    The columns of `basis` are orthonormal but for rounding, and the vector is within `reach` of 0.
    """
    size, count = basis.shape
    defect = np.abs(basis.T @ basis - np.eye(count)).sum(axis=0).max() + roundoff(count, size)
    assert defect < 0.01
    return 2 * float(defect) * (reach * reach + count)
