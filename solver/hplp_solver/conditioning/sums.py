"""The operators that stand for sums over rows of data. `stacks` makes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.conditioning.density import NEGLIGIBLE_LOG, Observed
from hplp_solver.distributions.family import Family
from hplp_solver.ir.nodes import Node, Number, Slot, postorder
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import INF, Interval, outward, quiet
from hplp_solver.numerics.rows import ELEMENTS_AT_ONCE, log_sum_exp
from hplp_solver.numerics.sums import bounded_sum

BINS = 24  # On wide cells, rows that differ in one datum are bounded in this many groups.
LEAST_SCALE = 1e-12  # Relative to the data. Below it, their rounding hides the density's shape.


class Rows(NamedTuple):
    """Expressions whose first slots are shared, and whose later ones hold a value for each row."""

    nodes: tuple[Node, ...]
    slots: tuple[Node, ...]  # The later ones.
    columns: tuple[Interval, ...]
    counts: Interval
    size: Number  # The sum of the counts.
    shared: tuple[Node, ...]

    def blocks(self, shape: tuple[int, ...]) -> Iterator[tuple[Any, ...]]:
        """Indices that put some of the rows along a new first axis."""
        step = max(ELEMENTS_AT_ONCE // max(int(np.prod(shape)), 1), 1)
        for start in range(0, len(self.counts.lo), step):
            yield (slice(start, start + step), *(None for _ in shape))

    def total(self, function: Callable[..., Interval], args: Sequence[Interval]) -> Interval:
        """Encloses the sum of function(*nodes)."""
        total = Interval.point(0.0)
        for block in self.blocks(np.broadcast_shapes(*(np.shape(arg.lo) for arg in args))):
            known = dict(zip(self.shared, args, strict=True))
            known |= {slot: x[block] for slot, x in zip(self.slots, self.columns, strict=True)}
            values = function(*(enclose(node, known) for node in self.nodes))
            total += bounded_sum(self.counts[block] * values)
        return total

    def binned(self) -> Rows:
        """Fewer rows that enclose these, where they lie along a line and so lose little."""
        if len(self.counts.lo) <= BINS or len(self.columns) != 1:
            return self
        [data], order = self.columns, np.argsort(self.columns[0].lo)
        # Each end is a group of its own, since it alone can rule out an extreme parameter.
        inner = np.linspace(1, len(order) - 1, BINS - 1).astype(int)
        groups = np.split(order, np.unique(inner))
        ends = [(data.lo[own].min(), data.hi[own].max()) for own in groups]
        counts = [
            (total.lo, total.hi) for total in (bounded_sum(self.counts[own]) for own in groups)
        ]
        return self._replace(
            columns=(Interval(*np.array(ends).T),), counts=Interval(*np.array(counts).T)
        )


def _on_points(interval: Callable[..., Interval], *args: Any) -> Any:
    return interval(*map(Interval.point, args)).mid()


def _operator(kind: type, name: str, interval: Callable[..., Interval], **fields: Any) -> Any:
    return kind(name, partial(_on_points, interval), domain=None, interval=interval, **fields)


@dataclass(frozen=True, eq=False)
class Shared(Operator):
    """The identity, on a part that many terms read.

    Its Taylor model's remainder becomes an axis of its own, as in affine arithmetic. Near the
    likelihood's peak the terms' slopes along it cancel, as they do along the true axes.
    """

    number: int = field(kw_only=True)

    @staticmethod
    def of(number: int) -> Shared:
        return _operator(Shared, "shared", Interval.of, number=number)


@dataclass(frozen=True, eq=False)
class RowSum(Operator):
    """The sum of the one expression in `rows`, whose shared slots are the arguments."""

    rows: Rows = field(kw_only=True)

    @staticmethod
    def of(rows: Rows) -> RowSum:
        return _operator(RowSum, "sum over the data", partial(_row_sum, rows), rows=rows)


def _row_sum(rows: Rows, *args: Interval) -> Interval:
    return rows.total(Interval.of, args)


@dataclass(frozen=True, eq=False)
class LogSumExp(Operator):
    """x -> log(sum(exp(offsets + slopes * x))). It is convex, and falls: no slope is above 0."""

    at: Callable[[Any], tuple[Interval, Interval]] = field(kw_only=True)  # Values and derivatives.

    @staticmethod
    def of(offsets: Interval, slopes: Interval) -> LogSumExp:
        at = partial(log_sum_exp, offsets, slopes)
        return _operator(LogSumExp, "log of a sum over the data", partial(_falling, at), at=at)


def _falling(at: Callable[[Any], tuple[Interval, Interval]], x: Interval) -> Interval:
    values, _ = at(np.stack(np.broadcast_arrays(x.lo, x.hi)))
    return Interval(values.lo[1], values.hi[0])


@dataclass(frozen=True, eq=False)
class Stack(Operator):
    """`formula` with the arguments in its slots.

    Formulas are poor on wide cells. If this one sums log densities or log masses, `law` and its
    arguments `rows` give their true ranges.
    """

    formula: Node = field(kw_only=True)
    law: Operator | None = field(kw_only=True)
    rows: Rows | None = field(kw_only=True)
    extents: tuple[tuple[float, float], ...] = field(kw_only=True)  # Of the arguments.

    @staticmethod
    def of(
        formula: Node,
        law: Operator | None,
        rows: Rows | None,
        extents: tuple[tuple[float, float], ...],
    ) -> Stack:
        rows = rows and rows.binned()
        name = law.name if law else "log likelihood"
        interval = partial(_stack_range, formula, law, rows)
        return _operator(
            Stack, name, interval, formula=formula, law=law, rows=rows, extents=extents
        )


@quiet
def _stack_range(
    formula: Node, law: Operator | None, rows: Rows | None, *args: Interval
) -> Interval:
    known: dict[Node, Interval] = {
        n: args[n.index] for n in postorder([formula]) if type(n) is Slot
    }
    image = enclose(formula, known)
    if not (law and rows):
        return image
    image = image.meet(law_range(law, rows, args))
    return Interval(np.minimum(image.lo, image.hi), np.maximum(image.hi, NEGLIGIBLE_LOG))


def _most_at_large_shapes(family: Family, rows: Rows, args: Sequence[Interval]) -> Any:
    """Each row alone could be fitted ever better, but the least and the greatest cannot both be."""
    if not set(rows.slots).isdisjoint(postorder(rows.nodes[1:])):
        return INF
    x = enclose(rows.nodes[0], dict(zip(rows.slots, rows.columns, strict=True)))
    least, most = Interval.point(np.min(x.hi)), Interval.point(np.max(x.lo))
    steepness = family.steepness(x)
    if not (steepness and 0 < np.min(x.lo) <= least.lo < most.lo):
        return INF
    decay = outward.log(outward.square(least + most) / (4 * least * most)) * rows.counts.lo.min()
    shape = enclose(rows.nodes[1], dict(zip(rows.shared, args, strict=True)))
    best = (rows.size / decay).clip(shape.lo, shape.hi)  # The bound is concave in the shape.
    constant = bounded_sum(rows.counts * outward.log(steepness))
    return (constant + rows.size * outward.log(best) - decay * best).hi


def law_range(law: Operator, rows: Rows, args: Sequence[Interval]) -> Interval:
    """Of a sum of log densities or log masses, from that of each."""
    each = law.interval
    assert each
    total = rows.total(each, args)
    if isinstance(law, Observed) and law.family.sharpens:
        return Interval(total.lo, np.fmin(total.hi, _most_at_large_shapes(law.family, rows, args)))
    has_summit = isinstance(law, Observed) and law.family.summit(Interval.exact(1)) is not None
    if not has_summit or not set(rows.slots).isdisjoint(postorder(rows.nodes[-1:])):
        return total
    assert isinstance(law, Observed)
    summit = law.family.summit
    # With each value at its best location the sum is concave in the log of the scale. So if it
    # still rises beyond the greatest scale, it is lower at all smaller ones, down to 0.
    known = dict(zip(rows.shared, args, strict=True))
    scale = enclose(rows.nodes[-1], known).hi
    known |= {
        slot: Interval(x.lo.min(), x.hi.max())
        for slot, x in zip(rows.slots, rows.columns, strict=True)
    }
    summits = summit(enclose(rows.nodes[0], known))
    assert summits
    widest = np.maximum(scale, LEAST_SCALE * summits.magnitude())

    def at_best_location(stretch: int, x: Interval, *parameters: Interval) -> Interval:
        *shapes, location, _ = parameters
        best = summit(x)
        assert best
        return each(
            x, *shapes, best.clip(location.lo, location.hi), Interval.point(widest * stretch)
        )

    here, beyond = (rows.total(partial(at_best_location, stretch), args) for stretch in (1, 2))
    rising = here.hi <= np.maximum(beyond.lo, NEGLIGIBLE_LOG / 2)  # A wider scale fits better.
    rising = rising & np.isfinite(widest)  # At infinity both are 0, which says nothing.
    return Interval(total.lo, np.fmin(total.hi, np.where(rising, here.hi, INF)))
