"""The outer loop: unfolds ever deeper, and keeps the tightest bounds seen so far."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from hplp_solver import discrete, regions
from hplp_solver.bounds import probability
from hplp_solver.bounds.expectation import NO_BOUND, expectations
from hplp_solver.bounds.prepare.stages import Prepared, prepare
from hplp_solver.bounds.race import race
from hplp_solver.bounds.session import Options
from hplp_solver.budget import Stopped
from hplp_solver.errors import EvidenceError, ModelError
from hplp_solver.nodes import Const, Var
from hplp_solver.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.terms import invalid

ALARM_ROUNDS = 3
HOPELESS_LEVELS = 3

Stage = Callable[[Prepared, int, bool], probability.Rounds]


def _located(error: EvidenceError, problem: Problem) -> EvidenceError:
    span = next((row.span for row in problem.evidence if row.span), None)
    return EvidenceError(error.problem, error.span or span, error.hint)


def _tightest(old: list[Bounds], new: list[Bounds]) -> list[Bounds]:
    pairs = zip(old, new, strict=True)
    return [b._replace(lower=max(a.lower, b.lower), upper=min(a.upper, b.upper)) for a, b in pairs]


def deepening(
    problem: Problem, options: Options, stage: Stage, widest: Bounds, checked: set[Var] | None
) -> Iterator[list[Bounds]]:
    """`checked` holds the variables whose parameters are known to be valid; None skips that."""
    best, level, excess, before = [widest] * len(problem.queries), 0, 0, None
    while True:
        prepared = prepare(
            problem, level, excess, options.budget, closed_forms=options.method != "tree"
        )
        if checked is not None:
            check_parameters(problem, [v for v in prepared.variables if v not in checked], options)
            checked.update(prepared.variables)
        rounds = stage(prepared, level, excess < prepared.most_excess)
        try:
            while True:
                best = _tightest(best, next(rounds))
                yield best
        except StopIteration as done:
            if done.value:
                return
        except EvidenceError as error:
            if excess == prepared.most_excess:
                raise _located(error, problem) from None
            excess += 1
            continue
        # Without a deeper part to unfold, only the tails of counts can still shrink.
        gaps = [bounds.upper - bounds.lower for bounds in best]
        endless = (
            level >= HOPELESS_LEVELS
            and all(bounds.note in ("", NO_BOUND) for bounds in best)
            and math.inf in gaps
        )
        settled = (
            before is not None
            and before[1] == gaps
            and (before[0] == prepared.roots() or max(gaps, default=0) < 1e-13)
        )
        if endless or (settled and level >= 5):
            raise Stopped("precision")
        level, before = level + 1, (prepared.roots(), gaps)


def probabilities(
    problem: Problem, tolerance: Tolerance, options: Options, check: bool = True
) -> Iterator[list[Bounds]]:
    graph = problem.graph
    queries, evidence = (
        [row.node for row in problem.queries],
        graph.conjoin(row.node for row in problem.evidence),
    )
    exact = options.method != "tree"

    def stage(prepared: Prepared, level: int, cautious: bool) -> probability.Rounds:
        zero = prepared.forms.zero
        weightless = prepared.sure.weight is zero and prepared.possible.weight is zero
        if (
            exact
            and weightless
            and discrete.is_propositional([node for node in prepared.roots() if node is not zero])
        ):
            return (yield from probability.propositional(prepared, tolerance, options, cautious))
        return (
            yield from race(
                prepared,
                level,
                options,
                lambda session: probability.hybrid(
                    session, probability.plan_odds(session), tolerance, cautious
                ),
            )
        )

    if not exact or problem.log_weights or not discrete.is_propositional([*queries, evidence]):
        yield from deepening(problem, options, stage, Bounds(0.0, 1.0), set() if check else None)
        return
    rows: list[Bounds] = []
    try:
        for rows in discrete.refine(graph, queries, evidence, tolerance, options.budget):
            yield rows
    except EvidenceError as error:
        raise _located(error, problem) from None
    if not all(map(tolerance.met, rows)):
        raise Stopped("precision")


def means(
    problem: Problem, tolerance: Tolerance | None, options: Options
) -> Iterator[list[Bounds]]:
    graph = problem.graph
    one, zero = graph.const(1), graph.const(0)
    rows = tuple(
        row._replace(node=graph.cases([(row.node, one)], zero)) if row.node.boolean else row
        for row in problem.queries
    )

    def stage(prepared: Prepared, level: int, cautious: bool) -> probability.Rounds:
        return race(
            prepared,
            level,
            options,
            lambda session: expectations(session, rows, tolerance, cautious),
        )

    return deepening(
        replace(problem, queries=rows), options, stage, Bounds(-math.inf, math.inf), set()
    )


def check_parameters(problem: Problem, variables: list[Var], options: Options) -> None:
    """Raises ModelError if a random parameter can be shown to be invalid with positive probability."""
    graph, alarms = problem.graph, {}
    for variable in variables:
        if (
            any(type(arg) is not Const for arg in variable.args)
            and variable.family.kind != "vector"
        ):
            for wrong, text in invalid(graph, variable.family, variable.args):
                alarms.setdefault(
                    graph.conjoin([variable.guard or graph.true, wrong]), (variable, text)
                )
    if not alarms:
        return

    def ring(node: object) -> bool:
        alarm = replace(problem, queries=(Row("", node),), log_weights=())  # type: ignore[arg-type]
        with closing(probabilities(alarm, Tolerance(), options, check=False)) as rounds:  # type: ignore[type-var]
            try:
                return any(bounds.lower > 0 for [bounds] in islice(rounds, ALARM_ROUNDS))
            except (Stopped, EvidenceError):
                options.budget.check()
                return False

    for alarm, (variable, text) in alarms.items():
        if not regions.negligible(graph, alarm, options.budget) and ring(alarm):
            raise ModelError(
                f"{variable.name} ~ {variable.family.name} gets an invalid parameter with positive probability: {text}",
                variable.span,
                "give the parameter a distribution that keeps it valid, or test it in the clause's body",
            )
