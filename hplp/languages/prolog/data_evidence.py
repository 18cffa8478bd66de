"""Evidence that is given as data, as a goal."""

from __future__ import annotations

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.prolog.data import like, to_term
from hplp.languages.prolog.database import Database, nearest
from hplp.languages.prolog.syntax.parser import parse_goal
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import OPEN, Term, make, signature
from hplp.languages.tokens import SourceText
from hplp_solver.errors import ModelError


def observed_goal(evidence: DataEvidence, database: Database) -> Statement:
    known = database.variables.keys() | database.relations.keys()
    name: Term = evidence.name
    if (name, 0) not in known:
        name = parse_goal(SourceText(evidence.name, "<given>"), database.sliced).term
    found = signature(name)
    if found is None or found not in known or type(name) in OPEN:
        hint = nearest(*(found or (evidence.name.lower(), 0)), known)
        problem = f"the evidence names {evidence.name}, which is no one variable or atom here"
        raise ModelError(problem, hint=hint)
    if found in database.variables:
        return Statement(make("~=", name, to_term(like(evidence.value, {str}))))
    if (truth := evidence.truth()) is None:
        raise ModelError(f"{evidence.name} is true or false, not {evidence.value!r}")
    return Statement(name if truth else make("\\+", name))
