"""The fault-tree layer: events and the formulas of gates, as ground conditions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from hplp.languages.hints import suggestion
from hplp.languages.open_psa.common_cause import member_events
from hplp.languages.open_psa.definitions import REFERENCES, Definition, undefined
from hplp.languages.open_psa.document import Element
from hplp.languages.open_psa.expressions import Expressions
from hplp.languages.open_psa.laws import UNIT
from hplp_solver.budget import Budget
from hplp_solver.distributions import FLIP
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Node, Number
from hplp_solver.ir.tallies import at_least
from hplp_solver.trampoline import Steps, run

CONNECTIVES = ("and", "or", "not", "nand", "nor", "xor", "iff", "imply", "atleast", "cardinality")


@dataclass
class Formulas:
    expressions: Expressions
    settings: Mapping[Definition, Number]  # The probabilities that replace some events' own.
    known: dict[Definition, Node] = field(default_factory=dict)
    members: dict[Element, Node] = field(default_factory=dict)  # Of common-cause groups.

    def __post_init__(self) -> None:
        self.graph, self.events = self.expressions.ops.graph, self.expressions.definitions.events
        self._open: dict[Definition, None] = {}

    def setting(self, more: Mapping[Definition, Number]) -> Formulas:
        return replace(self, settings={**self.settings, **more}, known={})

    def event(self, definition: Definition, budget: Budget) -> Node:
        use = Element("event", {"name": definition.name}, definition.element.place)
        return self.condition(use, budget)

    def condition(self, formula: Element, budget: Budget) -> Node:
        outer, self._open = self._open, {}
        try:
            return run(self._connect("and", formula, [formula], "", budget))
        finally:
            self._open = outer

    def _connect(
        self, tag: str, element: Element, parts: list[Element], path: str, budget: Budget
    ) -> Steps[Node]:
        budget.check()
        graph, args = self.graph, []
        for part in parts:
            if part.tag in REFERENCES:
                found = self.events.find(part["name"], path)
                if found is None:
                    args.append(self._supplied(part))
                    continue
                if part.tag not in ("event", found.kind):
                    problem = f"{found.name} is a {found.kind}, not a {part.tag}"
                    raise part.wrong(problem, f"write <{found.kind}> or <event>")
                args.append(self.known.get(found) or (yield self._define(found, part, budget)))
            elif part.tag in CONNECTIVES:
                args.append((yield self._connect(part.tag, part, part.parts(), path, budget)))
            elif part.tag in ("constant", "bool"):
                args.append(graph.const(part.truth()))
            else:
                hint = suggestion(part.tag, [*CONNECTIVES, *REFERENCES])
                hint = hint or f"the connectives are {', '.join(CONNECTIVES)}"
                raise part.wrong(f"<{part.tag}> is not a formula", hint)
        return _gate(graph, tag, element, args, budget)

    def _supplied(self, use: Element) -> Node:
        name = use["name"]
        if node := self.expressions.outside.condition(name):
            return node
        raise use.wrong(f"the event {name} is not defined", undefined(name, self.events.by_name))

    def _define(self, event: Definition, use: Element, budget: Budget) -> Steps[Node]:
        graph, element = self.graph, event.element
        added = self.expressions.outside.condition(event.name)
        if event in self.settings:
            node = self._flip(event, graph.const(self.settings[event]))
        elif event.kind == "gate":
            if event in self._open:
                chain = [gate.name for gate in self._open if gate not in self.known]
                cycle = " -> ".join([*chain[chain.index(event.name) :][:20], event.name])
                raise use.wrong(f"the gate {event.name} depends on itself: a cycle {cycle}")
            self._open[event] = None
            node = yield from self._connect("and", element, element.parts(1), event.path, budget)
        elif event.group:
            if element not in self.members:
                self.members |= member_events(event.group, event.path, self.expressions)
            node = self.members[element]
        elif event.kind == "house-event":
            node = graph.const(any(part.truth() for part in element.parts(0, 1)))
        elif element.children:
            [expression] = element.parts(1)
            weight = self.expressions.value(expression, event.path, event.name, UNIT)
            node = self._flip(event, weight.node)
        elif added:
            node = graph.false
        else:
            hint = f'put <float value="0.001"/> in it, or use --set {event.name}=0.001'
            raise element.wrong(f"the basic event {event.name} has no probability", hint)
        self.known[event] = node = graph.disjoin([node, added]) if added else node
        if type(node) is not Const:
            graph.labels.setdefault(node, event.name)
        return node

    def _flip(self, event: Definition, weight: Node) -> Node:
        return self.graph.variable(event.name, FLIP, [weight], event, event.element.span)


def _gate(graph: Graph, tag: str, element: Element, args: list[Node], budget: Budget) -> Node:
    if tag in ("and", "or", "nand", "nor"):
        node = graph.conjoin(args) if tag.endswith("and") else graph.disjoin(args)
        return graph.negate(node) if tag[0] == "n" else node
    if tag == "not":
        element.parts(1)
        return graph.negate(args[0])
    if tag == "imply":
        element.parts(2)
        return graph.disjoin([graph.negate(args[0]), args[1]])
    if tag == "xor":
        return reduce(partial(_differ, graph), args)
    if tag == "iff":
        return reduce(lambda left, right: graph.negate(_differ(graph, left, right)), args)
    least = element.count("min")
    most = element.count("max") if tag == "cardinality" else len(args)
    if least > min(most, len(args)):
        problem = f"<{tag}> asks for {least} of its arguments, but can have {min(most, len(args))}"
        raise element.wrong(problem)
    votes = [(1, arg) for arg in args]
    too_many = at_least(graph, most + 1, votes, budget)
    return graph.conjoin([at_least(graph, least, votes, budget), graph.negate(too_many)])


def _differ(graph: Graph, left: Node, right: Node) -> Node:
    pairs = (left, graph.negate(right)), (graph.negate(left), right)
    return graph.disjoin(map(graph.conjoin, pairs))
