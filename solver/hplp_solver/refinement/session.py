"""One prepared problem with its planner: what probabilities and expectations both build on."""

from __future__ import annotations

import math
from collections.abc import Generator, Iterable
from typing import TypeVar

import numpy as np

from hplp_solver.conditioning.stages import Prepared, unrolled
from hplp_solver.errors import EvidenceError, UnsupportedError
from hplp_solver.integration.boxes import MANY_AXES
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Apply, Node, postorder
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import atoms_of, free_in, independent_tasks, union
from hplp_solver.numerics.mass import INFINITY, UNIT
from hplp_solver.planning.planner import TooHard
from hplp_solver.planning.posteriors import posteriors
from hplp_solver.planning.rules import RULES, new_planner
from hplp_solver.planning.tree import plain_tree
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.refinement.scheduler import Amounts, Scheduler
from hplp_solver.refinement.wording import Wording
from hplp_solver.trampoline import Steps, paced

UNBOUNDED_PART = "part of the model is unbounded, and is ground only so far"
UNBOUNDED_WEIGHT = (
    "no upper bound was found for the likelihood of the evidence; give its parameters bounded "
    "priors that keep scales away from 0, or use `hplp sample`"
)

# A level may end before its routes are checked, so deep ones, which are the last hope, use none.
LAST_ROUTED_LEVEL = 2

T = TypeVar("T")
Pausing = Generator[None, None, T]  # Yields now and then, so that other work can have a turn.


def impossible(needs_value: bool = False) -> EvidenceError:
    if needs_value:
        return EvidenceError(
            "wherever the evidence holds, the expression has no value",
            hint="check the evidence, and the domains of its functions and variables",
        )
    return EvidenceError(
        "the evidence is impossible: it has probability 0",
        hint="remove the pieces that contradict each other",
    )


def _require_enclosures(roots: list[Node]) -> None:
    for node in postorder(roots):
        if type(node) is Apply and not node.operator.interval:
            problem = f"certain bounds cannot be computed through the function {node.operator.name}"
            raise UnsupportedError(problem, hint="use `hplp sample`")


class PlanSession:
    def __init__(self, prepared: Prepared, level: int, options: SolverOptions) -> None:
        self.options, self.forms = options, prepared.forms
        forms, graph = prepared.forms, prepared.forms.graph
        prepared = prepared.rewritten(unrolled(graph, prepared.roots(), options.budget))
        _require_enclosures(prepared.roots())
        self.evidence = prepared.sure, prepared.possible
        self.queries, self.values = prepared.queries, prepared.values
        self.undecided = prepared.undecided
        self.tree = options.method == "tree"
        tail = max(10.0 ** -(5 << min(level, 6)), 1e-300)
        self.rules = RULES if options.rules is None else options.rules
        if level > LAST_ROUTED_LEVEL:
            self.rules -= {"routes"}
        self.planner, self._router = new_planner(forms, options.budget, tail, self.rules)
        settled = self.evidence[0] == self.evidence[1]
        self.pieces = independent_tasks(forms, self.evidence[0]) if settled else []
        self._apart: dict[Task, None] = {}
        self._witnesses: list[Plan] = []
        self._obstacles: dict[Plan, str] = {}
        self.finished = False  # Its latest bounds are its last.
        self.planned = False
        self.scheduler = Scheduler(self.planner, [], options.budget, None)

    def evidence_for(self, mask: int) -> tuple[Task, Task]:
        """The evidence that bears on these variables, sure and possible. The rest cancels."""
        if self.evidence[0] != self.evidence[1]:
            return self.evidence
        near = [piece for piece in self.pieces if free_in(self.forms, piece) & mask]
        self._apart |= dict.fromkeys(
            piece for piece in self.pieces if not free_in(self.forms, piece) & mask
        )
        task = Task(
            self.forms.conjoin(piece.formula for piece in near),
            self.forms.sum((1, piece.weight) for piece in near),
        )
        return task, task

    def _paced(self, steps: Steps[T]) -> Pausing[T]:
        """NumPy's warnings are silenced for each slice of the work, and not between them."""
        slices = paced(steps, self.options.budget)
        while True:
            try:
                with np.errstate(all="ignore"):
                    next(slices)
            except StopIteration as done:
                return done.value
            yield

    def plan(self, evidence: Task, *conditions: Node) -> Pausing[Plan]:
        task = Task(self.forms.conjoin([evidence.formula, *conditions]), evidence.weight)
        if not self.tree:
            try:
                return (yield from self._paced(self.planner.plan(task)))
            except TooHard:
                self.tree, self.planner.names = True, ()
        self.planner.allowance = math.inf
        return (yield from self._paced(plain_tree(self.planner, task)))

    def is_misled(self, work: float) -> Pausing[bool]:
        """Whether routes found for other numbers have made the plan much worse than it need be."""
        try:
            return (yield from self._paced(self._router.check(work)))
        except TooHard:
            return False

    def posteriors(self) -> Pausing[dict[int, tuple[Plan, Plan]]]:
        """By index, the evidence with and without each query that is best planned with others."""
        if self.tree or self.undecided or "posteriors" not in self.rules:
            return {}
        queries = [sure for sure, _ in self.queries]
        evidence, _ = self.evidence_for(union(map(self.forms.free, queries)))
        try:
            return (yield from self._paced(posteriors(self.planner, evidence, queries)))
        except TooHard:
            self.planner.names = ()
            return {}

    def plans(self, evidence: tuple[Task, Task], *conditions: Node) -> Pausing[tuple[Plan, Plan]]:
        """Where the evidence is sure, and where it is possible."""
        sure = yield from self.plan(evidence[0], *conditions)
        return sure, (yield from self.plan(evidence[1], *conditions))

    def open(self, roots: Iterable[Plan]) -> Pausing[None]:
        """Gives every plan its first bounds."""
        self._witnesses = []
        for piece in self._apart:
            self._witnesses.append((yield from self.plan(piece)))
        self.scheduler = Scheduler(
            self.planner, [*roots, *self._witnesses], self.options.budget, self.options.workers
        )
        self.planned = True
        self.options.outlook.planned |= all(
            a.integrator.axes <= 1 for a in self.scheduler.accounts.values()
        )
        yield from self._paced(self.scheduler.start())

    def refine(self, requests: Iterable[Amounts]) -> Pausing[None]:
        return self._paced(self.scheduler.refine(requests))

    def unproved(self) -> list[Plan]:
        """The parts of the evidence that cancel, but are not yet known to be possible."""
        masses = self.scheduler.masses
        if any(not masses[plan].hi for plan in self._witnesses):
            raise impossible()
        return [plan for plan in self._witnesses if not masses[plan].lo]

    def proofs(self) -> list[Amounts]:
        requests = (
            self.scheduler.targets(self.scheduler.open_shares({plan: UNIT}), 0.1)
            for plan in self.unproved()
        )
        return [request for request in requests if request]

    @property
    def can_deepen(self) -> bool:
        return self.undecided or self.planner.truncated

    def obstacle(self, shares: Amounts) -> str:
        """Names the integral that holds the largest share of a gap."""
        if any(self.scheduler.masses[plan].hi == INFINITY for plan in self.scheduler.accounts):
            self._foresee(max(map(len, self.planner.axes.values()), default=0))
            return UNBOUNDED_WEIGHT
        if not shares:
            return UNBOUNDED_PART if self.can_deepen else ""
        plan = max(shares, key=shares.__getitem__)
        self.options.outlook.planned = True
        self._foresee(len(self.planner.axes.get(plan, ())))
        if plan not in self._obstacles:
            self._obstacles[plan] = self._described(plan)
        return self._obstacles[plan]

    def _foresee(self, axes: int) -> None:
        outlook = self.options.outlook
        outlook.several_axes, outlook.too_many_axes = axes > 1, axes >= MANY_AXES

    def _described(self, plan: Plan) -> str:
        task, _ = self.planner.origins.get(plan, (None, None))
        atoms = [a for a in atoms_of([task.formula]) if self.forms.free(a)] if task else []
        return Wording(self.forms).gap_note(self.planner.axes.get(plan, ()), atoms)
