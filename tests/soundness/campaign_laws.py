"""Every distribution, from its textbook formulas in mpmath and NumPy's own samplers."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from campaign_cases import between, call, chance, magnitude, mp, real, rounded

INF = mp.inf


class Standard(NamedTuple):
    """A law before it is shifted and scaled. Each function takes the shapes last."""

    cdf: Callable
    sf: Callable
    density: Callable
    mean: Callable
    draw: Callable
    support: tuple = (-INF, INF)


def gamma_below(z, a):
    return mp.gammainc(a, 0, z, regularized=True) if z < a + 1 else 1 - gamma_above(z, a)


def gamma_above(z, a):
    return mp.gammainc(a, z, INF, regularized=True) if z >= a + 1 else 1 - gamma_below(z, a)


def beta_below(z, a, b):
    """By its continued fraction, since mpmath's own can take minutes on large shapes."""
    if z > (a + 1) / (a + b + 2):
        return 1 - beta_below(1 - z, b, a)
    c, d, fraction = mp.one, mp.zero, mp.one
    for step in itertools.count(1):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = z * top / ((a + step - 1) * (a + step))
        c, d = 1 + term / c, 1 / (1 + term * d)
        fraction *= c * d
        if abs(c * d - 1) < 1e-48:
            return z**a * (1 - z) ** b / (a * mp.beta(a, b) * fraction)


def student_below(z, df):
    tail = beta_below(df / (df + z * z), df / 2, mp.mpf(0.5)) / 2
    return tail if z < 0 else 1 - tail


def _laplace_below(z):
    return mp.exp(z) / 2 if z < 0 else 1 - mp.exp(-z) / 2


def _triangle_below(z, mode):
    return z * z / mode if z <= mode else 1 - (1 - z) ** 2 / (1 - mode)


def _exp(z):
    """Saturates where a double exponential would otherwise exhaust mpmath."""
    return mp.exp(min(z, 10**4))


# fmt: off
STANDARD = {
    "normal": Standard(
        mp.ncdf, lambda z: mp.ncdf(-z), mp.npdf, lambda: 0, lambda r, n: r.standard_normal(n)),
    "laplace": Standard(
        _laplace_below, lambda z: _laplace_below(-z), lambda z: mp.exp(-abs(z)) / 2, lambda: 0,
        lambda r, n: r.laplace(size=n)),
    "logistic": Standard(
        lambda z: 1 / (1 + mp.exp(-z)), lambda z: 1 / (1 + mp.exp(z)),
        lambda z: mp.sech(z / 2) ** 2 / 4, lambda: 0, lambda r, n: r.logistic(size=n)),
    "gumbel": Standard(
        lambda z: mp.exp(-_exp(-z)), lambda z: -mp.expm1(-_exp(-z)),
        lambda z: mp.exp(-z - _exp(-z)), lambda: +mp.euler, lambda r, n: r.gumbel(size=n)),
    "student_t": Standard(
        student_below, lambda z, df: student_below(-z, df),
        lambda z, df: (1 + z * z / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(df / 2, 0.5),
        lambda df: 0 if df > 1 else None, lambda r, n, df: r.standard_t(df, n)),
    "exponential": Standard(
        lambda z: -mp.expm1(-z), lambda z: mp.exp(-z), lambda z: mp.exp(-z), lambda: 1,
        lambda r, n: r.standard_exponential(n), (0, INF)),
    "gamma": Standard(
        gamma_below, gamma_above, lambda z, a: z ** (a - 1) * mp.exp(-z) / mp.gamma(a),
        lambda a: a, lambda r, n, a: r.standard_gamma(a, n), (0, INF)),
    "inverse_gamma": Standard(
        lambda z, a: gamma_above(1 / z, a), lambda z, a: gamma_below(1 / z, a),
        lambda z, a: z ** (-a - 1) * mp.exp(-1 / z) / mp.gamma(a),
        lambda a: 1 / (a - 1) if a > 1 else None,
        lambda r, n, a: 1 / np.maximum(r.standard_gamma(a, n), 1e-200), (0, INF)),
    "weibull": Standard(
        lambda z, k: -mp.expm1(-min(z**k, 1e99)), lambda z, k: mp.exp(-min(z**k, 1e99)),
        lambda z, k: k * z ** (k - 1) * mp.exp(-min(z**k, 1e99)), lambda k: mp.gamma(1 + 1 / k),
        lambda r, n, k: r.weibull(k, n), (0, INF)),
    "lognormal": Standard(
        lambda z, m, s: mp.ncdf(mp.log(z), m, s), lambda z, m, s: mp.ncdf(-mp.log(z), -m, s),
        lambda z, m, s: mp.npdf(mp.log(z), m, s) / z, lambda m, s: mp.exp(m + s * s / 2),
        lambda r, n, m, s: r.lognormal(m, s, n), (0, INF)),
    "uniform": Standard(
        lambda z: z, lambda z: 1 - z, lambda z: 1, lambda: 0.5, lambda r, n: r.random(n), (0, 1)),
    "triangular": Standard(
        _triangle_below, lambda z, c: _triangle_below(1 - z, 1 - c),
        lambda z, c: 2 * z / c if z < c else 2 * (1 - z) / (1 - c), lambda c: (1 + c) / 3,
        lambda r, n, c: r.triangular(0, c, 1, n), (0, 1)),
    "beta": Standard(
        beta_below, lambda z, a, b: beta_below(1 - z, b, a),
        lambda z, a, b: z ** (a - 1) * (1 - z) ** (b - 1) / mp.beta(a, b),
        lambda a, b: a / (a + b), lambda r, n, a, b: r.beta(a, b, n), (0, 1)),
}
# fmt: on
STANDARD["gaussian"] = STANDARD["normal"]
SYMMETRIC = ["normal", "laplace", "logistic", "student_t"]


@dataclass
class Continuous:
    name: str
    shapes: tuple = ()
    loc: Fraction = Fraction(0)
    scale: Fraction = Fraction(1)

    def __str__(self):
        name, shapes, loc, scale = self.name, self.shapes, self.loc, self.scale
        parameters = {
            "gaussian": (loc, scale * scale),
            "exponential": (1 / Fraction(scale),),
            "uniform": (loc, loc + scale),
            "triangular": (loc, loc + scale * sum(shapes), loc + scale),
            **dict.fromkeys(["beta", "lognormal"], shapes),
            **dict.fromkeys(["gamma", "inverse_gamma", "weibull"], (*shapes, scale)),
        }
        return call(name, *parameters.get(name, (*shapes, loc, scale)))

    def _at(self, function, x, left, right):
        if isinstance(x, Fraction):
            z = real((x - self.loc) / self.scale)
        else:
            z = (x - real(self.loc)) / real(self.scale)
        lo, hi = STANDARD[self.name].support
        return real(left if z <= lo else right if z >= hi else function(z, *map(real, self.shapes)))

    def cdf(self, x):
        return self._at(STANDARD[self.name].cdf, x, 0, 1)

    def sf(self, x):
        return self._at(STANDARD[self.name].sf, x, 1, 0)

    def density(self, x):
        return self._at(STANDARD[self.name].density, x, 0, 0) / real(self.scale)

    def mass(self, lo, hi):
        """Of the values above `lo`, up to and including `hi`."""
        left = self.cdf(lo)
        return self.cdf(hi) - left if left < 0.5 else self.sf(lo) - self.sf(hi)

    def mean(self):
        mean = STANDARD[self.name].mean(*map(real, self.shapes))
        return None if mean is None else real(self.loc) + real(self.scale) * mean

    def ends(self):
        return [self.loc + self.scale * z for z in STANDARD[self.name].support if abs(z) < INF]

    def point(self, rng, far=False):
        """A typical value, or one far out in a tail."""
        standard, generator = STANDARD[self.name], np.random.default_rng(rng.getrandbits(32))
        z = rounded(min(standard.draw(generator, 1, *map(float, self.shapes))[0], 1e100), 4)
        if far and standard.support[0] == -INF:
            z = rng.choice([-1, 1]) * magnitude(rng, 0.5, 1.7)
        elif far and standard.support[1] == INF:
            z *= rng.choice([magnitude(rng, 0.3, 2), magnitude(rng, -8, -0.3)])
        elif far:
            z = rng.choice([z * magnitude(rng, -9, -1), 1 - (1 - z) * magnitude(rng, -6, -1)])
        return self.loc + self.scale * z


def continuous(rng, extreme=False, names=tuple(STANDARD)):
    name = rng.choice(names)

    def shape():
        return magnitude(rng, -1.5, 2.7) if extreme else between(rng, 0.5, 4)

    scale = magnitude(rng, -9, 9) if extreme else between(rng, 0.5, 2.5)
    loc = between(rng, -2, 2) * scale * (magnitude(rng, 0, 6) if extreme else 1)
    if name == "beta":
        return Continuous(name, (shape(), shape()))
    if name == "lognormal":
        sigma = magnitude(rng, -3, 1) if extreme else between(rng, 0.2, 1)
        return Continuous(name, (between(rng, -1, 1) * (20 if extreme else 1), sigma))
    if name in ("gamma", "inverse_gamma", "weibull", "exponential"):
        return Continuous(name, () if name == "exponential" else (shape(),), scale=scale)
    shapes = {"student_t": (shape(),), "triangular": (between(rng, 0, 1),)}
    return Continuous(name, shapes.get(name, ()), loc, scale)


@dataclass
class Count:
    name: str
    parameters: tuple

    def __str__(self):
        return call(self.name, *self.parameters)

    def _tails(self, x):
        if abs(x) == INF:
            return (0, 1) if x < 0 else (1, 0)
        k, (*rest, last) = mp.floor(real(x)), map(real, self.parameters)
        if self.name == "uniform_int":
            share = min(max((k - rest[0] + 1) / (last - rest[0] + 1), 0), 1)
            return share, 1 - share
        if k < 0 or (self.name == "binomial" and k >= rest[0]):
            return (0, 1) if k < 0 else (1, 0)
        if self.name == "poisson":
            return gamma_above(last, k + 1), gamma_below(last, k + 1)
        if self.name == "binomial":
            n = rest[0]
            return beta_below(1 - last, n - k, k + 1), beta_below(last, k + 1, n - k)
        r = rest[0] if rest else mp.one
        return beta_below(last, r, k + 1), beta_below(1 - last, k + 1, r)

    def cdf(self, x):
        return real(self._tails(x)[0])

    def sf(self, x):
        return real(self._tails(x)[1])

    mass = Continuous.mass

    def mean(self):
        *rest, last = self.parameters
        first = rest[0] if rest else 1
        means = {"poisson": last, "binomial": first * last, "uniform_int": (first + last) / 2}
        return means[self.name] if self.name in means else first * (1 - last) / last

    def point(self, rng, far=False):
        mean = float(self.mean())
        reach = rng.choice([-1, 1]) * rng.uniform(3, 30) if far else rng.gauss(0, 1)
        return Fraction(max(round(mean + reach * (abs(mean) + 0.5) ** 0.5), min(int(mean), 0)))


def count(rng, extreme=False):
    size = magnitude(rng, -6, 3) if extreme else between(rng, 0.5, 4)
    p, start = chance(rng, 0.6 * extreme), Fraction(rng.randint(-3, 3))
    many = Fraction(int(size) + rng.randint(1, 4))
    rate = max(p, Fraction(1, 50) if extreme else Fraction(1, 4))
    return rng.choice(
        [
            Count("poisson", (size,)),
            Count("binomial", (many, p)),
            Count("geometric", (rate,)),
            Count("negative_binomial", (min(size, Fraction(30)), rate)),
            Count("uniform_int", (start, start + many)),
        ]
    )
