"""Planes that lie above a tape's roots on each of many boxes, rounding included.

A forward pass finds every node's range by affine arithmetic, and the lines that bound each
operation there. A backward pass then composes those lines, as CROWN does for neural networks.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from hplp_solver.envelopes import bands
from hplp_solver.envelopes.bands import BandEdge, LineBand
from hplp_solver.envelopes.coordinates import Axes
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Less
from hplp_solver.ir.stacking import Linear, NodeStack
from hplp_solver.ir.tape import Tape
from hplp_solver.numerics.interval import INF, TINY, Interval
from hplp_solver.numerics.planes import scaled
from hplp_solver.numerics.rounding import around, centred, roundoff, underflow

MOST_BLAME = 1e12
HUGE_RANGE = 1e6  # The rounding of a term this large is no longer negligible.


class Planes(NamedTuple):
    """By output, then by axis where there is one, then by box."""

    slopes: np.ndarray
    intercepts: np.ndarray  # Infinite where no plane was found.
    blame: np.ndarray  # How much of a plane's height at the anchor is due to each axis's width.


class AffineForms(NamedTuple):
    """centre + the sum of slopes[:, j] * t[j] for some t in [-1, 1], give or take the radius."""

    centre: np.ndarray
    slopes: np.ndarray
    radius: np.ndarray

    def reach(self) -> np.ndarray:
        return np.abs(self.slopes).sum(axis=-2) + self.radius


class Relaxed(NamedTuple):
    lines: tuple[BandEdge, BandEdge]  # Below and above, rounding included.
    gaps: tuple[np.ndarray, np.ndarray]  # Of the lower and upper line, at the anchor.
    shares: np.ndarray  # Of each axis in the arguments' ranges.


class PlaneRelaxation:
    """Boxes have a column each in `lo` and `hi`; their coordinates are `rotation` times these.

    The planes hold only where no coordinate is beyond `reach`, which is all of a box if `within`.
    """

    def __init__(
        self,
        tape: Tape,
        axes: Axes,
        rotation: np.ndarray,
        box: Interval,
        anchor: np.ndarray,
        reach: float = INF,
    ) -> None:
        self.tape, self.rotation, self.box = tape, rotation, box
        size, count = box.lo.shape
        shape = tape.size, count
        self._roundoff = partial(roundoff, steps=tape.size + size)
        self._lo, self._hi, self._slack = np.empty(shape), np.empty(shape), np.zeros(shape)
        self._forms = AffineForms(
            np.empty(shape), np.empty((tape.size, size, count)), np.empty(shape)
        )
        self._widths = np.empty((tape.size, size, count))  # Each axis's part in each row's range.
        self._relaxed: dict[int, Relaxed] = {}
        self._leanings: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # Errors, and their signs.
        self.unsettled = np.zeros((size, count))  # Blame for comparisons that go both ways.
        anchor = rotation @ anchor
        self._anchor = tape.forward(axes.values(anchor), np.random.default_rng(0))
        self._begin(axes, anchor, reach)
        for step, formed in zip(tape.steps, _formed(tape), strict=True):
            if isinstance(step, Linear):
                self._linear(step, formed)
            else:
                self._nonlinear(step, formed)
        self.ranges = Interval(tape.roots.take(self._lo), tape.roots.take(self._hi))

    def _begin(self, axes: Axes, anchor: np.ndarray, reach: float) -> None:
        centre, half = centred(self.box)
        slack = self._roundoff(np.abs(self.rotation) @ self.box.magnitude())
        forms = AffineForms(self.rotation @ centre, self.rotation[..., None] * half, slack)
        points = around(forms.centre, forms.reach())
        self.within = (points.magnitude() <= reach).all(axis=0)
        self.beyond = ((points.lo > reach) | (points.hi < -reach)).any(axis=0)
        points, self._point_slack = points.clip(-reach, reach), slack
        normals = points[axes.normals]
        spread, doubt = centred(axes.spreads)
        slopes, error = spread + np.zeros(normals.lo.shape)[None], doubt * normals.magnitude()
        found = [
            LineBand(BandEdge(slopes, -error), BandEdge(slopes, error), normals * axes.spreads)
        ]
        found += [bands.transported(law, points[rows], anchor[rows]) for rows, law in axes.others]
        args = AffineForms(*(part[None] for part in forms))
        shares = _shares(np.abs(forms.slopes))
        self._store(
            slice(0, len(axes)), bands.joined(found), points[None], anchor[None], shares, args
        )

    def _linear(self, step: Linear, formed: bool) -> None:
        out, take, sizes = step.out, step.args.take, np.abs(step.weights)
        ranges = Interval(take(self._lo), take(self._hi))
        error = step.error + self._roundoff(sizes)
        fixed = step.offset_error + self._roundoff(np.abs(step.offset))
        # An argument that is huge on one side takes the error into its coefficient instead,
        # since |x| is at most x plus twice the range's reach below 0.
        magnitudes = ranges.magnitude()
        if (huge := magnitudes > HUGE_RANGE).any():
            signs = huge * np.where(ranges.hi > -ranges.lo, 1.0, -1.0)
            self._leanings[out.start] = 2 * error, signs
            other_side = np.maximum(np.minimum(-ranges.lo, ranges.hi), 0.0)
            magnitudes = np.where(huge, 4 * other_side, magnitudes)
        self._slack[out] = step.product(error, magnitudes) + fixed
        image = step.image(ranges)
        if formed:
            args = AffineForms(*map(take, self._forms))
            slack = step.product(error, np.abs(args.centre) + args.reach()) + fixed
            forms = AffineForms(
                step.product(step.weights, args.centre) + step.offset,
                _product(step, step.weights, args.slopes),
                step.product(sizes, args.radius) + slack,
            )
            image = self._keep(
                out, forms, image, _shares(_product(step, sizes, take(self._widths)))
            )
        self._lo[out], self._hi[out] = image.lo, image.hi

    def _keep(
        self, out: slice, forms: AffineForms, image: Interval, shares: np.ndarray
    ) -> Interval:
        """Stores the forms, or the range where that says more. Returns the range of both."""
        image = image.meet(around(forms.centre, forms.reach()))
        centre, radius = centred(image)
        good = (forms.radius <= radius) & np.isfinite(forms.centre + forms.radius)
        if not good.all():
            slopes = np.where(good[:, None], forms.slopes, 0.0)
            forms = AffineForms(
                np.where(good, forms.centre, centre), slopes, np.where(good, forms.radius, radius)
            )
        for whole, part in zip(self._forms, forms, strict=True):
            whole[out] = part
        self._widths[out] = np.abs(forms.slopes) + np.fmin(forms.radius, 1e100)[:, None] * shares
        return image

    def _nonlinear(self, step: NodeStack, formed: bool) -> None:
        take = step.args.take
        args, forms = Interval(take(self._lo), take(self._hi)), AffineForms(*map(take, self._forms))
        anchor = take(self._anchor)
        anchor = np.clip(np.where(np.isfinite(anchor), anchor, args.mid()), args.lo, args.hi)
        lead = None
        if type(step.node) is Apply and step.operator in (op.MIN, op.MAX) and len(anchor) == 2:
            slack = self._roundoff((np.abs(forms.centre) + forms.reach()).sum(axis=0))
            ahead = AffineForms(
                forms.centre[0] - forms.centre[1],
                forms.slopes[0] - forms.slopes[1],
                forms.radius.sum(axis=0) + slack,
            )
            lead = around(ahead.centre, ahead.reach()).meet(args[0] - args[1])
        band = bands.band_of(step, args, anchor, lead)
        widths = take(self._widths)
        shares = _shares(widths[0]) if len(widths) == 1 else _shares(_shares(widths).sum(axis=0))
        self._store(step.out, band, args, anchor, shares, forms if formed else None)
        if type(step.node) is Less:
            open_ = band.image.hi - band.image.lo
            self.unsettled += np.einsum("nb,ndb->db", open_, shares)

    def _store(
        self,
        out: slice,
        band: LineBand,
        args: Interval,
        anchor: np.ndarray,
        shares: np.ndarray,
        forms: AffineForms | None,
    ) -> None:
        below, above, image = band
        sizes = [scaled(np.abs(x.slopes), args.magnitude()).sum(axis=0) for x in (below, above)]
        if forms is not None:
            size, steepness = (
                np.maximum(*sizes),
                np.maximum(np.abs(below.slopes), np.abs(above.slopes)),
            )
            mean, spread = (above.slopes + below.slopes) / 2, (above.slopes - below.slopes) / 2
            centre, radius = centred(args)
            height, gap = centred(Interval(below.intercept, above.intercept))
            gap = gap + (scaled(spread, centre) + scaled(np.abs(spread), radius)).sum(axis=0)
            size += scaled(steepness, np.abs(forms.centre) + forms.reach()).sum(axis=0)
            size += np.abs(below.intercept) + np.abs(above.intercept)
            gap = gap + self._roundoff(size) + underflow()
            own = AffineForms(
                (mean * forms.centre).sum(axis=0) + height,
                np.einsum("knb,kndb->ndb", mean, forms.slopes),
                scaled(np.abs(mean), forms.radius).sum(axis=0) + gap,
            )
            image = self._keep(out, own, image, shares)
        self._lo[out], self._hi[out] = image.lo, image.hi
        value = np.where(np.isfinite(self._anchor[out]), self._anchor[out], image.mid())
        gaps = (np.fmin(np.abs(line.at(anchor) - value), MOST_BLAME) for line in (below, above))
        # Each line pays for its own rounding: a chord may be vastly steeper than a tangent.
        lines = (
            line._replace(intercept=line.intercept + sign * (self._roundoff(size) + underflow()))
            for line, size, sign in zip((below, above), sizes, (-1, 1), strict=True)
        )
        self._relaxed[out.start] = Relaxed(
            (next(lines), next(lines)), (next(gaps), next(gaps)), shares
        )

    def planes(self, seeds: np.ndarray) -> Planes:
        """Above the sum of the roots weighted by each column of `seeds`."""
        tape, (size, count), outputs = self.tape, self.box.lo.shape, seeds.shape[1]
        adjoints = np.zeros((tape.size, outputs, count))
        tape.roots.add(adjoints, np.repeat(seeds[..., None], count, axis=2))
        flat = adjoints.reshape(tape.size, -1)
        intercepts, sizes = np.zeros((2, outputs, count))
        blame = np.zeros((outputs, size, count))

        def through(out: slice) -> np.ndarray:
            (below, above), gaps, shares = self._relaxed[out.start]
            own = adjoints[out]
            rising = own > 0

            def side(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
                return np.where(rising, upper[..., None, :], lower[..., None, :])

            heights = scaled(own, side(below.intercept, above.intercept))
            intercepts[...] += heights.sum(axis=0)
            sizes[...] += np.abs(heights).sum(axis=0)
            blame[...] += np.einsum("nkb,ndb->kdb", np.abs(own) * side(*gaps), shares)
            return own * side(below.slopes, above.slopes)

        for step in reversed(tape.steps):
            if isinstance(step, Linear):
                heights = adjoints[step.out] * step.offset[..., None]
                intercepts += heights.sum(axis=0)
                step.pull(flat)
                if step.out.start in self._leanings:
                    error, signs = self._leanings[step.out.start]
                    amounts = step.transposed(error, np.abs(flat[step.out]))
                    step.args.add(flat, amounts * np.tile(signs, outputs))
            elif not step.node.boolean:
                step.args.add(adjoints, through(step.out))
        [pulls] = through(slice(0, size))
        slack = scaled(np.abs(adjoints), self._slack[:, None]).sum(axis=0) + self._roundoff(sizes)
        slack += (np.abs(pulls) * self._point_slack[:, None]).sum(axis=0)
        slopes = np.einsum("jd,jkb->kdb", self.rotation, pulls)
        intercepts = around(intercepts, slack).hi
        found = np.isfinite(intercepts + slopes.sum(axis=1))
        slopes = np.where(found[:, None], slopes, 0.0)
        return Planes(slopes, np.where(found, intercepts, INF), np.fmin(blame, MOST_BLAME))


def _product(step: Linear, weights: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """For rows that hold a number for each axis and box."""
    *rows, size, count = taken.shape
    return step.product(weights, taken.reshape(*rows, size * count)).reshape(-1, size, count)


def _shares(widths: np.ndarray) -> np.ndarray:
    return widths / (widths.sum(axis=-2, keepdims=True) + TINY)


def _formed(tape: Tape) -> list[bool]:
    """For each step, whether a nonlinear one needs its range, and so its affine form."""
    needed, found = np.zeros(tape.size, bool), []
    for step in reversed(tape.steps):
        found.append(bool(needed[step.out].any()))
        if found[-1] or type(step) is NodeStack:
            needed[step.args.indices] = True
    return found[::-1]
