"""Bindings and unification.

A frame is a list with a slot for each variable of a running clause: None while it is unbound, and
otherwise a term, whose own variables index the same frame. A key is a tuple of terms that stands
apart from any frame: its variables are numbered in order, and a lone unbound argument is None.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter

from hplp.languages.prolog.terms import (
    NUMERIC,
    OPEN,
    Compound,
    Pattern,
    Structure,
    Symbolic,
    Term,
    Variable,
    compound,
    occurrences,
    rename,
)
from hplp_solver.errors import ModelError

Frame = list[Term]
Key = tuple[Term, ...]
Ties = list[tuple[Term, Term]]  # Pairs of values that a unification needs to be equal.
_UNBOUND = OPEN | {type(None)}


def fresh(frame: Frame) -> Variable:
    frame.append(None)
    return Variable("", len(frame) - 1)


def resolve(term: Term, frame: Frame) -> Term:
    """The term with every bound variable replaced by its value."""
    while type(term) is Variable and frame[term.index] is not None:
        term = frame[term.index]
    if type(term) is not Pattern:
        return term
    stack: list[tuple[Pattern, list[Term]]] = [(term, [])]
    while True:
        term, done = stack[-1]
        for arg in term.args[len(done) :]:
            while type(arg) is Variable and frame[arg.index] is not None:
                arg = frame[arg.index]
            if type(arg) is Pattern:
                stack.append((arg, []))
                break
            done.append(arg)
        else:
            stack.pop()
            made = compound(term.name, tuple(done), term.at)
            if not stack:
                return made
            stack[-1][1].append(made)


def unify(
    left: Term,
    right: Term,
    frame: Frame,
    ties: Ties,
    by_value: bool = False,
    defers: Callable[[Term, Term], bool] | None = None,
) -> bool:
    """Binds variables in `frame`. With `by_value`, 4 matches 4.0.

    Two different terms for which `defers` holds are left to the caller, as a tie.
    """
    deep = by_value or defers
    stack = [(left, right)]
    while stack:
        a, b = stack.pop()
        while type(a) is Variable and frame[a.index] is not None:
            a = frame[a.index]
        while type(b) is Variable and frame[b.index] is not None:
            b = frame[b.index]
        if a is b:
            continue
        if type(b) is Variable:
            a, b = b, a
        kind, other = type(a), type(b)
        if kind is Variable:
            if other is Pattern and a in occurrences(b := resolve(b, frame)):
                raise ModelError(f"this would make a cyclic term, by putting {b} inside itself")
            if other is not Variable or a.index != b.index:
                frame[a.index] = b
        elif defers and a == b:
            continue
        elif defers and defers(a, b):
            ties.append((a, b))
        elif kind is Compound and other is Compound and not (a.symbolic or b.symbolic or deep):
            if a != b:
                return False
        elif kind is Compound or kind is Pattern:
            if not isinstance(b, Structure) or a.name != b.name or len(a.args) != len(b.args):
                return False
            stack += zip(a.args, b.args)  # noqa: B905 - `strict` is slow, and the lengths agree
        elif a != b:
            if not (by_value or kind is Symbolic or other is Symbolic):
                return False
            if kind not in NUMERIC or other not in NUMERIC:
                return False
            ties.append((a, b))
    return True


def make_key(terms: Sequence[Term], frame: Frame) -> Key:
    key = [resolve(term, frame) for term in terms]
    if OPEN.isdisjoint(map(type, key)):
        return tuple(key)
    seen = [variable.index for variable in occurrences(*key)]
    numbers: dict[int, Variable] = {}

    def number(variable: Variable) -> Variable:
        return numbers.setdefault(variable.index, Variable("", len(numbers)))

    return tuple(
        None if type(term) is Variable and seen.count(term.index) == 1 else rename(term, number)
        for term in key
    )


def import_key(key: Key, frame: Frame) -> Sequence[Term]:
    """Gives the key's variables new slots in `frame`."""
    if OPEN.isdisjoint(map(type, key)):
        return key
    slots: dict[Variable, Variable] = {}

    def slot(variable: Variable) -> Variable:
        return slots.get(variable) or slots.setdefault(variable, fresh(frame))

    return [rename(term, slot) for term in key]


def is_ground(key: Key) -> bool:
    return _UNBOUND.isdisjoint(map(type, key))


def freeze(term: Term) -> Term:
    """Makes each variable a constant of its own, so that unifying tests for identity."""
    return rename(term, lambda variable: compound("$frozen", (variable.index,)))


def is_frozen(term: Term) -> bool:
    return type(term) is Compound and term.name == "$frozen"


def picker(positions: Sequence[int]) -> Callable[[Sequence[Term]], Key]:
    """Like `itemgetter`, but it always gives a tuple."""
    if len(positions) == 1:
        [only] = positions
        return lambda items: (items[only],)
    return itemgetter(*positions) if positions else lambda items: ()


def subsumes(general: Term, specific: Term, bindings: dict[Variable, Term]) -> bool:
    """Whether `bindings` of the first term's variables can be extended to give the second."""
    stack = [(general, specific)]
    while stack:
        a, b = stack.pop()
        if type(a) is Variable:
            if bindings.setdefault(a, b) != b:
                return False
        elif type(a) is not Pattern:
            if a != b:
                return False
        elif isinstance(b, Structure) and a.name == b.name and len(a.args) == len(b.args):
            stack += zip(a.args, b.args, strict=True)
        else:
            return False
    return True
