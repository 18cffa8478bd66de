"""Bounds for a part that no exact method fits, from smaller circuits that one does.

With only some variables kept and the rest unknown, three-valued logic tells where a literal
surely holds. That event is again a circuit, and its probability is a lower bound. A bound from
above comes from the negation, for which other variables are worth keeping. That treats a rare
failure as certain, and cannot see that x or not x holds, so a beam search shares the work.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, partial

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import capacities
from hplp_solver.discrete.beam import Beam
from hplp_solver.discrete.circuit import AND, FALSE, INPUT, TRUE, Circuit
from hplp_solver.discrete.masses import ONE, UNKNOWN, ZERO, Mass
from hplp_solver.discrete.orders import Orders
from hplp_solver.discrete.plan import Odds, Part, Plan
from hplp_solver.discrete.rankings import Proofs
from hplp_solver.discrete.simplify import Question

FIRST_KEPT = 12
GROWTH = 1.3
WIDEST_MERGE = 64
BEAM_ORDERS = ("fullest", "shallow", "closing", "deep")
FIRST_WIDTH, WIDENING = 128, 4
NODES_PER_STATE, GATE_STATES_PER_NODE = 32, 40  # What a beam takes of a cap on nodes.
MOST_BEAM_STEPS = 30_000_000  # Gates times variables.


@dataclass
class Ladder:
    """Relaxations of a literal that keep ever more of its variables, in one order."""

    literal: int
    ranking: list[int]
    kept: int = 0  # The most that fitted,
    lower: Decimal = ZERO  # and the bound that they gave.


@dataclass
class Sweep:
    """Beam searches of ever more width, in one order."""

    beam: Beam
    width: int = FIRST_WIDTH  # Of the next one.
    gap: Decimal = ZERO  # What the last one left open.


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
        self._sweeps = cache(self._new_sweeps)
        self._spent: Counter[str] = Counter()

    def improve(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        """Yields after each step, of whichever method has had less work, while any fits.

        `wanted` tells whether the query with this index needs more work.
        """
        budget, methods, _ = self.part.means
        steps = {"relaxation": self._climb(capacity, wanted), "beam": self._widen(capacity, wanted)}
        while names := [name for name in steps if name in methods]:
            name, before = min(names, key=self._spent.__getitem__), budget.work
            finished = next(steps[name], True)
            self._spent[name] += budget.work - before
            if finished:
                del steps[name]
            else:
                yield

    def _widen(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        queue = deque(literal for literal in self._uses if not literal & 1)
        while queue:
            literal = queue.popleft()
            if not any(wanted(index) for index, _, _ in self._uses[literal]):
                continue
            if sweeps := self._sweeps(literal):
                sweep = min(sweeps, key=lambda sweep: (sweep.gap, -sweep.width))
                states = GATE_STATES_PER_NODE * capacity // len(sweep.beam.complete)
                if sweep.width <= min(capacity // NODES_PER_STATE, states):
                    false, true = sweep.beam.count(self.part.weights, sweep.width)
                    sweep.width, sweep.gap = sweep.width * WIDENING, true.upper - true.lower
                    self._tighten(literal, false, true)
                    self._tighten(literal ^ 1, true, false)
                    queue.append(literal)
                    yield

    def _new_sweeps(self, literal: int) -> list[Sweep]:
        circuit, budget = self.part.question.circuit, self.part.means.budget
        gates = circuit.cone([literal])
        steps = len(gates) * sum(gate in circuit.inputs for gate in gates)
        if not 0 < steps <= MOST_BEAM_STEPS or any(gate in circuit.cycle for gate in gates):
            return []
        ranked = Orders(circuit, [literal], budget).ranked(0)
        orders = [ranked[name] for name in BEAM_ORDERS if name in ranked] or ranked.values()
        return [Sweep(Beam(circuit, literal, order, budget)) for order in orders]

    def _climb(self, capacity: int, wanted: Callable[[int], bool]) -> Iterator[None]:
        """Keeps ever more variables while that fits."""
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
        self._tighten(ladder.literal, false, true)
        return True

    def _tighten(self, literal: int, false: Mass, true: Mass) -> None:
        """Given the masses of an event that implies the literal."""
        for index, side, sign in self._uses[literal]:
            mass = Mass(ZERO, false.upper) if sign else Mass(true.lower, ONE)
            self.part.tighten(index, Odds(UNKNOWN, mass) if side else Odds(mass, UNKNOWN))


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
