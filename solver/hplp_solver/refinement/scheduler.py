"""Keeps the values of closed plans, and spends refinement where their gaps come from."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from hplp_solver import regions
from hplp_solver.budget import Budget, keep_memory
from hplp_solver.integration import tables
from hplp_solver.integration.boxes import MANY_AXES
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.integrators import Integrator, integrator_for
from hplp_solver.integration.outputs import SharedBoxes
from hplp_solver.integration.plan import Plan, Weight, below, inner_plans
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, postorder
from hplp_solver.normal_form.forms import Task
from hplp_solver.numerics.mass import ALL, ANY, DOWN, INFINITY, NIL, NONE, UNIT, UP, Mass, times_up
from hplp_solver.planning.merged import unmerged
from hplp_solver.planning.planner import Planner
from hplp_solver.refinement import closed
from hplp_solver.refinement.resolution import Demand, rebuild_tables
from hplp_solver.trampoline import Steps
from hplp_solver.workers import Workers

UNDERFLOW = Decimal("1e-150")
ROUNDING_LEVEL = Decimal("1e-7")  # A relative gap that rounding alone can keep open.
PATIENCE = 3  # Rounds without progress before an integral is given up.
ROUNDS_TO_BOUND_A_WEIGHT = 8
LEAST_FACTOR, MOST_FACTOR = 1e-4, 0.7  # What one round tries to shrink a gap by.
STUCK = Decimal("0.95")  # A round that leaves this much of a gap has made no progress.
SLOW_RATIO = 300  # How much less of the gap others may hold than an integral that barely moves.
Z3_WORK = 100_000
# Z3 does not count its work on polynomials, so a large one could hold up everything else.
NONLINEAR, MOST_NONLINEAR = (op.MUL, op.DIV, op.POW, op.SQRT), 24
COMBINING_WORK = 10  # For the arithmetic of one closed plan.

Amounts = Mapping[Plan, Decimal]


@dataclass
class Account:
    """How the refinement of one closed integral is going."""

    integrator: Integrator
    reads: bool  # Tables or other integrals, which are refined too.
    gap: Decimal = INFINITY  # After its last full round.
    idle: int = 0

    @property
    def live(self) -> bool:
        return self.idle < PATIENCE and (self.reads or not self.integrator.exhausted)

    def record(self) -> None:
        own, gap = self.integrator, self.integrator.mass.gap
        stuck = gap >= times_up(self.gap, STUCK)
        at_rounding = gap <= times_up(own.mass.hi, ROUNDING_LEVEL) < INFINITY
        unbounded = gap == INFINITY and own.rounds > ROUNDS_TO_BOUND_A_WEIGHT
        self.idle = self.idle + 1 if stuck and (own.exhausted or at_rounding or unbounded) else 0
        self.gap = gap


class Scheduler:
    def __init__(
        self, planner: Planner, roots: Iterable[Plan], budget: Budget, workers: Workers | None
    ) -> None:
        keep_memory()
        self.planner, self.budget = planner, budget
        self.evaluator = Evaluator(budget)
        self.masses = self.evaluator.masses
        self.rounds = 0
        self.accounts: dict[Plan, Account] = {}
        self._depth: dict[Plan, int] = {}  # How deep closed integrals nest in a plan.
        shared: dict[Plan, SharedBoxes] = {}
        everything = below(roots, inner_plans)
        for plan in everything:
            self._depth[plan] = max((self._depth[part] for part in inner_plans(plan)), default=0)
            if integrator := integrator_for(plan, workers, shared):
                self.accounts[plan] = Account(integrator, plan.tabulated or self._depth[plan] > 0)
                self._depth[plan] += 1
        self._closed = [plan for plan in everything if plan.closed]
        self.evaluator.deep = any(type(plan) is Weight for plan in everything)

    def start(self) -> Steps[None]:
        """Gives every plan its first bounds."""
        return self._step(dict.fromkeys(self.accounts))

    def shares(self, weights: Amounts) -> Amounts:
        """How much of the gap of a weighted sum of plans is due to each integral."""

        def refinable_parts(plan: Plan) -> tuple[Plan, ...]:
            return plan.parts() if self._depth[plan] else ()

        pull: dict[Plan, Decimal] = defaultdict(Decimal, weights)
        for plan in reversed(below(weights, refinable_parts)):
            if parts := refinable_parts(plan):
                masses = [self.masses[part] for part in parts]
                influences = closed.influences(plan, self.masses[plan], masses)
                for part, influence in zip(parts, influences, strict=True):
                    pull[part] = UP.add(pull[part], times_up(pull[plan], influence))
        shares = {p: times_up(pull[p], self.masses[p].gap) for p in pull if p in self.accounts}
        return {plan: share for plan, share in shares.items() if share}

    def open_shares(self, weights: Amounts) -> Amounts:
        """Those that refinement can still shrink."""
        return {p: share for p, share in self.shares(weights).items() if self.accounts[p].live}

    def targets(self, shares: Amounts, factor: float) -> Amounts:
        """Gaps that would shrink the sum of `shares` by `factor`; small shares are left alone."""
        if not shares:
            return {}
        if (top := max(shares.values())) == INFINITY:
            return {p: UP.divide(self.masses[p].gap, 16) for p in shares if shares[p] == top}
        sizes = {
            p: size for p, share in shares.items() if (size := float(UP.divide(share, top))) > 0
        }
        factor = min(max(factor, LEAST_FACTOR), MOST_FACTOR)
        rate = factor * sum(sizes.values()) / sum(map(math.sqrt, sizes.values()))
        # Beside an integral that can barely move, refining the others far is no use.
        slow = (sizes[p] for p in sizes if self.accounts[p].integrator.axes > MANY_AXES)
        floor = max(slow, default=0.0) / SLOW_RATIO
        cuts = {plan: max(rate / math.sqrt(size), floor / size) for plan, size in sizes.items()}
        return {
            p: DOWN.multiply(self.masses[p].gap, Decimal(cut)) for p, cut in cuts.items() if cut < 1
        }

    def refine(self, requests: Iterable[Amounts]) -> Steps[None]:
        """One round towards the tightest target asked of each integral."""
        targets: dict[Plan, Decimal] = {}
        todo = [item for request in requests for item in request.items()]
        while todo:
            plan, target = todo.pop()
            if plan not in targets or target < targets[plan]:
                targets[plan] = target
                todo += self._inner_targets(plan, target)
        self.rounds += 1
        return self._step(targets)

    def _inner_targets(self, plan: Plan, target: Decimal) -> list[tuple[Plan, Decimal]]:
        """The closed plans in an integral's body need the same relative accuracy."""
        if self._depth[plan] == 1:
            return []
        accuracy = UP.divide(target, self.masses[plan].hi) if target.is_finite() else Decimal("0.1")
        found: list[tuple[Plan, Decimal]] = []
        for inner in below(plan.functions(), lambda part: () if part.closed else inner_plans(part)):
            if inner.closed and self._depth[inner]:
                mass = self.masses[inner]
                if mass.gap > (allowed := UP.divide(times_up(accuracy, mass.hi), 4)):
                    factor = float(UP.divide(allowed, mass.gap))
                    found += self.targets(self.open_shares({inner: UNIT}), factor).items()
        return found

    def _update(self) -> None:
        self.budget.check(COMBINING_WORK * len(self._closed))
        for plan in self._closed:
            if plan in self.accounts:
                mass = self.accounts[plan].integrator.mass
            else:
                mass = closed.combined(plan, [self.masses[part] for part in plan.parts()])
            self.masses[plan] = mass.meet(ANY) if plan.bounded else mass

    def _step(self, targets: Mapping[Plan, Decimal | None]) -> Steps[None]:
        """Inner integrals first. A target of None asks only for an evaluation."""
        self._update()
        reading = [plan for plan in targets if plan.tabulated]
        apart = any(self._depth[table] for table in tables.tables_under(reading))
        if reading and not apart:  # No table reads an integral, so one set serves all depths.
            yield self._rebuild(reading, targets)
        evaluator = self.evaluator
        before = finest = evaluator.resolution, evaluator.tail
        for depth in sorted({self._depth[plan] for plan in targets}):
            now = [plan for plan in targets if self._depth[plan] == depth]
            if apart and (reading := [plan for plan in now if plan.tabulated]):
                evaluator.resolution, evaluator.tail = before  # Or each depth would refine anew.
                yield self._rebuild(reading, targets)
                finest = max(finest[0], evaluator.resolution), min(finest[1], evaluator.tail)
            for plan in now:
                yield self._advance(plan, targets[plan])
            self._update()
        evaluator.resolution, evaluator.tail = finest
        underflows = any(NIL < self.masses[plan].hi < UNDERFLOW for plan in self.accounts)
        if underflows and not self.evaluator.deep:
            self.evaluator.deep = True
            yield self.start()

    def _rebuild(self, plans: list[Plan], targets: Mapping[Plan, Decimal | None]) -> Steps[None]:
        integrators = (self.accounts[plan].integrator for plan in plans)
        pairs = zip(plans, integrators, strict=True)
        demands = [Demand(plan, own.mass, own.axes, targets[plan]) for plan, own in pairs]
        return rebuild_tables(self.evaluator, demands)

    def _advance(self, plan: Plan, target: Decimal | None) -> Steps[None]:
        account = self.accounts[plan]
        integrator = account.integrator
        if target is None:
            yield integrator.evaluate(self.evaluator)
            account.gap, account.idle = integrator.mass.gap, 0
            return
        yield integrator.refine(self.evaluator, target, account.reads)
        if integrator.between_passes:
            account.record()
        if integrator.rounds == 1 and plan in self.planner.origins:
            integrator.mass = self._asking_z3(self.planner.origins[plan][0], integrator.mass)

    def _asking_z3(self, task: Task, mass: Mass) -> Mass:
        """Integrators only ever approach 0 and 1; reasoning about the regions can prove them."""
        forms = self.planner.forms
        certain = mass.hi >= UNIT and mass.lo > NIL and task.weight is forms.zero
        if certain or not mass.lo:
            doubtful = forms.graph.negate(task.formula) if certain else task.formula
            nodes = postorder([formula := unmerged(forms, doubtful)])
            products = sum(type(n) is Apply and n.operator in NONLINEAR for n in nodes)
            if products <= MOST_NONLINEAR and regions.negligible(
                forms.graph, formula, self.budget, Z3_WORK
            ):
                return ALL if certain else NONE
        return mass
