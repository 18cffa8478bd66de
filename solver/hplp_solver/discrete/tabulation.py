"""Finds the conditional tables of a Bayesian network that is written with a draw for each row.

Each node is tabulated over the tables below it. A draw that one node alone reads stays in that
node's cells, as a value, and the node then becomes a table whose rows are the laws of its cells.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.marginals import marginals
from hplp_solver.discrete.model import SLACK
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.errors import ModelError
from hplp_solver.ir import nodes as ir
from hplp_solver.ir.conditional_tables import ConditionalTable
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, Node, Var, postorder
from hplp_solver.ir.parts import conjuncts, tests_of
from hplp_solver.ir.problem import Bounds, Problem
from hplp_solver.numerics.products import SMALLEST_FLOAT_WEIGHT

MOST_CELLS = 1 << 13
LEAST_WEIGHT = Fraction(SMALLEST_FLOAT_WEIGHT)
MOST_ENTRIES = 3e8  # Of an elimination. Past this, a BDD may well be quicker.
GATES = {Const, ir.Param, ir.And, ir.Or, ir.Not, ir.Equal, ir.Less, ir.Sum, ir.Cases, ir.Select}


class NodeGrid(NamedTuple):
    scope: tuple[int, ...]  # The numbers of some tables, in rising order.
    cells: np.ndarray  # Of nodes, by the states of those tables.
    random: bool = False  # Whether a cell holds a draw.


def tabulated(graph: Graph, roots: Sequence[Node], budget: Budget) -> list[Node]:
    """Nodes with the same joint law, each a selection on one table. Or it raises `TooWide`."""
    nodes = postorder(roots)
    finite = (
        type(node) in GATES or (type(node) is Var and node.family.kind in ("boolean", "index"))
        for node in nodes
    )
    if not all(finite) or not any(type(node) in (ir.Cases, ir.Select) for node in nodes):
        raise TooWide
    tables = _Tables(graph, budget)
    uses = Counter([*roots, *(arg for node in nodes for arg in set(node.args))])
    try:
        for node in nodes:
            grid = tables.add(node)
            if uses[node] > 1 and (grid.random or (len(grid.scope) > 1 and not node.boolean)):
                tables.close(node)
        found = list(map(tables.selection, roots))
    except ModelError:  # Arithmetic on a name, in states that need not be possible.
        raise TooWide from None
    if not tables.has_rows:  # The other methods do as well on such a model.
        raise TooWide
    return found


def by_tables(problem: Problem, budget: Budget) -> list[Bounds] | None:
    """Exact answers, if the problem is such a network and elimination is quick."""
    if problem.log_weights or ir.Param in map(type, postorder(problem.roots())):
        return None
    graph, count = problem.graph, len(problem.queries)
    with suppress(TooWide):
        roots = [*problem.query_nodes(), *conjuncts(graph, problem.condition())]
        roots = tabulated(graph, roots, budget)
        *_, rows = marginals(roots[:count], graph.conjoin(roots[count:]), budget, MOST_ENTRIES)
        return rows
    return None


class _Tables:
    def __init__(self, graph: Graph, budget: Budget) -> None:
        self._graph, self._budget = graph, budget
        self._grids: dict[Node, NodeGrid] = {}
        self._unknown: set[Node] = set()  # Parameters, and sums of them. Only laws read those.
        self._tables: list[ConditionalTable] = []
        self.has_rows = False  # Whether a table selects among draws by several parents.
        self._nodes: list[Node] = []  # Of each table: the number of its state.

    def add(self, node: Node) -> NodeGrid:
        grids = self._grids
        if type(node) is not Var and (type(node) is ir.Param or self._unknown & {*node.args}):
            if node.boolean or any(grids[arg].scope or grids[arg].random for arg in node.args):
                raise TooWide
            self._unknown.add(node)
            return grids.setdefault(node, NodeGrid((), np.array(node, object)))
        noises = (grids[arg].random and not grids[arg].scope for arg in node.args)
        if type(node) is ir.And and any(noises):
            raise TooWide  # The other methods know how to read noisy rules.
        # Only one branch is taken, and a function of one draw is as good as a draw.
        varying = [arg for arg in node.args if type(arg) is not Const]
        if type(node) is Var or len(varying) > 1:
            for arg in tests_of(node) or node.args:
                if grids[arg].random:
                    self.close(arg)
        args = [grids[arg] for arg in node.args]
        scope = tuple(sorted({v for arg in args for v in arg.scope}))
        shape = [self._tables[v].size for v in scope]
        if (size := math.prod(shape)) > MOST_CELLS:
            raise TooWide
        self._budget.check(20 + len(args) * (5 + size // 20))
        columns = np.empty((len(args), *shape), object)
        for i, (own, cells, _) in enumerate(args):
            axes = [self._tables[v].size if v in own else 1 for v in scope]
            columns[i, ...] = cells.reshape(axes)
        rows = list(map(tuple, columns.reshape(len(args), size).T.tolist()))
        values = {row: self._graph.rebuild(node, row) for row in dict.fromkeys(rows)}
        if len(set(values.values())) == 1:
            scope, shape, rows = (), [], rows[:1]
        cells = np.array([values[row] for row in rows], object).reshape(shape)
        grids[node] = NodeGrid(scope, cells, any(type(x) is not Const for x in values.values()))
        return grids[node]

    def close(self, node: Node) -> None:
        """Makes the node a table."""
        graph, (scope, cells, random) = self._graph, self._grids[node]
        self.has_rows |= random and len(scope) > 1
        places = {cell: i for i, cell in enumerate(dict.fromkeys(cells.flat))}
        laws = list(map(self._law, places))
        values = list(dict.fromkeys(value for law in laws for value in law))
        weights = [graph.linear(law.get(value, ())) for law in laws for value in values]
        which = np.array([places[cell] for cell in cells.flat]).reshape(cells.shape)
        exact = np.array([number_of(weight) or 0 for weight in weights], object)
        exact, parents = exact.reshape(len(laws), -1), [self._tables[v] for v in scope]
        rows = exact.astype(float)
        table = ConditionalTable("", None, parents, rows, 1, which, exact.__getitem__)
        if any(type(weight) is not Const for weight in weights):
            table.weights = weights

        def state() -> Node:
            tests = ((graph.equal(node, value), graph.const(i)) for i, value in enumerate(values))
            return graph.cases(tests, graph.const(len(values) - 1))

        self._grids[node] = NodeGrid((len(self._tables),), np.array(values, object))
        self._tables.append(table)
        self._nodes.append(graph.pending(table, graph.true, graph.null, state))

    def _law(self, cell: Node) -> dict[Node, list[tuple[Fraction, Node]]]:
        """The weight of each value, as the terms of a sum."""
        graph, law = self._graph, defaultdict(list)
        if type(cell) is Const:
            return {cell: [(Fraction(1), graph.const(1))]}
        self._budget.check(50)
        if not (draws := [node for node in postorder([cell]) if type(node) is Var]):
            raise TooWide
        [draw] = draws
        weights = [*draw.args]
        if draw.boolean:
            weights.insert(0, graph.linear([(-1, weights[0])], 1))
        numbers = [number for number in map(number_of, weights) if number is not None]
        total = Fraction(sum(numbers) if len(numbers) == len(weights) else 1)
        if abs(total - 1) > SLACK or min(filter(None, numbers), default=1) < LEAST_WEIGHT:
            raise TooWide  # The other methods report a mistake, or count in decimals.
        for i, weight in enumerate(weights):
            state = graph.const(bool(i) if draw.boolean else i)
            law[graph.substitute([cell], {draw: state})[0]].append((1 / total, weight))
        return law

    def selection(self, node: Node) -> Node:
        if self._grids[node].random or len(self._grids[node].scope) > 1:
            self.close(node)
        scope, cells, _ = self._grids[node]
        if not scope:
            return cells.item()
        table = {self._graph.const(i): value for i, value in enumerate(cells)}
        return self._graph.select(self._nodes[scope[0]], table, cells[-1])
