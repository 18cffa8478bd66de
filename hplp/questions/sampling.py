"""Runs a sampler on a question, and writes its estimates for people."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple

from hplp.output.digits import rounded_text
from hplp.output.tables import TextTable, data_frame
from hplp.output.values import python_value, value_text
from hplp.questions.crosscheck import crosschecked
from hplp.questions.grounding import Grounder, Question, Recipe
from hplp.questions.jobs import Job
from hplp_solver import sampling as sampler
from hplp_solver.budget import Stopped
from hplp_solver.numerics.rounding import inflated
from hplp_solver.sampling.estimates import percent

if TYPE_CHECKING:
    from pandas import DataFrame

VALUES_SHOWN = 40


class Sampling(NamedTuple):
    n: int | None = None
    seed: int | None = None
    method: str = "auto"
    filtering: bool = False
    ess: float | None = None

    def for_size(self, size: int | None) -> Sampling:
        """Draws enough for `size` unweighted samples, unless told how much to draw."""
        wanted = size and size > sampler.USUAL_ESS and self.n is None and self.ess is None
        return self._replace(ess=size) if wanted else self


class Estimate(sampler.SampledRow):
    """Sampled figures, which are never bounds."""

    def cells(self) -> list[list[str]]:
        if not self.n:
            return [[self.query, "no samples", "", str(self.status)]]
        error = self.stderr or 0.0
        remarks = [f"ESS {self.ess:,.0f} by {self.method}"]
        if self.rhat is not None:
            remarks.append(f"R-hat {self.rhat:.3f}")
        if self.defined is not None and inflated(self.defined) < 1:
            remarks.append(f"defined with probability about {self.defined:.3g}")
        if self.undecided:
            remarks.append(f"{percent(self.undecided)} undecided")
        if self.status != "converged":
            remarks.append(f"{self.status} after {self.n:,} samples")
        if self.estimate is not None:
            figure = f"about {rounded_text(self.estimate, error)}"
        elif self.mean is not None:
            figure = f"mean {_figures(self.mean, error)}, sd {_figures(self.sd, error)}"
        else:
            figure = ""
        rows = [[self.query, figure, f"standard error {error:.2g}", ", ".join(remarks)]]
        if self.estimate is None and self.distribution:
            rows += self._value_cells(self.distribution)
        elif self.quantiles:
            low, _, median, _, high = (_figures(x, error) for x in self.quantiles.values())
            rows.append(["", f"median {median}", f"5% to 95%: {low} to {high}", ""])
        return rows

    def _value_cells(self, table: dict[Any, float]) -> list[list[str]]:
        likeliest = set(sorted(table, key=table.__getitem__, reverse=True)[:VALUES_SHOWN])
        shown = {f"= {value_text(value)}": p for value, p in table.items() if value in likeliest}
        if len(table) > len(shown):
            rest = sum(p for value, p in table.items() if value not in likeliest)
            shown[f"{len(table) - len(shown)} other values"] = rest
        ess = max(self.ess or 1.0, 1.0)
        return [
            [f"  {label}", f"about {rounded_text(p, (p * max(1 - p, 0) / ess) ** 0.5)}", "", ""]
            for label, p in shown.items()
        ]

    def to_pandas(self) -> DataFrame:
        return Estimates([self]).to_pandas()

    def __str__(self) -> str:
        return str(Estimates([self]))

    def _repr_html_(self) -> str:
        return Estimates([self])._repr_html_()


def _figures(value: Any, error: float) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_figures(part, error) for part in value)}]"
    return "unknown" if value is None else rounded_text(value, error if error < math.inf else value)


class Estimates(list[Estimate]):
    def table(self) -> TextTable:
        return TextTable(["query", "estimate", "", ""], [row for e in self for row in e.cells()])

    def to_pandas(self) -> DataFrame:
        """A row for each estimate, with the columns of the JSON rows and one for each quantile."""
        rows = [estimate.as_dict() for estimate in self]
        return data_frame([row | row.pop("quantiles", {}) for row in rows])

    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for estimate in self for warning in estimate.warnings))

    def __str__(self) -> str:
        return self.table().text(header=False)

    def _repr_html_(self) -> str:
        return self.table().html(" ".join(self.warnings()))


def unsampled(question: Question, status: Any) -> Estimates:
    labels = question.queries or ("every query",)
    return Estimates(Estimate(query=label, status=status, n=0, ess=0.0) for label in labels)


def estimate(
    grounder: Grounder,
    question: Question,
    job: Job,
    sampling: Sampling,
    keep: Callable[[sampler.Draws], None] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Estimates:
    question = question._replace(reading="sampled")
    try:
        problem = grounder.ground(question, job.budget)
    except Stopped as stop:
        return unsampled(question, stop.reason)
    rows = sampler.sample(
        problem,
        **sampling._asdict(),
        budget=job.budget,
        keep=keep,
        progress=progress,
        workers=job.workers,
        recipe=Recipe(grounder.source, question, os.urandom(16)),
    )
    if not sampling.filtering and all(row.status == "converged" for row in rows):
        rows = crosschecked(problem, rows, job.budget)
    return Estimates(map(for_python, rows))


def for_python(row: sampler.SampledRow) -> Estimate:
    parts = {field.name: getattr(row, field.name) for field in fields(row)}
    if row.distribution is not None:
        parts["distribution"] = {python_value(value): p for value, p in row.distribution.items()}
    return Estimate(**parts)
