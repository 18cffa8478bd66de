"""The constants that each argument of a predicate can match, as far as the text shows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from hplp.languages.prolog.data import TableRows
from hplp.languages.prolog.database import ASKING, Clause, Declaration, Signature
from hplp.languages.prolog.random.declared import Declared
from hplp.languages.prolog.terms import Structure, Term, Variable, operands, signature, subterms

Place = tuple[Signature, int]  # An argument of a predicate.
Domain = dict[Term, Clause]  # Each constant, with a clause whose head has it.

SHORTEST_WORD = 3  # In shorter names the case often counts, as in the genotypes Aa and AA.
# These keep the search a small part of loading. Past them, a place may match anything.
MOST_SOURCES, MOST_READS, MOST_SPELLINGS = 20, 1_000_000, 20_000
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[ _-]+(?=\w)|(?<=\w)[ _-]+(?=[^\W\d_])")


def folded(name: str) -> str:
    """The same for pump_a, pumpA and 'Pump A', but not for n1_23 and n12_3."""
    return _SEPARATOR.sub("", name).casefold() if len(name) >= SHORTEST_WORD else name


def table_of(clause: Clause) -> TableRows | None:
    source = clause.statement.source
    return source if isinstance(source, TableRows) else None


class Domains:
    def __init__(self, declared: Declared) -> None:
        self.declared, self.database = declared, declared.database
        self._domains: dict[Place, Domain | None] = {}
        self._spellings: dict[Place, dict[str, list[str]]] = {}
        self._reads_left = MOST_READS

    def places(self, goal: Term) -> Iterator[tuple[Place, Term]]:
        """The arguments of a call to one of the program's predicates."""
        if isinstance(goal, Structure):
            found = goal.name, len(goal.args)
            if found in self.database.relations and found not in self.database.variables:
                yield from (((found, i), arg) for i, arg in enumerate(goal.args))

    def at(self, place: Place) -> Domain | None:
        """None if it may match anything."""
        if place not in self._domains:
            self._domains[place] = self._collect(place)
        return self._domains[place]

    def _collect(self, start: Place) -> Domain | None:
        domain: Domain = {}
        reached = [start]
        for found, i in reached:
            clauses = self.database.relations[found].clauses
            if len(clauses) > self._reads_left:
                return None
            self._reads_left -= len(clauses)
            for clause in clauses:
                if type(arg := clause.head[i]) is not Variable:
                    domain.setdefault(arg, clause)
                    continue
                goals = operands(clause.body, ",")
                sources = (place for g in goals for place, a in self.places(g) if a == arg)
                if (source := next(sources, None)) is None or len(reached) > MOST_SOURCES:
                    return None
                if source not in reached:
                    reached.append(source)
        # A random variable's name matches each of its values.
        return None if self.database.variables and any(map(self._is_name, domain)) else domain

    def _is_name(self, term: Term) -> bool:
        return signature(term) in self.database.variables

    def spellings(self, place: Place, name: str) -> list[str]:
        """The atoms at a place that differ from `name` in case or separators alone."""
        if place not in self._spellings:
            groups = self._spellings[place] = {}
            for term in islice(self.at(place) or (), MOST_SPELLINGS):
                if type(term) is str:
                    groups.setdefault(folded(term), []).append(term)
        return [other for other in self._spellings[place].get(folded(name), ()) if other != name]

    @cached_property
    def stated(self) -> set[Term]:
        """The atoms that some head or distribution has, and not just a body or a question."""
        asking = [self.database.relations.get(found) for found in ASKING]
        terms: list[Term] = []
        for predicate in (*self.database.relations.values(), *self.database.variables.values()):
            for clause in () if predicate in asking else predicate.clauses:
                terms += clause.head
                if isinstance(clause.origin, Declaration):
                    terms.append(clause.origin.distribution)
        return {term for term in subterms(terms, bool) if type(term) is str}
