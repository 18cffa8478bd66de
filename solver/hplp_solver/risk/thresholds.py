"""Replaces a number that is only compared with limits by the stretch in which it falls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import product

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.distributions import CATEGORICAL, FLIP
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.tails import tail
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Equal, Less, Node, Var, postorder
from hplp_solver.ir.parts import branches_of, by_cases, difference_of, flattened, states_of
from hplp_solver.trampoline import Steps, each, run

MOST_STATES = 256  # A count with more values than this is not listed.
MOST_UNSORTED = 4  # Limits that are not numbers, for which every order must be allowed for.


def unlisted(graph: Graph, roots: Sequence[Node]) -> list[Var]:
    return [n for n in postorder(roots) if type(n) is Var and states_of(n, MOST_STATES) is None]


def discretised(
    graph: Graph,
    roots: Sequence[Node],
    budget: Budget,
    variables: Sequence[Var] | None = None,
    ties: bool = True,
) -> list[Node]:
    """Nodes with the same joint law, and with choices in place of as many `variables` as can be.

    By default those are the `unlisted` ones. Without `ties`, none that is continuous is observed.
    """
    if not (variables := unlisted(graph, roots) if variables is None else variables):
        return list(roots)
    tests = _Tests(graph, variables, ties, budget)
    nodes = postorder(roots := tests.separate(roots))
    bare = {*roots, *(arg for node in nodes if node not in tests.found for arg in node.args)}
    by_variable: dict[Var, list[Node]] = defaultdict(list)
    for test in filter(tests.found.__contains__, nodes):
        by_variable[tests.found[test]].append(test)
    new: dict[Node, Node] = {}
    for node in nodes:
        variable = tests.found.get(node)
        if variable and variable not in bare and (own := by_variable.pop(variable, None)):
            budget.check(100)
            new |= _replacements(graph, variable, [new[arg] for arg in variable.args], own)
        if node not in new:
            new[node] = graph.rebuild(node, [new[arg] for arg in node.args])
    return [new[root] for root in roots]


class _Tests:
    """Rewrites comparisons into the forms `variable =< limit` and `count = value`."""

    def __init__(self, graph: Graph, variables: Sequence[Var], ties: bool, budget: Budget) -> None:
        self.graph, self.variables, self.ties, self.budget = graph, set(variables), ties, budget
        self.found: dict[Node, Var] = {}

    def separate(self, roots: Sequence[Node]) -> list[Node]:
        new: dict[Node, Node] = {}
        for node in postorder(roots):
            new[node] = run(self._compare(self.graph.rebuild(node, [new[a] for a in node.args])))
            if node in self.variables:
                self.variables.add(new[node])  # type: ignore[arg-type]
        return [new[root] for root in roots]

    def _varies(self, node: Node) -> bool:
        return not self.variables.isdisjoint(postorder([node], lambda n: not n.boolean))

    def _compare(self, test: Node) -> Steps[Node]:
        graph = self.graph
        if type(test) not in (Less, Equal) or not any(map(self._varies, test.args)):
            return test
        self.budget.check(20)
        terms = [term for side in test.args for _, term in flattened(side)[0]]
        subject, *others = filter(self._varies, terms)
        if others:
            return test

        def with_value(value: Node) -> Steps[Node]:
            return self._compare(graph.substitute([test], {subject: value})[0])

        if branches_of(subject):
            return by_cases(
                graph, subject, (yield from each(map(with_value, branches_of(subject))))
            )
        if not (difference := difference_of(graph, test)):
            absent = graph.null in test.args and type(subject) is Var
            return graph.negate(graph.defined(subject)) if absent else test
        weighted, offset = difference
        weight = Fraction(sum(w for w, term in weighted if term is subject))
        if type(test) is Less and type(subject) is Apply and subject.operator.extreme:
            parts = yield from each(map(with_value, graph.candidates(subject)))
            if subject.operator.extreme * weight > 0:
                return graph.conjoin(parts)
            return graph.conjoin([graph.defined(subject), graph.disjoin(parts)])
        if type(subject) is not Var or any(map(self._varies, subject.args)):
            return test
        rest = ((-w / weight, term) for w, term in weighted if term is not subject)
        limit, whole = graph.linear(rest, -offset / weight), subject.family.kind == "count"
        # Through the tests within it, a limit could come to depend on the stretch that it cuts.
        if not self.variables.isdisjoint(postorder([limit])):
            return test
        if type(test) is Equal and not whole:
            return test if self.ties else graph.false
        exists = graph.defined(limit)
        limit = graph.cases([(exists, limit)], graph.const(0))
        if type(test) is not Less:
            self.found[equal := graph.equal(subject, limit)] = subject
            return graph.conjoin([exists, graph.equal(graph.floor(limit), limit), equal])
        if whole:
            limit = graph.last_whole_below(limit, test.strict == (weight > 0))
        self.found[below := graph.less(subject, limit, strict=False)] = subject
        side = [below] if weight > 0 else [graph.defined(subject), graph.negate(below)]
        return graph.conjoin([exists, *side])


def _replacements(
    graph: Graph, variable: Var, args: Sequence[Node], tests: list[Node]
) -> dict[Node, Node]:
    limit = {test: test.args[test.args[0] is variable] for test in tests}
    family, tag = variable.family, (variable, *tests)
    if len(tests) == 1 and type(tests[0]) is Equal:
        log = graph.apply(observation(graph, family), limit[tests[0]], *args)
        chance = graph.apply(op.EXP, Speller(Signs(graph))(log))
        return {tests[0]: graph.variable(variable.name, FLIP, [chance], tag, variable.span)}
    before = {t: graph.linear([(1, limit[t])], -1) for t in tests if type(t) is Equal}
    limits = list(dict.fromkeys([*limit.values(), *before.values()]))
    if None not in map(number_of, limits):
        limits.sort(key=lambda node: number_of(node) or 0)
        stretches = [limits[i:] for i in range(len(limits) + 1)]  # The limits that lie above.
        ends = [(limits[:i][-1:], limits[i : i + 1]) for i in range(len(limits) + 1)]
    elif len(limits) <= MOST_UNSORTED:
        sides = product((True, False), repeat=len(limits))
        stretches = [[x for x, up in zip(limits, ups, strict=True) if up] for ups in sides]
        ends = [([x for x in limits if x not in above], above) for above in stretches]
    else:
        return {}
    masses = [_mass(graph, family, args, *pair) for pair in ends]
    stretch = graph.variable(variable.name, CATEGORICAL, masses, tag, variable.span)

    def below(end: Node) -> Node:
        places = (i for i, above in enumerate(stretches) if end in above)
        return graph.disjoin(graph.equal(stretch, graph.const(i)) for i in places)

    lower: dict[Node, Node] = {test: graph.negate(below(end)) for test, end in before.items()}
    return {t: graph.conjoin([below(limit[t]), lower.get(t, graph.true)]) for t in tests}


def _mass(
    graph: Graph, family: Family, args: Sequence[Node], lows: list[Node], highs: list[Node]
) -> Node:
    def side(limits: list[Node], extreme: op.Operator, upper: bool) -> Node:
        end = reduce(lambda a, b: graph.apply(extreme, a, b), limits)
        return tail(graph, family, end, args, upper=upper)

    if not lows or not highs:
        return side(lows, op.MAX, True) if lows else side(highs, op.MIN, False)
    # F(b) - F(a), as F(b) S(a) - F(a) S(b), which cancels in neither tail.
    outer = graph.multiply(side(highs, op.MIN, False), side(lows, op.MAX, True))
    inner = graph.multiply(side(lows, op.MAX, False), side(highs, op.MIN, True))
    return graph.apply(op.MAX, graph.subtract(outer, inner), graph.const(0))
