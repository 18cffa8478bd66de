"""The standard order of terms: variables, numbers by value, atoms, strings, then structures."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cmp_to_key, partial
from typing import Any

from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NUMERIC,
    Real,
    Structure,
    Symbolic,
    Term,
    Text,
    Variable,
    has_functor,
    make_list,
)
from hplp_solver.errors import UnsupportedError


def _rank(term: Term) -> tuple[Any, ...]:
    kind = type(term)
    if kind is int:
        return 1, term, 1
    if kind is Real:
        return 1, term.value, 0
    if kind is str:
        return 2, term
    if kind is Variable:
        return 0, term.index
    if kind is Symbolic:
        return (1,)
    return (3, term.value) if kind is Text else (4, len(term.args), term.name)


def order(context: Context, left: Term, right: Term) -> int:
    stack = [(left, right)]
    while stack:
        a, b = stack.pop()
        if a is b:
            continue
        if Symbolic in (type(a), type(b)) and type(a) in NUMERIC and type(b) in NUMERIC:
            if a != b:
                return _irrational_order(context, a, b)
        elif (first := _rank(a)) != (second := _rank(b)):
            return -1 if first < second else 1
        elif isinstance(a, Structure):
            stack += reversed(list(zip(a.args, b.args, strict=True)))
    return 0


def _irrational_order(context: Context, a: Term, b: Term) -> int:
    symbols = context.engine.symbols
    for sign, low, high in (-1, a, b), (1, b, a):
        if symbols.less(symbols.node(low), symbols.node(high), True) is symbols.graph.true:
            return sign
    raise UnsupportedError(f"cannot tell whether {brief(a)} or {brief(b)} is the greater")


def _sorted(
    context: Context, items: list[Term], key: Callable[[Term], Term], reverse: bool = False
) -> list[Term]:
    if {int, Real, str}.issuperset(type(key(item)) for item in items):
        return sorted(items, key=lambda item: _rank(key(item)), reverse=reverse)
    rank = cmp_to_key(partial(order, context))
    return sorted(items, key=lambda item: rank(key(item)), reverse=reverse)


for _name, _test in {
    "@<": operator.lt,
    "@>": operator.gt,
    "@=<": operator.le,
    "@>=": operator.ge,
}.items():
    builtin(2, _name, splits="all")(lambda context, a, b, test=_test: test(order(context, a, b), 0))


@builtin(3, "compare", splits="all")
def _compare(context: Context, _sign: Term, left: Term, right: Term) -> Solutions:
    return [("=><"[order(context, left, right)], left, right)]


@builtin(2, "msort", splits="all")
def _msort(context: Context, items: Term, _result: Term) -> Solutions:
    return [(items, make_list(_sorted(context, context.items(items), lambda item: item)))]


@builtin(2, "sort", "list_to_ord_set", splits="all")
def _sort(context: Context, items: Term, _result: Term) -> Solutions:
    distinct = list(dict.fromkeys(context.items(items)))
    return [(items, make_list(_sorted(context, distinct, lambda item: item)))]


@builtin(4, "sort", splits="all")
def _sort_by(context: Context, position: Term, way: Term, items: Term, _result: Term) -> Solutions:
    if way not in ("@<", "@>", "@=<", "@>="):
        raise context.wrong("one of @<, @=<, @> and @>=", way)

    def key(item: Term) -> Term:
        if position and not (isinstance(item, Structure) and 0 < position <= len(item.args)):
            raise context.wrong(f"terms with an argument {position}", item)
        return item.args[position - 1] if position else item

    context.integer(position)
    listed = context.items(items)
    if "=" not in way:
        listed = list({key(item): item for item in reversed(listed)}.values())
    return [(position, way, items, make_list(_sorted(context, listed, key, ">" in way)))]


@builtin(2, "keysort", splits="all")
def _keysort(context: Context, pairs: Term, _result: Term) -> Solutions:
    listed = context.items(pairs)
    for item in listed:
        if not has_functor(item, "-", 2):
            raise context.wrong("Key-Value pairs", item)
    return [(pairs, make_list(_sorted(context, listed, lambda pair: pair.args[0])))]
