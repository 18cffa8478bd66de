"""Long sums and sums of products, with their rounding enclosed, in whatever order NumPy adds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hplp_solver.numerics.interval import EPS, INF, Interval, quiet
from hplp_solver.numerics.rounding import around, roundoff, underflow

BLOCK = 64
DIRECT_PRODUCTS = 1 << 20  # Above this many, an FFT is faster.
FFT_STEPS = 32  # For each doubling of the size. Percival's bound for radix 2 is under 13 half-ulps.
LEAST_NORM = 1e-150  # Covers the squares that underflow.


def _sum_and_error(terms: np.ndarray) -> tuple[Any, Any]:
    """Sums of sums, so that the error grows with the logarithm of the length."""
    size, steps = np.abs(terms).sum(axis=0), 0
    while len(terms) > 4 * BLOCK:
        whole = len(terms) - len(terms) % BLOCK
        blocks = terms[:whole].reshape(BLOCK, whole // BLOCK, *terms.shape[1:]).sum(axis=0)
        terms, steps = np.concatenate([blocks, terms[whole:]]), steps + BLOCK
    return terms.sum(axis=0), roundoff(size, steps + len(terms))


@quiet
def bounded_sum(terms: Interval | np.ndarray) -> Interval:
    """Over the first axis. A sum of zeros is exact, and a log of 0 among the terms makes one."""
    x = Interval.of(terms)
    lo, below = _sum_and_error(x.lo)
    hi, above = (lo, below) if x.lo is x.hi else _sum_and_error(x.hi)
    if np.any(lost := hi == -INF):  # Unless a term is infinite, it overflowed.
        hi, above = np.where(lost & (x.hi.min(axis=0) > -INF), INF, hi), np.where(lost, 0, above)
    return Interval(np.fmax(lo - below, -INF), np.fmin(hi + above, INF))


@quiet
def bounded_dot(a: np.ndarray, b: np.ndarray) -> Interval:
    """Encloses a @ b."""
    return around(a @ b, roundoff(np.abs(a) @ np.abs(b), len(b)) + underflow(len(b)))


@quiet
def log_sum(logs: Interval) -> Interval:
    """The log of the sum of the exponentials."""
    ends = []
    for end, sign in ((logs.lo, -1), (logs.hi, 1)):
        top = float(np.max(end, initial=-INF))
        if math.isfinite(top):
            # An exponent above -745 is off by fewer half-ulps than that, and the others vanish.
            total = math.log(np.exp(end - top).sum())
            top += total + sign * roundoff(1 + abs(top), len(end) + 745)
        ends.append(np.float64(top))
    return Interval(*ends)


def correlate(short: np.ndarray, long: np.ndarray, direct: bool) -> tuple[np.ndarray, float]:
    """sum(short[i] * long[i + k]) for each k, and the part of its error that is absolute.

    The rest is at most the `roundoff` of each sum, in len(short) steps.
    """
    count = len(long) - len(short) + 1
    if direct or count * len(short) <= DIRECT_PRODUCTS:
        # As matrix products, BLOCK outputs a row, which is many times faster than np.correlate.
        band = sliding_window_view(np.pad(short, BLOCK - 1), BLOCK)[:, ::-1].copy()
        rows = sliding_window_view(np.pad(long, (0, BLOCK - 1)), len(band))[::BLOCK]
        parts = [rows[start : start + BLOCK].copy() @ band for start in range(0, len(rows), BLOCK)]
        return np.concatenate(parts).ravel()[:count], underflow(len(short))
    size = 1 << (len(long) - 1).bit_length()
    result = np.fft.irfft(np.fft.rfft(long, size) * np.fft.rfft(short, size).conj(), size)[:count]
    norms = (np.linalg.norm(short) + LEAST_NORM) * (np.linalg.norm(long) + LEAST_NORM)
    return result, float(FFT_STEPS * math.log2(size) * EPS * norms)
