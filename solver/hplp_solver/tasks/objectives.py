"""Bounds on the probability of the completions of an assignment, from each kind of solver."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hplp_solver import refinement
from hplp_solver.budget import Budget
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Const, Node, Var
from hplp_solver.ir.problem import Bounds, Problem, Row
from hplp_solver.numerics.interval import Interval, outward, quiet
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.tasks.masses import OPEN, Compiled, Masses
from hplp_solver.tasks.oracle import Oracle
from hplp_solver.tasks.search import Assignment, Objective, Score, children

FEW_ASSIGNMENTS = 32  # So many are all valued at once.


class Weighed(Objective):
    def __init__(
        self, masses: Masses, sizes: list[int], shown: Sequence[tuple[int, Sequence[Node]]]
    ) -> None:
        self._masses, self.sizes, self.shown = masses, sizes, shown
        # The clearest choices come first, so that the doubtful ones widen the beam late.
        empty = np.full((1, len(sizes)), OPEN)
        cases = np.concatenate([children(v, size, empty) for v, size in enumerate(sizes)])
        logs = np.split(masses(cases)[0][:, 0], np.cumsum(sizes)[:-1])
        self.order = sorted(range(len(sizes)), key=lambda v: np.sort(logs[v])[-2:][0])

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        logs, error = self._masses(children(column, self.sizes[column], states))
        self.error = max(self.error, error)
        return [logs[:, 0].reshape(len(states), -1) + error] * 2


class Paths(Objective):
    """With nothing to sum, an assignment is a path down the BDD. Its edge is carried along."""

    @quiet
    def __init__(
        self,
        masses: Compiled,
        columns: dict[Var, int],
        shown: Sequence[tuple[int, Sequence[Node]]],
        budget: Budget,
    ) -> None:
        diagram, logs = masses.diagram, [masses.logs[variable] for variable in columns]
        self._logs, self.sizes = [own - own.max() for own in logs], list(map(len, logs))
        self._layers = {columns[layer.variable]: layer for layer in diagram.layers}
        self.order, self.shown = list(dict.fromkeys([*self._layers, *columns.values()])), shown
        weights = [np.exp(self._logs[v].astype(np.longdouble))[:, None] for v in self._layers]
        self._best = np.log(diagram.sums(weights, columns.keys(), budget)[:, 0]).astype(float)
        self.error = 2 * masses.error
        self.start = [diagram.roots[0], math.fsum(own.max() for own in logs)]

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        edges = np.repeat(carried[:, :1].astype(int), self.sizes[column], axis=1)
        if layer := self._layers.get(column):
            here = (layer.edges.start <= edges[:, 0]) & (edges[:, 0] < layer.edges.stop)
            edges[here] = layer.children[:, edges[here, 0] - layer.edges.start].T
        logs = carried[:, 1:] + self._logs[column]
        scores = (logs + self._best[edges]) * (1 - roundoff(0.5, len(self.order))) + self.error
        return scores, np.stack([edges, logs], axis=-1)


def values_of(problem: Problem, row: Row, budget: Budget) -> tuple[list[Const], bool]:
    if row.node.boolean:
        return [problem.graph.false, problem.graph.true], True
    try:
        return refinement.values(problem, row, budget)
    except UnsupportedError as error:
        problem_ = f"{row.label} is continuous, so none of its values is the likeliest"
        hint = f'name a test on it, such as "{row.label} > 0", or leave it out to sum it out'
        raise UnsupportedError(problem_, row.span or error.span, hint) from None


@quiet
def logarithm(bounds: Bounds) -> Score:
    ends = outward.log(Interval(*map(np.float64, bounds[:2])))
    return Score(float(ends.lo), float(ends.hi)) if bounds.upper else Score(-math.inf, -math.inf)


class Solved(Objective):
    """For any model: the probability of a part of an assignment bounds that of the whole."""

    def __init__(self, problem: Problem, oracle: Oracle, budget: Budget) -> None:
        self.graph, self._oracle = problem.graph, oracle
        self._tests: list[dict[Node | None, Node]] = []
        for row in problem.queries:
            values, complete = values_of(problem, row, budget)
            self._tests.append({value: self.graph.equal(row.node, value) for value in values})
            tests = self._tests[-1]
            if not complete:
                tests[None] = self.graph.negate(self.graph.disjoin(tests.values()))
        self.sizes, self.order = list(map(len, self._tests)), range(len(self._tests))
        self.shown = list(enumerate(map(list, self._tests)))
        if math.prod(self.sizes) <= FEW_ASSIGNMENTS:
            self.least_width = FEW_ASSIGNMENTS

    def _condition(self, values: Sequence[object]) -> Node:
        return self.graph.conjoin(map(dict.__getitem__, self._tests, values))  # type: ignore[arg-type]

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        scores = np.zeros((len(states), self.sizes[column]))
        if self.least_width == 1 or column == len(self.sizes) - 1:
            rows = children(column, self.sizes[column], states)[:, : column + 1].tolist()
            parts = ([self.shown[v][1][state] for v, state in enumerate(row)] for row in rows)
            found = self._oracle(map(self._condition, parts))
            scores = np.reshape([logarithm(bounds).upper for bounds in found], scores.shape)
        return scores, scores

    def enclose(self, answers: Sequence[Assignment], scores: Sequence[float]) -> list[Score]:
        return list(map(logarithm, self._oracle(map(self._condition, answers))))

    def tighten(self, answers: Sequence[Assignment]) -> list[Score]:
        return list(map(logarithm, self._oracle(map(self._condition, answers), finer=True)))
