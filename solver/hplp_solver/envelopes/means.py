"""Means from envelopes.

A value that is not bounded is divided by its growth, 1 + |value - centre| / scale, and the weight
is multiplied by that. The envelope then covers the value's tails, and what is averaged is bounded.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from hplp_solver.envelopes.ceilings import Ceiling
from hplp_solver.envelopes.confidence import BatchTally, ConfidenceSequence
from hplp_solver.envelopes.integrals import SampledIntegral, Tools
from hplp_solver.envelopes.model import Standard, WeightedEvent
from hplp_solver.envelopes.modes import find_mode
from hplp_solver.envelopes.parts import Part
from hplp_solver.envelopes.proposals import Proposal
from hplp_solver.envelopes.ratios import Ratio, weighted
from hplp_solver.envelopes.streams import Hits, Integrand
from hplp_solver.ir.domains import EVERYWHERE
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.record import Operator, on_intervals
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward
from hplp_solver.numerics.rounding import inflated
from hplp_solver.planning.moments import norm

PILOT = 1000
SCALE = 3  # In deviations of the value.
WEIGHT_PRECISION = 0.01
NARROW = 10  # A range of at most this many scales needs no growth.

# It has no slope, so on each box it counts with its greatest value.
LOG_GROWTH = Operator(
    "growth", lambda z: np.log1p(np.abs(z)), domain=EVERYWHERE,
    interval=lambda z: outward.log1p(outward.abs(z)), partials=lambda f, y, z: (0,),
)  # fmt: skip


@dataclass(frozen=True)
class Damped:
    """(value - shift) / growth; without a shift, 1 / growth."""

    centre: float
    scale: float  # Infinite if there is no growth.
    extent: Interval
    shift: float | None

    def __call__(self, hits: Hits) -> BatchTally:
        values, limits = hits.values[0], (0.0, 1.0)
        if self.shift is not None:
            most = inflated(max(self.scale, abs(self.centre - self.shift)))
            ends = (self.extent - self.shift).clip(-most, most)
            limits = min(float(ends.lo), 0.0), max(float(ends.hi), 0.0)
        if values.lo is values.hi and np.isfinite(values.lo).all():
            return weighted(hits, Interval.point(np.clip(self._at(values.lo), *limits)), limits)
        # It is monotone on either side of the centre. Without a value it may be at either limit.
        found = self._at(
            np.array([values.lo, np.clip(self.centre, values.lo, values.hi), values.hi])
        )
        ends = Interval(np.fmax(found.min(axis=0), -INF), np.fmin(found.max(axis=0), INF))
        return weighted(hits, ends.clip(*limits), limits)

    def _at(self, values: np.ndarray) -> np.ndarray:
        growth = 1 + np.abs(values - self.centre) / self.scale
        return (1 if self.shift is None else values - self.shift) / growth


class SampledMean:
    def __init__(self, model: Standard, index: int, tools: Tools, risk: float) -> None:
        forms, self.value = model.forms, model.values[index]
        evidence = model.evidence.also(forms, model.queries[index])
        extent = Interval(*forms.range(self.value))
        centre, scale = _located(model, evidence, self.value, tools)
        self.spread = scale / SCALE
        if extent.hi - extent.lo <= NARROW * scale:
            scale = INF
        else:
            evidence = _grown(model, evidence, self.value, centre, scale, extent)
        self._statistic = Damped(centre, scale, extent, None)
        envelope = tools.envelope(forms, evidence, False)
        self.integral = SampledIntegral(envelope, evidence, [self.value], risk / 8, tools)
        self.ratio, self._weight = Ratio(risk * 3 / 4, centre), ConfidenceSequence(risk / 8)

    def likely(self) -> Interval:
        return self.ratio.narrow(self._weight.interval())

    def sample(self, aim: float) -> bool:
        integral, precision = self.integral, aim / self.spread
        statistics = [self._statistic, replace(self._statistic, shift=self.ratio.guess)]
        weight_aim = WEIGHT_PRECISION * integral.seen.estimate  # Stakes precede their samples.
        batches = integral.advance(precision, statistics)
        for batch in batches:
            weights = {name: tallies[1] for name, tallies in batch.items()}
            self._weight.add(weights, weight_aim, (0.0, integral.missed(batch)))
        self.ratio.add(integral, batches, 2, 1, aim)
        return not integral.exhausted


def _located(
    model: Standard, evidence: WeightedEvent, value: Node, tools: Tools
) -> tuple[float, float]:
    """A rough centre and scale, from the normal that fits the likeliest point."""
    forms, (formula, weight) = model.forms, evidence.possible
    integrand = Integrand(forms, [forms.graph.true], forms.zero, None, [value])
    points = tools.rng.standard_normal((len(integrand.axes), PILOT))
    if forms.mask(formula) | forms.mask(weight):
        part = Part(forms, formula, weight)
        if len(part.axes) and part.enclosed:
            drawn = Proposal.at(find_mode(part, tools.budget)).draw(tools.rng, PILOT)[0]
            places = {node: i for i, node in enumerate(part.axes.variables)}
            for row, node in enumerate(integrand.axes.variables):
                points[row] = drawn[places[node]] if node in places else points[row]
    values = integrand.tape(integrand.axes.values(points), tools.rng)[1]
    values = values[np.abs(values) < 1e100]
    centre, spread = (values.mean(), values.std()) if len(values) else (0.0, 1.0)
    return float(centre), SCALE * float(
        spread if spread > 1e-9 * abs(centre) + 1e-100 else abs(centre) or 1
    )


def _grown(
    model: Standard,
    evidence: WeightedEvent,
    value: Node,
    centre: float,
    scale: float,
    extent: Interval,
) -> WeightedEvent:
    forms = model.forms
    offset = forms.sum([(1 / Fraction(scale), value)], -Fraction(centre) / Fraction(scale))
    growth = forms.graph.apply(LOG_GROWTH, offset)
    sure, possible = (
        task._replace(weight=forms.sum([(1, task.weight), (1, growth)]))
        for task in (evidence.sure, evidence.possible)
    )
    sizes = (extent - centre) / scale, Interval.point(norm(forms, offset, 2))
    greatest, typical = (
        float((on_intervals(LOG_GROWTH, z) + evidence.ceiling.greatest).hi) for z in sizes
    )
    return WeightedEvent(sure, possible, Ceiling(greatest, typical))


class SampledMeans:
    def __init__(self, model: Standard, tools: Tools, risk: float) -> None:
        self._model, self._tools, self._risk = model, tools, risk / len(model.values)
        self._rows: dict[int, SampledMean] = {}

    def certain(self, index: int) -> Interval:
        return WHOLE_LINE

    def tighten(self, index: int) -> bool:
        return False

    def likely(self, index: int) -> Interval:
        return self._rows[index].likely() if index in self._rows else WHOLE_LINE

    def guess(self, index: int) -> float:
        return self._rows[index].ratio.guess if index in self._rows else math.nan

    def undecided(self, index: int) -> float:
        return self._rows[index].ratio.undecided if index in self._rows else 0.0

    def sample(self, index: int, aims: list[float]) -> bool:
        sure, possible = self._model.queries[index]
        if sure is not possible:  # Where the value is undecided, nothing bounds it.
            return False
        if index not in self._rows:
            self._rows[index] = SampledMean(self._model, index, self._tools, self._risk)
        return self._rows[index].sample(min(aims[index], self._rows[index].spread))
