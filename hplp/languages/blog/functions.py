"""BLOG's operators and built-in functions on numbers, timesteps, strings, sets and arrays."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Builtin
from hplp.languages.blog.display import spelled
from hplp.languages.blog.sets import Fold
from hplp.languages.blog.types import (
    ANY,
    ARRAY,
    BOOLEAN,
    INTEGER,
    MATRIX,
    REAL,
    SET,
    STRING,
    TIMESTEP,
    Type,
    set_of,
)
from hplp.languages.blog.values import Single, Union
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Const, Node, is_number
from hplp_solver.ir.operators import Operator

MAX_STRING = 1_000_000
HALF = Fraction(1, 2)

Lower = Callable[..., Any]


def applying(operator: Operator) -> Lower:
    return lambda call, *args: call.graph.apply(operator, *args)


def element(container: Type, *_: Type) -> Type:
    return container.element


def _same(call: BuiltinCall, x: Node) -> Node:
    return x


def _subtract(call: BuiltinCall, x: Node, y: Node) -> Node:
    return call.graph.subtract(x, y)


def _multiply(call: BuiltinCall, x: Node, y: Node) -> Node:
    product = call.graph.multiply(x, y)
    value = number_of(product) or 0
    if max(abs(value.numerator), value.denominator).bit_length() > op.MAX_POWER_BITS:
        problem = f"a product has more than {op.MAX_POWER_BITS:,} bits"
        raise LimitError(problem, hint="work with its logarithm")
    return product


def _quotient(call: BuiltinCall, x: Node, y: Node) -> Node:
    """Integer division. The added half keeps rounding errors from crossing a whole number."""
    graph = call.graph
    nudged = graph.linear([(1, x), (HALF, graph.apply(op.SIGN, x))])
    return graph.apply(op.TRUNCATE, graph.divide(nudged, y))


def _remainder(call: BuiltinCall, x: Node, y: Node) -> Node:
    """Has the sign of x."""
    graph = call.graph
    size = graph.apply(op.MOD, graph.apply(op.ABS, x), graph.apply(op.ABS, y))
    return graph.multiply(graph.apply(op.SIGN, x), size)


def _timestep(lower: Lower) -> Lower:
    """There is no time before @0."""

    def checked(call: BuiltinCall, *args: Node) -> Node:
        time, build = lower(call, *args), call.build
        return build.choose([(build.less(build.zero, time, strict=False), time)], call.graph.null)

    return checked


def _step(by: int) -> Lower:
    return _timestep(lambda call, time: call.graph.linear([(1, time)], by))


def _round(call: BuiltinCall, x: Node) -> Node:
    return call.graph.apply(op.FLOOR, call.graph.linear([(1, x)], HALF))


def _atan2(call: BuiltinCall, y: Node, x: Node) -> Node:
    graph, zero, pi = call.graph, call.build.zero, call.graph.apply(op.PI)
    steep = graph.apply(op.ATAN, graph.divide(x, y))
    branches = [
        (graph.less(zero, x), graph.apply(op.ATAN, graph.divide(y, x))),
        (graph.less(zero, y), graph.linear([(HALF, pi), (-1, steep)])),
        (graph.less(y, zero), graph.linear([(-HALF, pi), (-1, steep)])),
        (graph.conjoin([graph.less(x, zero), graph.equal(y, zero)]), pi),
        (graph.conjoin([graph.equal(x, zero), graph.equal(y, zero)]), zero),
    ]
    return graph.cases(branches, graph.null)


def _join(call: BuiltinCall, left: Node, right: Node) -> Node:
    def join(a: Any, b: Any) -> Node:
        if len(a.value) + len(b.value) > MAX_STRING:
            raise LimitError(f"a string has more than {MAX_STRING:,} characters")
        return call.graph.const(a.value + b.value)

    return call.build.spread_all([left, right], join, STRING)


def _to_string(call: BuiltinCall, x: Any) -> Node:
    return spelled(call.universe, x, call.expression.args[0].type)


def _sum(call: BuiltinCall, bag: Any) -> Node:
    total = call.sets.total._replace(kind=REAL)
    return call.sets.fold(bag, total, lambda x: x)


def _first(call: BuiltinCall, bag: Any) -> Any:
    """The first member, or null."""
    build, sets, graph = call.build, call.sets, call.graph
    kind = call.expression.args[0].type.element
    if type(bag) is Union:  # By which part is present, which is far simpler than by counting.
        branches = []
        for condition, part in bag.parts:
            filled = build.guarded(partial(_nonempty, call, part), BOOLEAN, condition)
            here = graph.conjoin([condition, filled])
            branches.append((here, build.guarded(partial(_first, call, part), kind, here)))
        return build.choose(branches, graph.null)
    filled = build.less(build.zero, sets.size(bag))
    first = build.guarded(lambda: sets.member(bag, build.zero, kind), kind, filled)
    return build.choose([(filled, first)], graph.null)


def _only(call: BuiltinCall, bag: Any) -> Any:
    alone = call.build.equal(call.sets.size(bag), call.build.one)
    return call.build.choose([(alone, _first(call, bag))], call.graph.null)


def _extreme(operator: Operator, call: BuiltinCall, bag: Any) -> Node:
    parts: Any = bag.parts if type(bag) is Union else []
    if (
        all(
            type(p) is Single and type(p.member) is Const and is_number(p.member.value)
            for _, p in parts
        )
        and parts
    ):
        # The first that is present, in order of size.
        ordered = sorted(parts, key=lambda p: p[1].member.value, reverse=operator is op.MAX)
        return call.build.choose([(here, part.member) for here, part in ordered], call.graph.null)

    def combine(nodes: Any) -> Node:
        nodes = list(dict.fromkeys(nodes))
        return call.graph.apply(operator, *nodes) if nodes[1:] else nodes[0]

    return call.sets.fold(bag, Fold(combine, _first(call, bag), REAL), lambda x: x)


def _matrix_sum(call: BuiltinCall, bag: Any) -> Node:
    build = call.build

    def combine(blocks: Any) -> Node:
        total = blocks[0]
        for block in blocks[1:]:
            total = build.matrix(matrices.ADD, [total, block])
        return total

    zeros = build.matrix(matrices.SCALE, [_first(call, bag)], build.zero)
    return call.sets.fold(bag, Fold(combine, zeros, MATRIX), lambda x: x)


def check_index(index: Any, length: int) -> int:
    if type(index.value) is not int or not 0 <= index.value < length:
        problem = f"index {index.value} is outside an array of length {length}"
        raise ModelError(problem, hint="indices are whole numbers from 0")
    return index.value


def item(call: BuiltinCall, array: Any, index: Node) -> Any:
    build, kind = call.build, call.expression.type

    def entry(items: Any) -> Any:
        if items is call.graph.null:
            return items
        return build.spread_all([index], lambda i: items[check_index(i, len(items))], kind)

    return build.open(array, entry, kind)


def _length(call: BuiltinCall, array: Any) -> Node:
    def length(items: Any) -> Node:
        return items if type(items) is Const else call.graph.const(len(items))

    return call.build.open(array, length, INTEGER)


def distinct_object(first: int, length: int, call: BuiltinCall, index: Node) -> Node:
    """An element of an array of distinct objects."""

    def number(i: Const) -> Node:
        return call.graph.const(first + check_index(i, length))

    return call.build.spread_all([index], number, call.expression.type)


def _nonempty(call: BuiltinCall, bag: Any) -> Node:
    return call.sets.exists(bag, lambda _: call.graph.true)


def _is_one(call: BuiltinCall, x: Node) -> Node:
    build = call.build
    extent = build.supports.extent(x)
    return build.equal(x, build.one) if extent == (0, 1) else build.less(build.zero, x)


def _indicator(call: BuiltinCall, x: Node) -> Node:
    return call.build.indicator(x)


NOT = Builtin("!", (BOOLEAN,), BOOLEAN, lambda c, x: c.graph.negate(c.build.truth(x)))
NONEMPTY = Builtin("exists", (SET,), BOOLEAN, _nonempty)
SIZE = Builtin("size", (SET,), INTEGER, lambda c, bag: c.sets.size(bag))
CONVERSIONS: dict[tuple[Type, Type], Lower] = {
    (BOOLEAN, INTEGER): _indicator,
    (BOOLEAN, REAL): _indicator,
    (INTEGER, BOOLEAN): _is_one,
}

_NUMBERS = (INTEGER, REAL)
_RING = {"+": lambda call, x, y: call.graph.add(x, y), "-": _subtract, "*": _multiply}
_WHOLE = {**_RING, "/": _quotient, "%": _remainder}
_REAL = {**_RING, "/": applying(op.DIV), "%": _remainder, "^": applying(op.POW)}

FUNCTIONS = [
    NOT,
    SIZE,
    *(Builtin(name, (INTEGER, INTEGER), INTEGER, lower) for name, lower in _WHOLE.items()),
    *(Builtin(name, (REAL, REAL), REAL, lower) for name, lower in _REAL.items()),
    *(Builtin(name, (TIMESTEP, INTEGER), TIMESTEP, _timestep(f)) for name, f in _WHOLE.items()),
    Builtin("-", (TIMESTEP, TIMESTEP), INTEGER, _subtract),
    Builtin("+", (STRING, STRING), STRING, _join),
    *(Builtin("-", (t,), t, lambda c, x: c.graph.scale(-1, x)) for t in _NUMBERS),
    *(Builtin("+", (t,), t, _same) for t in _NUMBERS),
    Builtin("@", (INTEGER,), TIMESTEP, _timestep(_same)),
    Builtin("prev", (TIMESTEP,), TIMESTEP, _step(-1)),
    Builtin("next", (TIMESTEP,), TIMESTEP, _step(1)),
    Builtin("e", (), REAL, lambda c: c.graph.apply(op.EXP, c.build.one)),
    Builtin("pi", (), REAL, applying(op.PI)),
    *(Builtin(name, (REAL,), REAL, applying(operator)) for name, operator in op.SPELLINGS.items()),
    *(Builtin("abs", (t,), t, applying(op.ABS)) for t in _NUMBERS),
    *(
        Builtin("NonNegPart", (t,), t, lambda c, x: c.graph.apply(op.MAX, x, c.build.zero))
        for t in _NUMBERS
    ),
    Builtin("atan2", (REAL, REAL), REAL, _atan2),
    Builtin("round", (REAL,), INTEGER, _round),
    Builtin("floor", (REAL,), INTEGER, applying(op.FLOOR)),
    Builtin("ceil", (REAL,), INTEGER, lambda c, x: c.graph.ceiling(x)),
    Builtin("toInt", (BOOLEAN,), INTEGER, _indicator),
    Builtin("toReal", (REAL,), REAL, _same),
    Builtin("toString", (ANY,), STRING, _to_string),
    Builtin("isEmptyString", (STRING,), BOOLEAN, lambda c, x: c.build.equal(x, c.graph.const(""))),
    Builtin("sum", (set_of(REAL),), REAL, _sum),
    Builtin("sum", (set_of(MATRIX),), MATRIX, _matrix_sum),
    *(
        Builtin(operator.name, (set_of(t),), element, partial(_extreme, operator))
        for operator in (op.MIN, op.MAX)
        for t in (REAL, TIMESTEP)
    ),
    *(
        Builtin(operator.name, (t, t), t, applying(operator), repeats=True)
        for operator in (op.MIN, op.MAX)
        for t in (*_NUMBERS, TIMESTEP)
    ),
    Builtin("iota", (SET,), element, _only),
    Builtin("size", (ARRAY,), INTEGER, _length),
    Builtin("[]", (ARRAY, INTEGER), element, item),
]
