"""Networks with a draw for each row, against a sum over all their states."""

import math
from fractions import Fraction
from itertools import product
from random import Random

import pytest

import hplp
from hplp_solver import refinement
from hplp_solver.discrete import tabulation

SIZE, STATES = 5, 3


def network(rng):
    """Some rows are certain, and some are missing, so that their variable has no value."""
    lines, tables = [], []
    for i in range(SIZE):
        parents, table = rng.sample(range(i), min(i, rng.randint(2, 3))), {}
        for row in product(range(STATES), repeat=len(parents)):
            if row and rng.random() < 0.05:
                continue
            low, high = sorted(rng.choices([0, 0, 1, 4, 7, 10], k=2))
            table[row] = shares = [low, high - low, 10 - high]
            law = ", ".join(f"{share / 10}: {state}" for state, share in enumerate(shares))
            body = ", ".join(f"v{p} ~= {state}" for p, state in zip(parents, row, strict=True))
            lines.append(f"v{i} ~ {{{law}}} :- {body or 'true'}.")
        tables.append((parents, table))

    def chance(world, i):
        shares = tables[i][1].get(tuple(world[p] for p in tables[i][0]))
        if shares is None or world[i] is None:
            return int(shares is None and world[i] is None)
        return Fraction(shares[world[i]], 10)

    worlds = product([*range(STATES), None], repeat=SIZE)
    return "\n".join(lines), {w: math.prod(chance(w, i) for i in range(SIZE)) for w in worlds}


@pytest.mark.parametrize("seed", range(4))
def test_answers_and_explanations(seed, monkeypatch):
    monkeypatch.setattr(refinement, "LEAST_CHAIN", 0)
    runs, run = [], tabulation.marginals
    monkeypatch.setattr(tabulation, "marginals", lambda *args: runs.append(1) or run(*args))
    text, joint = network(Random(seed))
    model, given = hplp.parse(text), "\\+ v4 ~= 0"
    joint = {world: mass for world, mass in joint.items() if mass and world[4] != 0}
    total = sum(joint.values())
    for goal, holds in [
        ("v1 ~= 2", lambda w: w[1] == 2),
        ("v2 + v3 > 1 ; v0 ~= 1", lambda w: (None not in w[2:4] and w[2] + w[3] > 1) or w[0] == 1),
    ]:
        found = model.query(goal, given, rel_eps=1e-10)
        assert found.lower <= sum(joint[w] for w in filter(holds, joint)) / total <= found.upper
    [best] = model.map([f"v{i}" for i in range(SIZE)], given)
    assert best.lower <= max(joint.values()) / total <= best.upper
    assert len(runs) == 2
