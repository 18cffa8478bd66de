"""A proved envelope over exp(weight) where a formula holds: the sum of those of its parts."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.envelopes.boxes import BoxCover
from hplp_solver.envelopes.ceilings import MOST_REACH, Ceiling
from hplp_solver.envelopes.grids import GridCover
from hplp_solver.envelopes.modes import Peak, find_mode
from hplp_solver.envelopes.parts import MARGINS, WEIGHT, Part, alternatives, solved
from hplp_solver.envelopes.polyhedra import Polyhedron
from hplp_solver.envelopes.proposals import PointSource
from hplp_solver.envelopes.relaxation import PlaneRelaxation
from hplp_solver.envelopes.unions import HalfSpace, log_union, overlaps
from hplp_solver.ir.nodes import Node, postorder
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward
from hplp_solver.numerics.sums import log_sum
from hplp_solver.workers import Workers

MOST_PARTS = 400
MOST_RELAXED_FLOATS = 1 << 22  # Rows times axes. A larger part gets no envelope.
OUTSIDE_SHARE = 1e-6  # Of the integral, what the first cube aims to leave outside.
MOST_OUTSIDE_SHARE = 1e-4
LEAST_STRIDE, LONGEST_STRIDE = 3, 20  # In logs: how far the aim falls when a cube is too small.
FARTHEST = 1e3  # Standard deviations. A plane beyond this is of no use.
LEAST_SPLITS, ROUND_WORK = 48, 40_000
NODE_WORK = 30
LEAST_GRID_AXES, GRID_WORK = 5, 100_000
LOOSE = math.log(10)  # A grid is seldom nearer to the integral than this.
GAIN = math.log(1.5)  # A grid that cannot shrink the envelope by this much is left as it is.
NEGLIGIBLE_GAP = math.log(1e-2)  # Relative to the largest. A gap above the integral never is.


class Cover:
    """One part's envelope: the least of its boxes, the polyhedron of its planes and its grid."""

    def __init__(self, part: Part, mode: Peak, reach: float, two_sided: bool, budget: Budget):
        self.part, self.mode = part, mode
        self.boxes = BoxCover(part, mode, reach, two_sided, budget)
        self.log_outside = special.log_normal(Interval.point(-reach)) + outward.log(
            self.boxes.faces
        )
        self._log_lower, self._log_whole = -INF, INF
        self.half_space = HalfSpace({}, 1.0, 0.0)
        self._whole: PointSource | None = None  # The least envelope that is not made of boxes.
        if part.count and len(self.boxes.cells.cut):
            budget.check(self.boxes.cost(1 + part.count // 4) + 50 * part.count)
            self._straighten(reach)

    def _straighten(self, reach: float) -> None:
        part, size = self.part, len(self.part.axes)
        ends, anchor = np.full((size, 1), reach), np.clip(self.mode.point, -reach, reach)[:, None]
        relaxed = PlaneRelaxation(part.tape, part.axes, np.eye(size), Interval(-ends, ends), anchor)
        seeds = np.eye(part.count + 2)[:, MARGINS]
        slopes, heights, _ = (x[..., 0] for x in relaxed.planes(np.hstack([seeds, -seeds[:, :1]])))
        lengths = np.linalg.norm(slopes, axis=1)
        usable = (np.abs(heights) < FARTHEST * lengths) & (lengths > 1e-100) & (lengths < 1e100)
        weight = relaxed.ranges[WEIGHT, 0]
        if usable[:-1].any():
            polyhedron = Polyhedron(slopes[:-1][usable[:-1]], heights[:-1][usable[:-1]], reach)
            self._offer(polyhedron, float((polyhedron.log_mass + weight.hi).hi))
            nearest = np.where(usable, heights / lengths, INF)[:-1].argmin()
            own = dict(zip(part.axes.variables, slopes[nearest].tolist(), strict=True))
            outside = float(outward.exp(self.log_outside).hi)
            self.half_space = HalfSpace(own, float(heights[nearest]), outside)
        if part.count == 1 and part.plain and usable[-1]:  # A half-space lies within it, too.
            length = outward.sqrt(sum(map(outward.square, slopes[-1]), Interval.exact(0)))
            mass = special.normal(-heights[-1] / length) - outward.exp(self.log_outside)
            self._log_lower = float((outward.log(mass) + weight).lo)

    def _offer(self, source: PointSource | None, log_upper: float) -> None:
        if log_upper < self._log_whole:
            self._whole, self._log_whole = source, log_upper

    @cached_property
    def _grid(self) -> GridCover:
        self.boxes.budget.check(self.part.tape.setup)
        return GridCover(self.part, self.mode, self.boxes.reach, self.boxes.budget)

    def try_grid(self, most_work: float) -> bool:
        """Refines the grid if that promises a smaller envelope. Says whether it did."""
        log_upper = self.log_mass.hi
        if len(self.part.axes) < LEAST_GRID_AXES or log_upper < self.mode.log_mass + LOOSE:
            return False
        if not (self._grid.cost < most_work and self._grid.log_limit + GAIN < log_upper):
            return False
        self._grid.refine()
        self._offer(self._grid.source, self._grid.log_upper)
        return True

    @property
    def boxed(self) -> bool:
        return not self._log_whole < self.boxes.log_mass.hi

    def source(self) -> PointSource:
        return self._whole if self._whole and not self.boxed else self.boxes.source()

    @property
    def log_mass(self) -> Interval:
        return self.boxes.log_mass.meet(Interval(self._log_lower, self._log_whole))


class Envelope:
    """`log_mass` encloses the integral; all but `log_outside` of it is under the covers."""

    def __init__(
        self,
        forms: Forms,
        formula: Node,
        weight: Node,
        ceiling: Ceiling,
        two_sided: bool,
        budget: Budget,
        workers: Workers | None = None,
    ) -> None:
        self.forms, self.formula, self.weight, self.ceiling = forms, formula, weight, ceiling
        self.two_sided, self.budget, self._workers = two_sided, budget, workers
        self.parts: list[tuple[Part, Peak]] = []
        self.covers: list[Cover] = []
        self.ready = False  # Until then, only the ceiling is known.
        self.exhausted = False
        self.log_guess = -INF
        self.log_inside, self.log_outside = Interval(-INF, INF), INF
        self.log_mass = Interval(-INF, min(ceiling))
        self.work: int = 0
        self._steps = self._run()

    @cached_property
    def formulas(self) -> list[Node]:
        """Of the parts."""
        found = alternatives(self.forms, solved(self.forms, self.formula), MOST_PARTS)
        self.budget.check(NODE_WORK * len(postorder(found)))
        return found

    def refine(self) -> None:
        """One short round of work."""
        before = self.budget.work
        self.exhausted = next(self._steps, True)
        self.work += self.budget.work - before

    def _run(self) -> Iterator[bool]:
        for formula in self.formulas:
            part = Part(self.forms, formula, self.weight, self.ceiling.greatest)
            self.budget.check(part.tape.setup)
            size = len(part.axes)
            if (
                not (size and part.enclosed)
                or size * (part.tape.size + part.count**2) > MOST_RELAXED_FLOATS
            ):
                return
            self.parts.append((part, find_mode(part, self.budget)))
            yield False
        guesses = np.array([mode.log_mass for _, mode in self.parts])
        self.log_guess = aim = float(np.logaddexp.reduce(guesses, initial=-INF))
        while min(self.ceiling) < INF:
            covers, wanted = [], aim + math.log(OUTSIDE_SHARE / max(len(self.parts), 1))
            for part, mode in self.parts:
                reach = self.ceiling.reach(len(part.axes), wanted)
                covers.append(Cover(part, mode, reach, self.two_sided, self.budget))
                yield False
            self.covers, self.ready = covers, True
            outside = np.array([self.ceiling.within(cover.log_outside) for cover in covers])
            self.log_outside = float(log_sum(Interval(outside, outside)).hi)
            while (total := self._total()) + math.log(MOST_OUTSIDE_SHARE) >= self.log_outside:
                yield False
                if not (self._grid() or self._split()):
                    return
            if all(cover.boxes.reach == MOST_REACH for cover in covers):
                return
            aim = min(
                max(total, self.log_outside - LONGEST_STRIDE), aim - LEAST_STRIDE
            )  # The guess was too high.

    @cached_property
    def _overlaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The parts, likeliest first, and the log of what each may share with earlier ones."""
        order = np.argsort([-mode.log_mass for _, mode in self.parts], kind="stable")
        self.budget.check(1000 + len(order) ** 2)
        chances = overlaps([self.covers[index].half_space for index in order])
        return order, (outward.log(Interval.point(chances)) + self.ceiling.greatest).hi

    def _total(self) -> float:
        """Updates the bounds, and returns about the log of the integral."""
        masses = [cover.log_mass for cover in self.covers]
        lower, upper = (np.array([getattr(m, end) for m in masses], float) for end in ("lo", "hi"))
        log_lower = lower.max(initial=-INF)
        if self.two_sided and (lower > -INF).sum() > 1:
            order, log_overlaps = self._overlaps
            log_lower = log_union(lower[order], log_overlaps)
        self.log_inside = Interval(log_lower, log_sum(Interval(upper, upper)).hi)
        both = np.array([self.log_inside.hi, self.log_outside])
        self.log_mass = self.log_mass.meet(
            Interval(self.log_inside.lo, log_sum(Interval(both, both)).hi)
        )
        return float(self.log_inside.hi)

    def _grid(self) -> bool:
        """Refines the grid of one of the largest covers. Says whether any was worth it."""
        covers = sorted(self.covers, key=lambda cover: -cover.log_mass.hi)
        large = (own for own in covers if own.log_mass.hi > covers[0].log_mass.hi - LOOSE)
        return any(cover.try_grid(GRID_WORK + self.work) for cover in large)

    def _split(self) -> bool:
        """Splits the boxes with the largest gaps. Says whether there were any."""
        live = [cover for cover in self.covers if not cover.boxes.full]
        gaps = [np.fmax(cover.boxes.log_gaps(), -INF) for cover in live]
        # Boxes must first come down to the other envelope, so such a part waits its turn.
        for cover, own in zip(live, gaps, strict=True):
            if not cover.boxed:
                mass = cover.log_mass
                own += np.log1p(-np.exp(mass.lo - mass.hi)) + mass.hi - cover.boxes.log_mass.hi
        everything = np.concatenate([*gaps, [-INF]])
        if not (top := np.nanmax(everything)) > -INF:
            return False
        count = min(max(len(everything) // 3, LEAST_SPLITS), len(everything))
        each = max(cover.boxes.cost(1000) for cover in live) / 500
        count = min(count, max(int((ROUND_WORK + self.work / 8) / each), 1))
        least = -np.partition(-everything, count - 1)[count - 1]
        least = max(
            least, min(top + NEGLIGIBLE_GAP, max(self.log_guess, self.log_inside.lo)), -1e300
        )
        for cover, own in zip(live, gaps, strict=True):
            if (chosen := own >= least).any():
                cover.boxes.split(chosen & (np.cumsum(chosen) <= count), self._workers)
        return True
