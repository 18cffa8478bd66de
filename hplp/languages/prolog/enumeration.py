"""Exact probabilities of small discrete conditions, so that subqueries can tie or be equal."""

from __future__ import annotations

from fractions import Fraction

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, Node, Var, postorder
from hplp_solver.ir.problem import Problem

MAX_WORK = 20_000  # Nodes visited.
MAX_CHOICES = 24


class _TooHardError(Exception):
    pass


def exact_answers(problem: Problem) -> list[Fraction] | None:
    """None if the problem is not small and discrete, or its evidence is impossible."""
    graph = problem.graph
    expansion = _Expansion(graph)
    evidence = graph.conjoin(row.node for row in problem.evidence)
    try:
        total = expansion.mass(evidence)
        joint = [expansion.mass(graph.conjoin([row.node, evidence])) for row in problem.queries]
    except _TooHardError:
        return None
    return [mass / total for mass in joint] if total else None


class _Expansion:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.work = graph, 0
        self.known: dict[Node, Fraction] = {graph.true: Fraction(1), graph.false: Fraction(0)}

    def mass(self, condition: Node) -> Fraction:
        if condition not in self.known:
            nodes = postorder([condition])
            choices = [node for node in nodes if type(node) is Var]
            self.work += len(nodes)
            finite = all(choice.family.kind in ("boolean", "index") for choice in choices)
            if not (finite and 0 < len(choices) <= MAX_CHOICES) or self.work > MAX_WORK:
                raise _TooHardError
            total = Fraction(0)
            for value, weight in self._outcomes(choices[0]):
                self.work += len(nodes)
                [rest] = self.graph.substitute([condition], {choices[0]: value})
                total += weight * self.mass(rest)
            self.known[condition] = total
        return self.known[condition]

    def _outcomes(self, choice: Var) -> list[tuple[Const, Fraction]]:
        weights = [Fraction(w) for w in map(number_of, choice.args) if w is not None and w >= 0]
        if choice.boolean and weights and weights[0] <= 1:
            return [(self.graph.true, weights[0]), (self.graph.false, 1 - weights[0])]
        if len(weights) < len(choice.args) or sum(weights) != 1:
            raise _TooHardError
        return [(self.graph.const(i), weight) for i, weight in enumerate(weights) if weight]
