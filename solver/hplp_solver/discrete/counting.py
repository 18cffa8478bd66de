"""Weighted model counting on BDDs, one level at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Cube, Race
from hplp_solver.discrete.circuit import AND
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.numerics.mass import Mass, total
from hplp_solver.numerics.products import Scaled, evaluate

ROWS_AT_ONCE = 1 << 16
WORTH_A_SWEEP = 4


class Counter:
    """Compiles each query, and its negation, with the evidence.

    A variable with k outcomes takes k - 1 levels: the splits of a balanced tree over them.
    """

    def __init__(self, question: CircuitQuery, weights: Weights) -> None:
        self.question, self.weights = question, weights
        circuit = question.circuit
        self.values: dict[int, dict[int, int]] = defaultdict(dict)  # The place of each outcome.
        for variable, value in filter(None, map(circuit.inputs.get, circuit.cone(question.roots))):
            self.values[variable][value] = len(self.values[variable])
        # A pass down the evidence's BDD answers for all two-valued inputs at once.
        inputs = [q for q in question.queries if q >> 1 in circuit.inputs]
        binary = [q for q in inputs if self._outcome_count(circuit.inputs[q >> 1][0]) == 2]
        self._swept = dict.fromkeys(binary if len(binary) >= WORTH_A_SWEEP else ())
        self._compiled = [q for q in question.queries if q not in self._swept]

    def race(self, worker: Worker) -> Race:
        circuit, _, evidence = self.question
        orders = Orders(circuit, self.question.roots, worker.budget)
        given = circuit.gate(AND, evidence)
        roots = [circuit.gate(AND, (q ^ sign, given)) for q in self._compiled for sign in (1, 0)]
        roots += [given] if self._swept else []
        return Race(
            circuit, roots, lambda v: self._outcome_count(v) - 1, self._cube, worker, orders
        )

    def _cube(self, variable: int, value: int) -> Cube:
        return _cubes(self._outcome_count(variable))[self.values[variable][value]]

    def _outcome_count(self, variable: int) -> int:
        return min(len(self.values[variable]) + 1, len(self.weights[variable]))

    def count(self, order: Order, table: BddTable, budget: Budget, precise: bool) -> list[Mass]:
        """For each query, the mass of the evidence without it and with it."""
        inputs = self.question.circuit.inputs
        bits: list[Sequence[Mass]] = []
        level = {}
        for variable in order:
            level[variable] = len(bits)
            masses = outcomes(self.weights[variable], list(self.values[variable]))
            if self._outcome_count(variable) == 2:
                bits.append(masses[:2])
                continue
            for start, middle, end in _splits(self._outcome_count(variable)):
                high, low = total(masses[start:middle]), total(masses[middle:end])
                bits.append((high.share(low), low.share(high)))
        asked = [level[inputs[query >> 1][0]] for query in self._swept]

        def polynomials(weights: np.ndarray) -> list[Scaled]:
            sums = _sums(table, weights, budget)
            counts = sums._replace(values=sums.values[table.roots[: 2 * len(self._compiled)]])
            return [counts, _sweep(table, weights, sums, asked, budget)] if asked else [counts]

        masses = evaluate(polynomials, bits, precise)
        sides = zip(masses[::2], masses[1::2], strict=True)
        pairs = dict(zip([*self._compiled, *self._swept], sides, strict=True))
        pairs.update((query, pairs[query][::-1]) for query in self._swept if query & 1)
        return [mass for query in self.question.queries for mass in pairs[query]]


def _splits(count: int) -> Iterator[tuple[int, int, int]]:
    stack = [(0, count)]
    while stack:
        start, end = stack.pop()
        if end - start > 1:
            middle = (start + end) // 2
            yield start, middle, end
            stack += (middle, end), (start, middle)


@cache
def _cubes(count: int) -> list[Cube]:
    cubes: list[list[tuple[int, bool]]] = [[] for _ in range(count)]
    for level, (start, middle, end) in enumerate(_splits(count)):
        for i in range(start, end):
            cubes[i].append((level, i < middle))
    return list(cubes)


def _sums(table: BddTable, weights: np.ndarray, budget: Budget) -> Scaled:
    """Sums for each node and for its complement, so that nothing is ever subtracted."""
    rows = len(table.levels)
    sums = np.zeros((rows, 2), weights.dtype)
    sums[0, 1] = 1
    by_edge = sums.ravel()
    signs = np.array([0, 1], table.high.dtype)
    starts = np.flatnonzero(np.diff(table.levels)) + 1
    for start, end in pairwise(sorted({*starts.tolist(), *range(1, rows, ROWS_AT_ONCE), rows})):
        budget.check()
        level = table.levels[start]
        high = by_edge.take(table.high[start:end, None] ^ signs) * weights[2 * level]
        low = by_edge.take(table.low[start:end, None] ^ signs) * weights[2 * level + 1]
        np.add(high, low, out=sums[start:end])
    return Scaled(by_edge, 0, 2 * len(starts))


def _sweep(
    table: BddTable, weights: np.ndarray, sums: Scaled, asked: list[int], budget: Budget
) -> Scaled:
    """The mass of the last root where the bit at each level asked is false, and where true."""
    depth = len(weights) // 2
    below = sums.values
    reach = np.zeros_like(below)  # The mass of the paths from the root to each edge.
    bound_for = np.zeros(depth + 1, below.dtype)  # That of the models on their way to each level.
    root = table.roots[-1]
    reach[root] = 1
    bound_for[table.levels[root >> 1]] = below[root]
    signs = np.array([0, 1], table.high.dtype)
    ends = np.searchsorted(-table.levels, -np.arange(depth + 1), "right").tolist()
    results: dict[int, list[object]] = {level: [] for level in asked}
    for level, (end, start) in enumerate(pairwise(ends)):
        budget.check()
        skipping = bound_for[level + 1 :].sum() if level in results else 0
        for children, weight in (
            (table.low, weights[2 * level + 1]),
            (table.high, weights[2 * level]),
        ):
            edges = (children[start:end, None] ^ signs).ravel()
            flows = reach[2 * start : 2 * end] * weight
            models = flows * below[edges]
            np.add.at(reach, edges, flows)
            np.add.at(bound_for, table.levels[edges >> 1], models)
            if level in results:
                results[level].append(models.sum() + skipping * weight)
    # A term meets each edge's addition at most once in `reach` and once after that.
    roundings = sums.roundings + 8 * len(table.levels) + 2 * depth + 4
    return Scaled(np.array([results[level] for level in asked], below.dtype), 0, roundings)
