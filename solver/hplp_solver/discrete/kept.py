"""Keeps compiled plans, so that the same circuit with other probabilities is only counted again."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from hplp_solver.budget import Budget
from hplp_solver.discrete.model import Weights
from hplp_solver.discrete.plan import Decomposition, Odds
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.discrete.worker import Worker
from hplp_solver.numerics.mass import ANY

MOST_PLANS = 4


class _CurrentBudget:
    """The parts of a plan hold on to their budget, so a kept plan's stands for the latest run's."""

    def __init__(self, budget: Budget) -> None:
        self.use(budget)

    def use(self, budget: Budget) -> None:
        self._budget, self.check = budget, budget.check

    def __getattr__(self, name: str) -> Any:
        return getattr(self._budget, name)


class KeptPlans:
    """Graphs share one by having it in their memos, under this class."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, Decomposition] = {}
        self._lock = threading.Lock()

    @contextmanager
    def plan(
        self, question: CircuitQuery, weights: Weights, worker: Worker
    ) -> Iterator[Decomposition]:
        """A plan is taken out while it runs, so that no two threads have it."""
        circuit = question.circuit
        lists: list[list[Any]] = [circuit.kinds, circuit.args, question.queries, question.evidence]
        key: Any = (
            *map(tuple, lists),
            *(tuple(table.items()) for table in (circuit.inputs, circuit.cycle)),
            tuple(tuple(bool(mass.hi) for mass in masses) for masses in weights),
        )
        with self._lock:
            plan = self._plans.pop(key, None)
        if plan:
            cast("_CurrentBudget", plan.worker.budget).use(worker.budget)
            plan.weights[:] = [*weights, *[(ANY, ANY)] * len(plan.modules)]
            for part in plan.parts:
                part.odds, part.final = [Odds(ANY, ANY)] * len(part.odds), False
        else:
            worker.budget = cast("Budget", _CurrentBudget(worker.budget))
            plan = Decomposition(question, weights, worker)
        try:
            yield plan
        finally:
            if not plan.open_parts():
                with self._lock:
                    self._plans = dict([*self._plans.items(), (key, plan)][-MOST_PLANS:])
