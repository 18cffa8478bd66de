"""Sorts out the alternatives of an observed disjunction when some are too rare to wait for.

The chances here are guesses that take all events as independent. They only steer the particles,
whose weights make up for any error.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple, Protocol

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import And, Equal, Node, Not, Number, Or, Var, postorder
from hplp_solver.ir.parts import conjuncts

RARE = 1e-3
COMMON = 0.05  # Conditions that hold together this often are simply drawn.
LEAST_CHANCE = 1e-300
SHARED = (
    "Several parts of the evidence share rare causes, so the samples may miss a likely "
    "explanation altogether. Use `hplp query`."
)


class Cause(NamedTuple):
    guard: Node  # Is drawn.
    rest: Node  # Is forced,
    chance: float  # and would hold about this often.


class Causes(NamedTuple):
    drawn: Node  # The alternatives of which nothing can be forced.
    forced: list[Cause]


class Chances:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Node, tuple[float, float] | None] = {}  # Of false, and of true.
        self._delicate: set[Node] = set()  # To draw these is to draw a rare event, past forcing.

    def of(self, root: Node, wanted: bool = True) -> float | None:
        """None for a condition that rests on no coin or finite choice."""
        known = self._known
        if root not in known:
            for node in postorder([root], lambda n: type(n) in (And, Or, Not) and n not in known):
                if node not in known:
                    sides = known[node] = self._given_arguments(node)
                    if (sides and min(sides) < RARE) or not self._delicate.isdisjoint(node.args):
                        self._delicate.add(node)
        return sides[wanted] if (sides := known[root]) else None

    def is_rare(self, node: Node, wanted: bool = True) -> bool:
        chance = self.of(node, wanted)
        return chance is not None and chance < RARE

    def share_rare_events(self, roots: Sequence[Node]) -> bool:
        """Whether two paths from the roots lead to one, which makes the guesses far too small."""
        for root in roots:
            self.of(root)
        gates = postorder(roots, lambda node: type(node) in (And, Or, Not))
        uses = Counter([*roots, *(arg for gate in gates for arg in gate.args)])
        return any(count > 1 and node in self._delicate for node, count in uses.items())

    def _given_arguments(self, node: Node) -> tuple[float, float] | None:
        if type(node) not in (And, Or, Not):
            p = _probability(node)
            return None if p is None else (float(1 - p), float(p))
        if not (parts := [sides for arg in node.args if (sides := self._known[arg])]):
            return None
        if type(node) is Not:
            return parts[0][::-1]
        every, some = 1.0, 0.0
        for sides in parts:
            some += every * sides[type(node) is Or]
            every *= sides[type(node) is And]
        return (some, every) if type(node) is And else (every, some)

    def causes(self, node: Node, wanted: bool, settled: Callable[[Node], bool]) -> Causes | None:
        """None if no alternative is rare. Earlier evidence has dealt with what is `settled`."""
        graph = self._graph
        denials = conjuncts(graph, graph.negate(node) if wanted else node)
        drawn, forced, rare = [], [], False
        for way in map(graph.negate, denials):
            parts = way.args if type(way) is And else (way,)
            guessed = {p: q for p in parts if (q := self.of(p)) is not None and not settled(p)}
            if not guessed:
                drawn.append(way)
                continue
            rare |= math.prod(guessed.values()) < RARE
            guessed, together = dict(sorted(guessed.items(), key=itemgetter(1))), 1.0
            for part in list(guessed)[:0:-1]:
                if part not in self._delicate and (together := together * guessed[part]) >= COMMON:
                    del guessed[part]
            guard = graph.conjoin(part for part in parts if part not in guessed)
            chance = max(math.prod(guessed.values()), LEAST_CHANCE)
            forced.append(Cause(guard, graph.conjoin(guessed), chance))
        return Causes(graph.disjoin(drawn), forced) if rare else None


class Steering(Protocol):
    """What a plan knows about the rare causes of its evidence."""

    @property
    def chances(self) -> Chances: ...
    @property
    def shares_rare_events(self) -> bool: ...
    @property
    def causes(self) -> Callable[[Node, bool, int], Causes | None]: ...


def _probability(node: Node) -> Number | None:
    if type(node) is Var and node.family.kind == "boolean":
        weight = node.args[0]
    elif type(node) is Equal and type(var := node.args[0]) is Var and var.family.kind == "index":
        index = number_of(node.args[1])
        if type(index) is not int or not 0 <= index < len(var.args):
            return None
        weight = var.args[index]
    else:
        return None
    p = number_of(weight)
    return p if p is not None and 0 <= p <= 1 else None
