"""Arranges numeric nodes in layers, so that all like nodes of a layer are one array operation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hplp_solver.errors import UnsupportedError
from hplp_solver.ir import operators as op
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    Enclosed,
    Equal,
    Less,
    Node,
    Not,
    Or,
    Select,
    Sum,
    Var,
    by_id,
    is_number,
    postorder,
)
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval
from hplp_solver.numerics.rounding import around, centred, roundoff

MOST_INLINED_TERMS = 128
MOST_SPARSENESS = 30  # A matrix with up to this many entries for each nonzero one is kept dense.
SHARP = 1e-9  # A constant known to this relative error counts as a number.
VAST = 1e200  # Ranges are extended to reach this, so that the inner ends of sums stay finite.
KINDS = (Const, Enclosed, Var, Sum, Apply, Less, Equal, And, Or, Not, Cases, Select)


class RowIndex:
    """Some rows of an array, in any shape and with repeats."""

    def __init__(self, indices: np.ndarray) -> None:
        self.indices = indices
        flat = indices.ravel()
        self._run = len(flat) and (np.diff(flat) == 1).all() and slice(flat[0], flat[-1] + 1)

    def take(self, array: np.ndarray) -> np.ndarray:
        if self._run:
            return array[self._run].reshape(*self.indices.shape, *array.shape[1:])
        return array[self.indices]

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.argsort(self.indices, axis=None, kind="stable")
        return order, *np.unique(self.indices.ravel()[order], return_index=True)

    def add(self, array: np.ndarray, amounts: np.ndarray) -> None:
        """The transpose of `take`."""
        amounts = amounts.reshape(self.indices.size, *array.shape[1:])
        if self._run:
            array[self._run] += amounts
            return
        order, distinct, starts = self._sorted
        if len(distinct) == len(order):
            array[self.indices.ravel()] += amounts
        elif len(distinct) == 1:
            array[distinct[0]] += amounts.sum(axis=0)
        else:
            array[distinct] += np.add.reduceat(amounts[order], starts)


@dataclass
class Linear:
    """Rows that are affine in other rows. `error` and `offset_error` bound their coefficients'."""

    out: slice
    args: RowIndex  # Either the columns of the matrix `weights`, or one for each of its entries.
    weights: np.ndarray
    error: np.ndarray
    offset: np.ndarray
    offset_error: np.ndarray
    compares: bool = False  # Whether the rows are the margins of comparisons.

    @staticmethod
    def product(weights: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """For something shaped as `weights`, and rows that `args` has taken."""
        if weights.shape[1] == 1 and taken.ndim == 3:
            return weights * taken[:, 0]
        return weights @ taken if taken.ndim == 2 else np.einsum("nk,nkb->nb", weights, taken)

    def image(self, ranges: Interval) -> Interval:
        """Encloses the rows, given the ranges that `args` has taken."""
        ranges = Interval(np.minimum(ranges.lo, VAST), np.maximum(ranges.hi, -VAST))
        slack = self.offset_error + roundoff(np.abs(self.offset))
        lo, hi = (around(self._end(ranges, sign) + self.offset, slack) for sign in (-1, 1))
        return Interval(lo.lo, hi.hi)

    def _end(self, ranges: Interval, sign: int) -> np.ndarray:
        """One end of the rows' ranges, from one end of each term's: the other may be infinite."""
        weights, total = sign * self.weights, np.zeros(1)
        error = self.error + roundoff(np.abs(weights), weights.shape[1])
        if ranges.lo.ndim == 2:
            for end, own in ((ranges.hi, weights > 0), (ranges.lo, weights < 0)):
                total = total + (weights * own) @ end + (error * own) @ np.abs(end)
        else:
            ends = np.where(weights[..., None] > 0, ranges.hi, ranges.lo)
            total = self.product(weights, ends) + self.product(error, np.abs(ends))
        if (unsigned := error * (error >= np.abs(weights))).any():
            total = total + 2 * self.product(unsigned, ranges.magnitude())
        return sign * total

    def transposed(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The transpose of `product`."""
        return (
            weights.T @ rows if self.args.indices.ndim == 1 else weights[..., None] * rows[:, None]
        )

    def pull(self, adjoints: np.ndarray) -> None:
        self.args.add(adjoints, self.transposed(self.weights, adjoints[self.out]))


@dataclass
class NodeStack:
    """Like nodes side by side. The argument of a `Less` is its margin, right side minus left."""

    out: slice
    node: Node  # One of them.
    args: RowIndex  # By argument, then by node.

    @cached_property
    def operator(self) -> op.Operator:
        assert type(self.node) is Apply
        exponent = fixed_exponent(self.node)
        return op.power_by(exponent.value) if exponent else self.node.operator

    def __getstate__(self) -> dict[str, object]:
        """For a worker, the node comes without the graph below it."""
        bare = copy(self.node)
        bare.args = ()
        if type(bare) is Var:
            bare.name, bare.tag, bare.guard = str(bare.name), None, None
        own = {"operator": self.operator} if type(bare) is Apply else {}
        return vars(self) | own | {"node": bare}


class Affine(NamedTuple):
    terms: list[tuple[Interval, Node]]
    offset: Interval


Key = tuple[Node, bool]  # A node's own value, or the margin of a comparison.
ZERO, ONE = Interval.exact(0), Interval.exact(1)


class StackedSteps:
    """The first rows hold the inputs, in order, and each step fills the next few."""

    def __init__(self, roots: Sequence[Node], inputs: Sequence[Node]) -> None:
        self.inputs = list(inputs)
        self._rows: dict[Key, int] = {(node, False): i for i, node in enumerate(inputs)}
        self._given = given = set(inputs)
        nodes = postorder(roots, lambda n: n not in given)
        self.nodes = len(nodes)
        self._uses = Counter(arg for node in nodes for arg in node.args) + Counter(roots)
        self._fixed: set[Node] = set()
        self._ranges: dict[Node, Interval] = {}
        self._affine: dict[Key, Affine] = {}
        for node in nodes:
            if node not in given:
                self._admit(node)
        self.size = len(inputs)
        self.steps: list[Linear | NodeStack] = []
        for group in self._groups(roots):
            out = slice(self.size, self.size + len(group))
            self._rows |= {key: self.size + i for i, key in enumerate(group)}
            self.size += len(group)
            if group[0] in self._affine:
                step = self._linear(out, [self._affine[key] for key in group])
                self.steps.append(replace(step, compares=group[0][1]))
            else:
                indices = [[self._rows[arg] for arg in self._needs(key)] for key in group]
                self.steps.append(NodeStack(out, group[0][0], RowIndex(np.array(indices, int).T)))
        self.roots = RowIndex(np.array([self.row(root) for root in roots], int))

    def __getstate__(self) -> dict[str, object]:
        """For a worker, only what evaluation needs."""
        kept = {k: v for k, v in vars(self).items() if not isinstance(v, dict | set)}
        return kept | {"inputs": [None] * len(self.inputs)}

    def row(self, node: Node) -> int:
        return self._rows[node, False]

    def _admit(self, node: Node) -> None:
        kind = type(node)
        if not _is_numeric(node):
            raise UnsupportedError("only finite models of numbers can be evaluated in stacks")
        opaque = type(node) is Apply and not node.operator.interval
        if kind in (Const, Enclosed, Sum, Apply) and self._fixed >= set(node.args) and not opaque:
            self._fixed.add(node)
            self._affine[node, False] = Affine([], enclose(node, self._ranges))
        elif type(node) is Sum:
            terms = zip(map(Interval.exact, node.weights), node.args, strict=True)
            self._affine[node, False] = self._combined(list(terms), Interval.exact(node.offset))
        elif kind is Less:
            terms_ = [(ONE, node.args[1]), (-ONE, node.args[0])]
            self._affine[node, True] = self._combined(terms_, ZERO)
        elif type(node) is Apply and node.operator is op.MUL and self._fixed & set(node.args):
            moving, factor = sorted(node.args, key=self._fixed.__contains__)
            self._affine[node, False] = self._combined([(self._ranges[factor], moving)], ZERO)

    def _combined(self, terms: list[tuple[Interval, Node]], offset: Interval) -> Affine:
        """Inlines inner sums wherever that repeats no work, or only that of a matrix product."""
        found = []
        for weight, node in terms:
            inner = self._affine.get((node, False))
            if (
                inner is None
                or len(inner.terms) > MOST_INLINED_TERMS
                or (len(inner.terms) > 1 and self._uses[node] > 1 and not self._of_inputs(inner))
            ):
                found.append((weight, node))
                continue
            same = weight.lo == weight.hi == 1
            found += inner.terms if same else [(weight * own, arg) for own, arg in inner.terms]
            offset += weight * inner.offset if inner.offset.lo or inner.offset.hi else 0
        return Affine(found, offset)

    def _of_inputs(self, form: Affine) -> bool:
        return all(node in self._given for _, node in form.terms)

    def _is_dense(self, form: Affine) -> bool:
        """A matrix product would spread one row's NaN, so only the inputs go into one."""
        return self._of_inputs(form) and len(self.inputs) <= MOST_SPARSENESS * (len(form.terms) - 1)

    def _needs(self, key: Key) -> list[Key]:
        node = key[0]
        if key in self._affine:
            return [(arg, False) for _, arg in self._affine[key].terms]
        if type(node) is Less:
            return [(node, True)]
        return [(arg, False) for arg in node.args[: 1 if fixed_exponent(node) else None]]

    def _likeness(self, key: Key) -> tuple[object, ...]:
        node = key[0]
        if (form := self._affine.get(key)) is not None:
            return key[1], "dense" if self._is_dense(form) else len(form.terms)
        details = (getattr(node, name, None) for name in ("operator", "family", "strict", "keys"))
        return type(node), len(node.args), *details, fixed_exponent(node)

    def _groups(self, roots: Sequence[Node]) -> list[list[Key]]:
        needed = {(root, False) for root in roots}
        stack = list(needed)
        while stack:
            if (key := stack.pop()) not in self._rows:
                fresh = set(self._needs(key)) - needed
                needed |= fresh
                stack += fresh
        layers = dict.fromkeys(self._rows, 0)
        groups: dict[tuple[int, Hashable], list[Key]] = defaultdict(list)
        for key in sorted(needed - self._rows.keys(), key=lambda key: (by_id(key[0]), not key[1])):
            layers[key] = 1 + max((layers[arg] for arg in self._needs(key)), default=-1)
            groups[layers[key], self._likeness(key)].append(key)
        return [groups[place] for place in sorted(groups, key=lambda place: place[0])]

    def _linear(self, out: slice, forms: list[Affine]) -> Linear:
        entries = [
            (i, self.row(node), weight.lo, weight.hi)
            for i, form in enumerate(forms)
            for weight, node in form.terms
        ]
        table = np.array(entries, float).reshape(-1, 4)
        own, columns = table[:, :2].T.astype(int)
        weights, error = centred(Interval(table[:, 2], table[:, 3]))
        offsets = Interval(*np.array([(form.offset.lo, form.offset.hi) for form in forms]).T)
        offset, offset_error = (part[:, None] for part in centred(offsets))
        # This also covers the rounding of sums of products with the weights.
        error += roundoff(np.abs(weights), max(len(form.terms) for form in forms))
        if not self._is_dense(forms[0]):
            columns, weights, error = (x.reshape(len(forms), -1) for x in (columns, weights, error))
            return Linear(out, RowIndex(columns), weights, error, offset, offset_error)
        used, places = np.unique(columns, return_inverse=True)
        matrices = np.zeros((2, len(forms), len(used)))
        for matrix, amounts in zip(matrices, (weights, error), strict=True):
            np.add.at(matrix, (own, places), amounts)
        return Linear(out, RowIndex(used), matrices[0], matrices[1], offset, offset_error)


def _is_numeric(node: Node) -> bool:
    if type(node) is Const:
        return node.boolean or is_number(node.value)
    if type(node) is Select:
        return all(map(_is_numeric, node.keys))
    return node.operator.numeric if type(node) is Apply else type(node) in KINDS


def fixed_exponent(node: Node) -> Const | None:
    """Such a power counts as a function of one argument."""
    if type(node) is Apply and node.operator is op.POW and type(node.args[1]) is Const:
        return node.args[1]
    return None
