"""The outer loop: unfolds ever deeper, and keeps the tightest bounds seen so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile, islice

from hplp_solver import discrete
from hplp_solver.budget import Stopped
from hplp_solver.conditioning.stages import Prepared, prepare
from hplp_solver.distributions.terms import Terms
from hplp_solver.errors import EvidenceError, HplpError
from hplp_solver.ir.nodes import Node, Var
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance, tightest
from hplp_solver.refinement import probability
from hplp_solver.refinement.expectation import ANYTHING, NO_BOUND, expectations
from hplp_solver.refinement.options import SolverOptions
from hplp_solver.refinement.parameters import check_random_parameters
from hplp_solver.refinement.probability import Rounds
from hplp_solver.refinement.propositional import located
from hplp_solver.refinement.race import race
from hplp_solver.refinement.session import PlanSession

ALARM_ROUNDS, ALARM_WORK = 3, 20_000_000
GROUPS_TRIAL = 2_000_000  # The work that exchangeable atoms get in one go, for first bounds.
ENDLESS_LEVELS = 3  # Unfoldings that a mean gets to become finite.
FRUITLESS_LEVELS = 5
CHEAP_LEVEL = 200_000  # After a level that took less work than this, the next may be skipped.
MOST_GROWTH = 2.2  # A level adds at most this many times as much depth as the one before.

# Solves at one depth. The flag says that the evidence may yet turn out to need more densities.
Stage = Callable[[Prepared, int, bool], Rounds]


def _is_shown_possible(
    problem: Problem, options: SolverOptions, condition: Node, fair: dict[Node, Node]
) -> bool:
    alarm = replace(problem, queries=(Row("", condition),), log_weights=())
    alarm = alarm.rewritten(problem.graph.substitute(alarm.roots(), fair))
    rounds = probabilities(
        alarm, Tolerance(), replace(options, check_parameters=False, pausing=False)
    )
    try:
        with options.budget.allowing(ALARM_WORK):
            return any(bounds.lower > 0 for [bounds] in islice(rounds, ALARM_ROUNDS))
    except (Stopped, EvidenceError):
        options.budget.check()
        return False


def deepening(
    problem: Problem,
    options: SolverOptions,
    stage: Stage,
    widest: Bounds,
    tolerance: Tolerance | None = None,
) -> Iterator[list[Bounds]]:
    best, level, excess = [widest] * len(problem.queries), 0, 0
    checked: set[Var] = set()
    roots: list[Node] = []
    while True:
        start = options.budget.work
        prepared = prepare(problem, level, excess, options.budget, options.method != "tree")
        if options.check_parameters:
            fresh = [variable for variable in prepared.variables if variable not in checked]
            check_random_parameters(
                problem.graph,
                fresh,
                options.budget,
                partial(_is_shown_possible, problem, options),
            )
            checked.update(fresh)
        before, rounds = best, stage(prepared, level, excess < prepared.most_excess)
        try:
            while True:
                if (rows := next(rounds)) is not None:
                    yield (best := tightest(best, rows))
                elif options.pausing:
                    yield best
        except StopIteration as done:
            if done.value:
                return
        except EvidenceError as error:
            if excess == prepared.most_excess:
                raise located(error, problem) from None
            excess += 1
            continue
        if _is_fruitless(level, before, best, roots == prepared.roots()):
            raise Stopped("precision")
        cheap = options.budget.work - start < CHEAP_LEVEL
        skips = level and cheap and tolerance and _is_far(before, best, tolerance)
        level, roots = level + (2 if skips else 1), prepared.roots()


def _is_far(before: list[Bounds], after: list[Bounds], tolerance: Tolerance) -> bool:
    """Whether the next level will not do either, if what is undecided decays geometrically."""
    for old, new in zip(before, after, strict=True):
        allowed = tolerance.allowed(max(abs(new.lower), abs(new.upper)))
        if 0 < allowed < new.halfwidth() <= old.halfwidth() < math.inf and (
            new.halfwidth() * (new.halfwidth() / old.halfwidth()) ** MOST_GROWTH > allowed
        ):
            return True
    return False


def _is_fruitless(level: int, before: list[Bounds], after: list[Bounds], same_model: bool) -> bool:
    """Whether unfolding further has no prospect of tightening the bounds."""
    gaps = [bounds.upper - bounds.lower for bounds in after]
    if math.inf in gaps and all(bounds.note in ("", NO_BOUND) for bounds in after):
        return level >= ENDLESS_LEVELS
    unchanged = gaps == [bounds.upper - bounds.lower for bounds in before]
    return level >= FRUITLESS_LEVELS and unchanged and (same_model or max(gaps, default=0) < 1e-13)


def probabilities(
    problem: Problem, tolerance: Tolerance, options: SolverOptions, by_groups: bool = False
) -> Iterator[list[Bounds]]:
    """If `by_groups`, the method for exchangeable atoms joins in where the planner is slow."""
    structured = options.method != "tree"
    outsider = (_by_groups(problem, tolerance, options), tolerance) if by_groups else None

    def stage(prepared: Prepared, level: int, cautious: bool) -> Rounds:
        def start(session: PlanSession) -> Rounds:
            odds = yield from probability.plan_odds(session)
            return (yield from probability.hybrid(session, odds, tolerance, cautious))

        zero = prepared.forms.zero
        weightless = prepared.sure.weight is prepared.possible.weight is zero
        conditions = [node for node in prepared.roots() if node is not zero]
        if structured and weightless and discrete.is_propositional(conditions):
            return probability.propositional(prepared, tolerance, options.budget, cautious)
        return race(prepared, level, options, start, outsider)

    return deepening(problem, options, stage, Bounds(0.0, 1.0), tolerance)


def _by_groups(
    problem: Problem, tolerance: Tolerance, options: SolverOptions
) -> Iterator[list[Bounds] | None]:
    from hplp_solver.refinement import exchangeable, groups  # Most runs never get here.

    try:
        if found := groups.groups_of(problem, options.budget):
            end = options.budget.work + GROUPS_TRIAL
            rounds = exchangeable.refine(problem, found, tolerance, options)
            yield from dropwhile(lambda rows: not rows and options.budget.work < end, rounds)
    except (Stopped, HplpError):  # The planner reports any mistake in the problem.
        options.budget.check()


def means(
    problem: Problem, tolerance: Tolerance | None, options: SolverOptions
) -> Iterator[list[Bounds]]:
    problem = as_numbers(problem)

    def stage(prepared: Prepared, level: int, cautious: bool) -> Rounds:
        def start(session: PlanSession) -> Rounds:
            return expectations(session, problem.queries, prepared.norms, tolerance, cautious)

        return race(prepared, level, options, start)

    return deepening(problem, options, stage, ANYTHING, tolerance)


def as_numbers(problem: Problem) -> Problem:
    """A query that is a condition counts as 0 or 1."""
    wrap = Terms(problem.graph).wrap
    rows = tuple(row._replace(node=wrap(row.node).node) for row in problem.queries)
    return replace(problem, queries=rows)
