"""Conditional probabilities at one depth: a / (a + b), with a = P(q, e) and b = P(not q, e)."""

from __future__ import annotations

from collections.abc import Generator
from decimal import Decimal
from typing import NamedTuple

from hplp_solver import discrete
from hplp_solver.budget import Budget, Stopped
from hplp_solver.conditioning.stages import Prepared
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.problem import Bounds, Tolerance
from hplp_solver.normal_form.forms import Task
from hplp_solver.numerics.mass import (
    DOWN,
    INFINITY,
    NIL,
    UNIT,
    UP,
    Mass,
    float_down,
    float_up,
    times_up,
)
from hplp_solver.refinement.propositional import exactly
from hplp_solver.refinement.session import UNBOUNDED_PART, Pausing, PlanSession, impossible

# Yields bounds, or None for a pause. Returns whether the tolerance is met; if not, a deeper
# unfolding may meet it.
Rounds = Generator[list[Bounds] | None, None, bool]

FLOOR_SHARE = Decimal("0.02")  # With less of a gap than this in integrals, refining is no use.
SMALLEST = 1e-300


def _part(a: Decimal, b: Decimal, upper: bool) -> float:
    """a / (a + b), rounded outward; where that has no value, the safe end."""
    value = UP.divide(a, DOWN.add(a, b)) if upper else DOWN.divide(a, UP.add(a, b))
    if value.is_nan():
        return float(upper)
    return min(float_up(value), 1.0) if upper else float_down(value)


class OddsPlans(NamedTuple):
    """Plans for a and b, each where it is sure and where it is possible. No b without evidence."""

    a: tuple[Plan, Plan]
    b: tuple[Plan, Plan] | None

    def plans(self) -> tuple[Plan, ...]:
        return self.a + (self.b or ())

    def masses(self, known: dict[Plan, Mass]) -> list[Mass]:
        return [Mass(known[pair[0]].lo, known[pair[1]].hi) for pair in self if pair]

    def bounds(self, known: dict[Plan, Mass]) -> Bounds:
        a, *rest = self.masses(known)
        if not rest:
            return Bounds(float_down(a.lo), min(float_up(a.hi), 1.0))
        if not a.hi and not rest[0].hi:
            raise impossible()
        return Bounds(_part(a.lo, rest[0].hi, False), _part(a.hi, rest[0].lo, True))

    def undecided(self, known: dict[Plan, Mass]) -> float:
        """A part of the gap that only a deeper unfolding can close."""
        sure, possible = (known[plan] for plan in self.a)
        if not self.b:
            return float(UP.subtract(possible.lo, sure.hi))
        return _part(possible.lo, known[self.b[0]].hi, not known[self.b[0]].hi) - _part(
            sure.hi, known[self.b[1]].lo, bool(sure.hi)
        )

    def weights(self, known: dict[Plan, Mass]) -> dict[Plan, Decimal]:
        """About how much the answer moves with each plan."""
        a, *rest = self.masses(known)
        if not rest or not self.b:
            return dict.fromkeys(self.a, UNIT)
        b = rest[0]
        if INFINITY in (a.hi, b.hi):
            return dict.fromkeys(self.plans(), UNIT)
        total = UP.add(a.lo, b.lo) or UP.add(a.hi, b.hi)
        square = DOWN.multiply(total, total)
        floor = NIL if a.lo or b.lo else total  # Until the evidence is known to be possible.

        def slope(own: Mass, other: Mass) -> Decimal:
            most = UP.divide(Decimal("0.25"), own.lo) if own.lo else INFINITY  # At a = b.
            return min(UP.divide(max(other.hi, floor), square), most)

        weights = dict.fromkeys(self.a, slope(a, b))
        for plan in self.b:
            weights[plan] = max(weights.get(plan, NIL), slope(b, a))
        return weights


def plan_odds(session: PlanSession) -> Pausing[list[OddsPlans]]:
    forms, negate, odds = session.forms, session.forms.graph.negate, []
    together = yield from session.posteriors()
    for index, (sure, possible) in enumerate(session.queries):
        if index in together:
            odds.append(OddsPlans((together[index][0],) * 2, (together[index][1],) * 2))
            continue
        least, most = session.evidence_for(forms.free(sure) | forms.free(possible))
        a = (yield from session.plan(least, sure)), (yield from session.plan(most, possible))
        b = None
        if least != Task(forms.graph.true, forms.zero) or least != most:
            surely_not = yield from session.plan(least, negate(possible))
            b = surely_not, (yield from session.plan(most, negate(sure)))
        odds.append(OddsPlans(a, b))
    if not odds:
        session.evidence_for(0)
    yield from session.open(plan for own in odds for plan in own.plans())
    return odds


def aim(tolerance: Tolerance, bounds: Bounds) -> float:
    """The gap to aim for in the next round; with no tolerance, steady progress."""
    size = (
        min(abs(bounds.lower), abs(bounds.upper)) or max(abs(bounds.lower), abs(bounds.upper)) / 30
    )
    return 1.8 * tolerance.allowed(size) or (bounds.upper - bounds.lower) / 30


def hybrid(
    session: PlanSession, odds: list[OddsPlans], tolerance: Tolerance, cautious: bool
) -> Rounds:
    """If `cautious`, nothing is claimed until the evidence is known to be possible."""
    scheduler = session.scheduler
    while True:
        rows, requests, deepen, unmet = [], session.proofs(), False, bool(session.unproved())
        hidden = cautious and unmet
        for own in odds:
            bounds = own.bounds(scheduler.masses)
            if not tolerance.met(bounds):
                unmet, gap, goal = True, bounds.upper - bounds.lower, aim(tolerance, bounds)
                shares = scheduler.open_shares(own.weights(scheduler.masses))
                undecided = own.undecided(scheduler.masses) if session.undecided else 0.0
                useful = (
                    sum(shares.values()) > times_up(FLOOR_SHARE, Decimal(gap))
                    and bounds.upper > SMALLEST
                )
                if undecided > max(0.5 * goal, 0.1 * gap) or (session.can_deepen and not useful):
                    deepen, shares = True, {}
                elif useful:
                    requests.append(
                        scheduler.targets(shares, (goal - max(min(undecided, 0.5 * goal), 0)) / gap)
                    )
                bounds = bounds._replace(note=session.obstacle(shares))
            rows.append(Bounds(0.0, 1.0) if hidden else bounds)
        session.finished = not unmet or deepen or (not requests and session.can_deepen)
        yield rows
        if session.finished:
            return not unmet
        if not requests:
            raise Stopped("precision")
        yield from session.refine(requests)


def propositional(
    prepared: Prepared, tolerance: Tolerance, budget: Budget, cautious: bool
) -> Rounds:
    graph = prepared.forms.graph
    sure, possible = prepared.sure.formula, prepared.possible.formula
    if not prepared.undecided:  # The engine itself claims nothing until the evidence is possible.
        queries = [query.sure for query in prepared.queries]
        yield from exactly(graph, queries, sure, tolerance, budget)
        return True
    # Given that the evidence is possible: a and b, each where it is sure and where it is possible.
    close = Tolerance(tolerance.absolute / 8, tolerance.relative / 8)
    ends = [
        (graph.conjoin([surely, sure]), possibly, graph.conjoin([no, sure]), graph.negate(surely))
        for surely, possibly in prepared.queries
        for no in [graph.negate(possibly)]
    ]
    events = list(dict.fromkeys([sure, *(event for own in ends for event in own)]))
    rows = [Bounds(0.0, 1.0, note=UNBOUNDED_PART)] * len(ends)
    for found in discrete.refine(graph, events, possible, close, budget):
        chances = dict(zip(events, found, strict=True))
        if chances[sure].lower > 0 or not cautious:
            rows = [_between(*map(chances.__getitem__, own)) for own in ends]
            yield rows
    return all(map(tolerance.met, rows))


def _between(least_a: Bounds, most_a: Bounds, least_b: Bounds, most_b: Bounds) -> Bounds:
    return Bounds(
        _part(Decimal(least_a.lower), Decimal(most_b.upper), False),
        _part(Decimal(most_a.upper), Decimal(least_b.lower), True),
        note=UNBOUNDED_PART,
    )
