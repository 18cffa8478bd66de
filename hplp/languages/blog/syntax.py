"""A BLOG program as written: statements and expressions with their source positions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hplp.languages.tokens import MAX_NESTING, too_deep
from hplp_solver.errors import Span


class Name(NamedTuple):
    text: str
    span: Span


class TypeName(NamedTuple):
    name: Name
    parts: tuple[TypeName, ...]  # As in Map<Color, Real>.
    dimensions: int  # As in Real[].


class Binder(NamedTuple):
    """`Person p` in a parameter list, quantifier or comprehension, perhaps `in` a set."""

    type: TypeName
    name: Name
    source: Syntax | None = None


@dataclass(eq=False)
class Syntax:
    """An expression. By form, its `args` and `detail` are:

    literal          -                               (value, type)
    name             -                               the name
    call             arguments                       the name, or a prefix operator
    index            array, index                    -
    chain, logic     operands                        the operators between them, as Names
    compare          left, right                     the operator
    if               if, then, if, then, ... [else]  -
    case             subject, key, value, ...        -
    map              key, value, ...                 -
    set              members                         -
    array            entries, row after row          the length of each row
    comprehension    condition, heads                binders
    exists, forall   body                            binders

    Runs of operators and of `else if` are flat, so that their length is not nesting.
    """

    form: str
    span: Span
    args: tuple[Syntax, ...] = ()
    detail: Any = None
    depth: int = field(init=False)

    def __post_init__(self) -> None:
        self.depth = 1 + max((arg.depth for arg in self.args), default=0)
        if self.form in ("comprehension", "exists", "forall"):
            self.depth += sum(1 + (b.source.depth if b.source else 0) for b in self.detail)
        if self.depth > MAX_NESTING:
            raise too_deep(self.span)


class TypeDeclaration(NamedTuple):
    names: tuple[Name, ...]


class Distinct(NamedTuple):
    type: TypeName
    objects: tuple[tuple[Name, int | None], ...]  # Each with its array's length, if it has one.


class FunctionDefinition(NamedTuple):
    random: bool
    result: TypeName
    name: Name
    parameters: tuple[Binder, ...]
    body: Syntax | None  # A fixed function may get its values from Python instead.


class Origin(NamedTuple):
    result: TypeName
    name: Name
    type: TypeName


class NumberStatement(NamedTuple):
    type: Name
    origins: tuple[tuple[Name, Name], ...]  # (origin function, variable)
    body: Syntax


class Observation(NamedTuple):
    text: str
    left: Syntax
    right: Syntax | None


class Query(NamedTuple):
    text: str
    expression: Syntax


Statement = (
    TypeDeclaration | Distinct | FunctionDefinition | Origin | NumberStatement | Observation | Query
)
