"""What a sampler reports about a query, with how far it can be trusted."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from hplp_solver.budget import Reason
from hplp_solver.ir.keys import distinct_keys
from hplp_solver.ir.nodes import NULL, Const
from hplp_solver.ir.problem import Row
from hplp_solver.sampling.tally import Tally

Status = Reason | Literal["converged"]

LEAST_ESS = 100
LEAST_GROUPS = 4.0  # The effective number of independent groups that a standard error needs.
UNANIMOUS = 12  # Samples that a group counts for where nothing varies to show how well it mixes.
MOST_RHAT = 1.1
MOST_SHARE = 0.2  # Of a mean's variance, from one sample.


@dataclass(frozen=True)
class Estimate:
    """Sampled figures, never bounds. A field that does not apply to the query is None."""

    query: str
    status: Status  # "converged" only says that all the samples asked for were drawn.
    n: int
    ess: float
    estimate: float | None = None  # The probability of a goal, or that a value is true.
    stderr: float | None = None  # Of `estimate`, else of `mean`, else the table's largest.
    distribution: dict[Any, float] | None = None
    mean: Any = None  # Over the worlds where the value is a number; nested lists for a matrix.
    sd: Any = None
    defined: float | None = None  # The probability of those worlds.
    rhat: float | None = None
    warnings: tuple[str, ...] = ()

    def as_dict(self) -> dict[str, Any]:
        """A row of JSON."""
        row = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.distribution is not None:
            row["distribution"] = {value_text(v): p for v, p in self.distribution.items()}
        row["warnings"] = list(self.warnings) or None
        return {name: _finite(value) for name, value in row.items() if value is not None}


def value_text(value: Hashable) -> str:
    return str(value).lower() if type(value) is bool else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Errors:
    """Standard errors: from the weights if all samples are independent, else by the jackknife."""

    def __init__(self, groups: Sequence[Tally], independent: bool) -> None:
        self.total = reduce(Tally.plus, groups)
        self.ess = float(self.total.sums[0] ** 2 / self.total.sums[1])
        self.numeric = any(first.weight for first, _ in self.total.moments.values())
        self.effective_groups = math.inf
        self._others: list[Tally] | None = None
        if not independent:
            groups = [group for group in groups if group.densities == self.total.densities]
            if self.numeric:  # The mean's error is the one reported, and tables are slow to merge.
                groups = [replace(group, table=None) for group in groups]
            shares = [g.sums[0] * math.exp(g.scale - self.total.scale) for g in groups]
            self.effective_groups = sum(shares) ** 2 / sum(share**2 for share in shares)
            before = accumulate(groups[:-1], Tally.plus, initial=Tally())
            after = list(accumulate(groups[:0:-1], Tally.plus, initial=Tally()))[::-1]
            self._others = list(map(Tally.plus, before, after)) if len(groups) > 1 else []

    def of(self, figure: Callable[[Tally], Any], spread: Any, weighted: Any) -> tuple[float, float]:
        """The largest standard error of a figure's entries, and the ESS that it amounts to."""
        if self._others is None:
            return float(np.max(weighted, initial=0)), self.ess
        values = [value for value in map(figure, self._others) if value is not None]
        if (k := len(values)) < 2 or not np.size(spread):
            return float(np.max(spread, initial=0)), 1.0
        # A variance taken from few groups is itself uncertain: widen it as Student's t does.
        errors = np.ravel(np.std(values, axis=0)) * math.sqrt((k - 1) * (k - 1) / max(k - 3, 1))
        errors = np.maximum(errors, np.ravel(weighted))  # Dependence never helps that much.
        worst = errors.argmax()
        unanimous = errors[worst] <= 1e-15
        ess = k * UNANIMOUS if unanimous else (np.ravel(spread)[worst] / errors[worst]) ** 2
        return float(errors[worst]), min(max(float(ess), 1.0), self.ess)


def summarise(
    row: Row, groups: Sequence[Tally], independent: bool, status: Status, n: int, rhat: float | None
) -> Estimate:
    errors = Errors(groups, independent)
    total = errors.total
    weight, squares = total.sums
    found: dict[str, Any] = {}
    warnings = []
    table = {key: sums for key, sums in (total.table or {}).items() if sums[0] > 0}
    truth_value = any(key[0] for key in table) and all(b or v is NULL for b, v in table)
    stderr, ess = 0.0, errors.ess
    if table:
        keys = [(True, True)] if truth_value else list(table)
        p, p2 = np.array([table.get(key, (0, 0)) for key in keys]).T / total.sums[:, None]
        weighted = np.sqrt(np.maximum(p2 * (1 - 2 * p) + p * p, 0) * squares) / weight
        if not errors.numeric:
            stderr, ess = errors.of(lambda t: _shares(t, keys), np.sqrt(abs(p - p * p)), weighted)
        if truth_value:
            found["estimate"] = min(float(p[0]), 1.0)
        if not row.node.boolean:
            ordered = sorted(table, key=_table_order)
            named = zip(distinct_keys([key[1] for key in ordered]), ordered, strict=True)
            found["distribution"] = {name: float(table[key][0] / weight) for name, key in named}
        if len(table) == 1 and type(row.node) is not Const:
            stderr = 1 / ess  # An outcome about this likely could well have been missed.
    if len(total.moments) > 1:
        warnings.append(f"{row.label} varies in size; mean and sd are for its likeliest size.")
    if total.moments:
        shape = max(total.moments, key=lambda shape: total.moments[shape][0].weight)
        first, second = total.moments[shape]
        if first.weight:
            sd = np.sqrt(first.scatter / first.weight)
            scatter = second.scatter + second.weight * (second.mean - first.mean) ** 2
            stderr, ess = errors.of(
                lambda t: t.moments[shape][0].mean if shape in t.moments else None,
                sd,
                np.sqrt(scatter) / first.weight,
            )
            ess = min(ess, first.weight**2 / second.weight if second.weight else 1.0)
            if not table and ess >= LEAST_ESS and np.any(second.peak > MOST_SHARE * scatter):
                warnings.append(
                    f"A few extreme samples decide the mean of {row.label}, so it may be far off "
                    "or not exist. Ask for a probability, or use `hplp expect`."
                )
            found |= {"mean": np.asarray(first.mean).tolist(), "sd": sd.tolist()}
            found["defined"] = min(round(float(first.weight / weight), 14), 1.0)
    elif not table:
        found["defined"] = 0.0
    if ess < LEAST_ESS and type(row.node) is not Const:
        warnings.append(
            f"The effective sample size of {row.label} is only {ess:.0f}, too small to trust. "
            "Draw more samples, try another method, or use `hplp query`."
        )
    elif errors.effective_groups < LEAST_GROUPS:
        warnings.append(
            "Nearly all the weight comes from a few independent runs, so the standard error is "
            "rough. Draw more samples."
        )
    if rhat is not None and rhat > MOST_RHAT:
        warnings.append(
            f"The chains disagree about {row.label} (R-hat {rhat:.2f}), so the estimate may be far "
            "off. Draw more samples or try another method."
        )
    return Estimate(
        row.label,
        status,
        n,
        float(ess),
        stderr=stderr,
        rhat=rhat,
        warnings=tuple(warnings),
        **found,
    )


def _shares(tally: Tally, keys: Sequence[Any]) -> np.ndarray:
    return np.array([(tally.table or {}).get(key, (0,))[0] for key in keys]) / tally.sums[0]


def _table_order(key: tuple[bool, Any]) -> tuple[int, Any]:
    value = key[1]
    return (0, value) if type(value) in (int, float) else (1 + (value is NULL), value_text(value))
