"""Decision diagrams over opaque conditions, for planners that weigh the conditions themselves."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Cubes, Race, capacities
from hplp_solver.discrete.circuit import Circuit, lower
from hplp_solver.discrete.orders import Order, Orders
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.ir.nodes import Node

LEAST_ROOM = 1 << 15  # In nodes.
WORKING_ROOM = 16  # Intermediate results may be this many times the size allowed for the last.


class Diagram(NamedTuple):
    """A reduced, ordered BDD. Index 0 is false, 1 is true and i + 2 is nodes[i]."""

    root: int
    nodes: list[tuple[Node, int, int]]  # Atom, index if true, index if false; children first.


def diagram(
    formula: Node, blocks: Sequence[Sequence[Node]], budget: Budget, max_nodes: int
) -> Diagram | None:
    """The BDD of a formula over the atoms in `blocks`, or None if no order that we try fits.

    The atoms of a block are adjacent, in the order given, with the first nearest the root.
    """
    places = {atom: (i, j) for i, block in enumerate(blocks) for j, atom in enumerate(block)}
    circuit = Circuit()
    roots = lower(
        circuit, [formula], places.__contains__, lambda atom: circuit.input(*places[atom]), budget
    )

    def atoms(order: Order) -> list[Node]:
        return [atom for block in order for atom in blocks[block]]

    def encode(order: Order) -> tuple[Cubes, int]:
        levels = {places[atom]: level for level, atom in enumerate(atoms(order))}
        cubes = {g: [(levels[at], True)] for g, at in circuit.inputs.items() if at in levels}
        return cubes, len(atoms(order))

    with closing(Worker(budget)) as worker:
        race = Race(circuit, roots, Orders(circuit, roots, budget), encode, worker)
        rounds = map(race.round, capacities(LEAST_ROOM + WORKING_ROOM * max_nodes, budget))
        for order, table in chain(race.small(), chain.from_iterable(rounds)):
            if len(table.levels) <= max_nodes + 1:
                result = _without_complements(table, atoms(order))
                if len(result.nodes) <= max_nodes:
                    return result
    return None


def _without_complements(table: BddTable, atoms: list[Node]) -> Diagram:
    levels, high, low = table.levels.tolist(), table.high.tolist(), table.low.tolist()
    edges = range(2, 2 * len(levels))
    live = set(table.roots)
    for edge in reversed(edges):
        if edge in live:
            live.update((high[edge >> 1] ^ edge & 1, low[edge >> 1] ^ edge & 1))
    index = {0: 0, 1: 1}
    nodes: list[tuple[Node, int, int]] = []
    for edge in edges:
        if edge in live:
            row, sign = divmod(edge, 2)
            index[edge] = len(index)
            nodes.append((atoms[levels[row]], index[high[row] ^ sign], index[low[row] ^ sign]))
    return Diagram(index[table.roots[0]], nodes)
