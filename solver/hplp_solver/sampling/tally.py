"""Weighted summaries of samples, which merge, so that no sample need be kept."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column, SymbolCodes, spread, take

MOST_VALUES = 10_000  # A number with more outcomes than this gets no table.
SKETCH_SIZE = 2048  # Quantiles from a sketch are off by about one in this many in rank.

Key = tuple[bool, Hashable]  # Whether it is a truth value, since Python has True == 1.


class Moments(NamedTuple):
    weight: float = 0.0
    mean: Any = 0.0
    scatter: Any = 0.0  # The weighted sum of squared deviations from the mean,
    peak: Any = 0.0  # and about the largest of its terms.

    @staticmethod
    def of(x: np.ndarray, weights: np.ndarray, total: float) -> Moments:
        if len(x) == 1 or not total:
            return Moments(total, x[0], np.zeros_like(x[0]))
        gaps = (x - x[0]).reshape(len(x), -1)  # A constant keeps its exact value.
        weights = spread(weights, len(x))
        shift = np.einsum("i,ij->j", weights, gaps) / total
        gaps -= shift
        gaps *= gaps
        gaps *= weights[:, None]
        shift, scatter, peak = (
            figure.reshape(x.shape[1:]) for figure in (shift, gaps.sum(axis=0), gaps.max(axis=0))
        )
        return Moments(total, x[0] + shift, scatter, peak)

    def plus(self, other: Moments, own: float, others: float) -> Moments:
        """Both together, after scaling the weights of each."""
        a, b = self.weight * own, other.weight * others
        if not (a and b):
            one, factor = (self, own) if a else (other, others)
            return Moments(a + b, one.mean, one.scatter * factor, one.peak * factor)
        gap = other.mean - self.mean
        scatter = self.scatter * own + other.scatter * others + gap * gap * (a * b / (a + b))
        peak = np.maximum(self.peak * own, other.peak * others)
        return Moments(a + b, self.mean + gap * (b / (a + b)), scatter, peak)


class Weights:
    """The particles that count: point masses outweigh densities, so those with the fewest."""

    def __init__(self, size: int, log_weights: Column, densities: Column) -> None:
        self.densities = int(densities.min())
        self.places = None
        if len(densities) > 1 and densities.max() > self.densities:
            self.places = (densities == self.densities).nonzero()[0]
            size, log_weights = len(self.places), take(log_weights, self.places)
        self.size, self.scale = size, float(log_weights.max())
        self.values = log_weights - self.scale
        np.exp(self.values, out=self.values)
        self.squares = self.values * self.values
        self.sums = self.sums_in(np.ones(1, bool))

    def sums_in(self, mask: np.ndarray) -> np.ndarray:
        """The sum of the weights, and of their squares, where a mask holds."""
        both = self.values, self.squares
        if len(self.values) == 1:
            return np.concatenate(both) * (np.count_nonzero(mask) * (self.size // len(mask)))
        if len(mask) == 1:
            return np.array([w.sum() for w in both]) * mask
        places = mask.nonzero()[0]
        return np.array([w.take(places).sum() for w in both])


@dataclass
class SampleTally:
    """All weights are in units of exp(scale), and each figure is kept for squared weights too."""

    densities: float = math.inf
    scale: float = 0.0
    sums: np.ndarray = field(default_factory=lambda: np.zeros(2))
    table: dict[Key, np.ndarray] | None = field(default_factory=dict)
    moments: dict[tuple[int, ...], tuple[Moments, Moments]] = field(default_factory=dict)
    undecided: float = 0.0  # The part of sums[0] that was cut off, and has no value.

    @staticmethod
    def unfinished(weights: Weights) -> SampleTally:
        return SampleTally(
            weights.densities, weights.scale, weights.sums, undecided=weights.sums[0]
        )

    @staticmethod
    def of(column: Column, weights: Weights, symbols: SymbolCodes, continuous: bool) -> SampleTally:
        if weights.places is not None:
            column = take(column, weights.places)
        tally = SampleTally(weights.densities, weights.scale, weights.sums)
        if column.dtype == bool:
            hits = weights.sums if column.all() else weights.sums_in(column)
            tally.table = {(True, False): np.maximum(weights.sums - hits, 0), (True, True): hits}
        elif continuous or column.ndim == 3 or _too_many(groups := columns.group(column)):
            tally.table = None
            tally._measure(spread(column, weights.size) if len(column) > 1 else column, weights)
        else:
            if len(column) == 1:
                sums = weights.sums[None]
            elif len(weights.values) == 1:
                sums = np.outer(
                    np.bincount(groups.codes)[groups.slots], weights.sums / weights.size
                )
            else:
                both = weights.values, weights.squares
                sums = np.stack([np.bincount(groups.codes, w)[groups.slots] for w in both], axis=1)
            keys = [_key(value) for value in symbols.decode(groups.values)]
            tally.table = {}
            for key, pair in zip(keys, sums, strict=True):
                tally.table[key] = tally.table.get(key, 0) + pair
            if len(places := _numeric(groups.values).nonzero()[0]):
                x, (w, w2) = groups.values.real[places].astype(float), sums[places].T
                tally.moments[()] = Moments.of(x, w, w.sum()), Moments.of(x, w2, w2.sum())
        return tally

    def _measure(self, column: Column, weights: Weights) -> None:
        if column.ndim == 1 and column.dtype.kind in "uc":
            column = np.where(_numeric(column), column.real, np.nan)
        if columns.is_regular(column):
            self._add_moments(column * 1.0, weights.values, weights.squares, weights.sums)
            return
        for places, block in columns.by_shape(spread(column, weights.size)):
            w, w2 = (
                spread(take(w, places), len(places)) for w in (weights.values, weights.squares)
            )
            self._add_moments(block, w, w2, np.array([w.sum(), w2.sum()]))

    def _add_moments(self, x: Column, w: Column, w2: Column, sums: np.ndarray) -> None:
        first = Moments.of(x, w, sums[0])
        self.moments[x.shape[1:]] = first, first if len(w) == 1 else Moments.of(x, w2, sums[1])

    def plus(self, other: SampleTally) -> SampleTally:
        if self.densities != other.densities or not other.sums[0]:
            return other if other.densities < self.densities else self
        scale = max(self.scale, other.scale)
        own, others = (np.exp(np.array([1, 2]) * (t.scale - scale)) for t in (self, other))
        table = None
        if self.table is not None and other.table is not None:
            table = {key: sums * own for key, sums in self.table.items()}
            for key, sums in other.table.items():
                table[key] = table.get(key, 0) + sums * others
            if self.moments and len(table) > MOST_VALUES:
                table = None
        moments = {}
        for shape in {**self.moments, **other.moments}:
            (a, a2), (b, b2) = (t.moments.get(shape, (Moments(),) * 2) for t in (self, other))
            moments[shape] = a.plus(b, own[0], others[0]), a2.plus(b2, own[1], others[1])
        sums = self.sums * own + other.sums * others
        undecided = self.undecided * own[0] + other.undecided * others[0]
        return SampleTally(self.densities, scale, sums, table, moments, undecided)


class Sketch(NamedTuple):
    """Evenly spaced quantiles of each chunk, which stand in for its weighted numbers."""

    densities: float = math.inf
    points: tuple[np.ndarray, ...] = ()
    log_weights: tuple[float, ...] = ()  # Of each point in the array.

    @staticmethod
    def of(column: Column, weights: Weights) -> Sketch:
        if weights.places is not None:
            column = take(column, weights.places)
        x, w = spread(column.real, weights.size), weights.values
        if not columns.is_regular(column) or column.dtype.kind not in "if":
            places = spread(_numeric(column), weights.size).nonzero()[0]
            x, w = x[places], take(w, places)
        if not (total := w.sum() * (len(x) if len(w) == 1 else 1)):
            return Sketch()
        # Systematic resampling first, since a plain sort is several times faster than a weighted.
        points = np.sort(x if len(w) == 1 else x[systematic(w, len(x), 0.5)])
        if len(points) > SKETCH_SIZE:
            points = points[((np.arange(SKETCH_SIZE) + 0.5) * len(x) / SKETCH_SIZE).astype(int)]
        return Sketch(weights.densities, (points,), (weights.scale + np.log(total / len(points)),))

    def plus(self, other: Sketch) -> Sketch:
        if self.densities != other.densities:
            return other if other.densities < self.densities else self
        both = Sketch(self.densities, self.points + other.points, self[2] + other[2])
        if sum(map(len, both.points)) <= 64 * SKETCH_SIZE:
            return both
        size = 8 * SKETCH_SIZE
        points = both.quantiles((np.arange(size) + 0.5) / size)
        total = np.logaddexp.reduce(np.log(list(map(len, both.points))) + both.log_weights)
        return Sketch(self.densities, (points,), (total - np.log(size),))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        logs = np.repeat(self.log_weights, list(map(len, self.points)))
        points, weights = np.concatenate(self.points), np.exp(logs - logs.max())
        return np.quantile(points, levels, weights=weights, method="inverted_cdf")


def systematic(weights: np.ndarray, size: int, offset: float) -> np.ndarray:
    """The places of `size` evenly spaced picks by weight, in rising order."""
    ends = weights.cumsum()
    ends = np.minimum((ends * (size / ends[-1]) + offset).astype(np.intp), size)
    return np.bincount(ends[:-1], minlength=size + 1)[:size].cumsum()


def _too_many(groups: columns.DistinctValues) -> bool:
    return int(np.count_nonzero(_numeric(groups.values))) > MOST_VALUES


def _numeric(column: Column) -> np.ndarray:
    if column.dtype.kind == "c":
        return column.imag == 0
    return ~columns.is_null(column) & (column.dtype.kind in "if")


def _key(value: Hashable) -> Key:
    """Rounds a float, so that two ways to compute one value share a line of the table."""
    return type(value) is bool, float(f"{value:.14g}") if type(value) is float else value
