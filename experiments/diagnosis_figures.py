"""What a diagnosis experiment records, and the figures drawn from it."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from diagnosis_cases import REFERENCE_ERROR, Case
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image


class Look(NamedTuple):
    label: str
    colour: str  # From Okabe and Ito's palette, which colour-blind readers can tell apart.
    marker: str = ""


BOUNDERS = {"auto": Look("hplp", "#0072B2"), "tree": Look("plain IHPMC mode", "#D55E00")}
SAMPLERS = {
    "rejection": Look("rejection", "#009E73", "s"),
    "lw": Look("likelihood weighting", "#E69F00", "^"),
    "smc": Look("SMC", "#CC79A7", "D"),
}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.2,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
GUARANTEED = {"linewidth": 1.8}
OBSERVED = {"linestyle": ":", "linewidth": 1.2}


class Run(NamedTuple):
    """A bound, or a sampler's answer. What does not apply, or was not found, is NaN."""

    seconds: float
    estimate: float
    lower: float = math.nan
    upper: float = math.nan
    samples: float = math.nan
    seed: float = math.nan

    @property
    def halfwidth(self) -> float:
        return (self.upper - self.lower) / 2


class Experiment(NamedTuple):
    name: str
    case: Case
    reference: float
    horizon: float  # Seconds that each bounding method had.
    runs: dict[str, list[Run]]

    @property
    def stem(self) -> str:
        return "_".join([*self.name.replace(",", "").split(), str(self.case.parts)])

    @property
    def quantity(self) -> str:
        return f"P({' | '.join([self.case.goal, *self.case.given])})"

    def error(self, run: Run) -> float:
        return abs(run.estimate - self.reference)

    def held(self, method: str) -> list[Run]:
        """A bounding method's steps, the last of which still holds at the horizon."""
        return [*self.runs[method], self.runs[method][-1]._replace(seconds=self.horizon)]


def _frame(axes: Axes, experiment: Experiment) -> None:
    case = experiment.case
    times = [run.seconds for runs in experiment.runs.values() for run in runs if run.seconds]
    axes.set(
        xscale="log", xlim=(min(times, default=0.01) / 1.6, experiment.horizon), xlabel="seconds"
    )
    settings = rf"{case.parts} parts, $p$ = {case.p}, $\mu$ = {case.limit_mean}"
    axes.set_title(f"{experiment.name.capitalize()}\n{settings}")


def errors(axes: Axes, experiment: Experiment) -> None:
    """Samplers show the root mean square over seeds, at the sizes where every seed answered."""
    _frame(axes, experiment)
    for method, look in BOUNDERS.items():
        runs = experiment.held(method)
        for measure, style in (Run.halfwidth.fget, GUARANTEED), (experiment.error, OBSERVED):
            sizes = [max(measure(run), REFERENCE_ERROR) for run in runs]
            axes.step([r.seconds for r in runs], sizes, where="post", color=look.colour, **style)
    for method, look in SAMPLERS.items():
        points = []
        for _, batch in itertools.groupby(experiment.runs[method], lambda run: run.samples):
            times, misses = np.array([(run.seconds, experiment.error(run)) for run in batch]).T
            if not np.isnan(misses).any():
                summary = [np.sqrt(np.mean(misses**2)), misses.min(), misses.max()]
                points.append([np.median(times), *np.maximum(summary, REFERENCE_ERROR)])
        if points:
            times, typical, least, most = np.array(points).T
            axes.plot(times, typical, color=look.colour, marker=look.marker, **OBSERVED)
            axes.vlines(times, least, most, color=look.colour, alpha=0.45, linewidth=0.8)
    axes.set(yscale="log", ylim=(REFERENCE_ERROR / 4, 2), ylabel="absolute error")
    axes.set_yticks(10.0 ** np.arange(-14, 1, 2))
    axes.set_yticklabels([r"$\leq 10^{-14}$", *(f"$10^{{{k}}}$" for k in range(-12, 0, 2)), "1"])
    if 1 - experiment.reference < REFERENCE_ERROR:
        note = "the answer is\nwithin $10^{-14}$ of 1"
        axes.text(0.97, 0.6, note, transform=axes.transAxes, ha="right", size=7, color="0.35")


def approximations(axes: Axes, experiment: Experiment) -> None:
    _frame(axes, experiment)
    for method, look in reversed(BOUNDERS.items()):  # The tighter bounds go on top.
        times, _, lower, upper, *_ = zip(*experiment.held(method), strict=True)
        axes.fill_between(times, lower, upper, step="post", color=look.colour, alpha=0.1, lw=0)
        for end in lower, upper:
            axes.step(times, end, where="post", color=look.colour, **GUARANTEED)
    for method, look in SAMPLERS.items():
        runs = experiment.runs[method]
        axes.plot(
            [run.seconds for run in runs], [run.estimate for run in runs], look.marker,
            color=look.colour, alpha=0.8, markeredgewidth=0,
        )  # fmt: skip
    axes.axhline(experiment.reference, color="black", linestyle="--", linewidth=0.7)
    span = experiment.reference * np.array([-0.08, 2.5])
    axes.set(ylim=span, ylabel=experiment.quantity)


def _key(label: str, colour: str, **style: object) -> Line2D:
    return Line2D([], [], label=label, color=colour, **style)


def _error_key() -> list[Line2D]:
    keys = []
    for label, colour, _ in BOUNDERS.values():
        keys.append(_key(f"{label}: guaranteed half-width", colour, **GUARANTEED))
        keys.append(_key(f"{label}: observed error", colour, **OBSERVED))
    return keys + [
        _key(f"{label}: observed error", colour, marker=marker, **OBSERVED)
        for label, colour, marker in SAMPLERS.values()
    ]


def _approximation_key() -> list[Line2D]:
    return [
        *(_key(f"{label}: bounds", colour, **GUARANTEED) for label, colour, _ in BOUNDERS.values()),
        _key("reference", "black", linestyle="--", linewidth=0.7),
        *(_key(label, colour, marker=m, linestyle="") for label, colour, m in SAMPLERS.values()),
    ]


def _error_figure(experiments: Sequence[Experiment], columns: int, width: float) -> Figure:
    rows = len(experiments) // columns
    figure = Figure(figsize=(width, 0.8 + 2.6 * rows))
    panels = figure.subplots(rows, columns, sharey=True).flat
    for axes, experiment in zip(panels, experiments, strict=True):
        errors(axes, experiment)
        if not axes.get_subplotspec().is_first_col():
            axes.set_ylabel("")
    figure.legend(handles=_error_key(), loc="outside lower center", ncols=columns, fontsize=8)
    return figure


def _approximation_figure(experiments: Sequence[Experiment]) -> Figure:
    figure = Figure(figsize=(6.8, 3.4))
    for axes, experiment in zip(figure.subplots(1, len(experiments)), experiments, strict=True):
        approximations(axes, experiment)
    figure.legend(handles=_approximation_key(), loc="outside lower center", ncols=2, fontsize=8)
    return figure


def write_all(experiments: Sequence[Experiment], folder: Path, machine: str) -> None:
    """A figure for each setting, one of the approximations, and one of all errors together."""
    names = dict.fromkeys(experiment.name for experiment in experiments)
    with matplotlib.rc_context(STYLE):
        combined = _error_figure(experiments, len(names), 10)
        combined.suptitle(machine, size=7, color="0.4", x=0.995, ha="right")
        figures = {
            "diagnosis": combined,
            "approximations": _approximation_figure([e for e in experiments if e.case.observed]),
        }
        for name in names:
            sizes = [experiment for experiment in experiments if experiment.name == name]
            figures[sizes[0].stem.rpartition("_")[0]] = _error_figure(sizes, len(sizes), 6.8)
        for stem, figure in figures.items():
            figure.savefig(folder / f"{stem}.pdf")
            figure.savefig(folder / f"{stem}.png", dpi=150)


def shrink(source: Path, target: Path) -> None:
    """A small palette keeps the copy that is under version control light."""
    with Image.open(source) as image:
        image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(target, optimize=True)
