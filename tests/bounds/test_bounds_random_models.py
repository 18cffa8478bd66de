"""Random ground models against their direct simulation, and the planner against plain boxes."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from random_models import random_model

from hplp_solver.errors import EvidenceError
from hplp_solver.planning.rules import RULES

SIZE = 40_000


def simulated(draws, given):
    """The mean where the evidence holds and the value exists, and a margin for it."""
    draws = np.broadcast_to(draws, SIZE).astype(float)
    draws = draws[np.broadcast_to(given[0].draws if given else True, SIZE) & ~np.isnan(draws)]
    if len(draws) < 100:
        return None
    return draws.mean(), (6 * draws.std() + 0.2 * np.abs(draws).max()) / len(draws) ** 0.5


def model(seed):
    with np.errstate(all="ignore"):
        return random_model(seed, SIZE)


@pytest.mark.parametrize("block", range(6))
def test_every_bound_holds_the_simulated_probability_and_only_tightens(block):
    checked = converged = 0
    for seed in range(25 * block, 25 * block + 25):
        world, query, given, _ = model(seed)
        if (expected := simulated(query.draws, given)) is None:
            continue
        seen = world.rounds(query, given, eps=1e-3, most=4)
        mean, margin = expected
        assert seen[-1].lower - margin <= mean <= seen[-1].upper + margin, seed
        assert all(a.lower <= b.lower <= b.upper <= a.upper for a, b in pairwise(seen)), seed
        checked, converged = checked + 1, converged + (seen[-1].halfwidth() <= 1e-3)
    assert converged >= 0.8 * checked > 10  # Answering [0, 1] is sound, but must not pass.


def test_expectations_hold_the_simulated_mean():
    finite = 0
    for seed in range(40):
        world, _, given, value = model(seed)
        if expected := simulated(value.draws, given):
            last = world.rounds(value, given, eps=1e-2, most=2)[-1]
            assert last.lower - expected[1] <= expected[0] <= last.upper + expected[1], seed
            finite += last.upper - last.lower < 1
    assert finite > 20


def last_bounds(seed, **options):
    world, query, given, _ = model(seed)
    try:
        return world.rounds(query, given, eps=1e-4, most=2, **options)[-1]
    except EvidenceError:
        assert simulated(query.draws, given) is None
        return None


by_default = cache(last_bounds)


@pytest.mark.parametrize(
    "options", [*({"rules": RULES - {rule}} for rule in sorted(RULES)), {"method": "tree"}]
)
def test_bounds_overlap_with_any_rule_switched_off(options):
    for seed in range(200, 220):
        if (full := by_default(seed)) and (other := last_bounds(seed, **options)):
            assert max(full.lower, other.lower) <= min(full.upper, other.upper), seed
