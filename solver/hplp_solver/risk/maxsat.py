"""The likeliest minimal cut sets of a tree that is too large for a BDD, one at a time, by Z3.

Each event costs minus the log of its probability. The cheapest set that makes the goal true is
then minimal, and so is each next one once the earlier sets and their supersets are barred.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count

import z3

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.circuit import AND, Circuit
from hplp_solver.regions.smt import LONGEST_TIMEOUT
from hplp_solver.risk.families import costs_of
from hplp_solver.risk.trees import literals_under

SCALE = 10**10  # Z3 takes whole costs. They are rounded down, so its products are bounds.
WORK_A_SET = 30_000_000  # In Z3's own units, of which it does some millions a second.


class MaxSatFamily:
    """For an acyclic circuit."""

    def __init__(self, circuit: Circuit, root: int, budget: Budget) -> None:
        self._budget, inputs = budget, circuit.inputs

        def name(literal: int) -> str:
            if literal >> 1 not in inputs:
                return f"g{literal}"
            event = f"e{inputs[literal >> 1][0]}"
            return f"(not {event})" if literal & 1 else event

        literals = sorted(literals_under(circuit, root))
        self._events = sorted({inputs[a >> 1][0] for a in literals if a >> 1 in inputs})
        self._lines = [f"(declare-const e{event} Bool)" for event in self._events]
        for literal in literals:
            gate, sign = divmod(literal, 2)
            if gate not in inputs:
                connective = "and true" if circuit.kinds[gate] ^ sign == AND else "or false"
                parts = " ".join(name(arg ^ sign) for arg in circuit.args[gate])
                self._lines.append(f"(declare-const g{literal} Bool)")
                self._lines.append(f"(assert (=> g{literal} ({connective} {parts})))")
        self._lines.append(f"(assert {name(root)})")
        self._searches: dict[tuple[float, ...], tuple[Iterator, list]] = {}

    def heaviest(self, weights: Sequence[float]) -> float:
        """At least the largest total weight of any set."""
        return sum(weights)

    def likeliest(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]:
        """As `CutSetFamily.likeliest`. Asking again goes on from the sets already found."""
        search, found = self._searches.setdefault(tuple(chances), (self._search(chances), []))
        for place in count():
            if place == len(found):
                found.append(next(search, None))
            if found[place] is None:
                return
            yield found[place]

    def _search(self, chances: Sequence[float]) -> Iterator[tuple[float, list[int]]]:
        budget, context = self._budget, z3.Context()  # A context must stay in one thread.
        costs = [max(int(cost * SCALE), 1) for cost in costs_of(chances)]
        soft = [f"(assert-soft (not e{event}) :weight {costs[event]})" for event in self._events]
        optimiser = z3.Optimize(ctx=context)
        optimiser.from_string("\n".join(self._lines + soft))
        optimiser.set(rlimit=WORK_A_SET, ctrl_c=False)
        flags = {event: z3.Bool(f"e{event}", context) for event in self._events}
        while True:
            budget.check()
            if (seconds := budget.seconds_left()) < LONGEST_TIMEOUT:
                optimiser.set(timeout=max(int(1000 * seconds), 0) + 2)
            if (outcome := optimiser.check()) == z3.unsat:
                return
            if outcome != z3.sat:
                raise Stopped("timeout")
            model = optimiser.model()
            members = [event for event, flag in flags.items() if z3.is_true(model[flag])]
            yield math.exp(-sum(costs[event] - 1 for event in members) / SCALE), members
            optimiser.add(z3.Or([z3.Not(flags[event]) for event in members], context))
