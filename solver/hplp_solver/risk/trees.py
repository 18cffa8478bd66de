"""Compiles a formula over basic events to one BDD for each of its modules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.bdd import Cubes, Race, capacities
from hplp_solver.discrete.circuit import Circuit, lower
from hplp_solver.discrete.modules import find_modules
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.simplify import Question, simplify
from hplp_solver.discrete.small import Table
from hplp_solver.discrete.worker import BYTES_PER_NODE, Worker
from hplp_solver.ir.nodes import Node, Not

DEFAULT_MEGABYTES = 1000


class ModuleDiagram(NamedTuple):
    """A BDD with no complemented edges. Node 0 is false, 1 is true, and the rest rise by level.

    Variables are numbered as the events, and then as the modules. Every module but the top one is
    false where no event occurs.
    """

    variables: Sequence[int]  # Of each level, from the top.
    levels: np.ndarray
    high: np.ndarray
    low: np.ndarray
    root: int
    monotone: bool

    def layers(self) -> list[slice]:
        """The nodes of each level that has any, deepest first."""
        starts = np.flatnonzero(np.diff(self.levels)) + 1
        return [slice(*ends) for ends in pairwise([*starts.tolist(), len(self.levels)])]


def most_nodes(budget: Budget) -> float:
    megabytes = DEFAULT_MEGABYTES if budget.megabytes is None else budget.megabytes_left()
    return megabytes * 2**20 / BYTES_PER_NODE


def module_diagrams(formula: Node, events: Sequence[Node], budget: Budget) -> list[ModuleDiagram]:
    """Each module comes after those that it uses, and the whole formula last."""
    circuit = Circuit()
    literals = {
        event.args[0] if type(event) is Not else event: circuit.input(i, 1) ^ (type(event) is Not)
        for i, event in enumerate(events)
    }
    roots = lower(circuit, [formula], literals.__contains__, literals.__getitem__, budget)
    simplified = simplify(Question(circuit, roots, []), budget)
    question, modules = find_modules(simplified, len(events), budget)
    circuit = question.circuit
    negated: set[int] = set()  # Modules whose diagram is that of their negation.
    diagrams = []
    with closing(Worker(budget)) as worker:
        for variable, literal in [*(m[:2] for m in modules), (None, question.queries[0])]:
            order, table = _compiled(circuit, literal, negated, worker)
            root = table.roots[0]
            if variable is not None and _holds_of_nothing(table, root):
                negated.add(variable)
                root, literal = root ^ 1, literal ^ 1
            monotone = all(sign == (v in negated) for v, sign in _input_signs(circuit, literal))
            diagrams.append(_plain(table, root, order, monotone))
    return diagrams


def _compiled(
    circuit: Circuit, literal: int, negated: set[int], worker: Worker
) -> tuple[Order, Table]:
    budget = worker.budget
    inputs = {g: circuit.inputs[g][0] for g in circuit.cone([literal]) if g in circuit.inputs}

    def encode(order: Order) -> tuple[Cubes, int]:
        levels = {variable: level for level, variable in enumerate(order)}
        return {g: [(levels[v], v not in negated)] for g, v in inputs.items()}, len(order)

    race = Race(circuit, [literal], Orders(circuit, [literal], budget), encode, worker)

    def rounds() -> Iterator[tuple[Order, Table]]:
        for capacity in capacities(most_nodes(budget), budget):
            yield from race.round(capacity)

    for result in chain(race.small(), rounds()):
        return result
    raise Stopped("memory")


def _holds_of_nothing(table: Table, edge: int) -> bool:
    while edge > 1:
        edge = int(table.low[edge >> 1]) ^ edge & 1
    return bool(edge)


def _input_signs(circuit: Circuit, root: int) -> list[tuple[int, int]]:
    """Each variable under the root, with 1 where it is negated and 0 where it is not."""
    seen, stack = {root}, [root]
    while stack:
        literal = stack.pop()
        fresh = {arg ^ literal & 1 for arg in circuit.args[literal >> 1]} - seen
        seen |= fresh
        stack += fresh
    return [(circuit.inputs[a >> 1][0], a & 1) for a in seen if a >> 1 in circuit.inputs]


def _plain(table: Table, root: int, order: Order, monotone: bool) -> ModuleDiagram:
    signs = np.array([0, 1])
    high, low = ((side[:, None] ^ signs).ravel() for side in (table.high, table.low))
    every = ModuleDiagram(order, np.repeat(table.levels, 2), high, low, root, monotone)
    live = np.zeros(len(high), bool)
    live[[0, 1, root]] = True
    for layer in reversed(every.layers()):
        live[high[layer][live[layer]]] = live[low[layer][live[layer]]] = True
    number = np.cumsum(live) - 1
    return ModuleDiagram(
        order,
        every.levels[live],
        number[high[live]],
        number[low[live]],
        int(number[root]),
        monotone,
    )
