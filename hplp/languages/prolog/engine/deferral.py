"""Defers the calls of an endless recursion: each becomes lazy nodes, ground one level at a time.

That is exact where a summary shows that a call has at most one answer. Recursive calls in branches
that exclude each other become one call, so that a walk has one call for each step.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine import horizon, stopping
from hplp.languages.prolog.engine.exclusion import chosen, difference, excludes
from hplp.languages.prolog.engine.horizon import Attempt, RestartError
from hplp.languages.prolog.engine.joining import Answers, Part, joined, needs_of, replaced
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.recursion import recursions
from hplp.languages.prolog.engine.summaries import (
    Entry,
    NoSummaryError,
    Rows,
    Shape,
    Summary,
    exclusive,
    shape_of,
)
from hplp.languages.prolog.engine.tables import PROOFS, AnswerTable
from hplp.languages.prolog.random.definitions import new_path, path_of
from hplp.languages.prolog.unification import Key
from hplp_solver.errors import HplpError, LimitError
from hplp_solver.ir.nodes import Node, Outline

MOST_FAILURES = 8  # Calls of one predicate that have no summary, before it is given up.
GENERIC_DEPTH, GENERIC_CALLS = 30, 300  # For one run of the clauses.


class Deferrals:
    """Which recursions one question defers. With `means`, those of discrete numbers too."""

    def __init__(self, engine: Engine, means: bool, assumed: Sequence[Summary] = ()) -> None:
        self.engine, self.means = engine, means
        self.predicates: set[Predicate] = {summary.predicate for summary in assumed}
        self._noticed: set[tuple[Predicate, bool]] = set()  # Considered for their size.
        self.attempt = Attempt(horizon.PROBE, horizon.SHALLOW, math.inf, deferrals=self)
        self.running: DeferredCall | None = None
        self.made: list[DeferredCall] = []  # By the call that is running.
        self._assumed = {summary.predicate: summary for summary in assumed}  # Still being proved.
        self._summaries: dict[Predicate, list[Summary | None]] = {}
        self._calls: dict[Hashable, DeferredCall] = {}
        self._guesses: dict[Hashable, Rows] = {}

    def notice(self, call: AnswerTable, branching: bool) -> None:
        """A call has many answers, or if `branching`, its predicate has had many calls.

        The recursion may well be finite, but deferring it merges paths that would go on doubling.
        """
        if (call.predicate, branching) not in self._noticed and call.mode != PROOFS:
            self._noticed.add((call.predicate, branching))
            for outermost in (own for own in recursions(call) if own.predicate is call.predicate):
                raise RestartError(partial(self._adopt_if_doubling, outermost, branching))

    def _adopt_if_doubling(self, call: AnswerTable, branching: bool) -> bool:
        summary = self._summary(call.predicate, call.key)
        entries = summary.entries.values() if summary else ()
        doubles = any(len(e.calls) > 1 if branching else len(e.rows) > 2 for e in entries)
        return doubles and self._adopt(call)

    def adopt_above(self, call: AnswerTable | None) -> bool:
        """Starts to defer one of the recursions that led to a call, if it can."""
        return any(map(self._adopt, recursions(call)))

    def _adopt(self, call: AnswerTable) -> bool:
        if call.predicate in self.predicates or not self._summary(call.predicate, call.key):
            return False
        self.predicates.add(call.predicate)
        for tables in call.predicate.spaces:  # Their paths are not merged.
            for key in [key for key, table in tables.items() if table.rows is not None]:
                del tables[key]
        return True

    def answer(self, table: AnswerTable) -> bool:
        """Gives a table its rows without evaluating it, if it can."""
        predicate, key = table.predicate, table.key
        if assumed := self._assumed.get(predicate):
            table.fresh = any(entry.fresh for entry in assumed.entries.values())
            if table.fresh or (predicate, key) not in self._guesses:
                self._guesses[predicate, key] = assumed.assume(key)
            table.rows = self._guesses[predicate, key]
        elif summary := self._summary(predicate, key):
            table.fresh = any(entry.fresh for entry in summary.entries.values())
            call = self.call(summary, key, path_of(self.engine, table) if table.fresh else None)
            inner = self.running and self.running.summary is summary
            table.rows = call.rows if inner else exclusive(self.engine.graph, call.rows)
            self.made.append(call)
        table.deferred = table.rows is not None
        return table.deferred

    def call(self, summary: Summary, key: Key, path: int | None) -> DeferredCall:
        if (name := (summary.predicate, key, path)) not in self._calls:
            self._calls[name] = DeferredCall(self, summary, key, path)
        return self._calls[name]

    def _summary(self, predicate: Predicate, key: Key) -> Summary | None:
        if self.running and self.running.summary.predicate is predicate:
            return self.running.summary
        known = self._summaries.setdefault(predicate, [])
        if known.count(None) >= MOST_FAILURES:
            return None
        try:
            if found := next((s for s in known[-MOST_FAILURES:] if s and s.covers(key)), None):
                return found
            summary = Summary(self.engine, predicate, key)
            summary.solve(partial(self.run, summary))
            dense = any(o.dense for o in (*summary.outlines(False), *summary.outlines(True)))
            useful = dense or summary.branches() or (self.means and summary.outlines(True))
            known.append(
                summary if useful and summary.progresses() and summary.is_functional() else None
            )
        except (NoSummaryError, HplpError):
            known.append(None)
        return known[-1]

    def run(self, summary: Summary, key: Key) -> AnswerTable:
        """The table of a call on unknown numbers."""
        engine = self.engine
        inner = Deferrals(engine, self.means, [*self._assumed.values(), summary])
        inner.predicates |= self.predicates

        def ground(attempt: Attempt) -> AnswerTable:
            inner._guesses.clear()
            attempt.generic = True
            return engine.solve(summary.predicate, key, attempt, new_path(engine, summary))

        if (table := horizon.probe(ground, inner, GENERIC_DEPTH, GENERIC_CALLS)) is None:
            raise NoSummaryError
        return table[0]


@dataclass(eq=False)
class DeferredCall:
    owner: Deferrals
    summary: Summary
    key: Key
    path: int | None  # Names its draws, if it makes any of its own.
    parts: dict[Part, Node] = field(default_factory=dict)
    rows: Rows = field(init=False)

    def __post_init__(self) -> None:
        self.rows = self.entry.answers(self.owner.engine, self.key, self._lazy)

    @cached_property
    def entry(self) -> Entry:
        return self.summary.entries[shape_of(self.key)]

    def _lazy(self, shape: Shape, position: int | None, outline: Outline) -> Node:
        graph, part = self.owner.engine.graph, (shape, position)
        if position is not None:
            outline = outline._replace(
                norm=partial(stopping.norm, self.summary, self.key, position),
                renewal=lambda: stopping.renewal(
                    self.summary, self.key, position, self.parts[shape, None]
                ),
            )
        self.parts[part] = graph.deferred(
            (self, part), outline, position is None, lambda: self._expansion[part]
        )
        return self.parts[part]

    @cached_property
    def _expansion(self) -> dict[Part, Node]:
        owner, engine = self.owner, self.owner.engine
        owner.running, owner.made = self, []
        try:
            table = engine.solve(self.summary.predicate, self.key, owner.attempt, self.path)
        finally:
            owner.running = None
        if table.gap is not None:
            name = self.summary.predicate.name
            raise LimitError(f"one step of {name} needs more than {horizon.PROBE} nested calls")
        answers: Answers = []
        for args, node in table.rows or ():
            shape = self.summary.answer_shape(self.key, args)
            results = {i: engine.symbols.node(args[i]) for i in self.entry.outputs[shape]}
            answers.append((shape, results, node or engine.graph.true))
        answers = _merged(owner, answers, list(dict.fromkeys(owner.made)))
        for shape, results, _ in answers:
            for i, own in self.entry.outputs[shape].items():
                if own.base is not None:
                    start = engine.symbols.node(self.key[own.base])
                    results[i] = difference(engine.graph, results[i], start)
        lazy = {node for call in owner.made for node in call.parts.values()}
        return {part: joined(engine.graph, answers, part, lazy) for part in self.parts}


def _merged(owner: Deferrals, answers: Answers, calls: list[DeferredCall]) -> Answers:
    """Calls that matter only in different worlds, and differ only in random numbers, become one."""
    graph, symbols = owner.engine.graph, owner.engine.symbols
    if len(calls := [call for call in calls if call.parts]) < 2:
        return answers
    needs, groups = (
        needs_of(graph, answers, {call: call.parts.values() for call in calls}),
        dict[Hashable, list[list[DeferredCall]]](),
    )
    for call in needs:
        free = {i for i, own in call.entry.inputs.items() if not own.plain}
        alike = (other for other in needs if other.entry is call.entry)
        if any(call.key[i] != other.key[i] for other in alike for i in free):
            # The paths would double, so a tally of events beside them becomes random too.
            steps = partial(call.summary.steps, call.entry)
            free |= {i for i in call.entry.inputs if graph.const(0) in steps(i)}
        fixed = (term for i, term in enumerate(call.key) if i not in free)
        rivals = groups.setdefault((call.entry, *fixed), [])
        apart = (g for g in rivals if all(excludes(graph, needs[call], needs[c]) for c in g))
        if group := next(apart, None):
            group.append(call)
        else:
            rivals.append([call])
    new: dict[Node, Node] = {}
    for group in (group for rivals in groups.values() for group in rivals if len(group) > 1):
        key = list(group[0].key)
        for i in (i for i in range(len(key)) if any(call.key[i] != key[i] for call in group)):
            options = [(needs[call], symbols.node(call.key[i])) for call in group]
            key[i] = symbols.term(chosen(graph, options, state=True))
        owner.made.append(joint := owner.call(group[0].summary, tuple(key), group[0].path))
        for call in group:  # A result with its accumulator too, so that the levels telescope.
            for (old, _), (row, _) in zip(call.rows, joint.rows, strict=True):
                results = (i for i, term in enumerate(key) if term is None and old[i] != row[i])
                new |= {symbols.node(old[i]): symbols.node(row[i]) for i in results}
            new |= {node: joint.parts[part] for part, node in call.parts.items()}
    return replaced(graph, answers, new)
