"""Figures, drawn without pyplot so that they need no screen and touch no global state."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from hplp.languages.source import FilePath
from hplp.output.tables import shortened
from hplp.output.values import value_text

try:
    from matplotlib.figure import Figure

    from hplp.output.fonts import drawable, with_fonts
except ImportError as error:
    raise ImportError(
        'plots need an extra: run pip install ".[plot]" in a clone of hplp'
    ) from error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DARK, LIGHT = "#1f5f99", "#9cc3e6"
LONGEST_LABEL = 70
MOST_QUERIES = 6
LIKELY = "likely, from samples"
MOST_BARS = 60
FLAT_TAIL = 0.002


class Bounded(Protocol):
    """What a figure needs of an answer."""

    @property
    def query(self) -> str: ...
    @property
    def lower(self) -> float: ...
    @property
    def upper(self) -> float: ...
    @property
    def value(self) -> Hashable: ...
    @property
    def likely(self) -> tuple[float, float] | None: ...
    @property
    def narrowest(self) -> tuple[float, float]: ...


def label_text(text: str, longest: int = LONGEST_LABEL) -> str:
    """Matplotlib would read $...$ as mathematics."""
    return drawable(shortened(text, longest)).replace("$", r"\$")


def blank(height: float = 4.0) -> Figure:
    return Figure(figsize=(6.4, height), dpi=150, layout="constrained")


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ec", linewidth=0.7)
    axes.set_axisbelow(True)
    return axes


def _title(expression: str, given: Sequence[str]) -> str:
    return label_text(f"{expression} given {', '.join(given)}" if given else expression)


def save(figure: Figure, path: FilePath) -> None:
    figure.savefig(path)


def band(
    expression: str,
    given: Sequence[str],
    x: np.ndarray,
    certain: tuple[np.ndarray, np.ndarray],
    likely: tuple[np.ndarray, np.ndarray] | None,
) -> Figure:
    """Between two points the CDF is only known to lie in their box, so the band has steps."""
    figure = blank()
    axes = tidy(figure.subplots())
    corners = np.repeat(x, 2)[1:-1]
    bands = [(certain, LIGHT, "guaranteed to contain the CDF"), (likely, DARK, LIKELY)]
    for ends, colour, label in bands:
        if ends:
            lower, upper = ends
            axes.fill_between(
                corners, np.repeat(lower[:-1], 2), np.repeat(upper[1:], 2),
                facecolor=colour, edgecolor=DARK, linewidth=0.7, label=label,
            )  # fmt: skip
    risen = (lower - lower[0] > FLAT_TAIL) | (upper - upper[0] > FLAT_TAIL)
    rising = (lower[-1] - lower > FLAT_TAIL) | (upper[-1] - upper > FLAT_TAIL)
    if risen.any():
        first, last = x[risen.argmax() - 1], x[len(x) - rising[::-1].argmax()]
        margin = (last - first) / 20
        if margin > 0:
            axes.set_xlim(max(first - margin, x[0]), min(last + margin, x[-1]))
    axes.set(xlabel=label_text(expression), ylabel="cumulative probability", ylim=(-0.02, 1.02))
    axes.set_title(_title(expression, given))
    axes.legend(loc="lower right", frameon=False)
    return with_fonts(figure)


def bars(expression: str, given: Sequence[str], values: Sequence[Bounded]) -> Figure:
    answers = values
    if len(answers) > MOST_BARS:
        answers = sorted(answers, key=lambda answer: -answer.upper)[:MOST_BARS]
    figure = blank()
    axes = tidy(figure.subplots())
    places = range(len(answers))
    lower, upper = np.array([(answer.lower, answer.upper) for answer in answers]).T
    axes.bar(places, lower, color=DARK, label="at least")
    axes.bar(places, upper - lower, bottom=lower, color=LIGHT, label="at most")
    if any(answer.likely for answer in answers):
        ends = np.array([answer.narrowest for answer in answers])
        axes.hlines(
            ends.mean(axis=1),
            np.array(places) - 0.4,
            np.array(places) + 0.4,
            color="black",
            linewidth=0.7,
        )
        axes.vlines(places, *ends.T, color="black", linewidth=3, label=LIKELY)
    names = ["other" if a.value is None else label_text(value_text(a.value), 20) for a in answers]
    axes.set_xticks(places, names, fontsize="medium" if len(names) < 30 else "x-small")
    if len(names) * max(map(len, names[:-1] or names)) > 60:
        axes.tick_params(axis="x", labelrotation=90)
    axes.grid(axis="x", visible=False)
    likeliest = f" (the {MOST_BARS} likeliest values)" * (len(answers) < len(values))
    axes.set(xlabel=label_text(expression) + likeliest, ylabel="probability")
    axes.set_ylim(0, 1.12 * upper.max() or 1)
    axes.set_title(_title(expression, given))
    axes.legend(frameon=False, ncols=3, loc="upper right")
    return with_fonts(figure)


def convergence(history: Sequence[tuple[float, Sequence[Bounded]]], quantity: str) -> Figure:
    """Above, the bounds against the seconds at which they were known; below, their half-width."""
    figure = blank(5.4)
    top, bottom = map(tidy, figure.subplots(2, sharex=True, height_ratios=(3, 2)))
    final = history[-1][1]
    history = history[1:] or history  # The first bounds hold of anything, and would set the scale.
    times = [seconds for seconds, _ in history]
    shaded = []
    for place in range(min(len(final), MOST_QUERIES)):
        ends = np.array([(answers[place].lower, answers[place].upper) for _, answers in history])
        lower, upper = np.where(np.isfinite(ends), ends, math.nan).T
        colour = f"C{place}"
        shaded.append(top.fill_between(times, lower, upper, step="post", color=colour, alpha=0.25))
        for end in (lower, upper):
            top.step(times, end, ".-", where="post", color=colour, linewidth=1, markersize=3)
        halfwidth = np.where(upper > lower, (upper - lower) / 2, math.nan)
        bottom.step(times, halfwidth, ".-", where="post", color=colour)
        if np.isfinite(halfwidth).any():
            bottom.set_yscale("log")
        if final[place].likely:
            likely = np.array([answers[place].likely or (math.nan,) * 2 for _, answers in history])
            top.step(times, likely, "--", where="post", color=colour, linewidth=1)
            bottom.step(times, np.diff(likely) / 2, "--", where="post", color=colour, label=LIKELY)
            bottom.legend(handles=bottom.lines[-1:], frameon=False)
    top.legend(shaded, [label_text(answer.query) for answer in final[:MOST_QUERIES]], frameon=False)
    some = f" (the first {MOST_QUERIES} of {len(final)} queries)" * (len(final) > MOST_QUERIES)
    top.set(ylabel=f"bounds on the {quantity}", title=f"Bounds over time{some}")
    bottom.set(xlabel="seconds", ylabel="half-width")
    if times[-1] > 20 * times[0]:
        bottom.set_xscale("log")
    return with_fonts(figure)
