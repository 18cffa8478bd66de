"""Sees when two conjunctions evidently exclude each other, and chooses among such cases."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, Equal, Less, Node, Not, Number, Sum, by_id, postorder

Literals = Sequence[Node]  # A conjunction.
End = tuple[Number | float, int]  # A number, or with -1 or 1 the reals just below or above it.


class FormRange(NamedTuple):
    """What a literal says of a linear form, where that is a number."""

    form: Hashable
    low: End
    high: End
    numeric: bool  # Whether it holds only where the form is a number.


def _stretch(graph: Graph, literal: Node) -> FormRange | None:
    holds = type(literal) is not Not
    atom = literal if holds else literal.args[0]
    point = type(atom) is Equal and holds and number_of(atom.args[1]) is not None
    if not point and type(atom) is not Less:
        return None
    terms, offset = _terms(graph.subtract(*atom.args))
    if not terms:
        return None
    lead = Fraction(terms[min(terms, key=by_id)])
    form, limit = frozenset((node, w / lead) for node, w in terms.items()), -offset / lead
    if type(atom) is not Less:
        return FormRange(form, (limit, 0), (limit, 0), True)
    numeric = holds or all(graph.defined(side) is graph.true for side in atom.args)
    strict = int(atom.strict == holds)
    if (lead > 0) == holds:
        return FormRange(form, (-math.inf, 0), (limit, -strict), numeric)
    return FormRange(form, (limit, strict), (math.inf, 0), numeric)


def _clash(graph: Graph, a: Node, b: Node) -> bool:
    if (type(a) is Not and a.args[0] is b) or (type(b) is Not and b.args[0] is a):
        return True
    if type(a) is type(b) is Equal and type(a.args[1]) is type(b.args[1]) is Const:
        return a.args[0] is b.args[0] and a is not b
    x, y = _stretch(graph, a), _stretch(graph, b)
    if not (x and y) or x.form != y.form or not (x.numeric or y.numeric):
        return False
    same_sides = {*_sides(a)} == {*_sides(b)} or (x.numeric and y.numeric)
    return same_sides and (x.high < y.low or y.high < x.low)


def _sides(literal: Node) -> Iterable[Node]:
    atom = literal.args[0] if type(literal) is Not else literal
    return (side for side in atom.args if type(side) is not Const)


def excludes(graph: Graph, one: Literals, other: Literals) -> bool:
    negated = {literal.args[0] for literal in (*one, *other) if type(literal) is Not}
    if not negated.isdisjoint(one) or not negated.isdisjoint(other):
        return True
    pairs = product([a for a in one if a not in other], [b for b in other if b not in one])
    return any(_clash(graph, a, b) for a, b in pairs)


def are_exclusive(graph: Graph, conjunctions: Iterable[Literals]) -> bool:
    return all(excludes(graph, *pair) for pair in combinations(conjunctions, 2))


def _terms(node: Node) -> tuple[dict[Node, Number], Number]:
    if type(node) is Sum:
        return dict(zip(node.args, node.weights, strict=True)), node.offset
    return ({node: 1}, 0) if (number := number_of(node)) is None else ({}, number)


def common(conjunctions: Sequence[Literals]) -> list[Node]:
    return [literal for literal in conjunctions[0] if all(literal in c for c in conjunctions)]


def chosen(graph: Graph, options: Sequence[tuple[Literals, Node]], state: bool = False) -> Node:
    """A number that equals each option where its literals hold, which exclude each other.

    Terms that all options have stay outside the choice, so that a walk remains a running sum. In
    a `state`, those that the literals test stay inside, so that one number holds all its history.
    """
    values = [value for _, value in options]
    whole = {node for value in values for node in _terms(value)[0]}
    forms = [({value: 1}, 0) if value in whole else _terms(value) for value in values]
    known = common([literals for literals, _ in options])
    guards = [graph.conjoin(x for x in literals if x not in known) for literals, _ in options]
    kept = {n: w for n, w in forms[0][0].items() if all(own.get(n) == w for own, _ in forms)}
    if state and kept:
        oldest = min(node.id for node in kept)
        tested = set(postorder(guards, lambda node: node.id > oldest and node not in kept))
        kept = {node: weight for node, weight in kept.items() if node not in tested}
    rests = [graph.linear(((w, n) for n, w in own.items() if n not in kept), c) for own, c in forms]
    choice = graph.cases(list(zip(guards, rests, strict=True))[:-1], rests[-1])
    return graph.linear([*((w, node) for node, w in kept.items()), (1, choice)])


def difference(graph: Graph, value: Node, base: Node) -> Node:
    """value - base, with the sums opened that were built on `base`."""
    result = graph.subtract(value, base)
    core = base.args[0] if type(base) is Sum and len(base.args) == 1 else base
    while type(base) is not Const:
        terms, offset = _terms(result)
        sums = [node for node in terms if type(node) is Sum and node.id > core.id]
        if not sums or core not in terms:
            break
        weight = terms.pop(newest := max(sums, key=by_id))
        opened = [(weight * w, arg) for w, arg in zip(newest.weights, newest.args, strict=True)]
        others = [(w, node) for node, w in terms.items()]
        result = graph.linear([*others, *opened], offset + weight * newest.offset)
    return result
