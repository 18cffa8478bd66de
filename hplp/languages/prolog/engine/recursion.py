"""Tells which recursive calls may belong to an endless recursion, and so are charged for."""

from __future__ import annotations

from hplp.languages.prolog.database import Database, Predicate
from hplp.languages.prolog.engine.tables import AnswerTable
from hplp.languages.prolog.terms import Structure, Term

ANCESTORS = 64  # How far up to look for the same predicate.
FEW_CALLS = 16  # Of one predicate. Fewer are cheap even if they double at each level.


def is_novel(term: Term, database: Database) -> bool:
    return term is not None and type(term) is not str and term not in database.constants


def is_charged(table: AnswerTable, database: Database) -> bool:
    previous = table.parent
    for _ in range(ANCESTORS):
        if previous is None or previous.predicate is table.predicate:
            break
        previous = previous.parent
    if previous is None or previous.predicate is not table.predicate:
        return False
    if table.doubt == previous.doubt:
        return False
    sizes, lows = list(map(_size, table.key)), previous.lows or list(map(_size, previous.key))
    table.lows = list(map(min, sizes, lows))
    if table.lows != lows:
        return False
    pairs = zip(table.key, previous.key, strict=True)
    return previous.fresh or any(new != old and is_novel(new, database) for new, old in pairs)


def is_bushy(call: AnswerTable, calls: int) -> bool:
    """Whether a predicate has had far more calls than it is deep. It looks when they double."""
    if calls < FEW_CALLS or calls.bit_count() > 1:
        return False
    depth, above = 0, call.parent
    while above:
        depth, above = depth + (above.predicate is call.predicate), above.parent
    return 0 < depth < calls / 2


def recursions(call: AnswerTable | None) -> list[AnswerTable]:
    """The outermost call of each predicate that recurs on the way to a call, commonest first."""
    calls: dict[Predicate, list[AnswerTable]] = {}
    while call:
        if call.predicate.kind == "relation":
            calls.setdefault(call.predicate, []).append(call)
        call = call.parent
    return [own[-1] for own in sorted(calls.values(), key=len, reverse=True) if len(own) > 1]


def _size(term: Term) -> float:
    if type(term) is int:
        return abs(term)
    return term.depth if isinstance(term, Structure) else 0
