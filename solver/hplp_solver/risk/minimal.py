"""Rauzy's minimal solutions: from a BDD to the zero-suppressed diagram of its minimal cut sets.

OxiDD's ZBDDs cannot remove supersets, and making a function monotone first, so that plain
differences would do, can multiply its size thirtyfold.
"""

from __future__ import annotations

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.bdd import most_nodes
from hplp_solver.discrete.diagrams import Diagram

CALL, THEN, JOIN = range(3)
STEPS_A_CHECK = 4096


class MinimalSets:
    """Node 0 has no set and node 1 just the empty one. Children come before their parents."""

    def __init__(self, diagram: Diagram, monotone: bool, budget: Budget) -> None:
        self._budget, self._most = budget, most_nodes(budget) / 2  # Each for nodes and results.
        # Level, the sets with its variable, and those without it.
        self._nodes = [(len(diagram.variables), 0, 0)] * 2
        self._unique: dict[tuple[int, int, int], int] = {}
        self._results: dict[int, int] = {}
        self._steps, self._monotone = 0, monotone
        sets = [0, 1]
        columns = (part[2:].tolist() for part in (diagram.levels, diagram.high, diagram.low))
        for level, high, low in zip(*columns, strict=True):
            budget.check()
            sets.append(self._node(level, self._without(sets[high], sets[low]), sets[low]))
        self.root = sets[diagram.root]

    def reachable(self) -> list[tuple[int, tuple[int, int, int]]]:
        """The inner nodes under the root, with their numbers, in order."""
        seen, stack = {0, 1}, [self.root]
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                stack += self._nodes[node][1:]
        return [(node, self._nodes[node]) for node in sorted(seen)[2:]]

    def _node(self, level: int, high: int, low: int) -> int:
        if not high:
            return low
        key = level, high, low
        node = self._unique.setdefault(key, len(self._nodes))
        if node == len(self._nodes):
            self._nodes.append(key)
        return node

    def _without(self, sets: int, barred: int) -> int:
        """Those of `sets` that contain none of `barred`, whose sets must all be minimal.

        In a monotone function one can contain another only by being the same set.
        """
        nodes, results, monotone = self._nodes, self._results, self._monotone
        done: list[int] = []
        work = [(CALL, sets, barred)]
        while work:
            step, f, g = work.pop()
            if step == JOIN:  # Here f is a level, and g the key of the result.
                low = done.pop()
                done[-1] = results[g] = self._node(f, done[-1], low)
                self._steps += 1
                if not self._steps % STEPS_A_CHECK:
                    self._check()
                continue
            if step == THEN:
                f = done.pop()
            if f > 1:
                level, high, low = nodes[f]
                own, with_it, without_it = nodes[g]
                while own < level:  # None of f's sets has that variable.
                    g = without_it
                    own, with_it, without_it = nodes[g]
            if f == g or (g == 1 and not monotone):
                done.append(0)
            elif f <= 1 or g <= 1:
                done.append(f)
            elif (known := results.get(key := f << 32 | g)) is not None:
                done.append(known)
            elif monotone and level < own:
                done.append(high)
                work += (JOIN, level, key), (CALL, low, g)
            elif monotone:
                work += (JOIN, level, key), (CALL, low, without_it), (CALL, high, with_it)
            elif level < own:
                work += (JOIN, level, key), (CALL, low, g), (CALL, high, g)
            else:
                work += (JOIN, level, key), (CALL, low, without_it)
                work += (THEN, 0, without_it), (CALL, high, with_it)
        return done[0]

    def _check(self) -> None:
        self._budget.check(STEPS_A_CHECK)
        if len(self._results) > self._most:
            self._results.clear()
        if len(self._nodes) > self._most:
            raise Stopped("memory")
