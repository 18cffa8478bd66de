"""Compiles a formula over basic events to one BDD for each of its modules."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.bdd import FIRST_CAPACITY, HOPELESS, Cubes, Race, capacities
from hplp_solver.discrete.circuit import Circuit, lower
from hplp_solver.discrete.modules import find_modules
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.simplify import Question, simplify
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import BYTES_PER_NODE, Worker
from hplp_solver.ir.nodes import Node, Not

DEFAULT_MEGABYTES = 1000
LARGE_ATTEMPT = 1 << 22  # Nodes.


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


def fault_tree(formula: Node, events: Sequence[Node], budget: Budget) -> Question:
    """The formula as a simplified circuit, whose variables are numbered as the events."""
    circuit = Circuit()
    literals = {
        event.args[0] if type(event) is Not else event: circuit.input(i, 1) ^ (type(event) is Not)
        for i, event in enumerate(events)
    }
    roots = lower(circuit, [formula], literals.__contains__, literals.__getitem__, budget)
    return simplify(Question(circuit, roots, []), budget)


def _is_coherent(circuit: Circuit, root: int, negated: Container[int]) -> bool:
    """Whether the root uses just the variables in `negated` under negation."""
    inputs = circuit.inputs
    literals = (a for a in literals_under(circuit, root) if a >> 1 in inputs)
    return all(a & 1 == (inputs[a >> 1][0] in negated) for a in literals)


def module_diagrams(tree: Question, events: int, budget: Budget) -> Iterator[list[ModuleDiagram]]:
    """Ends with each module after those that it uses, and the whole tree last.

    Before that it yields an empty list whenever it seems that they may never fit.
    """
    question, modules = find_modules(tree, events, budget)
    circuit = question.circuit
    negated: set[int] = set()  # Modules whose diagram is that of their negation.
    diagrams = []
    with closing(Worker(budget)) as worker:
        for variable, literal in [*(m[:2] for m in modules), (None, question.queries[0])]:
            race = _race(circuit, literal, negated, worker)
            found = next(race.small(), None)
            for capacity in () if found else capacities(most_nodes(budget), budget):
                if found := next(race.round(capacity), None):
                    break
                stalled = capacity > FIRST_CAPACITY and race.progress < HOPELESS
                if stalled or capacity >= LARGE_ATTEMPT:
                    yield []
            if not found:
                yield []
                raise Stopped("memory")
            order, table = found
            root = table.roots[0]
            if variable is not None and _holds_of_nothing(table, root):
                negated.add(variable)
                root, literal = root ^ 1, literal ^ 1
            diagrams.append(_plain(table, root, order, _is_coherent(circuit, literal, negated)))
    yield diagrams


def _race(circuit: Circuit, literal: int, negated: set[int], worker: Worker) -> Race:
    inputs = {g: circuit.inputs[g][0] for g in circuit.cone([literal]) if g in circuit.inputs}

    def encode(order: Order) -> tuple[Cubes, int]:
        levels = {variable: level for level, variable in enumerate(order)}
        return {g: [(levels[v], v not in negated)] for g, v in inputs.items()}, len(order)

    return Race(circuit, [literal], Orders(circuit, [literal], worker.budget), encode, worker)


def _holds_of_nothing(table: BddTable, edge: int) -> bool:
    while edge > 1:
        edge = int(table.low[edge >> 1]) ^ edge & 1
    return bool(edge)


def literals_under(circuit: Circuit, root: int) -> set[int]:
    """Each gate with the signs that it has once negations are pushed down to the inputs."""
    seen, stack = {root}, [root]
    while stack:
        literal = stack.pop()
        fresh = {arg ^ literal & 1 for arg in circuit.args[literal >> 1]} - seen
        seen |= fresh
        stack += fresh
    return seen


def _plain(table: BddTable, root: int, order: Order, monotone: bool) -> ModuleDiagram:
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
