"""Metropolis-Hastings moves on traces: the values of the variables that a particle has drawn.

A move runs the model again. A variable that both runs need keeps its value, or is shifted or
redrawn if the move says so; one that only the new run needs is drawn from its distribution, and
one that only the old run needed is dropped. The last two cancel from the acceptance ratio.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.nodes import Var
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column, Rows, spread, take, unify
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import Memo, first, narrow, where
from hplp_solver.sampling.plan import SamplingPlan
from hplp_solver.sampling.traits import has_density
from hplp_solver.sampling.world import ChunkContext, World


class Trace(NamedTuple):
    values: Memo
    log_priors: Memo
    log_weights: Column
    densities: Column

    @staticmethod
    def empty(size: int) -> Trace:
        return Trace(Memo(size), Memo(size), np.full(size, -np.inf), np.zeros(size, np.int32))

    def descendants(self, parents: np.ndarray) -> Trace:
        memos = self.values.descendants(parents), self.log_priors.descendants(parents)
        return Trace(*memos, self.log_weights[parents], self.densities[parents])

    def updated(self, new: Trace, accepted: np.ndarray) -> Trace:
        return Trace(
            _mixed(self.values, new.values, accepted),
            _mixed(self.log_priors, new.log_priors, accepted),
            np.where(accepted, new.log_weights, self.log_weights),
            np.where(accepted, new.densities, self.densities),
        )


def _mixed(old: Memo, new: Memo, accepted: np.ndarray) -> Memo:
    mixed = Memo(old.size)
    for key in dict.fromkeys([*old, *new]):
        if key in old.full and key in new.full:
            mixed.full[key] = columns.blend(accepted, new.full[key], old.full[key])
            continue
        for memo, wanted in ((old, ~accepted), (new, accepted)):
            if key in memo:
                rows, values = memo.known(key)
                if len(places := wanted.take(rows).nonzero()[0]):
                    mixed.add(key, narrow(rows, places), take(values, places))
    return mixed


class Move(NamedTuple):
    """Redraws the variables, or with a `stride`, shifts them.

    The shift is a multiple of the difference between two members of a population. That is
    symmetric, has the scale and the correlations of the posterior, and keeps shares summing to 1.
    """

    variables: Collection[Var] = ()
    stride: float = 0.0
    population: Memo | None = None
    destinations: Mapping[Var, Column] = {}  # Values that are proposed outright,
    odds: Column | float = 0.0  # and the log of how much likelier it is to propose the way back.


class Rerun(World):
    """Particles that take their variables from a trace, as far as it has them."""

    def __init__(self, context: ChunkContext, plan: SamplingPlan, old: Trace, move: Move) -> None:
        super().__init__(context, old.values.size, plan.eagerness("steady"))
        self.plan, self.old, self.move = plan, old, move
        self.values, self.log_priors = Memo(self.size), Memo(self.size)
        self.log_ratios = np.zeros(self.size) + move.odds
        self.tracing = True
        if move.population is not None:
            self._pair = context.rng.integers(move.population.size, size=(2, self.size))
        plan.prepare(self)

    def take_in(self, steps: int) -> Trace:
        rows = self.memo.everyone
        for step in range(steps):
            if not len(rows := self.plan.take_in(self, step, rows)):
                break
        self.tracing = False  # What only a query needs has no say in whether a move is accepted.
        self.measure()
        totals = [spread(x, self.size) for x in (self.log_weights, self.densities)]
        self.log_weights = np.zeros(1)
        return Trace(self.values, self.log_priors, *totals)

    def reject(self, rows: Rows) -> bool:
        """A shift can land where no draw would, such as where an exponential rounds to 0."""
        if shifted := self.tracing and bool(self.move.stride or self.move.destinations):
            self.log_ratios[rows] = -np.inf
        return shifted

    def draw(self, var: Var, law: ParticleLaw, rows: Rows) -> Column:
        if not self.tracing:
            return super().draw(var, law, rows)
        moved = var in self.move.variables
        reused = self.old.values.has(var, rows) & (not moved or self.move.stride > 0)
        values = None if reused.all() and law.regular else super().draw(var, law, rows)
        if values is not None:
            reused = reused & ~columns.is_null(values)
        logs = None
        if len(places := where(first(len(rows)), reused)):
            own = narrow(rows, places)
            kept = self.old.values.get(var, own)
            if moved:
                kept = self._shifted(var, kept, own)
            elif var in self.move.destinations:
                kept = take(self.move.destinations[var], own)
            rest = [] if values is None else [((~spread(reused, len(rows))).nonzero()[0], values)]
            values = columns.combine(len(rows), [(places, kept), *rest]) if rest else kept
            logs = law.log_density(values)
            if var in self.old.log_priors:
                change = take(logs, places) - self.old.log_priors.get(var, own)
                self.log_ratios[own] += np.where(change == change, change, 0.0)
            if (impossible := logs == -np.inf).any():  # Rejected, but must do no harm until then.
                self.log_ratios[where(rows, impossible & reused)] = -np.inf
                values = columns.blend(impossible, super().draw(var, law, rows), values)
        assert values is not None
        logs = law.log_density(values) if logs is None else logs
        if len(places := where(first(len(rows)), ~columns.is_null(values))):
            self.values.add(var, narrow(rows, places), take(values, places))
            self.log_priors.add(var, narrow(rows, places), take(logs, places))
        return values

    def _shifted(self, var: Var, values: Column, rows: Rows) -> Column:
        population, rng = self.move.population, self.context.rng
        assert population is not None
        if var not in population:
            return values
        members = population.known(var)[1]
        one, other = (members[pick % len(members)] for pick in self._pair[:, rows])
        if values.ndim == 3:
            values, gap = unify([values, one - other])
            return values + self.move.stride * np.nan_to_num(gap)
        one, other = one.astype(float), other.astype(float)
        shift = self.move.stride * (one - other)
        if var.family.kind == "count":
            return values + np.rint(shift + rng.standard_normal(len(rows)))
        # The jitter parts a population whose members are all copies of one.
        return values + shift + 1e-6 * one * rng.standard_normal(len(rows))

    def accepted(self, new: Trace, across_densities: bool) -> np.ndarray:
        """Which particles move. With `across_densities`, fewer densities always win."""
        old = self.old
        ratios = self.log_ratios + new.log_weights - old.log_weights
        accepted = -self.context.rng.standard_exponential(self.size) < ratios
        accepted &= new.densities == old.densities
        for var in self.move.destinations:  # Without all of them, there would be no way back.
            accepted &= new.values.has(var, self.memo.everyone)
        if across_densities:
            accepted |= (new.densities < old.densities) | (old.log_weights == -np.inf)
        return accepted & (new.log_weights > -np.inf) & (self.log_ratios > -np.inf)


def can_shift(var: Var) -> bool:
    return has_density(var) or var.family.kind == "count"
