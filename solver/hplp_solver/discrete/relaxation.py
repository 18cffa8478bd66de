"""Bounds for a part that no exact method fits, from smaller circuits that one does.

With only some variables kept and the rest unknown, three-valued logic tells where a literal
surely holds. That event is again a circuit, and its probability is a lower bound. A bound from
above comes from the negation, for which other variables are worth keeping.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import capacities
from hplp_solver.discrete.circuit import AND, FALSE, INPUT, TRUE, Circuit
from hplp_solver.discrete.masses import ONE, UNKNOWN, ZERO, Mass
from hplp_solver.discrete.model import Weights
from hplp_solver.discrete.plan import Odds, Part, Plan
from hplp_solver.discrete.simplify import Question

FIRST_KEPT = 12
GROWTH = 1.25
SWEEPS = 8  # Through a cycle, for estimates.


class Relaxation:
    def __init__(self, part: Part, methods: Collection[str]) -> None:
        self.part, self.methods = part, methods
        self._rankings: dict[int, list[int]] = {}
        self._kept: dict[int, int] = defaultdict(int)  # For each literal, the most that fitted.

    def climb(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        """Keeps ever more variables while that fits, and yields after each gain.

        `wanted` tells whether the query with this index needs more work.
        """
        circuit, queries, evidence = self.part.question
        given = circuit.gate(AND, evidence)
        targets: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for index, query in enumerate(queries):
            for side in (1, 0):
                joint = circuit.gate(AND, (query ^ side ^ 1, given))
                for sign in (0, 1):
                    targets[joint ^ sign].append((index, side, sign))
        while targets:
            for literal, uses in list(targets.items()):
                sure = any(wanted(use[0]) for use in uses) and self._step(literal, capacity)
                if not sure:
                    del targets[literal]
                    continue
                for index, side, sign in uses:
                    mass = Mass(ZERO, sure.false.upper) if sign else Mass(sure.true.lower, ONE)
                    self.part.tighten(index, Odds(UNKNOWN, mass) if side else Odds(mass, UNKNOWN))
                yield

    def _step(self, literal: int, capacity: int) -> Odds | None:
        circuit, weights, budget = self.part.question.circuit, self.part.weights, self.part.budget
        if literal not in self._rankings:
            self._rankings[literal] = rank_variables(circuit, literal, weights, budget)
        ranking = self._rankings[literal]
        count = max(FIRST_KEPT, math.ceil(self._kept[literal] * GROWTH))
        if self._kept[literal] >= max(len(ranking), 1):
            return None
        plan = Plan(
            surely(circuit, literal, set(ranking[:count]), budget), weights, budget, self.methods
        )
        for cap in capacities(capacity, budget):
            plan.compile(cap)
            if not plan.open_parts():
                plan.evaluate()
                self._kept[literal] = count
                return plan.odds()[0]
        return None


def surely(old: Circuit, root: int, kept: Container[int], budget: Budget) -> Question:
    """The event that `root` holds whatever the values of the variables that are not kept."""
    new = Circuit()
    sure = {FALSE: FALSE, TRUE: TRUE}

    def read(sign: int, literal: int) -> int:
        """Where the literal surely holds or, with the sign, possibly holds."""
        return sure[literal ^ sign] ^ sign

    for stage in old.stages(old.cone([root])):
        budget.check()
        for sign in (0, 1):
            if isinstance(stage, list):
                copies = new.copy_cycle(old, stage, partial(read, sign))
                sure.update((2 * g + sign, c ^ sign) for g, c in zip(stage, copies, strict=True))
            elif old.kinds[stage] == INPUT:
                known = old.inputs[stage][0] in kept
                sure[2 * stage + sign] = new.input(*old.inputs[stage]) ^ sign if known else FALSE
            else:
                args = [sure[a ^ sign] for a in old.args[stage]]
                sure[2 * stage + sign] = new.gate(old.kinds[stage] ^ sign, args)
    return Question(new, [sure[root]], [])


def rank_variables(circuit: Circuit, root: int, weights: Weights, budget: Budget) -> list[int]:
    """The variables that a proof of `root` is most likely to use come first.

    A proof needs all the arguments of a conjunction, and one of a disjunction's, picked by its
    chance. The chances are guesses that ignore dependence; no bound uses them.
    """
    stages = circuit.stages(circuit.cone([root]))
    chance = _guess_chances(circuit, stages, weights, budget)
    need: dict[int, float] = defaultdict(float, {root: 1.0})
    scores: dict[int, float] = defaultdict(float)
    for stage in reversed(stages):
        for gate in stage[::-1] * SWEEPS if isinstance(stage, list) else (stage,):
            budget.check()
            for sign in (0, 1):
                flow = min(need.pop(2 * gate + sign, 0.0), 1.0)
                args = [a ^ sign for a in circuit.args[gate]]
                if gate in circuit.inputs:
                    scores[circuit.inputs[gate][0]] += flow
                elif circuit.kinds[gate] ^ sign == AND:
                    for a in args:
                        need[a] += flow
                elif flow and (whole := sum([chance[a] for a in args])):
                    for a in args:
                        need[a] += flow * chance[a] / whole
    return sorted(scores, key=lambda variable: -scores[variable])


def _guess_chances(
    circuit: Circuit, stages: list[int | list[int]], weights: Weights, budget: Budget
) -> dict[int, float]:
    chance: dict[int, float] = defaultdict(float)
    for stage in stages:
        if isinstance(stage, list):
            chance.update((2 * gate + 1, 1.0) for gate in stage)
        for gate in stage * SWEEPS if isinstance(stage, list) else (stage,):
            budget.check()
            if gate in circuit.inputs:
                variable, value = circuit.inputs[gate]
                holds = sum(map(float, weights[variable][value])) / 2
                chance[2 * gate], chance[2 * gate + 1] = holds, 1 - holds
                continue
            dual = circuit.kinds[gate] != AND
            fails, holds = 0.0, 1.0
            for a in circuit.args[gate]:
                fails, holds = fails + holds * chance[a ^ dual ^ 1], holds * chance[a ^ dual]
            chance[2 * gate + dual], chance[2 * gate + 1 - dual] = holds, fails
    return chance
