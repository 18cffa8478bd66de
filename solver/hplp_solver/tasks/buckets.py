"""Bucket elimination on logarithms, with sums or maxima, for many cases side by side.

Every table has a last axis over the cases, of length 1 if they all agree.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Sequence, Set
from itertools import islice
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.triangulation import orderings
from hplp_solver.numerics.interval import quiet
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.tasks.network import Factor

Scope = Sequence[int]
Terms = list[tuple[np.ndarray, np.ndarray]]  # Of each bucket's sum, and that sum.
RESCALING, SMALLEST_SCALE = 7, 1e-100  # Every so many messages are brought back to about 1.
ORDERS_TRIED = 6
ENTRIES_PER_WORK = 100
FEW_ENTRIES = 1000  # For each table. Below this, a better order would not repay the search.


def order_for(
    sizes: Sequence[int], scopes: Sequence[Scope], kept: Set[int], most: float, budget: Budget
) -> tuple[float, list[int]]:
    """An order for all variables but `kept`, after the entries of its tables; at most `most`."""
    best = None
    for found in islice(orderings(sizes, scopes, most, budget, kept), ORDERS_TRIED):
        if (best := found or best) and best.entries < FEW_ENTRIES * len(scopes):
            break
    if best is None:
        raise TooWide
    return best


def without_settled(factors: Sequence[Factor]) -> list[Factor]:
    """A variable that the evidence leaves one state is cut out of the other factors."""
    settled = {}
    for scope, table, *_ in factors:
        if len(scope) == 1 and len(possible := np.flatnonzero(table > -np.inf)) == 1:
            settled[scope[0]] = int(possible[0])
    return [
        factor._replace(
            scope=tuple(v for v in factor.scope if v not in settled),
            table=np.asarray(
                factor.table[tuple(settled.get(v, slice(None)) for v in factor.scope)]
            ),
        )
        if len(factor.scope) > 1 and not settled.keys().isdisjoint(factor.scope)
        else factor
        for factor in factors
    ]


class Bucket(NamedTuple):
    variable: int
    tables: list[int]
    shapes: list[list[int]]  # That line their axes up.
    message: int


class Buckets:
    """A plan. Past `most` entries a bucket is split into mini-buckets, which bound a maximum."""

    def __init__(
        self, sizes: Sequence[int], scopes: Sequence[Scope], order: Scope, most: float = math.inf
    ) -> None:
        place = {v: i for i, v in enumerate(order)}

        def rank(v: int) -> int:
            return place.get(v, len(order) + v)

        self.sizes, self.exact, self.entries = sizes, True, 1
        self.scopes = [sorted(scope, key=rank) for scope in scopes]
        self._axes = [[*map(a.index, b), len(a)] for a, b in zip(scopes, self.scopes, strict=True)]
        self.buckets: list[Bucket] = []
        waiting: dict[int, list[int]] = defaultdict(list)  # By the first of their variables.
        for table, scope in enumerate(self.scopes):
            waiting[scope[0] if scope else -1].append(table)
        for v in order:
            parts = self._parts(waiting.pop(v, []), most)
            self.exact &= len(parts) < 2
            for variables, tables in parts:
                scope = sorted(variables, key=rank)
                shapes = [[sizes[u] if u in self.scopes[t] else 1 for u in scope] for t in tables]
                self.entries += math.prod(sizes[u] for u in scope)
                self.buckets.append(Bucket(v, tables, shapes, len(self.scopes)))
                waiting[scope[1] if scope[1:] else -1].append(len(self.scopes))
                self.scopes.append(scope[1:])
        self.left = [table for tables in waiting.values() for table in tables]

    def _parts(self, tables: list[int], most: float) -> list[tuple[set[int], list[int]]]:
        parts: list[tuple[set[int], list[int]]] = []
        for table in sorted(tables, key=lambda table: -len(self.scopes[table])):
            for variables, members in parts:
                both = variables.union(self.scopes[table])
                if both == variables or math.prod(self.sizes[v] for v in both) <= most:
                    variables |= both
                    members.insert(0, table)  # The small ones are added up first.
                    break
            else:
                parts.append((set(self.scopes[table]), [table]))
        return parts

    def _arranged(self, tables: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(map(np.transpose, tables, self._axes))

    @staticmethod
    def _joint(
        bucket: Bucket, values: list[np.ndarray], join: np.ufunc, budget: Budget
    ) -> np.ndarray:
        pairs = zip(bucket.tables, bucket.shapes, strict=True)
        joint, *others = (values[table].reshape(*shape, -1) for table, shape in pairs)
        for other in others:
            joint = join(joint, other)
        budget.check(15 + joint.size // ENTRIES_PER_WORK)
        return joint

    @quiet
    def run(
        self, tables: Sequence[np.ndarray], maximised: Container[int], budget: Budget
    ) -> BucketRun:
        """Each message is shifted to have a maximum of 0, which keeps the rounding small."""
        values, shifts, error = self._arranged(tables), [], 0.0
        reach = list(map(_reach, values))
        for bucket in self.buckets:
            joint = self._joint(bucket, values, np.add, budget)
            message = joint.max(axis=0) if bucket.variable in maximised else _summed(joint)[0]
            shifts.append(shift := _finite(message.max(axis=tuple(range(message.ndim - 1)))))
            values.append(message - shift)
            reach.append(_reach(values[-1]))
            terms = 2 * len(bucket.tables) + len(joint)
            error += roundoff(sum(reach[t] for t in bucket.tables) + len(joint), terms)
        return BucketRun(
            values, shifts, error, [values[t] for t in self.left if not self.scopes[t]]
        )

    def gradient(
        self, tables: Sequence[np.ndarray], counts: np.ndarray, budget: Budget
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each case's log mass, and the derivatives of their sum, weighted by `counts`."""
        values = self._arranged(tables)
        try:
            logs, conditionals = self._products(values, budget)
        except FloatingPointError:
            logs, conditionals = self._logarithms(values, budget)
        shapes = [table.shape for table in values] + [total.shape for _, total in conditionals]
        slopes = {table: _fitted(counts, shapes[table]) for table in self.left}
        for bucket, (shares, total) in zip(self.buckets[::-1], conditionals[::-1], strict=True):
            shares *= slopes.pop(bucket.message) / np.where(total > 0, total, 1.0)
            for table, shape in zip(bucket.tables, bucket.shapes, strict=True):
                own = shapes[table]
                slopes[table] = _fitted(shares, (*shape, own[-1])).reshape(own)
        return logs, [slopes[t].transpose(np.argsort(axes)) for t, axes in enumerate(self._axes)]

    @np.errstate(under="raise", over="raise", divide="ignore")
    def _products(self, tables: list[np.ndarray], budget: Budget) -> tuple[np.ndarray, Terms]:
        """Several times quicker than in logarithms, where nothing leaves the range of doubles."""
        values, conditionals, logs = list(map(np.exp, tables)), [], np.zeros(1)
        for i, bucket in enumerate(self.buckets):
            joint = self._joint(bucket, values, np.multiply, budget)
            conditionals.append((joint.copy() if len(bucket.tables) == 1 else joint, joint.sum(0)))
            values.append(message := conditionals[-1][1])
            if i % RESCALING == RESCALING - 1:
                top = message.max(axis=tuple(range(message.ndim - 1)), initial=SMALLEST_SCALE)
                values[-1], logs = message / top, logs + np.log(top)
        return sum((np.log(values[table]) for table in self.left), logs), conditionals

    @quiet
    def _logarithms(self, tables: list[np.ndarray], budget: Budget) -> tuple[np.ndarray, Terms]:
        values, conditionals = list(tables), []
        for bucket in self.buckets:
            message, shares, total = _summed(self._joint(bucket, values, np.add, budget))
            values.append(message)
            conditionals.append((shares, total))
        return sum((values[table] for table in self.left), np.zeros(1)), conditionals


class BucketRun(NamedTuple):
    values: list[np.ndarray]  # The tables, and then the messages.
    shifts: list[np.ndarray]  # One for each bucket.
    error: float  # Of any sum of the tables that are left, and the shifts.
    scalars: list[np.ndarray]

    def total(self) -> tuple[np.ndarray, float]:
        """The sum of all that has no variable left, and a bound on its error."""
        parts = np.array(np.broadcast_arrays(np.zeros(1), *self.shifts, *self.scalars))
        total = np.array(list(map(math.fsum, parts.T.tolist())))
        return total, self.error + roundoff(_reach(total))


def _finite(x: np.ndarray) -> np.ndarray:
    return np.where(x > -np.inf, x, 0.0)


def _reach(x: np.ndarray) -> float:
    return float(np.abs(x).max(where=x > -np.inf, initial=0.0))


def _summed(joint: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log of the sum over the first axis; and its terms and their sum, on another scale."""
    top = _finite(joint.max(axis=0))
    shares = np.exp(joint - top)
    total = shares.sum(axis=0)
    return np.log(total) + top, shares, total


def _fitted(x: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The transpose of broadcasting from `shape`."""
    axes = tuple(i for i, size in enumerate(shape) if size < x.shape[i])
    return x.sum(axis=axes, keepdims=True) if axes else x
