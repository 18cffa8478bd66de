"""What the library hands back, and how it shows itself at a prompt or in a notebook."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from hplp.output.digits import interval_text, rounded_text
from hplp.output.tables import Table
from hplp_solver.budget import Reason
from hplp_solver.ir.nodes import NULL

Status = Literal["running", "converged"] | Reason


def python_value(value: Hashable) -> Hashable:
    """A model's value as a bool, int, float, str or NULL."""
    if isinstance(value, Fraction):
        return float(value)
    return value if value is NULL or isinstance(value, int | float) else str(value)


def value_text(value: Hashable) -> str:
    return str(value).lower() if isinstance(value, bool) else str(python_value(value))


@dataclass(frozen=True)
class Answer:
    """The true probability or expectation lies in [lower, upper], whatever the status."""

    query: str
    lower: float
    upper: float
    status: Status
    # Credal queries: the lower probability is at most inner[0], the upper at least inner[1].
    inner: tuple[float, float] | None = None
    note: str = ""  # What kept the bounds apart.
    verdict: bool | None = None  # Whether the claim of `below` and `above` holds, once decided.
    value: Hashable = None  # In a distribution, the value that this is the probability of.

    @property
    def estimate(self) -> float:
        """The midpoint; NaN if an end is infinite."""
        if math.isinf(self.lower) or math.isinf(self.upper):
            return math.nan
        return self.lower if self.lower == self.upper else self.lower / 2 + self.upper / 2

    def as_dict(self) -> dict[str, Any]:
        row: dict[str, Any] = {
            "query": self.query,
            "lower": self.lower,
            "upper": self.upper,
            "estimate": None if math.isnan(self.estimate) else self.estimate,
            "status": self.status,
        }
        if self.inner is not None:
            row["inner"] = list(self.inner)
        if self.verdict is not None:
            row["verdict"] = self.verdict
        if self.note and self.status != "converged":
            row["note"] = self.note
        return row

    def cells(self) -> list[str]:
        """The query, a rounded estimate, the bounds rounded outward, and remarks."""
        if self.inner is None:
            width = self.upper - self.lower
            estimate = rounded_text(self.estimate, width)
        else:  # A midpoint would pass for a probability that a credal model does not define.
            width = max(self.inner[0] - self.lower, self.upper - self.inner[1])
            estimate = "credal"
        remarks = [] if self.status in ("converged", "running") else [str(self.status)]
        if self.verdict is not None:
            remarks.append("holds" if self.verdict else "does not hold")
        bounds = interval_text(self.lower, self.upper, width)
        return [self.query, estimate, bounds, ", ".join(remarks)]

    def __str__(self) -> str:
        return str(Answers([self]))

    def _repr_html_(self) -> str:
        return Answers([self])._repr_html_()


class Answers(list[Answer]):
    def table(self) -> Table:
        return Table(["query", "estimate", "bounds", ""], [answer.cells() for answer in self])

    def __str__(self) -> str:
        return self.table().text(header=False)

    def _repr_html_(self) -> str:
        return self.table().html()


class Distribution(Mapping[Hashable, Answer]):
    """The bounds on each value's probability. `rest` bounds all unlisted values together."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._answers = Answers(answers)
        self._by_value = {answer.value: answer for answer in answers if answer.value is not None}
        self.rest = next((answer for answer in answers if answer.value is None), None)

    def __getitem__(self, value: Hashable) -> Answer:
        return self._by_value[python_value(value)]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._by_value)

    def __len__(self) -> int:
        return len(self._by_value)

    @property
    def most_probable(self) -> Hashable:
        """The value that is proved likelier than every other; None until one is."""
        best = max(self.values(), key=lambda answer: answer.lower, default=None)
        if best is None or any(a.upper >= best.lower for a in self._answers if a is not best):
            return None
        return best.value

    def __repr__(self) -> str:
        mode = self.most_probable
        return str(self._answers) + ("" if mode is None else f"\nmost probable: {value_text(mode)}")

    def _repr_html_(self) -> str:
        mode = self.most_probable
        caption = "" if mode is None else f"most probable: {value_text(mode)}"
        return self._answers.table().html(caption)
