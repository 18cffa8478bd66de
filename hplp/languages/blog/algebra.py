"""BLOG's operators and built-in functions on matrices."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hplp.languages.blog.builder import is_assembled
from hplp.languages.blog.calls import BuiltinCall
from hplp.languages.blog.core import Builtin
from hplp.languages.blog.functions import Lower, check_index
from hplp.languages.blog.parser import NUMERAL, parse_number
from hplp.languages.blog.types import (
    ANY,
    COUNTS,
    INTEGER,
    MATRIX,
    REAL,
    STRING,
    TIMESTEP,
    Type,
    array_of,
)
from hplp.languages.input_files import read_text
from hplp_solver.errors import ModelError, Span
from hplp_solver.ir import matrices as mx
from hplp_solver.ir import operators
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import Const, Node, Number
from hplp_solver.ir.operators import Operator


def _on_blocks(operator: Operator) -> Lower:
    return lambda call, *blocks: call.build.matrix(operator, blocks)


def _with_number(operator: Operator, call: BuiltinCall, m: Node, x: Node) -> Node:
    return call.build.matrix(operator, [m], x)


_scale, _shift = partial(_with_number, mx.SCALE), partial(_with_number, mx.SHIFT)


def _negate(call: BuiltinCall, m: Node) -> Node:
    return _scale(call, m, call.graph.const(-1))


def _whole(size: Any) -> int:
    if type(size.value) is not int:
        raise ModelError(f"a size or position must be a whole number, not {size.value}")
    return size.value


def _sized(make: Callable[..., Node]) -> Lower:
    """For functions of a matrix whose other arguments decide the shape of the result."""

    def lower(call: BuiltinCall, m: Node, *sizes: Node) -> Node:
        def branch(*known: Const) -> Node:
            return make(call, m, *(call.graph.const(_whole(size)) for size in known))

        return call.build.spread_all(sizes, branch, MATRIX)

    return lower


def _rows(call: BuiltinCall, m: Node, first: Node, last: Node | None = None) -> Node:
    return call.build.matrix(mx.ROWS, [m], first, last or first)


def _columns(call: BuiltinCall, m: Node, first: Node, last: Node | None = None) -> Node:
    return call.build.matrix(mx.COLUMNS, [m], first, last or first)


def _block(call: BuiltinCall, m: Node, top: Node, left: Node, bottom: Node, right: Node) -> Node:
    return _columns(call, _rows(call, m, top, bottom), left, right)


def _repeat(call: BuiltinCall, m: Node, down: Node, across: Node) -> Node:
    if call.build.zero in (down, across):
        return call.graph.null
    return call.build.matrix(mx.REPEAT, [m], down, across)


def _filled(fill: Callable[..., Any], square: bool, call: BuiltinCall, *sizes: Node) -> Node:
    def make(*known: Const) -> Node:
        rows = _whole(known[0])
        columns = _whole(known[1]) if known[1:] else rows if square else 1
        mx.check_size(rows, columns)
        entries = fill((rows, columns), dtype=int)
        return call.graph.const(Matrix(entries)) if entries.size else call.graph.null

    return call.build.spread_all(sizes, make, MATRIX)


def _extent(axis: int, call: BuiltinCall, m: Node) -> Node:
    if (shape := call.build.shape(m)) and call.build.defined(m) is call.graph.true:
        return call.graph.const(shape[axis])
    return call.graph.apply((mx.HEIGHT, mx.WIDTH)[axis], m)


def entry(call: BuiltinCall, m: Node, row: Node, column: Node) -> Node:
    """Plain selection where the entries are at hand, since bounds can be had on that."""
    build, shape = call.build, call.build.shape(m)
    assembled = is_assembled(m)
    if not shape or not (assembled or type(m) is Const or type(row) is type(column) is Const):
        return call.graph.apply(mx.ENTRY, m, row, column)

    def at(i: Const, j: Const) -> Node:
        position = check_index(i, shape[0]), check_index(j, shape[1])
        if assembled:
            return m.args[1 + position[0] * shape[1] + position[1]]
        return call.graph.apply(mx.ENTRY, m, i, j)

    return build.spread_all([row, column], at, REAL)


def flat_entry(call: BuiltinCall, m: Node, index: Node) -> Node:
    """Counts down the columns."""
    build, shape = call.build, call.build.shape(m)
    if shape and 1 in shape:
        return entry(call, m, *((index, build.zero) if shape[1] == 1 else (build.zero, index)))
    return entry(call, build.matrix(mx.COLUMN, [m]), index, build.zero)


def _first_entry(call: BuiltinCall, m: Node) -> Node:
    return entry(call, m, call.build.zero, call.build.zero)


def _to_integer(call: BuiltinCall, x: Node) -> Node:
    kind = call.expression.args[0].type
    if kind.declared or kind in (INTEGER, TIMESTEP):
        return x
    if kind not in (REAL, ANY, MATRIX, COUNTS):
        raise ModelError(f"toInt cannot convert a {kind}")
    return call.graph.apply(operators.TRUNCATE, x if kind in (REAL, ANY) else _first_entry(call, x))


def _only_entry(call: BuiltinCall, m: Node) -> Node:
    shape = call.build.shape(m)
    if shape and shape != (1, 1):
        problem = f"a number is needed here, but this is a {shape[0]}x{shape[1]} matrix"
        raise ModelError(problem, hint="pick an entry, as in m[0][0]")
    return _first_entry(call, m) if shape else call.graph.apply(mx.ONLY_ENTRY, m)


def _side_by_side(call: BuiltinCall, array: Any) -> Node:
    def stack(ms: Any) -> Node:
        return ms if type(ms) is Const else call.build.matrix(mx.HSTACK, ms)

    return call.build.open(array, stack, MATRIX)


def assemble(rows: int, call: BuiltinCall, *entries: Node) -> Node:
    return call.build.assemble(rows, entries) if entries else call.graph.null


def _load(call: BuiltinCall, name: Node) -> Node:
    def load(name: Any) -> Node:
        path = name.value
        if not os.path.isfile(path):
            path = os.path.join(os.path.dirname(call.expression.span.file), path)
        if not os.path.isfile(path):
            hint = "paths start from the working directory, or else from the model's"
            raise ModelError(f"there is no file {name.value}", hint=hint)
        return call.graph.const(Matrix(_read_rows(path, call)))

    return call.build.spread_all([name], load, MATRIX)


def _read_rows(file: str, call: BuiltinCall) -> list[list[Number]]:
    text = read_text(file)
    rows: list[list[Number]] = []
    for number, line in enumerate(text.split("\n"), 1):
        call.build.instances.budget.check()
        row = []
        line = re.split("[#%]", line)[0]
        if (comma := re.search("[0-9],[0-9]", line)) and re.search(r"[0-9]\s+[-+.0-9]", line):
            span, hint = Span(file, number, comma.start() + 2, text), "write 0.5, not 0,5"
            raise ModelError("this row has both commas and spaces between its numbers", span, hint)
        for word in re.finditer(r"[^\s,]+", line):
            span = Span(file, number, word.start() + 1, text)
            if not re.fullmatch(f"[+-]?{NUMERAL}", word[0]):
                raise ModelError("this is not a number", span, "a row is numbers between spaces")
            row.append(parse_number(word[0], span))
        if rows and row and len(row) != len(rows[0]):
            problem = f"this row has {len(row)} numbers, but the first has {len(rows[0])}"
            raise ModelError(problem, Span(file, number, 1, text))
        if row:
            rows.append(row)
            mx.check_size(len(rows), len(row))
    if not rows:
        raise ModelError(f"{file} holds no numbers")
    return rows


CONVERSIONS: dict[tuple[Type, Type], Lower] = {
    (REAL, MATRIX): partial(assemble, 1),
    (INTEGER, MATRIX): partial(assemble, 1),
    (MATRIX, REAL): _only_entry,
    (array_of(MATRIX), MATRIX): _side_by_side,
    (array_of(COUNTS), MATRIX): _side_by_side,
}

_M, _MM, _MX, _XM = (MATRIX,), (MATRIX, MATRIX), (MATRIX, REAL), (REAL, MATRIX)
_TO_MATRIX = {
    "inv": mx.INVERSE, "transpose": mx.TRANSPOSE, "diag": mx.DIAGONAL, "rowsum": mx.ROW_SUMS,
    "colsum": mx.COLUMN_SUMS, "abs": mx.ABS, "exp": mx.EXP, "log": mx.LOG,
}  # fmt: skip
_TO_REAL = {
    "det": mx.DETERMINANT, "logdet": mx.LOG_DETERMINANT, "trace": mx.TRACE,
    "matsum": mx.TOTAL, "sum": mx.TOTAL,
}  # fmt: skip
_BY_SIZES: list[tuple[str, int, Lower]] = [
    ("getrow", 1, _rows), ("getrows", 2, _rows), ("getcol", 1, _columns), ("getcols", 2, _columns),
    ("submat", 4, _block), ("repmat", 2, _repeat),
]  # fmt: skip
_FILLS: dict[str, Callable[..., Any]] = {
    "zeros": np.zeros,
    "ones": np.ones,
    "eye": lambda shape, dtype: np.eye(*shape, dtype=dtype),
}

VSTACK = Builtin("vstack", _M, MATRIX, _on_blocks(mx.VSTACK), repeats=True)
HSTACK = Builtin("hstack", _M, MATRIX, _on_blocks(mx.HSTACK), repeats=True)
FUNCTIONS = [
    Builtin("+", _MM, MATRIX, _on_blocks(mx.ADD)),
    Builtin("-", _MM, MATRIX, lambda c, a, b: c.build.matrix(mx.ADD, [a, _negate(c, b)])),
    Builtin("*", _MM, MATRIX, _on_blocks(mx.PRODUCT)),
    Builtin("+", _MX, MATRIX, _shift),
    Builtin("+", _XM, MATRIX, lambda c, x, m: _shift(c, m, x)),
    Builtin("-", _MX, MATRIX, lambda c, m, x: _shift(c, m, c.graph.scale(-1, x))),
    Builtin("-", _XM, MATRIX, lambda c, x, m: _shift(c, _negate(c, m), x)),
    Builtin("*", _MX, MATRIX, _scale),
    Builtin("*", _XM, MATRIX, lambda c, x, m: _scale(c, m, x)),
    Builtin(
        "/", _MX, MATRIX, lambda c, m, x: _scale(c, m, c.graph.apply(operators.DIV, c.build.one, x))
    ),
    Builtin("-", _M, MATRIX, _negate),
    *(Builtin(name, _M, MATRIX, _on_blocks(operator)) for name, operator in _TO_MATRIX.items()),
    *(Builtin(name, _M, REAL, _on_blocks(operator)) for name, operator in _TO_REAL.items()),
    *(Builtin(name, (MATRIX, *[INTEGER] * n), MATRIX, _sized(f)) for name, n, f in _BY_SIZES),
    *(
        Builtin(name, (INTEGER,) * n, MATRIX, partial(_filled, fill, name == "eye"))
        for name, fill in _FILLS.items()
        for n in (1, 2)
    ),
    VSTACK,
    HSTACK,
    Builtin("numrows", _M, INTEGER, partial(_extent, 0)),
    Builtin("numcols", _M, INTEGER, partial(_extent, 1)),
    Builtin("size", _M, INTEGER, lambda c, m: c.graph.multiply(_extent(0, c, m), _extent(1, c, m))),
    Builtin("toReal", _M, REAL, _first_entry),
    Builtin("toInt", (ANY,), INTEGER, _to_integer),
    Builtin("loadRealMatrix", (STRING,), MATRIX, _load),
    Builtin("[]", (MATRIX, INTEGER), REAL, flat_entry),
    Builtin("[]", (COUNTS, INTEGER), INTEGER, flat_entry),
    Builtin("[]", (MATRIX, INTEGER, INTEGER), REAL, entry),
    Builtin("[]", (COUNTS, INTEGER, INTEGER), INTEGER, entry),
]
