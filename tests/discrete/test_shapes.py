"""Tiny modules are counted without a BDD of their own."""

from fractions import Fraction
from itertools import product
from math import prod
from random import Random

import pytest

import hplp
from hplp_solver.discrete.circuit import AND, OR, Circuit
from hplp_solver.discrete.counting import Counter
from hplp_solver.discrete.shapes import tiny_count
from hplp_solver.numerics.mass import Mass


def holds(circuit, literal, world):
    gate = literal >> 1
    if gate in circuit.inputs:
        variable, value = circuit.inputs[gate]
        truth = world[variable] == value
    else:
        join = all if circuit.kinds[gate] == AND else any
        truth = join(holds(circuit, arg, world) for arg in circuit.args[gate])
    return truth != literal & 1


@pytest.mark.parametrize("seed", range(40))
def test_counts_enclose_the_sum_over_worlds(seed):
    rng, circuit = Random(seed), Circuit()
    counts = [[rng.randint(1, 9) for _ in range(rng.choice([2, 2, 3]))] for _ in range(5)]
    chances = [[Fraction(count, sum(row)) for count in row] for row in counts]
    literals = [circuit.input(i, rng.randrange(len(row))) for i, row in enumerate(chances)]
    for _ in range(6):
        args = [literal ^ rng.getrandbits(1) for literal in rng.sample(literals[-6:], 3)]
        literals.append(circuit.gate(rng.choice([AND, OR]), args))
    root = literals[-1] ^ rng.getrandbits(1)
    truth = sum(
        prod(row[value] for row, value in zip(chances, world, strict=True))
        for world in product(*(range(len(row)) for row in chances))
        if holds(circuit, root, world)
    )
    masses = tiny_count(circuit, root, [list(map(Mass.exact, row)) for row in chances])(False)
    for mass, expected in zip(masses, (1 - truth, truth), strict=True):
        assert mass.lo <= expected <= mass.hi and mass.gap < 1e-30


def test_a_long_chain_counts_no_bdd_in_arrays(monkeypatch):
    monkeypatch.delattr(Counter, "count")
    answer = hplp.parse(r"""
        0.5::s(0).
        0.9::s(T) :- T > 0, S is T - 1, s(S).
        0.2::s(T) :- T > 0, S is T - 1, \+ s(S).
    """).query("s(40)")
    truth = Fraction(2, 3) - Fraction(7, 10) ** 40 / 6
    assert answer.lower <= truth <= answer.upper < answer.lower + 1e-15
