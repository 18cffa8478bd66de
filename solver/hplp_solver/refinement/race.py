"""Runs a second plan beside the first when that one is slow to find or to converge.

Lattices are even, so heavy tails or very unlike scales defeat them, whereas boxes adapt. Fourier
series give no digits of a tiny probability, whereas lattices do. Which plan is better
shows only in refining them, and the bounds of both hold.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

from hplp_solver.budget import Stopped
from hplp_solver.conditioning.stages import Prepared
from hplp_solver.integration.plan import Inversion
from hplp_solver.normal_form.structure import union
from hplp_solver.refinement.probability import Rounds
from hplp_solver.refinement.session import Options, Session

HEAD_START = 150_000  # The work that tables get before boxes join in.
MOST_VARIABLES = 8  # With more, boxes have no chance against tables.
PLANNING_HEAD_START = 1_000_000  # The work that the planner gets before plain boxes join in.
MOST_PLAIN_VARIABLES = 64
INVERSION_HEAD_START = 5_000_000
TRAILING_COST = 6  # The plan with the wider bounds gets this much less work.


@dataclass
class Runner:
    session: Session
    rounds: Rounds
    work: int = 0
    gap: float = math.inf
    stalled: bool = False


def _rival(first: Runner, variables: int) -> Options | None:
    """The options of a second plan, once there is reason for one."""
    options = first.session.options
    if not first.session.planned:
        slow = first.work > PLANNING_HEAD_START and not first.session.tree
        return (
            replace(options, method="tree") if slow and variables <= MOST_PLAIN_VARIABLES else None
        )
    inverting = any(type(plan) is Inversion for plan in first.session.scheduler.accounts)
    if inverting and (first.stalled or first.work > INVERSION_HEAD_START):
        return replace(options, rules=options.rules - {"fourier"})
    slow = (
        first.work > HEAD_START
        and first.gap < math.inf
        and variables <= MOST_VARIABLES
        and "tables" in options.rules
    )
    if slow and any(plan.tabulated for plan in first.session.scheduler.accounts):
        return replace(options, rules=options.rules - {"tables"})
    return None


def race(
    prepared: Prepared, level: int, options: Options, start: Callable[[Session], Rounds]
) -> Rounds:
    def enter(options: Options) -> Runner:
        session = Session(prepared, level, options)
        return Runner(session, start(session))

    def turn(runner: Runner) -> tuple[bool, int]:
        """A planner at work promises more than the plain boxes beside it."""
        best = min(other.gap if other.session.planned else 0.0 for other in runners)
        trailing = runner.session.planned and best < runner.gap < math.inf
        return not runner.session.finished, runner.work * (TRAILING_COST if trailing else 1)

    first, forms, budget = enter(options), prepared.forms, options.budget
    runners, entered = [first], [options]
    variables = (union(map(forms.free, prepared.roots())) & ~forms.choices).bit_count()
    while True:
        runner, before = min(runners, key=turn), budget.work
        try:
            rows = next(runner.rounds)
        except StopIteration as done:
            return done.value
        except Stopped as stop:
            if stop.reason != "precision":
                raise
            runners.remove(runner)
            runner.stalled, rows = True, None
        runner.work += budget.work - before
        if rows is not None:
            runner.gap = min(sum(row.upper - row.lower for row in rows), sys.float_info.max)
        yield rows
        if (rival := _rival(first, variables)) and rival not in entered:
            entered.append(rival)
            runners.append(enter(rival))
        if not runners:
            raise Stopped("precision")
