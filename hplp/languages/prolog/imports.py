"""Makes the events of an included model goals, and its variables random variables.

The program's own clauses for an event add causes, which the gates above it see. Its declaration
of a parameter replaces the model's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hplp.languages.named import NamedModel, Nodes, Outside
from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.database import Clause, Database, Declaration, Predicate
from hplp.languages.prolog.loader import RESERVED
from hplp.languages.prolog.program import PrologProgram
from hplp.languages.prolog.random.assembly import assemble
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import Symbolic, Term, Variable, make
from hplp_solver.budget import Budget
from hplp_solver.errors import ModelError, UnsupportedError
from hplp_solver.ir.nodes import Const, Node

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions
    from hplp.languages.prolog.engine.tables import AnswerTable

VALUE = Variable("Value")


class Imports(Outside):
    def __init__(
        self, database: Database, extensions: Extensions | None, models: Sequence[NamedModel]
    ) -> None:
        self.models = models
        self.has_queries = ("query", 1) in database.relations
        self._events = {name: p for (name, arity), p in database.relations.items() if not arity}
        self._values = {name: p for (name, arity), p in database.variables.items() if not arity}
        self._names: list[tuple[int, str]] = []
        self._nodes: list[Nodes] = []
        for number, model in enumerate(models):
            for name, (is_event, _, states) in model.names.items():
                self._check(name, is_event, bool(states))
                if (name, 0) not in RESERVED:
                    _declare(database, name, is_event, len(self._names))
                    self._names.append((number, name))
        self.program = PrologProgram(database, extensions)
        self.engine = self.program.engine
        self.engine.memo[Imports] = self
        known = {name: n.states for model in models for name, n in model.names.items() if n.states}
        self.program.lint(self.engine.declared.knowing(known))

    def _check(self, name: str, is_event: bool, has_states: bool) -> None:
        clash = (self._values if is_event or has_states else {}).get(name)
        if clash := clash or (None if is_event else self._events.get(name)):
            problem = f"{name} is already {'an event' if is_event else 'a variable'} of the model"
            raise ModelError(problem, clash.clauses[0].statement.span(), "choose another name")

    def nodes(self, budget: Budget) -> list[Nodes]:
        self.engine.budget = budget
        self._nodes = self._nodes or [model.nodes(self.engine.graph, self) for model in self.models]
        return self._nodes

    def node(self, index: int) -> Node:
        (number, name), budget = self._names[index], self.engine.budget
        return self.nodes(budget)[number].node(name, budget, alone=False)

    def condition(self, name: str) -> Node | None:
        predicate = self._events.get(name)
        return self._solve(predicate).holds(self.engine.graph) if predicate else None

    def value(self, name: str) -> Node | None:
        if name not in self._values:
            return None
        table = self._solve(self._values[name])
        table.value = table.value or assemble(self.engine, table)
        if table.value.exists is not self.engine.graph.true:
            span = table.predicate.clauses[0].statement.span()
            problem = f"{name} is a parameter of the included model, so it needs a value everywhere"
            raise ModelError(problem, span, "end with a declaration that has no body")
        return table.value.node

    def _solve(self, predicate: Predicate) -> AnswerTable:
        try:
            table = self.engine.solve(predicate, (), self.engine.attempt)
        except UnsupportedError as error:
            if "its own answer" not in error.problem:
                raise
            problem = f"{predicate.name} depends on itself through the included model"
            hint = "its clauses cannot use a gate that is above it"
            raise ModelError(problem, predicate.clauses[0].statement.span(), hint) from None
        if table.gap is not None:
            problem = (
                f"{predicate.name} is used by the included model, but its recursion has no end"
            )
            raise UnsupportedError(problem, predicate.clauses[0].statement.span(), "bound it")
        return table


def _declare(database: Database, name: str, is_event: bool, index: int) -> None:
    if is_event:
        database.relations.pop((name, 0), None)
        database.relation(name, 0).add(Clause((), make("$imported", index), Statement(name)))
    elif (name, 0) not in database.variables:
        body, law = make("$imported", index, VALUE), Declaration((name,), make("val", VALUE))
        database.variable(name, 0).add(Clause((), body, Statement(name), law))


@builtin(1, "$imported")
def _event(context: Context, index: int) -> Solutions:
    return [(index, context.engine.memo[Imports].node(index))]


@builtin(2, "$imported")
def _variable(context: Context, index: int, _value: Term) -> Solutions:
    symbols, node = context.engine.symbols, context.engine.memo[Imports].node(index)

    def spelt(part: Node) -> Node | None:  # The atoms true and false are truth values here.
        return symbols.node(part.value) if type(part) is Const and type(part.value) is str else None

    node = symbols.map_results(node, spelt, {})
    return [(index, symbols.term(node) if type(node) is Const else Symbolic(node))]
