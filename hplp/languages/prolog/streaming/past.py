"""Stops the grounding of a step at the slices before it, and answers from what was carried over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from hplp.languages import streams
from hplp.languages.prolog.database import Choice, Clause, Declaration, Predicate, all_plain
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.sublists import plain_rows
from hplp.languages.prolog.engine.tables import ANSWERS, AnswerTable
from hplp.languages.prolog.random.assembly import RandomValue, assemble
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    Structure,
    Symbolic,
    Term,
    Variable,
    is_symbolic,
    make,
    rename,
    rewrite,
    symbols,
)
from hplp.languages.prolog.unification import Key, is_ground
from hplp_solver.errors import HplpError, LimitError, UnsupportedError
from hplp_solver.ir.nodes import Const, Node, Var, postorder

if TYPE_CHECKING:
    from hplp_solver.sampling.tracking.handover import Handover

_LISTED = Declaration((), make("val", 0))  # Only the names of its clauses are ever read.


@dataclass
class PastPredicate:
    """A predicate in one past slice."""

    clauses: list[Clause] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)  # The calls that they answer, if not all.
    unlisted: str = ""  # Why not all.


@dataclass
class Window:
    """The slices that one step may ground."""

    first: int | None = None
    last: int | None = None
    records: dict[tuple[Predicate, int], PastPredicate] = field(default_factory=dict)
    facts: dict[tuple[Predicate, int], list[Clause]] = field(default_factory=dict)


class Timed(Predicate):
    """Stands in for a predicate whose argument at `position` is the time."""

    def __init__(self, inner: Predicate, position: int) -> None:
        super().__init__(inner.name, inner.arity, inner.kind)
        self.inner, self.position, self.window = inner, position, Window()
        self.clauses, self.extensional = inner.clauses, False
        self.inspects = set(range(self.arity))  # Its past has heads of its own.

    def candidates(self, key: Key, skip: tuple[int, ...] = ()) -> list[Clause]:
        window, time = self.window, key[self.position]
        if type(time) is not int:
            if window.first is not None or window.facts:
                raise streams.forgotten(f"every slice of {brief(self.atom(key))}")
            return self.inner.candidates(key, skip)
        if window.last is not None and time > window.last:
            raise streams.too_early(brief(self.atom(key)), window.last)
        if window.first is None or time >= window.first:
            return self.inner.candidates(key, skip) + window.facts.get((self.inner, time), [])
        if (record := window.records.get((self.inner, time))) is None:
            raise streams.forgotten(brief(self.atom(key)))
        if record.unlisted and key not in record.keys:
            raise streams.unlisted(brief(self.atom(key)), record.unlisted)
        if self.kind == "relation":
            return record.clauses
        # A name that has a value has a table already. This clause only shows that it is declared.
        anything = tuple(Variable(f"_#{i}") for i in range(self.arity))
        absent = Clause(anything, "fail", self.clauses[0].statement, _LISTED)
        return [absent] if is_ground(key) else [*record.clauses, absent]

    def at(self, key: Key, time: int) -> Key:
        return (*key[: self.position], time, *key[self.position + 1 :])


class Carrier:
    """Records past slices, from the engine of one step for that of the next."""

    def __init__(self, engine: Engine, handover: Handover) -> None:
        self.engine, self.handover, self.graph = engine, handover, handover.graph
        self._heirs: dict[Predicate, Timed] = {}
        self.values: list[tuple[Predicate, Key, RandomValue]] = []

    def record(self, predicate: Predicate, heir: Timed, time: int) -> PastPredicate:
        """`heir` stands for the predicate in the next step."""
        self._heirs[predicate] = heir
        every = heir.at((None,) * predicate.arity, time)
        try:
            return PastPredicate(self._clauses(predicate, every))
        except LimitError:
            raise
        except HplpError as error:
            if predicate.arity == 1 and not isinstance(error, UnsupportedError):
                raise
            record = PastPredicate(unlisted=error.problem)
        # Then it is the instances that have been asked for, in this slice or in the one before.
        asked = [k for k in predicate.tables if None not in k and all_plain(k)]
        for key in dict.fromkeys(heir.at(k, time) for k in asked) if predicate.arity > 1 else ():
            try:
                record.clauses += self._clauses(predicate, key)
            except UnsupportedError:
                continue
            record.keys.append(key)
        return record

    def _solved(self, predicate: Predicate, key: Key) -> AnswerTable:
        """Deep enough for every particle."""
        solve = partial(self.engine.solve, predicate, key)
        table = horizon.first(solve)
        while table.gap is not None and table.attempt and self.handover.somewhere(table.gap):
            table = horizon.deeper(solve, table.attempt)
        return table

    def _clauses(self, predicate: Predicate, key: Key) -> list[Clause]:
        variable = predicate.kind == "variable"
        rows = [(key, None)] if variable and is_ground(key) else self._solved(predicate, key).rows
        statement = predicate.clauses[0].statement if predicate.clauses else Statement("true")
        clauses = []
        for args, node in plain_rows(self.engine.symbols, self.engine.budget, rows or ()):
            if not is_ground(args):
                raise UnsupportedError(f"{brief(predicate.atom(args))} has an unbound argument")
            if node is not None and not self.handover.somewhere(node):
                continue
            name = predicate.atom(args)
            if variable:
                holds = self._variable(predicate, args)
            else:
                holds = self.handover.carry(node or self.engine.graph.true, name)
                carry = partial(self.handover.carry, name=name)
                args = tuple(respelled(self.engine, arg, carry) for arg in args)
            one, zero = self.graph.const(1), self.graph.const(0)
            test = make(">", Symbolic(self.graph.cases([(holds, one)], zero)), 0)
            body = test if type(holds) is not Const else "true" if holds.value else "fail"
            clauses.append(Clause(args, body, statement, _LISTED if variable else None))
        return clauses

    def _variable(self, predicate: Predicate, key: Key) -> Node:
        """Carries its value, and gives the condition that it has one."""
        table, name = self._solved(predicate, key), predicate.atom(key)
        value = table.value = table.value or assemble(self.engine, table)
        node = self._value(value.node, name)
        self.values.append(
            (predicate, key, RandomValue(node, self.graph.defined(node), value.floats))
        )
        return self.graph.defined(node)

    def _value(self, node: Node, name: Term) -> Node:
        """Structures of one form, such as the vectors that several clauses give, become one."""
        known, old, graph = self.engine.symbols, self.engine.graph, self.graph
        terms = {leaf: known.term(leaf) for leaf in known.non_numbers(node)}
        forms = {leaf: _form(term) for leaf, term in terms.items() if is_symbolic(term)}
        if not forms:
            return self.handover.carry(node, name)
        labels = {leaf: old.const(form) for leaf, (form, _) in forms.items()}
        which = self.handover.carry(known.map_results(node, labels.get, {}), name)
        table: dict[Node, Node] = {}
        for form, slots in dict(forms.values()).items():
            numbers = []
            for i in range(len(slots)):
                picks = {x: own[i] if f == form else slots[i] for x, (f, own) in forms.items()}
                others = dict.fromkeys([*terms, old.null], slots[i])
                entry = known.map_results(node, (others | picks).get, {})
                numbers.append(known.term(self.handover.carry(entry, name)))
            filled = rename(form, lambda slot, numbers=numbers: numbers[slot.index])  # type: ignore[misc]
            table[graph.const(form)] = graph.const(filled)
        if type(which) is Const:
            return table.get(which, which)
        return graph.rebuild(which, [which.args[0], *(table.get(x, x) for x in which.args[1:])])

    def install(self) -> None:
        """Once the next step's tables are in place."""
        for predicate, key, value in self.values:
            heir = self._heirs[predicate]
            table = heir.tables[key] = AnswerTable(heir, key, ANSWERS, True)
            table.rows, table.final, table.value = [], True, value

    def static_roots(self, choices: list[Choice]) -> Iterator[Node]:
        """The values of the variables and choices that have no time."""
        for choice in choices:
            yield from (node for nodes in (choice.chosen or {}).values() for node in nodes)
        for predicate in self.engine.database.variables.values():
            for key, table in predicate.tables.items() if type(predicate) is not Timed else ():
                if table.value is None:
                    continue
                nodes = postorder([table.value.node])
                inner = [
                    n.value for n in nodes if type(n) is Const and isinstance(n.value, Structure)
                ]
                yield from (nodes := nodes + [symbol.node for symbol in symbols(*inner)])
                if any(type(n) is Var and type(n.tag) is int for n in postorder(nodes)):
                    raise UnsupportedError(
                        f"a filter cannot keep {brief(predicate.atom(key))}, which uses sample/2",
                        predicate.clauses[0].statement.span(),
                        "declare what it draws as a variable of its own, with `~`",
                    )


def respelled(engine: Engine, term: Term, replace: Callable[[Node], Node]) -> Term:
    """With other nodes in its symbolic numbers."""

    def visit(part: Term) -> Term | None:
        if type(part) is Symbolic:
            return engine.symbols.term(replace(part.node))
        return None if is_symbolic(part) else part

    return rewrite(term, visit) if is_symbolic(term) else term


def _form(term: Term) -> tuple[Term, list[Node]]:
    """The term with a slot for each symbolic number, and those numbers."""
    nodes: list[Node] = []

    def slot(part: Term) -> Term | None:
        if type(part) is not Symbolic:
            return None
        nodes.append(part.node)
        return Variable("", len(nodes) - 1)

    return rewrite(term, slot), nodes
