"""Runs the envelopes beside the planner's refinement, once that shows no sign of finishing soon.

Work is counted, not timed, so a seed repeats a run.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from hplp_solver.budget import Stopped
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.nodes import postorder
from hplp_solver.ir.problem import Bounds, Confidence, Problem, Tolerance, tightest
from hplp_solver.refinement.options import SolverOptions

if TYPE_CHECKING:
    from hplp_solver.envelopes.estimator import Estimator
    from hplp_solver.numerics.interval import Interval

# Amounts of work:
HEAD_START = 100_000
START, START_PER_NODE = 30_000, 60
SOON = {True: 500_000, False: 5_000_000}  # By whether a likely interval may end the run.
SETTLING = 1_500_000  # The work that the envelopes get before they are judged by their results.
PATIENCE = 8_000_000
PASSES = 4  # A plan that is linear in a large model takes a few times the envelopes' start.
BEHIND, FAIR, AHEAD, DECIDING = 0.08, 1.0, 4.0, 8.0  # Shares of the work.
AFTERWARDS = 2_000_000  # For an interval that cannot end the run, once nothing else can go on.
HOPELESS = 30  # A planner that needs this many times a rival's work so far gives way.
FINEST = 1e-5  # Bounds narrower than this, relative to their size, are beyond any envelope.


class Progress:
    """How many times too wide some bounds have been, against the work spent on them."""

    def __init__(self) -> None:
        self.work = 0
        self._works, self._gaps = [0], [math.inf]

    def record(self, work: int, gap: float) -> None:
        self.work += work
        self._works.append(self.work)
        self._gaps.append(gap)

    @property
    def gap(self) -> float:
        return self._gaps[-1]

    def remaining(self) -> float:
        """The work still needed, at the rate of the latest two thirds."""
        earlier = self._gaps[bisect(self._works, self.work / 3) - 1]
        if earlier == math.inf:
            earlier = next((gap for gap in self._gaps if gap < math.inf), self.gap)
        if not self.gap < earlier:
            return math.inf
        rate = math.log(earlier / max(self.gap, 1e-300)) / math.log(3)
        return self.work * math.expm1(min(math.log(max(self.gap, 1)) / rate, 100))


def excess(bounds: Bounds, tolerance: Tolerance) -> float:
    """How many times too wide they are. Without a tolerance, the aim is the finest."""
    size = min(abs(bounds.lower), abs(bounds.upper)) or abs(bounds.upper - bounds.lower) * 1e-3
    allowed = tolerance.allowed(size) or FINEST * size
    return bounds.halfwidth() / allowed if 0 < allowed < math.inf and size < math.inf else math.inf


class Companion:
    def __init__(
        self,
        problem: Problem,
        tolerance: Tolerance,
        options: SolverOptions,
        confidence: Confidence,
        means: bool,
    ) -> None:
        self.problem, self.tolerance, self.options = problem, tolerance, options
        self.confidence, self.means = confidence, means
        self._widest = Bounds(-math.inf, math.inf) if means else Bounds(0.0, 1.0)
        self.known = self._planned = [self._widest] * len(problem.queries)
        self._estimator: Estimator | None = None
        self._planner, self._tightener, self._sampler = Progress(), Progress(), Progress()
        self._ended: Exception | None = None  # Why the planner can do no more.
        self._allowance = math.inf  # The envelopes' work, once that has happened.

    def run(self, planned: Iterator[list[Bounds]]) -> Iterator[list[Bounds]]:
        budget = self.options.budget
        while turns := self._turns():
            before, own = budget.work, next(iter(turns))
            if len(turns) > 1:
                own = min(turns, key=lambda one: self._owed(one) / turns[one])
            if own is not self._planner:
                rows = self._envelope_round(sample=own is self._sampler)
            elif not self._planner_round(planned):
                return
            else:
                rows = self._planned
            gap = max((excess(row, self.tolerance) for row in rows), default=0.0)
            own.record(budget.work - before + 1, gap)
            if (known := self._combined()) is not self.known:
                self.known = known
                yield known
                if self._estimator and all(
                    map(self.tolerance.met, map(self.confidence.judged, known))
                ):
                    return
        # With a likely interval there is an answer, even if the planner refused the model.
        if self._ended and not any(row.likely for row in self.known):
            raise self._ended
        raise Stopped("precision")

    def _owed(self, own: Progress) -> int:
        """Its work so far. The envelopes' start cannot be interrupted, so it counts in advance."""
        return own.work + (0 if own is self._planner or self._estimator else self._start)

    @cached_property
    def _start(self) -> int:
        return START + START_PER_NODE * len(postorder(self.problem.roots()))

    def _planner_round(self, planned: Iterator[list[Bounds]]) -> bool:
        """Says whether the tolerance is still to be met."""
        # The planner measures its own steps across pauses, so the envelopes' work is hidden.
        budget, others = self.options.budget, self._tightener.work + self._sampler.work
        budget.work -= others
        try:
            self._planned = next(planned)
        except StopIteration:
            return False
        except (Stopped, UnsupportedError, LimitError) as error:
            budget.check()
            if isinstance(error, Stopped) and error.reason != "precision":
                raise
            self._ended = error
            self._allowance = self._sampler.work + self._tightener.work + AFTERWARDS
        finally:
            budget.work += others
        return True

    @property
    def _is_coarse(self) -> bool:
        """Whether samples could meet the tolerance."""
        return not 0 < self.tolerance.allowed(1.0) < 10 * FINEST

    def _open(self, likely: bool) -> list[int]:
        """The rows that envelopes might still help."""
        rows = (row.likely or row if likely else row for row in self.known)
        return [
            index
            for index, row in enumerate(rows)
            if not self.tolerance.met(row)
            and not row.halfwidth() <= FINEST * min(abs(row.lower), abs(row.upper)) < math.inf
        ]

    def _turns(self) -> dict[Progress, float]:
        """Who can use more work, each with the share that it deserves."""
        planner, soon = self._planner, SOON[self.confidence.decides]
        if not self._ended and (planner.work < HEAD_START or planner.remaining() < soon):
            return {planner: FAIR}
        # Chains, tables and series finish in a few long rounds, which show no progress before.
        patient = planner.work < soon and not (self._ended or self.confidence.decides)
        if patient and self.options.outlook.planned and not self.options.outlook.several_axes:
            return {planner: FAIR}
        shares = {
            planner: 0.0 if self._ended else FAIR,
            self._tightener: self._tightening_share(),
            self._sampler: self._sampling_share(),
        }
        return {own: share for own, share in shares.items() if share}

    @property
    def _is_stuck(self) -> bool:
        """Whether the planner has met an integral over too many axes."""
        return self.options.outlook.too_many_axes

    @property
    def _trial_share(self) -> float:
        """Without a sign that the planner is stuck, the envelopes' share grows with its work."""
        if self._is_stuck or self._ended:
            return FAIR
        share = self._planner.work / (PATIENCE + PASSES * self._start)
        if not self.confidence.decides:  # Samples cannot end the run, so there is no hurry.
            share = (share / 2) ** 2
        return min(max(share, BEHIND), FAIR)

    @property
    def _is_allowed(self) -> bool:
        return self._tightener.work + self._sampler.work < self._allowance

    def _tightening_share(self) -> float:
        if self.means or not self._is_allowed or isinstance(self._ended, UnsupportedError):
            return 0.0
        rows, estimator = self._open(likely=False), self._estimator
        if not rows or (estimator and not estimator.can_tighten(rows)):
            return 0.0
        if self.confidence.decides:
            return BEHIND
        urgent = self._trial_share == FAIR or self.tolerance == Tolerance()
        if urgent and self._tightener.gap < self._planner.gap:
            hopeless = self._planner.remaining() > HOPELESS * self._tightener.work
            return DECIDING if hopeless and self._is_stuck else AHEAD
        return self._trial_share if self._tightener.work < SETTLING else BEHIND

    def _sampling_share(self) -> float:
        decides, sampler, estimator = self.confidence.decides, self._sampler, self._estimator
        ends_the_run = decides and self._allowance and any(row.likely for row in self.known)
        rows = self._open(likely=True) if self.confidence.risk else []
        if not (rows and (self._is_allowed or ends_the_run)):
            return 0.0
        if estimator and not estimator.can_sample(rows):
            return 0.0
        if sampler.work >= SETTLING and sampler.gap >= min(self._planner.gap, self._tightener.gap):
            # An envelope shows nothing until it is nearly done, so it goes on if all else is slow.
            hopeless = self._planner.remaining() > HOPELESS * sampler.work
            return BEHIND if not hopeless else AHEAD if self._is_stuck else self._trial_share
        if decides and (self._is_stuck or self._is_coarse):
            return DECIDING
        return AHEAD if self._is_stuck and self.tolerance != Tolerance() else self._trial_share

    def _envelope_round(self, sample: bool) -> list[Bounds]:
        from hplp_solver.envelopes.estimator import Estimator  # Most runs never get here.

        options, estimator = self.options, self._estimator
        try:
            if estimator is None:
                options.budget.check(self._start)
                estimator = self._estimator = Estimator(
                    self.problem, self.means, self.confidence, options.budget, options.workers
                )
            elif sample:
                estimator.sample(self._open(likely=True), self.known, self.tolerance)
            else:
                estimator.tighten(self._open(likely=False))
        except (UnsupportedError, LimitError):
            self._allowance = 0
            return self.known
        found = estimator.likely if sample else estimator.certain
        return [_ends(interval).clipped(*self._widest[:2]) for interval in found]

    def _combined(self) -> list[Bounds]:
        if self._estimator is None:
            return self._planned
        rows, estimator = [], self._estimator
        certain = tightest(list(map(_ends, estimator.certain)), self._planned)
        for row, likely in zip(certain, estimator.likely, strict=True):
            # A likely interval that crosses, or leaves the bounds, has missed, as its risk allows.
            if likely.lo > row.lower or likely.hi < row.upper:
                lower, upper = sorted(_ends(likely)[:2])
                row = row._replace(likely=Bounds(lower, upper).clipped(*row[:2]))
            rows.append(row)
        return self.known if rows == self.known else rows


def _ends(interval: Interval) -> Bounds:
    return Bounds(float(interval.lo), float(interval.hi))
