"""Lines below and above one operation, valid over the ranges of its arguments.

Arrays have a row for each of a stack's nodes and a column for each box. Where a function bends
away from a line, that line touches it at the box's anchor, which is where the mass lies.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hplp_solver.envelopes.transport import Transport
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import And, Apply, Cases, Less, Not, Or, Var
from hplp_solver.ir.stacking import NodeStack
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.numerics.rounding import around, centred, roundoff


class BandEdge(NamedTuple):
    slopes: np.ndarray  # One for each argument, along the first axis.
    intercept: np.ndarray

    def at(self, args: np.ndarray) -> np.ndarray:
        return (self.slopes * args).sum(axis=0) + self.intercept

    def unless(self, where: np.ndarray, other: BandEdge) -> BandEdge:
        if not where.any():
            return self
        return BandEdge(*(np.where(where, b, a) for a, b in zip(self, other, strict=True)))


class LineBand(NamedTuple):
    """The lines may be off by the rounding of their own terms, which the caller allows for."""

    below: BandEdge
    above: BandEdge
    image: Interval


def flat(image: Interval, arity: int) -> LineBand:
    lo, hi = np.broadcast_arrays(image.lo, image.hi)
    slopes = np.zeros((arity, *lo.shape))
    return LineBand(BandEdge(slopes, lo), BandEdge(slopes, hi), Interval(lo, hi))


def _best(bands: list[LineBand], anchor: np.ndarray) -> LineBand:
    """The tightest line on each side, judged at the anchor. NaN stands for no line."""
    below, above, image = bands[0]
    for band in bands[1:]:
        below = below.unless(
            ~(below.at(anchor) >= np.fmax(band.below.at(anchor), -INF)), band.below
        )
        above = above.unless(~(above.at(anchor) <= np.fmin(band.above.at(anchor), INF)), band.above)
    return LineBand(below, above, image)


def image_of(step: NodeStack, args: Interval) -> Interval:
    """Encloses the values of a stack's nodes; a condition counts as 0 or 1."""
    node, zeros = step.node, np.zeros(args.lo.shape[1:])
    match node:
        case Less():
            holds = np.greater if node.strict else np.greater_equal
            return args[0].map(lambda end: 1.0 * holds(end, 0))
        case Not():
            return Interval(1 - args.hi[0], 1 - args.lo[0])
        case And():
            return args.map(lambda end: end.min(axis=0))
        case Or():
            return args.map(lambda end: end.max(axis=0))
        case Cases():
            return _cases(args).image
        case Apply() if step.operator.interval:
            return step.operator.interval(*(args[i] for i in range(len(args.lo))))
        case Var() if not node.boolean:
            least, most = node.family.support(*(args[i] for i in range(len(args.lo))))
            lo = -INF if least is None else Interval.of(least).lo
            return Interval(lo + zeros, (INF if most is None else Interval.of(most).hi) + zeros)
    return Interval(zeros, zeros + 1) if node.boolean else Interval(zeros - INF, zeros + INF)


def band_of(step: NodeStack, args: Interval, anchor: np.ndarray, lead: Interval | None) -> LineBand:
    """`lead` is the range of the first argument minus the second, for an extreme of two."""
    arity = len(anchor)
    if type(step.node) is Cases:
        return _cases(args)
    if type(step.node) is not Apply:
        return flat(image_of(step, args), arity)
    operator = step.operator
    if arity == 1 and operator.has_slope:
        return _curve(operator, operator.clipped(args[0]), anchor)
    image = image_of(step, args)
    if operator is op.MUL:
        return _best([*_products(args, image), flat(image, arity)], anchor)
    if lead is not None:
        return _best([_extreme(operator.extreme, lead, anchor, image), flat(image, arity)], anchor)
    return flat(image, arity)


def _products(args: Interval, image: Interval) -> list[LineBand]:
    """McCormick's planes, each of which touches the product along two edges of the ranges."""

    def through(a: np.ndarray, b: np.ndarray) -> BandEdge:
        return BandEdge(np.array([b, a]), -a * b)

    (a, b), (c, d) = args.lo, args.hi
    return [
        LineBand(through(a, b), through(a, d), image),
        LineBand(through(c, d), through(c, b), image),
    ]


def _curve(operator: op.Operator, x: Interval, anchor: np.ndarray) -> LineBand:
    assert operator.interval
    ends = [operator.interval(Interval.point(end)) for end in (x.lo, x.hi)]
    if operator.monotone and operator.continuous:
        image = ends[0].hull(ends[1])
    else:
        image = operator.interval(x)
    bend, width = operator.curvature(x, image), x.hi - x.lo
    mean = np.nan_to_num((ends[1].lo - ends[0].lo) / width, posinf=0.0, neginf=0.0)
    lo = np.minimum(ends[0].lo - mean * x.lo, ends[1].lo - mean * x.hi)
    hi = np.maximum(ends[0].hi - mean * x.lo, ends[1].hi - mean * x.hi)
    if not bend.all():
        # A function whose slope varies by d over a width w is within d * w / 4 of its chord.
        slopes = operator.slope(x, image)
        sag = around(0.0, np.where(bend == 0, (slopes.hi - slopes.lo) * width / 4, 0.0))
        lo, hi = lo + sag.lo, hi + sag.hi
    anchor = np.fmin(np.fmax(anchor, x.lo), x.hi)
    point = Interval.point(anchor[0])
    value = operator.interval(point)
    slope, doubt = centred(operator.slope(point, value))
    shift, doubt = slope * anchor[0], doubt * width
    below = BandEdge(mean[None], lo).unless(
        bend > 0, BandEdge(slope[None], value.lo - shift - doubt)
    )
    above = BandEdge(mean[None], hi).unless(
        bend < 0, BandEdge(slope[None], value.hi - shift + doubt)
    )
    band = LineBand(below, above, image)
    if bend.all() and np.isfinite(below.intercept + above.intercept).all():
        return band
    return _best([band, flat(image, 1)], anchor)


def _extreme(sign: int, lead: Interval, anchor: np.ndarray, image: Interval) -> LineBand:
    """A maximum is at least the argument that leads at the anchor, and at most a mean of both."""
    lo, hi = (lead.lo, lead.hi) if sign > 0 else (-lead.hi, -lead.lo)
    share = np.clip(np.nan_to_num(hi / (hi - lo)), 0.0, 1.0)
    chord = BandEdge(np.array([share, 1 - share]), sign * np.maximum(-share * lo, (1 - share) * hi))
    first = 1.0 * ((lo >= 0) | ((hi > 0) & (sign * (anchor[0] - anchor[1]) > 0)))
    leader = BandEdge(np.array([first, 1 - first]), np.zeros(first.shape))
    return LineBand(leader, chord, image) if sign > 0 else LineBand(chord, leader, image)


def _cases(args: Interval) -> LineBand:
    """The branch itself where only one can be taken."""
    taken = np.zeros(args.lo.shape, bool)
    reached = np.ones(args.lo.shape[1:], bool)
    for i in range(0, len(taken) - 1, 2):
        taken[i + 1] = reached & (args.hi[i] > 0)
        reached &= args.lo[i] < 1
    taken[-1] = reached
    image = Interval(
        np.where(taken, args.lo, INF).min(axis=0), np.where(taken, args.hi, -INF).max(axis=0)
    )
    only = taken.sum(axis=0) == 1
    below, above = (
        BandEdge(1.0 * (taken & only), np.where(only, 0.0, end)) for end in (image.lo, image.hi)
    )
    return LineBand(below, above, image)


def transported(transport: Transport, points: Interval, anchor: np.ndarray) -> LineBand:
    """Of a variable in its coordinate. Any slope will do, so the chord's and the tangent's vie."""
    cuts, heights, image = transport.pieces(points)
    chord = (heights.hi[-1] - heights.hi[0]) / (cuts[-1] - cuts[0])
    bands = []
    for slope in (chord, transport.slopes(anchor)):
        slope = np.nan_to_num(slope, posinf=0.0, neginf=0.0)
        rise = slope * cuts
        slack = roundoff(np.abs(rise).max(axis=0))
        lo, hi = (heights.lo - rise).min(axis=0) - slack, (heights.hi - rise).max(axis=0) + slack
        bands.append(LineBand(BandEdge(slope[None], lo), BandEdge(slope[None], hi), image))
    return _best([*bands, flat(image, 1)], anchor[None])


def joined(bands: list[LineBand]) -> LineBand:
    """One under the other."""
    below, above = (
        BandEdge(
            np.concatenate([x.slopes for x in side], axis=1),
            np.concatenate([x.intercept for x in side]),
        )
        for side in ([band.below for band in bands], [band.above for band in bands])
    )
    ends = (np.concatenate([getattr(band.image, end) for band in bands]) for end in ("lo", "hi"))
    return LineBand(below, above, Interval(*ends))
