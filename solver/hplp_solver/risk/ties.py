"""Proves that a probability equals a level exactly, which no bounds with rounding can show.

If every variable takes finitely many values with rational chances, each world's mass is a multiple
of 1 / D. A probability, conditional or not, then differs from p / q by 0 or by at least 1 / (D q).
"""

from __future__ import annotations

import math
from fractions import Fraction

from hplp_solver.budget import Budget
from hplp_solver.conditioning.stages import prepare
from hplp_solver.distributions import BINOMIAL, CATEGORICAL, FLIP, GEOMETRIC, UNIFORM_INT
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Less, Node, Var, postorder
from hplp_solver.ir.problem import Bounds, Problem

WIDEST = 1e-9  # Wider bounds can still be narrowed, and are not worth the look.
MOST_TRIALS = 64  # With more, a count's denominator is past what doubles resolve.


def equals(problem: Problem, bounds: Bounds, level: Fraction, budget: Budget) -> bool:
    """For bounds on the problem's one query."""
    lower, upper = Fraction(bounds.lower), Fraction(bounds.upper)
    if bounds.inner or not lower <= level <= upper <= lower + WIDEST:
        return False
    prepared = prepare(problem, 0, 0, budget)
    if (
        prepared.undecided
        or prepared.most_excess
        or prepared.sure.weight is not prepared.forms.zero
    ):
        return False
    reach = max(upper - level, level - lower) * level.denominator
    nodes = postorder(prepared.roots())
    for variable in (node for node in nodes if type(node) is Var):
        denominator = _denominator(variable, nodes)
        if denominator is None or (reach := reach * denominator) >= 1:
            return False
    return reach < 1


def _denominator(variable: Var, nodes: list[Node]) -> int | None:
    """Of the chances of all its values, or of the ranges that the nodes tell apart."""
    family = variable.family
    numbers = [number for arg in variable.args if (number := number_of(arg)) is not None]
    if len(numbers) < len(variable.args):
        return None
    if family is FLIP or (family is CATEGORICAL and sum(numbers) == 1):
        return math.lcm(*(number.denominator for number in numbers))
    if family is UNIFORM_INT:
        return int(numbers[1] - numbers[0]) + 1
    if family is BINOMIAL and numbers[0] <= MOST_TRIALS:
        return int(numbers[1].denominator ** int(numbers[0]))
    if family is GEOMETRIC:
        users = (node for node in nodes if variable in node.args)
        limits = [number_of(node.args[1]) if type(node) is Less else None for node in users]
        if (most := max(math.inf if x is None else x for x in limits)) <= MOST_TRIALS:
            return int(numbers[0].denominator ** (math.ceil(max(most, 0)) + 1))
    return None
