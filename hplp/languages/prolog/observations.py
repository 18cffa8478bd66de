"""Reads DC-ProbLog's `observation(Name, Value)` as evidence."""

from __future__ import annotations

from hplp.languages.prolog.database import Clause, Database
from hplp.languages.prolog.terms import Variable, make, signature


def convert(database: Database) -> None:
    """A program that calls observation/2 itself, or that names no variable in it, keeps it."""
    predicate = database.relations.get(("observation", 2))
    if predicate is None or database.mentions(("observation", 2)):
        return
    if not any(_observes(database, clause) for clause in predicate.clauses):
        return
    if any(clause.origin for clause in predicate.clauses):
        return
    del database.relations["observation", 2]
    for clause in predicate.clauses:
        head = clause.head if _is_atom(database, clause) else (make("~=", *clause.head),)
        database.relation("evidence", len(head)).add(Clause(head, clause.body, clause.statement))


def _is_atom(database: Database, clause: Clause) -> bool:
    found = signature(clause.head[0])
    is_goal = found in database.relations and found not in database.variables
    return is_goal and clause.head[1] in ("true", "false")


def _observes(database: Database, clause: Clause) -> bool:
    subject = clause.head[0]
    if signature(subject) in database.variables or _is_atom(database, clause):
        return True
    # A computed name, or a fact with a mistyped one, which then gets its error.
    is_fact = clause.body == "true" and signature(subject) is not None
    return bool(database.variables) and (is_fact or type(subject) is Variable)
