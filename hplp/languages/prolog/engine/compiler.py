"""Compiles a clause, when it is first used, to a chain of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from hplp.languages.prolog import scope
from hplp.languages.prolog.builtins import BUILTINS, library
from hplp.languages.prolog.builtins.registry import Builtin, Invoke
from hplp.languages.prolog.database import (
    Choice,
    Clause,
    Declaration,
    Predicate,
    Signature,
    nearest,
)
from hplp.languages.prolog.engine.calls import Apply, Arguments, Call, Conclude, given, match
from hplp.languages.prolog.engine.choices import Choose
from hplp.languages.prolog.engine.equalities import fetch_ordered
from hplp.languages.prolog.engine.goals import GOALS, alternatives
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import State, Table, Task
from hplp.languages.prolog.engine.usage import identifying
from hplp.languages.prolog.loader import RESERVED
from hplp.languages.prolog.random.definitions import Define, Offer
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    OPEN,
    Term,
    Variable,
    compound,
    is_callable,
    make_list,
    occurrences,
    operands,
    parts,
    rename,
    signature,
    variables,
)
from hplp.languages.prolog.unification import Frame, Ties, import_key, unify
from hplp_solver.errors import HplpError, ModelError

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine


class Code:
    def __init__(self, head: Sequence[Term], template: Frame, first: Step) -> None:
        self.template, self.first = template, first
        seen: set[Variable] = set()
        self.head: list[tuple[Term, int]] = []  # With the slot, for a variable's first occurrence.
        for term in head:
            self.head.append(
                (term, term.index if type(term) is Variable and term not in seen else -1)
            )
            seen.update(occurrences(term))

    def enter(self, engine: Engine, table: Table) -> State | None:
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
        self, engine: Engine, table: Table, loose: tuple[int, ...]
    ) -> Task[list[State]]:
        """For a head that differs from the call as syntax. Names count as values at `loose`."""
        frame = self.template[:]
        table.step = self.first
        args, head = import_key(table.key, frame), [term for term, _ in self.head]
        exact = [i for i, arg in enumerate(args) if arg is not None and i not in loose]
        state = match(engine, (frame, ()), [head[i] for i in exact], [args[i] for i in exact])
        if state is None:
            return []
        sides = (make_list([terms[i] for i in loose]) for terms in (head, args))
        return (yield from Matcher(engine, table, is_head=True).unify(state, *sides))


class Fault(Step):
    """A goal that is a mistake only if it is reached, as in a driver clause that never runs."""

    def __init__(self, error: Callable[[], HplpError]) -> None:
        self.error = error

    def run(self, engine: Engine, table: Table, states: list[State]) -> list[State]:
        raise self.error()


class Procedures:
    """Finds what a goal refers to: the program's predicate, else a built-in or the library's."""

    def __init__(self, engine: Engine, builtins: Mapping[Signature, Builtin]) -> None:
        self.engine, self.database = engine, engine.database
        self.builtins = {**BUILTINS, **builtins}
        self._library: dict[Signature, Predicate] | None = None
        self._auxiliaries: dict[Term, Predicate] = {}

    def compile(self, clause: Clause) -> Code:
        clause.code = Compiler(self, clause).code()
        return clause.code

    def predicate(self, found: Signature, from_library: bool = False) -> Predicate | None:
        if not from_library and found in self.database.relations:
            return self.database.relations[found]
        if found in GOALS or found in self.builtins:
            return None
        if self._library is None:
            self._library = library.load()
        return self._library.get(found)

    def is_goal(self, term: Term) -> bool:
        found = signature(term)
        known = found in GOALS or found in self.builtins or found in RESERVED
        return found is not None and (known or self.predicate(found) is not None)

    def dynamic(self, goal: Term, caller: Clause) -> tuple[Predicate, Sequence[Term]]:
        """The predicate and arguments for a goal that was built at run time."""
        name, args = parts(goal)
        if predicate := self.predicate((name, len(args))):
            return predicate, args
        if (name, len(args)) in self.builtins or name in COMPARISONS or name == "is":
            key = name, len(args), caller
            if key not in self._auxiliaries:  # One clause serves every such call.
                slots = tuple(Variable(f"_#{i}") for i in range(len(args)))
                general = compound(name, slots)
                self._auxiliaries[key] = enclose(general, slots, caller.statement, caller.library)
            return self._auxiliaries[key], args
        free = variables(goal)
        return self.auxiliary(goal, free, caller.statement), free

    def auxiliary(self, goal: Term, head: Sequence[Variable], statement: Statement) -> Predicate:
        """A predicate with `goal` as its body, the same one for goals that differ only in names."""
        order = {v: Variable("", i) for i, v in enumerate(variables(*head, goal))}
        key = rename(goal, order.__getitem__), len(head)
        if key not in self._auxiliaries:
            self._auxiliaries[key] = enclose(goal, head, statement)
        return self._auxiliaries[key]

    def unknown(self, goal: Term) -> HplpError:
        name, args = parts(goal)
        if name == ":" and len(args) == 2:
            return scope.qualified(goal)
        if name in scope.GOALS:
            return scope.refuse(scope.GOALS[name])
        if (name, len(args)) in self.database.variables:
            problem = f"{brief(goal)} is a random variable, not a goal"
            return ModelError(problem, hint=f"test its value, as in {brief(goal)} ~= true")
        if name == "=>":
            return ModelError("there is no comparison `=>`", hint="write >= or =<")
        if name in ("~", "::", "<-", ":-", ":="):
            hints = {"~": "test a value with ~=", "<-": "put a space between < and a minus sign"}
            hint = hints.get(name, "end the clause before it with a full stop")
            return ModelError(f"`{name}` belongs in a clause's head, not in a goal", hint=hint)
        known = [*self.builtins, *GOALS, *(self._library or ())]
        own = [*self.database.relations, *self.database.variables]
        hint = nearest(name, len(args), own) or nearest(name, len(args), known)
        hint = hint or f"define it, or write `:- dynamic {name}/{len(args)}.` to let it fail"
        return ModelError(f"no clause defines {name}/{len(args)}", hint=hint)


def enclose(
    goal: Term, head: Sequence[Term], statement: Statement, library: bool = False
) -> Predicate:
    predicate = Predicate("", len(head), "auxiliary")
    for body in alternatives(goal):
        predicate.add(Clause(tuple(head), body, statement, library=library))
    return predicate


class Compiler:
    def __init__(self, procedures: Procedures, clause: Clause) -> None:
        self.procedures, self.engine, self.clause = procedures, procedures.engine, clause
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
        return found and self.procedures.predicate(found, self.clause.library)

    def code(self) -> Code:
        steps: list[Step] = []
        for goal in self.goals:
            made = self.steps(goal)
            for step in made:
                step.goal = goal
            steps += made
        origin = self.clause.origin
        if isinstance(origin, Choice):
            steps.append(Choose(origin, self.extra, identifying(self.extra, self.goals)))
        if isinstance(origin, Declaration):
            steps = [Offer(), *steps, Define(origin, self.extra, self.arguments(self.head))]
        else:
            steps.append(Conclude(self.arguments(self.head)))
        for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
            step.clause, step.next = self.clause, following
        return Code(self.head, self.template, steps[0])

    def steps(self, goal: Term) -> list[Step]:
        if not is_callable(goal):
            return [Apply(goal)]
        name, args = parts(goal)
        found, procedures = (name, len(args)), self.procedures
        if predicate := self.called(goal):
            return [Call(predicate, self.arguments(args))]
        if found in procedures.builtins:
            fetches, args = fetch_ordered(self, name, args)
            return [*fetches, Invoke(procedures.builtins[found], args)]
        if found in GOALS:
            return GOALS[found](self, *args)
        fails = procedures.database.unknown_fails or name in procedures.database.empty_tables
        if fails and name not in scope.GOALS and name != ":":
            return self.steps("fail")
        return [Fault(lambda: procedures.unknown(goal))]
