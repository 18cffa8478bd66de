"""The normal form in which the planner works, so that equal models look equal.

Numbers are never NULL here. A sum is `scale * primitive + offset`, where the primitive has sorted
terms, a first weight of 1 and no offset. An atom is a flip, `Equal(index variable, constant)` or
`Less(primitive, constant)`. The conditions of a `Cases` exclude each other. Variables are *free*;
slots are the *context*, whose values are given.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from hplp_solver.distributions import CATEGORICAL, GAUSSIAN, UNIFORM_INT
from hplp_solver.distributions.terms import invalid
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Less,
    Node,
    Number,
    Or,
    Sum,
    Var,
    by_id,
    postorder,
)
from hplp_solver.ir.operators import Operator
from hplp_solver.ir.parts import flattened
from hplp_solver.normal_form.facts import Facts
from hplp_solver.normal_form.masks import unpack

HALF = Fraction(1, 2)
MOST_LISTED = 2048
REBUILD_EFFORT, TERM_EFFORT = 5, 2

Terms = list[tuple[Number, Node]]


class Task(NamedTuple):
    """The mean of exp(weight) where `formula` holds, and of 0 elsewhere."""

    formula: Node
    weight: Node


@dataclass(frozen=True)
class Combination:
    """The name of a variable that stands for an expression."""

    expression: Node


def ratio(a: Number, b: Number) -> Number:
    return a * b if b in (1, -1) else Fraction(a) / b


def split(node: Node) -> tuple[Number, Node, Number]:
    """The scale, primitive and offset."""
    if type(node) is Sum and len(node.args) == 1:
        return node.weights[0], node.args[0], node.offset
    return 1, node, 0


def terms_of(node: Node) -> tuple[Terms, Number]:
    """The direct terms and the offset."""
    if (value := number_of(node)) is not None:
        return [], value
    scale, primitive, offset = split(node)
    if type(primitive) is not Sum:
        return [(scale, primitive)], offset
    if scale == 1:
        return list(zip(primitive.weights, primitive.args, strict=True)), offset
    return [
        (scale * w, arg) for w, arg in zip(primitive.weights, primitive.args, strict=True)
    ], offset


class Forms(Facts):
    """Builds and rewrites nodes in normal form."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.zero: Node = graph.const(0)
        self.levels = 0  # Variables that are best left to an exact leaf.
        self.aliases: dict[Node, Node] = {}  # The variable that a formula of its noise spells out.
        self.centres: dict[Node, Node] = {}  # The mean that was taken out of a normal variable.
        self.noises: set[object] = set()  # Tags of variables that are only a named one's noise.
        self.irreducible: dict[object, set[Node]] = defaultdict(set)  # Atoms, by rewriting rule.
        self.states: set[Node] = set()  # Choices that a chain passes on, and so stay numbers.
        self.has_tallies = False  # Whether a count of many events has been left as a sum.
        self._atoms: dict[tuple[Node, Number, bool], Node] = {}

    def sum(self, terms: Iterable[tuple[Number, Node]], offset: Number = 0) -> Node:
        """Nested sums stay nested unless they are all context or may cancel with other terms."""
        merged: dict[Node, Number] = {}
        todo = list(terms)
        while todo:
            for weight, node in todo:
                if (value := number_of(node)) is not None:
                    offset += weight * value
                elif type(node) is Sum and (len(node.args) == 1 or not self.is_random(node)):
                    offset += weight * node.offset if node.offset else 0
                    todo.extend(zip((weight * own for own in node.weights), node.args, strict=True))
                else:
                    merged[node] = merged[node] + weight if node in merged else weight
            todo = []
            if len(merged) > 1 and any(type(node) is Sum for node in merged):
                shared = self.shared(merged)
                nested = [n for n in merged if type(n) is Sum] if shared else []
                for node in [n for n in nested if self.free(n) & shared]:
                    weight = merged.pop(node)
                    todo += [(weight * own, arg) for own, arg in flattened(node)[0]]
        kept = sorted(
            (n for n, w in merged.items() if w), key=lambda n: (not self.is_random(n), n.id)
        )
        self.effort += TERM_EFFORT * len(kept)
        if len(kept) < 2:
            return self.graph.linear([(merged[node], node) for node in kept], offset)
        lead = merged[kept[0]]
        primitive = self.graph.linear([(ratio(merged[node], lead), node) for node in kept])
        return self.graph.linear([(lead, primitive)], offset)

    def subtract(self, left: Node, right: Node) -> Node:
        return self.sum([(1, left), (-1, right)])

    def apply(self, operator: Operator, *args: Node) -> Node:
        """Outside the operator's domain the value is arbitrary: formulas test the domain."""
        graph = self.graph
        if operator is op.DIV:
            return self.apply(op.MUL, args[0], self.power(args[1], -1))
        if operator is op.SQRT:
            return self.power(args[0], HALF)
        if operator is op.POW and (exponent := number_of(args[1])) is not None:
            return self.power(args[0], exponent)
        if operator is op.POW and self.mask(args[1]) and self.is_positive(args[0]):
            return self.apply(op.EXP, self.apply(op.MUL, args[1], self.apply(op.LOG, args[0])))
        if operator is op.LOG and type(inner := args[0]) is Apply and inner.operator is op.EXP:
            return inner.args[0]
        if operator is op.MUL:
            return self._multiply(*args)
        if operator in (op.MIN, op.MAX) and len(args := tuple(sorted(set(args), key=by_id))) == 1:
            return args[0]
        result = graph.apply(operator, *args)
        return self.zero if result is graph.null else result

    def _multiply(self, left: Node, right: Node) -> Node:
        if type(left) is Const or type(right) is Const:
            return self.graph.multiply(left, right)
        scale: Number = 1
        factors = []
        for side in (left, right):
            own, primitive, offset = split(side)
            scale *= own
            factors.append(self.sum([(1, primitive)], ratio(offset, own)))
        if factors[0] is factors[1]:
            return self.graph.scale(scale, self.power(factors[0], 2))
        return self.graph.scale(scale, self.graph.multiply(*sorted(factors, key=by_id)))

    def power(self, base: Node, exponent: Number) -> Node:
        if type(base) is Apply and base.operator is op.POW:
            inner = number_of(base.args[1])
            if inner is not None and (inner.denominator > 1 or exponent.denominator == 1):
                base, exponent = base.args[0], inner * exponent
        if exponent in (0, 1):
            return base if exponent else self.graph.const(1)
        result = self.graph.apply(op.POW, base, self.graph.const(exponent))
        return self.zero if result is self.graph.null else result

    def normal(self, name: object, variance: Number, tag: object = None) -> Node:
        return self.graph.variable(name, GAUSSIAN, [self.zero, self.graph.const(variance)], tag)

    def conjoin(self, parts: Iterable[Node]) -> Node:
        return self.graph.conjoin(sorted(parts, key=by_id))

    def disjoin(self, parts: Iterable[Node]) -> Node:
        return self.graph.disjoin(sorted(parts, key=by_id))

    def options(self, node: Cases) -> list[tuple[Node, Node]]:
        """Every branch with its condition, the default too."""
        return [
            *node.branches(),
            (self.graph.negate(self.disjoin(node.args[:-1:2])), node.args[-1]),
        ]

    def less(self, left: Node, right: Node, strict: bool = True) -> Node:
        if type(left) is type(right) is Const:
            return self.graph.less(left, right, strict)
        difference = self.subtract(left, right)
        if type(difference) is Const:
            return self.graph.less(difference, self.zero, strict)
        scale, primitive, offset = split(difference)
        key = primitive, ratio(-offset, scale), strict == (scale > 0)
        if key not in self._atoms:
            self._atoms[key] = self._atom(*key)
        return self._atoms[key] if scale > 0 else self.graph.negate(self._atoms[key])

    def _atom(self, primitive: Node, limit: Number, strict: bool) -> Node:
        graph, smooth = self.graph, self.smooth(primitive)
        if not smooth and (
            grain := self.grain(primitive)
        ):  # Halfway between values, no tie is left.
            steps = Fraction(limit) / grain
            limit = grain * (math.ceil(steps) - HALF if strict else math.floor(steps) + HALF)
            smooth = True
        lo, hi = self.range(primitive)
        if hi < limit or (hi == limit and (smooth or not strict)):
            return graph.true
        if lo > limit or (lo == limit and (smooth or strict)):
            return graph.false
        if primitive in self._switching:
            terms, _ = terms_of(primitive)
            [(weight, switch), *others] = [term for term in terms if term[1] in self._switching]
            # One choice among values becomes logic, as does a comparison of two discrete values.
            few = not others or (len(terms) == 2 and not self.mask(primitive) & ~self.choices)
            few = few and switch not in self.states
            if few and type(switch) is Cases and self._switching.isdisjoint(switch.args):
                rest = self.sum([term for term in terms if term[1] is not switch], -limit)
                return self.disjoin(
                    self.conjoin(
                        [when, self.less(self.sum([(weight, value), (1, rest)]), self.zero, strict)]
                    )
                    for when, value in self.options(switch)
                )
        return graph.less(primitive, graph.const(limit), strict or smooth)

    # Rewriting

    def rebuild(self, node: Node, args: Sequence[Node]) -> Node:
        self.effort += REBUILD_EFFORT
        return node if tuple(args) == node.args else self.built(node, args)

    def built(self, node: Node, args: Sequence[Node]) -> Node:
        """The node's operation on arguments in normal form. It need not be in that form itself."""
        match node:
            case And():
                return self.conjoin(args)
            case Or():
                return self.disjoin(args)
            case Sum():
                return self.sum(zip(node.weights, args, strict=True), node.offset)
            case Less():
                return self.less(args[0], args[1], node.strict)
            case Apply():
                return self.apply(node.operator, *args)
            case Var() if any(
                wrong is self.graph.true for wrong, _ in invalid(self.graph, node.family, args)
            ):
                return self.zero  # Its clause does not apply in this branch.
            case Var() if listed := self.listed(node, args):
                return self.graph.cases(listed[:-1], listed[-1][1])
        return self.graph.rebuild(node, args)

    def listed(self, variable: Var, args: Sequence[Node]) -> list[tuple[Node, Node]]:
        """The values of a uniform draw from a short, fixed range, as those of a plain choice."""
        graph, ends = self.graph, list(map(number_of, args))
        if (
            variable.family is not UNIFORM_INT
            or type(lo := ends[0]) is not int
            or type(hi := ends[1]) is not int
            or hi - lo >= MOST_LISTED
        ):
            return []
        weights = [graph.const(Fraction(1, hi - lo + 1))] * (hi - lo + 1)
        index = graph.variable(variable.name, CATEGORICAL, weights, (variable, lo))
        return [
            (graph.equal(index, graph.const(i)), graph.const(lo + i)) for i in range(len(weights))
        ]

    def affine(self, root: Node, variable: Node) -> tuple[Node, Node] | None:
        """The slope and intercept of `root` in a variable under it, if it is affine in that."""
        bit, slopes = self.bits[variable], {variable: self.sum([], 1)}
        for node in postorder([root], lambda n: bool(self.mask(n) & bit) and n is not variable):
            if node is variable or not self.mask(node) & bit:
                continue
            if type(node) is Sum:
                slopes[node] = self.sum(
                    (w, slopes[arg])
                    for w, arg in zip(node.weights, node.args, strict=True)
                    if arg in slopes
                )
            elif (
                type(node) is Apply
                and node.operator is op.MUL
                and sum(arg in slopes for arg in node.args) == 1
            ):
                slopes[node] = self.apply(op.MUL, *(slopes.get(arg, arg) for arg in node.args))
            else:
                return None
        return slopes[root], self.replace([root], {variable: self.zero})[0]

    def substitute(self, task: Task, replacements: Mapping[Node, Node]) -> Task:
        return Task(*self.replace(task, replacements))

    def replace(self, roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
        touched = 0
        for node in replacements:
            touched |= self.bits.get(node) or self.mask(node)
        masks, new = self._masks, dict(replacements)
        affected = [root for root in roots if self.mask(root) & touched]
        for node in postorder(
            affected, lambda n: unpack(masks[n]) & touched != 0 and n not in replacements
        ):
            if node not in new and unpack(masks[node]) & touched:
                new[node] = self.rebuild(node, [new.get(arg, arg) for arg in node.args])
        return [new.get(root, root) for root in roots]
