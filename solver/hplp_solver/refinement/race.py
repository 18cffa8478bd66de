"""Runs other methods beside the first plan when that one is slow to find or to converge.

Lattices are even, so heavy tails or very unlike scales defeat them, whereas boxes adapt. Fourier
series give no digits of a tiny probability, whereas lattices do. Which method is better shows only
in running them, and the bounds of all hold.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from hplp_solver.budget import Stopped
from hplp_solver.conditioning.stages import Prepared
from hplp_solver.errors import LimitError
from hplp_solver.integration.plan import Inversion
from hplp_solver.ir.problem import Bounds, Tolerance, tightest
from hplp_solver.normal_form.structure import union
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.refinement.probability import Rounds
from hplp_solver.refinement.session import PlanSession

# The work that the first plan gets before another method joins in:
OUTSIDER_HEAD_START = 50_000
TABLE_HEAD_START = 150_000
PLANNING_HEAD_START = 1_000_000  # For each query.
INVERSION_HEAD_START = 5_000_000
MOST_VARIABLES = 8  # With more, boxes have no chance against tables.
MOST_PLAIN_VARIABLES = 64  # With more, plain boxes have none at all.
MOST_PLAIN_VALUES = 64  # Of one choice.
TRAILING_COST = 6  # A method with wider bounds than another gets this much less work.


@dataclass(eq=False)
class Runner:
    rounds: Iterator[list[Bounds] | None]
    session: PlanSession | None = None  # None for a method that needs no plan of the whole problem.
    work: int = 0
    rows: list[Bounds] | None = None  # Its latest.
    gap: float = math.inf
    stalled: bool = False


def _is_narrow(session: PlanSession) -> bool:
    """Plain boxes spell a choice out by thresholds, at a cost of its values squared or more."""
    forms = session.forms
    return all(len(x.args) <= MOST_PLAIN_VALUES for x in forms.variables_in(forms.choices))


def _rival(first: Runner, session: PlanSession, variables: int) -> SolverOptions | None:
    """The options of a second plan, once there is reason for one."""
    options, accounts = session.options, session.scheduler.accounts
    if not session.planned:
        slow = first.work > PLANNING_HEAD_START * len(session.queries) and not session.tree
        few = variables <= MOST_PLAIN_VARIABLES
        return replace(options, method="tree") if slow and few and _is_narrow(session) else None
    slow = first.stalled or first.work > INVERSION_HEAD_START
    if slow and any(type(plan) is Inversion for plan in accounts):
        return replace(options, rules=session.rules - {"fourier", "routes"})
    slow = first.work > TABLE_HEAD_START and first.gap < math.inf
    if slow and variables <= MOST_VARIABLES and any(plan.tabulated for plan in accounts):
        return replace(options, rules=session.rules - {"tables", "routes"})
    return None


def _turn(runner: Runner, runners: list[Runner]) -> tuple[bool, int]:
    """The least goes next. A planner at work promises more than the plain boxes beside it."""
    if runner.session and runner.session.planned:
        gaps = (0.0 if own.session and not own.session.planned else own.gap for own in runners)
        trailing = min(gaps) < runner.gap < math.inf
    else:
        others = (own for own in runners if bool(own.session) != bool(runner.session))
        trailing = any(own.gap < runner.gap for own in others)
    finished = runner.session and runner.session.finished
    return not finished, runner.work * (TRAILING_COST if trailing else 1)


def race(
    prepared: Prepared,
    level: int,
    options: SolverOptions,
    start: Callable[[PlanSession], Rounds],
    outsider: tuple[Iterator[list[Bounds] | None], Tolerance] | None = None,
) -> Rounds:
    """An `outsider` is a method that ends when it can do no better, with the tolerance to meet."""

    def enter(options: SolverOptions) -> Runner:
        session = PlanSession(prepared, level, options)
        return Runner(start(session), session)

    first, forms, budget = enter(options), prepared.forms, options.budget
    assert first.session
    runners, entered = [first], [options]
    ending: Exception = Stopped("precision")
    runners += [Runner(outsider[0], work=OUTSIDER_HEAD_START)] if outsider else []
    variables = (union(map(forms.free, prepared.roots())) & ~forms.choices).bit_count()
    runner, best, untried = min(runners, key=lambda own: own.work), None, bool(outsider)
    while True:
        rows, before = None, budget.work
        try:
            rows = next(runner.rounds)
        except StopIteration as done:
            if runner.session:
                return done.value
            runners.remove(runner)
        except (Stopped, LimitError) as error:
            if isinstance(error, Stopped) and error.reason != "precision":
                raise
            runners.remove(runner)
            runner.stalled, ending = isinstance(error, Stopped), error
        runner.work += budget.work - before
        if rows is not None:
            gap = min(sum(row.upper - row.lower for row in rows), sys.float_info.max)
            runner.rows, runner.gap = rows, gap if runner.session or gap < len(rows) else math.inf
            leader = min([runner, *runners], key=lambda own: own.gap)  # It gives the notes.
            rows = best = tightest(tightest(best or rows, rows), leader.rows or rows)
            if not leader.session:  # The planner's wide integral is no longer what matters.
                options.outlook.several_axes = options.outlook.too_many_axes = False
            if outsider and not runner.session and all(map(outsider[1].met, best)):
                yield best
                return True
        spent = math.inf if first not in runners else 0 if first.session.finished else first.work
        if (yield from first.session.is_misled(spent)):
            thorough = replace(options, rules=first.session.rules - {"routes"})
            return (yield from race(prepared, level, thorough, start, outsider))
        if (rival := _rival(first, first.session, variables)) and rival not in entered:
            entered.append(rival)
            runners.append(enter(rival))
        untried &= runner.session is not None
        runner = min(runners, key=lambda own: _turn(own, runners), default=first)
        # A pause gives the envelopes a turn, so there is none just before the outsider's first.
        if rows is not None or not untried or runner.session:
            yield rows
        if not runners:
            raise ending
