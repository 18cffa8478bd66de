"""Opens a test of an extreme or a rounded value against a constant into tests of its inputs."""

from __future__ import annotations

import math
from collections.abc import Generator
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Const, Less, Node, Number
from hplp_solver.ir.parts import difference_of
from hplp_solver.normal_form.forms import ratio
from hplp_solver.trampoline import each, memoised


def opened(graph: Graph, test: Node, budget: Budget) -> Node:
    """The same condition. Each comparison is opened once, so a sorting network stays small."""
    return memoised(partial(_opened, graph), test, graph.memo.setdefault(opened, {}), budget)


def _opened(graph: Graph, test: Node) -> Generator[Node, Node, Node]:
    terms, offset = difference_of(graph, test) or ([], 0)
    if len(terms) != 1 or type(term := terms[0][1]) is not Apply:
        return test
    weight, signed = terms[0][0], term.operator is op.MUL and _is_sign(term.args[0])
    if not (signed or term.operator.extreme or term.operator is op.FLOOR):
        return test
    if type(test) is not Less and type(test.args[1]) is not Const:
        return test  # Both sides may be NULL.
    if type(test) is not Less:
        sides = (graph.less(a, b, strict=False) for a, b in (test.args, test.args[::-1]))
        return graph.conjoin((yield from each(sides)))
    limit, below, strict = ratio(-offset, weight), weight > 0, test.strict

    def compared(value: Node, end: Number = limit, strict: bool = strict) -> Node:
        low, high = (value, graph.const(end))[:: 1 if below else -1]
        return graph.less(low, high, strict)

    if term.operator is op.FLOOR:
        end = math.ceil(limit) if below == strict else math.floor(limit) + 1
        result = yield compared(term.args[0], end, below)
    elif signed:  # As in rounding halves away from 0.
        x, size, zero = term.args[0].args[0], term.args[1], graph.const(0)
        negative, positive = graph.less(x, zero), graph.less(zero, x)
        signs = negative, positive, graph.negate(graph.disjoin([negative, positive]))
        tests = yield from each(map(compared, (graph.scale(-1, size), size, zero)))
        result = graph.disjoin(map(graph.conjoin, zip(signs, tests, strict=True)))
    else:
        every = below == (term.operator.extreme > 0)
        tests = yield from each(map(compared, graph.candidates(term)))
        result = graph.conjoin(tests) if every else graph.disjoin(tests)
    return graph.conjoin([*map(graph.defined, test.args), result])


def _is_sign(node: Node) -> bool:
    return type(node) is Apply and node.operator is op.SIGN
