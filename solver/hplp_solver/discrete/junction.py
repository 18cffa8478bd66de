"""Plans an elimination that fits: a good order, and variables to fix if memory is short."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.contraction import WORK_PER_STEP, Contraction
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.triangulation import Ordering, orderings
from hplp_solver.numerics.products import Scaled

DEFAULT_MEGABYTES = 1000
MOST_ENTRIES = 1e16  # If the quickest heuristics need more, no other will fit either.
CLIQUE_ENTRIES_PER_WORK = 200
SEARCH_SHARE = 0.2  # Of the work that the best order so far would take.
LUCKIEST = 30  # Restarts hardly ever shrink the tables by more than this factor.
MOST_SEARCH = 5_000_000
LONGEST_RUN = 2e11  # In entries: about a quarter of an hour.
ALL, TOTAL = slice(None), -1


def megabytes_allowed(budget: Budget) -> float:
    return DEFAULT_MEGABYTES if budget.megabytes is None else max(budget.megabytes_left(), 1)


class OrderSearch:
    """Looks for an order of elimination, for as long as a better one could repay the looking."""

    def __init__(
        self, sizes: Sequence[int], scopes: Sequence[Sequence[int]], budget: Budget
    ) -> None:
        self._sizes, self._scopes, self._budget = sizes, scopes, budget
        self._source = orderings(sizes, scopes, MOST_ENTRIES, budget)
        self._best: Ordering | None = None
        self.spent = 1  # On looking.
        self._try()
        if self.entries / CLIQUE_ENTRIES_PER_WORK > self.spent:
            self._try()
        if self._best and self.entries / CLIQUE_ENTRIES_PER_WORK > self.spent:
            self._try()

    @property
    def entries(self) -> float:
        return self._best.entries if self._best else math.inf

    @property
    def work(self) -> float:
        """An estimate for the best order so far."""
        return self.entries / CLIQUE_ENTRIES_PER_WORK + 4 * WORK_PER_STEP * len(self._scopes)

    def _try(self) -> None:
        before = self._budget.work
        self._best = next(self._source) or self._best
        self.spent += self._budget.work - before + len(self._scopes) + 1

    def plan(self, asked: Collection[int], most_entries: float) -> Slices:
        """Raises `TooWide` if no order is found that fits in memory and in `most_entries`."""
        while self.entries < LUCKIEST * most_entries:
            at_stake = min(self.entries, most_entries) / CLIQUE_ENTRIES_PER_WORK
            if self.spent > min(SEARCH_SHARE * at_stake, MOST_SEARCH):
                break
            self._try()
        if self._best is None or self.entries > most_entries:
            raise TooWide
        sizes, fixed = list(self._sizes), dict[int, int]()
        while True:
            plan = Contraction(sizes, self._scopes, self._best.variables, asked, self._budget)
            work = plan.work * math.prod(fixed.values())
            if fixed and work > most_entries / CLIQUE_ENTRIES_PER_WORK:
                raise TooWide
            if plan.megabytes <= megabytes_allowed(self._budget):
                return Slices(plan, self._scopes, fixed)
            if (v := plan.heaviest_variable()) is None:
                raise TooWide
            fixed[v], sizes[v] = sizes[v], 1


class Slices:
    """One contraction for each way to fix the `fixed` variables (cutset conditioning)."""

    def __init__(
        self, plan: Contraction, scopes: Sequence[Sequence[int]], fixed: dict[int, int]
    ) -> None:
        """`fixed` gives their true sizes. In the plan, each has one state."""
        self._plan, self._scopes, self._fixed = plan, scopes, fixed

    def run(self, tables: Sequence[Scaled]) -> tuple[Scaled, dict[int, Scaled]]:
        """As `Contraction.run`."""
        if not self._fixed:
            return self._plan.run(tables)
        sums: dict[int, Scaled] = {}
        for states in product(*map(range, self._fixed.values())):
            cuts = {v: slice(s, s + 1) for v, s in zip(self._fixed, states, strict=True)}
            total, marginals = self._plan.run(
                [
                    table._replace(values=table.values[tuple(cuts.get(v, ALL) for v in scope)])
                    if scope
                    else table
                    for table, scope in zip(tables, self._scopes, strict=True)
                ]
            )
            for v, part in (marginals | {TOTAL: total}).items():
                if v in cuts:
                    values = np.zeros(self._fixed[v], part.values.dtype)
                    values[cuts[v]] = part.values
                    part = part._replace(values=values)
                sums[v] = _add(sums[v], part) if v in sums else part
        return sums.pop(TOTAL), sums


def _add(a: Scaled, b: Scaled) -> Scaled:
    if not (a.values.any() and b.values.any()):  # The exponent of 0 means nothing.
        return a if a.values.any() else b
    if a.exponent < b.exponent:
        a, b = b, a
    with np.errstate(all="raise"):
        other = np.ldexp(b.values, b.exponent - a.exponent) if a.exponent > b.exponent else b.values
        total = np.asarray(a.values + other, a.values.dtype)
    return Scaled(total, a.exponent, max(a.roundings, b.roundings) + 1)
