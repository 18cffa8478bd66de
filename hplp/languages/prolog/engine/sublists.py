"""Lists whose members are each there only under a condition, as `findall` and `include` give.

One such term stands for up to 2 ** n lists. It may be passed on, counted, added up and sorted as
it is. Before any other step looks at it, the state is split into a case for each possible list.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from hplp.languages.prolog.engine.tables import Rows, State, disjoined
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    OPTIONAL,
    Symbolic,
    Term,
    Variable,
    compound,
    has_functor,
    is_symbolic,
    make_list,
    replaced,
    split_list,
    subterms,
)
from hplp.languages.prolog.unification import Key, resolve
from hplp_solver.budget import Budget
from hplp_solver.errors import LimitError
from hplp_solver.ir.nodes import Node, postorder

MAX_LISTS = 1 << 17
COUNT_INSTEAD = "count with atleast/2 or aggregate_all/3, or use the list only in length/2"

Members = list[tuple[Term, Node]]  # Each with the condition under which it is one.


def sublist(symbols: Symbols, members: Members, tail: Term = NIL) -> Term:
    for item, node in reversed(members):
        if node is symbols.graph.true:
            tail = compound(CONS, (item, tail))
        else:
            tail, symbols.has_sublists = compound(OPTIONAL, (item, tail, Symbolic(node))), True
    return tail


def members_of(symbols: Symbols, term: Term) -> Members | None:
    """None unless it is a list with an optional member."""
    found, true = list[tuple[Term, Node]](), symbols.graph.true
    while is_symbolic(term) or (found and term != NIL):
        if not (has_functor(term, CONS, 2) or has_functor(term, OPTIONAL, 3)):
            return None
        item, term, *condition = term.args
        found.append((item, condition[0].node if condition else true))
    return found if any(node is not true for _, node in found) else None


def first_in(terms: Iterable[Term]) -> Term | None:
    return next((t for t in subterms(terms, is_symbolic) if has_functor(t, OPTIONAL, 3)), None)


def expanded(
    symbols: Symbols, budget: Budget, state: State, terms: Sequence[Term], compared: bool = False
) -> list[State]:
    """The state in each case of the sublists in `terms`."""
    sides = [resolve(term, state[0]) for term in terms] if compared else []
    if NIL in sides and has_functor(old := sides[sides[0] == NIL], OPTIONAL, 3):
        # Where it has a member, it differs from the empty list as it stands.
        some = symbols.graph.disjoin(node for _, node in members_of(symbols, old) or ())
        empty = replaced([resolve(term, state[0]) for term in state[0]], old, NIL)
        return [(state[0], (*state[1], some)), (empty, (*state[1], symbols.graph.negate(some)))]
    if NIL in sides:
        return [state]
    done, waiting = [], [state]
    while waiting:
        frame, condition = waiting.pop()
        if (old := first_in(resolve(term, frame) for term in terms)) is None:
            done.append((frame, condition))
            continue
        frame = [resolve(term, frame) for term in frame]
        for new, node in reversed(possible_lists(symbols, budget, members_of(symbols, old) or [])):
            waiting.append((replaced(frame, old, new), (*condition, node)))
    return done


def plain_rows(symbols: Symbols, budget: Budget, rows: Rows) -> Iterator[tuple[Key, Node | None]]:
    for args, node in rows:
        slots = [Variable("", i) for i in range(len(args))]
        for frame, parts in expanded(symbols, budget, (list(args), ()), slots):
            yield tuple(frame), symbols.graph.conjoin([node or symbols.graph.true, *parts])


def possible_lists(symbols: Symbols, budget: Budget, members: Members) -> Members:
    """One list for each set of members that can be there together."""
    from hplp_solver.regions import satisfiable  # Most programs never need it.

    graph, seen, related = symbols.graph, set[Node](), []
    for _, node in members:
        below = postorder([node], lambda part: part not in seen)
        related.append(not seen.isdisjoint(below))
        seen.update(part for part in below if not symbols.is_constant(part))
    pairs = zip(members, related, strict=True)
    free = {item for (item, node), tied in pairs if not (tied or node is graph.true)}
    lists: dict[Term, Node] = {NIL: graph.true}  # Reversed, so that they share their tails.
    for (item, node), tied in zip(members, related, strict=True):
        grown: Members = []
        for items, before in lists.items():
            budget.check()
            for longer, test in (compound(CONS, (item, items)), node), (items, graph.negate(node)):
                if (both := graph.conjoin([before, test])) is graph.false:
                    continue
                if not tied or satisfiable(graph, both, budget) is not False:
                    grown.append((longer, both))
        lists = disjoined(graph, grown)
        if max(len(lists), 1 << len(free)) > MAX_LISTS:
            problem = f"these uncertain solutions make more than {MAX_LISTS:,} possible lists"
            raise LimitError(problem, hint=COUNT_INSTEAD)
    return [(make_list(split_list(items)[0][::-1]), node) for items, node in lists.items()]
