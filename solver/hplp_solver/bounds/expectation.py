"""Expectations as probabilities, so that every rule of the planner applies to them.

With v uniform on (c, u), the mean of x above c, clipped at u, is (u - c) P(v < x); likewise below
c. What the clipping drops is bounded by the prior's moments.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from hplp_solver.bounds import moments
from hplp_solver.bounds.density import greatest
from hplp_solver.bounds.forms import Task, flattened
from hplp_solver.bounds.mass import (
    DOWN,
    INFINITY,
    NIL,
    NONE,
    UNIT,
    UP,
    Mass,
    float_down,
    float_up,
    times_up,
)
from hplp_solver.bounds.plan import Plan
from hplp_solver.bounds.planning.structure import components
from hplp_solver.bounds.probability import FLOOR_SHARE, Rounds, aim
from hplp_solver.bounds.session import Session, impossible
from hplp_solver.budget import Stopped
from hplp_solver.distributions import UNIFORM
from hplp_solver.errors import ModelError
from hplp_solver.interval import Interval
from hplp_solver.nodes import Node, Number
from hplp_solver.problem import Bounds, Row, Tolerance

DEFAULT_RELATIVE, DEFAULT_SPREADS = 1e-3, 1e-4
MOST_MOVES = 12
NO_BOUND = "no finite bound can be proved: its tail may be too heavy, or lies in an unbounded part"


@dataclass
class Side:
    """The part of a term's mean on one side of its centre."""

    length: Mass
    plans: tuple[Plan, Plan]
    dropped: Decimal  # At least the weighted mass of what the clipping drops.


@dataclass
class Term:
    weight: Number
    node: Node
    evidence: tuple[Task, Task]
    centre: Fraction
    partial: bool  # Whether it lacks a value in some worlds.
    log_excess: float = -12.0
    total: tuple[Plan, Plan] = field(init=False)
    sides: list[Side] = field(init=False)

    def plan(self, session: Session) -> list[Plan]:
        forms, graph = session.forms, session.forms.graph
        self.total = session.plan(self.evidence[0]), session.plan(self.evidence[1])
        self.sides = []
        heaviest = greatest(self.evidence[1].weight)
        for sign in (1, -1):
            part = forms.sum([(sign, self.node)], -sign * self.centre)
            limit, dropped = max(forms.range(part)[1], 0.0), NIL
            if (clip := moments.reach(forms, part, self.log_excess)) < limit:
                limit, dropped = (
                    clip,
                    times_up(
                        UP.exp(UP.add(Decimal(self.log_excess), Decimal(heaviest))), Decimal(2)
                    ),
                )
            elif not limit < 1e200:
                limit, dropped = 1e6 * (1 + abs(self.centre)), INFINITY
            length = _rounded(limit, 3, math.ceil)
            draw = graph.variable(
                "the level of the mean", UNIFORM, [forms.zero, graph.const(length or 1)], part
            )
            forms.levels |= forms.free(draw)
            above = forms.less(draw, part) if length else graph.false
            plans = session.plan(self.evidence[0], above), session.plan(self.evidence[1], above)
            self.sides.append(Side(Mass.exact(length), plans, dropped))
        return [*self.total, *(plan for side in self.sides for plan in side.plans)]

    def parts(self, known: dict[Plan, Mass]) -> tuple[Mass, list[Mass], Decimal]:
        """The evidence, the clipped mean on each side, and the most that is dropped from one."""
        total = Mass(known[self.total[0]].lo, known[self.total[1]].hi)
        if not total.hi:
            raise impossible(self.partial)
        shares = [
            Mass(known[side.plans[0]].lo, known[side.plans[1]].hi).over(total)
            for side in self.sides
        ]
        shares = [
            Mass(share.lo, UNIT if share.hi.is_nan() else min(share.hi, UNIT)) for share in shares
        ]
        means = [share.times(side.length) for share, side in zip(shares, self.sides, strict=True)]
        return total, means, max(self.slack(side, total) for side in self.sides)

    @staticmethod
    def slack(side: Side, total: Mass) -> Decimal:
        return UP.divide(side.dropped, total.lo) if side.dropped else NIL

    def mean(self, known: dict[Plan, Mass]) -> Interval:
        total, means, _ = self.parts(known)
        up, down = (
            Interval(float_down(mean.lo), float_up(UP.add(mean.hi, self.slack(side, total))))
            for mean, side in zip(means, self.sides, strict=True)
        )
        return (up - down + self.centre) * self.weight

    def add_weights(self, known: dict[Plan, Mass], weights: dict[Plan, Decimal]) -> None:
        total, means, _ = self.parts(known)
        scale = UP.divide(
            Mass.exact(abs(self.weight)).hi, total.lo or min(total.hi, Decimal("1e999999"))
        )
        for plans, size in [
            (self.total, means[0].plus(means[1]).hi or UNIT),
            *((side.plans, side.length.hi) for side in self.sides),
        ]:
            for plan in set(plans):
                weights[plan] = UP.add(weights[plan], times_up(scale, size))

    def adjust(self, known: dict[Plan, Mass], allowed: float) -> bool:
        """Moves the centre to the mean, or the clip further out. Says whether it did."""
        total, (up, down), slack = self.parts(known)
        size, lead = DOWN.add(up.lo, down.lo), float(up.lo - down.lo)
        if (
            up.gap + down.gap < size / 5
            and abs(lead) > 0.6 * float(size)
            and float(up.gap + down.gap) > 20 * allowed
        ):
            self.centre += _rounded(lead, 3, round)
            return True
        if total.lo and slack.is_finite() and slack > Decimal(allowed / 8):
            self.log_excess -= float(UP.ln(UP.divide(slack, Decimal(allowed)))) + 6
            return True
        return False


def _rounded(value: float, digits: int, rounding: object) -> Fraction:
    unit = Fraction(10) ** (math.floor(math.log10(abs(value))) + 1 - digits) if value else 1
    return Fraction(rounding(Fraction(value) / unit) * unit)  # type: ignore[operator]


def _terms(session: Session, index: int) -> tuple[list[Term], Number]:
    """By linearity, the parts of a sum that no evidence ties together are taken one by one."""
    forms, value, (sure, possible) = session.forms, session.values[index], session.queries[index]
    parts, offset = flattened(value)
    groups = [parts]
    if sure is forms.graph.true and session.evidence[0] == session.evidence[1]:
        linked = components(
            [*parts, *session.pieces],
            lambda x: session.mask(x) if isinstance(x, Task) else forms.free(x[1]),
        )
        groups = []
        for group in linked:
            own = [part for part in group if not isinstance(part, Task)]
            groups += [own] if len(own) < len(group) else [[part] for part in own]
    terms = []
    for group in [group for group in groups if group] or [[]]:
        weight = group[0][0] if group else 1
        node = forms.graph.scale(1 / Fraction(weight), forms.sum(group))
        least, most = session.evidence_for(
            forms.free(node) | forms.free(sure) | forms.free(possible)
        )
        evidence = (
            Task(forms.conjoin([least.formula, sure]), least.weight),
            Task(forms.conjoin([most.formula, possible]), most.weight),
        )
        lo, hi = forms.range(node)
        terms.append(
            Term(
                weight,
                node,
                evidence,
                Fraction(min(max(0.0, lo), hi)),
                sure is not forms.graph.true,
            )
        )
    return terms, offset


def expectations(
    session: Session, rows: tuple[Row, ...], tolerance: Tolerance | None, cautious: bool
) -> Rounds:
    graph = session.forms.graph
    for row, (_, possible) in zip(rows, session.queries, strict=True):
        if possible is graph.false:
            raise ModelError(
                f"{row.label} is not a number in any world",
                row.span,
                "ask `hplp query` for its distribution",
            )
    sums = [_terms(session, index) for index in range(len(rows))]
    # Where a value itself is undecided, nothing bounds it.
    doubts = [
        session.plan(session.evidence[1], possible, graph.negate(sure))
        if sure is not possible
        else session.planner.plans.zero
        for sure, possible in session.queries
    ]
    moves, moved = 0, True
    while True:
        if moved:
            session.open(
                [
                    *doubts,
                    *(plan for terms, _ in sums for term in terms for plan in term.plan(session)),
                ]
            )
        ledger, known = session.ledger, session.ledger.masses
        found, requests, moved, unmet = [], session.proofs(), False, bool(session.unproved())
        hidden = cautious and (
            unmet or not all(term.parts(known)[0].lo for terms, _ in sums for term in terms)
        )
        for (terms, offset), doubt in zip(sums, doubts, strict=True):
            mean = sum((term.mean(known) for term in terms), Interval.exact(offset))
            bounds = Bounds(float(mean.lo), float(mean.hi))
            parts = [term.parts(known) for term in terms]
            spread = math.hypot(
                *(
                    2 * float(abs(term.weight)) * float(min(up.lo, down.lo))
                    for term, (_, (up, down), _) in zip(terms, parts, strict=True)
                )
            )
            wanted = tolerance or Tolerance(DEFAULT_SPREADS * spread, DEFAULT_RELATIVE)
            if known[doubt] != NONE:
                unmet, bounds = True, Bounds(-math.inf, math.inf, note=NO_BOUND)
            elif not (
                wanted.met(bounds)
                and math.isfinite(bounds.upper - bounds.lower)
                and all(total.lo for total, _, _ in parts)
            ):
                weights: dict[Plan, Decimal] = defaultdict(Decimal)
                for term in terms:
                    term.add_weights(known, weights)
                shares, unmet = ledger.open_shares(weights), True
                gap = sum(
                    float(abs(term.weight)) * float(up.gap + down.gap)
                    for term, (_, (up, down), _) in zip(terms, parts, strict=True)
                )
                unbounded = any(side.dropped == INFINITY for term in terms for side in term.sides)
                goal = (
                    aim(wanted, bounds) if math.isfinite(bounds.upper - bounds.lower) else gap / 30
                )
                if moves < MOST_MOVES and goal and not unbounded:
                    moved |= any(
                        [
                            term.adjust(known, goal / len(terms) / float(abs(term.weight)))
                            for term in terms
                        ]
                    )
                if sum(shares.values()) > times_up(FLOOR_SHARE, Decimal(gap)) and not (
                    unbounded and ledger.rounds > 2
                ):
                    requests.append(ledger.targets(shares, 0.85 * goal / gap if gap else 0.1))
                bounds = bounds._replace(note=NO_BOUND if unbounded else session.obstacle(shares))
            found.append(Bounds(-math.inf, math.inf) if hidden else bounds)
        session.finished = not unmet or (not moved and not requests and session.can_deepen)
        yield found
        moves += moved
        if session.finished:
            return not unmet
        if not moved and not requests:
            raise Stopped("precision")
        if not moved:
            ledger.refine(requests)
