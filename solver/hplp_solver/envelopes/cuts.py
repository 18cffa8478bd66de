"""Where to touch and where to cut each box. These choices steer, and no bound rests on them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hplp_solver.envelopes.modes import Peak
from hplp_solver.numerics.interval import TINY, Interval
from hplp_solver.numerics.planes import Plane
from hplp_solver.numerics.tilted import Tilted

WILD = 8.0  # A gap, in logs, past which a plane says little of the function.
LEAST_SHARE = 0.1  # Of a wild box's blame, what every axis gets.
TIE_BREAK = 1e-6  # The blame of a unit of variance where nothing bends.
EDGE = 0.25  # A cut stays this share of the width away from the ends.
# In standard deviations:
SPACING = 3.0  # Cuts are even this near to a posterior's peak, and geometric beyond.
TANGENT_DISTANCE = 5.0  # Beyond this, tangents are so steep that they amplify all errors.
TAIL, LONG_TAIL = 2.0, 2.8  # A long tail is cut off at the first of these.


class BoxMoments(NamedTuple):
    """Of each box's envelope, along each axis."""

    mean: np.ndarray
    variance: np.ndarray


def edges(margins: Plane, moments: BoxMoments) -> tuple[np.ndarray, np.ndarray]:
    """How fast mass crosses each constraint as its margin moves, and each axis's part in that."""
    variances = np.square(margins.slopes) * moments.variance
    spreads = np.sqrt(variances.sum(axis=1)) + TINY
    means = (margins.slopes * moments.mean).sum(axis=1) + margins.heights
    nearness = np.exp(-0.5 * np.square(np.maximum(means, 0.0) / spreads))
    shares = np.nan_to_num(variances / np.square(spreads)[:, None])
    return nearness / spreads, np.einsum("kb,kdb->db", nearness, shares)


class MassShape:
    """The normal that fits a part's mass, along the boxes' axes. Only a posterior has `spreads`."""

    def __init__(self, mode: Peak, basis: np.ndarray, reach: float) -> None:
        self.peak = np.clip(basis.T @ mode.point, -reach, reach)[:, None]
        self._centre, self._spreads = (basis.T @ mode.centre)[:, None], None
        if mode.precision is not None:
            self._spreads = np.diag(basis.T @ mode.precision @ basis)[:, None] ** -0.5

    def anchor(self, box: Interval, slopes: np.ndarray) -> np.ndarray:
        """About where each box's mass lies: by the fitted posterior, or by a plane's slopes."""
        if self._spreads is None:
            return Tilted(slopes, box.lo, box.hi).moments()[0]
        scaled = box.map(lambda end: (end - self._centre) / self._spreads)
        mean = Tilted(np.zeros(slopes.shape), scaled.lo, scaled.hi).moments()[0]
        return self._centre + self._spreads * mean

    def near(self, anchor: np.ndarray) -> np.ndarray:
        """Moved towards a posterior's peak, if it is far out."""
        if self._spreads is None:
            return anchor
        distance = np.linalg.norm((anchor - self.peak) / self._spreads, axis=0)
        share = (TANGENT_DISTANCE + math.sqrt(len(anchor))) / distance
        return self.peak + (anchor - self.peak) * np.fmin(share, 1.0)

    def cuts(
        self,
        box: Interval,
        tilt: np.ndarray,
        moments: BoxMoments,
        chords: np.ndarray,
        steps: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each box's axis, or -1 if it is too thin, and the place along it.

        Each axis has a part in the gap between envelope and integrand, in logs: `chords` through
        the planes' own gaps, and `steps` through the constraints that cross the box.
        """
        spreads, (mean, variance) = self._spreads, moments
        others = steps + variance * (TIE_BREAK if spreads is None else 0.5 / np.square(spreads))
        unit = SPACING * (np.ones(self.peak.shape) if spreads is None else spreads)
        stretched = box.map(lambda end: np.arcsinh((end - self.peak) / unit))
        widths, scores = stretched.hi - stretched.lo, np.nan_to_num(chords + others)
        # Far from linear, blame says little about what a cut will gain, and width counts too.
        wild = (total := scores.sum(axis=0)) > WILD
        axis = np.where(wild, (scores + LEAST_SHARE * total) * widths, scores).argmax(axis=0)
        own = axis, np.arange(len(axis))
        lo, hi, middle, spread = box.lo[own], box.hi[own], mean[own], np.sqrt(variance[own])
        if spreads is not None:
            middle, spread = self.anchor(box, tilt)[own], np.minimum(spread, spreads[axis, 0])
        # A chord suffers from a tail that holds little mass, so that goes first.
        tail = np.where(hi - middle > middle - lo, hi, lo) - middle
        long = (np.abs(tail) > LONG_TAIL * spread) & (chords[own] > others[own])
        cut = middle + np.copysign(TAIL * spread, tail) * long
        if spreads is None:
            cut = np.clip(cut, lo + EDGE * (hi - lo), hi - EDGE * (hi - lo))
        else:
            peak, edge = self.peak[axis, 0], widths[own] * np.where(wild, 0.5, EDGE)
            place = np.arcsinh((cut - peak) / unit[axis, 0])
            place = np.clip(place, stretched.lo[own] + edge, stretched.hi[own] - edge)
            cut = peak + unit[axis, 0] * np.sinh(place)
        return np.where((lo < cut) & (cut < hi), axis, -1), cut
