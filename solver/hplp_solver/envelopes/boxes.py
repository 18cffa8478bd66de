"""An envelope by branch and bound: on each box, the exponential of a plane.

Where margins must not be negative, adding any positive multiples of them to the log weight only
raises it (Chernoff's bound). Under the normal density the result factorises over the axes.
"""

from __future__ import annotations

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.envelopes.cuts import BoxMoments, MassShape, edges
from hplp_solver.envelopes.modes import Peak, nonnegative_minimum
from hplp_solver.envelopes.parts import MARGINS, REST, WEIGHT, Part
from hplp_solver.envelopes.relaxation import PlaneRelaxation
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.numerics.planes import Plane, rotation_slack
from hplp_solver.numerics.rounding import around, inflated, roundoff
from hplp_solver.numerics.sums import log_sum
from hplp_solver.numerics.tilted import Tilted
from hplp_solver.workers import Workers, packed

MOST_PLANES = 8  # Further constraints only rule boxes out.
MOST_ROTATED_AXES = 64
LEAST_OWN_VARIANCE = 0.05  # A constraint gets an axis of its own if that keeps this much of it.
NEWTON_STEPS = 4
MOST_MULTIPLIER = 1e9
LEAST_SLOPE = 1e-150  # Its square must not underflow.
FLOATS_AT_ONCE = 1 << 20
MOST_STORED_FLOATS = 1 << 24
LEAST_SHARED_WORK = 20_000  # Less is done sooner than it is sent to workers.


class Tiling(NamedTuple):
    """Boxes, one a column."""

    lo: np.ndarray
    hi: np.ndarray
    slopes: np.ndarray  # Of the envelope's plane.
    multipliers: np.ndarray
    log_lower: np.ndarray
    log_upper: np.ndarray
    axis: np.ndarray  # Where to split next.
    cut: np.ndarray

    def take(self, where: np.ndarray) -> Tiling:
        return Tiling(*(field[..., where] for field in self))


class Tiles:
    """Draws in proportion to the envelope on some boxes."""

    def __init__(self, cells: Tiling, rotation: np.ndarray | None, reach: float) -> None:
        self._tilted = Tilted(cells.slopes, cells.lo, cells.hi)
        self._rotation, self._reach = rotation, reach
        weights = np.exp(cells.log_upper - cells.log_upper.max())
        self._chances = weights / weights.sum()
        self.cost = 0.05 + 0.05 * len(cells.lo)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the log of their density over the prior's: infinite where not covered."""
        edges = np.cumsum(self._chances)
        columns = np.searchsorted(edges, np.sort(rng.random(count)) * edges[-1], "right")
        points, log_ratio = self._tilted.draw(rng, columns)
        if self._rotation is not None:
            points = self._rotation @ points
            log_ratio[np.abs(points).max(axis=0) > self._reach] = INF
        return points, log_ratio + np.log(self._chances[columns])


def _joined(parts: list[Tiling]) -> Tiling:
    return Tiling(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


def _rotation(mode: Peak) -> np.ndarray | None:
    """To the axes of the posterior, in which boxes can follow its shape."""
    size, precision = len(mode.point), mode.precision
    if precision is None or not 1 < size <= MOST_ROTATED_AXES:
        return None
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


def _shrunk(box: Interval, plane: Plane) -> Interval:
    """Without its margins where the plane is negative; an end passes the other if all of it is."""
    slopes = plane.slopes
    room = plane.greatest(box) / np.abs(slopes)
    lo = np.where(slopes > 0, around(box.hi - room, roundoff(np.abs(room))).lo, -INF)
    hi = np.where(slopes < 0, around(box.lo + room, roundoff(np.abs(room))).hi, INF)
    return box.meet(Interval(lo, hi))


def _inside(box: Interval, plane: Plane) -> Interval:
    """A part of each box that is meant to keep the plane negative. The steepest axes give way."""
    slopes, excess = plane.slopes, inflated(np.maximum(plane.greatest(box), 0.0))
    stakes = np.square(slopes * (box.hi - box.lo))
    shifts = np.nan_to_num(excess * stakes / stakes.sum(axis=0) / slopes, posinf=0.0, neginf=0.0)
    return Interval(box.lo - np.minimum(shifts, 0.0), box.hi - np.maximum(shifts, 0.0))


class Linearised(NamedTuple):
    """What planes show of some boxes. Arrays are by margin, by axis and by box."""

    box: Interval  # Less what the margins rule out.
    empty: np.ndarray
    log_lower: np.ndarray
    weight: Plane
    margins: Plane  # Scaled to slopes of length 1; level and positive where none was found.
    scales: np.ndarray  # What they were multiplied by.
    weight_blame: np.ndarray
    margin_blame: np.ndarray


class BoxCover:
    """Covers the points within `reach` on every axis, and on every rotated one if there are any.

    If `two_sided`, splits serve lower bounds too.
    """

    def __init__(self, part: Part, mode: Peak, reach: float, two_sided: bool, budget: Budget):
        self.part, self.reach, self.two_sided, self.budget = part, reach, two_sided, budget
        size, self._rotation = len(part.axes), _rotation(mode)
        self._basis = np.eye(size) if self._rotation is None else self._rotation
        self._slack = rotation_slack(self._basis, reach * math.sqrt(size))
        self._shape = MassShape(mode, self._basis, reach)
        self._planes = np.argsort(mode.distances)[:MOST_PLANES]
        above = np.eye(part.count + 2)[:, [WEIGHT, *(2 + self._planes)]]
        self._seeds = np.hstack([above, -above])
        self._chunk = max(FLOATS_AT_ONCE // (part.tape.size * (size + 2 * len(above.T))), 1)
        ends, multipliers = np.full((size, 1), reach), np.zeros((len(self._planes), 1))
        self._keep(self._measure(Interval(-ends, ends), self._shape.peak, multipliers))

    @property
    def faces(self) -> int:
        """Of the region that is covered."""
        return len(self._basis) * (2 if self._rotation is None else 4)

    def _keep(self, cells: Tiling) -> None:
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

    def split(self, chosen: np.ndarray, workers: Workers | None = None) -> None:
        """Halves the boxes where `chosen` is true."""
        parents = self.cells.take(np.tile(np.flatnonzero(chosen), 2))
        count, found = len(parents.cut), [self.cells.take(~chosen)]
        left, right = np.split(np.arange(count), 2)
        parents.hi[parents.axis[left], left] = parents.cut[left]
        parents.lo[parents.axis[right], right] = parents.cut[right]
        if workers and workers.ready(__name__) and (work := self.cost(count)) > LEAST_SHARED_WORK:
            shares = np.array_split(np.arange(count), min(workers.count, count))
            found += workers.map(packed(self._portable()._remeasure), map(parents.take, shares))
            self.budget.check(work // len(shares))
        elif count:
            found.append(self._remeasure(parents))
        self._keep(_joined(found))

    def _portable(self) -> BoxCover:
        """Without the stored boxes and the graph, which a worker does not need."""
        cover, part = copy(self), copy(self.part)
        del cover.cells, cover._source, part.weight, part.margins
        cover.part, cover.budget = part, Budget()
        return cover

    def _remeasure(self, cells: Tiling) -> Tiling:
        count, found = len(cells.cut), []
        for start in range(0, count, self._chunk):
            own = cells.take(np.arange(start, min(start + self._chunk, count)))
            box = Interval(own.lo, own.hi)
            with np.errstate(all="ignore"):
                anchor = self._shape.anchor(box, own.slopes)
                found.append(self._measure(box, anchor, own.multipliers))
        return _joined(found)

    def _measure(self, box: Interval, anchor: np.ndarray, multipliers: np.ndarray) -> Tiling:
        self.budget.check(self.cost(box.lo.shape[1]))
        found = self._linearised(box, anchor)
        box, weight, margins = found.box, found.weight, found.margins
        multipliers, moments = _tilt(box, weight, margins, multipliers * (found.scales > 0))
        tilt = weight.slopes + np.einsum("kb,kdb->db", multipliers, margins.slopes)
        size = (multipliers * margins.size(box)).sum(axis=0) + Plane(tilt, np.zeros(1)).size(box)
        height = weight.heights + (multipliers * margins.heights).sum(axis=0)
        mass = Tilted(tilt, box.lo, box.hi).enclosed()
        log_upper = (mass + around(height, roundoff(size, len(multipliers))) + self._slack).hi
        sharpness, steps = edges(margins, moments)
        pulls = np.where(found.scales > 0, (multipliers + sharpness) * found.scales, 1.0)
        chords = found.weight_blame + np.einsum(
            "kb,kdb->db", np.nan_to_num(pulls), found.margin_blame
        )
        axis, cut = self._shape.cuts(box, tilt, moments, chords, steps)
        log_upper = np.where(found.empty, -INF, log_upper)
        return Tiling(box.lo, box.hi, tilt, multipliers, found.log_lower, log_upper, axis, cut)

    def _linearised(self, box: Interval, anchor: np.ndarray) -> Linearised:
        part, reach = self.part, INF if self._rotation is None else self.reach
        relaxed = PlaneRelaxation(
            part.tape, part.axes, self._basis, box, self._shape.near(anchor), reach
        )
        ranges, (slopes, heights, blame) = relaxed.ranges, relaxed.planes(self._seeds)
        half = len(slopes) // 2  # The planes after this lie above the negated roots.
        log_lower = np.where(
            relaxed.within, self._lower(box, ranges, slopes[half:], heights[half:]), -INF
        )
        weight = self._lesser(box, Plane(slopes[0], heights[0]), ranges.hi[WEIGHT])
        empty = relaxed.beyond | (ranges.hi[REST] < 1) | (ranges.hi[MARGINS] < 0).any(axis=0)
        for k in range(1, half):
            smaller = _shrunk(box, Plane(slopes[k], heights[k]))
            empty |= (smaller.lo >= smaller.hi).any(axis=0)
            box = Interval.where(empty, box, smaller)
        lengths = np.sqrt(np.square(slopes[1:half]).sum(axis=1))
        usable = np.isfinite(heights[1:half]) & (lengths > LEAST_SLOPE) & (lengths < INF)
        scales = np.where(usable, 1 / lengths, 0.0)
        margins = Plane(
            slopes[1:half] * scales[:, None], np.where(usable, heights[1:half] * scales, 1.0)
        )
        own = blame[0] + relaxed.unsettled / np.maximum(relaxed.unsettled.sum(axis=0), 1.0)
        own += blame[half] if self.two_sided else 0.0
        return Linearised(box, empty, log_lower, weight, margins, scales, own, blame[1:half])

    def _lesser(self, box: Interval, weight: Plane, greatest: np.ndarray) -> Plane:
        """The weight's greatest value is a plane too, and on wide boxes it may be the lower one."""
        greatest, level = np.fmin(greatest, self.part.ceiling), np.ones(len(greatest), bool)
        if self.part.weighted:
            sloped, even = (
                Tilted(slopes, box.lo, box.hi).log_mass.sum(axis=0)
                for slopes in (weight.slopes, np.zeros(box.lo.shape))
            )
            level = ~(sloped + weight.heights < even + greatest)
        return Plane(np.where(level, 0.0, weight.slopes), np.where(level, greatest, weight.heights))

    def _lower(
        self, box: Interval, ranges: Interval, slopes: np.ndarray, heights: np.ndarray
    ) -> np.ndarray:
        """From planes above the negated weight and margins: the part of a box where all is sure."""
        sure = ranges.lo[MARGINS] > 0
        for k, margin in enumerate(self._planes, 1):
            box = Interval.where(sure[margin], box, _inside(box, Plane(slopes[k], heights[k])))
        for k, margin in enumerate(self._planes, 1):
            sure[margin] |= Plane(slopes[k], heights[k]).greatest(box) < 0
        held = sure.all(axis=0) & (ranges.lo[REST] > 0) & (box.lo < box.hi).all(axis=0)
        logs = np.full(len(held), -INF)
        if held.any():
            mass = Tilted(-slopes[0][:, held], box.lo[:, held], box.hi[:, held]).enclosed()
            logs[held] = (mass - heights[0][held] - self._slack).lo
        return logs

    def source(self) -> Tiles:
        self._source = self._source or Tiles(self.cells, self._rotation, self.reach)
        return self._source


def _tilt(
    box: Interval, weight: Plane, margins: Plane, start: np.ndarray
) -> tuple[np.ndarray, BoxMoments]:
    """Multipliers that about minimise each envelope's mass, by Newton's method."""
    best, trial, least = start, start, np.full(start.shape[1], INF)
    mean = variance = np.zeros(box.lo.shape)
    across, heights = margins
    for step in range(NEWTON_STEPS if len(start) else 1):
        tilted = Tilted(weight.slopes + np.einsum("kb,kdb->db", trial, across), box.lo, box.hi)
        value = tilted.log_mass.sum(axis=0) + (trial * heights).sum(axis=0)
        better = (value < least) | (step == 0)
        best, least = np.where(better, trial, best), np.where(better, value, least)
        mean, variance = (
            np.where(better, *pair) for pair in zip(tilted.moments(), (mean, variance), strict=True)
        )
        if len(start):
            curvature = np.einsum("kdb,ldb->bkl", across * variance, across)
            slope = (across * mean).sum(axis=1) + heights - np.einsum("bkl,lb->kb", curvature, best)
            newton = np.nan_to_num(nonnegative_minimum(curvature, slope.T).T)
            trial = np.where(better, np.minimum(newton, MOST_MULTIPLIER), best + (trial - best) / 4)
    return best, BoxMoments(mean, variance)
