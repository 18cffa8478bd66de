"""Disintegration: the sets of equalities on continuous variables through which evidence holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.conditioning.equations import Equation, cases_of, outermost_choice
from hplp_solver.conditioning.signs import Signs
from hplp_solver.errors import LimitError, UnsupportedError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Loop,
    Node,
    Not,
    Or,
    Pending,
    Select,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.parts import difference_of
from hplp_solver.normal_form.forms import ratio
from hplp_solver.trampoline import Steps, run

MOST_ALTERNATIVES = 4096


class Delta(NamedTuple):
    """slope * (variable - value) = 0, with a positive slope."""

    variable: Var
    value: Node
    slope: Node


class Disintegration(NamedTuple):
    """Alternatives: for each set of equalities, what else a condition needs to hold by them."""

    conditions: dict[frozenset[Delta], Node]
    exclusive: bool = True


class Disintegrator:
    def __init__(self, signs: Signs, budget: Budget) -> None:
        self.signs, self.graph, self.budget = signs, signs.graph, budget
        self._newest: dict[Node, int] = {}  # The id of the last continuous variable under a node.
        self._dense: set[Node] = set()  # Values that may have a density.
        self._observing: set[Node] = set()  # Whatever has an equality on one of those under it.
        self._deferred: set[Node] = set()  # Whatever has a deferred call among its terms.
        self._known: dict[tuple[Node, bool], Disintegration] = {}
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
            inner = () if type(node) is Var else node.args
            if (type(node) is Pending and node.outline) or not self._deferred.isdisjoint(inner):
                self._deferred.add(node)
            if type(node) is Pending and node.outline and node.outline.dense:
                dense.add(node)
            elif type(node) is Var and node.family.kind == "continuous":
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

    def of_evidence(self, node: Node) -> Disintegration:
        """A count that the evidence fixes outright is substituted too."""
        if (
            type(node) is Equal
            and type(count := node.args[0]) is Var
            and count.family.kind == "count"
            and type(number_of(node.args[1])) is int
        ):
            return Disintegration(
                {frozenset([Delta(count, node.args[1], self.graph.const(1))]): self.graph.true}
            )
        found = run(self._of(node, True))
        deltas = {delta for needed in found.conditions for delta in needed}
        if len(deltas) > 1 and not all(map(self.is_ordered, deltas)):
            # They may define each other in a circle; by cases, each fixes its newest variable.
            self._known, self._by_cases = {}, True
            found = run(self._of(node, True))
            self._known, self._by_cases = {}, False
        return found

    def is_ordered(self, delta: Delta) -> bool:
        """Values that mention only older variables can be substituted together."""
        return self.newest_in(delta.value) < delta.variable.id

    def _of(self, node: Node, holds: bool) -> Steps[Disintegration]:
        if (node, holds) not in self._known:
            self.budget.check()
            self.survey([node])
            self._known[node, holds] = yield self._find(node, holds)
        return self._known[node, holds]

    def _find(self, node: Node, holds: bool) -> Steps[Disintegration]:
        graph = self.graph
        plain = Disintegration({frozenset(): node if holds else graph.negate(node)})
        if node not in self._observing:
            return plain
        if type(node) is Not:
            return (yield self._of(node.args[0], not holds))
        if type(node) is Loop:
            raise UnsupportedError(
                "evidence cannot observe a continuous value inside a cycle of rules",
                hint="state it as evidence of its own",
            )
        parts = []
        if type(node) in (And, Or):
            for arg in node.args:
                parts.append((yield self._of(arg, holds)))
            return (
                self._all(parts)
                if (type(node) is And) == holds
                else self._any(parts, exclusive=False)
            )
        # What is not yet ground may depend on any variable, so nothing can be solved beside it.
        solvable = type(node) is Equal and holds and node not in self._deferred
        delta = self._linear(node) if solvable else None
        if delta and (not self._by_cases or self.is_ordered(delta) or not outermost_choice(node)):
            return Disintegration({frozenset([delta]): graph.true})
        if type(node) is Equal:
            switch = outermost_choice(node)
        else:
            switch = node if type(node) in (Cases, Select, Pending) else None
        if switch is None:
            sides = holds and type(node) is Equal and difference_of(graph, node)
            if sides and any(term in self._dense for _, term in sides[0]):
                return (yield self._inverted(node))
            return plain
        for when, case in cases_of(graph, node, switch):
            inner = plain if case is node else (yield self._of(case, holds))
            # Whether a lazy node is decided is a plain condition, which observes no density.
            guard = Disintegration({frozenset(): when})
            guard = guard if type(switch) is Pending else (yield self._of(when, True))
            parts.append(self._all([guard, inner]))
        return self._any(parts, exclusive=True)

    def _linear(self, node: Node) -> Delta | None:
        """Solves for the newest variable that is a plain term of the equation."""
        graph = self.graph
        terms, offset = difference_of(graph, node) or ([], 0)
        for slope, variable in sorted(terms, key=lambda term: -term[1].id):
            if type(variable) is Var and variable in self._dense:
                value = graph.linear(
                    [(ratio(-w, slope), n) for w, n in terms if n is not variable],
                    ratio(-offset, slope),
                )
                if self.newest_in(value) < variable.id or variable not in postorder([value]):
                    return Delta(variable, value, graph.const(max(slope, -slope)))
        return None

    def _inverted(self, node: Node) -> Steps[Disintegration]:
        """Solves for a variable that the operators' inverses can reach, the newest of the best."""
        found = []
        for variable in reversed(postorder(node.args, lambda n: type(n) in (Sum, Apply))):
            if type(variable) is not Var or variable not in self._dense:
                continue
            if (solution := Equation(self.signs, variable).solve(node)) and not solution.poles:
                # A weight that divides by a number near 0 has no upper bound there.
                steep = any(self._nears_zero(root.slope) for root in solution.roots)
                found.append((2 * steep + bool(solution.remainders), variable, solution))
                if not found[-1][0]:
                    break
        if not found:
            raise UnsupportedError(
                "this observed equation cannot be solved for any of its continuous variables",
                hint="solve it for a variable, or observe the value with some noise",
            )
        _, variable, (roots, remainders, _) = min(found, key=itemgetter(0))
        parts = [
            Disintegration({frozenset([Delta(variable, value, slope)]): condition})
            for condition, value, slope in roots
        ]
        for remainder in remainders:
            parts.append((yield self._of(self.graph.conjoin(remainder), True)))
        return self._any(parts, exclusive=False)

    def _nears_zero(self, slope: Node) -> bool:
        return self.signs.varies(slope) and self.signs.range(slope)[0] <= 0

    def _any(self, parts: list[Disintegration], exclusive: bool) -> Disintegration:
        found: dict[frozenset[Delta], list[Node]] = defaultdict(list)
        for part in parts:
            for needed, condition in part.conditions.items():
                found[needed] += [] if condition is self.graph.false else [condition]
        conditions = {needed: self.graph.disjoin(each) for needed, each in found.items() if each}
        return Disintegration(conditions, exclusive and all(part.exclusive for part in parts))

    def _all(self, parts: list[Disintegration]) -> Disintegration:
        result = Disintegration({frozenset(): self.graph.true})
        for part in parts:
            if len(result.conditions) * len(part.conditions) > MOST_ALTERNATIVES:
                raise LimitError(
                    f"this evidence can observe more than {MOST_ALTERNATIVES} sets of values",
                    hint="state each observation as evidence of its own",
                )
            pairs = [
                Disintegration({a | b: self.graph.conjoin([x, y])})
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
