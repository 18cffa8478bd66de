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

from hplp_solver.envelopes.coordinates import Axes
from hplp_solver.envelopes.proposals import Proposal, Source
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.tape import Tape
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.numerics.interval import INF

PRIOR, COVER, FITTED, EXCESS = "prior", "cover", "fitted", "excess"
FLOATS_AT_ONCE = 1 << 17
LEAST_CHUNK = 2048
ALLOWANCE = 1 + 1e-4  # A weight in floats may pass its bound by its rounding.


class Hits(NamedTuple):
    """The samples whose weight may be positive. It lies in [low, high], and that below `bound`."""

    size: int  # With all the others.
    bound: float
    low: np.ndarray
    high: np.ndarray
    values: np.ndarray  # Of the observed nodes.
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
        self.tape = Tape(roots, self.axes.variables, cautious=True)
        self._bracketed, first = sure is not None, 1 + 2 * (sure is not None)
        self._observed = slice(first, first + len(observed))

    def weigh(
        self, inputs: np.ndarray, owners: np.ndarray | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The columns where it may be positive, both ends of its log there, and what is observed.

        A point in several parts is shared among them, as Karp and Luby do.
        """
        found = self.tape(inputs, rng)
        truths = found[self._observed.stop :]
        own = (
            truths.max(axis=0)
            if owners is None or len(truths) == 1
            else truths[owners, np.arange(len(owners))]
        )
        columns = np.flatnonzero(own)
        found, own = found[:, columns], own[columns]
        low = high = found[0]
        sharing = 0.0
        if owners is not None and len(truths) > 1:
            sharing = np.log(np.maximum((found[self._observed.stop :] == 1).sum(axis=0), 1))
            low = high = high - sharing
        if self._bracketed or not (own.min(initial=1) == 1 and np.max(high, initial=0) < INF):
            sure = (own == 1) & (found[1] == 1 if self._bracketed else True)
            low = found[2 * self._bracketed] - sharing
            low = np.where(sure & (low < INF), low, -INF)
            high = np.where(np.isnan(high), INF, high)
        return columns, low, high, found[self._observed]


S = TypeVar("S", bound=Source)


@dataclass(frozen=True)
class Mixture(Generic[S]):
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

    def log_ratio(self: Mixture[Proposal], points: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """For owners in order."""
        found = np.log(self.chances[owners])
        for index, start, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            own, source = slice(start, start + count), self.sources[index]
            found[own] += source.log_ratio(points[self.rows[index], own])
        return found


@dataclass(frozen=True)
class Streams:
    """Weights are in units of exp(log_unit). It can be sent to a worker."""

    integrand: Integrand
    log_unit: float
    bounds: dict[str, float]
    cover: Mixture[Source] | None = None
    fitted: Mixture[Proposal] | None = None

    def cost(self, name: str) -> float:
        """The work of one sample."""
        axes, tape = self.integrand.axes, self.integrand.tape
        mixture = self.fitted if name == FITTED else self.cover
        if name == PRIOR or mixture is None:
            return 0.01 + tape.cost(tape.batch) / tape.batch + 0.008 * len(axes)
        others = len(axes) - axes.normals.stop
        return 0.04 + tape.cost(tape.batch) / tape.batch + mixture.cost(len(axes)) + 0.012 * others

    def draw(self, name: str, count: int, rng: np.random.Generator, keep: bool = False) -> Hits:
        parts = len(self.cover.sources) if self.cover and name != PRIOR else 1
        floats = FLOATS_AT_ONCE * min(parts, 16)  # Each part costs a few calls a chunk.
        step = max(
            floats // (len(self.integrand.axes) + 8), min(LEAST_CHUNK, self.integrand.tape.batch)
        )
        chunks = [self._chunk(name, min(step, count - i), rng, keep) for i in range(0, count, step)]
        low, high, *rest = (np.concatenate(field, axis=-1) for field in zip(*chunks, strict=True))
        decided = all(chunk[0] is chunk[1] for chunk in chunks)
        return Hits(count, self.bounds[name] * ALLOWANCE, low, low if decided else high, *rest)

    def _chunk(
        self, name: str, count: int, rng: np.random.Generator, keep: bool
    ) -> tuple[np.ndarray, ...]:
        integrand, bound = self.integrand, self.bounds[name] * ALLOWANCE
        if name == PRIOR:
            columns, *logs, values = integrand.weigh(integrand.axes.draw(rng, count), None, rng)
            points, owners, log_ratio = (
                np.empty((0, len(columns))),
                np.zeros(len(columns), int),
                0.0,
            )
        else:
            mixture = self.fitted if name == FITTED else self.cover
            assert mixture
            points, ratios, owners = mixture.draw(rng, count, len(integrand.axes))
            columns, *logs, values = integrand.weigh(integrand.axes.values(points), owners, rng)
            points = points[:, columns] if keep or name == EXCESS else points[:0, columns]
            owners, log_ratio = owners[columns], ratios[columns]
        dropped = 0.0
        if name == EXCESS:
            assert self.fitted
            clip = self.bounds[FITTED] * ALLOWANCE
            dropped = clip * np.exp(self.fitted.log_ratio(points, owners) - log_ratio)
        ends: list[np.ndarray] = []
        for log in logs[: 1 + (logs[0] is not logs[1])]:
            weights = np.exp(log - log_ratio - self.log_unit)
            if not ends and name != FITTED and weights.max(initial=0) > bound:
                raise AssertionError(f"a weight is {weights.max() / bound:.6g} times its envelope")
            unknown = bound if ends else 0.0  # Where infinities met.
            ends.append(np.clip(np.nan_to_num(weights - dropped, nan=unknown), 0.0, bound))
        return ends[0], ends[-1], values, owners, points[: len(points) * keep]
