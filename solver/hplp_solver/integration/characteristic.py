"""Encloses the characteristic function of one law, and what else Fourier inversion needs of it."""

from __future__ import annotations

import math

import numpy as np

from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.pieces import line_of
from hplp_solver.integration.plan import SlotLaw
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import inflated, roundoff, underflow
from hplp_solver.numerics.taylor import Array

ORDER = 10  # Of the Taylor series about each node. Their remainders are about 1e-11.
MOST_PHASES = 1 << 21  # Nodes times cells.
CAPS = np.array([np.inf, 4, 1, 0.3])  # For a density, in its own scale: a high peak is best cut.


def _density(law: SlotLaw, edges: Array) -> tuple[Array, Array]:
    if law.merged:
        return np.zeros(len(edges) - 1), np.full(len(edges) - 1, np.inf)
    density = law.family.density(Interval(edges[:-1], edges[1:]), *law.values or ())
    return density.lo, density.hi


class Characteristic:
    """Of X - centre. The law is replaced by point masses in the middles of cells."""

    def __init__(self, evaluator: Evaluator, law: SlotLaw, cells: int, tail: float) -> None:
        edges = evaluator.spreads.edges(law, cells, tail, ())
        edges = edges[np.isfinite(edges)]
        thin, thick = _density(law, edges)
        if poles := [
            upper for upper in (False, True) if thick[-upper] == np.inf and not law.merged
        ]:
            tails = 0.5 * np.linspace(0, 1, cells // 2)[1:] ** 2
            graded = [evaluator.spreads.quantiles(law, tails, upper) for upper in poles]
            edges = np.union1d(edges, np.clip(graded, edges[0], edges[-1]))
            thin, _ = _density(law, edges)
        self.masses, strays, at_edges, outside = line_of(evaluator, law, edges)
        widths, size = np.diff(edges), np.abs(self.masses)
        self.centre = float(np.clip(self.masses @ edges[1:], edges[0], edges[-1]))
        self.edges = edges - self.centre
        self.middles = self.edges[:-1] + 0.5 * widths
        self.outside = float(outside.hi.sum())
        self.most = size + 2 * strays  # At least each cell's mass.
        # By parts, the CDF's distance from the line counts in proportion to the frequency. Even
        # spreads and point masses then differ in proportion to its square.
        steps = len(edges) + 8 * ORDER
        self.errors = (
            self.outside + at_edges[0] + at_edges[-1] + 4 * roundoff(size.sum(), steps),
            strays @ widths + roundoff(size @ (np.abs(self.middles) + widths)),
            size @ widths**2 / 24,
        )
        self.mean_distance = float(self.most @ (np.abs(self.middles) + widths))
        self.spacing = float(size @ np.abs(self.middles) ** (ORDER + 1)) ** (-1 / (ORDER + 1))
        self._series = np.empty((ORDER + 1, 0), complex)
        heights = np.minimum(thin, CAPS[:, None] / self.mean_distance)
        self._floors = 1 - heights @ widths + roundoff(1.0, steps)
        self._variations = inflated(np.abs(np.diff(heights, prepend=0, append=0)).sum(axis=1))

    def envelope(self, frequency: Array) -> Array:
        """At least the modulus from this frequency on, as of a step function and a rest."""
        bound = np.ones(np.shape(frequency))
        for floor, variation in zip(self._floors, self._variations, strict=True):
            bound = np.fmin(bound, inflated(floor + variation / frequency))
        return bound

    def log_mgf(self, rates: Array) -> Array:
        """At least the log of the mean of exp(rate * x), over the cells alone."""
        ends = np.maximum(np.outer(rates, self.edges[:-1]), np.outer(rates, self.edges[1:]))
        top = ends.max(axis=1)
        return top + np.log(np.exp(ends - top[:, None]) @ self.most + underflow(len(self.most)))

    def at(self, frequencies: Array) -> tuple[Array, Array]:
        """Values, and bounds on their errors."""
        size = np.abs(frequencies)
        steps = size / self.spacing
        nodes = min(int(steps.max() + 1.5), max(MOST_PHASES // len(self.masses), 2))
        if nodes > self._series.shape[1]:
            scaled = self.middles * self.spacing
            powers = np.cumprod([self.masses, *(scaled / k for k in range(1, ORDER + 1))], axis=0)
            phases = np.exp(1j * np.outer(scaled, np.arange(nodes)))
            self._series = powers @ phases * 1j ** np.arange(ORDER + 1)[:, None]
        node = np.minimum(steps + 0.5, nodes - 1).astype(np.intp)
        offset, value = steps - node, self._series[ORDER][node]
        for row in self._series[-2::-1]:
            value = value * offset + row[node]
        value = np.where(frequencies < 0, value.conj(), value)
        remainder = 2 * 0.5 ** (ORDER + 1) / math.factorial(ORDER + 1)
        error = remainder + self.errors[0] + size * (self.errors[1] + size * self.errors[2])
        envelope = self.envelope(size)
        known = (error < envelope) & (offset <= 0.501)
        return np.where(known, value, 0.0), np.where(known, inflated(error), envelope)
