"""Runs `:- ...` directives while a program loads."""

from __future__ import annotations

import os

from hplp.languages.prolog import scope
from hplp.languages.prolog.data import EMPTY_TABLE, csv_facts
from hplp.languages.prolog.database import Database, nearest
from hplp.languages.prolog.syntax.operators import INFIX
from hplp.languages.prolog.syntax.parser import parse_program
from hplp.languages.prolog.syntax.source import Source, Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    Term,
    Text,
    Variable,
    compound,
    has_functor,
    is_callable,
    make,
    operands,
    parts,
    split_list,
)
from hplp.languages.source import read_text
from hplp_solver.errors import ModelError, UnsupportedError

# These set up another engine, or ask for what always holds here.
_IGNORED = frozenset({
    "true", "set_options", "set_inference", "set_query_propagation", "set_debug", "set_lifted",
    "set_current2nextcopy", "initialization", "discontiguous", "multifile", "table", "nocache",
    "style_check", "yap_flag", "set_prolog_flag", "trace", "notrace", "write",
    "writeln", "writenl", "nl", "debugprint",
})  # fmt: skip
_DC_FILES = frozenset({"distributionalclause", "dcpf"})
_KNOWN = [("consult", 1), ("use_module", 1), ("csv_load", 2), ("unknown", 1), ("dynamic", 1)]


class Directives:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.loaded: set[str] = set()
        self.modules: set[Source | None] = set()
        self.dc_sources: set[Source | None] = set()  # Those that set DC up.

    def run(self, goals: Term, statement: Statement) -> list[Statement]:
        """Returns the statements that the directive brings in."""
        return [new for goal in operands(goals, ",") for new in self._run(goal, statement)]

    def _run(self, goal: Term, statement: Statement) -> list[Statement]:
        if not is_callable(goal):
            raise ModelError(f"a directive must be a goal, not {brief(goal)}")
        name, args = parts(goal)
        if name == "set_options":
            self.dc_sources.add(statement.source)
        match name, args:
            case ("consult" | "ensure_loaded" | "include" | "use_module", [files]):
                found = (self._consult(f, statement, name == "use_module") for f in _listed(files))
                return [new for statements in found for new in statements]
            case "use_module", [file, imports]:
                aliases = [item for item in _listed(imports) if has_functor(item, "as", 2)]
                return self._consult(file, statement) + [_alias(a, statement) for a in aliases]
            case _, [_, _] if name == CONS:
                return self._run(make("consult", goal), statement)
            case "csv_load", [file, predicate]:
                return csv_facts(_existing(_path(_text(file), statement)), _text(predicate))
            case ("unknown", [mode]) | ("set_prolog_flag", ["unknown", mode]):
                if mode not in ("fail", "error"):
                    raise ModelError(f"unknown/1 takes fail or error, not {brief(mode)}")
                self.database.unknown_fails = mode == "fail"
            case _, [table] if name == EMPTY_TABLE:
                self.database.empty_tables.add(_text(table))
            case "dynamic", _:
                for item in (i for arg in args for a in operands(arg, ",") for i in _listed(a)):
                    self.database.relation(*_indicator(_unqualified(item)))
            case "module", [_, _]:
                self.modules.add(statement.source)
            case "op", [_, _, operators]:
                if not all(_unqualified(operator) in INFIX for operator in _listed(operators)):
                    raise scope.refuse(("operators of your own (op/3)", "write name(A, B)"))
            case _ if statement.source in self.dc_sources:
                pass  # It drives DC, as `:- init.` or `:- test(1000).` does.
            case _ if name in scope.GOALS and name not in dict(_KNOWN):
                raise scope.refuse(scope.GOALS[name])
            case _ if name not in _IGNORED:
                self.database.directives.append(statement._replace(term=goal))
        return []

    def _consult(self, file: Term, statement: Statement, is_module: bool = True) -> list[Statement]:
        if has_functor(file, "library", 1):
            name = _text(file.args[0])
            if name in scope.LIBRARIES:
                raise scope.refuse(scope.LIBRARIES[name])
            if name in _DC_FILES:
                self.dc_sources.add(statement.source)
            return []  # A predicate that is not built in is an error where it is called.
        path = _path(_text(file), statement)
        stem, suffix = os.path.splitext(os.path.basename(path))
        if stem in _DC_FILES or (stem == "sampling" and "random" in path):
            self.dc_sources.add(statement.source)
            return []
        if not os.path.isfile(path) and os.path.isfile(path + ".pl"):
            path += ".pl"
        elif suffix == ".py" or os.path.isfile(path + ".py"):
            raise scope.extern()
        if is_module and statement.source in self.dc_sources and not os.path.isfile(path):
            return []  # A part of DC's installation.
        if statement.source:
            self.loaded.add(os.path.realpath(statement.source.file))
        if (real := os.path.realpath(path)) in self.loaded:
            return []
        self.loaded.add(real)
        return parse_program(Source(read_text(_existing(path)), path))

    def check(self) -> None:
        """Once everything is loaded."""
        self._check_modules()
        for statement in self.database.directives:
            name, args = parts(statement.term)
            if (name, len(args)) not in self.database.relations:
                hint = nearest(name, len(args), _KNOWN) or "to ask a question, write query(Goal)."
                problem = f"{name}/{len(args)} is not a known directive"
                raise UnsupportedError(problem, statement.span(), hint)

    def _check_modules(self) -> None:
        """There is one name space, which is the same thing as long as no names clash."""
        for predicate in self.database.relations.values() if self.modules else ():
            places = {clause.statement.source: clause.statement for clause in predicate.clauses}
            asks = predicate.name in ("query", "evidence")
            if len(places) > 1 and not self.modules.isdisjoint(places) and not asks:
                problem = f"{predicate} is defined both in a module and outside it"
                hint = "modules share one name space here, so rename one of them"
                raise UnsupportedError(problem, list(places.values())[-1].span(), hint)


def _listed(term: Term) -> list[Term]:
    return split_list(term)[0] if has_functor(term, CONS, 2) or term == "[]" else [term]


def _text(term: Term) -> str:
    if type(term) not in (str, Text) or "\0" in str(term):
        raise ModelError(f"expected a name, but got {brief(term)}", hint="put it in single quotes")
    return term if type(term) is str else term.value


def _path(name: str, statement: Statement) -> str:
    return os.path.join(os.path.dirname(statement.source.file) if statement.source else "", name)


def _existing(path: str) -> str:
    if not os.path.isfile(path):
        raise ModelError(f"there is no file {path}", hint="paths are relative to the program")
    return path


def _unqualified(term: Term) -> Term:
    return term.args[1] if has_functor(term, ":", 2) and term.args[0] == "user" else term


def _indicator(term: Term) -> tuple[str, int]:
    if has_functor(term, "/", 2):
        name, arity = term.args
        if type(name) is str and type(arity) is int and 0 <= arity < 1000:
            return name, arity
    raise ModelError(f"expected name/arity, but got {brief(term)}")


def _alias(item: Term, statement: Statement) -> Statement:
    name, arity = _indicator(item.args[0])
    args = tuple(Variable(f"A{i}") for i in range(arity))
    rule = make(":-", compound(_text(item.args[1]), args), compound(name, args))
    return statement._replace(term=rule)
