"""Evaluates a count of independent events by a recurrence on arrays, with a row for each total."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, islice

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.integration.plan import Count
from hplp_solver.numerics import semiring
from hplp_solver.numerics.taylor import Taylor

STEP_WORK, ELEMENTS_PER_WORK = 80, 12


def evaluate(plan: Count, args: Sequence[Taylor], deep: bool, budget: Budget) -> Taylor:
    """Backwards over the steps: the mean outcome, given each total of the earlier ones.

    Only totals that can be reached, and after which the outcome is still open, need a row.
    """
    shape = np.broadcast_shapes(*(np.shape(x) for arg in args for x in (arg.lo, arg.centre)))
    values = iter(args)
    steps = [[(votes, next(values)) for votes, _ in step] for step in plan.steps]
    rows = semiring.stacked(list(islice(values, len(plan.outcomes))), shape)
    reached = [0, *accumulate(max(votes for votes, _ in step) for step in steps)]
    low = plan.first
    high = last = low + len(plan.outcomes) - 1
    for step, before in zip(reversed(steps), reversed(reached[:-1]), strict=True):
        top = min(last, before)
        totals = np.arange(min(max(plan.first - (reached[-1] - before), 0), top), top + 1)
        budget.check(STEP_WORK + len(step) * len(totals) * int(np.prod(shape)) // ELEMENTS_PER_WORK)

        def after(votes: int, rows: Taylor = rows, ends: tuple[int, int] = (low, high)) -> Taylor:
            index = np.clip(totals + votes, *ends) - ends[0]  # noqa: B023 - used in this round
            return rows.map(lambda field: field[index] if np.ndim(field) > len(shape) else field)

        if len(step) == 1:
            [(votes, chance)] = step
            rows = semiring.mix(chance, after(votes), after(0))
        else:
            rows = reduce(semiring.plus, (semiring.times(p, after(v), deep) for v, p in step))
        low, high = int(totals[0]), top
    return rows.map(lambda field: field[0] if np.ndim(field) > len(shape) else field)
