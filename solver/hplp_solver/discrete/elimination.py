"""Variable elimination on a tree of buckets: one pass up, and one down towards the queries."""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.masses import Mass, Scaled, evaluate
from hplp_solver.discrete.model import Weights, outcomes
from hplp_solver.discrete.network import Network
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.simplify import Question

LARGEST_TABLE = 1 << 24
CHEAP_TABLE = 1 << 9  # An order with no larger table is not worth improving.
WORKING_TABLES = 5
TOP = -1  # The bucket above all others, which has no variable.

Buckets = dict[int, set[int]]  # In order of elimination, each variable's neighbours by then.


class Elimination:
    """A plan to answer a question. Making one raises `TooWide` if there is none."""

    def __init__(self, question: Question, weights: Weights, budget: Budget) -> None:
        self.weights, self.budget = weights, budget
        self.network = Network(
            question, lambda v: sum(bool(mass.upper) for mass in weights[v]), budget
        )
        variables = self.network.variables
        self.sizes = [len(variable.recipe.patterns) for variable in variables]
        self.scopes = [
            [v for v in (*variable.parents, index) if self.sizes[v] > 1]
            for index, variable in enumerate(variables)
        ]
        buckets = self._best_order()
        tables = self._table_sizes(buckets)
        self.work = sum(tables)
        self.rank = {variable: rank for rank, variable in enumerate(buckets)}
        self.axes = {
            v: [v, *sorted(rest, key=self.rank.__getitem__)] for v, rest in buckets.items()
        }
        self.axes[TOP] = [TOP]
        self.queries = [self.network.states_where(query) for query in question.queries]
        self.asked = {v if v in buckets else TOP for v, _ in self.queries}
        self.revisited = {TOP, *self.asked}  # On the way down.
        entries = WORKING_TABLES * max(tables, default=0)
        for v, size in zip(buckets, tables, strict=True):
            if v in self.revisited:
                self.revisited.add(self._above(v))
                entries += size
        self.megabytes = 8 * entries / 2**20

    def _above(self, bucket: int) -> int:
        return (*self.axes[bucket], TOP)[1]

    def _table_sizes(self, buckets: Buckets) -> list[int]:
        return [math.prod(map(self.sizes.__getitem__, (v, *rest))) for v, rest in buckets.items()]

    def _best_order(self) -> Buckets:
        """The order of definition suits chains and grids, and least fill suits the rest."""
        found = []
        for greedy in (False, True):
            if (buckets := self._eliminate(greedy)) is not None:
                found.append(buckets)
                if max(self._table_sizes(buckets), default=0) <= CHEAP_TABLE:
                    break
        if not found:
            raise TooWide
        return min(found, key=lambda buckets: sum(self._table_sizes(buckets)))

    def _eliminate(self, greedy: bool) -> Buckets | None:
        graph: Buckets = defaultdict(set)
        for scope in self.scopes:
            self.budget.check()
            for v in scope:
                graph[v].update(scope)
        for v, neighbours in graph.items():
            neighbours.remove(v)

        def cost(v: int) -> float:
            near = graph[v]
            if len(near) >= LARGEST_TABLE.bit_length():
                return math.inf
            size = self.sizes[v] * math.prod(map(self.sizes.__getitem__, near))
            if size > LARGEST_TABLE:
                return math.inf
            fill = sum([len(near - graph[u]) - 1 for u in near]) if greedy else 0
            return fill + size / (2 * LARGEST_TABLE)

        costs = {v: cost(v) if greedy else v for v in graph}
        heap = sorted((c, v) for v, c in costs.items())
        buckets: Buckets = {}
        while heap:
            self.budget.check()
            c, v = heapq.heappop(heap)
            if costs.get(v) != c:
                continue
            if (c if greedy else cost(v)) == math.inf:
                return None
            del costs[v]
            near = buckets[v] = graph.pop(v)
            for u in near:
                graph[u] |= near
                graph[u] -= {u, v}
            for u in near if greedy else ():
                costs[u] = cost(u)
                heapq.heappush(heap, (costs[u], u))
        return buckets

    def count(self, precise: bool) -> list[Mass]:
        """For each query, the mass of the evidence without it and with it."""
        noises = [noise for variable in self.network.variables for noise in variable.noises]
        masses = [outcomes(self.weights[source], values) for source, values in noises]
        return evaluate(self._propagate, masses, precise)

    def _align(self, table: Scaled, axes: Sequence[int], bucket: int) -> Scaled:
        return table.reshape([self.sizes[v] if v in axes else 1 for v in self.axes[bucket]])

    def _tables(self, masses: np.ndarray) -> dict[int, list[Scaled]]:
        """The network's tables, each in the first bucket that has one of its variables."""
        tables = defaultdict(list)
        one = np.ones(1, masses.dtype)
        end = 0
        for variable, scope in zip(self.network.variables, self.scopes, strict=True):
            self.budget.check()
            start, end = end, end + sum(len(values) + 1 for _, values in variable.noises)
            table = variable.recipe.table(np.concatenate((masses[start:end], one)))
            axes = sorted(scope, key=self.rank.__getitem__)
            values = table.values.reshape([self.sizes[v] for v in scope])
            table = table._replace(values=values.transpose([scope.index(v) for v in axes]))
            bucket = axes[0] if axes else TOP
            tables[bucket].append(self._align(table, axes, bucket))
        return tables

    def _product(self, tables: Sequence[Scaled]) -> Scaled:
        product, *others = sorted(tables, key=lambda table: table.values.size)
        for count, table in enumerate(others, 1):
            self.budget.check()
            product = product.times(table) if count % 4 else _times(product, table)
        return product

    def _propagate(self, masses: np.ndarray) -> list[Scaled]:
        tables = self._tables(masses)
        waiting: dict[int, dict[int, Scaled]] = defaultdict(dict)  # Messages owed an answer.
        for v, axes in self.axes.items():
            self.budget.check()
            if v != TOP:
                above = self._above(v)
                message = self._product([*tables[v], *waiting.get(v, {}).values()]).sum([0])
                message = self._align(message.rescaled(), axes[1:], above)
                if v in self.revisited:
                    waiting[above][v] = message
                else:
                    tables[above].append(message)
                    del tables[v]

        tables[TOP].append(Scaled(np.ones(1, masses.dtype)))
        marginals = {}
        for v in reversed(self.axes):
            if v not in self.revisited:
                continue
            axes, messages = self.axes[v], waiting.pop(v, {})
            # Each child gets the product of the others' messages, without any division.
            later = list(accumulate(reversed(list(messages.values())[1:]), _times))
            product = self._product(tables.pop(v))
            for child, message in messages.items():
                self.budget.check()
                kept = self.axes[child][1:]
                answer = product.times(later.pop()) if later else product
                answer = self._fill(answer, v).sum(i for i, u in enumerate(axes) if u not in kept)
                tables[child].append(self._align(answer.rescaled(), kept, child))
                if v in self.asked or len(messages) > 1:
                    product = _times(product, message)
            if v in self.asked:
                marginals[v] = self._fill(product, v).sum(range(1, len(axes)))

        results = []
        for v, truths in self.queries:
            marginal = marginals[v if v in self.rank else TOP]
            sides = np.array([[not truth for truth in truths], truths], int).astype(masses.dtype)
            results.append(marginal.reshape([1, -1]).times(Scaled(sides)).sum([1]))
        return results

    def _fill(self, table: Scaled, bucket: int) -> Scaled:
        """Repeats the table along the bucket's axes on which it does not depend."""
        shape = tuple(1 if v == TOP else self.sizes[v] for v in self.axes[bucket])
        if table.values.shape == shape:
            return table
        return table._replace(values=np.broadcast_to(table.values, shape))


def _times(left: Scaled, right: Scaled) -> Scaled:
    return left.times(right).rescaled()
