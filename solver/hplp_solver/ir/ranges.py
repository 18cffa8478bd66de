"""The ranges of operators and of ground expressions, as intervals."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import mul, truediv

import numpy as np

from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import (
    Apply,
    Cases,
    Const,
    Enclosed,
    Node,
    Select,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.operators import Operator
from hplp_solver.numerics.interval import INF, WHOLE_LINE, Interval, outward


def _modulo(x: Interval, y: Interval) -> Interval:
    limits = y.hull(Interval.exact(0))
    turns = outward.floor(x / y)
    return (x - y * turns).clip(limits.lo, limits.hi)


def _reciprocal(x: Interval) -> Interval:
    """Of the positive part of x."""
    return (1 / x.clip(0.0, INF)).clip(0.0, INF)


RULES: dict[Operator, Callable[..., Interval]] = {
    op.MUL: mul,
    op.DIV: truediv,
    op.POW: outward.power,
    op.ABS: outward.abs,
    op.MIN: lambda *xs: reduce(outward.minimum, xs),
    op.MAX: lambda *xs: reduce(outward.maximum, xs),
    op.SQRT: outward.sqrt,
    op.EXP: outward.exp,
    op.LOG: outward.log,
    op.XLOGY: outward.xlogy,
    op.SIN: outward.sin,
    op.COS: outward.cos,
    op.TAN: outward.tan,
    op.ATAN: outward.atan,
    op.LGAMMA: outward.lgamma,
    op.PI: lambda: outward.pi,
    op.SIGN: lambda x: x.map(np.sign),
    op.FLOOR: outward.floor,
    op.TRUNCATE: lambda x: x.map(np.trunc),
    op.MOD: _modulo,
}


def _tan_slope(x: Interval) -> Interval:
    value = outward.tan(x)
    return Interval.where(value.hi < INF, 1 + outward.square(value), WHOLE_LINE)  # Poles jump.


# Each encloses (f(a) - f(b)) / (a - b) for all a and b in both the interval and f's domain.
SLOPES: dict[Operator, Callable[[Interval], Interval]] = {
    op.ABS: lambda x: Interval(np.where(x.lo >= 0, 1.0, -1.0), np.where(x.hi < 0, -1.0, 1.0)),
    op.SQRT: lambda x: _reciprocal(2 * outward.sqrt(x)),
    op.EXP: outward.exp,
    op.LOG: _reciprocal,
    op.SIN: outward.cos,
    op.COS: lambda x: -outward.sin(x),
    op.TAN: _tan_slope,
    op.ATAN: lambda x: 1 / (1 + outward.square(x)),
    op.LGAMMA: outward.digamma,
}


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
        case Sum():
            return sum(map(mul, args, node.weights), Interval.exact(node.offset))
        case Apply() if node.operator is op.MUL and node.args[0] is node.args[1]:
            return outward.square(args[0])
        case Apply() if node.operator in RULES:
            return RULES[node.operator](*args)
        case Var() if node.family.kind != "vector":
            least, greatest = node.family.support(*args)
            return Interval(
                -INF if least is None else Interval.of(least).lo,
                INF if greatest is None else Interval.of(greatest).hi,
            )
        case Cases() | Select():
            values = node.args[1:] if type(node) is Select else (*node.args[1::2], node.args[-1])
            numbers = [ranges[v] for v in values if type(v) is not Const or _is_numeric(v)]
            return reduce(Interval.hull, numbers) if numbers else WHOLE_LINE
    return WHOLE_LINE


def _is_numeric(constant: Const) -> bool:
    return constant.boolean or is_number(constant.value)
