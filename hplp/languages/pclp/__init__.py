"""The `.pclp` language of the original IHPMC."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hplp.languages.pclp.encoding import term_constant
from hplp.languages.pclp.functions import nearest
from hplp.languages.pclp.ordering import signature
from hplp.languages.pclp.parser import Parser
from hplp.languages.pclp.program import Program
from hplp.languages.pclp.syntax import Call, Constant, Rule, Statement
from hplp.languages.prolog.data import to_term
from hplp_solver.errors import ModelError, Span, UnsupportedError

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

__all__ = ["Program", "read"]


def read(
    text: str,
    file: str,
    *,
    included: Iterable[tuple[str, str]] | None = (),
    facts: Mapping[str, Iterable[Iterable[Any]]] | None = None,
    settings: Mapping[str, Any] | None = None,
    extensions: Extensions | None = None,
) -> Program:
    """`facts` gives rows of values by predicate; a setting replaces the facts `name(Value)`."""
    if extensions:
        problem = "a .pclp program cannot call Python distributions or functions"
        raise UnsupportedError(problem, hint="write the model as a .pl file")
    parser = Parser()
    statements: list[Statement] = []
    for code, name in [(text, file), *(included or ())]:
        statements += parser.parse(code.removeprefix("\ufeff"), name, "program")
    statements += [_fact(name, row) for name, rows in (facts or {}).items() for row in rows]
    for name, value in (settings or {}).items():
        rules = [s for s in statements if type(s) is Rule]
        settable = {signature(rule.head) for rule in rules if len(rule.head.args) == 1}
        settable -= {signature(rule.head) for rule in rules if rule.body}
        if (name, 1) not in settable:
            problem = f"cannot set {name}: there is no fact {name}(Value)"
            raise ModelError(problem, hint=nearest(name, 1, settable))
        statements = [
            s for s in statements if type(s) is not Rule or signature(s.head) != (name, 1)
        ]
        statements.append(_fact(name, [value]))
    return Program(statements, parser)


def _fact(name: str, row: Iterable[Any]) -> Rule:
    args = []
    for value in row:
        flag = isinstance(value, bool)
        constant = Constant("Bool", value) if flag else term_constant(to_term(value))
        if constant is None:
            raise ModelError(f"a .pclp fact cannot hold the list {value!r}")
        args.append(constant)
    return Rule(Call(name, tuple(args), Span("<facts>", 1, 1)), ())
