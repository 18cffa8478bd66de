"""The BLOG models under programs/, against calculations that share nothing with the engine."""

import math
from itertools import product
from pathlib import Path

import numpy as np
from pytest import approx

import hplp

PROGRAMS = Path(__file__).parents[2] / "programs"


def sample(name, **options):
    return hplp.load(PROGRAMS / name).sample_all(seed=1, **options)


def density(x, mean, covariance):
    gap = np.asarray(x) - mean
    scale = math.sqrt(np.linalg.det(2 * np.pi * covariance))
    return math.exp(-gap @ np.linalg.solve(covariance, gap) / 2) / scale


def poisson(k, mean):
    return math.exp(-mean) * mean**k / math.factorial(k)


def test_tug_of_war():
    rng, n = np.random.default_rng(0), 400_000
    strength = rng.normal(10, 2, (n, 4))

    def left_wins(partner):
        pull = strength * np.where(rng.random((n, 4)) < 0.2, 0.5, 1)
        return 2 * (pull[:, 0] + pull[np.arange(n), partner]) > pull.sum(1)

    heat, final = left_wins(1), left_wins(rng.integers(1, 4, n))
    truth = [(strength[:, 0] > strength[:, 2])[heat].mean(), final[heat].mean()]
    assert [row.estimate for row in sample("tug_of_war.blog")] == approx(truth, abs=0.01)


def test_open_mixture():
    errors = [-1.6, -1.2, 1.5, 2.0]
    partitions = [
        z
        for z in product(range(4), repeat=4)
        if all(z[i] <= max(z[:i], default=-1) + 1 for i in range(4))
    ]
    weights = {
        (k, z): poisson(k, 2) * math.perm(k, max(z) + 1) / k**4
        * density(errors, 0, 4 * np.equal.outer(z, z) + 0.5 * np.eye(4))
        for k in range(1, 25)
        for z in partitions
    }  # fmt: skip

    def mean(f):
        return sum(w * f(k, z) for (k, z), w in weights.items()) / sum(weights.values())

    count, near, far = sample("open_mixture.blog", n=400_000)
    assert count.mean == approx(mean(lambda k, z: k), abs=0.06)
    assert near.estimate == approx(mean(lambda k, z: z[0] == z[1]), abs=0.02)
    assert far.estimate == approx(mean(lambda k, z: z[0] == z[3]), abs=0.005)


def test_aircraft():
    """Aircraft seen in each pattern of sweeps are independent Poisson processes."""
    clutter = 0.5 / 40
    early = lambda x: 0.8 * 0.2 * density([x], 0, np.array([[26.0]]))  # noqa: E731
    late = 0.2 * 0.8 * density([3.5], 2, np.array([[27.0]]))
    both = lambda x: 0.64 * density([x, 3.5], [0, 2], np.array([[26.0, 25], [25, 27]]))  # noqa: E731
    # (weight, aircraft seen, Stray is clutter, First and Second share a source)
    first, stray, second = ([(clutter, 0), (w, 1)] for w in (early(1), early(-9), late))
    worlds = [
        *(
            (a * b * c, i + j + k, not j, 0)
            for (a, i), (b, j), (c, k) in product(first, stray, second)
        ),
        *((both(1) * b, 1 + j, not j, 1) for b, j in stray),
        *((both(-9) * a, 1 + i, 0, 0) for a, i in first),
    ]
    weights, *columns = np.array(worlds).T
    seen, false_alarm, tracked = np.average(columns, axis=1, weights=weights)
    rows = sample("aircraft.blog", n=500_000)
    assert rows[0].mean == approx(seen + 0.2 * 0.2, abs=0.04)
    assert [rows[1].estimate, rows[2].estimate] == approx([false_alarm, tracked], abs=0.03)


def test_kalman():
    """Conditions the joint normal of all the states and readings."""
    motion, steps = np.array([[1.0, 1], [0, 1]]), 7
    powers = [np.linalg.matrix_power(motion, t) for t in range(steps)]
    mixing = np.block([[powers[t - s] * (s <= t) for s in range(steps)] for t in range(steps)])
    mean = mixing[:, 1]
    covariance = mixing @ np.diag([1, 1] + [0.05, 0.1] * (steps - 1)) @ mixing.T
    seen = np.arange(0, 10, 2)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)] + 0.5 * np.eye(5))
    mean = mean + gain @ (np.array([0.3, 1.1, 2.6, 4.2, 5.1]) - mean[seen])
    variance = np.diag(covariance - gain @ covariance[seen])
    past, present, future = sample("kalman.dblog", method="smc", n=50_000)
    assert np.ravel(past.mean) == approx(mean[4:6], abs=0.03)
    assert np.ravel(present.mean) == approx(mean[8:10], abs=0.03)
    assert [future.mean, future.sd] == approx([mean[12], (variance[12] + 0.5) ** 0.5], abs=0.06)
