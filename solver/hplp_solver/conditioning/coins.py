"""Turns weights that are constants into coins, which keeps discrete models propositional."""

from __future__ import annotations

import math
from collections.abc import Hashable
from fractions import Fraction

from hplp_solver.conditioning.lower import Options
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.distributions import FLIP
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import Interval, outward

LEAST_POWER_OF_TWO = -100_000


def _exp(log: Interval) -> tuple[Fraction, Fraction]:
    """Rational bounds that do not underflow."""
    power = int(max(log.hi / math.log(2), LEAST_POWER_OF_TWO))
    scaled = outward.exp(log - outward.log(Interval.point(2.0)) * power)
    return Fraction(float(scaled.lo)) * Fraction(2) ** power, Fraction(float(scaled.hi)) * Fraction(
        2
    ) ** power


def as_coins(forms: Forms, options: Options, token: Hashable) -> Node:
    """Weights that are constants act as evidence that a coin of that relative weight came up."""
    graph = forms.graph
    spelled = [
        (when, stacked(forms, value, final=True))
        for when, value in options
        if value is not graph.null
    ]
    logs = [(when, enclose(value)) for when, value in spelled if value is not graph.null]
    top = max((float(log.hi) for _, log in logs), default=0.0)
    if not math.isfinite(top):
        raise UnsupportedError(
            "the evidence observes a value whose density is infinite",
            hint="observe a small range around it",
        )
    if len(logs) == 1:
        return logs[0][0]
    parts = []
    for index, (when, log) in enumerate(logs):
        lower, upper = _exp(log - top)
        chance = graph.enclosed((token, index), min(lower, Fraction(1)), min(upper, Fraction(1)))
        parts.append(
            graph.conjoin(
                [when, graph.variable("the weight of the evidence", FLIP, [chance], (token, index))]
            )
        )
    return graph.disjoin(parts)
