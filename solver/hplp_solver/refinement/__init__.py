"""Guaranteed bounds on probabilities and expectations of a ground model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from hplp_solver import credal
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.ir.nodes import Const, by_id
from hplp_solver.refinement import solve
from hplp_solver.refinement.explanation import Step, explain
from hplp_solver.refinement.session import Options

if TYPE_CHECKING:
    from hplp_solver.budget import Budget
    from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
    from hplp_solver.workers import Workers

__all__ = ["Step", "expect", "explain", "refine", "values"]


def refine(
    problem: Problem,
    tolerance: Tolerance,
    budget: Budget,
    method: str = "auto",
    workers: Workers | None = None,
) -> Iterator[list[Bounds]]:
    """Ever tighter bounds on each query. Ends once the tolerance is met, or raises `Stopped`."""
    options = Options(budget, method, workers)
    if credal.has_credal(
        row.node for row in problem.queries + problem.evidence + problem.log_weights
    ):
        return credal.refine(
            problem,
            tolerance,
            budget,
            lambda part, close, _: solve.probabilities(part, close, options),
        )
    return solve.probabilities(problem, tolerance, options)


def expect(
    problem: Problem, tolerance: Tolerance | None, budget: Budget, workers: Workers | None = None
) -> Iterator[list[Bounds]]:
    """As `refine`, for each query's mean over the worlds where it is a number."""
    return solve.means(problem, tolerance, Options(budget, workers=workers))


def values(problem: Problem, row: Row, budget: Budget) -> tuple[list[Const], bool]:
    """The values that a discrete query can take, and whether those are all."""
    unfolding = Unfolding(problem.graph, 1, budget)
    listed, complete = unfolding.values(unfolding([row.node])[0])
    return sorted(listed, key=by_id), complete
