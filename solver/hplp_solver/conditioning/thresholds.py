"""Opens a test of an extreme or a rounded value into tests of its inputs."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial

from hplp_solver.budget import Budget
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Apply, Const, Less, Node, Not, Or
from hplp_solver.ir.parts import difference_of
from hplp_solver.normal_form.forms import ratio
from hplp_solver.trampoline import each, memoised


def opened(graph: Graph, condition: Node, budget: Budget) -> Node:
    """The same condition. Each comparison is opened once, so a sorting network stays small."""
    return memoised(partial(_opened, graph), condition, graph.memo.setdefault(opened, {}), budget)


def _opened(graph: Graph, test: Node) -> Generator[Node, Node, Node]:
    if type(test) in (And, Or, Not):
        return graph.rebuild(test, (yield from each(test.args)))
    terms, offset = difference_of(graph, test) or ([], 0)
    found = [(weight, term) for weight, term in terms if _opens(term)]
    if len(found) != 1 or (type(test) is not Less and type(test.args[1]) is not Const):
        return test  # Two would multiply each other's cases, and NULL equals NULL.
    if type(test) is not Less:
        sides = (graph.less(a, b, strict=False) for a, b in (test.args, test.args[::-1]))
        return graph.conjoin((yield from each(sides)))
    [(weight, term)] = found
    others = ((ratio(-own, weight), node) for own, node in terms if node is not term)
    limit, below = graph.linear(others, ratio(-offset, weight)), weight > 0

    def compared(value: Node, end: Node = limit, strict: bool = test.strict) -> Node:
        return graph.less(value, end, strict) if below else graph.less(end, value, strict)

    if candidates := graph.candidates(term):
        assert type(term) is Apply
        tests = yield from each(map(compared, candidates))
        result = (graph.conjoin if below == (term.operator.extreme > 0) else graph.disjoin)(tests)
    elif type(limit) is not Const:
        return test
    elif len(term.args) == 1:  # A floor.
        last = graph.last_whole_below(limit, below == test.strict)
        result = yield compared(term.args[0], graph.linear([(1, last)], 1), below)
    else:
        x, size, zero = term.args[0].args[0], term.args[1], graph.const(0)
        negative, positive = graph.less(x, zero), graph.less(zero, x)
        signs = negative, positive, graph.negate(graph.disjoin([negative, positive]))
        tests = yield from each(map(compared, (graph.scale(-1, size), size, zero)))
        result = graph.disjoin(map(graph.conjoin, zip(signs, tests, strict=True)))
    return graph.conjoin([*map(graph.defined, test.args), result])


def _opens(term: Node) -> bool:
    """An extreme, a floor, or a size with a sign, as in rounding halves away from 0."""
    if type(term) is not Apply:
        return False
    signed = term.operator is op.MUL and _is_sign(term.args[0])
    return signed or term.operator is op.FLOOR or bool(term.operator.extreme)


def _is_sign(node: Node) -> bool:
    return type(node) is Apply and node.operator is op.SIGN
