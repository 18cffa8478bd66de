"""Prolog terms. All are immutable, and no operation on them recurses.

An atom is a `str` and an integer an `int`. Bindings live in frames (see `unification`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hplp_solver.ir.nodes import Node

Term = Any  # str, int, Real, Text, Symbolic, Variable, Compound or Pattern.
NIL = "[]"
CONS = "."
OPTIONAL = "$optional"  # $optional(Item, Tail, Condition) is [Item | Tail] or else Tail.
SLICED = "\0:"  # Ends the functor of a name whose last argument is its time slice.


class Real:
    """A Prolog float, held exactly. It differs from the integer of the same value."""

    __slots__ = ("_hash", "value")

    def __init__(self, value: Fraction) -> None:
        self.value = value
        self._hash = hash(value.as_integer_ratio())

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Real and self.value == other.value


@dataclass(frozen=True, slots=True)
class Text:
    """A double-quoted string."""

    value: str

    def __str__(self) -> str:
        return f'"{self.value}"'


@dataclass(frozen=True, slots=True)
class Symbolic:
    """A number that is random, or irrational. It is never an atom or a compound."""

    node: Node


class Variable:
    """In source text a variable has a `name`; in compiled code, the `index` of a frame's slot."""

    __slots__ = ("index", "name")

    def __init__(self, name: str = "", index: int = -1) -> None:
        self.name, self.index = name, index

    def __hash__(self) -> int:
        return hash(self.name) + self.index

    def __eq__(self, other: object) -> bool:
        return type(other) is Variable and self.index == other.index and self.name == other.name


class Structure:
    """A functor with arguments. Only `compound` makes these."""

    __slots__ = ("_hash", "args", "at", "depth", "name", "symbolic")
    name: str
    args: tuple[Term, ...]
    at: int  # Its offset in the source, or -1.
    depth: int
    symbolic: bool  # Whether a Symbolic lies within.
    _hash: int

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        pairs: list[tuple[Term, Term]] = [(self, other)]
        while pairs:
            left, right = pairs.pop()
            if left is right:
                continue
            if not isinstance(left, Structure):
                if left != right:
                    return False
            elif type(right) is not type(left) or left._hash != right._hash:
                return False
            elif left.name == right.name and len(left.args) == len(right.args):
                pairs += zip(left.args, right.args, strict=True)
            else:
                return False
        return True

    def __str__(self) -> str:
        from hplp.languages.prolog.syntax.writer import write

        return write(self)


class Compound(Structure):
    """A structure without variables."""

    __slots__ = ()


class Pattern(Structure):
    """A structure with a variable in it."""

    __slots__ = ()


OPEN = frozenset({Variable, Pattern})
NUMERIC = frozenset({int, Real, Symbolic})


def compound(name: str, args: tuple[Term, ...], at: int = -1) -> Term:
    """The term name(args), which is the atom itself if there are no arguments."""
    if not args:
        return name
    made: type[Structure] = Compound
    depth, symbolic = 0, False
    for arg in args:
        kind = type(arg)
        if kind is str or kind is int:
            continue
        if kind is Compound or kind is Pattern:
            if kind is Pattern:
                made = Pattern
            if arg.depth > depth:
                depth = arg.depth
            symbolic = symbolic or arg.symbolic
        elif kind is Variable:
            made = Pattern
        elif kind is Symbolic:
            symbolic = True
    term = made()
    term.name, term.args, term.at = name, args, at
    term.depth, term.symbolic, term._hash = depth + 1, symbolic, hash((name, args))
    return term


def make(name: str, *args: Term) -> Term:
    return compound(name, args)


def has_functor(term: Term, name: str, arity: int) -> bool:
    return isinstance(term, Structure) and term.name == name and len(term.args) == arity


def is_callable(term: Term) -> bool:
    return type(term) is str or isinstance(term, Structure)


def parts(term: Term) -> tuple[str, tuple[Term, ...]]:
    """The name and arguments of an atom or a structure."""
    return (term, ()) if type(term) is str else (term.name, term.args)


def signature(term: Term) -> tuple[str, int] | None:
    if type(term) is str:
        return term, 0
    return (term.name, len(term.args)) if isinstance(term, Structure) else None


def in_slice(name: Term, time: Term, at: int = -1) -> Term:
    """DC's `name:time`."""
    functor, args = parts(name)
    return compound(functor + SLICED, (*args, time), at)


def is_sliced(term: Term) -> bool:
    return isinstance(term, Structure) and term.name.endswith(SLICED)


def unsliced(term: Term) -> Term:
    return compound(term.name.removesuffix(SLICED), term.args[:-1], term.at)


def indicator(name: str, arity: int) -> str:
    """`name/arity`, for messages."""
    if not name.endswith(SLICED):
        return f"{name}/{arity}"
    return name.removesuffix(SLICED) + f"({', '.join('_' * (arity - 1))})" * (arity > 1) + ":t"


def is_symbolic(term: Term) -> bool:
    return type(term) is Symbolic or (isinstance(term, Structure) and term.symbolic)


def make_list(items: Sequence[Term], tail: Term = NIL) -> Term:
    for item in reversed(items):
        tail = compound(CONS, (item, tail))
    return tail


def split_list(term: Term) -> tuple[list[Term], Term]:
    """The elements and the tail, which is NIL for a proper list."""
    items = []
    while isinstance(term, Structure) and term.name == CONS and len(term.args) == 2:
        items.append(term.args[0])
        term = term.args[1]
    return items, term


def operands(term: Term, operator: str) -> list[Term]:
    """The leaves of a tree of one binary operator, such as the goals of a conjunction."""
    found, stack = [], [term]
    while stack:
        part = stack.pop()
        if isinstance(part, Structure) and part.name == operator and len(part.args) == 2:
            stack += reversed(part.args)
        else:
            found.append(part)
    return found


def joined(items: Sequence[Term], operator: str = ",") -> Term:
    """The inverse of `operands`; no items make `true`."""
    term = items[-1] if items else "true"
    for item in reversed(items[:-1]):
        term = compound(operator, (item, term))
    return term


def subterms(terms: Iterable[Term], descend: Callable[[Term], bool]) -> Iterator[Term]:
    """Left to right, outside in, entering the structures for which `descend` holds."""
    stack = list(terms)[::-1]
    while stack:
        term = stack.pop()
        yield term
        if isinstance(term, Structure) and descend(term):
            stack += reversed(term.args)


def goals_in(terms: Sequence[Term], control: Mapping[Any, Sequence[int]]) -> Iterator[Term]:
    """The calls and tests. `control` has the places of the goals inside each construct."""
    stack = list(reversed(terms))
    while stack:
        if (inner := control.get(signature(goal := stack.pop()))) is None:
            yield goal
        else:
            stack += (goal.args[i] for i in reversed(inner))


def occurrences(*terms: Term) -> list[Variable]:
    """The variables from left to right, with repeats."""
    found, stack = [], list(reversed(terms))
    while stack:
        term = stack.pop()
        if type(term) is Variable:
            found.append(term)
        elif type(term) is Pattern:
            stack += reversed(term.args)
    return found


def variables(*terms: Term) -> list[Variable]:
    return list(dict.fromkeys(occurrences(*terms)))


def symbols(*terms: Term) -> list[Symbolic]:
    return list(dict.fromkeys(t for t in subterms(terms, is_symbolic) if type(t) is Symbolic))


def rewrite(term: Term, replace: Callable[[Term], Term | None]) -> Term:
    """Replaces subterms from the outside in; where `replace` gives None it looks inside."""
    done: list[Term] = []
    stack = [term]
    while stack:
        part = stack.pop()
        if type(part) is tuple:
            [old] = part
            args = tuple(done[-len(old.args) :])
            done[-len(args) :] = [compound(old.name, args, old.at)]
        elif (new := replace(part)) is not None:
            done.append(new)
        elif isinstance(part, Structure):
            stack += ((part,), *reversed(part.args))
        else:
            done.append(part)
    return done[0]


def replaced(terms: Sequence[Term], old: Term, new: Term) -> list[Term]:
    """With `new` for the symbolic subterm `old`."""

    def replace(term: Term) -> Term:
        return term if not is_symbolic(term) else new if term == old else None

    return [rewrite(term, replace) if is_symbolic(term) else term for term in terms]


def rename(term: Term, replace: Callable[[Variable], Term]) -> Term:
    """Replaces each variable, without looking into its replacement."""
    if type(term) is not Pattern:
        return replace(term) if type(term) is Variable else term
    if term.depth == 1:
        args = [replace(arg) if type(arg) is Variable else arg for arg in term.args]
        return compound(term.name, tuple(args), term.at)
    return rewrite(
        term, lambda t: None if type(t) is Pattern else replace(t) if type(t) is Variable else t
    )
