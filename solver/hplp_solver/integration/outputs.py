"""Many integrals over the same variables, on the same boxes, so that they share their parts."""

from __future__ import annotations

from decimal import Decimal

import numpy as np

from hplp_solver.integration.boxes import Boxes
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.plan import Output
from hplp_solver.numerics import semiring
from hplp_solver.numerics.mass import ANY, NONE, UNBOUNDED, UP, Mass, times_up
from hplp_solver.numerics.sums import bounded_sum
from hplp_solver.trampoline import Steps


class SharedBoxes:
    """The boxes adapt to the sum of all the integrands."""

    def __init__(self, plan: Output) -> None:
        self.stack, self.boxes = plan.stack, Boxes(plan.guide)
        self.members: list[Member] = []
        self.version = 0

    def measure(self, evaluator: Evaluator) -> Steps[None]:
        assert self.boxes.cells is not None
        lo, hi = self.boxes.cells[:2]
        totals, step = [NONE] * len(self.members), evaluator.chunk(self.stack.body, len(lo))
        rows = [member.index for member in self.members]
        for start in range(0, lo.shape[1], step):
            yield
            chunk = slice(start, start + step)
            parts = evaluator.on_cells(self.stack, (), lo[:, chunk], hi[:, chunk])
            exponents = semiring.exponent_of(parts).max(axis=1)
            parts = semiring.rescaled(parts, exponents[:, None])
            sums = bounded_sum(parts.range.map(np.transpose))
            totals = [
                total.plus(Mass.between(sums.lo[row], sums.hi[row], int(exponents[row])))
                for total, row in zip(totals, rows, strict=True)
            ]
        for member, total in zip(self.members, totals, strict=True):
            member.mass = member.mass.meet(total)
        self.version += 1


class Member:
    """The integrator of one `Output`. Whichever is asked first in a round works for them all."""

    between_passes = True

    def __init__(self, plan: Output, shared: SharedBoxes) -> None:
        self.index, self.axes, self.mass = (
            plan.index,
            len(plan.stack.laws),
            ANY if plan.bounded else UNBOUNDED,
        )
        self.rounds, self.exhausted = 0, False
        self._shared, self._version = shared, 0
        shared.members.append(self)

    def evaluate(self, evaluator: Evaluator) -> Steps[None]:
        if self._version == self._shared.version:
            yield self._shared.boxes.evaluate(evaluator)
            yield self._shared.measure(evaluator)
        self._version = self._shared.version

    def refine(self, evaluator: Evaluator, target: Decimal, stale: bool) -> Steps[None]:
        shared, boxes = self._shared, self._shared.boxes
        self.rounds += 1
        if self._version == shared.version and not boxes.full:
            if self.mass.gap.is_finite() and self.mass.gap:
                target = times_up(boxes.mass.gap, UP.divide(target, self.mass.gap))
            yield boxes.refine(evaluator, target, stale)
            yield shared.measure(evaluator)
        self._version, self.exhausted = shared.version, boxes.exhausted or boxes.full
