"""Histograms of weighted samples."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from hplp.output import plots
from hplp.output.values import value_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hplp_solver.sampling import Draws

TAIL = 0.001  # Left out at each end, since one far sample would squeeze the rest into one bin.
LEAST_BINS, MOST_BINS = 10, 80


def histograms(draws: Draws) -> Figure:
    """A panel for each query, and for each entry of a vector."""
    panels: list[tuple[str, np.ndarray]] = []
    for label, column in zip(draws.labels, draws.columns, strict=True):
        entries = column.reshape(len(column), -1).T
        panels += [
            (f"{label}[{i}]" if column.ndim > 1 else label, x) for i, x in enumerate(entries)
        ]
    shown, weights = panels[: plots.MOST_QUERIES], draws.weights
    figure = plots.blank(1.6 + 2 * len(shown))
    for axes, (label, column) in zip(
        figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
    ):
        numeric = column.dtype.kind in "if" and len(np.unique(column)) > plots.MOST_BARS
        (_density if numeric else _bars)(plots.tidy(axes), column, weights)
        axes.set_xlabel(plots.label_text(label))
    some = f" (the first {len(shown)} of {len(panels)})" * (len(panels) > len(shown))
    figure.suptitle(f"Sampled estimates, not bounds{some}")
    return plots.with_fonts(figure)


def _density(axes: Axes, column: np.ndarray, weights: np.ndarray) -> None:
    x, w = column[np.isfinite(column)], weights[np.isfinite(column)]
    if not w.any():
        return
    low, high = np.quantile(x, [TAIL, 1 - TAIL], weights=w, method="inverted_cdf")
    count = int(np.clip(2 * (w.sum() ** 2 / (w @ w)) ** (1 / 3), LEAST_BINS, MOST_BINS))
    edges = np.histogram_bin_edges(x, count, (low, high))
    if (x == np.rint(x)).all():  # Each bin must hold equally many whole numbers.
        step = np.ceil(edges[1] - edges[0])
        edges = np.arange(low - 0.5, high + step, step)
    masses = np.histogram(x, edges, weights=w)[0]
    axes.stairs(masses / np.diff(edges), edges, fill=True, color=plots.DARK)
    axes.set_ylabel("density")


def _bars(axes: Axes, column: np.ndarray, weights: np.ndarray) -> None:
    masses: defaultdict[str, float] = defaultdict(float)
    order = column.argsort() if column.dtype != object else np.arange(len(column))
    for value, weight in zip(column[order].tolist(), weights[order].tolist(), strict=True):
        text = f"{value:g}" if type(value) is float else value_text(value)
        masses[text if value == value else "null"] += weight
    likeliest = set(sorted(masses, key=masses.__getitem__)[-plots.MOST_BARS :])
    names = [
        name for name in (sorted if column.dtype == object else list)(masses) if name in likeliest
    ]
    axes.bar(range(len(names)), [masses[name] for name in names], color=plots.DARK)
    axes.set_xticks(range(len(names)), [plots.label_text(name, 20) for name in names])
    if len(names) * max(map(len, names)) > 60:
        axes.tick_params(axis="x", labelrotation=90)
    axes.grid(axis="x", visible=False)
    axes.set_ylabel("probability")
