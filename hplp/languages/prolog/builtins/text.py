"""Atoms and strings as text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.syntax import literals
from hplp.languages.prolog.syntax.writer import write
from hplp.languages.prolog.terms import Structure, Term, Text, Variable, make_list
from hplp.languages.prolog.unification import Key

_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


def _textual(arity: int, *names: str) -> Callable[[Any], Any]:
    return builtin(arity, *names, splits="all", reads=range(arity), passed="error")


def _text(context: Context, term: Term) -> str:
    if type(term) is Variable or isinstance(term, Structure):
        raise context.wrong("an atom, a string or a number", term)
    return term if type(term) is str else term.value if type(term) is Text else write(term)


def _join(context: Context, separator: Term, items: Term) -> str:
    pieces, between = (
        [_text(context, item) for item in context.items(items)],
        _text(context, separator),
    )
    context.size(sum(len(piece) + len(between) for piece in pieces))
    return between.join(pieces)


def _number(text: str) -> Term:
    return literals.number(text) if _NUMBER.fullmatch(text) else None


@_textual(2, "atom_length", "string_length")
def _length(context: Context, atom: Term, _size: Term) -> Solutions:
    return [(atom, len(_text(context, atom)))]


@_textual(2, "atom_number", "str2int")
def _atom_number(context: Context, atom: Term, number: Term) -> Solutions:
    if type(atom) is Variable:
        return [(_text(context, number), number)]
    found = _number(_text(context, atom))
    return [] if found is None else [(atom, found)]


@_textual(2, "atom_string")
def _atom_string(context: Context, atom: Term, string: Term) -> Solutions:
    if type(atom) is Variable:
        return [(_text(context, string), string)]
    return [(atom, Text(_text(context, atom)))]


def _concat(kind: Callable[[str], Term]) -> Callable[..., Solutions]:
    def solve(context: Context, front: Term, back: Term, whole: Term) -> Solutions:
        if Variable not in (type(front), type(back)):
            return [(front, back, kind(_join(context, "", make_list([front, back]))))]
        text = _text(context, whole)

        def side(term: Term, piece: str) -> Term:
            same = type(term) is not Variable and _text(context, term) == piece
            return term if same else kind(piece)

        return ((side(front, text[:i]), side(back, text[i:]), whole) for i in range(len(text) + 1))

    return solve


_textual(3, "atom_concat")(_concat(str))
_textual(3, "string_concat")(_concat(Text))


def _spelling(kind: Callable[[str], Term], codes: bool) -> Callable[..., Solutions]:
    def solve(context: Context, whole: Term, letters: Term) -> Solutions:
        if type(whole) is not Variable:
            return [(whole, make_list([ord(c) if codes else c for c in _text(context, whole)]))]
        items = context.items(letters)
        for item in items if codes else ():
            if not 0 <= context.integer(item) < 0x110000 or 0xD800 <= item < 0xE000:
                raise context.wrong("a character code", item)
        made = kind("".join(chr(item) if codes else _text(context, item) for item in items))
        return [] if made is None else [(made, letters)]

    return solve


for _name, _kind in [("atom", str), ("string", Text), ("number", _number)]:
    _textual(2, f"{_name}_chars")(_spelling(_kind, codes=False))  # type: ignore[arg-type]
    _textual(2, f"{_name}_codes")(_spelling(_kind, codes=True))  # type: ignore[arg-type]


@_textual(3, "atomic_list_concat")
def _list_concat(context: Context, items: Term, separator: Term, whole: Term) -> Solutions:
    if type(items) is Variable or Variable in map(type, context.items(items)):
        if not (between := _text(context, separator)):
            raise context.wrong("a separator to split at", separator)
        return [(make_list(_text(context, whole).split(between)), separator, whole)]
    return [(items, separator, _join(context, separator, items))]


@_textual(2, "atomic_list_concat")
def _plain_concat(context: Context, items: Term, _whole: Term) -> Solutions:
    return [(items, _join(context, "", items))]


@_textual(5, "sub_atom")
def _sub_atom(
    context: Context, atom: Term, before: Term, length: Term, after: Term, part: Term
) -> Iterator[Key]:
    text = _text(context, atom)
    if type(part) is not Variable:
        length = len(_text(context, part))
    for start in [before] if type(before) is int else range(len(text) + 1):
        for size in [length] if type(length) is int else range(len(text) - start + 1):
            if min(start, size, left := len(text) - start - size) >= 0:
                yield atom, start, size, left, text[start : start + size]


for _name, _change in [("upcase_atom", str.upper), ("downcase_atom", str.lower)]:
    _textual(2, _name)(
        lambda context, atom, _, change=_change: [(atom, change(_text(context, atom)))]
    )
