"""What the scheduler needs of a method for closed integrals, and which method takes which plan."""

from __future__ import annotations

from decimal import Decimal
from typing import Protocol

from hplp_solver.integration.boxes import Boxes
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.inversion import Inverter
from hplp_solver.integration.outputs import Member, SharedBoxes
from hplp_solver.integration.plan import Integral, Inversion, Output, Plan
from hplp_solver.numerics.mass import Mass
from hplp_solver.trampoline import Steps
from hplp_solver.workers import Workers


class Integrator(Protocol):
    """Both methods charge the evaluator's budget as they work, and may pause."""

    mass: Mass  # Encloses the plan's value, and only ever narrows.
    axes: int  # Its error falls about as its work to the power -2 / axes.
    rounds: int  # The calls of `refine` so far.
    exhausted: bool  # It can do no better, unless what it reads does.

    @property
    def between_passes(self) -> bool:
        """False while a round of refinement is spread over several calls."""

    def evaluate(self, evaluator: Evaluator) -> Steps[None]:
        """Gives first bounds, or new ones at the same effort."""

    def refine(self, evaluator: Evaluator, target: Decimal, stale: bool) -> Steps[None]:
        """One round towards a gap of `target`. If `stale`, what the plan reads has changed."""


def integrator_for(
    plan: Plan, workers: Workers | None, shared: dict[Plan, SharedBoxes]
) -> Integrator | None:
    """None for a plan that is open, or only arithmetic on its parts."""
    if type(plan) is Output:
        if plan.stack not in shared:
            shared[plan.stack] = SharedBoxes(plan)
        return Member(plan, shared[plan.stack])
    if type(plan) is Inversion:
        return Inverter(plan)
    if type(plan) is Integral and plan.closed:
        return Boxes(plan, workers)
    return None
