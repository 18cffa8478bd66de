"""The likeliest minimal cut sets of a goal, and the number of all of them.

A cut set is a set of events that makes the goal true if no other event occurs. Its probability is
that of all its events occurring, given the evidence.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice
from typing import NamedTuple

from hplp_solver.budget import Stopped
from hplp_solver.discrete.simplify import CircuitQuery
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Const, Equal, Less, Node, Not, Number
from hplp_solver.ir.problem import Bounds, Tolerance
from hplp_solver.numerics.interval import Interval
from hplp_solver.risk.events import Events
from hplp_solver.risk.families import CutSetFamily, SetFamily
from hplp_solver.risk.trees import fault_tree, module_diagrams

TYPICAL_ORDER = 8  # A product of this many factors is as many times less precise than each.
TIE = 1e-9  # Products that agree this closely may be listed in either order.
LARGEST_BATCH = 512
MOST_WITHOUT_DIAGRAM = 50  # Sets. After these, the diagram gets the rest of the time.


class RankedSet(NamedTuple):
    events: tuple[int, ...]
    bounds: Bounds


class SetRanking(NamedTuple):
    total: int | None  # The number of minimal cut sets, once it is known.
    likeliest: list[RankedSet]
    proved: bool  # Whether no other set is likelier, by more than the tolerance.


class Threshold(NamedTuple):
    """`subject` is below `limit`, or above it, where the limit counts as just off its number."""

    subject: Node
    below: bool
    limit: tuple[Number, int]


def threshold(event: Node) -> Threshold | None:
    holds = type(event) is not Not
    test = event if holds else event.args[0]
    if type(test) is Less:
        for side, other in enumerate(test.args[::-1]):
            if (limit := number_of(other)) is not None:
                nudge = 1 if test.strict == bool(side) else -1
                return Threshold(test.args[side], holds != bool(side), (limit, nudge))
    return None


def _relations(events: Events) -> tuple[list[Node], set[tuple[int, int]]]:
    """Conditions that rule out contradictory sets, and the pairs where one event implies another.

    These are the evident ones: two outcomes of one choice, or two thresholds on one quantity.
    """
    graph, nodes = events.graph, events.nodes
    outcomes: dict[Node, list[Node]] = defaultdict(list)
    tests = defaultdict(list)
    for i, node in enumerate(nodes):
        if type(node) is Equal and type(node.args[1]) is Const:
            outcomes[node.args[0]].append(node)
        elif (test := threshold(node)) and graph.defined(test.subject) is graph.true:
            tests[test.subject].append((test.limit, not test.below, i))
    apart = [pair for group in outcomes.values() for pair in combinations(group, 2)]
    implied = set()
    for group in tests.values():
        events.budget.check()
        for (_, low_above, i), (_, high_above, j) in combinations(sorted(group), 2):
            if low_above == high_above:
                implied.add((j, i) if low_above else (i, j))
            elif high_above:
                apart.append((nodes[i], nodes[j]))
    apart += [(nodes[i], graph.negate(nodes[j])) for i, j in implied]
    return [graph.negate(graph.conjoin(pair)) for pair in apart], implied


def cut_sets(events: Events, top: int, tolerance: Tolerance) -> Iterator[SetRanking]:
    """Ever better rankings. It ends once one is proved and meets the tolerance, or is stopped."""
    constraints, implied = _relations(events)
    formula = events.graph.conjoin([events.formula, *constraints])
    budget = events.budget
    tree = fault_tree(formula, events.nodes, budget)
    early, tried = SetRanking(None, [], False), False
    for diagrams in module_diagrams(tree, len(events.nodes), budget):
        if not (diagrams or tried):
            tried = True
            for likeliest, proved in _without_diagram(events, tree, top, tolerance):
                yield (early := SetRanking(None, _shortened(likeliest, implied), proved))
    whole = CutSetFamily(diagrams, len(events.nodes), budget)
    total = whole.count()
    yield early._replace(total=total)
    for likeliest, proved in _rankings(events, whole, top, tolerance):
        yield SetRanking(total, _shortened(likeliest, implied), proved)


def _without_diagram(
    events: Events, tree: CircuitQuery, top: int, tolerance: Tolerance
) -> Iterator[tuple[list[RankedSet], bool]]:
    """Ever longer lists, since each set may take seconds."""
    from hplp_solver.risk.maxsat import MaxSatFamily

    if not tree.circuit.cycle:
        family, length = MaxSatFamily(tree.circuit, tree.queries[0], events.budget), 0
        with suppress(Stopped):
            while length < min(top, MOST_WITHOUT_DIAGRAM):
                length = min(length + 1 + length // 2, top)
                yield from _rankings(events, family, length, tolerance)


def _rankings(
    events: Events, family: SetFamily, top: int, tolerance: Tolerance
) -> Iterator[tuple[list[RankedSet], bool]]:
    """The likeliest sets, and whether they are proved to be."""
    share = TYPICAL_ORDER
    while True:
        close = Tolerance(tolerance.absolute / share, tolerance.relative / share)
        for marginals in events.marginals(close):
            ranker = _Ranker(events, family, marginals[:, 1], close)
            yield (latest := next(ranker.rankings(top, tolerance, solving=False)))
            if _settled(*latest, tolerance):
                return
        for latest in () if events.independent else ranker.rankings(top, tolerance):
            yield latest
        if _settled(*latest, tolerance):
            return
        if share > max(len(events.nodes), TYPICAL_ORDER) or events.credal:
            raise Stopped("precision")
        share *= TYPICAL_ORDER


def _settled(likeliest: list[RankedSet], proved: bool, tolerance: Tolerance) -> bool:
    return proved and all(tolerance.met(cut.bounds) for cut in likeliest)


def _shortened(cuts: list[RankedSet], implied: set[tuple[int, int]]) -> list[RankedSet]:
    """Leaves out the events that others of the same set imply."""
    if not implied:
        return cuts
    return [
        RankedSet(tuple(j for j in members if not any((i, j) in implied for i in members)), bounds)
        for members, bounds in cuts
    ]


class _Ranker:
    """Draws sets in the order of a bound from above, until no later one can be among the best.

    By Hoelder's inequality, k or fewer events of one group occur together with at most the
    product of the k-th roots of their probabilities.
    """

    def __init__(
        self, events: Events, family: SetFamily, marginals: Interval, close: Tolerance
    ) -> None:
        self._events, self._family, self._marginals, self._close = events, family, marginals, close
        self._joint: dict[tuple[int, ...], Bounds] = {}

    def rankings(
        self, top: int, tolerance: Tolerance, solving: bool = True
    ) -> Iterator[tuple[list[RankedSet], bool]]:
        events = self._events
        orders = {
            group: max(self._family.heaviest([own is group for own in events.groups]), 1)
            for group, size in events.sizes.items()
            if size > 1
        }
        uppers = zip(self._marginals.hi.tolist(), events.groups, strict=True)
        candidates = self._family.likeliest([p ** (1 / orders.get(g, 1)) for p, g in uppers])
        drawn = deque(islice(candidates, top + 1))
        best: list[RankedSet] = []
        size, rival = top, 0.0  # The most that a set that was passed over can have.
        while True:
            batch = [drawn.popleft()[1] for _ in range(min(size, len(drawn)))]
            for _ in self._solve(batch) if solving else [None]:
                ranked = sorted([*best, *map(self._weighed, batch)], key=_rank)
                passed = max([rival, *(cut.bounds.upper for cut in ranked[top:])])
                bar = ranked[:top][-1].bounds if ranked else Bounds(0.0, 0.0)
                bar_height = bar.lower * (1 + TIE) + 2 * tolerance.allowed(bar.lower)
                exhausted = not drawn or drawn[0][0] <= bar_height
                yield ranked[:top], exhausted and passed <= bar_height
            if exhausted:
                return
            best, rival, size = ranked[:top], passed, min(2 * size + 8, LARGEST_BATCH)
            drawn.extend(islice(candidates, size))

    def _parts(self, members: Sequence[int]) -> list[tuple[int, ...]]:
        parts = defaultdict(list)
        for event in members:
            parts[self._events.groups[event]].append(event)
        return list(map(tuple, parts.values()))

    def _solve(self, batch: list[list[int]]) -> Iterator[None]:
        """Finds the joint probabilities of dependent events, and yields as they tighten."""
        events = self._events
        parts = {part: None for members in batch for part in self._parts(members) if len(part) > 1}
        fresh = [part for part in parts if part not in self._joint]
        conditions = [events.graph.conjoin(events.nodes[i] for i in part) for part in fresh]
        for rows in events.probabilities(conditions, self._close) if fresh else [[]]:
            self._joint.update(zip(fresh, rows, strict=True))
            yield

    def _weighed(self, members: Sequence[int]) -> RankedSet:
        self._events.budget.check()
        product = Interval.exact(1)
        for part in self._parts(members):
            if len(part) == 1:
                product *= self._marginals[part[0]]
            else:
                joint = self._joint.get(part, Bounds(0.0, 1.0))
                product *= Interval(joint.lower, min(joint.upper, *self._marginals.hi[list(part)]))
        return RankedSet(tuple(members), Bounds(float(product.lo), float(product.hi)))


def _rank(cut: RankedSet) -> tuple[float, int, tuple[int, ...]]:
    """Sets that differ only by rounding go by their order."""
    middle = (cut.bounds.lower + cut.bounds.upper) / 2
    return -round(math.log(middle), 10) if middle else math.inf, len(cut.events), cut.events
