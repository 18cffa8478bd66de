"""A lower bound on a union from its parts and their pairs, after Ditlevsen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.nodes import Node
from hplp_solver.numerics import special
from hplp_solver.numerics.interval import INF, Interval, outward
from hplp_solver.numerics.sums import bounded_dot, bounded_sum


class HalfSpace(NamedTuple):
    """Where slopes @ point + height >= 0. It holds a part, but for a chance of `outside`."""

    slopes: dict[Node, float]  # By the variable of each axis.
    height: float
    outside: float


def overlaps(spaces: Sequence[HalfSpace]) -> np.ndarray:
    """For each part, at least the chance that it holds together with an earlier one.

    Where two constraints hold, so does any positive combination of them.
    """
    variables = list({variable: None for space in spaces for variable in space.slopes})
    slopes = np.array([[space.slopes.get(v, 0.0) for v in variables] for space in spaces])
    _, heights, outside = (np.array(field) for field in zip(*spaces, strict=True))
    gram = bounded_dot(slopes, slopes.T)
    squares = gram.map(np.diag)
    # The multipliers of the nearest point where both hold, up to a common factor.
    own = np.maximum(gram.hi * heights - heights[:, None] * squares.hi, 0.0)
    first, second = Interval.point(own), Interval.point(own.T)
    variance = (
        first * first * squares[:, None] + second * second * squares + first * second * gram * 2
    )
    chance = special.normal((first * heights[:, None] + second * heights) / outward.sqrt(variance))
    both = np.where(own + own.T > 0, chance.hi, 1.0) + outside[:, None] + outside
    return bounded_sum(np.tril(both, -1).T).hi


def log_union(log_parts: np.ndarray, log_overlaps: np.ndarray) -> float:
    """At most the log of the union's integral, given lower bounds on the parts'."""
    if not (top := log_parts.max(initial=-INF)) > -INF:
        return -INF
    parts, shared = (outward.exp(Interval.point(logs) - top) for logs in (log_parts, log_overlaps))
    total = bounded_sum(np.maximum((parts - shared).lo, 0.0)).lo
    return float(max(top, (outward.log(total) + top).lo))
