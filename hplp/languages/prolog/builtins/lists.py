"""The list predicates that would cost a table for each element if they were written in Prolog."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.database import is_plain
from hplp.languages.prolog.engine.aggregates import aggregate
from hplp.languages.prolog.engine.sublists import first_in
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    NUMERIC,
    Term,
    Variable,
    has_functor,
    make,
    make_list,
    split_list,
    variables,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.tallies import count_of


def _closed(context: Context, term: Term) -> list[Term]:
    """The elements up to the end, or up to a tail that is no list. An open tail has no end."""
    items, tail = split_list(term)
    if type(tail) is Variable or context.engine.declared.is_name(tail):
        raise context.wrong("a list of known length", tail if not items else term)
    return items


def _rivals(context: Context, wanted: Term, items: list[Term]) -> list[Term]:
    """The items that may unify with `wanted`."""
    if not is_plain(wanted):
        return items
    if not context.engine.database.variables:
        return [item for item in items if item == wanted or not is_plain(item)]
    named = context.engine.declared.within
    return (
        items if named(wanted) else [i for i in items if i == wanted or not is_plain(i) or named(i)]
    )


@builtin(2, "member", reads=[1], takes=lambda _, item: first_in([item]) is None)
def _member(context: Context, wanted: Term, items: Term) -> list[Key]:
    if members := context.members(items):
        return [(item, items, node) for item, node in members]
    return [(item, items) for item in _rivals(context, wanted, _closed(context, items))]


@builtin(2, "memberchk", reads=[1])
def _first_member(context: Context, wanted: Term, items: Term) -> Iterator[Any]:
    """Which element is the first to match can depend on the world."""
    graph = context.engine.graph
    none_yet: Node = graph.true
    listed, tail = split_list(items)
    for item in _rivals(context, wanted, listed):
        if found := (yield from context.matcher.match((context.state[0], ()), wanted, item)):
            yield item, items, none_yet
            same = graph.disjoin([graph.conjoin(condition) for _, condition in found])
            none_yet = graph.conjoin([none_yet, graph.negate(same)])
            if none_yet is graph.false:
                return
    if type(tail) is Variable:
        yield wanted, make_list([*listed, wanted], context.fresh()), none_yet


@builtin(2, "length", splits="arguments", reads=[0, 1], takes=lambda *_: True)
def _length(context: Context, listed: Term, size: Term) -> list[Key]:
    if members := context.members(listed):
        count = count_of(context.engine.graph, (node for _, node in members))
        return [(listed, context.engine.symbols.term(count))]
    items, tail = split_list(listed)
    if type(tail) is not Variable:
        return [(listed, len(context.items(listed)))]
    missing = context.size(context.integer(size)) - len(items)
    rest = [context.fresh() for _ in range(missing)]
    return [(make_list(items + rest), size)] if missing >= 0 else []


@builtin(3, "append", reads=[0, 1, 2])
def _append(context: Context, front: Term, back: Term, whole: Term) -> Iterator[Key]:
    items, tail = split_list(front)
    if type(tail) is not Variable:
        if tail == NIL:
            context.size(len(items))
            yield front, back, make_list(items, back)
        return
    items, (end, last) = _closed(context, whole), split_list(back)
    rest = whole
    for count in range(len(items) + 1):
        if last != NIL or count + len(end) == len(items):
            yield make_list(items[:count]), rest, whole
        rest = rest.args[1] if count < len(items) else NIL


@builtin(2, "reverse", reads=[0, 1])
def _reverse(context: Context, items: Term, other: Term) -> Solutions:
    if split_list(items)[1] != NIL and split_list(other)[1] == NIL:
        return [(make_list(context.items(other)[::-1]), other)]
    return [(items, make_list(context.items(items)[::-1]))]


def _nth(base: int) -> Callable[..., Solutions]:
    def solve(context: Context, index: Term, listed: Term, _item: Term) -> Solutions:
        if type(index) is not int:
            return [(i, listed, item) for i, item in enumerate(_closed(context, listed), base)]
        rest, skip = listed, index - base
        while skip > 0 and has_functor(rest, CONS, 2):
            rest, skip = rest.args[1], skip - 1
        if type(rest) is Variable and skip >= 0:
            more = [context.fresh() for _ in range(context.size(skip + 1))]
            return [(index, make_list(split_list(listed)[0] + more, context.fresh()), more[-1])]
        return [(index, listed, rest.args[0])] if skip == 0 and has_functor(rest, CONS, 2) else []

    return solve


builtin(3, "nth0", reads=[1])(_nth(0))
builtin(3, "nth1", reads=[1])(_nth(1))


@builtin(2, "last", reads=[0])
def _last(context: Context, items: Term, _item: Term) -> Solutions:
    return [(items, item) for item in context.items(items)[-1:]]


@builtin(3, "numlist", splits="arguments", reads=[0, 1])
def _numlist(context: Context, low: Term, high: Term, _items: Term) -> Solutions:
    context.size(context.integer(high) - context.integer(low))
    return [(low, high, make_list(range(low, high + 1)))] if high >= low else []


@builtin(3, "make_list", splits="arguments", reads=[0])
def _make_list(context: Context, size: Term, item: Term, _items: Term) -> Solutions:
    return [(size, item, make_list([item] * context.size(context.integer(size))))]


@builtin(2, "same_length", reads=[0, 1])
def _same_length(context: Context, one: Term, other: Term) -> Solutions:
    if split_list(one)[1] != NIL:
        size = len(context.items(other))
        return [(listed, other) for listed, _ in _length(context, one, size)]
    (items, tail), size = split_list(other), len(context.items(one))
    if tail == NIL:
        return len(items) == size
    return [(one, listed) for listed, _ in _length(context, other, size)]


@builtin(2, "flatten", reads=[0])
def _flatten(context: Context, nested: Term, _flat: Term) -> Solutions:
    found, stack = [], [nested]
    while stack:
        term = stack.pop()
        if has_functor(term, CONS, 2):
            stack += reversed(term.args)
        elif term != NIL:
            found.append(term)
            context.size(len(found))
    return [(nested, make_list(found))]


# Helpers of the library.

builtin(1, "$proper", reads=[0])(lambda _, term: split_list(term)[1] == NIL)


@builtin(3, "$without", reads=[1])
def _without(context: Context, index: Term, listed: Term, _rest: Term) -> Solutions:
    front, rest = [], listed
    for _ in range(index):
        item, rest = rest.args
        front.append(item)
    return [(index, listed, make_list(front, rest.args[1]))]


@builtin(3, "$chain", reads=[0], takes=lambda _, item: type(item) in NUMERIC)
def _chain(context: Context, listed: Term, function: Term, _term: Term) -> Solutions:
    """The expression that joins the items by `+`, `max` or `min`."""
    if members := context.members(listed):
        found = aggregate(context.engine, "sum" if function == "+" else function, members)
        return [(listed, function, *found)] if found else []
    items = [0] * (function == "+") + context.items(listed)
    return [(listed, function, reduce(partial(make, function), items))] if items else []


@builtin(3, "$witnesses")
def _witnesses(context: Context, template: Term, goal: Term, _free: Term) -> Solutions:
    """The variables by which bagof groups: those that neither the template nor `^` hides."""
    hidden, inner = set(variables(template)), goal
    while has_functor(inner, "^", 2):
        hidden.update(variables(inner.args[0]))
        inner = inner.args[1]
    return [(template, goal, make_list([v for v in variables(inner) if v not in hidden]))]
