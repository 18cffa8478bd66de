"""Shares work among a problem's rows, and between their certain and their likely intervals."""

from __future__ import annotations

import math
from typing import Protocol

import numpy as np

from hplp_solver.budget import Budget, keep_memory
from hplp_solver.discrete import is_propositional
from hplp_solver.envelopes.integrals import FLOATING_POINT, SampledIntegral, Tools
from hplp_solver.envelopes.means import SampledMeans
from hplp_solver.envelopes.model import standard_model
from hplp_solver.envelopes.odds import SampledOdds
from hplp_solver.envelopes.simulation import Simulation
from hplp_solver.ir.problem import Bounds, Confidence, Problem, Tolerance
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, quiet
from hplp_solver.numerics.rounding import widened
from hplp_solver.workers import Workers

INTERVAL_STEPS = 1000  # More roundings than the ends of a likely interval go through.
LOOKAHEAD = 6  # A round aims at most this many times below the present width.
MOST_LEVELS = 12
# What no sample can decide, relative to the half-width: past these, unfold more or stop.
DEEPEN, GIVE_UP = 0.3, 1.8


class RowEstimates(Protocol):
    def certain(self, index: int) -> Interval: ...
    def likely(self, index: int) -> Interval: ...
    def guess(self, index: int) -> float: ...
    def undecided(self, index: int) -> float: ...
    def tighten(self, index: int) -> bool: ...
    def sample(self, index: int, aims: list[float]) -> bool: ...


class Estimator:
    def __init__(
        self,
        problem: Problem,
        means: bool,
        confidence: Confidence,
        budget: Budget,
        workers: Workers | None,
    ) -> None:
        keep_memory()
        self._problem, self._means, self._risk = problem, means, confidence.risk / confidence.parts
        self._tools = Tools(
            budget,
            np.random.default_rng(
                np.random.SeedSequence(confidence.seed, spawn_key=confidence.path)
            ),
            workers,
        )
        count = len(problem.queries)
        self.certain, self.likely = [WHOLE_LINE] * count, [WHOLE_LINE] * count
        self._tightening = dict.fromkeys(range(count), 0)  # The work of each row that can go on.
        self._sampling = dict.fromkeys(range(count if confidence.risk else 0), 0)
        self._level, self._open = -1, True
        self._witness: SampledIntegral | None = None
        nodes = (row.node for row in problem.queries + problem.evidence)
        if self._risk and not (means or problem.log_weights) and is_propositional(nodes):
            self._risk /= 2  # The rest is for the envelopes, should an event prove too rare.
            self._rows: RowEstimates = Simulation(problem, self._tools, self._risk)
        else:
            self._deepen()

    @quiet
    def _deepen(self) -> None:
        self._level += 1
        model = standard_model(self._problem, self._level, self._tools.budget, self._means)
        self._open = not model.evidence.decided or any(a is not b for a, b in model.queries)
        # Every depth has intervals of its own, and they share the risk.
        risk = (self._risk or 1.0) / (MOST_LEVELS if self._open or self._level else 1)
        self._rows = (SampledMeans if self._means else SampledOdds)(model, self._tools, risk)
        self._tightening, self._witness = dict.fromkeys(range(len(self.certain)), 0), None
        if model.apart:
            envelope = self._tools.envelope(model.forms, model.apart, True)
            self._witness = SampledIntegral(envelope, model.apart, [], 1.0, self._tools)

    def _is_witnessed(self, sample: bool) -> bool:
        """Takes a step towards showing that the evidence which cancels is possible."""
        witness = self._witness
        if (
            witness is None
            or (witness.seen.hits and witness.seen.undecided < 1)
            or witness.envelope.log_mass.lo > -INF
        ):
            return True
        witness.advance(1.0) if sample else witness.envelope.refine()
        if witness.exhausted if sample else witness.envelope.exhausted:
            (self._sampling if sample else self._tightening).clear()
        return False

    def can_tighten(self, rows: list[int]) -> bool:
        return not self._tightening.keys().isdisjoint(rows)

    def can_sample(self, rows: list[int]) -> bool:
        return not self._sampling.keys().isdisjoint(rows)

    def _next(self, works: dict[int, int], rows: list[int]) -> int:
        return min((index for index in rows if index in works), key=works.__getitem__)

    @quiet
    def tighten(self, rows: list[int]) -> None:
        """One round on the certain bounds of one of these rows."""
        index, budget = self._next(self._tightening, rows), self._tools.budget
        if self._is_witnessed(sample=False):
            before, going = budget.work, self._rows.tighten(index)
            self._tightening[index] += budget.work - before
            if not going:
                del self._tightening[index]
            self.certain[index] = self.certain[index].meet(self._rows.certain(index))

    @quiet
    def sample(self, rows: list[int], known: list[Bounds], tolerance: Tolerance) -> None:
        """One round on the likely intervals of these rows."""
        if not self._is_witnessed(sample=True):
            return
        index, budget = self._next(self._sampling, rows), self._tools.budget
        aims = [INF] * len(known)
        for i in rows:
            best, guess = known[i].likely or known[i], self._rows.guess(i)
            size = abs(min(max(guess, best.lower), best.upper)) if math.isfinite(guess) else 0.0
            reachable = min(best.halfwidth() / LOOKAHEAD, 1e300)
            aims[i] = max(tolerance.allowed(size) / (1 + tolerance.relative), reachable, 1e-300)
        before, going = budget.work, self._rows.sample(index, aims)
        self._sampling[index] += budget.work - before
        for i in rows:
            found = self._rows.likely(i)
            slack = FLOATING_POINT * min(found.hi - found.lo, 1e300)
            found = widened(found + Interval(-slack, slack), INTERVAL_STEPS)
            self.likely[i] = self.likely[i].meet(found)
        self.certain[index] = self.certain[index].meet(self._rows.certain(index))
        width = (known[index].likely or known[index]).halfwidth()
        stuck = self._rows.undecided(index) > max(aims[index], DEEPEN * min(width, 1e300))
        if self._open and (stuck or not going) and self._level + 1 < MOST_LEVELS:
            self._deepen()
        elif not going or self._rows.undecided(index) > GIVE_UP * width:
            del self._sampling[index]
