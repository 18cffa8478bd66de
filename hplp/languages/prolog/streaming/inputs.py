"""Reads the goals and facts of one step, in which a name with no slice means the newest."""

from __future__ import annotations

from typing import Any

from hplp.languages.data_evidence import DataEvidence
from hplp.languages.prolog import slices
from hplp.languages.prolog.data import is_blank, python_facts
from hplp.languages.prolog.database import Database, Signature, nearest
from hplp.languages.prolog.streaming.timing import Timing
from hplp.languages.prolog.syntax.parser import parse_goal
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    OPEN,
    SLICED,
    Term,
    compound,
    has_functor,
    in_slice,
    is_callable,
    is_sliced,
    parts,
    signature,
    subterms,
)
from hplp.languages.tokens import SourceText
from hplp_solver.errors import ModelError


def parsed(text: str, file: str, database: Database) -> Statement:
    """A goal; for evidence given as data, its name."""
    source = SourceText(text.name if isinstance(text, DataEvidence) else text, file)
    statement = parse_goal(source, database.sliced)
    if not database.sliced:
        return statement
    term = slices.unwrapped(statement.term, database.sliced)
    slices.check_slices(filter(is_sliced, subterms([term], bool)))
    return statement._replace(term=term)


def in_time(term: Term, time: int, database: Database, timing: Timing) -> Term:
    """Puts the names that have no slice, or the slice `t`, in this one."""
    known = database.relations.keys() | database.variables.keys() | timing.positions.keys()

    def replace(part: Term) -> Term | None:
        name, args = parts(part)
        if (name, len(args)) in known:
            return None
        if (name + SLICED, len(args) + 1) in timing.positions:
            return in_slice(part, time, getattr(part, "at", -1))
        if (place := timing.positions.get((name, len(args) + 1))) is None:
            return None
        return compound(name, (*args[:place], time, *args[place:]), getattr(part, "at", -1))

    term = slices.with_names(term, replace, known)
    return slices.at_times(term, lambda offset: time + offset) if database.sliced else term


def is_action(term: Term, database: Database) -> bool:
    """DC's driver passes actions beside the observations, so `given` may hold them too."""
    sliced = "action" + SLICED, 2
    if signature(term) not in (("action", 1), sliced) or sliced not in database.relations:
        return False
    return all(c.body == "true" and not c.origin for c in database.relations[sliced].clauses)


def read_facts(facts: Any, database: Database) -> list[Statement]:
    """From a table for each predicate, or from text."""
    if hasattr(facts, "items"):
        found = [_with_action(s, database) for s in python_facts(facts) if _is_row(s)]
    else:
        texts = [facts] if isinstance(facts, str) else list(facts or ())
        if not all(isinstance(text, str) for text in texts):
            raise TypeError('facts are rows, as in {"wind": [3.5]}, or text, as in ["wind(3.5)"]')
        found = [parsed(text, "<facts>", database) for text in texts]
    for statement in found:
        fact = statement.term
        if not is_callable(fact) or type(fact) in OPEN or any(map(is_blank, parts(fact)[1])):
            problem = f"a step's facts have no variables or blanks, unlike {brief(fact)}"
            raise ModelError(problem, statement.span())
    return found


def _is_row(statement: Statement) -> bool:
    return not has_functor(statement.term, ":-", 1)  # A table with no rows gives a directive.


def _with_action(row: Statement, database: Database) -> Statement:
    """A cell such as "move(1)" is a term, since actions seldom fit in columns."""
    if database.sliced and has_functor(row.term, "action", 1):
        [cell] = row.term.args
        if type(cell) is str and cell.endswith(")"):
            inner = parse_goal(SourceText(cell, "<facts>")).term
            return row._replace(term=compound("action", (inner,)))
    return row


def spellings(fact: Term) -> list[Signature]:
    """The predicates that a fact may belong to, with its time or without."""
    name, args = parts(fact)
    return [(name, len(args)), (name, len(args) + 1), (name + SLICED, len(args) + 1)]


def timeless(fact: Statement, timing: Timing) -> ModelError:
    name, args = parts(fact.term)
    hint = nearest(name, len(args), timing.positions)
    hint = (
        hint or "give it a time in the clauses that read it, or state it when the model is loaded"
    )
    problem = f"no clause reads the fact {brief(fact.term)} in a time slice"
    return ModelError(problem, fact.span(), hint)
