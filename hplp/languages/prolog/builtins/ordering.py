"""Comparing and sorting terms, whose order may depend on the world."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cmp_to_key, partial
from typing import Any

from hplp.languages.prolog.builtins.comparing import compare, valued
from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.builtins.sorting import FEW_ITEMS, Sorted, Sorter
from hplp.languages.prolog.database import is_plain
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.sublists import possible_lists, sublist
from hplp.languages.prolog.engine.tables import Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.names import name_or_value
from hplp.languages.prolog.terms import (
    NIL,
    Structure,
    Term,
    Variable,
    has_functor,
    make_list,
    split_list,
)
from hplp_solver.ir.nodes import Node


def _sorted(sorter: Sorter, listed: Term, *fixed: Term) -> Iterator[Any]:
    """A result written as `[First | _]` spares working out the order of the rest."""
    context = sorter.context
    items, source = context.items(listed), context.matcher.source
    front, tail = split_list(source[-1]) if source else ([], NIL)
    if front and type(tail) is Variable and tail.name.startswith("_#") and len(items) > FEW_ITEMS:
        sorter.wanted = len(front)
    for found, conditions, is_partial in (yield from sorter.sort(items)):
        yield *fixed, listed, make_list(found, tail if is_partial else NIL), *conditions


def _whole(sorter: Sorter, listed: Term, result: Term) -> list[tuple[Any, ...]]:
    """Sorts a sublist as it stands. Only an unbound result can take it so."""
    if (members := sorter.context.members(listed)) is None:
        return []
    engine, members = sorter.context.engine, sorter.members(members)
    if type(result) is Variable:
        return [(listed, sublist(engine.symbols, members))]
    return [(listed, *case) for case in possible_lists(engine.symbols, engine.budget, members)]


def _is_fixed(engine: Engine, item: Term) -> bool:
    """Whether its place in the order is the same in every world."""
    return is_plain(item) and not engine.declared.within(item)


@builtin(2, "msort", reads=[0], takes=_is_fixed)
def _msort(context: Context, items: Term, result: Term) -> Solutions:
    return _whole(Sorter(context), items, result) or _sorted(Sorter(context), items)


@builtin(2, "sort", "list_to_ord_set", reads=[0], takes=_is_fixed)
def _sort(context: Context, items: Term, result: Term) -> Solutions:
    sorter = Sorter(context, unique=True)
    return _whole(sorter, items, result) or _sorted(sorter, items)


@builtin(4, "sort", splits="arguments", reads=[0, 2])
def _sort_by(
    context: Context, position: Term, way: Term, items: Term, _result: Term
) -> Iterator[Any]:
    if way not in ("@<", "@>", "@=<", "@>="):
        raise context.wrong("one of @<, @=<, @> and @>=", way)
    for item in context.items(items) if context.integer(position) else ():
        if not (isinstance(item, Structure) and 0 < position <= len(item.args)):
            raise context.wrong(f"terms with an argument {position}", item)
    sorter = Sorter(context, position, descending=">" in way, unique="=" not in way)
    return _sorted(sorter, items, position, way)


@builtin(2, "keysort", reads=[0])
def _keysort(context: Context, pairs: Term, _result: Term) -> Iterator[Any]:
    for item in context.items(pairs):
        if not has_functor(item, "-", 2):
            raise context.wrong("Key-Value pairs", item)
    return _sorted(Sorter(context, position=1), pairs)


def _extreme(descending: bool, context: Context, _item: Term, listed: Term) -> Iterator[Any]:
    sorter = Sorter(context, descending=descending, wanted=1)
    for items, conditions, _ in (yield from sorter.sort(context.items(listed))):
        yield from ((item, listed, *conditions) for item in items[:1])


builtin(2, "min_member", reads=[1])(partial(_extreme, False))
builtin(2, "max_member", reads=[1])(partial(_extreme, True))


@builtin(2, "$sort_terms", splits="all")
def _sort_terms(context: Context, items: Term, _result: Term) -> list[tuple[Term, Term]]:
    """The groups of bagof, in which a name is just a term."""
    order = cmp_to_key(Sorter(context).sign)
    return [(items, make_list(sorted(set(context.items(items)), key=order)))]


def _signs(context: Context, left: Term, right: Term) -> Task[list[tuple[str, list[Node]]]]:
    """Each of `<`, `=` and `>`, with the conditions under which it relates the terms."""
    graph, declared, pair = context.engine.graph, context.engine.declared, (left, right)
    cases = [([left, right], context.state)]
    names = all(map(declared.is_name, pair))  # Then both were passed in variables.
    if not (names and any(map(declared.is_listed, pair))):
        cases = yield from valued(context, pair)
    if names and list(pair) != cases[0][0] and not any(map(declared.is_continuous, pair)):
        raise name_or_value(left, right)
    found = []
    for (a, b), state in cases:
        extra = list(state[1][len(context.state[1]) :])
        before, up_to = compare(context, a, b)
        tie, after = graph.conjoin([up_to, graph.negate(before)]), compare(context, b, a)[0]
        found += [("<", [*extra, before]), ("=", [*extra, tie]), (">", [*extra, after])]
    return found


def _ordered(signs: str) -> Callable[..., Iterator[Any]]:
    def solve(context: Context, left: Term, right: Term) -> Iterator[Any]:
        graph = context.engine.graph
        found = yield from _signs(context, left, right)
        yield left, right, graph.disjoin([graph.conjoin(nodes) for s, nodes in found if s in signs])

    return solve


for _name in "@<", "@>", "@=<", "@>=":
    builtin(2, _name)(_ordered(_name))


@builtin(3, "compare")
def _compare(context: Context, _sign: Term, left: Term, right: Term) -> Iterator[Any]:
    for sign, conditions in (yield from _signs(context, left, right)):
        yield sign, left, right, *conditions


def _constants(context: Context, terms: list[Term]) -> Task[list[Sorted]]:
    """The terms in each case of the names and symbolic numbers that could make two equal."""
    found = []
    for values, state in (yield from valued(context, terms, ties_matter=True)):
        for known, case in split(context.engine, context.table, tuple(values), state):
            found.append(Sorted(list(known), case[1][len(context.state[1]) :]))
    return found


@builtin(2, "list_to_set", reads=[0])
def _list_to_set(context: Context, listed: Term, _distinct: Term) -> Iterator[Any]:
    for items, conditions, _ in (yield from _constants(context, context.items(listed))):
        yield listed, make_list(list(dict.fromkeys(items))), *conditions


@builtin(3, "enum_groups", reads=[0])
def _groups(context: Context, listed: Term, _key: Term, _values: Term) -> Iterator[Any]:
    pairs = []
    for pair in context.items(listed):
        pairs.append(pair.args if has_functor(pair, ",", 2) else split_list(pair)[0])
        if len(pairs[-1]) != 2:
            raise context.wrong("(Key, Value) pairs", pair)
    for keys, conditions, _ in (yield from _constants(context, [key for key, _ in pairs])):
        groups: dict[Term, list[Term]] = {}
        for key, (_, value) in zip(keys, pairs, strict=True):
            groups.setdefault(key, []).append(value)
        yield from ((listed, key, make_list(values), *conditions) for key, values in groups.items())
