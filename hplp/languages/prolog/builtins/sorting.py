"""Sorts terms whose order may depend on the world."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cmp_to_key
from itertools import combinations
from typing import NamedTuple

from hplp.languages.prolog.builtins.comparing import compare, rank, valued
from hplp.languages.prolog.builtins.registry import Context
from hplp.languages.prolog.engine.sublists import Members
from hplp.languages.prolog.engine.tables import State, Task, disjoined
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.terms import (
    NUMERIC,
    Real,
    Term,
    compound,
    is_symbolic,
    symbols,
)
from hplp_solver.errors import LimitError
from hplp_solver.ir import operators
from hplp_solver.ir.nodes import Node, Var

FEW_CASES = 1296  # Up to four dice are split into their values, which gives plain lists.
FEW_ITEMS = 3  # Every order of so many, with every pattern of ties, is quick to list.
MAX_ORDERS = 50_000
MAX_STATISTICS = 500  # The order statistics of n numbers take n * n nodes.


class Sorted(NamedTuple):
    items: list[Term]
    conditions: Sequence[Node]
    partial: bool = False  # The items after those that were wanted are left out.


@dataclass
class Sorter:
    """A stable sort. It gives a list for each way in which the order can come out."""

    context: Context
    position: int = 0  # Of the key in each item; 0 is the whole item.
    descending: bool = False
    unique: bool = False
    wanted: int | None = None  # Only so many first items matter.

    def sort(self, items: list[Term]) -> Task[list[Sorted]]:
        keys = [item.args[self.position - 1] for item in items] if self.position else items
        found = []
        for values, state in (yield from valued(self.context, keys, self.unique)):
            for known, case in self._cases(values, state):
                extra = case[1][len(self.context.state[1]) :]
                for result in self._sort(list(map(self._put, items, known)), known):
                    found.append(result._replace(conditions=[*extra, *result.conditions]))
        return found

    def members(self, members: Members) -> Members:
        """Those of a sublist of plain terms, in order."""
        if self.unique:
            members = list(disjoined(self.context.engine.graph, members).items())
        order = cmp_to_key(self.sign)
        return sorted(members, key=lambda member: order(member[0]))

    def _put(self, item: Term, key: Term) -> Term:
        if not self.position:
            return key
        return compound(
            item.name, (*item.args[: self.position - 1], key, *item.args[self.position :])
        )

    def _cases(self, keys: list[Term], state: State) -> Sequence[tuple[Sequence[Term], State]]:
        """Splits on the values of discrete numbers if there are fewer of those than orders."""
        engine = self.context.engine
        if found := symbols(*keys):
            values = (engine.symbols.values(symbol.node) for symbol in found)
            count = math.prod(MAX_ORDERS * MAX_ORDERS if v is None else len(v) for v in values)
            orders = (
                0
                if self._are_numbers(keys) and not self.unique
                else math.perm(len(keys), min(self.wanted or len(keys), len(keys)))
            )
            if count <= max(FEW_CASES, min(orders, MAX_ORDERS)):
                return split(engine, self.context.table, tuple(keys), state)
        return [(keys, state)]

    def _are_numbers(self, keys: Sequence[Term]) -> bool:
        return not self.position and NUMERIC.issuperset(map(type, keys))

    def _sort(self, items: list[Term], keys: Sequence[Term]) -> list[Sorted]:
        pairs = list(zip(keys, items, strict=True))
        if self.unique:
            pairs = list({key: (key, item) for key, item in reversed(pairs)}.values())[::-1]
        if not any(map(is_symbolic, keys)):
            flat = {int, Real, str}.issuperset(map(type, keys))
            order = rank if flat else cmp_to_key(self.sign)
            pairs.sort(key=lambda pair: order(pair[0]), reverse=self.descending)
            return [Sorted([item for _, item in pairs], ())]
        engine = self.context.engine
        if self._are_numbers(keys):
            nodes = [engine.symbols.node(key) for key, _ in pairs]
            partial = self.wanted is not None and self.wanted < len(nodes)
            if not self.unique:
                return [Sorted(self._statistics(nodes), (), partial)]
            if len(nodes) > FEW_ITEMS and (distinct := self._distinct(nodes)):
                return [Sorted(self._statistics(nodes), [distinct], partial)]
        return list(self._orders(pairs))

    def sign(self, left: Term, right: Term) -> int:
        true = self.context.engine.graph.true
        before, up_to = compare(self.context, left, right)
        return -1 if before is true else 0 if up_to is true else 1

    def _statistics(self, nodes: list[Node]) -> list[Term]:
        """Insertion by min and max, so that "the k-th is below t" is an at-least-k circuit."""
        engine = self.context.engine
        first, last = operators.MIN, operators.MAX
        if self.descending:
            first, last = last, first
        count = min(self.wanted or len(nodes), len(nodes))
        if count * len(nodes) > MAX_STATISTICS**2:
            problem = f"sorting more than {MAX_STATISTICS} random numbers is not supported"
            raise LimitError(problem, hint="count those beyond a threshold instead")
        apply, row = engine.graph.apply, nodes[:1]
        if count == 1 < len(nodes):
            return [engine.symbols.term(apply(first, *nodes))]
        for node in nodes[1:]:
            engine.budget.check()
            pushed = [node, *(apply(last, earlier, node) for earlier in row[: count - 1])]
            row = [
                *(apply(first, *pair) for pair in zip(row, pushed, strict=False)),
                *pushed[len(row) :],
            ]
        return list(map(engine.symbols.term, row))

    def _distinct(self, nodes: list[Node]) -> Node | None:
        """Where the numbers differ, if they do with probability 1.

        Observing two of them can still make them equal, so ties count as undecided.
        """
        from hplp_solver.regions import negligible  # Most programs never need it.

        engine = self.context.engine
        tie = engine.graph.disjoin([engine.symbols.equal(*pair) for pair in combinations(nodes, 2)])
        plain = all(type(node) is Var and node.family.kind == "continuous" for node in nodes)
        if not (plain or negligible(engine.graph, tie, engine.budget)):
            return None
        engine.cut(self.context.table, (*self.context.state[1], tie))
        return engine.graph.negate(tie)

    def _orders(self, pairs: list[tuple[Term, Term]]) -> Iterator[Sorted]:
        """Builds each order item by item. It holds where each item comes before the next."""
        graph, count = self.context.engine.graph, 0

        @cache
        def precedes(i: int, j: int) -> tuple[Node, Node]:
            first, second = (j, i) if self.descending else (i, j)
            return compare(self.context, pairs[first][0], pairs[second][0])

        def stable(i: int, j: int) -> Node:
            return precedes(i, j)[i < j]

        stack: list[tuple[list[int], int | None, list[int], list[Node]]]
        stack = [([], None, list(range(len(pairs))), [])]
        while stack:
            self.context.engine.budget.check()
            kept, last, rest, conditions = stack.pop()
            if last is not None and (not rest or len(kept) == self.wanted):
                count += 1
                if count > MAX_ORDERS:
                    raise LimitError(
                        f"these random keys can come in more than {MAX_ORDERS:,} orders",
                        hint="sort bare numbers with msort/2, or take one pair by min_member/2",
                    )
                ending = [stable(last, other) for other in rest]
                yield Sorted([pairs[i][1] for i in kept], [*conditions, *ending], bool(rest))
                continue
            for i in reversed(rest):
                others = [other for other in rest if other != i]
                if any(stable(i, other) is graph.false for other in others):
                    continue
                if last is None:
                    stack.append(([i], i, others, conditions))
                elif not self.unique:
                    stack.append(([*kept, i], i, others, [*conditions, stable(last, i)]))
                else:
                    before = precedes(last, i)[0]
                    tie = graph.conjoin([stable(last, i), graph.negate(before)])
                    for new, node in ([*kept, i], before), (kept, tie):
                        if node is not graph.false:
                            stack.append((new, i, others, [*conditions, node]))
