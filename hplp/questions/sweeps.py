"""Asks one question at every point of a grid of settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from hplp.languages.source import FilePath, Source
from hplp.languages.tables.frames import plain_value
from hplp.output.tables import TextTable, data_frame, write_records
from hplp.output.values import value_text
from hplp.questions.answers import Answers
from hplp.questions.grounding import Grounder
from hplp.questions.jobs import Job
from hplp.questions.templates import Templates
from hplp_solver.budget import Budget
from hplp_solver.errors import HplpError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from hplp.questions.sampling import Estimates

    Task = Callable[..., Answers | Estimates]  # Picklable; takes a grounder and `job=`.


class Point(NamedTuple):
    settings: dict[str, Any]
    results: Answers | Estimates


class Sweep(list[Point]):
    def records(self) -> list[dict[str, Any]]:
        """A flat row for each answer, as `pandas.DataFrame` takes them."""
        records = []
        for settings, results in self:
            for row in (result.as_dict() for result in results):
                columns = {
                    f"set {name}" if name in row else name: _setting(value)
                    for name, value in settings.items()
                }
                records += [columns | flat for flat in flatten(row)]
        return records

    def to_pandas(self) -> DataFrame:
        return data_frame(self.records())

    def to_csv(self, path: FilePath) -> None:
        with open(path, "w", encoding="utf-8", newline="") as stream:
            write_records(stream, self.records())

    def figure(self) -> Figure:
        """A curve with its band for each query; this needs the extra `plot`."""
        from hplp.output import charts

        return charts.sweep(cast("list[tuple[dict[str, Any], Answers]]", self))

    def save(self, path: FilePath) -> None:
        self.figure().savefig(path)

    def table(self) -> TextTable:
        header = [*self[0].settings, *self[0].results.table().header] if self else []
        rows = [
            [*map(value_text, settings.values()), *row]
            for settings, results in self
            for row in results.table().rows
        ]
        return TextTable(header, rows)

    def __str__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def _setting(value: Any) -> Any:
    return float(value) if isinstance(value, Fraction) else value


def flatten(row: dict[str, Any]) -> list[dict[str, Any]]:
    """A result as CSV rows: one, and one more for each value of a sampled distribution."""
    flat = {key: cell for key, cell in row.items() if key not in ("distribution", "warnings")}
    flat |= flat.pop("quantiles", {})
    flat |= zip(("likely_lower", "likely_upper"), flat.pop("likely", ()), strict=False)
    table = {} if "estimate" in row else row.get("distribution", {})
    return [flat, *({"query": f"{row['query']} = {v}", "estimate": p} for v, p in table.items())]


def grid(values: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Every combination; the last name varies fastest."""
    for name, axis in values.items():
        if isinstance(axis, str) or not isinstance(axis, Iterable):
            raise TypeError(f"a sweep takes a list of values for {name}, not {axis!r}")
    axes = [list(map(plain_value, axis)) for axis in values.values()]
    return [dict(zip(values, point, strict=True)) for point in product(*axes)]


def sweep(
    source: Source, points: list[dict[str, Any]], task: Task, job: Job, seconds: float | None
) -> Iterator[Point]:
    """Each point gets `seconds` of its own, so that a hard one cannot starve the rest."""
    visit = partial(
        _visit,
        source,
        Templates(share_routes=not job.workers),  # The clock decides which points are done here.
        task,
        replace(job, workers=None, confidence=job.confidence.part(0, len(points) or 1)),
    )
    done = 0
    # Quick points are done here. One that outlasts the workers' patience starts again there.
    while job.workers and done < len(points) and (patience := job.workers.patience_left()) > 0:
        point = visit(patience if seconds is None else min(patience, seconds), points[done])
        if any(result.status == "timeout" for result in point.results):
            break
        done += 1
        yield point
    yield from (job.workers.stream if job.workers else map)(partial(visit, seconds), points[done:])


def _visit(
    source: Source,
    templates: Templates,
    task: Task,
    job: Job,
    seconds: float | None,
    settings: dict[str, Any],
) -> Point:
    budget = Budget(seconds, job.budget.megabytes)
    try:
        grounder = Grounder(source.adding(settings=settings), templates)
        return Point(settings, task(grounder, job=replace(job, budget=budget)))
    except HplpError as error:
        where = ", ".join(f"{name} = {value_text(value)}" for name, value in settings.items())
        raise type(error)(f"{error.problem} (with {where})", error.span, error.hint) from None
