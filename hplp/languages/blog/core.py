"""A BLOG program once checked: every name resolved, every expression typed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hplp.languages.blog.types import Type
from hplp_solver.distributions.family import Family
from hplp_solver.errors import Span


@dataclass(eq=False)
class Expr:
    """A typed expression. By form, its `args` and `detail` are:

    constant  -                                the value; an object is its number in its type
    variable  -                                the name
    apply     arguments                        a Function
    builtin   arguments                        a Builtin
    chain     steps                            -
    previous  -                                - (in a step of a chain, the step before)
    logic     operands                         "&", "|" or "=>" for each step
    compare   left, right                      the operator
    if        if, then, ..., else              the value where a condition is null
    case      subject, key, value, ..., else   -
    set       members                          whether to drop duplicates
    tuple     parts                            -
    table     cells, row after row             whether rows only list what is true
    input     -                                - (DontCare: the value that evidence gives)
    over      a set for each value, a set      the Range of a variable over the second
    each      a set for each value, bounds     the Range of the variable
    keep      condition, member                -
    symbol    a set                            (the names of its members, a position)
    """

    form: str
    type: Type
    span: Span
    args: tuple[Expr, ...] = ()
    detail: Any = None
    free: frozenset[str] = field(init=False)  # The logical variables that it mentions.
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        free = [arg.free for arg in self.args]
        if self.form in ("each", "over"):
            free[0] -= {self.detail.variable}
        self.free = frozenset([self.detail] if self.form == "variable" else []).union(*free)
        self.depth = 1 + max((arg.depth for arg in self.args), default=0)


class Bound(NamedTuple):
    """A limit that a condition puts on a variable, or on one of the variable's origins."""

    origin: Function | None
    operator: str  # The variable stands on its left.


class VariableRange(NamedTuple):
    variable: str
    type: Type
    bounds: tuple[Bound, ...]  # One for each of the `each` expression's later args.


@dataclass(eq=False)
class Function:
    """A fixed, random or origin function, a number statement, or a symbol named by evidence."""

    name: str
    span: Span
    parameters: tuple[Type, ...]
    result: Type
    variables: tuple[str, ...] = ()
    random: bool = False
    origin: bool = False
    origins: tuple[Function, ...] = ()  # Of a number statement, one for each parameter.
    body: Expr = field(init=False)
    draws: bool = False  # Whether the body holds a distribution.
    total: bool = False  # Whether it is Boolean and never null on arguments that are not.
    numbered: bool = False  # Whether it is declared otherwise but gives Integers, shown as such.
    narrowed: bool = False  # Whether it is an origin that some set's condition fixes.
    needs_rows: bool = (
        False  # Whether it is a table of data, or one that is compared or drawn from.
    )
    may_be_null: bool = False  # Whether the program compares it with null.
    repeats = False


class Builtin(NamedTuple):
    """One overload of an operator, built-in function or distribution."""

    name: str
    parameters: tuple[Type, ...]
    result: Type | Callable[..., Type]  # Perhaps computed from the arguments' types.
    lower: Callable[..., Any]  # Takes a `Call` and the arguments' values.
    repeats: bool = False  # Whether the last parameter may be given again and again.
    draws: bool = False
    pooled: Family | None = None  # The law of a sum of independent draws, for `pools`.
