"""Tabulates expressions over the variable that switches their terms, such as a change point.

Each term changes at few places, so a sum of n terms is tabulated at n places in linear time.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import pairwise

from hplp_solver.conditioning.signs import Signs
from hplp_solver.ir.nodes import (
    Cases,
    Const,
    Node,
    Number,
    Select,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.parts import conjuncts, difference_of, flattened, states_of, tests_of
from hplp_solver.normal_form.forms import ratio
from hplp_solver.normal_form.structure import union

MOST_VALUES = 4096
FEW_CASES = 512
MOST_ENTRIES = 100_000  # Regions times the random terms in each.

Pass = Callable[[Sequence[Node], list[Node]], tuple[list[Node], list[Node]]]
Runs = dict[int, Node]  # A value from each of these regions on, in order, starting at 0.


def _direct(roots: Sequence[Node]) -> list[Node]:
    return postorder(roots, lambda n: type(n) is not Var)


def switches(roots: Sequence[Node]) -> list[Var]:
    """The variables that the choices between values read."""
    tests = [test for node in _direct(roots) for test in tests_of(node)]
    return [node for node in _direct(tests) if type(node) is Var]


def few_choices(signs: Signs, roots: Sequence[Node]) -> list[Var]:
    """The discrete variables that the roots read, if they have few values together.

    A formula that reads one many times is best tabulated: lowering would pair all their values.
    """
    if not union(map(signs.mask, roots)) & ~signs.continuous:
        return []
    graph, found, size = signs.graph, [], 1
    for node in _direct(roots):
        values = type(node) is Var and states_of(node, MOST_VALUES)
        if type(node) is Var and values and signs.defined(node) is graph.true:
            found.append(node)
            size *= len(values)
    return found if size <= FEW_CASES else []


def tabled(signs: Signs, root: Node) -> Node:
    """The same value, by cases on its discrete variables if those have few values."""
    for variable in few_choices(signs, [root])[:1]:
        regions = Regions(signs, variable, [root])
        return regions.joined([tabled(signs, value) for value in regions.values(root)])
    return root


def folded(
    signs: Signs, terms: Sequence[Node], others: Sequence[Node], simplify: Pass
) -> tuple[list[Node], list[Node]]:
    """Makes one table of all the terms that the same variable alone switches.

    `others` are the condition, then the queries. If no other variable switches terms, `simplify`
    gets the whole model in each region, and else once at the end.
    """
    graph, (condition, *queries) = signs.graph, others
    groups: dict[Var | None, list[Node]] = defaultdict(list)
    for term in terms:
        found = switches([term]) if type(term) in (Cases, Select) else []
        groups[found[0] if len(found) == 1 else None].append(term)
    kept = groups.pop(None, [])
    tests: dict[int, list[Node]] = defaultdict(list)
    parts = conjuncts(graph, condition) if groups else []
    for part in parts:
        tests[signs.mask(part)].append(part)
    for variable, own in groups.items():
        assert variable
        if (
            len(own) < 2
            or variable.family.kind == "vector"
            or signs.defined(variable) is not graph.true
        ):
            kept += own
            continue
        regions = Regions(signs, variable, [*own, *tests[signs.mask(variable)], *queries])
        random = sum(map(signs.varies, own))
        if len(regions.points) * (random and random + len(kept)) > MOST_ENTRIES:
            kept += own
            continue
        evident = {t for t in tests[signs.mask(variable)] if regions.runs(t) == {0: graph.true}}
        condition = graph.conjoin(parts := [part for part in parts if part not in evident])
        queries = [regions.table(q) if switches([q]) == [variable] else q for q in queries]
        if random and len(groups) == 1 and not switches(kept):
            whole = _by_region(regions, graph.add(*own, *kept), [condition, *queries], simplify)
            if whole:
                return whole
        kept.append(regions.table(graph.add(*own)))
    return simplify(kept, [condition, *queries])


def _by_region(
    regions: Regions, weight: Node, others: list[Node], simplify: Pass
) -> tuple[list[Node], list[Node]] | None:
    """None unless that takes a variable out of the weight."""
    graph, mask, rows = regions.graph, regions.signs.mask, []
    for total in regions.values(weight):
        terms, offset = flattened(total)
        repeated = [
            own
            for count, term in terms
            for own in (
                [term] * int(count)
                if type(count) is int and count > 0
                else [graph.scale(count, term)]
            )
        ]
        new, changed = (repeated, others) if total is graph.null else simplify(repeated, others)
        rows.append([graph.add(*new, graph.const(offset)), *changed])
    weight_by_region, *columns = zip(*rows, strict=True)
    if not mask(weight) & ~union(map(mask, weight_by_region)) & ~mask(regions.variable):
        return None
    return [regions.joined(weight_by_region)], list(map(regions.joined, columns))


class Regions:
    """A variable's values if they are few, and else the intervals between its limits in `roots`."""

    def __init__(self, signs: Signs, variable: Var, roots: Sequence[Node]) -> None:
        self.graph = signs.graph
        self.signs, self.variable = signs, variable
        self.points: Sequence[Number]
        self.edges: list[Number] | None = None  # Region i ends at edges[i], which it includes.
        self._runs: dict[Node, Runs] = {}
        discrete = variable.family.kind != "continuous"
        if values := states_of(variable, MOST_VALUES):
            self.points = values
            return
        limits = {found[0] for node in _direct(roots) if (found := self._limit(node))} or {0}
        if discrete:
            self.edges = sorted({end for c in limits for end in (math.ceil(c) - 1, math.floor(c))})
            self.points = [*self.edges, self.edges[-1] + 1]
        else:
            self.edges = edges = sorted(limits)
            middles = (Fraction(a + b) / 2 for a, b in pairwise(edges))
            self.points = [edges[0] - 1, *middles, edges[-1] + 1]

    def _limit(self, node: Node) -> tuple[Number, Number] | None:
        """If the node compares the variable with a constant: that, and the difference's slope."""
        terms, offset = difference_of(self.graph, node) or ([], 0)
        alone = len(terms) == 1 and terms[0][1] is self.variable
        return (ratio(-offset, terms[0][0]), terms[0][0]) if alone else None

    def _value(self, index: int) -> Const:
        return self.graph.const(self.points[index])

    def values(self, root: Node) -> list[Node]:
        """An equal node in each region."""
        runs = self.runs(root)
        found = [runs[0]]
        for index in range(1, len(self.points)):
            found.append(runs.get(index, found[-1]))
        return found

    def joined(self, values: Sequence[Node]) -> Node:
        """The node that has these values."""
        graph, variable = self.graph, self.variable
        if variable.boolean:
            return graph.cases([(variable, values[1])], values[0])
        if self.edges is None:
            table = {self._value(index): value for index, value in enumerate(values)}
            return graph.select(variable, table, values[-1])
        tests = (graph.less(variable, graph.const(edge), strict=False) for edge in self.edges)
        steps = zip(tests, values, values[1:], strict=False)
        return graph.cases([(test, a) for test, a, b in steps if a is not b], values[-1])

    def table(self, root: Node) -> Node:
        return self.joined(self.values(root))

    def runs(self, root: Node) -> Runs:
        known, mask, bit = self._runs, self.signs.mask, self.signs.bits[self.variable]

        def opens(node: Node) -> bool:
            plain = type(node) is not Var and node not in known
            return plain and bool(mask(node) & bit) and not self._limit(node)

        for node in postorder([root], opens):
            if node not in known:
                found = self._given_arguments(node) if opens(node) else self._of_leaf(node)
                starts = list(found.items())
                changes = (b for a, b in pairwise(starts) if a[1] is not b[1])
                known[node] = dict([starts[0], *changes])
        return known[root]

    def _of_leaf(self, node: Node) -> Runs:
        graph, points = self.graph, self.points
        if node is self.variable and self.edges is None:
            return {index: self._value(index) for index in range(len(points))}
        if not (found := self._limit(node)):
            return {0: node}
        limit, slope = found
        starts = {0, bisect_left(points, limit), bisect_right(points, limit)} - {len(points)}
        return {
            i: graph.rebuild(node, [graph.const(slope * (points[i] - limit)), graph.const(0)])
            for i in sorted(starts)
        }

    def _given_arguments(self, node: Node) -> Runs:
        changes: dict[int, list[tuple[int, Node]]] = defaultdict(list)
        for position, arg in enumerate(node.args):
            for start, value in self._runs[arg].items():
                changes[start].append((position, value))
        args: list[Node] = [self.graph.const(0)] * len(node.args)
        total, found = _RunningSum(), {}
        for start in sorted(changes):
            for position, value in changes[start]:
                if type(node) is Sum:
                    total.add(-1, node.weights[position], args[position])
                    total.add(1, node.weights[position], value)
                args[position] = value
            if type(node) is Sum:
                terms = [(weight, term) for term, weight in total.weights.items()]
                found[start] = self.graph.linear(terms, total.offset + node.offset)
            else:
                found[start] = self.graph.rebuild(node, args)
        return found


class _RunningSum:
    def __init__(self) -> None:
        self.weights: dict[Node, Number] = {}
        self.offset: Number = 0

    def add(self, sign: int, scale: Number, node: Node) -> None:
        terms, offset = flattened(node)
        if type(node) is Const and terms:  # NULLs are counted, since they must not cancel.
            scale = 1
        scale *= sign
        self.offset += scale * offset
        for weight, term in terms:
            if total := self.weights.pop(term, 0) + scale * weight:
                self.weights[term] = total
