"""Moves what the next step needs from one step's graph and particles into a fresh graph.

A state becomes a stand-in: a variable of the right kind whose values are filled in, so that its
law is never used. A static variable is copied with its law, so that grounding finds it again.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from hplp_solver.distributions import CATEGORICAL, FLIP, NORMAL, UNIFORM_INT, Family
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import matrices
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Const, Node, Var, postorder
from hplp_solver.ir.params import NOT_COPIED, copied
from hplp_solver.sampling import columns
from hplp_solver.sampling.columns import Column
from hplp_solver.sampling.traits import has_density, is_continuous
from hplp_solver.sampling.world import World

FEW_VALUES = 64  # A discrete number with more values than this stays one symbolic number.
STAND_IN = "stand-in"  # Starts the tag of one.

Support = tuple[float, float]
# Replaces the nodes inside one of a front end's names or values.
Respell = Callable[[Any, Callable[[Node], Node]], Hashable]


class Held(NamedTuple):
    """The values that a variable of the new graph starts with."""

    column: Column
    age: float = 0  # For how many steps it has been handed on unchanged; infinite if static.
    support: Support | None = None  # Known only for a real number that may be moved.


class Handover:
    def __init__(self, world: World, before: dict[Var, Held]) -> None:
        """All the particles of `world` are alive. It started with `before`."""
        self.held: dict[Var, Held] = {}
        self.graph = world.graph
        self._world, self._before = world, before
        self._carried: dict[Node, Node] = {}
        self._copies: dict[Node, Node] = {}
        self._is_timed: Callable[[Var], bool] = bool
        self._respell: Respell | None = None
        self._static: set[Node] = set()

    def start(
        self, graph: Graph, is_timed: Callable[[Var], bool], respell: Respell | None = None
    ) -> None:
        self.graph, self._is_timed, self._respell = graph, is_timed, respell

    def drawn(self) -> list[Var]:
        memo = self._world.memo
        return [node for node in (*memo, *memo.given) if type(node) is Var]

    def somewhere(self, condition: Node) -> bool:
        return bool(columns.truth(self._values(condition)).any())

    def _values(self, node: Node) -> Column:
        return self._world.value(node, self._world.memo.everyone)

    # Static variables

    def is_static(self, node: Node) -> bool:
        return type(node) is Var and not (self._is_timed(node) or _is_stand_in(node))

    def keep(self, roots: Iterable[Node]) -> None:
        """Keeps the static variables under `roots` that have been drawn, and those kept before."""
        earlier = (var for var, held in self._before.items() if held.age == np.inf)
        found = [node for node in postorder([*roots, *earlier]) if self.is_static(node)]
        # Filling in one variable may draw others.
        while waiting := [v for v in found if v in self._world.memo and v not in self._static]:
            for var in waiting:
                assert type(var) is Var
                self._static.add(var)
                copy = self._copy(var, var)
                assert type(copy) is Var
                self.held[copy] = Held(self._values(var), np.inf, _support(var))

    def _copy(self, root: Node, owner: Var) -> Node:
        new = self._copies
        for node in postorder([root], lambda n: n not in new):
            if node in new:
                continue
            if type(node) in NOT_COPIED or (type(node) is Var and not self.is_static(node)):
                what = "changes with time" if type(node) is Var else "has no bound on its size"
                raise UnsupportedError(
                    f"a filter cannot keep {owner.name}, which depends on something that {what}",
                    owner.span,
                    "give it a time too, and copy its value from each slice to the next",
                )
            if type(node) is Var:
                args, tag = [new[arg] for arg in node.args], self._retagged(node.tag, owner)
                name = self._retagged(node.name, owner)
                guard = node.guard and self._copy(node.guard, owner)
                new[node] = self.graph.variable(name, node.family, args, tag, node.span, guard)
            elif type(node) is Const:
                new[node] = self.graph.const(self._retagged(node.value, owner))
            else:
                new[node] = copied(self.graph, node, new)
        return new[root]

    def _retagged(self, tag: Any, owner: Var) -> Hashable:
        if isinstance(tag, Node):
            return self._copy(tag, owner)
        if not isinstance(tag, tuple):
            return self._respell(tag, lambda x: self._copy(x, owner)) if self._respell else tag
        return tuple.__new__(type(tag), (self._retagged(part, owner) for part in tag))

    # States

    def carry(self, node: Node, name: Hashable) -> Node:
        """A node of the new graph that has this one's value in every particle."""
        if type(node) is Const:
            return self.graph.const(node.value)
        if node not in self._carried:
            column = self._values(node)
            if type(node) is Var and node in self._before and self._before[node].age == np.inf:
                self._carried[node] = self._copy(node, node)
            elif column.ndim == 3:
                self._carried[node] = self._matrix(column, name)
            else:
                self._carried[node] = self._scalar(node, column, name)
        return self._carried[node]

    def _stand_in(self, name: Hashable, family: Family, parameters: list[Any], held: Held) -> Node:
        tag = STAND_IN, len(self.held)
        var = self.graph.variable(name, family, map(self.graph.const, parameters), tag)
        assert type(var) is Var
        self.held[var] = held
        return var

    def _scalar(self, node: Node, column: Column, name: Hashable) -> Node:
        if column[0] == column[-1] and (column == column[0]).all():
            return self._constants(column[:1])[0]
        if column.dtype == bool:
            return self._stand_in(name, FLIP, [Fraction(1, 2)], Held(column))
        others = columns.is_null(column) | (column.imag != 0) | (column.dtype.kind == "u")
        if others.all() or not is_continuous([node], self._world.expansions):
            groups = columns.group(column)
            if len(groups.values) <= FEW_VALUES or others.all():
                index = groups.look_up(np.arange(len(groups.values)))
                return self._choice(index, self._constants(groups.values), name)
        if not others.any():
            return self._number(node, column.real, name)
        number = self._number(node, np.where(others, column[~others][0], column).real, name)
        groups, index = columns.group(column[others]), np.zeros(len(column), np.intp)
        index[others] = 1 + groups.look_up(np.arange(len(groups.values)))
        return self._choice(index, [number, *self._constants(groups.values)], name)

    def _constants(self, column: Column) -> list[Node]:
        return [self.graph.const(columns.exactly(x)) for x in self._world.symbols.decode(column)]

    def _choice(self, index: Column, options: list[Node], name: Hashable) -> Node:
        if len(options) == 1:
            return options[0]
        weights = [Fraction(1, len(options))] * len(options)
        return self.graph.pick(self._stand_in(name, CATEGORICAL, weights, Held(index)), options)

    def _number(self, node: Node, column: Column, name: Hashable) -> Node:
        if not is_continuous([node], self._world.expansions) and (column == np.rint(column)).all():
            ends = [int(column.min()), int(column.max())]
            return self._stand_in(name, UNIFORM_INT, ends, Held(column))
        held = Held(column)
        if type(node) is Var and (old := self._before.get(node)):
            held = Held(column, old.age + 1, old.support)
        elif type(node) is Var:
            held = Held(column, 0, _support(node))
        return self._stand_in(name, NORMAL, [0, 1], held)

    def _matrix(self, column: Column, name: Hashable) -> Node:
        graph, absent = self.graph, columns.is_null(column)
        if absent.all():
            return graph.null
        blocks = list(columns.by_shape(column))
        if len(blocks) > 1:
            raise UnsupportedError(f"a filter cannot carry {name}, whose size is random")
        [(places, block)] = blocks
        full = block
        if absent.any():
            full = block[:1].repeat(len(column), axis=0)
            full[places] = block
        entries = [
            self._stand_in(name, NORMAL, [0, 1], Held(entry))
            for entry in np.ascontiguousarray(full.reshape(len(full), -1).T, float)
        ]
        node = graph.apply(matrices.ASSEMBLE, graph.const(full.shape[1]), *entries)
        if not absent.any():
            return node
        flag = self._stand_in(name, FLIP, [Fraction(1, 2)], Held(~absent))
        return graph.cases([(flag, node)], graph.null)


def _is_stand_in(var: Var) -> bool:
    return type(var.tag) is tuple and var.tag[:1] == (STAND_IN,)


def _support(var: Var) -> Support | None:
    if var.family.name == "multivariate_normal":
        return -np.inf, np.inf
    if not has_density(var) or var.family.kind != "continuous":
        return None
    ends = []
    for end, infinite in zip(var.family.support(*var.args), (-np.inf, np.inf), strict=True):
        number = number_of(end) if isinstance(end, Node) else infinite if end is None else end
        if number is None:
            return None
        ends.append(float(number))
    return ends[0], ends[1]
