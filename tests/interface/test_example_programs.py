"""Each program in programs/ against a value that is computed here by other means."""

import json
import math
import re
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import integrate, special

import hplp

Phi = special.ndtr


def phi(z):
    return np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def over_normal(function):
    return integrate.quad(lambda z: phi(z) * function(z), -12, 12, epsabs=1e-14, limit=200)[0]


def gamma_density(x, shape, scale):
    return np.exp(special.xlogy(shape - 1, x / scale) - x / scale - math.lgamma(shape)) / scale


def diagnosis():
    def some_fail(parts):
        return over_normal(lambda z: 1 - (0.9999 * Phi((60 - 20 - 5 * z) / 5)) ** parts)

    return some_fail(1) / some_fail(10)


def engine():
    def mean(function):
        return integrate.quad(lambda t: gamma_density(t, 20, 5) * function(t), 0, 400)[0]

    pump_works = mean(lambda t: 0.999 * Phi((80 - t) / 5))
    both_work = mean(lambda t: 0.999 * Phi((80 - t) / 5) * 0.9998 * Phi((65 - t) / 5))
    return (1 - pump_works) / (1 - both_work)


def buys(price, sd, subsidised, shape, scale):
    def at(mean):
        return over_normal(lambda z: special.gammaincc(shape, max(mean + sd * z, 0) / scale))

    return subsidised * at(price + 50) + (1 - subsidised) * at(price)


def all_positive(covariance, mean=(0, 0)):
    """P(X > 0, Y > 0) for two normals."""
    (xx, xy), (_, yy) = covariance
    slope, rest = xy / math.sqrt(xx), math.sqrt(yy - xy * xy / xx)
    start = -mean[0] / math.sqrt(xx)
    return integrate.quad(lambda z: phi(z) * Phi((mean[1] + slope * z) / rest), start, 12)[0]


def tug_of_war():
    won = stronger = 0
    for pulls in product((1, 0.5), repeat=4):
        chance = math.prod(0.9 if pull == 1 else 0.1 for pull in pulls)
        forms = np.array([np.array(pulls) * [1, 1, -1, -1], [1, 0, -1, 0]])
        mean, covariance = 10 * forms.sum(axis=1), 4 * forms @ forms.T
        won += chance * Phi(mean[0] / math.sqrt(covariance[0, 0]))
        stronger += chance * all_positive(covariance, mean)
    return stronger / won


def trueskill():
    """P(ann is stronger than cat) and ann's mean, by Gauss-Legendre over skill differences."""
    nodes, weights = np.polynomial.legendre.leggauss(80)
    lead = np.concatenate([50 * nodes - 50, 50 * nodes + 50])[:, None]  # ann - cat
    bob = 100 * nodes  # bob - (ann + cat) / 2, independent of the lead
    noise = 15 * math.sqrt(2)
    weight = (
        np.tile(weights, 2)[:, None] * weights * phi(lead / 200**0.5) * phi(bob / 150**0.5)
        * Phi((lead / 2 - bob) / noise) * Phi((bob + lead / 2) / noise) * Phi(lead / noise)
    )  # fmt: skip
    weight /= weight.sum()
    return (weight * (lead > 0)).sum(), 100 + (weight * (lead / 2 - bob / 3)).sum()


def tolerance_stack():
    """By inverting the characteristic function of length - housing, whose mean is -0.2."""
    variance = 2 * 0.02**2 + 0.03**2

    def term(t):
        return (
            np.sinc(0.05 * t / math.pi) ** 8 * np.exp(-variance * t * t / 2) * np.sin(0.2 * t) / t
        )

    return 0.5 - integrate.quad(term, 0, 300, limit=200)[0] / math.pi


def schedule():
    nodes, weights = np.polynomial.legendre.leggauss(60)
    on_time = 0
    for low, high, rising in ((4, 6, True), (6, 11, False)):
        testing = (low + (high - low) * (nodes + 1) / 2)[:, None]
        density = 2 / 7 * (testing - 4) / 2 if rising else 2 / 7 * (11 - testing) / 5
        design = (36 - testing) * (nodes + 1) / 2
        left = 36 - testing - design
        both = special.gammainc(6, left / 2) * Phi((np.log(left) - 2.4) / 0.3)
        cells = np.outer(weights, weights) * (high - low) / 2 * (36 - testing) / 2
        on_time += (cells * density * gamma_density(design, 8, 1) * both).sum()
    return 1 - on_time


def lifetimes():
    """P(shape > 1), P(a new life < 30) and the mean shape, over the logarithm of the scale."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    k = np.concatenate([(nodes + 1) / 2, 8 + 7 * nodes])[:, None]
    scale = np.exp(4.5 + 6 * nodes)
    weight = np.outer([*weights / 2, *weights * 7], weights) * k * np.exp(-k) * phi(6 * nodes)
    for life in (55, 66, 87, 98, 120, 143, 150, 150):
        hazard = (life / scale) ** k
        weight = weight * np.exp(-hazard) * (k * hazard if life < 150 else 1)
    values = k > 1, -np.expm1(-((30 / scale) ** k)), k
    return [(weight * value).sum() / weight.sum() for value in values]


def burglary():
    weight = dict.fromkeys((True, False), 0)
    rings = {(1, 1): 0.999, (1, 0): 0.91, (0, 1): 0.06, (0, 0): 0.05}
    for (burglar, quake), alarm in rings.items():
        prior = (0.001 if burglar else 0.999) * (0.002 if quake else 0.998)
        weight[burglar] += prior * (alarm * 0.95 * 0.01 + (1 - alarm) * 0.1 * 0.7)
    return weight[True] / sum(weight.values())


def plant():
    def pumps_fail(z):
        duty, standby = (
            -math.expm1(-((8760 / scale / math.exp(0.3 * z)) ** shape))
            for shape, scale in ((1.6, 30000), (1.2, 22000))
        )
        return duty**2 * (1 - (1 - standby) * 0.95)

    valves_work = over_normal(lambda z: math.exp(-8760 * (1 / 4e6 + 1 / 2.5e6) / math.exp(0.6 * z)))
    return 1 - (1 - over_normal(pumps_fail)) * valves_work * (1 - 0.02 * 0.03)


def pumps():
    sigma = math.log(3) / special.ndtri(0.95)
    return 0.001 + 0.999 * over_normal(lambda z: math.expm1(-0.01 * math.exp(sigma * z)) ** 2)


def urn():
    wood, metal = 0.3 / 2, 0.7 / 3
    large = wood * special.betaincc(4, 2, 0.4) + metal * special.betaincc(2, 3, 0.4)
    return large / (wood + metal)


def heavy(mean):
    return Phi((mean + 0.5 - 3) / math.sqrt(1.1))


APPLE, BANANA = (166, 7, 0.3, 10, 18), (140, 9, 0.5, 12, 10)


def tracking():
    """A Kalman filter on the position and the slip."""
    mean, covariance, motion = np.zeros(2), np.diag([1, 0.09]), np.array([[1, -1], [0, 1]])
    for push, reading in (1, 0.6), (1, 1.9), (2, 3.1), (0, 3.3):
        mean = motion @ mean + [push, 0]
        covariance = motion @ covariance @ motion.T + np.diag([0.25, 0])
        gain = covariance[0] / (covariance[0, 0] + 1)
        mean = mean + gain * (reading - mean[0])
        covariance = covariance - np.outer(gain, covariance[0])
    return Phi((mean[0] - 3) / math.sqrt(covariance[0, 0]))


CASES = [
    ("tracking", "past_gate:4", [], tracking),
    ("diagnosis", "fails(9)", ["fails(0)"], diagnosis),
    ("engine", "fails(fuel_pump)", [], engine),
    ("fruit", "buy(apple)", [], lambda: buys(*APPLE)),
    ("fruit", "buy(apple) ; buy(banana)", [], lambda: 1 - (1 - buys(*APPLE)) * (1 - buys(*BANANA))),
    ("widget", "heavy", [], lambda: 0.3 * heavy(2) + 0.7 * heavy(3)),
    ("widget", "machine ~= a", ["heavy"], lambda: 1 / (1 + 0.7 * heavy(3) / (0.3 * heavy(2)))),
    ("trueskill", "stronger(ann, cat)", [], lambda: trueskill()[0]),
    ("tug_of_war", "stronger(ann, cat)", [], tug_of_war),
    ("tolerance_stack", "jams", [], tolerance_stack),
    ("schedule", "late", [], schedule),
    ("lifetimes", "wears_out", [], lambda: lifetimes()[0]),
    ("lifetimes", "fails_early", [], lambda: lifetimes()[1]),
    ("medical_test", "ill", [], lambda: 0.008 / (0.008 + 0.99 * 0.096)),
    ("burglar_alarm", "burglary", [], burglary),
    ("biased_coin", "favours_heads", [], lambda: special.betaincc(9, 5, 0.5)),
    ("biased_coin", "heads_next", [], lambda: Fraction(9, 14)),
    ("geometric", "even", [], lambda: Fraction(2, 3)),
    ("reference_game", "means(blue_square)", [], lambda: Fraction(3, 5)),
    ("indian_gpa", "american", ["gpa ~= 4"], lambda: 1),
    ("indian_gpa", "american", ["gpa ~= 3"], lambda: Fraction(5, 7)),
    ("urn", "drew_large", [], urn),
    ("plant", "no_cooling", [], plant),
    ("pumps", "no_flow", [], pumps),
]
QUADRATURE_ERROR = 1e-9


@pytest.mark.parametrize(("name", "goal", "given", "oracle"), CASES)
def test_probability(root, name, goal, given, oracle):
    answer = hplp.load(root / "programs" / f"{name}.pl").query(goal, given)
    assert answer.status == "converged"
    assert answer.lower - QUADRATURE_ERROR <= oracle() <= answer.upper + QUADRATURE_ERROR


@pytest.mark.parametrize(
    ("name", "expression", "oracle"),
    [("trueskill", "skill(ann)", lambda: trueskill()[1]), ("biased_coin", "bias", lambda: 9 / 14)],
)
def test_mean(root, name, expression, oracle):
    answer = hplp.load(root / "programs" / f"{name}.pl").expect(expression)
    assert answer.status == "converged"
    assert answer.lower - QUADRATURE_ERROR <= oracle() <= answer.upper + QUADRATURE_ERROR


def shaft():
    """Strength is integrated exactly, and the rest by Gauss's rules in normal coordinates."""
    z, weights = np.polynomial.hermite_e.hermegauss(40)
    u, force, arm, torque = np.meshgrid(z, z, z, z, indexing="ij", sparse=True)
    force = 2600 - 300 * np.log(-special.log_ndtr(force))
    moment = np.hypot(force * (300 + 6 * arm), 0.75**0.5 * (900_000 + 120_000 * torque))
    sigma = math.sqrt(math.log1p(0.08**2))
    chance = Phi(np.log(32 * moment / (math.pi * (39.5 + Phi(u)) ** 3) / 400) / sigma + sigma / 2)
    return np.einsum("ijkl,i,j,k,l", chance, *[weights / weights.sum()] * 4)


def welds(text):
    """The mean effect of preheating, on a grid."""
    rows = re.findall(r"weld\(\d+, (\S+), (\S+), (\S+), (\w+)\)", text)
    effects = np.meshgrid(*[np.linspace(-3, 3, 25)] * 4, sparse=True)
    logs = -sum(effect**2 for effect in effects) / 8
    for *settings, cracked in rows:
        score = sum(float(x) * effect for x, effect in zip([1, *settings], effects, strict=True))
        logs = logs + special.log_expit(score if cracked == "true" else -score)
    return (np.exp(logs) * effects[2]).sum() / np.exp(logs).sum()


def test_wide_programs(root):
    folder = root / "programs"
    lower, upper = hplp.load(folder / "shaft.pl").query("yields", rel_eps=0.05, risk=1e-9).narrowest
    assert lower < shaft() < upper
    model = hplp.load(folder / "welds.pl")
    lower, upper = model.expect("effect(preheat)", eps=0.03, risk=1e-9).narrowest
    assert lower < welds((folder / "welds.pl").read_text()) < upper


def growth(text):
    """The mean rate. Given the three scales, on a grid, the readings are jointly normal."""
    girders = [json.loads(row) for row in re.findall(r"inspected\(\w, (\[.*?\])", text)]
    girder, year, length = np.array(
        [(g, y, x) for g, row in enumerate(girders) for y, x in enumerate(row, 1)]
    ).T
    z = np.array(list(product(np.linspace(-4, 3, 22), repeat=3)))
    rate, start, noise = np.exp(2 * (z + np.array([-1.5, -1, -1.5]))).T[..., None, None]
    years, same = np.outer(year, year), np.equal.outer(girder, girder)
    spread = 4 + 4 * years + same * (start + rate * years) + noise * np.eye(len(year))
    solved = np.linalg.solve(spread, length - 2)
    logs = -(solved @ (length - 2) + np.linalg.slogdet(spread)[1] + (z * z).sum(axis=1)) / 2
    return np.average(4 * solved @ year, weights=np.exp(logs - logs.max()))


def test_the_hierarchical_regression(root):
    path = root / "programs" / "growth.pl"
    rate = hplp.load(path).sample("rate", ess=1000, seed=1)
    assert rate.mean == pytest.approx(growth(path.read_text()), abs=5 * rate.stderr)
    assert rate.stderr < 0.01


def test_credal_ends(root):
    regions = list(enumerate((0.7, 0.2, 0.1)))
    pairs = [(a + b / 4, p * q) for (a, p), (b, q) in product(regions, regions)]
    answer = hplp.load(root / "programs" / "credal.pl").query("safe", eps=1e-9)
    assert answer.lower == pytest.approx(sum(p for least, p in pairs if least + 1.25 < 1.375))
    assert answer.upper == pytest.approx(sum(p for least, p in pairs if least < 1.375))


def test_the_chain_reversed_entails_its_last_part(root):
    text = (root / "programs" / "diagnosis.pl").read_text()
    model = hplp.parse(text.replace("parts(N), J is I + 1, J < N", "I > 0, J is I - 1"))
    answer = model.query("fails(9)", given="fails(0)")
    assert (answer.lower, answer.upper) == (1, 1)


def test_every_program_is_checked(root):
    names = {path.stem for path in (root / "programs").glob("*.pl")}
    assert names == {case[0] for case in CASES} | {"shaft", "welds", "growth", "credal"}
