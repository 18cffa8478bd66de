"""Compiles a clause, when it is first used, to a chain of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from hplp.languages.prolog.database import (
    Choice,
    Clause,
    Declaration,
    Predicate,
)
from hplp.languages.prolog.engine.arguments import Arguments
from hplp.languages.prolog.engine.calls import Conclude, given, match
from hplp.languages.prolog.engine.choices import Choose
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.engine.usage import identifying
from hplp.languages.prolog.random.definitions import DeclarationStart, Define
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.terms import (
    OPEN,
    Term,
    Variable,
    has_functor,
    make_list,
    occurrences,
    operands,
    rename,
    signature,
)
from hplp.languages.prolog.unification import Frame, Ties, import_key, unify


class Code:
    def __init__(self, head: Sequence[Term], template: Frame, first: Step) -> None:
        self.template, self.first = template, first
        seen: set[Variable] = set()
        self.head: list[tuple[Term, int]] = []  # With the slot, for a variable's first occurrence.
        for term in head:
            self.head.append(
                (term, term.index if type(term) is Variable and term not in seen else -1)
            )
            seen.update(occurrences(term) if type(term) in OPEN else ())

    def enter(self, engine: Engine, table: AnswerTable) -> State | None:
        frame = self.template[:]
        ties: Ties = []
        args = table.key if table.ground else import_key(table.key, frame)
        for (term, slot), value in zip(self.head, args):  # noqa: B905 - `strict` is slow
            if slot >= 0:
                frame[slot] = value
            elif value is None or value is term:
                continue
            elif type(value) in (str, int) and type(term) in (str, int):
                if value != term:
                    return None
            else:
                table.step = self.first
                if not unify(term, value, frame, ties):
                    return None
        return given(engine, (frame, ()), engine.symbols.tie(ties)) if ties else (frame, ())

    def enter_by_value(
        self, engine: Engine, table: AnswerTable, loose: tuple[int, ...]
    ) -> Task[list[State]]:
        frame = self.template[:]
        table.step = self.first
        args, head = import_key(table.key, frame), [term for term, _ in self.head]
        exact = [i for i, arg in enumerate(args) if arg is not None and i not in loose]
        state = match(engine, (frame, ()), [head[i] for i in exact], [args[i] for i in exact])
        if state is None:
            return []
        sides = (make_list([terms[i] for i in loose]) for terms in (head, args))
        return (yield from Matcher(engine, table, is_head=True).unify(state, *sides))


def _is_conditional(goal: Term) -> bool:
    return signature(goal) in (("->", 2), ("*->", 2))


def alternatives(goal: Term) -> list[Term]:
    """The branches of a disjunction; an if-then-else stays whole."""
    found = []
    while has_functor(goal, ";", 2) and not _is_conditional(goal.args[0]):
        found.append(goal.args[0])
        goal = goal.args[1]
    return [*found, goal]


def enclose(
    goal: Term, head: Sequence[Term], statement: Statement, library: bool = False
) -> Predicate:
    predicate = Predicate("", len(head), "auxiliary")
    for body in alternatives(goal):
        predicate.add(Clause(tuple(head), body, statement, library=library))
    return predicate


class Compiler:
    def __init__(
        self, engine: Engine, clause: Clause, translate: Callable[[Compiler, Term], list[Step]]
    ) -> None:
        self.engine, self.clause, self._translate = engine, clause, translate
        self.template: Frame = []
        self._slots: dict[Variable, Variable] = {}
        origin = clause.origin
        self.extra: list[Term] = []  # The heads and probabilities, or the names and distribution.
        if isinstance(origin, Choice):  # Every head's clause numbers its variables alike.
            self.extra = [self.local(term) for term in (*origin.heads, *origin.probabilities)]
        elif isinstance(origin, Declaration):
            self.extra = [self.local(term) for term in (*origin.names, origin.distribution)]
        self.head = [self.local(term) for term in clause.head]
        self.goals = [self.local(goal) for goal in operands(clause.body, ",") if goal != "true"]
        self._uses: Counter[Variable] | None = None

    def local(self, term: Term) -> Term:
        return rename(term, self.slot) if type(term) in OPEN else term

    def slot(self, variable: Variable) -> Variable:
        if variable not in self._slots:
            self._slots[variable] = Variable(variable.name, len(self.template))
            self.template.append(None)
        return self._slots[variable]

    def temporary(self) -> Variable:
        return self.slot(Variable(f"_#t{len(self.template)}"))

    def arguments(self, terms: Sequence[Term]) -> Arguments:
        return Arguments(terms, self.template)

    def shared(self, goal: Term) -> list[Variable]:
        """The variables of `goal` that also occur elsewhere in the clause."""
        if self._uses is None:
            self._uses = Counter(occurrences(*self.extra, *self.head, *self.goals))
        return [v for v, count in Counter(occurrences(goal)).items() if self._uses[v] != count]

    def apart(self, goal: Term, head: Sequence[Term]) -> tuple[Predicate, Arguments]:
        """Makes a part of the body a predicate of its own, so that it has tables."""
        clause = self.clause
        return enclose(goal, head, clause.statement, clause.library), self.arguments(head)

    def called(self, goal: Term) -> Predicate | None:
        found = signature(goal)
        return found and self.engine.procedures.predicate(found, self.clause.library)

    def code(self) -> Code:
        steps: list[Step] = []
        for goal in self.goals:
            made = self.steps(goal)
            for step in made:
                step.goal = goal
            steps += made
        origin = self.clause.origin
        if isinstance(origin, Choice):
            own = self.engine.database.relations
            identity = identifying(self.extra, self.goals, own) if self._slots else []
            steps.append(Choose(origin, self.extra, identity))
        if isinstance(origin, Declaration):
            steps = [
                DeclarationStart(),
                *steps,
                Define(origin, self.extra, self.arguments(self.head)),
            ]
        else:
            steps.append(Conclude(self.arguments(self.head)))
        following = steps[-1]
        for step in reversed(steps):
            step.clause, step.next, following = self.clause, following, step
        return Code(self.head, self.template, steps[0])

    def steps(self, goal: Term) -> list[Step]:
        return self._translate(self, goal)
