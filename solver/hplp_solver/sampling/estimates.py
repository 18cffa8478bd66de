"""What a sampler reports about a query, with how far it can be trusted."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from hplp_solver.budget import Reason
from hplp_solver.ir.keys import distinct_keys
from hplp_solver.ir.nodes import NULL, Const, Node
from hplp_solver.ir.ranges import enclose
from hplp_solver.sampling.tally import Key, SampleTally, Sketch
from hplp_solver.sampling.whole import LARGE

Status = Reason | Literal["converged"]

LEAST_ESS = 100
LEAST_GROUPS = 4.0  # The effective number of independent groups that a standard error needs.
UNANIMOUS = 12  # Samples that a group counts for where nothing varies to show how well it mixes.
LEAST_FOR_SPREAD = 5  # With a smaller ESS, the samples say nothing about a mean's error.
LEAST_HITS = 10  # An outcome with a smaller ESS of its own may have far more weight unseen.
MOST_RHAT = 1.1
LEVELS = (5, 25, 50, 75, 95)  # In percent.
MOST_SHARE = 0.2  # Of a mean's variance, from one sample,
FEW_VALUES = 20  # unless a table of so few values shows that there is no tail.


@dataclass(frozen=True)
class SampledRow:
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
    method: str | None = None  # The one that ran.
    quantiles: dict[str, float] | None = None  # Of a number, from "5%" to "95%".
    log_evidence: float | None = None  # The log probability, or density, of the evidence.
    undecided: float | None = None  # The share that was cut off in a loop. `stderr` allows for it.

    @property
    def unanimous(self) -> bool:
        """Whether all samples agree, so that nothing shows how well they mix."""
        if self.estimate is not None:
            return self.estimate in (0, 1)
        return len(self.distribution) == 1 if self.distribution else not np.any(self.sd)

    def as_dict(self) -> dict[str, Any]:
        """A row of JSON."""
        row = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.distribution is not None:
            row["distribution"] = {value_text(v): p for v, p in self.distribution.items()}
        row["warnings"] = list(self.warnings)
        row["mean"], row["sd"], row["rhat"] = map(_finite, (self.mean, self.sd, self.rhat))
        return {name: value for name, value in row.items() if getattr(self, name) not in (None, ())}


def value_text(value: Hashable) -> str:
    return str(value).lower() if type(value) is bool else str(value)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return [_finite(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Errors:
    """Standard errors: from the weights if all samples are independent, else by the jackknife."""

    def __init__(self, groups: Sequence[SampleTally], independent: bool) -> None:
        self.total = reduce(SampleTally.plus, groups)
        self.ess = float(self.total.sums[0] ** 2 / self.total.sums[1])
        self.numeric = any(first.weight for first, _ in self.total.moments.values())
        self.effective_groups = math.inf
        self._others: list[SampleTally] | None = None
        if not independent:
            groups = [group for group in groups if group.densities == self.total.densities]
            if self.numeric:  # The mean's error is the one reported, and tables are slow to merge.
                groups = [replace(group, table=None) for group in groups]
            shares = [g.sums[0] * math.exp(g.scale - self.total.scale) for g in groups]
            self.effective_groups = sum(shares) ** 2 / sum(share**2 for share in shares)
            before = accumulate(groups[:-1], SampleTally.plus, initial=SampleTally())
            after = list(accumulate(groups[:0:-1], SampleTally.plus, initial=SampleTally()))[::-1]
            self._others = list(map(SampleTally.plus, before, after)) if len(groups) > 1 else []

    def of(
        self, figure: Callable[[SampleTally], Any], spread: Any, weighted: Any
    ) -> tuple[float, float]:
        """The largest standard error of a figure's entries, and the ESS that it amounts to."""
        if self._others is None:
            stderr = float(np.max(weighted, initial=0))
            # The weights can look even, and yet be uneven just where the figure is extreme.
            own = (np.ravel(spread)[np.argmax(weighted)] / stderr) ** 2 if stderr else math.inf
            return stderr, max(float(own), 1.0) if 0 < own < 0.99 * self.ess else self.ess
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
    blank: SampledRow,
    node: Node,
    groups: Sequence[SampleTally],
    sketch: Sketch | None,
    independent: bool,
) -> SampledRow:
    """Fills in the figures of an estimate that has its label, status and R-hat."""
    errors = Errors(groups, independent)
    table = {key: sums for key, sums in (errors.total.table or {}).items() if sums[0] > 0}
    found = replace(blank, ess=errors.ess, stderr=0.0)
    if table:
        found = _with_table(found, node, table, errors)
    if errors.total.moments:
        found = _with_moments(found, node, errors, tabled=bool(table))
    elif not table and errors.total.undecided < errors.total.sums[0]:
        found = replace(found, defined=0.0)
    if found.mean is not None and not np.ndim(found.mean):
        found = replace(found, quantiles=_quantiles(found, sketch))
    if errors.total.undecided:
        found = _with_undecided(found, node, errors.total.undecided / errors.total.sums[0])
    doubts = () if type(node) is Const else _doubts(found, errors)
    return replace(found, warnings=(*found.warnings, *doubts))


def _with_undecided(found: SampledRow, node: Node, share: float) -> SampledRow:
    """The samples that were cut off may have any value, and any weight up to theirs."""
    share = min(float(share), 1.0)
    reach, effect = share, "The standard error allows for any outcome of theirs."
    if node.boolean or found.estimate is not None:
        reach = share / 2
        found = replace(found, estimate=(found.estimate or 0.0) + reach)
    elif found.mean is not None or share == 1:
        reach, effect = math.inf, "The mean may be anywhere, and leaves them out, as quantiles do."
        if isinstance(found.mean, float) and found.defined:
            ends = enclose(node)
            reach = max(found.mean - float(ends.lo), float(ends.hi) - found.mean)
            reach *= share / (found.defined + share)
        if reach < math.inf:
            effect = "The mean and quantiles leave them out, which the standard error allows for."
    if found.defined is not None:
        found = replace(found, defined=min(round(found.defined / (1 - share or 1), 12), 1.0))
    warning = (
        f"{percent(share)} of {found.query} is undecided: some samples were cut off in a loop, "
        f"and are in no draws. {effect} A run with more samples follows them further."
    )
    stderr = (found.stderr or 0.0) + reach
    return replace(found, undecided=share, stderr=stderr, warnings=(*found.warnings, warning))


def _with_table(found: SampledRow, node: Node, table: dict[Key, Any], errors: Errors) -> SampledRow:
    weight, squares = errors.total.sums
    truth_value = any(key[0] for key in table) and all(b or v is NULL for b, v in table)
    keys: list[Key] = [(True, True)] if truth_value else list(table)
    p, p2 = np.array([table.get(key, (0, 0)) for key in keys]).T / errors.total.sums[:, None]
    weighted = np.sqrt(np.maximum(p2 * (1 - 2 * p) + p * p, 0) * squares) / weight
    stderr, ess = 0.0, errors.ess
    if not errors.numeric:
        stderr, ess = errors.of(lambda t: _shares(t, keys), np.sqrt(abs(p - p * p)), weighted)
    likeliest = max(table, key=lambda key: table[key][0])
    others, others2 = sum((table[key] for key in table if key != likeliest), np.zeros(2))
    if type(node) is not Const and (others**2 <= LEAST_HITS * others2 or ess < LEAST_ESS):
        stderr = max(stderr, 1 / ess)  # An outcome about this likely could well have been missed.
    found = replace(found, stderr=stderr, ess=ess)
    if truth_value:
        found = replace(found, estimate=min(float(p[0]), 1.0))
    if node.boolean:
        return found
    ordered = sorted(table, key=_table_order)
    values, shares = distinct_keys([key[1] for key in ordered]), (table[k][0] for k in ordered)
    pairs = zip(values, shares, strict=True)
    return replace(found, distribution={value: float(share / weight) for value, share in pairs})


def _with_moments(found: SampledRow, node: Node, errors: Errors, tabled: bool) -> SampledRow:
    moments, warnings = errors.total.moments, list(found.warnings)
    shape = max(moments, key=lambda shape: moments[shape][0].weight)
    first, second = moments[shape]
    if not first.weight:
        return found
    if len(moments) > 1:
        warnings.append(f"{found.query} varies in size; mean and sd are for its likeliest size.")
    sd = np.sqrt(first.scatter / first.weight)
    scatter = second.scatter + second.weight * (second.mean - first.mean) ** 2
    stderr, ess = errors.of(
        lambda t: t.moments[shape][0].mean if shape in t.moments else None,
        sd,
        np.sqrt(scatter) / first.weight,
    )
    ess = min(ess, first.weight**2 / second.weight if second.weight else 1.0)
    if tabled and np.ndim(sd) == 0 and abs(first.mean) >= LARGE:
        sd = _whole_sd(found.distribution or {})
        stderr = max(sd / ess**0.5, math.ulp(first.mean))
    if tabled and not np.any(sd):
        stderr = found.stderr or 0.0  # Another value could have been missed.
    if type(node) is not Const and ess < LEAST_ESS:
        stderr = max(stderr, np.max(sd) / ess**0.5) if ess >= LEAST_FOR_SPREAD else math.inf
    elif (not tabled or len(found.distribution or ()) > FEW_VALUES) and np.any(
        second.peak > MOST_SHARE * scatter
    ):
        warnings.append(
            f"A few extreme samples decide the mean of {found.query}, so it may be far off "
            "or not exist. Ask for a probability, or use `hplp expect`."
        )
    return replace(
        found,
        stderr=float(stderr),
        ess=float(ess),
        mean=np.asarray(first.mean).tolist(),
        sd=sd.tolist(),
        defined=min(round(float(first.weight / errors.total.sums[0]), 14), 1.0),
        warnings=tuple(warnings),
    )


def _whole_sd(distribution: dict[Any, float]) -> Any:
    """From exact differences, which doubles would lose."""
    table = {x: p for x, p in distribution.items() if type(x) in (int, float)}
    first, shares = next(iter(table)), list(table.values())
    gaps = np.array([float(x - first) for x in table])
    return np.sqrt(np.average((gaps - np.average(gaps, weights=shares)) ** 2, weights=shares))


def _quantiles(found: SampledRow, sketch: Sketch | None) -> dict[str, float] | None:
    levels = np.array(LEVELS) / 100
    if table := {x: p for x, p in (found.distribution or {}).items() if type(x) in (int, float)}:
        ends = np.cumsum(list(table.values()))
        points = [list(table)[place] for place in ends.searchsorted(levels * ends[-1])]
    elif sketch and sketch.points:
        points = sketch.quantiles(levels).tolist()
    else:
        return None
    return {f"{level}%": point for level, point in zip(LEVELS, points, strict=True)}


def _doubts(found: SampledRow, errors: Errors) -> Iterator[str]:
    if found.ess < LEAST_ESS:
        yield (
            f"The effective sample size of {found.query} is only {found.ess:.0f}, too small to "
            "trust. Draw more samples, try another method, or use `hplp query`."
        )
    elif errors.effective_groups < LEAST_GROUPS:
        yield (
            "Nearly all the weight comes from a few independent runs, so the standard error is "
            "rough. Draw more samples."
        )
    if found.rhat is not None and found.rhat > MOST_RHAT:
        yield (
            f"The chains disagree about {found.query} (R-hat {found.rhat:.2f}), so the estimate "
            "may be far off. Draw more samples or try another method."
        )


def _shares(tally: SampleTally, keys: Sequence[Any]) -> np.ndarray:
    return np.array([(tally.table or {}).get(key, (0,))[0] for key in keys]) / tally.sums[0]


def _table_order(key: tuple[bool, Any]) -> tuple[int, Any]:
    value = key[1]
    return (0, value) if type(value) in (int, float) else (1 + (value is NULL), value_text(value))
