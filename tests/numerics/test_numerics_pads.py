"""Every empirical pad, against mpmath over its range. HPLP_SOAK=1 tries many more points."""

import os

import numpy as np
import pytest
import scipy.special
from numerics_oracles import beta_tails, gamma_tails, mp

from hplp_solver.numerics import special
from hplp_solver.numerics.interval import ELEMENTARY_PAD, EPS, GAMMA_PAD, TINY, Interval, outward

POINTS = 30_000 if os.environ.get("HPLP_SOAK") else 150
MARGIN = 8


def spread(rng, least, greatest):
    return 10 ** rng.uniform(np.log10(least), np.log10(greatest), POINTS)


def mixed(rng, *choices):
    return np.choose(rng.integers(len(choices), size=POINTS), choices)


def signed(rng, sizes):
    return sizes * rng.choice([-1, 1], POINTS)


def shapes(rng, name):
    """Whole and half-whole shapes, and their neighbours, take paths of their own in SciPy."""
    least, greatest = special.PADS[name].shapes
    plain = mixed(rng, spread(rng, 0.1, 100), spread(rng, 0.1, 1e5), spread(rng, least, greatest))
    whole = np.ceil(plain)
    return mixed(rng, plain, plain, whole, whole, whole - 0.5, whole * (1 + signed(rng, EPS)))


def tail_masses(rng):
    return mixed(rng, rng.random(POINTS), 10 ** -spread(rng, 0.3, 300))


def assert_margin(values, truths, pads, *arguments):
    used = [float(abs(v - t) / p) for v, t, p in zip(values, truths, pads, strict=True)]
    worst = int(np.argmax(used))
    assert used[worst] <= 1 / MARGIN, (values[worst], [float(a[worst]) for a in arguments])


def assert_pad(name, values, truths, *arguments):
    pad = special.PADS[name]
    pads = np.abs(values) * EPS * pad.ulps(values, *arguments) + pad.floor
    assert_margin(values, truths, pads, *arguments)


@pytest.mark.parametrize(
    ("name", "least", "greatest", "both_signs"),
    [
        ("exp", 1e-20, 709, True),
        ("expm1", 1e-300, 709, True),
        ("log", 1e-320, 1e308, False),
        ("log1p", 1e-300, 1e300, False),
        ("log1p", 1e-300, 0.999999, True),
        ("sin", 1e-300, 1e15, True),
        ("cos", 1e-300, 1e15, True),
        ("tan", 1e-300, 1e15, True),
        ("atan", 1e-300, 1e300, True),
    ],
)
def test_elementary_functions(name, least, greatest, both_signs):
    rng = np.random.default_rng(1)
    x = mixed(rng, spread(rng, least, greatest), spread(rng, 0.01, min(greatest, 100)))
    x = signed(rng, x) if both_signs else x
    values = getattr(np, name)(x)
    truths = [getattr(mp, name)(point) for point in x]
    assert_margin(values, truths, np.abs(values) * ELEMENTARY_PAD + TINY, x)


def test_power():
    rng = np.random.default_rng(2)
    x = mixed(rng, spread(rng, 1e-300, 1e300), spread(rng, 0.5, 2))
    y = signed(rng, spread(rng, 1e-3, 700)) / np.abs(np.log(x))
    values = np.power(x, y)
    assert_margin(values, list(map(mp.power, x, y)), values * ELEMENTARY_PAD + TINY, x, y)


@pytest.mark.parametrize(("name", "truth"), [("gammaln", mp.loggamma), ("digamma", mp.digamma)])
def test_log_gamma_and_its_slope(name, truth):
    rng = np.random.default_rng(3)
    x = mixed(rng, spread(rng, 1e-300, 1e300), spread(rng, 0.01, 1e4), spread(rng, 0.5, 15))
    values = getattr(scipy.special, name)(x)
    assert_margin(values, list(map(truth, x)), (np.abs(values) + 1) * GAMMA_PAD, x)


def test_normal_integral():
    rng = np.random.default_rng(4)
    z = signed(rng, mixed(rng, spread(rng, 1e-20, 40), *rng.uniform(0, [[4], [40]], (2, POINTS))))
    assert_pad("ndtr", scipy.special.ndtr(z), list(map(mp.ncdf, z)), z)
    z = mixed(rng, z, z, -spread(rng, 1, 1e150))
    truths = [mp.log(gamma_tails(0.5, mp.mpf(t) ** 2 / 2)[1] / 2) for t in z]
    truths = [log if t < 0 else mp.log1p(-mp.exp(log)) for t, log in zip(z, truths, strict=True)]
    assert_pad("log_ndtr", scipy.special.log_ndtr(z), truths, z)


def test_error_functions():
    rng = np.random.default_rng(7)
    x = mixed(rng, spread(rng, 1e-300, 30), *rng.uniform(0, [[1.5], [30]], (2, POINTS)))
    x = signed(rng, x)
    assert_pad("erf", scipy.special.erf(x), list(map(mp.erf, x)), x)
    assert_pad("erfc", scipy.special.erfc(x), list(map(mp.erfc, x)), x)


def test_normal_quantile():
    rng = np.random.default_rng(8)
    p = mixed(rng, tail_masses(rng), 0.5 + signed(rng, spread(rng, 1e-16, 0.49)))
    p = mixed(rng, p, p, 1 - spread(rng, 1e-16, 0.5), spread(rng, 1e-323, 1e-300))
    values = scipy.special.ndtri(p)
    # The start is within rounding of the root, so one of Newton's steps gives 30 digits.
    truths = [z - (mp.ncdf(z) - q) / mp.npdf(z) for z, q in zip(values, p, strict=True)]
    assert_pad("ndtri", values, truths, p)


def test_gamma_integral():
    rng = np.random.default_rng(5)
    a, mass = shapes(rng, "gammainc"), tail_masses(rng)
    x = mixed(rng, scipy.special.gammaincinv(a, mass), scipy.special.gammainccinv(a, mass))
    x = mixed(rng, x, x, x, spread(rng, 0.1, 10), spread(rng, 1e-300, 1e300))
    x = np.where(x > 0, x, spread(rng, 1e-320, 1))
    truths = list(map(gamma_tails, a, x))
    for upper in False, True:
        values = special._gamma_value(a, x, upper)
        assert_pad("gammainc", values, [pair[upper] for pair in truths], a, x)


def test_beta_integral():
    rng = np.random.default_rng(6)
    a, b, mass = shapes(rng, "betainc"), shapes(rng, "betainc"), tail_masses(rng)
    x = mixed(rng, scipy.special.betaincinv(a, b, mass), scipy.special.betainccinv(a, b, mass))
    anywhere = mixed(rng, rng.random(POINTS), spread(rng, 1e-12, 1), spread(rng, 1e-280, 1))
    x = np.where((x > 1e-280) & (x < 1) & (rng.random(POINTS) < 0.8), x, anywhere)
    x = np.where(x < special.NEAR_ONE, x, 1 - (1 - x))  # Makes 1 - x exact where it is used.
    lower, upper = zip(*map(beta_tails, a, b, x), strict=True)
    for values, truths in (
        (special._beta_value(a, b, x, 1 - x), lower),
        (special._beta_value(b, a, 1 - x, x), upper),
    ):
        assert_pad("betainc", values, truths, a, b)


@pytest.mark.parametrize("shape", [1e-13, 3e13])
@pytest.mark.parametrize("ratio", [1e-3, 0.9, 1.1, 50])
def test_untested_shapes_get_proved_bounds(shape, ratio):
    x = max(shape, 1) * ratio
    for upper, truth in enumerate(gamma_tails(shape, x)):
        log = special.gamma(Interval.point(shape), Interval.point(x), bool(upper), log=True)
        assert log.lo <= mp.log(truth) <= log.hi
    x = Interval.point(ratio / (1 + ratio))
    log = special.beta(Interval.point(shape), Interval.point(shape), x, 1 - x, log=True)
    assert log.lo <= mp.log(beta_tails(shape, shape, x.lo)[0]) <= log.hi


def test_the_least_log_gamma_is_enclosed():
    least = mp.loggamma(mp.findroot(mp.digamma, 1.46))
    assert least - 1e-13 < outward.lgamma(Interval(1.0, 2.0)).lo <= least
