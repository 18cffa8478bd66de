"""The standard normal density times exp(slope * v) on an interval, for whole arrays of them."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from hplp_solver.numerics import special
from hplp_solver.numerics.interval import Interval, outward
from hplp_solver.numerics.rounding import around, roundoff
from hplp_solver.numerics.sums import bounded_sum

STEEP = 30.0  # This far from its centre the normal's tail nears underflow, and is near exponential.
MOST_LOG = 1e3  # More than the size of any double's logarithm.
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Tilted:
    """That is a normal centred on `slope`. Callers silence NumPy's floating-point warnings.

    It is mirrored so that the interval lies mostly in its lower tail, where `ndtr` is accurate.
    Where the interval is `steep`, the exponential that touches it at the nearer end stands in.
    """

    def __init__(self, slope: np.ndarray, lo: np.ndarray, hi: np.ndarray) -> None:
        self.slope, self.width = slope, hi - lo
        self.sign = np.where(2 * slope >= lo + hi, 1.0, -1.0)
        self.near, self.far = np.where(self.sign > 0, hi, lo), np.where(self.sign > 0, lo, hi)
        self.top, self.bottom = (self.sign * (end - slope) for end in (self.near, self.far))
        self.steep = self.top < -STEEP

    @cached_property
    def _masses(self) -> tuple[np.ndarray, np.ndarray]:
        """Below the interval and within it, or what of the exponential is within it."""
        below = ndtr(self.bottom)
        within = ndtr(self.top) - below
        if self.steep.any():
            within = np.where(self.steep, -np.expm1(self.top * self.width), within)
        return below, within

    @cached_property
    def log_mass(self) -> np.ndarray:
        """The log of the integral, to working precision."""
        scale = 0.5 * self.slope * self.slope
        if self.steep.any():
            peak = self.near * (self.slope - 0.5 * self.near) - LOG_ROOT_TWO_PI
            scale = np.where(self.steep, peak - np.log(-self.top), scale)
        return scale + np.log(self._masses[1])

    def enclosed(self) -> Interval:
        """The log of the product of the integrals along the first array axis."""
        slope = Interval.point(self.slope)
        top, bottom = (special.normal(around(end, 0.0)) for end in (self.top, self.bottom))
        logs = outward.log(top - bottom) + outward.square(slope) * 0.5
        if self.steep.any():
            # The exponential is too high by a factor of at most 1 + 2 / STEEP ** 2, on average.
            size = np.abs(self.near) * (np.abs(self.slope) + np.abs(self.near)) + MOST_LOG
            high = around(self.log_mass, roundoff(size))
            logs = Interval.where(self.steep, Interval(high.lo - 2 / self.top**2, high.hi), logs)
        return bounded_sum(logs)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """About the mean and the variance. They steer the search, and no bound rests on them."""
        at_top, at_bottom = (
            np.exp(-0.5 * end * end - LOG_ROOT_TWO_PI) / self._masses[1]
            for end in (self.top, self.bottom)
        )
        shift = at_bottom - at_top
        variance = 1 + self.bottom * at_bottom - self.top * at_top - shift * shift
        depth, flat = self.top - shift, self.width * self.width / 12
        if self.steep.any():
            depth = np.where(self.steep, 1 / (2 / self.width - self.top), depth)
            variance = np.where(self.steep, 1 / (1 / flat + self.top * self.top), variance)
        depth = np.fmax(np.fmin(depth, 0.5 * self.width), 0.0)
        return self.near - self.sign * depth, np.fmax(np.fmin(variance, flat), 1e-18)

    def draw(self, rng: np.random.Generator, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A point from each of these columns, and the log of its density over the normal's."""
        below, within, slope, top = (
            part[:, columns] for part in (*self._masses, self.slope, self.top)
        )
        shares = rng.random(slope.shape) * within
        depth = top - ndtri(below + shares)
        log_ratio = -self.log_mass.sum(axis=0)[columns]
        if self.steep.any():
            steep = top < -STEEP
            depth = np.where(steep, np.log1p(-shares) / top, depth)
            log_ratio += 0.5 * (depth * depth * steep).sum(axis=0)
        depth = np.clip(depth, 0.0, self.width[:, columns])
        points = self.near[:, columns] - self.sign[:, columns] * depth
        return points, log_ratio + np.einsum("ij,ij->j", slope, points)
