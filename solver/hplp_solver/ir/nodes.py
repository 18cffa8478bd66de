"""The ground model: an immutable DAG whose every node has one value in each world.

A value is a bool, an exact number (int or Fraction), NULL, or any other hashable, such as an
atom, an object or a matrix. NULL is the value of what does not exist in a world: arithmetic on
NULL or outside an operator's domain gives NULL, and `Less` is false on it.

Only a `Graph` makes nodes. It interns them, so equality is identity, and it numbers them, so
that `id` orders every node after its `args`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

if TYPE_CHECKING:
    from hplp_solver.distributions.family import Family
    from hplp_solver.errors import Span
    from hplp_solver.ir.record import Operator

Number = int | Fraction


class Null(Enum):
    NULL = "null"

    def __str__(self) -> str:
        return self.value


NULL = Null.NULL


def is_number(value: object) -> TypeGuard[Number]:
    return type(value) is int or type(value) is Fraction


class Node:
    __slots__ = ("args", "boolean", "id")
    id: int
    args: tuple[Node, ...]
    boolean: bool  # True or false in every world, never NULL: fit to be a condition.


class Const(Node):
    __slots__ = ("value",)
    value: Hashable


class Enclosed(Node):
    """A fixed real number known only to lie in [lower, upper], such as a subquery's answer."""

    __slots__ = ("lower", "upper")
    lower: Number
    upper: Number


class Param(Node):
    """A fixed real number that is given later, such as a setting or a value to be learned.

    `Graph.substitute` or `params.Template` gives it a value, and a `Tape` takes it as an input.
    """

    __slots__ = ("name",)
    name: Hashable


class Var(Node):
    """A random variable, independent of all others given its parameters `args`."""

    __slots__ = ("family", "guard", "name", "span", "tag")
    family: Family
    name: Hashable  # `str(name)` is how the program spells it.
    tag: Hashable  # Tells apart the variables that different clauses give one name.
    span: Span | None
    guard: Node | None  # Where its clause applies; parameters need be valid only there.


@dataclass(eq=False)
class CredalSet:
    """Where `choice` is i, the variables of this set lie somewhere in `regions[i]`."""

    choice: Node
    span: Span | None = None
    regions: tuple[Node, ...] = ()  # Set after its variables exist, since regions mention them.


class CredalVar(Node):
    __slots__ = ("name", "owner")
    name: Hashable
    owner: CredalSet


class Sum(Node):
    """offset + sum(weights[i] * args[i]). Nested sums stay nested, so chains stay visible."""

    __slots__ = ("offset", "weights")
    weights: tuple[Number, ...]
    offset: Number


class Apply(Node):
    __slots__ = ("operator",)
    operator: Operator


class Less(Node):
    """args[0] < args[1], or <= if not `strict`."""

    __slots__ = ("strict",)
    strict: bool


class Equal(Node):
    """Both `args` have the same value; NULL equals NULL. A constant stands second.

    In evidence, an equality on a continuous variable is an observation of its density.
    """

    __slots__ = ()


class And(Node):
    """Its `args` keep their order: a later one need be well founded only where the earlier hold."""

    __slots__ = ()


class Or(Node):
    __slots__ = ()


class Not(Node):
    __slots__ = ()


class Cases(Node):
    """The value after the first condition that holds: args are (if, then, if, then, ..., else)."""

    __slots__ = ()

    def branches(self) -> Iterator[tuple[Node, Node]]:
        return zip(self.args[:-1:2], self.args[1::2], strict=True)


class Select(Node):
    """args[1 + i] where args[0] equals keys[i], and args[-1] where it equals none of them."""

    __slots__ = ("keys",)
    keys: tuple[Const, ...]


class Lookup(Node):
    """A selection whose branches are ground on demand: `branch(value of args[0])`.

    Branches may lead back to this node, as long as no single world follows the circle.
    """

    __slots__ = ("branch", "token")
    token: Hashable
    branch: Callable[[Const], Node]  # Memoised.


class Renewal(NamedTuple):
    """One level of a loop that cannot fail, and whose levels are independent and alike."""

    success: Node  # Of the call whose result this describes.
    added: Node  # The result, less what it takes from the results of the level's own calls.
    leak: Node  # 1 less the weights of those.
    margin: Node  # 1 less the number of the calls, or the sizes of their weights if that is more.


class Outline(NamedTuple):
    """What is proved of a number before it is ground."""

    lo: float
    hi: float
    whole: bool
    dense: bool  # Whether it may have a density.
    # For an order p, at least E[|value| ** p] ** (1 / p) under the prior, where the value matters.
    # It is infinite if it rests on a clause at one of the given places, whose law has changed.
    norm: Callable[[int, Container[Span | None]], float] | None = None
    renewal: Callable[[], Renewal | None] | None = None


class Pending(Node):
    """Equals `expand()` in every world, and args[1] in the worlds where args[0] is false."""

    __slots__ = ("expand", "outline", "token")
    token: Hashable
    outline: Outline | None  # For a deferred call: whether it succeeds, or a number that it gives.
    expand: Callable[[], Node]  # Memoised.


class Hole(Node):
    """Stands for unknown number `index` inside the equations of the nearest `Fixpoint`."""

    __slots__ = ("index",)
    index: int


class Fixpoint(Node):
    """The least solution of hole[i] = args[i]. Holes occur only under And and Or."""

    __slots__ = ()


class Loop(Node):
    """Unknown number `index` of the Fixpoint args[0]."""

    __slots__ = ("index",)
    index: int


class Slot(Node):
    """A real number that a plan supplies from outside; only the planner makes these."""

    __slots__ = ("index",)
    index: int


by_id = attrgetter("id")


def postorder(roots: Iterable[Node], descend: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under `roots`, each after its arguments, without entering where not `descend`."""
    seen = set(roots)
    stack = list(seen)
    while stack:
        node = stack.pop()
        if descend is None or descend(node):
            for arg in node.args:
                if arg not in seen:
                    seen.add(arg)
                    stack.append(arg)
    return sorted(seen, key=by_id)
