"""The weighted mean of a bounded statistic, from the samples of its weight's integral.

It is r exactly where the mean of weight * (statistic - r) is 0. That difference varies far less
than either integral, so this is tighter than dividing two intervals.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hplp_solver.envelopes.confidence import ConfidenceSequence, Tally
from hplp_solver.envelopes.integrals import Batch, SampledIntegral
from hplp_solver.envelopes.streams import Hits
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval


def weighted(hits: Hits, least: np.ndarray, most: np.ndarray, limits: tuple[float, float]) -> Tally:
    """Of the weight times a value that lies between `least` and `most`, and always in `limits`."""
    if hits.low is hits.high and least is most:
        low = high = hits.low * least
    else:
        low = np.where(least < 0, hits.high, hits.low) * least
        high = np.where(most < 0, hits.low, hits.high) * most
    return Tally.of(
        low, high, hits.size, (hits.bound * min(limits[0], 0), hits.bound * max(limits[1], 0))
    )


@dataclass(frozen=True)
class Indicator:
    """Of a query, less `shift`. Two of the observed nodes say where it is sure and possible."""

    sure: int
    possible: int
    shift: float

    def __call__(self, hits: Hits) -> Tally:
        sure, possible = hits.values[self.sure] == 1, hits.values[self.possible] > 0
        least = sure - self.shift
        most = least if (sure == possible).all() else possible - self.shift
        return weighted(hits, least, most, (-self.shift, 1 - self.shift))


class Ratio:
    def __init__(self, risk: float, guess: float) -> None:
        self.guess, self.likely = guess, WHOLE_LINE  # The statistic is to be shifted by `guess`.
        self._sequence = ConfidenceSequence(risk)
        self._top = self._bottom = self._doubt = 0.0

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
                first, total = (next(iter(batch.values()))[i] for i in (place, 0))
                missed = integral.missed(batch) * first.floor / -total.floor[1]
                scale = aim * self._bottom / self._count
                self._sequence.add(own, scale, (missed[0], -missed[1]), shift)  # type: ignore[arg-type]
            count = sum(tally.size for tally in own.values())
            means = sum(tally.mean for tally in own.values()) * count
            size = -sum(tallies[base].mean[1] for tallies in batch.values()) * count
            self._top += (means[0] - means[1]) / 2 + shift * size  # type: ignore[index]
            self._doubt -= np.sum(means)
            self._bottom += size
            self._count += count
        self.guess = self._top / self._bottom if self.known else self.guess

    _count = 0

    def narrow(self, scale: Interval) -> Interval:
        """Given a likely interval for the weight's integral."""
        if scale.lo > 0 and scale.hi < INF:
            self.likely = self.likely.meet(self._sequence.interval(scale))
        return self.likely
