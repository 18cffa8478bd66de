"""Chooses among strategies, and remembers the choice for tasks that differ only in their numbers.

A remembered strategy still makes its offer from the task at hand, so only speed rests on the
memory. A run that lasts long enough to afford the skipped searches makes them after all.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from hplp_solver.integration.plan import Plan
from hplp_solver.ir.nodes import Apply, Node, Var
from hplp_solver.ir.problem import ROUTES
from hplp_solver.normal_form.forms import Forms
from hplp_solver.planning.case import Case
from hplp_solver.planning.cost import Ceiling, Offer, direct_cost
from hplp_solver.planning.merged import stands_for
from hplp_solver.trampoline import Steps

MOST_ROUTES = 20_000
# Skipped searches are made once a run has done this much work, plus this many times theirs.
GRACE, PATIENCE = 30_000, 8
MOST_REGRET = 2  # How many times dearer than the best a remembered strategy may turn out.

Strategy = Callable[[Case, Ceiling], Offer | None]


class Route(NamedTuple):
    winner: int | None  # The place of a strategy, or None to integrate the task as it stands.
    ceiling: float  # The cost that it had to beat.
    work: int  # Of the search.


class Router:
    """One planner's. Routes are in the graph's memo, which graphs of like problems may share."""

    def __init__(self, forms: Forms, strategies: Sequence[Strategy], remembers: bool) -> None:
        self._strategies, self._remembers = strategies, remembers
        self._routes: dict[int, Route] = forms.graph.memo.setdefault(ROUTES, {})
        self._unchecked: list[tuple[Case, int, float | None]] = []  # With the offer's cost.
        self._saved = 0

    def cheapest(self, case: Case) -> Steps[Plan | None]:
        """The planner's rule that takes the best offer, if there is one."""
        best = yield from self._choose(case)
        return (yield best.steps) if best else None

    def _choose(self, case: Case) -> Steps[Offer | None]:
        forms = case.forms
        # Where parameters wait for a choice, branching may be the only way.
        waiting = case.free & forms.dependent and case.free & forms.choices
        if not self._remembers or not case.sites or waiting:
            return (yield from self._search(case))[0]
        if route := self._routes.get(key := _shape(case)):
            winner, ceiling, work = route
            offer = None if winner is None else self._strategies[winner](case, lambda: ceiling)
            if offer or winner is None:
                self._unchecked.append((case, key, offer.cost if offer else None))
                self._saved += work
                return offer
        if len(self._routes) >= MOST_ROUTES:
            self._routes.clear()
        offer, self._routes[key] = yield from self._search(case)
        return offer

    def _search(self, case: Case) -> Steps[tuple[Offer | None, Route]]:
        best: Offer | None = None
        winner, beaten, asked, work = None, math.inf, math.inf, 0

        def ceiling() -> float:
            """Estimates are dear, and most tasks get no offer at all."""
            nonlocal asked
            asked = best.cost if best else direct_cost(case) if case.sites else math.inf
            return asked

        for place, strategy in enumerate(self._strategies):
            start = case.planner.work()
            if offer := strategy(case, ceiling):
                best, winner, beaten = offer, place, asked
            work += case.planner.work() - start
            yield
        return best, Route(winner, beaten, work)

    def check(self, work: float) -> Steps[bool]:
        """Makes the skipped searches if `work` affords them. True if one finds a far better way."""
        while self._unchecked and work > GRACE + PATIENCE * self._saved:
            case, key, cost = self._unchecked.pop()
            offer, self._routes[key] = yield from self._search(case)
            if offer or cost is not None:
                taken = direct_cost(case) if cost is None else cost
                if taken > MOST_REGRET * (offer.cost if offer else direct_cost(case)):
                    return True
        return False


def _shape(case: Case) -> int:
    """A hash of the task without its numbers and names, and of the planner's options."""
    forms, nodes = case.forms, list(dict.fromkeys(case.task))
    places = {node: place for place, node in enumerate(nodes)}
    spelled: list[Hashable] = [case.planner.tail, case.planner.switches]
    for node in nodes:
        for arg in node.args:
            if arg not in places and forms.packed(arg):
                places[arg] = len(nodes)
                nodes.append(arg)
        spelled.append((_label(forms, node), *map(places.get, node.args)))
    return hash(tuple(spelled))


def _label(forms: Forms, node: Node) -> Hashable:
    if type(node) is Var:
        meaning = stands_for(node)
        return node.family.name, node.family.kind, meaning and forms.free(meaning).bit_count()
    return node.operator.name if type(node) is Apply else type(node).__name__
