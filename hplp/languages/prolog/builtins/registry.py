"""How a built-in is declared and run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hplp.languages.prolog.database import Signature
from hplp.languages.prolog.engine.calls import given, match
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.engine.tables import State, Table
from hplp.languages.prolog.numbers.splitting import split
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import NIL, Term, Variable, is_symbolic, split_list
from hplp.languages.prolog.unification import fresh, resolve
from hplp_solver.errors import LimitError, ModelError

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine

MAX_LENGTH = 2_000_000  # Of a list or an atom that a built-in makes.
# Each solution is a tuple that the arguments unify with, then any conditions on it, as nodes.
Solutions = bool | Iterable[tuple[Any, ...]]
Splits = Literal["none", "arguments", "discrete", "all"]


class Builtin(NamedTuple):
    """`solve` takes a Context and the arguments, with their bound variables replaced."""

    solve: Callable[..., Solutions]
    splits: Splits = "none"  # Which symbolic numbers it must see as constants.


@dataclass(slots=True)
class Context:
    engine: Engine
    table: Table
    step: Step
    state: State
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


BUILTINS: dict[Signature, Builtin] = {}


def builtin(arity: int, *names: str, splits: Splits = "none") -> Callable[[Any], Any]:
    def register(solve: Callable[..., Solutions]) -> Callable[..., Solutions]:
        BUILTINS.update({(name, arity): Builtin(solve, splits) for name in names})
        return solve

    return register


class Invoke(Step):
    def __init__(self, builtin: Builtin, terms: Sequence[Term]) -> None:
        self.builtin, self.terms = builtin, terms

    def run(self, engine: Engine, table: Table, states: list[State]) -> list[State]:
        out, (solve, splits), arity = [], self.builtin, len(self.terms)
        built = 0
        for whole in states:
            cases = [(tuple([resolve(term, whole[0]) for term in self.terms]), whole)]
            if splits != "none" and any(map(is_symbolic, cases[0][0])):
                cases = split(engine, table, *cases[0], splits == "discrete", splits == "arguments")
            for args, (frame, condition) in cases:
                engine.budget.check()
                state = frame[:], condition
                context = Context(engine, table, self, state)
                solutions = solve(context, *args)
                if isinstance(solutions, bool):
                    solutions = [args] * solutions
                for solution in solutions:
                    new = match(engine, state, args, solution)
                    if new and (new := given(engine, new, *solution[arity:])):
                        out.append(new)
                        if len(out) % 1024 == 0:
                            engine.budget.check()
                built = max(built, context.built)
        table.depth += min(built >> 3, 1000)
        return out
