"""Log densities as operators of the ground model."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from hplp_solver.conditioning.power_mean import ELEMENTS_AT_ONCE, LogPowerMean, intervals, row_sums
from hplp_solver.distributions import EXPONENTIAL, GAUSSIAN, GUMBEL, NORMAL, WEIBULL
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.terms import Terms
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Node, Number, Sum, postorder
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms, flattened
from hplp_solver.numerics.interval import INF, Interval, outward

NEGLIGIBLE_LOG = -1e200
LEAST_SCALE = (
    1e-12  # Relative to the data. Below it, their rounding would hide the density's shape.
)


@dataclass(frozen=True, eq=False)
class Observed(Operator):
    """The log density at args[0] for the parameters args[1:], as the planner sees it.

    Given `data`, it is the sum over all those values, and args are the parameters alone.
    """

    family: Family = field(kw_only=True)
    data: tuple[Number, ...] | None = field(kw_only=True, default=None)


@dataclass(frozen=True, eq=False)
class LogDensity(Operator):
    """Equal to its formula args[0], which is poor on wide cells; the family has the true range.

    Its other args and `data` are those of an `Observed`.
    """

    family: Family = field(kw_only=True)
    data: Interval | None = field(kw_only=True, default=None)

    @staticmethod
    def of(operator: Observed) -> LogDensity:
        data = intervals(operator.data) if operator.data else None
        return LogDensity(
            operator.name, operator.array, domain=None, family=operator.family, data=data
        )

    def _range(self, *args: Interval) -> Interval:
        """Its upper end is kept finite below, so that sums of many cannot overflow."""
        image = self.family.log_density_range(*args)
        most = image.hi
        if (steepness := self.family.steepness(args[0])) is not None:
            most = np.fmin(most, (outward.log(steepness) + outward.log(args[1])).hi)
        return Interval(image.lo, np.maximum(most, NEGLIGIBLE_LOG))

    def range(self, args: Sequence[Interval]) -> Interval:
        if (data := self.data) is None:
            return self._range(*args)
        total = _summed(self._range, data, args)
        if (summits := self.family.summit(data)) is None:
            return total
        # With each value at its best location the sum is concave in the log of the scale. So if
        # it still rises beyond the greatest scale, it is lower at all smaller ones, down to 0.
        *others, scale = args
        widest = np.maximum(scale.hi, LEAST_SCALE * np.max(summits.magnitude()))
        here, beyond = (
            _summed(self._at_best_location, data, [*others, Interval.point(widest * stretch)])
            for stretch in (1, 2)
        )
        rising = here.hi <= np.maximum(beyond.lo, NEGLIGIBLE_LOG / 2)  # A wider scale fits better.
        rising = rising & np.isfinite(widest)  # At infinity both are 0, which says nothing.
        return Interval(total.lo, np.fmin(total.hi, np.where(rising, here.hi, INF)))

    def _at_best_location(self, x: Interval, *args: Interval) -> Interval:
        *shapes, location, scale = args
        summit = self.family.summit(x)
        assert summit is not None
        return self._range(x, *shapes, summit.clip(location.lo, location.hi), scale)


def _summed(
    function: Callable[..., Interval], data: Interval, args: Sequence[Interval]
) -> Interval:
    """The sum of function(x, *args) over the data."""
    count = len(data.lo)
    shape = np.broadcast_shapes(*(np.shape(arg.lo) for arg in args))
    step = max(ELEMENTS_AT_ONCE // int(np.prod(shape)), 1)
    columns = [arg.map(lambda end: np.asarray(end)[..., None]) for arg in args]
    total = Interval.point(0.0)
    for start in range(0, count, step):
        total = total + row_sums(function(data[start : start + step], *columns))
    return total


def observation(graph: Graph, family: Family, data: tuple[Number, ...] | None = None) -> Operator:
    key = Observed, family, data
    return graph.memo.setdefault(
        key, Observed(f"log {family.name} density", np.add, domain=None, family=family, data=data)
    )


def observed(
    forms: Forms, family: Family, value: Node, parameters: Sequence[Node]
) -> tuple[Node, Node]:
    """The condition that `value` is in the support, and its log density there."""
    graph = forms.graph
    least, most = (
        end if isinstance(end, Node | None) else graph.const(end)
        for end in family.support(*parameters)
    )
    inside = [forms.less(a, b, strict=False) for a, b in ((least, value), (value, most)) if a and b]
    return forms.conjoin(inside), graph.apply(observation(graph, family), value, *parameters)


def greatest(root: Node) -> float:
    """An upper bound on a log weight."""
    ranges: dict[Node, Interval] = {}
    for node in postorder([root], lambda n: not n.boolean):
        if type(node) is Apply and isinstance(node.operator, Observed):
            args = [enclose(arg, ranges) for arg in node.args]
            ranges[node] = LogDensity.of(node.operator).range(args)
    return float(enclose(root, ranges).hi)


def spelled_out(forms: Forms, weight: Node) -> Node:
    """A weight without free variables, ready to be evaluated. NULL is the logarithm of 0."""
    terms, offset = flattened(weight)
    return forms.graph.linear([(scale, _spelled_out(forms, term)) for scale, term in terms], offset)


def _spelled_out(forms: Forms, node: Node) -> Node:
    if type(node) is not Apply or not isinstance(operator := node.operator, Observed):
        return node
    graph, family, ops = forms.graph, operator.family, Terms(forms.graph)
    args = list(map(ops.wrap, node.args))
    if operator.data is None:
        formula = ops.node(family.log_density(ops, *args))
    elif family is WEIBULL and len(operator.data) > 1 and min(operator.data) > 0:
        return _weibull(forms, operator.data, *node.args)
    else:
        counts = Counter(operator.data).items()
        each = [(n, ops.node(family.log_density(ops, ops.constant(x), *args))) for x, n in counts]
        formula = _collected(forms, graph.linear(each))
    fixed_scale = family in (NORMAL, GAUSSIAN) and not forms.mask(node.args[-1])
    if fixed_scale or not forms.mask(node):  # Then the formula's own range is tight.
        return formula
    tight = graph.memo.setdefault((LogDensity, operator), LogDensity.of(operator))
    return graph.apply(tight, formula, *node.args)


def _weibull(forms: Forms, data: tuple[Number, ...], shape: Node, scale: Node) -> Node:
    """The mean log density is log k - k m - H(k) + t - exp(t) - mean(log x), at any size of data.

    Here H is the `LogPowerMean`, m = mean(log(max(x) / x)) and t = H(k) - k log(scale / max(x)).
    Written with exponential and Gumbel densities, each part has a tight range.
    """
    graph, count = forms.graph, len(data)
    operator = graph.memo.setdefault((LogPowerMean, data), LogPowerMean.of(data))

    def constant(token: Hashable, value: Interval) -> Node:
        return graph.enclosed((operator, token), Fraction(value.lo), Fraction(value.hi))

    def density(family: Family, *args: Node) -> Node:
        return _spelled_out(forms, graph.apply(observation(graph, family), *args))

    spread = constant("spread", (-row_sums(operator.logs) / count).clip(0.0, INF))
    if forms.mask(shape):
        mean = graph.apply(operator, shape)
    else:
        fixed = enclose(shape).clip(0.0, INF)
        mean = constant(shape, operator.at(fixed.lo)[0].hull(operator.at(fixed.hi)[0]))
    log_top = graph.apply(op.LOG, graph.const(max(data)))
    stretch = graph.linear([(1, graph.apply(op.LOG, scale)), (-1, log_top)])
    minus_t = graph.linear([(1, graph.multiply(shape, stretch)), (-1, mean)])
    parts = (
        density(EXPONENTIAL, spread, shape),
        density(GUMBEL, minus_t, forms.zero, graph.const(1)),
    )
    return graph.linear(
        [*((count, part) for part in (*parts, spread)), (-count, mean), (-count, log_top)]
    )


def _collected(forms: Forms, formula: Node) -> Node:
    """Adds up the constant factors of like terms, which leaves the sufficient statistics."""
    graph, one = forms.graph, forms.graph.const(1)
    factors: dict[Node, list[tuple[Number, Node]]] = defaultdict(list)
    stack: list[tuple[Number, Node, Node]] = [(1, one, formula)]
    while stack:
        scale, factor, node = stack.pop()
        operator = node.operator if type(node) is Apply else None
        if not forms.mask(node):
            factors[one].append((scale, graph.multiply(factor, node)))
        elif type(node) is Sum:
            factors[one].append((scale * node.offset, factor))
            stack += [
                (scale * own, factor, arg) for own, arg in zip(node.weights, node.args, strict=True)
            ]
        elif operator is op.MUL and not all(map(forms.mask, node.args)):
            fixed, moving = sorted(node.args, key=forms.mask)
            stack.append((scale, graph.multiply(factor, fixed), moving))
        elif operator is op.DIV and node.args[0] is not one and not forms.mask(node.args[0]):
            stack.append(
                (scale, graph.multiply(factor, node.args[0]), graph.divide(one, node.args[1]))
            )
        else:
            factors[node].append((scale, factor))
    return graph.add(
        *(graph.multiply(graph.linear(parts), node) for node, parts in factors.items())
    )
