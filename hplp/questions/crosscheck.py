"""Holds sampled figures against certain bounds, where those cost next to nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hplp.output.digits import interval_text
from hplp_solver.budget import Budget, Stopped
from hplp_solver.errors import HplpError
from hplp_solver.ir.nodes import And, Const, Equal, Less, Sum, Var, postorder
from hplp_solver.ir.problem import Bounds, Problem, Tolerance
from hplp_solver.sampling import SampledRow
from hplp_solver.sampling.traits import Traits

MOST_NODES = 400
WORK = 25_000  # For probabilities, and as much for means.
MOST_ERRORS = 5.0  # Standard errors between an estimate and the bounds.
LEAST_HITS = 1000
PLAIN = (Const, Sum, Equal, Less, And)
LIGHT_TAILED = ("normal", "lognormal", "gamma", "exponential", "weibull", "uniform")
ROUNDING = 1e-9


def crosschecked(problem: Problem, rows: Sequence[SampledRow], budget: Budget) -> list[SampledRow]:
    """A row that the bounds refute gets a warning, and a standard error that reaches them."""
    found = list(rows)
    if len(postorder(problem.roots())) > MOST_NODES:
        return found
    for mean in (False, True):
        places = [
            place
            for place, (row, query) in enumerate(zip(rows, problem.queries, strict=True))
            if (isinstance(row.mean, float) if mean else query.node.boolean and row.n)
            if not _misses_little(problem, row, mean)
        ]
        if places:
            part = replace(problem, queries=tuple(problem.queries[place] for place in places))
            close = Tolerance(min(rows[place].stderr or 0.0 for place in places))
            for place, bounds in zip(places, _bounds(part, close, mean, budget), strict=False):
                found[place] = _judged(rows[place], bounds, mean)
    return found


def _misses_little(problem: Problem, row: SampledRow, mean: bool) -> bool:
    """Where no weight exceeds 1, what n draws of the prior miss weighs about 1 / n at most.

    An unbounded model is slow to bound, so there a large effective sample size will do.
    """
    if row.method == "vi" and not mean and _has_no_narrow_mode(problem):
        return True
    traits = [Traits.of(problem.graph)[part.node] for part in problem.evidence]
    bounded = not (problem.log_weights or any(trait.dense[True] for trait in traits))
    hits = 0.0 if mean else row.n * math.exp(min(row.log_evidence or 0.0, 0.0))
    if any(trait.lazy for trait in traits):
        hits = max(hits, row.ess)
    return bounded and row.method in ("lw", "rejection") and hits >= LEAST_HITS


def _has_no_narrow_mode(problem: Problem) -> bool:
    """It takes a choice, a function or a heavy tail to hide one from the search for modes."""
    return not problem.log_weights and all(
        node.family.name in LIGHT_TAILED if type(node) is Var else type(node) in PLAIN
        for node in postorder(row.node for row in problem.evidence)
    )


def _bounds(problem: Problem, close: Tolerance, mean: bool, budget: Budget) -> list[Bounds]:
    from hplp_solver import refinement

    known = problem.graph.memo.setdefault(_bounds, {})
    if (problem, mean) not in known:
        known[problem, mean] = []
        with suppress(Stopped, HplpError, MemoryError), budget.allowing(WORK):
            for step in (refinement.expect if mean else refinement.refine)(problem, close, budget):
                known[problem, mean] = step
    return known[problem, mean]


def _judged(row: SampledRow, bounds: Bounds, mean: bool) -> SampledRow:
    figure: float = row.mean if mean else row.estimate or 0.0
    gap = max(bounds.lower - figure, figure - bounds.upper)
    if not gap > MOST_ERRORS * (row.stderr or 0.0) + ROUNDING * abs(figure):
        return row
    width = bounds.upper - bounds.lower
    warning = (
        f"The samples have missed something: {row.query} is certain to "
        f"{'have a mean' if mean else 'have a probability'} in "
        f"{interval_text(bounds.lower, bounds.upper, width if width < math.inf else gap)}. "
        f"Use `hplp {'expect' if mean else 'query'}`."
    )
    return replace(row, stderr=float(gap), warnings=(*row.warnings, warning))
