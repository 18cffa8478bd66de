import itertools
import random

import pytest
from propositional_oracle import holds, random_formulas

from hplp_solver.budget import Budget
from hplp_solver.discrete import diagram
from hplp_solver.ir.graph import Graph


def opaque_atoms(graph, count):
    return [graph.less(graph.slot(i), graph.const(0)) for i in range(count)]


def follow(result, world):
    index = result.root
    while index > 1:
        atom, high, low = result.nodes[index - 2]
        index = high if world[atom] else low
    return bool(index)


@pytest.mark.parametrize("native", [False, True])
def test_a_diagram_is_reduced_keeps_blocks_in_order_and_means_its_formula(native, request):
    if native:
        request.getfixturevalue("only_oxidd")
    for seed in range(60):
        graph = Graph()
        atoms = opaque_atoms(graph, 8)
        atoms[6:] = [graph.conjoin(atoms[6:])]
        formula = random_formulas(random.Random(seed), graph, atoms, 14)[-1]
        result = diagram(formula, [atoms[:3], atoms[3:4], atoms[4:]], Budget(), 1000)
        for values in itertools.product([False, True], repeat=len(atoms)):
            world = dict(zip(atoms, values, strict=True))
            assert follow(result, world) == holds(formula, world)
        assert len(set(result.nodes)) == len(result.nodes)
        for index, (atom, high, low) in enumerate(result.nodes, 2):
            assert high != low and max(high, low) < index
            for below in [result.nodes[child - 2][0] for child in (high, low) if child > 1]:
                if atom in atoms[:3] and below in atoms[:3]:
                    assert atoms.index(atom) < atoms.index(below)


def test_a_diagram_past_the_cap_is_refused():
    graph = Graph()
    atoms = opaque_atoms(graph, 36)
    formula = graph.disjoin(graph.conjoin([atoms[i], atoms[18 + i]]) for i in range(18))
    assert diagram(formula, [atoms], Budget(), 1000) is None
    assert len(diagram(formula, [[atom] for atom in atoms], Budget(), 36).nodes) == 36
    assert diagram(formula, [[atom] for atom in atoms], Budget(), 35) is None
