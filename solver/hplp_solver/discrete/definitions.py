"""Reads the gates of an acyclic circuit back as rules: each head is a disjunction of terms."""

from __future__ import annotations

from collections import Counter

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, INPUT, Circuit

LONGEST_TERM = 12
LONGEST_BODY = 6


def define(
    circuit: Circuit, gates: list[int], roots: list[int], budget: Budget
) -> dict[int, list[list[int]]]:
    """The terms of each head's literal, users first. An AND is mostly a negated disjunction."""
    kinds, args = circuit.kinds, circuit.args
    uses = Counter(a for gate in gates for a in args[gate])
    uses.update(roots)
    bodies = _shared_bodies(circuit, gates, uses, budget)

    def term(literal: int) -> list[int]:
        gate, sign = divmod(literal, 2)
        conjuncts = [literal]
        private = uses[literal] + uses[literal ^ 1] == 1
        if private and kinds[gate] ^ sign == AND and len(args[gate]) <= LONGEST_TERM:
            conjuncts = [a ^ sign for a in args[gate]]
        return spelled_out(conjuncts)

    def spelled_out(conjuncts: list[int] | tuple[int, ...]) -> list[int]:
        full = [b for a in conjuncts for b in bodies.get(a, (a,))]
        return full if len(full) <= LONGEST_TERM else list(conjuncts)

    def is_rule(conjuncts: tuple[int, ...]) -> bool:
        """Whether a conjunction is the only rule for its head, and not a gate of a fault tree."""
        if len(conjuncts) == 2 and bodies.keys() & conjuncts:
            return True
        return len(conjuncts) <= LONGEST_TERM and not alternatives.isdisjoint(conjuncts)

    atoms = [a for a in uses if a >> 1 in circuit.inputs]
    options = Counter(circuit.inputs[a >> 1][0] for a in atoms)
    alternatives = {a for a in atoms if uses[a] == 1 and options[circuit.inputs[a >> 1][0]] > 1}
    definitions = {}
    needed = {root >> 1 for root in roots}
    for gate in reversed(gates):
        budget.check()
        if kinds[gate] == INPUT or gate not in needed:
            continue
        if kinds[gate] == AND and is_rule(args[gate]):
            terms = definitions[2 * gate] = [spelled_out(args[gate])]
        else:
            terms = definitions[2 * gate + kinds[gate]] = [
                term(a ^ kinds[gate]) for a in args[gate]
            ]
        needed.update([a >> 1 for conjuncts in terms for a in conjuncts])
    return definitions


def _shared_bodies(
    circuit: Circuit, gates: list[int], uses: Counter[int], budget: Budget
) -> dict[int, list[int]]:
    """The conjuncts of each short conjunction that stands beside a choice of its own.

    As variables, the rows of a table would hide that the heads which they choose are exclusive.
    """
    kinds, args = circuit.kinds, circuit.args

    def is_choice(literal: int) -> bool:
        return kinds[literal >> 1] == INPUT and uses[literal] == 1

    rules = {2 * g for g in gates if kinds[g] == AND and any(map(is_choice, args[g]))}
    candidates: set[int] = set()
    for gate in reversed(gates):
        budget.check()
        if kinds[gate] == AND:
            holds_bodies = 2 * gate in candidates or (2 * gate in rules and len(args[gate]) == 2)
        else:  # A row of probability 1 has no choice.
            holds_bodies = not rules.isdisjoint(args[gate])
        if holds_bodies:
            candidates.update(args[gate])
    bodies: dict[int, list[int]] = {}
    for gate in gates:
        if kinds[gate] == AND and 2 * gate in candidates and 2 * gate not in rules:
            conjuncts = [b for a in args[gate] for b in bodies.get(a, (a,))]
            if len(conjuncts) <= LONGEST_BODY:
                bodies[2 * gate] = conjuncts
    return bodies
