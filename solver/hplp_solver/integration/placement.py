"""Where to put cells. Everything here is an estimate: it affects speed, and never a bound."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hplp_solver.integration.plan import (
    Constant,
    Convolution,
    Integral,
    Plan,
    Range,
    SlotLaw,
    below,
)
from hplp_solver.ir.nodes import And, Apply, Cases, Const, Less, Node, Not, Slot, Sum, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import adjacent, roundoff
from hplp_solver.numerics.taylor import Array

POINTS = 256
GRID_RATIO = 12  # A nested grid costs its size squared, so it is this much coarser than a lattice.
MOST_COUNT_CELLS = MOST_CUT_BOXES = 4096
MARGIN = 0.01  # Of a range, kept beyond a threshold that cuts it short.
JUMP_STEPS, LEAST_ROOM = 32, 1e-280  # More than rounding moves a threshold by.
SHORT_OF_MEETING = 1e-9  # Of the way, so that rounding cannot undo a decided comparison.
FIRST_TAIL, TYPICAL_TAIL = 1e-9, 1e-6  # The mass beyond the first boxes, and beyond typical values.
SPARE_REACH = 1.05  # A sum's tails may be a little heavier than a normal's.
CORE, EVEN_SPAN = 1.5, 12  # In a law's scale: cells are even this far out, or on so short a range.
LARGEST = 1e150


class Spread(NamedTuple):
    """Typical values of a quantity, and a range that it rarely leaves."""

    points: Array
    lo: float
    hi: float

    def widened(self, margin: float) -> Spread:
        return Spread(self.points, self.lo - margin, self.hi + margin)

    def within(self, lo: float, hi: float) -> Spread:
        return Spread(np.clip(self.points, lo, hi), *np.clip([self.lo, self.hi], lo, hi))


class Shape(NamedTuple):
    median: float
    scale: float
    points: Array


def deviations(tail: float) -> float:
    """About how many standard deviations leave this much in a normal tail."""
    return max(math.sqrt(-2 * math.log(tail)) - 0.4, 1.0)


def fixed(value: float) -> Spread:
    return Spread(np.full(POINTS, value), value, value)


def union(spreads: Sequence[Spread]) -> Spread:
    points = np.array([s.points for s in spreads])[np.arange(POINTS) % len(spreads), range(POINTS)]
    return Spread(points, min(s.lo for s in spreads), max(s.hi for s in spreads))


def total(terms: Sequence[tuple[float, Spread]], offset: float, tail: float) -> Spread:
    """Tails of independent terms add in quadrature, as those of normals do."""
    points = offset + sum(weight * term.points for weight, term in terms)
    ends = np.array([sorted((w * term.lo, w * term.hi)) for w, term in terms])
    means = np.array([w * term.points.mean() for w, term in terms])
    reach = np.sqrt(np.square(ends - means[:, None]).sum(axis=0))
    down, up = np.maximum(reach, SPARE_REACH * deviations(tail) * np.std(points))
    least, most = offset + ends.sum(axis=0)
    return Spread(points, max(least, np.mean(points) - down), min(most, np.mean(points) + up))


def _threshold(
    left: Node, limit: float, given: dict[int, float]
) -> tuple[int, float, float] | None:
    """Solves left = limit for its one slot that is not `given`: its index, weight and value."""
    terms, offset = flattened(left)
    if not all(type(node) is Slot for _, node in terms):
        return None
    weights = {node.index: float(weight) for weight, node in terms if type(node) is Slot}
    rest = float(offset) + sum(weights.pop(i, 0.0) * value for i, value in given.items())
    if len(weights) != 1:
        return None
    [(index, weight)] = weights.items()
    return index, weight, (limit - rest) / weight


def passing(formula: Node, slots: list[Spread]) -> list[Spread]:
    """The slots' spreads where a formula holds, as far as its thresholds show."""
    slots = list(slots)
    for part in formula.args if type(formula) is And else [formula]:
        atom, sign = (part.args[0], -1) if type(part) is Not else (part, 1)
        if type(atom) is Less and type(atom.args[1]) is Const:
            given = {i: slot.lo for i, slot in enumerate(slots) if slot.lo == slot.hi}
            if found := _threshold(atom.args[0], float(enclose(atom.args[1]).lo), given):
                index, weight, limit = found
                room = MARGIN * (slots[index].hi - slots[index].lo)
                under = weight * sign > 0
                ends = (-math.inf, limit + room) if under else (limit - room, math.inf)
                slots[index] = slots[index].within(*ends)
    return slots


def _comparisons(body: Plan) -> Iterator[tuple[Node, Interval]]:
    """Each expression that `body` compares with a constant, and that constant."""
    plans = below([body], lambda plan: () if plan.closed else plan.parts())
    for node in postorder(e for plan in plans for e in plan.expressions()):
        if type(node) is Less and type(node.args[1]) is Const:
            yield node.args[0], enclose(node.args[1])


class Spreads:
    def __init__(self) -> None:
        self._shapes: dict[SlotLaw, Shape] = {}
        self._spreads: dict[tuple[SlotLaw, float], Spread] = {}
        self._merged: dict[float, dict[Node, Spread]] = {}  # Nested merges share their parts.
        self._cuts: dict[Plan, dict[int, Array]] = {}
        self.ranges: dict[Plan, list[Spread]] = {}  # Of the variables of inner integrals.
        self._jumps: dict[Plan, Array] = {}
        self._pivots: dict[Plan, list[Array]] = {}

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def quantiles(self, law: SlotLaw, tails: Array, upper: bool) -> Array:
        values = (float(value.lo) for value in law.values or ())
        return np.clip(law.family.quantile(tails, upper, *values), -LARGEST, LARGEST)

    def shape(self, law: SlotLaw) -> Shape:
        if law not in self._shapes:
            if law.fixed and not law.merged:
                points = self.quantiles(law, (np.arange(POINTS) + 0.5) / POINTS, False)
            else:
                points = np.sort(self.of_law(law, TYPICAL_TAIL).points)
            points = np.nan_to_num(points, posinf=LARGEST, neginf=-LARGEST)
            low, median, high = points[[POINTS // 6, POINTS // 2, -POINTS // 6]]
            scale = max((high - low) / 2, abs(median) * 1e-12) or 1.0
            self._shapes[law] = Shape(float(median), float(scale), points)
        return self._shapes[law]

    def of_law(self, law: SlotLaw, tail: float) -> Spread:
        """Its points are shuffled anew, as those of an independent variable."""
        if (law, tail) not in self._spreads:
            if law.merged:
                known = self._merged.setdefault(tail, {})
                known |= {
                    v: self.of_law(own, tail)
                    for v, own in law.merged.laws.items()
                    if v not in known
                }
                points, lo, hi = self.of(law.merged.expression, known, tail)
            elif law.fixed:
                points = self.shape(law).points
                lo, hi = (
                    self.quantiles(law, np.array([tail]), upper)[0] for upper in (False, True)
                )
            else:  # Nothing is known but the support.
                reach = deviations(tail) ** 4
                lo, hi = (
                    max(law.support.lo, min(law.support.hi, 0) - reach),
                    min(law.support.hi, max(law.support.lo, 0) + reach),
                )
                points = np.clip(np.linspace(-4, 4, POINTS), lo, hi)
            lo, hi = max(lo, law.support.lo), min(hi, law.support.hi)
            self._spreads[law, tail] = Spread(points, float(lo), float(hi))
        points, lo, hi = self._spreads[law, tail]
        return Spread(self._rng.permutation(points), lo, hi)

    def given(self, law: SlotLaw, slots: Sequence[Spread], tail: float) -> Spread:
        """As `of_law`, but it follows parameters that read the slots."""
        if law.fixed or law.merged:
            return self.of_law(law, tail)
        parameters = [self.of(parameter, slots, tail) for parameter in law.parameters]
        corners = list(itertools.product(*({own.lo, own.hi} for own in parameters)))
        middle = [float(np.median(own.points)) for own in parameters]

        def quantiles(tails: Array, upper: bool, values: Sequence[float]) -> Array:
            whole = [round(x) if i in law.family.whole else x for i, x in enumerate(values)]
            return np.clip(law.family.quantile(tails, upper, *whole), -LARGEST, LARGEST)

        points = quantiles(self._rng.permutation(POINTS) / POINTS + 0.5 / POINTS, False, middle)
        ends = [quantiles(np.array([tail]), up, own) for own in corners for up in (False, True)]
        if not np.isfinite(points).all():
            return self.of_law(law, tail)
        return Spread(points, np.nanmin([*ends, points[:1]]), np.nanmax([*ends, points[:1]]))

    def of(self, root: Node, leaves: dict[Node, Spread] | Sequence[Spread], tail: float) -> Spread:
        """`leaves` gives the spreads of the slots, or of the variables; then it is added to."""
        known: dict[Node, Spread] = leaves if isinstance(leaves, dict) else {}
        for node in postorder([root], lambda n: not n.boolean and n not in known):
            if node.boolean or node in known:
                continue
            args = [known[arg] for arg in node.args if not arg.boolean]
            if type(node) is Slot and not isinstance(leaves, dict):
                known[node] = leaves[node.index]
            elif type(node) is Sum:
                known[node] = total(
                    list(zip(map(float, node.weights), args, strict=True)), float(node.offset), tail
                )
            elif type(node) is Cases:
                known[node] = union(args)
            elif type(node) is Apply and args and node.operator.interval:
                points = np.nan_to_num(
                    node.operator.array(*(arg.points for arg in args)), posinf=0, neginf=0
                )
                image = node.operator.interval(*(Interval(arg.lo, arg.hi) for arg in args))
                reach = deviations(tail) ** 2 * np.ptp(points)
                known[node] = Spread(
                    points, max(image.lo, points.min() - reach), min(image.hi, points.max() + reach)
                )
            else:
                known[node] = args[0] if args else fixed(float(enclose(node).lo))
        return known[root]

    def _lively(self, kernel: Plan, tail: float) -> tuple[float, float]:
        """The range of slot 1 outside which a kernel has levelled off, if it is a plain tail."""
        if type(kernel) is Range and kernel.law.fixed and len(limits := kernel.expressions()) == 1:
            terms, offset = flattened(limits[0])
            if all(type(node) is Slot for _, node in terms):
                slope = sum(weight for weight, node in terms if type(node) is Slot and node.index)
                ends = [
                    (end - float(offset)) / float(slope)
                    for end in self.of_law(kernel.law, tail)[1:]
                ]
                return min(ends), max(ends)
        return -math.inf, math.inf

    def of_convolution(self, plan: Convolution, t: Spread, tail: float) -> tuple[Spread, Spread]:
        """The table's domain and the variable's range, without the parts that cannot matter.

        Leaving out a side costs its mass times the kernel's variation there, so both may be
        as large as the square root of `tail`.
        """
        x, (left, right) = self.of_law(plan.law, tail), self._lively(plan.kernel, tail)
        t = t.within(left - x.hi, right - x.lo)
        if type(plan.weight) is not Constant:
            return t, x
        core, (near, far) = self.of_law(plan.law, tail**0.5), self._lively(plan.kernel, tail**0.5)
        kept = x.within(left - t.hi, right - t.lo).within(
            min(core.lo, near - t.hi), max(core.hi, far - t.lo)
        )
        room = (
            2 * MARGIN * (kept.hi - kept.lo + t.hi - t.lo)
        )  # Keeps clear of the end of a support.
        return t, x.within(kept.lo - room, kept.hi + room)

    def cuts(self, body: Plan, slot: int) -> Array:
        """The floats on either side of each constant that `body` compares a slot with."""
        if body not in self._cuts:
            found: dict[int, list[float]] = {}
            for left, limit in _comparisons(body):
                if type(left) is Slot:
                    sides = adjacent(limit.lo, -np.inf), adjacent(limit.hi, np.inf)
                    found.setdefault(left.index, []).extend(sides)
            self._cuts[body] = {index: np.unique(points) for index, points in found.items()}
        return self._cuts[body].get(slot, np.empty(0))

    def jumps(self, operand: Plan) -> Array:
        """Points on either side of the thresholds on slot 1, with slot 0 at 0."""
        if operand not in self._jumps:
            found = (_threshold(x, float(limit.lo), {0: 0.0}) for x, limit in _comparisons(operand))
            points = np.array([threshold[2] for threshold in found if threshold])
            room = roundoff(np.abs(points), JUMP_STEPS) + LEAST_ROOM
            self._jumps[operand] = np.append(points - room, points + room)
        return self._jumps[operand]

    def pivots(self, plan: Integral) -> list[Array]:
        """For each axis of a closed integral, its cuts and where it likeliest meets another axis.

        Cutting both there decides their comparison on the box that holds the most mass.
        """
        if plan not in self._pivots:
            found = [list(self.cuts(plan.body, axis)) for axis in range(len(plan.laws))]
            for left, limit in _comparisons(plan.body):
                axes = [
                    arg.index for arg in left.args if type(arg) is Slot and arg.index < len(found)
                ]
                if type(left) is Sum and len(axes) == len(left.args) == 2:
                    medians, scales = np.array([self.shape(plan.laws[i])[:2] for i in axes]).T
                    weights = np.array(left.weights, float)
                    room = limit.lo - float(left.offset) - weights @ medians
                    moves = weights * scales**2 * room / np.sum((weights * scales) ** 2)
                    moves *= 1 - SHORT_OF_MEETING
                    for axis, point in zip(axes, medians + moves, strict=True):
                        found[axis].append(point)
            self._pivots[plan] = [np.unique(points) for points in found]
        return self._pivots[plan]

    def staircase(self, plan: Integral, most_ends: int) -> tuple[Array, Array]:
        """Boxes that cover many axes: each in turn keeps its median's cell and sheds the others."""
        lo, hi = (corner[:, 0] for corner in self.grid(plan, 1, FIRST_TAIL, most_cuts=0))
        boxes: list[Array] = []
        for axis in sorted(range(len(lo)), key=lambda i: not len(self.cuts(plan.body, i))):
            if (len(boxes) + len(self.pivots(plan)[axis])) * len(lo) > most_ends:
                break
            law = plan.laws[axis]
            edges = self.edges(law, 1, FIRST_TAIL, self.pivots(plan)[axis])
            kept = np.searchsorted(edges[1:-1], self.shape(law).median)
            for shed in np.delete(np.arange(len(edges) - 1), kept):
                lo[axis], hi[axis] = edges[shed : shed + 2]
                boxes.append(np.array([lo, hi]))
            lo[axis], hi[axis] = edges[kept : kept + 2]
        lo, hi = np.stack([*boxes, np.array([lo, hi])], axis=-1)
        return lo, hi

    def edges(
        self,
        law: SlotLaw,
        count: int,
        tail: float,
        cuts: Iterable[float],
        spread: Spread | None = None,
    ) -> Array:
        """About `count` cells that cover the support, closer together where the mass is."""
        _, lo, hi = self.of_law(law, tail)
        median, scale, _ = self.shape(law)
        if spread and not law.fixed:
            _, lo, hi = spread
            median, scale = 0.5 * (lo + hi), hi - lo or 1.0
        if count < 2:
            inner = np.empty(0)
        elif law.discrete and hi - lo < count:
            inner = np.arange(math.floor(lo) - 1, hi + 1)
        elif np.isfinite(law.support.hi - law.support.lo) and hi - lo < EVEN_SPAN * scale:
            inner = np.linspace(law.support.lo, law.support.hi, count + 1)
        else:
            ends = np.arcsinh((np.array([lo, hi]) - median) / (CORE * scale))
            inner = median + CORE * scale * np.sinh(np.linspace(ends[0], ends[1], count - 1))
        points = np.concatenate([inner, list(cuts)])
        least, most = float(law.support.lo), float(law.support.hi)
        if law.discrete:
            points, least, most = np.floor(points) + 0.5, np.ceil(least) - 0.5, np.floor(most) + 0.5
        return np.unique(
            np.concatenate([[least, most], points[(points > least) & (points < most)]])
        )

    def grid(
        self, plan: Integral, count: int, tail: float, most_cuts: int = MOST_CUT_BOXES
    ) -> tuple[Array, Array]:
        """The lower and upper corners of about `count` boxes that cover an integral's variables."""
        size = len(plan.laws)
        each, edges = int(count ** (1 / max(size, 1))), []
        for i, law in enumerate(plan.laws):
            cuts = self.cuts(plan.body, plan.arity + i)
            own = MOST_COUNT_CELLS if law.discrete and plan.whole else each
            cuts = cuts if (len(cuts) + 1) ** size <= most_cuts else ()
            spread = self.ranges[plan][i] if plan.arity and plan in self.ranges else None
            edges.append(self.edges(law, own, tail, cuts, spread))
        lo, hi = np.empty((0, 1)), np.empty((0, 1))
        for points in edges:
            boxes = lo.shape[1]
            lo = np.vstack([np.repeat(lo, len(points) - 1, axis=1), np.tile(points[:-1], boxes)])
            hi = np.vstack([np.repeat(hi, len(points) - 1, axis=1), np.tile(points[1:], boxes)])
        return lo, hi
