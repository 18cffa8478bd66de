"""Bounds on quantiles. That of level p is the least x with P(value <= x) >= p."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hplp_solver import refinement
from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import HplpError, LimitError, ModelError, UnsupportedError
from hplp_solver.ir.nodes import Const, Number, is_number
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Problem, Tolerance
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import adjacent
from hplp_solver.risk.crossing import TIE, Crossing
from hplp_solver.risk.ties import equals

if TYPE_CHECKING:
    from hplp_solver.workers import Workers

PILOT_SAMPLES, PILOT_WORK = 4000, 500_000
PILOT_MARGINS = (0.9, 0.5, 0.1)  # The first points lie this far off a level, as shares of its tail.
DEFAULT_RELATIVE, DEFAULT_OF_SPREAD = 1e-3, 1e-4
FLAT = "the distribution function cannot be told from this level anywhere between the bounds"


def decimal(x: float) -> Fraction:
    """The number that x is written as, so that a point mass at 0.1 can be hit."""
    return Fraction(repr(x))


def _outward(x: float, direction: float) -> float:
    """A point whose decimal is x or lies beyond it."""
    return x if math.isinf(x) or decimal(x) == x else float(adjacent(x, direction))


def enclosing(left: float | Number, right: float | Number) -> tuple[float, float]:
    """Doubles around the numbers that two points stand for."""
    ends = [
        Interval.of(decimal(x) if isinstance(x, float) and math.isfinite(x) else x)
        for x in (left, right)
    ]
    return float(ends[0].lo), float(ends[1].hi)


class Quantiles:
    """Of the problem's one query, over the worlds where it is a number."""

    def __init__(
        self,
        problem: Problem,
        levels: Sequence[Fraction],
        tolerance: Tolerance | None,
        budget: Budget,
        workers: Workers | None = None,
        confidence: Confidence = CERTAIN,
    ) -> None:
        [row], graph = problem.queries, problem.graph
        if (defined := graph.defined(row.node)) is graph.false:
            raise ModelError(f"{row.label} never has a value", row.span)
        if defined is not graph.true:
            problem = replace(problem, evidence=(*problem.evidence, row._replace(node=defined)))
        self._problem, self._row, self._budget, self._workers = problem, row, budget, workers
        self._levels = levels
        self._values = self._listed()
        self._whole = is_whole(row.node)
        self._pilot = pilot(problem, budget)
        guesses = self._guesses([0.16, 0.84]) or [0.0]
        spread = max(guesses) / 2 - min(guesses) / 2
        self.tolerance = tolerance or Tolerance(DEFAULT_OF_SPREAD * spread, DEFAULT_RELATIVE)
        self._spread_only_near_zero = tolerance is None
        support = enclose(row.node)
        if row.node in graph.memo.get("chance", ()):
            support = support.clip(0.0, 1.0)
        ends = _outward(float(support.lo), -math.inf), _outward(float(support.hi), math.inf)
        self._closed = {ends[0]}  # Left ends that a quantile may equal.
        if self._whole:
            ends = float(np.ceil(ends[0]) - 1), float(np.floor(ends[1]))
            self._closed &= {ends[0]}
        self._searches = []
        for index, level in enumerate(levels):
            probe, rising = partial(self._tails, level, False), level <= Fraction(1, 2)
            own = confidence.part(index, len(levels))
            search = Crossing(probe, min(level, 1 - level), ends, rising, True, self._whole, own)
            search.certain = list(ends)
            self._searches.append(search)

    def _listed(self) -> list[Number] | None:
        with suppress(UnsupportedError, LimitError):
            values, complete = refinement.values(self._problem, self._row, self._budget)
            nodes = [value for value in values if value is not self._problem.graph.null]
            if other := next((c for c in nodes if not is_number(c.value)), None):
                problem = f"{self._row.label} can be {other.value}, which is not a number"
                raise ModelError(problem, self._row.span, "`hplp query` lists its values")
            return sorted(map(_number, nodes)) if complete else None
        return None

    def _guesses(self, levels: Sequence[float]) -> list[float]:
        return self._pilot.quantiles(levels) if self._pilot else []

    def _tails(
        self,
        level: Fraction,
        strict: bool,
        points: Sequence[float],
        tolerance: Tolerance,
        confidence: Confidence,
    ) -> Iterator[list[Bounds]]:
        """On the side where the level's tail is the smaller, which has the relative accuracy."""
        graph, budget, tail = self._problem.graph, self._budget, min(level, 1 - level)
        below = (graph.less(self._row.node, graph.const(decimal(x)), strict) for x in points)
        rows = [self._row._replace(node=x if tail == level else graph.negate(x)) for x in below]
        alone = [replace(self._problem, queries=(row,)) for row in rows]
        together = replace(self._problem, queries=tuple(rows))
        for step in refinement.refine(
            together, tolerance, budget, "auto", self._workers, confidence
        ):
            pairs = zip(alone, step, strict=True)
            yield [TIE if equals(own, row, tail, budget) else row for own, row in pairs]

    def bounds(self, index: int) -> Bounds:
        search = self._searches[index]
        certain = self._between(*search.certain)
        likely = self._between(search.left, search.right)
        return certain._replace(note=search.note, likely=None if likely == certain else likely)

    def _between(self, left: float, right: float) -> Bounds:
        """Moves the ends in to values that a discrete number can take."""
        if not math.isfinite(left + right):
            return Bounds(*enclosing(left + (self._whole and left not in self._closed), right))
        low, high, closed = decimal(left), decimal(right), left in self._closed
        if values := self._values:
            first = (bisect.bisect_left if closed else bisect.bisect_right)(values, low)
            last = bisect.bisect_right(values, high) - 1
            return Bounds(*enclosing(values[min(first, len(values) - 1)], values[max(last, 0)]))
        if self._whole:
            return Bounds(*enclosing(math.ceil(low) if closed else low // 1 + 1, high // 1))
        return Bounds(*enclosing(low, high))

    def _tolerance(self, index: int) -> Tolerance:
        """By default the spread counts only while the quantile may be 0."""
        search = self._searches[index]
        positive = search.left > 0 or (search.left == 0 and 0 in self._closed)
        if self._spread_only_near_zero and (positive or search.right < 0):
            return Tolerance(relative=self.tolerance.relative)
        return self.tolerance

    def met(self, index: int) -> bool:
        bounds = self.bounds(index).likely or self.bounds(index)
        touching = float(adjacent(bounds.lower, math.inf)) >= bounds.upper
        finite = math.isfinite(bounds.upper - bounds.lower)
        checked = bool(self._searches[index].estimates)  # A probe checks the evidence too.
        return checked and finite and (touching or self._tolerance(index).met(bounds))

    def refine(self) -> Iterator[None]:
        """Yields whenever bounds may have tightened, until all meet the tolerance or it stops."""
        searching = {index: self._steps(index) for index in range(len(self._levels))}
        yield
        while searching:
            for index, steps in list(searching.items()):
                if next(steps, True):
                    del searching[index]
                yield
        if not all(map(self.met, range(len(self._levels)))):
            self._budget.check()
            raise Stopped("precision")

    def _steps(self, index: int) -> Iterator[None]:
        search, level = self._searches[index], self._levels[index]
        tail = min(level, 1 - level)
        search.visit(
            self._guesses([float(level + m * s * tail) for m in PILOT_MARGINS for s in (-1, 1)])
        )
        yield
        x = search.right
        if self._pilot and x in self._pilot.atoms():
            self._closed.add(x)
            if search.decide([x], probe=partial(self._tails, level, True))[0] < 0:
                search.left = x
        while not self.met(index):
            if not search.step(self._tolerance(index)):
                search.note = search.note or FLAT
                break
            yield
        if not search.estimates:
            search.decide([search.right if math.isfinite(search.right) else 0.0])


def _number(constant: Const) -> Number:
    assert is_number(constant.value)
    return constant.value


class Pilot(NamedTuple):
    """A few samples of a number. They say where to look, and enter no bound."""

    values: np.ndarray
    weights: np.ndarray

    def quantiles(self, levels: Sequence[float]) -> list[float]:
        return np.quantile(
            self.values, levels, weights=self.weights, method="inverted_cdf"
        ).tolist()

    def atoms(self) -> set[float]:
        """The likely point masses."""
        seen, counts = np.unique(self.values, return_counts=True)
        return set(seen[counts > 1].tolist())


def pilot(problem: Problem, budget: Budget) -> Pilot | None:
    from hplp_solver.sampling import Draws, sample

    chunks: list[Draws] = []
    with suppress(HplpError, Stopped), budget.allowing(PILOT_WORK):
        sample(problem, method="lw", n=PILOT_SAMPLES, seed=0, budget=budget, keep=chunks.append)
    if not chunks:
        return None
    draws, [row] = Draws.join(chunks), problem.queries
    values = np.asarray(draws.columns[0])
    if values.ndim != 1 or values.dtype == object:
        raise ModelError(
            f"{row.label} is not a number, so it has no CDF and no quantiles", row.span
        )
    usable = np.isfinite(values) & (draws.weights > 0)
    return Pilot(values[usable].astype(float), draws.weights[usable]) if usable.any() else None
