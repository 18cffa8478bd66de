"""Proved bounds on the logs of far gamma and beta tails, from series with bounded remainders.

Each tail is a leading term times S(0), where S(k) = 1 + ratio(k) * S(k + 1) and S(k) >= 0.
The ratios fall with k, so S(k) <= 1 / (1 - ratio(k)); once they are negative, S(k) <= 1.
"""

from collections.abc import Callable

import numpy as np

from hplp_solver.numerics.interval import INF, Interval, outward

MOST_TERMS = 200
NEGLIGIBLE = 1e-13  # Of the sum.


def _log_sum(ratio: Callable[[int], Interval]) -> Interval:
    """Stops once no entry has terms that both fall and matter."""
    total, partial, term = Interval(0.0, INF), Interval.exact(0), Interval.exact(1)
    for k in range(MOST_TERMS):
        step = ratio(k)
        rest = term * Interval(0.0, (1 / (1 - step.clip(0.0, 1.0))).hi)
        total = total.meet(partial + rest)
        if k and not np.any((step.magnitude() < 1) & (rest.magnitude() > NEGLIGIBLE * partial.lo)):
            break
        partial, term = partial + term, term * step
    return outward.log(total)


def log_gamma_tail(shape: np.ndarray, at: np.ndarray, upper: bool) -> Interval:
    a, x = Interval.point(shape), Interval.point(at)
    if upper:
        lead = (a - 1) * outward.log(x) - x - outward.lgamma(a)
        return (lead + _log_sum(lambda k: (a - (k + 1)) / x)).clip(-INF, 0.0)
    lead = a * outward.log(x) - x - outward.lgamma(a + 1)
    return (lead + _log_sum(lambda k: x / (a + (k + 1)))).clip(-INF, 0.0)


def log_beta_tail(first: np.ndarray, second: np.ndarray, x: Interval, y: Interval) -> Interval:
    """The lower tail at x, where y is 1 - x."""
    a, b = Interval.point(first), Interval.point(second)
    lead = a * outward.log(x) + (b - 1) * outward.log(y)
    lead += outward.lgamma(a + b) - outward.lgamma(a + 1) - outward.lgamma(b)
    odds = (x / y).clip(0.0, INF)
    return (lead + _log_sum(lambda k: (b - (k + 1)) / (a + (k + 1)) * odds)).clip(-INF, 0.0)
