"""Turns log weights into nodes that a tape can evaluate: numbers only, and soft constraints.

A condition becomes a penalty, `stiffness` times the squared distance to where it holds. At HARD
stiffness that is exact, and a smaller one leads particles towards evidence that they would miss.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fractions import Fraction

import numpy as np

from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions import UNIFORM
from hplp_solver.distributions.terms import is_whole
from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.matrices import Matrix
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Equal,
    Less,
    Node,
    Not,
    Or,
    Select,
    Sum,
    is_number,
    postorder,
)
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.tape import Tape

HARD = 1e30
LEAST_VIOLATION = 1e-12
IMPOSSIBLE = -HARD * LEAST_VIOLATION / 1000  # A log weight below this breaks a constraint.
FIRST_CODE = Fraction(-(2**52) + 1, 2)  # Symbols are numbered from here, where no number will be.

NOT_A_NUMBER = Operator("null", lambda x: x * np.nan, domain=None, partials=lambda f, y, x: (0,))
IS_NULL = Operator("is null", np.isnan, domain=None, boolean=True)
VIOLATION = Operator(
    "violation",
    lambda x: np.where(x == x, np.maximum(x, 0) ** 2, 1) + LEAST_VIOLATION,
    domain=None,
    partials=lambda f, y, x: (2 * np.fmax(x, 0),),
)


class TapeForm:
    """`inputs` are the variables that stay. `points` holds draws of them from the prior."""

    def __init__(self, signs: Signs, inputs: Sequence[Node], points: np.ndarray) -> None:
        self.graph = graph = signs.graph
        self.signs, self._inputs, self._points = signs, inputs, points
        self.stiffness = graph.variable("", UNIFORM, [graph.const(0), graph.const(1)], TapeForm)
        # The conditions on continuous values that weights switch on, with the sides that have any.
        self.conditions: dict[tuple[Node, bool], None] = {}
        self.constrained = False
        self._zero, self._null = graph.const(0), graph.apply(NOT_A_NUMBER, graph.const(0))
        self._new: dict[Node, Node] = {node: node for node in inputs}
        self._scales: dict[Node, Fraction] = {}
        self._codes = 0

    def __call__(self, roots: Sequence[Node]) -> list[Node]:
        new = self._new
        nodes = [node for node in postorder(roots, lambda n: n not in new) if node not in new]
        gates = [node.args[0] for node in nodes if self._is_gate(node)]
        if gates:
            self.measure(self(gates))
        for node in nodes:
            if node not in new:
                new[node] = self._lowered(node, [new[arg] for arg in node.args])
        return [new[root] for root in roots]

    def _is_gate(self, node: Node) -> bool:
        return type(node) is Cases and node.args[1:] == (self._zero, self.graph.null)

    def _lowered(self, node: Node, args: list[Node]) -> Node:
        graph = self.graph
        if type(node) is Const:
            return self._constant(node)
        if self._is_gate(node):
            self.constrained = True
            self._note([args[0]], (True,))
            return graph.scale(-1, graph.multiply(self.stiffness, self.violation(args[0])))
        if type(node) is Select:
            keys = [self._new.get(key) or self._constant(key) for key in node.keys]
            table = dict(zip(keys, args[1:], strict=False))
            absent = table.pop(self._null, None)
            chosen = graph.select(args[0], table, args[-1])  # type: ignore[arg-type]
            return (
                graph.cases([(graph.apply(IS_NULL, args[0]), absent)], chosen) if absent else chosen
            )
        if type(node) in (Less, Equal):
            self._check_ties(node)
        if type(node) is Equal and self.signs.defined(node.args[1]) is not graph.true:
            absent = graph.conjoin(graph.apply(IS_NULL, x) for x in args if x is not self._null)
            return absent if args[1] is self._null else graph.disjoin([graph.equal(*args), absent])
        if type(node) is Cases:
            one_sided = len(args) == 3 and args[-1] is self._null
            self._note(args[:-1:2], (True,) if one_sided else (False, True))
        if type(node) is Apply and not node.operator.partials and self._moves(node):
            raise UnsupportedError(f"{node.operator.name} has no derivative")
        return graph.rebuild(node, args)

    def _constant(self, node: Const) -> Node:
        if isinstance(node.value, Matrix):
            raise UnsupportedError("it has a matrix that cannot be split into numbers")
        if node is self.graph.null:
            return self._null
        if not (node.boolean or is_number(node.value)):
            self._codes += 1
            self._new[node] = self.graph.const(FIRST_CODE + self._codes)
        return self._new.get(node, node)

    def _moves(self, node: Node) -> bool:
        return not node.boolean and bool(self.signs.mask(node) & self.signs.continuous)

    def _note(self, conditions: Collection[Node], sides: Collection[bool]) -> None:
        stack = [(condition, side) for condition in conditions for side in sides]
        while stack:
            node, side = pair = stack.pop()
            if pair not in self.conditions and self.signs.mask(node) & self.signs.continuous:
                self.conditions[pair] = None
                if type(node) in (And, Or, Not):
                    stack += [(arg, side != (type(node) is Not)) for arg in node.args]

    def _check_ties(self, test: Node) -> None:
        for side in test.args:
            computed = type(side) in (Sum, Apply) and self.signs.mask(side)
            if computed and not (self._moves(side) or is_whole(side)):
                raise UnsupportedError("it compares fractions that floating point may not tie")

    def measure(self, conditions: Sequence[Node]) -> None:
        """Finds how much the margin of each comparison varies, which is its unit of distance."""
        atoms = [n for n in _logic(conditions) if type(n) is Less and n not in self._scales]
        if atoms:
            margins = [self.graph.subtract(*atom.args) for atom in atoms]
            found = np.nan_to_num(Tape(margins, self._inputs)(self._points))
            low, high = np.quantile(found, [0.16, 0.84], axis=1)
            for atom, spread in zip(atoms, (high - low) / 2, strict=True):
                self._scales[atom] = Fraction(1 / spread if 1e-100 < spread < 1e100 else 1)

    def violation(self, root: Node, wanted: bool = True, depth: Fraction = Fraction(0)) -> Node:
        """0 where a lowered and measured condition has this value, with `depth` to spare."""
        graph, zero, one = self.graph, self._zero, self.graph.const(1)
        found: dict[Node, tuple[Node, Node]] = {}  # For false, and for true.
        for node in _logic([root]):
            if type(node) is Not:
                found[node] = found[node.args[0]][::-1]
            elif type(node) in (And, Or):
                false, true = zip(*(found[arg] for arg in node.args), strict=True)
                if type(node) is And:
                    found[node] = graph.apply(op.MIN, *false), graph.add(*true)
                else:
                    found[node] = graph.add(*false), graph.apply(op.MIN, *true)
            elif type(node) is Less and depth:
                found[node] = self._distances(node, depth)
            else:
                no, yes = self._distances(node, depth) if type(node) is Less else (one, one)
                found[node] = graph.cases([(node, no)], zero), graph.cases([(node, zero)], yes)
        return found[root][wanted]

    def _distances(self, atom: Node, depth: Fraction) -> tuple[Node, Node]:
        graph, gap, scale = self.graph, self.graph.subtract(*atom.args), self._scales[atom]
        no, yes = (graph.linear([(sign * scale, gap)], depth) for sign in (-1, 1))
        return graph.apply(VIOLATION, no), graph.apply(VIOLATION, yes)


def _logic(roots: Sequence[Node]) -> list[Node]:
    return postorder(roots, lambda node: type(node) in (And, Or, Not))
