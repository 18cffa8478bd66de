"""Joins the answers of one level of a deferred recursion, and finds where its calls matter."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

from hplp.languages.prolog.engine.exclusion import are_exclusive, chosen, common
from hplp.languages.prolog.engine.summaries import Shape
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import And, Node, Or, Var, postorder
from hplp_solver.ir.parts import conjuncts

T = TypeVar("T")
Part = tuple[Shape, int | None]  # A result of an answer of this shape, or the answer's condition.
Answers = list[tuple[Shape, dict[int, Node], Node]]  # Each with its results and its condition.


def joined(graph: Graph, answers: Answers, part: Part, lazy: set[Node]) -> Node:
    """The condition or one result of the answers of a shape. Where none holds, any number does."""
    shape, position = part
    groups: dict[frozenset[Node], list[tuple[list[Node], dict[int, Node]]]] = {}
    for own, results, condition in answers:
        for way in (condition.args if type(condition) is Or else [condition]) * (own == shape):
            literals = conjuncts(graph, way)
            groups.setdefault(frozenset(lazy).intersection(literals), []).append(
                (literals, results)
            )
    ranked = [groups[calls] for calls in sorted(groups, key=len)]
    shared = [common([literals for literals, _ in group]) for group in ranked]
    conditions, waiting = [], _waiting(answers, lazy)
    for group, known in zip(ranked, shared, strict=True):
        rests = [graph.conjoin(x for x in literals if x not in known) for literals, _ in group]
        before, after = ([x for x in known if (x in waiting) == late] for late in (False, True))
        conditions.append([*before, graph.disjoin(rests), *after])  # Guards come before calls.
    if position is None or not ranked:
        return graph.disjoin(map(graph.conjoin, conditions)) if position is None else graph.const(0)
    # A choice that does not wait for the calls to succeed is decided however deep they go.
    bare = ([x for x in own if x not in lazy] for group in ranked for own, _ in group)
    skipped = lazy if len(ranked) > 1 and are_exclusive(graph, bare) else ()
    guards = [[x for x in literals if x not in skipped] for literals in conditions]
    values = [chosen(graph, [(c, results[position]) for c, results in group]) for group in ranked]
    return chosen(graph, list(zip(guards, values, strict=True)))


def replaced(graph: Graph, answers: Answers, lazy: Mapping[Node, Node]) -> Answers:
    new = dict(lazy)
    for node in _waiting(answers, set(lazy)):
        if node not in new:
            new[node] = graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [
        (shape, {i: new.get(x, x) for i, x in results.items()}, new.get(condition, condition))
        for shape, results, condition in answers
    ]


def _nodes(answers: Answers) -> list[Node]:
    return [node for _, results, condition in answers for node in (condition, *results.values())]


def _waiting(answers: Answers, lazy: set[Node]) -> dict[Node, None]:
    """The nodes that depend on lazy ones, each after its arguments."""
    oldest, found = min((node.id for node in lazy), default=math.inf), dict[Node, None]()
    for node in postorder(_nodes(answers), lambda n: n.id > oldest):
        if node in lazy or not found.keys().isdisjoint(node.args):
            found[node] = None
    return found


def needs_of(
    graph: Graph, answers: Answers, calls: Mapping[T, Collection[Node]]
) -> dict[T, list[Node]]:
    """For each call, literals that hold wherever its answers matter. No variable depends on it."""
    waiting = _waiting(answers, {node for nodes in calls.values() for node in nodes})
    if any(type(node) is Var for node in waiting):
        return {}
    needs: dict[Node, list[Node]] = {}

    def settled(condition: Node) -> list[Node]:
        return [x for x in conjuncts(graph, condition) if x not in waiting]

    def need(node: Node, literals: list[Node]) -> None:
        if node in waiting:
            needs[node] = common([needs[node], literals]) if node in needs else literals

    for _, results, condition in answers:
        need(condition, [])
        for result in results.values():
            need(result, settled(condition))
    for node in filter(needs.__contains__, reversed(waiting)):
        literals = [*needs[node], *(settled(node) if type(node) is And else ())]
        for arg in node.args:
            need(arg, list(dict.fromkeys(literals)))
    used = {call: [needs[n] for n in calls[call] if n in needs] for call in calls}
    return {call: common(found) for call, found in used.items() if found}
