"""Branch and bound for the best few assignments, by a widening beam and at last depth first."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.numerics.interval import quiet
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.tasks.buckets import Buckets, order_for
from hplp_solver.tasks.masses import OPEN
from hplp_solver.tasks.network import Factor

Assignment = tuple[Hashable, ...]
GROWTH, WIDEST_BEAM = 6, 2000
BATCH_ENTRIES = 1 << 19
MOST_BEAM_ENTRIES = 1 << 26
MOST_ENTRIES = 1e12  # In an order that is only a guide for mini-buckets.


class Objective:
    """Variables are fixed in the `order` of their columns. Scores bound every completion."""

    sizes: Sequence[int]
    order: Sequence[int]
    # The columns that make an assignment, with the value for each state. They fix the others.
    shown: Sequence[tuple[int, Sequence[Hashable]]]
    error = 0.0  # By how much a complete assignment's score may exceed the middle of its value.
    least_width, most_width = 1, math.inf  # Of a beam. A wider search goes depth first.
    start: object = 0.0  # What `extend` carries along for the empty assignment.

    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        """The scores, and what to carry along, by row of `states` and by state of the column."""
        raise NotImplementedError

    def enclose(self, answers: Sequence[Assignment], scores: Sequence[float]) -> list[Score]:
        return [Score(s - 2 * self.error - roundoff(abs(s), len(self.order)), s) for s in scores]

    def tighten(self, answers: Sequence[Assignment]) -> list[Score]:
        """Better bounds than `enclose` gave, or none."""
        return []


class Score(NamedTuple):
    lower: float
    upper: float


class Standing(NamedTuple):
    leaders: list[tuple[Assignment, Score]]
    ceiling: float  # On every other assignment.
    proved: bool  # That none of those is better by more than the tolerance.
    converged: bool  # That, and the leaders' bounds meet it.


def children(column: int, size: int, states: np.ndarray) -> np.ndarray:
    found = np.repeat(states, size, axis=0)
    found[:, column] = np.tile(np.arange(size), len(states))
    return found


class MaxSum(Objective):
    """A sum of tables, bounded by the messages of (mini-)bucket elimination (Kask and Dechter)."""

    def __init__(
        self,
        sizes: Sequence[int],
        factors: Sequence[Factor],
        shown: Sequence[tuple[int, Sequence[Hashable]]],
        most: float,
        budget: Budget,
        first: Sequence[int] = (),
    ) -> None:
        """The variables in `first` are fixed first, if the tables then fit."""
        factors = [*factors, *(Factor((v,), np.zeros(sizes[v])) for v in dict(shown))]
        scopes = [factor.scope for factor in factors]
        try:
            entries, order = order_for(sizes, scopes, set(), MOST_ENTRIES, budget)
        except TooWide:
            entries, order = math.inf, sorted({v for scope in scopes for v in scope}, reverse=True)
        wished = list(dict.fromkeys([*first, *order[::-1]]))[::-1]
        if first and (own := Buckets(sizes, scopes, wished).entries) <= most:
            entries, order = own, wished
        plan = Buckets(sizes, scopes, order, math.inf if entries <= most else most / len(order))
        self._run = plan.run([f.table[..., None] for f in factors], range(len(sizes)), budget)
        self.sizes, self.order, self.shown, self.exact = sizes, order[::-1], shown, plan.exact
        totals, error = self._run.total()
        self.best, self.error = float(totals[0]), 2 * error + sum(f.error for f in factors)
        self._scopes = plan.scopes
        self._buckets: dict[int, list[int]] = {v: [] for v in order}
        for i, bucket in enumerate(plan.buckets):
            self._buckets[bucket.variable].append(i)
        self._plan = plan

    @quiet
    def extend(self, column: int, states: np.ndarray, carried: np.ndarray) -> Sequence[np.ndarray]:
        """What is carried is the loss against the best, so that its rounding stays small."""
        values, scopes = self._run.values, self._scopes
        gain = np.zeros((len(states), self.sizes[column]))
        for i in self._buckets[column]:
            bucket = self._plan.buckets[i]
            for table in bucket.tables:
                own = values[table][..., 0].T
                gain += own[tuple(states[:, v] for v in scopes[table][:0:-1])]
            where = (states[:, v] for v in scopes[bucket.message])
            gain -= values[bucket.message][tuple(where)] + self._run.shifts[i]
        loss = carried[:, None] + gain
        return self.best + loss * (1 - roundoff(1.0, len(self.order))) + self.error, loss

    def enclose(self, answers: Sequence[Assignment], scores: Sequence[float]) -> list[Score]:
        slack = 2 * roundoff(1.0, len(self.order))
        return [Score(s - 2 * self.error - slack * abs(self.best - s), s) for s in scores]


class Ranking:
    """The assignments that have been valued, and a bound on all the others."""

    def __init__(self, top: int, budget: Budget) -> None:
        self.top, self.budget = top, budget
        self.known: dict[Assignment, Score] = {}
        self.beyond = math.inf

    def leaders(self) -> list[tuple[Assignment, Score]]:
        possible = [pair for pair in self.known.items() if pair[1].upper > -math.inf]
        return sorted(possible, key=lambda pair: -sum(pair[1]))[: self.top]

    def floor(self) -> float:
        """What an assignment must be worth to get onto the list."""
        leaders = self.leaders()
        return min(v.lower for _, v in leaders) if len(leaders) == self.top else -math.inf

    def ceiling(self) -> float:
        """No assignment that is not on the list is worth more."""
        listed = dict(self.leaders())
        return max([self.beyond, *(v.upper for s, v in self.known.items() if s not in listed)])

    def improve(self, make: Callable[[], Objective], widest: float = math.inf) -> Iterator[None]:
        """Yields after each round. Ends when no round can help, or the beam gets too wide."""
        width = self.top
        while True:
            objective = make()
            width = max(width, objective.least_width)
            floor = self.floor() + 4 * objective.error  # A tie is no rival.
            wanted = self.top + len(self.known) + 1
            own = width if width <= min(WIDEST_BEAM * self.top, objective.most_width) else math.inf
            states, scores, dropped = _beam(objective, own, wanted, floor, self.budget)
            answers = [tuple(own[row[v]] for v, own in objective.shown) for row in states.tolist()]
            fresh = [
                p for p in zip(answers, scores.tolist(), strict=True) if p[0] not in self.known
            ]
            rest = max([dropped, *(score for _, score in fresh[self.top :])])
            before, new = dict(self.known), dict(fresh[: self.top])
            self._note(list(new), objective.enclose(list(new), list(new.values())))
            self.beyond = min(self.beyond, rest)
            yield
            floor = self.floor()
            rivals = [answer for answer, value in self.known.items() if value.upper >= floor]
            if tighter := objective.tighten(rivals):
                self._note(rivals, tighter)
                yield
            if rest > self.floor() + 4 * objective.error:
                width *= GROWTH
                if width > widest:
                    return
            elif self.known == before:
                return

    def _note(self, answers: list[Assignment], values: list[Score]) -> None:
        for answer, new in zip(answers, values, strict=True):
            lower, upper = self.known.get(answer, new)
            self.known[answer] = Score(max(lower, new.lower), min(upper, new.upper))


def _beam(
    objective: Objective, width: float, wanted: int, floor: float, budget: Budget
) -> tuple[np.ndarray, np.ndarray, float]:
    """The best `wanted` complete assignments with their scores, and the best score dropped.

    An infinite width makes it depth first, a batch at a time.
    """
    kind = np.min_scalar_type(-max(objective.sizes, default=1) - 1)
    empty = np.full((1, len(objective.sizes)), OPEN, kind)
    stack = [(0, empty, np.array([objective.start]))]
    best, best_scores, dropped = empty[:0], np.zeros(0), -math.inf
    while stack:
        depth, states, carried = stack.pop()
        if states.size > MOST_BEAM_ENTRIES:
            raise Stopped("memory")
        budget.check(30 + states.size // 1000)
        column, last = objective.order[depth], depth + 1 == len(objective.order)
        own, carried = objective.extend(column, states, carried)
        scores = np.where(np.isnan(own), -np.inf, own).ravel()
        ranked = np.argsort(-scores, kind="stable")
        count = int(min(width, wanted if last else math.inf, (scores > floor).sum()))
        dropped = max([dropped, *scores[ranked[count : count + 1]].tolist()])
        rows, values = np.divmod(ranked[:count], own.shape[1])
        states = states if len(states) == count == 1 else states[rows]
        states[:, column], carried = values, carried[rows, values]
        if last:
            best = np.vstack([best, states])
            best_scores = np.append(best_scores, scores[ranked[:count]])
            ranked = np.argsort(-best_scores, kind="stable")
            dropped = max([dropped, *best_scores[ranked[wanted:]].tolist()])
            best, best_scores = best[ranked[:wanted]], best_scores[ranked[:wanted]]
        elif count:
            batch = min(
                1 + BATCH_ENTRIES // (carried[0].size + states.shape[1]), objective.most_width
            )
            step = count if width < math.inf else int(batch)
            starts = reversed(range(0, count, step))
            stack += ((depth + 1, states[i : i + step], carried[i : i + step]) for i in starts)
    return best, best_scores, dropped
