"""Merges the normal variables that only one comparison of a query reads, at any variances.

A prediction or a contrast in a model of unknown variance then needs no integral of its own.
"""

from __future__ import annotations

from hplp_solver.conditioning.expansion import CONSTANT, Expansion, Polynomial, monomial
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.distributions.terms import Terms
from hplp_solver.ir.nodes import Less, Node, Var
from hplp_solver.normal_form.structure import atoms_of, shared_bits

MOST_VARIABLES = 64  # In one comparison.


def merged(signs: Signs, query: Node, evidence: int) -> Node:
    """A query of the same probability under any weight on the variables in `evidence`."""
    atoms = atoms_of([query]) if query.boolean else []
    if not any(type(atom) is Less for atom in atoms):
        return query
    shared = evidence | shared_bits(map(signs.mask, atoms))
    changes: dict[Node, Node] = {
        atom: new
        for atom in atoms
        if type(atom) is Less and (new := _merged(signs, atom, signs.mask(atom) & ~shared))
    }
    return signs.graph.substitute([query], changes)[0] if changes else query


def _merged(signs: Signs, atom: Less, private: int) -> Node | None:
    graph, ops = signs.graph, Terms(signs.graph)
    if not 1 < private.bit_count() <= MOST_VARIABLES or any(
        signs.defined(side) is not graph.true for side in atom.args
    ):
        return None
    mean = graph.subtract(*atom.args)
    variance, taken = ops.constant(0), 0
    for z in sorted(signs.variables_in(private), key=lambda z: -z.id):
        if z.family not in (NORMAL, GAUSSIAN) or signs.mask(variance.node) & signs.bits[z]:
            continue
        line = _expanded(signs, mean, z)
        if line.keys() - {CONSTANT} == {monomial(z)} and signs.positive(z.args[1]):
            slope, spread = ops.wrap(line[monomial(z)]), ops.wrap(z.args[1])
            variance += ops.square(slope) * (spread if z.family is GAUSSIAN else ops.square(spread))
            mean = graph.add(
                graph.multiply(slope.node, z.args[0]), line.get(CONSTANT, graph.const(0))
            )
            taken += 1
    # The planner merges those of fixed variance itself, and is best left the switches.
    if taken < 2 or not signs.mask(variance.node) or signs.mask(variance.node) & ~signs.continuous:
        return None
    total = graph.variable("a sum of normals", GAUSSIAN, [mean, variance.node], atom)
    return graph.less(total, graph.const(0), atom.strict) if signs.positive(variance.node) else None


def _expanded(signs: Signs, node: Node, z: Var) -> Polynomial:
    return Expansion(signs, lambda part: bool(signs.mask(part) & signs.bits[z]))(node)
