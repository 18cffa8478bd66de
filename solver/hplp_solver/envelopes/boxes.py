"""An envelope by branch and bound: on each box, the exponential of a plane.

Where margins must not be negative, adding any positive multiples of them to the log weight only
raises it (Chernoff's bound). Under the normal density the result factorises over the axes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.envelopes.modes import Mode, nonnegative_minimum
from hplp_solver.envelopes.parts import MARGINS, REST, WEIGHT, Part
from hplp_solver.envelopes.relaxation import Relaxation
from hplp_solver.numerics.interval import INF, TINY, Interval
from hplp_solver.numerics.planes import around, rotation_slack
from hplp_solver.numerics.rounding import rounding
from hplp_solver.numerics.tilted import Tilted, log_sum

MOST_PLANES = 8  # Further constraints only rule boxes out.
MOST_ROTATED_AXES = 64
LEAST_OWN_VARIANCE = 0.05  # A constraint gets an axis of its own if that keeps this much of it.
NEWTON_STEPS = 4
WILD = 8.0  # A gap, in logs, past which a plane says little of the function.
SPACING = 3.0  # Cuts are even within this many posterior deviations, and geometric beyond.
LEAST_SHARE = 0.1  # Of a wild box's blame, what every axis gets.
TANGENT_DISTANCE = 5.0  # In posterior deviations from the mode.
TAIL = 2.0  # Standard deviations from the mean at which a long tail is cut off.
FLOATS_AT_ONCE = 1 << 20
MOST_STORED_FLOATS = 1 << 24
EDGE = 0.25  # A cut that serves a chord stays this share of the width away from the ends.


class Cells(NamedTuple):
    """Boxes, one a column."""

    lo: np.ndarray
    hi: np.ndarray
    slopes: np.ndarray  # Of the envelope's plane.
    multipliers: np.ndarray
    log_lower: np.ndarray
    log_upper: np.ndarray
    axis: np.ndarray  # Where to split next.
    cut: np.ndarray

    def take(self, where: np.ndarray) -> Cells:
        return Cells(*(field[..., where] for field in self))


class Tiles:
    """Draws in proportion to the envelope on some boxes."""

    def __init__(self, cells: Cells, rotation: np.ndarray | None) -> None:
        self._tilted, self._rotation = Tilted(cells.slopes, cells.lo, cells.hi), rotation
        weights = np.exp(cells.log_upper - cells.log_upper.max())
        self._chances = weights / weights.sum()
        self.cost = 0.05 + 0.05 * len(cells.lo)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the log of their density over the prior's."""
        edges = np.cumsum(self._chances)
        columns = np.searchsorted(edges, np.sort(rng.random(count)) * edges[-1], "right")
        points, log_ratio = self._tilted.draw(rng, columns)
        points = points if self._rotation is None else self._rotation @ points
        return points, log_ratio + np.log(self._chances[columns])


def _joined(parts: list[Cells]) -> Cells:
    return Cells(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


def _rotation(mode: Mode) -> np.ndarray:
    """To the axes of the posterior, in which boxes can follow its shape."""
    size, precision = len(mode.point), mode.precision
    if precision is None or not 1 < size <= MOST_ROTATED_AXES:
        return np.eye(size)
    if len(mode.distances):
        normal = mode.normals[:, mode.distances.argmin()]
        own = normal @ precision @ normal * (normal @ np.linalg.solve(precision, normal))
        if 0 < own < 1 / LEAST_OWN_VARIANCE:  # Then boxes end exactly at the constraint.
            basis = np.linalg.qr(normal[:, None], "complete")[0]
            basis[:, 1:] = (
                basis[:, 1:] @ np.linalg.eigh(basis[:, 1:].T @ precision @ basis[:, 1:])[1]
            )
            return basis
    return np.linalg.eigh(precision)[1]


def _extremes(slopes: np.ndarray, intercept: np.ndarray, box: Interval) -> np.ndarray:
    """At least the greatest value of a plane on each box."""
    terms = slopes * np.where(slopes > 0, box.hi, box.lo)
    size = (np.abs(slopes) * box.magnitude()).sum(axis=0) + np.abs(intercept)
    return around(terms.sum(axis=0) + intercept, rounding(len(slopes)) * size).hi


def _shrunk(box: Interval, slopes: np.ndarray, intercept: np.ndarray) -> Interval:
    """Without its margins where the plane is negative; an end passes the other if all of it is."""
    room = _extremes(slopes, intercept, box) / np.abs(slopes)
    lo = np.where(slopes > 0, around(box.hi - room, rounding(0) * np.abs(room)).lo, -INF)
    hi = np.where(slopes < 0, around(box.lo + room, rounding(0) * np.abs(room)).hi, INF)
    return box.meet(Interval(lo, hi))


def _inside(box: Interval, slopes: np.ndarray, intercept: np.ndarray) -> Interval:
    """A part of each box that is meant to keep the plane negative. The steepest axes give way."""
    excess = np.maximum(_extremes(slopes, intercept, box), 0.0) * (1 + 1e-9)
    stakes = np.square(slopes * (box.hi - box.lo))
    shifts = np.nan_to_num(excess * stakes / stakes.sum(axis=0) / slopes, posinf=0.0, neginf=0.0)
    return Interval(box.lo - np.minimum(shifts, 0.0), box.hi - np.maximum(shifts, 0.0))


class Boxes:
    """Covers the cube of half-width `reach`. If `two_sided`, splits serve lower bounds too."""

    def __init__(self, part: Part, mode: Mode, reach: float, two_sided: bool, budget: Budget):
        self.part, self.reach, self.two_sided, self.budget = part, reach, two_sided, budget
        size = len(part.axes)
        self.rotation = _rotation(mode)
        self._slack = rotation_slack(self.rotation, reach * math.sqrt(size))
        self._centre, self._spreads = (self.rotation.T @ mode.centre)[:, None], None
        if mode.precision is not None:
            self._spreads = (
                np.diag(self.rotation.T @ mode.precision @ self.rotation)[:, None] ** -0.5
            )
        self._planes = np.argsort(mode.distances)[:MOST_PLANES]
        above = np.eye(part.count + 2)[:, [WEIGHT, *(2 + self._planes)]]
        self._seeds = np.hstack([above, -above])
        self._chunk = max(FLOATS_AT_ONCE // (part.tape.size * (size + 2 * len(above.T))), 1)
        ends = np.full((size, 1), reach)
        anchor = self._peak = np.clip(self.rotation.T @ mode.point, -reach, reach)[:, None]
        self._keep(self._measure(Interval(-ends, ends), anchor, np.zeros((len(self._planes), 1))))

    def _keep(self, cells: Cells) -> None:
        self.cells = cells.take(cells.log_upper > -INF)
        self.log_mass = log_sum(Interval(self.cells.log_lower, self.cells.log_upper))
        self._source: Tiles | None = None

    @property
    def full(self) -> bool:
        return 4 * self.cells.lo.size > MOST_STORED_FLOATS

    def log_gaps(self) -> np.ndarray:
        cells = self.cells
        gaps = cells.log_upper + np.log1p(-np.exp(cells.log_lower - cells.log_upper))
        return np.where(cells.axis < 0, -INF, gaps)

    def cost(self, count: int) -> int:
        """The work of measuring this many boxes."""
        tape, size, outputs = self.part.tape, len(self.part.axes), self._seeds.shape[1]
        each = tape.size * (0.06 + 0.012 * size + 0.015 * outputs) + size * (1 + 0.1 * outputs)
        return int(count * each + (-(-count // self._chunk)) * (1000 + 150 * len(tape.steps)))

    def split(self, chosen: np.ndarray) -> None:
        """Halves the boxes where `chosen` is true."""
        parents = self.cells.take(np.tile(np.flatnonzero(chosen), 2))
        count, found = len(parents.cut), [self.cells.take(~chosen)]
        left, right = np.split(np.arange(count), 2)
        parents.hi[parents.axis[left], left] = parents.cut[left]
        parents.lo[parents.axis[right], right] = parents.cut[right]
        for start in range(0, count, self._chunk):
            own = parents.take(np.arange(start, min(start + self._chunk, count)))
            box = Interval(own.lo, own.hi)
            found.append(self._measure(box, self._anchor(box, own.slopes), own.multipliers))
        self._keep(_joined(found))

    def _anchor(self, box: Interval, slopes: np.ndarray) -> np.ndarray:
        """About where each box's mass lies: by the fitted posterior, or by its parent's plane."""
        if self._spreads is None:
            return Tilted(slopes, box.lo, box.hi).moments()[0]
        scaled = box.map(lambda end: (end - self._centre) / self._spreads)
        mean = Tilted(np.zeros(slopes.shape), scaled.lo, scaled.hi).moments()[0]
        return self._centre + self._spreads * mean

    def _measure(self, box: Interval, anchor: np.ndarray, multipliers: np.ndarray) -> Cells:
        self.budget.check(self.cost(box.lo.shape[1]))
        if self._spreads is not None:  # Tangents far out are so steep that they amplify all errors.
            distance = np.linalg.norm((anchor - self._peak) / self._spreads, axis=0)
            near = (TANGENT_DISTANCE + math.sqrt(len(anchor))) / distance
            anchor = self._peak + (anchor - self._peak) * np.fmin(near, 1.0)
        relaxed = Relaxation(self.part.tape, self.part.axes, self.rotation, box, anchor)
        ranges, (slopes, heights, blame) = relaxed.ranges, relaxed.planes(self._seeds)
        half, count = len(slopes) // 2, len(self._planes)
        # The weight's own range is a plane too, and on wide boxes it may be the lower one.
        level = np.ones(len(anchor.T), bool)
        if self.part.weighted:
            sloped, even = (
                Tilted(s, box.lo, box.hi).log_mass.sum(axis=0) for s in (slopes[0], 0 * anchor)
            )
            level = ~(sloped + heights[0] < even + ranges.hi[WEIGHT])
        slopes[0] = np.where(level, 0.0, slopes[0])
        heights[0] = np.where(level, ranges.hi[WEIGHT], heights[0])
        log_lower = self._lower(box, ranges, slopes[half:], heights[half:])
        empty = (ranges.hi[REST] < 1) | (ranges.hi[MARGINS] < 0).any(axis=0)
        for k in range(1, count + 1):
            smaller = _shrunk(box, slopes[k], heights[k])
            empty |= (smaller.lo >= smaller.hi).any(axis=0)
            box = Interval.where(empty, box, smaller)
        norms = np.sqrt(np.square(slopes[1:half]).sum(axis=1))
        usable = np.isfinite(heights[1:half]) & (norms > 1e-100)
        scales = np.where(usable, 1 / norms, 0.0)
        across = slopes[1:half] * scales[:, None], np.where(usable, heights[1:half] * scales, 1.0)
        multipliers, mean, variance = _tilt(box, slopes[0], *across, multipliers * usable)
        tilt = slopes[0] + np.einsum("kb,kdb->db", multipliers, across[0])
        sizes = (np.abs(across[0]) * box.magnitude()).sum(axis=1) + np.abs(across[1])
        size = (multipliers * sizes).sum(axis=0) + (np.abs(tilt) * box.magnitude()).sum(axis=0)
        height = around(heights[0] + (multipliers * across[1]).sum(axis=0), rounding(count) * size)
        log_upper = (Tilted(tilt, box.lo, box.hi).enclosed() + height + self._slack).hi
        # Each axis is charged with its part in the gap between envelope and integrand, in logs.
        stakes = np.square(across[0]) * variance
        spreads = np.sqrt(stakes.sum(axis=1)) + TINY
        distances = np.maximum((across[0] * mean).sum(axis=1) + across[1], 0.0) / spreads
        nearness = np.exp(-0.5 * np.square(distances))
        pulls = np.where(usable, (multipliers + nearness / spreads) * scales, 1.0)
        chords = blame[0] + np.einsum("kb,kdb->db", np.nan_to_num(pulls), blame[1:half])
        chords += relaxed.unsettled / np.maximum(relaxed.unsettled.sum(axis=0), 1.0)
        chords += blame[half] if self.two_sided else 0.0
        others = np.einsum(
            "kb,kdb->db", nearness, np.nan_to_num(stakes / np.square(spreads)[:, None])
        )
        others += variance * (1e-6 if self._spreads is None else 0.5 / np.square(self._spreads))
        scores = np.nan_to_num(chords + others)
        # Far from linear, blame says little about what a cut will gain, and width counts too.
        unit = 1.0 if self._spreads is None else self._spreads
        stretched = box.map(lambda end: np.arcsinh((end - self._peak) / unit / SPACING))
        widths = stretched.hi - stretched.lo
        total = scores.sum(axis=0)
        axis = np.where(total > WILD, (scores + LEAST_SHARE * total) * widths, scores).argmax(
            axis=0
        )
        own = axis, np.arange(len(axis))
        lo, hi = box.lo[own], box.hi[own]
        middle, spread = mean[own], np.sqrt(variance[own])
        if self._spreads is not None:
            middle, spread = (
                self._anchor(box, tilt)[own],
                np.minimum(spread, self._spreads[axis, 0]),
            )
        # A chord suffers from a tail that holds little mass, so that goes first.
        side, chorded = np.where(hi - middle > middle - lo, 1.0, -1.0), chords[own] > others[own]
        long = np.maximum(hi - middle, middle - lo) > 1.4 * TAIL * spread
        cut = middle + side * TAIL * spread * (long & chorded)
        if self._spreads is None:
            cut = np.clip(cut, lo + EDGE * (hi - lo), hi - EDGE * (hi - lo))
        else:
            peak, unit = self._peak[axis, 0], SPACING * self._spreads[axis, 0]
            edge = widths[own] * np.where(total > WILD, 0.5, EDGE)
            cut = np.clip(
                np.arcsinh((cut - peak) / unit), stretched.lo[own] + edge, stretched.hi[own] - edge
            )
            cut = peak + unit * np.sinh(cut)
        return Cells(
            box.lo, box.hi, tilt, multipliers, log_lower, np.where(empty, -INF, log_upper),
            np.where((lo < cut) & (cut < hi), axis, -1), cut,
        )  # fmt: skip

    def _lower(
        self, box: Interval, ranges: Interval, slopes: np.ndarray, heights: np.ndarray
    ) -> np.ndarray:
        """From planes above the negated weight and margins: the part of a box where all is sure."""
        sure = ranges.lo[MARGINS] > 0
        for k, margin in enumerate(self._planes, 1):
            box = Interval.where(sure[margin], box, _inside(box, slopes[k], heights[k]))
        for k, margin in enumerate(self._planes, 1):
            sure[margin] |= _extremes(slopes[k], heights[k], box) < 0
        held = sure.all(axis=0) & (ranges.lo[REST] > 0) & (box.lo < box.hi).all(axis=0)
        logs = np.full(len(held), -INF)
        if held.any():
            mass = Tilted(-slopes[0][:, held], box.lo[:, held], box.hi[:, held]).enclosed()
            logs[held] = (mass - heights[0][held] - self._slack).lo
        return logs

    def source(self) -> Tiles:
        cells = self.cells
        self._source = self._source or Tiles(
            cells, None if self._spreads is None else self.rotation
        )
        return self._source


def _tilt(
    box: Interval, slopes: np.ndarray, across: np.ndarray, heights: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Multipliers that about minimise each envelope's mass, and its mean and variance there."""
    best, trial, least = start, start, np.full(start.shape[1], INF)
    mean = variance = np.zeros(slopes.shape)
    for step in range(NEWTON_STEPS if len(start) else 1):
        tilted = Tilted(slopes + np.einsum("kb,kdb->db", trial, across), box.lo, box.hi)
        value = tilted.log_mass.sum(axis=0) + (trial * heights).sum(axis=0)
        better = (value < least) | (step == 0)
        best, least = np.where(better, trial, best), np.where(better, value, least)
        mean, variance = (
            np.where(better, *pair) for pair in zip(tilted.moments(), (mean, variance), strict=True)
        )
        if len(start):
            curvature = np.einsum("kdb,ldb->bkl", across * variance, across)
            slope = ((across * mean).sum(axis=1) + heights).T - (curvature @ best.T[..., None])[
                ..., 0
            ]
            newton = np.clip(np.nan_to_num(nonnegative_minimum(curvature, slope).T), 0, 1e9)
            trial = np.where(better, newton, best + (trial - best) / 4)
    return best, mean, variance
