"""Sums of losses with point masses, and chains whose state is two real numbers."""

import math
from collections import defaultdict
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product

import numpy as np
from campaign_cases import Case, between, lines, mp, real, show
from scipy import stats

# A measure is {(shift, order): weight}: a mixture of shifted convolution powers of one basic law.
# That law is the standard exponential, or else length on the positive numbers.


def _mixed(*parts):
    total = defaultdict(int)
    for weight, measure in parts:
        for key, own in measure.items():
            total[key] += weight * own
    return total


def _convolved(first, second):
    pairs = product(first.items(), second.items())
    return _mixed(*((v * w, {(a + b, j + k): 1}) for ((a, j), v), ((b, k), w) in pairs))


def _half(rng, lo, hi):
    return Fraction(rng.randint(2 * lo, 2 * hi), 2)


def _loss(rng, exponential):
    """A size's law, what is paid of size X, and the law of that."""
    start, width = (0, 20) if exponential else (_half(rng, -2, 1), _half(rng, 2, 4))
    low = start + rng.choice([0, 0, Fraction(1, 2), Fraction(3, 10)])
    high = rng.choice([start + width, low + 1, low + Fraction(3, 2)])
    paid = f"max(X - {show(low)}, 0)" if low > start else f"(X - {show(low)})"
    paid = f"min({paid}, {show(high - low)})" if exponential or high < start + width else paid
    if exponential:
        some, top = mp.exp(-real(low)), mp.exp(-real(high))
        law = {(0, 0): 1 - some, (0, 1): some, (high - low, 1): -top, (high - low, 0): top}
        return "exponential(1)", paid, law
    scale, shift = rng.choice([1, 1, 2, -1]), rng.choice([0, 0, 1, -1])
    far, density = shift + scale * (high - low), 1 / (width * scale)
    law = {(shift, 0): (low - start) / width, (far, 0): (start + width - high) / width}
    law |= {(shift, 1): density, (far, 1): -density}
    size = f"uniform({show(start)}, {show(start + width)})"
    return size, f"{show(scale)} * {paid} + {show(shift)}", law


def losses(rng):
    """Deductibles, limits and a common cause, with thresholds on the total's point masses."""
    exponential, n, storm = rng.random() < 0.4, rng.randint(5, 8), between(rng, 0.1, 0.5)
    number = real if exponential else Fraction
    kinds = [(between(rng, 0.1, 0.9), *_loss(rng, exponential)) for _ in range(rng.randint(1, 3))]
    parts, shared = [rng.choice(kinds) for _ in range(n)], rng.choice([0, 0, 0, 2, n])
    text = lines(
        f"{show(storm)}::storm.\nhit(I) :- between(1, {shared}, I), storm.",
        (
            f"{show(p)}::hit({i}). x({i}) ~ {size}. loss({i}) ~ val(0) :- \\+ hit({i}).\n"
            f"loss({i}) ~ val(V) :- hit({i}), X is x({i}), V is {paid}."
            for i, (p, size, paid, _) in enumerate(parts, 1)
        ),
        f"total ~ val(T) :- T is {' + '.join(f'loss({i + 1})' for i in range(n))}.",
    )

    def total(hit):
        chances = [1] * hit + [number(part[0]) for part in parts[hit:]]
        own = zip(chances, parts, strict=True)
        return reduce(_convolved, (_mixed((p, x[-1]), (1 - p, {(0, 0): 1})) for p, x in own))

    law = _mixed((number(storm), total(shared)), (1 - number(storm), total(0)))

    def below(t, strict):
        def basic(x, order):
            if exponential and order:
                return mp.gammainc(order, 0, real(x), regularized=True)
            return 1 if exponential else Fraction(x**order, math.factorial(order))

        reached = (key for key in law if key[0] < t or (key[0] == t and not strict))
        return sum(law[shift, order] * basic(t - shift, order) for shift, order in reached)

    atoms = sorted(shift for (shift, order), weight in law.items() if weight and not order)
    s, t = sorted(rng.choice([0, rng.choice(atoms), between(rng, -1, 8)]) for _ in range(2))
    goal, truth = rng.choice(
        [
            (f"total < {show(t)}", below(t, True)),
            (f"total =< {show(t)}", below(t, False)),
            (f"total > {show(t)}", 1 - below(t, False)),
            (f"total >= {show(t)}", 1 - below(t, True)),
            (f"total >= {show(s)}, total =< {show(t)}", below(t, False) - below(s, True)),
        ]
    )
    error = 1e-35 if exponential else 0
    if rng.random() < 0.3 and (rest := 1 - below(s, False)) > 1e-9:
        given = (f"total > {show(s)}",)
        return Case(text, f"total > {show(t)}", (1 - below(t, False)) / rest, given, error)
    return Case(text, goal, truth, error=error)


def pairs(rng):
    """An autoregression of order two stays in a band. The oracle is a Gauss rule at each step."""
    n, a, b = rng.randint(5, 7), between(rng, -1, 1), rng.choice([-1, 1]) * between(rng, 0.2, 0.6)
    noises = {"normal(": stats.norm, "logistic(": stats.logistic, "student_t(1, ": stats.cauchy}
    (name, law), scale = rng.choice(list(noises.items())), between(rng, 0.7, 1.2)
    lo, hi, start = between(rng, -3, -1), between(rng, 1, 3), between(rng, -1, 1)
    middle, sign = between(rng, -0.5, 0.5), rng.choice([1, -1])
    seen = {i: between(rng, -1, 1) for i in rng.sample(range(1, n + 1), rng.choice([0, 0, 2]))}
    text = lines(
        f"e(_) ~ {name}0, {show(scale)}).\nx(-1) ~ val(0).\nx(0) ~ val({show(start)}).",
        "x(I) ~ val(V) :- I > 0, J is I - 1, K is I - 2,",
        f"  V is {show(a)} * x(J) + {show(b)} * x(K) + {show(sign)} * e(I).",
        f"out :- between(1, {n}, I), (x(I) < {show(lo)} ; x(I) > {show(hi)}).",
        "y(I) ~ normal(x(I), 1).",
    )
    nodes, weights = np.polynomial.legendre.leggauss(32)
    pieces = list(pairwise(map(float, (lo, middle, hi))))
    x = np.concatenate([left + (right - left) * (nodes + 1) / 2 for left, right in pieces])
    weights = np.concatenate([(right - left) / 2 * weights for left, right in pieces])
    mass, before, last = np.ones((1, 1)), np.zeros(1), np.array([float(start)])
    for i in range(1, n + 1):
        mean = float(b) * before[:, None] + float(a) * last
        mass = np.einsum("ij,ijk->jk", mass, law.pdf(x, mean[..., None], float(scale))) * weights
        mass *= stats.norm.pdf(float(seen[i]), x) if i in seen else 1
        before, last = last, x
    goal, truth = f"x({n}) > {show(middle)}", mass[:, x > float(middle)].sum()
    if not seen:
        return Case(text, f"\\+ out, {goal}", truth, error=1e-9, effort=4)
    given = ("\\+ out", *(f"y({i}) ~= {show(value)}" for i, value in seen.items()))
    return Case(text, goal, truth / mass.sum(), given, error=1e-9, effort=4)
