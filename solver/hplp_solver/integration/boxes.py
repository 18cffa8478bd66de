"""Encloses a closed integral by splitting boxes, each into as many parts as its gap asks for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.parallel import (
    MODULES,
    SHARES_PER_WORKER,
    Corners,
    Pipeline,
    shared_out,
)
from hplp_solver.integration.placement import FIRST_TAIL
from hplp_solver.integration.plan import Integral
from hplp_solver.numerics import semiring
from hplp_solver.numerics.interval import TINY, VAST, Interval
from hplp_solver.numerics.mass import ANY, UNBOUNDED, UP, Mass
from hplp_solver.numerics.rounding import underflow, widened
from hplp_solver.numerics.sums import bounded_sum
from hplp_solver.numerics.taylor import Array
from hplp_solver.trampoline import Steps
from hplp_solver.workers import Workers

FIRST_BOXES = (1, 48, 400, 1000)  # By dimension, below MANY_AXES.
STORED_ENDS = 1 << 20  # Beyond this, boxes are split depth first and only their totals are kept.
LEAST_SHARED_STEPS = 1 << 17  # Boxes times steps. Fewer are done sooner than sent to workers.
MOST_GROWTH, ROUND_BOXES = 12, 1500  # A round multiplies the boxes by this, or makes this many.
MOST_PARTS = 64  # Of one box in one round, along one axis.
UNBOUNDED_PARTS, WILD_PARTS = 4.0, 8  # Along an axis of such a box.
MOST_GAIN, MOST_ORDER = 1e30, 18  # They keep the estimate of the boxes needed finite.
AIM, MOST_KEPT = 0.9, 0.8  # A pass aims at this share of the target, and at most this of the gap.
PASS_GROWTH, FIRST_BATCH, BATCH_GROWTH = 3, 64, 8
DIVE_BOXES = 1 << 15  # Made at once in a dive.
BLAME_WEIGHT = 1e3  # How far blame for a box's gap outweighs an axis's sheer width.
STAKE_OF_BEST, LEAST_STAKE = 0.02, 0.003  # So that an axis that shows no gain is split in the end.
ROUND_DOWN = 0.2  # An axis gets a further part only if it asks for this much of one.
GOLDEN_RATIO = 0.6180339887  # Its multiples spread evenly.
PROBED_BOXES = 2048
MANY_AXES = 4  # From here on a box is split along one axis at a time.
MOST_STRIDES = 8  # The parts of an infinite side.
STRIDE, LEAST_STRIDE = 0.25, 0.6  # The first: of the distance from the median, and of the scale.
BATCH_WORK, PIPED_WORK = 500_000, 200_000  # Of the dives between two reports; for each worker.
ENDS_PER_WORK = 3  # Splitting, weighing and summing, apart from the integrand.
WILD = 20  # A box is wild if its upper end is this many doublings above every lower end.


class Cells(NamedTuple):
    """Boxes, one a column, with enclosures [low, high] * 2 ** exponent of their parts."""

    lo: Array
    hi: Array
    low: Array
    high: Array
    exponent: Array
    next_axis: Array  # With many axes: the one to split next.

    def take(self, where: Array) -> Cells:
        return Cells(*(field[..., where] for field in self))

    def scaled(self, unit: Array) -> tuple[Array, Array]:
        """Both ends as multiples of 2 ** unit."""
        shift = np.clip(self.exponent - unit, -semiring.MOST_SHIFT, semiring.MOST_SHIFT).astype(
            np.int32
        )
        low, high = np.ldexp(self.low, shift), np.ldexp(self.high, shift)
        return np.clip(low - underflow(), 0.0, VAST), high + underflow(self.high > 0)

    def gaps(self, unit: Array) -> Array:
        low, high = self.scaled(unit)
        return high - low


def _joined(*parts: Cells) -> Cells:
    return Cells(*(np.concatenate(fields, axis=-1) for fields in zip(*parts, strict=True)))


def measure(evaluator: Evaluator, plan: Integral, lo: Array, hi: Array) -> Steps[Cells]:
    size, count = lo.shape
    low, high, next_axis = np.empty(count), np.empty(count), np.zeros(count, np.int32)
    exponent = np.zeros(count, np.int64)
    step = evaluator.chunk(plan.body, size)
    for start in range(0, count, step):
        yield
        evaluator.budget.check(size * min(step, count - start) // ENDS_PER_WORK)
        chunk = slice(start, start + step)
        blame = evaluator.blame = {} if size >= MANY_AXES else None
        value = evaluator.on_cells(plan, (), lo[:, chunk], hi[:, chunk])
        evaluator.blame = None
        low[chunk], high[chunk] = value.lo, np.fmin(value.hi, np.inf)
        if value.exponent is not None:
            exponent[chunk] = semiring.exponent_of(value)
        if blame is not None:
            # A little blame for sheer width makes sure that every axis is split in the end.
            shapes = np.array([evaluator.spreads.shape(law)[:2] for law in plan.laws]).T[..., None]
            ends = [np.arctan((end[:, chunk] - shapes[0]) / shapes[1]) for end in (lo, hi)]
            scores = ends[1] - ends[0]
            for axis, amount in blame.items():
                if len(pivots := evaluator.spreads.pivots(plan)[axis]):
                    inside = np.searchsorted(pivots, hi[axis, chunk]) > np.searchsorted(
                        pivots, lo[axis, chunk], "right"
                    )
                    amount = amount * np.where(inside, BLAME_WEIGHT, 1)
                width = np.maximum(scores[axis], 1 / BLAME_WEIGHT)
                scores[axis] *= 1 + BLAME_WEIGHT * np.fmin(amount, BLAME_WEIGHT) / width**0.5
            scores[
                np.array([law.discrete for law in plan.laws])[:, None] & (hi - lo <= 1)[:, chunk]
            ] = -1
            next_axis[chunk] = scores.argmax(axis=0)
    return Cells(lo, hi, low, high, exponent, next_axis)


def split(
    evaluator: Evaluator, plan: Integral, lo: Array, hi: Array, counts: Array
) -> tuple[Array, Array, Array]:
    """Cuts box j into counts[i, j] parts along axis i. Also returns each part's box."""
    owner = np.arange(lo.shape[1])
    for axis, law in enumerate(plan.laws):
        if (parts := counts[axis, owner]).max() == 1:
            continue
        median, scale, _ = evaluator.spreads.shape(law)
        if len(plan.laws) >= MANY_AXES:
            cuts = evaluator.spreads.pivots(plan)[axis]
        else:
            cuts = evaluator.spreads.cuts(plan.body, axis)
        cuts = np.unique(np.floor(cuts) + 0.5) if law.discrete else cuts
        a, b = lo[axis], hi[axis]
        first, last = np.searchsorted(cuts, a, "right"), np.searchsorted(cuts, b, "left")
        pivot = np.where(np.isinf(a) & np.isinf(b), median, np.nan)
        if len(cuts):
            pivot = np.where(
                first < last, cuts[np.minimum((first + last) // 2, len(cuts) - 1)], pivot
            )
        most = np.where(np.isinf(b - a), MOST_STRIDES, parts)
        parts = np.minimum(parts, np.where(np.isnan(pivot), most, 2))
        parent = np.repeat(np.arange(len(parts)), parts)
        index = np.arange(len(parent)) - np.repeat(np.cumsum(parts) - parts, parts)
        a, b, parts, pivot = a[parent], b[parent], parts[parent], pivot[parent]
        start = a + (b - a) * (index / parts)
        if not np.isfinite(start).all():  # Infinite cells shed pieces of doubling width.
            distance = np.abs(np.where(np.isinf(a), b, a) - median)
            stride = np.maximum(STRIDE * distance, max(LEAST_STRIDE * scale, law.discrete))
            start = np.where(np.isinf(b), a + stride * (2.0**index - 1), start)
            start = np.where(np.isinf(a), b - stride * (2.0 ** (parts - index) - 1), start)
        start = np.where(np.isnan(pivot), start, pivot)
        start = np.floor(start) + 0.5 if law.discrete else start
        if (lost := np.isnan(start) & (index > 0)).any():  # The parts must cover their box.
            start = np.where(np.isin(parent, parent[lost]), b, start)
        start = np.where(index == 0, a, np.clip(np.clip(start, -VAST, VAST), a, b))
        end = np.where(index == parts - 1, b, np.roll(start, -1))
        kept = start < end
        parent = parent[kept]
        lo, hi, owner = lo[:, parent], hi[:, parent], owner[parent]
        lo[axis], hi[axis] = start[kept], end[kept]
    return lo, hi, owner


def _counts(evaluator: Evaluator, plan: Integral, cells: Cells, wanted: Array) -> Steps[Array]:
    """Shares the parts that each box should get among its axes."""
    size, count = cells.lo.shape
    if size >= MANY_AXES:
        return np.where(np.arange(size)[:, None] == cells.next_axis, 2, 1)
    stakes = np.ones((size, count))
    if size > 1 and count <= PROBED_BOXES:  # See what halving along each axis gains.
        trials = np.repeat(np.eye(size, dtype=int) + 1, count, axis=1)
        lo, hi, owner = split(
            evaluator, plan, np.tile(cells.lo, size), np.tile(cells.hi, size), trials
        )
        gaps = (yield measure(evaluator, plan, lo, hi)).gaps(cells.exponent[owner % count])
        left = np.bincount(owner, gaps).reshape(size, count)
        gain = np.nan_to_num(np.clip(1 - left / cells.gaps(cells.exponent), 0, 1))
        stakes = gain + STAKE_OF_BEST * gain.max(axis=0) + LEAST_STAKE
    stakes = np.sqrt(stakes / np.exp(np.log(stakes).mean(axis=0)))
    counts = np.clip(np.ceil(wanted ** (1 / size) * stakes - ROUND_DOWN), 1, np.ceil(wanted))
    return np.maximum(counts, 1 + (stakes == stakes.max(axis=0))).astype(int)


def _divided(
    evaluator: Evaluator,
    plan: Integral,
    cells: Cells,
    wanted: Array,
    outwards: bool = False,
    workers: Workers | None = None,
) -> Steps[tuple[Cells, Array]]:
    wanted = np.clip(wanted, 2, MOST_PARTS * len(plan.laws) ** 2)
    counts = yield _counts(evaluator, plan, cells, wanted)
    if outwards:
        counts[np.isinf(cells.hi - cells.lo) & (counts > 1)] = MOST_STRIDES
    lo, hi, owner = split(evaluator, plan, cells.lo, cells.hi, counts)
    return (yield _measured(workers, evaluator, plan, lo, hi)), owner


def _measured(
    workers: Workers | None, evaluator: Evaluator, plan: Integral, lo: Array, hi: Array
) -> Steps[Cells]:
    least = LEAST_SHARED_STEPS // (len(evaluator.schedule(plan.body).steps) + len(lo))
    shares = yield shared_out(workers, _measures, evaluator, plan, lo, hi, least)
    return Cells(lo, hi, *map(np.concatenate, zip(*shares, strict=True)))


def _measures(evaluator: Evaluator, plan: Integral, lo: Array, hi: Array) -> Steps[Any]:
    """Without the corners, which a worker need not send back."""
    return (yield measure(evaluator, plan, lo, hi))[2:]


def dive(
    evaluator: Evaluator, plan: Integral, lo: Array, hi: Array, grain: float, unit: int
) -> Steps[Array]:
    """Splits boxes until no part's gap exceeds `grain`; returns both ends of each box's total."""
    count, order = lo.shape[1], len(plan.laws) / (len(plan.laws) + 2)
    totals, parts = np.zeros((2, count)), 0
    stack = [((yield measure(evaluator, plan, lo, hi)), np.arange(count), np.zeros(count, bool))]
    while stack:
        cells, owner, stuck = stack.pop()
        low, high = cells.scaled(unit)
        done = stuck | (high - low <= 2 * grain) | np.isinf(high)
        totals += [np.bincount(owner[done], end[done], count) for end in (low, high)]
        parts += len(done)
        rest = np.flatnonzero(~done)
        wanted = np.minimum(((high - low)[rest] / grain) ** order, MOST_PARTS)
        now = max(int(np.searchsorted(np.cumsum(wanted), DIVE_BOXES)), 1)
        if len(later := rest[now:]):
            stack.append((cells.take(later), owner[later], stuck[later]))
        if len(rest):
            children, parent = yield _divided(evaluator, plan, cells.take(rest[:now]), wanted[:now])
            stack.append((children, owner[rest[parent]], np.bincount(parent)[parent] == 1))
    ends = widened(Interval(*totals), parts)
    return np.array([ends.lo, ends.hi])


def _wild(cells: Cells) -> Array:
    """The boxes whose upper ends dwarf all that is known to be there; the worst, if many do."""
    low, high = (np.log2(end) + cells.exponent for end in (cells.low, cells.high))
    if not high.max() > low.max() + WILD:
        return np.empty(0, int)
    worst = np.argsort(-high)[:PROBED_BOXES]
    return worst[high[worst] > low.max()]


class Boxes:
    """The integrator of a closed `Integral`."""

    def __init__(self, plan: Integral, workers: Workers | None = None) -> None:
        self.plan, self.axes, self._workers = plan, len(plan.laws), workers
        self.mass = ANY if plan.bounded else UNBOUNDED
        self.cells: Cells | None = None
        self.exhausted = False  # No box can be split any further.
        self.rounds = 0
        self._unit = 0
        self._grain = math.inf  # Finite once boxes are no longer stored.
        self._queue: Array = np.empty(0, int)  # The boxes still to be split to that grain.
        self._batch = FIRST_BATCH
        self._pipeline: Pipeline | None = None  # Holds the rest of the queue.

    @property
    def between_passes(self) -> bool:
        return not len(self._queue)

    @property
    def full(self) -> bool:
        """Whether further boxes are no longer stored."""
        return self.cells is not None and self.cells.lo.size > STORED_ENDS

    def evaluate(self, evaluator: Evaluator) -> Steps[None]:
        """Measures all boxes, at first and whenever what they read has been refined."""
        if self.cells is None:
            size = len(self.plan.laws)
            if size < MANY_AXES:
                corners = evaluator.spreads.grid(self.plan, FIRST_BOXES[size], FIRST_TAIL)
            else:
                corners = evaluator.spreads.staircase(self.plan, STORED_ENDS)
            self._store((yield measure(evaluator, self.plan, *corners)))
        elif math.isinf(self._grain):
            self._store((yield measure(evaluator, self.plan, self.cells.lo, self.cells.hi)))

    def _store(self, cells: Cells) -> None:
        self.cells = cells
        if math.isinf(self._grain):
            sizes: Array = np.where(np.isfinite(cells.high), cells.high, cells.low)
            if (some := sizes > 0).any():
                self._unit = int((cells.exponent + np.frexp(sizes)[1])[some].max())
        total = bounded_sum(Interval(*cells.scaled(self._unit)))
        self.mass = self.mass.meet(Mass.between(total.lo, total.hi, self._unit))

    def refine(self, evaluator: Evaluator, target: Decimal, stale: bool) -> Steps[None]:
        """One round towards a gap of `target`. If `stale`, what the boxes read has changed."""
        assert self.cells is not None
        cells, size = self.cells, len(self.plan.laws)
        self.rounds += 1
        if not size:
            self.exhausted = True
            yield self.evaluate(evaluator) if stale else None
            return
        goal = max(float(UP.divide(target, Mass.between(1.0, 1.0, self._unit).hi)), 1 / MOST_GAIN)
        if self.full or math.isfinite(self._grain):
            yield self._dive(evaluator, goal)
            return
        gaps, order = cells.gaps(self._unit), size / (size + 2)
        # A box cut into n parts keeps n ** (-2 / size) of its gap; this shares out the least work.
        finite = np.isfinite(gaps)
        claims = np.where(finite, gaps, 0.0) ** order
        limit = min(max(MOST_GROWTH * len(gaps), ROUND_BOXES), STORED_ENDS // size)
        needed = claims.sum() * min(claims.sum() / goal, MOST_GAIN) ** (min(size, MOST_ORDER) / 2)
        axes, shares = min(size, MANY_AXES - 1), min(needed, limit) / (claims.sum() + TINY)
        wanted = np.where(finite, claims * shares, UNBOUNDED_PARTS**axes)
        chosen = (wanted > (1 + ROUND_DOWN) ** axes) | ((gaps >= gaps.max() / 2) & (gaps > 0))
        wild = _wild(cells) if not self.plan.bounded and size < MANY_AXES else []
        if len(wild):  # The gaps of the others would vanish beside the wildest, round after round.
            chosen = np.isin(np.arange(len(gaps)), wild)
            endless = np.isinf(cells.hi - cells.lo).any(axis=0)
            parts = np.clip(ROUND_BOXES / len(wild), 2**size, WILD_PARTS**size)
            wanted = np.where(endless, 2.0**size, parts)
        if not chosen.any():
            self.exhausted = True
            yield self.evaluate(evaluator) if stale else None
            return
        children, _ = yield _divided(
            evaluator, self.plan, cells.take(chosen), wanted[chosen], len(wild) > 0, self._workers
        )
        self.exhausted = len(children.low) == chosen.sum()
        kept = cells.take(~chosen)
        if stale:
            kept = yield _measured(self._workers, evaluator, self.plan, kept.lo, kept.hi)
        self._store(_joined(kept, children))

    def _dive(self, evaluator: Evaluator, goal: float) -> Steps[None]:
        """A slice of a pass over the stored boxes; each pass does `PASS_GROWTH` times the work."""
        assert self.cells is not None
        cells, size = self.cells, len(self.plan.laws)
        if not len(self._queue):
            gaps = cells.gaps(self._unit)
            if not 0 < gaps.sum() < math.inf:
                self.exhausted = True
                return
            grain = min(self._grain, float(gaps @ gaps / gaps.sum()))
            enough = min(AIM * goal / gaps.sum(), MOST_KEPT) ** ((size + 2) / 2)
            self._grain = grain * max(enough, PASS_GROWTH ** -(1 + 2 / size))
            wide = np.flatnonzero(gaps > 2 * self._grain)
            self._queue = wide[np.argsort(wide * GOLDEN_RATIO % 1)]  # Evens out batches.
            self._batch, self._pipeline = max(self._batch // PASS_GROWTH, 1), None
        job, started = partial(dive, grain=self._grain, unit=self._unit), evaluator.budget.work
        # It is put back only with the queue: an interruption must not leave the two out of step.
        pipeline, self._pipeline = self._pipeline, None
        if not pipeline and self._workers and self._workers.ready(*MODULES):
            pipeline = Pipeline(self._workers, self.plan, job, self._shares(cells, self._workers))
        if pipeline and (found := pipeline.take(evaluator)):
            totals = np.hstack(found)
        else:
            pipeline, own = None, cells.take(self._queue[: self._batch])
            totals = yield job(evaluator, self.plan, own.lo, own.hi)
        batch = self._queue[: totals.shape[1]]
        low, high = cells.take(batch).scaled(self._unit)
        cells.low[batch] = np.maximum(low, totals[0])
        cells.high[batch] = np.minimum(high, totals[1])
        cells.exponent[batch] = self._unit
        self._queue, self._pipeline = self._queue[len(batch) :], pipeline
        pace = (PIPED_WORK if pipeline else BATCH_WORK) / max(evaluator.budget.work - started, 1)
        self._batch = (
            max(int(len(batch) * min(pace, BATCH_GROWTH)), 1) if len(self._queue) else self._batch
        )
        self._store(cells)

    def _shares(self, cells: Cells, workers: Workers) -> Iterator[Corners]:
        queue, count = self._queue, SHARES_PER_WORKER * workers.count
        while len(queue):
            share, queue = np.split(queue, [max(self._batch // count, 1)])
            yield cells.lo[:, share], cells.hi[:, share]
