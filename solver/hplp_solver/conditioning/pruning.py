"""Lets samplers leave a recursion early, once the ranges of its calls have settled a row.

A fair walk takes so long to end that some particle would never finish. At ever greater depths, one
that is still inside is dropped if its evidence has failed or its weight has vanished, and skips
the rest of a query that is decided.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.conditioning.density import greatest, observation
from hplp_solver.conditioning.limits import PEAKED
from hplp_solver.conditioning.undecided import Brackets
from hplp_solver.conditioning.unfold import Unfolding
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Equal, Lookup, Node, Outline, Pending, Var, postorder
from hplp_solver.ir.parts import branches_of, conjuncts
from hplp_solver.ir.problem import Problem, Row

FIRST_LEVEL = 3
VANISHED = 745  # A weight whose log is this far below its peak is 0 beside that in floating point.


Shortcuts = dict[Node, Callable[[], Node]]


def pruned(problem: Problem, budget: Budget) -> tuple[Problem, Shortcuts]:
    """The same answers, from rows that look ahead.

    The calls under the evidence also get expansions that reuse what looking ahead has computed.
    """
    graph = problem.graph

    def staged(test: Node, otherwise: Node) -> Node:
        calls = _calls(test)
        outlines = [call.outline for call in calls if call.outline and not call.boolean]
        if not test.boolean or not any(map(_may_settle, outlines)):
            return otherwise
        return _Stages(graph, budget, test, calls, otherwise).at(FIRST_LEVEL)

    tests = [_needed(graph, part) for r in problem.evidence for part in conjuncts(graph, r.node)]
    tests += [_not_vanished(graph, row.node) for row in problem.log_weights]
    checks: dict[Node, list[Node]] = {}  # By the calls that they may cut short.
    for test in tests:
        check = staged(test, graph.true)
        for call in _calls(test):
            checks.setdefault(call, []).append(check)

    def alive(row: Row) -> Node:
        """It goes before each row that would enter the same recursion."""
        return graph.conjoin(check for call in _calls(row.node) for check in checks.get(call, ()))

    shortcuts: Shortcuts = {}
    for row in (*problem.evidence, *problem.log_weights):
        if (check := alive(row)) is not graph.true:
            shortcuts |= _shortcuts(graph, budget, _calls(row.node), check)
    staged_problem = replace(
        problem,
        queries=tuple(row._replace(node=staged(row.node, row.node)) for row in problem.queries),
        evidence=tuple(
            r._replace(node=graph.conjoin([alive(r), r.node])) for r in problem.evidence
        ),
        log_weights=tuple(
            row._replace(node=graph.cases([(alive(row), row.node)], graph.null))
            for row in problem.log_weights
        ),
    )
    return staged_problem, shortcuts


def _shortcuts(graph: Graph, budget: Budget, calls: list[Pending], check: Node) -> Shortcuts:
    """For the calls whose first levels need no variable that `check` has not drawn."""
    results = Unfolding(graph, FIRST_LEVEL, budget)(calls)
    brackets, drawn, found = Brackets(graph, results), set(postorder([check])), Shortcuts()
    for call, result in zip(calls, results, strict=True):
        sure, doubt = brackets.of(result).sure, brackets.doubt(result)
        if drawn.issuperset(x for x in postorder([sure, doubt]) if type(x) is Var):
            found[call] = partial(graph.cases, [(doubt, call.expand())], sure)
    return found


def _calls(node: Node) -> list[Pending]:
    return [part for part in postorder([node]) if type(part) is Pending and part.outline]


def _may_settle(outline: Outline) -> bool:
    """A loop that stops with a fixed chance ends soon enough by itself."""
    bounded = outline.lo > -math.inf or outline.hi < math.inf
    return bounded and not (outline.norm and outline.norm(2, ()) < math.inf)


def _not_vanished(graph: Graph, log: Node) -> Node:
    if not math.isfinite(peak := greatest(log)):
        return graph.true
    return graph.less(graph.const(math.floor(peak) - VANISHED), log)


def _needed(graph: Graph, part: Node) -> Node:
    """A condition that observes nothing, and without which the evidence `part` has no weight."""
    if not _observes([part]):
        return part
    if type(part) is Equal and number_of(part.args[1]) is not None:
        values = [x for x in branches_of(part.args[0]) or part.args[:1] if x is not graph.null]
        if len(values) == 1 and type(seen := values[0]) is Var and seen.family.name in PEAKED:
            density = graph.apply(observation(graph, seen.family), part.args[1], *seen.args)
            return _not_vanished(graph, density)
    return graph.true


def _observes(roots: list[Node]) -> bool:
    return any(type(node) is Equal and any(map(_is_real, node.args)) for node in postorder(roots))


def _is_real(value: Node) -> bool:
    return any(
        node.family.kind == "continuous"
        if type(node) is Var
        else type(node) is Lookup or (type(node) is Pending and not node.boolean)
        for node in postorder([value], lambda n: type(n) is not Var and not n.boolean)
    )


class _Stages(NamedTuple):
    graph: Graph
    budget: Budget
    test: Node
    calls: list[Pending]
    otherwise: Node  # The row, for a particle that has left the recursion.

    def at(self, level: int) -> Node:
        graph, unfolding = self.graph, Unfolding(self.graph, level, self.budget)
        test, *results = unfolding([self.test, *(call for call in self.calls if not call.boolean)])
        if any(old is not new for old, new in unfolding.variables.items()):
            return self.otherwise  # A variable with unfolded parameters would be drawn anew.
        if _observes([test, *results]):
            return self.otherwise  # Looking ahead would draw what evidence has to fix.
        brackets = Brackets(graph, [test, *results])
        inside = graph.disjoin(map(brackets.doubt, results))
        sure, possible = brackets.of(test)
        return graph.pending(
            (self.budget, self.test, self.otherwise, level),
            graph.conjoin([inside, possible, graph.negate(sure)]),
            graph.cases([(inside, sure)], self.otherwise),
            lambda: self.at(level + 1),
        )
