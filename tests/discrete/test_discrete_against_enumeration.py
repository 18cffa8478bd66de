"""Every method, on its own, against exact enumeration of random models."""

import os
import random

import pytest
from propositional_oracle import enumerate_worlds, random_model

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete import (
    counting,
    cycles,
    inference,
    is_propositional,
    junction,
    network,
    plan,
    refine,
    relaxation,
)
from hplp_solver.discrete.beam import Beam
from hplp_solver.discrete.model import weighted_circuit
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.nodes import Loop, postorder
from hplp_solver.ir.problem import Tolerance

SEEDS = range(int(os.environ.get("HPLP_DISCRETE_SEEDS", 150)))


def check(seed, all_atoms=False, exact=True):
    graph, queries, evidence, laws = random_model(seed)
    if all_atoms:
        atoms = [atom for outcomes in laws.values() for atom in outcomes[0][0]]
        queries += [*atoms, *map(graph.negate, atoms[:2])]
    assert is_propositional([evidence, *queries])
    truths = enumerate_worlds(queries, evidence, laws)
    steps = refine(graph, queries, evidence, Tolerance(), Budget())
    if truths is None:
        with pytest.raises(EvidenceError):
            assert all(bounds[:2] == (0, 1) for step in steps for bounds in step), seed
        return
    last = [(0, 1)] * len(queries)
    try:
        for step in steps:
            for before, now, truth in zip(last, step, truths, strict=True):
                assert before[0] <= now.lower <= truth <= now.upper <= before[1], seed
            last = step
    except Stopped:
        assert not exact
    for now, truth in zip(last, truths, strict=True):
        assert now.upper - now.lower <= 1e-12 * truth + 1e-320, seed
        assert truth not in (0, 1) or now.lower == now.upper, seed


@pytest.fixture(params=["floats", "decimals"])
def arithmetic(request, monkeypatch):
    if request.param == "floats":
        monkeypatch.setattr(inference, "MOST_PRECISE_WORK", -1)


def test_all_methods_together():
    for seed in SEEDS:
        check(seed)


@pytest.mark.parametrize("others", [["modules"], []])
def test_small_bdds(others, without, arithmetic):
    without("elimination", *others)
    for seed in SEEDS:
        check(seed)


def test_marginals_of_inputs_in_one_sweep(arithmetic, without, monkeypatch):
    monkeypatch.setattr(counting, "WORTH_A_SWEEP", 1)
    for seed in SEEDS:
        without("elimination", *["modules"] * (seed % 2))
        check(seed, all_atoms=True)


def test_native_bdds_with_iterated_cycles(only_oxidd, without, monkeypatch):
    without("elimination")
    monkeypatch.setattr(cycles, "MOST_PRODUCTS", -1000)
    for seed in SEEDS[: len(SEEDS) // 2]:
        check(seed)


@pytest.mark.parametrize("others", [["modules"], []])
@pytest.mark.parametrize("parents", [1, 2])
def test_elimination(others, parents, without, arithmetic, monkeypatch):
    without("bdd", *others)
    monkeypatch.setattr(network, "PARENTS_IN_A_LINK", parents)
    for seed in SEEDS:
        _, queries, evidence, _ = random_model(seed)
        if not any(type(node) is Loop for node in postorder([evidence, *queries])):
            check(seed, all_atoms=seed % 5 == 0)


def test_elimination_in_slices(without, arithmetic, monkeypatch):
    without("modules")
    monkeypatch.setattr(inference, "most_nodes", lambda _: 1e6)
    monkeypatch.setattr(junction, "DEFAULT_MEGABYTES", 5e-4)
    monkeypatch.setattr(plan, "TINY_QUESTION", 0)
    for seed in SEEDS[:60]:
        check(seed)


def test_relaxations_close_in_on_the_truth(monkeypatch):
    class Unsolvable(plan.Decomposition):
        def compile(self, capacity):
            return iter(())

    monkeypatch.setattr(inference, "Decomposition", Unsolvable)
    monkeypatch.setattr(relaxation, "FIRST_KEPT", 1)
    monkeypatch.setattr(relaxation, "FIRST_WIDTH", 1)
    for seed in SEEDS:
        if enumerate_worlds(*random_model(seed)[1:]):
            check(seed, exact=False)


def test_a_beam_of_any_width_and_order_encloses_the_truth():
    for seed in SEEDS:
        graph, [query, *_], _, laws = random_model(seed)
        circuit, [root], weights = weighted_circuit([query], Budget())
        if root < 2 or circuit.cycle:
            continue
        [truth] = enumerate_worlds([query], graph.true, laws)
        order = tuple(random.Random(seed).sample(range(len(weights)), len(weights)))
        for width in 1, 2, 5, 1000:
            masses = Beam(circuit, root, order, Budget()).count(weights, width)
            for mass, chance in zip(masses, (1 - truth, truth), strict=True):
                assert mass.lo <= chance <= mass.hi, seed
                assert width < 1000 or mass.hi - mass.lo < 1e-12, seed
