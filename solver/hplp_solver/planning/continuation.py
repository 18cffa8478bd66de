"""The rest of a chain as a term of a log weight, so that each link is a small task of its own."""

from __future__ import annotations

import numpy as np

from hplp_solver.ir.nodes import Apply, Node
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics.interval import INF, Interval

# The log of what the later links are worth, given the state in its arguments.
LATER_CHANCE = Operator("later", np.add, domain=None, interval=lambda *_: Interval(-INF, 0.0))
LATER_WEIGHT = Operator("later", np.add, domain=None, interval=lambda *_: Interval(-INF, INF))


def is_continuation(node: Node) -> bool:
    return type(node) is Apply and node.operator in (LATER_CHANCE, LATER_WEIGHT)


def is_later_chance(node: Node) -> bool:
    return type(node) is Apply and node.operator is LATER_CHANCE
