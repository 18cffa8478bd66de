"""What a command has found so far, and how that is printed."""

from __future__ import annotations

import json
import math
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from hplp.cli.terminal import MOST_LINES
from hplp.output.progress import bar
from hplp.output.tables import printable, write_records
from hplp.questions.answers import Answer, Answers
from hplp_solver.budget import Reason
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from hplp.questions.explanations import Explanation
    from hplp.questions.rankings import Ranked
    from hplp.questions.sampling import Estimate, Estimates
    from hplp.questions.sweeps import Sweep

NOTES_SHOWN = 5
STOPPING = "Ctrl-C stops and prints what is known"


def json_text(value: Any) -> str:
    """JSON has no infinity, but 1e999 is valid and reads back as one; null would compare as 0."""
    with suppress(ValueError):
        return json.dumps(value, allow_nan=False, default=float)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)}: {json_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(json_text, value))}]"
    return "null" if math.isnan(value) else "1e999" if value > 0 else "-1e999"


def _ended(results: Any, reason: Reason) -> Any:
    return type(results)(replace(r, status=reason) if r.status == "running" else r for r in results)


@dataclass(frozen=True)
class Report:
    """Bounds or estimates. `done` of `total` is the progress of work that can be counted."""

    results: Answers | Estimates
    done: int = 0
    total: int = 0
    draw: Callable[[str], None] | None = None  # Writes the file of --plot or --output.

    def rows(self) -> Sequence[Answer | Estimate]:
        return self.results

    def cut_short(self, reason: Reason) -> Report:
        return replace(self, results=_ended(self.results, reason))

    def progress(self, elapsed: float) -> list[str]:
        if self.total:
            return [f"{bar(self.done, self.total)}, {elapsed:.1f} s"]
        answers = Answers(row for row in self.results if isinstance(row, Answer))
        more = len(answers) - MOST_LINES
        lines = str(Answers(answers[:MOST_LINES])).splitlines() + [f"and {more} more"] * (more > 0)
        sampled = "--risk lets it stop on a likely interval" * self.is_wide()
        return [*lines, "; ".join(filter(None, [f"{elapsed:.1f} s", STOPPING, sampled]))]

    def is_wide(self) -> bool:
        """Whether its bounds have stalled, and a likely interval may not end the run."""
        return any(isinstance(row, Answer) and "--risk" in row.note for row in self.results)

    def print(self, arguments: Namespace) -> None:
        if arguments.json:
            print(json_text(self.document()))
        elif arguments.csv or arguments.sweep:
            write_records(sys.stdout, self.records())
        elif text := self.text(arguments):
            print(text)

    def document(self) -> dict[str, Any]:
        return {"results": [row.as_dict() for row in self.results]}

    def records(self) -> list[dict[str, Any]]:
        from hplp.questions.sweeps import Point, Sweep

        return Sweep([Point({}, self.results)]).records()

    def text(self, arguments: Namespace) -> str:
        return "" if arguments.command == "plot" else str(self.results)

    def save(self, arguments: Namespace) -> None:
        if self.draw and (path := arguments.plot or arguments.output):
            try:
                self.draw(path)
            except OSError as error:
                raise HplpError(f"cannot write {path}: {error.strerror}") from None

    def stops(self) -> list[Reason]:
        statuses = dict.fromkeys(row.status for row in self.rows())
        return [cast(Reason, status) for status in statuses if status != "converged"]

    def refuted(self) -> bool:
        return any(isinstance(row, Answer) and row.verdict is False for row in self.rows())

    def remarks(self) -> list[str]:
        if not self.rows():
            return ["nothing to answer: no goal was given or can hold, and the file has no query"]
        found: list[str] = []
        for row in self.rows():
            if not isinstance(row, Answer):
                found += (f"warning: {warning}" for warning in row.warnings)
            elif row.note and row.status != "converged":
                found.append(row.note)
        return [printable(remark) for remark in dict.fromkeys(found)][:NOTES_SHOWN]


@dataclass(frozen=True)
class SweepReport(Report):
    """`results` stands in for each of `points` that `finished` has not reached."""

    points: Sequence[dict[str, Any]] = ()
    finished: Sweep = field(kw_only=True)  # Only grows, and only its first `done` count.

    def whole(self) -> Sweep:
        from hplp.questions.sweeps import Point, Sweep

        waiting = (Point(settings, self.results) for settings in self.points[self.done :])
        return Sweep([*self.finished[: self.done], *waiting])

    def rows(self) -> Sequence[Answer | Estimate]:
        return [row for point in self.whole() for row in point.results]

    def document(self) -> dict[str, Any]:
        rows = [
            {"settings": settings, **row.as_dict()}
            for settings, results in self.whole()
            for row in results
        ]
        return {"results": rows}

    def records(self) -> list[dict[str, Any]]:
        return self.whole().records()

    def save(self, arguments: Namespace) -> None:
        Report.save(replace(self, draw=self.whole().save), arguments)


@dataclass(frozen=True)
class ExplanationReport(Report):
    explanation: Explanation = field(kw_only=True)

    def document(self) -> dict[str, Any]:
        return super().document() | {"steps": self.explanation.records()}

    def text(self, arguments: Namespace) -> str:
        return str(self.results if arguments.output else self.explanation)


@dataclass(frozen=True)
class RankingReport(Report):
    """Cut sets, importance, assignments or parameters. A run may stop before it has any row."""

    ranked: Ranked[Any] = field(kw_only=True)

    def cut_short(self, reason: Reason) -> Report:
        return report_of(self.ranked.ended(reason))

    def progress(self, elapsed: float) -> list[str]:
        return [*str(self.ranked).splitlines()[:MOST_LINES], super().progress(elapsed)[-1]]

    def document(self) -> dict[str, Any]:
        return super().document() | self.ranked.summary()

    def records(self) -> list[dict[str, Any]]:
        return self.ranked.records()

    def text(self, arguments: Namespace) -> str:
        return str(self.ranked)

    def stops(self) -> list[Reason]:
        return [] if self.ranked.status == "converged" else [cast(Reason, self.ranked.status)]

    def remarks(self) -> list[str]:
        notes = [self.ranked.note] if self.stops() and self.ranked.note else []
        return [printable(remark) for remark in (*notes, *getattr(self.ranked, "remarks", ()))]


def report_of(results: Any) -> Report:
    if not hasattr(results, "ended"):
        return Report(results)
    return RankingReport(Answers(results), draw=getattr(results, "save", None), ranked=results)
