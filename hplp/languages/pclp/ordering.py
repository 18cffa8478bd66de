"""Chooses the order of a rule's calls, since the written order means nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from math import inf

from hplp.languages.pclp.syntax import Atom, Comparison, LogicVar, Rule, is_random, variables

Signature = tuple[str, int]


def signature(call: Atom) -> Signature:
    return call.name, len(call.args)


def call_depths(rules: Iterable[Rule]) -> dict[Signature, float]:
    """The height of each predicate's call graph: 0 for facts, infinite if it reaches a cycle."""
    order: TopologicalSorter[Signature] = TopologicalSorter()
    for rule in rules:
        order.add(signature(rule.head), *(signature(x) for x in rule.body if type(x) is Atom))
    with suppress(CycleError):  # It still gives all that reaches no cycle.
        order.prepare()
    depths: dict[Signature, float] = defaultdict(lambda: inf)
    for depth, ready in enumerate(iter(order.get_ready, ())):
        depths |= dict.fromkeys(ready, depth)
        order.done(*ready)
    return depths


def ordered_calls(rule: Rule, depths: Mapping[Signature, float]) -> list[Atom]:
    """Shallow calls first, so that recursion comes last; among equals, the most bound one."""
    bound = set(variables(rule.head))
    equations = [
        (side, set(variables(other)))
        for goal in rule.body
        if type(goal) is Comparison and goal.relation == "=" and not is_random(goal)
        for side, other in (goal.args, goal.args[::-1])
        if type(side) is LogicVar
    ]
    calls = [
        (goal, [set(variables(arg)) for arg in goal.args])
        for goal in rule.body
        if type(goal) is Atom
    ]

    def rank(index: int) -> tuple[float, bool, int]:
        call, needs = calls[index]
        free = sum(not bound >= needed for needed in needs)
        return depths[signature(call)], 0 < free == len(needs), free

    order = []
    while calls:
        while solved := {x for x, needed in equations if x not in bound and needed <= bound}:
            bound |= solved
        call, needs = calls.pop(min(range(len(calls)), key=rank))
        order.append(call)
        bound.update(*needs)
    return order
