"""A function of one number, enclosed on a lattice, and its value on arbitrary cells."""

from __future__ import annotations

import math
from functools import reduce
from typing import Protocol

import numpy as np

from hplp_solver.numerics import taylor
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array, Taylor

PROBES = 4  # A range of cells is covered by this many blocks of one level of the pyramid.


class Tabulated(Protocol):
    """What a tabulator gives."""

    def at(self, *args: Taylor) -> Taylor:
        """Encloses the function on any cells. Further arguments than it has are ignored."""


def lattice(lo: float, hi: float, step: float) -> tuple[int, int]:
    """The first index and the number of cells that cover [lo, hi] with room to spare."""
    first = math.floor(lo / step - 1e-3)
    return first, math.floor(hi / step + 1e-3) + 1 - first


def lattice_step(width: float, size: float, count: int) -> float:
    """A step with so short a mantissa that its multiples up to `size` are exact."""
    mantissa, exponent = math.frexp(max(width / count, size * 2.0**-44, 1e-200))
    return math.ldexp(math.ceil(mantissa * 32), exponent - 5)


def pyramid(columns: Array, axis: int) -> tuple[Array, Array]:
    """Appends the maxima over blocks of 2, 4, ... cells. Also gives where each level starts."""
    levels = [np.moveaxis(columns, axis, 0)]
    while len(level := levels[-1]) > 1:
        level = np.concatenate([level, level[-1:]]) if len(level) % 2 else level
        levels.append(np.maximum(level[::2], level[1::2]))
    joined = np.concatenate([np.moveaxis(level, 0, axis) for level in levels], axis)
    return joined, np.cumsum([0, *map(len, levels)])


def cover(left: Array, right: Array, starts: Array, most: int) -> list[Array]:
    """Where in a pyramid to find at most so many blocks that cover the cells from left to right."""
    level = np.frexp(np.maximum(right - left - 1, 0) // (most - 1))[1]
    start, block, last = starts[level], left >> level, right >> level
    needed = int(np.max(last - block, initial=0)) + 1
    return [start + np.minimum(block + k, last) for k in range(needed)]


class Polyline:
    """Within `radius[k]` of the line through `values[k]` and `values[k + 1]` on cell k.

    Cell k runs from (first + k) * step; such products are exact. `lo` and `hi` are ranges, with
    one more entry at each end for the infinite cells. All are times 2 ** exponent.
    """

    def __init__(
        self,
        first: int,
        step: float,
        values: Array,
        radius: Array,
        lo: Array,
        hi: Array,
        exponent: int,
    ) -> None:
        self.first, self.step, self.values, self.exponent = first, step, values, exponent
        self.slopes = np.diff(values) / step
        slack = roundoff(np.abs(self.slopes)) + underflow()
        radius = np.fmin(radius + roundoff(np.abs(values[:-1]) + np.abs(values[1:])), np.inf)
        rows = [
            np.pad(row, 1, constant_values=np.inf)
            for row in (slack - self.slopes, slack + self.slopes, radius)
        ]
        # Every column is an upper bound, so a block's entry is the maximum over its cells.
        self.pyramid, self.starts = pyramid(np.stack([*rows, -lo, hi], axis=1), 0)

    def _locate(self, t: Array, nudge: float) -> Array:
        """The cell that holds t, counting the infinite ones, erring towards `nudge`."""
        position = np.clip(t / self.step, self.first - 2, self.first + len(self.values) + 1)
        cell = np.floor(position + nudge * roundoff(np.abs(position))) - self.first + 1
        return np.clip(cell, 0, len(self.values)).astype(np.intp)

    def _line(self, t: Array, cell: Array) -> Interval:
        cell = np.clip(cell - 1, 0, len(self.slopes) - 1)
        start, rise = self.values[cell], self.slopes[cell] * (t - (self.first + cell) * self.step)
        slack = roundoff(np.abs(start) + np.abs(rise))
        return Interval(start + rise - slack, start + rise + slack)

    def at(self, *args: Taylor) -> Taylor:
        x = args[0]
        left, right = self._locate(x.lo, -1), self._locate(x.hi, 1)
        blocks = (self.pyramid.take(own, axis=0) for own in cover(left, right, self.starts, PROBES))
        worst = reduce(np.maximum, blocks)
        fall, climb, radius, least, most = np.moveaxis(worst, -1, 0)
        # A nudged end may lie just past its cell, where the line may already have turned.
        radius = radius + 4 * roundoff(np.abs(x.lo) + np.abs(x.hi)) * (climb + fall)
        ends = self._line(x.lo, left), self._line(x.hi, right)
        line = taylor.chord(x, *ends, Interval(-fall, climb), 0, Interval(-np.inf, np.inf))
        exponent = np.int64(self.exponent) if self.exponent else None
        result = Taylor(
            line.centre, line.slopes, inflated(line.radius + radius), -least, most, exponent
        )
        return result.narrowed().settled()
