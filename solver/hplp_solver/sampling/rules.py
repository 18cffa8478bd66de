"""How each kind of node gets its column from those of its arguments."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from hplp_solver.errors import ModelError
from hplp_solver.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Enclosed,
    Equal,
    Fixpoint,
    Less,
    Lookup,
    Loop,
    Node,
    Not,
    Or,
    Pending,
    Select,
    Sum,
    Var,
)
from hplp_solver.sampling import arithmetic, columns
from hplp_solver.sampling.columns import Groups, Rows, spread, truth
from hplp_solver.sampling.fixpoints import Equations
from hplp_solver.sampling.laws import Law
from hplp_solver.sampling.memo import narrow, where
from hplp_solver.sampling.scheduler import Steps

if TYPE_CHECKING:
    from hplp_solver.sampling.world import World

FEW = 4  # Singling particles out pays when fewer than one in this many need a node.
SMALL = 1000  # In batches of up to this size it never does.


def _arguments(nodes: Any, rows: Rows) -> Steps:
    values = []
    for node in nodes:
        values.append((yield node, rows))
    return values


def law_of(world: World, var: Var, rows: Rows) -> Steps:
    law = Law(var, (yield from _arguments(var.args, rows)), len(rows), world.symbols)
    for places, error in law.faults:
        if var.guard is None or world.eagerness != "strict":
            raise error
        if truth((yield var.guard, narrow(rows, places))).any():
            raise error
    return law


def _variable(world: World, node: Var, rows: Rows) -> Steps:
    return world.draw(node, (yield from law_of(world, node, rows)), rows)


def _enclosed(world: World, node: Enclosed, rows: Rows) -> Steps:
    yield []
    return np.array([float(node.lower + node.upper) / 2])


def _sum(world: World, node: Sum, rows: Rows) -> Steps:
    total = arithmetic.Total(node, world.symbols, not world.traits[node].continuous)
    for weight, arg in zip(node.weights, node.args, strict=True):
        total.add(weight, (yield arg, rows))
    return total.result()


def _apply(world: World, node: Apply, rows: Rows) -> Steps:
    args = yield from _arguments(node.args, rows)
    try:
        return arithmetic.apply(
            node.operator, args, world.symbols, not world.traits[node].continuous
        )
    except ModelError as error:
        span = error.span or next((a.span for a in node.args if type(a) is Var), None)
        raise ModelError(error.problem, span, error.hint) from None


def _less(world: World, node: Less, rows: Rows) -> Steps:
    left, right = yield from _arguments(node.args, rows)
    return arithmetic.less(left, right, node.strict, world.symbols)


def _equal(world: World, node: Equal, rows: Rows) -> Steps:
    sides = node.args if type(node.args[1]) is Const else world.traits.in_order(node.args)
    left, right = yield from _arguments(sides, rows)
    if world.traits[node].lazy or world.traits[node].continuous or world.traits[node].dense[1]:
        reals = [side.real for side in (left, right) if side.dtype.kind in "fc" and len(side)]
        if right.dtype.kind != "u" and any((np.abs(x - np.rint(x)) > 0).any() for x in reals):
            world.compared_reals = True
    return columns.equal(left, right)


def _not(world: World, node: Not, rows: Rows) -> Steps:
    return ~truth((yield node.args[0], rows))


def _connective(world: World, node: Node, rows: Rows) -> Steps:
    """A particle stays open while every part so far has had the neutral value."""
    neutral = type(node) is And
    size, places, still = len(rows), None, np.ones(1, bool)
    if not neutral and world.traits[node].lazy:
        yield from _side_by_side(world, node, rows)
    for part in node.args:
        left = np.count_nonzero(still) * (len(rows) // len(still))
        if world.eagerness != "steady" or world.traits[part].lazy:
            if not left:
                break
            if left < len(rows) and not _worth_all(world, part, left, len(rows)):
                kept = still.nonzero()[0]
                places = kept if places is None else places.take(kept)
                rows, still = narrow(rows, kept), np.ones(1, bool)
        values = truth((yield part, rows))
        values = values if neutral else ~values
        if len(values) > 1 or not values[0]:
            still = values if len(still) == 1 and still[0] else still & values
    if places is not None:
        among, still = still, np.zeros(size, bool)
        still[places] = among
    return still if neutral else ~still


def _worth_all(world: World, node: Node, needed: int, size: int) -> bool:
    """Whether to ask for `node` in all of `size` particles, when only so many need it."""
    if node in world.memo.full or type(node) is Const:
        return True
    return world.may_widen(node) and (needed * FEW > size or size <= SMALL)


def leading(world: World, part: Node) -> Node:
    """What must hold of a condition before anything is ground on demand, short of its last part."""
    if type(part) is not And:
        return world.graph.true
    return world.graph.conjoin(takewhile(lambda n: not world.traits[n].lazy, part.args[:-1]))


def _side_by_side(world: World, node: Node, rows: Rows) -> Steps:
    """Starts each particle on its first possible alternative, all at the same time.

    A recursion that branches, as a random walk does, then meets its branches again.
    """
    if sum(world.traits[part].lazy for part in node.args) < 2:
        return
    requests = []
    for part in node.args:
        lazy = world.traits[part].lazy
        holds = truth((yield leading(world, part) if lazy else part, rows))
        if lazy and holds.any():
            requests.append((part, where(rows, holds)))
        if not len(rows := where(rows, ~holds)):
            break
    yield requests


def _outcomes(world: World, node: Node, rows: Rows) -> Steps:
    """The groups of a Select's or Lookup's key, and the branch of each."""
    groups = columns.group((yield node.args[0], rows))
    graph = world.graph
    keys = [graph.const(columns.exactly(value)) for value in world.symbols.decode(groups.values)]
    if type(node) is Select:
        table = dict(zip(node.keys, node.args[1:], strict=False))
        return groups, [table.get(key, node.args[-1]) for key in keys]
    assert type(node) is Lookup
    branches = []
    for key in keys:
        world.context.budget.check()
        branches.append(node.branch(key))
    world.expansions.setdefault(node, {}).update(dict.fromkeys(branches))
    return groups, branches


def _by_branch(groups: Groups, branches: list[Node], everyone: Rows) -> list[tuple[Node, Rows]]:
    numbers = {branch: i for i, branch in enumerate(dict.fromkeys(branches))}
    if len(numbers) == 1:
        return [(branches[0], everyone)]
    if len(numbers) < len(branches):
        codes = groups.look_up(np.array([numbers[branch] for branch in branches]))
        groups = Groups(codes, np.arange(len(numbers)), codes)
    return list(zip(numbers, groups.places(), strict=True))


def split(world: World, node: Node, rows: Rows) -> Steps:
    """The branches that a choice takes, each with the places among `rows` that take it."""
    places = world.memo.everyone[: len(rows)]
    if type(node) in (Select, Lookup):
        return _by_branch(*(yield from _outcomes(world, node, rows)), places)
    taken = []
    for condition, value in node.branches() if type(node) is Cases else [node.args]:
        holds = truth((yield condition, narrow(rows, places)))
        if len(chosen := where(places, holds)):
            if type(node) is Pending:
                world.expansions[node] = {(value := node.expand()): None}
            taken.append((value, chosen))
            if len(chosen) == len(places):
                return taken
            places = where(places, ~holds)
    return [*taken, (node.args[-1], places)]


def _choice(world: World, node: Node, rows: Rows) -> Steps:
    if type(node) in (Select, Lookup):
        groups, branches = yield from _outcomes(world, node, rows)
        values = [branch.value for branch in branches if type(branch) is Const]
        if len(values) == len(branches):
            return groups.look_up(world.symbols.table(values))
        taken = _by_branch(groups, branches, rows)
    else:
        taken = yield from split(world, node, rows)
    if len(taken) == 1:
        return (yield taken[0][0], rows)
    found = yield [
        (branch, rows)
        if len(places) * 2 > len(rows) and _worth_all(world, branch, len(places), len(rows))
        else (branch, narrow(rows, places))
        for branch, places in taken
    ]
    parts = [(places, column) for (_, places), column in zip(taken, found, strict=True)]
    return columns.combine(len(rows), parts)


def _fixpoint(world: World, node: Fixpoint, rows: Rows) -> Steps:
    if (Equations, node) not in world.graph.memo:
        world.graph.memo[Equations, node] = Equations(node)
    equations = world.graph.memo[Equations, node]
    inputs = yield from _arguments(equations.inputs, rows)
    return equations.solve(len(rows), dict(zip(equations.inputs, map(truth, inputs), strict=True)))


def _loop(world: World, node: Loop, rows: Rows) -> Steps:
    return spread((yield node.args[0], rows)[:, node.index], len(rows))


RULES: dict[type[Node], Callable[[World, Any, Rows], Steps]] = {
    Var: _variable,
    Enclosed: _enclosed,
    Sum: _sum,
    Apply: _apply,
    Less: _less,
    Equal: _equal,
    Not: _not,
    And: _connective,
    Or: _connective,
    Cases: _choice,
    Select: _choice,
    Lookup: _choice,
    Pending: _choice,
    Fixpoint: _fixpoint,
    Loop: _loop,
}
