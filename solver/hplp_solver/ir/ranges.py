"""The ranges of ground expressions, as intervals."""

from __future__ import annotations

from functools import reduce
from operator import mul

from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import (
    Apply,
    Cases,
    Const,
    Enclosed,
    Node,
    Pending,
    Select,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.parts import branches_of
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward


def enclose(node: Node, known: dict[Node, Interval] | None = None) -> Interval:
    """The range of `node` over the worlds where it is a number; a condition counts as 0 or 1.

    Ranges in `known` are taken as given, and those that are found are added to it.
    """
    ranges = {} if known is None else known
    if node not in ranges:
        for part in postorder([node], lambda n: n not in ranges and not n.boolean):
            if part not in ranges:
                ranges[part] = _range(part, ranges)
    return ranges[node]


def _range(node: Node, ranges: dict[Node, Interval]) -> Interval:
    if type(node) is Const and _is_numeric(node):
        return Interval.exact(node.value)  # type: ignore[arg-type]
    if node.boolean:
        return Interval(0.0, 1.0)
    args = [ranges[arg] for arg in node.args]
    match node:
        case Enclosed():
            return Interval.exact(node.lower).hull(Interval.exact(node.upper))
        case Pending() if node.outline:
            return Interval(node.outline.lo, node.outline.hi)
        case Sum():
            return sum(map(mul, args, node.weights), Interval.exact(node.offset))
        case Apply() if node.operator is op.MUL and node.args[0] is node.args[1]:
            return outward.square(args[0])
        case Apply() if node.operator.interval:
            return node.operator.interval(*args)
        case Var() if node.family.kind != "vector":
            least, greatest = node.family.support(*args)
            return Interval(
                -INF if least is None else Interval.of(least).lo,
                INF if greatest is None else Interval.of(greatest).hi,
            )
        case Cases() | Select():
            values = branches_of(node)
            numbers = [ranges[v] for v in values if type(v) is not Const or _is_numeric(v)]
            return reduce(Interval.hull, numbers) if numbers else WHOLE_LINE
    return WHOLE_LINE


def _is_numeric(constant: Const) -> bool:
    return constant.boolean or is_number(constant.value)
