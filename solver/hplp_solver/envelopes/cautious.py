"""Evaluates samples in floats, and again in intervals wherever floats may have lost the value.

That is after cancellation, overflow or underflow, at a tie, and where a variable is all but at an
end of its support, as a beta of small shapes often is.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hplp_solver.distributions.scalar import LEAST_DRAW
from hplp_solver.envelopes.bands import image_of
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Cases, Less, Node, Var
from hplp_solver.ir.ranges import enclose
from hplp_solver.ir.stacking import Linear, NodeStack
from hplp_solver.ir.tape import Tape
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, quiet
from hplp_solver.numerics.rounding import around, roundoff

CANCELLED = 1e-9  # A sum this small, relative to its terms, has too few digits left.
SMALL, LARGE = 1e-150, 1e150  # A product of two numbers between these is a normal double.
UNDECIDED = 0.5


class CautiousTape(Tape):
    """A comparison that has no value is UNDECIDED, and the connectives follow Kleene's logic."""

    def __init__(self, roots: Sequence[Node], inputs: Sequence[Node]) -> None:
        super().__init__(roots, inputs)
        ends = np.array([(x.lo, x.hi) for x in map(enclose, inputs)]).reshape(-1, 2)
        self._supports = Interval(ends[:, :1], ends[:, 1:])
        self._bounded = np.isfinite(ends).any()
        self._vague = any(type(step) is Linear and _is_vague(step) for step in self.steps)

    @quiet
    def enclosures(self, inputs: np.ndarray, rng: np.random.Generator) -> Interval:
        """Of the roots. A condition is sure where `lo` is 1, and possible where `hi` is not 0."""
        lo = hi = np.empty((len(self.roots.indices), inputs.shape[1]))
        columns: list[np.ndarray] = []
        kept: list[np.ndarray] = []
        redone = []
        for part in self._batches(inputs):
            values = self.forward(inputs[:, part], rng)
            lo[:, part] = self.roots.take(values)
            if len(suspects := np.flatnonzero(self._suspect(values))):
                columns.append(part.start + suspects)
                kept.append(values[:, suspects])
            del values  # The next batch then reuses its memory.
            # Intervals are slow to start, so they wait for a whole batch.
            if kept and (part.stop >= len(lo.T) or sum(len(own.T) for own in kept) >= self.batch):
                redone.append(self._enclosed(np.hstack(kept)))
                kept = []
        if redone:
            hi, where = lo.copy(), np.concatenate(columns)
            lo[:, where] = np.hstack([found.lo for found in redone])
            hi[:, where] = np.hstack([found.hi for found in redone])
        return Interval(lo, hi)

    def _value(
        self, step: NodeStack, args: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        value = super()._value(step, args, rng)
        if type(step.node) is Less:
            return value + UNDECIDED * unknown if (unknown := np.isnan(args[0])).any() else value
        if type(step.node) is Cases and (undecided := _is_undecided(args)).any():
            return np.where(undecided, np.nan, value)
        return value

    def _suspect(self, values: np.ndarray) -> np.ndarray:
        """The columns in which floats are not to be trusted."""
        suspect, sizes = np.full(values.shape[1], self._vague), np.abs(values)
        # Most rows are cleared by their extremes alone. NaN clears none.
        least, most = sizes.min(axis=1, keepdims=True), sizes.max(axis=1, keepdims=True)
        inputs = values[: len(self.inputs)]
        for extreme in (np.min, np.max) if self._bounded else ():
            rows = _is_at_an_end(extreme(inputs, axis=1, keepdims=True), self._supports)[:, 0]
            if rows.any():
                suspect |= _is_at_an_end(inputs[rows], self._supports[rows]).any(axis=0)
        if not most.max(initial=0) <= LARGE:
            suspect |= (sizes > LARGE).any(axis=0)
        for step in self.steps:
            if type(step) is NodeStack and type(step.node) is Var:
                if step.node.family.kind == "continuous":
                    support = image_of(step, Interval.point(step.args.take(values)))
                    suspect |= _is_at_an_end(values[step.out], support).any(axis=0)
            elif _may_lose(step) and not (least[step.out] >= _least_sound(step, most)).all():
                lost = sizes[step.out] < _least_sound(step, sizes)
                if type(step) is NodeStack:
                    lost &= (step.args.take(sizes) > 0).all(axis=0)
                suspect |= lost.any(axis=0)
        return suspect

    def _enclosed(self, values: np.ndarray) -> Interval:
        """Of the roots, given every row in floats, from which it takes what was drawn."""
        lo, hi = np.empty((2, *values.shape))
        inputs = slice(0, len(self.inputs))
        image = _widened(values[inputs]).meet(self._supports)
        lo[inputs], hi[inputs] = image.lo, image.hi
        for step in self.steps:
            image = _image(step, Interval(step.args.take(lo), step.args.take(hi)), values[step.out])
            lo[step.out], hi[step.out] = image.lo, image.hi
        return Interval(self.roots.take(lo), self.roots.take(hi))


def _is_vague(step: Linear) -> bool:
    """Whether a coefficient is known only roughly, as a subquery's answer may be, or is tiny."""
    pairs = (step.error, np.abs(step.weights)), (step.offset_error, np.abs(step.offset))
    return any(
        ((error > CANCELLED * size) | ((size > 0) & (size < SMALL))).any() for error, size in pairs
    )


def _is_undecided(args: np.ndarray) -> np.ndarray:
    """Of a choice between values: whether the first condition that may hold also may not."""
    undecided = np.zeros(args.shape[1:], bool)
    for when in args[:-1:2][::-1]:
        possible = when > 0
        undecided = (possible & (when < 1)) | (~possible & undecided)
    return undecided


def _is_at_an_end(values: np.ndarray, support: Interval) -> np.ndarray:
    lo, hi = support.lo, support.hi
    return (values < lo + CANCELLED * np.abs(lo) + SMALL) | (
        values > hi - CANCELLED * np.abs(hi) - SMALL
    )


def _may_lose(step: Linear | NodeStack) -> bool:
    """Whether its results can cancel or underflow."""
    if isinstance(step, Linear):
        return step.weights.shape[1] > 1 or step.compares or bool(step.offset.any())
    node = step.node
    return type(node) is Apply and not (
        node.boolean or node.operator.extreme or node.operator.integer
    )


def _least_sound(step: Linear | NodeStack, sizes: np.ndarray) -> np.ndarray | float:
    """The size below which a result may have few right digits, given those of all rows."""
    if isinstance(step, Linear):
        terms = step.product(np.abs(step.weights), step.args.take(sizes)) + np.abs(step.offset)
        return CANCELLED * terms + SMALL * step.compares
    return CANCELLED if step.operator is op.LOG else SMALL  # A log near 0 has cancelled.


def _widened(values: np.ndarray) -> Interval:
    """Samplers keep their draws away from 0 and from infinity, so an extreme one may be beyond."""
    found = around(values, roundoff(np.abs(values)) + 2 * LEAST_DRAW)
    far = np.abs(values) > CANCELLED / LEAST_DRAW
    return found.hull(Interval.point(np.where(far, values * INF, found.lo)))


def _image(step: Linear | NodeStack, args: Interval, floats: np.ndarray) -> Interval:
    if isinstance(step, Linear):
        # An exact 0, such as the wait at an idle server, decides a comparison with 0.
        terms = step.product(np.abs(step.weights) + step.error, 1.0 * (args.magnitude() > 0))
        zero = terms + np.abs(step.offset) + step.offset_error == 0
        return Interval.where(zero, 0.0, step.image(args))
    node = step.node
    if type(node) is Var or (type(node) is Apply and not node.operator.interval):
        # It was drawn or called with the floats, which serves if they are the right arguments.
        sharp = (args.hi - args.lo <= CANCELLED * args.magnitude()).all(axis=0)
        whole = node.boolean or (type(node) is Var and node.family.kind != "continuous")
        found = Interval.where(
            sharp, Interval.point(floats) if whole else _widened(floats), WHOLE_LINE
        )
        return Interval(np.fmax(found.lo, -INF), np.fmin(found.hi, INF)).meet(image_of(step, args))
    image = image_of(step, args)
    return Interval.where(np.isnan(floats), WHOLE_LINE, image) if type(node) is Apply else image
