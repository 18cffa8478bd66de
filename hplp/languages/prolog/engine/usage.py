"""What a clause does with its variables."""

from __future__ import annotations

from collections.abc import Container

from hplp.languages.prolog.syntax.operators import COMPARISONS
from hplp.languages.prolog.terms import (
    Term,
    Variable,
    has_functor,
    occurrences,
    signature,
    variables,
)

_ARITHMETIC = {(name, 2) for name in (*COMPARISONS, "is")}
_FUNCTIONS = {("is", 2), ("~=", 2), ("sort", 2), ("msort", 2)} | {
    (name, 3) for name in ("findall", "all", "all_or_none", "include", "exclude")
}


def feeds_arithmetic_only(value: Term, head: list[Term], goals: list[Term]) -> bool:
    """Whether a fetched number can stay symbolic, because no call would gain from knowing it."""
    if type(value) is not Variable or value in occurrences(*head):
        return False
    derived, fetched = {value}, False
    for goal in goals:
        if derived.isdisjoint(occurrences(goal)):
            continue
        if not fetched:
            fetched = True
        elif has_functor(goal, "is", 2):
            derived.update(occurrences(goal.args[0]))
        elif has_functor(goal, "between", 3):
            if not derived.isdisjoint(occurrences(goal.args[0], goal.args[2])):
                return False
        elif signature(goal) not in _ARITHMETIC:
            return False
    return True


def identifying(heads: list[Term], goals: list[Term], own: Container[object]) -> list[Variable]:
    """The variables whose values tell the instances of a probabilistic rule apart.

    The results of functions are left out: in any one world they follow from the rest.
    The program's `own` predicates are not known to be functions.
    """
    seen = dict.fromkeys(occurrences(*heads[: len(heads) // 2]), True)
    for goal in goals:
        if (found := signature(goal)) in _FUNCTIONS and found not in own:
            *sources, result = goal.args[:: -1 if goal.name == "is" else 1]
            for variable in occurrences(*sources):
                seen.setdefault(variable, True)
            if type(result) is Variable:
                seen.setdefault(result, False)
        for variable in variables(goal):
            seen.setdefault(variable, True)
    return [variable for variable, identifies in seen.items() if identifies]
