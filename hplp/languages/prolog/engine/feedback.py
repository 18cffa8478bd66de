"""Makes one answer of several that exclude each other, where they would multiply at each level.

A policy such as "reorder if last week's stock is low" would have an answer for each history. As one
number for each step it is a chain, which the planner can cut into links. A filter or a map over a
long list would have an answer for each possible list.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hplp.languages.prolog.engine.exclusion import are_exclusive, chosen, common
from hplp.languages.prolog.engine.sublists import sublist
from hplp.languages.prolog.engine.tables import ANSWERS, AnswerTable, TabledAnswer
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    NUMERIC,
    OPTIONAL,
    Symbolic,
    Term,
    has_functor,
    is_symbolic,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.ir.nodes import Node, Sum
from hplp_solver.ir.parts import conjuncts

MOST_WAYS = 32  # Each pair of them is compared.
TEST_DEPTH = 6  # How far under a guard to look for the earlier result.
LONG_LIST = 10  # The possible lists of a shorter recursion are few enough to keep apart.


def join_answers(symbols: Symbols, table: AnswerTable) -> None:
    """For a table outside any cycle, once it has all its proofs."""
    answers = table.answers
    if table.cutoff or table.deferred or not table.flat or len(answers) > MOST_WAYS:
        return
    free = [i for i, term in enumerate(table.key) if term is None]
    outputs = [(i, answer.args[i]) for answer in answers if answer.args for i in free]
    numbers = {i for i, term in outputs if type(term) is Symbolic}
    if numbers and table.mode == ANSWERS:
        earlier: set[Node] = symbols.graph.memo.setdefault((join_answers, table.predicate), set())
        _join(symbols, table, sorted(numbers), earlier)
        for term in (answer.args[i] for answer in answers if answer.args for i in numbers):
            if type(term) is Symbolic:
                node = term.node  # A sum of one term is opened by the next sum that reads it.
                earlier.add(node.args[0] if type(node) is Sum and len(node.args) == 1 else node)
    elif table.uncertain:
        lists = {i for i, term in outputs if has_functor(term, CONS, 2)}
        if lists and (any(is_symbolic(term) for _, term in outputs) or table.is_nested(LONG_LIST)):
            _join(symbols, table, sorted(lists), None)


def _join(
    symbols: Symbols, table: AnswerTable, places: list[int], earlier: set[Node] | None
) -> None:
    """Numbers are joined only if their guards read `earlier` ones."""
    groups: dict[Key, list[TabledAnswer]] = {}
    for answer in table.answers:
        rest = tuple(term for i, term in enumerate(answer.args or ()) if i not in places)
        groups.setdefault(rest, []).append(answer)
    graph = symbols.graph
    if table.mode != ANSWERS and len(groups) > 1:  # Joining would change the order of proofs.
        return
    for group in groups.values():
        proofs = [proof for answer in group for proof in answer.proofs]
        if len(group) < 2 or len(proofs) > MOST_WAYS or any(answer.certain for answer in group):
            continue
        shared = common(proofs)
        tests = [[x for x in proof if x not in shared] for proof in proofs]
        guards = list(map(graph.conjoin, tests))
        if earlier is not None and not _reads(guards, earlier):
            continue
        rows = [answer.args or () for answer in group for _ in answer.proofs]
        merge = _list if earlier is None else _number
        joint = {i: merge(symbols, guards, [args[i] for args in rows]) for i in places}
        literals = ([*own, *conjuncts(graph, graph.conjoin(own))] for own in tests)
        if None not in joint.values() and are_exclusive(graph, literals):
            group[0].proofs = [(*shared, graph.disjoin(guards))]
            group[0].args = tuple(joint.get(i, term) for i, term in enumerate(rows[0]))
            table.answers[:] = [answer for answer in table.answers if answer not in group[1:]]


def _number(symbols: Symbols, guards: Sequence[Node], terms: Sequence[Term]) -> Term | None:
    if any(type(t) not in NUMERIC or symbols.non_numbers(symbols.node(t)) for t in terms):
        return None
    options = [([guard], symbols.node(term)) for guard, term in zip(guards, terms, strict=True)]
    return symbols.term(chosen(symbols.graph, options))


def _list(symbols: Symbols, guards: Sequence[Node], lists: Sequence[Term]) -> Term | None:
    """For lists that are one tail, each with at most one item before it."""
    tail = min(lists, key=lambda term: getattr(term, "depth", 0))
    if has_functor(tail, CONS, 2) and all(_extends(term, tail.args[1]) for term in lists):
        tail = tail.args[1]
    longer = [(guard, term) for guard, term in zip(guards, lists, strict=True) if term != tail]
    if not (longer and all(_extends(term, tail) for _, term in longer)):
        return None
    if tail in lists and not _is_closed(tail):
        return None
    when, items = [guard for guard, _ in longer], [term.args[0] for _, term in longer]
    item = items[0] if len(set(items)) == 1 else None
    if item is None and {int, Symbolic}.issuperset(map(type, items)):  # 1.0 would become 1.
        item = _number(symbols, when, items)
    if item is None:
        return None
    graph = symbols.graph
    return sublist(symbols, [(item, graph.disjoin(when) if tail in lists else graph.true)], tail)


def _extends(term: Term, tail: Term) -> bool:
    return has_functor(term, CONS, 2) and term.args[1] == tail


def _is_closed(term: Term) -> bool:
    while has_functor(term, CONS, 2):
        term = term.args[1]
    return term == NIL or has_functor(term, OPTIONAL, 3)


def _reads(guards: Iterable[Node], numbers: set[Node]) -> bool:
    level = set(guards)
    for _ in range(TEST_DEPTH):
        level = {arg for node in level for arg in node.args}
        if not level.isdisjoint(numbers):
            return True
    return False
