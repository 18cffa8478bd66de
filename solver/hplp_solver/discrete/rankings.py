"""Guesses which variables matter most to a literal. No bound depends on a guess being right."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, Circuit
from hplp_solver.discrete.compiler import settle
from hplp_solver.discrete.model import Weights

STEP = 1e-3  # Each gate costs a little, so that a proof's parts are cheaper than the proof.
HOPELESS = 1e9
VISITS, TRICKLE = 10, 1e-5  # Limits on following a flow round and round.


class Proofs:
    """A proof needs all the arguments of a conjunction, and one of a disjunction's.

    Its cost is minus the logarithm of its probability, as if it used nothing twice.
    """

    def __init__(
        self, circuit: Circuit, roots: Sequence[int], weights: Weights, budget: Budget
    ) -> None:
        self._circuit, self._budget = circuit, budget
        self._costs: dict[int, float] = {}  # Of each literal's best proof.
        for stage in circuit.stages(circuit.cone(roots)):
            if isinstance(stage, list):
                for gate in stage:
                    self._costs[2 * gate], self._costs[2 * gate + 1] = HOPELESS, 0.0
                settle({gate: circuit.args[gate] for gate in stage}, self._update)
            elif stage in circuit.inputs:
                variable, value = circuit.inputs[stage]
                holds = sum(map(float, weights[variable][value])) / 2
                for sign, chance in enumerate((holds, 1 - holds)):
                    self._costs[2 * stage + sign] = STEP - math.log(max(chance, 1e-300))
            else:
                self._update(stage)

    def _parts(self, literal: int) -> tuple[bool, list[int]]:
        """Whether the literal is a conjunction, and of what."""
        gate, sign = divmod(literal, 2)
        return self._circuit.kinds[gate] ^ sign == AND, [a ^ sign for a in self._circuit.args[gate]]

    def _update(self, gate: int) -> bool:
        self._budget.check()
        costs = self._costs
        true, false = costs.get(2 * gate, 0), costs.get(2 * gate + 1, 0)
        for literal in 2 * gate, 2 * gate + 1:
            conjunction, parts = self._parts(literal)
            below = [costs[part] for part in parts]
            cost = sum(below) if conjunction else min(below, default=HOPELESS)
            costs[literal] = min(cost + STEP, HOPELESS)
        # Refutations in a cycle may get dearer for ever, so small rises are not passed on.
        return costs[2 * gate] < true or costs[2 * gate + 1] > 1.1 * false + 0.1

    def best(self, root: int) -> list[int]:
        """The variables of the best proof, then those of the next best, and so on."""
        inputs, costs = self._circuit.inputs, self._costs
        ranking: dict[int, None] = {}
        seen = set()
        heap = [(0.0, 0, root)]  # By how much worse the best proof through the literal is.
        while heap:
            self._budget.check()
            regret, _, literal = heapq.heappop(heap)
            if literal not in seen:
                seen.add(literal)
                if literal >> 1 in inputs:
                    ranking[inputs[literal >> 1][0]] = None
                conjunction, parts = self._parts(literal)
                least = min([costs[part] for part in parts], default=STEP)
                failure = -math.log(-math.expm1(-least))  # Others count where the best fails.
                for part in parts:
                    first = conjunction or costs[part] == least
                    extra = 0 if first else failure + costs[part] - least
                    heapq.heappush(heap, (regret + extra, len(seen), part))
        return list(ranking)

    def ends(self, root: int) -> list[int]:
        """By turns those of the best proofs, and those nearest the base cases of a refutation.

        A proof that there is no path is most likely a cut around one of its two ends.
        """
        inputs = self._circuit.inputs
        seen, stack = {root ^ 1}, [root ^ 1]
        while stack:
            parts = set(self._parts(stack.pop())[1]) - seen
            seen |= parts
            stack += parts
        self._budget.check()
        rising = sorted(seen, key=self._costs.__getitem__)
        gates = (a >> 1 for literal in rising for a in self._circuit.args[literal >> 1])
        far = dict.fromkeys(inputs[gate][0] for gate in gates if gate in inputs)
        turns = chain.from_iterable(zip_longest(self.best(root), far))
        return [variable for variable in dict.fromkeys(turns) if variable is not None]

    def busiest(self, root: int) -> list[int]:
        """The variables by the share of good proofs that use them."""
        inputs, costs = self._circuit.inputs, self._costs
        flows: dict[int, float] = defaultdict(float, {root: 1.0})
        scores = dict.fromkeys(self.best(root), 0.0)
        pending = [(-costs[root], root)]
        for _ in range(VISITS * len(costs)):  # Dearest first, so that flows merge before they move.
            if not pending:
                break
            self._budget.check()
            _, literal = heapq.heappop(pending)
            flow = min(flows.pop(literal), 1.0)
            if literal >> 1 in inputs:
                scores[inputs[literal >> 1][0]] += flow
            conjunction, parts = self._parts(literal)
            shares = [math.exp(min(costs[literal] - costs[part], 1)) for part in parts]
            whole = sum(shares) or 1
            for part, share in zip(parts, shares, strict=True):
                passed = flow if conjunction else flow * share / whole
                if passed > TRICKLE:
                    if part not in flows:
                        heapq.heappush(pending, (-costs[part], part))
                    flows[part] += passed
        return sorted(scores, key=scores.__getitem__, reverse=True)
