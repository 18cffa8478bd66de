"""The probability of a BDD whose atoms fall into independent groups of exchangeable ones.

What a group's later atoms will do depends on how many of each class held so far, not on which.
So a pass down the BDD carries those counts, as a survival signature does. Where there are too many
states to carry, it settles the least important from bounds that hold whatever the counts.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.diagrams import Diagram
from hplp_solver.ir.nodes import Node
from hplp_solver.numerics.interval import Interval, quiet
from hplp_solver.numerics.rounding import widened

UNDERFLOW = 1e-300  # Covers all that a pass can lose or gain below the least normal double.
LEVEL_WORK, STATES_PER_WORK = 150, 40


class Place(NamedTuple):
    group: int
    kind: int  # Its class within the group.


class Turn(NamedTuple):
    """One atom's turn. A group's state is the flat index of its counts in its table."""

    group: int
    stride: int  # What the state gains if the atom holds.
    # By outcome, by end and by state: the ratio of the table's ends after and before. Along a
    # path they telescope, so a table's width counts once.
    factors: np.ndarray
    chance: Interval  # That it holds, whatever came before.
    last: bool


class Result(NamedTuple):
    mass: Interval
    settled: float  # The part of its width that more states would remove.


def _without_one(table: Interval, kind: int) -> tuple[Interval, Interval]:
    """The entries in which the last atom of a class fails, and those in which it holds."""
    before = (slice(None),) * kind
    return table[(*before, slice(None, -1))], table[(*before, slice(1, None))]


@quiet
def _draws(
    atoms: Sequence[Node], places: Mapping[Node, Place], tables: Sequence[Interval]
) -> dict[Node, Turn]:
    """Each table, less the atoms that the BDD ignores, is summed back to its first atom."""
    left, used = list(tables), set(atoms)
    for atom, (group, kind) in places.items():
        if atom not in used:
            false, true = _without_one(left[group], kind)
            left[group] = (false + true).clip(0.0, 1.0)
    draws, closed = {}, set()
    for atom in reversed(atoms):
        group, kind = places[atom]
        false, true = _without_one(left[group], kind)
        before = left[group] = (false + true).clip(0.0, 1.0)
        if before.lo.size == 1:
            before = before.map(np.ones_like)
        shape = tables[group].lo.shape
        factors = np.zeros((2, 2, *shape))
        factors[tuple(map(slice, (2, 2, *before.lo.shape)))] = np.nan_to_num(
            [[x.lo / before.lo, x.hi / before.hi] for x in (false, true)], posinf=0.0
        )
        chance = (true / before)[before.hi > 0].clip(0.0, 1.0)
        draws[atom] = Turn(
            group,
            math.prod(shape[kind + 1 :]),
            factors.reshape(2, 2, -1),
            Interval(chance.lo.min(), chance.hi.max()),
            group not in closed,
        )
        closed.add(group)
    return draws


class Pass:
    def __init__(self, diagram: Diagram, places: Mapping[Node, Place], budget: Budget) -> None:
        self.root, self.places, self.budget = diagram.root, places, budget
        self.children = np.array([(0, 0), (1, 1), *((no, yes) for _, yes, no in diagram.nodes)])
        self.levels: dict[Node, slice] = {}  # From the bottom up.
        start = 2
        for atom, nodes in groupby(diagram.nodes, key=lambda node: node[0]):
            self.levels[atom] = slice(start, start := start + len(list(nodes)))

    def _prospects(self, draws: Mapping[Node, Turn]) -> np.ndarray:
        """By end and by node: bounds on the chance of going on to true."""
        ends = np.zeros((2, len(self.children)))
        ends[:, 1] = 1
        for atom, rows in self.levels.items():
            self.budget.check(LEVEL_WORK)
            no, yes = (ends[:, children] for children in self.children[rows].T)
            chance = draws[atom].chance
            a, b = (p * yes + (1 - p) * no for p in (chance.lo, chance.hi))
            ends[:, rows] = np.minimum(a[0], b[0]), np.maximum(a[1], b[1])
        return ends

    def run(self, tables: Sequence[Interval], width: int) -> Generator[None, None, Result]:
        """Carries at most `width` states. A table's entry is the chance of one given outcome of
        all its group's atoms, and is indexed by how many of each class then hold."""
        if self.root < 2:
            return Result(Interval.point(float(self.root)), 0.0)
        atoms = list(reversed(self.levels))
        draws = _draws(atoms, self.places, tables)
        prospects = self._prospects(draws)
        nodes, masses = np.array([self.root]), np.ones((2, 1))
        counts, columns = np.zeros((1, 0), np.int16), []
        total, settled, roundings = np.zeros(2), 0.0, 0
        for atom in atoms:
            draw, rows = draws[atom], self.levels[atom]
            if draw.group not in columns:
                columns.append(draw.group)
                counts = np.pad(counts, ((0, 0), (0, 1)))
            column = columns.index(draw.group)
            self.budget.check(LEVEL_WORK + len(nodes) * (8 + len(columns)) // STATES_PER_WORK)
            onward = np.where(nodes >= rows.start, self.children[nodes].T, nodes)
            masses = np.concatenate(draw.factors[:, :, counts[:, column]] * masses, axis=1)
            counts = np.concatenate([counts, counts])
            counts[len(nodes) :, column] += draw.stride
            if draw.last:
                counts = np.delete(counts, column, axis=1)
                del columns[column]
            nodes, counts, masses = _merged(onward.ravel(), counts, masses)
            values = masses * prospects[:, nodes]
            stakes = masses[1] * (prospects[1, nodes] - prospects[0, nodes])
            kept = stakes > 0
            if np.count_nonzero(kept) > width:
                kept = stakes > np.partition(stakes, -width - 1)[-width - 1]
            total += values[:, ~kept].sum(axis=1)
            settled += float(stakes[~kept].sum())
            roundings += onward.size + 8  # Of the sums, which may each take every state.
            nodes, counts, masses = nodes[kept], counts[kept], masses[:, kept]
            if not len(nodes):
                break
            yield
        mass = widened(Interval(*total), 2 * roundings + 4 * len(atoms))
        return Result((mass + Interval(-UNDERFLOW, UNDERFLOW)).clip(0.0, 1.0), settled)


def _merged(
    nodes: np.ndarray, counts: np.ndarray, masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Adds up equal states. A hash brings them together, and a collision only parts some."""
    salts = np.random.default_rng(0).integers(1 << 62, size=counts.shape[1])
    order = np.argsort(counts @ salts + nodes)
    nodes, counts = nodes[order], counts[order]
    differs = (nodes[1:] != nodes[:-1]) | (counts[1:] != counts[:-1]).any(axis=1)
    starts = np.flatnonzero(np.concatenate([[True], differs]))
    return nodes[starts], counts[starts], np.add.reduceat(masses[:, order], starts, axis=1)
