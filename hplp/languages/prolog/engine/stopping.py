"""Bounds the moments of a recursion's result, where each level stops it with a chance of its own.

If each level goes on with probability at most q, level n is reached with probability q ** n.
By the inequalities of Minkowski and of Cauchy and Schwarz, the p-norm of the result is then at most
the sum over n of q ** (n / 2p) times the 2p-norm of what level n adds, whatever those depend on.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from fractions import Fraction

from hplp.languages.prolog.engine.exclusion import common
from hplp.languages.prolog.engine.summaries import Entry, Summary, shape_of
from hplp.languages.prolog.random.definitions import starts_at
from hplp.languages.prolog.terms import is_symbolic, parts, signature, symbols
from hplp.languages.prolog.unification import Key
from hplp_solver.distributions.norms import Growth, growth, least_chance
from hplp_solver.errors import Span
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import (
    CredalVar,
    Less,
    Node,
    Not,
    Number,
    Pending,
    Renewal,
    Var,
    postorder,
)
from hplp_solver.ir.parts import conjuncts, flattened
from hplp_solver.numerics.rounding import inflated


def norm(
    summary: Summary, key: Key, position: int, order: int, changed: Container[Span | None]
) -> float:
    """Of the result at `position` less its base, taken as 0 where the call fails."""
    if (loop := _loop(summary, key)) is None:
        return math.inf
    engine, entry = summary.engine, loop.entry
    if not (chance := loop.stopping_chance(changed)) or not (
        increments := loop.increments(position)
    ):
        return math.inf
    if any(type(node) is Var and node.span in changed for node in postorder(increments)):
        return math.inf
    counters = {}
    for place, step in loop.counters.items():
        lo, hi = engine.symbols.range(engine.symbols.node(key[place]))
        counters[entry.generic[place].node] = Growth(inflated(max(-lo, hi) + step), 1)
    sizes = [growth(increment, 2 * order, counters, changed) for increment in increments]
    degree = max(size.degree for size in sizes)
    # The sum of (n + 1) ** degree * r ** n is at most degree! / (1 - r) ** (degree + 1).
    rest = -math.expm1(math.log1p(-min(chance, 0.999)) / (2 * order))
    try:
        return inflated(sum(s.size for s in sizes) * math.factorial(degree) / rest ** (degree + 1))
    except ArithmeticError:
        return math.inf


def renewal(summary: Summary, key: Key, position: int, success: Node) -> Renewal | None:
    from hplp_solver.regions import negligible  # Most programs never need it.

    if (loop := _loop(summary, key)) is None:
        return None
    graph, guards, values = loop.graph, [], []
    for (added, weights), (_, node) in zip(loop.parts(position), loop.entry.rows, strict=True):
        literals = conjuncts(graph, node or graph.true)
        guards.append(graph.conjoin(x for x in literals if x not in loop.successes))
        spread = max(len(loop.successes.intersection(literals)), _size(weights))
        values.append((added, graph.const(1 - sum(weights)), graph.const(1 - spread)))
    columns = (zip(guards, own, strict=True) for own in zip(*values, strict=True))
    nodes = [graph.cases(branches, graph.const(0)) for branches in columns]
    if not loop.is_memoryless(postorder([*guards, *nodes])):
        return None
    ends = negligible(graph, graph.negate(graph.disjoin(guards)), summary.engine.budget)
    return Renewal(success, *nodes) if ends else None


def _size(weights: list[Number]) -> Number:
    return sum(max(weight, -weight) for weight in weights)


def _loop(summary: Summary, key: Key) -> _Loop | None:
    """If all its calls, and all its answers, have one shape."""
    entry = summary.entries[shape_of(key)]
    if len(entry.outputs) != 1 or any(shape_of(own) != shape_of(key) for own, _ in entry.calls):
        return None
    return _Loop(summary, entry)


class _Loop:
    """One level of a recursion, on unknown arguments."""

    def __init__(self, summary: Summary, entry: Entry) -> None:
        self.summary, self.entry, self.graph = summary, entry, summary.engine.graph
        [self.outputs] = entry.outputs.values()
        answers = [(key, *row) for key, rows in entry.calls for row in rows]
        self.successes = {node for _, _, node in answers}
        self.results = {
            position: {summary.increase(key, base, args[position]) for key, args, _ in answers}
            for position, (base, _) in self.outputs.items()
        }
        self.lazy = self.successes.union(*self.results.values())
        # The arguments that are never random and change by the same number at each level.
        self.counters: dict[int, float] = {}
        for place in (place for place, own in entry.inputs.items() if own.plain):
            step, *others = summary.steps(entry, place) or {None}
            if step and not others and (size := number_of(step)):
                self.counters[place] = abs(float(size))

    def is_own(self, variable: Var) -> bool:
        """Whether each level has its own: it is drawn there, or named by a counter."""
        if type(variable.tag) is int:
            return starts_at(self.summary.engine, variable.tag, self.summary)
        named = [flattened(symbol.node)[0] for symbol in symbols(variable.name)]
        return any(named == [[(1, self.entry.generic[i].node)]] for i in self.counters)

    def is_memoryless(self, nodes: list[Node]) -> bool:
        """Whether these read no argument, and no variable that another level could read."""
        places: dict[object, set[Key]] = defaultdict(set)  # x(I) and x(I + 1) would overlap.
        for node in nodes:
            if type(node) in (Pending, CredalVar) or (type(node) is Var and not self.is_own(node)):
                return False
            if type(node) is Var and type(node.tag) is not int:
                args = parts(node.name)[1]
                places[signature(node.name)].add(tuple(is_symbolic(a) and a for a in args))
        return all(len(own) == 1 for own in places.values())

    def stopping_chance(self, changed: Container[Span | None]) -> float:
        """At most the probability, whatever came before, that a level makes no further call."""
        graph = self.graph
        rows = [conjuncts(graph, node or graph.true) for _, node in self.entry.rows]
        others = [x for literals in rows for x in literals if x not in self.successes]
        if not self.lazy.isdisjoint(postorder(others)) or any(
            len(self.successes.intersection(literals)) > 1 for literals in rows
        ):  # Later levels would then help to choose the way.
            return 0.0
        going = [literals for literals in rows if not self.successes.isdisjoint(literals)]
        stops = [literals[0] for literals in rows if len(literals) == 1]
        stops += map(graph.negate, common(going) if going else ())
        chances = filter(None, (least_chance(test) for x in stops for test in self._implying(x)))
        usable = (p for coin, p in chances if self.is_own(coin) and coin.span not in changed)
        return max(usable, default=0.0)

    def _implying(self, literal: Node) -> Iterator[Node]:
        """The literal, and tests of its single terms that make it hold whatever the rest are."""
        yield literal
        graph, holds = self.graph, type(literal) is not Not
        atom = literal if holds else literal.args[0]
        if type(atom) is not Less or any(graph.defined(x) is not graph.true for x in atom.args):
            return
        terms, offset = flattened(graph.subtract(*atom.args[:: 1 if holds else -1]))
        for weight, term in terms:  # A negative difference is enough.
            rest = graph.linear(((w, x) for w, x in terms if x is not term), offset)
            most = self.summary.engine.symbols.range(rest)[1]
            if type(term) is Var and math.isfinite(most):
                limit = graph.const(Fraction(-most) / weight)
                yield graph.less(term, limit) if weight > 0 else graph.less(limit, term)

    def parts(self, position: int) -> Iterator[tuple[Node, list[Number]]]:
        """What each answer adds to the results of its calls, and the weights of those."""
        later, base = self.results[position], self.outputs[position].base
        for args, _ in self.entry.rows:
            increase = self.summary.increase(self.entry.generic, base, args[position])
            terms, offset = flattened(increase)
            added = self.graph.linear(((w, x) for w, x in terms if x not in later), offset)
            yield added, [weight for weight, node in terms if node in later]

    def increments(self, position: int) -> list[Node] | None:
        """What each answer adds to the next level's result, if it does not also magnify that."""
        found = [added for added, _ in self.parts(position)]
        if any(_size(weights) > 1 for _, weights in self.parts(position)):
            return None
        nodes = postorder(found)
        chosen = (n for n in nodes if type(n) is Var and symbols(n.name) and not self.is_own(n))
        return found if self.lazy.isdisjoint(nodes) and not any(chosen) else None
