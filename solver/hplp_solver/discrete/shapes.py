"""Counts tiny modules in plain decimals, with one BDD for all the modules of a shape.

A long chain has a module for each step. Ordering its variables, compiling it and counting it in
arrays would each cost more than the few products that it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce

from hplp_solver.budget import Budget
from hplp_solver.discrete.circuit import AND, INPUT, Circuit
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.small import SmallManager
from hplp_solver.numerics.mass import ALL, NONE, Mass

MOST_INPUTS, MOST_GATES = 8, 32
MOST_STEPS = 1 << 20  # More than any circuit of that size can take.
KEPT_SHAPES = 1024

Shape = tuple[tuple[int, ...], ...]  # Each gate's kind, then its literals. The last is the root.
Rows = list[tuple[int, int, int]]  # A BDD's nodes from the bottom up: level, high and low edge.


def tiny_count(
    circuit: Circuit, literal: int, weights: Weights
) -> Callable[[bool], list[Mass]] | None:
    """What counts a tiny circuit with no cycle, whose inputs are of distinct variables."""
    gates = circuit.cone([literal])
    if len(gates) > MOST_GATES or (circuit.cycle and any(g in circuit.cycle for g in gates)):
        return None
    atoms = [circuit.inputs[gate] for gate in gates if gate in circuit.inputs]
    if len(atoms) > MOST_INPUTS or len(dict(atoms)) < len(atoms):
        return None
    local = {gate: 2 * place for place, gate in enumerate(gates)}
    shape = [(circuit.kinds[g], *[local[a >> 1] | a & 1 for a in circuit.args[g]]) for g in gates]
    rows, root = _compiled(tuple(shape))
    return partial(_count, rows, root ^ literal & 1, atoms, weights)


@lru_cache(KEPT_SHAPES)
def _compiled(shape: Shape) -> tuple[Rows, int]:
    manager = SmallManager(MOST_INPUTS, MOST_STEPS, Budget())
    levels = iter(range(MOST_INPUTS))
    edges: list[int] = []
    for kind, *args in shape:
        if kind == INPUT:
            edges.append(manager.variable(next(levels)))
        else:
            join = manager.conjoin if kind == AND else manager.disjoin
            edges.append(reduce(join, (edges[a >> 1] ^ a & 1 for a in args), kind))
    table = manager.export(edges[-1:])
    return list(zip(*(column[1:].tolist() for column in table[:3]), strict=True)), table.roots[0]


def _count(
    rows: Rows, root: int, atoms: Sequence[tuple[int, int]], weights: Weights, precise: bool
) -> list[Mass]:
    """The masses of false and true."""
    bits = [outcomes(weights[variable], [value]) for variable, value in atoms]
    sums = [NONE, ALL]  # By edge.
    for level, high, low in rows:
        true, false = bits[level]
        if high < 2 and low < 2:
            sums += (true, false) if high else (false, true)
        else:
            sums.append(true.times(sums[high]).plus(false.times(sums[low])))
            sums.append(true.times(sums[high ^ 1]).plus(false.times(sums[low ^ 1])))
    return [sums[root ^ 1], sums[root]]
