"""The arithmetic of closed plans: their values from their parts', and each part's influence."""

from __future__ import annotations

from decimal import Decimal
from functools import reduce

from hplp_solver.integration.plan import Constant, Frechet, Meet, Mix, Plan, Product, Total
from hplp_solver.numerics.mass import NIL, UNIT, UP, Mass, times_up


def combined(plan: Plan, parts: list[Mass]) -> Mass:
    match plan:
        case Constant():
            return plan.mass
        case Product():
            return reduce(Mass.times, map(Mass.power, parts, (k for _, k in plan.factors)))
        case Total():
            return reduce(Mass.plus, parts)
        case Mix():
            chance, yes, no, *rest = parts
            return reduce(Mass.meet, (other.mix(no, yes) for other in rest), chance.mix(yes, no))
        case Frechet() if plan.conjunction:
            misses = reduce(Mass.plus, map(Mass.complement, parts))
            return Mass(misses.complement().lo, min(part.hi for part in parts))
        case Frechet():
            return Mass(max(part.lo for part in parts), reduce(Mass.plus, parts).hi)
    return reduce(Mass.meet, parts)


def influences(plan: Plan, mass: Mass, parts: list[Mass]) -> list[Decimal]:
    """About how much the plan moves with each of its parts."""
    if type(plan) is Product:
        others = [UP.divide(mass.hi, part.hi) if part.hi else NIL for part in parts]
        return [
            UNIT if x.is_nan() else times_up(x, Decimal(k))
            for x, (_, k) in zip(others, plan.factors, strict=True)
        ]
    if type(plan) is Mix:
        chance, yes, no, *rest = parts
        lead = max(UP.subtract(yes.hi, no.lo), UP.subtract(no.hi, yes.lo))
        by_rest = bool(rest) and rest[0].hi < chance.hi
        return [
            NIL if by_rest else lead,
            chance.hi,
            chance.complement().hi,
            *(lead if by_rest else NIL for _ in rest),
        ]
    if type(plan) is Meet:  # The first part is always refined, the second while it gives an end.
        return [UNIT, UNIT if parts[1].lo == mass.lo or parts[1].hi == mass.hi else NIL]
    return [UNIT] * len(parts)
