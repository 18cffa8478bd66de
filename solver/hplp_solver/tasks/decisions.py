"""The decisions with the greatest expected utility.

Each utility is a function of the decisions that it depends on. Where those are few it is tabulated,
and the tables are maximised by elimination. The other utilities are bounded during the search.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.nodes import Var
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.numerics.interval import Interval
from hplp_solver.tasks.masses import OPEN
from hplp_solver.tasks.network import Factor
from hplp_solver.tasks.search import (
    Assignment,
    MaxSum,
    Objective,
    Ranking,
    Standing,
    Value,
    children,
)
from hplp_solver.tasks.thresholds import states_of
from hplp_solver.tasks.utilities import Counted, Part, Solvers, Utility, parts_of
from hplp_solver.workers import Workers

MOST_TABULATED, MOST_SOLVED = 1024, 16  # Entries, where each is a count or a call of the solver.
MOST_ENTRIES = 2e6


def best_decisions(
    problem: Problem,
    decisions: Sequence[Var],
    utilities: Sequence[Utility],
    top: int,
    tolerance: Tolerance,
    budget: Budget,
    workers: Workers | None,
) -> Iterator[Standing]:
    """A strategy under which the evidence is impossible is not allowed. Ends once converged."""
    solvers = Solvers(problem, decisions, tolerance, budget, workers)
    parts = parts_of(solvers, utilities)
    ranking = Ranking(top, budget)
    fixed = all(isinstance(part, Counted) for part in parts)

    def make() -> Objective:
        return _Expected(solvers, parts)

    def close(value: Value) -> bool:
        return value.upper <= value.lower or tolerance.met(Bounds(*value))

    for _ in ranking.improve(cache(make) if fixed else make):
        leaders, ceiling = ranking.leaders(), ranking.ceiling()
        if not leaders and ceiling == -math.inf:
            span = next((row.span for row in problem.evidence if row.span), None)
            hint = "correct an observation"
            raise EvidenceError("the evidence has probability 0 under every strategy", span, hint)
        proved = bool(leaders) and close(Value(ranking.floor(), ceiling))
        converged = proved and all(close(value) for _, value in leaders)
        yield Standing(leaders, ceiling, proved, converged)
        if converged:
            return
    raise Stopped("precision")


class _Expected(Objective):
    def __init__(self, solvers: Solvers, parts: Sequence[Part]) -> None:
        graph, decisions, budget = solvers.graph, solvers.decisions, solvers.budget
        values = [list(map(graph.const, states_of(graph, d) or ())) for d in decisions]
        self.sizes = [*map(len, values), 1]  # The last makes a search of no decisions too.
        self.shown, self._parts = list(enumerate(values)), parts
        self._wide: list[Part] = []
        factors = [Factor((len(decisions),), np.zeros(1))]
        for part in parts:
            shape = [self.sizes[v] for v in part.scope]
            if math.prod(shape) > (MOST_TABULATED if isinstance(part, Counted) else MOST_SOLVED):
                self._wide.append(part)
                continue
            states = np.full((math.prod(shape), len(self.sizes)), OPEN)
            states[:, part.scope] = list(product(*map(range, shape)))
            if (uppers := part.bounds(states).hi).max() < math.inf:
                factors.append(Factor(tuple(part.scope), uppers.reshape(shape)))
            else:
                self._wide.append(part)
        self._tables = MaxSum(
            self.sizes, factors, self.shown, MOST_ENTRIES, budget, solvers.downwards
        )
        self.order = self._tables.order
        self.error = self._tables.error + sum(part.error for part in parts)

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        scores, carried = self._tables.extend(column, states, carried)
        if self._wide:
            cases = children(column, self.sizes[column], states)
            total = sum((part.bounds(cases) for part in self._wide), Interval.point(scores.ravel()))
            scores = np.where(scores > -np.inf, total.hi.reshape(scores.shape), -np.inf)
        return scores, carried

    def enclose(self, answers: Sequence[Assignment], scores: Sequence[float]) -> list[Value]:
        return self._values(answers, finer=False)

    def tighten(self, answers: Sequence[Assignment]) -> list[Value]:
        return self._values(answers, finer=True)

    def _values(self, answers: Sequence[Assignment], finer: bool) -> list[Value]:
        if not answers:
            return []
        states = np.array([[*(own.index(a[v]) for v, own in self.shown), 0] for a in answers])
        ends = [part.bounds(states, finer) for part in self._parts]
        barred = np.any([own.hi == -np.inf for own in ends], axis=0)
        total = sum(ends, Interval.point(np.zeros(len(states))))
        lows, highs = (np.where(barred, -np.inf, end).tolist() for end in (total.lo, total.hi))
        return list(map(Value, lows, highs))
