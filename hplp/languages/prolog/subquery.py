"""Answers an inner query with the solver, in a world of its own."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.enumeration import exact_answers
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import Real, Term, Variable, rename, variables
from hplp_solver.budget import Stopped
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.params import params_in
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance, tightest

MOST_WORK = 5_000_000
QUICK_WORK = 50_000  # An inner query that takes no more is run again to more digits,
MOST_EXTRA_WORK = 1_000_000  # with this much each time.
TOLERANCES = (1e-4, 1e-7, 1e-10, 1e-13)


def answers(
    engine: Engine,
    statement: Statement,
    goal: Term,
    evidence: list[Term],
    fresh: Callable[[], Variable],
) -> list[tuple[Term, Term]]:
    """Each instance of `goal`, with its probability."""
    own = {v: Variable(f"_#{i}") for i, v in enumerate(variables(goal, *evidence))}
    goal, *evidence = (rename(term, own.__getitem__) for term in (goal, *evidence))
    key = answers, goal, *evidence
    found = engine.inner(key, lambda: _solve(engine, statement, goal, evidence))
    return [(rename(instance, lambda _: fresh()), p) for instance, p in found]


def _solve(
    engine: Engine, statement: Statement, goal: Term, evidence: list[Term]
) -> list[tuple[Term, Term]]:
    question = TermQuestion(engine, goal, statement)

    def ground(attempt: Attempt) -> tuple[list[Term], Problem]:
        found = question.each(attempt)
        if found.gap is not engine.graph.false and list(found.nodes) != [goal]:
            raise UnsupportedError(
                "this subquery has no end of instances", hint="bind its variables"
            )
        nodes = [question.condition(question.each, found, term) for term in found.nodes]
        queries = tuple(Row(question.text, node, statement.span()) for node in nodes)
        given = [
            r for e in evidence for r in TermQuestion(engine, e, statement).evidence_rows(attempt)
        ]
        return list(found.nodes), Problem(engine.graph, queries, tuple(given))

    instances, problem = horizon.first(ground)
    if params_in(problem.graph, (row.node for row in problem.queries + problem.evidence)):
        raise UnsupportedError("a subquery cannot depend on a value that is still to be found")
    if (exact := exact_answers(problem)) is not None:
        return list(zip(instances, map(Real, exact), strict=True))
    found = zip(instances, _bounds(engine, problem) if instances else (), strict=True)
    return [(term, _probability(engine, (term, *evidence), bounds)) for term, bounds in found]


def _bounds(engine: Engine, problem: Problem) -> list[Bounds]:
    from hplp_solver.refinement import refine

    best, budget, most = [Bounds(0.0, 1.0)] * len(problem.queries), engine.budget, MOST_WORK
    for relative in TOLERANCES:
        tolerance, start = Tolerance(relative=relative), budget.work
        if all(map(tolerance.met, best)):
            continue
        try:
            with budget.allowing(most):
                for latest in refine(problem, tolerance, budget):
                    if any(bounds.inner for bounds in latest):
                        raise UnsupportedError("a subquery cannot depend on a credal variable")
                    best = tightest(best, latest)
        except Stopped:
            budget.check()
            break
        if budget.work - start > QUICK_WORK and relative < TOLERANCES[0]:
            break
        most = MOST_EXTRA_WORK
    return best


def _probability(engine: Engine, token: Term, bounds: Bounds) -> Term:
    lower, upper = Fraction(bounds.lower), Fraction(bounds.upper)
    if lower == upper:
        return Real(lower)
    return engine.symbols.term(engine.graph.enclosed(token, lower, upper))
