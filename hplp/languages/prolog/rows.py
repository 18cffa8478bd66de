"""Grounds goals and expressions into the rows of a problem."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import disjoined
from hplp.languages.prolog.random.vectors import observable, packed
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief, write
from hplp.languages.prolog.tabular import guarded_goal
from hplp.languages.prolog.terms import (
    OPEN,
    Pattern,
    Term,
    Variable,
    is_symbolic,
    make,
    make_list,
    rename,
    signature,
    subterms,
    symbols,
    variables,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Row

# How many of a goal's first arguments keep their variables to themselves.
_LOCAL = {("\\+", 1): 1, ("not", 1): 1} | {(name, 2): 2 for name in ("forall", "\\=", "atleast")}
_LOCAL |= {(n, 3): 2 for n in ("findall", "findall_forward", "all", "all_or_none", "aggregate_all")}
_CONNECTIVES = {(",", 2), (";", 2), ("->", 2), ("*->", 2)}
RESULT = Variable("_#result")


class Found(NamedTuple):
    """The instances of a goal or expression. Where `gap` holds, they may be incomplete."""

    nodes: dict[Term, Node]
    gap: Node
    attempt: Attempt


Finder = Callable[[Attempt], Found]


def free_variables(goal: Term) -> list[Variable]:
    """Those that a solution can bind."""
    found: list[Term] = []
    for part in subterms([goal], lambda term: signature(term) in _CONNECTIVES):
        if type(part) in OPEN and (kind := signature(part)) not in _CONNECTIVES:
            found += part.args[_LOCAL.get(kind, 0) :] if kind else [part]
    return variables(*found)


class TermQuestion:
    """A goal or expression, with the statement that asks it."""

    def __init__(self, engine: Engine, term: Term, statement: Statement, text: str = "") -> None:
        self.engine, self.graph, self.term, self.statement = engine, engine.graph, term, statement
        self.text = text or write(term)
        self.goal = guarded_goal(engine.database, term, term)  # It finds the instances of `term`.
        self._deepened: dict[tuple[Finder, Attempt], Found] = {}

    def row(self, instance: Term, node: Node) -> Row:
        label = self.text if instance == self.term else write(instance)
        return Row(label, node, self.statement.span())

    def solve(self, goal: Term, head: list[Variable], attempt: Attempt) -> tuple[list, Node]:
        predicate = self.engine.procedures.auxiliary(goal, head, self.statement)
        table = self.engine.solve(predicate, (None,) * len(head), attempt)
        rows = [(args, node or self.graph.true) for args, node in table.rows or ()]
        return rows, table.gap or self.graph.false

    def instance(self, free: list[Variable], args: Key) -> Term:
        values = {v: arg for v, arg in zip(free, args, strict=False) if arg is not None}
        return rename(self.term, lambda variable: values.get(variable, variable))

    # Goals

    def some(self, attempt: Attempt) -> Found:
        """Free variables mean "some"."""
        rows, gap = self.solve(self.goal, [], attempt)
        return Found({self.term: rows[0][1] if rows else self.graph.false}, gap, attempt)

    def each(self, attempt: Attempt) -> Found:
        """Each instance that can hold. A variable that holds continuous values stays a variable."""
        free = free_variables(self.goal)
        if not free:
            return self.some(attempt)
        goal = make(",", self.goal, make("$split_discrete", make_list(free)))
        rows, gap = self.solve(goal, free, attempt)
        vague = {i for args, _ in rows for i, arg in enumerate(args) if self._is_random(arg)}
        uncertain = any(node is not self.graph.true for _, node in rows)
        instances = []
        for args, node in rows:
            self.engine.budget.check()
            known = tuple(None if i in vague else arg for i, arg in enumerate(args))
            instance = self.instance(free, known)
            unbound = any(
                type(a) in OPEN or a is None for i, a in enumerate(args) if i not in vague
            )
            if unbound and uncertain:
                raise ModelError(
                    f"the answer {brief(instance)} is not ground, so it has no one probability",
                    self.statement.span(),
                    "bind its variables in the query, or in the bodies of its clauses",
                )
            instances.append((instance, node))
        return Found(disjoined(self.graph, instances), gap, attempt)

    def _is_random(self, term: Term) -> bool:
        is_constant = self.engine.symbols.is_constant
        return is_symbolic(term) and not all(is_constant(s.node) for s in symbols(term))

    def condition(self, find: Finder, found: Found, instance: Term) -> Node:
        """Where an instance holds, or with a frozenset of instances, where any other does."""
        graph = self.graph
        if type(instance) is frozenset:
            known = graph.disjoin([n for term, n in found.nodes.items() if term not in instance])
        else:
            known = found.nodes.get(instance, graph.false)
        if found.gap is graph.false:
            return known
        return graph.pending(
            (find, instance, found.attempt),
            graph.conjoin([found.gap, graph.negate(known)]),
            known,
            lambda: self.condition(find, self._deeper(find, found), instance),
        )

    def _deeper(self, find: Finder, found: Found) -> Found:
        """Shared, since every instance of a goal asks for it."""
        if (find, found.attempt) not in self._deepened:
            self._deepened[find, found.attempt] = horizon.deeper(find, found.attempt)
        return self._deepened[find, found.attempt]

    def goal_rows(self, attempt: Attempt) -> list[Row]:
        found = self.each(attempt)
        rows = [self.row(term, self.condition(self.each, found, term)) for term in found.nodes]
        if found.gap is not self.graph.false and list(found.nodes) != [self.term]:
            rest = self.condition(self.each, found, frozenset(found.nodes))
            rows.append(Row(f"{self.text} (any other instance)", rest, self.statement.span()))
        return rows or [self.row(self.term, self.graph.false)]

    def evidence_rows(self, attempt: Attempt, every: bool = False, holds: bool = True) -> list[Row]:
        if every and holds and type(self.term) is Pattern:
            found = self.finite(self.each(attempt), f"evidence on every instance of {self.text}")
            if not found.nodes:
                problem = f"the evidence {self.text} has no instance, so it would observe nothing"
                raise ModelError(
                    problem, self.statement.span(), "check its arguments, or remove it"
                )
            return [self.row(at, observable(self.graph, node)) for at, node in found.nodes.items()]
        node = observable(self.graph, self.condition(self.some, self.some(attempt), self.term))
        if holds:
            return [self.row(self.term, node)]
        return [self.row(make("\\+", self.term), self.graph.negate(node))]

    def finite(self, found: Found, what: str) -> Found:
        if found.gap is not self.graph.false:
            hint = "bound the recursion or the count that it depends on"
            raise UnsupportedError(f"{what} needs a finite grounding", self.statement.span(), hint)
        return found

    # Values

    def values(self, attempt: Attempt) -> Found:
        free = variables(self.term)
        rows, gap = self.solve(make("$value", self.term, RESULT), [*free, RESULT], attempt)
        nodes = {self.instance(free, args): packed(self.engine, args[-1].node) for args, _ in rows}
        return Found(nodes, gap, attempt)

    def value_rows(self, attempt: Attempt, find: Finder | None = None) -> list[Row]:
        find = find or self.values
        found = find(attempt)
        return [self.row(instance, self._value(find, found, instance)) for instance in found.nodes]

    def _value(self, find: Finder, found: Found, instance: Term) -> Node:
        return self.graph.pending(
            (find, instance, found.attempt),
            found.gap,
            found.nodes.get(instance, self.graph.null),
            lambda: self._value(find, self._deeper(find, found), instance),
        )
