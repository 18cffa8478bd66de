"""Runs `:- ...` directives while a program loads."""

from __future__ import annotations

import os

from hplp.languages.input_files import read_text
from hplp.languages.prolog import scope
from hplp.languages.prolog.data import EMPTY_TABLE, csv_facts
from hplp.languages.prolog.database import ASKING, Database, nearest
from hplp.languages.prolog.syntax.operators import is_declared
from hplp.languages.prolog.syntax.parser import parse_program
from hplp.languages.prolog.syntax.source import Statement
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
    signature,
    split_list,
    subterms,
)
from hplp.languages.tokens import SourceText
from hplp_solver.errors import ModelError, UnsupportedError

# These set up another engine, or ask for what always holds here.
_IGNORED = frozenset({
    "true", "set_options", "set_inference", "set_query_propagation", "set_debug", "set_lifted",
    "set_current2nextcopy", "discontiguous", "multifile", "nocache", "style_check", "trace",
    "notrace", "write", "writeln", "writenl", "nl", "debugprint", "format", "halt",
    "pita", "mc", "begin_lpad", "end_lpad", "begin_plp", "end_plp", "use_rendering", "source",
})  # fmt: skip
_SETTERS = frozenset({"set_prolog_flag", "yap_flag", "set_pita", "set_mc"})
# The flags that change no answer: at any value, or at the one that holds here.
_HARMLESS = frozenset({
    "verbose", "verbose_load", "debug", "debug_on_error", "generate_debug_info", "optimise", "gc",
    "gc_margin", "stack_limit", "table_space", "last_call_optimisation", "profiling",
    "answer_write_options", "toplevel_print_anon", "float_format", "single_var_warnings",
    "discontiguous_warnings", "redefine_warnings", "k", "min_error", "max_samples",
})  # fmt: skip
_IN_FORCE = {
    "double_quotes": "string", "encoding": "utf8", "occurs_check": "error", "iso": "false",
    "prefer_rationals": "false", "character_escapes": "true", "depth_bound": "false",
    "single_var": "false",
}  # fmt: skip
# Files declare these at the priorities of their own engines, which read the same clauses alike.
_MODEL_OPERATORS = frozenset({"~", "~=", ":=", "::", "<-", "pr"})
_DC_DRIVERS = frozenset({"init", "query", "init_query", "init_query_list", "srandom", "setseed"})
_CHANGES = frozenset(
    {
        "assert",
        "asserta",
        "assertz",
        "retract",
        "retractall",
        "consult",
        "ensure_loaded",
        "csv_load",
    }
)
_DC_FILES = frozenset({"distributionalclause", "dcpf"})
_KNOWN = [("consult", 1), ("use_module", 1), ("csv_load", 2), ("unknown", 1), ("dynamic", 1)]


class Directives:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.loaded: set[str] = set()
        self.modules: set[SourceText | None] = set()
        self.dc_sources: set[SourceText | None] = set()  # Those that set DC up.
        self.copies: bool | None = None  # Whether DC is told to copy values to the next slice.
        self.drivers: list[Statement] = []  # Goals that would run another engine's experiment.

    def run(self, goals: Term, statement: Statement) -> list[Statement]:
        """Returns the statements that the directive brings in."""
        return [new for goal in operands(goals, ",") for new in self._run(goal, statement)]

    def _run(self, goal: Term, statement: Statement) -> list[Statement]:
        if not is_callable(goal):
            raise ModelError(f"a directive must be a goal, not {brief(goal)}")
        name, args = parts(goal)
        if name == "set_options":
            self.dc_sources.add(statement.source)
        if name in ("set_options", "set_current2nextcopy"):
            self.copies = args != ("false",)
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
            case ("unknown", [mode]) | ("set_prolog_flag" | "yap_flag", ["unknown", mode]):
                if mode not in ("fail", "error"):
                    raise ModelError(f"unknown/1 takes fail or error, not {brief(mode)}")
                self.database.unknown_fails = mode == "fail"
            case _, [table] if name == EMPTY_TABLE:
                self.database.empty_tables.add(_text(table))
            case "set_sw", [switch, law]:
                return [statement._replace(term=make("$set_sw", switch, law))]
            case "dynamic", _:
                for item in (i for arg in args for a in operands(arg, ",") for i in _listed(a)):
                    self.database.relation(*_indicator(_unqualified(item)))
            case "module", [_, _]:
                self.modules.add(statement.source)
            case "op", [priority, kind, operators]:
                for operator in map(_unqualified, _listed(operators)):
                    if operator not in _MODEL_OPERATORS and not is_declared(
                        operator, priority, kind
                    ):
                        raise scope.refuse(("operators of your own (op/3)", "write name(A, B)"))
            case "table", _:
                _check_table(goal)
            case _, [flag, value] if name in _SETTERS:
                if flag not in _HARMLESS and _IN_FORCE.get(flag) != value:
                    feature = f"the flag {brief(flag)} = {brief(value)}"
                    raise scope.refuse(
                        (feature, "remove the directive if the program can do without")
                    )
            case "if", [test] if has_functor(test, "current_predicate", 1):
                if test.args[0] != make(
                    "/", "use_rendering", 1
                ):  # cplint's header for its web page.
                    raise scope.refuse(("conditional compilation", "keep the branch that applies"))
            case "endif", []:
                pass
            case "initialization", [driver, *_]:
                self.drivers.append(statement._replace(term=driver))
            case _ if (name, len(args)) in ASKING:
                problem = f"as a directive, {name}/{len(args)} would have no effect"
                raise ModelError(problem, hint=f"state it as a fact: {brief(goal)}.")
            case _ if name in _IGNORED:
                pass
            case _ if statement.source in self.dc_sources:
                self.drivers.append(statement._replace(term=goal))  # As in `:- test(1000).`
            case _ if name in scope.GOALS and name not in dict(_KNOWN):
                raise scope.refuse(scope.GOALS[name])
            case _:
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
        return parse_program(SourceText(read_text(_existing(path)), path))

    def check(self) -> None:
        """Once everything is loaded."""
        self._check_modules()
        for driver in self.drivers:
            self._check_driver(driver)
        for statement in self.database.directives:
            name, args = parts(statement.term)
            if (name, len(args)) not in self.database.relations:
                hint = nearest(name, len(args), _KNOWN) or "to ask a question, write query(Goal)."
                problem = f"{name}/{len(args)} is not a known directive"
                raise UnsupportedError(problem, statement.span(), hint)

    def _check_driver(self, driver: Statement) -> None:
        """It is not run, so it must be one that leaves the program as it is."""
        relations = self.database.relations
        name = parts(driver.term)[0] if is_callable(driver.term) else ""
        known = name in _DC_DRIVERS | _IGNORED or name in scope.GOALS or name.startswith("set_")
        calls_program = any(signature(part) in relations for part in subterms([driver.term], bool))
        if not (known or calls_program or name == "main"):
            problem = f"{brief(driver.term)} is not a known directive"
            raise UnsupportedError(problem, driver.span(), "remove it, or define it")
        seen, bodies = set(), [driver.term]
        while bodies:
            for goal in subterms([bodies.pop()], bool):
                if (found := signature(goal)) in relations and found not in seen:
                    seen.add(found)
                    bodies += (clause.body for clause in relations[found].clauses)
                elif found and found[1] and found[0] in _CHANGES and self._matters(goal):
                    problem = (
                        f"this directive is not run, but its {brief(goal)} would change the program"
                    )
                    hint = "state the clauses in the file, or load them in a directive of their own"
                    raise UnsupportedError(problem, driver.span(), hint)

    def _matters(self, change: Term) -> bool:
        """A driver may keep notes in a predicate that the program neither defines nor declares."""
        clause = change.args[0]
        head = clause.args[0] if signature(clause) in ((":-", 2), (":=", 2)) else clause
        found = signature(head.args[-1] if has_functor(head, "::", 2) else head)
        is_note = change.name.startswith(("assert", "retract")) and found is not None
        asks = found in ASKING or found == ("~", 2)
        return (
            not is_note or asks or found in self.database.relations or self.database.unknown_fails
        )

    def _check_modules(self) -> None:
        """There is one name space, which is the same thing as long as no names clash."""
        for predicate in self.database.relations.values() if self.modules else ():
            places = {clause.statement.source: clause.statement for clause in predicate.clauses}
            asks = predicate.name in ("query", "evidence")
            if len(places) > 1 and not self.modules.isdisjoint(places) and not asks:
                problem = f"{predicate} is defined both in a module and outside it"
                hint = "modules share one name space here, so rename one of them"
                raise UnsupportedError(problem, list(places.values())[-1].span(), hint)


def _check_table(goal: Term) -> None:
    """Every predicate is tabled, but none drops answers as a mode such as `min` would."""
    for item in (i for arg in goal.args for a in operands(arg, ",") for i in _listed(a)):
        plain = item.args[0] if has_functor(item, "as", 2) else item
        for spec in operands(_unqualified(plain), ","):
            if not is_callable(spec) or parts(spec)[0] in ("/", "//"):
                continue
            if any(
                type(mode) is not Variable and mode not in ("index", "+") for mode in parts(spec)[1]
            ):
                hint = (
                    "say which answer you mean, as in best(X, C) :- p(X, C), \\+ (p(X, D), D < C)"
                )
                raise scope.refuse((f"table modes, such as {brief(spec)}", hint))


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
