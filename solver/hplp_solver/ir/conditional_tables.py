"""A variable of a Bayesian network as one node, which holds its whole conditional table.

The node is a plain lazy `Pending` whose token is the table, and whose value is the number of a
state. Elimination reads the table. Every other method gets its expansion: a categorical variable
for each distinct row, among which the parents select.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.errors import Span
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Pending, postorder
from hplp_solver.ir.problem import Problem

if TYPE_CHECKING:
    from hplp_solver.distributions.family import Family


@dataclass(eq=False)
class ConditionalTable:
    name: str
    span: Span | None
    parents: Sequence[ConditionalTable]
    rows: np.ndarray  # The distinct rows, as floats that are 0 only where the exact value is,
    roundings: int  # and that were rounded at most this often.
    which: np.ndarray  # The number of the row, with an axis for each parent.
    exact: Callable[[int], Sequence[Fraction]] = field(repr=False)  # A row, summing to 1.
    states: Sequence[str] = ()  # Their names.
    weights: Sequence[Node] = ()  # In place of the rows' values, while those are being learned.

    @property
    def size(self) -> int:
        return self.rows.shape[1]


def table_of(node: Node) -> ConditionalTable | None:
    if type(node) is Pending and type(node.token) is ConditionalTable:
        return node.token
    return None


def has_tables(graph: Graph) -> bool:
    return _Expansions in graph.memo


def table_node(graph: Graph, table: ConditionalTable, categorical: Family) -> Node:
    if not has_tables(graph):
        graph.memo[_Expansions] = _Expansions(graph, categorical)
    return graph.pending(table, graph.true, graph.null, lambda: _expand(graph, table, Budget()))


def _expand(graph: Graph, table: ConditionalTable, budget: Budget) -> Node:
    return graph.memo[_Expansions].node(table, budget)


def expanded(problem: Problem, budget: Budget) -> Problem:
    """The same problem with ordinary variables in place of tables."""
    graph = problem.graph
    if not has_tables(graph):
        return problem
    roots = problem.roots()
    new = {n: _expand(graph, table, budget) for n in postorder(roots) if (table := table_of(n))}
    return problem.rewritten(graph.substitute(roots, new))


def ancestry(tables: Sequence[ConditionalTable]) -> list[ConditionalTable]:
    """The tables and their ancestors, each after its parents."""
    found: dict[ConditionalTable, None] = {}
    stack = [(table, False) for table in reversed(tables)]
    while stack:
        table, ready = stack.pop()
        if ready:
            found[table] = None
        elif table not in found:
            stack.append((table, True))
            stack += ((parent, False) for parent in table.parents if parent not in found)
    return list(found)


class _Expansions:
    def __init__(self, graph: Graph, categorical: Family) -> None:
        self.graph, self.categorical = graph, categorical
        self.known: dict[ConditionalTable, Node] = {}

    def node(self, wanted: ConditionalTable, budget: Budget) -> Node:
        for table in () if wanted in self.known else ancestry([wanted]):
            if table not in self.known:
                draws = [self._draw(table, row, budget) for row in range(len(table.rows))]
                nodes = [draws[row] for row in table.which.ravel().tolist()]
                for parent in reversed(table.parents):
                    budget.check(len(nodes))
                    starts = range(0, len(nodes), parent.size)
                    nodes = [self._pick(parent, nodes[i : i + parent.size]) for i in starts]
                self.known[table] = nodes[0]
        return self.known[wanted]

    def _draw(self, table: ConditionalTable, row: int, budget: Budget) -> Node:
        budget.check(table.size)
        graph, weights = self.graph, table.exact(row)
        if 1 in weights:
            return graph.const(weights.index(1))
        nodes = map(graph.const, weights)
        return graph.variable(table.name, self.categorical, nodes, (table, row), table.span)

    def _pick(self, parent: ConditionalTable, options: list[Node]) -> Node:
        graph = self.graph
        keyed = {graph.const(state): option for state, option in enumerate(options)}
        return graph.select(self.known[parent], keyed, options[-1])
