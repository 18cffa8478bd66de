"""Asks questions of Open-PSA and BIF models, alone or together with .pl files.

A name, its negation and `name = state` are ground here. Any other goal is read as Prolog.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.hints import suggestion
from hplp.languages.named import NamedModel, NamedPart, Nodes, Outside
from hplp.languages.program import Reading
from hplp.languages.source import FORMATS
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError, Span, UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Problem, Row

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions
    from hplp.languages.prolog.imports import Imports

WORD = r"""'[^']*'|"[^"]*"|[^\W\d]\w*(?:[-.]\w+)*"""
STATE = r"""'[^']*'|"[^"]*"|[^,;()'"\s][^,;()]*"""
RELATION = r"[~\\!]=|==?(?!:=|\\=)"
TEST = rf"(?P<name>{WORD}|\w+)(?:\s*(?P<relation>{RELATION})\s*(?P<state>{STATE}))?"
SIMPLE = re.compile(rf"(?P<negation>\\\+\s*|not\s+)?{TEST}")
TRUTHS = {"true": True, "false": False}


def read(
    files: Sequence[tuple[Any, str, str]],
    facts: Mapping[str, Any],
    settings: Mapping[str, Any],
    extensions: Extensions | None,
    at_means: bool,
) -> NamedProgram:
    """Each file comes with its text, its name and its language."""
    groups: dict[str, list[tuple[Any, str]]] = {}
    for text, file, language in files:
        if language != "pl" and language not in FORMATS:
            raise UnsupportedError(
                f"{file} cannot be combined with Open-PSA or BIF; a .pl file can"
            )
        groups.setdefault(language, []).append((text, file))
    rules = groups.pop("pl", [])
    models: list[NamedModel] = [
        import_module(f"hplp.languages.{FORMATS[language]}").Model(group, at_means)
        for language, group in groups.items()
    ]
    taken = {name for name, value in settings.items() for m in models if m.set(name, value)}
    if not rules and (unknown := settings.keys() - taken):
        hint = suggestion(min(unknown), (name for model in models for name in model.settable()))
        raise ModelError(f"cannot set {min(unknown)}: the model has no such setting", hint=hint)

    def prolog() -> Imports:
        from hplp.languages.prolog import apply_settings, read_database
        from hplp.languages.prolog.imports import Imports
        from hplp.languages.prolog.tabular import fit_tables

        database = read_database(rules, facts)
        own = [name for name in settings if name not in taken or (name, 1) in database.relations]
        apply_settings(database, {name: settings[name] for name in own})
        for error in fit_tables(database).values():
            raise error
        return Imports(database, extensions, models)

    if facts and not rules:
        hint = "--include a .pl file whose rules read it"
        raise ModelError(f"nothing reads the table {min(facts)}", hint=hint)
    return NamedProgram(models, prolog, bool(rules))


class Goal(NamedTuple):
    name: str
    state: str | int | None
    holds: bool


class NamedProgram:
    """`prolog` loads the .pl files, if there are `rules`, or else an empty program."""

    def __init__(
        self, models: Sequence[NamedModel], prolog: Callable[[], Imports], rules: bool
    ) -> None:
        self.models, self.rules, self._load = models, rules, prolog
        self.names: dict[str, NamedPart] = {}
        for model in models:
            if shared := self.names.keys() & model.names.keys():
                span, name = Span(*model.names[min(shared)].place), min(shared)
                hint = f"rename it here, or at {Span(*self.names[name].place)!r}"
                raise ModelError(f"{name} is defined twice", span, hint)
            self.names |= model.names
        self.graph = Graph()
        if rules:
            self.imports  # noqa: B018 - mistakes in them show on loading

    @cached_property
    def imports(self) -> Imports:
        return self._load()

    @cached_property
    def _nodes(self) -> list[Nodes]:
        return [model.nodes(self.graph, Outside()) for model in self.models]

    def ground(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        observed = [self._simple(text, "<given>") for text in given]
        if queries is None and not (self.rules and self.imports.has_queries):
            seen = {goal.name for goal in observed if goal and goal.holds}
            parts = self.imports.nodes(budget) if self.rules else self._nodes
            queries = [name for nodes in parts for name in nodes.queries(seen, budget)]
            if not queries:
                raise ModelError("the model has nothing to ask about", hint="name an event")
            reading = "either"
        asked = [self._simple(text, "<query>") for text in queries or ()]
        if self.rules or None in asked or None in observed:
            return self._through_prolog(queries, given, reading, budget)
        rows = self._rows(queries or (), asked, not given, budget)
        evidence = self._rows(given, observed, False, budget)
        for row in evidence + rows * (reading == "goal"):
            if not row.node.boolean:
                states = self.names[row.label.strip("'\"")].states
                test = f"= {states[0]}" if states else "> 0.001"
                problem = f"{row.label} has a value, and is not true or false"
                raise ModelError(problem, hint=f'test it, as in "{row.label} {test}"')
        return Problem(self.graph, rows, evidence)

    def _rows(
        self, texts: Sequence[str], goals: Sequence[Goal | None], alone: bool, budget: Budget
    ) -> tuple[Row, ...]:
        graph, rows = self.graph, []
        for text, (name, state, holds) in zip(texts, filter(None, goals), strict=True):
            node = self._node(self._nodes, name, budget, alone)
            if state is not None:
                node = graph.equal(node, graph.const(state))
            span = Span(*self.names[name].place)
            rows.append(Row(text.strip(), node if holds else graph.negate(node), span))
        return tuple(rows)

    def _node(self, parts: Sequence[Nodes], name: str, budget: Budget, alone: bool) -> Node:
        pairs = zip(self.models, parts, strict=True)
        return next(part for model, part in pairs if name in model.names).node(name, budget, alone)

    def _simple(self, text: str, file: str) -> Goal | None:
        if isinstance(text, DataEvidence):
            return self._observed(text)
        if (text := text.strip()) in self.names:
            return Goal(text, None, True)
        match = SIMPLE.fullmatch(text)
        if match and (match["name"].strip("'\"") in self.names or not self.rules):
            return self._goal(match, file, not match["negation"])
        return None

    def _observed(self, evidence: DataEvidence) -> Goal | None:
        name, truth = evidence.name, evidence.truth()
        if name not in self.names:
            if self.rules:
                return None
            raise ModelError(f"the model has no {name}", hint=suggestion(name, self.names))
        is_event, _, states = self.names[name]
        if is_event and truth is None:
            raise ModelError(f"{name} is true or false, not {evidence.value!r}")
        if is_event or not states:
            return Goal(name, None, bool(truth)) if is_event else None
        state = str(evidence.value)
        if isinstance(evidence.value, float):  # A row of a data frame turns 1 into 1.0.
            state = state.removesuffix(".0")
        return Goal(name, self._state(name, state), True)

    def _state(self, name: str, state: str, span: Span | None = None) -> str | int:
        states = self.names[name].states
        meant = [s for s in states if str(s) == state]
        meant = meant or [s for s in states if str(s).lower() == state.lower()]
        if len(meant) != 1:
            hint = f"its states are {', '.join(map(str, states))}"
            raise ModelError(f"{name} has no state {state}", span, hint)
        return meant[0]

    def _goal(self, match: re.Match[str], file: str, holds: bool = True) -> Goal | None:
        def wrong(problem: str, part: str, hint: str) -> ModelError:
            return ModelError(problem, Span(file, 1, match.start(part) + 1, match.string), hint)

        name = match["name"].strip("'\"")
        if name not in self.names:
            if name in TRUTHS or name[:1].isdigit():
                return None
            raise wrong(f"the model has no {name}", "name", suggestion(name, self.names))
        is_event, _, states = self.names[name]
        if not match["state"]:
            return Goal(name, None, holds) if holds or is_event else None
        if not states and match.string.startswith("=<", match.start("relation")):
            return None
        state = match["state"].strip().strip("'\"")
        holds ^= match["relation"] in ("\\=", "!=")
        if is_event:
            if state.lower() not in TRUTHS:
                raise wrong(f"{name} is true or false, not {state}", "state", "")
            return Goal(name, None, holds == TRUTHS[state.lower()])
        if not states:
            return None
        span = Span(file, 1, match.start("state") + 1, match.string)
        return Goal(name, self._state(name, state, span), holds)

    def _through_prolog(
        self, queries: Sequence[str] | None, given: Sequence[str], reading: Reading, budget: Budget
    ) -> Problem:
        asked = {self._spell(text, "<query>"): text.strip() for text in queries or ()}
        observed = [self._spell(text, "<given>") for text in given]
        texts = None if queries is None else [self._spell(text, "<query>") for text in queries]
        problem = self.imports.program.ground(texts, observed, reading, budget)
        rows = [row._replace(label=asked.get(row.label, row.label)) for row in problem.queries]
        for i, row in enumerate(rows):  # To Prolog, the states true and false make a goal.
            if reading != "goal" and row.label in self.names and self.names[row.label].states:
                parts = self.imports.nodes(budget)
                rows[i] = row._replace(node=self._node(parts, row.label, budget, alone=False))
        return replace(problem, queries=tuple(rows))

    def _spell(self, text: str, file: str) -> str:
        """Quotes the model's names. Beside rules, a capital in a longer goal is a variable."""
        from hplp.languages.prolog.syntax.writer import write

        def spell(goal: Goal) -> str:
            state = "" if goal.state is None else f" ~= {write(goal.state)}"
            return "\\+ " * (not goal.holds) + write(goal.name) + state

        def quote(match: re.Match[str]) -> str:
            name = match["name"].strip("'\"")
            if name not in self.names or match.string.startswith("(", match.end("name")):
                return match[0]
            if goal := self._goal(match, file):
                return spell(goal) if goal.holds else f"({spell(goal)})"
            rest = match[0][len(match["name"]) :]
            return write(name) + re.sub(TEST, quote, re.sub(r"^\s*=(?![<=])", " ~=", rest))

        if goal := self._simple(text, file):
            return spell(goal)
        return text if self.rules or isinstance(text, DataEvidence) else re.sub(TEST, quote, text)
