"""What the library hands back, and how it shows itself at a prompt or in a notebook."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from hplp.output.digits import interval_text, rounded_text
from hplp.output.tables import TextTable, data_frame
from hplp.output.values import python_value, value_text
from hplp_solver.budget import Reason, Stopped
from hplp_solver.ir.keys import distinct_keys

if TYPE_CHECKING:
    from pandas import DataFrame

Status = Literal["running", "converged"] | Reason

BLANK_WIDTH = 0.8  # The midpoint of wider bounds on a probability would only mislead.


class Ending:
    """A block that a limit may end. That is no error: `status` then names the limit."""

    status: Status = "converged"

    def __enter__(self) -> Ending:
        return self

    def __exit__(self, _kind: object, error: object, _traceback: object) -> bool:
        if isinstance(error, Stopped | MemoryError):
            self.status = error.reason if isinstance(error, Stopped) else "memory"
        return self.status != "converged"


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
    # From samples. The chance that any such interval of the run ever misses is at most `risk`.
    likely: tuple[float, float] | None = None
    risk: float | None = None
    seed: int | None = None

    @property
    def narrowest(self) -> tuple[float, float]:
        return self.likely or (self.lower, self.upper)

    @property
    def estimate(self) -> float:
        """The midpoint of the narrowest interval; NaN if that is infinite, or nearly [0, 1]."""
        lower, upper = self.narrowest
        blank = lower >= 0 and upper <= 1 and upper - lower > BLANK_WIDTH and not self.inner
        if math.isinf(lower) or math.isinf(upper) or blank:
            return math.nan
        return lower if lower == upper else lower / 2 + upper / 2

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
        if self.likely is not None:
            row |= {"likely": list(self.likely), "risk": self.risk, "seed": self.seed}
        if self.verdict is not None:
            row["verdict"] = self.verdict
        if self.note and self.status != "converged":
            row["note"] = self.note
        return row

    def cells(self) -> list[str]:
        """The query, a rounded estimate, the bounds rounded outward, and remarks."""
        if self.inner is None:
            width = self.upper - self.lower
            estimate = rounded_text(self.estimate, self.narrowest[1] - self.narrowest[0])
        else:  # A midpoint would pass for a probability that a credal model does not define.
            width = max(self.inner[0] - self.lower, self.upper - self.inner[1])
            estimate = "credal"
        remarks = [] if self.status in ("converged", "running") else [str(self.status)]
        if self.verdict is not None:
            remarks.append("holds" if self.verdict else "does not hold")
        bounds = interval_text(self.lower, self.upper, width)
        if self.likely is not None:
            bounds = f"certain {bounds}, likely {interval_text(*self.likely)} at risk {self.risk:g}"
        return [self.query, estimate, bounds, ", ".join(remarks)]

    def to_pandas(self) -> DataFrame:
        return Answers([self]).to_pandas()

    def __str__(self) -> str:
        return str(Answers([self]))

    def _repr_html_(self) -> str:
        return Answers([self])._repr_html_()


class Answers(list[Answer]):
    def table(self) -> TextTable:
        return TextTable(["query", "estimate", "bounds", ""], [answer.cells() for answer in self])

    def to_pandas(self) -> DataFrame:
        """A row for each answer, with the columns of the JSON rows."""
        if not self:
            return data_frame([], columns=list(Answer("", 0, 0, "converged").as_dict()))
        return data_frame([answer.as_dict() for answer in self]).astype({"estimate": float})

    def __str__(self) -> str:
        return self.table().text(header=False)

    def _repr_html_(self) -> str:
        return self.table().html()


class Distribution(Mapping[Hashable, Answer]):
    """The bounds on each value's probability. `rest` bounds all unlisted values together."""

    def __init__(self, answers: Sequence[Answer]) -> None:
        self._answers = Answers(answers)
        listed = [answer for answer in answers if answer.value is not None]
        keys = distinct_keys([answer.value for answer in listed])
        self._by_value = dict(zip(keys, listed, strict=True))
        self.rest = next((answer for answer in answers if answer.value is None), None)

    def __getitem__(self, value: Hashable) -> Answer:
        key = python_value(value)
        if isinstance(key, bool) and not any(isinstance(k, bool) for k in self._by_value):
            key = value_text(key)  # Python would take True for 1.
        return self._by_value[key]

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

    def to_pandas(self) -> DataFrame:
        """A row for each value; that of `rest` has the value None."""
        frame = self._answers.to_pandas()
        frame.insert(0, "value", [answer.value for answer in self._answers])
        return frame

    def __repr__(self) -> str:
        mode = self.most_probable
        return str(self._answers) + ("" if mode is None else f"\nmost probable: {value_text(mode)}")

    def _repr_html_(self) -> str:
        mode = self.most_probable
        caption = "" if mode is None else f"most probable: {value_text(mode)}"
        return self._answers.table().html(caption)
