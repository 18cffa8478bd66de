from itertools import product
from random import Random

import pytest
from task_oracle import Program, literal

import hplp
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.tasks import decisions, likeliest, search, utilities

SEEDS = 12


def refuse(*_):
    raise TooWide


@pytest.fixture(params=["default", "mini-buckets", "open sums", "diagram", "solver"])
def method(request, monkeypatch):
    """Small programs go down each of the paths that large ones take."""
    if request.param == "mini-buckets":
        for module, name in (likeliest, "QUICK_ENTRIES"), (decisions, "MOST_ENTRIES"):
            monkeypatch.setattr(module, name, 1)
    if request.param in ("mini-buckets", "diagram"):
        monkeypatch.setattr(search, "WIDEST_BEAM", 1)
        monkeypatch.setattr(search, "BATCH_ENTRIES", 20)
    if request.param == "open sums":
        monkeypatch.setattr(likeliest, "_summed_out", refuse)
    if request.param in ("open sums", "diagram", "solver"):
        monkeypatch.setattr(decisions, "MOST_TABULATED", 2)
        monkeypatch.setattr(decisions, "MOST_SOLVED", 2)
    refused = {"diagram": ["FactorGraph"], "solver": ["FactorGraph", "Layers"]}
    for name in refused.get(request.param, ()):
        monkeypatch.setattr(likeliest, name, refuse)
        monkeypatch.setattr(utilities, name, refuse)
    return request.param


def check(found, truth_of, truths, top):
    best = sorted(truths, reverse=True)
    assert found.status == "converged" and len(found) == min(top, len(best))
    assert len({tuple(row.assignment.items()) for row in found}) == len(found)
    for row, wanted in zip(found, best, strict=False):
        assert row.lower <= wanted <= row.upper
        assert truth_of(row.assignment) == wanted
    assert all(other <= found.ceiling for other in best[top:])


@pytest.mark.parametrize("everything", [True, False], ids=["mpe", "map"])
def test_the_likeliest_assignments(method, everything):
    for seed in range(SEEDS):
        rng = Random(f"{seed} {method}")
        program, top = Program(rng, cyclic=seed % 3 == 0), rng.choice([1, 1, 4])
        evidence = [(atom, rng.random() < 0.7) for atom in rng.sample(program.heads, 2)]
        atoms = program.facts if everything else rng.sample(program.facts + program.heads, 3)
        model = hplp.parse(program.text())
        ask, given = model.mpe if everything else model.map, list(map(literal, evidence))
        if not (joint := program.joint(atoms, evidence)):
            with pytest.raises(hplp.EvidenceError):
                ask(atoms, given)
            continue
        found = ask(atoms, given, top, rel_eps=1e-9)
        check(found, lambda a, j=joint, n=atoms: j[tuple(map(a.get, n))], joint.values(), top)


def test_the_best_decisions(method):
    for seed in range(SEEDS):
        rng = Random(f"{seed} {method}")
        program, top = Program(rng, 3, cyclic=seed % 3 == 0), rng.choice([1, 1, 3])
        gains = [((h, rng.random() < 0.8), rng.randint(-20, 40)) for h in program.heads]
        gains += [((act, True), rng.randint(-7, -1)) for act in program.acts]
        evidence = [(rng.choice(program.heads), rng.random() < 0.6)] * (seed % 2)
        text = program.text() + "".join(f"utility({literal(g)}, {u}).\n" for g, u in gains)
        model, given = hplp.parse(text), list(map(literal, evidence))
        if not (worth := program.strategies(gains, evidence)):
            with pytest.raises(hplp.EvidenceError):
                model.decide(given)
            continue
        found = model.decide(given, top, eps=1e-8)
        check(found, lambda a, w=worth: w[frozenset(filter(a.get, a))], worth.values(), top)


def test_each_piece_of_evidence_bars_its_strategies(method):
    model = hplp.parse("?::a. ?::b. utility(a, 1). utility(b, 2).")
    [row] = model.decide(["\\+ a", "\\+ b"], top=4)
    assert row.assignment == {"a": False, "b": False}


def test_a_chain_of_variables_with_many_values():
    text = """
        s(0) ~ {0.5: 0, 0.3: 1, 0.2: 2}.
        s(T) ~ {0.6: S, 0.4: N} :- T > 0, U is T - 1, s(U) ~= S, N is (S + 1) mod 3.
        evidence(s(1) + s(2) + s(3) > 3)."""
    steps = {0: 0.6, 1: 0.4, 2: 0.0}
    masses = {
        (a, b, c, d): [0.5, 0.3, 0.2][a]
        * steps[(b - a) % 3]
        * steps[(c - b) % 3]
        * steps[(d - c) % 3]
        for a, b, c, d in product(range(3), repeat=4)
        if b + c + d > 3
    }
    for row in hplp.parse(text).mpe(top=3):
        best = max(masses.values())
        own = masses.pop(tuple(row.assignment[f"s({t})"] for t in range(4)))
        assert own == pytest.approx(best)
