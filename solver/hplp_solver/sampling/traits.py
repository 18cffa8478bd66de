"""What can be told about a node without sampling, and without grounding anything more."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hplp_solver.distributions import BETA, GAMMA, INVERSE_GAMMA, WEIBULL
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    CredalVar,
    Equal,
    Fixpoint,
    Lookup,
    Loop,
    Node,
    Not,
    Or,
    Pending,
    Select,
    Sum,
    Var,
    is_number,
    postorder,
)
from hplp_solver.ir.parts import branches_of
from hplp_solver.ir.ranges import enclose

CHOICES = (Cases, Select, Lookup, Pending)
# Draws of these families round to an end of their support if a shape is below this.
TINY_SHAPES = {GAMMA: 0.05, INVERSE_GAMMA: 0.05, WEIBULL: 0.05, BETA: 0.3}


class Trait(NamedTuple):
    height: int
    lazy: bool  # Something under it is ground on demand.
    continuous: bool  # Its value may have a density.
    dense: tuple[bool, bool]  # Whether observing it false, and true, may observe a density.


class Traits(dict[Node, Trait]):
    """Looks a node's trait up, working it out the first time."""

    def __init__(self) -> None:
        self._prints: dict[Node, int] = {}

    @staticmethod
    def of(graph: Graph) -> Traits:
        return graph.memo.setdefault(Traits, Traits())

    def __missing__(self, root: Node) -> Trait:
        for node in postorder([root], lambda n: n not in self):
            if node not in self:
                self[node] = self._given_arguments(node)
        return self[root]

    def _given_arguments(self, node: Node) -> Trait:
        if type(node) is CredalVar:
            raise UnsupportedError(
                f"{node.name} is a credal variable, which has no one distribution to sample",
                node.owner.span,
                "use `hplp query` for its lower and upper probability",
            )
        args = [self[arg] for arg in node.args]
        sources = [self[source] for source in value_sources(node)]
        dense = (False, False)
        if type(node) is Equal:
            defined = type(node.args[1]) is not Const or is_quantity(node.args[1])
            dense = (False, defined and any(arg.continuous for arg in args))
        elif type(node) is Not:
            dense = args[0].dense[1], args[0].dense[0]
        elif type(node) in (And, Or, Fixpoint, Loop, *CHOICES):
            parts = sources if type(node) in CHOICES else args
            dense = any(part.dense[0] for part in parts), any(part.dense[1] for part in parts)
        return Trait(
            1 + max((arg.height for arg in args), default=0),
            type(node) in (Lookup, Pending) or any(arg.lazy for arg in args),
            _may_have_density(node) or any(source.continuous for source in sources),
            dense,
        )

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        """Highest first, in an order that does not depend on when the nodes were made."""
        return sorted(nodes, key=lambda node: (-self[node].height, self._fingerprint(node)))

    def _fingerprint(self, root: Node) -> int:
        prints = self._prints
        for node in postorder([root], lambda n: n not in prints):
            if node not in prints:
                own = node.name if type(node) is Var else node.value if type(node) is Const else ""
                text = f"{type(node).__name__} {own} {sum(prints[arg] for arg in node.args)}"
                prints[node] = zlib.crc32(text.encode(errors="replace"))
        return prints[root]


def is_quantity(node: Node) -> bool:
    """Whether it is a constant number or matrix."""
    return type(node) is Const and (is_number(node.value) or isinstance(node.value, Matrix))


def _may_have_density(node: Node) -> bool:
    return bool(node.outline and node.outline.dense) if type(node) is Pending else has_density(node)


def has_density(node: Node) -> bool:
    if type(node) is not Var:
        return False
    return node.family.kind == "continuous" or getattr(node.family, "continuous", False)


def may_underflow(var: Var) -> bool:
    shapes = var.args if var.family is BETA else var.args[:1]
    least = TINY_SHAPES.get(var.family)
    return least is not None and any(enclose(shape).lo < least for shape in shapes)


def value_sources(node: Node) -> Sequence[Node]:
    """The arguments that can make a node's value continuous."""
    if type(node) is Pending:
        return node.args[1:]
    if type(node) is Sum or (type(node) is Apply and not (node.boolean or node.operator.integer)):
        return node.args
    return branches_of(node)


def reached(roots: Iterable[Node], expansions: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """The nodes under the roots, with what has been ground on demand."""
    stack = list(seen := set(roots))
    while stack:
        node = stack.pop()
        stack += (new := {*node.args, *expansions.get(node, ())} - seen)
        seen |= new
    return seen


def is_continuous(roots: Iterable[Node], expansions: Mapping[Node, Iterable[Node]]) -> bool:
    """Like the trait, for any of the roots, but also looks into what was ground on demand."""
    stack = list(seen := set(roots))
    while stack:
        if has_density(node := stack.pop()):
            return True
        if not node.boolean:
            new = {*value_sources(node), *expansions.get(node, ())} - seen
            seen |= new
            stack += new
    return False
