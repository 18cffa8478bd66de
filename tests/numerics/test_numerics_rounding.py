"""The a-priori bounds on rounding, against exact fractions, on inputs that round one way."""

import math
from fractions import Fraction

import numpy as np
import pytest

from hplp_solver.numerics import semiring, sums, taylor
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.products import after_roundings
from hplp_solver.numerics.rounding import around, centred, inflated, roundoff, widened
from hplp_solver.numerics.taylor import Taylor

exact = np.frompyfunc(Fraction, 1, 1)
HALF_ULP = 2.0**-53
KINDS = {
    "absorbed": lambda rng, n: np.append(1.0, np.full(n - 1, HALF_ULP)),
    "rounded up": lambda rng, n: np.append(1.0, np.full(n - 1, 1.001 * HALF_ULP)),
    "equal": lambda rng, n: np.full(n, 0.1),
    "cancelling": lambda rng, n: rng.normal(size=n) * 10.0 ** rng.integers(-8, 8, n),
    "subnormal": lambda rng, n: rng.random(n) * 1e-310,
}


@pytest.fixture(params=KINDS)
def terms(request):
    return KINDS[request.param](np.random.default_rng(1), 1500)


def holds(found, truth):
    return np.all((exact(found.lo) <= truth) & (truth <= exact(found.hi)))


def test_sums_in_any_order(terms):
    truth, size = exact(terms).sum(), np.abs(terms).sum()
    in_turn = np.cumsum(terms)[-1]
    assert abs(Fraction(in_turn) - truth) <= roundoff(size, len(terms))
    for layout in terms, np.stack([terms] * 2, axis=1), np.stack([terms] * 2).T:
        found = sums.bounded_sum(layout)
        assert holds(found, truth) and np.all(found.hi - found.lo <= 1e-13 * size + 1e-320)
    if terms.min() > 1e-300:
        assert holds(widened(in_turn, len(terms)), truth) and inflated(in_turn) >= truth
        mass = after_roundings(in_turn / 256, in_turn / 256, len(terms))
        assert mass.lo <= truth / 256 <= mass.hi


def test_sums_of_zeros_and_infinities():
    found = sums.bounded_sum(
        np.array([[0, 1, 1, -1e308, 1e308], [0, np.inf, -np.inf, -1e308, 1e308]])
    )
    assert found.lo[0] == found.hi[0] == 0 and found.hi[1] == np.inf and found.hi[2] == -np.inf
    assert found.hi[3] > -np.inf and found.lo[4] < np.inf


def test_products(terms):
    other = np.full(len(terms), 1 / 3)
    assert holds(sums.bounded_dot(terms, other), exact(terms) @ exact(other))


@pytest.mark.parametrize("direct", [True, False])
def test_correlations(terms, direct):
    long = np.random.default_rng(2).random(2 * len(terms))
    found, slack = sums.correlate(terms, long, direct)
    for k in 0, 777, len(found) - 1:
        window = long[k : k + len(terms)]
        allowed = slack + direct * roundoff(np.abs(terms) @ window, len(terms))
        assert abs(Fraction(found[k]) - exact(terms) @ exact(window)) <= allowed


def test_log_sums():
    import mpmath

    logs = np.array([0.0, *[-36.8] * 999, -700, -1e4]) + 1e-3
    with mpmath.workdps(50):
        found = sums.log_sum(Interval.point(logs))
        assert found.lo <= mpmath.log(mpmath.fsum(map(mpmath.exp, logs))) <= found.hi


def test_centres_and_radii(terms):
    lo, hi = np.minimum(terms[1:], terms[:-1]), np.maximum(terms[1:], terms[:-1])
    centre, radius = centred(Interval(lo, hi))
    for end in exact(lo), exact(hi):
        assert np.all(abs(end - exact(centre)) <= exact(radius))
    assert holds(around(centre, radius), exact(centre) + exact(radius))


def test_summed_and_averaged_models(terms):
    terms = np.abs(terms)
    truth = exact(terms).sum()
    total = semiring.summed(Taylor(terms, {}, 0 * terms, terms, terms))
    assert holds(total.range, truth) and abs(Fraction(total.centre) - truth) <= total.radius
    wide = Taylor(np.float64(0), dict(enumerate(terms)), np.float64(0), -np.inf, np.inf)
    assert holds(taylor.averaged(wide, dict.fromkeys(wide.slopes, Interval(1.0, 1.0))).range, truth)


def test_the_reach_of_a_model_with_very_many_axes():
    slopes = {0: 1.0} | dict.fromkeys(range(1, 20_000), HALF_ULP)
    assert Taylor(0.0, slopes, 0.0, -math.inf, math.inf).reach >= 1 + 19_999 * HALF_ULP


@np.errstate(all="ignore")
def test_a_sum_keeps_its_sign_down_to_zero():
    x, crossing = Taylor.flat([0.0, 0.0], [1.0, 1.0]), Taylor.flat([0.0, -1e-300], [1.0, 1.0])
    total = taylor.linear([(2.0, x), (1e-300, crossing)])
    assert total.lo[0] == 0 > total.lo[1] and taylor.linear([(-1.0, -x)]).lo[0] == 0
