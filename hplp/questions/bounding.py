"""Runs the solver on a question, and reports valid answers however the run ends."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hplp.questions.answers import Answer, Answers, Ending, Status, python_value, value_text
from hplp.questions.grounding import Grounder, Question, T, only
from hplp.questions.jobs import Claim, Job
from hplp_solver import refinement as solver
from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError, ModelError, UnsupportedError
from hplp_solver.ir.nodes import NULL, Const, Number, is_number
from hplp_solver.ir.problem import Bounds, Problem, Row, Tolerance
from hplp_solver.ir.ranges import enclose

DEFAULT_TOLERANCE = Tolerance(relative=1e-3)
HOW_TO_STOP = (
    "to stop once the likely interval is enough, give the risk that you accept, as in --risk {:g}"
)
ANY_PROBABILITY = Bounds(0.0, 1.0)
ANY_NUMBER = Bounds(-math.inf, math.inf)


class OutputRow(NamedTuple):
    """One row of the output: a condition's probability, or else a value's mean."""

    row: Row
    mean: bool = False
    value: Hashable = None


def unanswered(question: Question, status: Status, means: bool) -> Answers:
    """What holds before grounding ends."""
    labels = question.queries or ("every query",)
    lower, upper = (ANY_NUMBER if means else ANY_PROBABILITY)[:2]
    note = "the run ended while the program was being read, ground or planned"
    return Answers(Answer(label, lower, upper, status, note=note) for label in labels)


def narrow(
    grounder: Grounder, question: Question, job: Job, means: bool = False, values: bool = False
) -> Iterator[Answers]:
    """Ever tighter answers. Only the last have a status other than "running".

    They are about each query's mean if `means`, and about each value of the one query if `values`.
    """
    with Ending() as ending:
        problem = grounder.ground(question, job.budget, tables=True)
        rows = [only(problem.queries, question)] if values else problem.queries
        expand = outcomes if values else _as_mean if means else _spread
        targets = [target for row in rows for target in expand(problem, row, job.budget)]
    if ending.status == "converged":
        yield from solve(problem, targets, job)
    else:
        yield unanswered(question, ending.status, means)


def _as_mean(problem: Problem, row: Row, budget: Budget) -> list[OutputRow]:
    return [OutputRow(row, mean=True)]


def _spread(problem: Problem, row: Row, budget: Budget) -> list[OutputRow]:
    """A condition is one target, a discrete value one a value, and a continuous one its mean."""
    try:
        return [OutputRow(row)] if row.node.boolean else outcomes(problem, row, budget)
    except UnsupportedError:
        return [OutputRow(row._replace(label=f"mean of {row.label}"), mean=True)]


def outcomes(problem: Problem, row: Row, budget: Budget) -> list[OutputRow]:
    """A target for each value of a discrete row, and one for all that are left unlisted."""
    graph = problem.graph
    if row.node.boolean:
        values, complete = [graph.true, graph.false], True
    else:
        values, complete = solver.values(problem, row, budget)
    targets = [
        OutputRow(
            Row(f"{row.label} = {value_text(c.value)}", graph.equal(row.node, c), row.span),
            value=python_value(c.value),
        )
        for c in sorted(values, key=_listing_order)
    ]
    if not complete:
        rest = graph.negate(graph.disjoin(target.row.node for target in targets))
        targets.append(OutputRow(Row(f"{row.label} = any other value", rest, row.span)))
    return targets


def _listing_order(constant: Const) -> tuple[int, Number]:
    """Numbers by size, then names as the program met them, then NULL."""
    value = constant.value
    return (0, value) if is_number(value) else (1 + (value is NULL), 0)


def solve(problem: Problem, targets: Sequence[OutputRow], job: Job) -> Iterator[Answers]:
    if job.claim and not targets:  # A safety check must not pass by checking nothing.
        raise ModelError("there is no answer to test the claim on", hint="give a ground goal")
    widest = [_range_of(target.row) if target.mean else ANY_PROBABILITY for target in targets]
    known = list(widest)
    statuses: list[Status] = ["running"] * len(targets)

    def answers() -> Answers:
        return Answers(map(partial(_answer, job), targets, known, statuses))

    yield answers()
    for mean in (False, True):
        places = [i for i, target in enumerate(targets) if target.mean == mean]
        if not places:
            continue
        part = replace(problem, queries=tuple(targets[i].row for i in places))
        own = job.confidence.part(mean, len({target.mean for target in targets}))
        steps, met = _steps(part, replace(job, confidence=own), mean)
        try:
            with Ending() as ending:
                for step in steps:
                    for place, bounds in zip(places, step, strict=True):
                        known[place] = bounds.clipped(*widest[place][:2]) if mean else bounds
                    if job.claim and _decided(job.claim, map(own.judged, step)):
                        break
                    yield answers()
        except LimitError as error:  # The solver has merged the clauses, but the query has a place.
            span = error.span or (part.queries[0].span if len(places) == 1 else None)
            raise LimitError(error.problem, span, error.hint) from None
        for place in places:
            statuses[place] = "converged" if met(own.judged(known[place])) else ending.status
    yield answers()


def _range_of(row: Row) -> Bounds:
    """A mean lies within it, however little the solver has shown."""
    extent = enclose(row.node)
    return Bounds(float(extent.lo), float(extent.hi))


def _answer(job: Job, target: OutputRow, bounds: Bounds, status: Status) -> Answer:
    confidence, likely = job.confidence, bounds.likely
    verdict = job.claim.verdict(confidence.judged(bounds)) if job.claim else None
    ends = float(bounds.lower), float(bounds.upper)
    answer = Answer(
        target.row.label, *ends, status, bounds.inner, bounds.note, verdict, target.value
    )
    if likely is None:
        return answer
    note = bounds.note
    if not confidence.decides:
        note = "; ".join(filter(None, [note, HOW_TO_STOP.format(confidence.risk)]))
    return replace(answer, note=note, likely=likely[:2], risk=confidence.risk, seed=confidence.seed)


def _steps(
    problem: Problem, job: Job, mean: bool
) -> tuple[Iterator[list[Bounds]], Callable[[Bounds], bool]]:
    """The solver's run, and a test of whether one row needs no more of it."""
    tolerance = Tolerance() if job.claim else job.tolerance
    close = tolerance or DEFAULT_TOLERANCE
    if mean:
        steps = solver.expect(problem, tolerance, job.budget, job.workers, job.confidence)
    else:
        steps = solver.refine(problem, close, job.budget, job.method, job.workers, job.confidence)
    if claim := job.claim:
        return steps, lambda bounds: claim.verdict(bounds) is not None
    return steps, close.met


def _decided(claim: Claim, step: Iterable[Bounds]) -> bool:
    """The claim is about every row, so one failure settles it."""
    verdicts = set(map(claim.verdict, step))
    return False in verdicts or None not in verdicts


def settle(grounder: Grounder, question: Question, job: Job, means: bool = False) -> Answers:
    return last(narrow(grounder, question, job, means))


def last(steps: Iterator[T]) -> T:
    return deque(steps, maxlen=1)[0]
