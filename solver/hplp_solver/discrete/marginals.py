"""Exact answers on a network of whole conditional tables.

A query needs only its ancestors and those of the evidence. So where one elimination for all
queries is costly, they are split into groups with like ancestors, each with its own.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from operator import or_

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.factors import Factors, StateTest
from hplp_solver.discrete.inference import IMPOSSIBLE, REPORT_WORK
from hplp_solver.discrete.junction import LONGEST_RUN, OrderSearch
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.nodes import And, Node
from hplp_solver.ir.problem import Bounds
from hplp_solver.numerics.products import Scaled, shares

WORTH_SPLITTING = 6  # Times what planning the group has cost.
LEAST_GAIN = 3  # Times the work of the evidence alone, which every group repeats.


def marginals(
    queries: Sequence[Node], evidence: Node, budget: Budget, most: float = LONGEST_RUN
) -> Iterator[list[Bounds]]:
    """Yields as groups of queries are answered. Raises `TooWide` past `most` entries for one."""
    given, stack = [], [evidence]
    while stack:
        node = stack.pop()
        if type(node) is And:
            stack += node.args
        else:
            given.append(node)
    factors = Factors([*queries, *given], budget)
    tests, observed = factors.tests[: len(queries)], factors.tests[len(queries) :]
    if (left := factors.observe(observed)) is None:
        raise EvidenceError(*IMPOSSIBLE)
    groups = Grouping(factors, observed, budget)
    rows, reported = [Bounds(0.0, 1.0)] * len(queries), budget.work
    found: dict[int, Scaled] = {
        v: Scaled(np.ones(1)) for v, n in enumerate(factors.sizes) if n == 1
    }
    waiting = dict(enumerate(tests))

    def report() -> list[Bounds]:
        ready = {i: test for i, test in waiting.items() if test.variable in found}
        for i, bounds in zip(ready, _answers(list(ready.values()), found, left), strict=True):
            rows[i] = bounds
            del waiting[i]
        return list(rows)

    for group in groups.plan({test.variable for test in tests} - found.keys()):
        try:
            found |= group.run(most)
        except TooWide:
            continue
        if budget.work > reported + REPORT_WORK:
            yield report()
            reported = budget.work
    if groups.evidence_is_possible:
        yield report()
    if waiting or not groups.evidence_is_possible:
        raise TooWide


def _answers(
    tests: list[StateTest], found: dict[int, Scaled], left: dict[int, np.ndarray]
) -> list[Bounds]:
    masses: dict[int, list[tuple[int, float]]] = {}
    true, false, roundings = [], [], []
    for v, states in tests:
        if v not in masses:
            values = found[v].values
            if values.dtype != float:  # What is too small for a double must not become 0.
                values = values / values.max()
                if ((values > 0) & (values < 1e-300)).any():
                    raise TooWide
            numbers = left[v].tolist() if v in left else range(len(values))
            masses[v] = list(zip(numbers, values.astype(float).tolist(), strict=True))
        true.append(sum([mass for state, mass in masses[v] if states >> state & 1]))
        false.append(sum([mass for state, mass in masses[v] if not states >> state & 1]))
        roundings.append(found[v].roundings + len(masses[v]) + 2)
    ends = shares(np.array(true, float), np.array(false, float), np.array(roundings))
    return list(map(Bounds, ends.lo.tolist(), ends.hi.tolist()))


class Grouping:
    def __init__(self, factors: Factors, observed: Sequence[StateTest], budget: Budget) -> None:
        self.factors, self.budget = factors, budget
        self.scopes = [[v for v in scope if factors.sizes[v] > 1] for scope in factors.scopes]
        self.ancestors: list[int] = []  # As bits, each variable among its own.
        for *parents, v in factors.scopes:
            self.ancestors.append(reduce(or_, map(self.ancestors.__getitem__, parents), 1 << v))
        self.core = reduce(or_, (self.ancestors[test.variable] for test in observed), 0)
        self.evidence_is_possible = False

    def plan(self, asked: set[int]) -> list[QueryGroup]:
        """Cheapest first. Each variable is asked of the first group that has it."""
        leaves, covered = [], self.core
        for v in sorted(asked, reverse=True):
            if not covered >> v & 1:
                leaves.append(self.ancestors[v] & ~self.core)
                covered |= leaves[-1]
        groups = sorted(self._split(QueryGroup(self, leaves)), key=lambda group: group.search.work)
        for group in groups:
            group.asked = asked.intersection(group.members)
            asked = asked - group.asked
        return [group for group in groups if group.asked or group is groups[0]]

    def _split(self, whole: QueryGroup) -> list[QueryGroup]:
        search = whole.search
        if len(whole.leaves) < 2 or search.work < WORTH_SPLITTING * search.spent:
            return [whole]
        if self._least_work == math.inf or search.work < LEAST_GAIN * self._least_work:
            return [whole]
        parts = [
            part for half in _halves(whole.leaves) for part in self._split(QueryGroup(self, half))
        ]
        return parts if sum(part.search.work for part in parts) <= search.work else [whole]

    @cached_property
    def _least_work(self) -> float:
        return QueryGroup(self, []).search.work


def _halves(sets: list[int]) -> tuple[list[int], list[int]]:
    """Cuts between the largest set and the one that adds most to it."""
    first = max(sets, key=int.bit_count)
    second = max(sets, key=lambda bits: (bits & ~first).bit_count())
    ranked = sorted(sets, key=lambda bits: (bits & second).bit_count() - (bits & first).bit_count())
    return ranked[: len(sets) // 2], ranked[len(sets) // 2 :]


class QueryGroup:
    def __init__(self, groups: Grouping, leaves: list[int]) -> None:
        self.groups, self.leaves = groups, leaves
        bits = f"{reduce(or_, leaves, groups.core):b}"[::-1]
        self.members = [v for v, bit in enumerate(bits) if bit == "1"]
        self.scopes = [groups.scopes[v] for v in self.members]
        self.search = OrderSearch(groups.factors.sizes, self.scopes, groups.budget)
        self.asked: set[int] = set()

    def run(self, most: float) -> dict[int, Scaled]:
        factors = self.groups.factors
        plan = self.search.plan(self.asked, most)
        tables = [factors.tables[v] for v in self.members]
        tables = [table._replace(values=table.values.squeeze()) for table in tables]
        for dtype in float, np.longdouble:
            try:
                total, found = plan.run(
                    [t._replace(values=np.asarray(t.values, dtype)) for t in tables]
                )
            except FloatingPointError:
                continue
            if not total.values:
                raise EvidenceError(*IMPOSSIBLE)
            self.groups.evidence_is_possible = True
            return found
        raise TooWide
