"""Maps free coordinates to parameters that keep to their ranges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.ir.parts import support_of

NUDGE = 1e-4  # A probability that started at 0 or 1 would have no gradient.


class Tunable(NamedTuple):
    node: Node
    start: float | None
    positive: bool = False
    end: int = 0  # -1 if it is the lower end of a distribution's range, and 1 if the upper.


class SharedTotal(NamedTuple):
    """Probabilities that share `total` with `rest`, if there is one."""

    members: list[Node]
    total: Fraction
    rest: Node | None


def ranges(
    graph: Graph, unknowns: Sequence[Tunable], simplexes: Sequence[SharedTotal], roots: list[Node]
) -> tuple[list[Tunable], list[SharedTotal]]:
    """Adds what follows from standing as a distribution's parameter."""
    nodes = {own.node for own in unknowns}
    loose = nodes - {member for simplex in simplexes for member in simplex.members}
    domains: dict[Node, Any] = {}
    ends: dict[Node | None, int] = {}
    for law in postorder(roots):
        if type(law) is not Var or law.family.kind not in ("boolean", "count", "continuous"):
            continue
        family = law.family
        for i in family.whole:
            if not nodes.isdisjoint(postorder([law.args[i]], lambda n: type(n) is not Var)):
                problem = f"learn cannot find the {family.parameters[i]} of a {family.name}"
                hint = "it is a whole number: try each, and compare their log likelihoods"
                raise UnsupportedError(problem, law.span, hint)
        pairs = zip(law.args, getattr(family, "domains", ()), strict=False)
        domains |= {arg: domain for arg, domain in pairs if arg in loose and domain.lo == 0}
        ends |= zip(support_of(graph, family, law.args), (-1, 1), strict=True)
    chances = [
        SharedTotal([n], Fraction(1), None) for n, domain in domains.items() if domain.hi == 1
    ]
    marked = [
        Tunable(node, start, positive or node in domains, ends.get(node, 0))
        for node, start, positive, _ in unknowns
    ]
    return marked, [*simplexes, *chances]


class Space:
    """Probabilities are stick-breaking shares sin(angle) ** 2, and positive numbers are logs.

    The angles reach 0 and 1, and the likelihood's curvature in them hardly varies. `inputs` are the
    unknowns and then the rests. Of a simplex with several members, only an `open_` one has a rest.
    """

    def __init__(
        self, unknowns: Sequence[Tunable], simplexes: Sequence[SharedTotal], open_: Collection[int]
    ) -> None:
        self.inputs = [own.node for own in unknowns] + [s.rest for s in simplexes if s.rest]
        places = {node: i for i, node in enumerate(self.inputs)}
        self._starts = np.array([own.start for own in unknowns] + [None] * len(simplexes), float)
        by_size: dict[int, list[tuple[list[int], float]]] = defaultdict(list)
        for i, (members, total, rest) in enumerate(simplexes):
            slots = [places[member] for member in members]
            if i in open_ or len(members) == 1:
                slots.append(places[rest] if rest else -1)  # The last place is a spare.
            by_size[len(slots)].append((slots, float(total)))
        self.chances = [places[member] for simplex in simplexes for member in simplex.members]
        self.numbers = sorted(set(range(len(unknowns))) - set(self.chances))
        self.positive = np.array([unknowns[i].positive for i in self.numbers], bool)
        self.ends = np.array([unknowns[i].end for i in self.numbers], int)
        self.unstarted = np.flatnonzero(np.isnan(self._starts[self.numbers]))
        self.size, self._blocks = len(self.numbers), []
        for count, block in by_size.items():
            angles = self.size + np.arange(len(block) * (count - 1)).reshape(len(block), -1)
            slots_, totals = map(np.array, zip(*block, strict=True))
            self._blocks.append((slots_, totals[:, None], angles))
            self.size += angles.size

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """Probabilities with no start are random, since equal ones can be a saddle."""
        point = np.empty(self.size)
        numbers = np.nan_to_num(self._starts[self.numbers], nan=1.0)
        point[: len(numbers)] = self.coordinates(numbers, self.positive)
        for slots, totals, angles in self._blocks:
            given = np.append(self._starts, np.nan)[slots] / np.maximum(totals, NUDGE)
            random = np.isnan(given) * rng.uniform(0.3, 1, slots.shape)
            left = np.maximum(1 - np.nansum(given, axis=1, keepdims=True), 0)
            shares = left * random / np.maximum(random.sum(axis=1, keepdims=True), NUDGE)
            shares = np.maximum(np.nan_to_num(given) + shares, NUDGE)
            tails = shares[:, ::-1].cumsum(axis=1)[:, ::-1]
            point[angles] = np.arcsin(np.sqrt(shares / tails))[:, :-1]
        return point

    @staticmethod
    def coordinates(numbers: np.ndarray, positive: np.ndarray) -> np.ndarray:
        return np.where(positive, np.log(np.where(numbers > 0, numbers, 1.0)), numbers)

    @staticmethod
    def _sticks(totals: np.ndarray, angles: np.ndarray) -> np.ndarray:
        return np.hstack([totals, np.cos(angles) ** 2]).cumprod(axis=1)

    def values(self, point: np.ndarray) -> np.ndarray:
        found, own = np.zeros(len(self.inputs) + 1), point[: len(self.numbers)]
        found[self.numbers] = np.where(self.positive, np.exp(own * self.positive), own)
        for slots, totals, angles in self._blocks:
            shares = self._sticks(totals, point[angles])
            shares[:, :-1] *= np.sin(point[angles]) ** 2
            found[slots] = shares
        return found[:-1]

    def pull(self, point: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """From a gradient in the inputs to one in the coordinates."""
        found, slopes, count = np.empty(self.size), np.append(slopes, 0.0), len(self.numbers)
        found[:count] = slopes[self.numbers] * np.exp(point[:count] * self.positive)
        for slots, totals, places in self._blocks:
            angles, own = point[places], slopes[slots]
            sticks, later = self._sticks(totals, angles), own[:, -1]
            for j in reversed(range(angles.shape[1])):
                found[places[:, j]] = sticks[:, j] * np.sin(2 * angles[:, j]) * (own[:, j] - later)
                later = later + np.sin(angles[:, j]) ** 2 * (own[:, j] - later)
        return found
