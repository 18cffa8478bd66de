"""Finds the sets of equalities on continuous variables through which evidence can hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Loop,
    Node,
    Not,
    Number,
    Or,
    Pending,
    Select,
    Sum,
    Var,
    by_id,
    postorder,
)
from hplp_solver.normal_form.forms import flattened, ratio
from hplp_solver.trampoline import Steps, run

MOST_WAYS = 4096


class Delta(NamedTuple):
    """slope * (variable - value) = 0, with a positive slope."""

    variable: Var
    value: Node
    slope: Number


class Ways(NamedTuple):
    """For each set of equalities, what else must hold for a condition to hold through them."""

    conditions: dict[frozenset[Delta], Node]
    exclusive: bool = True


class WayFinder:
    def __init__(self, graph: Graph, budget: Budget) -> None:
        self.graph, self.budget = graph, budget
        self._newest: dict[Node, int] = {}  # The id of the last continuous variable under a node.
        self._dense: set[Node] = set()  # Values that may have a density.
        self._observing: set[Node] = set()  # Whatever has an equality on one of those under it.
        self._ways: dict[tuple[Node, bool], Ways] = {}
        self._by_cases = False

    def newest_in(self, node: Node) -> int:
        self.survey([node])
        return self._newest[node]

    def survey(self, roots: Iterable[Node]) -> None:
        newest, dense = self._newest, self._dense
        for node in postorder(roots, lambda n: n not in newest):
            if node in newest:
                continue
            newest[node] = max((newest[arg] for arg in node.args), default=0)
            if type(node) is Var and node.family.kind == "continuous":
                newest[node] = node.id
                dense.add(node)
            elif (
                type(node) is not Var
                and not node.boolean
                and not (type(node) is Apply and node.operator.integer)
            ):
                dense.update([] if dense.isdisjoint(node.args[type(node) is Select :]) else [node])
            compares = type(node) is Equal and not dense.isdisjoint(node.args)
            if compares and type(node.args[1]) is Const and number_of(node.args[1]) is None:
                compares = False
            if compares or (type(node) is not Var and not self._observing.isdisjoint(node.args)):
                self._observing.add(node)

    def of_evidence(self, node: Node) -> Ways:
        """A count that the evidence fixes outright is substituted too."""
        if (
            type(node) is Equal
            and type(count := node.args[0]) is Var
            and count.family.kind == "count"
            and type(number_of(node.args[1])) is int
        ):
            return Ways({frozenset([Delta(count, node.args[1], 1)]): self.graph.true})
        ways = run(self._ways_of(node, True))
        deltas = {delta for needed in ways.conditions for delta in needed}
        if len(deltas) > 1 and not all(map(self.is_ordered, deltas)):
            # They may define each other in a circle; by cases, each fixes its newest variable.
            self._ways, self._by_cases = {}, True
            ways = run(self._ways_of(node, True))
            self._ways, self._by_cases = {}, False
        return ways

    def is_ordered(self, delta: Delta) -> bool:
        """Values that mention only older variables can be substituted together."""
        return self.newest_in(delta.value) < delta.variable.id

    def _ways_of(self, node: Node, holds: bool) -> Steps[Ways]:
        if (node, holds) not in self._ways:
            self.budget.check()
            self.survey([node])
            self._ways[node, holds] = yield self._find_ways(node, holds)
        return self._ways[node, holds]

    def _find_ways(self, node: Node, holds: bool) -> Steps[Ways]:
        graph = self.graph
        plain = Ways({frozenset(): node if holds else graph.negate(node)})
        if node not in self._observing:
            return plain
        if type(node) is Not:
            return (yield self._ways_of(node.args[0], not holds))
        if type(node) is Loop:
            raise UnsupportedError(
                "evidence cannot observe a continuous value inside a cycle of rules",
                hint="state it as evidence of its own",
            )
        parts = []
        if type(node) in (And, Or):
            for arg in node.args:
                parts.append((yield self._ways_of(arg, holds)))
            return (
                self._all(parts)
                if (type(node) is And) == holds
                else self._any(parts, exclusive=False)
            )
        delta = self._delta(node) if type(node) is Equal and holds else None
        if delta and (not self._by_cases or self.is_ordered(delta) or not self._switch(node)):
            return Ways({frozenset([delta]): graph.true})
        switch = (
            self._switch(node)
            if type(node) is Equal
            else node
            if type(node) in (Cases, Select, Pending)
            else None
        )
        if switch is None:
            if (
                type(node) is Equal
                and holds
                and not self._dense.isdisjoint(node.args)
                and (self._is_nonlinear(node))
            ):
                raise UnsupportedError(
                    "evidence can observe only a linear function of a continuous variable",
                    hint="solve the equation for the variable, or observe it with some noise",
                )
            return plain
        for when, value in self._options(switch):
            case = self._with_option(node, switch, value)
            inner = (yield self._ways_of(case, holds)) if value is not switch else plain
            plainly = type(switch) is Pending  # Its doubt repeats the equalities, but needs none.
            parts.append(
                self._all(
                    [
                        Ways({frozenset(): when}) if plainly else (yield self._ways_of(when, True)),
                        inner,
                    ]
                )
            )
        return self._any(parts, exclusive=True)

    def _difference(self, node: Node) -> tuple[list[tuple[Number, Node]], Number]:
        if any(
            side.boolean or (type(side) is Const and number_of(side) is None) for side in node.args
        ):
            return [], 1
        return flattened(self.graph.subtract(*node.args))

    def _is_nonlinear(self, node: Node) -> bool:
        return any(term in self._dense for _, term in self._difference(node)[0])

    def _delta(self, node: Node) -> Delta | None:
        terms, offset = self._difference(node)
        for slope, variable in sorted(terms, key=lambda term: -term[1].id):
            if type(variable) is Var and variable in self._dense:
                value = self.graph.linear(
                    [(ratio(-w, slope), n) for w, n in terms if n is not variable],
                    ratio(-offset, slope),
                )
                if self.newest_in(value) < variable.id or variable not in postorder([value]):
                    return Delta(variable, value, max(slope, -slope))
        return None

    def _switch(self, node: Node) -> Node | None:
        """The outermost choice between values in an equality."""

        def chooses(part: Node) -> bool:
            return type(part) in (Cases, Select, Pending) or (
                type(part) is Apply and part.operator in (op.MIN, op.MAX, op.ABS)
            )

        parts = postorder(node.args, lambda n: type(n) in (Sum, Apply) and not chooses(n))
        return max(filter(chooses, parts), key=by_id, default=None)

    def _with_option(self, node: Node, switch: Node, value: Node) -> Node:
        """Leaves parameters alone, since a variable with other parameters is another variable."""
        new = {switch: value}
        for part in postorder([node], lambda n: n is node or type(n) in (Sum, Apply)):
            if part not in new and (part is node or type(part) in (Sum, Apply)):
                new[part] = self.graph.rebuild(part, [new.get(arg, arg) for arg in part.args])
        return new[node]

    def _options(self, node: Node) -> list[tuple[Node, Node]]:
        graph = self.graph
        if type(node) is Pending:
            return [(graph.negate(node.args[0]), node.args[1]), (node.args[0], node)]
        if type(node) is Select:
            branches = [
                (graph.equal(node.args[0], key), value)
                for key, value in zip(node.keys, node.args[1:], strict=False)
            ]
            return [
                *branches,
                (graph.negate(graph.disjoin(when for when, _ in branches)), node.args[-1]),
            ]
        if type(node) is Apply:
            a, *rest = (
                [node.args[0], graph.scale(-1, node.args[0])]
                if node.operator is op.ABS
                else node.args
            )
            b = graph.apply(node.operator, *rest) if len(rest) > 1 else rest[0]
            first = graph.less(a, b) if node.operator is op.MIN else graph.less(b, a)
            return [(first, a), (graph.conjoin([graph.negate(first), graph.defined(a)]), b)]
        assert type(node) is Cases
        options = []
        none: Node = graph.true
        for when, value in [*node.branches(), (graph.true, node.args[-1])]:
            options.append((graph.conjoin([none, when]), value))
            none = graph.conjoin([none, graph.negate(when)])
        return options

    def _any(self, parts: list[Ways], exclusive: bool) -> Ways:
        found: dict[frozenset[Delta], list[Node]] = defaultdict(list)
        for part in parts:
            for needed, condition in part.conditions.items():
                found[needed] += [] if condition is self.graph.false else [condition]
        conditions = {needed: self.graph.disjoin(each) for needed, each in found.items() if each}
        return Ways(conditions, exclusive and all(part.exclusive for part in parts))

    def _all(self, parts: list[Ways]) -> Ways:
        result = Ways({frozenset(): self.graph.true})
        for part in parts:
            if len(result.conditions) * len(part.conditions) > MOST_WAYS:
                raise LimitError(
                    f"this evidence can observe more than {MOST_WAYS} different sets of values",
                    hint="state each observation as evidence of its own",
                )
            pairs = [
                Ways({a | b: self.graph.conjoin([x, y])})
                for a, x in result.conditions.items()
                for b, y in part.conditions.items()
                if _consistent(a, b)
            ]
            result = self._any(pairs, result.exclusive and part.exclusive)
        return result


def _consistent(a: frozenset[Delta], b: frozenset[Delta]) -> bool:
    values = {delta.variable: delta.value for delta in a}
    clashes = [(values[d.variable], d.value) for d in b - a if d.variable in values]
    if any(type(x) is not Const or type(y) is not Const or x is y for x, y in clashes):
        raise UnsupportedError(
            "one alternative of this evidence observes the same variable twice",
            hint="state each observation as evidence of its own",
        )
    return not clashes
