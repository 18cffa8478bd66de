"""A function of whole numbers or of two numbers, enclosed on a grid, and its value on any cells."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.integration.lookup import cover, lattice, lattice_step, pyramid
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array, Taylor
from hplp_solver.trampoline import Steps

PROBES = 3  # Along each axis, a range of cells is covered by this many blocks of one size.
CELLS_AT_ONCE = 4096


class Axis(NamedTuple):
    """The cells between some edges. An infinite cell lies at each end."""

    edges: Array
    whole: bool = False  # If so, a cell holds only its whole numbers, without its upper edge.

    @staticmethod
    def covering(lo: float, hi: float, cells: int, whole: bool) -> Axis:
        step = lattice_step(hi - lo, max(abs(lo), abs(hi)), cells)
        step = 2.0 ** max(math.ceil(math.log2(step)), 0) if whole else step
        first, count = lattice(lo, hi, step)
        return Axis((first + np.arange(count + 1.0)) * step, whole)

    @property
    def size(self) -> int:
        return len(self.edges) - 1

    def cells(self) -> tuple[Array, Array]:
        return np.append(-np.inf, self.edges), np.append(self.edges - self.whole, np.inf)

    def span(self, x: Taylor) -> tuple[Array, Array]:
        """The first and last cell that x can be in, counting the infinite ones."""
        lo, hi = np.fmax(x.lo, -np.inf), np.fmin(x.hi, np.inf)
        if self.whole:
            lo, hi = np.minimum(np.ceil(lo), np.floor(hi)), np.maximum(np.ceil(lo), np.floor(hi))
        return self.locate(lo), self.locate(hi)

    def locate(self, t: Array) -> Array:
        return np.searchsorted(self.edges, t, side="right")


def models_on(
    axes: Sequence[Axis],
    function: Callable[[Sequence[Taylor]], Steps[Taylor]],
    scaled: bool,
    shear: float = 0.0,
) -> Steps[tuple[Taylor, int]]:
    """A function on every cell of a grid, with one exponent for all, which is 0 unless `scaled`."""
    shape = tuple(axis.size + 2 for axis in axes)
    places, cells, rows = np.indices(shape).reshape(len(axes), -1), [a.cells() for a in axes], []
    for start in range(0, places.shape[1], CELLS_AT_ONCE):
        args = []
        for i, (axis, (lo, hi)) in enumerate(zip(axes, cells, strict=True)):
            here = places[i, start : start + CELLS_AT_ONCE]
            a, b = lo[here], hi[here]
            args.append(Taylor.flat(a, b) if axis.whole else Taylor.axis(i, a, b))
        y = yield function(sheared(args, shear))
        fields = [y.centre, y.radius, y.lo, y.hi, semiring.exponent_of(y)]
        fields += [y.slopes.get(i, 0.0) for i in range(len(axes))]
        rows.append(np.stack(np.broadcast_arrays(*fields, args[0].lo)[:-1]))
    centre, radius, lo, hi, exponents, *slopes = np.hstack(rows).reshape(-1, *shape)
    exponent = int(max(exponents[(slice(1, -1),) * len(axes)].max(), -1e15)) if scaled else 0
    y = Taylor(centre, dict(enumerate(slopes)), radius, lo, hi, exponents.astype(np.int64))
    return semiring.rescaled(y, exponent), exponent


def sheared(args: Sequence[Taylor], shear: float) -> Sequence[Taylor]:
    return [args[0], taylor.linear([(1.0, args[1]), (shear, args[0])])] if shear else args


def _at_corner(nodes: Array, real: Sequence[int], corner: Sequence[int]) -> Array:
    """A view of the nodes that are this corner of each cell."""
    index = [slice(None)] * nodes.ndim
    for axis, upper in zip(real, corner, strict=True):
        index[axis] = slice(1, None) if upper else slice(-1)
    return nodes[tuple(index)]


class Grid:
    """Along its real axes, within a radius of the multilinear interpolant of `nodes`.

    Its second axis is the second argument less `shear` times the first.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        models: Taylor,
        exponent: int,
        shear: float = 0.0,
        twist: Array = 0.0,
    ) -> None:
        """`models` has an entry for each cell, and a slope for each real axis. Each also has
        `twist` times the product of its coordinates added."""
        self.axes, self.exponent, self.shear = axes, exponent, shear
        self.real = [i for i, axis in enumerate(axes) if not axis.whole]
        self.corners = list(itertools.product((0, 1), repeat=len(self.real)))
        # Every column is an upper bound, so a block's entry is the maximum over its cells.
        columns = [-models.lo, models.hi, *(self._interpolate(models, twist) if self.real else ())]
        self.pyramid, self.starts = np.stack(columns, axis=-1), []
        for i in range(len(axes)):
            self.pyramid, starts = pyramid(self.pyramid, i)
            self.starts.append(starts)

    def _interpolate(self, models: Taylor, twist: Array) -> list[Array]:
        """Sets the nodes. Gives each cell's radius, and its steepest fall and climb by axis."""
        real, padding = self.real, [(i in self.real,) * 2 for i in range(len(self.axes))]
        finite = tuple(slice(1, -1) if inner else slice(None) for inner, _ in padding)
        y = models.map(lambda field: np.broadcast_to(field, models.lo.shape)[finite])
        twist = np.broadcast_to(twist, models.lo.shape)[finite]
        planes = []
        for corner in self.corners:
            signs = [2 * upper - 1 for upper in corner]
            rise = sum(sign * y.slopes[i] for i, sign in zip(real, signs, strict=True))
            planes.append(y.centre + rise + math.prod(signs) * twist)
        # Neighbouring planes do not quite meet; join them at their mean and widen each to match.
        shape = [size + (i in real) for i, size in enumerate(y.centre.shape)]
        self.nodes, shares = np.zeros(shape), np.zeros(shape)
        for corner, plane in zip(self.corners, planes, strict=True):
            _at_corner(self.nodes, real, corner)[...] += plane
            _at_corner(shares, real, corner)[...] += 1
        self.nodes /= shares
        ends = np.array([_at_corner(self.nodes, real, corner) for corner in self.corners])
        mismatch = np.abs(ends - planes).max(axis=0)
        size = np.abs(ends).max(axis=0) + np.abs(y.centre) + y.reach + np.abs(twist)
        columns = [np.fmin(inflated(y.radius + mismatch) + 2 * roundoff(size), np.inf)]
        for place, i in enumerate(real):
            upper = np.array(self.corners, bool)[:, place]
            widths = np.diff(self.axes[i].edges).reshape(-1, *(1 for _ in self.axes[i + 1 :]))
            slopes = (ends[upper] - ends[~upper]) / widths
            slack = roundoff(np.abs(slopes).max(axis=0)) + underflow()
            columns += [slack - slopes.min(axis=0), slack + slopes.max(axis=0)]
        return [
            np.pad(column, np.array(padding, int), constant_values=np.inf) for column in columns
        ]

    def _worst(self, spans: Sequence[tuple[Array, Array]]) -> Array:
        probes = (cover(*span, own, PROBES) for span, own in zip(spans, self.starts, strict=True))
        rows, shape = self.pyramid.reshape(-1, self.pyramid.shape[-1]), self.pyramid.shape[:-1]
        places = (np.ravel_multi_index(index, shape) for index in itertools.product(*probes))
        blocks = (rows.take(own, axis=0) for own in places)
        return np.moveaxis(reduce(np.maximum, blocks), -1, 0)

    def _value(self, cells: list[Array], point: dict[int, Array]) -> Array:
        """Of the interpolant. `cells` gives the places along the whole axes."""
        fractions = {}
        for i, t in point.items():
            axis = self.axes[i]
            cells[i] = np.clip(axis.locate(t) - 1, 0, axis.size - 1)
            start = axis.edges[cells[i]]
            fractions[i] = (t - start) / (axis.edges[cells[i] + 1] - start)
        total = 0.0
        for corner in self.corners:
            index, share = list(cells), 1.0
            for i, upper in zip(self.real, corner, strict=True):
                index[i] = cells[i] + upper
                share = share * (fractions[i] if upper else 1 - fractions[i])
            total = total + share * self.nodes[tuple(index)]
        return total

    def at(self, *args: Taylor) -> Taylor:
        args = tuple(sheared(args, -self.shear))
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
