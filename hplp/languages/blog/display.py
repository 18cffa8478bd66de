"""Shows any value, sets and tuples too, as a node whose values are strings."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from hplp.languages.blog.sets import Fold
from hplp.languages.blog.types import MAP, STRING, Type
from hplp.languages.blog.universe import Universe
from hplp.languages.blog.values import Bag, Value
from hplp_solver.ir.nodes import Node


def _order(name: str) -> tuple[float, str]:
    """Numbers by size, then names."""
    number = re.fullmatch(r"@?(-?[0-9]+\.?[0-9]*(e[+-]?[0-9]+)?)", name)
    return float(number[1]) if number else math.inf, name


def spelled(universe: Universe, value: Value, kind: Type) -> Node:
    """Null stays null, except inside a collection."""
    sets, build, graph = universe.sets, universe.sets.build, universe.sets.graph

    def joined(parts: Sequence[Node], join: Callable[[Any], Any]) -> Node:
        return build.spread_all(parts, lambda *xs: graph.const(join(x.value for x in xs)), STRING)

    def inner(member: Value, kind: Type) -> Node:
        name = spelled(universe, member, kind)
        return build.choose([(build.defined(name), name)], graph.const("null"))

    def merge(listings: Sequence[Node]) -> Node:
        merged = listings[0]
        for listing in listings[1:]:
            merged = joined([merged, listing], lambda xs: tuple(sorted(chain(*xs), key=_order)))
        return merged

    def listing(member: Value) -> Node:
        return joined([inner(member, kind.element)], tuple)

    def show(value: Any) -> Node:
        if isinstance(value, Bag):
            names = sets.fold(value, Fold(merge, graph.const(()), STRING), listing)
            return joined([names], lambda xs: "{" + ", ".join(*xs) + "}")
        if type(value) is tuple:
            part = Type("Tuple", kind.parts) if kind.name == MAP.name else kind.element
            kinds = kind.parts if kind.name == "Tuple" else [part] * len(value)
            shown = [inner(*pair) for pair in zip(value, kinds, strict=False)]
            return joined(shown, lambda xs: "[" + ", ".join(xs) + "]")
        return build.spread_all([value], lambda x: universe.name(x.value, kind), STRING)

    return build.open(value, show, STRING)
