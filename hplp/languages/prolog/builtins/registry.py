"""How a built-in is declared and run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hplp.languages.prolog.database import Signature
from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.sublists import Members, members_of
from hplp.languages.prolog.engine.tables import AnswerTable, State, Task
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.random.matching import Matcher
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NIL,
    OPEN,
    Term,
    Variable,
    is_symbolic,
    make_list,
    rewrite,
    split_list,
    subterms,
)
from hplp.languages.prolog.unification import Frame, Key, fresh, resolve
from hplp_solver.errors import LimitError, ModelError, UnsupportedError

MAX_LENGTH = 2_000_000  # Of a list or an atom that a built-in makes.
# Each solution is a tuple that the arguments unify with, then any conditions on it, as nodes.
# A generator may also run a Task, by `yield from`.
Solutions = bool | Iterable[Any]
Splits = Literal["none", "arguments", "discrete", "all"]
# How a name counts that was passed in a variable and is not written in the goal. "error" is for
# text, where either could be meant unless the program lists the name in a head.
Passed = Literal["value", "name", "error"]
Takes = Callable[[Engine, Term], bool]  # Asked of each item.


class BuiltinPredicate(NamedTuple):
    """`solve` takes a Context and the arguments, with their bound variables replaced."""

    solve: Callable[..., Solutions]
    splits: Splits = "none"  # Which symbolic numbers it must see as constants.
    reads: tuple[int, ...] = ()  # The arguments that it looks at, where a name gives its value.
    passed: Passed = "value"
    generic: bool = False  # Whether it treats an unknown number as it would each of its values.
    takes: Takes | None = None  # Whether it can work on a sublist as the first argument it reads.


@dataclass(slots=True)
class Context:
    engine: Engine
    table: AnswerTable
    step: Step
    state: State
    matcher: Matcher
    built: int = 0

    def fresh(self) -> Variable:
        return fresh(self.state[0])

    def wrong(self, wanted: str, term: Term) -> ModelError:
        goal = self.step.goal
        name = "this goal" if self.step.clause.library else f"{goal.name}/{len(goal.args)}"
        if type(term) is Variable:
            problem = f"{name} needs {wanted}, but {brief(term)} is unbound"
            return ModelError(problem, hint="bind it earlier in the body")
        return ModelError(f"{name} needs {wanted}, but got {brief(term)}")

    def items(self, term: Term) -> list[Term]:
        items, tail = split_list(term)
        if tail != NIL:
            raise self.wrong("a list", term)
        return items

    def members(self, term: Term) -> Members | None:
        """Those of a sublist."""
        symbols = self.engine.symbols
        return members_of(symbols, term) if symbols.has_sublists else None

    def integer(self, term: Term) -> int:
        if type(term) is not int:
            raise self.wrong("an integer", term)
        return term

    def size(self, count: int) -> int:
        """Called before making a term. A recursion that keeps making large ones is a runaway."""
        if count > MAX_LENGTH:
            raise LimitError(f"this would make a term of more than {MAX_LENGTH:,} parts")
        self.built = max(self.built, count)
        return count


BUILTINS: dict[Signature, BuiltinPredicate] = {}


def builtin(
    arity: int,
    *names: str,
    splits: Splits = "none",
    reads: Iterable[int] = (),
    passed: Passed = "value",
    generic: bool = False,
    takes: Takes | None = None,
) -> Callable[[Any], Any]:
    def register(solve: Callable[..., Solutions]) -> Callable[..., Solutions]:
        made = BuiltinPredicate(solve, splits, tuple(reads), passed, generic, takes)
        BUILTINS.update({(name, arity): made for name in names})
        return solve

    return register


class Invoke(Step):
    def __init__(self, builtin: BuiltinPredicate, terms: Sequence[Term]) -> None:
        self.builtin, self.terms = builtin, terms

    def inspected(self, engine: Engine, table: AnswerTable, frame: Frame) -> Sequence[Term]:
        if takes := self.builtin.takes:
            place = self.builtin.reads[0]
            members = members_of(engine.symbols, resolve(self.terms[place], frame))
            if members and all(takes(engine, item) for item, _ in members):
                return [term for i, term in enumerate(self.terms) if i != place]
        return self.terms

    def run(self, engine: Engine, table: AnswerTable, states: list[State]) -> Task[list[State]]:
        out: list[State] = []
        builtin, built = self.builtin, 0
        matcher = Matcher(engine, table, () if self.clause.library else self.terms)
        for whole in states:
            cases = [(tuple([resolve(term, whole[0]) for term in self.terms]), whole)]
            if (
                engine.attempt.generic
                and not builtin.generic
                and any(map(is_symbolic, cases[0][0]))
            ):
                raise UnsupportedError("a built-in could tell an unknown number from its values")
            if builtin.reads and engine.database.variables:
                cases = yield from self._read(matcher, *cases[0])
            if builtin.splits != "none" and any(is_symbolic(a) for args, _ in cases for a in args):
                how = builtin.splits == "discrete", builtin.splits == "arguments"
                cases = [new for case in cases for new in split(engine, table, *case, *how)]
            for args, (frame, condition) in cases:
                engine.budget.check()
                context = Context(engine, table, self, (frame[:], condition), matcher)
                yield from self._solve(context, args, out)
                built = max(built, context.built)
        table.depth += min(built >> 3, 1000)
        return out

    def _solve(self, context: Context, args: Key, out: list[State]) -> Task[None]:
        engine, state, arity = context.engine, context.state, len(args)
        solutions = self.builtin.solve(context, *args)
        if isinstance(solutions, bool):
            solutions = [args] * solutions
        for solution in solutions:
            if isinstance(solution, AnswerTable):
                yield solution
            elif new := match(engine, state, args, solution):
                if new := given(engine, new, *solution[arity:]):
                    out.append(new)
                    if len(out) % 1024 == 0:
                        engine.budget.check()
            elif engine.database.variables:
                sides = make_list(args), make_list(solution[:arity])
                found = yield from context.matcher.unify(state, *sides)
                out += filter(None, (given(engine, each, *solution[arity:]) for each in found))

    def _read(self, matcher: Matcher, args: Key, state: State) -> Task[list[tuple[Key, State]]]:
        """Puts values in place of the names that the built-in must look at."""
        done, waiting = [], [(args, state, self.builtin.reads)]
        while waiting:
            args, state, positions = waiting.pop()
            if not positions:
                done.append((args, state))
            elif (name := self._name(matcher, args[positions[0]], state)) is None:
                waiting.append((args, state, positions[1:]))
            else:
                again = positions[self.builtin.passed != "error" :]
                for value, case in reversed((yield from matcher.fetch(state, name, False))):
                    new = list(args)
                    new[positions[0]] = rewrite(args[positions[0]], {name: value}.get)
                    waiting.append((tuple(new), case, again))
        return done

    def _name(self, matcher: Matcher, arg: Term, state: State) -> Term | None:
        engine, passed = matcher.engine, self.builtin.passed
        inside = passed == "error" and engine.declared.within(arg)
        for name in subterms(
            [arg], lambda term: bool(inside) and not engine.declared.is_name(term)
        ):
            if type(name) in OPEN or not engine.declared.is_name(name):
                continue
            if matcher.is_written(name, state) and not engine.labels.is_value(name):
                return name
            if passed == "name" or engine.labels.is_value(name):
                continue
            if passed == "value":
                return name
            if not engine.declared.is_listed(name):
                raise UnsupportedError(
                    f"this goal could read {brief(name)} as a name or as its value",
                    hint=f"for the value, fetch it first with `Name ~= V`; for the name, "
                    f"list it in a fact such as variable({brief(name)})",
                )
        return None
