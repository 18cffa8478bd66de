"""How far the worlds in which a value is still undecided can move its mean.

Let m be the mean over the decided worlds, which weigh Z, and let the others weigh D. They move it
by at most (|m| D + E[w |x|; undecided]) / Z. By Hoelder's inequality, that last term is at most
D ** (1 - 1 / p) * max(w) ** (1 / p) times the p-norm of x under the prior.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import cached_property

from hplp_solver.conditioning.density import greatest
from hplp_solver.conditioning.undecided import Bracket
from hplp_solver.integration.plan import Plan
from hplp_solver.numerics.interval import Interval, outward, quiet
from hplp_solver.numerics.mass import UNIT, Mass, float_up
from hplp_solver.numerics.rounding import widened
from hplp_solver.refinement.scheduler import Amounts
from hplp_solver.refinement.session import Pausing, PlanSession

ORDERS = (2, 4, 8, 16, 32)
ROUGH = Decimal("0.5")  # A mass that is known to this share of itself is known well enough.


class Remainder:
    def __init__(self, session: PlanSession, query: Bracket, norm: Callable[[int], float]) -> None:
        self.session, self.query, self._norm = session, query, norm
        self.doubt = self.decided = session.planner.plans.zero

    @cached_property
    def _sizes(self) -> dict[int, Interval]:
        """For each order, the norm of x times the root of the greatest weight."""
        if (log := greatest(self.session.evidence[1].weight)) == math.inf:
            return {}
        norms = {p: size for p in ORDERS if (size := self._norm(p)) < math.inf}
        return {p: outward.exp(Interval.point(log) / p) * size for p, size in norms.items()}

    @property
    def bounded(self) -> bool:
        return bool(self._sizes)

    def plan(self) -> Pausing[list[Plan]]:
        session, (sure, possible) = self.session, self.query
        if sure is not possible:
            unsure = session.forms.graph.negate(sure)
            self.doubt = yield from session.plan(session.evidence[1], possible, unsure)
            if self.bounded:
                self.decided = yield from session.plan(session.evidence[0], sure)
        return [self.doubt, self.decided]

    @quiet
    def reach(self, known: Mapping[Plan, Mass], mean: Interval) -> float:
        doubt, decided = known[self.doubt], known[self.decided]
        if not doubt.hi:
            return 0.0
        if not decided.lo or not doubt.hi.is_finite():
            return math.inf
        share = Interval.point(float_up(doubt.over(decided).hi))
        log_doubt = widened(float(doubt.hi.ln()))
        moved = (size * outward.exp(-log_doubt / p) for p, size in self._sizes.items())
        least = min((float(x.hi) for x in moved), default=math.inf)
        return float((share * (Interval.point(least) + float(max(-mean.lo, mean.hi)))).hi)

    def targets(self) -> Amounts:
        """For masses that are still too vague to say whether unfolding must go deeper."""
        scheduler = self.session.scheduler
        for plan in self.decided, self.doubt:
            mass = scheduler.masses[plan]
            vague = mass.hi and not mass.gap < ROUGH * mass.hi
            if vague and (plan is self.decided or mass.lo):
                return scheduler.targets(scheduler.open_shares({plan: UNIT}), 0.1)
        return {}
