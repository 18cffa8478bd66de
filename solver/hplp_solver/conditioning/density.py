"""Log densities as operators of the ground model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hplp_solver.distributions import arrays
from hplp_solver.distributions.family import Family
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.parts import support_limits
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import Interval, outward, quiet

NEGLIGIBLE_LOG = -1e200


@dataclass(frozen=True, eq=False)
class Observed(Operator):
    """The log density at args[0] for the parameters args[1:]; NULL outside the support."""

    family: Family = field(kw_only=True)


@quiet
def _values(family: Family, x: Any, *parameters: Any) -> Any:
    least, most = family.support(*parameters)
    inside = (True if least is None else least <= x) & (True if most is None else x <= most)
    return np.where(inside, family.log_density(arrays, x, *parameters), np.nan)


@quiet
def _enclosure(family: Family, x: Interval, *parameters: Interval) -> Interval:
    """Its upper end is kept finite below, so that sums of many cannot overflow."""
    image = family.log_density_range(x, *parameters)
    most = image.hi
    if (steepness := family.steepness(x)) is not None:
        most = np.fmin(most, (outward.log(steepness) + outward.log(parameters[0])).hi)
    return Interval(image.lo, np.maximum(most, NEGLIGIBLE_LOG))


def observation(graph: Graph, family: Family) -> Operator:
    if (Observed, family) not in graph.memo:
        graph.memo[Observed, family] = Observed(
            f"log {family.name} density",
            partial(_values, family),
            domain=None,
            interval=partial(_enclosure, family),
            family=family,
        )
    return graph.memo[Observed, family]


def observed(
    forms: Forms, family: Family, value: Node, parameters: Sequence[Node]
) -> tuple[Node, Node]:
    """The condition that `value` is in the support, and its log density there."""
    limits = support_limits(forms.graph, family, value, parameters)
    inside = [forms.less(a, b, strict=False) for a, b in limits]
    log = forms.graph.apply(observation(forms.graph, family), value, *parameters)
    return forms.conjoin(inside), log


def greatest(root: Node) -> float:
    """An upper bound on a log weight."""
    return float(enclose(root).hi)


def at_most(graph: Graph, log: Node, most: float) -> Node:
    """The same value, with an upper bound made evident. The margin covers its sums in floats."""
    return graph.apply(op.MIN, log, graph.const(math.ceil(most + abs(most) / 1e6) + 1))
