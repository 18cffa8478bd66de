"""Gamma and beta integrals to 40 digits and more, at shapes where mpmath's own are too slow."""

from decimal import Decimal, localcontext
from itertools import count

import mpmath

mp = mpmath.mp.clone()
mp.dps = 70


def _fraction(terms, *numbers):
    """1 / (b0 + a1 / (b1 + ...)) by Lentz's method, in decimals because they are fast."""
    with localcontext(prec=70):
        pairs = terms(*(Decimal(mp.nstr(number, 70)) for number in numbers))
        value = c = next(pairs)[1]
        d = 0
        for a, b in pairs:
            d, c = 1 / (b + a * d or Decimal("1e-999")), b + a / c or Decimal("1e-999")
            value *= c * d
            if abs(c * d - 1) < Decimal("1e-60"):
                return 1 / mp.mpf(str(value))


def _lower_gamma_terms(a, x):
    yield 0, a
    for k in count():
        yield -(a + k) * x, a + 2 * k + 1
        yield (k + 1) * x, a + 2 * k + 2


def _upper_gamma_terms(a, x):
    return ((k * (a - k), x - a + 2 * k + 1) for k in count())


def _beta_terms(a, b, x):
    yield 0, Decimal(1)
    for k in count():
        yield -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)), 1
        yield (k + 1) * (b - k - 1) * x / ((a + 2 * k + 1) * (a + 2 * k + 2)), 1


def gamma_tails(a, x):
    a, x = mp.mpf(a), mp.mpf(x)
    if x <= 0:
        return mp.zero, mp.one
    lead = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x < a + 4:
        lower = lead * _fraction(_lower_gamma_terms, a, x)
        return lower, 1 - lower
    upper = lead * _fraction(_upper_gamma_terms, a, x)
    return 1 - upper, upper


def beta_tails(a, b, x, y=None):
    """Give y = 1 - x too where x is within 1e-30 of 1."""
    a, b, x = mp.mpf(a), mp.mpf(b), mp.mpf(x)
    y = 1 - x if y is None else mp.mpf(y)
    if x <= 0 or y <= 0:
        return (mp.zero, mp.one) if x <= 0 else (mp.one, mp.zero)
    if x * (b + 1) > y * (a + 1):
        return beta_tails(b, a, y, x)[::-1]
    log_beta = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
    lead = mp.exp(a * mp.log(x) + b * mp.log(y) - log_beta) / a
    lower = lead * _fraction(_beta_terms, a, b, x)
    return lower, 1 - lower


# Each law maps x and parameters, all mpmath numbers, to (P(X <= x), P(X > x), density or mass).

BELOW, ABOVE = (mp.zero, mp.one, mp.zero), (mp.one, mp.zero, mp.zero)


def _exp(x):
    return mp.exp(x) if x > -1e40 else mp.mpf(10) ** -(10**39)  # Anything so small will do.


def _normal(x, mean, sd):
    z = (x - mean) / sd
    far = gamma_tails(0.5, z * z / 2)[1] / 2
    return *((far, 1 - far) if z < 0 else (1 - far, far)), mp.npdf(z) / sd


def _laplace(x, location, scale):
    far = mp.exp(-abs(x - location) / scale) / 2
    return *((far, 1 - far) if x < location else (1 - far, far)), far / scale


def _logistic(x, location, scale):
    lower, upper = (1 / (1 + mp.exp(sign * (x - location) / scale)) for sign in (-1, 1))
    return lower, upper, lower * upper / scale


def _student_t(x, df, location, scale):
    square = ((x - location) / scale) ** 2
    far = beta_tails(df / 2, 0.5, df / (df + square), square / (df + square))[0] / 2
    density = (1 + square / df) ** (-(df + 1) / 2) / (mp.sqrt(df) * mp.beta(df / 2, 0.5) * scale)
    return *((far, 1 - far) if x < location else (1 - far, far)), density


def _gumbel(x, location, scale):
    t = mp.exp(min((location - x) / scale, 1000))
    return _exp(-t), -mp.expm1(-t) if t < 1e3 else mp.one, t * _exp(-t) / scale


def _weibull(x, shape, scale):
    if x <= 0:
        return BELOW
    t = (x / scale) ** shape
    return -mp.expm1(-t) if t < 1e3 else mp.one, _exp(-t), shape * t / x * _exp(-t)


def _gamma(x, shape, scale):
    if x <= 0:
        return BELOW
    z = x / scale
    return *gamma_tails(shape, z), z**shape * mp.exp(-z) / (x * mp.gamma(shape))


def _inverse_gamma(x, shape, scale):
    if x <= 0:
        return BELOW
    upper, lower, density = _gamma(1 / x, shape, 1 / scale)
    return lower, upper, density / x**2


def _lognormal(x, mu, sigma):
    if x <= 0:
        return BELOW
    lower, upper, density = _normal(mp.log(x), mu, sigma)
    return lower, upper, density / x


def _uniform(x, lo, hi):
    inside = (x - lo) / (hi - lo), (hi - x) / (hi - lo), 1 / (hi - lo)
    return BELOW if x < lo else ABOVE if x > hi else inside


def _triangular(x, lo, mode, hi):
    if x <= lo or x >= hi:
        return BELOW if x <= lo else ABOVE
    near, side = (x - lo, mode - lo) if x < mode else (hi - x, hi - mode)
    density = 2 * near / side / (hi - lo)
    area = density * near / 2
    return *((area, 1 - area) if x < mode else (1 - area, area)), density


def _beta(x, a, b):
    density = x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b) if 0 < x < 1 else mp.zero
    return *beta_tails(a, b, x), density


def _categorical(x, *weights):
    lower = sum(w for i, w in enumerate(weights) if i <= x)
    upper = sum(w for i, w in enumerate(weights) if i > x)
    return mp.mpf(lower), mp.mpf(upper), mp.mpf(dict(enumerate(weights)).get(mp.floor(x), 0))


def _poisson(x, mean):
    if (k := mp.floor(x)) < 0:
        return BELOW
    return *gamma_tails(k + 1, mean)[::-1], mean**k * mp.exp(-mean) / mp.factorial(k)


def _binomial(x, n, p):
    if not 0 <= (k := mp.floor(x)) <= n:
        return BELOW if k < 0 else ABOVE
    tails = beta_tails(k + 1, n - k, p)[::-1] if k < n else ABOVE[:2]
    return *tails, mp.binomial(n, k) * p**k * (1 - p) ** (n - k)


def _negative_binomial(x, r, p):
    if (k := mp.floor(x)) < 0:
        return BELOW
    return *beta_tails(r, k + 1, p), mp.binomial(k + r - 1, k) * p**r * (1 - p) ** k


def _uniform_int(x, lo, hi):
    return _uniform(mp.floor(x) + 1, lo, hi + 1) if x >= lo else BELOW


LAWS = {
    "normal": _normal,
    "gaussian": lambda x, mean, variance: _normal(x, mean, mp.sqrt(variance)),
    "laplace": _laplace,
    "logistic": _logistic,
    "student_t": _student_t,
    "gumbel": _gumbel,
    "exponential": lambda x, rate: _weibull(x, 1, 1 / rate),
    "weibull": _weibull,
    "gamma": _gamma,
    "inverse_gamma": _inverse_gamma,
    "lognormal": _lognormal,
    "uniform": _uniform,
    "triangular": _triangular,
    "beta": _beta,
    "flip": lambda x, p: _categorical(x, 1 - p, p),
    "categorical": _categorical,
    "poisson": _poisson,
    "binomial": _binomial,
    "geometric": lambda x, p: _negative_binomial(x, 1, p),
    "negative_binomial": _negative_binomial,
    "uniform_int": _uniform_int,
}


def law(name, x, parameters):
    if mp.isinf(x):
        return BELOW if x < 0 else ABOVE
    return LAWS[name](mp.mpf(x), *map(mp.mpf, parameters))
