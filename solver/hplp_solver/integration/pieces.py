"""Functions and measures on the cells of a lattice: the two operands of a convolution."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hplp_solver.integration import laws
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.plan import Plan, SlotLaw
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import TINY, Interval
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.numerics.taylor import Array, Taylor
from hplp_solver.trampoline import Steps

SUBDIVISIONS, SUBDIVISION_ROUNDS = 32, 3
ROUGH_SHARE, ROUGH_MULTIPLE = 0.01, 100  # Of the whole error, and of the mean, in one rough piece.


class Pieces(NamedTuple):
    """A function's models on the lattice's cells, some subdivided, then on two infinite cells."""

    edges: Array
    starts: Array  # The first piece of each lattice cell.
    share: Array  # Of its lattice cell's width.
    centre: Array
    slope: Array
    radius: Array
    lo: Array  # These two have the infinite cells at their ends.
    hi: Array
    exponent: int
    step: float

    def counts(self) -> Array:
        return np.diff(self.starts, append=len(self.share))

    def per_cell(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)


def _models(evaluator: Evaluator, plan: Plan, lo: Array, hi: Array) -> Steps[Taylor]:
    step, rows = evaluator.chunk(plan, 1), []
    for start in range(0, len(lo), step):
        x = Taylor.axis(0, lo[start : start + step], hi[start : start + step])
        y = evaluator.evaluate(plan, [semiring.ZERO, x]).narrowed().settled()
        fields = (
            y.centre,
            y.slopes.get(0, 0.0),
            y.radius,
            y.lo,
            y.hi,
            0 if y.exponent is None else y.exponent,
        )
        rows.append(np.stack(np.broadcast_arrays(*fields, x.lo)[:-1]))
        yield
    centre, slope, radius, low, high, exponent = np.concatenate(rows, axis=1)
    return Taylor(
        centre, {0: slope}, radius, low, high, exponent.astype(np.int64) if exponent.any() else None
    )


def pieces_of(evaluator: Evaluator, plan: Plan, points: Array, parts: int = 1) -> Steps[Pieces]:
    """Each cell between the points has at least this many parts, a power of 2."""
    cuts = evaluator.spreads.jumps(plan)
    if parts > 1:
        cuts = np.append(
            cuts, np.add.outer(points, np.arange(1, parts) / parts * np.ptp(points[:2]))
        )
    edges = np.concatenate(
        [[-np.inf], np.union1d(points, cuts[(cuts > points[0]) & (cuts < points[-1])]), [np.inf]]
    )
    lo, hi = edges[:-1], edges[1:]
    models = yield _models(evaluator, plan, lo, hi)
    exponent = 0 if models.exponent is None else int(semiring.exponent_of(models)[1:-1].max())

    def rows(y: Taylor) -> Array:
        y = semiring.rescaled(y, exponent) if y.exponent is not None or exponent else y
        return np.stack([y.centre, y.slopes[0], y.radius, y.lo, y.hi])

    data = rows(models)
    for _ in range(SUBDIVISION_ROUNDS):  # Narrows down jumps and sharp bends.
        error = np.where(np.isfinite(hi - lo), data[2] * (hi - lo), 0.0)
        rough = np.flatnonzero(error > error.sum() * max(ROUGH_SHARE, ROUGH_MULTIPLE / len(error)))
        if not len(rough):
            break
        fine = np.linspace(lo[rough], hi[rough], SUBDIVISIONS + 1, axis=1)
        fine = np.minimum(fine, hi[rough, None])
        new_lo, new_hi = fine[:, :-1].ravel(), fine[:, 1:].ravel()
        new_lo, new_hi = new_lo[new_lo < new_hi], new_hi[new_lo < new_hi]
        lo, hi = np.append(np.delete(lo, rough), new_lo), np.append(np.delete(hi, rough), new_hi)
        finer = yield _models(evaluator, plan, new_lo, new_hi)
        data = np.hstack([np.delete(data, rough, axis=1), rows(finer)])
        order = np.argsort(lo, kind="stable")
        lo, hi, data = lo[order], hi[order], data[:, order]
    edges = lo[1:]
    share = np.diff(edges) / (points[1] - points[0])
    centre, slope, radius = data[:3, 1:-1]
    return Pieces(
        edges,
        np.searchsorted(edges, points[:-1]),
        share,
        centre,
        slope,
        radius,
        data[3],
        data[4],
        exponent,
        points[1] - points[0],
    )


class CellMasses(NamedTuple):
    """weight(x) dF(x) is an even spread of `even` on each cell, plus a measure of total size at
    most `loose` there, plus one whose running total stays within `wobble` of 0 there. The mean
    of that running total over the cell is within `doubt` of `lean`."""

    even: Array
    loose: Array
    wobble: Array
    lean: Array
    doubt: Array
    outside: Interval  # What lies left and right of the lattice.
    exponent: int


class BrokenLine(NamedTuple):
    """A broken line that follows a CDF."""

    increments: Array
    strays: Array  # How far the CDF can be from it on each cell.
    at_edges: Array  # And at each edge.
    outside: Interval  # The mass left and right of the edges.


def line_of(evaluator: Evaluator, law: SlotLaw, edges: Array) -> BrokenLine:
    """Right of the median it works with the CDF less 1, which keeps the tail's digits."""
    count = len(edges) - 1
    split = int(np.clip(np.searchsorted(edges, evaluator.median(law)), 0, count))

    def tail(x: Taylor, upper: bool) -> Taylor:
        return semiring.plain(laws.tail(evaluator, law, x, upper)).narrowed().settled()

    sides = []
    for upper, points in ((False, edges[: split + 1]), (True, edges[split:])):
        if len(points) > 1:
            y = tail(Taylor.axis(0, points[:-1], points[1:]), upper)
            y = -y if upper else y
            sides.append(
                np.broadcast_arrays(y.centre, y.slopes.get(0, 0.0), y.radius, points[1:])[:3]
            )
    centre, slope, radius = np.hstack(sides)
    ends = Taylor.flat(edges[[0, -1]], edges[[0, -1]])
    under, over = tail(ends, False), tail(ends, True)
    outside = Interval.where(np.array([True, False]), under.range, over.range)
    pins = taylor.choose(np.array([split > 0, split == count]), under, -over).map(
        lambda field: np.broadcast_to(field, 2)
    )

    # Neighbouring models do not quite meet, and the vaguer one yields more. The ends are pinned.
    gaps = np.append(centre - slope, pins.centre[1]) - np.append(pins.centre[0], centre + slope)
    error = roundoff(np.abs(centre) + np.abs(slope))
    if 0 < split < count:
        gaps[split] += 1
        error[split - 1 : split + 1] += roundoff(1.0)
    share = np.concatenate(
        [[0.0], (radius[:-1] + TINY) / (radius[:-1] + radius[1:] + 2 * TINY), [1.0]]
    )
    before, after = (gaps * (1 - share))[:-1], (gaps * share)[1:]
    error = pairs(pairs(error + roundoff(np.abs(before) + np.abs(after))))[1:-1]
    radius = radius + error
    pinned = pins.radius + error[[0, -1]]
    at_edges = np.minimum(
        np.append(radius + np.abs(before), pinned[1]), np.append(pinned[0], radius + np.abs(after))
    )
    strays = radius + np.maximum(np.abs(before), np.abs(after))
    return BrokenLine(2 * slope + before + after, strays, at_edges, outside)


def masses_of(evaluator: Evaluator, law: SlotLaw, weight: Pieces) -> CellMasses:
    edges, line = evaluator.measures.get(law, (None, None))  # Like links of a chain share it.
    if line is None or not np.array_equal(edges, weight.edges):
        line = line_of(evaluator, law, weight.edges)
        evaluator.measures[law] = weight.edges, line
    increments, strays, at_edges, outside = line
    most = np.abs(increments) + 2 * strays
    pieces = weight.centre * increments
    even = weight.per_cell(pieces)
    # The weight's mean on a piece is near its centre. Summed by parts, the line's errors count
    # only where the weight steps.
    loose = weight.radius * most + np.abs(weight.slope) * np.minimum(4 * strays, most)
    steps = at_edges * np.abs(np.diff(weight.centre, prepend=0.0, append=0.0))
    loose = loose + steps[:-1] + roundoff(np.abs(pieces), len(pieces))
    loose[-1] += steps[-1]
    wobble = np.abs(weight.centre) * strays + 0.5 * (np.abs(weight.slope) + weight.radius) * most
    owner = np.repeat(even, counts := weight.counts())
    uneven = weight.per_cell(np.abs(pieces - owner * weight.share))
    doubt = (np.abs(weight.centre) + 8 * np.abs(weight.slope)) * strays + weight.radius * most
    doubt = weight.per_cell(doubt * weight.share + 2 * roundoff(np.abs(pieces)))
    wobble = np.maximum.reduceat(wobble, weight.starts) + uneven + roundoff(np.abs(even))
    # Each piece leans by where it lies in its cell, and by its weight's slope.
    starts = np.repeat(weight.edges[weight.starts], counts)
    middle = (weight.edges[:-1] - starts) / weight.step + 0.5 * weight.share
    lean = weight.per_cell(pieces * (0.5 - middle) - increments * weight.slope * weight.share / 6)
    beyond = outside * Interval(weight.lo[[0, -1]], weight.hi[[0, -1]])
    return CellMasses(even, weight.per_cell(loose), wobble, lean, doubt, beyond, weight.exponent)


def pairs(values: Array) -> Array:
    """The larger of each two neighbours, with zeros beyond the ends."""
    return np.maximum(np.append(0.0, values), np.append(values, 0.0))
