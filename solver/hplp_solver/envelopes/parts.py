"""Writes a formula as a union of conjunctions, each of which gets an envelope of its own."""

from __future__ import annotations

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from hplp_solver.envelopes.coordinates import Axes, standardised
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import And, Apply, Less, Node, Not, Or, Sum
from hplp_solver.ir.parts import flattened
from hplp_solver.ir.stacking import NodeStack
from hplp_solver.ir.tape import Tape
from hplp_solver.normal_form.forms import Forms, Task
from hplp_solver.normal_form.structure import conjuncts
from hplp_solver.numerics.interval import INF
from hplp_solver.planning.invert import invert, paths
from hplp_solver.trampoline import Steps, run

MOST_PATHS = 300
MOST_PRODUCTS = 50_000  # In all. A large vote has thousands of gates, each with many alternatives.
LONG = 8  # Variables in a sum.
WEIGHT, REST, MARGINS = 0, 1, slice(2, None)  # The roots of a part's tape.


def solved(forms: Forms, formula: Node) -> Node:
    """With extremes as logic and monotone functions undone, which makes margins straighter."""
    if forms.free(formula) & forms.dependent:  # Other parameters would make other variables.
        return formula
    task = invert(forms, Task(formula, forms.zero))
    return standardised(forms, [invert(forms, paths(forms, task, MOST_PATHS)).formula])[0]


def alternatives(forms: Forms, formula: Node, most: int) -> list[Node]:
    """At most this many formulas whose union it is. What would give more stays as it is."""
    negate, known = forms.graph.negate, dict[Node, list[Node]]()
    made = 0

    def expand(node: Node) -> Steps[list[Node]]:
        nonlocal made
        negated = type(node) is Not
        core = node.args[0] if negated else node
        if type(core) not in (And, Or) or made > MOST_PRODUCTS:
            return [node]
        if node not in known:
            parts = []
            for arg in core.args:
                parts.append((yield expand(negate(arg) if negated else arg)))
            union = (type(core) is Or) != negated
            for index in sorted(range(len(parts)), key=lambda i: -len(parts[i])):
                if (sum if union else prod)(map(len, parts)) <= most or len(parts[index]) == 1:
                    break
                parts[index] = [negate(core.args[index]) if negated else core.args[index]]
            found = (
                [own for part in parts for own in part]
                if union
                else map(forms.conjoin, product(*parts))
            )
            found = [own for own in dict.fromkeys(found) if own is not forms.graph.false]
            made += 0 if union else len(found)
            known[node] = found if len(found) <= most else [node]
        return known[node]

    return [] if formula is forms.graph.false else run(expand(formula))


class Conjunction(NamedTuple):
    margins: list[Node]  # None may be negative.
    rest: Node


def _divided(forms: Forms, margin: Node) -> Node:
    """By a positive factor of its only long sum, whose terms then no longer share that factor."""
    terms, offset = flattened(margin)
    long = [term for term in terms if forms.mask(term[1]).bit_count() > LONG]
    if len(long) != 1 or forms.mask(margin) & forms.dependent:
        return margin
    [(weight, product)] = long
    if type(product) is not Apply or product.operator is not op.MUL:
        return margin
    factor, total = sorted(product.args, key=lambda arg: forms.mask(arg).bit_count())
    if type(total) is not Sum or not forms.is_positive(factor):
        return margin
    rest = forms.sum((term for term in terms if term[1] is not product), offset)
    divided = forms.sum([(weight, total), (1, forms.apply(op.DIV, rest, factor))])
    return standardised(forms, [divided])[0]


def constraints(forms: Forms, formula: Node) -> Conjunction:
    margins, rest = [], []
    for literal in conjuncts(forms, formula)[0]:
        atom = literal.args[0] if type(literal) is Not else literal
        if type(atom) is Less:
            margin = forms.subtract(*atom.args[:: -1 if atom is literal else 1])
            margins.append(_divided(forms, margin))
        else:
            rest.append(literal)
    return Conjunction(margins, forms.conjoin(rest))


class Part:
    """exp(weight) where a conjunction holds, as a function of the axes that these depend on."""

    def __init__(self, forms: Forms, formula: Node, weight: Node, ceiling: float = INF) -> None:
        self.ceiling = ceiling  # Of the weight, where the conjunction holds.
        margins, rest = constraints(forms, formula)
        self.weight, self.margins, self.count = weight, margins, len(margins)
        self.axes = Axes(forms, [weight, rest, *margins])
        self.tape = Tape([weight, rest, *margins], self.axes.variables)
        self.weighted = bool(forms.mask(weight))
        operators = (
            s.operator for s in self.tape.steps if type(s) is NodeStack and type(s.node) is Apply
        )
        self.enclosed = all(own.interval and own.partials for own in operators)
        self.plain = rest is forms.graph.true

    def values(self, points: np.ndarray) -> np.ndarray:
        """Variables without an axis get arbitrary values, so this serves searches only."""
        return self.tape(self.axes.values(points), np.random.default_rng(0))

    def gradients(self, points: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `values`, with the gradient of the roots' sum weighted by each column of `seeds`."""
        values = self.tape.forward(self.axes.values(points), np.random.default_rng(0))
        slopes = self.tape.backward(values, seeds) * self.axes.slopes(points)
        return self.tape.roots.take(values), np.nan_to_num(slopes, posinf=0.0, neginf=0.0)
