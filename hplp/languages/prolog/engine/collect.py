"""findall and all: one list for each set of solutions that can hold together."""

from __future__ import annotations

from hplp.languages.prolog.database import Predicate
from hplp.languages.prolog.engine.aggregates import instances
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import given
from hplp.languages.prolog.engine.control import Subgoal
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.sublists import Members, possible_lists, sublist
from hplp.languages.prolog.engine.tables import ANSWERS, PROOFS, AnswerTable, State, Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.terms import (
    NIL,
    Term,
    Variable,
)
from hplp.languages.prolog.unification import Frame, fresh, import_key, make_key, resolve
from hplp_solver.ir.tallies import FEW_EVENTS


class Collect(Subgoal):
    """`findall` lists every proof; `all` each instance of the goal, and fails on none."""

    def __init__(
        self,
        predicate: Predicate,
        arguments: Arguments,
        hidden: int,
        template: Term,
        result: Term,
        mode: str,
    ) -> None:
        super().__init__(predicate, arguments)
        self.template, self.result, self.mode = template, result, mode
        self.hidden = hidden

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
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
                for listed, node in self._results(engine, solutions, frame):
                    found = yield from matcher.match((frame, state[1]), self.result, listed)
                    out += filter(None, (given(engine, new, exact, node) for new in found))
        return out

    def _results(self, engine: Engine, solutions: Members, frame: Frame) -> Members:
        graph, may_be_empty = engine.graph, self.mode != "all"
        uncertain = sum(node is not graph.true for _, node in solutions)
        is_free = type(resolve(self.result, frame)) is Variable
        if not uncertain or (uncertain > FEW_EVENTS and is_free):
            exists = graph.true if may_be_empty else graph.disjoin(node for _, node in solutions)
            return [(sublist(engine.symbols, solutions), exists)]
        lists = possible_lists(engine.symbols, engine.budget, solutions)
        return [(listed, node) for listed, node in lists if listed != NIL or may_be_empty]

    def _solutions(
        self, engine: Engine, state: State, callee: AnswerTable, frame: Frame
    ) -> Members:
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
