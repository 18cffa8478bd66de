"""Lower and upper probabilities, reduced to ordinary problems without credal variables.

A condition holds *possibly* in a world if it holds for some values within the regions chosen there,
and *surely* if it holds for all. The lower probability of q given e is a / (a + b), where a is the
mass of "surely q and e" and b that of "possibly e without q"; the upper is its dual.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from hplp_solver.budget import Budget, Stopped
from hplp_solver.credal.quantifiers import Quantifiers
from hplp_solver.errors import EvidenceError, UnsupportedError
from hplp_solver.ir.nodes import CredalVar, Node, postorder
from hplp_solver.ir.parts import conjuncts
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Problem, Row, Tolerance
from hplp_solver.regions import satisfiable

__all__ = ["has_credal", "refine"]

Solve = Callable[[Problem, Tolerance, Confidence], Iterator[list[Bounds]]]
End = tuple[int, bool]  # A query row, and whether this is its upper probability.


def has_credal(roots: Iterable[Node]) -> bool:
    return any(type(node) is CredalVar for node in postorder(roots))


def refine(
    problem: Problem,
    tolerance: Tolerance,
    budget: Budget,
    solve: Solve,
    confidence: Confidence = CERTAIN,
) -> Iterator[list[Bounds]]:
    """Tightens both ends of every row, taking turns, with `solve` for the ordinary problems."""
    reduction = Reduction(problem, budget)
    ends = {end: Bounds(0.0, 1.0) for group in reduction.groups.values() for end in group}
    groups = enumerate(reduction.groups)
    runs = [
        reduction.run(given, tolerance, solve, confidence.part(i, len(reduction.groups)))
        for i, given in groups
    ]
    stalled: Stopped | None = None
    while runs:
        run = runs.pop(0)
        try:
            ends.update(next(run))
        except StopIteration:
            continue
        except Stopped as stop:
            if stop.reason != "precision":
                raise
            stalled = stop
            continue
        runs.append(run)
        pairs = ((ends[row, False], ends[row, True]) for row in range(len(problem.queries)))
        yield [_joined(low, high) for low, high in pairs]
    if stalled:
        raise stalled


def _joined(low: Bounds, high: Bounds) -> Bounds:
    """From bounds on the lower and on the upper probability."""
    likely = None
    if low.likely or high.likely:
        likely = _joined(low.likely or low, high.likely or high)
    return Bounds(low.lower, high.upper, (low.upper, high.lower), low.note or high.note, likely)


class Reduction:
    """Each end of each row as an ordinary query, grouped by the condition that it is given."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem, self.budget = problem, budget
        graph = problem.graph
        for row in problem.log_weights:
            if has_credal([row.node]):
                raise UnsupportedError("a factor cannot depend on a credal variable", row.span)
        # Evidence without credal variables stays as it is, so that it may observe a density.
        parts = [
            row._replace(node=n) for row in problem.evidence for n in conjuncts(graph, row.node)
        ]
        self.ordinary = tuple(row for row in parts if not has_credal([row.node]))
        self.credal = [row for row in parts if has_credal([row.node])]
        evidence = graph.conjoin(row.node for row in self.credal)
        quantifiers = Quantifiers(graph, budget)
        self.possible = quantifiers.possibly(evidence)
        self.groups: dict[Node, dict[End, Row]] = {}
        for index, row in enumerate(problem.queries):
            yes, no = (graph.conjoin([q, evidence]) for q in (row.node, graph.negate(row.node)))
            try:
                lower = quantifiers.surely(yes), quantifiers.possibly(no)
                upper = quantifiers.possibly(yes), quantifiers.surely(no)
            except UnsupportedError as error:
                raise UnsupportedError(error.problem, error.span or row.span, error.hint) from None
            for is_upper, (holds, fails) in ((False, lower), (True, upper)):
                given = graph.disjoin([holds, fails]) if self.credal else graph.true
                self.groups.setdefault(given, {})[index, is_upper] = row._replace(node=holds)

    def run(
        self, given: Node, tolerance: Tolerance, solve: Solve, confidence: Confidence
    ) -> Iterator[dict[End, Bounds]]:
        graph, group = self.problem.graph, self.groups[given]
        everything = graph.conjoin([given, *(row.node for row in self.ordinary)])
        if not self.credal or satisfiable(graph, everything, self.budget) is not False:
            try:
                for bounds in solve(self._problem(group.values(), given), tolerance, confidence):
                    yield dict(zip(group, bounds, strict=True))
                return
            except EvidenceError:
                if not self.credal:
                    raise
        # The ratio is 0 / 0, so the evidence settles the query wherever it can hold at all.
        rows = [row._replace(node=graph.const(not upper)) for (_, upper), row in group.items()]
        for bounds in solve(self._problem(rows, self.possible), tolerance, CERTAIN):
            yield dict(zip(group, bounds, strict=True))

    def _problem(self, queries: Iterable[Row], given: Node) -> Problem:
        evidence = self.ordinary
        if given is not self.problem.graph.true:
            label = ", ".join(dict.fromkeys(row.label for row in self.credal))
            evidence += (Row(label, given, self.credal[0].span),)
        return replace(self.problem, queries=tuple(queries), evidence=evidence)
