"""The steps that run a declaration's clause, and DC's fresh draws."""

from __future__ import annotations

from collections.abc import Sequence

from hplp.languages.prolog.database import Declaration, all_plain
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random import credal
from hplp.languages.prolog.random.assembly import GroundLaw, RandomValue
from hplp.languages.prolog.random.laws import Reader, weighted_items
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import Compound, Term, make
from hplp.languages.prolog.unification import Frame, is_ground, resolve
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node


class DeclarationStart(Step):
    """Starts a declaration's body, unless an earlier declaration is certain to apply.

    A clause for this name alone still runs, so that it can be reported if it is hidden.
    """

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        settled = table.ground and any(answer.certain for answer in table.answers)
        return [] if settled and not all_plain(self.clause.head) else states


class Define(Step):
    """Ends a declaration's body. A ground name gets a law; an open one just finds its instances."""

    def __init__(self, declaration: Declaration, terms: list[Term], head: Arguments) -> None:
        self.head, self.names, self.distribution = head, terms[:-1], terms[-1]
        self._shared: GroundLaw | None = None  # A law that is the same for every instance.

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        return [*self.names, self.distribution]

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        if not table.ground:
            for state in states:
                self._list(engine, table, state)
            return []
        for state in states:
            law = self._shared or (yield from self._law(engine, table, state))
            table.add((law,), state[1])
            table.done = False  # The other ways in which a body holds are still to be checked.
        return []

    def _list(self, engine: Engine, table: AnswerTable, whole: State) -> None:
        args = self.head.key(whole[0])
        if not is_ground(args):
            caller = table.site.span() if table.site else None
            raise ModelError(
                f"the name {brief(table.predicate.atom(args))} has an unbound argument",
                caller,
                "bind it first, or let the declaration's body list the values that it takes",
            )
        for name, state in split(engine, table, args, whole):
            table.add(name, state[1])

    def _law(self, engine: Engine, table: AnswerTable, state: State) -> Task[GroundLaw]:
        reader = Reader(engine, table, state, self.clause)
        distribution = resolve(self.distribution, state[0])
        items = weighted_items(distribution)
        if items and credal.is_credal(items):
            names = tuple(resolve(name, state[0]) for name in self.names)
            nodes = yield from credal.variables(reader, self.clause, names, items)
            return reader.made(None, [], [nodes[self.clause.position]])
        if len(self.names) > 1:
            hint = "declare one vector, and fetch its parts with v ~= [X, Y]"
            raise ModelError("only a credal definition can declare several names", hint=hint)
        law = yield from reader.law(distribution)
        if type(self.distribution) is Compound and not engine.declared.within(distribution):
            self._shared = law
        return law


class Draw(Step):
    """sample/2 and true/1. Each chain of calls that leads here has a variable of its own."""

    def __init__(self, distribution: Term, target: Term) -> None:
        self.distribution, self.target = distribution, target

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        table.draws()
        out, graph = [], engine.graph
        for state in states:
            tag = _extend(engine, path_of(engine, table), self, state[0])
            law = yield from Reader(engine, table, state, tag).law(self.distribution)
            name = make("sample", resolve(self.distribution, state[0]))
            guard = graph.conjoin(part for part in state[1] if isinstance(part, Node))
            node = law.variable(engine, name, self.span(), guard)
            if law.family and law.values and node.args:
                graph.labels.setdefault(node, name)
            value = RandomValue(node, graph.defined(node), law.floats)
            target = resolve(self.target, state[0])
            out += yield from Matcher(engine, table).deliver(state, value, target, symbolic=False)
        return out


class Gensym(Step):
    """gensym/2. As with a draw, each chain of calls that leads here gets an atom of its own."""

    def __init__(self, base: Term, target: Term) -> None:
        self.base, self.target = base, target

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> list[State]:
        table.draws()
        out = []
        for state in states:
            if type(base := resolve(self.base, state[0])) is not str:
                raise ModelError(f"gensym/2 needs an atom, but got {brief(base)}")
            numbers = engine.memo.setdefault(Gensym, {})
            call = _extend(engine, path_of(engine, table), self, state[0])
            atom = f"{base}{numbers.setdefault(call, len(numbers) + 1)}"
            out.append(match(engine, state, [self.target], [atom]))
        return list(filter(None, out))


def _extend(engine: Engine, path: object, step: object, frame: Frame | None) -> int:
    paths = engine.memo.setdefault(Draw, {})
    return paths.setdefault((path, step, *(frame or ())), len(paths))


def path_of(engine: Engine, table: AnswerTable) -> int:
    """Numbers the chain of calls from a query or a declaration, alike in every grounding."""
    chain = []
    while table.path is None and table.site and table.parent and not table.predicate.draws_once:
        chain.append(table)
        table = table.parent
    if table.path is None:
        table.path = _extend(engine, None, table.predicate, list(table.key))
    path = table.path
    for link in reversed(chain):
        path = link.path = _extend(engine, path, link.site, link.frame)
    return path


def new_path(engine: Engine, owner: object) -> int:
    """A chain of calls that starts apart from all others."""
    return _extend(engine, None, owner, [object()])


def starts_at(engine: Engine, path: int, owner: object) -> bool:
    links = list(engine.memo[Draw])
    while links[path][0] is not None:
        path = links[path][0]
    return links[path][1] is owner
