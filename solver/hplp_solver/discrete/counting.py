"""Weighted model counting on BDDs, one level at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Cubes, Race
from hplp_solver.discrete.circuit import AND
from hplp_solver.discrete.masses import Mass, Scaled, evaluate, total
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.simplify import Question
from hplp_solver.discrete.small import Table
from hplp_solver.discrete.worker import Worker

ROWS_AT_ONCE = 1 << 16


class Counter:
    """Compiles each query, and its negation, with the evidence.

    A variable with k outcomes takes k - 1 levels: the splits of a balanced tree over them.
    """

    def __init__(self, question: Question, weights: Weights) -> None:
        self.question, self.weights = question, weights
        circuit = question.circuit
        self.atoms: dict[int, list[int]] = defaultdict(list)
        for gate in circuit.cone(question.roots):
            if gate in circuit.inputs:
                self.atoms[circuit.inputs[gate][0]].append(gate)

    def race(self, worker: Worker) -> Race:
        circuit, queries, evidence = self.question
        orders = Orders(circuit, self.question.roots, worker.budget)
        given = circuit.gate(AND, evidence)
        roots = [circuit.gate(AND, (q ^ sign, given)) for q in queries for sign in (1, 0)]
        return Race(circuit, roots, orders, self._encode, worker)

    def _encode(self, order: Order) -> tuple[Cubes, int]:
        cubes: Cubes = {}
        level = 0
        for variable in order:
            atoms = self.atoms[variable]
            cubes.update((gate, []) for gate in atoms)
            for start, middle, end in _splits(self._outcome_count(variable)):
                for i, gate in enumerate(atoms[start:end], start):
                    cubes[gate].append((level, i < middle))
                level += 1
        return cubes, level

    def _outcome_count(self, variable: int) -> int:
        return min(len(self.atoms[variable]) + 1, len(self.weights[variable]))

    def count(self, order: Order, table: Table, budget: Budget, precise: bool) -> list[Mass]:
        """For each query, the mass of the evidence without it and with it."""
        inputs = self.question.circuit.inputs
        bits: list[Sequence[Mass]] = []
        for variable in order:
            masses = outcomes(self.weights[variable], [inputs[g][1] for g in self.atoms[variable]])
            if self._outcome_count(variable) == 2:
                bits.append(masses[:2])
                continue
            for start, middle, end in _splits(self._outcome_count(variable)):
                high, low = total(masses[start:middle]), total(masses[middle:end])
                bits.append((high.share(low), low.share(high)))
        return evaluate(lambda weights: [_count(table, weights, budget)], bits, precise)


def _splits(count: int) -> Iterator[tuple[int, int, int]]:
    stack = [(0, count)]
    while stack:
        start, end = stack.pop()
        if end - start > 1:
            middle = (start + end) // 2
            yield start, middle, end
            stack += (middle, end), (start, middle)


def _count(table: Table, weights: np.ndarray, budget: Budget) -> Scaled:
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
    return Scaled(by_edge[table.roots], 0, 2 * len(starts))
