"""Seeded random ground models, each with its direct simulation."""

import operator
import random
from functools import reduce

from twins import World


def _tenths(rng, lo, hi):
    return rng.randint(int(10 * lo), int(10 * hi)) / 10


def _number(world, rng, earlier):
    def place():
        return rng.choice(earlier) if earlier and rng.random() < 0.25 else _tenths(rng, -2, 2)

    def size():
        if earlier and rng.random() < 0.08:
            return world.apply("min", world.apply("abs", rng.choice(earlier)), 3) + 0.5
        return _tenths(rng, 0.5, 2.5)

    start = _tenths(rng, -2, 1)
    families = [
        *[lambda: ("normal", place(), size())] * 6,
        lambda: ("gaussian", place(), size()),
        *[lambda: ("uniform", start, round(start + _tenths(rng, 0.5, 3), 1))] * 2,
        lambda: ("triangular", start, round(start + 0.5, 1), round(start + 2, 1)),
        lambda: ("beta", size(), size()),
        lambda: ("exponential", size()),
        lambda: ("gamma", size(), size()),
        lambda: ("weibull", size(), size()),
        lambda: ("lognormal", _tenths(rng, -1, 1), _tenths(rng, 0.2, 1)),
        lambda: (rng.choice(["laplace", "gumbel", "logistic"]), place(), size()),
        lambda: ("student_t", rng.randint(3, 9), place(), size()),
        lambda: ("poisson", size()),
        lambda: ("binomial", rng.randint(1, 6), _tenths(rng, 0.1, 0.9)),
        lambda: ("geometric", _tenths(rng, 0.3, 0.9)),
        lambda: ("categorical", 0.2, 0.5, 0.3),
    ]
    return world.draw(*rng.choice(families)())


def _expression(world, rng, numbers, flips, depth):
    if not depth or rng.random() < 0.3:
        return rng.choice(numbers)
    a, b = (_expression(world, rng, numbers, flips, depth - 1) for _ in range(2))
    # Halves and whole weights are exact in the simulation's floats, so ties are too.
    ways = [
        *[lambda: a + b, lambda: a - b, lambda: a + rng.choice([-2, -0.5, 0.5, 3]) * b] * 4,
        lambda: a * b,
        lambda: world.apply(rng.choice(["min", "max"]), a, rng.choice([b, b, 0.5])),
        lambda: world.apply(rng.choice(["min", "max"]), a, b),
        lambda: world.apply(rng.choice(["abs", "sqrt", "log", "sin", "cos", "floor"]), a),
        lambda: world.apply("exp", world.apply("min", a, 3)),
        lambda: a ** rng.choice([2, 2, 3, -1, 0.5]),
        lambda: a / b,
        lambda: world.when(rng.choice(flips), a, b),
        lambda: world.when(rng.choice(numbers) > 0.5, a, rng.choice([b, 1])),
    ]
    return rng.choice(ways)()


def _formula(rng, atoms, depth):
    if not depth or rng.random() < 0.2:
        return ~rng.choice(atoms) if rng.random() < 0.3 else rng.choice(atoms)
    parts = [_formula(rng, atoms, depth - 1) for _ in range(rng.randint(2, 3))]
    return reduce(rng.choice([operator.and_, operator.or_]), parts)


def random_model(seed, size=100_000):
    """A world, a query, evidence, and a numeric expression."""
    rng, world, numbers = random.Random(seed), World(size, seed), []
    for _ in range(rng.randint(1, 6)):
        numbers.append(_number(world, rng, numbers))
    flips = [world.draw("flip", _tenths(rng, 0.1, 0.9)) for _ in range(2)]
    if rng.random() < 0.2:
        flips.append(world.draw("flip", world.draw("beta", 2, _tenths(rng, 0.5, 3))))
    compare = [operator.lt, operator.le, operator.gt, operator.ge] * 3 + [lambda a, b: a.equals(b)]
    sides = [
        _expression(world, rng, numbers, flips, rng.randint(0, 2)) for _ in range(rng.randint(1, 4))
    ]
    atoms = [rng.choice(compare)(side, rng.randint(-4, 6) / 2) for side in sides + sides[:1]]
    atoms += rng.sample(flips, rng.randint(0, 2))
    query = _formula(rng, atoms, rng.randint(0, 2))
    inequalities = [
        atom for atom in atoms if "==" not in atom.text
    ]  # Others would be observations.
    given = [_formula(rng, inequalities, 1)] if inequalities and rng.random() < 0.4 else []
    return world, query, given, rng.choice(sides)
