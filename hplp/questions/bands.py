"""Guaranteed pictures of a posterior: a band around its CDF, or a bar for each value."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from hplp.languages.source import FilePath
from hplp.questions.answers import Answer, Answers, Status
from hplp.questions.bounding import OutputRow, last, outcomes, solve
from hplp.questions.grounding import Grounder, Question, only
from hplp.questions.jobs import Job
from hplp_solver.budget import Budget
from hplp_solver.distributions.terms import Terms
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.risk.quantiles import decimal, pilot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VISIBLE = Tolerance(absolute=1e-3)  # A pixel or so.
LARGEST_RISE = 0.02  # Of the CDF between neighbouring points, where the band is a box.
TAIL = 0.002
LARGEST_AREA = 0.35  # Of such a box, as its rise times its width in pixels.
MOST_ROUNDS = 24
PIXELS = 1000
NEAR = (0.1, 0.3, 1)  # Steps into a tail, in widths of the range so far.
FAR = (3, 10, 100, 1e4, 1e6)  # Further ones, where most of the mass is still to be found.
MOST_PARTS = 10
MOST_BARS = 60
FIRST_POINTS = 75  # So that most rises are already small enough.


@dataclass(frozen=True)
class Posterior:
    """The probability of each value of `expression`, as the `value` of each answer says."""

    expression: str
    given: tuple[str, ...]
    answers: Answers

    def figure(self) -> Figure:
        """A Matplotlib figure; this needs the extra `plot`."""
        from hplp.output import plots

        return plots.bars(self.expression, self.given, self.answers)

    def save(self, path: FilePath) -> None:
        from hplp.output import plots

        plots.save(self.figure(), path)


class Band(Posterior):
    """P(expression <= points[i]) lies in [lower[i], upper[i]], and never falls between points."""

    @property
    def points(self) -> np.ndarray:
        return np.array([answer.value for answer in self.answers], dtype=float)

    @property
    def lower(self) -> np.ndarray:
        return np.maximum.accumulate([answer.lower for answer in self.answers])

    @property
    def upper(self) -> np.ndarray:
        return np.minimum.accumulate([answer.upper for answer in self.answers[::-1]])[::-1]

    @property
    def likely(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Narrower ends, if samples gave any. They all hold but for the answers' `risk`."""
        if not any(answer.likely for answer in self.answers):
            return None
        lower, upper = np.array([answer.narrowest for answer in self.answers]).T
        return np.maximum.accumulate(lower), np.minimum.accumulate(upper[::-1])[::-1]

    def figure(self) -> Figure:
        from hplp.output import plots

        certain = self.lower, self.upper
        return plots.band(self.expression, self.given, self.points, certain, self.likely)


def posteriors(
    grounder: Grounder, question: Question, job: Job, bars: bool = True
) -> Iterator[Posterior]:
    """Ever tighter: bars if they are allowed and the values are few, else a band."""
    job = replace(job, tolerance=job.tolerance or VISIBLE, claim=None)
    problem = grounder.ground(question, job.budget)
    row = only(problem.queries, question)
    targets = _bars(problem, row, job.budget) if bars else None
    if targets is None:
        number = row._replace(node=Terms(problem.graph).wrap(row.node).node)
        for answers in _cdf(problem, number, job):
            yield Band(row.label, question.given, answers)
    else:
        for answers in solve(problem, targets, job):
            yield Posterior(row.label, question.given, answers)


def _bars(problem: Problem, row: Row, budget: Budget) -> list[OutputRow] | None:
    try:
        targets = outcomes(problem, row, budget)
    except (UnsupportedError, LimitError):
        return None
    numeric = all(isinstance(target.value, int | float | None) for target in targets)
    return None if numeric and len(targets) > MOST_BARS else targets


def _cdf(problem: Problem, row: Row, job: Job) -> Iterator[Answers]:
    """Adds points, round by round, where the CDF is steep and where its tails are not reached."""
    graph = problem.graph

    def at_most(x: float) -> OutputRow:
        limit = graph.const(decimal(x))  # The decimal that the label shows.
        return OutputRow(Row(f"{row.label} =< {x!r}", graph.less(row.node, limit, False)), value=x)

    def share(index: int) -> Job:
        return replace(job, confidence=job.confidence.part(index, MOST_ROUNDS + 1))

    @cache
    def total() -> float:
        """The CDF stays short of 1 where the value may not exist."""
        sides = graph.less(row.node, graph.const(0), False), graph.less(graph.const(0), row.node)
        exists = OutputRow(Row(row.label, graph.disjoin(sides)))
        return last(solve(problem, [exists], share(MOST_ROUNDS)))[0].narrowest[0]

    known: dict[float, Answer] = {}
    points, atoms = _first_points(problem, row, job.budget)
    for index in range(MOST_ROUNDS):
        targets = list(map(at_most, points))
        for answers in solve(problem, targets, share(index)):
            known.update(zip(points, answers, strict=True))
            yield Answers(known[x] for x in sorted(known))
        stopped: set[Status] = {"timeout", "memory", "interrupted"}
        if any(answer.status in stopped for answer in known.values()):
            return
        best = {x: Bounds(*answer.narrowest) for x, answer in known.items()}
        top = 1.0 if best[max(best)].upper >= 1 - TAIL else total()
        if not (points := _more_points(best, top, atoms)):
            return


def _first_points(problem: Problem, row: Row, budget: Budget) -> tuple[list[float], set[float]]:
    """Where to look, and the likely point masses."""
    for evidence in dict.fromkeys([problem.evidence, ()]):
        if samples := pilot(replace(problem, queries=(row,), evidence=evidence), budget):
            found = samples.quantiles(np.linspace(TAIL / 2, 1 - TAIL / 2, FIRST_POINTS).tolist())
            margin = (found[-1] - found[0]) / 20 or 1.0
            return sorted({found[0] - margin, *found, found[-1] + margin}), samples.atoms()
    decades = [10.0**power for power in range(-2, 7)]
    return sorted([0.0, *decades, *(-x for x in decades)]), set()


def _more_points(known: dict[float, Bounds], top: float, atoms: set[float]) -> list[float]:
    """`top` is the height at which the CDF levels off."""
    xs = sorted(known)
    span = xs[-1] - xs[0]
    points = []
    tails = (xs[0], -span, known[xs[0]].lower), (xs[-1], span, top - known[xs[-1]].upper)
    for end, outward, outside in tails:
        if outside > TAIL:
            points += [end + outward * reach for reach in NEAR + FAR * (outside > top / 2)]
    # The picture shows from the last point below the mass to the first one above it.
    start = max((x for x in xs if known[x].lower <= TAIL), default=xs[0])
    stop = min((x for x in xs if known[x].upper >= top - TAIL and x > start), default=xs[-1])
    one_jump = stop in atoms and xs.index(stop) == xs.index(start) + 1
    pixel = (span if one_jump else stop - start or span) / PIXELS
    for left, right in pairwise(xs):
        rise = _rise(known[left], known[right])
        pixels = (right - left) / pixel
        excess = max(rise / LARGEST_RISE, math.sqrt(rise * pixels / LARGEST_AREA))
        if excess > 1 and pixels > 1 and rise > TAIL:
            parts = min(math.ceil(1.3 * excess), MOST_PARTS)
            points += np.linspace(left, right, parts + 1)[1:-1].tolist()
    return [x for x in dict.fromkeys(points) if x not in known and math.isfinite(x)]


def _rise(a: Bounds, b: Bounds) -> float:
    return max(abs(a.lower - b.lower), abs(a.upper - b.upper))
