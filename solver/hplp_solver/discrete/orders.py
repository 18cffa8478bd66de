"""Candidate orders of a circuit's variables for its BDD, from the top level down.

No one heuristic is near the best on every circuit: walks suit fault trees, and centring and
closing suit graphs and trees that share events at random.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import itemgetter
from random import Random

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import Circuit

LARGEST_SUPPORT_MATRIX = 1 << 24  # Gates times variables, for the heuristics that are quadratic.
CHAIN = 30  # Gates deep.
CENTRING_ROUNDS = 60
NEARLY_CLOSED = 12  # Variables that a gate lacks.
BITS_PER_OPEN_GATE = 0.5
STANDARD, MOST_ORDERS = 13, 400  # Past the standard ones come restarts from random ties.
NODES_PER_GATE = 20  # Finding an order takes about as long as making this many.

Order = tuple[int, ...]


class Orders:
    def __init__(self, circuit: Circuit, roots: Sequence[int], budget: Budget) -> None:
        self._circuit, self._roots, self._budget = circuit, roots, budget
        self._gates = circuit.cone(roots)
        self._depth: dict[int, int] = {}
        for gate in self._gates:
            budget.check()
            below = [self._depth.get(a >> 1, 0) for a in circuit.args[gate]]
            self._depth[gate] = 1 + max(below, default=0)
        self._shallow = _depth_first(circuit, roots, lambda a: self._depth[a >> 1])
        self._source = self._candidates()
        self._drawn = 0
        self._best: dict[str, tuple[float, Order]] = {}

    @cached_property
    def deep(self) -> Order:
        return _depth_first(self._circuit, self._roots, lambda a: -self._depth[a >> 1])

    @property
    def first(self) -> Order:
        """A quick choice. With its last links on top, a chain's BDD grows a link at a time."""
        return self.deep[::-1] if max(self._depth.values(), default=0) > CHAIN else self._shallow

    def ranked(self, effort: int) -> dict[str, Order]:
        """Each heuristic's best order, cheapest first. `effort` counts the BDD nodes at stake."""
        wanted = max(STANDARD, min(effort // (NODES_PER_GATE * len(self._gates)), MOST_ORDERS))
        for name, order in islice(self._source, max(wanted - self._drawn, 0)):
            self._drawn += 1
            entry = self._cost(tuple(order)), tuple(order)
            self._best[name] = min(entry, self._best.get(name, entry))
        names = {order: name for name, (_, order) in sorted(self._best.items(), key=itemgetter(1))}
        return {name: order for order, name in names.items()}

    def _candidates(self) -> Iterator[tuple[str, Sequence[int]]]:
        def both_ways(name: str, order: Sequence[int]) -> list[tuple[str, Sequence[int]]]:
            return [(name, order), (f"{name}, reversed", order[::-1])]

        circuit, gates, budget = self._circuit, self._gates, self._budget
        yield "shallow", self._shallow
        start = list(self.deep)
        if len(start) < 2:
            return
        yield from both_ways("deep", start)
        yield from both_ways("written", _depth_first(circuit, self._roots, lambda a: 0))
        yield from both_ways("centred", _centred(circuit, gates, start, budget))
        if len(gates) * len(start) > LARGEST_SUPPORT_MATRIX:
            return
        supports = _supports(circuit, gates, start)
        uses = Counter(a >> 1 for gate in gates for a in circuit.args[gate])
        for name, key in (
            ("fewest", lambda gate, new, whole: (gate in circuit.inputs, new, -uses[gate])),
            ("fullest", lambda gate, new, whole: (new / whole, new, -uses[gate])),
        ):
            yield (
                name,
                [start[i] for i in _greedy_walk(circuit, self._roots, supports, key, budget)],
            )
        matrix = np.array(list(supports.values()))
        columns = list(range(len(start)))
        rng = Random(0)
        while True:
            closing = [start[columns[i]] for i in _closing(matrix[:, columns], budget)]
            yield from both_ways("closing", closing)
            yield from both_ways("centred", _centred(circuit, gates, closing, budget))
            rng.shuffle(columns)

    def _cost(self, order: Order) -> float:
        """Guesses the BDD's log size from the gates that know only some arguments at each level."""
        self._budget.check()
        inputs, args = self._circuit.inputs, self._circuit.args
        level = {variable: i for i, variable in enumerate(order)}
        finish: dict[int, int] = {}
        change = [0] * (len(order) + 1)
        for gate in self._gates:
            if gate in inputs:
                finish[gate] = level[inputs[gate][0]]
            elif known := [finish[a >> 1] for a in args[gate] if a >> 1 in finish]:
                finish[gate] = max(known)
                change[min(known)] += 1
                change[finish[gate]] -= 1
        return float(np.logaddexp2.reduce(np.cumsum(change) * BITS_PER_OPEN_GATE))


def _depth_first(circuit: Circuit, roots: Sequence[int], key: Callable[[int], int]) -> Order:
    """Variables as a walk meets them that takes each gate's arguments in the order of `key`."""
    order: dict[int, None] = {}
    seen = set()
    stack = sorted(roots, key=key)[::-1]
    while stack:
        gate = stack.pop() >> 1
        if gate not in seen:
            seen.add(gate)
            if gate in circuit.inputs:
                order[circuit.inputs[gate][0]] = None
            stack += sorted(circuit.args[gate], key=key)[::-1]
    return tuple(order)


def _centred(circuit: Circuit, gates: list[int], start: list[int], budget: Budget) -> list[int]:
    """Moves each gate again and again to the centre of its neighbours: the FORCE heuristic."""
    rank = {variable: i for i, variable in enumerate(start)}
    places: dict[int, float] = {}
    for gate in gates:
        below = [places[a >> 1] for a in circuit.args[gate] if a >> 1 in places] or [0]
        own = circuit.inputs.get(gate)
        places[gate] = rank[own[0]] if own else sum(below) / len(below)
    pins = [(gate, a >> 1) for gate in gates for a in circuit.args[gate]]
    pins += [(gate, gate) for gate in gates if gate not in circuit.inputs]
    atoms: dict[int, int] = {}  # Those of one variable share a level, so they pull on each other.
    for gate in gates:
        if gate in circuit.inputs:
            first = atoms.setdefault(circuit.inputs[gate][0], gate)
            pins += [(gate, gate), (gate, first)] if first != gate else []
    nets, members = np.searchsorted(gates, pins).T
    count = len(gates)
    net_sizes, degrees = (np.bincount(ends, None, count).clip(1) for ends in (nets, members))
    position = np.array(list(places.values()), float)
    for _ in range(CENTRING_ROUNDS):
        budget.check()
        centres = np.bincount(nets, position[members], count) / net_sizes
        order = np.argsort(np.bincount(members, centres[nets], count) / degrees, kind="stable")
        position[order] = np.arange(count)
    inputs = filter(None, (circuit.inputs.get(gates[i]) for i in order.tolist()))
    return list(dict.fromkeys(variable for variable, _ in inputs))


def _supports(circuit: Circuit, gates: list[int], variables: list[int]) -> dict[int, np.ndarray]:
    """For each gate, which of `variables` it depends on, other than by going round a cycle."""
    column = {variable: i for i, variable in enumerate(variables)}
    supports = dict(zip(gates, np.zeros((len(gates), len(variables)), bool), strict=True))
    for gate, support in supports.items():
        if gate in circuit.inputs:
            support[column[circuit.inputs[gate][0]]] = True
        for a in circuit.args[gate]:
            support |= supports[a >> 1]
    return supports


def _greedy_walk(
    circuit: Circuit,
    roots: Sequence[int],
    supports: dict[int, np.ndarray],
    key: Callable[[int, int, int], tuple[float, ...]],
    budget: Budget,
) -> list[int]:
    """A walk that takes the argument with the least key(gate, new variables, all variables)."""
    masks = {
        g: int.from_bytes(np.packbits(s, None, "little"), "little") for g, s in supports.items()
    }
    missing = -1
    order = []
    stack = [[root >> 1 for root in roots]]
    seen = set()

    def cost(gate: int) -> tuple[float, ...]:
        return key(gate, (masks[gate] & missing).bit_count(), masks[gate].bit_count())

    while stack:
        budget.check()
        stack[-1] = [gate for gate in stack[-1] if gate not in seen and masks[gate] & missing]
        if not stack[-1]:
            stack.pop()
            continue
        seen.add(gate := min(stack[-1], key=cost))
        stack.append([a >> 1 for a in circuit.args[gate]])
        if gate in circuit.inputs:
            order.append(masks[gate].bit_length() - 1)
            missing ^= masks[gate]
    # What is only reached round a cycle is in no support of the gates above it.
    return list(dict.fromkeys([*order, *range(len(next(iter(supports.values()))))]))


def _closing(supports: np.ndarray, budget: Budget) -> list[int]:
    """Always takes the variable that does most to finish the gates that have been begun."""
    sizes = supports.sum(axis=1)
    lacking = sizes.copy()
    free = np.ones(supports.shape[1], bool)
    order = []
    for _ in range(len(free)):
        budget.check()
        near = np.flatnonzero((lacking > 0) & (lacking < sizes) & (lacking <= NEARLY_CLOSED))
        scores = (supports[near] / lacking[near, None] ** 2).sum(axis=0)
        order.append(int(np.argmax(np.where(free, scores, -1))))
        free[order[-1]] = False
        lacking -= supports[:, order[-1]]
    return order
