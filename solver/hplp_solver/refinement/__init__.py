"""Guaranteed bounds on probabilities and expectations of a ground model.

The planner is imported only where it is needed, since that takes much of a small fault tree's time.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hplp_solver.budget import Stopped
from hplp_solver.errors import EvidenceError
from hplp_solver.ir.conditional_tables import expanded, has_tables, table_of
from hplp_solver.ir.nodes import Const, CredalVar, Select, by_id, postorder
from hplp_solver.ir.problem import CERTAIN, Bounds, Confidence, Problem, Tolerance
from hplp_solver.refinement import propositional
from hplp_solver.refinement.companion import Companion
from hplp_solver.refinement.options import SolverOptions

if TYPE_CHECKING:
    from hplp_solver.budget import Budget
    from hplp_solver.ir.problem import Row
    from hplp_solver.refinement.explanation import PlanStep
    from hplp_solver.workers import Workers

LEAST_CHAIN = 500  # Nodes.
LISTED_LEVEL = 4  # Deferred calls start shallow, and this lists the values of 20 of them.


def refine(
    problem: Problem,
    tolerance: Tolerance,
    budget: Budget,
    method: str = "auto",
    workers: Workers | None = None,
    confidence: Confidence = CERTAIN,
) -> Iterator[list[Bounds]]:
    """Ever tighter bounds on each query. Ends once the tolerance is met, or raises `Stopped`."""
    problem, options = _in_scalars(problem), SolverOptions(budget, method, workers)
    solver = _on_tables if has_tables(problem.graph) else _refine
    return solver(problem, tolerance, options, confidence)


def _in_scalars(problem: Problem) -> Problem:
    if not problem.graph.has_matrices:
        return problem
    from hplp_solver.distributions.scalarise import scalarised  # Few programs need it.

    return scalarised(problem)


def _on_tables(
    problem: Problem, tolerance: Tolerance, options: SolverOptions, confidence: Confidence
) -> Iterator[list[Bounds]]:
    """Elimination answers what it can on whole tables, and the rest is solved on their rows."""
    from hplp_solver.discrete.marginals import TooWide, marginals

    rows = [Bounds(0.0, 1.0)] * len(problem.queries)
    with suppress(TooWide):
        if options.method != "tree" and not problem.log_weights:
            for rows in marginals(problem.query_nodes(), problem.condition(), options.budget):
                yield rows
            if all(map(tolerance.met, rows)):
                return
            raise Stopped("precision")
    places = [i for i, bounds in enumerate(rows) if bounds[:2] == (0, 1)]
    rest = replace(problem, queries=tuple(problem.queries[i] for i in places))
    for step in _refine(expanded(rest, options.budget), tolerance, options, confidence):
        found = dict(zip(places, step, strict=True))
        yield [found.get(i, bounds) for i, bounds in enumerate(rows)]


def _refine(
    problem: Problem, tolerance: Tolerance, options: SolverOptions, confidence: Confidence
) -> Iterator[list[Bounds]]:
    def ordinary(part: Problem, close: Tolerance, own: Confidence) -> Iterator[list[Bounds]]:
        budget, boxes = options.budget, options.method == "tree"
        long = not boxes and len(nodes) >= LEAST_CHAIN
        rows = _as_chain(part, budget) if long else None
        if not (rows and all(map(close.met, rows))):
            plain = None if boxes else propositional.over_flips(part, budget)
            rows = _as_chain(plain, budget) if long and plain and plain is not part else None
            rows = _as_network(part, budget) if long and not plain else rows
        if rows and all(map(close.met, rows)):
            yield rows
            return
        if plain:
            planned = propositional.refine(plain, close, budget)
        else:
            from hplp_solver.refinement.solve import probabilities

            planned = probabilities(part, close, replace(options, pausing=not boxes), not boxes)
        yield from planned if boxes else Companion(part, close, options, own, False).run(planned)

    nodes = postorder(problem.roots())
    if CredalVar in map(type, nodes):
        from hplp_solver import credal

        return credal.refine(problem, tolerance, options.budget, ordinary, confidence)
    return ordinary(problem, tolerance, confidence)


def _as_chain(problem: Problem, budget: Budget) -> list[Bounds] | None:
    if problem.log_weights:
        return None
    from hplp_solver.discrete.forward import posteriors

    evidence = [row.node for row in problem.evidence]
    return posteriors(problem.graph, problem.query_nodes(), evidence, budget)


def _as_network(problem: Problem, budget: Budget) -> list[Bounds] | None:
    from hplp_solver.discrete.tabulation import by_tables

    try:
        return by_tables(problem, budget)
    except EvidenceError as error:
        raise propositional.located(error, problem) from None


def expect(
    problem: Problem,
    tolerance: Tolerance | None,
    budget: Budget,
    workers: Workers | None = None,
    confidence: Confidence = CERTAIN,
) -> Iterator[list[Bounds]]:
    """As `refine`, for each query's mean over the worlds where it is a number."""
    from hplp_solver.refinement import expectation, renewal, solve

    problem = solve.as_numbers(expanded(_in_scalars(problem), budget))
    options = SolverOptions(budget, workers=workers)

    def general(part: Problem, aim: Tolerance | None, own: Confidence) -> Iterator[list[Bounds]]:
        planned = solve.means(part, aim, replace(options, pausing=True))
        close = aim or Tolerance(relative=expectation.DEFAULT_RELATIVE)
        return Companion(part, close, options, own, means=True).run(planned)

    if not problem.graph.has_deferred or problem.evidence or problem.log_weights:
        return general(problem, tolerance, confidence)
    solvers = (partial(general, own=own) for own in (CERTAIN, confidence))
    return renewal.means(problem, tolerance, *solvers)


def explain(
    problem: Problem, tolerance: Tolerance, budget: Budget, method: str = "auto"
) -> list[PlanStep]:
    from hplp_solver.refinement import explanation

    return explanation.explain(_in_scalars(problem), tolerance, budget, method)


def values(problem: Problem, row: Row, budget: Budget) -> tuple[list[Const], bool]:
    """The values that a discrete query can take, and whether those are all."""
    if type(row.node) is Select and table_of(row.node.args[0]):
        states = [state for state in row.node.args[1:] if type(state) is Const]
        if len(states) == len(row.node.args) - 1:
            return list(dict.fromkeys(states)), True
    from hplp_solver.conditioning.unfold import Unfolding

    row = expanded(_in_scalars(Problem(problem.graph, (row,))), budget).queries[0]
    unfolding = Unfolding(problem.graph, LISTED_LEVEL if problem.graph.has_deferred else 1, budget)
    listed, complete = unfolding.values(unfolding([row.node])[0])
    return sorted(listed, key=by_id), complete
