"""How far rounding can move the result of a computation, bounded a priori.

Callers say what they computed, and never name the unit of rounding. `steps` is the most roundings
that any one term goes through, such as the length of a sum. `FREE_STEPS` more are always allowed
for, so a short formula needs no count.

After n roundings a term is off by at most n u / (1 - n u) of itself, where u is EPS / 2 (Higham,
Accuracy and Stability of Numerical Algorithms, lemma 3.1). Allowing n EPS leaves half to spare,
which covers the rounding of the bound itself.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hplp_solver.numerics.interval import EPS, INF, TINY, Interval, quiet

FREE_STEPS = 16
BELOW_ONE = 1 - EPS / 2  # The greatest double that is.


def roundoff(size: Any, steps: Any = 0) -> Any:
    """Bounds the error of a sum of products whose sizes add up to `size`, apart from underflow."""
    return (steps + FREE_STEPS) * EPS * size


def underflow(products: Any = 1) -> Any:
    """Bounds what this many products or quotients can lose or gain below the normal doubles."""
    return products * TINY


def inflated(bound: Any) -> Any:
    """At least the exact value of an error bound, made without cancellation in up to 4e7 steps."""
    return bound * (1 + 1e-8)


def widened(x: Any, steps: Any = 0) -> Interval:
    """Encloses a number or interval that was computed without cancellation or underflow."""
    return Interval.of(x).padded(roundoff(1.0, steps))


@quiet
def centred(x: Interval) -> tuple[Any, Any]:
    """A finite centre, and a radius around it that covers x."""
    centre = 0.5 * x.lo + 0.5 * x.hi
    if not np.isfinite(centre).all():
        centre = np.where(np.isfinite(centre), centre, 0.0)
    return centre, np.maximum(x.hi - centre, centre - x.lo) * (1 + 4 * EPS)


@quiet
def around(centre: Any, radius: Any) -> Interval:
    """For a radius that is a sum of a few sizes. NaN stands for an unknown value."""
    radius = radius * (1 + 1e-12) + (np.abs(centre) * (2 * EPS) + TINY)
    return Interval(np.fmax(centre - radius, -INF), np.fmin(centre + radius, INF))


def adjacent(x: Any, towards: float) -> Any:
    """The next double."""
    return np.nextafter(x, towards)
