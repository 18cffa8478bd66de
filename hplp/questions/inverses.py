"""The questions that ask where a probability reaches a level: quantiles, and settings."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

from hplp.languages.source import Source
from hplp.output.digits import interval_text
from hplp.questions.answers import Answer, Answers, Ending, Status
from hplp.questions.bounding import DEFAULT_TOLERANCE
from hplp.questions.grounding import Grounder, Question
from hplp.questions.jobs import Job
from hplp.questions.rankings import asked, one_condition, one_row
from hplp.questions.templates import Templates
from hplp_solver import refinement as solver
from hplp_solver.budget import Stopped
from hplp_solver.errors import HplpError, ModelError
from hplp_solver.ir.problem import Bounds, Confidence, Problem, Tolerance
from hplp_solver.risk.crossing import Crossing
from hplp_solver.risk.quantiles import Quantiles, decimal, enclosing

UNBRACKETED = "the probability was not yet shown to lie on either side of the target at the ends"
FLAT = "the probability cannot be told from the target anywhere between the bounds"
SAMPLING = "with --risk 1e-6 (risk=), sampling can give a likely interval"
NEAR_ZERO = 1e-6  # Of the range given: the default half-width for a setting that may be 0.


def probability_levels(levels: float | Iterable[float | Fraction]) -> list[Fraction]:
    """Read through text, so that 0.1 is one tenth, as it is in a program."""
    listed = list(levels) if isinstance(levels, Iterable) else [levels]
    for level in listed:
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise ValueError(f"expected a probability strictly between 0 and 1, not {level!r}")
    return [Fraction(str(level)) for level in listed]


def _filled(row: Answer, bounds: Bounds, met: bool, job: Job) -> Answer:
    status: Status = "converged" if met else "running"
    risk, seed, decides = job.confidence[:3]
    note = (
        f"{bounds.note}; {SAMPLING}" if "integral" in bounds.note and not decides else bounds.note
    )
    row = Answer(row.query, *bounds[:2], status, note=note, value=row.value)
    return replace(row, likely=bounds.likely[:2], risk=risk, seed=seed) if bounds.likely else row


def unknown_quantiles(label: str, levels: Sequence[Fraction], status: Status) -> Answers:
    return Answers(
        Answer(f"quantile({label}, {float(p)!r})", -math.inf, math.inf, status, value=float(p))
        for p in levels
    )


def _number(grounder: Grounder, question: Question, job: Job) -> Problem:
    """The first query as a number. If it is a goal, the others are what its chance depends on."""
    expression, *over = question.queries or ()
    problem = one_row(grounder, question._replace(queries=(expression,)), job)
    if problem.queries[0].node.boolean:
        from hplp_solver.risk.chance import as_chance

        listed = grounder.ground(Question(tuple(over), (), "value"), job.budget) if over else None
        rows = problem.queries + (listed.queries if listed else ())
        return as_chance(replace(problem, queries=rows), job.budget)
    if over:
        problem_text = f"{expression} is no goal, so it has no chance given {over[0]}"
        raise ModelError(problem_text, hint="leave out --over (over=)")
    return problem


def quantiles(
    grounder: Grounder, question: Question, job: Job, levels: Sequence[Fraction]
) -> Iterator[Answers]:
    """Ever tighter answers. Only the last have no status "running"."""
    rows = unknown_quantiles(asked(question), levels, "running")
    with Ending() as ending:
        problem = _number(grounder, question, job)
        rows = unknown_quantiles(problem.queries[0].label, levels, "running")
        search = Quantiles(problem, levels, job.tolerance, job.budget, job.workers, job.confidence)
        for _ in search.refine():
            rows = Answers(
                _filled(row, search.bounds(i), search.met(i), job) for i, row in enumerate(rows)
            )
            yield rows
    yield Answers(replace(r, status=ending.status) if r.status == "running" else r for r in rows)


class Unknown(NamedTuple):
    """A setting to solve for, between two values."""

    name: str
    low: float
    high: float
    whole: bool = False

    def checked(self) -> Unknown:
        low, high = float(self.low), float(self.high)
        if not -math.inf < low < high < math.inf:
            raise ValueError(f"the range of {self.name} must lead from a number to a larger one")
        if self.whole and not (low.is_integer() and high.is_integer()):
            raise ValueError(f"the range of {self.name} must have whole numbers as its ends")
        return self._replace(low=low, high=high)

    def unbracketed(self, status: Status) -> Answer:
        return Answer(self.name, -math.inf, math.inf, status, note=UNBRACKETED)


def solutions(
    source: Source, question: Question, job: Job, unknown: Unknown, target: Fraction
) -> Iterator[Answer]:
    """Ever narrower ranges of the setting, with the probability on either side at their ends."""
    name, low, high, whole = unknown
    latest: dict[float, Bounds] = {}
    templates = Templates()

    def probe(
        points: Sequence[float], tolerance: Tolerance, confidence: Confidence
    ) -> Iterator[list[Bounds]]:
        [x] = points
        value = int(x) if x.is_integer() else decimal(x)
        try:
            grounder = Grounder(source.adding(settings={name: value}), templates)
            problem = grounder.ground(question, job.budget, tables=True)
            if [row.node.boolean for row in problem.queries] != [True]:
                problem = one_condition(grounder, question, job)
            for [found] in solver.refine(
                problem, tolerance, job.budget, "auto", job.workers, confidence
            ):
                latest[x] = confidence.judged(found)
                yield [found]
        except HplpError as error:
            fractional = len(latest) > 1 and not x.is_integer()
            hint = f"if {name} is a count, add --whole (whole=True)" if fractional else error.hint
            raise type(error)(
                f"{error.problem} (with {name} = {x:.12g})", error.span, hint
            ) from None

    def at(x: float) -> str:
        return f"{interval_text(*latest[x][:2])} at {name} = {x:.12g}"

    search = Crossing(probe, target, (low, high), True, whole=whole, confidence=job.confidence)
    answer = unknown.unbracketed("running")
    with Ending() as ending:
        sides = [search.settle(end) for end in (low, high)]
        if sum(sides) or not all(sides):
            where = "above" if min(sides) > 0 else "below" if max(sides) < 0 else "too near"
            raise ModelError(
                f"the probability is {at(low)} and {at(high)}, which is {where} {float(target):g}",
                hint="give a range at whose ends it lies on either side; --sweep shows the curve",
            )
        search.rising = sides[0] < 0
        proved = search.certain  # Found as if the probability rose.
        search.certain = [
            end if end in proved else sign * math.inf for end, sign in ((low, -1), (high, 1))
        ]
        while True:
            bounds = Bounds(*enclosing(search.left, search.right))
            sure = search.certain if math.isfinite(sum(search.certain)) else (-math.inf, math.inf)
            found = Bounds(*enclosing(*sure))
            found = found._replace(note=search.note, likely=None if found == bounds else bounds)
            yield (answer := _filled(answer, found, False, job))
            floor = NEAR_ZERO * (high - low) * (search.left < 0 < search.right)
            tolerance = job.tolerance or replace(DEFAULT_TOLERANCE, absolute=floor)
            if search.right - search.left <= 1 if whole else tolerance.met(bounds):
                break
            if not search.step(Tolerance() if whole else tolerance):
                answer = replace(answer, note=answer.note or FLAT)
                raise Stopped("precision")
    if answer.note == UNBRACKETED and not job.confidence.decides:
        answer = replace(answer, note=f"{UNBRACKETED}; {SAMPLING}")
    yield replace(answer, status=ending.status)
