"""The weights of a finite variable's values, as nodes and as enclosed logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Enclosed, Node, Sum, Var, postorder
from hplp_solver.ir.parts import states_of
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval, outward
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.risk.thresholds import MOST_STATES

MOST_EXCESS = 1e-9  # Weights may miss a total of 1 by this much, as they may elsewhere.


class ValueWeight(NamedTuple):
    """A node with no random variable under it. NULL is a weight of 0."""

    node: Node
    is_log: bool = False


def weights_of(graph: Graph, variable: Var, parameters: Sequence[Node]) -> list[ValueWeight]:
    """For each of `states_of` the variable."""
    if variable.family.kind == "count":
        mass, spell = observation(graph, variable.family), Speller(Signs(graph))
        values = map(graph.const, states_of(variable, MOST_STATES) or ())
        return [ValueWeight(spell(graph.apply(mass, value, *parameters)), True) for value in values]
    nodes = list(parameters)
    numbers = [number for number in map(number_of, nodes) if number is not None]
    if variable.boolean:
        nodes.insert(0, graph.linear([(-1, nodes[0])], 1))
    elif len(numbers) == len(nodes) and (total := sum(numbers)) != 1:
        if abs(float(total) - 1) > MOST_EXCESS:
            raise TooWide
        nodes = [graph.scale(1 / Fraction(total), node) for node in nodes]
    return [
        ValueWeight(n.args[0], True)
        if type(n) is Apply and n.operator is op.EXP
        else ValueWeight(n)
        for n in nodes
    ]


class Logarithms:
    """Raises `TooWide` for a weight that is invalid or may be 0, which is left to the solver."""

    def __init__(self, graph: Graph) -> None:
        self._known = {
            ValueWeight(graph.null, is_log): (-math.inf, 0.0) for is_log in (False, True)
        }
        self._ranges: dict[Node, Interval] = {}

    def __call__(self, weights: Sequence[ValueWeight]) -> tuple[np.ndarray, float]:
        """The logarithms, and a bound on the error of each."""
        for weight in weights:
            if weight not in self._known:
                self._known[weight] = self._enclosed(*weight)
        logs, errors = zip(*map(self._known.__getitem__, weights), strict=True)
        return np.array(logs), max(errors)

    def _enclosed(self, node: Node, is_log: bool) -> tuple[float, float]:
        if not is_log and (number := number_of(node)) is not None and number >= 0:
            if not number:
                return -math.inf, 0.0
            top, bottom = math.log(number.numerator), math.log(number.denominator)
            return top - bottom, roundoff(top + bottom)
        if any(type(part) not in (Const, Enclosed, Sum, Apply) for part in postorder([node])):
            raise TooWide
        ends = enclose(node, self._ranges)
        if (ends.hi == -math.inf) if is_log else (ends.lo == ends.hi == 0):
            return -math.inf, 0.0
        if not is_log and not ends.lo > 0:
            raise TooWide
        ends = ends if is_log else outward.log(ends)
        low, high = float(ends.lo), float(ends.hi)
        if not 0 <= high - low < math.inf:
            raise TooWide
        return low / 2 + high / 2, (high - low) / 2 + roundoff(max(-low, high))
