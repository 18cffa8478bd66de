"""What a front end hands to the solver or a sampler, and what the solver hands back."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hplp_solver.errors import Span
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node

ROUTES = "routes"  # In a graph's memo: the strategy that the planner chose for each shape of task.


class Row(NamedTuple):
    """A condition or a value, with the text and the place that name it."""

    label: str
    node: Node
    span: Span | None = None


@dataclass(frozen=True)
class Problem:
    graph: Graph
    queries: tuple[Row, ...]
    evidence: tuple[Row, ...] = ()  # Conditions that all hold, in the order written.
    log_weights: tuple[Row, ...] = ()  # Each multiplies a world's weight by exp(it); NULL by 0.

    def roots(self) -> list[Node]:
        return [row.node for row in self.queries + self.evidence + self.log_weights]

    def rewritten(self, roots: Iterable[Node]) -> "Problem":
        """With these nodes in the places of `roots()`."""
        nodes, groups = iter(roots), (self.queries, self.evidence, self.log_weights)
        rows = (tuple(row._replace(node=next(nodes)) for row in group) for group in groups)
        return Problem(self.graph, *rows)

    def query_nodes(self) -> list[Node]:
        return [row.node for row in self.queries]

    def condition(self) -> Node:
        """All of the evidence."""
        return self.graph.conjoin(row.node for row in self.evidence)


class Bounds(NamedTuple):
    """The true value lies in [lower, upper]."""

    lower: float
    upper: float
    # Credal queries: the lower probability is at most inner[0], the upper at least inner[1].
    inner: tuple[float, float] | None = None
    note: str = ""  # What keeps the bounds apart, in the program's own names.
    likely: "Bounds | None" = None  # A confidence interval within them, from samples.

    def halfwidth(self) -> float:
        if self.inner is None:
            return (self.upper - self.lower) / 2 if self.lower < self.upper else 0.0
        return max(self.inner[0] - self.lower, self.upper - self.inner[1]) / 2

    def clipped(self, least: float, most: float) -> "Bounds":
        lower, upper = (min(max(end, least), most) for end in self[:2])
        likely = self.likely and self.likely.clipped(least, most)
        return self._replace(lower=lower, upper=upper, likely=likely)


def tightest(old: list[Bounds], new: list[Bounds]) -> list[Bounds]:
    """What both say of each row, with the notes of `new`."""
    pairs = zip(old, new, strict=True)
    best = [b._replace(lower=max(a.lower, b.lower), upper=min(a.upper, b.upper)) for a, b in pairs]
    if any(bounds.lower > bounds.upper for bounds in best):
        # One of the two is wrong, so neither may be given as an answer.
        raise AssertionError(f"bounds contradict each other: {old} and {new}")
    return best


class Confidence(NamedTuple):
    """The chance that any likely interval ever misses is at most `risk`; with 0 there are none."""

    risk: float = 0.0
    seed: int = 0
    decides: bool = False  # Whether a likely interval is enough to meet a tolerance or a claim.
    parts: int = 1  # How many solves share the risk.
    path: tuple[int, ...] = ()  # Tells their random numbers apart.

    def part(self, index: int, count: int) -> "Confidence":
        """For one of `count` solves that make up this one."""
        return self._replace(parts=self.parts * count, path=(*self.path, index))

    def judged(self, bounds: Bounds) -> Bounds:
        return bounds.likely or bounds if self.decides else bounds


CERTAIN = Confidence()


@dataclass(frozen=True)
class Tolerance:
    """Met once the half-width is at most `absolute`, or `relative` times the smaller end."""

    absolute: float = 0.0
    relative: float = 0.0

    def allowed(self, size: float) -> float:
        return max(self.absolute, self.relative * size if self.relative else 0.0)

    def met(self, bounds: Bounds) -> bool:
        if bounds.inner is not None:
            ends = Bounds(bounds.lower, bounds.inner[0]), Bounds(bounds.inner[1], bounds.upper)
            return all(self.met(end) for end in ends)
        size = min(abs(bounds.lower), abs(bounds.upper))
        return math.inf > bounds.halfwidth() <= self.allowed(size)
