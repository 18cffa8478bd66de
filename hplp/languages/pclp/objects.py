"""Random objects, at a cost that does not depend on how many objects there are.

A program can only ask whether two objects are equal. So no object gets a value: each is compared
with the few that matter, by coins that come up with chance 1 / (objects not yet ruled out).
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from hplp_solver.budget import Budget
from hplp_solver.distributions import FAMILIES
from hplp_solver.errors import Span, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Pending, postorder


@dataclass(frozen=True, eq=False)
class RandomObject:
    """Uniform on #0 to #(size - 1), without the value of `parent`."""

    name: str
    size: int
    parent: RandomObject | None
    span: Span

    def __str__(self) -> str:
        return self.name


Object = RandomObject | int


class Objects:
    """Hands out placeholders for equalities, since their coins depend on all that are asked for."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._pairs: dict[Node, tuple[RandomObject, Object]] = {}

    def equal(self, a: RandomObject, b: Object) -> Node:
        graph = self.graph
        if a is b:
            return graph.true
        if isinstance(b, int):
            if b >= a.size:
                return graph.false
        elif a.parent is b or b.parent is a:
            return graph.false

        def refuse() -> Node:
            raise _unbounded(a)

        placeholder = graph.pending(frozenset((a, b)), graph.true, graph.false, refuse)
        self._pairs.setdefault(placeholder, (a, b))
        return placeholder

    def resolve(self, roots: Sequence[Node], budget: Budget) -> list[Node]:
        """Replaces the placeholders. Only conditions that were resolved together fit together."""
        if not self._pairs:
            return list(roots)
        pending = [node for node in postorder(roots) if type(node) is Pending]
        pairs = {node: self._pairs[node] for node in pending if node in self._pairs}
        if not pairs:
            return list(roots)
        if len(pairs) < len(pending):
            raise _unbounded(next(iter(pairs.values()))[0])
        encoding = _Encoding(self.graph, list(pairs.values()), budget)
        return self.graph.substitute(roots, {n: encoding.equal(*pair) for n, pair in pairs.items()})


def _unbounded(example: RandomObject) -> UnsupportedError:
    problem = f"the random object {example} is compared in a recursion that has no end"
    return UnsupportedError(problem, example.span, "bound the recursion, as in I < 100")


def _draw_order(pairs: list[tuple[RandomObject, Object]]) -> dict[RandomObject, list[Object]]:
    """For each object in turn, the earlier ones to compare it with: its parent, then constants.

    This is variable elimination in reverse, so those have all been compared with each other.
    """
    near: dict[RandomObject, dict[Object, None]] = defaultdict(dict)
    children: dict[RandomObject, int] = defaultdict(int)

    def link(a: Object, b: Object) -> None:
        for one, other in ((a, b), (b, a)):
            if isinstance(one, RandomObject) and one is not other:
                near[one][other] = None

    for pair in pairs:
        link(*pair)
    objects = list(near)
    for x in objects:  # Grows while it is read.
        if x.parent:
            if x.parent not in near:
                objects.append(x.parent)
            link(x, x.parent)
            children[x.parent] += 1
    number = {x: i for i, x in enumerate(objects)}
    heap = sorted((len(near[x]), i) for i, x in enumerate(objects))
    earlier: dict[RandomObject, list[Object]] = {}
    while heap:
        degree, i = heapq.heappop(heap)
        x = objects[i]
        if x in earlier or children[x] or degree != len(near[x]):
            continue
        earlier[x] = sorted(near[x], key=lambda y: (y is not x.parent, not isinstance(y, int)))
        if x.parent:
            children[x.parent] -= 1
        for y in earlier[x]:
            if isinstance(y, RandomObject):
                del near[y][x]
                near[y].update((z, None) for z in earlier[x] if z is not y)
                heapq.heappush(heap, (len(near[y]), number[y]))
    return dict(reversed(earlier.items()))


class _Encoding:
    """Cuts domains of several sizes into ranges. An object picks a range, then a place in it."""

    def __init__(
        self, graph: Graph, pairs: list[tuple[RandomObject, Object]], budget: Budget
    ) -> None:
        self.graph, self.budget = graph, budget
        self._tag = object()  # Coins of other encodings mean something else.
        order = _draw_order(pairs)
        self._ranges = [range(*ends) for ends in pairwise(sorted({0, *(x.size for x in order)}))]
        self._inside: dict[RandomObject, dict[range, Node]] = {}
        self._same: dict[tuple[Object, Object, range], Node] = {}
        for x, earlier in order.items():
            self._inside[x] = self._pick_range(x)
            for part in self._inside[x]:
                self._place(x, part, [y for y in earlier if self._reaches(y, part)])

    def equal(self, a: RandomObject, b: Object) -> Node:
        graph = self.graph
        return graph.disjoin(
            graph.conjoin(
                [
                    there,
                    graph.true if isinstance(b, int) else self._inside[b][part],
                    self._same[a, b, part],
                ]
            )
            for part, there in self._inside[a].items()
            if self._reaches(b, part)
        )

    @staticmethod
    def _reaches(y: Object, part: range) -> bool:
        return y in part if isinstance(y, int) else part.stop <= y.size

    def _coin(self, x: RandomObject, family: str, weights: list[Fraction], *key: object) -> Node:
        parameters = map(self.graph.const, weights)
        return self.graph.variable(
            x.name, FAMILIES[family], parameters, (self._tag, x, *key), x.span
        )

    def _pick_range(self, x: RandomObject) -> dict[range, Node]:
        graph, parts = self.graph, [part for part in self._ranges if part.stop <= x.size]
        if len(parts) == 1:
            return {parts[0]: graph.true}
        cases: list[tuple[range | None, Node]] = [(None, graph.true)]
        if x.parent:
            cases = list(self._inside[x.parent].items())
        options: dict[range, list[Node]] = {part: [] for part in parts}
        for taken, condition in cases:
            room = [part.stop - part.start - (part is taken) for part in parts]
            index = self._coin(x, "categorical", [Fraction(n, sum(room)) for n in room], taken)
            for i, part in enumerate(parts):
                options[part].append(graph.conjoin([condition, graph.equal(index, graph.const(i))]))
        return {part: graph.disjoin(conditions) for part, conditions in options.items()}

    def _place(self, x: RandomObject, part: range, earlier: list[Object]) -> None:
        """Decides which of the earlier objects x equals, supposing that all lie in `part`."""
        graph, same, size = self.graph, self._same, part.stop - part.start
        missed: Node = graph.true  # Whether x equals none so far.
        distinct: dict[int, Node] = {0: graph.true}  # How many different objects there are so far.
        for position, y in enumerate(earlier):
            self.budget.check()
            before = earlier[: bool(x.parent)] if isinstance(y, int) else earlier[:position]
            twins = [(same[y, z, part], same[x, z, part]) for z in before]
            new = graph.negate(graph.disjoin(twin for twin, _ in twins))
            coin = graph.disjoin(
                graph.conjoin([when, self._coin(x, "flip", [Fraction(1, size - n)], part, y, n)])
                for n, when in distinct.items()
                if n < size
            )
            if y is x.parent and size > 1:
                coin = graph.conjoin([graph.negate(self._inside[x.parent][part]), coin])
            hit = graph.disjoin([*map(graph.conjoin, twins), graph.conjoin([new, missed, coin])])
            same[x, y, part] = same[y, x, part] = hit
            missed = graph.conjoin([missed, graph.negate(hit)])
            counts = {
                n: graph.disjoin(
                    [
                        graph.conjoin([distinct.get(n, graph.false), graph.negate(new)]),
                        graph.conjoin([distinct.get(n - 1, graph.false), new]),
                    ]
                )
                for n in range(min(distinct), min(max(distinct) + 1, size) + 1)
            }
            distinct = {n: when for n, when in counts.items() if when is not graph.false} or {
                size: graph.true
            }
