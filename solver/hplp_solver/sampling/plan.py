"""The order in which evidence is taken in, which conflicts correct, and who needs which node."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.distributions.vector import joined
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.nodes import Const, Equal, Node, Not, Var, postorder
from hplp_solver.ir.parts import conjuncts
from hplp_solver.ir.problem import Problem, Row
from hplp_solver.sampling.causes import Causes, Chances
from hplp_solver.sampling.columns import Rows, spread
from hplp_solver.sampling.cutoff import Cutoff
from hplp_solver.sampling.pushback import Observer
from hplp_solver.sampling.traits import Traits, is_quantity
from hplp_solver.sampling.world import Conflict, Eagerness, World


class EvidencePart(NamedTuple):
    """One conjunct of the evidence, or one log weight."""

    node: Node
    row: Row
    factor: bool = False


Step = tuple[EvidencePart, ...]  # Its parts fix their variables before any of them is weighed.


@dataclass(frozen=True, eq=False)
class SamplingPlan:
    problem: Problem
    steps: tuple[Step, ...]
    pushing: bool  # Whether evidence fixes variables, or only rejects.
    freeing: bool  # Whether variables are freed too, not only what can be computed again.
    strict: bool = False
    wary: bool = False
    expansions: Mapping[Node, Iterable[Node]] = field(default_factory=dict)  # Seen in a trial.
    shortcuts: Mapping[Node, Callable[[], Node]] = field(default_factory=dict)  # See `pruning`.
    moved: frozenset[tuple[Node, Node]] = frozenset()  # The conflicts that moved a part forward.

    def uses(self, node: Node) -> Sequence[Node]:
        if (
            type(node) is Var
            and node.guard is not None
            and any(type(a) is not Const for a in node.args)
        ):
            return (*node.args, node.guard)
        return (*node.args, *self.expansions.get(node, ()))

    def cone(self, roots: Iterable[Node], seen: set[Node]) -> Iterator[Node]:
        """The nodes under `roots` that are not yet in `seen`, each after those it uses."""
        stack = [(root, False) for root in roots]
        while stack:
            node, finished = stack.pop()
            if finished:
                yield node
            elif node not in seen:
                seen.add(node)
                stack += [(node, True), *((used, False) for used in self.uses(node))]

    @property
    def roots(self) -> list[Node]:
        parts = [part.node for step in self.steps for part in step]
        return parts + self.problem.query_nodes()

    @cached_property
    def ground(self) -> frozenset[Node] | None:
        """The nodes that are not ground on demand; None if that is all of them."""
        traits = Traits.of(self.problem.graph)
        return frozenset(postorder(self.roots)) if any(traits[x].lazy for x in self.roots) else None

    @cached_property
    def users(self) -> Counter[Node]:
        roots = self.roots
        users = Counter(roots)
        for node in self.cone(roots, set()):
            users.update(self.uses(node))
        return users

    @cached_property
    def births(self) -> dict[Node, int]:
        """The first step of evidence that needs each node."""
        seen: set[Node] = set()
        return {
            node: number
            for number, step in enumerate(self.steps)
            for node in self.cone([part.node for part in step], seen)
        }

    @cached_property
    def chances(self) -> Chances:
        return Chances(self.problem.graph)

    @cached_property
    def shares_rare_events(self) -> bool:
        parts = [part.node for step in self.steps for part in step if not part.factor]
        return self.chances.share_rare_events(parts)

    @cached_property
    def causes(self) -> Callable[[Node, bool, int], Causes | None]:
        """For a disjunction that must have a value at some step, its causes if any is rare."""
        traits, observed = Traits.of(self.problem.graph), dict(self.clamps.values())

        def find(node: Node, wanted: bool, step: int) -> Causes | None:
            def settled(part: Node) -> bool:
                part = part.args[0] if type(part) is Not else part
                return part in observed or self.births.get(part, step) < step

            if self.strict or traits[node].lazy:  # The order of the alternatives then matters.
                return None
            return self.chances.causes(node, wanted, settled)

        return cache(find)

    @cached_property
    def clamps(self) -> dict[Node, tuple[Var, Node]]:
        """The parts that observe a variable directly, with its value: true from the start."""
        graph, found = self.problem.graph, {}
        for part in (part for step in self.steps for part in step if not part.factor):
            node = part.node
            value: Node
            var, value = (node.args[0], graph.false) if type(node) is Not else (node, graph.true)
            if type(node) is Equal and is_quantity(node.args[1]):
                var, value = node.args
            if type(var) is Var and var not in found and self.pushing:
                found[var] = node, value
        return {node: (var, value) for var, (node, value) in found.items()}

    def fatal(self, step: int) -> tuple[int, Row]:
        return step, self.steps[step][-1].row

    def eagerness(self, preferred: Eagerness) -> Eagerness:
        return "strict" if self.strict else preferred

    def prepare(self, world: World) -> None:
        for var, value in self.clamps.values():
            world.memo.given[var] = column = world.value(value, world.memo.everyone)
            world.pins[var] = [column]
        world.users, world.uses, world.forgetful = self.users.copy(), self.uses, self.freeing
        world.shortcuts = self.shortcuts
        if world.context.patience < math.inf and self.ground:
            world.cutoff = Cutoff(
                world.size, world.context.patience, self.ground, world.context.budget
            )

    def take_in(self, world: World, number: int, rows: Rows) -> Rows:
        """Weighs living rows by one step of evidence, and returns those that survive.

        One that is cut off survives, as if it met the step as well as any particle could.
        """
        parts, cutoff = self.steps[number], world.cutoff
        if not (cutoff and any(world.traits[part.node].lazy for part in parts)):
            return self._weigh(world, number, rows)
        cutoff.restart(len(rows))
        benched = world.benched = []
        before = world.log_weights.copy(), world.densities.copy()
        if cutoff.refused:
            world.bench(rows[cutoff.cut[rows]])
        finished = (
            self._weigh(world, number, active) if len(active := world.living(rows)) else active
        )
        world.benched = None
        if not benched:
            return finished
        old_logs, old_counts = (spread(x, world.size) for x in before)
        logs = world.log_weights = spread(world.log_weights, world.size)
        counts = world.densities = spread(world.densities, world.size)
        added, gain = 0, -math.inf  # A probability needs no bound but 1.
        if len(finished):
            added = int((counts - old_counts)[finished].min())
            factors = any(part.factor for part in parts)
            if added or factors:
                gain = (logs - old_logs)[finished].max()
                known = sum(cutoff.has_peak(part.node, world.traits) for part in parts)
                cutoff.guessed |= factors or known < added
        for own, own_logs, own_counts in benched:
            counts[own] = np.maximum(old_counts[own] + added, own_counts)
            missing = counts[own] - own_counts
            best = own_logs + np.where(missing, missing * cutoff.peak, 0)
            logs[own] = np.maximum(best, old_logs[own] + gain)
            cutoff.unweighed[own] = True
        return world.living(rows)

    def _weigh(self, world: World, number: int, rows: Rows) -> Rows:
        world.step, observer = number, Observer(world, self.wary, self)
        deaths, index = world.deaths, 0
        try:
            for index, (node, _, factor) in enumerate(self.steps[number]):  # noqa: B007
                if factor:
                    values = world.symbols.numbers(world.value(node, rows))
                    world.weigh(rows, np.where(values == values, values, -np.inf))
                elif node in self.clamps:
                    var, value = self.clamps[node]
                    observer.weigh_later(var, rows, world.value(value, rows))
                elif self.pushing:
                    observer.require(node, rows)
                else:
                    observer.test(node, True, rows)
                if world.deaths != deaths:
                    deaths, rows = world.deaths, world.living(rows)
                if not len(rows):
                    return rows
            observer.settle()
        except Conflict as conflict:
            conflict.step, conflict.part = number, index
            near = self.cone([conflict.node], set()) if conflict.node else ()
            drawn = [world.drawn_at.get(node, number) for node in near if type(node) is Var]
            conflict.drawn_at = drawn[-1] if drawn else number
            raise
        world.release(part.node for part in self.steps[number])
        while self.freeing and world.scratch:
            world.memo.drop(world.scratch.pop())
        return rows if world.deaths == deaths else world.living(rows)

    def after(self, conflict: Conflict) -> SamplingPlan:
        """A plan that avoids the conflict."""
        if conflict.kind == "hidden":
            return replace(self, wary=True)
        if conflict.kind == "freed":
            return replace(self, freeing=False)
        if conflict.kind == "eager":
            return replace(self, strict=True)
        steps = [list(step) for step in self.steps]
        part = steps[conflict.step].pop(conflict.part)
        if conflict.node and (part.node, conflict.node) not in self.moved:
            steps[conflict.drawn_at].insert(0, part)
            moved = self.moved | {(part.node, conflict.node)}
            return replace(self, steps=tuple(tuple(step) for step in steps if step), moved=moved)
        if not self.strict:
            return replace(self, strict=True, freeing=False, moved=frozenset())
        raise UnsupportedError(
            f"the sampler cannot solve the observation {part.row.label} for a variable of its own",
            part.row.span,
            "observe a variable that has this quantity as its mean, or observe a small range",
        )

    def reordered(self, expansions: Mapping[Node, Iterable[Node]]) -> SamplingPlan:
        """Sorts again, now that the depth of the parts that are ground on demand is known."""
        plan = replace(self, expansions=expansions, freeing=not self.strict)
        heights: dict[Node, int] = {}
        for node in plan.cone([part.node for step in self.steps for part in step], set()):
            heights[node] = 1 + max((heights.get(used, 0) for used in plan.uses(node)), default=0)
        if self.moved:
            return plan
        return replace(plan, steps=_sorted(self.problem, heights))


def first_plan(problem: Problem, pushing: bool) -> SamplingPlan:
    traits = Traits.of(problem.graph)
    lazy = any([traits[node].lazy for node in problem.roots()])  # noqa: C419 - refuses any credal
    return SamplingPlan(problem, _sorted(problem, {}), pushing, freeing=not lazy)


def pruned_plan(problem: Problem, pushing: bool, budget: Budget) -> SamplingPlan:
    """With rows that leave a recursion once its ranges have settled them."""
    if not problem.graph.has_deferred:
        return first_plan(problem, pushing)
    from hplp_solver.conditioning.pruning import pruned

    problem, shortcuts = pruned(problem, budget)
    expansions = {call: [expand()] for call, expand in shortcuts.items()}
    return replace(first_plan(problem, pushing), shortcuts=shortcuts, expansions=expansions)


def _sorted(problem: Problem, heights: Mapping[Node, int]) -> tuple[Step, ...]:
    """Evidence about causes goes before evidence about their effects."""
    graph, traits = problem.graph, Traits.of(problem.graph)
    keys: dict[Node, tuple[int, bool, EvidencePart]] = {}
    for row in problem.evidence:
        highest = 0
        for node in joined(graph, [n for n in conjuncts(graph, row.node) if n is not graph.true]):
            trait = traits[node]
            highest = max(highest, height := heights.get(node, trait.height))
            # What is ground on demand need be well founded only where the earlier parts hold.
            key = (highest, True) if trait.lazy else (height, not trait.dense[True])
            keys.setdefault(node, (*key, EvidencePart(node, row)))
    factors = [
        (
            heights.get(row.node, traits[row.node].height),
            True,
            EvidencePart(row.node, row, factor=True),
        )
        for row in problem.log_weights
    ]
    return tuple((key[2],) for key in sorted([*keys.values(), *factors], key=lambda key: key[:2]))
