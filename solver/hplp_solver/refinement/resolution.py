"""How fine the lattices must be, and how much of the tails they may leave out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from hplp_solver.integration import boxes, tables
from hplp_solver.integration.evaluator import Evaluator
from hplp_solver.integration.placement import GRID_RATIO
from hplp_solver.integration.plan import Integral, Plan
from hplp_solver.numerics.mass import UP, Mass, times_up
from hplp_solver.trampoline import Steps

MOST_CELLS = 1 << 19
MOST_DIRECT_CELLS = 140_000  # Beyond this only the FFT is fast enough.
MOST_KEPT_CELLS = 1 << 22  # Over the tables that are kept at once.
CELLS_PER_LINK = 4  # A chain of tables that is coarser than this says nothing.
TAIL_SHARE = 3e-4  # Of the error allowed; each table multiplies what those under it left out.
CAUTION = 0.03  # Tails shrink this much faster than the gap has to.
LEAST_TAIL = 1e-280
FFT_NOISE = 1e-10
MOST_GROWTH = {1: 16.0, 2: 3.0, 3: 2.0}  # Of the resolution in one round, by the power of its cost.
MOST_GRID_RESOLUTION = 4000  # For tables of two real numbers: about 100 MB each.
TABLE_ERROR = 1e3  # About what a table adds to an error, times the square of its cells.
NEGLIGIBLE = 0.02  # With less of a gap than this in the tables, the boxes alone are refined.
RARE = Decimal("1e-4")


class Demand(NamedTuple):
    """An integral that reads tables, and the gap wanted of it; None at its first evaluation."""

    plan: Plan
    mass: Mass
    axes: int
    target: Decimal | None


def _power(table: Plan) -> int:
    """The power of the resolution that a table's cost grows with."""
    if type(table) is not Integral:
        return 1
    arguments = table.whole.count(False) if table.whole else 1
    summed = any(not (law.discrete and table.whole) for law in table.laws)
    return 3 if arguments > 1 else max(arguments + summed, 1)


def _growth(demand: Demand, power: int, table_error: float) -> float:
    """Errors fall with the square of the resolution; it rises only as fast as boxes can follow."""
    _, mass, axes, target = demand
    if target is None:
        return 1.0
    if not target.is_finite() or _lost_in_tails(demand):
        return 2.0
    if axes >= 2 and table_error < NEGLIGIBLE * float(UP.divide(mass.gap, mass.hi)):
        return 1.05
    most = min(MOST_GROWTH[power], 1.2 * boxes.MOST_GROWTH ** (1 / max(axes, 1)))
    return min(max(1.1 * math.sqrt(float(UP.divide(mass.gap, target))), 1.2), most)


def _lost_in_tails(demand: Demand) -> bool:
    """A small probability with no digit known yet is hidden by what the lattices leave out."""
    return demand.plan.bounded and times_up(demand.mass.lo, Decimal(100)) < demand.mass.hi < RARE


def _accuracy(demand: Demand, present: float) -> float:
    """The error that tables may add, for functions of size 1. They now add at most `present`."""
    plan, mass, _, target = demand
    if target is None or not target.is_finite():
        return 1.0
    if _lost_in_tails(demand):
        return float(mass.hi) ** 2
    needed = float(target if plan.bounded else UP.divide(target, mass.hi))
    # A long product of likely factors is small too, but needs no far tails. Digits show that.
    if 0 < mass.gap < mass.lo:
        return max(needed, present * CAUTION * float(UP.divide(target, mass.gap)))
    return needed


def rebuild_tables(evaluator: Evaluator, demands: Sequence[Demand]) -> Steps[None]:
    plans = [demand.plan for demand in demands]
    under = tables.tables_under(plans)
    power = max(map(_power, under), default=2)
    dense = power > 1
    error = TABLE_ERROR * len(under) * ((GRID_RATIO if dense else 1) / evaluator.resolution) ** 2
    cells = evaluator.resolution * max(_growth(demand, power, error) for demand in demands)
    least = 0 if dense else CELLS_PER_LINK * tables.longest_chain(plans)
    most = min(MOST_CELLS, max(MOST_KEPT_CELLS // (tables.kept_count(plans) + 1), 1024))
    if any(type(table) is Integral and table.whole.count(False) > 1 for table in under):
        most = min(most, MOST_GRID_RESOLUTION)
    evaluator.resolution = int(min(max(cells, least), most))

    present = evaluator.tail * (len(under) + 1) / TAIL_SHARE
    accuracy = min(_accuracy(demand, present) for demand in demands)
    tail = min(evaluator.tail, TAIL_SHARE * accuracy / (len(under) + 1))
    evaluator.tail = max(
        tail / (30 if evaluator.deep else 3), LEAST_TAIL
    )  # Weights may lift tails.
    tiny = evaluator.deep or accuracy < FFT_NOISE
    evaluator.direct = tiny and evaluator.resolution <= MOST_DIRECT_CELLS
    return tables.build(evaluator, plans)
