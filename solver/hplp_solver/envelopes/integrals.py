"""Estimates one integral by whichever streams are cheapest, and improves its envelope meanwhile."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.envelopes.envelope import Envelope
from hplp_solver.envelopes.model import WeightedEvent
from hplp_solver.envelopes.pricing import FEW_HITS, Experience, StreamOffer
from hplp_solver.envelopes.proposals import Proposal
from hplp_solver.envelopes.streams import (
    COVER,
    EXCESS,
    FITTED,
    PRIOR,
    Hits,
    Integrand,
    PartMixture,
    Streams,
)
from hplp_solver.ir.nodes import Node
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import INF, Interval, outward
from hplp_solver.workers import Workers, packed

FINEST, COARSEST = 1e-9, 0.1  # Of the precision that a round aims at.
FEWEST = 16  # Samples of a stream in a batch.
LOOKS = 16  # Batches on the way to the precision, so that it is not far overshot.
EVEN_SHARE = 0.01  # Of the fitted samples, what the parts share alike, whatever their guesses.
LOOSE = 10  # An envelope is loose if its excess takes this many times the fitted samples.
PILOT, PILOT_GROWTH, LEAST_FITS = 2000, 1.5, 3
LEAST_CLIP, MOST_CLIP = 20.0, 1e4  # Times the integral.
COMMON = 5  # An envelope is seldom within this factor of the integral.
FLOATING_POINT = 1e-7  # How far, relative to a weight, its evaluation in floats is taken to be off.
# In units of work:
CHEAP = 150_000  # With less than this to do, an envelope would not pay.
TALLY_WORK, SOURCE_WORK = 300, 50  # For each batch.
PART_WORK = 10_000  # About what each part's first envelope takes.
LEAST_BATCH, MOST_BATCH, WORKER_BATCH = 4_000, 50_000, 200_000
WORKERS_AFTER = 400_000
# What preparation may cost, as shares of the sampling's price:
ENVELOPE_SHARE = 0.4  # Of the part that a perfect envelope would save.
FIT_SHARE = 0.08
MOST_PREPARATION = 8  # Times the sampling so far, so that a hopeless price starves nothing.

Statistic = Callable[[Hits], BatchTally]  # Of the observed nodes. It can go to a worker.
Batch = dict[str, list[BatchTally]]  # For each stream, the total's tally and then each statistic's.
TOTAL = 0


def _total(hits: Hits) -> BatchTally:
    return BatchTally.of(hits.weights, hits.size, (0.0, hits.bound))


def _batch(
    streams: Streams,
    statistics: Sequence[Statistic],
    counts: dict[str, int],
    rng: np.random.Generator,
) -> Batch:
    with np.errstate(all="ignore"):
        drawn = ((name, streams.draw(name, count, rng)) for name, count in counts.items())
        return {name: [own(hits) for own in (_total, *statistics)] for name, hits in drawn}


@dataclass(frozen=True)
class Tools:
    budget: Budget
    rng: np.random.Generator
    workers: Workers | None

    def envelope(self, forms: Forms, evidence: WeightedEvent, two_sided: bool) -> Envelope:
        return Envelope(
            forms, *evidence.possible, evidence.ceiling, two_sided, self.budget, self.workers
        )


class SampledIntegral:
    """Of the evidence that `envelope` covers, in units of exp(log_unit)."""

    def __init__(
        self,
        envelope: Envelope,
        evidence: WeightedEvent,
        observed: Sequence[Node],
        risk: float,
        tools: Tools,
    ) -> None:
        self.envelope, self._tools, self._decided = envelope, tools, evidence.decided
        self._sure, self._observed = None if evidence.decided else evidence.sure, observed
        self._whole = self._parted = self._integrand([envelope.formula])
        self.log_unit = (
            envelope.ceiling.greatest if math.isfinite(envelope.ceiling.greatest) else 0.0
        )
        self.seen, self._sequence, self._likely = (
            Experience(),
            ConfidenceSequence(risk),
            Interval(0.0, INF),
        )
        self._betting = False  # From then on, the unit stays.
        self._fitted: PartMixture[Proposal] | None = None
        self._fits = self._fit_work = self._work = 0
        self.exhausted = False

    def _integrand(self, formulas: list[Node]) -> Integrand:
        envelope = self.envelope
        integrand = Integrand(envelope.forms, formulas, envelope.weight, self._sure, self._observed)
        self._tools.budget.check(integrand.tape.setup)
        return integrand

    def interval(self) -> Interval:
        """The likely one within the certain one."""
        certain = outward.exp(self.envelope.log_mass - self.log_unit)
        likely = self._likely.clip(0.0, INF).padded(FLOATING_POINT)
        return likely.meet(certain if self._decided else Interval(0.0, certain.hi))

    def missed(self, batch: Batch) -> float:
        """At least what of the integral a batch's streams leave out."""
        if batch.keys() == {FITTED}:
            return INF
        return 0.0 if PRIOR in batch else self._scaled(self.envelope.log_outside)

    def _scaled(self, log: float) -> float:
        return float(outward.exp(Interval.point(log) - self.log_unit).hi)

    def advance(self, precision: float, statistics: Sequence[Statistic] = ()) -> list[Batch]:
        """One round towards a half-width of `precision` times the integral."""
        envelope, seen, precision = self.envelope, self.seen, min(max(precision, FINEST), COARSEST)
        streams = self._streams(precision)
        best, ideal = seen.offers(streams, precision, self._sequence.threshold, bool(statistics))
        most = MOST_PREPARATION * self._work + CHEAP
        building = not (envelope.ready or envelope.exhausted)
        saving = best.price - ideal if best.price < INF else INF
        if not seen.moments and streams.bounds[PRIOR] < INF:
            self._pilot(streams, PRIOR, PILOT)
        elif building and self._would_pay(best, streams, most):
            envelope.refine()
        elif envelope.covers and (
            self._fits < LEAST_FITS or self._fit_work < FIT_SHARE * min(best.price, most)
        ):
            self._fit(precision)
        elif (
            envelope.ready
            and not envelope.exhausted
            and envelope.work < min(ENVELOPE_SHARE * saving, most)
        ):
            envelope.refine()
        elif self._fitted and seen.is_stale(streams):
            self._pilot(streams, COVER, PILOT)
        elif best.shares:
            return self._sample(streams, best, precision, statistics)
        else:
            self.exhausted = envelope.exhausted
            envelope.refine()
        return []

    def _would_pay(self, best: StreamOffer, streams: Streams, most: float) -> bool:
        """Whether to go on building the first envelope, rather than sample from the prior."""
        # Samples fix the unit, and a likelihood that they have not met may underflow in it.
        unmet = self.seen.hits < FEW_HITS and self.envelope.forms.mask(self.envelope.weight)
        if unmet or not best.shares:
            return True
        if self.envelope.work > most:
            return False
        if self.seen.hits < FEW_HITS:
            return best.price > CHEAP
        # The commoner the event, the less there is to save.
        saving = best.price * max(1 - COMMON * self.seen.estimate / streams.bounds[PRIOR], 0.0)
        return saving > CHEAP and saving > PART_WORK * len(self.envelope.formulas)

    def _streams(self, precision: float) -> Streams:
        envelope, seen = self.envelope, self.seen
        bounds = {PRIOR: self._scaled(envelope.ceiling.greatest)}
        if self._fitted is None:
            return Streams(self._whole, self._parted, self.log_unit, bounds)
        cover, log_inside = None, float(envelope.log_inside.hi)
        bounds[COVER] = bounds[EXCESS] = self._scaled(log_inside)
        if math.isfinite(log_inside):
            chances = np.exp([own.log_mass.hi - log_inside for own in envelope.covers])
            pairs = zip(envelope.covers, chances, self._fitted.sources, strict=True)
            sources = [own.source() if chance else unused for own, chance, unused in pairs]
            cover = PartMixture(sources, chances / chances.sum(), self._fitted.rows)
        clip = min(max(seen.spread(FITTED) / precision, LEAST_CLIP), MOST_CLIP)
        bounds[FITTED] = clip * (seen.estimate if seen.hits else 1.0)
        return Streams(self._whole, self._parted, self.log_unit, bounds, cover, self._fitted)

    def _charge(self, work: float, parts: int) -> int:
        work = (
            int(work)
            + TALLY_WORK * parts
            + (SOURCE_WORK * len(self.envelope.covers) if self._fitted else 0)
        )
        self._tools.budget.check(work)
        return work

    def _pilot(self, streams: Streams, name: str, count: float) -> int:
        """Samples only to learn. Returns the work."""
        count = max(int(min(count, MOST_BATCH / streams.cost(name))), FEWEST)
        hits = streams.draw(name, count, self._tools.rng, keep=name != PRIOR)
        self.seen.learn({name: _total(hits)}, afresh=True)
        if self._fitted and name != PRIOR:
            self._fitted = self._fitted.refitted(hits)
        return self._charge(count * streams.cost(name), 3)

    def _fit(self, precision: float) -> None:
        envelope = self.envelope
        if self._fitted is None:
            if envelope.formulas != [envelope.formula]:
                self._parted = self._integrand(envelope.formulas)
            places = {node: i for i, node in enumerate(self._parted.axes.variables)}
            parts, modes = zip(*envelope.parts, strict=True)
            rows = [np.array([places[node] for node in part.axes.variables]) for part in parts]
            chances = np.nan_to_num(np.exp([mode.log_mass - envelope.log_guess for mode in modes]))
            chances += EVEN_SHARE / len(chances)
            self._fitted = PartMixture(list(map(Proposal.at, modes)), chances / chances.sum(), rows)
            log_unit = min(envelope.log_guess, float(envelope.log_mass.hi))
            if not self._betting and math.isfinite(log_unit):
                self.seen.rescale(math.exp(min(self.log_unit - log_unit, 300)))
                self.log_unit = log_unit
        count = PILOT * PILOT_GROWTH ** min(self._fits, 20)
        self._fits += 1
        self._fit_work += self._pilot(self._streams(precision), FITTED, count)

    def _sample(
        self,
        streams: Streams,
        offer: StreamOffer,
        precision: float,
        statistics: Sequence[Statistic],
    ) -> list[Batch]:
        work = min(max(min(offer.price / LOOKS, self._work / 2), LEAST_BATCH), MOST_BATCH)
        long = self._work > WORKERS_AFTER and offer.price > 4 * WORKERS_AFTER
        workers = self._tools.workers if long else None
        work, count = (WORKER_BATCH, 2 * workers.count) if workers else (work, 1)
        counts = {name: max(int(work * share), FEWEST) for name, share in offer.shares.items()}
        job, rngs = partial(_batch, streams, statistics, counts), self._tools.rng.spawn(count)
        batches = workers.map(packed(job), rngs) if workers else list(map(job, rngs))
        self._work += self._charge(2 * work if workers else work, 1 + len(statistics))
        self._betting, aim = True, precision * self.seen.estimate
        # Under a very loose envelope, the excess would only hold the lower end back.
        loose = EXCESS in counts and counts[FITTED] * LOOSE < counts[EXCESS]
        for batch in batches:
            totals = {name: tallies[TOTAL] for name, tallies in batch.items()}
            missed = 0.0, self.missed(batch)
            self._sequence.add(totals, aim, missed, optional=EXCESS if loose else None)
            self.seen.learn(totals)
        self._likely = self._likely.meet(self._sequence.interval())
        return batches
