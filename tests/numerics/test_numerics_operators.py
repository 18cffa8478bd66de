"""Every field of every operator's record, against mpmath.

A new operator is tested against the function of mpmath's that has its name, if TRUTHS has none.
"""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from numerics_oracles import mp

from hplp_solver.budget import Budget
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.record import on_arrays, on_intervals
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.regions.smt import decide

pytestmark = pytest.mark.filterwarnings("error")


def log_normal_cdf(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def normal_quantile(p):
    with mp.workdps(80):
        return mp.sqrt(2) * mp.erfinv(2 * p - 1) if 0 < p < 1 else None


TRUTHS = {
    op.MUL: operator.mul,
    op.DIV: operator.truediv,
    op.POW: lambda x, y: None if x == 0 > y else x**y,
    op.MIN: min,
    op.MAX: max,
    op.MOD: operator.mod,
    op.XLOGY: lambda x, y: x * mp.log(y) if y > 0 else 0 if x == y == 0 else None,
    op.ABS: abs,
    op.TRUNCATE: int,
    op.LGAMMA: lambda x: mp.loggamma(x) if x > 0 else None,
    op.DIGAMMA: lambda x: mp.digamma(x) if x > 0 else None,
    op.SOFTPLUS: lambda x: mp.log1p(mp.exp(x)),
    op.NORMAL_CDF: mp.ncdf,
    op.LOG_NORMAL_CDF: log_normal_cdf,
    op.NORMAL_QUANTILE: normal_quantile,
}
BINARY = list(TRUTHS)[:7]
for k in (2, 3, -1, -2, Fraction(1, 2), Fraction(3, 2), Fraction(-1, 4)):
    TRUTHS[op.power_by(k)] = lambda x, k=k: TRUTHS[op.POW](x, mp.mpf(float(k)))
ALL = [x for x in dict.fromkeys([*op.OPERATORS, *TRUTHS]) if x not in (op.PI, op.WEIBULL_POWER)]


def over(test=lambda record: True):
    return pytest.mark.parametrize("record", list(filter(test, ALL)), ids=lambda x: x.name)


def truth(record, *at):
    """None where the function has no real, finite value."""
    try:
        value = (TRUTHS.get(record) or getattr(mp, record.name))(*map(mp.mpf, at))
    except ZeroDivisionError:
        return None
    return None if value is None or isinstance(value, mp.mpc) or mp.isinf(value) else value


def boxes(rng, count=120):
    special = rng.choice([0, 1, -1, 2, -2, 3, 0.5, 1e-30, math.pi / 2, 30, -30, 800, -800], count)
    usual = rng.normal(0, rng.choice([0.5, 3], count))
    centres = np.where(rng.random(count) < 0.4, special, usual)
    reach = rng.choice([0, 0, 0, 1e-9, 0.1, 0.5, 1, 4, INF], (2, count))
    return centres, Interval(centres - reach[0], centres + reach[1])


def arguments(record, seed, count=120):
    rng = np.random.default_rng(seed)
    return zip(*(boxes(rng, count) for _ in range(1 + (record in BINARY))), strict=True)


def test_pi():
    assert op.PI.interval().lo < mp.pi < op.PI.interval().hi


def test_weibull_power():
    t = 10.0 ** np.arange(-8, 3, 0.5)
    spread = np.array(
        [float(mp.loggamma(1 + 2 * x) - 2 * mp.loggamma(1 + x)) for x in map(mp.mpf, t)]
    )
    x, record = Interval.point(spread).padded(1e-15), op.WEIBULL_POWER
    found, secants = record.interval(x), np.diff(t) / np.diff(spread)
    assert np.all((found.lo <= t) & (t <= found.hi)) and np.all((found.hi < found.lo + 1e-9)[10:])
    assert record.array(spread) == pytest.approx(t, rel=1e-4) and np.all(np.diff(secants) < 0)
    slopes = record.slope(Interval(spread[:-1], spread[1:]))
    assert np.all((slopes.lo <= secants) & (secants <= slopes.hi))


@over()
def test_domain_exact_and_array_agree_with_the_truth(record):
    centres, _ = arguments(record, 1)
    with np.errstate(all="ignore"):
        values = record.array(*centres)
    for value, *at in zip(values, *centres, strict=True):
        true, exactly = truth(record, *at), list(map(Fraction, at))
        assert record.domain.contains(exactly) == (true is not None) == (not np.isnan(value)), at
        if true is not None:
            assert value == pytest.approx(float(true), rel=1e-11, abs=1e-300), at
            if record.exact and (exact := record.exact(*exactly)) is not None:
                exact = mp.mpf(exact.numerator) / exact.denominator
                assert abs(exact - true) <= 1e-25 * abs(true), at


@over()
def test_intervals_are_true_and_tight_at_points(record):
    centres, ranges = arguments(record, 2)
    wide, narrow = record.interval(*ranges), on_intervals(record, *centres)
    assert np.all(wide.lo <= wide.hi)
    for i, at in enumerate(zip(*centres, strict=True)):
        verdict = record.domain.decide([(x.lo[i].item(), x.hi[i].item()) for x in ranges])
        true = truth(record, *at)
        assert verdict in (None, true is not None)
        if true is not None:
            for found in wide[i], narrow[i], record.interval(*(x[i] for x in ranges)):
                assert found.lo <= true <= found.hi, (at, [x[i] for x in ranges])
            if record is not op.MOD and abs(true) < 1e15:
                assert narrow[i].hi - narrow[i].lo < 1e-13 * (1 + abs(true)), at
            least, most = record.image
            assert (least is None or least <= true) and (most is None or true <= most)


@over(lambda record: record.partials)
def test_derivatives(record):
    rng = np.random.default_rng(3)
    args = rng.normal(0.4, rng.choice([0.3, 3], 20), (1 + (record in BINARY), 20))
    with np.errstate(all="ignore"):
        partials = record.derivative(record.array(*args), *args)
    step = mp.mpf(10) ** -12
    for position, partial in enumerate(partials):
        for found, at in zip(np.broadcast_to(partial, 20), args.T, strict=True):
            if (here := truth(record, *at)) is not None:
                moved = [x + step * (i == position) for i, x in enumerate(at)]
                slope = (truth(record, *moved) - here) / step
                assert found == pytest.approx(float(slope), rel=1e-7, abs=1e-10), at


@over(lambda record: record.has_slope)
def test_slope_curvature_and_monotonicity(record):
    [centres], [x] = arguments(record, 4)
    slopes, curvature = record.slope(x), record.curvature(x)
    assert np.any(curvature) and not np.isnan([slopes.lo, slopes.hi]).any()
    for i, centre in enumerate(centres):
        a, b = mp.mpf(max(x.lo[i], centre - 5)), mp.mpf(min(x.hi[i], centre + 5))
        first, middle, last = (truth(record, at) for at in (a, (a + b) / 2, b))
        if a < b and first is not None and last is not None:
            slope = (last - first) / (b - a)
            noise = 1e-28 * (abs(first) + abs(last))  # The oracle's own rounding.
            own = slopes.lo * np.ones(len(centres)), slopes.hi * np.ones(len(centres))
            assert own[0][i] - noise / (b - a) <= slope <= own[1][i] + noise / (b - a), x[i]
            assert slope * record.monotone >= 0
            if middle is not None:
                assert (first + last - 2 * middle) * int(curvature[i]) >= -noise, x[i]


@over(lambda record: record.growth)
def test_growth(record):
    sizes = np.concatenate([np.linspace(0, 5, 101), 10.0 ** np.arange(-30, 8)])
    for x in [*sizes, *-sizes]:
        if (true := truth(record, x)) is not None:
            assert abs(true) <= record.growth(on_intervals, Interval.point(x)).hi


@over(lambda record: record.inverse)
def test_inverses(record):
    assert record.monotone
    x = np.array([x for x in (-2.5, -0.7, 0.01, 0.3, 0.9, 2.5) if truth(record, x) is not None])
    y = record.array(x)
    assert record.inverse(on_arrays, y) == pytest.approx(x, rel=1e-10)
    found = record.inverse(on_intervals, on_intervals(record, x))
    assert np.all((found.lo <= x) & (x <= found.hi) & (found.hi - found.lo < 1e-9))


@over(lambda record: record in op.OPERATORS)
def test_smt_allows_the_true_value(record):
    graph, margin = Graph(), Fraction(1, 10**9)
    parts = []
    for i, x in enumerate((-3, -0.25, 0, 0.5, 2)):
        args = [graph.slot(2 * i + j) for j in range(1 + (record in BINARY))]
        node, at = graph.apply(record, *args), (x, 2)[: len(args)]
        parts += [graph.equal(a, graph.const(Fraction(v))) for a, v in zip(args, at, strict=True)]
        if (true := truth(record, *at)) is None:
            parts.append(graph.equal(node, graph.null))
        else:
            low, high = (graph.const(Fraction(float(true)) + step) for step in (-margin, margin))
            parts += [graph.less(low, node), graph.less(node, high)]
    assert decide(graph, graph.conjoin(parts), Budget(), 10) is not False
