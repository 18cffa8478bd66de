"""One variable: its tails under extreme parameters, and nonlinear functions of it."""

import operator
from fractions import Fraction
from itertools import pairwise

from campaign_cases import Case, between, mp, real, rounded, show
from campaign_laws import INF, continuous, count

COMPARISONS = {"<": operator.lt, "=<": operator.le, ">": operator.gt, ">=": operator.ge}
TIE = mp.mpf("1e-45")


def tails(rng):
    law = rng.choice([continuous, continuous, continuous, count])(rng, extreme=True)
    a, b = sorted(law.point(rng, far=rng.random() < 0.6) for _ in range(2))
    under, over = f"x =< {show(a)}", f"x > {show(b)}"
    goal, given, part, whole = rng.choice(
        [
            (under, (), law.cdf(a), 1),
            (over, (), law.sf(b), 1),
            (f"x > {show(a)}, x =< {show(b)}", (), law.mass(a, b), 1),
            (over, (f"x > {show(a)}",), law.sf(b), law.sf(a)),
            (under, (f"\\+ {over}",), law.cdf(a), law.cdf(b)),
            (under, (f"{under} ; {over}",), law.cdf(a), law.cdf(a) + law.sf(b)),
        ]
    )
    reaches = 0.05 if whole > 1e-200 else None
    return Case(f"x ~ {law}.", goal, part / whole if whole else None, given, reaches=reaches)


def _floor(x):
    return mp.floor(x + TIE)


def _function(rng, first):
    """Its text, its value (None where it has none), and where it crosses a level or breaks."""
    c = Fraction(rng.choice([-5, -3, -2, -1, 1, 2, 3, 6]), 2)
    k, v = show(c), real(c)

    def root(y, n):
        return [sign * abs(y) ** (mp.one / n) for sign in (1, -1)]

    def log(y):
        return [mp.log(y)] if y > 0 else []

    functions = [
        (f"({{}} + {k})", lambda x: x + v, lambda y: [y - v]),
        (f"({k} * {{}})", lambda x: x * v, lambda y: [y / v]),
        ("abs({})", abs, lambda y: [y, -y]),
        ("({} ** 2)", lambda x: x * x, lambda y: root(y, 2)),
        ("({} ** 3)", lambda x: x**3, lambda y: root(y, 3)),
        ("({} ** (-2))", lambda x: x**-2 if x else None, lambda y: [0, *root(y and 1 / y, 2)]),
        ("({} ** 1.5)", lambda x: x**1.5 if x >= 0 else None, lambda y: [0, *root(y * y, 3)]),
        (f"({k} / {{}})", lambda x: v / x if x else None, lambda y: [0, y and v / y]),
        ("sqrt({})", lambda x: mp.sqrt(x) if x >= 0 else None, lambda y: [0, y * y]),
        ("log({})", lambda x: mp.log(x) if x > 0 else None, lambda y: [0, mp.exp(min(y, 999))]),
        ("exp(min({}, 4))", lambda x: mp.exp(max(min(x, 4), -1e9)), lambda y: [4, *log(y)]),
        ("atan({})", mp.atan, lambda y: [mp.tan(y)]),
        (f"max({{}}, {k})", lambda x: max(x, v), lambda y: [y, v]),
        (f"min({{}}, {k})", lambda x: min(x, v), lambda y: [y, v]),
        ("floor({})", _floor, lambda y: [_floor(y) + i for i in (-1, 0, 1, 2)]),
        ("ceiling({})", lambda x: -_floor(-x), lambda y: [_floor(y) + i for i in (-1, 0, 1)]),
        ("sign({})", mp.sign, lambda y: [0]),
        (
            f"({{0}} * ({{0}} + {k}))",
            lambda x: x * (x + v),
            lambda y: [r - v / 2 for r in root(y + v * v / 4, 2)],
        ),
        (
            "({0} + 1 / {0})",
            lambda x: x + 1 / x if x else None,
            lambda y: [0, *(y / 2 + r for r in root(y * y / 4 - 1, 2))],
        ),
    ]
    if first:  # Directly on the variable, a few periods cover its range.
        turns = [2 * mp.pi * i for i in range(-3, 4)]
        clipped = "max(min({}, 12), -12)"

        def crossings(y):
            angle = mp.acos(max(min(y, 1), -1))
            return [12, -12, *(t + s * angle for t in turns for s in (1, -1))]

        functions.append((f"cos({clipped})", lambda x: mp.cos(max(min(x, 12), -12)), crossings))
    return rng.choice(functions)


def nonlinear(rng):
    """The answer is constant between the points that pull back from the limit."""
    law, steps = continuous(rng), [_function(rng, i == 0) for i in range(rng.randint(1, 3))]

    def value(x):
        for _, function, _ in steps:
            x = None if x is None else function(x)
        return x

    text = "x"
    for template, _, _ in steps:
        text = template.format(text)
    typical = value(real(law.point(rng)))
    limit = between(rng, -2, 2) if typical is None or abs(typical) > 1e6 else rounded(typical, 2)
    limit = limit if abs(limit) > 1e-6 else Fraction(0)
    points = [real(limit)]
    for _, _, preimages in reversed(steps):
        points = [real(x) for y in points for x in preimages(y)]
    sign, negated = rng.choice(list(COMPARISONS)), rng.random() < 0.3
    edges, truth = [-INF, *sorted({*points, mp.zero}), INF], 0
    for lo, hi in pairwise(edges):
        inside = hi - 0.37 if lo == -INF else min(lo + (hi - lo) * 0.37, lo + 0.37)
        y = value(inside)
        gap = None if y is None else y - real(limit)
        tied = gap is not None and abs(gap) <= TIE * abs(limit)
        holds = gap is not None and COMPARISONS[sign](0 if tied else gap, 0)
        truth += law.mass(lo, hi) if holds != negated else 0
    goal = "\\+ " * negated + f"{text} {sign} {show(limit)}"
    return Case(f"x ~ {law}.", goal, truth, error=1e-22)
