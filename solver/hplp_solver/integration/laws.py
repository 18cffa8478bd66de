"""What a law gives on cells: tail probabilities, masses, and how mass leans within a cell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.distributions import BETA, GAMMA
from hplp_solver.integration import tails
from hplp_solver.integration.plan import Plan, SlotLaw
from hplp_solver.ir.nodes import Node
from hplp_solver.numerics import semiring, taylor
from hplp_solver.numerics.interval import Interval, outward
from hplp_solver.numerics.rounding import inflated, widened
from hplp_solver.numerics.taylor import Array, Taylor

UNDERFLOW = 1e-200
VAGUE_TAIL = 0.25  # A tail known no better than this is also bounded through the other.
NEAR_ONE = 0.99  # Past it, the upper tail has more digits.
PADDED_SHARE = 0.2  # Of the cells. If the tails' pads dominate in more, the density is integrated.
FINE_REACH = 0.5  # A log density that varies less over a cell serves as its weight.


class TailEvaluator(Protocol):
    """What laws need of the evaluator: a merged law's tails are plans like any other."""

    budget: Budget
    deep: bool

    def evaluate(self, root: Plan | Node, slots: Sequence[Taylor]) -> Taylor: ...
    def median(self, law: SlotLaw) -> float: ...


class Profile(NamedTuple):
    """One tail at both ends of each cell and the density on it, times 2 ** -exponent."""

    at_lo: Interval
    at_hi: Interval
    density: Interval
    exponent: Array | None


class Measure(NamedTuple):
    """Cells of one axis. Given a cell, the mean of its coordinate in [-1, 1] lies in `drift`."""

    mass: Taylor
    drift: Interval
    wobble: Array = None  # How far the CDF can stray from its chord; for fixed laws.


def coordinate(law: SlotLaw, axis: int, lo: Array, hi: Array) -> Taylor:
    """The cells of a count end halfway between integers."""
    return Taylor.axis(axis, lo + 0.5, hi - 0.5) if law.discrete else Taylor.axis(axis, lo, hi)


def _profile(law: SlotLaw, lo: Array, hi: Array, upper: bool, deep: bool, dense: bool) -> Profile:
    """Unless `dense`, the density is left unknown."""
    family, values, cell = law.family, law.values or (), Interval(lo, hi)
    ends = Interval.point(lo), Interval.point(hi)
    tail = family.sf if upper else family.cdf
    at_lo = tail(ends[0], *values)
    at_hi = at_lo if np.ndim(lo) == np.ndim(hi) == 0 and lo == hi else tail(ends[1], *values)
    density = family.density(cell, *values) if dense else Interval(0.0, np.inf)
    if not deep or not (small := (at_lo if upper else at_hi).hi < UNDERFLOW).any():
        return Profile(at_lo, at_hi, density, None)
    logs = [(family.log_sf if upper else family.log_cdf)(end, *values) for end in ends]
    exponent = np.where(small, semiring.exponent_near(logs[0 if upper else 1]), 0)
    scale = semiring.log_scale(exponent)

    def scaled(log: Interval, plain: Interval) -> Interval:
        value = outward.exp(log - scale)
        return Interval(np.where(small, value.lo, plain.lo), np.where(small, value.hi, plain.hi))

    if dense:
        density = scaled(family.log_density_range(cell, *values), density)
    return Profile(scaled(logs[0], at_lo), scaled(logs[1], at_hi), density, exponent)


def _merged_tail(evaluator: TailEvaluator, law: SlotLaw, x: Taylor, upper: bool) -> Taylor:
    assert law.merged is not None
    own, other = (law.merged.sf, law.merged.cdf) if upper else (law.merged.cdf, law.merged.sf)
    result = evaluator.evaluate(own, [x])
    under, over = (semiring.ONE, semiring.ZERO) if upper else (semiring.ZERO, semiring.ONE)
    result = taylor.choose(x.hi <= law.support.lo, under, result)
    result = taylor.choose(x.lo >= law.support.hi, over, result)
    # Past the end of its table a tail near 1 may be vague, but the other tail is known to be small.
    plain = semiring.plain(result)
    if not (lost := np.asarray(plain.hi - plain.lo > VAGUE_TAIL)).any():
        return result
    ends = (np.broadcast_to(end, lost.shape)[lost] for end in (x.lo, x.hi))
    opposite = evaluator.evaluate(other, [Taylor.flat(*ends)])
    lo = np.array(np.broadcast_to(plain.lo, lost.shape))
    lo[lost] = np.maximum(lo[lost], semiring.complement(opposite).lo)
    return taylor.choose(lost, Taylor.flat(lo, plain.hi), result)


def tail(
    evaluator: TailEvaluator,
    law: SlotLaw,
    x: Taylor,
    upper: bool,
    parameters: Sequence[Taylor] = (),
) -> Taylor:
    """P(X > x) or P(X < x). It holds whether or not the comparison is strict."""
    if law.merged:
        return _merged_tail(evaluator, law, x, upper)
    lo, hi = (np.ceil(x.lo) - 1, np.floor(x.hi)) if law.discrete else (x.lo, x.hi)
    if not law.fixed and law.family in (GAMMA, BETA):  # Their shapes cannot be moved into noise.
        result = semiring.exp(tails.log_tail(law.family, upper, x, *parameters))
        return result if evaluator.deep else semiring.plain(result)
    if not law.fixed:
        function = law.family.sf if upper else law.family.cdf
        image = function(Interval(lo, hi), *(parameter.range for parameter in parameters))
        return Taylor.over(image)
    sloped = bool(x.slopes) and not law.discrete
    at_lo, at_hi, density, exponent = _profile(law, lo, hi, upper, evaluator.deep, sloped)
    image = Interval(at_hi.lo, at_lo.hi) if upper else Interval(at_lo.lo, at_hi.hi)
    if not sloped:
        return Taylor.over(image, exponent)
    trend = law.family.trend(x.range, *law.values or ())
    slope, bend = (-density, -trend) if upper else (density, trend)
    result = taylor.chord(x, at_lo, at_hi, slope, bend, image)
    result.exponent = exponent
    return result


def between(
    evaluator: TailEvaluator,
    law: SlotLaw,
    low: Taylor,
    high: Taylor,
    parameters: Sequence[Taylor] = (),
) -> Taylor:
    """P(low < X < high), as a difference of whichever tails are the smaller."""

    def side(x: Taylor, upper: bool) -> Taylor:
        return tail(evaluator, law, x, upper, parameters)

    under = side(low, False)
    right = semiring.plain(under).lo > NEAR_ONE
    from_left = None if right.all() else semiring.minus(side(high, False), under)
    if from_left is not None and not right.any():
        return from_left
    from_right = semiring.minus(side(low, True), side(high, True))
    return from_right if from_left is None else taylor.choose(right, from_right, from_left)


def measure(evaluator: TailEvaluator, law: SlotLaw, lo: Array, hi: Array) -> Measure:
    """For a law with fixed parameters."""
    if law.merged:
        mass = between(evaluator, law, Taylor.flat(lo, lo), Taylor.flat(hi, hi))
        mass = semiring.plain(mass)
        wobble = 2 * semiring.plain(tail(evaluator, law, Taylor.axis(0, lo, hi), False)).radius
        lean = np.fmin(inflated(2 * wobble / mass.lo), 1.0)
        return Measure(Taylor.over(mass.range), Interval(-lean, lean), np.fmin(wobble, mass.hi))
    right = lo >= evaluator.median(law)
    rows = np.zeros((4, *np.shape(lo)))
    exponent = None
    for upper, where in ((False, ~right), (True, right)):
        if where.any():
            at_lo, at_hi, density, scale = _profile(
                law, lo[where], hi[where], upper, evaluator.deep, not law.discrete
            )
            step = at_lo - at_hi if upper else at_hi - at_lo
            rows[:, where] = np.broadcast_arrays(step.lo, step.hi, density.lo, density.hi)
            if scale is not None:
                exponent = np.zeros(np.shape(lo), np.int64) if exponent is None else exponent
                exponent[where] = scale
    least, most, thin, thick = rows
    if law.discrete:
        return Measure(Taylor.flat(np.maximum(least, 0.0), most, exponent), Interval(-1.0, 1.0))
    width = hi - lo
    # Narrow cells are better known by their density than by a difference of padded tails.
    least = np.fmax(least, semiring.below(np.where(np.isfinite(width), thin * width, 0.0)))
    most = np.fmin(most, semiring.above(thick * width, thick > 0))
    inside = thin > 0
    padded = inside & (most - least > most * ((thick - thin) / thick) ** 2)
    if exponent is None and np.sum(padded) > PADDED_SHARE * np.size(lo):
        assert law.log_density is not None
        slots = [
            Taylor.axis(0, lo, hi),
            *(Taylor.over(value) for value in law.values or ()),
        ]
        model = semiring.exp(evaluator.evaluate(law.log_density, slots))
        mean = semiring.plain(taylor.averaged(model, {0: Interval(0.0, 0.0)}))
        least = np.where(inside, np.fmax(least, semiring.below(mean.lo * width)), least)
        most = np.where(inside, np.fmin(most, semiring.above(mean.hi * width, inside)), most)
    wobble = np.fmin(inflated(0.25 * width * (thick - thin)), most)
    lean = np.fmin(inflated(wobble / least), 1.0)
    trend = law.family.trend(Interval(lo, hi), *law.values or ())
    drift = Interval(-lean * (trend <= 0), lean * (trend >= 0))
    return Measure(Taylor.flat(least, most, exponent), drift, wobble)


def conditional_measure(
    evaluator: TailEvaluator,
    law: SlotLaw,
    x: Taylor,
    lo: Array,
    hi: Array,
    parameters: Sequence[Taylor],
) -> Measure:
    """For a law whose parameters vary over the cell; its mass is a factor of the integrand.

    On small cells the variable is spread evenly and weighted by its density, which keeps second
    order. On the others only the range of the cell's mass is known.
    """
    assert law.log_density is not None
    log = evaluator.evaluate(law.log_density, [x, *parameters])
    image = law.family.log_density_range(x.range, *(parameter.range for parameter in parameters))
    width = hi - lo
    fine = np.isfinite(image.lo) & (log.reach < FINE_REACH) & ((width == 1) | (not law.discrete))
    smooth = semiring.times(semiring.exp(log), Taylor.over(widened(width)))
    lean = np.where(fine, 0.0, 1.0)
    if law.discrete and (width == 1).all():  # The mass itself, which is cheaper than two tails.
        mass = outward.exp(image)
        rough = Taylor.flat(mass.lo, np.minimum(mass.hi, 1.0))
    else:
        rough = between(evaluator, law, Taylor.flat(lo, lo), Taylor.flat(hi, hi), parameters)
    return Measure(taylor.choose(fine, smooth, rough), Interval(-lean, lean))
