"""findall and all: one list for each set of solutions that can hold together."""

from __future__ import annotations

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.aggregates import aggregate, instances
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import given
from hplp.languages.prolog.engine.control import Subgoal
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.tables import ANSWERS, PROOFS, State, Table, Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    NUMERIC,
    Term,
    compound,
    make,
    make_list,
    split_list,
)
from hplp.languages.prolog.unification import fresh, import_key, make_key
from hplp_solver.errors import LimitError
from hplp_solver.ir.nodes import Node, postorder
from hplp_solver.ir.tallies import FEW_EVENTS

MAX_LISTS = 1 << 17
Solutions = list[tuple[Term, Node]]


class Collect(Subgoal):
    """`findall` lists every proof; `all` each instance of the goal, and fails on none.

    If the clause only takes a `reduction` of the list, a stand-in with the same result will do.
    """

    def __init__(
        self,
        predicate: Predicate,
        arguments: Arguments,
        hidden: int,
        template: Term,
        result: Term,
        mode: str,
        reduction: str | None,
    ) -> None:
        super().__init__(predicate, arguments)
        self.template, self.result, self.mode = template, result, mode
        self.hidden, self.reduction = hidden, reduction

    def run(self, engine: Engine, table: Table, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        graph, matcher = engine.graph, Matcher(engine, table, (self.result,))
        for whole in states:
            inputs = self.arguments.key(whole[0])
            for _, state in split(engine, table, inputs, whole, partial=True, shallow=True):
                wanted = PROOFS if self.mode == "findall" else ANSWERS
                callee = yield from self.complete(engine, table, state, wanted)
                frame = state[0][:]
                exact = graph.negate(callee.gap or graph.false)
                solutions = self._solutions(engine, state, callee, frame)
                for listed, node in self._results(engine, solutions):
                    found = yield from matcher.match((frame, state[1]), self.result, listed)
                    out += filter(None, (given(engine, new, exact, node) for new in found))
        return out

    def _results(self, engine: Engine, solutions: Solutions) -> Solutions:
        graph, kind, may_be_empty = engine.graph, self.reduction, self.mode != "all"
        many = sum(node is not graph.true for _, node in solutions) > FEW_EVENTS
        numeric = kind == "count" or all(type(term) in NUMERIC for term, _ in solutions)
        if kind and many and numeric and (found := aggregate(engine, kind, solutions)):
            number, exists = found
            exists = exists if may_be_empty else graph.disjoin(node for _, node in solutions)
            return [(make("$counted", number) if kind == "count" else make_list([number]), exists)]
        lists = _lists(engine, solutions)
        return [(make_list(items), node) for items, node in lists if items or may_be_empty]

    def _solutions(
        self, engine: Engine, state: State, callee: Table, frame: list[Term]
    ) -> Solutions:
        """Copies of the template, whose own variables get new slots in `frame`."""
        graph = engine.graph
        found: list[State] = []
        rows = callee.rows if self.mode == "findall" else instances(engine, callee, self.hidden)
        self.arguments.bind((state[0], ()), callee, rows or (), found)
        keyed = [
            (make_key([self.template], f), nodes[0] if nodes else graph.true) for f, nodes in found
        ]
        return [
            (fresh(frame) if key[0] is None else import_key(key, frame)[0], node)
            for key, node in keyed
        ]


def _lists(engine: Engine, solutions: Solutions) -> list[tuple[list[Term], Node]]:
    graph = engine.graph
    if all(node is graph.true for _, node in solutions):
        return [([term for term, _ in solutions], graph.true)]
    lists: dict[Term, Node] = {NIL: graph.true}  # Reversed, so that they share their tails.
    seen: set[Node] = set()
    for term, node in solutions:
        below = postorder([node], lambda part: part not in seen)
        related = not seen.isdisjoint(below)
        seen.update(part for part in below if not engine.symbols.is_constant(part))
        grown: dict[Term, list[Node]] = {}
        for items, before in lists.items():
            engine.budget.check()
            for longer, test in (compound(CONS, (term, items)), node), (items, graph.negate(node)):
                both = graph.conjoin([before, test])
                if both is not graph.false and not (related and _is_impossible(engine, both)):
                    grown.setdefault(longer, []).append(both)
        if len(grown) > MAX_LISTS:
            raise LimitError(
                f"these uncertain solutions make more than {MAX_LISTS:,} possible lists",
                hint="count them or add them up with aggregate_all/3, instead of collecting them",
            )
        lists = {items: graph.disjoin(nodes) for items, nodes in grown.items()}
    return [(split_list(items)[0][::-1], node) for items, node in lists.items()]


def _is_impossible(engine: Engine, node: Node) -> bool:
    from hplp_solver.regions import satisfiable  # Most programs never need it.

    return satisfiable(engine.graph, node, engine.budget) is False
