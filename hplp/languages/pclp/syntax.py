"""The statements of a .pclp file."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from hplp_solver.errors import Span

Type = Literal["Bool", "Integer", "Real", "String", "Object"]


class Datum(NamedTuple):
    """1, 1.0, "1" and #1 are four different values."""

    type: Type
    value: Any

    def __str__(self) -> str:
        if self.type == "String":
            bare = re.fullmatch(r"(?!(true|false)$)[a-z]\w*", self.value)
            return self.value if bare else json.dumps(self.value, ensure_ascii=False)
        if self.type == "Real":
            top, bottom = self.value.as_integer_ratio()
            decimal = Decimal(top) / bottom
            if Fraction(decimal) != self.value:
                return f"{top}/{bottom}"
            return f"{decimal:f}" + ".0" * (bottom == 1)
        return f"#{self.value}" if self.type == "Object" else str(self.value).lower()


TRUE, FALSE = Datum("Bool", True), Datum("Bool", False)


def spell(name: str, args: Sequence[object]) -> str:
    return f"{name}({', '.join(map(str, args))})" if args else name


@dataclass(frozen=True)
class LogicVar:
    name: str  # Each "_" is a variable of its own.

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class RandomTerm:
    name: str
    args: tuple[Expression, ...]
    span: Span

    def __str__(self) -> str:
        return "~" + spell(self.name, self.args)


@dataclass(frozen=True)
class Addition:
    args: tuple[Expression, ...]
    span: Span

    def __str__(self) -> str:
        return " + ".join(map(str, self.args))


Expression = Datum | LogicVar | RandomTerm | Addition


@dataclass(frozen=True)
class Atom:
    name: str
    args: tuple[Expression, ...]
    span: Span

    def __str__(self) -> str:
        return spell(self.name, self.args)


@dataclass(frozen=True)
class Comparison:
    relation: str
    args: tuple[Expression, Expression]
    span: Span

    def __str__(self) -> str:
        return f"{self.args[0]} {self.relation} {self.args[1]}"


Goal = Atom | Comparison


class Rule(NamedTuple):
    head: Atom
    body: tuple[Goal, ...]


class LawSyntax(NamedTuple):
    """`flip`, `norm`, `uniformObjects`, `uniformOtherObject`, or `table` with (label, weight)s."""

    name: str
    parameters: tuple[Any, ...]


class DrawRule(NamedTuple):
    head: RandomTerm
    law: LawSyntax


class Directive(NamedTuple):
    kind: str  # "query" or "evidence"
    goal: Goal


Statement = Rule | DrawRule | Directive


def parts(root: Expression | Goal) -> list[Expression | Goal]:
    """`root` and every expression inside it, from left to right."""
    found, stack = [], [root]
    while stack:
        found.append(stack.pop())
        stack += reversed(getattr(found[-1], "args", ()))
    return found


def variables(root: Expression | Goal) -> list[LogicVar]:
    return [part for part in parts(root) if type(part) is LogicVar]


def is_random(root: Expression | Goal) -> bool:
    return any(type(part) is RandomTerm for part in parts(root))
