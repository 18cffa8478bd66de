"""Turns the settings whose values cannot steer the grounding into `Param` nodes.

A setting qualifies if each clause that fetches it keeps the value to itself, and uses it only in
arithmetic that ends in a probability, a parameter of a law, or a comparison with a random variable.
"""

from __future__ import annotations

from collections.abc import Set

from hplp.languages.program import ReadsTables
from hplp.languages.prolog.database import (
    Choice,
    Clause,
    Database,
    Declaration,
    Predicate,
    listed_pairs,
)
from hplp.languages.prolog.program import PrologProgram
from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import (
    Pattern,
    Structure,
    Symbolic,
    Term,
    Variable,
    goals_in,
    has_functor,
    parts,
    signature,
    subterms,
    variables,
)
from hplp_solver.distributions import FAMILIES
from hplp_solver.ir.operators import SPELLINGS

CONTROL = {(name, 2): (0, 1) for name in (",", ";", "->")} | {("\\+", 1): (0,), ("not", 1): (0,)}
# These mean the same on nodes as on numbers, whether those are integers or floats.
ARITHMETIC = {"+", "-", "*", "/", "**", "^", "min", "max", "abs", *SPELLINGS}


def open_settings(program: PrologProgram | ReadsTables, names: Set[str]) -> frozenset[str]:
    """Does so for those of `names` that qualify, before anything is ground, and returns them."""
    if not isinstance(program, PrologProgram):
        return frozenset()
    database, graph = program.engine.database, program.engine.graph
    opened = frozenset(name for name in names if _qualifies(database, name))
    for name in opened:
        database.relations[name, 1] = predicate = Predicate(name, 1)
        predicate.add(Clause((Symbolic(graph.param(name)),), "true", Statement(name)))
    return opened


def _mentions(name: str, *terms: Term) -> bool:
    """As a goal, or as an atom from which `call` could make one."""
    return any(term == name or signature(term) == (name, 1) for term in subterms(terms, bool))


def _qualifies(database: Database, name: str) -> bool:
    if _mentions(name, *(directive.term for directive in database.directives)):
        return False
    for predicate in (*database.relations.values(), *database.variables.values()):
        for clause in predicate.clauses:
            if _mentions(name, *clause.head):
                return False
            if _mentions(name, clause.body) and not _Flow(database, name).stays_in(
                predicate, clause
            ):
                return False
    return True


class _Flow:
    """Follows the value of one setting through one clause."""

    def __init__(self, database: Database, name: str) -> None:
        self.database, self.name = database, name
        self.carriers: set[Variable] = set()  # They hold the value, or a function of it.
        self.random: set[Variable] = set()
        self.seen: set[Variable] = set()

    def stays_in(self, predicate: Predicate, clause: Clause) -> bool:
        for goal in goals_in([clause.body], CONTROL):
            if not self._allows(goal):
                return False
            self.seen.update(variables(goal))
        match clause.origin:
            case Choice(heads, probabilities):
                return self._is_free(*heads) and all(map(self._is_arithmetic, probabilities))
            case Declaration(names, law):
                return self._is_free(*names) and self._is_law(law)
        if str(predicate) == "evidence/1" and has_functor(clause.head[0], "~=", 2):
            return self._allows(clause.head[0])
        return self._is_free(*clause.head)

    def _allows(self, goal: Term) -> bool:
        if signature(goal) == (self.name, 1):
            return self._binds(goal.args[0])
        if _mentions(self.name, goal):
            return False
        functor, args = parts(goal) if isinstance(goal, Structure) else ("", ())
        if functor in ("is", "~=") and self._is_random(args[functor == "is"]):
            self.random.update(variables(args[functor != "is"]))
        if self._is_free(goal):
            return True
        if functor == "is":
            return self._is_arithmetic(args[1]) and self._binds(args[0])
        if functor == "~=":
            return self._is_free(args[0]) and type(args[1]) is Variable
        return (
            functor in COMPARISONS and all(map(self._is_arithmetic, args)) and self._is_random(goal)
        )

    def _binds(self, term: Term) -> bool:
        self.carriers.add(term)
        return type(term) is Variable and term not in self.seen

    def _is_free(self, *terms: Term) -> bool:
        return self.carriers.isdisjoint(variables(*terms))

    def _is_random(self, term: Term) -> bool:
        declared = self.database.variables
        return any(t in self.random or signature(t) in declared for t in subterms([term], bool))

    def _is_arithmetic(self, term: Term) -> bool:
        return all(
            part.name in ARITHMETIC and signature(part) not in self.database.variables
            for part in subterms([term], bool)
            if type(part) is Pattern and not self._is_free(part)
        )

    def _is_law(self, law: Term) -> bool:
        if self._is_free(law) or type(law) is Variable:
            return self._is_free(law)
        name, args = parts(law)
        if pairs := listed_pairs(law):
            return all(self._is_arithmetic(p) and self._is_free(value) for p, value in pairs)
        if name == "truncated":
            return self._is_law(args[0]) and all(map(self._is_arithmetic, args[1:]))
        family = FAMILIES.get(name)
        if family is None or len(args) != len(family.parameters):
            return False
        values = [arg.args[1] if has_functor(arg, "=", 2) else arg for arg in args]
        counts = (values[position] for position in family.whole)
        return self._is_free(*counts) and all(map(self._is_arithmetic, values))
