"""Proves what every call of a recursion returns, by an interval fixpoint over its clauses.

The engine itself is the abstract interpreter. It runs the clauses once on unknown numbers with
ranges, and answers each recursive call from what has been found so far. The ranges are widened
until nothing changes, and then hold for every derivation, by induction on its depth.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.exclusion import difference, excludes
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import AnswerTable
from hplp.languages.prolog.terms import NUMERIC, OPEN, Symbolic, Term, is_symbolic
from hplp.languages.prolog.unification import Key
from hplp_solver.distributions.terms import is_whole
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Outline, Pending, Var, postorder
from hplp_solver.ir.parts import conjuncts, flattened

MOST_ROUNDS, MOST_SHAPES, MOST_ROWS = 16, 8, 64
NUMBER = object()  # Stands for any number in a shape.

Shape = tuple[object, ...]
Rows = list[tuple[Key, Node | None]]


class NoSummaryError(Exception):
    """The recursion does something that ranges cannot describe."""


def shape_of(key: Key) -> Shape:
    """The key without its numbers."""
    if any(type(t) in OPEN or (type(t) is not Symbolic and is_symbolic(t)) for t in key):
        raise NoSummaryError
    return tuple(NUMBER if type(term) in NUMERIC else term for term in key)


class ArgumentRange(NamedTuple):
    """A numeric argument that varies along the recursion."""

    outline: Outline
    plain: bool  # It is never random, so it may be part of a name.


class ResultRange(NamedTuple):
    """A result is the argument at `base`, as for an accumulator, plus a number in a range."""

    base: int | None
    outline: Outline


@dataclass(eq=False)
class Entry:
    """For the calls of one shape."""

    key: Key  # What the arguments are where they do not vary.
    inputs: dict[int, ArgumentRange] = field(default_factory=dict)
    outputs: dict[Shape, dict[int, ResultRange]] = field(
        default_factory=dict
    )  # By the answer's shape.
    # Of the latest run of the clauses:
    generic: Key = ()
    rows: Rows = field(default_factory=list)
    calls: list[tuple[Key, Rows]] = field(default_factory=list)
    fresh: bool = False

    def answers(
        self, engine: Engine, key: Key, part: Callable[[Shape, int | None, Outline], Node]
    ) -> Rows:
        """A row for each shape. `part` gives its condition, and each result less its base."""
        graph, symbols, rows = engine.graph, engine.symbols, []
        for shape, outputs in self.outputs.items():
            args = [old if new is NUMBER else new for old, new in zip(key, shape, strict=True)]
            for position, (base, outline) in outputs.items():
                start = graph.const(0) if base is None else symbols.node(key[base])
                args[position] = symbols.term(graph.add(start, part(shape, position, outline)))
            rows.append((tuple(args), part(shape, None, CONDITION)))
        return rows  # type: ignore[return-value]


def exclusive(graph: Graph, rows: Rows) -> Rows:
    """The answers of one call, with conditions that show that at most one holds."""
    conditions = [node or graph.true for _, node in rows]
    return [
        (args, graph.conjoin([conditions[i], *map(graph.negate, conditions[:i])]))
        for i, (args, _) in enumerate(rows)
    ]


CONDITION = Outline(0.0, 1.0, whole=True, dense=False)


def outline_of(engine: Engine, node: Node) -> Outline:
    sources = postorder([node], lambda n: not n.boolean and type(n) is not Var)
    dense = any(
        n.family.kind == "continuous"
        if type(n) is Var
        else type(n) is Pending and n.outline is not None and n.outline.dense
        for n in sources
    )
    whole = is_whole(node)
    return Outline(*engine.symbols.range(node), whole, dense and not whole)


def _widened(old: Outline, new: Outline) -> Outline:
    """An end that has moved goes on to the next of a few, so that it soon stops."""
    lo = old.lo if new.lo >= old.lo else max(x for x in (-math.inf, -1, 0, 1) if x <= new.lo)
    hi = old.hi if new.hi <= old.hi else min(x for x in (-1, 0, 1, math.inf) if x >= new.hi)
    return Outline(lo, hi, old.whole and new.whole, old.dense or new.dense)


def _unexpandable() -> Node:
    raise NoSummaryError


class Summary:
    """Holds for one call, and for all the calls of its predicate that it leads to."""

    def __init__(self, engine: Engine, predicate: Predicate, key: Key) -> None:
        self.engine, self.predicate = engine, predicate
        self.entries = {shape_of(key): Entry(key)}
        self._root, self._changed = key, True
        self._running = self.entries[shape_of(key)]

    def solve(self, run: Callable[[Key], AnswerTable]) -> None:
        """`run` completes a call's table, and has `assume` answer the recursive calls."""
        for _ in range(MOST_ROUNDS):
            self._changed = False
            for entry in list(self.entries.values()):
                self._run_once(entry, run)
            if not self._changed:
                return
        raise NoSummaryError

    def _run_once(self, entry: Entry, run: Callable[[Key], AnswerTable]) -> None:
        key, varying = list(entry.key), set(entry.inputs)
        for position, (outline, plain) in entry.inputs.items():
            key[position] = Symbolic(unknown := self._unknown(outline, False))
            self.engine.symbols.add_generic(unknown, plain)
        self._running, entry.generic, entry.calls = entry, tuple(key), []
        table = run(entry.generic)
        self._changed |= entry.fresh != table.fresh
        entry.rows, entry.fresh = table.rows or [], table.fresh
        if table.gap is not None or len(entry.rows) > MOST_ROWS:
            raise NoSummaryError
        if varying == set(entry.inputs):  # Else the results may have a base after all.
            for args, _ in entry.rows:
                self._add_answer(entry, args)

    def _unknown(self, outline: Outline, boolean: bool) -> Node:
        return self.engine.graph.deferred(object(), outline, boolean, _unexpandable)

    def assume(self, key: Key) -> Rows:
        if (shape := shape_of(key)) not in self.entries:
            if len(self.entries) == MOST_SHAPES:
                raise NoSummaryError
            self.entries[shape], self._changed = Entry(key), True
        entry, calls = self.entries[shape], self._running.calls
        for position, term in enumerate(key):
            foreign = type(term) is Symbolic and term not in self._root
            if position in entry.inputs or foreign or term != entry.key[position]:
                self._add_input(entry, position, term)
        rows = entry.answers(self.engine, key, lambda _, at, own: self._unknown(own, at is None))
        calls.append((key, rows))
        return exclusive(self.engine.graph, rows)

    def _input(self, term: Term) -> ArgumentRange:
        node = self.engine.symbols.node(term)
        return ArgumentRange(outline_of(self.engine, node), self.engine.symbols.is_constant(node))

    def _add_input(self, entry: Entry, position: int, term: Term) -> None:
        if position not in entry.inputs:
            entry.inputs[position], self._changed = self._input(entry.key[position]), True
            entry.outputs = {}
        old, new = entry.inputs[position], self._input(term)
        entry.inputs[position] = ArgumentRange(
            _widened(old.outline, new.outline), old.plain and new.plain
        )
        self._changed |= entry.inputs[position] != old

    def _add_answer(self, entry: Entry, args: Key) -> None:
        if None in args:
            raise NoSummaryError
        if (shape := self.answer_shape(entry.key, args)) not in entry.outputs:
            if len(entry.outputs) == MOST_SHAPES:
                raise NoSummaryError
            entry.outputs[shape], self._changed = {}, True
        outputs = entry.outputs[shape]
        for position, term in enumerate(args):
            if entry.key[position] is None and shape[position] is NUMBER:
                old = outputs.get(position)
                base = old.base if old else self._base(entry, term)
                new = outline_of(self.engine, self.increase(entry.generic, base, term))
                outputs[position] = ResultRange(base, _widened(old.outline, new) if old else new)
                self._changed |= outputs[position] != old

    @staticmethod
    def answer_shape(key: Key, args: Key) -> Shape:
        return shape_of(
            tuple(new if old is None else old for old, new in zip(key, args, strict=True))
        )

    def _base(self, entry: Entry, result: Term) -> int | None:
        terms = flattened(self.engine.symbols.node(result))[0]
        return next((i for i in entry.inputs if (1, entry.generic[i].node) in terms), None)

    def increase(self, key: Key, base: int | None, result: Term) -> Node:
        graph, node = self.engine.graph, self.engine.symbols.node
        return node(result) if base is None else difference(graph, node(result), node(key[base]))

    def covers(self, key: Key) -> bool:
        if (entry := self.entries.get(shape_of(key))) is None:
            return False
        for position, term in enumerate(key):
            if (known := entry.inputs.get(position)) is None:
                if term != entry.key[position]:
                    return False
                continue
            own = self._input(term)
            if _widened(known.outline, own.outline) != known.outline or known.plain > own.plain:
                return False
        return True

    def outlines(self, results: bool) -> list[Outline]:
        entries = self.entries.values()
        if results:
            return [o.outline for e in entries for own in e.outputs.values() for o in own.values()]
        return [own.outline for entry in entries for own in entry.inputs.values()]

    def branches(self) -> bool:
        """Whether a level has several calls on random numbers, which deferring makes one."""
        return any(
            len(entry.calls) > 1 and not all(own.plain for own in entry.inputs.values())
            for entry in self.entries.values()
        )

    def steps(self, entry: Entry, position: int) -> set[Node | None]:
        """What the recursive calls add to an argument; None where that is no number."""
        return {
            self.increase(entry.generic, position, key[position])
            if type(key[position]) in NUMERIC and position in entry.inputs
            else None
            for key, _ in entry.calls
        }

    def progresses(self) -> bool:
        """Whether no call leads back to itself, which only a fixpoint of tables could solve."""
        entries = [entry for entry in self.entries.values() if entry.calls]
        if any(entry.fresh for entry in entries):
            return True
        for position in range(self.predicate.arity):
            varying = [entry for entry in entries if position in entry.inputs]
            steps = (step for entry in varying for step in self.steps(entry, position))
            found = [self.engine.symbols.range(step) if step else (0, 0) for step in steps]
            dense = all(entry.inputs[position].outline.dense for entry in varying)
            steady = all(lo > 0 for lo, _ in found) or all(hi < 0 for _, hi in found)
            if found and (steady or (dense and (0, 0) not in found)):
                return True
        return False

    def is_functional(self) -> bool:
        """Whether a call has at most one answer in each world."""
        return all(
            self._are_apart([a or self.engine.graph.true, b or self.engine.graph.true])
            for entry in self.entries.values()
            for (_, a), (_, b) in combinations(entry.rows, 2)
        )

    def _are_apart(self, conditions: Sequence[Node]) -> bool:
        graph = self.engine.graph
        if excludes(graph, *(conjuncts(graph, condition) for condition in conditions)):
            return True
        from hplp_solver.regions import satisfiable  # Most programs never need it.

        return satisfiable(graph, graph.conjoin(conditions), self.engine.budget) is False
