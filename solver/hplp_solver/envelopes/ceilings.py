"""Bounds on a log weight over the whole space, which cover what lies outside an envelope."""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.conditioning.density import Observed, greatest
from hplp_solver.conditioning.stacks import stacked
from hplp_solver.distributions import GUMBEL, LAPLACE, LOGISTIC, STUDENT_T
from hplp_solver.distributions.family import Family
from hplp_solver.ir.nodes import Apply, Node
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward
from hplp_solver.planning.moments import log_root_mean_square

LEAST_REACH, MOST_REACH = 4.0, 1000.0
MOST_COEFFICIENTS = 20
LIGHT_TAILED = (GUMBEL, LAPLACE, LOGISTIC)  # Their standard densities are below exp(-|z|).


class Ceiling(NamedTuple):
    """Logs of the weight's greatest value and of its root mean square; either may be infinite."""

    greatest: float
    typical: float

    def within(self, log_chance: Interval) -> float:
        """Bounds the log of the weight's integral over an event, also by Cauchy and Schwarz."""
        return float(min((log_chance + self.greatest).hi, (log_chance * 0.5 + self.typical).hi))

    def reach(self, size: int, log_mass: float) -> float:
        """Of a cube outside which the integral is about at most this."""
        depth = min(self.greatest - log_mass, 2 * (self.typical - log_mass)) + math.log(size + 1)
        return min(max(math.sqrt(2 * max(depth, 0.0)), LEAST_REACH), MOST_REACH)


def ceiling_of(forms: Forms, weight: Node) -> Ceiling:
    """From the families' own bounds on their densities, which formulas would lose."""
    own = stacked(forms, weight)
    if (most := greatest(own)) == INF:
        most = _with_regressions(forms, weight)
    return Ceiling(most, log_root_mean_square(forms, own) if most == INF else INF)


def _with_regressions(forms: Forms, weight: Node) -> float:
    """Bounds the observations that share a scale together, since that scale may near 0."""
    terms, offset = flattened(weight)
    groups: dict[tuple[Family, Node, tuple[Node, ...]], list[Node]] = defaultdict(list)
    rest = []
    for count, term in terms:
        law = term.operator if type(term) is Apply and type(count) is int and count > 0 else None
        if isinstance(law, Observed) and law.family in (*LIGHT_TAILED, STUDENT_T):
            value, *shape, location, scale = term.args
            groups[law.family, scale, tuple(shape)] += [forms.subtract(value, location)] * int(
                count
            )
        else:
            rest.append((count, term))
    total = Interval.point(greatest(stacked(forms, forms.sum(rest, offset))))
    for (family, _, shapes), residuals in groups.items():
        total += _regression(family, list(map(enclose, shapes)), residuals)
    return float(total.hi)


def _regression(family: Family, shapes: list[Interval], residuals: list[Node]) -> Interval:
    """Each density is at most its peak over the scale, and at most c / |z| ** k over the scale.

    The second serves for the residuals that cannot be small. With the right k, the scale cancels.
    """
    if not (misfits := _misfits(residuals)):
        return WHOLE_LINE
    power = Interval.exact(Fraction(len(residuals), len(misfits)))
    peak = family.log_density_range(WHOLE_LINE, *shapes, Interval.exact(0), Interval.exact(1))
    peak = Interval.point(peak.hi)
    if family in LIGHT_TAILED:
        log_c = power * (outward.log(power) - 1)
    elif power.hi <= (shapes[0] + 1).lo:
        log_c = peak + power * outward.log(shapes[0]) / 2
    else:
        return WHOLE_LINE
    tails = (log_c - power * outward.log(Interval.exact(misfit)) for misfit in misfits)
    return sum(tails, peak * (len(residuals) - len(misfits)))


def _misfits(residuals: list[Node]) -> list[Fraction]:
    """For each of some disjoint groups of linear forms, a size that one of them always reaches.

    Gaussian elimination finds a combination of each group in which every variable cancels.
    """
    found = []
    pivots: dict[Node, dict[object, Fraction]] = {}
    for index, residual in enumerate(residuals):
        terms, offset = flattened(residual)
        # Its coefficients by node, its constant under None, and its combination by index.
        row: dict[object, Fraction] = {None: Fraction(offset), index: Fraction(1)}
        row |= {node: Fraction(weight) for weight, node in terms}
        for node, pivot in pivots.items():
            factor = row.get(node, 0) / pivot[node]
            row |= {key: row.get(key, 0) - factor * own for key, own in pivot.items()}
        if left := [key for key, own in row.items() if own and isinstance(key, Node)]:
            if len(pivots) < MOST_COEFFICIENTS:
                pivots[left[0]] = row
        elif row[None]:
            found.append(abs(row[None]) / sum(abs(row[key]) for key in row if type(key) is int))
            pivots = {}
    return found
