"""The weighted mean of a bounded statistic, from the samples of its weight's integral.

It is r exactly where the mean of weight * (statistic - r) is 0. That difference varies far less
than either integral, so this is tighter than dividing two intervals.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.envelopes.integrals import TOTAL, Batch, SampledIntegral
from hplp_solver.envelopes.streams import Hits
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval


def weighted(hits: Hits, values: Interval, limits: tuple[float, float]) -> BatchTally:
    """Of the weight times a value that is always within `limits`."""
    weights = hits.weights
    if weights.lo is weights.hi and values.lo is values.hi:
        products = Interval.point(weights.lo * values.lo)
    else:
        products = Interval(
            np.where(values.lo < 0, weights.hi, weights.lo) * values.lo,
            np.where(values.hi < 0, weights.lo, weights.hi) * values.hi,
        )
    least, most = hits.bound * min(limits[0], 0), hits.bound * max(limits[1], 0)
    return BatchTally.of(products, hits.size, (least, most))


@dataclass(frozen=True)
class Indicator:
    """Of a query, less `shift`. Two of the observed nodes say where it is sure and possible."""

    sure: int
    possible: int
    shift: float

    def __call__(self, hits: Hits) -> BatchTally:
        sure, possible = hits.values.lo[self.sure] == 1, hits.values.hi[self.possible] > 0
        least = sure - self.shift
        most = least if (sure == possible).all() else possible - self.shift
        return weighted(hits, Interval(least, most), (-self.shift, 1 - self.shift))


class Ratio:
    def __init__(self, risk: float, guess: float) -> None:
        self.guess, self.likely = guess, WHOLE_LINE  # The statistic is to be shifted by `guess`.
        self._sequence = ConfidenceSequence(risk)
        self._count = 0
        # Sums over the samples so far: of weight * statistic, of the weight, and of their doubt.
        self._top = self._bottom = self._doubt = 0.0

    @property
    def weight(self) -> float:
        """About the weight's integral."""
        return self._bottom / max(self._count, 1)

    @property
    def known(self) -> bool:
        """Whether samples have moved the guess."""
        return self._bottom > 0

    @property
    def undecided(self) -> float:
        """About how much of the width no number of samples can remove."""
        return self._doubt / self._bottom if self.known else 0.0

    def add(
        self, integral: SampledIntegral, batches: list[Batch], place: int, base: int, aim: float
    ) -> None:
        """Tally `place` is the shifted statistic's, and tally `base` that of the weight."""
        shift, known = self.guess, self.known
        for batch in batches:
            own = {name: tallies[place] for name, tallies in batch.items()}
            if known:
                # What the streams miss of the weight may carry either extreme of the statistic.
                [tallies, *_] = batch.values()
                least, most = tallies[place].limits
                missed = integral.missed(batch) / tallies[TOTAL].limits[1]
                self._sequence.add(own, aim * self.weight, (missed * least, missed * most), shift)
            count = sum(tally.size for tally in own.values())
            low = sum(tally.means[0] for tally in own.values())
            high = sum(tally.means[1] for tally in own.values())
            weight = sum(tallies[base].means[1] for tallies in batch.values())
            self._top += count * ((low + high) / 2 + shift * weight)
            self._doubt += count * (high - low)
            self._bottom += count * weight
            self._count += count
        self.guess = self._top / self._bottom if self.known else self.guess

    def narrow(self, scale: Interval) -> Interval:
        """Given a likely interval for the weight's integral."""
        if scale.lo > 0 and scale.hi < INF:
            self.likely = self.likely.meet(self._sequence.interval(scale))
        return self.likely
