"""One prepared problem with its planner: what probabilities and expectations both build on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hplp_solver.budget import Budget, Stopped
from hplp_solver.conditioning.stages import Prepared, unrolled
from hplp_solver.errors import EvidenceError
from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Node
from hplp_solver.normal_form.forms import Task
from hplp_solver.normal_form.structure import atoms_of, free_in, independent_tasks
from hplp_solver.numerics.mass import INFINITY, UNIT
from hplp_solver.planning.planner import RULES, Planner
from hplp_solver.planning.tree import plain_tree
from hplp_solver.refinement.scheduler import Amounts, Ledger
from hplp_solver.refinement.wording import Wording, listed
from hplp_solver.trampoline import run
from hplp_solver.workers import Workers

UNBOUNDED_PART = "part of the model is unbounded, and is ground only so far"
UNBOUNDED_WEIGHT = (
    "no upper bound was found for the likelihood of the evidence; give its parameters bounded "
    "priors that keep scales away from 0, or use `hplp sample`"
)
PLANNING_SHARE = 0.6  # Of the time left; after that, plain boxes get the rest.


@dataclass(frozen=True)
class Options:
    budget: Budget
    method: str = "auto"
    workers: Workers | None = None
    rules: frozenset[str] = RULES
    check_parameters: bool = True


class _Allowance(Budget):
    """An earlier deadline within a budget."""

    def __init__(self, whole: Budget, share: float) -> None:
        super().__init__(whole.seconds_left() * share, whole.megabytes)
        self.whole = whole

    def check(self) -> None:
        self.whole.check()
        super().check()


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


class Session:
    def __init__(self, prepared: Prepared, level: int, options: Options) -> None:
        self.options, self.forms = options, prepared.forms
        forms, graph = prepared.forms, prepared.forms.graph
        prepared = prepared.rewritten(unrolled(graph, prepared.roots(), options.budget))
        self.evidence = prepared.sure, prepared.possible
        self.queries, self.values = prepared.queries, prepared.values
        self.undecided = prepared.undecided
        self.tree = options.method == "tree"
        tail = max(10.0 ** -(5 << min(level, 6)), 1e-300)
        self.planner = Planner(
            forms, _Allowance(options.budget, PLANNING_SHARE), tail, options.rules
        )
        settled = self.evidence[0] == self.evidence[1]
        self.pieces = independent_tasks(forms, self.evidence[0]) if settled else []
        self._apart: dict[Task, None] = {}
        self._witnesses: list[Plan] = []
        self._obstacles: dict[Plan, str] = {}
        self.finished = False  # Its latest bounds are its last.
        self.work = 0  # Of earlier ledgers.
        self.ledger = Ledger(self.planner, [], options.budget, None)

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

    def plan(self, evidence: Task, *conditions: Node) -> Plan:
        task = Task(self.forms.conjoin([evidence.formula, *conditions]), evidence.weight)
        if not self.tree:
            try:
                return run(self.planner.plan(task))
            except Stopped:
                self.options.budget.check()
                self.tree, self.planner.names = True, ()
        self.planner.allow(self.options.budget)
        return run(plain_tree(self.planner, task))

    def open(self, roots: Iterable[Plan]) -> None:
        """Gives every plan its first bounds."""
        self.work += self.ledger.evaluator.work
        self._witnesses = [self.plan(piece) for piece in self._apart]
        self.ledger = Ledger(
            self.planner, [*roots, *self._witnesses], self.options.budget, self.options.workers
        )

    def unproved(self) -> list[Plan]:
        """The parts of the evidence that cancel, but are not yet known to be possible."""
        masses = self.ledger.masses
        if any(not masses[plan].hi for plan in self._witnesses):
            raise impossible()
        return [plan for plan in self._witnesses if not masses[plan].lo]

    def proofs(self) -> list[Amounts]:
        requests = (
            self.ledger.targets(self.ledger.open_shares({plan: UNIT}), 0.1)
            for plan in self.unproved()
        )
        return [request for request in requests if request]

    @property
    def can_deepen(self) -> bool:
        return self.undecided or self.planner.truncated

    def obstacle(self, shares: Amounts) -> str:
        """Names the integral that holds the largest share of a gap."""
        if any(self.ledger.masses[plan].hi == INFINITY for plan in self.ledger.accounts):
            return UNBOUNDED_WEIGHT
        if not shares:
            return UNBOUNDED_PART if self.can_deepen else ""
        plan = max(shares, key=shares.__getitem__)
        if plan not in self._obstacles:
            self._obstacles[plan] = self._described(plan)
        return self._obstacles[plan]

    def _described(self, plan: Plan) -> str:
        wording = Wording(self.forms)
        axes: Sequence[Node] = self.planner.axes.get(plan, ())
        over = listed(map(wording.name, axes), len(axes), most=10) or "a table"
        text = f"most of the gap is in an integral over {over}"
        if plan not in self.planner.origins:
            return text
        task, _ = self.planner.origins[plan]
        atoms = [atom for atom in atoms_of([task.formula]) if self.forms.free(atom)]
        atoms.sort(key=lambda atom: -self.forms.free(atom).bit_count())
        constraints = listed(map(wording, atoms), len(atoms), "; ", 3)
        return f"{text}, under the constraints {constraints}" if atoms else text
