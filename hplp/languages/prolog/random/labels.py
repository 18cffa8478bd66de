"""Tells when an atom is just a label, although a random variable has the same name.

In `z ~ {0.5: x, 0.5: y}` the names stand for their values. But `rain` is a label in
`sky ~ {0.3: rain, 0.7: sun}. rain ~ exponential(1) :- sky ~= rain.`
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from hplp.languages.prolog.database import ASKING, Database, Predicate, Signature
from hplp.languages.prolog.syntax.operators import EQUALITIES
from hplp.languages.prolog.terms import Term, signature, subterms

_TESTS = {(name, 2) for name in ("~=", *EQUALITIES)}


class Labels:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._values: set[str] = set()

    def among(self, owner: Predicate, values: list[Term]) -> set[str]:
        """The labels among the values that are listed for the variables of `owner`."""
        atoms = {value for value in values if type(value) is str}
        names = {atom for atom in atoms if (atom, 0) in self.database.variables}
        own = owner.name, owner.arity
        labels = {
            name
            for name in names
            if own == (name, 0)
            or own in self._tested.get(name, ())
            or (names != atoms and name in self._in_heads)
        }
        self._values |= labels
        return labels

    def is_value(self, term: Term) -> bool:
        """Whether some variable that has been ground takes this label as a value."""
        return term in self._values

    def __contains__(self, term: Term) -> bool:
        """Whether the program uses this term as a label anywhere."""
        return term in self._tested or term in self._in_heads

    @cached_property
    def _tested(self) -> dict[str, set[Signature]]:
        """For each atom, the variables that the program compares with it."""
        found = defaultdict(set)
        for part in subterms(self.database.terms(), bool):
            if signature(part) in _TESTS and type(part.args[1]) is str:
                variable = signature(part.args[0])
                if variable in self.database.variables:
                    found[part.args[1]].add(variable)
        return dict(found)

    @cached_property
    def _in_heads(self) -> set[str]:
        relations = self.database.relations
        asking = {
            clause for found in ASKING & set(relations) for clause in relations[found].clauses
        }
        heads = (clause.head for clause in self.database.clauses() if clause not in asking)
        return {arg for head in heads for arg in head if type(arg) is str}
