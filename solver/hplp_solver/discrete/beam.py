"""Bounds from both sides, by building a decision diagram from the top and keeping its likely part.

Variables are decided in order. A state is what is left of the formula: the set of gates that are
undecided and still matter. Equal states merge, and past a width the lightest are dropped. The
mass that was dropped is all that the bounds differ by, so negation costs nothing.

Each gate holds an integer with one bit for each state, set where the gate is in the state.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import Circuit
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.orders import Order
from hplp_solver.numerics.mass import Mass
from hplp_solver.numerics.products import after_roundings

LEAST_WEIGHT, LEAST_MASS = 1e-100, 1e-200  # Rounding outward to these rules out underflow.
BITS_PER_WORK = 400
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)

Bits = dict[int, int]  # By gate.


class Beam:
    """For an acyclic circuit, and a root that is no constant."""

    def __init__(self, circuit: Circuit, root: int, order: Order, budget: Budget) -> None:
        self.circuit, self.root, self.order, self.budget = circuit, root, order, budget
        level = {variable: i for i, variable in enumerate(order)}
        self.users: dict[int, list[int]] = defaultdict(list)
        self.starting: list[list[int]] = [[] for _ in order]  # The gates that a level first meets.
        self.complete: dict[int, int] = {}  # The level by which all of a gate's arguments are met.
        first: dict[int, int] = {}
        for gate in circuit.cone([root]):
            budget.check(3)
            below = [first[a >> 1] for a in circuit.args[gate]] or [level[circuit.inputs[gate][0]]]
            first[gate], self.complete[gate] = min(below), max(below)
            self.starting[first[gate]].append(gate)
            for a in circuit.args[gate]:
                self.users[a >> 1].append(gate)

    def count(self, weights: Weights, width: int) -> tuple[Mass, Mass]:
        """The masses with which the root is false and true."""
        top = self.root >> 1
        alive: Bits = {}
        masses = np.ones((2, 1))  # For each state, a lower and an upper bound.
        decided, dropped, roundings = np.zeros((2, 2)), 0.0, 0
        for level, variable in enumerate(self.order):
            if not (count := masses.shape[1]):
                break
            for gate in reversed(self.starting[level]):
                alive[gate] = (1 << count) - 1 if gate == top else self._wanted(gate, alive)
            atoms = [gate for gate in self.starting[level] if gate in self.circuit.inputs]
            self.budget.check(len(alive))
            if not any(alive[atom] for atom in atoms):
                continue
            chances = outcomes(weights[variable], [self.circuit.inputs[g][1] for g in atoms])
            masses, values = self._branch(alive, masses, atoms, chances)
            self._propagate(alive, values, level)
            for side, states in enumerate(values.get(top, ())):
                decided[side] += masses[:, _unpacked([states], masses.shape[1])[0] > 0].sum(axis=1)
            roundings += masses.shape[1] + 4
            alive, masses, lost = self._merge(alive, masses, width)
            dropped += lost
        false, true = (
            after_roundings(low, high, 2 * roundings)
            for low, high in (decided + np.array([0, dropped])).tolist()
        )
        return (true, false) if self.root & 1 else (false, true)

    def _wanted(self, gate: int, alive: Bits) -> int:
        states = 0
        for user in self.users[gate]:
            states |= alive.get(user, 0)
        return states

    @staticmethod
    def _branch(
        alive: Bits, masses: np.ndarray, atoms: list[int], chances: Sequence[Mass]
    ) -> tuple[np.ndarray, dict[int, tuple[int, int]]]:
        """Copies the states where the variable matters once for each atom, which holds there.

        Returns the new masses, and the states where each atom is false and where it is true.
        """
        count, split = masses.shape[1], 0
        for atom in atoms:
            split |= alive[atom]
        copies = {
            bits: sum([(bits & split) << count * i for i in range(1, len(chances))], bits)
            for bits in set(alive.values())
        }
        alive.update([(gate, copies[bits]) for gate, bits in alive.items()])
        values = {}
        for i, atom in enumerate(atoms, 1):
            here = alive[atom] & split << count * i
            values[atom] = alive.pop(atom) ^ here, here
        *named, others = (
            np.array([[float(low) * (low > LEAST_WEIGHT)], [max(float(high), LEAST_WEIGHT)]])
            * bool(high)
            for low, high in chances
        )
        stay = masses * np.where(_unpacked([split], count), others, 1.0)
        return np.hstack([stay, *(masses * chance for chance in named)]), values

    def _propagate(self, alive: Bits, values: dict[int, tuple[int, int]], level: int) -> None:
        """Decides gates from the bottom up, and then clears those that nothing waits for."""
        kinds, args = self.circuit.kinds, self.circuit.args
        waiting = {user for gate in values for user in self.users[gate]}
        rising = sorted(waiting)
        while rising:
            gate = heapq.heappop(rising)
            if not (states := alive.get(gate)):
                continue
            forced = undecided = 0
            for a in args[gate]:
                if a >> 1 in values:
                    forced |= values[a >> 1][kinds[gate] ^ 1 ^ a & 1]
                undecided |= alive.get(a >> 1, 0)
            forced &= states
            spent = (states ^ forced) & ~undecided if self.complete[gate] <= level else 0
            if forced or spent:
                alive[gate] = states ^ forced ^ spent
                values[gate] = (forced, spent) if kinds[gate] else (spent, forced)
                for user in set(self.users[gate]) - waiting:
                    waiting.add(user)
                    heapq.heappush(rising, user)
        stale = {a >> 1 for gate in values for a in args[gate]}
        for gate in sorted(alive, reverse=True):
            if gate in stale and (left := alive[gate] & self._wanted(gate, alive)) != alive[gate]:
                alive[gate] = left
                stale.update([a >> 1 for a in args[gate]])
        self.budget.check(3 * len(waiting) + len(stale))

    def _merge(self, alive: Bits, masses: np.ndarray, width: int) -> tuple[Bits, np.ndarray, float]:
        """The states that go on, their masses, and the mass of those that were dropped."""
        count = masses.shape[1]
        rows = list(dict.fromkeys([alive.get(self.root >> 1, 0), *filter(None, alive.values())]))
        self.budget.check(100 + count // 10 + len(rows) * count // BITS_PER_WORK)
        matrix = _unpacked(rows, count)
        states = np.flatnonzero(matrix[0] & (masses[1] > 0))
        if not len(states):
            return {}, masses[:, states], 0.0
        keys = _columns(matrix)[:, states]
        hashes = np.zeros(len(states), np.uint64)
        for word in keys:
            hashes = (hashes ^ hashes >> np.uint64(29) ^ word) * HASH_FACTOR
        order = hashes.argsort()
        keys, states = keys[:, order], states[order]
        starts = np.flatnonzero(np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))
        masses, states = np.add.reduceat(masses[:, states], starts, axis=1), states[starts]
        kept = masses[1] > LEAST_MASS
        if len(states) > width:
            kept[masses[1].argpartition(-width)[:-width]] = False
        lost, masses = masses[1, ~kept].sum(), masses[:, kept].clip(0, 1)
        masses[0, masses[0] < LEAST_MASS] = 0
        packed = np.packbits(matrix.take(states[kept], axis=1), axis=1, bitorder="little")
        new = {old: int.from_bytes(row, "little") for old, row in zip(rows, packed, strict=True)}
        return {gate: new[bits] for gate, bits in alive.items() if bits}, masses, lost


def _unpacked(rows: list[int], count: int) -> np.ndarray:
    size = math.ceil(count / 8)
    packed = np.frombuffer(b"".join([row.to_bytes(size, "little") for row in rows]), np.uint8)
    return np.unpackbits(packed.reshape(len(rows), size), axis=1, count=count, bitorder="little")


def _columns(matrix: np.ndarray) -> np.ndarray:
    """Each column of zeros and ones, packed into 64-bit words."""
    rows, count = matrix.shape
    octets = np.zeros((8 * math.ceil(rows / 64), count), np.uint8)
    for bit in range(8):
        part = matrix[bit::8]
        octets[: len(part)] |= part * np.uint8(1 << bit)
    words = octets.reshape(-1, 8, count).transpose(0, 2, 1)
    return np.ascontiguousarray(words).view(np.uint64)[:, :, 0]
