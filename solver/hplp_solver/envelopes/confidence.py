"""Confidence sequences for sums of means of bounded variables, by betting.

For X with mean m, and any c and stake s chosen beforehand with s (X - c) > -1, the factor
(1 + s (X - c)) / exp(s (m - c)) has mean at most 1. By Ville's inequality a product of such
factors ever reaches 1 / risk with probability at most `risk`, whenever one looks. That bounds
the stake-weighted sum of the m's from below; -X gives the upper bound. Waudby-Smith and Ramdas
(2024) describe the method.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hplp_solver.numerics.interval import INF, TINY, Interval
from hplp_solver.numerics.rounding import inflated

MOST_LOSS = 0.8  # The share of its capital that a bet may lose on one sample.
# Half the risk goes to a bettor who aims at the tolerance, and half to these shares of 1 / sd.
STAKES = 0.5 ** np.arange(14)
MEMORY = 0.7  # How much of what earlier batches showed of a stream is kept at each new one.
SMALLEST_RANGE = 1e-100  # Below this, squares of samples could underflow.


class BatchTally(NamedTuple):
    """Of a batch of X, each known to lie in [low, high]. Arrays have entries for low and -high."""

    size: int
    mean: np.ndarray
    variance: np.ndarray
    least: np.ndarray
    floor: np.ndarray  # Proved to be below every possible sample.

    @property
    def means(self) -> tuple[float, float]:
        return self.mean[0], -self.mean[1]

    @property
    def limits(self) -> tuple[float, float]:
        return self.floor[0], -self.floor[1]

    @staticmethod
    def of(samples: Interval, count: int, limits: tuple[float, float]) -> BatchTally:
        """The samples beyond those given are 0."""
        low, high = samples.lo, samples.hi
        found, zeros = [], count - len(low)
        for x in (low,) if low is high else (low, high):
            mean = x.sum() / count
            offsets = x - mean
            variance = (offsets @ offsets + zeros * mean * mean) / count
            found.append((mean, variance))
        least, most = low.min(initial=0 if zeros else INF), high.max(initial=0 if zeros else -INF)
        return BatchTally(
            count,
            np.array([found[0][0], -found[-1][0]]),
            np.array([found[0][1], found[-1][1]]),
            np.array([least, -most]),
            np.array([limits[0], -limits[1]]),
        )

    @staticmethod
    def of_hits(hits: int, count: int) -> BatchTally:
        """Of samples that are 1 or 0."""
        share, ends = hits / count, np.array([0.0, -1.0])
        return BatchTally(
            count, np.array([share, -share]), np.full(2, share * (1 - share)), ends, ends
        )


class History(NamedTuple):
    """What earlier batches showed of a stream. The moments favour the latest."""

    total: int
    weight: float
    mean: np.ndarray
    variance: np.ndarray

    @staticmethod
    def before(tally: BatchTally) -> History:
        return History(0, 0.0, tally.mean, tally.variance)

    def after(self, tally: BatchTally) -> History:
        weight = MEMORY * self.weight + tally.size
        mean, variance = (
            old + tally.size / weight * (new - old)
            for old, new in ((self.mean, tally.mean), (self.variance, tally.variance))
        )
        return History(self.total + tally.size, weight, mean, variance)

    def centre(self, side: int, tally: BatchTally) -> float:
        return max(self.mean[side], tally.floor[side])


def _penalty(loss: np.ndarray) -> np.ndarray:
    """log(1 + x) >= x - penalty * x ** 2 for all x >= -loss, as Fan, Grama and Liu show."""
    loss = np.maximum(loss, 1e-3)  # So that the difference keeps most of its digits.
    return inflated((-np.log1p(-loss) - loss) / (loss * loss))


class ConfidenceSequence:
    """Each batch has a tally from each of some streams, whose means add up to scale * (m - shift).

    Both ends of `interval` hold at all times together, but for a chance of `risk`.
    """

    def __init__(self, risk: float) -> None:
        shares = np.array([1 / 2, *[1 / 2 / len(STAKES)] * len(STAKES)])
        self._thresholds = -np.log(shares) - math.log(risk / 2)
        self._gains, self._stakes, self._shifts = np.zeros((3, 2, len(shares)))
        self._seen: dict[str, History] = {}
        self.threshold = float(self._thresholds[0])

    def add(
        self,
        tallies: Mapping[str, BatchTally],
        aim: float,
        missed: tuple[float, float] = (0.0, 0.0),
        shift: float = 0.0,
        optional: str | None = None,
    ) -> None:
        """`aim` is the half-width wanted of the sum, and `missed` encloses what no stream covers.

        The `optional` stream is never negative, so that the lower end can do without it. Nothing
        but the tallies' means, variances and least values may depend on this batch.
        """
        if all(name in self._seen for name in tallies):
            for side in (side for side in (0, 1) if math.isfinite(missed[side])):
                own = {k: tally for k, tally in tallies.items() if side or k != optional}
                self._bet(
                    side, own, aim, -missed[1] if side else missed[0], -shift if side else shift
                )
        for name, tally in tallies.items():
            self._seen[name] = self._seen.get(name, History.before(tally)).after(tally)

    def _stakes_for(self, side: int, tallies: Mapping[str, BatchTally], aim: float) -> np.ndarray:
        """Each bettor's stake on a whole batch, of which it reads only the sizes and limits."""
        variance, span = TINY, 0.0
        for name, tally in tallies.items():
            seen, centre = self._seen[name], self._seen[name].centre(side, tally)
            # As if one sample had been as high as can be: a run of zeros must not invite all in.
            unseen = np.square(tally.floor[1 - side] + centre) / seen.total
            variance += (seen.variance[side] + unseen) / tally.size
            span = max(span, max(centre - tally.floor[side], SMALLEST_RANGE) / tally.size)
        count = sum(tally.size for tally in tallies.values())
        wanted = np.array([aim / variance, *(math.sqrt(count) / math.sqrt(variance) * STAKES)])
        return np.minimum(wanted, MOST_LOSS / span)

    def _bet(
        self, side: int, tallies: Mapping[str, BatchTally], aim: float, missed: float, shift: float
    ) -> None:
        stakes = self._stakes_for(side, tallies, aim)
        gains = stakes * missed
        for name, tally in tallies.items():
            assert tally.least[side] >= tally.floor[side], "a sample lies beyond its proved range"
            each, centre = stakes / tally.size, self._seen[name].centre(side, tally)
            squares = tally.size * (tally.variance[side] + (tally.mean[side] - centre) ** 2)
            loss = each * (centre - tally.least[side])
            gains = gains + stakes * tally.mean[side] - _penalty(loss) * each * each * squares
        staked = stakes > 0
        self._gains[side] += np.where(staked, gains, 0.0)
        self._stakes[side] += stakes
        self._shifts[side] += stakes * shift

    def interval(self, scale: Interval | None = None) -> Interval:
        """Of m, given an enclosure of the scale; by default that is 1."""
        excess = (self._gains - self._thresholds) / self._stakes
        if scale is not None:
            excess = excess / np.where(excess > 0, scale.hi, scale.lo)
        ends = np.fmax.reduce(self._shifts / self._stakes + excess, axis=1, initial=-INF)
        return Interval(float(ends[0]), float(-ends[1]))
