"""Variable elimination as a tree of products of two tables, each a matrix product.

The pass up gives the total mass. The pass down gives its derivative by each table, and a table
times its derivative is the marginal of its variables (Darwiche). Nothing is ever divided.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.tensors import Tensor, contract, tensor
from hplp_solver.numerics.products import Scaled

FEW_TABLES = 5  # Among the smallest of a bucket, every pair is considered.
PRODUCTS_PER_MOVE = 12  # A matrix product does this many in the time it takes to move an entry.
ENTRIES_PER_WORK = 100
WORK_PER_STEP = 15
WORKING_COPIES = 4


class Contraction:
    """A plan for the marginals of `asked` under the product of tables with these `scopes`."""

    def __init__(
        self,
        sizes: Sequence[int],
        scopes: Sequence[Sequence[int]],
        order: Sequence[int],
        asked: Collection[int],
        budget: Budget,
    ) -> None:
        self.sizes, self._given, self._budget = sizes, scopes, budget
        self._scopes = [frozenset(scope) for scope in scopes] + [frozenset()]  # The last is 1.
        self._entries = list(map(self._size, self._scopes))
        self._one = len(scopes)
        self._steps: dict[int, tuple[int, int, int]] = {}  # A table's operands, and its work.
        self._holders: dict[int, set[int]] = defaultdict(set)  # Tables that are yet to be used.
        for table, scope in enumerate(scopes):
            for v in scope:
                self._holders[v].add(table)
        for v in order:
            self._eliminate(v)
        self._root = self._one
        for table in [table for table, scope in enumerate(self._scopes) if not scope]:
            if table != self._one:
                self._root = self._join(self._root, table)
        self._plan_descent(asked)

    def _size(self, scope: Collection[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def _result(self, pair: tuple[int, int]) -> frozenset[int]:
        a, b = self._scopes[pair[0]], self._scopes[pair[1]]
        return frozenset([v for v in a | b if len(self._holders[v]) > (v in a) + (v in b)])

    def _eliminate(self, v: int) -> None:
        entries = self._entries
        bucket = sorted(self._holders[v], key=lambda table: (entries[table], table), reverse=True)
        if len(bucket) == 1:
            self._join(bucket[0], self._one)
        while len(bucket) > 1:
            self._budget.check(WORK_PER_STEP)
            few, pair = bucket[-FEW_TABLES:], (bucket[-2], bucket[-1])
            if not self._scopes[pair[1]] <= self._scopes[pair[0]] and len(few) > 2:
                pair = min(combinations(few, 2), key=lambda pair: self._size(self._result(pair)))
            few = [table for table in few if table not in pair] + [self._join(*pair)]
            bucket[-FEW_TABLES:] = sorted(few, key=entries.__getitem__, reverse=True)

    def _join(self, a: int, b: int) -> int:
        scope, new = self._result((a, b)), len(self._scopes)
        both = self._scopes[a] | self._scopes[b]
        for v in both:
            self._holders[v] -= {a, b}
        for v in scope:
            self._holders[v].add(new)
        self._scopes.append(scope)
        self._entries.append(self._size(scope))
        moves = self._entries[a] + self._entries[b] + self._entries[new]
        moves += self._size(both) // PRODUCTS_PER_MOVE
        self._steps[new] = a, b, WORK_PER_STEP + moves // ENTRIES_PER_WORK
        return new

    def _plan_descent(self, asked: Collection[int]) -> None:
        """Each marginal is read from the smallest table that has its variable."""
        self._homes: dict[int, list[int]] = defaultdict(list)
        waiting = set(asked)
        for table in sorted(range(len(self._scopes)), key=self._entries.__getitem__):
            if found := waiting & self._scopes[table]:
                self._homes[table] += found
                waiting -= found
        self._visited = set(self._homes)  # The tables whose derivative is needed.
        self._kept = set(self._homes)  # Those whose value is needed again.
        self.work = 0
        for table, (a, b, work) in self._steps.items():
            self.work += work
            for wanted, other in (a, b), (b, a):
                if wanted in self._visited:
                    self._visited.add(table)
                    self._kept.add(other)
                    self.work += work
        held = sum(self._entries[table] for table in self._kept)
        self.megabytes = 8 * (held + WORKING_COPIES * max(self._entries)) / 2**20

    def heaviest_variable(self) -> int | None:
        """The one whose tables have the most entries together, of those with several states."""
        entries: Counter[int] = Counter()
        for scope, count in zip(self._scopes, self._entries, strict=True):
            entries.update({v: count for v in scope if self.sizes[v] > 1})
        return max(entries, key=entries.__getitem__, default=None)

    def run(self, tables: Sequence[Scaled]) -> tuple[Scaled, dict[int, Scaled]]:
        """The total mass and the marginals. No table has a value above 1."""
        sizes, scopes, check = self.sizes, self._scopes, self._budget.check
        one = tensor(Scaled(np.ones((), tables[0].values.dtype if tables else float)), [])
        values = dict(enumerate(map(tensor, tables, self._given))) | {self._one: one}
        for table, (a, b, work) in self._steps.items():
            check(work)
            values[table] = contract(values[a], values[b], scopes[table], sizes)
            for used in {a, b} - self._kept - {self._one}:
                del values[used]
        total, marginals = values[self._root].scaled(), {}
        stack: list[tuple[int, Tensor]] = [(self._root, one)]
        while stack:
            table, slope = stack.pop()
            for v in self._homes.get(table, ()):
                marginals[v] = contract(values[table], slope, (v,), sizes).scaled()
            if table in self._steps:
                a, b, work = self._steps[table]
                for wanted, other in (a, b), (b, a):
                    if wanted in self._visited:
                        check(work)
                        stack.append(
                            (wanted, contract(slope, values[other], scopes[wanted], sizes))
                        )
        return total, marginals
