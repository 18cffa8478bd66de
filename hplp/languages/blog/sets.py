"""Counts, indexes, compares and folds sets whose members and number are random."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any, NamedTuple

from hplp.languages.blog.builder import Builder
from hplp.languages.blog.types import BOOLEAN, INTEGER, SET, Type
from hplp.languages.blog.values import Bag, Run, Single, Split, Union, Value
from hplp_solver.errors import LimitError
from hplp_solver.ir.nodes import Const, Node
from hplp_solver.ir.operators import FLOOR

MAX_MEMBERS = 1_000_000
WHOLE = 128  # A set with at most this many possible sizes is ground whole.
BLOCK = 8  # Any other is ground on demand, to a multiple of this many members.


class Fold(NamedTuple):
    combine: Callable[[Sequence[Node]], Node]
    unit: Node  # Combining with it changes nothing.
    kind: Type


class Sets:
    """Wherever a set is expected, null is the empty one."""

    def __init__(self, build: Builder) -> None:
        self.build, self.graph = build, build.graph
        self.total = Fold(lambda terms: self.graph.add(*terms), build.zero, INTEGER)
        self._any = Fold(self.graph.disjoin, self.graph.false, BOOLEAN)

    # Making sets

    def union(self, parts: Iterable[tuple[Node, Value]]) -> Value:
        flat: list[tuple[Node, Value]] = []
        for condition, part in parts:
            if type(part) is Union:
                flat += [(self.graph.conjoin([condition, c]), inner) for c, inner in part.parts]
            elif part is not self.graph.null:
                flat.append((condition, part))
            _check_size(len(flat))
        flat = [(condition, part) for condition, part in flat if condition is not self.graph.false]
        return flat[0][1] if len(flat) == 1 and flat[0][0] is self.graph.true else Union(flat)

    def listed(self, members: Sequence[Value], distinct: bool = False) -> Value:
        graph = self.graph
        kept = list(dict.fromkeys(members) if distinct else members)
        unique = self.unique(kept) if distinct else [graph.true] * len(kept)
        return self.union(zip(unique, map(Single, kept), strict=True))

    def unique(self, values: Sequence[Value]) -> list[Node]:
        """For each of these different terms, the condition that no earlier one has its value."""
        random: list[Value] = []
        conditions = []
        for i, value in enumerate(values):
            self.build.instances.budget.check()
            fixed = type(value) is Const
            same = [self.equal(value, other) for other in (random if fixed else values[:i])]
            conditions.append(self.graph.negate(self.graph.disjoin(same)))
            if not fixed:
                random.append(value)
        return conditions

    def map(self, bag: Value, function: Callable[[Value], Value]) -> Value:
        if type(bag) is Run:  # It keeps its size, and can still be indexed by arithmetic.
            return Run(bag.count, cache(lambda index: function(bag.member(index))))
        return self._each(bag, lambda part: self.map(part, function), lambda x: Single(function(x)))

    def bind(self, bag: Value, function: Callable[[Value], Value]) -> Value:
        """The members of function(x) for each member x."""
        return self._each(bag, lambda part: self.bind(part, function), function)

    def _each(
        self, bag: Value, on_part: Callable[[Value], Value], on_member: Callable[[Value], Value]
    ) -> Value:
        build = self.build
        build.instances.budget.check()
        match self._unrolled(bag):
            case Single(member=member):
                return on_member(member)
            case Union(parts=parts):
                return self.union((c, build.guarded(partial(on_part, p), SET, c)) for c, p in parts)
            case Split():
                return build.open(bag, on_part, SET)
        return bag

    def _unrolled(self, bag: Value) -> Value:
        """The same set with no Run at its top. Of an unknown size, it waits for demand."""
        if type(bag) is not Run:
            return bag
        build, graph, count = self.build, self.graph, bag.count

        def single(i: int) -> Value:
            return Single(bag.member(graph.const(i)))

        def stretch(start: int, certain: int, end: int) -> list[tuple[Node, Value]]:
            _check_size(end)
            present = [
                (i, graph.true if i < certain else build.less(graph.const(i), count))
                for i in range(start, end)
            ]
            return [(c, build.guarded(partial(single, i), SET, c)) for i, c in present]

        def rest(blocks: Any) -> Value:
            return Union(stretch(BLOCK, blocks.value * BLOCK, (blocks.value + 1) * BLOCK))

        extent = build.supports.extent(count)
        if extent and extent[1] - max(extent[0], 0) <= WHOLE:
            return Union(stretch(0, 0, int(extent[1])))
        blocks = graph.apply(
            FLOOR, graph.linear([(Fraction(1, BLOCK), count)], Fraction(-1, BLOCK))
        )
        beyond = build.less(graph.const(BLOCK), count), build.spread_all([blocks], rest, SET)
        return Union([*stretch(0, 0, BLOCK), beyond])

    # Reading sets

    def size(self, bag: Value) -> Node:
        if type(bag) is Run:
            return bag.count
        if not isinstance(bag, Bag):
            return self._reduce(bag, self.total, self.size, lambda _: self.build.one)
        bag.size = bag.size or self._reduce(bag, self.total, self.size, lambda _: self.build.one)
        return bag.size

    def fold(self, bag: Value, fold: Fold, term: Callable[[Any], Node]) -> Node:
        return self._reduce(bag, fold, lambda part: self.fold(part, fold, term), term)

    def exists(self, bag: Value, test: Callable[[Any], Node]) -> Node:
        return self.fold(bag, self._any, test)

    def _reduce(
        self, bag: Value, fold: Fold, on_part: Callable[[Value], Node], term: Callable[[Any], Node]
    ) -> Node:
        build = self.build
        build.instances.budget.check()

        def where(condition: Node, part: Value) -> Node:
            value = build.guarded(lambda: on_part(part), fold.kind, condition)
            return build.choose([(condition, value)], fold.unit)

        match self._unrolled(bag):
            case Single(member=member):
                return term(member)
            case Union(parts=parts) if parts:
                return fold.combine([where(*part) for part in parts])
            case Split():
                return build.open(bag, on_part, fold.kind)
        return fold.unit

    def member(self, bag: Value, index: Node, kind: Type) -> Any:
        """The member at `index`, which is from 0 and below the size."""
        build, graph = self.build, self.graph

        def at(part: Value, left: Node) -> Any:
            return build.guarded(lambda: self.member(part, left, kind), kind)

        match bag:
            case Single(member=member):
                return member
            case Run(member=member):
                return member(index)
            case Split():
                return build.open(bag, lambda part: self.member(part, index, kind), kind)
            case Union(parts=parts) if parts:
                if all(c is graph.true and type(part) is Single for c, part in parts):
                    return build.pick(index, [at(part, index) for _, part in parts])
                branches = []
                for condition, part in parts[:-1]:
                    size = build.choose([(condition, self.size(part))], build.zero)
                    branches.append((build.less(index, size), at(part, index)))
                    index = graph.subtract(index, size)
                return build.choose(branches, at(parts[-1][1], index))
        return graph.null

    # Comparing

    def equal(self, left: Any, right: Any) -> Node:
        """Equality of any two values. Sets are equal when each has every member of the other."""
        build, graph = self.build, self.graph
        if isinstance(left, Node) and isinstance(right, Node):
            return build.equal(left, right)
        if type(right) is Split:
            left, right = right, left
        if type(left) is Split:
            return build.open(left, lambda value: self.equal(value, right), BOOLEAN)
        if isinstance(left, Bag) and isinstance(right, Bag):
            return graph.negate(graph.disjoin([self._extra(left, right), self._extra(right, left)]))
        if type(left) is tuple and type(right) is tuple and len(left) == len(right):
            return graph.conjoin(map(self.equal, left, right))
        return graph.false

    def _extra(self, bag: Bag, other: Bag) -> Node:
        def within(x: Value) -> Node:
            return self.exists(other, lambda y: self.equal(x, y))

        return self.exists(bag, lambda x: self.graph.negate(within(x)))


def _check_size(size: Any) -> None:
    if size > MAX_MEMBERS:
        problem = f"a set has more than {MAX_MEMBERS:,} members"
        raise LimitError(problem, hint="narrow it with a condition, or use fewer objects")
