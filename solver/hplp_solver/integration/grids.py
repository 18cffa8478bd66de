"""A function of whole numbers or of two numbers, enclosed on a grid, and its value on any cells."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.integration.lookup import lattice, lattice_step
from hplp_solver.numerics import taylor
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array, Taylor

PROBES = 3  # Along each axis, a range of cells is covered by this many blocks of one size.


class Axis(NamedTuple):
    """Cell k of `size` starts at (first + k) * step. An infinite cell lies at each end."""

    first: int
    step: float
    size: int
    whole: bool  # If so, a cell holds only its whole numbers, without that at its upper edge.

    @staticmethod
    def covering(lo: float, hi: float, cells: int, whole: bool) -> Axis:
        size = max(abs(lo), abs(hi))
        step = lattice_step(hi - lo, size, cells)
        step = 2.0 ** max(math.ceil(math.log2(step)), 0) if whole else step
        first, count = lattice(lo, hi, step)
        return Axis(first, step, count, whole)

    def cells(self) -> tuple[Array, Array]:
        edges = (self.first + np.arange(self.size + 1.0)) * self.step
        last = edges - self.whole
        return np.append(-np.inf, edges), np.append(last, np.inf)

    def span(self, x: Taylor) -> tuple[Array, Array]:
        """The first and last cell that x can be in, counting the infinite ones."""
        if self.whole:
            lo, hi = np.ceil(x.lo), np.floor(x.hi)
            lo, hi = np.minimum(lo, hi), np.maximum(lo, hi)
        else:
            lo, hi = x.lo - roundoff(np.abs(x.lo)), x.hi + roundoff(np.abs(x.hi))
        return self.locate(np.fmax(lo, -np.inf)), self.locate(np.fmin(hi, np.inf))

    def locate(self, t: Array) -> Array:
        return np.clip(np.floor(t / self.step) - self.first + 1, 0, self.size + 1).astype(np.intp)


def _at_corner(nodes: Array, real: Sequence[int], corner: Sequence[int]) -> Array:
    """A view of the nodes that are this corner of each cell."""
    index = [slice(None)] * nodes.ndim
    for axis, upper in zip(real, corner, strict=True):
        index[axis] = slice(1, None) if upper else slice(-1)
    return nodes[tuple(index)]


def _with_coarser_levels(columns: Array, axis: int) -> tuple[Array, Array]:
    """Appends the maxima over blocks of 2, 4, ... cells. Also gives where each level starts."""
    levels = [np.moveaxis(columns, axis, 0)]
    while len(level := levels[-1]) > 1:
        level = np.concatenate([level, level[-1:]]) if len(level) % 2 else level
        levels.append(np.maximum(level[::2], level[1::2]))
    return np.moveaxis(np.concatenate(levels), 0, axis), np.cumsum([0, *map(len, levels)])


class Grid:
    """Along its real axes, within a radius of the multilinear interpolant of `nodes`."""

    def __init__(self, axes: Sequence[Axis], models: Taylor, exponent: int) -> None:
        """`models` has an entry for each cell, and a slope for each real axis."""
        self.axes, self.exponent = axes, exponent
        self.real = [i for i, axis in enumerate(axes) if not axis.whole]
        self.corners = list(itertools.product((0, 1), repeat=len(self.real)))
        # Every column is an upper bound, so a block's entry is the maximum over its cells.
        columns = [-models.lo, models.hi, *(self._interpolate(models) if self.real else ())]
        self.pyramid, self.starts = np.stack(columns, axis=-1), []
        for i in range(len(axes)):
            self.pyramid, starts = _with_coarser_levels(self.pyramid, i)
            self.starts.append(starts)

    def _interpolate(self, models: Taylor) -> list[Array]:
        """Sets the nodes. Gives each cell's radius, and its steepest fall and climb by axis."""
        real, padding = self.real, [(i in self.real,) * 2 for i in range(len(self.axes))]
        finite = tuple(slice(1, -1) if inner else slice(None) for inner, _ in padding)
        y = models.map(lambda field: np.broadcast_to(field, models.lo.shape)[finite])
        planes = [
            y.centre + sum((2 * up - 1) * y.slopes[i] for i, up in zip(real, corner, strict=True))
            for corner in self.corners
        ]
        # Neighbouring planes do not quite meet; join them at their mean and widen each to match.
        shape = [size + (i in real) for i, size in enumerate(y.centre.shape)]
        self.nodes, shares = np.zeros(shape), np.zeros(shape)
        for corner, plane in zip(self.corners, planes, strict=True):
            _at_corner(self.nodes, real, corner)[...] += plane
            _at_corner(shares, real, corner)[...] += 1
        self.nodes /= shares
        ends = np.array([_at_corner(self.nodes, real, corner) for corner in self.corners])
        mismatch = np.abs(ends - planes).max(axis=0)
        size = np.abs(ends).max(axis=0) + np.abs(y.centre) + y.reach
        columns = [np.fmin(inflated(y.radius + mismatch) + 2 * roundoff(size), np.inf)]
        for place, i in enumerate(real):
            upper = np.array(self.corners, bool)[:, place]
            slopes = (ends[upper] - ends[~upper]) / self.axes[i].step
            slack = roundoff(np.abs(slopes).max(axis=0)) + underflow()
            columns += [slack - slopes.min(axis=0), slack + slopes.max(axis=0)]
        return [
            np.pad(column, np.array(padding, int), constant_values=np.inf) for column in columns
        ]

    def _worst(self, spans: Sequence[tuple[Array, Array]]) -> Array:
        probes = []
        for (left, right), starts in zip(spans, self.starts, strict=True):
            level = np.frexp(np.maximum(right - left - 1, 0) // (PROBES - 1))[1]
            block, last = left >> level, right >> level
            needed = int(np.max(last - block)) + 1
            probes.append([starts[level] + np.minimum(block + k, last) for k in range(needed)])
        blocks = (self.pyramid[index] for index in itertools.product(*probes))
        return np.moveaxis(reduce(np.maximum, blocks), -1, 0)

    def _value(self, cells: list[Array], point: dict[int, Array]) -> Array:
        """Of the interpolant. `cells` gives the places along the whole axes."""
        fractions = {}
        for i, t in point.items():
            axis = self.axes[i]
            cells[i] = np.clip(axis.locate(t) - 1, 0, axis.size - 1)
            fractions[i] = t / axis.step - (axis.first + cells[i])
        total = 0.0
        for corner in self.corners:
            index, share = list(cells), 1.0
            for i, upper in zip(self.real, corner, strict=True):
                index[i] = cells[i] + upper
                share = share * (fractions[i] if upper else 1 - fractions[i])
            total = total + share * self.nodes[tuple(index)]
        return total

    def at(self, *args: Taylor) -> Taylor:
        spans = [axis.span(x) for axis, x in zip(self.axes, args, strict=False)]
        least, most, *rest = self._worst(spans)
        exponent = np.int64(self.exponent) if self.exponent else None
        if not self.real:
            return Taylor.flat(-least, most, exponent)
        radius, *steepest = rest
        for axis, (left, right) in zip(self.axes, spans, strict=True):
            radius = np.where(left < right, np.inf, radius) if axis.whole else radius
        # The mean value theorem, from the middle of the arguments' ranges.
        middle = {i: np.nan_to_num(0.5 * args[i].lo + 0.5 * args[i].hi) for i in self.real}
        centre = self._value([left for left, _ in spans], middle)
        size, gradient = np.abs(centre), []
        for i, fall, climb in zip(self.real, steepest[::2], steepest[1::2], strict=True):
            x, slope = args[i], 0.5 * (climb - fall)
            centre = centre + slope * (x.centre - middle[i])
            radius = radius + 0.25 * (climb + fall) * (x.hi - x.lo) + np.abs(slope) * x.radius
            extent = np.abs(x.lo) + np.abs(x.hi) + np.abs(x.centre) + x.reach
            size = size + (np.abs(fall) + np.abs(climb)) * extent
            gradient.append((slope, x))
        radius = inflated(radius) + roundoff(size)
        result = Taylor(centre, taylor.combine_slopes(gradient), radius, -least, most, exponent)
        return result.narrowed().settled()
