"""The likeliest joint values of a problem's queries, given its evidence (MAP and MPE)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from hplp_solver import refinement
from hplp_solver.budget import Budget, Stopped
from hplp_solver.conditioning.weighted import weighted_model
from hplp_solver.discrete.inference import IMPOSSIBLE
from hplp_solver.discrete.junction import megabytes_allowed
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.distributions import CATEGORICAL
from hplp_solver.distributions.terms import invalid
from hplp_solver.errors import EvidenceError, LimitError, UnsupportedError
from hplp_solver.ir.conditional_tables import table_of
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Lookup, Node, Pending, Var, postorder
from hplp_solver.ir.parts import conjuncts, flattened, states_of
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.numerics.interval import Interval, outward
from hplp_solver.refinement.propositional import located
from hplp_solver.risk.thresholds import MOST_STATES, discretised
from hplp_solver.tasks.buckets import Buckets, order_for, without_settled
from hplp_solver.tasks.masses import MOST_NODES, Compiled, Eliminated, Layers, Masses
from hplp_solver.tasks.network import Factor, FactorGraph
from hplp_solver.tasks.objectives import Paths, Solved, Weighed, logarithm, values_of
from hplp_solver.tasks.oracle import Oracle
from hplp_solver.tasks.search import MaxSum, Objective, Ranking, Score, Standing
from hplp_solver.workers import Workers

QUICK_ENTRIES = 2e6
QUICK_NODES = MOST_NODES // 4  # For a BDD, if mini-buckets are left to try.
ENTRIES_PER_MEGABYTE = 1e5
QUICK_WIDTH = 300


def probability(value: Score) -> Bounds:
    ends = outward.exp(_interval(value)).clip(0.0, 1.0)
    return Bounds(float(ends.lo), float(ends.hi))


def likeliest(
    problem: Problem, top: int, tolerance: Tolerance, budget: Budget, workers: Workers | None
) -> Iterator[Standing]:
    """In logarithms. A value of None is any that is not listed. Ends once converged."""

    def close(value: Score) -> bool:
        relative = value.upper - value.lower <= math.log1p(2 * tolerance.relative)
        return value.upper <= value.lower or relative or tolerance.met(probability(value))

    for ranking, evidence in _rankings(problem, top, tolerance, budget, workers):

        def given(value: Score, evidence: Score = evidence) -> Score:
            ends = _interval(value) - _interval(evidence)
            return Score(min(float(ends.lo), 0.0), min(float(ends.hi), 0.0))

        leaders = [(assignment, given(value)) for assignment, value in ranking.leaders()]
        rivals = Score(ranking.floor(), ranking.ceiling())
        proved = bool(leaders) and (
            close(rivals) if not tolerance.absolute else close(given(rivals))
        )
        converged = proved and all(close(value) for _, value in leaders)
        ceiling = given(rivals).upper if rivals.upper > -math.inf else -math.inf
        yield Standing(leaders, ceiling, proved, converged)
        if converged:
            return
    raise Stopped("precision")


def _most_entries(budget: Budget) -> float:
    return megabytes_allowed(budget) * ENTRIES_PER_MEGABYTE


def _interval(value: Score) -> Interval:
    return Interval(*map(np.float64, value))


def _rankings(
    problem: Problem, top: int, tolerance: Tolerance, budget: Budget, workers: Workers | None
) -> Iterator[tuple[Ranking, Score]]:
    """Each with the log mass of the evidence, on the same scale."""
    with suppress(TooWide):
        for model in _finite_models(problem, budget):
            ranking, finite = Ranking(top, budget), _Finite(problem.graph, model, budget)
            for _ in finite.search(ranking):
                if ranking.leaders():
                    yield ranking, finite.evidence(ranking)
            if ranking.leaders():
                for _ in finite.bound_evidence(tolerance):
                    yield ranking, finite.evidence(ranking)
                return
        raise located(EvidenceError(*IMPOSSIBLE), problem)
    ranking = Ranking(top, budget)
    objective = Solved(problem, Oracle(problem, tolerance, budget, workers), budget)
    for _ in ranking.improve(lambda: objective):
        yield ranking, Score(0.0, 0.0)


class _Model(NamedTuple):
    queries: Sequence[Node]
    conditions: Sequence[Node]
    terms: Sequence[Node]
    alarms: Sequence[Node]  # Where a parameter is invalid.


def _finite_models(problem: Problem, budget: Budget) -> Iterator[_Model]:
    """One for each number of densities that the evidence may observe, the fewest first."""
    graph, count = problem.graph, len(problem.queries)
    queries, terms = ([row.node for row in rows] for rows in (problem.queries, problem.log_weights))
    condition = graph.conjoin(row.node for row in problem.evidence)
    nodes = postorder([*queries, condition, *terms])
    laws = [n for n in nodes if type(n) is Var and n.family.kind not in ("boolean", "index")]
    if graph.has_matrices:
        raise TooWide
    alarms = [wrong for law in laws for wrong, _ in invalid(graph, law.family, law.args)]
    plain = not any(type(n) in (Pending, Lookup) and not table_of(n) for n in nodes)
    plain &= not any(law.family.kind == "continuous" for law in laws)
    rows = tuple(Row("", node) for node in (*queries, *alarms))
    excess = most_excess = 0
    while excess <= most_excess:
        roots = [*queries, *alarms, condition, *terms]
        if not plain:
            asked = Problem(graph, rows, problem.evidence, problem.log_weights)
            try:
                model = weighted_model(asked, budget, excess=excess, collapse=False, thorough=False)
            except (UnsupportedError, LimitError):
                raise TooWide from None
            roots, most_excess = model.roots(), model.most_excess
        roots = discretised(graph, roots, budget)
        logs = roots[len(rows) + 1 :]
        parts = [graph.scale(*part) for log in logs if log.args for part in flattened(log)[0]]
        given = graph.false if graph.null in logs else roots[len(rows)]
        yield _Model(roots[:count], conjuncts(graph, given), parts, roots[count : len(rows)])
        excess += 1


class _Finite:
    """Tries exact elimination, mini-buckets and a BDD. Raises `TooWide` if none of them applies."""

    def __init__(self, graph: Graph, model: _Model, budget: Budget) -> None:
        self.graph, self.model, self.budget = graph, model, budget
        self._mass = Score(-math.inf, math.inf if model.terms else 0.0)
        self._exact = False

    def evidence(self, ranking: Ranking) -> Score:
        return self._mass._replace(lower=max(self._mass.lower, ranking.leaders()[0][1].lower))

    def _measure(self, masses: Masses) -> None:
        """The evidence is the last of their conditions."""
        logs, error = masses(np.zeros((1, 0), int))
        self._mass, self._exact = Score(logs[0, -1] - error, logs[0, -1] + error), True

    def bound_evidence(self, tolerance: Tolerance) -> Iterator[None]:
        if not (self._exact or self.model.terms):
            problem = Problem(self.graph, (Row("", self.graph.conjoin(self.model.conditions)),))
            close = Tolerance(relative=(tolerance.relative or tolerance.absolute) / 2)
            for [bounds] in refinement.refine(problem, close, self.budget):
                self._mass = logarithm(bounds)
                yield

    def search(self, ranking: Ranking) -> Iterator[None]:
        budget, quick = self.budget, None
        thorough: Callable[[], Objective] | None = None
        with suppress(TooWide):
            sizes, factors, shown, maximised = self._factors()
            with suppress(TooWide):
                self._measure(Eliminated(sizes, factors, [], _most_entries(budget), budget))
            thorough = partial(_eliminated, sizes, factors, shown, budget)
            factors = _summed_out(sizes, factors, maximised, budget)
            quick = MaxSum(sizes, factors, shown, QUICK_ENTRIES, budget)
            thorough = partial(MaxSum, sizes, factors, shown, _most_entries(budget), budget)
        if quick:
            exact = quick.exact
            yield from ranking.improve(
                lambda: quick, math.inf if exact else QUICK_WIDTH * ranking.top
            )
            if exact or (self._exact and ranking.ceiling() <= ranking.floor()):
                return
        try:
            if thorough and self._exact:
                raise TooWide
            objective = self._compiled(QUICK_NODES if quick else MOST_NODES)
        except TooWide:
            if thorough is None:
                raise
            objective = thorough()
        yield from ranking.improve(lambda: objective)

    def _factors(self) -> tuple[list[int], list[Factor], list[tuple[int, list[Node]]], set[int]]:
        queries, conditions, terms, alarms = self.model
        network = FactorGraph(self.graph, queries, [*conditions, *terms, *alarms], self.budget)
        views = network.views
        shown = [(views[query].scope[0], views[query].values) for query in queries]
        if any(type(value) is not Const for _, values in shown for value in values) or any(
            views[alarm].values != [self.graph.false] for alarm in alarms
        ):
            raise TooWide
        maximised = set(dict(shown))
        for v, parents in network.parents.items():  # A sum with one term is also its maximum.
            if maximised.issuperset(parents):
                maximised.add(v)
        factors = without_settled(network.numeric([*conditions, *terms]))
        return network.sizes, factors, shown, maximised

    def _compiled(self, most_nodes: int) -> Objective:
        """A query that is not a choice gets a variable of its own, which has to agree with it."""
        graph, (queries, conditions, terms, alarms) = self.graph, self.model
        if terms or alarms:
            raise TooWide
        variables: dict[Var, list[Node]] = {}
        free: set[Node] = set()
        shown, ties = [], []
        for query in queries:
            variable: Node
            if type(query) is Var and (states := states_of(query, MOST_STATES)):
                variable, values = query, list(map(graph.const, states))
            else:
                try:
                    values, complete = values_of(Problem(graph, ()), Row("", query), self.budget)
                except UnsupportedError:  # The general search refuses it by its name.
                    raise TooWide from None
                even = [graph.divide(graph.const(1), graph.const(len(values)))] * len(values)
                free.add(variable := graph.variable("value", CATEGORICAL, even, (_Finite, query)))
                picks = [graph.equal(variable, graph.const(i)) for i in range(len(values))]
                tests = [graph.equal(query, value) for value in values]
                ties.append(graph.disjoin(map(graph.conjoin, zip(picks, tests, strict=True))))
                if not complete:
                    raise TooWide
            assert type(variable) is Var
            variables[variable] = list(values)
            shown.append(variable)
        given = graph.conjoin(conditions)
        diagram = Layers([graph.conjoin([given, *ties]), given], most_nodes, self.budget)
        masses = Compiled(graph, diagram, list(variables), free, self.budget)
        self._measure(Compiled(graph, diagram, [], set(), self.budget))
        columns = {variable: i for i, variable in enumerate(variables)}
        places = [(columns[variable], variables[variable]) for variable in shown]
        if columns.keys() >= {layer.variable for layer in diagram.layers}:
            return Paths(masses, columns, places, self.budget)
        return Weighed(masses, list(map(len, variables.values())), places)


def _eliminated(
    sizes: list[int], factors: list[Factor], shown: list[tuple[int, list[Node]]], budget: Budget
) -> Objective:
    columns = list(dict(shown))
    masses = Eliminated(sizes, factors, columns, _most_entries(budget), budget)
    return Weighed(masses, [sizes[v] for v in columns], [(columns.index(v), x) for v, x in shown])


def _summed_out(
    sizes: list[int], factors: list[Factor], kept: set[int], budget: Budget
) -> list[Factor]:
    scopes = [factor.scope for factor in factors]
    plan = Buckets(sizes, scopes, order_for(sizes, scopes, kept, _most_entries(budget), budget)[1])
    run = plan.run([factor.table[..., None] for factor in factors], (), budget)
    total, error = run.total()
    left = [
        Factor(tuple(plan.scopes[t]), run.values[t][..., 0]) for t in plan.left if plan.scopes[t]
    ]
    return [*left, Factor((), total.reshape(()), (), error + sum(f.error for f in factors))]
