"""Batches of weighted samples whose weights have a proved bound.

`PRIOR` draws the variables from their own laws, and `COVER` draws under the envelope. `FITTED`
draws from the fitted proposals and clips each weight; `EXCESS` draws under the envelope and weighs
only what that clipping drops. So the last two add up to the integral too, with the small variance
of the proposal, and a loose envelope costs only the samples that show the excess to be small.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hplp_solver.envelopes.cautious import CautiousTape
from hplp_solver.envelopes.coordinates import Axes
from hplp_solver.envelopes.proposals import PointSource, Proposal
from hplp_solver.ir.nodes import Node
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.numerics.interval import INF, Interval

PRIOR, COVER, FITTED, EXCESS = "prior", "cover", "fitted", "excess"
FLOATS_AT_ONCE = 1 << 17
LEAST_CHUNK = 8192
HITS_PER_PART = 10  # With this many, the samples count as much as the earlier shares.
ALLOWANCE = 1 + 1e-4  # A weight in floats may pass its bound by its rounding.


class Hits(NamedTuple):
    """The samples whose weight may be positive. No weight can pass `bound`."""

    size: int  # With all the others.
    bound: float
    weights: Interval
    values: Interval  # Of the observed nodes.
    owners: np.ndarray  # The part that each was drawn for.
    points: np.ndarray  # If they were asked for.


class Integrand:
    """exp(weight) where one of `formulas` holds; `sure` is a lower bound on it, or the same."""

    def __init__(
        self,
        forms: Forms,
        formulas: list[Node],
        weight: Node,
        sure: Task | None,
        observed: Sequence[Node],
    ) -> None:
        roots = [weight, *(sure or ()), *observed, *formulas]
        self.axes = Axes(forms, roots)
        self.tape = CautiousTape(roots, self.axes.variables)
        self._bracketed, first = sure is not None, 1 + 2 * (sure is not None)
        self._observed = slice(first, first + len(observed))

    def weigh(
        self, inputs: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Interval, Interval]:
        """The columns where it may be positive, its log there, and what is observed.

        A point is shared among the parts that it surely lies in, as Karp and Luby do.
        """
        found = self.tape.enclosures(inputs, rng)
        truths = found[self._observed.stop :]
        shared = owners is not None and len(truths.lo) > 1
        own = truths[owners, np.arange(len(inputs.T))] if shared else truths.map(_any)
        columns = np.flatnonzero(own.hi)
        found, sure = found[:, columns], own.lo[columns] == 1
        logs = Interval(found.lo[2], found.hi[0]) if self._bracketed else found[0]
        if shared:
            counts = (found.lo[self._observed.stop :] == 1).sum(axis=0)
            # Where its own part is in doubt, another that is sure of the point takes all of it.
            sharing = np.where(sure, np.log(counts), np.where(counts, INF, 0.0))
            logs = logs.map(lambda end: np.where(sharing < INF, end - sharing, -INF))
        sure &= (logs.lo < INF) & (found.lo[1] == 1 if self._bracketed else True)
        if not sure.all():
            logs = Interval(np.where(sure, logs.lo, -INF), np.fmin(logs.hi, INF))
        return columns, logs, found[self._observed]


def _any(truths: np.ndarray) -> np.ndarray:
    return truths.max(axis=0)


S = TypeVar("S", bound=PointSource)


@dataclass(frozen=True)
class PartMixture(Generic[S]):
    """A source for each part, which draws the axes in its `rows`."""

    sources: Sequence[S]
    chances: np.ndarray
    rows: Sequence[np.ndarray]

    def cost(self, size: int) -> float:
        own = zip(self.chances, self.sources, self.rows, strict=True)
        return sum(p * (s.cost + 0.01 * size * (len(rows) < size)) for p, s, rows in own)

    def draw(
        self, rng: np.random.Generator, count: int, size: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points, the log of their density over the prior's, and their parts."""
        counts = rng.multinomial(count, self.chances)
        points, log_ratio, start = np.empty((size, count)), np.empty(count), 0
        for index in np.flatnonzero(counts).tolist():
            source, own = self.sources[index], slice(start, start + counts[index])
            if len(self.rows[index]) < size:
                points[:, own] = rng.standard_normal((size, counts[index]))
            points[self.rows[index], own], log_ratio[own] = source.draw(rng, counts[index])
            start = own.stop
        owners = np.repeat(np.arange(len(counts)), counts)
        return points, log_ratio + np.log(self.chances[owners]), owners

    def log_ratio(
        self: PartMixture[Proposal], points: np.ndarray, owners: np.ndarray
    ) -> np.ndarray:
        """For owners in order."""
        found = np.log(self.chances[owners])
        for index, start, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            own, source = slice(start, start + count), self.sources[index]
            found[own] += source.log_ratio(points[self.rows[index], own])
        return found

    def refitted(self: PartMixture[Proposal], hits: Hits) -> PartMixture[Proposal]:
        """Moves each part's share and proposal towards what these samples show."""
        weights, proposals = hits.weights.hi, list(self.sources)
        if not (square := weights @ weights) > 0:
            return self
        found = np.bincount(hits.owners, weights, len(self.chances))
        effective = found.sum() ** 2 / square
        trust = effective / (effective + HITS_PER_PART * len(found))
        for index in np.flatnonzero(found).tolist():
            own = hits.owners == index
            points = hits.points[self.rows[index]][:, own]
            proposals[index] = proposals[index].refitted(points, weights[own])
        chances = trust * found / found.sum() + (1 - trust) * self.chances
        return PartMixture(proposals, chances / chances.sum(), self.rows)


@dataclass(frozen=True)
class Streams:
    """Weights are in units of exp(log_unit). It can be sent to a worker."""

    whole: Integrand  # For the prior's samples, which need no parts.
    parted: Integrand
    log_unit: float
    bounds: dict[str, float]
    cover: PartMixture[PointSource] | None = None
    fitted: PartMixture[Proposal] | None = None

    def _integrand(self, name: str) -> Integrand:
        return self.whole if name == PRIOR else self.parted

    def cost(self, name: str) -> float:
        """The work of one sample."""
        axes, tape = self._integrand(name).axes, self._integrand(name).tape
        mixture = self.fitted if name == FITTED else self.cover
        if name == PRIOR or mixture is None:
            return 0.01 + tape.cost(tape.batch) / tape.batch + 0.008 * len(axes)
        others = len(axes) - axes.normals.stop
        return 0.04 + tape.cost(tape.batch) / tape.batch + mixture.cost(len(axes)) + 0.012 * others

    def draw(self, name: str, count: int, rng: np.random.Generator, keep: bool = False) -> Hits:
        parts = len(self.cover.sources) if self.cover and name != PRIOR else 1
        floats = FLOATS_AT_ONCE * min(parts, 16)  # Each part costs a few calls a chunk.
        integrand = self._integrand(name)
        step = max(floats // (len(integrand.axes) + 8), min(LEAST_CHUNK, integrand.tape.batch))
        chunks = [self._chunk(name, min(step, count - i), rng, keep) for i in range(0, count, step)]
        weights = _joined([chunk.weights for chunk in chunks])
        return Hits(
            count,
            self.bounds[name] * ALLOWANCE,
            weights,
            _joined([chunk.values for chunk in chunks]),
            np.concatenate([chunk.owners for chunk in chunks]),
            np.hstack([chunk.points for chunk in chunks]),
        )

    def _chunk(self, name: str, count: int, rng: np.random.Generator, keep: bool) -> Hits:
        axes, bound = self._integrand(name).axes, self.bounds[name] * ALLOWANCE
        if name == PRIOR:
            columns, logs, values = self.whole.weigh(axes.draw(rng, count), None, rng)
            points, owners = np.empty((0, len(columns))), np.zeros(len(columns), int)
            log_ratio = np.zeros(1)
        else:
            mixture = self.fitted if name == FITTED else self.cover
            assert mixture
            points, ratios, owners = mixture.draw(rng, count, len(axes))
            columns, logs, values = self.parted.weigh(axes.values(points), owners, rng)
            points = points[:, columns] if keep or name == EXCESS else points[:0, columns]
            owners, log_ratio = owners[columns], ratios[columns]
        weights = logs.map(lambda log: np.exp(log - log_ratio - self.log_unit))
        if name != FITTED and (most := np.fmax.reduce(weights.lo, initial=0)) > bound:
            raise AssertionError(f"a weight is {most / bound:.6g} times its envelope")
        if name == EXCESS:
            assert self.fitted
            ratios = np.exp(self.fitted.log_ratio(points, owners) - log_ratio)
            weights = weights.map(lambda end: end - self.bounds[FITTED] * ALLOWANCE * ratios)
        if np.isnan(weights.lo + weights.hi).any():  # Infinities have met.
            weights = Interval(np.fmax(weights.lo, 0.0), np.fmin(weights.hi, bound))
        kept = points[: len(points) * keep]
        return Hits(count, bound, weights.clip(0.0, bound), values, owners, kept)


def _joined(parts: list[Interval]) -> Interval:
    lo = np.concatenate([part.lo for part in parts], axis=-1)
    points = all(part.lo is part.hi for part in parts)
    return Interval(lo, lo if points else np.concatenate([part.hi for part in parts], axis=-1))
