"""The mean of a loop whose levels are independent and alike, from one level alone.

If a level adds A to W times the later results, the mean m solves m = E[A] + E[W] m (Wald).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hplp_solver.ir.nodes import Node, Number, Pending, Renewal, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance, tightest
from hplp_solver.numerics.interval import Interval, quiet
from hplp_solver.refinement.expectation import ANYTHING, DEFAULT_RELATIVE

Solver = Callable[[Problem, Tolerance | None], Iterator[list[Bounds]]]


class _Split(NamedTuple):
    """A value as a finite part, plus multiples of the results of loops."""

    finite: Node
    loops: list[tuple[Number, Renewal]]

    def nodes(self) -> list[Node]:
        return [self.finite, *(node for _, loop in self.loops for node in loop[1:])]

    @quiet
    def mean(self, known: dict[Node, Bounds]) -> Bounds:
        total = Interval(*known[self.finite][:2])
        for weight, (_, *nodes) in self.loops:
            added, leak, margin = (Interval(*known[node][:2]) for node in nodes)
            if not (margin.lo > 0 and leak.lo > 0 and math.isfinite(added.hi - added.lo)):
                return ANYTHING
            total += added / leak * weight
        return Bounds(float(total.lo), float(total.hi))


def _split(problem: Problem, root: Node) -> _Split | None:
    graph = problem.graph
    outlines = ((node, node.outline) for node in postorder([root]) if type(node) is Pending)
    loops: dict[Node, Renewal] = {
        node: loop for node, own in outlines if own and own.renewal and (loop := own.renewal())
    }
    # A loop with a positive margin ends, and so succeeds, with probability 1.
    [root] = graph.substitute([root], {loop.success: graph.true for loop in loops.values()})
    terms, offset = flattened(root)
    finite = graph.linear(((weight, node) for weight, node in terms if node not in loops), offset)
    if any(type(node) is Pending for node in postorder([finite])):
        return None
    weights = {node: weight for weight, node in terms}
    split = _Split(finite, [(weights.get(node, 0), loop) for node, loop in loops.items()])
    return split if graph.defined(finite) is graph.true else None


def means(
    problem: Problem, tolerance: Tolerance | None, solve: Solver, otherwise: Solver
) -> Iterator[list[Bounds]]:
    """`solve` bounds the means of one level."""
    splits = [_split(problem, node) for node in problem.query_nodes()]
    found = [split for split in splits if split]
    if len(found) == len(splits) and any(split.loops for split in found):
        nodes = list(dict.fromkeys(node for split in found for node in split.nodes()))
        level = Problem(problem.graph, tuple(Row("a level of the loop", node) for node in nodes))
        close, best = tolerance or Tolerance(relative=DEFAULT_RELATIVE), [ANYTHING] * len(found)
        for inner in None, Tolerance():
            for rows in solve(level, inner):
                known = dict(zip(nodes, rows, strict=True))
                yield (best := tightest(best, [split.mean(known) for split in found]))
                if all(row.halfwidth() < math.inf and close.met(row) for row in best):
                    return
            if any(row.halfwidth() == math.inf for row in best):
                break
            if tolerance is None and all(close.met(r) or r.lower <= 0 <= r.upper for r in best):
                return
    yield from otherwise(problem, tolerance)
