"""Decides each waiting comparison as soon as its variables are bound."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hplp.languages.pclp.encoding import Encoding, constant_term, term_constant
from hplp.languages.pclp.functions import Functions, add_constants, compare_constants
from hplp.languages.pclp.syntax import Addition, Datum
from hplp.languages.prolog.terms import OPEN, Term, Variable, occurrences
from hplp.languages.prolog.unification import Frame, resolve, unify
from hplp_solver.errors import LimitError, ModelError
from hplp_solver.ir.nodes import Node

Foresee = Callable[[int], None]  # Is told how many rounds a counter has left.
MAX_WAITING = 1000
MAX_DEPTH = 200  # Of an expression that equations have put together.
MATCHES = "matches"  # The relation between a call's argument and its sum: = without type errors.


class Delays:
    def __init__(self, encoding: Encoding, functions: Functions) -> None:
        self.encoding, self.functions = encoding, functions
        self._distances: dict[int, int] = {}  # Between the sides of each test, when it last ran.

    def settle(
        self, goals: Sequence[Term], frame: Frame, head: Term | None, foresee: Foresee
    ) -> tuple[list[Term], Node] | None:
        """The goals that still wait and the condition of the others, or None if one is false.

        At a rule's end `head` is given: only its variables can still be bound by anyone.
        """
        random: list[Term] = []
        waiting = self._decide(goals, frame, random, foresee)
        while waiting and head is not None and self._substitute(waiting, frame, head):
            waiting = self._decide(waiting, frame, random, foresee)
        if waiting is None:
            return None
        if waiting and head is not None:
            outside = set(occurrences(resolve(head, frame)))
            for goal in waiting:
                if not outside.issuperset(occurrences(goal)):
                    raise self.unbound(goal)
        if len(waiting) > MAX_WAITING:
            span = self._part(waiting[0]).span
            raise LimitError(
                f"more than {MAX_WAITING:,} comparisons wait for their variables", span
            )
        conditions = [self.functions.condition(self.encoding.decode(goal)) for goal in random]
        return waiting, self.functions.graph.conjoin(conditions)

    def unbound(self, goal: Term) -> ModelError:
        part = self._part(goal)
        shown = part.args[1] if part.relation == MATCHES else part
        hint = "add a goal that lists its values; comparisons and sums are checked, never solved"
        return ModelError(f"{shown} has an unbound variable when the proof ends", part.span, hint)

    def _part(self, term: Term) -> Any:
        return self.encoding.parts[term.args[0]]

    def _approach(self, test: int, distance: int, foresee: Foresee) -> None:
        """Tells the grounder that a counting recursion will end, so that it does not cut it off."""
        step = self._distances.get(test, 0) - distance
        self._distances[test] = distance
        if step > 0:
            foresee(distance // step)

    def _fixed(self, term: Term) -> Datum | None:
        """The value of an expression that is ground and not random."""
        if type(term) in OPEN:
            return None
        if constant := term_constant(term):
            return constant
        if type(part := self._part(term)) is not Addition:
            return None
        values = [value for arg in term.args[1:] if (value := self._fixed(arg))]
        return add_constants(values, part.span) if len(values) == len(part.args) else None

    def _decide(
        self, goals: Sequence[Term], frame: Frame, random: list[Term], foresee: Foresee
    ) -> list[Term] | None:
        """Checks what is fixed and binds what equations fix. Ground random goals go to `random`."""
        while True:
            waiting: list[Term] = []
            progress = False
            for goal in goals:
                goal = resolve(goal, frame)
                part, (_, left, right) = self._part(goal), goal.args
                if goal.depth > MAX_DEPTH:
                    raise LimitError(
                        f"an expression is nested more than {MAX_DEPTH} deep", part.span
                    )
                a, b = self._fixed(left), self._fixed(right)
                if a and b:
                    if a.type == b.type == "Integer" and part.relation != MATCHES:
                        self._approach(goal.args[0], abs(a.value - b.value), foresee)
                    if not (
                        a == b
                        if part.relation == MATCHES
                        else compare_constants(part.relation, a, b, part.span)
                    ):
                        return None
                    continue
                left, right = constant_term(a) if a else left, constant_term(b) if b else right
                simple = (a or type(left) is Variable) and (b or type(right) is Variable)
                if simple and part.relation in ("=", MATCHES):
                    progress = unify(left, right, frame, [])
                else:
                    (waiting if type(goal) in OPEN else random).append(goal)
            if not (progress and waiting):
                return list(dict.fromkeys(waiting))
            goals = waiting

    def _substitute(self, waiting: list[Term], frame: Frame, head: Term) -> bool:
        """Uses up one equation that gives a local variable a random or unfinished value."""
        outside = set(occurrences(resolve(head, frame)))
        for index, goal in enumerate(waiting):
            if self._part(goal).relation in ("=", MATCHES):
                for x, value in (goal.args[1:], goal.args[:0:-1]):
                    if type(x) is Variable and x not in outside and x not in occurrences(value):
                        del waiting[index]
                        return unify(x, value, frame, [])
        return False
