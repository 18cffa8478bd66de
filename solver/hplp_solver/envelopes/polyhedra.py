"""An envelope for linear constraints, by Genz's sequential conditioning with Botev's tilting.

In a basis that makes the constraints triangular, each coordinate is drawn from a shifted normal,
within its own constraint. The log weight of that is concave, so a tangent plane bounds it, and the
shifts are chosen to make the plane level. One constraint gives the half-space itself.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hplp_solver.ir.operators import LOG_NORMAL_CDF
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.numerics.planes import rotation_slack
from hplp_solver.numerics.rounding import around, centred, roundoff
from hplp_solver.numerics.sums import bounded_sum
from hplp_solver.numerics.tilted import LOG_ROOT_TWO_PI

LEAST_OWN_PART = 1e-3  # A constraint that depends this nearly on earlier ones is left out.
SLACK_DISTANCE = 3.5  # So is one that is likely to hold by this many standard deviations.
NEWTON_STEPS = 30


def _hazard(x: np.ndarray) -> np.ndarray:
    """The slope of log Phi."""
    return np.exp(-0.5 * x * x - LOG_ROOT_TWO_PI - log_ndtr(x))


def _ordered(normals: np.ndarray, heights: np.ndarray) -> list[int]:
    """Each time the constraint least likely to hold, given the means so far (Gibson's order)."""
    rest, heights, order = normals.copy(), heights.copy(), list[int]()
    while True:
        lengths = np.linalg.norm(rest, axis=1)
        distances = np.where(lengths > LEAST_OWN_PART, heights / lengths, INF)
        best = int(distances.argmin())
        if distances[best] > (SLACK_DISTANCE if order else 1e300):
            return order
        order.append(best)
        direction = rest[best] / lengths[best]
        along = rest @ direction
        heights += along * _hazard(distances[best])
        rest -= along[:, None] * direction


class Polyhedron:
    """Covers the points within `reach` on every axis where slopes @ point + heights >= 0.

    `log_mass` bounds their probability; the lower end is left to others.
    """

    def __init__(self, slopes: np.ndarray, heights: np.ndarray, reach: float) -> None:
        self.reach, size = reach, slopes.shape[1]
        lengths = np.linalg.norm(slopes, axis=1)
        slopes, heights = slopes / lengths[:, None], heights / lengths
        order = _ordered(slopes, heights)
        slopes, heights = slopes[order], heights[order]
        basis, upper = np.linalg.qr(slopes.T)
        self._basis, own = basis * np.sign(np.diag(upper)), np.abs(np.diag(upper))
        # Constraint k reads z[k] + links[k] @ z + offsets[k] >= 0, for z = basis' point.
        triangle = np.tril(slopes @ self._basis / own[:, None], -1) + np.eye(len(order))
        self._links = triangle - np.eye(len(order))
        defect = np.abs(slopes / own[:, None] - triangle @ self._basis.T).sum(axis=1)
        defect += roundoff(size * np.abs(triangle).sum(axis=1), size)
        self._offsets = around(
            heights / own, defect * reach + roundoff(np.abs(heights / own), size)
        ).hi
        self._shifts, bound = self._level(triangle, reach * math.sqrt(size) * 1.01)
        bound = around(bound, rotation_slack(self._basis, reach * math.sqrt(size))).hi
        self.log_mass = Interval(-INF, float(bound))
        self.cost = 0.015 * size + len(order) * (0.05 + 0.0005 * size)

    def _level(self, triangle: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
        """Solves for the points where log Phi is touched, and bounds the log weight from them."""
        links, offsets, eye = self._links, self._offsets, np.eye(len(triangle))
        coupling, touch = triangle @ triangle.T - eye, offsets.copy()
        for _ in range(NEWTON_STEPS):
            rates = _hazard(touch)
            residual = touch - offsets - coupling @ rates
            if not np.abs(residual).max() > 1e-9:
                break
            step = np.linalg.solve(
                eye + coupling * np.clip(rates * (touch + rates), 0, 1), residual
            )
            touch = np.clip(touch - step, -1e3, 1e3)
        point = Interval.point(np.nan_to_num(touch))
        logs = LOG_NORMAL_CDF.interval(point)  # type: ignore[misc]
        rates, doubt = centred(LOG_NORMAL_CDF.slope(point))
        shifts = links.T @ rates
        terms = np.array([shifts * shifts / 2, logs.hi, rates * (shifts + offsets - point.lo)])
        # What rounding leaves of the slopes acts on coordinates that are within the radius.
        spans = (
            np.abs(shifts) + np.abs(offsets) + np.abs(point.lo) + np.abs(links).sum(axis=1) * radius
        )
        slack = (doubt + roundoff(np.abs(rates), len(eye))) @ spans
        return shifts, float(around(bounded_sum(terms.ravel()).hi, slack).hi)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the log of their density over the prior's: infinite where not covered."""
        own, log_ratio = np.empty((len(self._shifts), count)), np.zeros(count)
        for k, shift in enumerate(self._shifts):
            masses = ndtr(shift + self._offsets[k] + (self._links[k, :k] @ own[:k] if k else 0.0))
            own[k] = np.clip(shift - ndtri(rng.random(count) * masses), -1e6, 1e6)
            log_ratio += shift * (own[k] - shift / 2) - np.log(masses)
        points = rng.standard_normal((len(self._basis), count))
        points += self._basis @ (own - self._basis.T @ points)
        return points, np.where(np.abs(points).max(axis=0) <= self.reach, log_ratio, INF)
