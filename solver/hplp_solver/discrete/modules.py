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
from hplp_solver.discrete.circuit import INPUT, Circuit
from hplp_solver.discrete.simplify import Copy, Question


class Module(NamedTuple):
    variable: int
    literal: int
    read_once: bool  # Whether it is a gate over inputs of distinct variables.


class Units:
    """The circuit as a DAG in which a cycle, or all the atoms of a variable, are one node."""

    def __init__(self, circuit: Circuit, roots: Sequence[int]) -> None:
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
            below = [unit[a >> 1] for a in circuit.args[gate]]
            if gate in circuit.cycle:
                self.below.setdefault(own, []).extend(u for u in below if u != own)
            else:
                self.below[own] = below


def find_modules(
    question: Question, variables: int, budget: Budget
) -> tuple[Question, list[Module]]:
    """The question over new variables, numbered from `variables`, and their modules in order."""
    old = question.circuit
    units = Units(old, question.roots)
    entered, left, spans = _visits(units, [units.unit[root >> 1] for root in question.roots])
    copy = Copy(old)
    new = copy.new
    modules: list[Module] = []

    def as_input(literal: int, read_once: bool) -> int:
        if new.kinds[literal >> 1] == INPUT or literal < 2:
            return literal
        modules.append(Module(variables + len(modules), literal, read_once))
        return new.input(modules[-1].variable, 1)

    for stage in old.stages(units.gates):
        budget.check()
        if isinstance(stage, list) or old.kinds[stage] == INPUT:
            copy.carry(stage)
            continue
        kind, args = old.kinds[stage], old.args[stage]
        groups: list[list[int]] = []  # Arguments whose spans overlap, with the span of them all.
        for (first, last), a in sorted([(spans[units.unit[a >> 1]], a) for a in args]):
            if groups and first <= groups[-1][1]:
                groups[-1][1] = max(groups[-1][1], last)
                groups[-1].append(a)
            else:
                groups.append([first, last, a])
        private = [g[2:] for g in groups if entered[stage] < g[0] and g[1] < left[stage]]
        if not private:
            copy.carry(stage)
            continue
        inputs = [as_input(new.gate(kind, map(copy.read, sorted(g))), False) for g in private]
        module = as_input(new.gate(kind, inputs), True)
        gone = {a for group in private for a in group}
        copy.image[stage] = new.gate(kind, [module if a in gone else copy.read(a) for a in args])
    return question.mapped(new, copy.read), modules


def _visits(
    units: Units, roots: list[int]
) -> tuple[dict[int, int], dict[int, int], dict[int, tuple[int, int]]]:
    """When each unit is entered and left, and the first and last visit to anything under it."""
    entered: dict[int, int] = {}
    left: dict[int, int] = {}
    latest: dict[int, int] = {}
    stack, time = list(roots), 0
    while stack:
        unit = stack.pop()
        time += 1
        if unit < 0:
            left[~unit] = latest[~unit] = time
        elif unit in entered:
            latest[unit] = time
        else:
            entered[unit] = time
            stack.append(~unit)
            stack += units.below[unit]
    spans: dict[int, tuple[int, int]] = {}
    for unit, below in units.below.items():
        first, last = entered[unit], latest[unit]
        for child in below:
            child_first, child_last = spans[child]
            if child_first < first:
                first = child_first
            if child_last > last:
                last = child_last
        spans[unit] = first, last
    return entered, left, spans


def components(question: Question) -> list[Question]:
    """Questions that share no variable, and together have all the queries and evidence."""
    if len(question.roots) == 1:
        return [question]
    units = Units(question.circuit, question.roots)
    neighbours: dict[int, list[int]] = defaultdict(list)
    for unit, below in units.below.items():
        neighbours[unit] += below
        for child in below:
            neighbours[child].append(unit)
    parts: list[Question] = []
    home: dict[int, Question] = {}
    for root in question.roots:
        if (start := units.unit[root >> 1]) not in home:
            parts.append(part := Question(question.circuit, [], []))
            home[start], stack = part, [start]
            while stack:
                for unit in neighbours[stack.pop()]:
                    if unit not in home:
                        home[unit] = part
                        stack.append(unit)
    for query in dict.fromkeys(question.queries):
        home[units.unit[query >> 1]].queries.append(query)
    for condition in question.evidence:
        home[units.unit[condition >> 1]].evidence.append(condition)
    return parts
