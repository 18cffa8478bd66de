"""The joint outcomes of a group of events, with formulas for their probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from hplp_solver import refinement
from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.model import constant_range
from hplp_solver.distributions import EXPONENTIAL, GAMMA, GAUSSIAN, NORMAL
from hplp_solver.distributions.tails import tail
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Const, CredalVar, Less, Node, Var, postorder
from hplp_solver.ir.parts import linear_form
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
        elif len(events) == 1 and type(events[0]) is Less:
            found = self._of_sum(unknowns, events[0])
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

    def _at_most_one(self, weight: Node) -> Node:
        """Intervals do not show this of a count's mass, if its parameters have no bound."""
        is_mass = type(weight) is Apply and weight.operator is op.EXP
        return self.graph.apply(op.MIN, weight, self._one) if is_mass else weight

    def _of_choice(self, variable: Var, events: Sequence[Node]) -> list[JointOutcome] | None:
        graph = self.graph
        exists = graph.conjoin(graph.defined(w) for w in variable.args if not constant_range(w))
        weights = [self._where(exists, self._at_most_one(weight)) for weight in variable.args]
        values: list[Node] = list(map(graph.const, range(len(weights))))
        if variable.boolean:
            weights.append(graph.subtract(self._one, weights[0]))
            values = [graph.true, graph.false]
        elif exists is not graph.true:
            weights.append(self._where(graph.negate(exists), self._one))
            values.append(graph.null)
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

    def _of_sum(self, unknowns: Sequence[Var], event: Less) -> list[JointOutcome] | None:
        """Where the two sides differ by a sum whose law is known. Without one the test is false."""
        graph, margin = self.graph, self.graph.subtract(*event.args)
        if (sides := self._normal(unknowns, margin) or self._gamma(unknowns, margin)) is None:
            return None
        exists = graph.defined(margin)
        below, above = (self._where(exists, side) for side in sides)
        absent = self._where(graph.negate(exists), self._one)
        return [JointOutcome(below, [True]), JointOutcome(graph.add(above, absent), [False])]

    def _normal(self, unknowns: Sequence[Var], margin: Node) -> list[Node] | None:
        """The chances that it is below 0, and above. A mean may be linear in the other unknowns."""
        graph, variances = self.graph, []
        weights, offset = linear_form([(1, margin)])
        for v in reversed(unknowns):
            if v.family not in (NORMAL, GAUSSIAN) or self.unknowns(v.args[1:]):
                return None
            weight = weights.pop(v, 0)
            power = graph.const(2 if v.family is NORMAL else 1)
            variances.append((weight**2, graph.apply(op.POW, v.args[1], power)))
            terms, own = linear_form([(weight, v.args[0])])
            weights |= {term: weights.get(term, 0) + w for term, w in terms.items()}
            offset += own
        mean = graph.linear(((weight, term) for term, weight in weights.items()), offset)
        if self.unknowns([mean]) or not any(weight for weight, _ in variances):
            return None
        z = graph.divide(mean, graph.apply(op.SQRT, graph.linear(variances)))
        return [graph.apply(op.NORMAL_CDF, graph.scale(sign, z)) for sign in (-1, 1)]

    def _gamma(self, unknowns: Sequence[Var], margin: Node) -> list[Node] | None:
        """The same for gammas and exponentials of one scale, such as the lives of cold spares."""
        graph, shapes, scales = self.graph, [], set()
        weights, offset = linear_form([(1, margin)])
        sign = 1 if weights.get(unknowns[0], 0) > 0 else -1
        for v in unknowns:
            weight = sign * weights.pop(v, 0)
            if v.family not in (GAMMA, EXPONENTIAL) or weight <= 0 or self.unknowns(v.args):
                return None
            shape, scale = (
                v.args if v.family is GAMMA else (self._one, graph.divide(self._one, v.args[0]))
            )
            shapes.append(shape)
            scales.add(graph.scale(weight, scale))
        limit = graph.linear(((-sign * w, term) for term, w in weights.items()), -sign * offset)
        if len(scales) > 1 or self.unknowns([limit]):
            return None
        law = [graph.add(*shapes), *scales]
        return [tail(graph, GAMMA, limit, law, upper=upper) for upper in (sign < 0, sign > 0)]
