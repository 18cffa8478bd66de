"""The objects of each type: which exist in a world, where they come from, and their names.

Distinct objects are numbered from 0, and those of a number statement without origins follow them,
so that choosing one is choosing an integer. Objects with origins get -1, -2, ... as they turn up.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from hplp.blog.core import Function
from hplp.blog.declarations import Declarations
from hplp.blog.sets import Fold, Sets
from hplp.blog.types import BOOLEAN, INTEGER, MAP, REAL, SET, STRING, TIMESTEP, Type
from hplp.blog.values import Bag, Run, Single, Value
from hplp_solver import operators
from hplp_solver.errors import UnsupportedError
from hplp_solver.nodes import NULL, Cases, Const, Node, Var, is_number
from hplp_solver.terms import is_whole

LARGEST = 10**308
Limits = Sequence[tuple[str, Any]]  # Comparisons that a value passes, such as ("<", node).


class _Object(NamedTuple):
    statement: Function
    origins: tuple[Const, ...]
    position: int


class Universe:
    def __init__(self, declared: Declarations, sets: Sets, count: Callable[..., Any]) -> None:
        """`count(statement, origins)` is the value of a number statement."""
        self._declared, self._sets, self._value = declared, sets, count
        self._build, self._graph = sets.build, sets.graph
        self._numbers: dict[_Object, int] = {}
        self._objects: defaultdict[Type, list[tuple[_Object, str]]] = defaultdict(list)
        self._everything: dict[Type, Value] = {}
        self._listing: list[Type] = []

    def spell(self, value: Any, kind: Type) -> str:
        """A constant as BLOG prints it."""
        if value is NULL or type(value) is bool:
            return str(value).lower()
        if kind == TIMESTEP:
            return f"@{value}"
        if kind.declared and type(value) is int:
            if -len(self._objects[kind]) <= value < 0:
                return self._objects[kind][~value][1]
            name = self._declared.object_name(kind, value)
            return name or f"({kind}, {value - self._declared.sizes[kind] + 1})"
        if is_number(value) and not -LARGEST < value < LARGEST:
            return "a huge number"
        return (
            repr(float(value)) if is_number(value) and (kind == REAL or value % 1) else str(value)
        )

    def spelled(self, value: Any, kind: Type) -> Node:
        """A string that shows any value, or null."""
        build, graph = self._build, self._graph

        def joined(parts: Sequence[Node], join: Callable[[Any], Any]) -> Node:
            nodes = [build.choose([(build.defined(p), p)], graph.const("null")) for p in parts]
            return build.spread_all(
                nodes, lambda *xs: graph.const(join(x.value for x in xs)), STRING
            )

        def merge(listings: Sequence[Node]) -> Node:
            merged = listings[0]
            for listing in listings[1:]:
                merged = joined([merged, listing], lambda xs: tuple(sorted(chain(*xs))))
            return merged

        def show(value: Any) -> Node:
            if isinstance(value, Bag):

                def one(x: Value) -> Node:
                    return joined([self.spelled(x, kind.element)], tuple)

                names = self._sets.fold(value, Fold(merge, graph.const(()), STRING), one)
                return joined([names], lambda xs: "{" + ", ".join(*xs) + "}")
            if type(value) is tuple:
                kinds = kind.parts if kind.name == "Tuple" else [kind.element] * len(value)
                if kind.name == MAP.name:
                    kinds = [Type("Tuple", kind.parts)] * len(value)
                shown = [self.spelled(*pair) for pair in zip(value, kinds, strict=False)]
                return joined(shown, lambda xs: "[" + ", ".join(xs) + "]")
            return build.spread_all(
                [value], lambda x: graph.const(self.spell(x.value, kind)), STRING
            )

        return build.open(value, show, STRING)

    def origin(self, function: Function, number: Any) -> Node:
        objects = self._objects[function.parameters[0]]
        if type(number.value) is int and -len(objects) <= number.value < 0:
            statement, origins, _ = objects[~number.value][0]
            if function in statement.origins:
                return origins[statement.origins.index(function)]
        return self._graph.null

    def values(self, kind: Type, limits: Limits = ()) -> Value:
        """The values of a type. Those of an infinite type pass `limits`; the others may not."""
        if kind == BOOLEAN:
            return self._sets.listed([self._graph.true, self._graph.false])
        if kind.declared:
            if kind not in self._everything:
                self._everything[kind] = self._all_objects(kind)
            return self._everything[kind]
        if kind in (INTEGER, TIMESTEP):
            return self._integers(kind, limits)
        raise UnsupportedError(
            f"a variable cannot range over every {kind}",
            hint=f"give it a set, as in {{x for {kind} x in {{a, b}}}}",
        )

    def objects(self, kind: Type, limits: Mapping[Function, Limits]) -> Value:
        """At least the objects whose origins pass `limits`; exactly those, for the equalities.

        Each origin has at most one equality, with a constant.
        """
        graph = self._graph
        given = {g: value for g, tests in limits.items() for sign, value in tests if sign == "=="}
        needed = {g for g, value in given.items() if value is not graph.null}
        parts = [] if needed else [self._without_origins(kind)]
        for statement in self._declared.numbers[kind]:
            if statement.origins and given.keys() & statement.origins == needed:
                domains = [
                    Single(given[g]) if g in given else self._sources(g, limits.get(g, ()))
                    for g in statement.origins
                ]
                parts.append(self._broods(kind, statement, domains))
        return self._sets.union((graph.true, part) for part in parts)

    def _sources(self, origin: Function, limits: Limits) -> Value:
        try:
            return self.values(origin.result, limits)
        except UnsupportedError as error:
            if origin.result.declared:
                raise
            kind = origin.parameters[0]
            problem = f"there is a {kind} count for every {origin.result}, so the set is infinite"
            hint = f"fix or bound its origin, as in {{x for {kind} x : {origin.name}(x) == ...}}"
            raise UnsupportedError(problem, hint=hint) from error

    def _all_objects(self, kind: Type) -> Value:
        statements = [s for s in self._declared.numbers[kind] if s.origins]
        if kind in self._listing or any(s.parameters.count(kind) > 1 for s in statements):
            raise UnsupportedError(
                f"cannot list every {kind}, since its origins lead back to it by several routes",
                hint="fix an origin in the condition, as in origin(x) == y",
            )

        def born(parent: Value | None) -> Value:
            """The objects with this parent of their own type, or with none, and their offspring."""
            self._listing.append(kind)
            try:
                parts = [self._without_origins(kind)] if parent is None else []
                for s in statements:
                    if (kind in s.parameters) == (parent is not None):
                        domains = [
                            Single(parent) if parent and g.result == kind else self._sources(g, ())
                            for g in s.origins
                        ]
                        parts.append(self._broods(kind, s, domains))
            finally:
                self._listing.pop()
            bag = self._sets.union((self._graph.true, part) for part in parts)
            recursive = any(kind in s.parameters for s in statements)
            return self._sets.bind(bag, family) if recursive else bag

        def family(head: Value) -> Value:
            parts = Single(head), self._build.later(lambda: born(head), SET)
            return self._sets.union((self._graph.true, part) for part in parts)

        return born(None)

    def _without_origins(self, kind: Type) -> Value:
        counts = [self._count(s, ()) for s in self._declared.numbers[kind] if not s.origins]
        total = self._graph.add(self._graph.const(self._declared.sizes[kind]), *counts)
        return Run(total, lambda index: index)

    def _broods(
        self,
        kind: Type,
        statement: Function,
        domains: Sequence[Value],
        chosen: tuple[Any, ...] = (),
    ) -> Value:
        """The objects that a statement makes for every combination of origins."""
        build = self._build
        if len(chosen) < len(domains):

            def onward(origin: Node) -> Value:
                return self._broods(kind, statement, domains, (*chosen, origin))

            def bound(origin: Value) -> Value:
                return build.spread_all([origin], onward, SET)

            return self._sets.bind(domains[len(chosen)], bound)

        def number(index: Any) -> Node:
            return self._number(kind, _Object(statement, chosen, index.value))

        count = self._count(statement, chosen)
        if (extent := build.supports.extent(count)) and extent[1] <= 1:
            return self._sets.union([(build.equal(count, build.one), Single(number(build.zero)))])
        return Run(count, lambda index: build.spread_all([index], number, kind))

    def _number(self, kind: Type, made: _Object) -> Node:
        if made not in self._numbers:
            pairs = zip(made.statement.origins, made.origins, strict=True)
            origins = ", ".join(f"{g.name} = {self.spell(x.value, g.result)}" for g, x in pairs)
            self._numbers[made] = ~len(self._objects[kind])
            self._objects[kind].append((made, f"({kind}, {origins}, {made.position + 1})"))
        return self._graph.const(self._numbers[made])

    def _count(self, statement: Function, origins: tuple[Any, ...]) -> Node:
        return self._natural(self._value(statement, origins))

    def _natural(self, count: Node) -> Node:
        """The count, or 0 where it is null or negative."""
        build = self._build
        ends = (*count.args[1::2], count.args[-1]) if type(count) is Cases else (count,)
        if all(self._is_natural(end) for end in ends):
            return count
        whole = count if is_whole(count) else self._graph.apply(operators.FLOOR, count)
        return build.choose([(build.less(build.zero, count), whole)], build.zero)

    def _is_natural(self, node: Node) -> bool:
        if values := self._build.supports.of(node):
            return all(type(value) is int and value >= 0 for value in values)
        counts = type(node) is Var and node.family.kind == "count"
        lowest = node.family.support(*node.args)[0] if type(node) is Var and counts else None
        if type(lowest) is Const:
            lowest = lowest.value
        return type(lowest) is int and lowest >= 0 and self._graph.defined(node) is self._graph.true

    def _integers(self, kind: Type, limits: Limits) -> Value:
        graph, build = self._graph, self._build
        lows: list[Node] = [build.zero] if kind == TIMESTEP else []
        highs = []
        for sign, value in limits:
            if sign[0] != "<":
                lows.append(graph.add(value, graph.const(int(sign == ">"))))
            if sign[0] != ">":
                highs.append(graph.add(value, graph.const(-int(sign == "<"))))
        if not (lows and highs):
            raise UnsupportedError(
                f"a variable cannot range over every {kind}",
                hint="bound it in the condition, as in i >= 0 & i < n",
            )
        low = graph.apply(operators.MAX, *lows) if lows[1:] else lows[0]
        high = graph.apply(operators.MIN, *highs) if highs[1:] else highs[0]
        count = self._natural(graph.linear([(1, high), (-1, low)], 1))
        return Run(count, lambda index: graph.add(low, index))
