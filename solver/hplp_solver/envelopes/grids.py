"""An envelope for sums of many terms, each of a few axes, at any number of axes.

Chernoff's bound on such a sum is a product with a factor for each term. On a grid each factor is
at most a table, and variable elimination integrates and samples the product of those tables.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial, reduce
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from hplp_solver.budget import Budget
from hplp_solver.envelopes.modes import Peak
from hplp_solver.envelopes.parts import Part
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import Apply, Node, Sum, postorder
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import INF, TINY, Interval, up
from hplp_solver.numerics.rounding import around, roundoff
from hplp_solver.numerics.tilted import Tilted

MOST_TIED = 3  # Axes in one table.
FIRST_CELLS, MOST_CELLS, GROWTH = 20, 1024, 2  # Along an axis.
MOST_ENTRIES = 1 << 21
EVEN_SHARE = 0.3  # Of the knots. The others follow a normal, this much wider than the mass:
WIDENING = 1.5
DEPTH = 1e4  # A table of logs is raised to within this of its top, which limits its rounding.
# Factors by which the search moves the multipliers, on the first grid and on each later one.
FIRST_STEPS, LATER_STEPS = (2.0, 2.0, 2.0, 1.4), (1.3, 1.1)
PILOT = 300
# In units of work:
TABLE_WORK, NODE_WORK, ENTRY_WORK = 60, 40, 0.02

Scope = tuple[int, ...]  # Axes.


class Summand(NamedTuple):
    coefficient: Interval
    factors: tuple[Node, ...]
    tilted: bool  # Whether it is a margin's, and not the weight's.


class Conditional(NamedTuple):
    """The law of the cell along the first axis of `scope`, given those along the others."""

    scope: Scope
    chances: np.ndarray


class Lattice:
    """Draws in proportion to the product of the tables."""

    def __init__(self, tilted: Tilted, conditionals: list[Conditional]) -> None:
        self._tilted, self._tables = tilted, []
        for scope, chances in conditionals[::-1]:
            rows = chances.reshape(len(chances), -1).T
            edges = np.minimum(np.cumsum(rows, axis=1), 1.0) + np.arange(len(rows))[:, None]
            self._tables.append((scope, np.log(rows + TINY).ravel(), edges.ravel()))
        self._cells, self.cost = len(chances), 0.12 * len(conditionals)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points, and the log of their density over the prior's."""
        size, cells = len(self._tables), self._cells
        chosen, log_ratio = np.empty((size, count), np.intp), np.zeros(count)
        for (axis, *given), logs, edges in self._tables:
            row = reduce(lambda row, own: row * cells + chosen[own], given, 0)
            found = np.searchsorted(edges, row + rng.random(count), "right")
            chosen[axis] = np.clip(found - row * cells, 0, cells - 1)
            log_ratio += logs[row * cells + chosen[axis]]
        points, within = self._tilted.draw(rng, (chosen + cells * np.arange(size)[:, None]).ravel())
        return points.reshape(size, count), log_ratio + within.reshape(size, count).sum(axis=0)


class GridCover:
    """Covers the cube of half-width `reach`. It is of no use unless `cost` is finite."""

    def __init__(self, part: Part, mode: Peak, reach: float, budget: Budget) -> None:
        self._axes, self._reach, self._budget = part.axes, reach, budget
        pulled = zip(mode.multipliers, part.margins, strict=True)
        roots = [(1.0, part.weight, False), *((own, root, True) for own, root in pulled if own > 0)]
        self._terms = _terms(roots, part.axes.variables)
        self._cliques = _cliques(list(self._terms), len(part.axes))
        self._centre, self._spread = mode.point, np.ones(len(part.axes))
        if mode.precision is not None:
            self._spread = np.sqrt(np.diag(np.linalg.inv(mode.precision)))
        self._cells, self._tilt = FIRST_CELLS, 1.0
        self.log_upper, self.log_limit = INF, -INF  # The second is about what finer ones near.
        self.source: Lattice | None = None
        self._nodes = {
            scope: len(postorder(node for term in terms for node in term.factors))
            for scope, terms in self._terms.items()
        }

    @property
    def _steps(self) -> tuple[float, ...]:
        return FIRST_STEPS if self.source is None else LATER_STEPS

    @property
    def cost(self) -> float:
        """The work of the next `refine`."""
        entries = sum(self._cells ** len(clique) for clique in self._cliques)
        if not (0 < entries <= MOST_ENTRIES and self._cells <= MOST_CELLS):
            return INF
        passes = 2 + 2 * len(self._steps)
        enclosing = (
            n * (NODE_WORK + ENTRY_WORK * self._cells ** len(s) / 4) for s, n in self._nodes.items()
        )
        return passes * (TABLE_WORK * len(self._cliques) + ENTRY_WORK * entries) + sum(enclosing)

    def refine(self) -> None:
        self._budget.check(int(self.cost))
        cells = self._placed()
        tilted = Tilted(
            np.zeros((1, cells.lo.size)), *(x.reshape(1, -1) for x in (cells.lo, cells.hi))
        )
        masses, tables = tilted.enclosed().hi.reshape(cells.lo.shape), self._tables(cells)
        upper = {scope: (weight.hi, margin.hi) for scope, (weight, margin) in tables.items()}
        middle = {scope: (weight.mid(), margin.mid()) for scope, (weight, margin) in tables.items()}

        def log_mass(tilt: float) -> float:
            return self._eliminated(middle, masses, tilt)[0]

        self.log_limit = log_mass(self._tilt)
        for step in self._steps:
            for tilt in (self._tilt / step, self._tilt * step):
                if (found := log_mass(tilt)) < self.log_limit:
                    self.log_limit, self._tilt = found, tilt
                    break
        log_upper, conditionals = self._eliminated(upper, masses, self._tilt)
        self._cells *= GROWTH
        if not log_upper < self.log_upper:
            self._cells = MOST_CELLS + 1
            return
        self.log_upper, self.source = log_upper, Lattice(tilted, conditionals)
        points = self.source.draw(np.random.default_rng(0), PILOT)[0]
        self._centre, self._spread = points.mean(axis=1), points.std(axis=1)

    def _placed(self) -> Interval:
        """The cells, with a row for each axis."""
        reach, rows = self._reach, []
        even, shares = np.linspace(-1, 1, 65), np.linspace(0, 1, self._cells + 1)
        for centre, spread in zip(self._centre, WIDENING * self._spread, strict=True):
            points = np.sort(
                np.clip([*(reach * even), *(centre + 4 * spread * even)], -reach, reach)
            )
            ranks = EVEN_SHARE * points / (2 * reach) + (1 - EVEN_SHARE) * ndtr(
                (points - centre) / spread
            )
            rows.append(np.interp(ranks[0] + shares * (ranks[-1] - ranks[0]), ranks, points))
        knots = np.maximum.accumulate(np.clip(rows, -reach, reach), axis=1)
        knots[:, 0], knots[:, -1] = -reach, reach
        return Interval(knots[:, :-1], knots[:, 1:])

    def _tables(self, cells: Interval) -> dict[Scope, tuple[Interval, Interval]]:
        """For each scope, the ranges of the weight's terms and of the margins' on its cells."""
        values, tables = self._axes.ranges(cells), {}
        for scope, terms in self._terms.items():
            known = {}
            for axis in scope:
                spread = partial(_along, scope=(axis,), wider=scope)
                known[self._axes.variables[axis]] = values[axis].map(spread)
            sums = [Interval.exact(0)] * 2
            for coefficient, factors, tilted in terms:
                sums[tilted] += reduce(mul, (enclose(node, known) for node in factors), coefficient)
            tables[scope] = sums[0], sums[1]
        return tables

    def _eliminated(
        self, tables: dict[Scope, tuple[np.ndarray, np.ndarray]], masses: np.ndarray, tilt: float
    ) -> tuple[float, list[Conditional]]:
        """At least the log of the integral, with the margins' terms multiplied by `tilt`."""
        place = {clique[0]: i for i, clique in enumerate(self._cliques)}
        buckets: list[list[tuple[Scope, np.ndarray]]] = [[] for _ in self._cliques]
        tops, conditionals = [], []

        def put(scope: Scope, logs: np.ndarray) -> None:
            tops.append(top := np.max(logs))
            if scope:
                logs = np.broadcast_to(np.maximum(logs - top, -DEPTH), (self._cells,) * len(scope))
                buckets[min(map(place.__getitem__, scope))].append((scope, logs))

        for scope, (weight, margin) in tables.items():
            put(scope, up(weight + up(tilt * margin)))
        for clique, bucket in zip(self._cliques, buckets, strict=True):
            put(clique[:1], masses[clique[0]])
            logs = reduce(np.add, (_along(own, scope, clique) for scope, own in bucket))
            chances = np.exp(logs - (top := logs.max(axis=0)))
            total = chances.sum(axis=0)
            conditionals.append(Conditional(clique, chances / total))
            put(clique[1:], top + np.log(total))
        count = len(tops) + self._cells
        slack = roundoff(np.abs(tops).sum() + len(tops) * DEPTH, count)
        return float(around(np.sum(tops), slack).hi), conditionals


def _along(table: np.ndarray, scope: Scope, wider: Scope) -> np.ndarray:
    """The table, arranged to broadcast over the axes of `wider`."""
    order = sorted(range(len(scope)), key=lambda i: wider.index(scope[i]))
    return table.transpose(order)[tuple(slice(None) if axis in scope else None for axis in wider)]


def _terms(
    roots: list[tuple[float, Node, bool]], variables: list[Node]
) -> dict[Scope, list[Summand]]:
    """Of a weighted sum of roots, by their axes. A product of too many is multiplied out."""
    axes = {variable: frozenset([i]) for i, variable in enumerate(variables)}
    for node in postorder(root for _, root, _ in roots):
        if node not in axes:
            axes[node] = frozenset().union(*(axes[arg] for arg in node.args))
    found: dict[Scope, list[Summand]] = defaultdict(list)
    stack = [Summand(Interval.point(own), (root,), tilted) for own, root, tilted in roots]
    while stack:
        coefficient, factors, tilted = term = stack.pop()
        scope = frozenset().union(*map(axes.__getitem__, factors))
        *others, widest = sorted(factors, key=lambda node: len(axes[node]))
        if len(scope) <= MOST_TIED and (others or type(widest) is not Sum):
            found[tuple(sorted(scope))].append(term)
        elif type(widest) is Sum:
            terms, offset = flattened(widest)
            stack += [Summand(coefficient * own, (*others, node), tilted) for own, node in terms]
            rest = frozenset().union(*map(axes.__getitem__, others))
            if offset:
                found[tuple(sorted(rest))].append(
                    Summand(coefficient * offset, tuple(others), tilted)
                )
        elif type(widest) is Apply and widest.operator is op.MUL:
            stack.append(Summand(coefficient, (*others, *widest.args), tilted))
        else:
            return {tuple(scope): [term]}
    return found


def _cliques(scopes: list[Scope], size: int) -> list[Scope]:
    """Each axis with its neighbours when it is eliminated, fewest first; none if too many."""
    neighbours: dict[int, set[int]] = {axis: set() for axis in range(size)}
    for scope in scopes:
        for axis in scope:
            neighbours[axis] |= set(scope) - {axis}
    cliques = []
    while neighbours:
        axis = min(neighbours, key=lambda own: len(neighbours[own]))
        if len(others := neighbours.pop(axis)) >= MOST_TIED:
            return []
        for other in others:
            neighbours[other] = (neighbours[other] | others) - {axis, other}
        cliques.append((axis, *sorted(others)))
    return cliques
