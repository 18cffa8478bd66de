"""What an expression becomes once ground.

Numbers, Booleans, strings, matrices and objects are nodes; an object is a small integer, so that
samplers can index by it. Sets, tuples, arrays and maps exist only here, as structures of nodes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from hplp_solver.ir.nodes import Const, Node


@dataclass(eq=False)
class Bag:
    """A set whose members are in order and may repeat, as those of a comprehension do."""

    size: Node | None = field(default=None, init=False)  # Filled in when first asked for.


@dataclass(eq=False)
class Single(Bag):
    member: Value


@dataclass(eq=False)
class Union(Bag):
    """The members of each part whose condition holds."""

    parts: list[tuple[Node, Value]]


@dataclass(eq=False)
class Run(Bag):
    """member(0), ..., member(count - 1). The index may be random."""

    count: Node
    member: Callable[[Node], Value]


@dataclass(eq=False)
class Split:
    """A set, tuple or array that is `branch(value of key)`."""

    key: Node
    branch: Callable[[Const], Value]


Value = Node | Bag | Split | tuple["Value", ...]
