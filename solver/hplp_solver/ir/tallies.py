"""Counts of events: as a sum of indicators, and as logic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Cases, Node, Number, Sum

FEW_EVENTS = 8  # A count of so few is simplest as logic.
MOST_VOTES = 20_000  # In all, for weighted events.

Votes = Sequence[tuple[int, Node]]  # Each event with how often it counts.


def count_of(graph: Graph, events: Iterable[Node]) -> Node:
    one, zero = graph.const(1), graph.const(0)
    return graph.add(*(graph.cases([(event, one)], zero) for event in events))


def at_least(graph: Graph, needed: int, votes: Votes, budget: Budget) -> Node:
    """A monotone formula with a gate for each event and each number of votes still needed."""
    total = sum(weight for weight, _ in votes)
    if not 0 < needed <= total:
        return graph.const(needed <= 0)
    lacking = [{needed}]  # Before each event.
    for (weight, _), used in zip(votes[:-1], accumulate(w for w, _ in votes), strict=False):
        budget.check(len(lacking[-1]))
        after = (k - own for k in lacking[-1] for own in (0, weight))
        lacking.append({k for k in after if 0 < k <= total - used})
    later: dict[int, Node] = {}
    for (weight, event), wanted in zip(reversed(votes), reversed(lacking), strict=True):
        budget.check(len(wanted))
        gates = {}
        for k in sorted(wanted, reverse=True):
            rest = graph.true if k <= weight else later.get(k - weight, graph.false)
            gates[k] = graph.disjoin([graph.conjoin([event, rest]), later.get(k, graph.false)])
        later = gates
    return later[needed]


class Tally(NamedTuple):
    """offset + unit * the votes of the events that hold, with a positive unit."""

    votes: Votes
    unit: Number
    offset: Number

    @staticmethod
    def of(graph: Graph, node: Node) -> Tally | None:
        """If the node is a sum whose every term is one of two numbers, with few votes in all."""
        if type(node) is not Sum:
            return None
        tally = Tally.of_terms(graph, zip(node.weights, node.args, strict=True), node.offset)
        return tally if tally and tally.total <= max(MOST_VOTES, len(node.args)) else None

    @staticmethod
    def of_terms(
        graph: Graph, terms: Iterable[tuple[Number, Node]], offset: Number
    ) -> Tally | None:
        steps: list[tuple[Number, Node]] = []
        for weight, term in terms:
            if type(term) is not Cases or len(term.args) != 3:
                return None
            event, yes, no = term.args[0], number_of(term.args[1]), number_of(term.args[2])
            if yes is None or no is None:
                return None
            step = weight * (yes - no)
            steps.append((max(step, -step), event if step > 0 else graph.negate(event)))
            offset += min(weight * yes, weight * no)
        bottom = math.lcm(*(step.denominator for step, _ in steps))
        unit = Fraction(math.gcd(*(int(step * bottom) for step, _ in steps)) or 1, bottom)
        return Tally([(int(step / unit), event) for step, event in steps], unit, offset)

    @property
    def total(self) -> int:
        return sum(weight for weight, _ in self.votes)

    def needed(self, limit: Number, strict: bool) -> int:
        """The fewest votes with which it is above `limit`, or not below it."""
        votes = Fraction(limit - self.offset) / self.unit
        return math.floor(votes) + 1 if strict else math.ceil(votes)

    def gates(self, needed: int) -> int:
        """About the size of `at_least`."""
        return len(self.votes) * min(needed, self.total + 1 - needed)
