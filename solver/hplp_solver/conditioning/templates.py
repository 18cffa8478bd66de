"""Finds the terms of a weight that differ only in their constants, and writes them once.

In such a template, slots stand for the random parts and columns for the constants that vary.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Node, Number
from hplp_solver.ir.operators import MUL, Operator
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.ranges import enclose
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import Interval

MOST_DEPTH = 6
MOST_CONSTANTS = 400  # In one operand. A larger one is not opened.

Constant = Node | Number


class Form(NamedTuple):
    """A linear form in these shapes. Its constants are the offset, then each weight and term's."""

    terms: tuple[int, ...]


class Application(NamedTuple):
    operator: Operator
    operands: tuple[int, ...]


class TemplateRow(NamedTuple):
    shape: int
    constants: tuple[Constant, ...]


class Shapes:
    """Numbers what is left of an expression without its constants."""

    def __init__(self, forms: Forms) -> None:
        self.forms = forms
        self.shapes: list[Form | Application | Node] = []
        self._numbers: dict[Hashable, int] = {}
        self._operands: dict[tuple[Node, int], TemplateRow] = {}

    def _number(self, shape: Form | Application | Node) -> int:
        if shape not in self._numbers:
            self._numbers[shape] = len(self.shapes)
            self.shapes.append(shape)
        return self._numbers[shape]

    def of(self, term: Apply, depth: int) -> TemplateRow:
        """It is opened from this depth down to the greatest."""
        operands = [self._operand(arg, depth + 1) for arg in term.args]
        if term.operator is MUL:
            operands.sort(key=lambda row: row.shape)
        shape = self._number(Application(term.operator, tuple(row.shape for row in operands)))
        return TemplateRow(shape, tuple(c for row in operands for c in row.constants))

    def _term(self, term: Node, depth: int) -> TemplateRow:
        if type(term) is Apply and term.operator.partials and depth < MOST_DEPTH:
            row = self.of(term, depth)
            if len(row.constants) <= MOST_CONSTANTS:
                return row
        return TemplateRow(self._number(term), ())

    def _operand(self, node: Node, depth: int) -> TemplateRow:
        if (value := number_of(node)) is not None:
            return TemplateRow(self._number(Form(())), (value,))
        if (node, depth) not in self._operands:
            terms, offset = flattened(node)
            fixed = [term for term in terms if not self.forms.mask(term[1])]
            parts = [(self._term(n, depth), w) for w, n in terms if self.forms.mask(n)]
            parts.sort(key=lambda part: part[0].shape)
            constants = [self.forms.graph.linear(fixed, offset) if fixed else offset]
            constants += [c for row, weight in parts for c in (weight, *row.constants)]
            shape = self._number(Form(tuple(row.shape for row, _ in parts)))
            self._operands[node, depth] = TemplateRow(shape, tuple(constants))
        return self._operands[node, depth]


def column(graph: Graph, values: Interval, known: dict[Node, Interval]) -> Node:
    """A node for finite values that vary by row. Its own range covers them all."""
    node = graph.enclosed(object(), Fraction(values.lo.min()), Fraction(values.hi.max()))
    if number_of(node) is None:
        known[node] = values
    return node


class Template:
    """Row i is `node`, with features[j] in slot j and the i-th value of each column."""

    def __init__(self, shapes: Shapes, rows: Sequence[TemplateRow]) -> None:
        self.forms, self.graph, self._shapes = shapes.forms, shapes.forms.graph, shapes.shapes
        self.features: list[Node] = []
        self.columns: dict[Node, Interval] = {}
        self.finite = True  # Otherwise it is of no use.
        self._made: dict[tuple[Constant, ...], Node] = {}
        constants = zip(*(row.constants for row in rows), strict=True)
        holes = iter([self._constant(values) for values in constants])
        call = self._shapes[rows[0].shape]
        assert type(call) is Application
        self.operator = call.operator
        self.operands = [self._built(shape, holes) for shape in call.operands]

    def _constant(self, values: tuple[Constant, ...]) -> Node:
        first = values[0]
        if all(value == first for value in values):
            return first if isinstance(first, Node) else self.graph.const(first)
        if values not in self._made:
            ranges = self.forms.ranges
            ends = [
                enclose(x, ranges) if isinstance(x, Node) else Interval.exact(x) for x in values
            ]
            lo, hi = np.array([(x.lo, x.hi) for x in ends]).T
            self.finite &= bool(np.isfinite(hi - lo).all())
            usable = Interval(lo, hi) if self.finite else Interval.point(np.zeros(1))
            self._made[values] = column(self.graph, usable, self.columns)
        return self._made[values]

    def _slot(self, feature: Node) -> Node:
        if feature not in self.features:
            self.features.append(feature)
        return self.graph.slot(self.features.index(feature))

    def _built(self, number: int, holes: Iterator[Node]) -> Node:
        graph, shape = self.graph, self._shapes[number]
        if isinstance(shape, Node):
            return self._slot(shape)
        if type(shape) is Application:
            return graph.apply(shape.operator, *(self._built(own, holes) for own in shape.operands))
        assert type(shape) is Form
        parts, shared = [next(holes)], []
        for own in shape.terms:
            weight, leaf = next(holes), self._shapes[own]
            if isinstance(leaf, Node) and (number_of(weight)) is not None:
                shared.append((number_of(weight) or 0, leaf))
            else:
                parts.append(graph.multiply(weight, self._built(own, holes)))
        if len(shared) > 1:  # As one feature, a sum stays open to the planner's rules for sums.
            shared = [(1, self.forms.sum(shared))]
        parts += [graph.scale(weight, self._slot(leaf)) for weight, leaf in shared]
        return graph.add(*parts)
