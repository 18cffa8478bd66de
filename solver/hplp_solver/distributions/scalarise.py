"""Rewrites small matrices entry by entry, so that what handles scalars can handle them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hplp_solver.distributions import CATEGORICAL, chains
from hplp_solver.distributions.terms import Terms, factored_total
from hplp_solver.distributions.vector import Discrete, pack
from hplp_solver.ir import matrices as mx
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Lookup,
    Node,
    Pending,
    Select,
    Var,
    postorder,
)
from hplp_solver.ir.parts import branches_of, with_branches
from hplp_solver.ir.problem import Problem, Row

MOST_ENTRIES = 1024
# These only add, multiply and move entries, so they run on arrays of terms as they are.
ALGEBRA = (
    mx.ADD, mx.SHIFT, mx.SCALE, mx.PRODUCT, mx.TRANSPOSE, mx.COLUMN, mx.VSTACK, mx.HSTACK,
    mx.ROWS, mx.COLUMNS, mx.REPEAT, mx.ROW_SUMS, mx.COLUMN_SUMS, mx.TOTAL, mx.TRACE, mx.ONLY_ENTRY,
)  # fmt: skip
ENTRYWISE = {mx.ABS: op.ABS, mx.EXP: op.EXP, mx.LOG: op.LOG}


def scalarised(problem: Problem) -> Problem:
    """The same problem. A matrix that is large, or whose shape is not evident, stays whole."""
    rewrite = rewriter(problem.graph)

    def rows(given: Sequence[Row]) -> tuple[Row, ...]:
        return tuple(row._replace(node=rewrite(row.node)) for row in given)

    parts = {name: rows(getattr(problem, name)) for name in ("queries", "evidence", "log_weights")}
    return replace(problem, **parts)  # type: ignore[arg-type]


def rewriter(graph: Graph) -> Callable[[Node], Node]:
    return graph.memo.setdefault(_Rewriter, _Rewriter(graph))


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.ops = graph, Terms(graph)
        self.new: dict[Node, Node] = {}
        self.infinite: set[Node] = set()  # The new nodes that may take endlessly many values.
        self.assembled: dict[Node, Node] = {}  # For a choice among matrices, the matrix of choices.

    def __call__(self, root: Node) -> Node:
        for node in postorder([root], lambda n: n not in self.new):
            if node not in self.new:
                plain = self.graph.rebuild(node, [self.new[arg] for arg in node.args])
                self.new[node] = new = self._opened(plain) or plain
                endless = type(node) is Var and node.family.kind not in ("boolean", "index")
                if not new.boolean and (endless or not self.infinite.isdisjoint(plain.args)):
                    self.infinite.add(new)
        return self.new[root]

    def _rows(self, node: Node) -> list[list[Node]] | None:
        return mx.spelled_out(self.graph, self.assembled.get(node, node), MOST_ENTRIES)

    def _opened(self, node: Node) -> Node | None:
        graph = self.graph
        match node:
            case Var():
                return self._variable(node)
            case Apply() | Equal() if self.infinite.isdisjoint(node.args):
                return None  # Choices among constant matrices are worked out case by case.
            case Apply() if node.operator is mx.ENTRY:
                return self._entry(*node.args)
            case Apply() if node.operator in ALGEBRA or node.operator in ENTRYWISE:
                return self._algebra(node)
            case Cases() | Select():
                self._note_selection(node)
            case Equal():
                return self._equality(*node.args)
            case And():
                return chains.observed_shares(graph, node.args)
            case Pending():
                token = _Rewriter, node.token
                return graph.pending(token, node.args[0], node.args[1], lambda: self(node.expand()))
            case Lookup():
                return graph.lookup(
                    (_Rewriter, node.token), node.args[0], lambda key: self(node.branch(key)),
                    node.boolean,
                )  # fmt: skip
        return None

    def _variable(self, node: Var) -> Node | None:
        graph = self.graph
        if isinstance(node.family, Discrete) and (rows := self._rows(node.args[0])):
            weights = [weight for row in rows for weight in row]
            total = graph.apply(op.ABS, factored_total(graph, weights))
            shares = [graph.divide(weight, total) for weight in weights]
            return graph.variable(node.name, CATEGORICAL, shares, node, node.span, node.guard)
        entries = chains.entries(graph, node, [self.assembled.get(arg, arg) for arg in node.args])
        return pack(graph, [[entry] for entry in entries]) if entries else None

    def _entry(self, matrix: Node, row: Node, column: Node) -> Node | None:
        graph = self.graph
        if not (rows := self._rows(matrix)):
            return None
        i, j = number_of(row), number_of(column)
        if i not in range(len(rows)) or j not in range(len(rows[0])):
            return None  # The operator reports an index out of range.
        entry = rows[int(i)][int(j)]  # type: ignore[arg-type]
        return graph.cases([(graph.defined(matrix), entry)], graph.null)

    def _algebra(self, node: Apply) -> Node | None:
        graph, operands = self.graph, []
        for position, arg in enumerate(node.args):
            value: Any = self._rows(arg)
            if value:
                value = [list(map(self.ops.wrap, row)) for row in value]
            elif position and (value := number_of(arg)) is None:
                value = self.ops.wrap(arg) if node.operator in (mx.SHIFT, mx.SCALE) else None
            if value is None:
                return None
            operands.append(np.array([value], object))
        if scalar := ENTRYWISE.get(node.operator):
            result = np.frompyfunc(lambda x: self.ops.apply(scalar, x), 1, 1)(*operands)
        elif (result := node.operator.array(*operands)) is None or result.size > MOST_ENTRIES:
            return None
        nodes = np.frompyfunc(self.ops.node, 1, 1)(result)[0]
        whole = pack(graph, nodes.tolist()) if result.ndim == 3 else nodes
        exists = graph.conjoin(map(graph.defined, node.args))
        return whole if exists is graph.true else self._where(exists, whole)

    def _where(self, condition: Node, value: Node) -> Node:
        guarded = self.graph.cases([(condition, value)], self.graph.null)
        self._note_selection(guarded)
        return guarded

    def _note_selection(self, node: Node) -> None:
        graph, values = self.graph, branches_of(node)
        branches = {x: self._rows(x) for x in values if x is not graph.null}
        shapes = {rows and (len(rows), len(rows[0])) for rows in branches.values()}
        if len(shapes) != 1 or not (shape := shapes.pop()):
            return

        def entry(i: int, j: int) -> Node:
            entries = (rows[i][j] if (rows := branches.get(x)) else x for x in values)
            return with_branches(graph, node, entries)

        rows = [[entry(i, j) for j in range(shape[1])] for i in range(shape[0])]
        self.assembled[node] = pack(graph, rows)

    def _equality(self, left: Node, right: Node) -> Node | None:
        graph, first, second = self.graph, self._rows(left), self._rows(right)
        if first and right is graph.null:
            return graph.negate(graph.defined(left))
        if not (first and second):
            return None
        if left in self.assembled and type(right) is Const:  # Each branch is observed on its own.
            tests = (self._equality(x, right) or graph.equal(x, right) for x in branches_of(left))
            return with_branches(graph, left, tests)
        neither = graph.conjoin(graph.negate(graph.defined(side)) for side in (left, right))
        if list(map(len, first)) != list(map(len, second)):
            return neither
        pairs = (
            pair for rows in zip(first, second, strict=True) for pair in zip(*rows, strict=True)
        )
        return graph.disjoin(
            [chains.observed_shares(graph, [graph.equal(*pair) for pair in pairs]), neither]
        )
