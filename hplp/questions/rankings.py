"""Cut sets and importance: what the library hands back, and the runs that find them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from hplp.languages.source import FilePath
from hplp.output.digits import interval_text, rounded_text
from hplp.output.tables import TextTable, data_frame, printable, write_records
from hplp.questions.answers import Answer, Ending, Status
from hplp.questions.bounding import DEFAULT_TOLERANCE
from hplp.questions.grounding import Grounder, Question
from hplp.questions.jobs import Job
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Var, postorder
from hplp_solver.ir.problem import Problem
from hplp_solver.risk.events import Events
from hplp_solver.risk.names import event_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from hplp_solver.risk.design import DesignPoint

A = TypeVar("A", bound=Answer)

MEASURES = ("birnbaum", "criticality", "diagnostic", "raw", "rrw")
SHOWN_DIGITS = (4, 3, 2)
NO_DIAGRAM = (
    "the goal's decision diagram was not finished; `hplp query` can bound the goal without it"
)
CREDAL = "the bounds hold under every distribution that the credal sets allow, so they stay apart"
ESTIMATES = "(estimates, not bounds)"
UNPROVED = "the bounds hold, but a cut set that is not listed may be likelier than these"


@dataclass(frozen=True)
class CutSet(Answer):
    """The bounds are on the probability that all of `events` occur, given the evidence."""

    events: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"events": list(self.events)}


class MeasureRange(NamedTuple):
    lower: float
    upper: float

    def __str__(self) -> str:
        """The digits that the bounds agree on, to within one in the last; or else the bounds."""
        lower, upper = self
        for digits in SHOWN_DIGITS:
            if lower == upper or upper - lower <= 10.0**-digits * min(abs(lower), abs(upper)):
                return f"{lower / 2 + upper / 2:.{digits}g}"
        return interval_text(lower, upper)


UNKNOWN = MeasureRange(0.0, 1.0)


@dataclass(frozen=True, kw_only=True)
class EventImportance(Answer):
    """`lower` and `upper` repeat the measure by which the events are ranked."""

    probability: MeasureRange
    birnbaum: MeasureRange
    criticality: MeasureRange
    diagnostic: MeasureRange
    raw: MeasureRange
    rrw: MeasureRange

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {k: list(getattr(self, k)) for k in ("probability", *MEASURES)}


@dataclass(frozen=True, repr=False)
class Ranked(Generic[A]):
    """Rows about one goal, the most important first. They can be indexed by place or by name."""

    goal: str
    rows: Sequence[A] = ()
    status: Status = "running"
    note: str = NO_DIAGRAM  # What is missing, unless the status is "converged".

    def __iter__(self) -> Iterator[A]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: int | str) -> A:
        if isinstance(key, str):
            return {row.query: row for row in self.rows}[key]
        return self.rows[key]

    def ended(self, status: Status) -> Ranked[A]:
        rows = [replace(r, status=status) if r.status == "running" else r for r in self.rows]
        return replace(self, rows=rows, status=status if self.status == "running" else self.status)

    def table(self) -> TextTable:
        raise NotImplementedError

    def caption(self) -> str:
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """What JSON holds beside the rows."""
        return {"status": self.status}

    def records(self) -> list[dict[str, Any]]:
        """A flat row for each result, as `pandas.DataFrame` takes them."""
        raise NotImplementedError

    def to_pandas(self) -> DataFrame:
        return data_frame(self.records())

    def to_csv(self, path: FilePath) -> None:
        with open(path, "w", encoding="utf-8", newline="") as stream:
            write_records(stream, self.records())

    def _sections(self) -> list[tuple[str, TextTable]]:
        return [(self.caption(), self.table())]

    def __repr__(self) -> str:
        return "\n\n".join(
            printable(caption) + f"\n{table.text()}" * bool(table.rows)
            for caption, table in self._sections()
        )

    def _repr_html_(self) -> str:
        return "".join(table.html(caption) for caption, table in self._sections())


@dataclass(frozen=True, repr=False)
class CutSets(Ranked[CutSet]):
    count: int | None = None  # Of all minimal cut sets; None if the run stopped before it knew.

    def table(self) -> TextTable:
        """The events come last, since their lists differ most in length."""
        cells = [row.cells() for row in self.rows]
        rows = [[p, f"{bounds} {remark}".strip(), events] for events, p, bounds, remark in cells]
        return TextTable(["probability", "bounds", "events"], rows)

    def caption(self) -> str:
        if self.count is None:
            return f"the minimal cut sets of {self.goal} were not counted"
        return f"{self.goal} has {self.count:,} minimal cut set{'s' * (self.count != 1)}"

    def summary(self) -> dict[str, Any]:
        return {"count": self.count} | super().summary()

    def records(self) -> list[dict[str, Any]]:
        return [Answer.as_dict(row) | {"order": len(row.events)} for row in self.rows]


@dataclass(frozen=True, repr=False)
class Importance(Ranked[EventImportance]):
    by: str = field(default="criticality", kw_only=True)
    probability: MeasureRange = UNKNOWN  # The goal's.
    design_point: DesignPoint | None = None  # Estimates, if it has continuous variables.

    def table(self) -> TextTable:
        columns = "probability", *MEASURES
        rows = [
            [row.query, *(str(getattr(row, name)) for name in columns), row.cells()[-1]]
            for row in self.rows
        ]
        return TextTable(["event", *columns, ""], rows)

    def caption(self) -> str:
        lower, upper = self.probability
        middle = rounded_text((lower + upper) / 2, max(upper - lower, lower * 1e-5))
        if upper - lower == 1:
            middle = "unknown"
        return f"{self.goal}  {middle}  {interval_text(lower, upper)}"

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"probability": list(self.probability)}
        if point := self.design_point:
            variables = [coordinate._asdict() for coordinate in point.coordinates]
            found["design_point"] = {
                "estimated": True,
                "distance": point.distance,
                "variables": variables,
            }
        return found | super().summary()

    def _sections(self) -> list[tuple[str, TextTable]]:
        if not (point := self.design_point):
            return super()._sections()
        rows = [[name, f"{x:.4g}", f"{share:.1%}"] for name, x, share in point.coordinates]
        where = f"about {point.distance:.3g} standard deviations out"
        caption = f"design point, {where if point.distance else 'at the medians'} {ESTIMATES}"
        return [*super()._sections(), (caption, TextTable(["variable", "value", "share"], rows))]

    def records(self) -> list[dict[str, Any]]:
        return [
            {"query": row.query, "status": row.status}
            | {
                f"{name}_{end}": getattr(getattr(row, name), end)
                for name in ("probability", *MEASURES)
                for end in MeasureRange._fields
            }
            for row in self.rows
        ]

    def figure(self) -> Figure:
        """A bar chart; this needs the extra `plot`."""
        from hplp.output import charts

        return charts.importance(self.goal, self.by, self.rows)

    def save(self, path: FilePath) -> None:
        self.figure().savefig(path)


def one_row(grounder: Grounder, question: Question, job: Job) -> Problem:
    if job.claim:
        raise TypeError("below and above are options of query and expect")
    problem = grounder.ground(question, job.budget)
    if len(problem.queries) != 1:
        asked = question.queries[0] if question.queries else "the file"
        hint = f"name one, such as {problem.queries[0].label}" if problem.queries else "name one"
        raise ModelError(f"{asked} has {len(problem.queries)} goals, not one", hint=hint)
    return problem


def to_the_end(first: Ranked[A], steps: Iterator[Ranked[A]]) -> Iterator[Any]:
    """Only the last has a status other than "running"."""
    latest = first
    yield first
    with Ending() as ending:
        for latest in steps:
            yield latest
    yield latest.ended(ending.status)


def one_condition(grounder: Grounder, question: Question, job: Job) -> Problem:
    problem = one_row(grounder, question, job)
    if not (row := problem.queries[0]).node.boolean:
        raise ModelError(f"{row.label} is a value, not a goal", row.span, "compare it with another")
    return problem


def check_top(top: int) -> None:
    if not isinstance(top, Integral) or top < 1:
        raise ValueError(f"top must be a whole number, 1 or more, but got {top!r}")


def asked(question: Question) -> str:
    return question.queries[0] if question.queries else "the query"


def cuts(grounder: Grounder, question: Question, job: Job, top: int) -> Iterator[CutSets]:
    from hplp_solver.risk.cuts import cut_sets

    check_top(top)
    tolerance = job.tolerance or DEFAULT_TOLERANCE

    def steps() -> Iterator[CutSets]:
        problem = one_condition(grounder, question, job)
        yield CutSets(problem.queries[0].label)
        events = Events(problem, job.budget, failures=True)
        names = event_names(problem.graph, events.nodes)
        for total, likeliest, proved in cut_sets(events, top, tolerance):
            rows = []
            for members, bounds in likeliest:
                listed = tuple(sorted((names[i] for i in members), key=_natural))
                status: Status = "converged" if proved and tolerance.met(bounds) else "running"
                label = ", ".join(listed) or "(no event)"
                inner = (bounds.upper, bounds.lower) if events.credal else None
                rows.append(CutSet(label, *bounds[:2], status, inner, events=listed))
            note = UNPROVED if rows and not proved else NO_DIAGRAM * (total is None)
            note = CREDAL if events.credal else note
            yield CutSets(problem.queries[0].label, rows, "running", note, total)

    return to_the_end(CutSets(asked(question)), steps())


def importance(
    grounder: Grounder, question: Question, job: Job, top: int, by: str
) -> Iterator[Importance]:
    from hplp_solver.risk.importance import importances

    check_top(top)
    if by not in MEASURES:
        raise ValueError(f"by must be one of {', '.join(MEASURES)}")
    tolerance = job.tolerance or DEFAULT_TOLERANCE

    def steps() -> Iterator[Importance]:
        problem = one_condition(grounder, question, job)
        yield (known := Importance(problem.queries[0].label, by=by))
        events = Events(problem, job.budget)
        if point := _design_point(events, top):
            yield (known := replace(known, design_point=point, note=""))
        names = event_names(problem.graph, events.nodes)
        for found in importances(events, tolerance):
            columns: dict[str, Any] = {
                name: list(map(MeasureRange, values.lo.tolist(), values.hi.tolist()))
                for name, values in {
                    "probability": found.chances,
                    **found.measures._asdict(),
                }.items()
            }
            met, ranked = found.met(tolerance), columns[by]
            uncertain = (~found.settled()).nonzero()[0].tolist()
            rows = [
                EventImportance(
                    query=names[i], lower=ranked[i].lower, upper=ranked[i].upper,
                    status="converged" if met[i] else "running",
                    **{name: column[i] for name, column in columns.items()},
                )
                for i in sorted(uncertain, key=lambda i: -_size(ranked[i]))[:top]
            ]  # fmt: skip
            goal = MeasureRange(found.goal.lower, found.goal.upper)
            yield replace(known, rows=rows, note=CREDAL * events.credal, probability=goal)
            if found.goal.lower and met.all():
                return

    return to_the_end(Importance(asked(question), by=by), steps())


def _design_point(events: Events, top: int) -> DesignPoint | None:
    nodes = postorder([events.formula])
    variables = [n for n in nodes if type(n) is Var and n.family.kind == "continuous"]
    if not variables or events.credal:
        return None
    from hplp_solver.risk.design import design_point

    found = design_point(events.problem, variables, events.budget)
    return found and found._replace(coordinates=found.coordinates[:top])


def _natural(name: str) -> list[tuple[int, str]]:
    """Puts e2 before e10."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]


def _size(measure: MeasureRange) -> float:
    """An event that makes the goal less likely counts too. Rounding must not break ties."""
    finite = [end for end in measure if math.isfinite(end)] or [math.inf]
    return float(f"{abs(sum(finite) / len(finite)):.9g}")
