"""Where an operator has a value, as data that numbers, ranges, formulas and Z3 can all read."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

Real = float | Fraction

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class ArgumentTest(NamedTuple):
    """Argument number `position` stands in `relation` to `limit`, or is a whole number."""

    position: int
    relation: Literal["<", "<=", ">", ">=", "whole"]
    limit: int = 0

    def verdicts(self, lo: Real, hi: Real) -> tuple[bool, bool]:
        """Whether it holds on all of [lo, hi], and whether it may hold anywhere there."""
        if self.relation == "whole":
            whole = lo % 1 == 0
            return lo == hi and whole, lo < hi or whole
        ends = [COMPARISONS[self.relation](end, self.limit) for end in (lo, hi)]
        return all(ends), any(ends)


@dataclass(frozen=True)
class Domain:
    """In every clause, at least one requirement holds."""

    clauses: tuple[tuple[ArgumentTest, ...], ...] = ()

    def __and__(self, other: Domain) -> Domain:
        return Domain(self.clauses + other.clauses)

    def __or__(self, other: Domain) -> Domain:
        return Domain(tuple(a + b for a in self.clauses for b in other.clauses))

    def decide(self, ranges: Sequence[tuple[Real, Real]]) -> bool | None:
        """True if the box of these ranges lies inside, False if outside, and None if unsure."""
        inside = True
        for clause in self.clauses:
            sure, possible = zip(*(r.verdicts(*ranges[r.position]) for r in clause), strict=True)
            if not any(possible):
                return False
            inside &= any(sure)
        return inside or None

    def contains(self, numbers: Sequence[Real]) -> bool:
        return not self.clauses or bool(self.decide([(x, x) for x in numbers]))

    @cached_property
    def limits(self) -> tuple[float, float]:
        """A closed interval around the first argument's domain."""
        alone = [first for first, *others in self.clauses if not others and first.position == 0]
        lows = [float(r.limit) for r in alone if r.relation in (">", ">=")]
        highs = [float(r.limit) for r in alone if r.relation in ("<", "<=")]
        return max(lows, default=-math.inf), min(highs, default=math.inf)


def where(
    position: int, relation: Literal["<", "<=", ">", ">=", "whole"], limit: int = 0
) -> Domain:
    return Domain(((ArgumentTest(position, relation, limit),),))


def nonzero(position: int) -> Domain:
    return where(position, "<") | where(position, ">")


EVERYWHERE = Domain()
POSITIVE = where(0, ">")
UNIT = POSITIVE & where(0, "<", 1)
