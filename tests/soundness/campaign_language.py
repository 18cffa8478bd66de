"""Built-ins and control that meet random values, against a listing of the worlds."""

import math
from fractions import Fraction
from itertools import product

from campaign_cases import Case, between, lines, show


def _number(rng, depth):
    """A term's text, and its value in a world: None where it has none."""
    if not depth or rng.random() < 0.3:
        k = rng.randint(-2, 3)
        return rng.choice(
            [
                (show(k), lambda w: k),
                ("a", lambda w: w["a"]),
                ("n", lambda w: w["n"]),
                ("part", lambda w: w["a"] + 1 if w["f"][0] else None),
                ("v(1)", lambda w: w["v"][1]),
                ("v(n)", lambda w: w["v"][w["n"]]),
                ("v(v(0))", lambda w: w["v"][w["v"][0]]),
            ]
        )
    (left, x), (right, y) = _number(rng, depth - 1), _number(rng, depth - 1)
    template, function = rng.choice(
        [
            ("({} + {})", lambda a, b: a + b),
            ("({} - {})", lambda a, b: a - b),
            ("({} * {})", lambda a, b: a * b),
            ("({} / ({} + n))", None),
            ("max({}, {})", max),
            ("(0.1 * {} + 0.2 * {})", lambda a, b: Fraction(a + 2 * b) / 10),
            ("(floor({}) mod 2 + abs({}))", lambda a, b: math.floor(a) % 2 + abs(b)),
            ("(truncate({}) // 2 - sign({}))", lambda a, b: int(int(a) / 2) - (b > 0) + (b < 0)),
            ("(round({} / 2) * {})", lambda a, b: int(abs(a) / 2 + 0.5) * (1 - 2 * (a < 0)) * b),
            ("({} ** 2 - ceiling({}))", lambda a, b: a * a - math.ceil(b)),
        ]
    )

    def value(w):
        a, b = x(w), y(w)
        if a is None or b is None:
            return None
        return function(a, b) if function else Fraction(a) / (b + w["n"]) if b + w["n"] else None

    return template.format(left, right), value


def _goal(rng, depth, fresh):
    if depth and rng.random() < 0.7:
        (a, x), (b, y), (c, z) = (_goal(rng, depth - 1, fresh) for _ in range(3))
        return rng.choice(
            [
                (f"({a}, {b})", lambda w: x(w) and y(w)),
                (f"({a} ; {b})", lambda w: x(w) or y(w)),
                (f"\\+ ({a})", lambda w: not x(w)),
                (f"({a} -> {b} ; {c})", lambda w: y(w) if x(w) else z(w)),
                (f"(({a} -> {b}), true)", lambda w: x(w) and y(w)),
            ]
        )
    (left, x), (right, y), k = _number(rng, 2), _number(rng, 1), rng.randint(0, 2)
    i, j, n = (f"V{next(fresh)}" for _ in range(3))

    def compared(test):
        return lambda w: x(w) is not None and y(w) is not None and test(x(w), y(w))

    def some(w):
        return [index for index in range(3) if w["f"][index]]

    each = f"(between(0, 2, {i}), f({i}))"
    return rng.choice(
        [
            *[(f"{left} < {right}", compared(lambda a, b: a < b))] * 2,
            *[(f"{left} >= {right}", compared(lambda a, b: a >= b))] * 2,
            (f"{left} =:= {right}", compared(lambda a, b: a == b)),
            (f"{left} =\\= {right}", compared(lambda a, b: a != b)),
            (f"({i} is {left}, {i} =< {right})", compared(lambda a, b: a <= b)),
            (f"f({k})", lambda w: w["f"][k]),
            (f"(n ~= {i}, f({i}))", lambda w: w["f"][w["n"]]),
            (f"(n ~= {i}, v(0) ~= {i})", lambda w: w["n"] == w["v"][0]),
            (f"(n ~= {i}, v(0) ~= {j}, {i} \\== {j})", lambda w: w["n"] != w["v"][0]),
            (f"(n ~= {i}, v(0) ~= {j}, {i} @< {j})", lambda w: w["n"] < w["v"][0]),
            (f"n \\= {k}", lambda w: w["n"] != k),
            (f"(a ~= {i}, member({i}, [0.5, 2]))", lambda w: w["a"] in (0.5, 2)),
            (f"(findall({i}, {each}, {j}), length({j}, {k}))", lambda w: len(some(w)) == k),
            (f"findall({i}, {each}, [{k}|_])", lambda w: some(w)[:1] == [k]),
            (f"(once({each}), {i} =:= {k})", lambda w: some(w)[:1] == [k]),
            (f"forall({each}, v({i}) > 0)", lambda w: all(w["v"][m] for m in some(w))),
            (f"(findall({n}, ({each}, v({i}) ~= {n}), {j}), sum_list({j}, {k}))",
             lambda w: sum(w["v"][m] for m in some(w)) == k),
            (f"(findall({n}, ({each}, v({i}) ~= {n}), {j}), sort({j}, [_, _]))",
             lambda w: len({w["v"][m] for m in some(w)}) == 2),
        ]
    )  # fmt: skip


def language(rng):
    p, q, r = (between(rng, 0.05, 0.95) for _ in range(3))
    values, fresh = rng.sample([-1, Fraction(-3, 2), 0, Fraction(1, 2), 2], 2), iter(range(10**6))
    binomial = {0: (1 - r) ** 2, 1: 2 * r * (1 - r), 2: r * r}
    (goal, holds), (seen, allowed) = _goal(rng, 2, fresh), _goal(rng, 0, fresh)
    given = ("seen",) * (rng.random() < 0.4)
    text = lines(
        f"{show(p)}::f(_).\nn ~ binomial(2, {show(r)}).\nv(_) ~ {{0.25: 0, 0.75: 1}}.",
        f"a ~ {{{show(q)}: {show(values[0])}, {show(1 - q)}: {show(values[1])}}}.",
        f"part ~ val(X) :- f(0), X is a + 1.\ngoal :- {goal}.\nseen :- {seen}.",
    )
    chances = {
        (a, n): w * binomial[n] for a, w in zip(values, [q, 1 - q], strict=True) for n in binomial
    }
    part = whole = 0
    for f, ((a, n), chance) in product(product([0, 1], repeat=3), chances.items()):
        counts = [0, 0]
        for v in product([0, 1], repeat=3):
            world = {"a": a, "n": n, "f": f, "v": v}
            if not given or allowed(world):
                counts[bool(holds(world))] += 3 ** sum(v)
        weight = chance * p ** sum(f) * (1 - p) ** (3 - sum(f))
        part, whole = part + weight * counts[1], whole + weight * sum(counts)
    return Case(text, "goal", part / whole if whole else None, given, reaches=1e-6)
