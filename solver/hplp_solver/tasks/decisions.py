"""The decisions with the greatest expected utility.

Each utility is a function of the decisions that it depends on. Where those are few it is tabulated,
and the tables are maximised by elimination. The other utilities are bounded during the search.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Var
from hplp_solver.ir.parts import states_of
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.numerics.interval import Interval, up
from hplp_solver.refinement.propositional import located
from hplp_solver.risk.thresholds import MOST_STATES
from hplp_solver.tasks.masses import OPEN
from hplp_solver.tasks.network import Factor
from hplp_solver.tasks.search import (
    Assignment,
    MaxSum,
    Objective,
    Ranking,
    Score,
    Standing,
    children,
)
from hplp_solver.tasks.utilities import Counted, Solvers, Utility, UtilityTerm, parts_of
from hplp_solver.workers import Workers

if TYPE_CHECKING:
    from hplp_solver.tasks.flows import Flow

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

    def close(value: Score) -> bool:
        return value.upper <= value.lower or tolerance.met(Bounds(*value))

    for _ in ranking.improve(cache(make) if fixed else make):
        leaders, ceiling = ranking.leaders(), ranking.ceiling()
        if not leaders and ceiling == -math.inf:
            text = "the evidence has probability 0 under every strategy"
            raise located(EvidenceError(text, hint="correct an observation"), problem)
        proved = bool(leaders) and close(Score(ranking.floor(), ceiling))
        converged = proved and all(close(value) for _, value in leaders)
        yield Standing(leaders, ceiling, proved, converged)
        if converged:
            return
    raise Stopped("precision")


class _Expected(Objective):
    def __init__(self, solvers: Solvers, parts: Sequence[UtilityTerm]) -> None:
        graph, decisions, budget = solvers.graph, solvers.decisions, solvers.budget
        values = [list(map(graph.const, states_of(d, MOST_STATES) or ())) for d in decisions]
        self.sizes = [*map(len, values), 1]  # The last makes a search of no decisions too.
        self.shown, self._parts = list(enumerate(values)), parts
        self._wide: list[UtilityTerm] = []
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
        self._flow: Flow | None = None
        self._offset, self.start = Interval.exact(0), [0.0]
        if [v for v in self.order if v in solvers.downwards] == solvers.downwards:
            self._merge(solvers)

    def _merge(self, solvers: Solvers) -> None:
        """The wide utilities that are roots of the BDD are bounded together."""
        weights: dict[int, float] = {}
        for part in list(self._wide):
            if isinstance(part, Counted) and (found := part.as_root()):
                self._wide.remove(part)
                weights[found[0]] = float(up(weights.get(found[0], 0.0) + found[1]))
                self._offset += found[2]
        if weights and solvers.shared:
            from hplp_solver.tasks.flows import Flow  # SciPy's sparse arrays are slow to import.

            self._flow = Flow(solvers.shared, weights, self.order, solvers.budget)
            self.most_width = max(self._flow.widest, 1)
            self.start = np.append(0.0, self._flow.start)
            size = sum(abs(float(number_of(part.utility.amount) or 0)) for part in self._parts)
            self.error += self._flow.slack * size

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        scores, losses = self._tables.extend(column, states, carried[:, 0])
        total, after = Interval.point(scores.ravel()), losses[..., None]
        if self._flow:
            bounds, flows = self._flow.extend(column, self.sizes[column], carried[:, 1:])
            total += Interval.point(bounds.ravel()) + self._offset
            after = np.concatenate([after, flows], axis=-1)
        if self._wide:
            cases = children(column, self.sizes[column], states)
            total = sum((part.bounds(cases) for part in self._wide), total)
        return np.where(scores > -np.inf, total.hi.reshape(scores.shape), -np.inf), after

    def enclose(self, answers: Sequence[Assignment], scores: Sequence[float]) -> list[Score]:
        return self._values(answers, finer=False)

    def tighten(self, answers: Sequence[Assignment]) -> list[Score]:
        return self._values(answers, finer=True)

    def _values(self, answers: Sequence[Assignment], finer: bool) -> list[Score]:
        if not answers:
            return []
        states = np.array([[*(own.index(a[v]) for v, own in self.shown), 0] for a in answers])
        ends = [part.bounds(states, finer) for part in self._parts]
        barred = np.any([own.hi == -np.inf for own in ends], axis=0)
        total = sum(ends, Interval.point(np.zeros(len(states))))
        lows, highs = (np.where(barred, -np.inf, end).tolist() for end in (total.lo, total.hi))
        return list(map(Score, lows, highs))
