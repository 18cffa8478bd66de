"""Asks the general solver for probabilities and means, roughly at first and finely on demand."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from hplp_solver import refinement
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.workers import Workers

ROUGH = Tolerance(relative=1e-2)
FIRST_WORK, WORK_GROWTH = 2_000_000, 6
FINER = 4  # Than the answer's tolerance, and then than the last.
LAST_LEVEL = 24


class Oracle:
    """A condition stands for its probability given the evidence, a number for its mean."""

    def __init__(
        self, problem: Problem, tolerance: Tolerance, budget: Budget, workers: Workers | None
    ) -> None:
        self._problem, self._tolerance = problem, tolerance
        self._budget, self._workers = budget, workers
        self._impossible: EvidenceError | None = None
        self._known: dict[Node, Bounds] = {}
        self._levels: dict[Node, tuple[int, int]] = {}  # Of the tolerance and the work to try next.

    def __call__(self, nodes: Iterable[Node], finer: bool = False) -> list[Bounds]:
        """With `finer`, it goes on until some bounds have tightened or none can."""
        if self._impossible:
            raise self._impossible
        nodes = list(nodes)
        self._refine([node for node in nodes if node not in self._known])
        before = [self._known[node][:2] for node in nodes]
        while finer and before == [self._known[node][:2] for node in nodes]:
            if not (open_ := [node for node in nodes if self._levels[node][0] < LAST_LEVEL]):
                break
            self._refine(open_)
        return [self._known[node] for node in nodes]

    def _refine(self, nodes: list[Node]) -> None:
        groups: dict[tuple[bool, int, int], list[Node]] = defaultdict(list)
        for node in dict.fromkeys(nodes):
            self._known.setdefault(
                node, Bounds(0, 1) if node.boolean else Bounds(-math.inf, math.inf)
            )
            groups[node.boolean, *self._levels.get(node, (0, 0))].append(node)
        for (boolean, level, effort), group in groups.items():
            absolute, relative = self._tolerance.absolute, self._tolerance.relative
            tolerance = (
                Tolerance(absolute / FINER**level, relative / FINER**level) if level else ROUGH
            )
            problem = replace(self._problem, queries=tuple(Row("", node) for node in group))
            solve = refinement.refine if boolean else refinement.expect
            following = level + 1, effort + (not level)
            try:
                with self._budget.allowing(FIRST_WORK * WORK_GROWTH**effort):
                    for rows in solve(problem, tolerance, self._budget, workers=self._workers):
                        self._known |= map(self._tighter, group, rows)
            except EvidenceError as error:
                self._impossible = error
                raise
            except Stopped as stop:
                self._budget.check()
                spent = stop.reason in ("precision", "memory")
                following = (LAST_LEVEL if spent else max(level, 1)), effort + 1
            self._levels |= dict.fromkeys(group, following)

    def _tighter(self, node: Node, new: Bounds) -> tuple[Node, Bounds]:
        old = self._known[node]
        lower, upper = max(old.lower, new.lower), min(old.upper, new.upper)
        return node, Bounds(float(lower), float(upper), note=new.note)
