"""Orders a long, narrow ground model as instructions on a short list of live values.

Instructions are interned by their shape, so the steps of a chain that are alike share theirs.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from hplp_solver.budget import Budget
from hplp_solver.discrete.model import is_propositional
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Less,
    Node,
    Not,
    Or,
    Select,
    Sum,
    Var,
    postorder,
)

LEAST_HEIGHT = 100  # In gates. On a shorter model the general methods are quick.
MOST_LIVE = 100
SHALLOW = 4  # A gate no higher is computed where it is first used.
NEAR_THE_TOP = 8
WIDE_GATE = 32  # With more arguments, a conjunction or disjunction takes them in as they come.

# What a gate's value depends on, beside its kind and its arguments.
_DETAILS = {
    Select: attrgetter("keys"),
    Sum: attrgetter("weights", "offset"),
    Less: attrgetter("strict"),
    Apply: attrgetter("operator"),
}
_GATES = {And, Or, Not, Equal, Cases, *_DETAILS}


class NoChainError(Exception):
    """The model is too short or too wide, or has something other than finite choices."""


class Instruction(NamedTuple):
    """Evaluates an expression, and then drops the values that nothing reads again."""

    expression: Node  # The first of its shape.
    places: dict[Node, int]  # Where its sources are. Those past the end are new variables.
    dropped: tuple[int, ...]
    observed: bool  # The expression must hold. Otherwise its value is appended.


class InstructionList(NamedTuple):
    instructions: list[Instruction]
    sequence: list[int]  # Of their numbers.
    widths: list[int]  # How many values are live after each.
    queries: dict[int, Node]  # By their places in the sequence. They are listed as observed.


def listing(
    graph: Graph, queries: Sequence[Node], evidence: list[Node], budget: Budget
) -> InstructionList:
    gates = _Gates(graph, [*evidence, *queries], budget)
    if max(gates.height.values(), default=0) < LEAST_HEIGHT:
        raise NoChainError
    roots = [(node, False) for node in evidence] + [(node, True) for node in queries]
    try:
        return _Lister(gates, roots, budget).run(gates.height)
    except NoChainError:
        return _Lister(gates, roots, budget).run(gates.on_demand())


class _Gates:
    """A node that only negates, tests or renames one value is a view of that value, its source.

    So a variable need not be drawn to evaluate a view that its gate does not look at.
    """

    def __init__(self, graph: Graph, roots: list[Node], budget: Budget) -> None:
        self.true = graph.true  # The source of every constant.
        self.source: dict[Node, Node] = {}
        self.view: dict[Node, Hashable] = {}  # Equal for equal functions of like sources.
        self.sources: dict[Node, list[Node]] = {}  # Of each gate, after those of its sources.
        self.expression: dict[Node, Node] = {}  # Where it differs from the gate.
        self.height: dict[Node, int] = {graph.true: 0}
        source, view, height = self.source, self.view, self.height
        nodes = postorder(roots, lambda node: type(node) in _GATES)
        laws = {(node.boolean, node.args): node for node in nodes if type(node) is Var}
        finite = all(v.family.kind in ("boolean", "index") for v in laws.values())
        if not (finite and is_propositional(graph.equal(v, graph.true) for v in laws.values())):
            raise NoChainError
        budget.check()
        for node in nodes:
            kind, args = type(node), node.args
            if kind is Var:
                source[node], view[node], height[node] = node, (node.boolean, args), 0
            elif kind is Not or (kind is Equal and type(args[1]) is Const):
                source[node], view[node] = source[args[0]], (view.get(args[0]), args[1:])
            elif type(node) is Select and type(args[0]) is Var and _are_constant(args[1:]):
                source[node], view[node] = args[0], (view[args[0]], args[1:], node.keys)
            elif kind in (And, Or) and len(args) > WIDE_GATE:
                self._accumulate(node)
            elif kind in _GATES:
                self._add(node, args)
            elif kind is Const:
                source[node], view[node] = graph.true, node
            else:
                raise NoChainError

    def _add(self, gate: Node, args: Sequence[Node]) -> None:
        self.source[gate] = gate
        self.sources[gate] = sources = list(map(self.source.__getitem__, args))
        self.height[gate] = 1 + max(map(self.height.__getitem__, sources))

    def _accumulate(self, gate: Node) -> None:
        """Splits it into gates of two arguments, which the graph need not know of."""
        height, source = self.height, self.source
        partial, *others = sorted(gate.args, key=lambda arg: height[source[arg]])
        for arg in others:
            pair, partial = (partial, arg), type(gate)()
            partial.id, partial.args, partial.boolean = gate.id, pair, True
            self._add(own := gate if arg is others[-1] else partial, pair)
            height[own] = max(height[source[arg]], SHALLOW) + 1
        self.expression[gate] = partial

    def on_demand(self) -> dict[Node, int]:
        """Times that hold back a chain which feeds the longest one, and would run ahead of it."""
        height, sources = self.height, self.sources
        top = height[gate := max(sources, key=height.__getitem__)]
        needed: dict[Node, int] = defaultdict(lambda: top)
        while gate in sources:
            needed[gate] = height[gate]
            gate = max(sources[gate], key=height.__getitem__)
        for gate, own in reversed(sources.items()):
            for source in own:
                needed[source] = min(needed[source], needed[gate])
        times: dict[Node, int] = defaultdict(int)
        for gate, own in sources.items():
            if height[gate] > SHALLOW:
                time = needed[gate] if needed[gate] < top - NEAR_THE_TOP else height[gate]
                times[gate] = max(time, *map(times.__getitem__, own))
        return times


def _are_constant(nodes: Sequence[Node]) -> bool:
    return all(type(node) is Const for node in nodes)


class _Lister:
    def __init__(self, gates: _Gates, roots: list[tuple[Node, bool]], budget: Budget) -> None:
        self.gates, self.budget = gates, budget
        self.listing = InstructionList([], [], [], {})
        self.roots: dict[Node, list[tuple[Node, bool]]] = defaultdict(list)
        for root in roots:
            self.roots[gates.source[root[0]]].append(root)
        self.live: list[Node] = [gates.true]
        self.reads = Counter(chain.from_iterable(gates.sources.values()))  # Those still to come.
        self.reads.update(gates.source[node] for node, _ in roots)
        self.reads[gates.true] += 1
        self.numbers: dict[Hashable, int] = {}

    def run(self, times: dict[Node, int]) -> InstructionList:
        gates = self.gates
        deep = [gate for gate in gates.sources if gates.height[gate] > SHALLOW]
        for count, gate in enumerate(sorted(deep, key=times.__getitem__)):
            if not count % 1024:
                self.budget.check()
            self._gate(gate)
        for source in list(self.roots):
            if source in self.roots:
                (self._gate if source in gates.sources else self._observe)(source)
        return self.listing

    def _gate(self, gate: Node) -> None:
        gates, live = self.gates, self.live
        sources = gates.sources[gate]
        for source in sources:
            if source not in live and source in gates.sources:
                self._gate(source)
        node = gates.expression.get(gate, gate)
        details = _DETAILS.get(kind := type(node))
        shape: tuple[object, ...] = kind, details and details(node), *map(gates.view.get, node.args)
        self._emit(node, sources, shape, gate)
        for source in gate, *sources:
            if source in self.roots:
                self._observe(source)

    def _observe(self, source: Node) -> None:
        for node, is_query in self.roots.pop(source):
            if is_query:
                self.listing.queries[len(self.listing.sequence)] = node
            self._emit(node, [source], self.gates.view.get(node), None)

    def _emit(self, node: Node, sources: list[Node], shape: Hashable, gate: Node | None) -> None:
        live, reads, listing = self.live, self.reads, self.listing
        places, dropped = [], []
        for source in sources:
            if source not in live:
                live.append(source)
            places.append(place := live.index(source))
            reads[source] = left = reads[source] - 1
            if not left:
                dropped.append(place)
        key = shape, gate is None, tuple(places), tuple(dropped)
        if (number := self.numbers.get(key)) is None:
            if len(live) > MOST_LIVE:
                raise NoChainError
            number = self.numbers[key] = len(self.numbers)
            where = dict(zip(sources, places, strict=True))
            listing.instructions.append(
                Instruction(node, where, tuple(sorted(dropped, reverse=True)), gate is None)
            )
        for place in listing.instructions[number].dropped:
            del live[place]
        if gate is not None:
            live.append(gate)
        listing.sequence.append(number)
        listing.widths.append(len(live))
