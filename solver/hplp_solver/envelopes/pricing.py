"""Which streams reach a precision with the least work. These estimates enter no interval."""

from __future__ import annotations

import math
from typing import NamedTuple

from hplp_solver.envelopes.confidence import MEMORY, MOST_LOSS, BatchTally
from hplp_solver.envelopes.streams import COVER, EXCESS, FITTED, PRIOR, Streams
from hplp_solver.numerics.interval import INF

HOPELESS = 1e9  # A bound this many times the integral is not sampled under.
LEAST_VARIANCE = 0.01  # Relative to the integral's square.
FEW_HITS = 30
STALE = 3  # An envelope that has shrunk by this factor is tried again.


class StreamOffer(NamedTuple):
    price: float  # The work to reach the precision from nothing.
    shares: dict[str, float]  # Of each stream, the samples for a unit of work.


class MeanSquare(NamedTuple):
    square: float  # The mean square of a stream's weights.
    bound: float  # Their bound at the time.


class Experience:
    """What the batches so far have shown of an integral, in its unit."""

    def __init__(self) -> None:
        self.moments: dict[str, MeanSquare] = {}
        self.hits = 0.0  # The effective number.
        self._sum = self._doubt = 0.0  # Of the batches' means, each times its hits.
        self._drawn = 0.0  # In samples for each unit of their bound.

    @property
    def estimate(self) -> float:
        """Until a sample hits, about as much as could have been missed."""
        return self._sum / self.hits if self.hits else 1 / max(self._drawn, 1e-50)

    @property
    def undecided(self) -> float:
        """The share of the integral that no sample can decide."""
        return self._doubt / self._sum if self._sum else 0.0

    def rescale(self, factor: float) -> None:
        if self.hits < FEW_HITS:  # These may all lie far from the mass.
            self.hits = self._sum = self._doubt = 0.0
        for name, (square, bound) in self.moments.items():
            self.moments[name] = MeanSquare(
                square * factor**2 if self.hits else 0.0, bound * factor
            )
        self._sum, self._doubt = self._sum * factor, self._doubt * factor
        self._drawn /= max(factor, 1e-300)

    def _square(self, name: str, bound: float) -> float:
        square, then = self.moments[name]
        return square * bound / then if name == COVER and then else square

    def learn(self, tallies: dict[str, BatchTally], afresh: bool = False) -> None:
        mean = noise = doubt = 0.0
        for name, tally in tallies.items():
            square, bound = float(tally.variance[1] + tally.mean[1] ** 2), float(-tally.floor[1])
            mean, doubt = mean - float(tally.mean[1]), doubt - float(tally.mean.sum())
            noise += square / tally.size
            if name in self.moments and not afresh:
                square += MEMORY * (self._square(name, bound) - square)
            self.moments[name] = MeanSquare(square, bound)
            self._drawn += tally.size / bound if name in (PRIOR, COVER) and bound else 0.0
        if noise > 0:
            hits = mean * mean / noise
            self.hits += hits
            self._sum, self._doubt = self._sum + hits * mean, self._doubt + hits * doubt

    def is_within_reach(self, streams: Streams, name: str) -> bool:
        usable = name == PRIOR or streams.cover is not None
        return usable and streams.bounds[name] < HOPELESS * self.estimate

    def is_stale(self, streams: Streams) -> bool:
        """Whether too little is known of samples under the present envelope."""
        if not self.is_within_reach(streams, COVER):
            return False
        return (
            COVER not in self.moments or self.moments[COVER].bound > STALE * streams.bounds[COVER]
        )

    def spread(self, name: str) -> float:
        """A stream's mean square over the integral's square."""
        if name not in self.moments or not self.hits:
            return INF
        return self.moments[name].square / self.estimate / self.estimate

    def offers(
        self, streams: Streams, precision: float, threshold: float, shared: bool
    ) -> tuple[StreamOffer, float]:
        """The cheapest, and the price under a perfect envelope.

        If `shared`, the weights multiply other statistics, so that their mean does not cancel.
        """
        size = self.estimate

        def offer(*names: str) -> StreamOffer:
            roots = {}
            for name in names:
                bound = streams.bounds[name] / size
                square = (
                    self._square(name, bound * size) / size / size if name in self.moments else 0
                )
                if name != EXCESS:
                    square = max((square or bound) - (not shared), LEAST_VARIANCE)
                # A bound limits the stakes much as a variance does.
                roots[name] = math.sqrt(
                    (square + bound * precision / (2 * MOST_LOSS)) * streams.cost(name)
                )
            total = sum(roots.values())
            shares = {name: root / total / streams.cost(name) for name, root in roots.items()}
            return StreamOffer(2 * threshold * (total / precision) * (total / precision), shares)

        known = (name for name in (PRIOR, COVER) if name in self.moments)
        found = [offer(name) for name in known if self.is_within_reach(streams, name)]
        ideal = 0.0
        if self.spread(FITTED) < INF:
            ideal = (alone := offer(FITTED)).price
            if self.is_within_reach(streams, EXCESS):
                found.append(offer(FITTED, EXCESS))
            elif not shared:  # It still gives a lower end.
                found.append(alone._replace(price=INF))
        best = min(found, key=lambda own: own.price, default=StreamOffer(INF, {}))
        return best, min(ideal, best.price)
