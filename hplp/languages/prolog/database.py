"""A program's clauses, by predicate, indexed on whichever arguments a call binds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    SLICED,
    Compound,
    Real,
    Term,
    Text,
    Variable,
    compound,
    indicator,
    occurrences,
    operands,
    signature,
    split_list,
    subterms,
)
from hplp.languages.prolog.unification import Key, picker

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.tables import AnswerTable
    from hplp_solver.ir.nodes import Node

Signature = tuple[str, int]
ASKING = frozenset({("query", 1), ("evidence", 1), ("evidence", 2), ("factor", 2)})
MIN_INDEXED = 4  # Fewer clauses are quicker to try one by one.
_ATOMIC = frozenset({str, int, Real, Text})
_FLAT = _ATOMIC | {type(None)}


@dataclass(eq=False, slots=True)
class Choice:
    """The heads of a probabilistic fact, rule or annotated disjunction."""

    heads: tuple[Term, ...]
    probabilities: tuple[Term, ...]
    chosen: dict[Key, list[Node]] | None = None  # For each instance, where each head is chosen.


@dataclass(eq=False, slots=True)
class Declaration:
    """`names ~ distribution`. Only a credal definition has several names."""

    names: tuple[Term, ...]
    distribution: Term
    credal: dict[Key, list[Node]] = field(default_factory=dict)  # Each instance's variables.


def listed_pairs(law: Term) -> list[Key] | None:
    """The weights and values of `{W: V, ...}` or `finite([W: V, ...])`, if all are spelt out."""
    if signature(law) not in (("{}", 1), ("finite", 1)):
        return None
    [listed] = law.args
    items, tail = (operands(listed, ","), NIL) if law.name == "{}" else split_list(listed)
    is_whole = tail == NIL and all(signature(item) == (":", 2) for item in items)
    return [item.args for item in items] if is_whole else None


@dataclass(eq=False, slots=True)
class Clause:
    head: Key
    body: Term
    statement: Statement
    origin: Choice | Declaration | None = None
    position: int = 0  # Among the heads or names of its origin.
    library: bool = False
    order: int = 0


def is_plain(term: Term) -> bool:
    """Whether a term unifies with exactly the ground terms that equal it."""
    return type(term) in _ATOMIC or (type(term) is Compound and not term.symbolic)


def all_plain(terms: Key) -> bool:
    """An argument of a call that is simply unbound counts as plain."""
    return _FLAT.issuperset(map(type, terms)) or all(t is None or is_plain(t) for t in terms)


_Index = list[tuple[Callable[[Key], Key], dict[Key, list[Clause]]]]


class Predicate:
    """Also the declarations of a random variable, or a part of a body that is solved apart."""

    def __init__(
        self, name: str, arity: int, kind: Literal["relation", "variable", "auxiliary"] = "relation"
    ) -> None:
        self.name, self.arity, self.kind = name, arity, kind
        self.clauses: list[Clause] = []
        self.extensional = kind == "relation"  # Only ground facts, with numbers as probabilities.
        # What it draws with sample/2 is drawn once, and not anew for each caller.
        self.draws_once = kind == "variable" or name.endswith(SLICED)
        self.gives_sublists = kind == "relation"  # Or else its answers are split into plain lists.
        self.first_only = False  # Solutions after a certain one are of no use.
        self.tables: dict[Key, AnswerTable] = {}
        self.spaces = self.tables, dict(self.tables), dict(self.tables)  # One for each mode.
        self._indexes: dict[tuple[int, ...], _Index] = {}

    def __str__(self) -> str:
        return indicator(self.name, self.arity)

    def atom(self, args: Key) -> Term:
        """As the user wrote it, without any arguments that a translation has added."""
        return compound(self.name, args[: self.arity])

    def add(self, clause: Clause) -> None:
        clause.order = len(self.clauses)
        self.clauses.append(clause)
        if self.extensional:
            origin = clause.origin
            self.extensional = (
                clause.body == "true"
                and all_plain(clause.head)
                and not (isinstance(origin, Choice) and _is_computed(origin))
            )

    @property
    def indexed(self) -> bool:
        return self.extensional or len(self.clauses) >= MIN_INDEXED

    @cached_property
    def inspects(self) -> set[int]:
        """The places at which some head has more than a variable of its own."""
        return {
            i
            for clause in self.clauses
            for i, term in enumerate(clause.head)
            if type(term) is not Variable or occurrences(*clause.head).count(term) > 1
        }

    def candidates(self, key: Key, skip: tuple[int, ...] = ()) -> list[Clause]:
        """In order, the clauses whose plain arguments, except at `skip`, agree with the call's."""
        if not self.indexed:
            return self.clauses
        bound = tuple([i for i, t in enumerate(key) if is_plain(t) and i not in skip])
        if not bound:
            return self.clauses
        index = self._indexes.get(bound) or self._index(bound)
        hits = [found for pick, groups in index if (found := groups.get(pick(key)))]
        return hits[0] if len(hits) == 1 else sorted(chain(*hits), key=attrgetter("order"))

    def _index(self, bound: tuple[int, ...]) -> _Index:
        shapes: dict[tuple[int, ...], list[Clause]] = {}
        if self.extensional:
            shapes[bound] = self.clauses
        else:
            for clause in self.clauses:
                shape = tuple([i for i in bound if is_plain(clause.head[i])])
                shapes.setdefault(shape, []).append(clause)
        index: _Index = []
        for shape, clauses in shapes.items():
            pick = picker(shape)
            groups: dict[Key, list[Clause]] = {}
            for clause in clauses:
                groups.setdefault(pick(clause.head), []).append(clause)
            index.append((pick, groups))
        self._indexes[bound] = index
        return index


def _is_computed(choice: Choice) -> bool:
    return len(choice.heads) > 1 or type(choice.probabilities[0]) not in (int, Real)


class Database:
    def __init__(self) -> None:
        self.relations: dict[Signature, Predicate] = {}
        self.variables: dict[Signature, Predicate] = {}
        self.unknown_fails = False
        self.sliced: frozenset[str] = frozenset()  # The functors that take a time slice.
        self.tables: set[Signature] = set()  # The predicates that have rows of a table.
        self.empty_tables: set[str] = set()  # Names whose goals fail, with any number of arguments.
        self.directives: list[Statement] = []  # Goals that run only for the errors they raise.

    def relation(self, name: str, arity: int) -> Predicate:
        if (found := self.relations.get((name, arity))) is None:
            found = self.relations[name, arity] = Predicate(name, arity)
        return found

    def variable(self, name: str, arity: int) -> Predicate:
        if (found := self.variables.get((name, arity))) is None:
            found = self.variables[name, arity] = Predicate(name, arity, "variable")
        return found

    def clauses(self) -> Iterator[Clause]:
        for predicate in chain(self.relations.values(), self.variables.values()):
            yield from predicate.clauses

    def terms(self) -> Iterator[Term]:
        """Every body, and every argument of a head."""
        return (term for clause in self.clauses() for term in (*clause.head, clause.body))

    def mentions(self, found: Signature) -> bool:
        """Whether this functor stands in some body, or inside the arguments of some head."""
        return any(signature(term) == found for term in subterms(self.terms(), bool))

    @cached_property
    def constants(self) -> set[Term]:
        """What the clauses spell out. Recursion that stays among these terms is finite."""
        found = set(self.terms())
        nested = [term for term in found if type(term) not in _ATOMIC]
        return found.union(t for t in subterms(nested, lambda _: True) if type(t) in _ATOMIC)


def nearest(name: str, arity: int, known: Iterable[Signature]) -> str:
    """A hint that names what was probably meant, or nothing."""
    signatures = [s for s in known if not s[0].startswith("$") and s[0] != CONS]
    spellings = {other.removesuffix(SLICED): other for other, _ in signatures}
    close = [spellings[s] for s in get_close_matches(name.removesuffix(SLICED), spellings, 1, 0.6)]
    options = sorted((abs(n - arity), n) for other, n in signatures if [other] == close)
    if not options:
        return ""
    count = options[0][1]
    if close[0].endswith(SLICED):
        return f"did you mean {indicator(close[0], count)}, with a slice for t?"
    return f"did you mean {close[0]}{f'/{count}' * bool(count or arity)}?"
