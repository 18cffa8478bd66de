"""The likeliest minimal cut sets of a coherent tree that is too large for a BDD.

Each gate keeps the minimal sets above a cutoff probability. That loses none of the top gate's,
since a set is never likelier than its subsets. The cutoff falls until enough sets are found.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, Circuit
from hplp_solver.risk.families import costs_of
from hplp_solver.risk.trees import literals_under

Sets = dict[frozenset[int], float]  # Each with its cost: minus the log of its probability.

STEP = math.log(4)  # By which the highest cost rises each round, at the least.
ROUNDING = 1e-9  # Sets this far past the highest cost are kept too, as sums depend on their order.
LARGEST_LISTED = 7  # The subsets of a larger set are too many to look up one by one.


class CutoffFamily:
    """For an acyclic circuit in which no input is negated, once negations are pushed down."""

    def __init__(self, circuit: Circuit, root: int, budget: Budget) -> None:
        self._circuit, self._root, self._budget = circuit, root, budget
        self._literals = sorted(literals_under(circuit, root))
        self._passed = math.inf  # The least cost that the latest round has left out.

    def heaviest(self, weights: Sequence[float]) -> float:
        """At least the largest total weight of any set."""
        return sum(weights)

    def likeliest(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]:
        costs, highest, seen = costs_of(chances), 0.0, set()
        while True:
            found = self._up_to(highest + ROUNDING, costs)
            for members in sorted(found.keys() - seen, key=lambda s: (found[s], sorted(s))):
                yield math.exp(-found[members]), sorted(members)
            if self._passed == math.inf:
                return
            seen, highest = set(found), max(highest + STEP, self._passed)

    def _up_to(self, highest: float, costs: Sequence[float]) -> Sets:
        circuit, self._passed = self._circuit, math.inf
        sets: dict[int, Sets] = {}
        for literal in self._literals:
            gate, sign = divmod(literal, 2)
            parts = sorted((sets[arg ^ sign] for arg in circuit.args[gate]), key=len)
            if gate in circuit.inputs:
                event = circuit.inputs[gate][0]
                own = {frozenset([event]): costs[event]}
                if costs[event] > highest:
                    own, self._passed = {}, min(self._passed, costs[event])
            elif circuit.kinds[gate] ^ sign == AND:
                own = {frozenset(): 0.0}
                for part in parts:
                    own = self._minimal(self._unions(own, part, highest, costs))
            else:
                own = self._minimal({s: cost for part in parts for s, cost in part.items()})
            sets[literal] = own
        return sets[self._root]

    def _unions(self, left: Sets, right: Sets, highest: float, costs: Sequence[float]) -> Sets:
        """A dear set can join another only by sharing an event with it."""
        rising = sorted(right, key=right.__getitem__)
        containing = defaultdict(list)
        for members in rising:
            for event in members:
                containing[event].append(members)
        found: Sets = {}
        for members, cost in left.items():
            partners = {other for event in members for other in containing.get(event, ())}
            for other in rising:
                partners.add(other)
                if cost + right[other] > highest:
                    self._passed = min(self._passed, cost + right[other])
                    break
            self._budget.check(len(partners))
            for other in partners:
                total = cost + sum(costs[event] for event in other - members)
                if total <= highest:
                    found[members | other] = total
                else:
                    self._passed = min(self._passed, total)
        return found

    def _minimal(self, sets: Sets) -> Sets:
        kept: Sets = {}
        sizes: set[int] = set()
        for members in sorted(sets, key=len):
            if len(members) > LARGEST_LISTED:
                self._budget.check(len(kept) // 16)
                covered = any(other < members for other in kept)
            else:
                self._budget.check(len(members))
                subsets = (part for size in sizes for part in combinations(members, size))
                covered = any(frozenset(part) in kept for part in subsets)
            if not covered:
                kept[members] = sets[members]
                sizes.add(len(members))
        return kept
