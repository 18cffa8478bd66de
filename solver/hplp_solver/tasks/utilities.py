"""Bounds on the expectation of one utility, under strategies that may leave decisions open."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.model import is_propositional
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import And, Fixpoint, Loop, Node, Not, Or, Var, postorder
from hplp_solver.ir.parts import conjuncts, is_lazy
from hplp_solver.ir.problem import Problem, Row, Tolerance
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval, outward, quiet
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.risk.events import linked_groups
from hplp_solver.risk.thresholds import discretised
from hplp_solver.tasks.buckets import without_settled
from hplp_solver.tasks.masses import MOST_NODES, OPEN, Compiled, Eliminated, Layers, Masses
from hplp_solver.tasks.network import FactorGraph
from hplp_solver.tasks.oracle import Oracle
from hplp_solver.workers import Workers

NARROW, WIDE = 2e4, 4e6  # Entries of an elimination that is tried before a BDD, and after it.
LEAST_LOG_MASS = -400  # Of evidence that doubles can be divided by.
TYPICAL_ROUNDINGS = 1000  # Strategies that differ by less count as tied.


class Utility(NamedTuple):
    """`amount` is gained where `goal` holds."""

    goal: Node
    amount: Node


class Solvers:
    def __init__(
        self,
        problem: Problem,
        decisions: Sequence[Var],
        tolerance: Tolerance,
        budget: Budget,
        workers: Workers | None,
    ) -> None:
        self.problem, self.graph = problem, problem.graph
        self.decisions, self.budget = decisions, budget
        self.columns: dict[Node, int] = {decision: i for i, decision in enumerate(decisions)}

        def oracle(given: Node, weights: tuple[Node, ...]) -> Oracle:
            span = next((row.span for row in problem.evidence if row.span), None)
            evidence = (Row("the evidence", given, span),) * (given is not self.graph.true)
            rows = (
                row._replace(node=w) for row, w in zip(problem.log_weights, weights, strict=True)
            )
            own = replace(problem, evidence=evidence, log_weights=tuple(rows))
            return Oracle(own, tolerance, budget, workers)

        self.oracle = cache(oracle)
        self.shared: Compiled | None = None  # The one BDD, with the place of each of its roots.
        self.roots: dict[Masses, int] = {}
        self.downwards: list[int] = []  # Fixed in this order, decisions leave most of a BDD alone.

    def scope(self, *roots: Node) -> list[int]:
        return [self.columns[node] for node in postorder(roots) if node in self.columns]

    def eliminated(self, root: Node, most: float) -> Masses:
        scope = self.scope(root)
        own, conditions = [self.decisions[v] for v in scope], conjuncts(self.graph, root)
        network = FactorGraph(self.graph, own, conditions, self.budget, set(own))
        variables = [network.views[decision].scope[0] for decision in own]
        factors = without_settled(network.numeric(conditions))
        masses = Eliminated(network.sizes, factors, variables, most, self.budget)
        return lambda states: masses(states[:, scope])

    def compiled(self, roots: list[Node]) -> list[Masses]:
        diagram = Layers(roots, MOST_NODES, self.budget)
        masses = Compiled(self.graph, diagram, self.decisions, self.columns.keys(), self.budget)
        tested = (layer.variable for layer in diagram.layers)
        self.downwards = [self.columns[v] for v in tested if v in self.columns]
        latest: dict[bytes, tuple[np.ndarray, float]] = {}

        def of(root: int) -> Masses:
            def own(states: np.ndarray) -> tuple[np.ndarray, float]:
                if (key := states.astype(int).tobytes()) not in latest:
                    latest.clear()
                    latest[key] = masses(states)
                return latest[key][0][:, [root]], latest[key][1]

            return own

        found = list(map(of, range(len(roots))))
        self.shared, self.roots = masses, {own: root for root, own in enumerate(found)}
        return found


class UtilityTerm:
    """The expectation of a utility given some evidence, or minus infinity if that is impossible."""

    error = 0.0

    def __init__(self, solvers: Solvers, utility: Utility, given: Node) -> None:
        self.solvers, self.utility, self.given = solvers, utility, given
        self._weights = [row.node for row in solvers.problem.log_weights]
        self.scope = solvers.scope(*utility, given, *self._weights)
        self._needed = solvers.scope(given, *self._weights)  # Before anything can be said.
        self._range = enclose(utility.amount).hull(Interval.exact(0))

    def bounds(self, states: np.ndarray, finer: bool = False) -> Interval:
        """Where a decision is open, only the upper end is meant."""
        lows = np.full(len(states), float(self._range.lo))
        highs = np.full(len(states), float(self._range.hi))
        asked: dict[Oracle, dict[int, Node]] = {}
        for i, row in enumerate(states):
            if OPEN not in row[self._needed] and (question := self._question(row)):
                asked.setdefault(question[0], {})[i] = question[1]
        for oracle, nodes in asked.items():
            try:
                found = oracle(nodes.values(), finer)
            except EvidenceError:
                lows[list(nodes)] = highs[list(nodes)] = -math.inf
                continue
            for (i, node), bounds in zip(nodes.items(), found, strict=True):
                scale = enclose(self.utility.amount) if node.boolean else Interval.exact(1)
                ends = (Interval(*bounds[:2]) * scale).meet(self._range)
                lows[i], highs[i] = ends.lo, ends.hi
        return Interval(lows, highs)

    def _question(self, row: np.ndarray) -> tuple[Oracle, Node] | None:
        graph, decisions = self.solvers.graph, self.solvers.decisions
        fixed: dict[Node, Node] = {
            decisions[v]: graph.const(bool(row[v]) if decisions[v].boolean else int(row[v]))
            for v in self.scope
            if row[v] != OPEN
        }
        roots = [*self.utility, self.given, *self._weights]
        goal, amount, given, *weights = graph.substitute(roots, fixed)
        oracle, number = self.solvers.oracle(given, tuple(weights)), number_of(self.utility.amount)
        if number is not None:
            return oracle, self._relaxed(goal)[number > 0] if len(fixed) < len(self.scope) else goal
        if self.solvers.scope(goal, amount):
            return None
        holds = graph.conjoin([goal, graph.defined(amount)])
        return oracle, graph.cases([(holds, amount)], graph.const(0))

    def _relaxed(self, goal: Node) -> tuple[Node, Node]:
        """Where it holds whatever the open decisions are, and where it may hold."""
        graph, ends = self.solvers.graph, dict[Node, tuple[Node, Node]]()
        for node in postorder([goal]):
            if node not in self.solvers.columns and not any(arg in ends for arg in node.args):
                continue
            sure, possible = ([ends.get(a, (a, a))[side] for a in node.args] for side in (0, 1))
            if type(node) in (And, Or, Loop, Fixpoint):
                ends[node] = graph.rebuild(node, sure), graph.rebuild(node, possible)
            elif type(node) is Not:
                ends[node] = graph.negate(possible[0]), graph.negate(sure[0])
            else:
                ends[node] = graph.false, graph.true
        return ends.get(goal, (goal, goal))


class Counted(UtilityTerm):
    """From the masses of the evidence: with the goal, without it, and in all."""

    masses: Sequence[Masses]

    def as_root(self) -> tuple[int, float, Interval] | None:
        """A root, a factor for its mass and a constant, that together bound the expectation."""
        amount = enclose(self.utility.amount)
        root = self.solvers.roots.get(self.masses[int(amount.hi < 0)])
        if root is None or self._needed:
            return None
        [[log]], error = self.masses[2](np.full((1, len(self.solvers.decisions)), OPEN))
        if log < LEAST_LOG_MASS:
            return None
        weight = outward.abs(amount) * outward.exp(Interval(-error, error) - Interval.point(log))
        return root, float(weight.hi), amount if amount.hi < 0 else Interval.exact(0)

    @quiet
    def bounds(self, states: np.ndarray, finer: bool = False) -> Interval:
        def logs(which: int) -> tuple[Interval, np.ndarray]:
            found, error = self.masses[which](states)
            zero = found[:, 0] == -np.inf
            return Interval.point(np.where(zero, 0.0, found[:, 0])) + Interval(-error, error), zero

        whole, impossible = logs(2)

        def share(which: int) -> Interval:
            own, zero = logs(which)
            return Interval.where(zero, Interval.exact(0), outward.exp(own - whole).clip(0.0, 1.0))

        amount, open_ = enclose(self.utility.amount), (states[:, self.scope] == OPEN).any(axis=1)
        chance = share(0)
        if amount.hi < 0 and open_.any():
            chance = Interval.where(open_, 1 - share(1), chance)
        ends = Interval.where(
            (states[:, self._needed] == OPEN).any(axis=1), self._range, chance * amount
        )
        return Interval(*(np.where(impossible, -np.inf, end) for end in (ends.lo, ends.hi)))


def parts_of(solvers: Solvers, utilities: Sequence[Utility]) -> list[UtilityTerm]:
    """Each is counted exactly if it is finite and not too large, and else left to the solver."""
    graph, budget = solvers.graph, solvers.budget
    groups = _independent(solvers)
    terms = [(Utility(graph.true, graph.const(0)), given) for given, _ in groups]
    for utility in utilities:
        chances = _chances(solvers, *utility) if groups else set()
        related = (given for given, own in groups if own is None or not own.isdisjoint(chances))
        terms.append((utility, graph.conjoin(related)))
    parts = [UtilityTerm(solvers, *term) for term in terms]
    roots: dict[int, list[Node]] = {}
    for i, ((goal, amount), given) in enumerate(terms):
        if (
            number_of(amount) is not None
            and not solvers.problem.log_weights
            and _is_plain(goal, given)
        ):
            goal, given = discretised(graph, [goal, given], budget)
            without = graph.negate(goal) if (number_of(amount) or 0) < 0 else goal  # Else unused.
            roots[i] = [graph.conjoin([given, goal]), graph.conjoin([given, without]), given]
    masses: dict[Node, Masses] = {}

    def waiting() -> list[Node]:
        return list({root: 0 for own in roots.values() for root in own if root not in masses})

    for most in NARROW, WIDE:
        for root in waiting():
            with suppress(TooWide):
                masses[root] = solvers.eliminated(root, most)
        if most == NARROW and (rest := [root for root in waiting() if is_propositional([root])]):
            with suppress(TooWide):
                masses |= zip(rest, solvers.compiled(rest), strict=True)
    for i, own in roots.items():
        if all(root in masses for root in own):
            parts[i] = part = Counted(solvers, *terms[i])
            part.masses = [masses[root] for root in own]
            part.error = roundoff(abs(float(number_of(terms[i][0].amount) or 0)), TYPICAL_ROUNDINGS)
    return parts


def _is_plain(*roots: Node) -> bool:
    """Whether no law but a choice has random parameters, which the solver would have to check."""
    laws = (
        n for n in postorder(roots) if type(n) is Var and n.family.kind not in ("boolean", "index")
    )
    return not any(type(node) is Var for node in postorder(a for law in laws for a in law.args))


def _chances(solvers: Solvers, *roots: Node) -> set[Node]:
    return {n for n in postorder(roots) if type(n) is Var and n not in solvers.columns}


def _independent(solvers: Solvers) -> list[tuple[Node, set[Node] | None]]:
    """The evidence in parts that share no random variable, with those; None if it may have any."""
    graph, problem = solvers.graph, solvers.problem
    given = graph.conjoin(row.node for row in problem.evidence)
    if given is graph.true:
        return []
    roots = [given, *(row.node for row in problem.queries)]
    if problem.log_weights or any(map(is_lazy, postorder(roots))):
        return [(given, None)]
    groups = linked_groups(conjuncts(graph, given), solvers.decisions)
    return [(graph.conjoin(group), _chances(solvers, *group)) for group in groups]
