"""Pushes evidence back to the variables that it fixes, and weighs the particles instead.

Variables are fixed first and weighed afterwards, since weighing one draws its parameters, which
the same evidence may fix as well.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np

from hplp_solver.distributions import UNIFORM
from hplp_solver.distributions.vector import joined
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import And, Const, Equal, Lookup, Loop, Node, Not, Or, Pending, Var
from hplp_solver.sampling import pivots, rules
from hplp_solver.sampling.causes import COMMON, SHARED, Causes, Steering
from hplp_solver.sampling.columns import Column, Rows, equal, spread, take, truth
from hplp_solver.sampling.laws import ParticleLaw
from hplp_solver.sampling.memo import Memo, first, narrow, where
from hplp_solver.sampling.scheduler import check_progress
from hplp_solver.sampling.traits import CHOICES, has_density, is_continuous
from hplp_solver.sampling.world import Conflict, World

Action = Callable[[Rows], None]

SPLINTER = 16  # Discrete evidence is simply tested where fewer than one particle in this many is.
RETURNS = 64  # Other terms of an equation can lead back to a node, but only a circle this often.
EVEN_SHARE = 0.2  # Of the particles, spread evenly over the causes in case the guesses are poor.
SHALLOW = 8  # Choices no higher than this cannot splinter the particles much.


class Observer:
    """If `wary`, alternatives that are ground on demand are taken to hold densities."""

    def __init__(self, world: World, wary: bool, steering: Steering) -> None:
        self.world, self.graph, self.wary, self._guide = world, world.graph, wary, steering
        self._steering = False  # Once rare causes are forced, no particles are too few to matter.
        self._stack: list[tuple[Action, Rows, int]] = []
        self._deferred: list[tuple[Action, Rows, int]] = []
        self._met = Memo(world.size)  # Where a shared condition has been dealt with.
        self._inside: defaultdict[Node, list[Rows]] = defaultdict(list)
        self._depth = 0

    def require(self, node: Node, rows: Rows) -> None:
        """Makes `node` hold in these rows, all of them alive. `settle` must follow."""
        self.push(node, True, rows)
        self._work(self._stack)

    def settle(self) -> None:
        self._deferred.reverse()
        self._work(self._deferred)

    def _work(self, stack: list[tuple[Action, Rows, int]]) -> None:
        world = self.world
        while stack:
            world.context.budget.check()
            action, rows, deaths = stack.pop()
            # An action goes on with the particles that were cut off in its course.
            if deaths != -1 and (deaths != world.deaths or world.benched):
                rows = world.living(rows)
            if len(rows):
                action(rows)

    def then(self, action: Action, rows: Rows) -> None:
        """Schedules an action for the rows that are still alive by then. The last comes first."""
        self._stack.append((action, rows, self.world.deaths))

    def push(self, node: Node, wanted: bool, rows: Rows) -> None:
        self.then(partial(self._force, node, wanted), rows)

    def defer(self, action: Action, rows: Rows) -> None:
        """Schedules an action that may draw variables, for when the evidence has fixed its own."""
        self._deferred.append((action, rows, -2))

    def test(self, node: Node, wanted: bool, rows: Rows) -> None:
        holds = truth(self.world.value(node, rows))
        self.world.kill(where(rows, ~holds if wanted else holds))

    def _sample(self, node: Node, wanted: bool, rows: Rows) -> Column:
        """Draws a condition that is believed to hold no density."""
        world = self.world
        compared: set[Node] = set()
        world.compared = compared
        holds = truth(world.value(node, rows))
        world.compared = None
        if world.traits[node].lazy and is_continuous(compared, world.expansions):
            raise Conflict("hidden", node)
        return holds if wanted else ~holds

    def _dense(self, node: Node, wanted: bool) -> bool:
        trait = self.world.traits[node]
        return trait.dense[wanted] or (trait.lazy and self.wary)

    def _force(self, node: Node, wanted: bool, rows: Rows) -> None:
        world, kind = self.world, type(node)
        trait = world.traits[node]
        splinter = world.eagerness == "adaptive" and len(rows) * SPLINTER < world.size
        splinter = splinter and not (self._steering or self._guide.chances.is_rare(node, wanted))
        if kind is Not:
            self.push(node.args[0], not wanted, rows)
        elif type(node) is Var:
            self.fix(node, np.array([wanted]), rows)
        elif node in world.memo.full and not (trait.lazy or trait.dense[wanted]):
            self.test(node, wanted, rows)
        elif restriction := _restriction(node, wanted):
            self._restrict(node, wanted, *restriction, rows)
        elif splinter and trait.height > SHALLOW and not (trait.lazy or trait.dense[wanted]):
            self.test(node, wanted, rows)
        elif kind is Equal and wanted:
            pivots.observe(self, node, rows)
        elif kind in (And, Or):
            rows = self._met.missing((node, wanted), rows)
            self._stack.append((partial(self._note_met, node, wanted), rows, -1))
            if (kind is And) == wanted:
                self._all(node, wanted, rows)
            elif self._dense(node, wanted):
                self.then(partial(self._any_at_random, node, wanted), rows)
            elif not splinter and (causes := self._guide.causes(node, wanted, world.step)):
                self.then(partial(self._any_by_chance, node, wanted, causes), rows)
            elif splinter and len(rows):
                world.kill(where(rows, ~self._sample(node, wanted, rows)))
            else:
                self.then(partial(self._any_in_turn, node, wanted), rows)
        elif kind in CHOICES:
            self.branch(node, rows, lambda branch: partial(self._force, branch, wanted))
        elif kind is Loop and trait.dense[wanted]:
            raise Conflict("drawn")
        else:
            self.test(node, wanted, rows)

    def _all(self, node: Node, wanted: bool, rows: Rows) -> None:
        """An equality that fixes a variable goes before a test that would draw it."""
        traits = self.world.traits
        parts = joined(self.graph, node.args) if wanted else node.args
        early = [part for part in parts if traits[part].dense[wanted] and not traits[part].lazy]
        for part in reversed(dict.fromkeys([*early, *parts])):
            self.push(part, wanted, rows)

    def _note_met(self, node: Node, wanted: bool, rows: Rows) -> None:
        self._met.add((node, wanted), self._met.missing((node, wanted), rows), np.ones(1, bool))

    def branch(self, node: Node, rows: Rows, action: Callable[[Node], Action]) -> None:
        """Schedules an action for each branch of a choice, on the rows that take it."""
        world = self.world
        if node in world.freed:
            raise Conflict("freed", node)
        if type(node) in (Lookup, Pending):
            self._depth += 1
            check_progress(node, rows, self._inside[node][RETURNS:], self._depth, world)
            self._inside[node].append(rows)
            self._stack.append((partial(self._leave, node), rows, -1))
        for branch, places in reversed(world.run(lambda: rules.split(world, node, rows))):
            self.then(action(branch), narrow(rows, places))

    def _leave(self, node: Node, rows: Rows) -> None:
        self._depth -= 1
        self._inside[node].pop()

    # Alternatives

    def _possible(self, conditions: list[Node], rows: Rows) -> tuple[list[Column], Column]:
        """Where each condition holds, and how many of them do."""
        masks = [spread(truth(self.world.value(node, rows)), len(rows)) for node in conditions]
        remaining = np.zeros(len(rows), np.min_scalar_type(len(masks)))
        for mask in masks:
            remaining += mask.view(np.uint8)
        return masks, remaining

    def _any_in_turn(self, node: Node, wanted: bool, rows: Rows) -> None:
        """Draws the alternatives in turn, and forces the last that a particle can still meet."""
        world = self.world
        leads = [rules.leading(world, part) if wanted else self.graph.true for part in node.args]
        guards, remaining = self._possible(leads, rows)
        world.kill(where(rows, remaining == 0) if remaining.min() == 0 else rows[:0])
        exclusive = remaining.max() <= 1
        for part, lead, guard in zip(node.args, leads, guards, strict=True):
            led = wanted and type(part) is And and lead is self.graph.conjoin(part.args[:-1])
            last = guard if exclusive else guard & (remaining == 1)
            self.push(part.args[-1] if led else part, wanted, where(rows, last))
            if exclusive:
                continue
            places = (guard & (remaining > 1)).nonzero()[0]
            remaining -= guard & (remaining > 0)
            if len(places):
                remaining[where(places, self._sample(part, wanted, narrow(rows, places)))] = 0

    def _any_at_random(self, node: Node, wanted: bool, rows: Rows) -> None:
        """Picks which alternative is the first to hold, since no draw would ever hit a density."""
        world = self.world
        guards = [truth(world.value(self._relaxed(part, wanted), rows)) for part in node.args]
        picked = self.pick(node, wanted, guards, rows)
        for number, (part, guard) in enumerate(zip(node.args, guards, strict=True)):
            self.push(part, wanted, where(rows, picked == number))
            self.defer(partial(self.test, part, not wanted), where(rows, guard & (picked > number)))

    def pick(self, node: Node, wanted: bool, shares: Sequence[Column], rows: Rows) -> Column:
        """Picks an alternative for each row in proportion to its share, and weighs for that.

        Shares are whole numbers. Where all are 0 the result is -1, and the particle dies.
        """
        shares = [share.astype(np.int32) for share in shares]
        total = sum(shares, np.zeros(1, np.int32))
        left = np.zeros(len(rows), np.int32)
        if len(places := where(first(len(rows)), total > reduce(np.maximum, shares))):
            left[places] = self._chance(node, wanted, narrow(rows, places)) * take(total, places)
        picked, own = np.full(len(rows), -1), np.ones(len(rows), np.int32)
        for number, share in enumerate(shares):
            here = (left >= 0) & (left < share)
            picked, own = np.where(here, number, picked), np.where(here, share, own)
            left = left - share
        self.world.weigh(rows, np.log(total / own))
        return picked

    def _any_by_chance(self, node: Node, wanted: bool, causes: Causes, rows: Rows) -> None:
        """Picks which cause is the first to hold, in proportion to a guess, and forces it."""
        world, self._steering = self.world, True
        world.stop_widening()
        if self._guide.shares_rare_events:
            world.context.warnings.add(SHARED)
        if not len(rows := where(rows, ~truth(world.value(causes.drawn, rows)))):
            return
        guards = [truth(world.value(cause.guard, rows)) for cause in causes.forced]

        def guesses() -> Iterator[Column]:
            none_yet: Column = np.ones(1)
            for guard, cause in zip(guards, causes.forced, strict=True):
                yield none_yet * guard * cause.chance
                none_yet = none_yet * (1 - guard * cause.chance)

        total, remaining = sum(guesses()), sum(guards, np.zeros(1))
        world.kill(where(rows, remaining == 0))
        left, waiting = self._chance(node, wanted, rows), remaining > 0
        likely, even = (1 - EVEN_SHARE) / total, EVEN_SHARE / remaining
        for guess, guard, cause in zip(guesses(), guards, causes.forced, strict=True):
            share = guess * likely + guard * even
            left, remaining, able = left - share, remaining - guard, waiting & guard
            picked = able & ((left < 0) | (remaining == 0))
            waiting = waiting & ~picked
            if len(places := picked.nonzero()[0]):
                world.weigh(narrow(rows, places), -np.log(take(share, places)))
                self.push(cause.rest, True, narrow(rows, places))
            passed = where(rows, able & waiting)
            if type(cause.rest) is Var and cause.chance >= COMMON:
                self.push(cause.rest, False, passed)
            else:
                self.defer(partial(self.test, cause.rest, False), passed)

    def _chance(self, node: Node, wanted: bool, rows: Rows) -> Column:
        """A uniform variable of the node's own, so that a chain can keep it like any other."""
        ends = self.graph.const(0), self.graph.const(1)
        tag = node, wanted, self.world.step
        return self.world.value(self.graph.variable("", UNIFORM, ends, tag), rows)

    def _relaxed(self, root: Node, wanted: bool) -> Node:
        """A condition without densities that holds wherever `root` can have the wanted value."""
        graph = self.graph
        strict = self.world.eagerness == "strict"
        done: dict[tuple[Node, bool], Node] = graph.memo.setdefault(
            (Observer, self.wary, strict), {}
        )
        stack = [(root, wanted)]
        while stack:
            node, sign = key = stack[-1]
            parts = [(arg, sign != (type(node) is Not)) for arg in node.args]
            if not self._dense(node, sign):
                # A test of a real number may draw the very variable that is to be observed.
                risky = strict and type(node) is not Var
                done[key] = graph.true if risky else node if sign else graph.negate(node)
            elif type(node) not in (And, Or, Not):
                done[key] = graph.true
            elif todo := [part for part in parts if part not in done]:
                stack += todo
                continue
            else:
                connect = graph.conjoin if (type(node) is And) == sign else graph.disjoin
                done[key] = connect(done[part] for part in parts)
            stack.pop()
        return done[root, wanted]

    # Variables

    def _restrict(self, node: Node, wanted: bool, var: Var, allowed: list[int], rows: Rows) -> None:
        """Draws a categorical variable from among the values that the evidence allows."""
        world = self.world
        if len(allowed) == 1:
            self.fix(var, np.array(allowed), rows)
            return
        if len(free := world.memo.missing(var, rows)) and allowed and var not in world.freed:
            law = self._law(var, free)
            masses = [np.exp(law.log_density(np.array([index]))) for index in allowed]
            ends = np.cumsum(np.broadcast_arrays(*masses), axis=0)
            if law.regular:  # Where it may be NULL, plain draws serve.
                points = self._chance(node, wanted, free) * ends[-1]
                world.store(var, free, np.array(allowed).take((ends[:-1] <= points).sum(axis=0)))
                world.weigh(free, np.log(ends[-1]))
        self.test(node, wanted, rows)

    def fix(self, var: Var, value: Column, rows: Rows) -> None:
        """Gives a variable its value, and later weighs the particles by its density there."""
        world = self.world
        if var in world.freed:
            raise Conflict("freed", var)
        if len(places := where(first(len(rows)), world.memo.has(var, rows))):
            known = narrow(rows, places)
            world.kill(where(known, ~equal(world.memo.get(var, known), take(value, places))))
            places = (~spread(world.memo.has(var, rows), len(rows))).nonzero()[0]
            rows, value = rows[places], take(value, places)
        if len(rows):
            world.memo.add(var, rows, value)
            self.weigh_later(var, rows, value)

    def weigh_later(self, var: Var, rows: Rows, value: Column) -> None:
        if has_density(var) and len(value) == 1:
            self.world.pins.setdefault(var, []).append(value)
        self.world.drawn_at.setdefault(var, self.world.step)
        weigh = partial(self._weigh, var, rows, value)
        self._deferred.append((weigh, rows, self.world.deaths))

    def _weigh(self, var: Var, fixed: Rows, value: Column, rows: Rows) -> None:
        world = self.world
        if len(rows) < len(fixed):
            value = take(value, fixed.searchsorted(rows))
        law = self._law(var, rows)
        weights = world.log_density(law, value, rows)
        if weights.max() == np.inf:
            raise UnsupportedError(
                f"the density of {var.name} is infinite at its observed value",
                var.span,
                "observe a small range around that value instead",
            )
        world.weigh(rows, weights, law.dimension(value) if has_density(var) else 0)
        if len(fixed) == world.size and var in world.users:
            world.retire(var)

    def _law(self, var: Var, rows: Rows) -> ParticleLaw:
        law: ParticleLaw = self.world.run(lambda: rules.law_of(self.world, var, rows))
        return law


def _restriction(node: Node, wanted: bool) -> tuple[Var, list[int]] | None:
    """For a list of values of one categorical variable: the variable, and the values allowed."""
    tests = node.args if type(node) is Or else (node,)
    if any(type(test) is not Equal for test in tests):
        return None
    var = tests[0].args[0]
    if type(var) is not Var or var.family.kind != "index":
        return None
    if any(test.args[0] is not var or type(test.args[1]) is not Const for test in tests):
        return None
    listed = {test.args[1].value for test in tests if not test.args[1].boolean}  # type: ignore[attr-defined]
    if not all(type(value) is int for value in listed):
        return None
    if not wanted and not all(type(weight) is Const for weight in var.args):
        return None  # The variable may be NULL, which is none of the listed values.
    return var, [index for index in range(len(var.args)) if (index in listed) == wanted]
