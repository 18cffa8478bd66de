"""Keeps the values of closed plans, and spends refinement where their gaps come from."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial, reduce

import numpy as np

from hplp_solver import regions
from hplp_solver.bounds.integration import tables
from hplp_solver.bounds.integration.boxes import MANY_AXES, Boxes
from hplp_solver.bounds.integration.evaluator import Evaluator
from hplp_solver.bounds.integration.parallel import dive_on
from hplp_solver.bounds.mass import ALL, ANY, DOWN, INFINITY, NIL, NONE, UNIT, UP, Mass, times_up
from hplp_solver.bounds.plan import (
    Constant,
    Convolution,
    Frechet,
    Integral,
    Meet,
    Mix,
    Plan,
    Product,
    Total,
    Weight,
    below,
)
from hplp_solver.bounds.planning.merge import unmerged
from hplp_solver.bounds.planning.planner import Planner
from hplp_solver.budget import Budget
from hplp_solver.workers import Workers

MOST_RESOLUTION = 1 << 19
MOST_DIRECT_RESOLUTION = 140_000
MOST_TABLE_CELLS = 1 << 22  # Over the tables that are kept at once.
UNDERFLOW = Decimal("1e-150")
ROUNDING_LEVEL = Decimal("1e-7")
ROUNDS_TO_BOUND_A_WEIGHT = 8
RARE = Decimal("1e-4")
CELLS_PER_LINK = 25
PATIENCE = 3  # Rounds without progress before an integral is given up.
Z3_SECONDS = 0.5


def _children(plan: Plan) -> tuple[Plan, ...]:
    return plan.parts() + plan.functions()


def _combined(plan: Plan, parts: list[Mass]) -> Mass:
    match plan:
        case Constant():
            return plan.mass
        case Product():
            return reduce(
                Mass.times,
                (mass.power(power) for mass, (_, power) in zip(parts, plan.factors, strict=True)),
            )
        case Total():
            return reduce(Mass.plus, parts)
        case Mix():
            mass = parts[0].mix(parts[1], parts[2])
            return mass.meet(parts[3].mix(parts[2], parts[1])) if plan.rest else mass
        case Frechet() if plan.conjunction:
            return Mass(
                reduce(Mass.plus, map(Mass.complement, parts)).complement().lo,
                min(part.hi for part in parts),
            )
        case Frechet():
            return Mass(max(part.lo for part in parts), reduce(Mass.plus, parts).hi)
    return reduce(Mass.meet, parts)


def _influences(plan: Plan, mass: Mass, parts: list[Mass]) -> list[Decimal]:
    """About how much the plan moves with each of its parts."""
    if type(plan) is Product:
        others = [UP.divide(mass.hi, part.hi) if part.hi else NIL for part in parts]
        return [
            UNIT if x.is_nan() else times_up(x, Decimal(k))
            for x, (_, k) in zip(others, plan.factors, strict=True)
        ]
    if type(plan) is Mix:
        chance, yes, no, *rest = parts
        lead = max(UP.subtract(yes.hi, no.lo), UP.subtract(no.hi, yes.lo))
        by_rest = bool(rest) and rest[0].hi < chance.hi
        return [
            NIL if by_rest else lead,
            chance.hi,
            chance.complement().hi,
            *(lead if by_rest else NIL for _ in rest),
        ]
    if type(plan) is Meet:  # A part that does not bound the result may yet come to.
        return [UNIT, UNIT if parts[1].lo == mass.lo or parts[1].hi == mass.hi else NIL]
    return [UNIT] * len(parts)


class Ledger:
    def __init__(
        self, planner: Planner, roots: Iterable[Plan], budget: Budget, workers: Workers | None
    ) -> None:
        self.planner, self.budget = planner, budget
        self.evaluator = Evaluator(budget)
        self.masses = self.evaluator.masses
        self.rounds = 0
        self._dive = partial(dive_on, workers)
        everything = below(roots, _children)
        self.evaluator.deep = any(type(plan) is Weight for plan in everything)
        self._closed = [plan for plan in everything if plan.closed]
        self.boxes: dict[Plan, Boxes] = {
            plan: Boxes(plan) for plan in self._closed if type(plan) is Integral
        }
        self._idle: dict[Plan, int] = defaultdict(int)
        self._gaps: dict[Plan, Decimal] = {}  # After each integral's last full round.
        self._settled: set[Plan] = set()
        # An integral is refined after the closed integrals in its body.
        self._depth: dict[Plan, int] = {}
        for plan in everything:
            self._depth[plan] = max((self._depth[part] for part in _children(plan)), default=0) + (
                plan in self.boxes
            )
        self._step(dict.fromkeys(self.boxes))

    def _update(self) -> None:
        for plan in self._closed:
            boxes = self.boxes.get(plan)
            mass = (
                boxes.mass
                if boxes
                else _combined(plan, [self.masses[part] for part in plan.parts()])
            )
            self.masses[plan] = mass.meet(ANY) if plan.bounded else mass

    def _inner(self, plan: Plan) -> list[Plan]:
        """The closed plans in an integral's body that can be refined."""
        if self._depth[plan] == 1:
            return []
        reached = below(plan.functions(), lambda part: () if part.closed else _children(part))
        return [part for part in reached if part.closed and self._depth[part]]

    def _is_live(self, plan: Plan) -> bool:
        boxes = self.boxes[plan]
        reads = plan.tabulated or self._depth[plan] > 1
        return (
            plan not in self._settled
            and self._idle[plan] < PATIENCE
            and (reads or not boxes.exhausted)
        )

    def shares(self, weights: Mapping[Plan, Decimal]) -> dict[Plan, Decimal]:
        """How much of the gap of a weighted sum of plans is due to each integral."""
        pull: dict[Plan, Decimal] = defaultdict(Decimal, weights)
        for plan in reversed(
            below(weights, lambda plan: plan.parts() if self._depth[plan] else ())
        ):
            if self._depth[plan] and (parts := plan.parts()):
                masses = [self.masses[part] for part in parts]
                for part, influence in zip(
                    parts, _influences(plan, self.masses[plan], masses), strict=True
                ):
                    pull[part] = UP.add(pull[part], times_up(pull[plan], influence))
        shares = {
            plan: times_up(weight, self.masses[plan].gap)
            for plan, weight in pull.items()
            if plan in self.boxes
        }
        return {plan: share for plan, share in shares.items() if share}

    def open_shares(self, weights: Mapping[Plan, Decimal]) -> dict[Plan, Decimal]:
        return {plan: share for plan, share in self.shares(weights).items() if self._is_live(plan)}

    def targets(self, shares: Mapping[Plan, Decimal], factor: float) -> dict[Plan, Decimal]:
        """Gaps that would shrink the sum of `shares` by `factor`; small shares are left alone."""
        top = max(shares.values(), default=UNIT)
        if top == INFINITY:
            return {
                plan: UP.divide(self.masses[plan].gap, 16)
                for plan, share in shares.items()
                if share == top
            }
        sizes = {plan: float(UP.divide(share, top)) for plan, share in shares.items()}
        rate = (
            min(max(factor, 1e-4), 0.7)
            * sum(sizes.values())
            / (sum(map(math.sqrt, sizes.values())) or 1)
        )
        # Beside an integral that can barely move, refining the others far is no use.
        slow = (size for plan, size in sizes.items() if len(self.boxes[plan].plan.laws) > MANY_AXES)
        floor = max(slow, default=0.0) / 300
        cuts = {
            plan: cut
            for plan, size in sizes.items()
            if size and (cut := max(rate / math.sqrt(size), floor / size)) < 1
        }
        return {
            plan: DOWN.multiply(self.masses[plan].gap, Decimal(cut)) for plan, cut in cuts.items()
        }

    def refine(self, requests: Iterable[Mapping[Plan, Decimal]]) -> None:
        targets: dict[Plan, Decimal] = {}
        todo = [item for request in requests for item in request.items()]
        while todo:
            plan, target = todo.pop()
            if target < targets.get(plan, INFINITY) or plan not in targets:
                targets[plan] = target
                accuracy = (
                    UP.divide(target, self.masses[plan].hi)
                    if target.is_finite()
                    else Decimal("0.1")
                )
                for inner in self._inner(plan):
                    mass = self.masses[inner]
                    allowed = times_up(accuracy, mass.hi) / 4
                    if mass.gap > allowed:
                        todo += self.targets(
                            self.open_shares({inner: UNIT}), float(UP.divide(allowed, mass.gap))
                        ).items()
        self.rounds += 1
        self._step(targets)

    def _step(self, targets: Mapping[Plan, Decimal | None]) -> None:
        evaluator = self.evaluator
        for plan, boxes in self.boxes.items():
            self.masses[plan] = boxes.mass
        with np.errstate(all="ignore"):
            self._update()
            for depth in sorted({self._depth[plan] for plan in targets}):
                now = [plan for plan in targets if self._depth[plan] == depth]
                if tabulated := [plan for plan in now if plan.tabulated]:
                    self._tabulate(
                        tabulated, {p: t for p in tabulated if (t := targets[p]) is not None}
                    )
                for plan in now:
                    self._advance(plan, targets[plan])
                self._update()
            if not evaluator.deep and any(
                NIL < self.masses[plan].hi < UNDERFLOW for plan in self.boxes
            ):
                evaluator.deep = True
                self._idle.clear()
                self._step(dict.fromkeys(self.boxes))

    def _advance(self, plan: Plan, target: Decimal | None) -> None:
        boxes, before = self.boxes[plan], self.boxes[plan].mass
        if target is None:
            return boxes.evaluate(self.evaluator)
        boxes.refine(self.evaluator, target, plan.tabulated or self._depth[plan] > 1, self._dive)
        if boxes.between_passes:
            gap = boxes.mass.gap
            stuck = gap >= times_up(self._gaps.get(plan, before.gap), Decimal("0.95"))
            hopeless = boxes.exhausted or gap <= times_up(boxes.mass.hi, ROUNDING_LEVEL) < INFINITY
            hopeless |= gap == INFINITY and boxes.rounds > ROUNDS_TO_BOUND_A_WEIGHT
            self._idle[plan] = self._idle[plan] + 1 if stuck and hopeless else 0
            self._gaps[plan] = gap
        if boxes.rounds == 1:
            self._ask_z3(plan)

    def _ask_z3(self, plan: Plan) -> None:
        """Boxes can only ever approach 0 and 1; reasoning about the regions can prove them."""
        if plan not in self.planner.origins:
            return
        (formula, weight), boxes, forms = (
            self.planner.origins[plan][0],
            self.boxes[plan],
            self.planner.forms,
        )
        certain = boxes.mass.hi >= UNIT and boxes.mass.lo > NIL and weight is forms.zero
        if certain or not boxes.mass.lo:
            formula = unmerged(forms, forms.graph.negate(formula) if certain else formula)
            if regions.negligible(forms.graph, formula, self.budget, Z3_SECONDS):
                boxes.mass = ALL if certain else NONE
                self._settled.add(plan)

    def _tabulate(self, plans: Sequence[Plan], targets: Mapping[Plan, Decimal]) -> None:
        evaluator, under = self.evaluator, tables.tables_under(plans)
        dense = not under or any(type(plan) is not Convolution for plan in under)
        growth, tiny = 1.0, evaluator.deep
        for plan, target in targets.items():
            mass, size = self.masses[plan], len(self.boxes[plan].plan.laws)
            if not target.is_finite():
                growth = max(growth, 1.5)
                continue
            # Tables are refined as fast as the boxes over them can follow.
            most = min(3.0 if dense else 8.0, 1.2 * 12 ** (1 / size) if size else 8.0)
            if plan.bounded and 100 * mass.lo < mass.hi < RARE:  # The tails are at fault.
                most, target = 2.0, times_up(mass.hi, mass.hi)
            ahead = 1e3 * len(under) / evaluator.resolution**2 * (
                150 if dense else 1
            ) < 0.02 * float(UP.divide(mass.gap, mass.hi))
            if size < 2 or not ahead or self.rounds % 8 == 0:
                growth = max(
                    growth, min(max(1.1 * math.sqrt(float(UP.divide(mass.gap, target))), 1.2), most)
                )
            accuracy = float(target if plan.bounded else UP.divide(target, mass.hi))
            evaluator.tail = max(
                min(
                    evaluator.tail,
                    3e-4 * accuracy / (len(under) + 1),
                ),
                1e-280,
            )
            tiny |= accuracy < 1e-10
        evaluator.tail = max(evaluator.tail / (30 if evaluator.deep else 3), 1e-280)
        most = min(MOST_RESOLUTION, max(MOST_TABLE_CELLS // (tables.kept_count(plans) + 1), 1024))
        least = (
            0 if dense else CELLS_PER_LINK * tables.longest_chain(plans)
        )  # Below this, nothing is learnt.
        evaluator.resolution = int(min(max(evaluator.resolution * growth, least), most))
        tables.build(
            evaluator, plans, direct=tiny and evaluator.resolution <= MOST_DIRECT_RESOLUTION
        )
