"""Recognises propositional ground models, and turns them into circuits with weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import FALSE, TRUE, Circuit, lower
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Const,
    Enclosed,
    Equal,
    Fixpoint,
    Hole,
    Loop,
    Node,
    Not,
    Number,
    Or,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.numerics.mass import ANY, Mass, total

Weights = list[Sequence[Mass]]  # For each variable, the mass of each value. False is 0, true 1.

CONNECTIVES = frozenset({And, Or, Not, Loop, Fixpoint, Hole})
SLACK = Fraction(1, 10**9)  # Weights whose total is this near to 1 are scaled to it.


def is_propositional(roots: Iterable[Node]) -> bool:
    """Whether these are formulas over flips and categoricals with valid, constant parameters."""
    variables = set()
    for node in postorder(roots, lambda node: type(node) in CONNECTIVES):
        if type(node) in CONNECTIVES or (type(node) is Const and node.boolean):
            continue
        choice = type(node) is Equal and type(node.args[1]) is Const
        variable = node.args[0] if choice else node
        if type(variable) is not Var or variable.family.kind != ("index" if choice else "boolean"):
            return False
        variables.add(variable)
    return all(map(_is_valid, {(v.boolean, v.args) for v in variables}))


def _is_valid(law: tuple[bool, tuple[Node, ...]]) -> bool:
    boolean, parameters = law
    ranges = [
        ends for ends in map(constant_range, parameters) if ends and ends[0] <= 1 and ends[1] >= 0
    ]
    if len(ranges) < len(parameters):
        return False
    least, most = map(sum, zip(*ranges, strict=True))
    return boolean or (least <= 1 + SLACK and most >= 1 - SLACK)


def constant_range(node: Node) -> tuple[Number, Number] | None:
    """Bounds on a constant expression."""
    if type(node) is Const:
        return (node.value, node.value) if is_number(node.value) else None
    if type(node) is Enclosed:
        return node.lower, node.upper
    if any(type(part) not in (Const, Enclosed, Sum, Apply) for part in postorder([node])):
        return None
    from hplp_solver.ir.ranges import enclose

    interval = enclose(node)
    low, high = float(interval.lo), float(interval.hi)
    return (Fraction(low), Fraction(high)) if math.isfinite(low + high) else None


def masses_of(variable: Node) -> list[Mass]:
    ranges = [constant_range(parameter) or (0, 1) for parameter in variable.args]
    if variable.boolean:
        ranges.insert(0, (1 - ranges[0][1], 1 - ranges[0][0]))
    else:
        least, most = (sum(max(end, 0) for end in ends) for ends in zip(*ranges, strict=True))
        if least and not least <= 1 <= most:
            ranges = [(Fraction(low, most), Fraction(high, least)) for low, high in ranges]
    return [Mass(Mass.exact(low).lo, Mass.exact(high).hi).meet(ANY) for low, high in ranges]


def weighted_circuit(roots: Sequence[Node], budget: Budget) -> tuple[Circuit, list[int], Weights]:
    circuit = Circuit()
    weights: Weights = []
    numbers: dict[Node, int] = {}
    laws: dict[tuple[bool, tuple[Node, ...]], list[Mass]] = {}

    def atom(node: Node) -> int:
        variable, value = node, 1
        if type(node) is Equal:
            variable, index = node.args
            if not (type(index) is Const and type(index.value) is int):
                return FALSE
            value = index.value
        if variable not in numbers:
            numbers[variable] = len(weights)
            law = variable.boolean, variable.args
            weights.append(laws.get(law) or laws.setdefault(law, masses_of(variable)))
        masses = weights[numbers[variable]]
        if not (0 <= value < len(masses) and masses[value].hi):
            return FALSE
        if len(masses) == 2:  # One atom and its negation say all that there is to say.
            return circuit.input(numbers[variable], 1) ^ value ^ 1 if masses[1 - value].hi else TRUE
        return circuit.input(numbers[variable], value)

    literals = lower(circuit, roots, lambda node: type(node) in (Var, Equal), atom, budget)
    return circuit, literals, weights


def outcomes(masses: Sequence[Mass], values: Sequence[int]) -> list[Mass]:
    """The masses of `values`, then that of all the others together."""
    if len(masses) == 2 and len(values) == 1:
        return [masses[values[0]], masses[1 - values[0]]]
    named = set(values)
    rest = total(mass for value, mass in enumerate(masses) if value not in named)
    return [*(masses[value] for value in values), rest]
