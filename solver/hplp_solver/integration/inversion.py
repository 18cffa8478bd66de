"""The probability that a few sums of many independent terms lie in some boxes, by Fourier series.

The sums are wrapped around a torus that they rarely leave, by Chernoff's bound. The probability is
then the sum over all whole frequencies of the boxes' coefficients times the characteristic
function, which is a product over the terms and so decays fast.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from hplp_solver.integration.characteristic import Characteristic
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.plan import Inversion
from hplp_solver.numerics.mass import ANY, Mass
from hplp_solver.numerics.rounding import centred, inflated, roundoff, underflow
from hplp_solver.numerics.sums import bounded_sum
from hplp_solver.numerics.taylor import Array
from hplp_solver.trampoline import Steps

FIRST_CELLS, MOST_CELLS = 200, 1 << 17
FIRST_GAP, LEAST_GAP = 1e-3, 1e-12
SPARE_CELLS, MOST_GROWTH = 1.15, 30  # Factors on the cells that the next round seems to need.
STALLED = 0.7  # A round that leaves this share of the gap is the last.
CUT_SHARE = 0.03  # Of the gap, for each of the things that are left out.
MOST_FREQUENCIES = 1 << 21
RADII = np.round(4 * 2 ** (np.arange(28) / 2)).astype(int)  # Of the shells of frequencies.
PATCHES = (1, 256, 24)  # Along a side of a shell's face, by dimension.
RATES = np.array([0.5, 1, 2, 3, 4.5, 6, 9])  # For Chernoff's bound, in standard deviations.
# An interval lies between two trapezoids whose sides are 2 ** -70 of the period. Their series
# converge absolutely, to less than this, and no coefficient differs from its own by over 2 ** -68.
ALL_COEFFICIENTS = 35.0
MOST_BOXES = 64
COEFFICIENT_ERROR = 4 * MOST_BOXES * roundoff(1.0)  # Of three factors, in each box.
TERM_WORK, FREQUENCIES_PER_WORK = 600, 8


class FourierTerm(NamedTuple):
    law: Characteristic
    weights: Array  # In each sum.
    copies: int


def beyond_radii(
    columns: Array, copies: Sequence[int], envelopes: Sequence[Callable[[Array], Array]]
) -> Array:
    """For each of `RADII`, a bound on the part of one box's series that lies outside that cube.

    A term's frequency is its column times the whole frequency.
    """
    size = columns.shape[1]
    half = 1 / PATCHES[size - 1]
    across = np.indices((PATCHES[size - 1],) * (size - 1)).reshape(size - 1, -1 if size > 1 else 1)
    faces = [np.insert((2 * across + 1) * half - 1, axis, 1.0, axis=0) for axis in range(size)]
    bounds = np.ones((len(RADII), size * across.shape[1]))
    for column, count, envelope in zip(columns, copies, envelopes, strict=True):
        whole = np.abs(column).sum()
        sway = half * (whole - np.abs(column)) + roundoff(whole)
        least = [np.abs(column @ face) - sway[axis] for axis, face in enumerate(faces)]
        bounds *= envelope(np.outer(RADII, np.maximum(np.concatenate(least), 0.0))) ** count
    # An interval's coefficient at frequency k is at most 1 / (pi * k).
    along = 2 / np.pi * np.log(RADII[1:] / RADII[:-1])
    others = (1 + 2 / np.pi * (1 + np.log(RADII[1:]))) ** (size - 1)
    shells = bounds.max(axis=1) * np.append(size * along * others, ALL_COEFFICIENTS**size)
    return inflated(np.cumsum(shells[::-1])[::-1]) + underflow(
        ALL_COEFFICIENTS**size * len(RADII) * len(columns)
    )


def radius_for(beyond: Array, size: int, allowed: float) -> int:
    """The index of the least radius that leaves out no more, or else of the best affordable."""
    affordable = beyond[(2.0 * RADII + 1) ** size <= 2 * MOST_FREQUENCIES]
    return int(np.argmax(affordable <= max(allowed, 2 * affordable[-1])))


def _window(terms: Sequence[FourierTerm], axis: int, chance: float) -> tuple[float, float]:
    """With every term within its cells, a sum passes either end with at most half the chance."""
    variances = (
        term.copies * term.weights[axis] ** 2 * (np.abs(term.law.masses) @ term.law.middles**2)
        for term in terms
    )
    rates = np.append(-RATES, RATES) / math.sqrt(sum(variances))
    log = sum(term.copies * term.law.log_mgf(rates * term.weights[axis]) for term in terms)
    ends = (log - math.log(chance / 3)) / rates  # The third, not half, covers their rounding.
    return float(ends[: len(RATES)].max()), float(ends[len(RATES) :].min())


class Inverter:
    """The integrator of an `Inversion`."""

    axes, between_passes = 1, True

    def __init__(self, plan: Inversion) -> None:
        self.plan, self.mass, self.rounds, self.exhausted = plan, ANY, 0, False
        self._cells, self._aim, self._gap = FIRST_CELLS, FIRST_GAP, 1.0

    def refine(self, evaluator: Evaluator, target: Decimal, stale: bool) -> Steps[None]:
        self.rounds += 1
        before, self._aim = self._gap, max(min(float(target), self._gap / 2), LEAST_GAP)
        growth = min(SPARE_CELLS * math.sqrt(self._gap / self._aim), MOST_GROWTH)
        self._cells = min(int(self._cells * growth), MOST_CELLS)
        yield self.evaluate(evaluator)
        self.exhausted = self._gap > STALLED * before

    def evaluate(self, evaluator: Evaluator) -> Steps[None]:
        plan, size, allowed = self.plan, len(self.plan.limits), CUT_SHARE * self._aim
        tail = evaluator.tail if plan.tabulated else allowed / sum(plan.copies) / 10
        laws = {}
        for law in dict.fromkeys(plan.laws):
            evaluator.budget.check(3 * TERM_WORK + self._cells)
            laws[law] = Characteristic(evaluator, law, self._cells, tail)
            yield
        terms = [
            FourierTerm(laws[law], np.array(column, float), copies)
            for law, column, copies in zip(plan.laws, plan.columns, plan.copies, strict=True)
        ]
        windows = np.array([_window(terms, axis, allowed / size) for axis in range(size)])
        periods = windows[:, 1] - windows[:, 0]
        columns = np.array([term.weights for term in terms]) * (2 * np.pi / periods)
        evaluator.budget.check(len(terms) * (TERM_WORK + PATCHES[size - 1] ** (size - 1) * size))
        beyond = len(plan.boxes) * beyond_radii(
            columns, plan.copies, [t.law.envelope for t in terms]
        )
        index = radius_for(beyond, size, allowed)
        coefficients = self._coefficients(terms, windows, int(RADII[index]))
        value, error = yield _series(evaluator, terms, columns, coefficients, allowed)
        error += beyond[index] + allowed + sum(term.copies * term.law.outside for term in terms)
        if math.isfinite(value + error):
            self._gap = 2 * (error := inflated(error) + roundoff(abs(value)))
            self.mass = self.mass.meet(Mass.between(value - error, value + error))

    def _coefficients(self, terms: Sequence[FourierTerm], windows: Array, radius: int) -> Array:
        """Of the boxes' indicator, at each frequency of a cube."""
        plan, rows = self.plan, []
        k = np.arange(-radius, radius + 1)
        for axis, (limits, (lo, hi)) in enumerate(zip(plan.limits, windows, strict=True)):
            pairs = zip(terms, plan.columns, strict=True)
            centre = sum(t.copies * column[axis] * Fraction(t.law.centre) for t, column in pairs)
            inner = (float(min(max(limit - centre, lo), hi)) for limit in limits)
            ends = np.array([lo, *inner, hi])[:, None] / (hi - lo)
            middle, length = 0.5 * (ends[1:] + ends[:-1]), np.diff(ends, axis=0)
            rows.append(length * np.sinc(k * length) * np.exp(-2j * np.pi * k * middle))
        inside = np.zeros([len(row) for row in rows])
        inside[tuple(np.transpose(plan.boxes))] = 1
        return reduce(lambda total, row: np.tensordot(total, row, (0, 0)), rows, inside)


def _series(
    evaluator: Evaluator,
    terms: Sequence[FourierTerm],
    columns: Array,
    coefficients: Array,
    allowed: float,
) -> Steps[tuple[float, float]]:
    """The sum over a cube of frequencies, and its error. Opposite ones are conjugate."""
    middle, count = coefficients.size // 2, coefficients.size
    places = np.unravel_index(np.arange(middle + 1, count), coefficients.shape)
    frequencies = np.array(places, float) - len(coefficients) // 2
    values = 2 * coefficients.ravel()[middle + 1 :]
    # A coefficient is off by a few roundings of its intervals' ends, whatever its size.
    errors = np.full(len(values), COEFFICIENT_ERROR)
    dropped = COEFFICIENT_ERROR
    for place in np.argsort(
        [-np.abs(columns[i]).sum() / t.law.spacing for i, t in enumerate(terms)]
    ):
        if not len(values):
            break
        evaluator.budget.check(TERM_WORK // 3 + len(values) // FREQUENCIES_PER_WORK)
        yield
        law, _, copies = terms[place]
        factor, error = law.at(columns[place] @ frequencies)
        # The frequency's own rounding, where its parts cancel.
        error += roundoff(np.abs(columns[place]) @ np.abs(frequencies)) * law.mean_distance
        most = np.abs(factor) + error
        error = copies * (error + roundoff(most)) * most ** (copies - 1)
        errors = errors * np.minimum(most**copies, 1.0) + np.abs(values) * error
        values = values * factor**copies
        sizes = np.abs(values) + errors  # No later factor can raise them.
        if (small := sizes < allowed / count).sum() > len(small) / 8:
            dropped += sizes[small].sum()
            values, errors, frequencies = values[~small], errors[~small], frequencies[:, ~small]
    total, slack = centred(bounded_sum(np.append(values.real, coefficients.ravel()[middle].real)))
    return float(total), float(dropped + errors.sum() + slack + roundoff(np.abs(values).sum()))
