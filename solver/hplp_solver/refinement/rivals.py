"""Gives a problem that the planner is slow on to the method for exchangeable atoms as well."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import dropwhile

from hplp_solver.budget import Stopped
from hplp_solver.errors import HplpError, LimitError
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.refinement import solve
from hplp_solver.refinement.session import Options

HEAD_START = 100_000  # The planner's work.
TRIAL = 2_000_000  # What the other method may then spend in one go, on its first bounds.
TRAILING_COST = 8  # The method with the wider bounds gets this much less work.

Rounds = Iterator[list[Bounds] | None]


def _by_groups(problem: Problem, tolerance: Tolerance, options: Options) -> Rounds:
    from hplp_solver.refinement import exchangeable, groups  # Most runs never get here.

    try:
        if found := groups.groups_of(problem, options.budget):
            end = options.budget.work + TRIAL
            rounds = exchangeable.refine(problem, found, tolerance, options)
            yield from dropwhile(lambda rows: not rows and options.budget.work < end, rounds)
    except (Stopped, HplpError):  # The planner reports any mistake in the problem.
        options.budget.check()


def _width(rows: list[Bounds]) -> float:
    return sum(row.upper - row.lower for row in rows)


def probabilities(
    problem: Problem, tolerance: Tolerance, options: Options
) -> Iterator[list[Bounds]]:
    budget, best = options.budget, [Bounds(0.0, 1.0)] * len(problem.queries)
    planned: Rounds = solve.probabilities(problem, tolerance, options)
    rival = _by_groups(problem, tolerance, options)
    works, latest = {planned: 0, rival: HEAD_START}, {rival: best, planned: best}
    stuck: Exception = Stopped("precision")
    while works:
        own, before, known = min(works, key=works.__getitem__), budget.work, best
        try:
            rows = next(own)
        except StopIteration:
            if own is planned:
                return
            del works[own]
            continue
        except (Stopped, LimitError) as error:
            budget.check()
            stuck = error
            del works[own]
            continue
        if rows is not None and rows is not latest[own]:
            latest[own] = rows
            # The narrower comes last, and so gives the notes.
            for found in sorted(latest.values(), key=_width, reverse=True):
                best = solve.tightest(best, found)
        trailing = _width(latest[own]) > min(map(_width, latest.values()))
        works[own] += (budget.work - before) * (TRAILING_COST if trailing else 1)
        if _width(latest[rival]) < _width(latest[planned]):
            options.outlook.axes = 0  # The planner's wide integral is no longer what matters.
        # Yielding gives the envelopes a turn, so it is skipped just before the rival's first try.
        if best != known or own is rival or works[planned] < works.get(rival, math.inf):
            yield best
        if own is rival and rows is not None and all(map(tolerance.met, best)):
            return
    raise stuck
