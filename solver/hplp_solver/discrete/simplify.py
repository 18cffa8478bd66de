"""Rewrites that shrink a circuit and expose its independent parts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, FALSE, INPUT, OR, TRUE, Circuit
from hplp_solver.discrete.cycles import unwind


class CircuitQuery(NamedTuple):
    """Literals of a circuit: each of `queries`, given all of `evidence`."""

    circuit: Circuit
    queries: list[int]
    evidence: list[int]

    @property
    def roots(self) -> list[int]:
        return self.evidence + self.queries

    def mapped(self, circuit: Circuit, read: Callable[[int], int]) -> CircuitQuery:
        return CircuitQuery(circuit, list(map(read, self.queries)), list(map(read, self.evidence)))


class Copy:
    """A new circuit in the making, and the literal in it for each old gate."""

    def __init__(self, old: Circuit) -> None:
        self.old, self.new = old, Circuit()
        self.image = {0: FALSE}

    def read(self, literal: int) -> int:
        return self.image[literal >> 1] ^ literal & 1

    def carry(self, stage: int | list[int]) -> None:
        """Copies a gate or a cycle as it is."""
        old = self.old
        if isinstance(stage, list):
            self.image.update(zip(stage, self.new.copy_cycle(old, stage, self.read), strict=True))
        elif old.kinds[stage] == INPUT:
            self.image[stage] = self.new.input(*old.inputs[stage])
        else:
            self.image[stage] = self.new.gate(old.kinds[stage], map(self.read, old.args[stage]))


def simplify(question: CircuitQuery, budget: Budget) -> CircuitQuery:
    if question.circuit.cycle:
        if question.evidence:
            question = _assume_evidence(question, budget)
        question = _unwind_cycles(question, budget)
    if question.evidence:
        question = _assume_evidence(question, budget)
    return _pair_companions(_flatten(question, budget), budget)


def _unwind_cycles(question: CircuitQuery, budget: Budget) -> CircuitQuery:
    old = question.circuit
    gates = old.cone(question.roots)
    outputs = {root >> 1 for root in question.roots}
    for gate in gates:
        own = old.cycle.get(gate)
        outputs.update(a >> 1 for a in old.args[gate] if old.cycle.get(a >> 1) != own)
    copy = Copy(old)
    for stage in old.stages(gates):
        budget.check()
        if isinstance(stage, list) and (
            literals := unwind(old, stage, outputs, copy.new, copy.read, budget)
        ):
            copy.image.update(zip(stage, literals, strict=True))
        else:
            copy.carry(stage)
    return question.mapped(copy.new, copy.read)


def _assume_evidence(question: CircuitQuery, budget: Budget) -> CircuitQuery:
    """Lists the evidence's conjuncts, and puts constants wherever else they are used."""
    old = question.circuit
    known = {TRUE}
    stack = list(question.evidence)
    while stack:
        literal = stack.pop()
        if literal not in known:
            known.add(literal)
            circular = literal >> 1 in old.cycle and not literal & 1  # Truth needs a derivation.
            if old.kinds[literal >> 1] ^ literal & 1 == AND and not circular:
                stack += (a ^ literal & 1 for a in old.args[literal >> 1])
    observed = dict(old.inputs[a >> 1] for a in known if a >> 1 in old.inputs and not a & 1)
    copy = Copy(old)
    evidence: dict[int, None] = {}
    for stage in old.stages(old.cone(question.roots)):
        budget.check()
        if isinstance(stage, list):  # Gates known to be false leave their cycle.
            false = [gate for gate in stage if 2 * gate + 1 in known]
            copy.image.update(dict.fromkeys(false, FALSE))
            copy.carry([gate for gate in stage if 2 * gate + 1 not in known])
            definitions = [copy.new.gate(old.kinds[g], map(copy.read, old.args[g])) for g in false]
            copy.image.update(zip(false, definitions, strict=True))
        else:
            copy.carry(stage)
        for gate in stage if isinstance(stage, list) else (stage,):
            if gate in old.inputs:
                variable, value = old.inputs[gate]
                if observed.get(variable, value) != value:
                    copy.image[gate] = FALSE
            for literal in known.intersection((2 * gate, 2 * gate + 1)):
                evidence[copy.read(literal)] = None
                copy.image[gate] = TRUE ^ literal & 1
    evidence.pop(TRUE, None)
    return CircuitQuery(copy.new, list(map(copy.read, question.queries)), list(evidence))


def _flatten(question: CircuitQuery, budget: Budget) -> CircuitQuery:
    """Merges each gate into its only user, where they are of one kind."""
    old = question.circuit
    gates = old.cone(question.roots)
    uses = Counter(a >> 1 for gate in gates for a in old.args[gate])
    uses.update(root >> 1 for root in question.roots)
    budget.check()
    # A head of an annotated disjunction stays whole, so that elimination finds it with the others.
    atoms = Counter(old.inputs[gate][0] for gate in gates if gate in old.inputs)
    choices = {2 * g for g, (v, _) in old.inputs.items() if atoms[v] > 1 and uses[g] == 1}
    merged = {
        a >> 1
        for gate in gates
        if gate not in old.cycle
        for a in old.args[gate]
        if old.kinds[a >> 1] ^ a & 1 == old.kinds[gate]
        and uses[a >> 1] == 1
        and a >> 1 not in old.cycle
        and (old.kinds[a >> 1] == OR or choices.isdisjoint(old.args[a >> 1]))
    }
    if not merged:
        return question

    def operands(gate: int) -> Iterable[int]:
        stack = list(reversed(old.args[gate]))
        while stack:
            literal = stack.pop()
            if literal >> 1 in merged:
                stack += [a ^ literal & 1 for a in reversed(old.args[literal >> 1])]
            else:
                yield copy.read(literal)

    copy = Copy(old)
    for stage in old.stages(gate for gate in gates if gate not in merged):
        budget.check()
        if isinstance(stage, list) or old.kinds[stage] == INPUT:
            copy.carry(stage)
        else:
            copy.image[stage] = copy.new.gate(old.kinds[stage], operands(stage))
    return question.mapped(copy.new, copy.read)


def _pair_companions(question: CircuitQuery, budget: Budget) -> CircuitQuery:
    """Gives a gate of their own to inputs that several gates use, always together and alike."""
    old = question.circuit
    gates = old.cone(question.roots)
    uses: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for gate in gates:
        budget.check()
        for a in old.args[gate]:
            if a >> 1 in old.inputs:  # An argument of AND counts as its negation under OR.
                uses[a >> 1].append((gate, a & 1 ^ old.kinds[gate]))
    for root in question.roots:
        uses.pop(root >> 1, None)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for gate, places in uses.items():
        users, signs = zip(*places, strict=True)
        if len(users) > 1 and len(set(signs)) == 1:
            groups[users].append(2 * gate + signs[0])
    shared = [group for group in groups.values() if len(group) > 1]
    if not shared:
        return question
    copy = Copy(old)
    for group in shared:
        either = copy.new.gate(OR, [copy.new.input(*old.inputs[a >> 1]) ^ a & 1 for a in group])
        copy.image.update((a >> 1, either ^ a & 1) for a in group)
    for stage in old.stages(gates):
        budget.check()
        if isinstance(stage, list) or stage not in copy.image:
            copy.carry(stage)
    return question.mapped(copy.new, copy.read)
