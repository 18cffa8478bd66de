"""What a program's text alone shows about the names of its random variables.

Unification asks this first, so that a name is evaluated only where its value could matter.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from copy import copy
from functools import cached_property
from typing import NamedTuple

from hplp.languages.prolog.database import (
    ASKING,
    Database,
    Declaration,
    Predicate,
    Signature,
    listed_pairs,
)
from hplp.languages.prolog.numbers.arithmetic import Calculator
from hplp.languages.prolog.terms import (
    NIL,
    NUMERIC,
    Pattern,
    Structure,
    Term,
    Variable,
    has_functor,
    signature,
    split_list,
    subterms,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.distributions import FAMILIES

# A term's shape is its signature, its type if it is a string, or one of these.
NUMBER, CONTINUOUS, ANYTHING = "number", "continuous", "anything"
Shapes = frozenset[Hashable]
_NO_NAMES: frozenset[Signature] = frozenset()


class _Column(NamedTuple):
    """What a predicate's heads have at one position."""

    names: frozenset[Signature]
    shapes: Shapes


class Declared:
    def __init__(self, database: Database, arithmetic: Calculator, custom: Container[str]) -> None:
        """`custom` names the distributions that the user supplies."""
        self.database, self.arithmetic, self.custom = database, arithmetic, custom
        self._within: dict[Term, frozenset[Signature]] = {}
        self._shapes: dict[Signature, Shapes] = {}
        self._columns: dict[Predicate, list[_Column]] = {}

    def renewed(self) -> Declared:
        """For another engine on the same program, without what was learned about single terms."""
        new = copy(self)
        new._within = {}
        return new

    def knowing(self, values: Mapping[str, Iterable[Term]]) -> Declared:
        """With the values of variables whose declarations do not spell them out."""
        new = copy(self)
        new._shapes = {(name, 0): frozenset(map(_shape, own)) for name, own in values.items()}
        return new

    def is_name(self, term: Term) -> bool:
        return signature(term) in self.database.variables

    def is_expression(self, term: Term) -> bool:
        """Whether `term` applies arithmetic functions to numbers and random variables."""
        if not isinstance(term, Structure) or self.is_name(term):
            return False
        return all(
            type(part) in NUMERIC or self.arithmetic.function(signature(part)) or self.is_name(part)
            for part in subterms([term], lambda t: not self.is_name(t))
        )

    def is_random(self, term: Term) -> bool:
        """Whether `term` is a name, or arithmetic on one."""
        return self.is_name(term) or bool(self.within(term) and self.is_expression(term))

    def within(self, root: Term) -> frozenset[Signature]:
        """The signatures of the outermost names in a term."""
        declared, known = self.database.variables, self._within
        if (found := signature(root)) in declared:
            return frozenset([found])
        if not (declared and isinstance(root, Structure)):
            return _NO_NAMES
        stack = [root]
        while root not in known:
            args = stack[-1].args
            inner = (a for a in args if isinstance(a, Structure) and not self.is_name(a))
            if waiting := [arg for arg in inner if arg not in known]:
                stack += waiting
            else:
                known[stack.pop()] = _NO_NAMES.union(*map(self.within, args)) or _NO_NAMES
        return known[root]

    def is_listed(self, name: Term) -> bool:
        """Whether some head has such a name as an argument, as `sensor(x)` does."""
        return signature(name) in self._listed

    @cached_property
    def _listed(self) -> set[Signature | None]:
        predicates = (p for found, p in self.database.relations.items() if found not in ASKING)
        return {signature(arg) for p in predicates for clause in p.clauses for arg in clause.head}

    def shapes(self, term: Term) -> Shapes:
        """The shapes that the values of a name or an expression may have."""
        found = signature(term)
        if found not in self.database.variables:
            return frozenset([NUMBER])
        if found not in self._shapes:
            origins = (clause.origin for clause in self.database.variables[found].clauses)
            laws = (o.distribution for o in origins if isinstance(o, Declaration))
            self._shapes[found] = frozenset(s for law in laws for s in self._law_shapes(law))
        return self._shapes[found]

    def _law_shapes(self, law: Term) -> Iterator[Hashable]:
        name, arity = signature(law) or ("", 0)
        values = None if name in self.custom else _listed_values(law)
        if values is not None:
            for value in values:
                yield ANYTHING if self.is_name(value) else _shape(value)
                if isinstance(value, Structure):  # Arithmetic, or a credal region.
                    yield NUMBER
        elif name in self.custom or name not in FAMILIES or (name, arity) == ("uniform", 1):
            ranged = name == "uniform" and has_functor(law.args[0], ":", 2)
            yield NUMBER if ranged else ANYTHING
        elif any(has_functor(arg, ".", 2) for arg in getattr(law, "args", ())):
            yield ANYTHING
        elif FAMILIES[name].kind == "boolean":
            yield from [("true", 0), ("false", 0)]
        else:
            yield {"continuous": CONTINUOUS, "count": NUMBER}.get(FAMILIES[name].kind, ANYTHING)

    def is_continuous(self, name: Term) -> bool:
        return self.shapes(name) == {CONTINUOUS}

    def may_equal(self, name: Term, other: Term) -> bool:
        """Whether `other`, which holds no name at its top, could be the value of `name`."""
        return _overlap(self.shapes(name), frozenset([_shape(other)]))

    def defers(self, left: Term, right: Term) -> bool:
        """Whether two different terms may yet be equal, because one of them stands for a value."""
        if self.is_name(left) and self.is_name(right):
            ground = Pattern not in (type(left), type(right))
            return ground and _overlap(self.shapes(left), self.shapes(right))
        for name, other in (left, right), (right, left):
            if self.is_name(name):
                return self.may_equal(name, 0 if self.is_random(other) else other)
        if signature(left) == signature(right) == ("-", 2):  # These are pairs.
            return False
        return any(
            self.is_random(term) and (type(other) in NUMERIC or self._are_formulas(term, other))
            for term, other in ((left, right), (right, left))
        )

    def _are_formulas(self, *terms: Term) -> bool:
        return all(type(term) is not Pattern and self.is_expression(term) for term in terms)

    def by_value(self, predicate: Predicate, key: Key) -> tuple[int, ...]:
        """The arguments of a call that may match a head by value, and not just as syntax.

        Where the heads spell a name, as in `weight(x, 2)`, that name is a key like any other.
        """
        if predicate.kind != "relation":
            return ()
        if (columns := self._columns.get(predicate)) is None:
            heads = zip(*(clause.head for clause in predicate.clauses), strict=True)
            columns = self._columns[predicate] = list(map(self._column, heads))
        pairs = enumerate(zip(key, columns, strict=False))
        return tuple([i for i, (term, column) in pairs if self._is_loose(term, column)])

    def _column(self, args: Key) -> _Column:
        names = _NO_NAMES.union(*set(map(self.within, args)))
        return _Column(names, frozenset(map(_shape, args)))

    def _is_loose(self, term: Term, column: _Column) -> bool:
        if term is None or not ((names := self.within(term)) or column.names):
            return False
        if self.is_name(term):
            return not names <= column.names and _overlap(self.shapes(term), column.shapes)
        if names:
            return not names <= column.names
        return any(
            isinstance(term, Structure) or self.may_equal(clause_name, term)
            for clause_name in map(self._example, column.names)
        )

    def _example(self, found: Signature) -> Term:
        predicate = self.database.variables[found]
        return predicate.atom(predicate.clauses[0].head)


def _shape(term: Term) -> Hashable:
    if type(term) is Variable:
        return ANYTHING
    return NUMBER if type(term) in NUMERIC else signature(term) or type(term).__name__


def _overlap(first: Shapes, second: Shapes) -> bool:
    numbers = NUMBER, CONTINUOUS
    both_numeric = not (first.isdisjoint(numbers) or second.isdisjoint(numbers))
    return both_numeric or ANYTHING in first or ANYTHING in second or not first.isdisjoint(second)


def _listed_values(law: Term) -> list[Term] | None:
    """The values of a distribution that spells them all out."""
    if has_functor(law, "val", 1):
        return list(law.args)
    if has_functor(law, "uniform", 1):
        items, tail = split_list(law.args[0])
        return items if tail == NIL else None
    return (pairs := listed_pairs(law)) and [value for _, value in pairs]
