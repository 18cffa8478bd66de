"""The objects of each type: which exist in a world, where they come from, and their names.

Distinct objects are numbered from 0, and those of a number statement without origins follow them,
so that choosing one is choosing an integer. Objects with origins get -1, -2, ... as they turn up.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

from hplp.languages.blog import pools
from hplp.languages.blog.core import Function
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.sets import Sets
from hplp.languages.blog.types import BOOLEAN, INTEGER, REAL, SET, STRING, TIMESTEP, Type
from hplp.languages.blog.values import Run, Single, Value
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import NULL, Cases, Const, Node, Var, is_number

LARGEST = 10**308
Limits = Sequence[tuple[str, Any]]  # Comparisons that a value passes, such as ("<", node).


class _Pooled(Enum):
    """Stands in for the origin of a pooled object, which is random."""

    ORIGIN = "..."


class _Object(NamedTuple):
    statement: Function
    origins: tuple[Const, ...]
    position: int


class Universe:
    def __init__(self, declared: Declarations, sets: Sets, count: Callable[..., Any]) -> None:
        """`count(statement, origins)` is the value of a number statement."""
        self._declared, self.sets, self._value = declared, sets, count
        self._build, self._graph = sets.build, sets.graph
        self._numbers: dict[_Object, int] = {}
        self._objects: defaultdict[Type, list[tuple[_Object, str]]] = defaultdict(list)
        self._everything: dict[Type, Value] = {}
        self._listing: list[Type] = []
        self._pools = pools.find_pools(declared)
        self._anyone = self._graph.const(_Pooled.ORIGIN)

    def spell(self, value: Any, kind: Type) -> str:
        """A constant as BLOG prints it."""
        if value is NULL or type(value) is bool:
            return str(value).lower()
        if value is _Pooled.ORIGIN:
            return value.value
        if is_number(value) and not -LARGEST < value < LARGEST:
            return "a huge number"
        if kind == TIMESTEP:
            return f"@{value}"
        if kind.declared and type(value) is int:
            if self._made(kind, value):
                return self._objects[kind][~value][1]
            name = self._declared.object_name(kind, value)
            return name or f"({kind}, {value - self._declared.sizes[kind] + 1})"
        real = is_number(value) and (kind == REAL or value % 1)
        return repr(float(value)) if real else str(value)

    def name(self, value: Any, kind: Type) -> Node:
        """As `spell`, but in full for a pooled object, whose name depends on the world."""
        build, made = self._build, self._made(kind, value)
        if not made or self._anyone not in made.origins:
            return self._graph.const(self.spell(value, kind))
        *earlier, own = (self._source(made._replace(position=i)) for i in range(made.position + 1))
        siblings = self._graph.add(*(build.indicator(build.equal(x, own)) for x in earlier))

        def label(source: Const, position: Any) -> Node:
            origins = tuple(source if x is self._anyone else x for x in made.origins)
            return self._graph.const(
                self._label(kind, _Object(made.statement, origins, position.value))
            )

        return build.spread_all([own, siblings], label, STRING)

    def origin(self, function: Function, number: Any) -> Node:
        made = self._made(function.parameters[0], number.value)
        if not made or function not in made.statement.origins:
            return self._graph.null
        origin = made.origins[made.statement.origins.index(function)]
        return self._source(made) if origin is self._anyone else origin

    def _made(self, kind: Type, number: Any) -> _Object | None:
        objects = self._objects[kind]
        return objects[~number][0] if type(number) is int and -len(objects) <= number < 0 else None

    def values(self, kind: Type, limits: Limits = ()) -> Value:
        """The values of a type. Those of an infinite type pass `limits`; the others may not."""
        if kind == BOOLEAN:
            return self.sets.listed([self._graph.true, self._graph.false])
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
                parts.append(self._offspring(kind, statement, domains))
        return self.sets.union((graph.true, part) for part in parts)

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
                        parts.append(self._offspring(kind, s, domains))
            finally:
                self._listing.pop()
            bag = self.sets.union((self._graph.true, part) for part in parts)
            recursive = any(kind in s.parameters for s in statements)
            return self.sets.bind(bag, family) if recursive else bag

        def family(head: Value) -> Value:
            parts = Single(head), self._build.later(lambda: born(head), SET)
            return self.sets.union((self._graph.true, part) for part in parts)

        return born(None)

    def _without_origins(self, kind: Type) -> Value:
        counts = [self._count(s, ()) for s in self._declared.numbers[kind] if not s.origins]
        total = self._graph.add(self._graph.const(self._declared.sizes[kind]), *counts)
        return Run(total, lambda index: index)

    def _offspring(self, kind: Type, statement: Function, domains: list[Value]) -> Value:
        """The objects that a statement makes for every combination of origins."""
        pool, sets = self._pools.get(statement), self.sets
        if pool is None or not pools.are_few(self._build, self._pooled_origins(pool)):
            return self._broods(kind, statement, domains)
        place = statement.origins.index(pool.origin)
        wanted, domains[place] = domains[place], Single(self._anyone)
        everything = self._broods(kind, statement, domains)
        if type(wanted) is not Single:
            return everything

        def keep(member: Value) -> Value:
            own = sets.equal(self.origin(pool.origin, member), wanted.member)
            return sets.union([(own, Single(member))])

        return sets.bind(everything, keep)

    def _broods(
        self,
        kind: Type,
        statement: Function,
        domains: Sequence[Value],
        chosen: tuple[Any, ...] = (),
    ) -> Value:
        build = self._build
        if len(chosen) < len(domains):

            def onward(origin: Node) -> Value:
                return self._broods(kind, statement, domains, (*chosen, origin))

            def bound(origin: Value) -> Value:
                return build.spread_all([origin], onward, SET)

            return self.sets.bind(domains[len(chosen)], bound)

        def number(index: Any) -> Node:
            return self._number(kind, _Object(statement, chosen, index.value))

        count = self._count(statement, chosen)
        if (extent := build.supports.extent(count)) and extent[1] <= 1:
            return self.sets.union([(build.equal(count, build.one), Single(number(build.zero)))])
        return Run(count, lambda index: build.spread_all([index], number, kind))

    def _number(self, kind: Type, made: _Object) -> Node:
        if made not in self._numbers:
            self._numbers[made] = ~len(self._objects[kind])
            self._objects[kind].append((made, self._label(kind, made)))
        return self._graph.const(self._numbers[made])

    def _label(self, kind: Type, made: _Object) -> str:
        return f"({kind}, {self._listed(made.statement, made.origins)}, {made.position + 1})"

    def _listed(self, statement: Function, origins: Sequence[Const]) -> str:
        pairs = zip(statement.origins, origins, strict=True)
        return ", ".join(f"{g.name} = {self.spell(x.value, g.result)}" for g, x in pairs)

    def _count(self, statement: Function, origins: tuple[Any, ...]) -> Node:
        if self._anyone not in origins:
            return self._natural(self._value(statement, origins))
        pool, name = self._pools[statement], self._pool_name(statement, origins)
        rate = self._value(pool.rate, tuple(x for x in origins if x is not self._anyone))
        return self._natural(pools.total(self._build, pool, name, self._pooled_origins(pool), rate))

    def _source(self, made: _Object) -> Node:
        pool, name = self._pools[made.statement], self._pool_name(made.statement, made.origins)
        return pools.source(self._build, pool, name, self._pooled_origins(pool), made.position)

    def _pooled_origins(self, pool: pools.Pool) -> Node:
        return self.sets.size(self.values(pool.origin.result))

    def _pool_name(self, statement: Function, origins: tuple[Const, ...]) -> pools.Label:
        return pools.Label(
            f"{statement.name}({self._listed(statement, origins)})", statement, origins
        )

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
