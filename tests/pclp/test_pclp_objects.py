"""Random objects and random arguments, against a list of all worlds."""

import itertools
import random
from fractions import Fraction

import pytest

import hplp

DEFINITIONS = """
~a ~ uniformObjects({a}).
~b ~ uniformObjects({b}).
~c ~ uniformOtherObject(~a).
~d ~ uniformOtherObject(~{parent}).
~next(_) ~ uniformObjects(2).
~next(#1) ~ uniformOtherObject(~b).
"""
TERMS = ["~a", "~b", "~c", "~d", "#0", "#1", "#3", "~next(~a)", "~next(~c)", "~next(#0)"]


def worlds(size_a, size_b, parent):
    """All equally likely, since each variable has as many values whatever its parent's is."""
    for a, b, c in itertools.product(range(size_a), range(size_b), range(size_a)):
        above, size = {"a": (a, size_a), "b": (b, size_b), "c": (c, size_a)}[parent]
        nexts = [[n for n in range(size_b) if n != b] if i == 1 else [0, 1] for i in range(size_a)]
        for d, *after in itertools.product(range(size), *nexts):
            if c != a and d != above:
                values = [a, b, c, d, 0, 1, 3, after[a], after[c], after[0]]
                yield dict(zip(TERMS, values, strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_all_worlds(seed):
    rng = random.Random(seed)
    a, b, parent = rng.randint(2, 4), rng.randint(2, 4), rng.choice("abc")
    bodies = [[(*rng.sample(TERMS, 2), rng.random() < 0.4) for _ in range(3)] for _ in range(3)]
    text = DEFINITIONS.format(a=a, b=b, parent=parent)
    for body in bodies:
        goals = (f"{x} {'=' if same else '/='} {y}" for x, y, same in body)
        text += f"q <- {', '.join(goals)}.\n"
    holds = [
        any(all((w[x] == w[y]) == same for x, y, same in body) for body in bodies)
        for w in worlds(a, b, parent)
    ]
    answer = hplp.parse(text, language="pclp").query("q", eps=1e-9)
    assert answer.lower <= Fraction(sum(holds), len(holds)) <= answer.upper < answer.lower + 2e-9
