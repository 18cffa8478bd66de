"""Builds nodes under BLOG's rules for null, and branches on random values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from hplp.languages.blog.instances import Instances
from hplp.languages.blog.supports import Supports
from hplp.languages.blog.types import BOOLEAN, Type
from hplp.languages.blog.values import Bag, Single, Split, Union, Value
from hplp_solver.errors import ModelError
from hplp_solver.ir import matrices
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import NULL, Apply, Cases, Const, Node
from hplp_solver.ir.operators import Operator

EAGER = 32  # A random value with at most this many values has all its branches ground at once.


class Builder:
    """Methods that take a `kind` return a node unless it is compound, a condition if Boolean."""

    def __init__(self, graph: Graph, instances: Instances, sizes: dict[Type, int]) -> None:
        self.graph, self.instances = graph, instances
        self.supports = Supports(graph)
        self.shapes: dict[Node, tuple[int, ...]] = {}  # Of the matrices where it is evident.
        self._sizes = sizes  # Of the types that have only distinct objects.
        self.zero, self.one = graph.const(0), graph.const(1)

    # Conditions

    def truth(self, node: Node, wanted: bool = True) -> Node:
        """The condition that a Boolean, which may be null, is `wanted`."""
        graph = self.graph
        if type(node) is Cases and node.args[2:] == (graph.null,) and node.args[1].boolean:
            return graph.conjoin([node.args[0], self.truth(node.args[1], wanted)])
        return graph.equal(node, graph.const(wanted))

    def defined(self, value: Value) -> Node:
        if not isinstance(value, Node):
            return self.graph.true
        values = self.supports.of(value)
        return self.graph.true if values and NULL not in values else self.graph.defined(value)

    def equal(self, left: Node, right: Node) -> Node:
        graph = self.graph
        if type(left) is Const:
            left, right = right, left
        if right is graph.null:
            return graph.negate(self.defined(left))
        if type(right) is Const and right.boolean:
            return self.truth(left, right is graph.true)
        if is_assembled(left) and self.shape(left) == self.shape(right):
            # Entry by entry, so that each can be observed.
            if is_assembled(right):
                return graph.conjoin(map(self.equal, left.args[1:], right.args[1:]))
            if type(right) is Const and type(right.value) is Matrix:
                values = map(graph.const, right.value.entries.flat)
                return graph.conjoin(map(self.equal, left.args[1:], values))
        return graph.equal(left, right)

    def less(self, left: Node, right: Node, strict: bool = True) -> Node:
        low, high = self.supports.extent(left), self.supports.extent(right)
        if low and high:
            if low[1] < high[0] or (low[1] == high[0] and not strict):
                return self.graph.true
            if low[0] > high[1] or (low[0] == high[1] and strict):
                return self.graph.false
        return self.graph.less(left, right, strict)

    def indicator(self, node: Node) -> Node:
        """A Boolean as 1 or 0."""
        graph = self.graph
        if node.boolean:
            return graph.select(node, {graph.true: self.one}, self.zero)
        return graph.select(node, {graph.true: self.one, graph.false: self.zero})

    def unranked(self, rank: Callable[[int], Node], draw: int, size: Node) -> Node:
        """The position that a draw without replacement takes; rank(i) is among those left then."""
        graph, index, extent = self.graph, rank(draw), self.supports.extent(size)
        for earlier in reversed(range(draw)):
            index = graph.add(index, self.indicator(graph.less(rank(earlier), index, strict=False)))
            few = extent is not None and extent[1] <= EAGER
            self.supports.declare(
                index, range(int(extent[1]) - earlier) if extent and few else None
            )
        return index

    # Branching

    def choose(self, branches: Iterable[tuple[Node, Any]], default: Any) -> Any:
        """The value after the first condition that holds."""
        branches = list(branches)
        if branches and branches[0][0] is self.graph.true:
            return branches[0][1]
        values = [*(value for _, value in branches), default]
        if all(isinstance(value, Node) for value in values):
            return self._shaped(self.graph.cases(branches, default), values)
        if all(isinstance(value, Bag) for value in values):
            return self._either([condition for condition, _ in branches], values)
        numbered = [(condition, self.graph.const(i)) for i, (condition, _) in enumerate(branches)]
        return self.pick(self.graph.cases(numbered, self.graph.const(len(branches))), values)

    def _either(self, conditions: Sequence[Node], bags: Sequence[Bag]) -> Bag:
        """A choice of sets as one set, so that a chain of such choices stays flat."""
        graph = self.graph
        slots: dict[tuple[Value, int], tuple[Value, list[Node]]] = {}
        for i, bag in enumerate(bags):
            seen: Counter[Value] = Counter()
            for present, part in bag.parts if type(bag) is Union else [(graph.true, bag)]:
                key = (part.member,) if type(part) is Single else part
                slot = slots.setdefault((key, seen[key]), (part, [graph.false] * len(bags)))
                slot[1][i] = present
                seen[key] += 1
        return Union([
            (graph.cases(zip(conditions, where, strict=False), where[-1]), part)
            for part, where in slots.values()
        ])  # fmt: skip

    def pick(self, index: Node, values: Sequence[Any]) -> Any:
        """values[index], for an index that is in range or null."""
        if all(value is self.graph.const(i) for i, value in enumerate(values)):
            return index
        if all(isinstance(value, Node) for value in values):
            return self._shaped(self.graph.pick(index, values), values)
        table = {self.graph.const(i): value for i, value in enumerate(values)}

        def branch(key: Const) -> Any:
            return table.get(key, self.graph.null)

        return branch(index) if type(index) is Const else Split(index, branch)

    def spread(self, key: Any, branch: Callable[[Any], Any], kind: Type, room: int = EAGER) -> Any:
        """branch(the value of key), which is called with constants only."""
        graph = self.graph
        if type(key) is Const:
            return self._as(kind, branch(key))
        if kind.parts:
            return Split(key, cache(branch))
        values = self.supports.of(key)
        if values is None or len(values) > room:

            def ground(value: Const) -> Node:
                return self.instances.run(lambda: self._as(kind, branch(value)))

            node = graph.lookup(object(), key, ground, kind == BOOLEAN)
            if self._sizes.get(kind, EAGER) < EAGER:
                self.supports.declare(node, [*range(self._sizes[kind]), NULL])
            return node
        keys = [graph.const(value) for value in values]
        table = {k: self._as(kind, self.guarded(partial(branch, k), kind)) for k in keys}
        return self.select(key, table, graph.null)

    def select(self, key: Node, table: dict[Any, Node], default: Node) -> Node:
        values = self.supports.of(key)
        if values and all(self.graph.const(value) in table for value in values):
            default = table.get(self.graph.null) or table[self.graph.const(values[-1])]
        return self._shaped(self.graph.select(key, table, default), [*table.values(), default])

    def spread_all(self, keys: Sequence[Any], branch: Callable[..., Any], kind: Type) -> Any:
        """branch(*values of keys), or null where one of them is; false for a Boolean."""

        def step(keys: Sequence[Any], room: int) -> Any:
            if self.graph.null in keys:
                return self._as(kind, self.graph.null)
            key = next((key for key in keys if type(key) is not Const), None)
            if key is None:
                return self._as(kind, branch(*keys))
            left = room // len(self.supports.of(key) or [key])

            def fix(value: Const) -> Any:
                return step([value if k is key else k for k in keys], left)

            return self.spread(key, fix, kind, min(room, EAGER))

        return step(keys, EAGER * 8)

    def open(self, value: Any, use: Callable[[Any], Any], kind: Type) -> Any:
        """use(value), for each of the structures that a Split stands for."""
        if type(value) is not Split:
            return use(value)
        return self.spread(value.key, lambda key: self.open(value.branch(key), use, kind), kind)

    def later(self, work: Callable[[], Any], kind: Type, token: Hashable = None) -> Any:
        """What `work` gives, ground only once some world needs it."""
        graph = self.graph
        if kind.parts:
            key = graph.pending(object(), graph.true, graph.null, lambda: self.zero)
            return self.spread(key, lambda _: work(), kind)

        def expand() -> Node:
            return self.instances.run(lambda: self._as(kind, work()))

        return graph.pending(token or object(), graph.true, self._as(kind, graph.null), expand)

    def guarded(self, work: Callable[[], Any], kind: Type, guard: Node | None = None) -> Any:
        """What `work` gives where only some worlds need it. Its mistakes wait for such a world."""
        if guard is self.graph.true:
            return work()
        self.instances.doubt += 1
        try:
            return work()
        except ModelError as error:
            return self.later(partial(_raise, error), kind)
        finally:
            self.instances.doubt -= 1

    def _as(self, kind: Type, value: Any) -> Any:
        return self.truth(value) if kind == BOOLEAN else value

    # Matrices

    def shape(self, node: Node) -> tuple[int, ...] | None:
        if type(node) is Const and type(node.value) is Matrix:
            return node.value.shape
        return self.shapes.get(node)

    def matrix(self, operator: Operator, blocks: Sequence[Node], *numbers: Node) -> Node:
        """Applies a matrix operator. Trying it on blanks finds its shape, or a clash of shapes."""
        if any(type(b) is Const and b.value is not NULL and not self.shape(b) for b in blocks):
            raise ModelError(f"{operator.name} needs a matrix")
        node = self.graph.apply(operator, *blocks, *numbers)
        shapes = [shape for block in blocks if (shape := self.shape(block))]
        if type(node) is Apply and node not in self.shapes and len(shapes) == len(blocks):
            blanks = [np.ones((1, *shape)) for shape in shapes]
            blanks += [np.array([_float(n.value) if type(n) is Const else 0.0]) for n in numbers]
            self.shapes[node] = operator.array(*blanks).shape[1:]
        return node

    def assemble(self, rows: int, entries: Sequence[Node]) -> Node:
        return self.matrix(matrices.ASSEMBLE, [], self.graph.const(rows), *entries)

    def _shaped(self, node: Node, branches: Iterable[Node]) -> Node:
        shapes = {self.shape(branch) for branch in branches if branch is not self.graph.null}
        if len(shapes) == 1 and (shape := shapes.pop()):
            self.shapes[node] = shape
        return node


def is_assembled(node: Node) -> bool:
    """Whether it is a matrix of random entries, which are then its args after the first."""
    return type(node) is Apply and node.operator is matrices.ASSEMBLE


def _float(number: Any) -> float:
    return float(max(-1e18, min(number, 1e18)))


def _raise(error: Exception) -> None:
    raise error.with_traceback(None)
