"""What a clause does with its variables."""

from __future__ import annotations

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


def identifying(heads: list[Term], goals: list[Term]) -> list[Variable]:
    """The variables whose values tell the instances of a probabilistic rule apart.

    Those that `is` or `~=` sets are left out: in any one world they follow from the rest.
    """
    seen = dict.fromkeys(occurrences(*heads[: len(heads) // 2]), True)
    for goal in goals:
        if signature(goal) in (("is", 2), ("~=", 2)):
            source, result = goal.args[:: -1 if goal.name == "is" else 1]
            for variable in occurrences(source):
                seen.setdefault(variable, True)
            if type(result) is Variable:
                seen.setdefault(result, False)
        for variable in variables(goal):
            seen.setdefault(variable, True)
    return [variable for variable, identifies in seen.items() if identifies]


def only_use(result: Term, head: list[Term], goals: list[Term]) -> Term | None:
    """The goal of two arguments that takes a collected list first, if nothing else uses it."""
    if type(result) is not Variable or occurrences(*head, *goals).count(result) != 2:
        return None
    users = [goal for goal in goals if result in occurrences(goal)]
    binary = len(users) == 2 and type(users[1]) is not Variable and len(users[1].args) == 2
    return users[1] if binary and users[1].args[0] == result else None
