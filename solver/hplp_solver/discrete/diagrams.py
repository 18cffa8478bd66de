"""Decision diagrams with no complemented edges, for callers that weigh the variables themselves."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Race
from hplp_solver.discrete.circuit import Circuit, lower
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.ir.nodes import Node

LEAST_ROOM = 1 << 15  # In nodes.
WORKING_ROOM = 16  # Intermediate results may be this many times the size allowed for the last.


@dataclass(frozen=True, eq=False)
class Diagram:
    """A reduced, ordered BDD. Node 0 is false, 1 is true, and the rest rise by level."""

    variables: Sequence[Any]  # Of each level, from the top.
    levels: np.ndarray
    high: np.ndarray
    low: np.ndarray
    root: int

    @cached_property
    def layers(self) -> dict[int, slice]:
        """The nodes of each level that has any, deepest first."""
        ends = [*(np.flatnonzero(np.diff(self.levels)) + 1).tolist(), len(self.levels)]
        return {int(self.levels[start]): slice(start, end) for start, end in pairwise(ends)}

    @cached_property
    def nodes(self) -> list[tuple[Any, int, int]]:
        """From node 2 on: its variable, and the node if that is true and if it is false."""
        levels, high, low = (part[2:].tolist() for part in (self.levels, self.high, self.low))
        return list(zip(map(self.variables.__getitem__, levels), high, low, strict=True))


def without_complements(table: BddTable, root: int, variables: Sequence[Any]) -> Diagram:
    signs = np.array([0, 1])
    high, low = ((side[:, None] ^ signs).ravel() for side in (table.high, table.low))
    every = Diagram(variables, np.repeat(table.levels, 2), high, low, root)
    live = np.zeros(len(high), bool)
    live[[0, 1, root]] = True
    for layer in reversed(every.layers.values()):
        live[high[layer][live[layer]]] = live[low[layer][live[layer]]] = True
    new = np.cumsum(live) - 1
    return Diagram(variables, every.levels[live], new[high[live]], new[low[live]], int(new[root]))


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
    with closing(Worker(budget)) as worker:
        race = Race(circuit, roots, lambda i: len(blocks[i]), lambda _, j: [(j, True)], worker)
        for order, table in race.results(LEAST_ROOM + WORKING_ROOM * max_nodes):
            if len(table.levels) <= max_nodes + 1:
                atoms = [atom for block in order for atom in blocks[block]]
                result = without_complements(table, table.roots[0], atoms)
                if len(result.levels) <= max_nodes + 2:
                    return result
    return None
