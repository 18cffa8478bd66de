"""A scalar law renormalised to an interval, ends included."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from hplp_solver.distributions import CATEGORICAL, UNIFORM, UNIFORM_INT
from hplp_solver.distributions.family import Arithmetic, Family, Requirement
from hplp_solver.distributions.scalar import REAL, Scalar, first_where, within
from hplp_solver.distributions.tails import log_between, middle, tail
from hplp_solver.distributions.terms import Term, Terms, check_parameters, is_whole
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Node
from hplp_solver.ir.parts import support_of
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import HUGE, INF, Interval, outward, quiet

LEAST_ACCEPTANCE = 0.1  # Below this share, inverting the CDF is quicker than drawing again.
LEAST_MASS = 1e-250  # Of a range whose quantiles the base law can still be asked for.
EMPTY = "the range must have positive probability"


def truncate(
    graph: Graph, family: Family, parameters: Sequence[Node], lo: Node | None, hi: Node | None
) -> tuple[Family, list[Node]]:
    """The family and parameters of a law cut off below `lo` and above `hi`; None cuts nothing."""
    if not isinstance(family, Scalar) or family.kind not in ("continuous", "count"):
        hint = "it takes a built-in distribution over numbers"
        raise ModelError(f"truncated cannot take {family.name}", hint=hint)
    check_parameters(graph, family, parameters)
    if family.kind == "count":
        lo = lo and (lo if is_whole(lo) else graph.ceiling(lo))
        hi = hi and (hi if is_whole(hi) else graph.floor(hi))
    own = support_of(graph, family, parameters)
    lo, hi = _inner(graph, op.MAX, lo, own[0]), _inner(graph, op.MIN, hi, own[1])
    if family in (UNIFORM, UNIFORM_INT):
        return family, [lo or parameters[0], hi or parameters[1]]
    if isinstance(family, Truncated):
        parameters, old_lo, old_hi = family.split(parameters)
        family, lo, hi = family.base, lo or old_lo, hi or old_hi
    if not (lo or hi):
        return family, list(parameters)
    cut = _family(family, bool(lo), bool(hi))
    nodes = [*parameters, *filter(None, (lo, hi))]
    fixed = all(type(node) is Const and node is not graph.null for node in nodes)
    if fixed and cut.log_mass(*map(enclose, nodes)).hi == -INF:
        raise ModelError(f"in truncated {family.name}, {EMPTY}", hint="widen it")
    return cut, nodes


def truncated_weights(
    graph: Graph, weights: Sequence[Node], values: Sequence[Node], lo: Node | None, hi: Node | None
) -> list[Node]:
    """The weights of a finite choice among numbers, after the same cut."""
    check_parameters(graph, CATEGORICAL, weights)
    zero, kept = graph.const(0), []
    for weight, x in zip(weights, values, strict=True):
        inside = graph.conjoin(graph.less(a, b, False) for a, b in ((lo, x), (x, hi)) if a and b)
        kept.append(graph.cases([(inside, weight)], zero))
    if (total := graph.add(*kept)) is zero:
        raise ModelError(f"in a truncated choice, {EMPTY}", hint="widen it")
    empty = graph.less(total, zero, strict=False)  # There the weights fail to sum to 1.
    return [graph.cases([(empty, zero)], graph.divide(weight, total)) for weight in kept]


def _inner(graph: Graph, extreme: op.Operator, cut: Node | None, own: Node | None) -> Node | None:
    """The end of the support after a cut, or None if the cut evidently removes nothing."""
    if not (cut and own):
        return cut
    removed = enclose(graph.subtract(cut, own)) * extreme.extreme
    if removed.hi <= 0 and graph.defined(cut) is graph.true:
        return None
    return cut if removed.lo >= 0 else graph.apply(extreme, cut, own)


class Truncated(Scalar):
    """Its parameters are those of `base`, then the ends that it has, which lie in the support."""

    def __init__(self, base: Scalar, left: bool, right: bool) -> None:
        self.base, self.left, self.right = base, left, right
        self.name = (
            f"{'' if left and right else 'left-' if left else 'right-'}truncated {base.name}"
        )
        self.kind, self.whole = base.kind, base.whole
        self.parameters = base.parameters + ("lower limit",) * left + ("upper limit",) * right
        self.domains = base.domains + (REAL,) * (left + right)

    def __reduce__(self) -> tuple[Any, ...]:
        return _family, (self.base, self.left, self.right)

    def split(self, parameters: Sequence[Any]) -> tuple[Sequence[Any], Any, Any]:
        """The base's parameters and both ends, None where there is no cut."""
        count = len(self.base.parameters)
        lo, hi = parameters[count] if self.left else None, parameters[-1] if self.right else None
        return parameters[:count], lo, hi

    def support(self, *parameters: Any) -> tuple[Any, Any]:
        own, lo, hi = self.split(parameters)
        least, most = self.base.support(*own)
        return lo if self.left else least, hi if self.right else most

    def requirements(self, ops: Arithmetic, *parameters: Any) -> list[Requirement]:
        found = self.base.requirements(ops, *self.split(parameters)[0])
        lo, hi = self.support(*parameters)
        if lo is not None and hi is not None:
            found.append(Requirement(hi - lo, self.kind == "continuous", EMPTY))
        return found

    def log_density(self, ops: Arithmetic, x: Any, *parameters: Any) -> Any:
        log_mass: Any
        if isinstance(ops, Terms):
            log_mass = self._log_mass_term(ops, parameters)
        else:
            log_mass = self.log_mass(*map(Interval.of, parameters))
            log_mass = log_mass if ops is outward else middle(log_mass)
        return self.base.log_density(ops, x, *self.split(parameters)[0]) - log_mass

    def _log_mass_term(self, ops: Terms, parameters: Sequence[Term]) -> Term:
        own, lo, hi = self.split(parameters)
        lo = lo - 1 if self.left and self.kind == "count" else lo

        def log_tail(end: Term, upper: bool, log: bool = True) -> Term:
            nodes = [parameter.node for parameter in own]
            return ops.wrap(tail(ops.graph, self.base, end.node, nodes, upper=upper, log=log))

        if not (self.left and self.right):
            return log_tail(lo if self.left else hi, self.left)
        # F(hi) - F(lo) in a form that cancels in neither tail.
        inner = log_tail(hi, False, False) * log_tail(lo, True, False)
        return ops.log(inner - log_tail(lo, False, False) * log_tail(hi, True, False))

    # Enclosures

    def _ends(self, parameters: Sequence[Interval], closed: bool = False) -> tuple[Any, ...]:
        """As `split`, but no cut is one at infinity. Unless `closed`, the lower end is left out."""
        own, lo, hi = self.split(parameters)
        if self.left and self.kind == "count" and not closed:
            lo = (lo - 0.5).map(np.floor)
        return own, lo or Interval.point(-INF), hi or Interval.point(INF)

    def log_mass(self, *parameters: Interval) -> Interval:
        own, lo, hi = self._ends(parameters)
        if self.left and self.right:
            return log_between(self.base, lo, hi, *own)
        return self.base.log_sf(lo, *own) if self.left else self.base.log_cdf(hi, *own)

    def _tail(self, x: Interval, upper: bool, log: bool, *parameters: Interval) -> Interval:
        own, lo, hi = self._ends(parameters)
        below = log_between(self.base, lo, outward.minimum(x, hi), *own)
        above = log_between(self.base, outward.maximum(x, lo), hi, *own)
        part, rest = (above, below) if upper else (below, above)
        # part / (part + rest) is exactly 0 and 1 beyond the ends, and has x once in each.
        share = -outward.softplus(rest - part)
        share = Interval.where(rest.hi == -INF, 0, Interval.where(part.hi == -INF, -INF, share))
        share = Interval.where((rest.hi == -INF) & (part.hi == -INF), Interval(-INF, 0.0), share)
        return share if log else outward.exp(share)

    def _log_density_range(self, x: Interval, *parameters: Interval) -> Interval:
        own, lo, hi = self._ends(parameters, closed=True)
        inside = x.clip(lo.lo, hi.hi)
        ratio = self.base.log_density_range(inside, *own) - self.log_mass(*parameters)
        most = 0.0
        if self.kind == "continuous":
            # Both terms vanish as the base leaves the range. But if its density is no lower
            # between x and an end, the mass is at least that distance times the density at x.
            falls = self.base._slopes(Interval(lo.lo, inside.hi), *own)[1] & self.left
            rises = self.base._slopes(Interval(inside.lo, hi.hi), *own)[0] & self.right
            room = np.fmax(
                np.where(falls, (inside - lo).lo, 0), np.where(rises, (hi - inside).lo, 0)
            )
            most = (-outward.log(room)).hi
        return within(ratio.clip(-INF, most), x, lo, hi)

    def _slopes(self, x: Interval, *parameters: Interval) -> tuple[Any, Any]:
        own, lo, hi = self._ends(parameters, closed=True)
        rises, falls = self.base._slopes(x, *own)
        before, after = x.hi < lo.lo, x.lo > hi.hi
        return (rises & (x.hi <= hi.lo)) | before, (falls & (x.lo >= lo.hi)) | after

    def _norm(self, order: int, *parameters: Interval) -> Interval:
        own = self.split(parameters)[0]
        scaled = self.base.norm(order, *own) * outward.exp(-self.log_mass(*parameters) / order)
        lo, hi = (Interval.of(INF if end is None else end) for end in self.support(*parameters))
        return outward.minimum(scaled, outward.abs(lo).hull(outward.abs(hi)))

    # Draws

    def sample(self, rng: np.random.Generator, size: int, *parameters: Any) -> np.ndarray:
        """Draws again what falls outside, while enough falls inside; then inverts the CDF."""
        draws, left = np.empty(size), np.arange(size)
        given = list(parameters)
        while len(left):
            own, lo, hi = self.split(given)
            draws[left] = x = self.base.sample(rng, len(left), *own)
            outside = (x < lo if self.left else False) | (x > hi if self.right else False)
            left, given = left[outside], [p[outside] if np.ndim(p) else p for p in given]
            if np.mean(outside) > 1 - LEAST_ACCEPTANCE:
                if np.any(self.log_mass(*map(Interval.point, given)).hi == -INF):
                    raise ModelError(f"in {self.name}, {EMPTY}", hint="widen it")
                draws[left] = self.quantile(1 - rng.random(len(left)), False, *given)
                break
        return draws

    @quiet
    def _quantile(self, tail: np.ndarray, upper: bool, *parameters: Any) -> np.ndarray:
        points = list(map(Interval.point, parameters))
        own, lo, hi = self._ends(points)
        # The tail of the base law on the side where the range lies has all the digits.
        right = middle(self.base.cdf(lo, *own)) > 0.5
        first, last = (
            middle(Interval.where(right, self.base.log_sf(end, *own), self.base.log_cdf(end, *own)))
            for end in ((hi, lo) if upper else (lo, hi))
        )
        target = np.logaddexp(first + np.log1p(-tail), last + np.log(tail))
        plain = self.split(parameters)[0]
        if self.kind == "continuous" and np.all(np.maximum(first, last) > np.log(LEAST_MASS)):
            sides = (self.base.quantile(np.exp(target), side, *plain) for side in (True, False))
            x = np.where(right, *sides) if np.ndim(right) else list(sides)[not right]
        else:
            x = self._bisected(target, right, own)
        ends = self._ends(points, closed=True)
        return np.clip(x, ends[1].lo, ends[2].hi)

    def _bisected(self, target: np.ndarray, right: Any, own: Sequence[Interval]) -> np.ndarray:
        """The least double at which the log of the base's tail passes `target`."""

        def value(rank: np.ndarray) -> np.ndarray:
            return np.copysign(np.abs(rank).view(float), rank)  # Doubles sort as their bits do.

        def passed(rank: np.ndarray) -> Any:
            x = Interval.point(value(np.asarray(rank, np.int64)))
            found = np.any(right) and right & (self.base.log_sf(x, *own).hi <= target)
            return found | (np.any(~right) and ~right & (self.base.log_cdf(x, *own).hi >= target))

        most = int(np.float64(HUGE).view(np.int64))
        return value(first_where(passed, -most, most))


@cache
def _family(base: Scalar, left: bool, right: bool) -> Truncated:
    return Truncated(base, left, right)
