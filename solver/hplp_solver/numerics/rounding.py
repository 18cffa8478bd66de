"""How far rounding can move the result of a computation, bounded a priori."""

from __future__ import annotations

import math
from typing import Any

from hplp_solver.numerics.interval import EPS

SAFETY = 1 + 1e-8  # Covers the rounding of a long computation that only makes an upper bound.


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
