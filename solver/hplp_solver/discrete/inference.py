"""The anytime loop: exact methods under growing caps, and relaxations while none fits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from functools import cache, partial
from itertools import zip_longest

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.bdd import FIRST_CAPACITY, capacities, most_nodes
from hplp_solver.discrete.circuit import TRUE
from hplp_solver.discrete.kept import KeptPlans
from hplp_solver.discrete.model import weighted_circuit
from hplp_solver.discrete.plan import Decomposition, Subquestion
from hplp_solver.discrete.relaxation import Relaxation
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.discrete.worker import Worker
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Bounds, Tolerance
from hplp_solver.numerics.mass import Mass, total

IMPOSSIBLE = (
    "the evidence is impossible: it has probability 0",
    None,
    "remove or correct an observation",
)
RELAXED_SHARE = 3  # A relaxation gets this many times fewer nodes than the exact attempts.
TOO_LARGE = "the discrete choices are too entangled to compile, so only some are counted"
# Relaxations may take this much work for each unit that exact attempts have, if those came close.
HOPEFUL_SHARE, HOPELESS_SHARE = 0.1, 12
REPORT_WORK = 250_000
MOST_PRECISE_WORK = 1 << 20


def refine(
    graph: Graph, queries: Sequence[Node], evidence: Node, tolerance: Tolerance, budget: Budget
) -> Iterator[list[Bounds]]:
    """Ever tighter bounds on P(query | evidence), for formulas that pass `is_propositional`.

    It returns once they meet the tolerance, or are exact up to rounding.
    """
    circuit, (given, *literals), weights = weighted_circuit([evidence, *queries], budget)
    question = CircuitQuery(circuit, literals, [given] if given != TRUE else [])
    with closing(Worker(budget)) as worker:
        task = question, weights, worker
        kept = graph.memo.get(KeptPlans)
        with kept.plan(*task) if kept else nullcontext(Decomposition(*task)) as plan:
            yield from _report(plan, tolerance)


def _report(plan: Decomposition, tolerance: Tolerance) -> Iterator[list[Bounds]]:
    for _ in _improve(plan, tolerance):
        if any(not mass.hi for mass in _evidence_masses(plan)):
            raise EvidenceError(*IMPOSSIBLE)
        bounds = [_bounds(odds.true, odds.false) for odds in plan.odds()]
        possible = all(mass.lo for mass in _evidence_masses(plan))
        if not possible and plan.open_parts():  # Not even 0 or 1 counts as an answer yet.
            bounds = [Bounds(0.0, 1.0)] * len(bounds)
        if plan.open_parts():
            bounds = [b if tolerance.met(b) else b._replace(note=TOO_LARGE) for b in bounds]
        yield bounds  # Even if unchanged, so that the caller can give others a turn.
        if possible and all(map(tolerance.met, bounds)):
            return


def _bounds(true: Mass, false: Mass) -> Bounds:
    return Bounds(*true.share(false).probability())


def _evidence_masses(plan: Decomposition) -> Iterator[Mass]:
    for top in plan.tops:
        if top.question.evidence:
            masses = [total(odds) for odds in top.odds]
            yield Mass(max(mass.lo for mass in masses), min(mass.hi for mass in masses))


def _improve(plan: Decomposition, tolerance: Tolerance) -> Iterator[None]:
    """Yields whenever the plan's odds may have tightened."""
    budget = plan.worker.budget
    relaxation = cache(Relaxation)

    def wanted(part: Subquestion, index: int) -> bool:
        false, true = part.odds[index]
        settled = (true.lo or false.lo) and tolerance.met(_bounds(true, false))
        return part.variable is not None or not settled

    def relax(capacity: int, most_work: float) -> Iterator[None]:
        end = budget.work + most_work
        climbs = [relaxation(p).improve(capacity, partial(wanted, p)) for p in plan.open_parts()]
        for _ in zip_longest(*climbs):
            plan.evaluate()
            yield
            if budget.work > end:
                return

    for capacity in capacities(most_nodes(budget), budget):
        reported = start = budget.work
        for _ in plan.compile(capacity):
            if budget.work > reported + REPORT_WORK:
                plan.evaluate()
                yield
                reported = budget.work
        plan.evaluate()
        yield
        if not plan.open_parts():
            plan.evaluate(lambda part: part.work <= MOST_PRECISE_WORK)
            yield
            return
        hopeful = all(map(Subquestion.nearly_fits, plan.open_parts()))
        if not hopeful or capacity > FIRST_CAPACITY:
            share = HOPEFUL_SHARE if hopeful else HOPELESS_SHARE
            yield from relax(capacity // RELAXED_SHARE, share * (budget.work - start))
    yield from relax(capacity, math.inf)
    raise Stopped("memory")
