"""Expectations as probabilities, so that every rule of the planner applies to them.

With v uniform on (c, u), the mean of x above c, clipped at u, is (u - c) P(v < x); likewise below
c. What the clipping drops is bounded by the prior's moments.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.budget import Stopped
from hplp_solver.conditioning.density import greatest
from hplp_solver.distributions import UNIFORM
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Cases, Node, Number
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.problem import Bounds, Row, Tolerance
from hplp_solver.normal_form.forms import Forms, Task, Terms
from hplp_solver.normal_form.structure import components, free_in
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.mass import (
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
from hplp_solver.planning import moments
from hplp_solver.planning.averaging import averaged
from hplp_solver.refinement.probability import FLOOR_SHARE, Rounds, aim
from hplp_solver.refinement.remainder import Remainder
from hplp_solver.refinement.scheduler import Amounts
from hplp_solver.refinement.session import UNBOUNDED_PART, Pausing, PlanSession, impossible

DEFAULT_RELATIVE, DEFAULT_SPREADS = 1e-3, 1e-4
MOST_MOVES = 12
MOST_LISTED = 32
NO_BOUND = "no finite bound can be proved: its tail may be too heavy, or lies in an unbounded part"
ANYTHING = Bounds(-math.inf, math.inf)


def _rounded(value: float, rounding: Callable[[Fraction], int]) -> Fraction:
    """To three digits, which keeps the planner's fractions short."""
    unit = Fraction(10) ** (math.floor(math.log10(abs(value))) - 2 if value else 0)
    return rounding(Fraction(value) / unit) * unit


def _size_of(forms: Forms, weight: Node) -> tuple[float, int]:
    """The log of a norm of the weight, and the order of the norm that goes with it."""
    if (most := greatest(weight)) < math.inf:
        return most, 1
    return moments.log_root_mean_square(forms, weight), 2


def _listed(forms: Forms, node: Node, evidence: Task) -> list[tuple[Node, Number]]:
    """Each value with its condition, if one choice picks among numbers.

    They must be few if the evidence needs an integral for each.
    """
    if (
        type(node) is not Cases
        or forms.mask(node).bit_count() != 1
        or not forms.mask(node) & forms.choices
    ):
        return []
    options = [(when, number_of(value)) for when, value in forms.options(node)]
    numbers = [(when, value) for when, value in options if value is not None]
    cheap = len(options) <= MOST_LISTED or not free_in(forms, evidence) & ~forms.choices
    return numbers if cheap and len(numbers) == len(options) else []


class Side(NamedTuple):
    """The part of a term's mean on one side of its centre."""

    length: Mass
    plans: tuple[Plan, Plan]  # Sure and possible.
    dropped: Decimal  # At least the weighted mass of what the clipping drops.


@dataclass
class MeanTerm:
    """weight * node, given the evidence that bears on it."""

    weight: Fraction
    node: Node
    evidence: tuple[Task, Task]
    partial: bool  # Whether it lacks a value in some worlds.
    extent: tuple[float, float]
    centre: Fraction
    log_excess: float = -12.0  # How much the clipping may drop, under the prior.
    total: tuple[Plan, Plan] = field(init=False)
    sides: list[Side] = field(init=False)
    # As of the last `read`: the evidence, and each side's clipped mean and what it may drop.
    mass: Mass = field(init=False)
    means: list[Mass] = field(init=False)
    slacks: list[Decimal] = field(init=False)

    def plan(self, session: PlanSession) -> Pausing[list[Plan]]:
        if values := _listed(session.forms, self.node, self.evidence[1]):
            yield from self._by_values(session, values)
        else:
            self.total = yield from session.plans(self.evidence)
            self.sides = [(yield from self._side(session, 1)), (yield from self._side(session, -1))]
        return [*self.total, *(plan for side in self.sides for plan in side.plans)]

    def _by_values(self, session: PlanSession, values: list[tuple[Node, Number]]) -> Pausing[None]:
        """Knowing the value simplifies the evidence, so the total too is best taken by parts."""
        plans, parts = session.planner.plans, []
        for when, _ in values:
            parts.append((yield from session.plans(self.evidence, when)))

        def mixed(shares: Sequence[Number]) -> tuple[Plan, Plan]:
            factors = [plans.constant(Mass.exact(share)) for share in shares]
            sure, possible = (
                plans.total(map(plans.product, zip(factors, own, strict=True)), weighted=True)
                for own in zip(*parts, strict=True)
            )
            return sure, possible

        self.total, self.sides = mixed([1] * len(values)), []
        for sign in (1, -1):
            heights = [max(sign * (value - self.centre), Fraction(0)) for _, value in values]
            length = max(heights)
            shares = [height and height / length for height in heights]
            self.sides.append(Side(Mass.exact(length), mixed(shares), NIL))

    def _side(self, session: PlanSession, sign: int) -> Pausing[Side]:
        forms, graph = session.forms, session.forms.graph
        part = forms.sum([(sign, self.node)], -sign * self.centre)
        limit, dropped = max(forms.range(part)[1], 0.0), NIL
        # Hoelder's inequality splits what is dropped into a norm of the weight and one of the rest.
        log_weight, power = _size_of(forms, self.evidence[1].weight)
        clip = moments.reach(forms, part, self.log_excess, power)
        if clip < limit and (log_weight < math.inf or not limit < 1e200):
            log = UP.add(Decimal(self.log_excess), Decimal(log_weight))
            limit, dropped = clip, times_up(UP.exp(log), Decimal(2))
        elif not limit < 1e200:
            limit, dropped = 1e6 * (1 + abs(float(self.centre))), INFINITY
        length = _rounded(limit, math.ceil)
        ends = forms.zero, graph.const(length or 1)
        level = graph.variable("the level of the mean", UNIFORM, ends, part)
        forms.levels |= forms.free(level)
        above = forms.less(level, part) if length else graph.false
        return Side(Mass.exact(length), (yield from session.plans(self.evidence, above)), dropped)

    def read(self, known: Mapping[Plan, Mass]) -> None:
        self.mass = Mass(known[self.total[0]].lo, known[self.total[1]].hi)
        if not self.mass.hi:
            raise impossible(self.partial)
        self.means, self.slacks = [], []
        for length, (sure, possible), dropped in self.sides:
            share = Mass(known[sure].lo, known[possible].hi).over(self.mass)
            share = Mass(share.lo, UNIT if share.hi.is_nan() else min(share.hi, UNIT))
            self.means.append(share.times(length))
            self.slacks.append(UP.divide(dropped, self.mass.lo) if dropped else NIL)

    @property
    def size(self) -> float:
        return abs(float(self.weight))

    @property
    def gap(self) -> float:
        """Of the clipped mean."""
        return sum(float(mean.gap) for mean in self.means)

    def mean(self) -> Interval:
        up, down = (
            Interval(float_down(mean.lo), float_up(UP.add(mean.hi, slack)))
            for mean, slack in zip(self.means, self.slacks, strict=True)
        )
        return (up - down + self.centre).clip(*self.extent) * self.weight

    def add_weights(self, weights: dict[Plan, Decimal]) -> None:
        """About how much the mean moves with each plan."""
        scale = UP.divide(
            Decimal(self.size), self.mass.lo or min(self.mass.hi, Decimal("1e999999"))
        )
        sizes = [(side.plans, side.length.hi) for side in self.sides]
        for plans, size in [(self.total, Mass.plus(*self.means).hi or UNIT), *sizes]:
            for plan in set(plans):
                weights[plan] = UP.add(weights[plan], times_up(scale, size))

    def move(self, allowed: float) -> bool:
        """Moves the centre to the mean, or the clip further out. Says whether it did."""
        up, down = (float(mean.lo) for mean in self.means)
        if 20 * allowed < self.gap < (up + down) / 5 and abs(up - down) > 0.6 * (up + down):
            self.centre += _rounded(up - down, round)
            return True
        slack = max(self.slacks)
        if slack.is_finite() and slack > Decimal(allowed / 8):
            self.log_excess -= float(UP.ln(UP.divide(slack, Decimal(allowed)))) + 6
            return True
        return False


class Mean:
    """One row. By linearity, the parts of a sum that no evidence ties together are taken apart."""

    def __init__(
        self,
        session: PlanSession,
        index: int,
        tolerance: Tolerance | None,
        norm: Callable[[int], float],
    ) -> None:
        self.session, self.tolerance = session, tolerance
        self.sure, self.possible = session.queries[index]
        parts, self.offset = flattened(session.values[index])
        self.terms = [self._term(group) for group in self._groups(parts) or [[]]]
        self.remainder = Remainder(session, session.queries[index], norm)
        self.reach = 0.0  # Of the remainder, as of the last `read`.

    def _groups(self, parts: Terms) -> list[Terms]:
        session, forms = self.session, self.session.forms
        if self.sure is not forms.graph.true or session.evidence[0] != session.evidence[1]:
            return [parts]
        masks = [
            *(forms.free(node) for _, node in parts),
            *(free_in(forms, piece) for piece in session.pieces),
        ]
        groups: list[Terms] = []
        for linked in components(range(len(masks)), masks.__getitem__):
            own = [parts[index] for index in linked if index < len(parts)]
            groups += [own] if 0 < len(own) < len(linked) else [[part] for part in own]
        return groups

    def _term(self, group: Terms) -> MeanTerm:
        forms, weight = self.session.forms, Fraction(group[0][0] if group else 1)
        node = forms.graph.scale(1 / weight, forms.sum(group))
        mask = forms.free(node) | forms.free(self.sure) | forms.free(self.possible)
        least, most = self.session.evidence_for(mask)
        least = least._replace(formula=forms.conjoin([least.formula, self.sure]))
        most = most._replace(formula=forms.conjoin([most.formula, self.sure]))
        log_weight, order = _size_of(forms, most.weight)
        if least == most:
            node = averaged(
                forms, node, free_in(forms, most), order if log_weight < math.inf else None
            )
        lo, hi = forms.range(node)
        if lo > 1e290 or hi < -1e290:
            raise LimitError("this value lies beyond 1e290", hint="change the units")
        centre = Fraction(min(max(0.0, lo), hi))
        partial = self.sure is not forms.graph.true
        return MeanTerm(weight, node, (least, most), partial, (lo, hi), centre)

    def plan(self) -> Pausing[list[Plan]]:
        plans = yield from self.remainder.plan()
        for term in self.terms:
            plans += yield from term.plan(self.session)
        return plans

    def read(self) -> Bounds:
        known = self.session.scheduler.masses
        undecided = known[self.remainder.doubt] != NONE
        if undecided and not all(known[term.total[1]].hi for term in self.terms):
            return ANYTHING._replace(note=UNBOUNDED_PART)  # It has ended in no world so far.
        if undecided and not self.remainder.bounded:
            return ANYTHING._replace(note=NO_BOUND)
        for term in self.terms:
            term.read(known)
        mean = sum((term.mean() for term in self.terms), Interval.exact(self.offset))
        self.reach = self.remainder.reach(known, mean)
        mean += Interval(-self.reach, self.reach)
        return Bounds(float(mean.lo), float(mean.hi))

    @property
    def proved(self) -> bool:
        """Whether its evidence is known to be possible."""
        masses = self.session.scheduler.masses
        return all(masses[term.total[0]].lo for term in self.terms)

    def wanted(self) -> Tolerance:
        # Twice the smaller side's mean is at most the mean absolute deviation.
        spreads = (2 * term.size * float(min(m.lo for m in term.means)) for term in self.terms)
        return self.tolerance or Tolerance(DEFAULT_SPREADS * math.hypot(*spreads), DEFAULT_RELATIVE)

    def met(self, bounds: Bounds) -> bool:
        # With a note, `read` has stopped before the terms, and so nothing is `wanted` yet.
        return not bounds.note and self.proved and self.wanted().met(bounds)

    def next_round(self, bounds: Bounds, may_move: bool) -> tuple[bool, Amounts, str]:
        """Whether it must be planned again, the targets for refinement, and what holds it up."""
        scheduler = self.session.scheduler
        if bounds.note:
            return False, {}, bounds.note
        gap = sum(term.size * term.gap for term in self.terms)
        goal = (
            aim(self.wanted(), bounds) if math.isfinite(bounds.upper - bounds.lower) else gap / 30
        )
        if self.reach > max(goal, gap) / 4:
            return False, self.remainder.targets(), UNBOUNDED_PART
        goal -= min(2 * self.reach, goal / 2)
        unbounded = any(side.dropped == INFINITY for term in self.terms for side in term.sides)
        moved = False
        for term in self.terms if may_move and goal > 0 and not unbounded else ():
            moved |= term.move(goal / len(self.terms) / term.size)
        weights: dict[Plan, Decimal] = defaultdict(Decimal)
        for term in self.terms:
            term.add_weights(weights)
        shares = scheduler.open_shares(weights)
        useful = sum(shares.values()) > times_up(FLOOR_SHARE, Decimal(gap)) and not (
            unbounded and scheduler.rounds > 2
        )
        targets = scheduler.targets(shares, 0.85 * goal / gap if gap else 0.1) if useful else {}
        return moved, targets, NO_BOUND if unbounded else self.session.obstacle(shares)


def expectations(
    session: PlanSession,
    rows: tuple[Row, ...],
    norms: Sequence[Callable[[int], float]],
    tolerance: Tolerance | None,
    cautious: bool,
) -> Rounds:
    """If `cautious`, nothing is claimed until the evidence is known to be possible."""
    for row, (_, possible) in zip(rows, session.queries, strict=True):
        if possible is session.forms.graph.false:
            problem = f"{row.label} is not a number in any world"
            raise ModelError(problem, row.span, "ask `hplp query` for its distribution")
    means = [Mean(session, index, tolerance, norm) for index, norm in enumerate(norms)]
    moves, moved = 0, True
    while True:
        if moved:
            plans: list[Plan] = []
            for mean in means:
                plans += yield from mean.plan()
            yield from session.open(plans)
        found, requests = [mean.read() for mean in means], session.proofs()
        met, moved = not session.unproved(), False
        hidden = cautious and not (met and all(mean.proved for mean in means))
        for index, mean in enumerate(means):
            if not mean.met(found[index]):
                again, targets, note = mean.next_round(found[index], moves < MOST_MOVES)
                met, moved, found[index] = False, moved or again, found[index]._replace(note=note)
                requests += [targets] if targets else []
        session.finished = met or (not moved and not requests and session.can_deepen)
        yield [ANYTHING] * len(found) if hidden else found
        if session.finished:
            return met
        if moved:
            moves += 1
        elif requests:
            yield from session.refine(requests)
        else:
            raise Stopped("precision")
