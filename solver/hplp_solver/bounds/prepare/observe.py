"""Turns equalities on continuous variables in the evidence into substitutions and densities.

Each such equality has an infinitesimal probability, so a way for the evidence to hold counts only
if no other way needs fewer of them. The solver tries the fewest first.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from hplp_solver import operators as op
from hplp_solver import regions
from hplp_solver.bounds.density import observation
from hplp_solver.bounds.forms import flattened, ratio
from hplp_solver.budget import Budget
from hplp_solver.distributions import CATEGORICAL
from hplp_solver.errors import HplpError, LimitError, UnsupportedError
from hplp_solver.graph import Graph, number_of
from hplp_solver.interval import Interval
from hplp_solver.nodes import (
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
from hplp_solver.problem import Row
from hplp_solver.ranges import enclose
from hplp_solver.regions.parts import conjuncts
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


class Observations:
    def __init__(
        self, graph: Graph, evidence: Sequence[Row], others: Sequence[Node], budget: Budget
    ) -> None:
        self.graph, self.budget = graph, budget
        self.conditions: list[Node] = []
        self.weights: list[Node] = []  # Logarithms; NULL where the weight is 0.
        self.excess: list[Node] = []  # Their sum counts the densities beyond the fewest.
        self.most_excess = 0
        self.open_ended: Row | None = None  # Observes a density, and also a part not yet ground.
        self.others = list(others)
        self._poles: list[tuple[int, Var]] = []  # Infinite densities, with their way's excess.
        self._at_poles: list[Node] = []  # Where each of them is observed.
        self._newest: dict[Node, int] = {}  # The id of the last continuous variable under a node.
        self._dense: set[Node] = set()  # Values that may have a density.
        self._observing: set[Node] = set()  # Whatever has an equality on one of those under it.
        self._ways: dict[tuple[Node, bool], Ways] = {}
        self._by_cases = False
        self._replacing: set[Node] = set()
        waiting = list(evidence)
        while waiting:
            waiting = self._round(
                [row._replace(node=part) for row in waiting for part in conjuncts(graph, row.node)]
            )

    def _round(self, rows: list[Row]) -> list[Row]:
        """Takes the observations that fix different variables; returns the others."""
        graph, waiting, alone = self.graph, [], False
        self._survey(row.node for row in rows)
        fixed: dict[Node, list[tuple[Node, Node]]] = {}
        refusal: HplpError | None = None
        for row in {row.node: row for row in rows}.values():
            try:
                ways = self._ways_of_row(row.node)
            except (UnsupportedError, LimitError) as error:
                refusal = refusal or type(error)(error.problem, row.span, error.hint)
                waiting.append(row)  # The others' values may yet make it linear.
                continue
            deltas = [delta for needed in ways.conditions for delta in needed]
            ordered = all(map(self._is_ordered, deltas))
            if deltas and any(
                type(node) is Pending
                for node in postorder(
                    [ways.conditions.get(frozenset(), graph.true)], lambda n: type(n) is not Var
                )
            ):
                self.open_ended = row
            if not deltas:
                self.conditions.append(ways.conditions.get(frozenset(), graph.false))
            elif (
                alone or (fixed and not ordered) or any(delta.variable in fixed for delta in deltas)
            ):
                waiting.append(row)
            else:
                alone = not ordered
                fixed |= self._take(row.node, ways)
                if type(row.node) is Equal and type(row.node.args[1]) is Const:
                    fixed.setdefault(row.node.args[0], [(graph.true, row.node.args[1])])
        if not fixed:
            if refusal:
                raise refusal
            return []
        new: dict[Node, Node] = {}
        for nodes in (self.conditions, self.weights, self.excess, self.others, self._at_poles):
            nodes[:] = [run(self._replaced(node, fixed, new)) for node in nodes]
        return [row._replace(node=run(self._replaced(row.node, fixed, new))) for row in waiting]

    def _replaced(
        self, node: Node, fixed: dict[Node, list[tuple[Node, Node]]], new: dict[Node, Node]
    ) -> Steps[Node]:
        if node not in new:
            if node in self._replacing:
                raise UnsupportedError(
                    "the equations of this evidence define their variables by each other",
                    hint="solve each of them for the same variable",
                )
            self._replacing.add(node)
            branches, args = [], []
            for when, value in fixed.get(node, ()):
                branches.append(
                    (
                        (yield self._replaced(when, fixed, new)),
                        (yield self._replaced(value, fixed, new)),
                    )
                )
            for arg in node.args:
                args.append((yield self._replaced(arg, fixed, new)) if arg.args else arg)
            new[node] = self.graph.cases(branches, self.graph.rebuild(node, args))
            self._replacing.remove(node)
        return new[node]

    def _take(self, condition: Node, ways: Ways) -> dict[Node, list[tuple[Node, Node]]]:
        graph, sets = self.graph, list(ways.conditions)
        selectors = needs = (
            list(ways.conditions.values()) if ways.exclusive else self._counted_once(ways)
        )
        oldest = min(delta.variable.id for needed in sets for delta in needed)
        if len(sets) == 1:
            selectors = [graph.true]
        elif not ways.exclusive or any(self._newest_in(need) >= oldest for need in needs):
            # A way's own values decide if it holds, so a fair choice picks the one to try.
            choice = graph.variable(
                "the way that the evidence holds",
                CATEGORICAL,
                [graph.const(Fraction(1, len(sets)))] * len(sets),
                condition,
            )
            selectors = [graph.equal(choice, graph.const(index)) for index in range(len(sets))]
        self.conditions.append(
            graph.disjoin(map(graph.conjoin, zip(selectors, needs, strict=True)))
        )
        fixed: dict[Node, list[tuple[Node, Node]]] = defaultdict(list)
        weights = []
        for selector, needed in zip(selectors, sets, strict=True):
            logs = []
            for variable, value, slope in sorted(needed, key=lambda delta: delta.variable.id):
                fixed[variable].append((selector, value))
                logs.append(graph.apply(observation(graph, variable.family), value, *variable.args))
                logs += [graph.apply(op.LOG, graph.const(ratio(1, slope)))] if len(sets) > 1 else []
            weights.append((selector, graph.add(*logs)))
        self.weights.append(graph.cases(weights[:-1], weights[-1][1]))
        fewest = min(map(len, sets))
        self.most_excess += max(map(len, sets)) - fewest
        extra = [
            (selector, graph.const(len(needed) - fewest))
            for selector, needed in zip(selectors, sets, strict=True)
        ]
        self.excess.append(graph.cases(extra, graph.const(0)))
        for selector, needed in zip(selectors, sets, strict=True):
            for delta in filter(_is_pole, needed):
                self._poles.append((len(needed) - fewest, delta.variable))
                self._at_poles.append(selector)
        return fixed

    def _counted_once(self, ways: Ways) -> list[Node]:
        """What each way needs. A world where several hold belongs to the densest of them.

        Such worlds matter if two ways observe the same value, or other evidence observes the rest.
        """
        graph, needs = self.graph, dict(ways.conditions)
        taken: Node = graph.false
        for way in sorted(needs, key=lambda way: (len(way), math.prod(d.slope for d in way))):
            deltas = sorted(way, key=lambda delta: delta.variable.id)
            holds = graph.conjoin([needs[way], *(graph.equal(d.variable, d.value) for d in deltas)])
            needs[way] = graph.conjoin([needs[way], graph.negate(taken)])
            taken = graph.disjoin([taken, holds])
        return list(needs.values())

    def check_densities(self, excess: int) -> None:
        """Refuses an infinite density, unless no world that counts observes it."""
        graph = self.graph
        for (extra, variable), where in zip(self._poles, self._at_poles, strict=True):
            if extra <= excess and not regions.negligible(
                graph, graph.conjoin([where, *self.conditions]), self.budget
            ):
                raise UnsupportedError(
                    f"the evidence observes {variable.name} where its density can be infinite",
                    variable.span,
                    "observe a small range around that value",
                )

    # Finding the equalities

    def _newest_in(self, node: Node) -> int:
        self._survey([node])
        return self._newest[node]

    def _survey(self, roots: Iterable[Node]) -> None:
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

    def _ways_of_row(self, node: Node) -> Ways:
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
        if len(deltas) > 1 and not all(map(self._is_ordered, deltas)):
            # They may define each other in a circle; by cases, each fixes its newest variable.
            self._ways, self._by_cases = {}, True
            ways = run(self._ways_of(node, True))
            self._ways, self._by_cases = {}, False
        return ways

    def _is_ordered(self, delta: Delta) -> bool:
        """Values that mention only older variables can be substituted together."""
        return self._newest_in(delta.value) < delta.variable.id

    def _ways_of(self, node: Node, holds: bool) -> Steps[Ways]:
        if (node, holds) not in self._ways:
            self.budget.check()
            self._survey([node])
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
        if delta and (not self._by_cases or self._is_ordered(delta) or not self._switch(node)):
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
                if self._newest_in(value) < variable.id or variable not in postorder([value]):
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


def _is_pole(delta: Delta) -> bool:
    """Whether the value is a fixed end of the support, at which the density may be infinite."""
    family, args, value = delta.variable.family, delta.variable.args, number_of(delta.value)
    if value is None or not any(type(e) is int and e == value for e in family.support(*args)):
        return False
    moderate = [enclose(arg).clip(1e-30, 1e30) for arg in args]  # Only a shape makes a pole.
    return bool(family.log_density_range(Interval.exact(value), *moderate).hi == math.inf)


def _consistent(a: frozenset[Delta], b: frozenset[Delta]) -> bool:
    values = {delta.variable: delta.value for delta in a}
    clashes = [(values[d.variable], d.value) for d in b - a if d.variable in values]
    if any(type(x) is not Const or type(y) is not Const or x is y for x, y in clashes):
        raise UnsupportedError(
            "one alternative of this evidence observes the same variable twice",
            hint="state each observation as evidence of its own",
        )
    return not clashes
