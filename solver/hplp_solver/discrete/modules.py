"""Cuts a question into parts that share no variable.

A module is a gate, or a group of a gate's arguments, whose inputs nothing else uses. It is solved
alone and then acts as one new variable. The test compares the times at which a depth-first walk
visits the gates, as in Dutuit and Rauzy's linear-time algorithm.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import INPUT, TRUE, Circuit
from hplp_solver.discrete.simplify import CircuitQuery, Copy
from hplp_solver.ir.modules import leaders, visits


class Module(NamedTuple):
    variable: int
    literal: int
    read_once: bool  # Whether it is a tree over inputs of distinct variables.


class Units:
    """The circuit as a DAG in which a cycle, or all the atoms of a variable, are one node."""

    def __init__(self, circuit: Circuit, roots: Sequence[int], budget: Budget) -> None:
        self.gates = circuit.cone(roots)
        unit: dict[int, int] = {}
        self.unit = unit
        firsts: dict[int, int] = {}
        for gate in self.gates:
            if gate in circuit.inputs:
                unit[gate] = firsts.setdefault(circuit.inputs[gate][0], gate)
            else:
                unit[gate] = circuit.cycle.get(gate, gate)
        self.below: dict[int, list[int]] = {}  # Its keys are in order.
        for gate, own in unit.items():
            budget.check()
            below = [unit[a >> 1] for a in circuit.args[gate]]
            if gate in circuit.cycle:
                self.below.setdefault(own, []).extend(u for u in below if u != own)
            else:
                self.below[own] = below


def find_modules(
    question: CircuitQuery, variables: int, budget: Budget
) -> tuple[CircuitQuery, list[Module]]:
    """The question over new variables, numbered from `variables`, and their modules in order."""
    old = question.circuit
    units = Units(old, question.roots, budget)
    unit = units.unit
    entered, left, spans = visits(units.below, [unit[root >> 1] for root in question.roots])
    exclusive = {u for u, span in spans.items() if span == (entered[u], left[u])}  # One user.
    pinned = {root >> 1 for root in question.roots}
    pinned.update(a >> 1 for gate in old.cycle for a in old.args[gate])
    copy = Copy(old)
    new = copy.new
    modules: list[Module] = []
    trees: set[int] = set()  # Read-once gates, which wait to join their user's module.

    def as_input(literal: int) -> int:
        if new.kinds[literal >> 1] == INPUT or literal <= TRUE:
            return literal
        modules.append(Module(variables + len(modules), literal, literal >> 1 in trees))
        return new.input(modules[-1].variable, 1)

    def private_groups(gate: int) -> list[list[int]]:
        alone, shared = [], []
        for a in old.args[gate]:
            if unit[a >> 1] in exclusive:
                alone.append([a])
            else:
                shared.append((*spans[unit[a >> 1]], a))
        groups: list[list[int]] = []  # A span, then the arguments that overlap within it.
        for first, last, a in sorted(shared):
            if groups and first <= groups[-1][1]:
                groups[-1][1] = max(groups[-1][1], last)
                groups[-1].append(a)
            else:
                groups.append([first, last, a])
        return alone + [sorted(g[2:]) for g in groups if entered[gate] < g[0] and g[1] < left[gate]]

    for stage in old.stages(units.gates):
        budget.check()
        if isinstance(stage, list) or not (private := private_groups(stage)):
            copy.carry(stage)
            continue
        kind, args = old.kinds[stage], old.args[stage]
        parts = [new.gate(kind, map(copy.read, group)) for group in private]
        tree = new.gate(kind, [part if part >> 1 in trees else as_input(part) for part in parts])
        trees.add(tree >> 1)
        gone = {a for group in private for a in group}
        if len(gone) == len(args) and stage in exclusive and stage not in pinned:
            copy.image[stage] = tree
        else:
            module = as_input(tree)
            copy.image[stage] = new.gate(
                kind, [module if a in gone else copy.read(a) for a in args]
            )
    return question.mapped(new, copy.read), modules


def components(question: CircuitQuery, budget: Budget) -> list[CircuitQuery]:
    """Questions that share no variable, and together have all the queries and evidence."""
    if len(question.roots) == 1:
        return [question]
    units = Units(question.circuit, question.roots, budget)
    leader = leaders(units.below, (units.unit[root >> 1] for root in question.roots))
    parts: dict[int, CircuitQuery] = defaultdict(lambda: CircuitQuery(question.circuit, [], []))
    home = {root: parts[leader[units.unit[root >> 1]]] for root in question.roots}
    for query in dict.fromkeys(question.queries):
        home[query].queries.append(query)
    for condition in question.evidence:
        home[condition].evidence.append(condition)
    return list(parts.values())
