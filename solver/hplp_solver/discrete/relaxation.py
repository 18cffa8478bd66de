"""Bounds for a part that no exact method fits, from smaller circuits that one does.

With only some variables kept and the rest unknown, three-valued logic tells where a literal
surely holds. That event is again a circuit, and its probability is a lower bound. A bound from
above comes from the negation, for which other variables are worth keeping.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import capacities
from hplp_solver.discrete.circuit import AND, FALSE, INPUT, TRUE, Circuit
from hplp_solver.discrete.masses import ONE, UNKNOWN, ZERO, Mass
from hplp_solver.discrete.plan import Odds, Part, Plan
from hplp_solver.discrete.rankings import Proofs
from hplp_solver.discrete.simplify import Question

FIRST_KEPT = 12
GROWTH = 1.3
WIDEST_MERGE = 64


@dataclass
class Ladder:
    """Relaxations of a literal that keep ever more of its variables, in one order."""

    literal: int
    ranking: list[int]
    kept: int = 0  # The most that fitted,
    lower: Decimal = ZERO  # and the bound that they gave.


class Relaxation:
    def __init__(self, part: Part) -> None:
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
        self._proofs = Proofs(circuit, list(self._uses), part.weights, part.means.budget)
        self._ladders: dict[int, list[Ladder]] = {}

    def climb(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        """Keeps ever more variables while that fits, and yields after each step.

        `wanted` tells whether the query with this index needs more work.
        """
        climbing = deque(self._first_ladders(literal) for literal in self._uses)
        while climbing:
            ladders = climbing.popleft()
            for ladder in ladders:
                if any(wanted(index) for index, _, _ in self._uses[ladder.literal]) and self._step(
                    ladder, capacity
                ):
                    climbing.append(iter([ladder]))
                    yield

    def _first_ladders(self, literal: int) -> Iterator[Ladder]:
        """All at first; later the one that has done best, unless none has shown anything."""
        if literal not in self._ladders:
            rankings = self._proofs.best, self._proofs.ends, self._proofs.busiest
            self._ladders[literal] = [Ladder(literal, rank(literal)) for rank in rankings]
        best = max(ladder.lower for ladder in self._ladders[literal])
        yield from [ladder for ladder in self._ladders[literal] if ladder.lower == best]

    def _step(self, ladder: Ladder, capacity: int) -> bool:
        part, budget = self.part, self.part.means.budget
        if ladder.kept > len(ladder.ranking):
            return False
        count = max(FIRST_KEPT, math.ceil(ladder.kept * GROWTH))
        sure = surely(part.question.circuit, ladder.literal, set(ladder.ranking[:count]), budget)
        plan = Plan(sure, part.weights, part.means)
        for cap in capacities(capacity, budget):
            deque(plan.compile(cap), maxlen=0)
        if plan.open_parts():
            return False
        plan.evaluate()
        [(false, true)] = plan.odds()
        ladder.kept, ladder.lower = count, true.lower
        for index, side, sign in self._uses[ladder.literal]:
            mass = Mass(ZERO, false.upper) if sign else Mass(true.lower, ONE)
            part.tighten(index, Odds(UNKNOWN, mass) if side else Odds(mass, UNKNOWN))
        return True


def surely(old: Circuit, root: int, kept: Container[int], budget: Budget) -> Question:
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
    return Question(new, [sure[root]], [])
