"""How each kind of node gets its column from those of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise, takewhile
from operator import and_
from typing import TYPE_CHECKING, Any

import numpy as np

from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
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
    postorder,
)
from hplp_solver.ir.operators import DIV, EXP, LOG, POW
from hplp_solver.sampling import arithmetic, columns, whole
from hplp_solver.sampling.columns import Column, DistinctValues, Rows, spread, truth
from hplp_solver.sampling.fixpoints import Equations
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import first, narrow, where
from hplp_solver.sampling.scheduler import Steps
from hplp_solver.sampling.traits import CHOICES, is_continuous
from hplp_solver.trampoline import each

if TYPE_CHECKING:
    from hplp_solver.sampling.world import World

FEW = 4  # Singling particles out pays when fewer than one in this many need a node.
SMALL = 1000  # In batches of up to this size it never does.
CHEAP_NODES = 16  # So many coins and comparisons together cost about as much as a normal draw.
TREND = 8  # Branches that it takes to see how their size grows with a count.
OUT_OF_RANGE = (
    "In some samples an exponential or a power is too large or too small for floating point, so "
    "what is computed from it may be wrong. Work with logarithms, or use `hplp query`."
)
UNDERFLOW = (
    "Some draws are closer to an end of their range than floating point can tell, so what is "
    "computed from them may be wrong. Use a less extreme shape, or `hplp query`."
)


def _arguments(nodes: Any, rows: Rows) -> Steps:
    return each([(node, rows) for node in nodes])


def law_of(world: World, var: Var, rows: Rows) -> Steps:
    checked: dict[Any, ParticleLaw] = world.graph.memo.setdefault(ParticleLaw, {})
    if known := checked.get((var.family, var.args)):
        return known.resized(var, len(rows))
    law = ParticleLaw(var, (yield from _arguments(var.args, rows)), len(rows), world.symbols)
    if law.regular and all(type(arg) is Const for arg in var.args):
        checked[var.family, var.args] = law
    for places, error in law.faults:
        wrong = narrow(rows, places)
        if var.guard is not None and world.eagerness == "strict":
            wrong = where(wrong, truth((yield var.guard, wrong)))
        elif var.guard is not None and var.guard is not world.graph.true:
            raise error  # Strict evaluation comes next, and looks at the guard.
        if len(wrong) and not world.reject(wrong):
            raise error
    return law


def _variable(world: World, node: Var, rows: Rows) -> Steps:
    return world.sample(node, (yield from law_of(world, node, rows)), rows)


def _enclosed(world: World, node: Enclosed, rows: Rows) -> Steps:
    yield []
    return np.array([float(node.lower + node.upper) / 2])


def _sum(world: World, node: Sum, rows: Rows) -> Steps:
    total = arithmetic.RunningTotal(node, world.symbols, not world.traits[node].continuous)
    signs = [np.zeros(1, bool)] * 2
    for weight, arg in zip(node.weights, node.args, strict=True):
        total.add(weight, column := (yield arg, rows))
        if world.context.underflowed:
            signs[weight > 0] = signs[weight > 0] | arithmetic.is_clipped(column)
            if weight == -node.offset and column.dtype == float:  # As in 1 - x.
                signs[weight < 0] = signs[weight < 0] | (column == arithmetic.BELOW_ONE)
    if world.context.underflowed and (signs[False] & signs[True]).any():
        world.context.warnings.add(UNDERFLOW)  # A difference of two stand-ins.
    return total.result()


def _apply(world: World, node: Apply, rows: Rows) -> Steps:
    args = yield from _arguments(node.args, rows)
    try:
        result = arithmetic.apply(
            node.operator, args, world.symbols, not world.traits[node].continuous
        )
    except ModelError as error:
        span = error.span or next((a.span for a in node.args if type(a) is Var), None)
        raise ModelError(error.problem, span, error.hint) from None
    if node.operator.name == EXP.name and node.operator is not EXP:  # It clips a tiny variable.
        world.context.underflowed |= bool(arithmetic.is_clipped(result).any())
    if node.operator in (LOG, DIV):
        _check_underflow(world, *args)
    if node.operator in (EXP, POW) and arithmetic.out_of_range(result, args[0], node.operator):
        world.context.warnings.add(OUT_OF_RANGE)
    return result


def _check_underflow(world: World, *operands: Column) -> None:
    if world.context.underflowed and reduce(and_, map(arithmetic.is_clipped, operands)).any():
        world.context.warnings.add(UNDERFLOW)


def _less(world: World, node: Less, rows: Rows) -> Steps:
    left, right = yield from _arguments(node.args, rows)
    _check_ties(world, node, left, right)
    rounded = any(type(side) not in (Var, Const) or side in world.pins for side in node.args)
    _check_underflow(world, left, right)
    return arithmetic.less(left, right, node.strict, world.symbols, rounded)


def _equal(world: World, node: Equal, rows: Rows) -> Steps:
    sides = node.args if type(node.args[1]) is Const else world.traits.in_order(node.args)
    left, right = yield from _arguments(sides, rows)
    if world.compared is not None and right.dtype.kind != "u":
        world.compared.update(sides)
    _check_ties(world, node, left, right)
    return columns.equal(left, right)


def _check_ties(world: World, node: Node, left: Column, right: Column) -> None:
    if whole.is_large(min(left, right, key=len)) and not is_continuous(node.args, world.expansions):
        sources = postorder(node.args, lambda n: type(n) in CHOICES and not n.boolean)
        if not _has_distinct_constants(sources):
            whole.check_ties(left, right)


def _has_distinct_constants(nodes: Sequence[Node]) -> bool:
    """Whether they only choose among constants that floating point tells apart."""
    if any(type(node) in (Sum, Apply, Lookup, Pending) for node in nodes):
        return False
    large = sorted(y for x in map(number_of, nodes) if x and abs(y := float(x)) >= whole.LARGE)
    return all(b - a > whole.NEAR * abs(b) for a, b in pairwise(large))


def _not(world: World, node: Not, rows: Rows) -> Steps:
    return ~truth((yield node.args[0], rows))


def _first(world: World, parts: Sequence[Node], sought: bool, rows: Rows, eager: bool) -> Steps:
    """Groups the particles by the first part with the sought value; after the last comes "none".

    If `eager`, all particles evaluate each part that is not ground on demand.
    """
    numbers = local = np.zeros(1, np.min_scalar_type(len(parts)))
    left, places, still, found = len(rows), None, np.ones(1, bool), []
    for number, part in enumerate(parts):
        if not eager or world.traits[part].lazy:
            if not left:
                break
            if left < len(rows) and not _worth_all(world, part, left, len(rows)):
                kept = still.nonzero()[0]
                if places is None:
                    numbers, places = local, kept
                else:
                    numbers[places], places = local, places.take(kept)
                rows, still = narrow(rows, kept), np.ones(1, bool)
                local = np.full(1, number, local.dtype)
        values = truth((yield part, rows))
        values = ~values if sought else values
        if len(values) > 1 or not values[0]:
            still = values if len(still) == 1 and still[0] else still & values
        before, left = left, int(np.count_nonzero(still)) * (len(rows) // len(still))
        found += [number] * (left < before)
        local = local + still.view(np.uint8)
    if places is None:
        numbers = local
    else:
        numbers[places] = local
    slots = np.array(found + [len(parts)] * (left > 0))
    return DistinctValues(slots, slots, numbers)


def _connective(world: World, node: Node, rows: Rows) -> Steps:
    either = type(node) is Or
    if either and world.traits[node].lazy:
        yield from _side_by_side(world, node, rows)
    groups = yield from _first(world, node.args, either, rows, world.eagerness == "steady")
    return groups.codes < len(node.args) if either else groups.codes == len(node.args)


def _worth_all(world: World, node: Node, needed: int, size: int) -> bool:
    """Whether to ask for `node` in all of `size` particles, when only so many need it."""
    full = world.memo.full
    if node in full or type(node) is Const:
        return True
    if not world.may_widen(node):
        return False
    if needed * FEW > size or size <= SMALL:
        return True
    cheap, stack = CHEAP_NODES, [node]
    while stack and cheap >= 0:
        if (top := stack.pop()) not in full and type(top) is not Const:
            cheap -= 1 if top.boolean else CHEAP_NODES + 1
            stack += top.args
    # A coin or two cost less for everyone than keeping track of who has them.
    return cheap >= (0 if needed * FEW * CHEAP_NODES > size else CHEAP_NODES - 2)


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
    """Groups the particles by the way that they go at a choice, and gives each group's branch."""
    if type(node) in (Cases, Pending):
        conditions = node.args[:-1:2]
        groups = yield from _first(world, conditions, True, rows, eager=False)
        values = (*node.args[1:-1:2], node.args[-1])
        if type(node) is Pending:
            if groups.slots[0]:
                return groups, [node.args[1]]
            inside = cache(lambda: where(rows, groups.codes == 0))
            expand = world.shortcuts.get(node, node.expand)
            values = (world.enter(node, inside, expand), node.args[1])
        return groups, [values[slot] for slot in groups.slots.tolist()]
    groups = columns.group((yield node.args[0], rows))
    graph = world.graph
    keys = [graph.const(columns.exactly(value)) for value in world.symbols.decode(groups.values)]
    if type(node) is Select:
        table = dict(zip(node.keys, node.args[1:], strict=False))
        return groups, [table.get(key, node.args[-1]) for key in keys]
    assert type(node) is Lookup
    return groups, _looked_up(world, node, keys, cache(groups.places), rows)


def _looked_up(
    world: World, node: Lookup, keys: list[Const], places: Callable[[], list[Rows]], rows: Rows
) -> list[Node]:
    """The keys rise. A count may be far larger than the last, so its size is extrapolated."""

    def own(index: int) -> Rows:
        return narrow(rows, places()[index])

    branches: list[Node] = []
    sizes: list[tuple[int, int]] = []
    for index, key in enumerate(keys):
        count, expected = key.value if type(key.value) is int else 0, 0.0
        if len(sizes) >= TREND and count > sizes[-1][0]:
            (low, small), (high, large) = sizes[len(sizes) // 2], sizes[-1]
            expected = max(large - small, 0) / (high - low) * (count - high)
        branches.append(world.enter(node, partial(own, index), partial(node.branch, key), expected))
        if world.cutoff and count > 0 and branches[-1].args:
            sizes.append((count, world.cutoff.size_of(branches[-1])))
    return branches


def _by_branch(
    groups: DistinctValues, branches: list[Node], everyone: Rows
) -> list[tuple[Node, Rows]]:
    numbers = {branch: i for i, branch in enumerate(dict.fromkeys(branches))}
    if len(numbers) == 1:
        return [(branches[0], everyone)]
    if len(numbers) < len(branches):
        codes = groups.look_up(np.array([numbers[branch] for branch in branches]))
        groups = DistinctValues(codes, np.arange(len(numbers)), codes)
    return list(zip(numbers, groups.places(), strict=True))


def split(world: World, node: Node, rows: Rows) -> Steps:
    """The branches that a choice takes, each with the places among `rows` that take it."""
    groups, branches = yield from _outcomes(world, node, rows)
    return _by_branch(groups, branches, first(len(rows)))


def _serves_all(world: World, branch: Node, needed: int, size: int) -> bool:
    """Whether to ask for a branch in all of `size` particles, when only so many take it."""
    if 2 * needed > size or type(branch) is Const or branch in world.memo.full:
        return _worth_all(world, branch, needed, size)
    # A linear function of one plain draw costs less than singling particles out does.
    term = branch.args[0] if type(branch) is Sum and len(branch.args) == 1 else branch
    light = type(term) is Var and term.family.kind == "continuous" and needed * FEW > size
    light = term in world.memo.full or (light and all(type(arg) is Const for arg in term.args))
    return light and world.may_widen(branch)


def _choice(world: World, node: Node, rows: Rows) -> Steps:
    groups, branches = yield from _outcomes(world, node, rows)
    if len(branches) == 2:
        second = groups.codes == groups.slots[1]
        counts = len(rows) - (count := int(np.count_nonzero(second))), count
        if all(_serves_all(world, *pair, len(rows)) for pair in zip(branches, counts, strict=True)):
            no, yes = yield from _arguments(branches, rows)
            return columns.blend(second, yes, no)
    values = [branch.value for branch in branches if type(branch) is Const]
    if len(values) == len(branches) > 1:
        return groups.look_up(world.symbols.table(values))
    taken = _by_branch(groups, branches, rows)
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
