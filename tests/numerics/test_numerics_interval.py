"""Interval operations against Fractions and mpmath, on scalars and on arrays."""

import itertools
import math
import operator
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from hplp_solver.numerics.interval import HUGE, INF, Interval, down, outward, up

pytestmark = pytest.mark.filterwarnings("error")

SIZES = [5e-324, 1e-200, 0.1, 1.0, 3.0, HUGE, INF]
ENDS = sorted([0.0, *SIZES, *(-size for size in SIZES)])
PAIRS = [(a, b) for a in ENDS for b in ENDS if a <= b and a < INF and b > -INF]


def inside(lo, hi):
    return {min(max(x, lo), hi) for x in (-HUGE, 0.0, HUGE)}


def as_array(lo, hi):
    return Interval(np.array([lo]), np.array([hi]))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_encloses_exact_results(operation):
    rng = np.random.default_rng(1)
    cases = [(PAIRS[i], PAIRS[j]) for i, j in rng.integers(len(PAIRS), size=(1200, 2))]
    cases += [(sorted(a), sorted(b)) for a, b in rng.normal(size=(200, 2, 2)).tolist()]
    together = operation(*(Interval(*np.array(side).T) for side in zip(*cases, strict=True)))
    for i, (a, b) in enumerate(cases):
        results = together[i], operation(Interval(*a), Interval(*b))
        results += (operation(as_array(*a), as_array(*b))[0],)
        for x, y in itertools.product(inside(*a), inside(*b)):
            if y or operation is not operator.truediv:
                truth = operation(Fraction(x), Fraction(y))
                assert all(float(r.lo) <= truth <= float(r.hi) for r in results), (a, b, results)


@pytest.mark.parametrize("make", [Interval, as_array])
def test_zeros_and_signs_stay_exact(make):
    zero, line, positive = make(0.0, 0.0), make(-INF, INF), make(0.0, INF)
    for result in zero * line, zero / positive, zero + zero, outward.xlogy(zero, zero):
        assert result.lo == 0 == result.hi
    small = make(1e-200, 1e-190)
    for result in (
        positive * positive, positive + positive, 1 / positive, small * small, -(small * -small),
        outward.square(line), outward.exp(line), outward.sqrt(line), outward.expm1(positive),
        outward.power(positive, 0.3), outward.log1p(positive),
    ):  # fmt: skip
        assert result.lo == 0


@pytest.mark.parametrize(
    "number", [0, 7, Fraction(1, 10), Fraction(-1, 3), 2**53 + 1, 10**400, Fraction(-1, 10**400)]
)
def test_exact_is_tightest(number):
    found = Interval.exact(number)
    assert float(found.lo) <= number <= float(found.hi)
    assert found.hi <= math.nextafter(found.lo, INF)
    assert (found.lo is found.hi) == (number in (0, 7))


def test_down_up_and_mid():
    x = np.array(ENDS)
    assert np.all(down(x)[1:] < x[1:]) and np.all(up(x)[:-1] > x[:-1])
    cells = Interval(*np.array(PAIRS).T)
    assert np.all((cells.lo <= cells.mid()) & (cells.mid() <= cells.hi) & np.isfinite(cells.mid()))


def test_scipy_loads_only_when_it_is_needed():
    code = (
        "import sys, hplp_solver.distributions.terms, hplp_solver.distributions as d\n"
        "import hplp_solver.numerics.interval as i\n"
        "d.FLIP.density(i.Interval.point(1), i.Interval.point(0.5))\n"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
