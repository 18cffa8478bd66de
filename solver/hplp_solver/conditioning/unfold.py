"""Expands the parts of a model that are ground on demand, down to a depth.

What lies deeper stays a `Pending` node, which later counts as undecided.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.conditioning.lower import require_cdf
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    And,
    Lookup,
    Node,
    Pending,
    Sum,
    Var,
    by_id,
    postorder,
)
from hplp_solver.ir.ranges import enclose
from hplp_solver.ir.values import Listing, ValueSets
from hplp_solver.trampoline import Steps, run

MOST_VALUES = 100_000
NODE_WORK = 8
FIRST_DEPTH, GROWTH = 12, 1.6  # Of what is ground on demand, at level 0 and with each level.
FIRST_CALLS = 3  # The same for deferred calls, whose ranges say much of what lies deeper.
CALLS_PER_DEPTH = 30  # A recursion that branches goes less deep, so that it grows as fast.


class _Likeliest(ValueSets):
    """Of an unbounded count, it lists the likeliest values. What it cannot list is an error."""

    def __init__(self, graph: Graph, level: int) -> None:
        super().__init__(graph, MOST_VALUES)
        self.level = level

    def otherwise(self, node: Node, too_many: bool) -> Listing:
        if too_many:
            problem = f"bounds would have to list more than {MOST_VALUES:,} values"
            raise LimitError(problem, hint="use `hplp sample`")
        if type(node) is Pending:
            return self.listed(node.args[1])._replace(complete=False)
        if type(node) is Var and node.family.kind == "count":
            found = self.counted(node, self._likeliest(node))
            return Listing(found.listed if found else (), complete=False)
        what = f"{node.name} is continuous" if type(node) is Var else "a value is irrational"
        raise UnsupportedError(
            f"bounds need a list of values here, but {what}",
            node.span if type(node) is Var else None,
            "compare it with a limit, or use `hplp sample`",
        )

    def listed(self, node: Node) -> Listing:
        values = self.of(node)
        assert values
        return values

    def _likeliest(self, count: Var) -> range:
        require_cdf(count)
        first, parameters = math.ceil(enclose(count).lo), [enclose(arg) for arg in count.args]
        if any(not parameter.hi - parameter.lo < 1e-6 for parameter in parameters):
            return range(first, first + (FIRST_DEPTH << self.level))
        tail = np.array([max(10.0 ** -(4 << min(self.level, 8)), 1e-300)])
        last = count.family.quantile(tail, True, *(float(p.lo) for p in parameters))[0]
        return range(first, int(last) + 2)


def _goes_on(call: Pending) -> bool:
    """Whether a deferred call evidently needs another in every world."""
    node = call.expand()
    parts = node.args if type(node) in (And, Sum) else [node]
    return any(type(part) is Pending and part.outline for part in parts)


class Unfolding:
    def __init__(self, graph: Graph, level: int, budget: Budget) -> None:
        self.graph, self.level, self.budget = graph, level, budget
        self.depth = int(FIRST_DEPTH * GROWTH**level)
        self.variables: dict[Var, Node] = {}  # Each is rebuilt once, so that it stays one variable.
        self._done: dict[Node, Node] = {}
        self._earlier: dict[Node, Node] = {}
        self._open: set[Node] = set()
        self.values = _Likeliest(graph, level).listed
        self._circular = False
        self._expanded: dict[Node, bool] = {}  # Of deferred calls.

    def __call__(self, roots: Sequence[Node]) -> list[Node]:
        nodes = postorder(roots)
        if not any(type(node) in (Pending, Lookup) for node in nodes):
            self.variables = {node: node for node in nodes if type(node) is Var}
            return list(roots)
        # A circle that no single world follows is unrolled once more by each pass.
        for _ in range(self.depth // 3):
            self._earlier, self._done, self._circular = self._done, {}, False
            unfolded = [run(self._visit(root, 0, 0)) for root in roots]
            if not self._circular:
                break
        return unfolded

    def _undecided(self, node: Node) -> Node:
        graph = self.graph
        return graph.pending(
            (Unfolding, node), graph.true, graph.false if node.boolean else graph.null, lambda: node
        )

    def _expands(self, call: Pending) -> bool:
        """Decides breadth first, so that a call's depth is that of the shortest way to it.

        Levels at which the recursion cannot end, as in a counted loop, add nothing to the depth.
        """
        if call not in self._expanded:
            depth = math.ceil(FIRST_CALLS * GROWTH**self.level)
            room, frontier, seen = CALLS_PER_DEPTH * depth * 2**self.level, [call], set[Node]()
            while frontier and depth and (room := room - len(frontier)) >= 0:
                depth -= not all(map(_goes_on, frontier))
                self.budget.check(len(frontier))
                self._expanded |= dict.fromkeys(frontier, True)
                found = postorder((node.expand() for node in frontier), lambda n: n not in seen)
                seen.update(found)
                calls = (node for node in found if type(node) is Pending and node.outline)
                frontier = [node for node in calls if node not in self._expanded]
            self._expanded |= dict.fromkeys(frontier, False)
        return self._expanded[call]

    def _visit(self, node: Node, depth: int, deepenings: int) -> Steps[Node]:
        if node in self._done:
            return self._done[node]
        if type(node) is Var and node in self.variables:
            return self.variables[node]
        if node in self._open:
            self._circular = True
            return self._earlier.get(node) or self._undecided(node)
        self.budget.check(NODE_WORK + len(node.args))
        self._open.add(node)
        lazy = type(node) is Lookup or (type(node) is Pending and node.args[0] is self.graph.true)
        if type(node) is Pending and node.outline:
            expands = self._expands(node)
            result = (yield self._visit(node.expand(), depth, deepenings)) if expands else node
        elif lazy and depth >= self.depth:
            result = self._undecided(node)
        elif type(node) is Lookup:
            key = yield self._visit(node.args[0], depth, deepenings)
            (listed, complete), table = self.values(key), {}
            for value in sorted(listed, key=by_id):
                table[value] = yield self._visit(node.branch(value), depth + 1, deepenings)
            default = next(reversed(table.values())) if complete else self._undecided(node)
            result = self.graph.select(key, table, default)
        elif type(node) is Pending and (lazy or deepenings < self.level):
            result = yield self._visit(node.expand(), depth + lazy, deepenings + (not lazy))
        else:
            args = []
            for arg in node.args:
                args.append((yield self._visit(arg, depth, deepenings)) if arg.args else arg)
            result = self.graph.rebuild(node, args)
        self._open.remove(node)
        self._done[node] = result
        if type(node) is Var:
            self.variables[node] = result
        return result
