"""Tabulates a tail of a sum of independent terms, each with a few point masses and a density.

The point masses are kept apart, so what is tabulated is continuous: a broken line, give or take a
radius on each cell. Two lines convolve exactly at the lattice points, and each radius is convolved
with the other side's masses, so the error is of second order in the step. The lattice ends where
the table does, since no term can come back from further out. Heavy tails therefore cost nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from hplp_solver.integration.convolution import correlate
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.lookup import Polyline, lattice_step
from hplp_solver.integration.placement import Spread
from hplp_solver.integration.plan import Atoms, CompoundTail, CompoundTerm
from hplp_solver.ir.nodes import Number
from hplp_solver.numerics import semiring
from hplp_solver.numerics.mass import NONE, Mass, total
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array, Taylor
from hplp_solver.trampoline import Steps

SUM_WORK, CELLS_PER_WORK, PRODUCTS_PER_WORK = 500, 4, 4000


class PartialSum(NamedTuple):
    """The law of some of the terms' sum, in the worlds where none is left of its own lattice."""

    atoms: Atoms
    rest: Mass  # That some term is at none of its own. The tail is of this part.
    first: int  # The lattice starts at this multiple of the step, which is not positive.
    values: Array  # Of the tail at the lattice points. Left of them it is level,
    level_error: float  # and within this of values[0].
    radius: Array  # How far it can be from the broken line, on each cell.


def point_masses(a: Atoms, a_rest: Mass, b: Atoms, b_rest: Mass) -> tuple[Atoms, Mass]:
    """Those of the sum of two terms, and the mass that is left."""
    sums: dict[Number, Mass] = {}
    for (x, p), (y, q) in product(a, b):
        sums[x + y] = sums.get(x + y, NONE).plus(p.times(q))
    a_fixed, b_fixed = (total(mass for _, mass in atoms) for atoms in (a, b))
    return tuple(sorted(sums.items())), a_rest.times(b_rest.plus(b_fixed)).plus(
        a_fixed.times(b_rest)
    )


def _centred(mass: Mass) -> tuple[float, float]:
    lo, hi = mass.probability()
    return lo, hi - lo


def _pinned(
    atoms: Atoms, rest: Mass, first: int, values: Array, radius: Array, upper: bool
) -> PartialSum:
    """A lower tail starts at 0, and an upper one at `rest`."""
    level, error = _centred(rest if upper else NONE)
    radius[0] += abs(values[0] - level)
    values[0] = level
    return PartialSum(atoms, rest, first, values, error, inflated(radius) + underflow(4))


def _term(
    evaluator: Evaluator, term: CompoundTerm, first: int, count: int, step: float, upper: bool
) -> tuple[PartialSum, Mass]:
    """Also gives the mass that lies left of the lattice."""
    assert term.law.merged
    cdf, sf = term.law.merged.cdf, term.law.merged.sf
    points, lost = (first + np.arange(count + 1.0)) * step, 0.0
    if term.law.support.lo < points[0]:
        start = Taylor.flat(points[0], points[0])
        lost = float(semiring.plain(evaluator.evaluate(cdf, [start])).hi)
    cells = Taylor.axis(0, points[:-1], points[1:])
    y = semiring.plain(evaluator.evaluate(sf if upper else cdf, [cells])).narrowed().settled()
    centre, slope, radius, _ = np.broadcast_arrays(y.centre, y.slopes.get(0, 0), y.radius, cells.lo)
    # Neighbouring models do not quite meet; join them halfway and widen both to match.
    left, right = centre - slope, centre + slope
    values = 0.5 * (np.append(left, right[-1]) + np.append(left[0], right))
    radius = radius + np.maximum(np.abs(values[:-1] - left), np.abs(values[1:] - right))
    radius += roundoff(np.abs(left) + np.abs(right)) + (0.0 if upper else lost)
    dropped = Mass.between(0.0, lost)
    rest = term.rest.complement().plus(dropped).complement() if lost else term.rest
    return _pinned(term.atoms, rest, first, values, radius, upper), dropped


def _shifted(array: Array, cells: int, fill: float) -> Array:
    return np.concatenate([np.full(cells, fill), array])


def _heights(part: PartialSum) -> Array:
    return np.maximum(np.abs(part.values[:-1]), np.abs(part.values[1:]))


def _spread(masses: Array, part: PartialSum, extra: Array, direct: bool) -> Array:
    """The radius of `part`, convolved with a measure that has at most these masses on the cells.

    The difference of two points, each anywhere in its cell, ranges over two cells.
    """
    count, level = len(masses), part.level_error + roundoff(part.values[0], len(masses))
    radius = part.radius + roundoff(_heights(part), count)
    widest = np.maximum(np.append(level, radius[:-1]), radius) + extra
    spread, slack = correlate(masses[::-1], _shifted(widest, count - 1, level), direct)
    return spread + slack


def _kinks(part: PartialSum) -> Array:
    return np.abs(np.diff(np.diff(part.values), prepend=0.0))


def _moved(part: PartialSum, by: PartialSum, step: float, direct: bool) -> tuple[Array, Array]:
    """The values and radius of `part`, convolved with the other's point masses."""
    (_, at_zero), *others = by.atoms
    count, level, (chance, error) = len(part.radius), part.values[0], _centred(at_zero)
    values = chance * _shifted(part.values, -by.first, level)[: count + 1]
    own = (chance + error) * part.radius + (error + roundoff(chance)) * _heights(part)
    left = (chance + error) * part.level_error + (error + roundoff(chance)) * level
    radius = _shifted(own, -by.first, left)[:count]
    if not others:
        return values, radius
    # One that lies inside a cell is shared between its ends, which cuts the line's corners.
    points, cells = np.zeros(count + 3), np.zeros(count + 2)
    for value, mass in others:
        cell, share = divmod(min(value / Fraction(step) - by.first, Fraction(count + 1)), 1)
        chance, error = _centred(mass)
        points[cell : cell + 2] += chance * float(1 - share), chance * float(share)
        cells[cell] += chance + error
        radius += (error + roundoff(chance, len(others))) * np.abs(part.values).max()
    moved, slack = correlate(points[::-1], _shifted(part.values, count + 2, level), direct)
    radius += slack + cells[count:].sum() * (part.level_error + roundoff(level, count))
    return values + moved, radius + _spread(cells[:count], part, _kinks(part) / 4, direct)


def _added(
    evaluator: Evaluator, a: PartialSum, b: PartialSum, step: float, upper: bool
) -> PartialSum:
    count, direct = len(a.radius), evaluator.direct
    evaluator.budget.check(
        SUM_WORK + count // CELLS_PER_WORK + direct * count * count // PRODUCTS_PER_WORK
    )
    rises, others = np.diff(a.values), np.diff(b.values)
    means = _shifted(0.5 * (a.values[:-1] + a.values[1:]), count, a.values[0])
    values, slack = correlate((-others if upper else others)[::-1], means, direct)
    # Between lattice points the convolution is a parabola, which the line's kinks bend.
    radius = slack + _spread(np.abs(others), a, _kinks(a) / 8, direct)
    radius += _spread(np.abs(rises) + 2 * a.radius, b, 0.0, direct)
    # What lies right of one lattice meets only the level part of the other tail.
    values = values + (beyond := b.values[-1] * a.values[0])
    radius += abs(b.values[-1]) * a.level_error + roundoff(abs(beyond))
    radius += (abs(a.values[-1]) + a.radius[-1]) * b.level_error
    for moved, error in _moved(a, b, step, direct), _moved(b, a, step, direct):
        values, radius = values + moved, radius + error
    atoms, rest = point_masses(a.atoms, a.rest, b.atoms, b.rest)
    return _pinned(atoms, rest, a.first + b.first, values, radius, upper)


def _lattice(evaluator: Evaluator, plan: CompoundTail, end: float) -> tuple[list[int], int, float]:
    """Where each term's lattice starts, how many cells they all have, and their step."""
    spreads = (evaluator.spreads.of_law(term.law, evaluator.tail) for term, _ in plan.terms)
    starts = np.minimum([spread.lo for spread in spreads], 0.0)
    copies = np.array([count for _, count in plan.terms])
    width = max(end, 0.0) - starts @ copies
    step = lattice_step(width, width, evaluator.resolution)
    firsts = np.floor(starts / step).astype(int)
    return firsts.tolist(), math.floor(max(end, 0.0) / step) + 2 - int(firsts @ copies), step


def tabulate(evaluator: Evaluator, plan: CompoundTail, domain: Sequence[Spread]) -> Steps[Polyline]:
    firsts, count, step = _lattice(evaluator, plan, domain[0].hi)
    whole, lost, upper = None, NONE, plan.upper
    for (term, copies), first in zip(plan.terms, firsts, strict=True):
        part, dropped = _term(evaluator, term, first, count, step, upper)
        lost = lost.plus(dropped.times(Mass.exact(copies)))
        while copies:  # Like terms are added by doubling.
            if copies & 1:
                whole = _added(evaluator, part, whole, step, upper) if whole else part
            if copies := copies >> 1:
                part = _added(evaluator, part, part, step, upper)
            yield
    assert whole
    least, error = _centred(plan.rest)
    values, heights = whole.values / least, _heights(whole) / least
    radius = (whole.radius + lost.probability()[1]) / least + heights * (error / least)
    radius = inflated(radius + roundoff(heights))
    lo = np.minimum(values[:-1], values[1:]) - radius - roundoff(radius)
    hi = np.maximum(values[:-1], values[1:]) + radius + roundoff(radius)
    # A tail is monotone, which also bounds it past both ends. Left of the lattice it is level.
    along = slice(None, None, -1 if upper else 1)
    lo = np.maximum.accumulate(np.pad(np.fmax(lo, 0.0), 1)[along])[along]
    hi = np.minimum.accumulate(np.pad(np.fmin(hi, 1.0), 1, constant_values=1)[along][::-1])
    return Polyline(whole.first, step, values, radius, lo, hi[::-1][along], 0)
