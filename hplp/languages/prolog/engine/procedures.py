"""Finds what each goal refers to, and so gives the machine its language."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hplp.languages.prolog import scope
from hplp.languages.prolog.builtins import BUILTINS, library
from hplp.languages.prolog.builtins.registry import BuiltinPredicate, Invoke
from hplp.languages.prolog.database import (
    Clause,
    Database,
    Predicate,
    Signature,
    nearest,
)
from hplp.languages.prolog.engine.calls import MetaCall, PredicateCall
from hplp.languages.prolog.engine.equalities import fetch_ordered
from hplp.languages.prolog.engine.goals import GOALS
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Fault, Step
from hplp.languages.prolog.loader import RESERVED
from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    Term,
    Variable,
    compound,
    indicator,
    is_callable,
    is_sliced,
    parts,
    rename,
    signature,
    variables,
)
from hplp_solver.errors import HplpError, ModelError

if TYPE_CHECKING:
    from hplp.languages.extensions import Extensions
from hplp.languages.prolog.engine.compiler import Code, Compiler, enclose


def new_engine(
    database: Database,
    extensions: Extensions | None = None,
    builtins: Mapping[Signature, BuiltinPredicate] | None = None,
) -> Engine:
    return Engine(database, extensions, lambda engine: Procedures(engine, builtins or {}))


class Procedures:
    """Finds what a goal refers to: the program's predicate, else a built-in or the library's."""

    def __init__(self, engine: Engine, builtins: Mapping[Signature, BuiltinPredicate]) -> None:
        self.engine, self.database = engine, engine.database
        self.builtins = {**BUILTINS, **builtins}
        self._library: dict[Signature, Predicate] | None = None
        self._auxiliaries: dict[Term, Predicate] = {}

    def compile(self, clause: Clause) -> Code:
        return Compiler(self.engine, clause, self.steps).code()

    def steps(self, compiler: Compiler, goal: Term) -> list[Step]:
        if not is_callable(goal):
            return [MetaCall(goal)]
        name, args = parts(goal)
        found = name, len(args)
        if predicate := compiler.called(goal):
            return [PredicateCall(predicate, compiler.arguments(args))]
        if found in self.builtins:
            fetches, args = fetch_ordered(compiler, name, args)
            return [*fetches, Invoke(self.builtins[found], args)]
        if found in GOALS:
            return GOALS[found](compiler, *args)
        fails = self.database.unknown_fails or name in self.database.empty_tables
        if fails and name not in scope.GOALS and name != ":":
            return compiler.steps("fail")
        return [Fault(lambda: self.unknown(goal))]

    def predicate(self, found: Signature, from_library: bool = False) -> Predicate | None:
        if not from_library and found in self.database.relations:
            return self.database.relations[found]
        if found in GOALS or found in self.builtins:
            return None
        if self._library is None:
            self._library = library.load()
        return self._library.get(found)

    def is_goal(self, term: Term) -> bool:
        found = signature(term)
        known = found in GOALS or found in self.builtins or found in RESERVED
        return found is not None and (known or self.predicate(found) is not None)

    def dynamic(self, goal: Term, caller: Clause) -> tuple[Predicate, Sequence[Term]]:
        """The predicate and arguments for a goal that was built at run time."""
        name, args = parts(goal)
        if predicate := self.predicate((name, len(args))):
            return predicate, args
        if (name, len(args)) in self.builtins or name in COMPARISONS or name == "is":
            key = name, len(args), caller
            if key not in self._auxiliaries:  # One clause serves every such call.
                slots = tuple(Variable(f"_#{i}") for i in range(len(args)))
                general = compound(name, slots)
                self._auxiliaries[key] = enclose(general, slots, caller.statement, caller.library)
            return self._auxiliaries[key], args
        free = variables(goal)
        return self.auxiliary(goal, free, caller.statement), free

    def auxiliary(self, goal: Term, head: Sequence[Variable], statement: Statement) -> Predicate:
        """A predicate with `goal` as its body, the same one for goals that differ only in names."""
        order = {v: Variable("", i) for i, v in enumerate(variables(*head, goal))}
        key = rename(goal, order.__getitem__), len(head)
        if key not in self._auxiliaries:
            self._auxiliaries[key] = enclose(goal, head, statement)
        return self._auxiliaries[key]

    def unknown(self, goal: Term) -> HplpError:
        name, args = parts(goal)
        if name == ":" and len(args) == 2:
            return scope.qualified(goal)
        if name in scope.GOALS:
            return scope.refuse(scope.GOALS[name])
        if (name, len(args)) in self.database.variables:
            problem = f"{brief(goal)} is a random variable, not a goal"
            return ModelError(problem, hint=f"test its value, as in {brief(goal)} ~= true")
        if name == "=>":
            return ModelError("there is no comparison `=>`", hint="write >= or =<")
        if name in ("~", "::", "<-", ":-", ":="):
            hints = {"~": "test a value with ~=", "<-": "put a space between < and a minus sign"}
            hint = hints.get(name, "end the clause before it with a full stop")
            return ModelError(f"`{name}` belongs in a clause's head, not in a goal", hint=hint)
        known = [*self.builtins, *GOALS, *(self._library or ())]
        own = [*self.database.relations, *self.database.variables]
        hint = nearest(name, len(args), own) or nearest(name, len(args), known)
        hint = hint or ("give it a clause" if is_sliced(goal) else "")
        hint = hint or f"define it, or write `:- dynamic {name}/{len(args)}.` to let it fail"
        return ModelError(f"no clause defines {indicator(name, len(args))}", hint=hint)
