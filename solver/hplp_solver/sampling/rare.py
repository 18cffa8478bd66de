"""Proposes rare values of variables far more often than they occur.

A fault of one in a million can still explain a reading, or decide a mean. The proposal gives each
rare value a small share of the particles, and their weights undo that.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from hplp_solver.distributions.scalar import Scalar
from hplp_solver.ir.nodes import Var
from hplp_solver.sampling.columns import Column, Rows, spread, take
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import first, where

RAREST_PLAIN = 0.01  # A likelier value is never rare,
LEAST_HITS = 1000  # and neither is one that the run will draw this often.
MOST_HITS = 25_000  # No rare value needs proposing more often than this.
TOTAL_SHARE = 0.3  # Of the particles, for all rare values together. It bounds the weights.
LEAST_GAIN = 4.0  # A proposal is worth its weights if it draws a value this many times as often.
USUAL = 0.9  # A count with this much mass at one end has rare values next to it.
LEAST_PROPOSALS = 2000  # Samples in which all the variables of one comparison are in their tails.
LEAST_DEPTH, MOST_DEPTH = 4.0, 70.0  # Tails are proposed from a mass of e^-4 down to e^-70.


class Rarity(NamedTuple):
    """Values of `variables` with a probability below `limit` are each proposed with `share`."""

    limit: float = 0.0
    share: float = 0.0
    variables: Collection[Var] = ()

    @staticmethod
    def for_run(samples: float) -> Rarity:
        return Rarity(min(RAREST_PLAIN, LEAST_HITS / samples), MOST_HITS / samples)

    def shared_by(self, count: int, variables: Collection[Var]) -> Rarity:
        """Where one particle may meet `count` rare values."""
        share = min(self.share, TOTAL_SHARE / max(count, 1))
        return Rarity(min(self.limit, share / LEAST_GAIN), share, variables)


class Alternative(NamedTuple):
    value: Column
    rare: Column  # In which particles it is possible but rare,
    probability: Column  # and how likely it is there.

    def among(self, places: Rows) -> Alternative:
        return Alternative(*(take(column, places) for column in self))


def rare_values(law: ParticleLaw, limit: float) -> list[Alternative]:
    found = (Alternative(value, (p < limit) & (p > 0), p) for value, p in _candidates(law))
    return [one for one in found if one.rare.any()]


def _candidates(law: ParticleLaw) -> Iterator[tuple[Column, Column]]:
    """Values with their probabilities, or 0 where they are not to be proposed."""
    if (kind := law.family.kind) in ("boolean", "index"):
        values = (True, False) if kind == "boolean" else range(len(law.var.args))
        yield from ((x, law.mass(x)) for x in np.array(values)[:, None])
    elif kind == "count" and law.regular:
        for end, inward in zip(law.family.support(*law.parts[0][1]), (1, -1), strict=True):
            if end is not None:
                end = np.atleast_1d(end).astype(np.int64)
                if (usual := law.mass(end) > USUAL).any():
                    yield from ((x, law.mass(x) * usual) for x in (end + inward, end + 2 * inward))


class Boosted(ParticleLaw):
    """A mixture of a law and a point mass of `share` at each of its rare values."""

    def __init__(self, law: ParticleLaw, alternatives: list[Alternative], share: float) -> None:
        vars(self).update(vars(law))
        self._alternatives, self._share = alternatives, share

    def draw(self, rng: np.random.Generator) -> Column:
        values = super().draw(rng)
        values = values.astype(np.int64) if values.dtype.kind == "i" else values
        chance = len(self._alternatives) * self._share
        places = rng.choice(self.size, rng.binomial(self.size, chance), False, shuffle=False)
        picks = rng.integers(len(self._alternatives), size=len(places))
        for index, (value, rare, _) in enumerate(self._alternatives):
            own = places[picks == index]
            own = own[rare[own if len(rare) > 1 else 0 * own]]
            values[own] = value[own] if len(value) > 1 else value
        return values

    def log_density(self, x: Column) -> Column:
        return super().log_density(x) + self.log_ratio(x, first(self.size))

    def changed(self) -> Rows:
        """The particles that have a rare value to propose."""
        return where(first(self.size), reduce(or_, (one.rare for one in self._alternatives)))

    def log_ratio(self, x: Column, places: Rows) -> Column:
        """In these particles, how much likelier the proposal makes x than the law does."""
        x, alternatives = take(x, places), [one.among(places) for one in self._alternatives]
        counts = sum((one.rare for one in alternatives), np.zeros(1, np.int16))
        usual = np.log1p(-self._share * np.arange(len(alternatives) + 1))
        ratios = spread(usual.take(counts), max(len(x), len(counts)))
        for value, rare, p in alternatives:
            same = x == value  # NumPy is slow to broadcast a single truth value.
            if len(hits := (same if rare.all() else same & rare).nonzero()[0]):
                ratios[hits] = np.logaddexp(
                    ratios[hits], np.log(self._share) - np.log(take(p, hits))
                )
        return ratios


def has_tails(var: Var) -> bool:
    return isinstance(var.family, Scalar) and var.family.kind == "continuous"


class Tails(NamedTuple):
    """Proposes both tails of continuous variables, evenly in the logarithm of their depth."""

    declarations: Collection[Hashable]
    variables: float  # How many of them a particle has,
    causes: int  # and the most that one comparison reads.

    def suffice(self, samples: int) -> bool:
        hits = samples * self.variables * (TOTAL_SHARE / self.variables) ** self.causes
        return hits >= LEAST_PROPOSALS

    def applies(self, law: ParticleLaw) -> bool:
        plain = law.regular and not any(map(np.ndim, law.parts[0][1]))
        return plain and law.var.span in self.declarations and has_tails(law.var)

    def moved(
        self, law: ParticleLaw, values: Column, rng: np.random.Generator
    ) -> tuple[Column, Column]:
        """Moves some draws into the tails, with all that fell there, and gives the log weights."""
        family = law.family
        assert isinstance(family, Scalar)
        parameters, share, edge = (
            law.parts[0][1],
            TOTAL_SHARE / self.variables,
            np.exp(-LEAST_DEPTH),
        )
        low, high = (family.quantile(np.array([edge]), up, *parameters) for up in (False, True))
        values = values.astype(float)
        places = ((rng.random(law.size) < share) | (values < low) | (values > high)).nonzero()[0]
        width = np.log(MOST_DEPTH / LEAST_DEPTH)
        # Some go by the law itself, so that no weight is large.
        far = LEAST_DEPTH * np.exp(width * rng.random(len(places)))
        near = LEAST_DEPTH + rng.exponential(size=len(places))
        depths = np.where(rng.random(len(places)) * (share + 2 * edge) < share, far, near)
        upper = rng.random(len(places)) < 0.5
        for side in (False, True):
            own = upper == side
            values[places[own]] = family.quantile(np.exp(-depths[own]), side, *parameters)
        masses = 2 * np.exp(-depths)
        density = (share * (depths <= MOST_DEPTH) / (width * depths) + masses) / (share + 2 * edge)
        logs = np.full(law.size, -np.log1p(-share))
        logs[places] = np.log(masses / (density * (share + (1 - share) * 2 * edge)))
        return values, logs
