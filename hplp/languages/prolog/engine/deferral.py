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
from hplp.languages.prolog.engine.exclusion import are_exclusive, chosen, common, excludes
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.summaries import (
    Entry,
    NoSummaryError,
    Rows,
    Shape,
    Summary,
    exclusive,
    shape_of,
)
from hplp.languages.prolog.engine.tables import PROOFS, Table
from hplp.languages.prolog.random.definitions import new_path, path_of
from hplp.languages.prolog.unification import Key
from hplp_solver.errors import HplpError, LimitError
from hplp_solver.ir.nodes import And, Node, Or, Outline, Var, postorder
from hplp_solver.ir.parts import conjuncts

MOST_FAILURES = 8  # Calls of one predicate that have no summary, before it is given up.
GENERIC_DEPTH, GENERIC_CALLS = 30, 300  # For one run of the clauses.

Part = tuple[Shape, int | None]  # A result of an answer of this shape, or the answer's condition.
Answers = list[tuple[Shape, dict[int, Node], Node]]  # Each with its results and its condition.


class Deferrals:
    """Which recursions one question defers. With `means`, those of discrete numbers too."""

    def __init__(self, engine: Engine, means: bool, assumed: Sequence[Summary] = ()) -> None:
        self.engine, self.means = engine, means
        self.predicates: set[Predicate] = {summary.predicate for summary in assumed}
        self.noticed: set[Predicate] = set()  # Those that have been considered for their size.
        self.attempt = Attempt(horizon.PROBE, horizon.SHALLOW, math.inf, deferrals=self)
        self.running: Call | None = None
        self.made: list[Call] = []  # By the call that is running.
        self._assumed = {summary.predicate: summary for summary in assumed}  # Still being proved.
        self._summaries: dict[Predicate, list[Summary | None]] = {}
        self._calls: dict[Hashable, Call] = {}
        self._guesses: dict[Hashable, Rows] = {}

    def suits(self, call: Table, branching: bool) -> bool:
        """Whether its calls, or else its answers, multiply with each level, and could be merged."""
        if call.predicate in self.predicates or call.mode == PROOFS:
            return False
        summary = self._summary(call.predicate, call.key)
        entries = summary.entries.values() if summary else ()
        return any(len(entry.calls) > 1 if branching else len(entry.rows) > 2 for entry in entries)

    def adopt(self, call: Table) -> bool:
        """Starts to defer a call's predicate, if that is new, possible and of use."""
        if call.predicate in self.predicates or not self._summary(call.predicate, call.key):
            return False
        self.predicates.add(call.predicate)
        for tables in call.predicate.spaces:  # Their paths are not merged.
            for key in [key for key, table in tables.items() if table.rows is not None]:
                del tables[key]
        return True

    def answer(self, table: Table) -> bool:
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

    def call(self, summary: Summary, key: Key, path: int | None) -> Call:
        if (name := (summary.predicate, key, path)) not in self._calls:
            self._calls[name] = Call(self, summary, key, path)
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
            useful = dense or (self.means and summary.outlines(True))
            known.append(
                summary if useful and summary.progresses() and summary.is_functional() else None
            )
        except (NoSummaryError, HplpError):
            known.append(None)
        return known[-1]

    def run(self, summary: Summary, key: Key) -> Table:
        """The table of a call on unknown numbers."""
        engine = self.engine
        inner = Deferrals(engine, self.means, [*self._assumed.values(), summary])
        inner.predicates |= self.predicates

        def ground(attempt: Attempt) -> Table:
            inner._guesses.clear()
            attempt.generic = True
            return engine.solve(summary.predicate, key, attempt, new_path(engine, summary))

        if (table := horizon.probe(ground, inner, GENERIC_DEPTH, GENERIC_CALLS)) is None:
            raise NoSummaryError
        return table[0]


@dataclass(eq=False)
class Call:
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
                norm=partial(stopping.norm, self.summary, self.key, position)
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
            outputs = self.entry.outputs[shape].items()
            results = {i: self.summary.increase(self.key, own.base, args[i]) for i, own in outputs}
            answers.append((shape, results, node or engine.graph.true))
        calls = list(dict.fromkeys(owner.made))
        answers = _merged(owner, answers, calls)
        lazy = {node for call in owner.made for node in call.parts.values()}
        return {part: _joined(engine, answers, part, lazy) for part in self.parts}


def _joined(engine: Engine, answers: Answers, part: Part, lazy: set[Node]) -> Node:
    """The condition or one result of the answers of a shape. Where none holds, any number does."""
    graph, (shape, position) = engine.graph, part
    groups: dict[frozenset[Node], list[tuple[list[Node], dict[int, Node]]]] = {}
    for own, results, condition in answers:
        for way in (condition.args if type(condition) is Or else [condition]) * (own == shape):
            literals = conjuncts(graph, way)
            groups.setdefault(frozenset(lazy).intersection(literals), []).append(
                (literals, results)
            )
    ranked = [groups[calls] for calls in sorted(groups, key=len)]
    shared = [common([literals for literals, _ in group]) for group in ranked]
    conditions, waiting = [], _waiting(answers, lazy)
    for group, known in zip(ranked, shared, strict=True):
        rests = [graph.conjoin(x for x in literals if x not in known) for literals, _ in group]
        before, after = ([x for x in known if (x in waiting) == late] for late in (False, True))
        conditions.append([*before, graph.disjoin(rests), *after])  # Guards come before calls.
    if position is None or not ranked:
        return graph.disjoin(map(graph.conjoin, conditions)) if position is None else graph.const(0)
    # A choice that does not wait for the calls to succeed is decided however deep they go.
    bare = ([x for x in own if x not in lazy] for group in ranked for own, _ in group)
    skipped = lazy if len(ranked) > 1 and are_exclusive(graph, bare) else ()
    guards = [[x for x in literals if x not in skipped] for literals in conditions]
    values = [chosen(graph, [(c, results[position]) for c, results in group]) for group in ranked]
    return chosen(graph, list(zip(guards, values, strict=True)))


def _merged(owner: Deferrals, answers: Answers, calls: list[Call]) -> Answers:
    """Calls that matter only in different worlds, and differ only in random numbers, become one."""
    graph, symbols = owner.engine.graph, owner.engine.symbols
    if len(calls := [call for call in calls if call.parts]) < 2:
        return answers
    needs, groups = _needs(owner.engine, answers, calls), dict[Hashable, list[list[Call]]]()
    for call in needs:
        free = {i for i, own in call.entry.inputs.items() if not own.plain}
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
            key[i] = symbols.term(
                chosen(graph, [(needs[c], symbols.node(c.key[i])) for c in group])
            )
        owner.made.append(joint := owner.call(group[0].summary, tuple(key), group[0].path))
        new |= {node: joint.parts[part] for call in group for part, node in call.parts.items()}
    for node in _waiting(answers, set(new)):
        if node not in new:
            new[node] = graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
    return [
        (shape, {i: new.get(x, x) for i, x in results.items()}, new.get(condition, condition))
        for shape, results, condition in answers
    ]


def _nodes(answers: Answers) -> list[Node]:
    return [node for _, results, condition in answers for node in (condition, *results.values())]


def _waiting(answers: Answers, lazy: set[Node]) -> dict[Node, None]:
    """The nodes that depend on lazy ones, each after its arguments."""
    oldest, found = min((node.id for node in lazy), default=math.inf), dict[Node, None]()
    for node in postorder(_nodes(answers), lambda n: n.id > oldest):
        if node in lazy or not found.keys().isdisjoint(node.args):
            found[node] = None
    return found


def _needs(engine: Engine, answers: Answers, calls: list[Call]) -> dict[Call, list[Node]]:
    """For each call, literals that hold wherever its answers matter. No variable depends on it."""
    waiting = _waiting(answers, {node for call in calls for node in call.parts.values()})
    if any(type(node) is Var for node in waiting):
        return {}
    needs: dict[Node, list[Node]] = {}

    def settled(condition: Node) -> list[Node]:
        return [x for x in conjuncts(engine.graph, condition) if x not in waiting]

    def need(node: Node, literals: list[Node]) -> None:
        if node in waiting:
            needs[node] = common([needs[node], literals]) if node in needs else literals

    for _, results, condition in answers:
        need(condition, [])
        for result in results.values():
            need(result, settled(condition))
    for node in filter(needs.__contains__, reversed(waiting)):
        literals = [*needs[node], *(settled(node) if type(node) is And else ())]
        for arg in node.args:
            need(arg, list(dict.fromkeys(literals)))
    used = {call: [needs[n] for n in call.parts.values() if n in needs] for call in calls}
    return {call: common(found) for call, found in used.items() if found}
