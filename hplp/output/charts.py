"""The figures of a risk study: importance as bars, and a sweep as curves with their bands."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from hplp.output.plots import DARK, LIGHT, MOST_BARS, Bounded, blank, label_text, tidy, with_fonts
from hplp.output.values import value_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CURVES = 10
MOST_MARKERS = 40
LOG_SPAN = 300  # Positive numbers that span a larger ratio get a logarithmic axis.
INCHES_A_BAR = 0.26
MEASURE_NAMES = {
    "birnbaum": "Birnbaum importance",
    "criticality": "criticality",
    "diagnostic": "probability given the goal",
    "raw": "risk achievement worth",
    "rrw": "risk reduction worth",
}


def importance(goal: str, measure: str, rows: Sequence[Bounded]) -> Figure:
    """Bars start from what an irrelevant event would have: 1 for a ratio, and else 0."""
    shown = rows[:MOST_BARS]
    figure = blank(1.3 + INCHES_A_BAR * max(len(shown), 3))
    axes = tidy(figure.subplots())
    base = float(measure in ("raw", "rrw"))
    ends = np.array([(row.lower, row.upper) for row in shown]).reshape(-1, 2)
    finite = np.append(ends[np.isfinite(ends)], base)
    margin = (np.ptp(finite) or 1) / 5
    lower, upper = ends.clip(finite.min() - margin, finite.max() + margin).T
    sure = np.clip(base, lower, upper)
    places = np.arange(len(shown))
    axes.barh(places, sure - base, left=base, color=DARK, label="at least")
    doubt = axes.barh(places, upper - lower, left=lower, color=LIGHT, label="at most")
    figures = [
        "infinite" if low == math.inf else "unknown" if math.isinf(high - low) else f"{middle:.3g}"
        for (low, high), middle in zip(ends.tolist(), (lower + upper) / 2, strict=True)
    ]
    for place, end, text in zip(places, np.maximum(upper, base), figures, strict=True):
        axes.annotate(text, (end, place), (3, 0), textcoords="offset points", va="center", size=8)
    axes.use_sticky_edges = False
    axes.set_xlim(min(base, *lower, base), max(base, *upper, base) + margin)
    axes.set_yticks(places, [label_text(row.query, 40) for row in shown])
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.grid(axis="y", visible=False)
    some = f" (the first {MOST_BARS} events)" * (len(rows) > MOST_BARS)
    axes.set(xlabel=MEASURE_NAMES[measure] + some, title=label_text(f"Importance to {goal}", 50))
    if any(bar.get_width() > margin / 40 for bar in doubt):
        axes.legend(frameon=False, loc="lower right")
    return with_fonts(figure)


def sweep(points: Sequence[tuple[Mapping[str, Hashable], Sequence[Bounded]]]) -> Figure:
    """The setting with the most values runs along the axis; the others make separate curves."""
    names = list(points[0][0])
    along = max(names, key=lambda name: len({str(settings[name]) for settings, _ in points}))
    curves: dict[str, list[tuple[Hashable, float, float]]] = {}
    for settings, rows in points:
        others = [f"{name} = {value_text(settings[name])}" for name in names if name != along]
        for row in rows:
            curve = curves.setdefault(", ".join([row.query, *others]), [])
            curve.append((settings[along], *row.narrowest))
    figure = blank()
    axes = tidy(figure.subplots())
    values = [settings[along] for settings, _ in points]
    numeric = all(isinstance(v, Real) and not isinstance(v, bool) for v in values)
    ticks = list(dict.fromkeys(map(value_text, values)))
    drawn, heights = [], []
    for place, curve in enumerate(list(curves.values())[:MOST_CURVES]):
        table = sorted(
            (float(v) if numeric else ticks.index(value_text(v)), *ends)  # type: ignore[arg-type]
            for v, *ends in curve
        )
        x, lower, upper = np.where(np.isfinite(table), table, math.nan).T
        colour = DARK if len(curves) == 1 else f"C{place}"
        style = ("o" if len(x) <= MOST_MARKERS else "") + "-" * numeric
        drawn += axes.plot(x, (lower + upper) / 2, style or ".", color=colour, markersize=3.5)
        if numeric:
            axes.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0)
        else:
            axes.vlines(x, lower, upper, color=colour, alpha=0.25, linewidth=8)
        heights += upper.tolist()
    if _spans_decades(heights):
        axes.set_yscale("log")
    if not numeric:
        axes.set_xticks(range(len(ticks)), [label_text(tick, 20) for tick in ticks])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif _spans_decades(values) and np.median(np.array(values, float)) < max(values) / 10:  # type: ignore[type-var, operator]
        axes.set_xscale("log")
    some = f" (the first {MOST_CURVES} of {len(curves)} curves)" * (len(curves) > MOST_CURVES)
    sampled = any(row.likely for _, rows in points for row in rows)
    shaded = "likely interval" if sampled else "bounds"
    axes.set(xlabel=label_text(along) + some, ylabel=f"answer, with its {shaded} shaded")
    if len(curves) == 1:
        axes.set_title(label_text(next(iter(curves))))
    elif drawn:
        axes.legend(drawn, [label_text(name, 50) for name in curves][:MOST_CURVES], frameon=False)
    return with_fonts(figure)


def _spans_decades(numbers: Sequence[object]) -> bool:
    known = [x for x in np.array(numbers, float).tolist() if not math.isnan(x)]
    return bool(known) and 0 < LOG_SPAN * min(known) < max(known)
