"""An Open-PSA model with its settings, and the node that each of its names stands for."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any

from hplp.languages.named import NamedPart, Outside
from hplp.languages.open_psa.definitions import Definition, Definitions, section
from hplp.languages.open_psa.document import Element, definitions_in
from hplp.languages.open_psa.event_trees import Walk, parts_named
from hplp.languages.open_psa.expressions import Expressions
from hplp.languages.open_psa.formulas import Formulas
from hplp_solver.budget import Budget
from hplp_solver.distributions.terms import Terms
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Number

HOURS_IN_A_YEAR = 8760


class RiskModel:
    def __init__(self, files: Iterable[tuple[str | bytes, str]], at_means: bool) -> None:
        self.definitions = found = Definitions(definitions_in(files))
        self.at_means = at_means
        self.mission_time: Number = HOURS_IN_A_YEAR
        self.settings: dict[Definition, Number] = {}
        self.phase: Element | None = None
        self.phases: dict[str, Element] = {}
        for alignment, element in found.tables["alignment"].items():
            for name, phase in parts_named("define-phase", element).items():
                several = len(found.tables["alignment"]) > 1
                self.phases[f"{alignment}.{name}" if several else name] = phase
        self.names: dict[str, NamedPart] = {}
        for scopes in found.parameters, found.events:
            for name, definition in (scopes.by_path | scopes.by_name).items():
                self.names[name] = NamedPart(scopes is found.events, definition.element.place)
        trees = found.tables["event-tree"]
        self.sequences = parts_named("define-sequence", *trees.values())
        self.starts = {
            name: found.named("event-tree", start["event-tree"], start)
            for name, start in found.tables["initiating-event"].items()
            if "event-tree" in start.attributes
        } or trees
        for name, sequence in self.sequences.items():
            for label in name, *(f"{start}.{name}" for start in self.starts):
                self.names.setdefault(label, NamedPart(True, sequence.place))

    def set(self, name: str, value: Any) -> bool:
        found = self.definitions.parameters.find(name) or self.definitions.events.find(name)
        if name == "phase" and self.phases and not found:
            if value not in self.phases:
                raise ModelError(f"there is no phase {value}", hint=self._choose_a_phase())
            self.phase = self.phases[value]
            return True
        if not found and name != "mission_time":
            return False
        try:
            number = Fraction(str(value) if isinstance(value, float) else value)
        except (TypeError, ValueError):
            raise ModelError(f"{name} can be set to a number, true or false, not {value}") from None
        if name == "mission_time":
            if number < 0:
                raise ModelError("the mission time must be 0 or more")
            self.mission_time = number
        if found:
            if found.kind != "parameter" and not 0 <= number <= 1:
                raise ModelError(f"the event {name} can be set to true, false or a probability")
            self.settings[found] = number
        return True

    def settable(self) -> list[str]:
        return ["mission_time", *self.names]

    def _choose_a_phase(self) -> str:
        return f"use --set phase=NAME for one, or --sweep phase={','.join(self.phases)} for all"

    def nodes(self, graph: Graph, outside: Outside) -> RiskNodes:
        settings, time = self.settings, self.mission_time
        if self.phase:
            time *= self.phase.number("time-fraction")
            for instruction in self.phase.children:
                settings = self.definitions.house_setting(instruction) | settings
        elif self.phases:
            problem = "this model has an alignment, so each of its phases has its own answer"
            raise ModelError(problem, next(iter(self.phases.values())).span, self._choose_a_phase())
        arguments = self.definitions, Terms(graph), settings, time, outside, self.at_means
        return RiskNodes(self, Formulas(Expressions(*arguments), settings))


class RiskNodes:
    def __init__(self, model: RiskModel, formulas: Formulas) -> None:
        self.model, self.definitions, self.formulas = model, model.definitions, formulas
        self._walks: dict[str, Walk] = {}

    def node(self, name: str, budget: Budget, alone: bool) -> Node:
        definitions = self.definitions
        if event := definitions.events.find(name):
            node = self.formulas.event(event, budget)
            return self._substituted(node, budget) if event.kind == "gate" else node
        if parameter := definitions.parameters.find(name):
            return self.formulas.expressions.parameter(parameter).node
        start, _, sequence = name.rpartition(".")
        walks = [self._walk(s, budget) for s in ([start] if start else self.model.starts)]
        walks = [walk for walk in walks if sequence in walk.ends] or walks[:1]
        span = self.model.sequences[sequence].span
        if not (alone or walks[0].has_events):
            problem = f"{name} cannot be combined with other goals or with evidence"
            hint = "give every path of each fork a probability, with a total of at most 1"
            raise UnsupportedError(problem, span, hint)
        nodes = {walk.sequence(sequence) for walk in walks}
        if len(nodes) > 1:
            names = [f"{s}.{name}" for s, walk in self._walks.items() if walk in walks]
            hint = f"write {' or '.join(names)}"
            raise ModelError(f"{name} follows from several initiating events", span, hint)
        return self._substituted(nodes.pop(), budget)

    def queries(self, observed: Collection[str], budget: Budget) -> list[str]:
        names = [gate.name for gate in self._top_gates]
        walks = {start: self._walk(start, budget) for start in self.model.starts}
        for name in self.model.sequences:
            starts = [s for s, walk in walks.items() if name in walk.ends.keys() - walk.links]
            taken = self.definitions.events.find(name) or self.definitions.parameters.find(name)
            names += [name] if len(starts) == 1 and not taken else [f"{s}.{name}" for s in starts]
        return names

    @cached_property
    def _top_gates(self) -> list[Definition]:
        return self.definitions.top_gates()

    def _walk(self, start: str, budget: Budget) -> Walk:
        if start not in self._walks:
            self._walks[start] = Walk(self.formulas, self.model.starts[start], start, budget)
        return self._walks[start]

    def _substituted(self, node: Node, budget: Budget) -> Node:
        """Where a substitution's hypothesis holds, a failure counts only with its target."""
        graph, parts = self.formulas.graph, [node]
        for rule in self.definitions.tables["substitution"].values():
            if any(part.tag == "source" for part in rule.children):
                hint = "they rewrite cut sets, not the model; change the gates instead"
                raise rule.unsupported("substitutions with a <source>", hint)
            hypothesis, target = (
                self.formulas.condition(section(rule, tag).parts(1)[0], budget)
                for tag in ("hypothesis", "target")
            )
            parts.append(graph.disjoin([graph.negate(hypothesis), target]))
        return graph.conjoin(parts)
