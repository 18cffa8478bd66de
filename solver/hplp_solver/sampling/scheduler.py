"""Runs the evaluation of nodes as coroutines, so that nothing recurses.

Particles that part ways at a choice often meet again further down. Requests for a node therefore
wait in a queue, highest node first, and all that have come by its turn are served together.
"""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Generator
from itertools import count
from typing import Any, Protocol

import numpy as np

from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Lookup, Node, Pending, Var, postorder
from hplp_solver.sampling.columns import Column, Rows
from hplp_solver.sampling.memo import Memo
from hplp_solver.sampling.traits import Traits

# Yields (node, rows) for a column, or a list of these, for different particles, for a list.
Steps = Generator[Any, Any, Any]

MAX_DEPTH = 120_000


class SchedulableWorld(Protocol):
    """What the scheduler needs of a `World`."""

    size: int
    graph: Graph
    traits: Traits
    memo: Memo
    busy: Counter[Node]
    expansions: dict[Node, dict[Node, None]]

    def recall(self, node: Node, rows: Rows) -> Column | None: ...
    def wanted(self, node: Node, rows: Rows) -> Rows: ...
    def may_widen(self, node: Node) -> bool: ...
    def compute(self, node: Node, rows: Rows) -> Steps: ...
    def worth_keeping(self, node: Node, rows: Rows) -> bool: ...
    def store(self, node: Node, rows: Rows, values: Column) -> None: ...


class NodeRun:
    __slots__ = ("answers", "depth", "node", "outstanding", "rows", "single", "steps", "waiters")

    def __init__(self, node: Node | None, depth: int) -> None:
        self.node, self.depth = node, depth  # Depth counts the parts ground on demand above it.
        self.waiters: list[tuple[NodeRun, int, Rows]] = []
        self.steps: Steps | None = None
        self.answers: list[Any] = [None]
        self.single = True
        self.outstanding = 0
        self.rows: Rows


class NodeScheduler:
    def __init__(self, world: SchedulableWorld) -> None:
        self._world = world
        self._ready: list[NodeRun] = []
        self._queue: list[tuple[int, int, int, NodeRun]] = []
        self._queued: dict[Node, NodeRun] = {}
        self._running: defaultdict[Node, list[Rows]] = defaultdict(list)
        self._arrivals = count()

    def run(self, steps: Steps) -> Any:
        root = NodeRun(None, 0)
        root.steps = steps
        ready = self._ready = [root]
        while True:
            if ready:
                task = ready.pop()
            else:
                task = heapq.heappop(self._queue)[-1]
                del self._queued[task.node]  # type: ignore[arg-type]
            if task.steps is None and not self._start(task):
                self._answer(task)
                continue
            try:
                self._advance(task)
            except StopIteration as end:
                if task.node is None:
                    return end.value
                if type(task.node) in (Lookup, Pending):
                    running = self._running[task.node]
                    running[:] = [rows for rows in running if rows is not task.rows]
                direct = len(task.waiters) == 1 and task.waiters[0][2] is task.rows
                if not direct or self._world.worth_keeping(task.node, task.rows):
                    self._world.store(task.node, task.rows, end.value)
                self._answer(task, end.value if direct else None)

    def _start(self, task: NodeRun) -> bool:
        """False if nothing is left to compute."""
        world, node = self._world, task.node
        assert node is not None
        rows = task.waiters[0][2]
        if len(task.waiters) > 1:
            rows = np.sort(np.concatenate([rows for _, _, rows in task.waiters]), kind="stable")
        world.busy[node] += 1
        task.rows = world.wanted(node, rows)
        if not len(task.rows):
            return False
        if type(node) in (Lookup, Pending):
            task.depth += 1
            check_progress(node, task.rows, self._running[node], task.depth, world)
            self._running[node].append(task.rows)
        task.steps = world.compute(node, task.rows)
        return True

    def _advance(self, task: NodeRun) -> None:
        """Runs a task until it has to wait."""
        world, steps = self._world, task.steps
        assert steps is not None
        while not task.outstanding:
            asked = steps.send(task.answers[0] if task.single else task.answers)
            task.single = type(asked) is tuple
            requests = [asked] if task.single else asked
            task.answers = [world.recall(node, rows) for node, rows in requests]
            for slot, (node, rows) in enumerate(requests):
                if task.answers[slot] is None:
                    task.outstanding += 1
                    self._task_for(node, rows, task.depth).waiters.append((task, slot, rows))

    def _task_for(self, node: Node, rows: Rows, depth: int) -> NodeRun:
        world = self._world
        if len(rows) == world.size or world.may_widen(node):
            self._ready.append(task := NodeRun(node, depth))
            return task
        if node not in self._queued:
            task = self._queued[node] = NodeRun(node, depth)
            turn = (depth, -world.traits[node].height, next(self._arrivals), task)
            heapq.heappush(self._queue, turn)
        return self._queued[node]

    def _answer(self, task: NodeRun, values: Column | None = None) -> None:
        assert task.node is not None
        self._world.busy[task.node] -= 1
        for waiter, slot, rows in task.waiters:
            waiter.answers[slot] = (
                self._world.memo.get(task.node, rows) if values is None else values
            )
            waiter.outstanding -= 1
            if not waiter.outstanding:
                self._ready.append(waiter)


def check_progress(
    node: Node, rows: Rows, running: list[Rows], depth: int, world: SchedulableWorld
) -> None:
    """Refuses to enter `node` with a particle that is inside it already, or endlessly deep."""
    circular = any(np.isin(rows, earlier, assume_unique=True).any() for earlier in running)
    if not circular and depth <= MAX_DEPTH:
        return
    near = postorder([node, *world.expansions.get(node, ())])
    variables = [n for n in near if type(n) is Var]
    span = variables[-1].span if variables else None
    name = world.graph.labels.get(node, "a value")
    if circular:
        names = ", ".join(dict.fromkeys(str(var.name) for var in variables[-3:]))
        raise ModelError(
            f"{name} depends on itself in some worlds" + f", near {names}" * bool(names),
            span,
            "in each world, the definitions must not form a circle",
        )
    raise LimitError(
        f"a sample went more than {MAX_DEPTH:,} levels deep into a recursion",
        span,
        "make sure that the recursion ends in every world",
    )
