"""The importance of each basic event to a goal, in terms of P(goal | event) and its opposite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.budget import Budget, Stopped
from hplp_solver.discrete.diagrams import Diagram
from hplp_solver.errors import ModelError
from hplp_solver.ir.problem import Bounds, Tolerance
from hplp_solver.numerics.interval import INF, Interval
from hplp_solver.numerics.rounding import widened
from hplp_solver.risk.events import Events
from hplp_solver.risk.trees import fault_tree, module_diagrams

FIRST_SHARE, SHARE_GROWTH, LAST_SHARE = 4, 16, 2000  # How much tighter the inputs are made.


class Measures(NamedTuple):
    """Each is an array with an entry for each event."""

    birnbaum: Interval  # P(goal | event) - P(goal | no event)
    criticality: Interval  # birnbaum * P(event) / P(goal)
    diagnostic: Interval  # P(event | goal)
    raw: Interval  # P(goal | event) / P(goal)
    rrw: Interval  # P(goal) / P(goal | no event)


class Importances(NamedTuple):
    goal: Bounds
    chances: Interval
    measures: Measures

    def settled(self) -> np.ndarray:
        """The events that surely occur or surely do not, for which the measures mean nothing."""
        return (self.chances.hi == 0) | (self.chances.lo == 1)

    def met(self, tolerance: Tolerance) -> np.ndarray:
        """For each event. The ratios are judged by the probabilities that they are formed from."""
        measures, goal = self.measures, Interval(*map(np.float64, self.goal[:2]))
        met = np.full(len(self.chances.lo), tolerance.met(self.goal))
        for whole in measures.diagnostic, measures.raw * goal, goal * _inverse(measures.rrw):
            mass = whole.clip(0.0, 1.0)
            allowed = np.maximum(tolerance.absolute, tolerance.relative * mass.lo)
            met &= mass.hi <= mass.lo + 2 * allowed
        return met | self.settled()


def importances(events: Events, tolerance: Tolerance) -> Iterator[Importances]:
    """Ever tighter. It ends once every event meets the tolerance, or is stopped."""
    diagrams = None
    if events.independent:
        tree = fault_tree(events.formula, events.nodes, events.budget)
        with suppress(Stopped):  # If it is too large, the solver has other methods.
            *_, modules = module_diagrams(tree, len(events.nodes), events.budget)
            diagrams = [module.diagram for module in modules]
        events.budget.check()
    share = FIRST_SHARE
    while share < LAST_SHARE:
        close = Tolerance(tolerance.absolute / share, tolerance.relative / share)
        if diagrams is None:
            steps = _by_conditioning(events, close)
        else:
            steps = (_by_passes(diagrams, m, events.budget) for m in events.marginals(close))
        for found in steps:
            if not found.goal.upper:
                row = events.problem.queries[0]
                problem = f"{row.label} has probability 0, so no event is important to it"
                raise ModelError(problem, row.span, "check the goal and the evidence")
            yield found
            if found.met(tolerance).all():
                return
        if events.credal:
            break
        share *= SHARE_GROWTH
    raise Stopped("precision")


def _ratio(top: Interval, bottom: Interval) -> Interval:
    """Of two probabilities. It is infinite where only the second is surely 0."""
    quotient = (top / bottom).clip(0.0, INF)
    vanishes = bottom.hi == 0
    lower = np.where(vanishes, np.where(top.lo > 0, INF, 0.0), quotient.lo)
    return Interval(lower, np.where(bottom.lo == 0, INF, quotient.hi))


def _inverse(x: Interval) -> Interval:
    return Interval.where(x.lo == INF, 0, _ratio(Interval.exact(1), x))


# Dependent events


def _by_conditioning(events: Events, tolerance: Tolerance) -> Iterator[Importances]:
    """By Bayes' rule, every measure follows from each event's odds before and after the goal."""
    unknown = Interval(np.zeros((len(events.nodes), 2)), np.ones((len(events.nodes), 2)))
    before = after = unknown
    goal = Bounds(0.0, 1.0)

    def found() -> Importances:
        total = Interval(*map(np.float64, goal[:2]))
        raw, rrw = _ratio(after[:, 1], before[:, 1]), _ratio(before[:, 0], after[:, 0])
        remaining = _ratio(after[:, 0], before[:, 0])
        birnbaum = ((raw * total).clip(0.0, 1.0) - (remaining * total).clip(0.0, 1.0)).clip(-1, 1)
        measures = Measures(birnbaum, (1 - remaining).clip(-INF, 1.0), after[:, 1], raw, rrw)
        return Importances(goal, before[:, 1], measures)

    sides = [side for node in events.nodes for side in (events.graph.negate(node), node)]
    runs: list[Iterator[Any]] = [
        events.probabilities([events.formula], tolerance),
        events.marginals(tolerance),
        events.probabilities(sides, tolerance, given=[events.formula]),
    ]
    for step in runs[0]:  # Only a goal that is possible can be evidence.
        [goal] = step
        yield found()
        if goal.lower > 0:
            break
    for goals, marginals, rows in zip_longest(*map(_to_precision, runs)):  # None starves another.
        [goal], before = goals or [goal], marginals or before
        if rows:
            after = Interval(*np.array([row[:2] for row in rows]).T.reshape(2, -1, 2))
        yield found()


def _to_precision(run: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from run
    except Stopped as stop:
        if stop.reason != "precision":
            raise


# Independent events


def _by_passes(diagrams: Sequence[Diagram], marginals: Interval, budget: Budget) -> Importances:
    """One pass up through the modules for their probabilities, and one back for every event."""
    count = len(marginals.lo)
    size = count + len(diagrams)
    weights, given, slopes = _zeros((size, 2)), _zeros((size, 2)), _zeros(size)
    _put(weights, slice(count), marginals)
    sums = []
    for variable, diagram in enumerate(diagrams, count):
        sums.append(_upward(diagram, weights, budget))
        _put(weights, variable, sums[-1][diagram.root])
    goal = weights[-1, 1].clip(0.0, 1.0)
    # An event that no diagram has leaves the goal as it is.
    _put(given, slice(None), goal)
    _put(given, -1, Interval.point([0, 1]))
    _put(slopes, -1, Interval.exact(1))
    for variable, diagram in reversed(list(enumerate(diagrams, count))):
        inputs = list(diagram.variables)
        own_given, own_slopes = _downward(diagram, weights, sums.pop(), given[variable], budget)
        _put(given, inputs, own_given)
        _put(slopes, inputs, own_slopes * slopes[variable])
    chances, given, slopes = marginals[:, 1], given[:count].clip(0.0, 1.0), slopes[:count]
    raw = _ratio(given[:, 1], goal)
    measures = Measures(
        slopes.clip(-1.0, 1.0),
        (slopes * chances / goal).clip(-INF, 1.0),
        (raw * chances).clip(0.0, 1.0),
        raw,
        _ratio(goal, given[:, 0]),
    )
    return Importances(Bounds(float(goal.lo), float(goal.hi)), chances, measures)


def _zeros(shape: int | tuple[int, int]) -> Interval:
    return Interval(np.zeros(shape), np.zeros(shape))


def _put(array: Interval, place: object, value: Interval) -> None:
    array.lo[place], array.hi[place] = value.lo, value.hi


def _add_at(array: Interval, places: np.ndarray, terms: Interval) -> None:
    """Whoever reads a sum of n terms, none negative, must widen it by n steps."""
    np.add.at(array.lo, places, terms.lo)
    np.add.at(array.hi, places, terms.hi)


def _totals(places: np.ndarray, terms: Interval, size: int) -> Interval:
    sums = _zeros(size)
    _add_at(sums, places, terms)
    return widened(sums, np.bincount(places, minlength=size))


def _upward(diagram: Diagram, weights: Interval, budget: Budget) -> Interval:
    """For each node, the probabilities of reaching false and true. Neither is a difference."""
    sums = _zeros((len(diagram.levels), 2))
    _put(sums, slice(2), Interval.point(np.eye(2)))
    for level, layer in diagram.layers.items():
        budget.check()
        own = weights[diagram.variables[level]]
        _put(sums, layer, sums[diagram.low[layer]] * own[0] + sums[diagram.high[layer]] * own[1])
    return sums


def _downward(
    diagram: Diagram, weights: Interval, sums: Interval, outcomes: Interval, budget: Budget
) -> tuple[Interval, Interval]:
    """For each level, P(goal) with its variable false and true, and the module's derivative.

    `outcomes` holds P(goal) with the whole module false and true.
    """
    levels, depth = diagram.levels, len(diagram.variables)
    children = np.stack([diagram.low, diagram.high], axis=1)
    worth = sums[:, 0] * outcomes[0] + sums[:, 1] * outcomes[1]
    reach = _zeros(len(levels))  # The probability of passing through each node.
    parents = np.bincount(children.ravel(), minlength=len(levels))
    _put(reach, diagram.root, Interval.exact(1))
    arriving, skipping = _zeros(depth + 1), _zeros(depth)  # The goal's mass on edges, by level.
    _put(arriving, levels[diagram.root], worth[diagram.root])
    for level, variable in enumerate(diagram.variables):
        budget.check()
        _put(skipping, level, arriving[level + 1 :].map(np.sum))
        if layer := diagram.layers.get(level):
            _put(reach, layer, widened(reach[layer], parents[layer]))
            flows = reach[layer, None] * weights[variable]
            _add_at(reach, children[layer], flows)
            _add_at(arriving, levels[children[layer]], flows * worth[children[layer]])
    skipping = widened(skipping, children.size + depth)
    reach, levels, (low, high) = reach[2:], levels[2:], children[2:].T
    given = _zeros((depth, 2))
    for side, below in enumerate((low, high)):
        _put(given, (slice(None), side), _totals(levels, reach * worth[below], depth) + skipping)
    steps = reach * (sums[high, 1] - sums[low, 1]).meet(sums[low, 0] - sums[high, 0])
    rises, falls = (_totals(levels, part.clip(0.0, INF), depth) for part in (steps, -steps))
    return given, rises - falls
