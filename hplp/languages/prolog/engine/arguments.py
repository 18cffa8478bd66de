"""Makes the key of a call from a goal's arguments, and binds them to its answers."""

from __future__ import annotations

from collections.abc import Sequence

from hplp.languages.prolog.engine.tables import AnswerTable, Rows, State
from hplp.languages.prolog.terms import (
    OPEN,
    Pattern,
    Structure,
    Term,
    Variable,
    signature,
)
from hplp.languages.prolog.unification import (
    Frame,
    Key,
    Ties,
    import_key,
    make_key,
    picker,
    unify,
)


class Arguments:
    """A goal's arguments. Most are constants and distinct variables, and need no unification."""

    def __init__(self, terms: Sequence[Term], template: Frame | None = None) -> None:
        """Constants get slots in the clause's `template` frame, so one lookup makes a key."""
        self.terms = terms
        self._pick = self._constant = None
        if OPEN.isdisjoint(map(type, terms)):
            self._constant = tuple(terms)
            return
        own = [term.index for term in terms if type(term) is Variable]
        if template is not None and Pattern not in map(type, terms) and len(set(own)) == len(own):
            self._slots = [_slot(term, template) for term in terms]
            self._pick = picker(self._slots)

    def key(self, frame: Frame) -> Key:
        if self._constant is not None:
            return self._constant
        if self._pick is not None and OPEN.isdisjoint(map(type, key := self._pick(frame))):
            return key
        return make_key(self.terms, frame)

    def bind(self, state: State, callee: AnswerTable, rows: Rows, out: list[State]) -> None:
        """Adds to `out` the state that each row leads to."""
        frame, condition = state
        if callee.ground:
            for _, node in rows:
                out.append(state if node is None else (frame, (*condition, node)))
            return
        if callee.flat and self._pick is not None:
            key = self._pick(frame)
            if OPEN.isdisjoint(map(type, key)):
                outputs = [(i, self._slots[i]) for i, term in enumerate(key) if term is None]
                for args, node in rows:
                    new = frame[:]
                    for position, slot in outputs:
                        new[slot] = args[position]
                    out.append((new, condition if node is None else (*condition, node)))
                return
        wanted = [i for i, term in enumerate(callee.key) if term is None or type(term) in OPEN]
        for args, node in rows:
            new = frame[:]
            values = args if callee.flat else import_key(args, new)
            ties: Ties = []  # The answer's own condition already says that they hold.
            for i in wanted:
                if values[i] is not None and not unify(self.terms[i], values[i], new, ties):
                    unify(self.terms[i], values[i], new, ties, defers=_clash)  # Names and values.
            out.append((new, condition if node is None else (*condition, node)))


def _clash(left: Term, right: Term) -> bool:
    return not isinstance(left, Structure) or signature(left) != signature(right)


def _slot(term: Term, template: Frame) -> int:
    if type(term) is Variable:
        return term.index
    template.append(term)
    return len(template) - 1
