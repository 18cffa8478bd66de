"""Chooses the variable that an observed equality fixes in each particle, and gives it its value.

The equation is solved by `conditioning.equations`, as it is for bounds. What is left for run time
is the branch that each particle takes, and which of its variables still lack a value.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hplp_solver.conditioning.equations import Equation, Root, Solution, cases_of, with_option
from hplp_solver.conditioning.signs import Signs
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Const, Lookup, Node, Sum, Var, postorder
from hplp_solver.ir.parts import chooses, options
from hplp_solver.sampling.columns import Rows, equal, has_symbols, is_null, spread, take, truth
from hplp_solver.sampling.memo import first, narrow, where
from hplp_solver.sampling.traits import CHOICES, has_density, is_continuous, is_quantity
from hplp_solver.sampling.world import Conflict, World

if TYPE_CHECKING:
    from hplp_solver.sampling.pushback import Observer


def observe(observer: Observer, node: Node, rows: Rows) -> None:
    world, traits = observer.world, observer.world.traits
    left, right = node.args if type(node.args[1]) is Const else traits.in_order(node.args)
    open_ended = traits[node].dense[True] or traits[node].lazy
    if not open_ended and world.memo.complete(left):
        observer.test(node, True, rows)
    elif type(left) in CHOICES and (type(right) is Const or open_ended):
        _by_branch(observer, node, left, rows)
    elif type(right) in CHOICES and open_ended and type(left) is not Sum:
        _by_branch(observer, node, right, rows)
    elif type(right) is Const and not is_quantity(right):
        observer.test(node, True, rows)
    elif type(right) is Const and type(left) is Var and not has_density(left):
        observer.fix(left, world.value(right, rows), rows)
    else:
        seen, value = (left, right) if type(right) is Const else (node, world.graph.true)
        again = _pinned(world, seen, rows)
        observer.then(partial(observer.test, node, True), where(rows, again))
        observer.then(partial(_remember, world, seen, value), rows := where(rows, ~again))
        observer.then(partial(_solve, observer, node), rows)


def _by_branch(observer: Observer, node: Node, choice: Node, rows: Rows) -> None:
    case = partial(with_option, observer.graph, node, choice)
    observer.branch(choice, rows, lambda branch: partial(observer.push, case(branch), True))


def _remember(world: World, node: Node, value: Node, rows: Rows) -> None:
    """Keeps an observed value as it was given, which computing it again would round."""
    if type(node) is not Var and node not in world.freed:
        world.pins.setdefault(node, []).append(column := world.value(value, rows))
        world.store(node, world.memo.missing(node, rows), column)


def _pinned(world: World, node: Node, rows: Rows) -> np.ndarray:
    """Where evidence has fixed a node at a constant. No continuous draw hits one by chance."""
    if node not in world.pins or node not in world.memo:
        return np.zeros(1, bool)
    pinned = spread(world.memo.has(node, rows), len(rows)).copy()
    if len(places := pinned.nonzero()[0]):
        values = world.memo.get(node, narrow(rows, places))
        pinned[places] = sum(equal(values, pin) for pin in world.pins[node]) > 0
    return pinned


def _operands(world: World, node: Node, rows: Rows, fixed: set[Node]) -> Iterator[Node]:
    """What the sides are computed from, nearest first. What is pinned goes into `fixed` instead."""
    traits, level, seen = world.traits, list(node.args), set(node.args)
    while level:
        fixed.update(part for part in level if _pinned(world, part, rows).all())
        parts = [part for part in level if part not in fixed and type(part) is not Const]
        level = []
        for part in traits.in_order(parts) if len(parts) > 1 else parts:
            real = traits[part].continuous or traits[part].lazy
            smooth = type(part) is Apply and not (part.boolean or part.operator.integer)
            opens = type(part) is Sum or (real and smooth and not chooses(part))
            if opens and part not in world.freed:
                level += [arg for arg in dict.fromkeys(part.args) if arg not in seen]
                seen.update(part.args)
            else:
                yield part


def _solve(observer: Observer, node: Node, rows: Rows) -> None:
    world, traits = observer.world, observer.world.traits
    fixed: set[Node] = set()
    operands = []
    for part in _operands(world, node, rows, fixed):
        operands.append(part)
        if has_density(part) and not len(rows := _pivot(observer, node, part, fixed, rows)):
            return
    real = [part for part in operands if traits[part].continuous]
    hidden = [x for x in operands if chooses(x) or type(x) is Lookup]
    hidden = [x for x in hidden if traits[x].lazy and not (x.boolean or traits[x].continuous)]
    # Looking into several of them would splinter the particles.
    if observer.wary or (len(hidden) == 1 and type(hidden[0]) in CHOICES):
        real += hidden
    for part in real:
        if type(part) in CHOICES and part not in world.freed:
            _by_branch(observer, node, part, rows)
            return
        if chooses(part) and part not in world.freed:
            _by_candidate(observer, node, part, rows)
            return
    for part in () if real else operands:
        is_count = type(part) is Var and part.family.kind == "count"
        if is_count and not len(rows := _pivot(observer, node, part, fixed, rows)):
            return
    _compare(observer, node, rows)


def _by_candidate(observer: Observer, node: Node, extreme: Node, rows: Rows) -> None:
    """Picks which argument attains a maximum, minimum or absolute value, and then checks that."""
    graph = observer.graph
    cases = cases_of(graph, node, extreme)
    shares = [
        np.array([0 if graph.false in case else _breadth(value)])
        for case, (_, value) in zip(cases, options(graph, extreme), strict=True)
    ]
    picked = observer.pick(node, True, shares, rows)
    for number, (when, case) in enumerate(cases):
        observer.push(case, True, own := where(rows, picked == number))
        observer.defer(partial(observer.test, when, True), own)


def _breadth(value: Node) -> int:
    """How many candidates it has, so that those of nested maxima are picked equally often."""

    def is_extreme(node: Node) -> bool:
        return type(node) is Apply and chooses(node)

    return sum(not is_extreme(node) for node in postorder([value], is_extreme))


def _solution(world: World, node: Node, var: Var, fixed: set[Node]) -> Solution | None:
    memo, key = world.graph.memo, (Equation, node, var, frozenset(fixed))
    if key not in memo:
        if Signs not in memo:
            memo[Signs] = Signs(world.graph)
        memo[key] = Equation(memo[Signs], var, key[-1]).solve(node)
    return memo[key]


def _pivot(observer: Observer, node: Node, var: Node, fixed: set[Node], rows: Rows) -> Rows:
    """Solves for this variable where that can be done, and returns the other rows."""
    world, graph = observer.world, observer.graph
    assert type(var) is Var
    if var in world.freed or (drawn := world.memo.has(var, rows)).all():
        return rows
    if not (solution := _solution(world, node, var, fixed)):
        return rows
    inputs = (part for root in solution.roots for part in (root.condition, root.value))
    if world.eagerness == "strict" and any(world.traits[part].lazy for part in inputs):
        return rows  # What is ground on demand may draw this very variable.
    observer.then(partial(_solve, observer, node), where(rows, drawn))
    rows, singular = where(rows, ~drawn), rows[:0]
    if solution.poles:
        at_pole = truth(world.value(graph.disjoin(solution.poles), rows))
        rows, singular = where(rows, ~at_pole), where(rows, at_pole)
    for when, rest in solution.remainders:
        if len(rows):
            flat = truth(world.value(when, rows))
            observer.push(rest, True, where(rows, flat))
            rows = where(rows, ~flat)
    if len(rows):
        _take_roots(observer, node, var, solution.roots, rows)
    return singular


def _take_roots(observer: Observer, node: Node, var: Var, roots: list[Root], rows: Rows) -> None:
    world = observer.world
    values = [world.value(root.value, rows) for root in roots]
    usable = [
        truth(world.value(root.condition, rows)) & ~(is_null(value) | has_symbols(value))
        for root, value in zip(roots, values, strict=True)
    ]
    if world.memo.has(var, rows).any():  # Evaluating the rest has drawn it after all.
        _compare(observer, node, rows)
        return
    some = np.any(np.broadcast_arrays(np.zeros(1, bool), *usable), axis=0)
    observer.then(partial(observer.test, node, True), where(rows, ~some))  # NULL equals NULL.
    if not len(places := where(first(len(rows)), some)):
        return
    picked = np.zeros(1, int)
    if len(roots) > 1:
        picked = observer.pick(node, True, [take(x, places) for x in usable], narrow(rows, places))
    for number, (root, value) in enumerate(zip(roots, values, strict=True)):
        if len(own := where(places, picked == number)):
            _fix(observer, node, var, take(value, own), root.slope, narrow(rows, own))


def _fix(
    observer: Observer, node: Node, var: Var, value: np.ndarray, slope: Node, rows: Rows
) -> None:
    world = observer.world
    if not has_density(var):  # The nearest count, since the root may be rounded.
        observer.fix(var, np.rint(value) if value.dtype == float else value, rows)
        observer.then(partial(_compare, observer, node), rows)
        return
    observer.fix(var, value, rows)
    if number_of(slope) != 1:  # Only now, since it may read the variable.
        size = world.symbols.numbers(world.value(slope, rows))
        world.weigh(rows, np.where(size > 0, -np.log(size), -np.inf))


def _compare(observer: Observer, node: Node, rows: Rows) -> None:
    """Nothing is left to fix. That is only right if no drawn real number made the test fail."""
    world = observer.world
    failed = where(rows, ~truth(world.value(node, rows)))
    for part in _operands(world, node, failed, set()) if len(failed) else ():
        if is_continuous([part], world.expansions):
            loose = ~_pinned(world, part, failed) & ~is_null(world.value(part, failed))
            if (loose & ~take(world.pretending, failed)).any():  # Pretence may contradict itself.
                hidden = not (observer.wary or world.traits[part].continuous)
                raise Conflict("hidden" if hidden else "drawn", part)
    world.kill(failed)
