"""How far rounding can move the result of a computation, bounded a priori.

Callers say what they computed, and never name the unit of rounding. `steps` is the most roundings
that any one term goes through, such as the length of a sum. `FREE_STEPS` more are always allowed
for, so a short formula needs no count.

After n roundings a term is off by at most n u / (1 - n u) of itself, where u is EPS / 2 (Higham,
Accuracy and Stability of Numerical Algorithms, lemma 3.1). Allowing n EPS leaves half to spare,
which covers the rounding of the bound itself.
"""

from __future__ import annotations

import math
from typing import Any

from hplp_solver.numerics.interval import EPS, TINY

FREE_STEPS = 16
SAFETY = 1 + 1e-8  # Covers the rounding of a long computation that only makes an upper bound.


def roundoff(size: Any, steps: Any = 0) -> Any:
    """Bounds the error of a sum of products whose sizes add up to `size`, apart from underflow."""
    return (steps + FREE_STEPS) * EPS * size


def underflow(products: Any = 1) -> Any:
    """Bounds what this many products or quotients can lose or gain below the normal doubles."""
    return products * TINY


def inflated(bound: Any) -> Any:
    """At least the exact value of an error bound, made without cancellation in up to 4e7 steps."""
    return bound * SAFETY


def rounding(terms: Any) -> Any:
    """Bounds the error of a sum of this many products, relative to the sum of their sizes."""
    return (terms + 16) * EPS


def pairwise_rounding(terms: int) -> float:
    """The same for NumPy's `sum` of a flat array, which adds pairwise in blocks of 128."""
    return (math.log2(terms) + 130) * EPS / 2


def fft_rounding(size: int) -> float:
    """Of a convolution by transforms of this size, relative to the product of the 2-norms."""
    # Percival's bound for radix 2 is under 13 log2(size) half-ulps.
    return 32 * math.log2(size) * EPS
