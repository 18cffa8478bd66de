"""Loads the predicates that are written in Prolog, when a program first needs one."""

from functools import cache
from pathlib import Path

from hplp.languages.prolog import loader
from hplp.languages.prolog.database import Predicate, Signature
from hplp.languages.prolog.syntax.parser import parse_program
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.tokens import SourceText


@cache
def _statements() -> tuple[Statement, ...]:
    path = Path(__file__).with_name("library.pl")
    return tuple(parse_program(SourceText(path.read_text("utf-8"), path.name)))


def load() -> dict[Signature, Predicate]:
    """Predicates hold tables, so each program gets its own."""
    relations = loader.load(_statements()).relations
    for predicate in relations.values():
        for clause in predicate.clauses:
            clause.library = True
    return relations
