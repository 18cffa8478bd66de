"""Bounds for a part that no exact method fits, from smaller circuits that one does.

With only some variables kept and the rest unknown, three-valued logic tells where a literal
surely holds. That event is again a circuit, and its probability is a lower bound. A bound from
above comes from the negation, for which other variables are worth keeping. That treats a rare
failure as certain, and cannot see that x or not x holds, so beam searches share the work.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterator
from decimal import Decimal
from functools import cached_property, partial

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import capacities
from hplp_solver.discrete.beam import Beam
from hplp_solver.discrete.circuit import AND, FALSE, INPUT, TRUE, Circuit
from hplp_solver.discrete.orders import Orders
from hplp_solver.discrete.plan import Decomposition, Odds, Subquestion
from hplp_solver.discrete.rankings import Proofs
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.numerics.mass import ANY, NIL, UNIT, Mass

FIRST_KEPT = 12
GROWTHS = (1.3, 1.09)  # Of the number of variables kept: the second once the first has failed.
WIDEST_MERGE = 64
BEAM_ORDERS = ("fullest", "shallow", "closing", "deep")
FIRST_WIDTH, WIDENING = 128, 4
NODES_PER_STATE, GATE_STATES_PER_NODE = 32, 40  # What a beam takes of a cap on nodes.
MOST_BEAM_STEPS = 30_000_000  # Gates times variables.
IDLE_PENALTY = 5  # The work of a step that tightens nothing counts this many times.

# Literals, each with the odds of an event that implies it; None if no further step fits.
Findings = list[tuple[int, Odds]] | None


class Ladder:
    """Relaxations that keep ever more of the variables, in one order."""

    def __init__(self, part: Subquestion, literal: int, rank: Callable[[int], list[int]]) -> None:
        self.part, self.literal, self._rank = part, literal, rank
        self._kept = 0  # The most that fitted.
        self._growth, self._failed_at = GROWTHS[0], 0

    @cached_property
    def _ranking(self) -> list[int]:
        return self._rank(self.literal)

    def step(self, capacity: int) -> Findings:
        part, budget = self.part, self.part.worker.budget
        if self._kept > len(self._ranking) or capacity <= self._failed_at:
            return None
        count = max(FIRST_KEPT, math.ceil(self._kept * self._growth))
        sure = surely(part.question.circuit, self.literal, set(self._ranking[:count]), budget)
        plan = Decomposition(sure, part.weights, part.worker)
        for cap in capacities(capacity, budget):
            deque(plan.compile(cap), maxlen=0)
        if plan.open_parts():
            self._failed_at = capacity * (self._growth == GROWTHS[1])
            self._growth = GROWTHS[1]
            return []
        plan.evaluate()
        self._kept = count
        return [(self.literal, plan.odds()[0])]


class Beams:
    """A narrow search in each of a few orders, and then ever wider ones in the best."""

    def __init__(self, part: Subquestion, literal: int) -> None:
        self.part, self.literal = part, literal

    @cached_property
    def _gaps(self) -> dict[Beam, tuple[Decimal, int]]:
        """What each order's last search left open, and the width of its next."""
        circuit, budget = self.part.question.circuit, self.part.worker.budget
        gates = circuit.cone([self.literal])
        steps = len(gates) * sum(gate in circuit.inputs for gate in gates)
        if not 0 < steps <= MOST_BEAM_STEPS or any(gate in circuit.cycle for gate in gates):
            return {}
        ranked = Orders(circuit, [self.literal], budget).ranked(0)
        orders = [ranked[name] for name in BEAM_ORDERS if name in ranked] or list(ranked.values())
        return {Beam(circuit, self.literal, o, budget): (-UNIT, FIRST_WIDTH) for o in orders}

    def step(self, capacity: int) -> Findings:
        if not self._gaps:
            return None
        beam = min(self._gaps, key=self._gaps.__getitem__)
        width, gates = self._gaps[beam][1], len(beam.complete)
        if width > min(capacity // NODES_PER_STATE, GATE_STATES_PER_NODE * capacity // gates):
            return None
        false, true = beam.count(self.part.weights, width)
        self._gaps[beam] = true.hi - true.lo, width * WIDENING
        return [(self.literal, Odds(false, true)), (self.literal ^ 1, Odds(true, false))]


class Relaxation:
    def __init__(self, part: Subquestion) -> None:
        self.part = part
        circuit, queries, evidence = part.question
        given = circuit.gate(AND, evidence)
        # For each literal, the odds that it bounds: a query, a side, and whether from above.
        self._uses: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for index, query in enumerate(queries):
            for side in (1, 0):
                joint = circuit.gate(AND, (query ^ side ^ 1, given))
                for sign in (0, 1):
                    self._uses[joint ^ sign].append((index, side, sign))
        proofs = Proofs(circuit, list(self._uses), part.weights, part.worker.budget)
        ranks = proofs.best, proofs.ends, proofs.busiest
        self._series: list[Ladder | Beams] = [
            *(Ladder(part, literal, rank) for rank in ranks for literal in self._uses),
            *(Beams(part, literal) for literal in self._uses if not literal & 1),
        ]
        self._spent = [0] * len(self._series)

    def improve(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        """Yields after each step, taken by the series that has had least work, while any fits.

        `wanted` tells whether the query with this index needs more work.
        """
        part, budget = self.part, self.part.worker.budget
        queue = sorted((spent, number) for number, spent in enumerate(self._spent))
        while queue:
            number = heapq.heappop(queue)[1]
            series, start, before = self._series[number], budget.work, list(part.odds)
            if not any(wanted(index) for index, _, _ in self._uses[series.literal]):
                continue
            if (found := series.step(capacity)) is None:
                continue
            for literal, (false, true) in found:
                for index, side, sign in self._uses[literal]:
                    mass = Mass(NIL, false.hi) if sign else Mass(true.lo, UNIT)
                    part.tighten(index, Odds(ANY, mass) if side else Odds(mass, ANY))
            penalty = IDLE_PENALTY if part.odds == before else 1
            self._spent[number] += penalty * (budget.work - start)
            heapq.heappush(queue, (self._spent[number], number))
            yield


def surely(old: Circuit, root: int, kept: Container[int], budget: Budget) -> CircuitQuery:
    """The event that `root` holds whatever the values of the variables that are not kept."""
    new = Circuit()
    sure = {FALSE: FALSE, TRUE: TRUE}
    wires: set[int] = set()  # Gates with one argument left.

    def read(sign: int, literal: int) -> int:
        """Where the literal surely holds or, with the sign, possibly holds."""
        return sure[literal ^ sign] ^ sign

    def connect(kind: int, gate: int, sign: int) -> int:
        """Merges through the wires that are left where variables were dropped.

        Otherwise a dropped region stays as a mesh of gates that is as wide as before.
        """
        args: list[int] = []
        for a in old.args[gate]:
            image = sure[a ^ sign]
            below = new.args[image >> 1]
            plain = not image & 1 and image >> 1 not in new.cycle and len(below) <= WIDEST_MERGE
            merge = a ^ sign in wires and plain and new.kinds[image >> 1] == kind
            args += below if merge else (image,)
        result = new.gate(kind, args)
        if sum(sure[a ^ sign] != kind for a in old.args[gate]) == 1:
            wires.add(2 * gate + sign)
        return result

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
                sure[2 * stage + sign] = connect(old.kinds[stage] ^ sign, stage, sign)
    return CircuitQuery(new, [sure[root]], [])
