"""Moves between terms and nodes, and works out which values a node can take."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce

from hplp.languages.prolog.terms import Real, Symbolic, Term
from hplp.languages.prolog.unification import Ties
from hplp_solver.budget import Budget
from hplp_solver.distributions.terms import is_whole
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    NULL,
    Const,
    CredalVar,
    Node,
    Param,
    Pending,
    Select,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.parts import branches_of, with_branches
from hplp_solver.ir.ranges import enclose
from hplp_solver.ir.tallies import FEW_EVENTS, Tally, at_least
from hplp_solver.ir.values import Listing, ValueSets
from hplp_solver.numerics.interval import Interval

MAX_VALUES = 100_000
MOST_GATES = 4_000  # A larger vote over discrete events stays a sum, which the planner counts.
Values = dict[Node, None]  # An ordered set.
Candidates = list[tuple[Node, Node]]  # Numbers, each after the condition under which it is one.


class Symbols:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.has_sublists = False  # Whether a term may hold one; see `engine.sublists`.
        self.untyped: set[Node] = set()  # Aggregates of floats, which do not tell 4.0 from 4.
        self._ranges: dict[Node, Interval] = {}
        self._constant: dict[Node, bool] = {}
        self._leaves: dict[Node, Values] = {}
        self._values: dict[Node, Values | None] = {}
        self._sets = _WholeNumbers(graph, self._ranges)
        self._tests: dict[Node, dict[Node, Node]] = {}
        self._numeric: dict[Node, Node] = {}
        self._extremes: dict[Node, tuple[bool, Candidates]] = {}

    def node(self, term: Term) -> Node:
        if type(term) is Symbolic:
            return term.node
        if type(term) is Real:
            return self.graph.const(term.value)
        return self.graph.const({"true": True, "false": False}.get(term, term))

    def term(self, node: Node) -> Term:
        if type(node) is not Const:
            return Symbolic(node)
        if type(node.value) is Fraction:
            return Real(node.value)
        return str(node.value).lower() if node.boolean else node.value

    def range(self, node: Node) -> tuple[float, float]:
        extent = enclose(node, self._ranges)
        return float(extent.lo), float(extent.hi)

    def is_constant(self, root: Node) -> bool:
        known = self._constant
        if root not in known:
            for node in postorder([root], lambda n: n not in known and type(n) is not Var):
                if node not in known:
                    random = type(node) in (Var, CredalVar, Param, Pending)
                    known[node] = not random and all(known[arg] for arg in node.args)
        return known[root]

    def add_generic(self, node: Node, plain: bool) -> None:
        """An unknown argument, which stands for plain constants or for random numbers."""
        self._constant[node] = plain

    def less(self, left: Node, right: Node, strict: bool) -> Node:
        """Decided by ranges where they suffice, which is what ends a loop over a symbolic count."""
        graph = self.graph
        if type(left) is not Const or type(right) is not Const:
            if left is right:
                return graph.false if strict else graph.defined(left)
            (a_lo, a_hi), (b_lo, b_hi) = self.range(left), self.range(right)
            if a_hi < b_lo or (a_hi == b_lo and not strict):
                return graph.conjoin([graph.defined(left), graph.defined(right)])
            if a_lo > b_hi or (a_lo == b_hi and strict):
                return graph.false
            if logic := self._exceeds(right, left, strict):
                return logic
            if logic := self._exceeds(left, right, not strict):
                sides = map(graph.defined, (left, right))
                return graph.conjoin([*sides, graph.negate(logic)])
        return graph.less(left, right, strict)

    def _exceeds(self, node: Node, limit: Node, strict: bool) -> Node | None:
        """limit < node as logic over the events of an aggregate, where that is simpler."""
        graph = self.graph
        if node in self._extremes:
            greatest, candidates = self._extremes[node]
            if greatest:
                tests = ((when, self.less(limit, x, strict)) for when, x in candidates)
                return graph.disjoin(map(graph.conjoin, tests))
            tests = ((when, self.less(x, limit, not strict)) for when, x in candidates)
            under = graph.disjoin(map(graph.conjoin, tests))
            return graph.conjoin([graph.defined(node), graph.defined(limit), graph.negate(under)])
        if (number := number_of(limit)) is None or (tally := Tally.of(graph, node)) is None:
            return None
        needed, events = tally.needed(number, strict), [event for _, event in tally.votes]
        gates = tally.gates(needed)
        if len(events) > FEW_EVENTS and gates > len(events):
            from hplp_solver.discrete import is_propositional  # Most programs never need it.

            if gates > MOST_GATES or not is_propositional(events):
                return None
        return at_least(graph, needed, tally.votes, Budget())

    def extreme(self, candidates: Candidates, greatest: bool) -> Node:
        """The greatest or least of the numbers whose conditions hold; NULL where none does."""
        graph, operator = self.graph, op.MAX if greatest else op.MIN
        if all(when is graph.true for when, _ in candidates):
            return reduce(partial(graph.apply, operator), (x for _, x in candidates))
        if all(type(x) is Const for _, x in candidates):
            ranked = sorted(candidates, key=lambda pair: number_of(pair[1]) or 0, reverse=greatest)
            return graph.cases(ranked, graph.null)
        best: Node = graph.null
        some: Node = graph.false
        for when, x in candidates:
            both = graph.conjoin([when, some]), graph.apply(operator, best, x)
            best, some = graph.cases([both, (when, x)], best), graph.disjoin([some, when])
        if len(candidates) > 1 and all(best is not x for _, x in candidates):
            self._extremes[best] = greatest, candidates
        return best

    def equal(self, left: Node, right: Node) -> Node:
        """For numbers that are known to exist."""
        if type(left) is not Const or type(right) is not Const:
            (a_lo, a_hi), (b_lo, b_hi) = self.range(left), self.range(right)
            if a_hi < b_lo or b_hi < a_lo:
                return self.graph.false
        return self.test(right, left) if type(left) is Const else self.test(left, right)

    def tie(self, ties: Ties) -> Node:
        return self.graph.conjoin([self.equal(self.node(a), self.node(b)) for a, b in ties])

    def test(self, node: Node, value: Node) -> Node:
        """The condition that `node` equals `value`; for a finite distribution, on its index."""
        graph = self.graph
        if len(node.args) > FEW_EVENTS and number_of(value) is not None and Tally.of(graph, node):
            # Evidence on an equality would be solved case by case, and a count has too many.
            return graph.conjoin([self.less(value, node, False), self.less(node, value, False)])
        if type(node) is not Select or type(value) is not Const:
            return graph.equal(node, value)
        if node not in self._tests:
            index, *values, default = node.args
            picked: dict[Node, list[Node]] = {}
            is_index = type(index) is Var and index.family.kind == "index"
            if (
                is_index
                and default is not graph.null
                and all(type(v) is Const for v in branches_of(node))
            ):
                table = dict(zip(node.keys, values, strict=True))
                for key in map(graph.const, range(len(index.args))):
                    picked.setdefault(table.get(key, default), []).append(graph.equal(index, key))
            self._tests[node] = {v: graph.disjoin(tests) for v, tests in picked.items()}
        tests = self._tests[node]
        return tests.get(value, graph.false) if tests else graph.equal(node, value)

    def leaves(self, root: Node) -> Values:
        """The constants among which `root` selects, and one of its other results if it has any."""
        known, graph = self._leaves, self.graph
        for node in self._selections(root, known):
            if type(node) is Const:
                known[node] = {} if node.value is NULL else {node: None}
            elif node.boolean:
                known[node] = {graph.true: None, graph.false: None}
            elif parts := branches_of(node):
                found = {leaf: None for part in parts for leaf in known[part]}
                others = [leaf for leaf in found if type(leaf) is not Const]
                for leaf in others[1:]:
                    del found[leaf]
                known[node] = found
            else:
                known[node] = {node: None}
        return known[root]

    def non_numbers(self, node: Node) -> list[Node]:
        return [v for v in self.leaves(node) if type(v) is Const and not is_number(v.value)]

    def numeric_part(self, root: Node) -> Node:
        """`root` where it is a number, and NULL elsewhere."""

        def drop(node: Node) -> Node | None:
            other = node.boolean or (type(node) is Const and not is_number(node.value))
            return self.graph.null if other else None

        return self.map_results(root, drop, self._numeric)

    def map_results(
        self, root: Node, replace: Callable[[Node], Node | None], known: dict[Node, Node]
    ) -> Node:
        """Replaces what `root` selects among, and leaves its conditions as they are."""
        graph = self.graph
        for node in self._selections(root, known):
            if (new := replace(node)) or node.boolean:
                known[node] = new or node
            elif branches := branches_of(node):
                known[node] = with_branches(graph, node, map(known.__getitem__, branches))
            else:
                known[node] = node
        return known[root]

    @staticmethod
    def _selections(root: Node, known: dict) -> list[Node]:
        """`root` and the results below it that are not yet `known`, each after its own results."""
        found, stack = set(), [root]
        while stack:
            node = stack.pop()
            if node not in known and node not in found:
                found.add(node)
                stack += () if node.boolean else branches_of(node)
        return sorted(found, key=lambda node: node.id)

    def values(self, root: Node) -> Values | None:
        """The constants that `root` can equal and perhaps others, if there are few enough."""
        if root not in self._values:
            found = self._sets.of(root)
            self._values[root] = found and {x: None for x in found.listed if x.value is not NULL}
        return self._values[root]


class _WholeNumbers(ValueSets):
    """Where values cannot be listed from those of the arguments, a range may serve."""

    def __init__(self, graph: Graph, ranges: dict[Node, Interval]) -> None:
        super().__init__(graph, MAX_VALUES)
        self._ranges = ranges

    def otherwise(self, node: Node, too_many: bool) -> Listing | None:
        extent = enclose(node, self._ranges)
        if extent.hi - extent.lo < MAX_VALUES and is_whole(node):
            return self.counted(node, range(math.ceil(extent.lo), math.floor(extent.hi) + 1))
        return None
