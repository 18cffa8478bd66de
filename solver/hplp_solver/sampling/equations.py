"""Solves an observed equality at run time, for models that are ground on demand."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hplp_solver.conditioning.equations import inverted
from hplp_solver.ir import operators as ops
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Apply, Const, Node, Number, Sum, Var, postorder
from hplp_solver.sampling.columns import Rows, equal, has_symbols, is_null, spread, take, truth
from hplp_solver.sampling.memo import first, narrow, where
from hplp_solver.sampling.traits import CHOICES, has_density, is_continuous, is_quantity
from hplp_solver.sampling.world import Conflict, World

if TYPE_CHECKING:
    from hplp_solver.sampling.pushback import Action, Observer

Terms = dict[Node, Number]


class LinearEquation(NamedTuple):
    """The sum of weight * term equals `target`. The equality observed was `origin`."""

    origin: Node
    terms: Terms
    target: Node
    slope: Node  # How fast the observed quantity changes with the sum.


def observe(observer: Observer, node: Node, rows: Rows) -> None:
    world, graph, traits = observer.world, observer.graph, observer.world.traits
    left, right = node.args if type(node.args[1]) is Const else traits.in_order(node.args)
    open_ended = traits[node].dense[True] or traits[node].lazy
    if not open_ended and world.memo.complete(left):
        observer.test(node, True, rows)
    elif type(left) in CHOICES and (type(right) is Const or open_ended):
        observer.branch(left, rows, lambda branch: _equate(observer, branch, right))
    elif type(right) in CHOICES and open_ended and type(left) is not Sum:
        observer.branch(right, rows, lambda branch: _equate(observer, branch, left))
    elif type(right) is Const and not is_quantity(right):
        observer.test(node, True, rows)
    elif type(right) is Const and type(left) is Var and not has_density(left):
        observer.fix(left, world.value(right, rows), rows)
    elif open_ended and (cases := extreme_cases(graph, left, right)):
        observer.push(cases, True, rows)
    elif type(right) is Const:
        observer.then(partial(_remember, world, left, right), rows)
        observer.then(
            partial(_solve, observer, LinearEquation(node, {left: 1}, right, graph.const(1))), rows
        )
    else:
        observer.then(partial(_remember, world, node, graph.true), rows)
        equation = LinearEquation(node, {left: 1, right: -1}, graph.const(0), graph.const(1))
        observer.then(partial(_solve, observer, equation), rows)


def _equate(observer: Observer, left: Node, right: Node) -> Action:
    return partial(observer.push, observer.graph.equal(left, right), True)


def _remember(world: World, node: Node, value: Node, rows: Rows) -> None:
    """Keeps an observed value as it was given, which computing it again would round."""
    if type(node) is not Var and node not in world.freed:
        world.pins.setdefault(node, []).append(column := world.value(value, rows))
        world.store(node, world.memo.missing(node, rows), column)


def extreme_cases(graph: Graph, left: Node, right: Node) -> Node | None:
    """An observed minimum, maximum or absolute value, as one alternative for each way to get it."""
    if type(left) is not Apply or type(right) is not Const:
        return None
    if left.operator is ops.ABS:
        ways = graph.disjoin(graph.equal(left.args[0], x) for x in (right, graph.scale(-1, right)))
        return graph.conjoin([graph.less(graph.const(0), right, strict=False), ways])
    if left.operator not in (ops.MIN, ops.MAX):
        return None
    ends = {arg: (arg, right) if left.operator is ops.MAX else (right, arg) for arg in left.args}
    within = {arg: graph.less(low, high, strict=False) for arg, (low, high) in ends.items()}
    return graph.disjoin(
        graph.conjoin([graph.equal(arg, right), *(c for a, c in within.items() if a is not arg)])
        for arg in within
    )


def _solve(observer: Observer, equation: LinearEquation, rows: Rows) -> None:
    world, traits = observer.world, observer.world.traits
    terms = dict(equation.terms)
    while True:
        unknown = [t for t in terms if not _pinned(world, t, rows).all()]
        hidden = [t for t in unknown if traits[t].lazy and not (t.boolean or traits[t].continuous)]
        if len(hidden) > 1 and not observer.wary:  # Looking into each would splinter the particles.
            hidden = []
        real = [t for t in unknown if traits[t].continuous] + hidden
        real = traits.in_order(real) if len(real) > 1 else real
        equation = equation._replace(terms=terms)
        for term in real or traits.in_order(unknown):
            free = type(term) is Var and (has_density(term) or (not real and _is_count(term)))
            if free and _has_room(world, term, rows) and _stands_alone(world, term, equation):
                assert type(term) is Var
                _pivot(observer, equation, term, rows)
                return
        lone_sum = len(terms) == 1 and [term for term in unknown if type(term) is Sum]
        for term in real or lone_sum or ():
            if term in world.freed:
                continue
            if type(term) is Sum:
                rest = _without(observer.graph, equation, term, term.offset)
                equation, terms = rest, _merged(rest.terms, terms[term], term.weights, term.args)
                break
            if type(term) in CHOICES:
                observer.branch(term, rows, partial(_substitute, observer, equation, term))
                return
            if type(term) is Apply and _invert(observer, equation, term, rows):
                return
        else:
            _compare(observer, equation, rows)
            return


def _is_count(var: Var) -> bool:
    return var.family.kind == "count"


def _has_room(world: World, node: Node, rows: Rows) -> bool:
    return node not in world.freed and not world.memo.has(node, rows).all()


def _pinned(world: World, node: Node, rows: Rows) -> np.ndarray:
    """Where evidence has fixed a node at a constant. No continuous draw hits one by chance."""
    if node not in world.pins or node not in world.memo:
        return np.zeros(1, bool)
    pinned = spread(world.memo.has(node, rows), len(rows)).copy()
    if len(places := pinned.nonzero()[0]):
        values = world.memo.get(node, narrow(rows, places))
        pinned[places] = sum(equal(values, pin) for pin in world.pins[node]) > 0
    return pinned


def _stands_alone(world: World, node: Node, equation: LinearEquation, *others: Node) -> bool:
    """Whether the rest of the equation can be evaluated without `node`."""
    rest = [*(term for term in equation.terms if term is not node), equation.target, *others]
    traits, height = world.traits, world.traits[node].height
    if world.eagerness == "strict" and any(traits[term].lazy for term in rest):
        return False
    return node not in postorder(
        rest, lambda n: traits[n].height > height and n not in world.memo.full
    )


def _merged(
    terms: Terms, factor: Number, weights: tuple[Number, ...], nodes: tuple[Node, ...]
) -> Terms:
    merged = dict(terms)
    for weight, node in zip(weights, nodes, strict=True):
        merged[node] = merged.get(node, 0) + factor * weight
    return {node: weight for node, weight in merged.items() if weight}


def _without(
    graph: Graph, equation: LinearEquation, term: Node, value: Number = 0
) -> LinearEquation:
    """The equation in which a term has this value."""
    terms = dict(equation.terms)
    shift = terms.pop(term) * value
    target = graph.linear([(1, equation.target)], -shift) if shift else equation.target
    return equation._replace(terms=terms, target=target)


def _substitute(observer: Observer, equation: LinearEquation, term: Node, branch: Node) -> Action:
    terms = _merged(
        _without(observer.graph, equation, term).terms, equation.terms[term], (1,), (branch,)
    )
    return partial(_solve, observer, equation._replace(terms=terms))


def _isolated(graph: Graph, equation: LinearEquation, term: Node) -> tuple[Node, Node]:
    """The value that a term must have, and the slope with respect to it."""
    weight = equation.terms[term]
    rest = [(-Fraction(w) / weight, t) for t, w in equation.terms.items() if t is not term]
    if equation.target is not graph.const(0):
        rest.append((1 / Fraction(weight), equation.target))
    plain = len(rest) == 1 and rest[0][0] == 1  # A matrix can take no arithmetic.
    return rest[0][1] if plain else graph.linear(rest), graph.scale(weight, equation.slope)


def _pivot(observer: Observer, equation: LinearEquation, var: Var, rows: Rows) -> None:
    world = observer.world
    observer.then(partial(_solve, observer, equation), where(rows, world.memo.has(var, rows)))
    rows = world.memo.missing(var, rows)
    target, slope = _isolated(observer.graph, equation, var)
    value, slopes = world.value(target, rows), world.value(slope, rows)
    if world.memo.has(var, rows).any():  # Evaluating the rest has drawn it after all.
        _compare(observer, equation, rows)
        return
    absent = is_null(value) | has_symbols(value)
    observer.then(partial(observer.test, equation.origin, True), where(rows, absent))
    if len(places := where(first(len(rows)), ~absent)):
        observer.fix(var, take(value, places), narrow(rows, places), take(slopes, places))


def _invert(observer: Observer, equation: LinearEquation, term: Apply, rows: Rows) -> bool:
    """Goes on inside a term that is monotone in one of its arguments."""
    world, graph = observer.world, observer.graph
    if not (term.operator.inverse or term.operator in (ops.MUL, ops.DIV)):
        return False
    target, slope = _isolated(graph, equation, term)
    for inner in world.traits.in_order(term.args[:1] if term.operator is ops.DIV else term.args):
        other = term.args[term.args[0] is inner] if len(term.args) == 2 else graph.const(1)
        alone = LinearEquation(equation.origin, {inner: 1}, target, slope)
        real = world.traits[inner].continuous or world.traits[inner].lazy
        if real and _has_room(world, inner, rows) and _stands_alone(world, inner, alone, other):
            value, factor = _inverse(graph, term.operator, target, other)
            slope = graph.multiply(slope, factor)
            smooth = np.abs(world.symbols.numbers(world.value(slope, rows)))
            smooth = (smooth > 0) & ~is_null(world.value(value, rows))
            observer.then(partial(observer.test, equation.origin, True), where(rows, ~smooth))
            inside = alone._replace(target=value, slope=slope)
            observer.then(partial(_solve, observer, inside), where(rows, smooth))
            return True
    return False


def _inverse(graph: Graph, operator: ops.Operator, y: Node, other: Node) -> tuple[Node, Node]:
    """From a result and the other argument, if any: the argument, and the slope there."""
    if operator is ops.MUL:
        return graph.divide(y, other), other
    if operator is ops.DIV:
        return graph.multiply(y, other), graph.divide(graph.const(1), other)
    inside, x, slope = inverted(graph, operator, y)
    return graph.cases([(inside, x)], graph.null), slope


def _compare(observer: Observer, equation: LinearEquation, rows: Rows) -> None:
    """Nothing is left to fix. That is only right if no drawn real number made the test fail."""
    world = observer.world
    failed = where(rows, ~truth(world.value(equation.origin, rows)))
    for term in [*equation.terms, equation.target] if len(failed) else ():
        if is_continuous([term], world.expansions):
            loose = ~_pinned(world, term, failed) & ~is_null(world.value(term, failed))
            if loose.any() and not (observer.wary or world.traits[term].continuous):
                raise Conflict("hidden", term)
            if loose.any():
                raise Conflict("drawn", term)
    world.kill(failed)
