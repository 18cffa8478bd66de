"""Sums of losses that may each be zero, against mixtures that have closed forms."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, special

import hplp

TOTAL = "t ~ val(T) :- aggregate_all(sum(C), (fails(I), cost(I) ~= C), T).\n"


def program(chances, laws, total=TOTAL):
    parts = enumerate(zip(chances, laws, strict=True))
    return total + "".join(f"{p}::fails({i}). cost({i}) ~ {law}.\n" for i, (p, law) in parts)


def halves_of_shape(chances, halves):
    """Gammas of one scale add their shapes. This is the law of twice the total shape."""
    law = np.ones(1)
    for p, half in zip(chances, halves, strict=True):
        law = np.convolve(law, [1 - p, *[0] * (half - 1), p])
    return law


def gamma_tail(law, x, upper=True):
    shapes = np.arange(1, len(law)) / 2
    tails = (special.gammaincc if upper else special.gammainc)(shapes, x / 2)
    return law[1:] @ tails + (0 if upper else law[0])


def gammas(rng):
    size = rng.randint(5, 9)
    chances = [rng.choice([1e-5, 0.02, 0.3, 0.9]) for _ in range(size)]
    halves = [rng.choice([1, 2, 3, 8]) for _ in range(size)]
    x, upper = rng.choice([(0.05, False), (3, False), (9, True), (110, True)])
    text = program(chances, [f"gamma({half / 2}, 2)" for half in halves])
    return text, x, upper, gamma_tail(halves_of_shape(chances, halves), x, upper)


def normals(rng):
    parts = [(rng.choice([0.1, 0.6]), rng.randint(-3, 9), rng.randint(1, 3)) for _ in range(8)]
    x = rng.choice([-6, 0, 11, 70])
    truth = 0.0
    for failed in itertools.product([False, True], repeat=len(parts)):
        chance = math.prod(p if f else 1 - p for f, (p, _, _) in zip(failed, parts, strict=True))
        chosen = list(itertools.compress(parts, failed))
        mean, sd = sum(m for _, m, _ in chosen), math.hypot(*(s for _, _, s in chosen))
        truth += chance * (special.ndtr((mean - x) / sd) if chosen else x < 0)
    text = program([p for p, _, _ in parts], [f"normal({m}, {s})" for _, m, s in parts])
    return text, x, True, truth


def below(ways, x):
    """P(sum <= x), where each term's CDF is a sum of weight * max(x - end, 0) ** power."""
    truth = 0
    for way in itertools.product(*ways):
        weights, ends, powers = zip(*way, strict=True)
        if x >= sum(ends):
            k = sum(powers)
            truth += math.prod(weights) * (x - sum(ends)) ** k / math.factorial(k)
    return truth


def uniforms(rng):
    parts = [
        (Fraction(rng.randint(1, 7), 8), rng.randint(-2, 3), rng.randint(1, 4)) for _ in "12345"
    ]
    x = rng.randint(-1, 8)
    ways = [[(1 - p, 0, 0), (p / w, a, 1), (-p / w, a + w, 1)] for p, a, w in parts]
    laws = [f"uniform({a}, {a + w})" for _, a, w in parts]
    return program([float(p) for p, _, _ in parts], laws), x, False, float(below(ways, x))


def deductibles(rng):
    """What an exponential exceeds a deductible by is exponential again. Each part adds a fee."""
    size, x = rng.randint(5, 12), rng.choice([0.5, 6, 40])
    total = "t ~ val(T) :- aggregate_all(sum(max(C - 3, 0) + I), (fails(I), cost(I) ~= C), T).\n"
    text = program([1] * size, ["exponential(0.5)"] * size, total)
    law = halves_of_shape([math.exp(-1.5)] * size, [2] * size)
    return text, x + sum(range(size)), True, gamma_tail(law, x)


def limits(rng):
    """Uniform losses, each up to a limit, and one that is fixed."""
    parts = [(Fraction(rng.randint(1, 7), 8), Fraction(rng.randint(2, 9), 5)) for _ in "123456"]
    ways = [
        [(1 - p, 0, 0), (p / 2, 0, 1), (-p / 2, c, 1), (p * (1 - c / 2), c, 0)] for p, c in parts
    ]
    ways[-1] = [(1 - parts[-1][0], 0, 0), (parts[-1][0], parts[-1][1], 0)]
    x, upper = Fraction(rng.randint(1, 25), 5), rng.random() < 0.5
    total = TOTAL.replace("sum(C)", "sum(min(C, L))").replace("fails(I)", "fails(I), limit(I, L)")
    total += "".join(f"limit({i}, {float(c)}).\n" for i, (_, c) in enumerate(parts))
    text = program([float(p) for p, _ in parts], ["uniform(0, 2)"] * 5 + ["val(2)"], total)
    return text, float(x), upper, float(abs(upper - below(ways, x)))


@pytest.mark.parametrize("family", [gammas, normals, uniforms, deductibles, limits])
@pytest.mark.parametrize("seed", range(2))
def test_every_step_holds_the_truth(family, seed):
    text, x, upper, truth = family(random.Random(seed))
    for answer in hplp.parse(text).refine(f"t {'>' if upper else '=<'} {x}", rel_eps=1e-3, risk=0):
        assert answer.lower <= truth * (1 + 1e-11) and truth * (1 - 1e-11) <= answer.upper
    assert answer.status == "converged"


CHANCES, HALVES = [0.03 + i % 7 / 50 for i in range(12)], [2 + i % 4 for i in range(12)]
PLANT = program(CHANCES, [f"gamma({half / 2}, 2)" for half in HALVES])
LAW = halves_of_shape(CHANCES, HALVES)


def test_a_curve_and_its_quantiles():
    model = hplp.parse(PLANT)
    band = model.cdf("t", risk=0)
    truths = np.array([gamma_tail(LAW, x, upper=False) if x >= 0 else 0 for x in band.points])
    assert (band.lower <= truths + 1e-12).all() and (truths - 1e-12 <= band.upper).all()
    assert (band.upper - band.lower).max() <= 2e-3
    at_zero, high = model.quantile("t", [0.1, 0.999])
    assert (at_zero.lower, at_zero.upper, high.status) == (0, 0, "converged")
    assert high.lower <= optimize.brentq(lambda x: gamma_tail(LAW, x) - 1e-3, 1, 99) <= high.upper


def test_the_mean_beyond_a_limit():
    shapes = np.arange(1, len(LAW)) / 2
    truth = LAW[1:] @ (2 * shapes * special.gammaincc(shapes + 1, 10)) / gamma_tail(LAW, 20)
    answer = hplp.parse(PLANT).expect("t", given="t > 20", risk=0)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


def test_a_common_cause():
    storm = "sky ~ {0.1: storm, 0.9: calm}. 0.5::fails(I) :- sky ~= storm, between(0, 11, I)."
    laws = halves_of_shape([(1 + p) / 2 for p in CHANCES], HALVES), LAW
    truth = 0.1 * gamma_tail(laws[0], 30) + 0.9 * gamma_tail(laws[1], 30)
    answer = hplp.parse(PLANT + storm).query("t > 30", risk=0)
    assert answer.status == "converged" and answer.lower <= truth <= answer.upper


def test_two_totals_keep_their_own_laws():
    totals = "".join(
        f"{name} :- aggregate_all(sum(C), (fails(I), I mod 2 =:= {k}, cost(I) ~= C), T), T > 9.\n"
        for k, name in enumerate(["even", "odd"])
    )
    for k, answer in enumerate(hplp.parse(PLANT + totals).query_all(["even", "odd"])):
        truth = gamma_tail(halves_of_shape(CHANCES[k::2], HALVES[k::2]), 9)
        assert answer.lower <= truth <= answer.upper


def test_a_choice_that_both_scales_a_loss_and_shapes_its_law():
    text = """k(_) ~ {0.6: 3, 0.4: 1}. n(_) ~ binomial(1, 0.5). x(I) ~ beta(k(I), 1 + n(I)).
        loss(I) ~ val(V) :- V is max(k(I) * x(I) - 1, 0)."""
    edges = np.linspace(1 / 3, 1, 2001)  # Each cell is a loss of 0.001.
    cells = 0.3 * np.diff(special.betainc(3, 1, edges) + special.betainc(3, 2, edges))
    # Losses that are rounded down, and then up.
    laws = np.append(1 - cells.sum() + cells[0], cells[1:]), np.append(1 - cells.sum(), cells)
    least, most = (np.polynomial.polynomial.polypow(law, 5)[3001:].sum() for law in laws)
    answer = hplp.parse(text).query(" + ".join(f"loss({i})" for i in range(5)) + " > 3", risk=0)
    assert answer.status == "converged" and answer.lower <= most and least <= answer.upper
