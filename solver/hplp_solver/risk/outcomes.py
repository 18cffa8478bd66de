"""The joint outcomes of a group of events, with formulas for their probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise, product
from typing import NamedTuple

from hplp_solver import refinement
from hplp_solver.budget import Budget, Stopped
from hplp_solver.distributions import GAUSSIAN, NORMAL
from hplp_solver.distributions.tails import tail
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, CredalVar, Less, Node, Var, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.ir.ranges import enclose
from hplp_solver.refinement.solve import tightest
from hplp_solver.risk.names import event_names

MOST_EVENTS = 8  # In a group whose every combination needs a probability of its own.
SOLVER_TOLERANCES = (1e-4, 1e-7, 1e-10)  # For a group that no listed variable bears on,
SOLVER_WORK = (5_000_000, 500_000, 100_000)  # and the work that each may take.


class JointOutcome(NamedTuple):
    probability: Node
    truths: Sequence[bool]  # Of each event.


class Outcomes:
    """The nodes in `known` have given values. Every other variable is summed out."""

    def __init__(self, graph: Graph, known: set[Node], goal: Row, budget: Budget) -> None:
        self.graph, self.known, self.goal, self.budget = graph, known, goal, budget
        self._one = graph.const(1)

    def _under(self, roots: Sequence[Node]) -> list[Node]:
        return postorder(roots, lambda node: node not in self.known)

    def is_fixed(self, roots: Sequence[Node]) -> bool:
        """Whether no listed variable bears on them."""
        return self.known.isdisjoint(self._under(roots))

    def unknowns(self, roots: Sequence[Node]) -> list[Var]:
        nodes = [node for node in self._under(roots) if node not in self.known]
        if any(type(node) is CredalVar for node in nodes):
            raise UnsupportedError("chance cannot sum out a credal variable", self.goal.span)
        return [node for node in nodes if type(node) is Var]

    def of(self, events: Sequence[Node]) -> list[JointOutcome]:
        unknowns = self.unknowns(events)
        found = None
        if not unknowns:
            found = self._by_values([(self._one, events)])
        elif len(unknowns) == 1 and unknowns[0].family.kind in ("boolean", "index"):
            found = self._of_choice(unknowns[0], events)
        elif self.is_fixed(events):
            found = self._by_solver(events)
        elif len(unknowns) == 1:
            found = self._of_thresholds(unknowns[0], events)
        if found is None and len(events) == 1:
            found = self._of_normals(unknowns, events[0])
        if found is None:
            names = ", ".join(str(variable.name) for variable in unknowns[:4])
            raise UnsupportedError(
                f"chance has no formula for {event_names(self.graph, events[:1])[0]} "
                f"that sums out {names}",
                unknowns[0].span if unknowns else self.goal.span,
                "list the variables that others depend on, and all but one of those in each test",
            )
        return [JointOutcome(self._folded(probability), truths) for probability, truths in found]

    def _folded(self, probability: Node) -> Node:
        if not probability.args or not self.is_fixed([probability]):
            return probability
        ends = enclose(probability).clip(0.0, 1.0)
        return self.graph.enclosed(probability, Fraction(ends.lo), Fraction(ends.hi))

    def _where(self, condition: Node, value: Node) -> Node:
        return self.graph.cases([(condition, value)], self.graph.const(0))

    def _combinations(self, events: Sequence[Node]) -> list[tuple[Node, tuple[bool, ...]]] | None:
        """Each way in which the events can turn out, with the condition for it."""
        graph = self.graph
        if sum(type(event) is not Const for event in events) > MOST_EVENTS:
            return None
        options = [(e is graph.true,) if type(e) is Const else (True, False) for e in events]
        return [
            (
                graph.conjoin(e if t else graph.negate(e) for e, t in zip(events, ts, strict=True)),
                ts,
            )
            for ts in product(*options)
        ]

    def _by_values(self, cases: list[tuple[Node, Sequence[Node]]]) -> list[JointOutcome] | None:
        """Each case has a probability, and the events as they are in that case."""
        found = []
        for probability, events in cases:
            if (combinations := self._combinations(events)) is None:
                return None
            found += [
                JointOutcome(self._where(c, probability), truths) for c, truths in combinations
            ]
        return found

    def _of_choice(self, variable: Var, events: Sequence[Node]) -> list[JointOutcome] | None:
        graph, weights = self.graph, list(variable.args)
        values: list[Node] = list(map(graph.const, range(len(weights))))
        if variable.boolean:
            weights = [self._where(graph.defined(weights[0]), weights[0])]
            weights.append(graph.subtract(self._one, weights[0]))
            values = [graph.true, graph.false]
        kept = {node: node for node in self._under(events) if node in self.known}
        cases = (graph.substitute(events, kept | {variable: value}) for value in values)
        return self._by_values(list(zip(weights, cases, strict=True)))

    def _by_solver(self, events: Sequence[Node]) -> list[JointOutcome] | None:
        graph, budget = self.graph, self.budget
        if (combinations := self._combinations(events)) is None:
            return None
        problem = Problem(graph, tuple(self.goal._replace(node=c) for c, _ in combinations))
        best = [Bounds(0.0, 1.0)] * len(combinations)
        for relative, work in zip(SOLVER_TOLERANCES, SOLVER_WORK, strict=True):
            tolerance = Tolerance(relative=relative)
            if not all(map(tolerance.met, best)):
                with suppress(Stopped), budget.allowing(work):
                    for latest in refinement.refine(problem, tolerance, budget):
                        best = tightest(best, latest)
                budget.check()
        return [
            JointOutcome(graph.enclosed(condition, Fraction(b.lower), Fraction(b.upper)), truths)
            for (condition, truths), b in zip(combinations, best, strict=True)
        ]

    def _split(self, event: Node, unknowns: Sequence[Var]) -> tuple[list[Fraction], Node] | None:
        """Weights and a limit, if the event is that a weighted sum of the unknowns is below it."""
        if type(event) is not Less:
            return None
        terms, offset = flattened(self.graph.subtract(*event.args))
        rest = [(-weight, term) for weight, term in terms if term not in unknowns]
        weights = {term: weight for weight, term in terms}
        if self.unknowns([term for _, term in rest]) or not weights.keys() >= set(unknowns):
            return None
        return [Fraction(weights[v]) for v in unknowns], self.graph.linear(rest, -offset)

    def _of_thresholds(self, variable: Var, events: Sequence[Node]) -> list[JointOutcome] | None:
        """The limits cut the variable's range into stretches, on each of which all is decided."""
        graph = self.graph
        tests = []
        for event in events:
            if (split := self._split(event, [variable])) is None:
                return None
            [weight], limit = split
            assert type(event) is Less
            limit = graph.scale(1 / weight, limit)
            if variable.family.kind == "count":
                limit = graph.last_whole_below(limit, event.strict == (weight > 0))
            tests.append((limit, weight > 0))
        limits = list(dict.fromkeys(limit for limit, _ in tests))
        if len(limits) > 1 and None in map(number_of, limits):
            return None
        limits.sort(key=lambda limit: number_of(limit) or 0)
        below = [tail(graph, variable.family, limit, variable.args) for limit in limits]
        stretches = [below[0], *(graph.subtract(b, a) for a, b in pairwise(below))]
        stretches.append(tail(graph, variable.family, limits[-1], variable.args, upper=True))
        truths = [
            [(place <= limits.index(limit)) == is_below for limit, is_below in tests]
            for place in range(len(stretches))
        ]
        return self._if_defined([variable, *limits], list(map(JointOutcome, stretches, truths)))

    def _of_normals(self, unknowns: Sequence[Var], event: Node) -> list[JointOutcome] | None:
        graph = self.graph
        plain = all(v.family in (NORMAL, GAUSSIAN) and not self.unknowns(v.args) for v in unknowns)
        if not plain or (split := self._split(event, unknowns)) is None:
            return None
        terms = list(zip(split[0], unknowns, strict=True))
        margin = graph.subtract(split[1], graph.linear((w, v.args[0]) for w, v in terms))
        variance = graph.linear(
            (
                w * w,
                graph.apply(op.POW, v.args[1], graph.const(2)) if v.family is NORMAL else v.args[1],
            )
            for w, v in terms
        )
        z = graph.divide(margin, graph.apply(op.SQRT, variance))
        sides = [graph.apply(op.NORMAL_CDF, graph.scale(sign, z)) for sign in (1, -1)]
        return self._if_defined(
            [*unknowns, split[1]], list(map(JointOutcome, sides, [[True], [False]]))
        )

    def _if_defined(
        self, operands: Sequence[Node], outcomes: list[JointOutcome]
    ) -> list[JointOutcome]:
        """A test on a number that does not exist is false."""
        graph = self.graph
        defined = graph.conjoin(map(graph.defined, operands))
        absent = self._where(graph.negate(defined), self._one)
        kept = [JointOutcome(self._where(defined, p), truths) for p, truths in outcomes]
        return [*kept, JointOutcome(absent, [False] * len(outcomes[0].truths))]
