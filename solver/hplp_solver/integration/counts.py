"""Tabulates t -> the mean of kernel(t + X) weight(X) for a count X, at each whole t.

Nothing is interpolated, so the only errors are rounding and the tails that are left out.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hplp_solver.integration import laws
from hplp_solver.integration.convolution import PRODUCTS_PER_WORK, TABLE_WORK
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.grids import Axis, Grid
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import Convolution
from hplp_solver.numerics import semiring
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.numerics.sums import correlate
from hplp_solver.numerics.taylor import Taylor
from hplp_solver.trampoline import Steps

MOST_POINTS = 1 << 20


def _around_middle(spread: Spread) -> Axis:
    middle = float(np.median(spread.points))
    _, lo, hi = spread.within(middle - MOST_POINTS / 2, middle + MOST_POINTS / 2)
    return Axis(np.arange(np.floor(lo), np.ceil(hi) + 2), whole=True)


def _levelled(y: Taylor, axis: Axis) -> tuple[Taylor, int]:
    """With an entry for each cell, and one exponent for all."""
    y = y.map(lambda field: np.broadcast_to(field, axis.size + 2))
    if y.exponent is None:
        return y, 0
    exponent = int(max(semiring.exponent_of(y)[1:-1].max(), semiring.LEAST_EXPONENT / 4))
    return semiring.rescaled(y, exponent), exponent


def convolve(evaluator: Evaluator, plan: Convolution, spreads: Sequence[Spread]) -> Steps[Grid]:
    t, x = map(_around_middle, spreads)
    both = Axis(t.edges[0] + x.edges[0] + np.arange(t.size + x.size), whole=True)
    evaluator.budget.check(TABLE_WORK + t.size * x.size // PRODUCTS_PER_WORK)
    yield
    lo, hi = x.cells()
    key = plan.law, x.edges[0], x.size
    if key not in evaluator.measures:  # Like links of a chain share them.
        evaluator.measures[key] = laws.measure(evaluator, plan.law, lo - 0.5, hi + 0.5).mass
    weight = evaluator.evaluate(plan.weight, [semiring.ZERO, Taylor.flat(lo, hi)])
    masses, scale = _levelled(semiring.times(evaluator.measures[key], weight), x)
    kernel, exponent = _levelled(
        evaluator.evaluate(plan.kernel, [semiring.ZERO, Taylor.flat(*both.cells())]), both
    )
    ends = []
    for sign, mass, value, extreme in (
        (-1, masses.lo, kernel.lo, np.minimum),
        (1, masses.hi, kernel.hi, np.maximum),
    ):
        inner, slack = correlate(mass[1:-1], value[1:-1], evaluator.direct)
        # Past either end of the table, the kernel stays within its range on that side.
        before, after = extreme.accumulate(value), extreme.accumulate(value[::-1])[::-1]
        left, right = mass[1:-1] @ before[: x.size], mass[1:-1] @ after[t.size + 1 :]
        total = np.concatenate([[left], inner + sign * slack, [right]])
        total = total + (mass[0] + mass[-1]) * before[-1]
        ends.append(total + sign * (roundoff(np.abs(total), x.size) + slack))
    ceiling = 1.0 if plan.bounded and not scale + exponent else np.inf
    return Grid(
        [t], Taylor.flat(np.fmax(ends[0], 0.0), np.fmin(ends[1], ceiling)), scale + exponent
    )
