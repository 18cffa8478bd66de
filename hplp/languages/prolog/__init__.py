"""The `.pl` language: ProbLog with distributional clauses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hplp.languages.program import ReadsTables
from hplp.languages.prolog.data import apply_settings, python_facts
from hplp.languages.prolog.database import Database
from hplp.languages.prolog.loader import load
from hplp.languages.prolog.program import PrologProgram
from hplp.languages.prolog.syntax.parser import parse_program
from hplp.languages.prolog.tabular import fit_tables
from hplp.languages.tokens import SourceText

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions

__all__ = ["PrologProgram", "load", "read", "read_database"]


def read(
    text: str,
    file: str,
    *,
    included: Iterable[tuple[str, str]] | None = (),
    facts: Mapping[str, Iterable[Any]] | None = None,
    settings: Mapping[str, Any] | None = None,
    extensions: Extensions | None = None,
) -> PrologProgram | ReadsTables:
    """`file` names the text in messages, and anchors the paths that it loads."""
    database = read_database([(text, file), *(included or ())], facts or {})
    apply_settings(database, settings or {})
    unread = fit_tables(database)
    program = PrologProgram(database, extensions)
    program.lint(program.engine.declared)
    return ReadsTables(program, unread) if unread else program


def read_database(files: Iterable[tuple[str, str]], facts: Mapping[str, Iterable[Any]]) -> Database:
    statements = [statement for pair in files for statement in parse_program(SourceText(*pair))]
    return load(statements + python_facts(facts))
