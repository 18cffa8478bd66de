"""Runs a second plan beside the first when tables converge slowly.

Lattices are even, so heavy tails or very unlike scales defeat them, whereas boxes adapt. Which
plan is better shows only in refining them, and the bounds of both hold.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from hplp_solver.budget import Stopped
from hplp_solver.conditioning.stages import Prepared
from hplp_solver.ir.problem import Bounds
from hplp_solver.refinement.probability import Rounds
from hplp_solver.refinement.session import Options, Session

HEAD_START = 1_500_000  # In steps times cells: about a tenth of a second.
MOST_VARIABLES = 8  # With more, boxes have no chance.
TRAILING_COST = 6  # The plan with the wider bounds gets this much less work.


@dataclass
class Runner:
    session: Session
    rounds: Rounds
    gap: float = float("inf")

    def work(self) -> int:
        return self.session.work + self.session.ledger.evaluator.work


def race(
    prepared: Prepared, level: int, options: Options, start: Callable[[Session], Rounds]
) -> Rounds:
    def enter(options: Options) -> Runner:
        session = Session(prepared, level, options)
        return Runner(session, start(session))

    first = enter(options)
    runners, contested = [first], False
    forms = prepared.forms
    variables = 0
    for root in prepared.roots():
        variables |= forms.free(root) & ~forms.choices
    while True:
        best = min(runner.gap for runner in runners)
        runner = min(
            runners,
            key=lambda r: (
                not r.session.finished,
                r.work() * (TRAILING_COST if r.gap > best else 1),
            ),
        )
        try:
            rows: list[Bounds] = next(runner.rounds)
        except StopIteration as done:
            return done.value
        except Stopped as stop:
            runners.remove(runner)
            if stop.reason != "precision" or not runners:
                raise
            continue
        runner.gap = sum(row.upper - row.lower for row in rows)
        yield rows
        slow = first.work() > HEAD_START and any(
            plan.tabulated for plan in first.session.ledger.accounts
        )
        if (
            slow
            and not contested
            and "tables" in options.rules
            and variables.bit_count() <= MOST_VARIABLES
        ):
            contested = True
            runners.append(enter(replace(options, rules=options.rules - {"tables"})))
