"""The `.pclp` language of the original IHPMC."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hplp.languages.pclp.encoding import constant_term, data_constant
from hplp.languages.pclp.functions import nearest
from hplp.languages.pclp.ordering import signature
from hplp.languages.pclp.parser import parse
from hplp.languages.pclp.program import PclpProgram
from hplp.languages.pclp.syntax import Atom, Datum, Directive, LogicVar, Rule, Statement
from hplp.languages.program import ReadsTables
from hplp.languages.prolog.data import like
from hplp.languages.tables import Blank, Table
from hplp.languages.tables.frames import as_table
from hplp_solver.errors import ModelError, Span, UnsupportedError

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

__all__ = ["PclpProgram", "read"]


def read(
    text: str,
    file: str,
    *,
    included: Iterable[tuple[str, str]] | None = (),
    facts: Mapping[str, Iterable[Iterable[Any]]] | None = None,
    settings: Mapping[str, Any] | None = None,
    extensions: Extensions | None = None,
) -> PclpProgram | ReadsTables:
    """`facts` gives rows of values by predicate; a setting replaces the facts `name(Value)`."""
    if extensions:
        problem = "a .pclp program cannot call Python distributions or functions"
        raise UnsupportedError(problem, hint="write the model as a .pl file")
    statements: list[Statement] = []
    for code, name in [(text, file), *(included or ())]:
        statements += parse(code, name, "program")
    calls = _calls(statements)
    unread = {}
    for name, rows in (facts or {}).items():
        table = as_table(rows)
        statements += _facts(name, table, [call for call in calls if call.name == name])
        for arity in {len(row) for row in table}:
            if (name, arity) not in map(signature, calls):
                hint = nearest(name, arity, map(signature, calls))
                unread[name] = ModelError(f"nothing reads the table {name}/{arity}", hint=hint)
    for name, value in (settings or {}).items():
        rules = [s for s in statements if type(s) is Rule]
        settable = {signature(rule.head) for rule in rules if len(rule.head.args) == 1}
        settable -= {signature(rule.head) for rule in rules if rule.body}
        if (name, 1) not in settable:
            problem = f"cannot set {name}: there is no fact {name}(Value)"
            raise ModelError(problem, hint=nearest(name, 1, settable))
        defaults = [rule.head.args[0] for rule in rules if signature(rule.head) == (name, 1)]
        value = like(value, {type(constant_term(c)) for c in defaults if type(c) is Datum})
        statements = [
            s for s in statements if type(s) is not Rule or signature(s.head) != (name, 1)
        ]
        statements.append(_fact(name, [value]))
    program = PclpProgram(statements)
    return ReadsTables(program, unread) if unread else program


def _calls(statements: Iterable[Statement]) -> list[Atom]:
    goals = (
        goal
        for s in statements
        for goal in (s.body if type(s) is Rule else [s.goal] if type(s) is Directive else ())
    )
    return [goal for goal in goals if type(goal) is Atom]


def _facts(name: str, table: Table, calls: list[Atom]) -> list[Rule]:
    """A blank cell is allowed in a column that every call passes over with `_`."""

    def cell(value: Any, place: int) -> Any:
        if not isinstance(value, Blank):
            return value
        if not calls or any(call.args[place : place + 1] != (LogicVar("_"),) for call in calls):
            raise value.error(name)
        return ""

    return [_fact(name, [cell(value, i) for i, value in enumerate(row)]) for row in table]


def _fact(name: str, row: Iterable[Any]) -> Rule:
    return Rule(Atom(name, tuple(map(data_constant, row)), Span("<facts>", 1, 1)), ())
