"""BDDs with complemented edges in plain Python, for jobs too small to be worth starting OxiDD."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget


class Full(Exception):  # noqa: N818 - a signal to use OxiDD instead
    """The manager has used up its steps."""


class BddTable(NamedTuple):
    """BDDs as arrays. An edge is twice a node's row, plus one if complemented.

    Row 0 is false; the other rows are sorted by level, deepest first.
    """

    levels: np.ndarray
    high: np.ndarray
    low: np.ndarray
    roots: list[int]


class SmallManager:
    false, true = 0, 1

    def __init__(self, levels: int, steps: int, budget: Budget) -> None:
        self._steps, self._budget = steps, budget
        self._nodes = [(levels, 0, 0)]
        self._unique: dict[tuple[int, int, int], int] = {}
        self._products: dict[tuple[int, int], int] = {}

    def _node(self, level: int, high: int, low: int) -> int:
        if high == low:
            return low
        sign = low & 1
        key = level, high ^ sign, low ^ sign
        edge = self._unique.get(key)
        if edge is None:
            edge = self._unique[key] = 2 * len(self._nodes)
            self._nodes.append(key)
        return edge ^ sign

    def variable(self, level: int) -> int:
        return self._node(level, 1, 0)

    def negate(self, f: int) -> int:
        return f ^ 1

    def top(self, f: int) -> int:
        return self._nodes[f >> 1][0]

    def disjoin(self, f: int, g: int) -> int:
        return self.conjoin(f ^ 1, g ^ 1) ^ 1

    def conjoin(self, f: int, g: int) -> int:
        self._budget.check()
        nodes, products = self._nodes, self._products
        results: list[int] = []
        work = [(f, g, -1)]  # With a level, both cofactors of the pair are among the results.
        while work:
            f, g, level = work.pop()
            if f > g:
                f, g = g, f
            if level >= 0:
                results[-1] = products[f, g] = self._node(level, results.pop(), results[-1])
            elif f == 1 or f == g:
                results.append(g)
            elif f == 0 or f == g ^ 1:
                results.append(0)
            elif (f, g) in products:
                results.append(products[f, g])
            elif len(products) > self._steps:
                raise Full
            else:
                f_level, f_high, f_low = nodes[f >> 1]
                g_level, g_high, g_low = nodes[g >> 1]
                level = min(f_level, g_level)
                f_high, f_low = (f_high ^ f & 1, f_low ^ f & 1) if f_level == level else (f, f)
                g_high, g_low = (g_high ^ g & 1, g_low ^ g & 1) if g_level == level else (g, g)
                work += (f, g, level), (f_high, g_high, -1), (f_low, g_low, -1)
        return results[0]

    def export(self, roots: Sequence[int]) -> BddTable:
        nodes = self._nodes
        live = {0, *(root >> 1 for root in roots)}
        for row in range(len(nodes) - 1, 0, -1):
            if row in live:
                live.update((nodes[row][1] >> 1, nodes[row][2] >> 1))
        kept = sorted(live, key=lambda row: -nodes[row][0])
        new = {row: 2 * i for i, row in enumerate(kept)}
        rows = [
            (level, new[high >> 1] | high & 1, new[low >> 1] | low & 1)
            for level, high, low in map(nodes.__getitem__, kept)
        ]
        levels, high, low = np.array(rows).T
        return BddTable(levels, high, low, [new[root >> 1] | root & 1 for root in roots])
