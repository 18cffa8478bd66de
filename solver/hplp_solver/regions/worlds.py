"""Evaluates a condition exactly in many worlds at once, one bit of an integer for each."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.errors import HplpError
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import (
    And,
    Apply,
    Cases,
    Const,
    CredalVar,
    Enclosed,
    Equal,
    Fixpoint,
    Hole,
    Less,
    Lookup,
    Loop,
    Node,
    Number,
    Or,
    Pending,
    Select,
    Slot,
    Sum,
    Var,
    postorder,
)
from hplp_solver.ir.parts import support_of

# For each constant, the worlds where a node has that value. In the others it is unknown.
Table = dict[Node, int]

SAMPLE_SIZE = 64
VALUES_PER_VARIABLE = 4
MAX_BITS = 512  # Longer numbers count as unknown, or repeated squaring would never end.
MAX_WORLDS = 1 << 12


class Worlds:
    """Worlds spread over the supports with no regard to probability, unless `tables` fix them.

    With `guess`, what has no exact value gets a plausible one, and a world proves nothing.
    """

    def __init__(self, graph: Graph, size: int = SAMPLE_SIZE, guess: bool = False) -> None:
        self.graph, self.size, self.guess = graph, size, guess
        self.everywhere = (1 << size) - 1
        self.tables: dict[Node, Table] = {}
        self._solutions: dict[Node, list[Table]] = {}
        self._random = random.Random(0)

    def satisfy(self, formula: Node, budget: Budget) -> bool:
        return bool(self.table(formula, budget).get(self.graph.true))

    def table(self, root: Node, budget: Budget) -> Table:
        tables = self.tables
        for node in postorder([root], lambda n: n not in tables):
            if node not in tables:
                budget.check()
                tables[node] = self._evaluate(node, budget)
        return tables[root]

    def _evaluate(self, node: Node, budget: Budget) -> Table:
        graph, args = self.graph, [self.tables[arg] for arg in node.args]
        match node:
            case Const():
                return {node: self.everywhere}
            case And() | Or():
                return self._connect(node, args)
            case Cases():
                left, picks = self.everywhere, []
                for condition, value in zip(args[:-1:2], args[1::2], strict=True):
                    picks.append((left & condition.get(graph.true, 0), value))
                    left &= condition.get(graph.false, 0)
                return _merge([*picks, (left, args[-1])])
            case Select():
                branch: dict[Node, Table] = dict(zip(node.keys, args[1:], strict=False))
                return _merge((where, branch.get(k, args[-1])) for k, where in args[0].items())
            case Pending():
                return _merge([(args[0].get(graph.false, 0), args[1])])
            case Fixpoint():
                self._solutions[node] = self._solve(node, budget)
                return {}
            case Loop():
                return self._solutions[node.args[0]][node.index]
            case Slot() if self.guess:
                return self._spread(self._numbers(None, None, False), self.everywhere)
            case Enclosed() if self.guess:
                return {graph.const(node.lower): self.everywhere}
            case Slot() | Enclosed() | CredalVar() | Lookup() | Hole():
                return {}
        rows: list[tuple[int, tuple[Node, ...]]] = [(self.everywhere, ())]
        for table in args:
            budget.check()
            rows = [
                (both, (*values, value))
                for where, values in rows
                for value, there in table.items()
                if (both := where & there)
            ]
        return _merge((where, self._outcomes(node, values, where)) for where, values in rows)

    def _connect(self, node: Node, args: Sequence[Table]) -> Table:
        unit, zero = self.graph.true, self.graph.false
        if type(node) is Or:
            unit, zero = zero, unit
        every, some = self.everywhere, 0
        for table in args:
            every &= table.get(unit, 0)
            some |= table.get(zero, 0)
        return {value: where for value, where in ((unit, every), (zero, some)) if where}

    def _solve(self, system: Node, budget: Budget) -> list[Table]:
        inside = postorder(system.args, lambda n: type(n) in (And, Or))
        solution: list[Table] = [{self.graph.false: self.everywhere} for _ in system.args]
        while True:
            budget.check()
            now: dict[Node, Table] = {}
            for node in inside:
                if type(node) in (And, Or):
                    now[node] = self._connect(node, [now[arg] for arg in node.args])
                else:
                    now[node] = solution[node.index] if type(node) is Hole else self.tables[node]
            previous, solution = solution, [now[equation] for equation in system.args]
            if solution == previous:
                return solution

    def _outcomes(self, node: Node, args: Sequence[Node], where: int) -> Table:
        """The node's values in the worlds `where`, in which its arguments are these constants."""
        try:
            result = self.graph.rebuild(node, args)
        except HplpError:
            return {}
        if type(result) is Var:
            values = finite_values(self.graph, result)
            if values is None and (ends := _ends(self.graph, result)):
                values = self._numbers(*ends, result.family.kind == "count")
            return self._spread(values or [], where)
        if type(result) is Apply and self.guess and result.operator.numeric:
            result = self._approximate(result)
        number = number_of(result) or 0
        size = number.numerator.bit_length() + number.denominator.bit_length()
        return {result: where} if type(result) is Const and size <= MAX_BITS else {}

    def _approximate(self, node: Apply) -> Node:
        with np.errstate(all="ignore"):
            value = node.operator.array(*(np.float64(number_of(arg) or 0) for arg in node.args))
        if np.ndim(value) or not np.isfinite(value):
            return node
        return self.graph.const(Fraction(float(value)))

    def _numbers(self, low: Number | None, high: Number | None, whole: bool) -> list[Node]:
        """Numbers of several magnitudes within the range, unlikely to tie with any others."""
        values: list[Number] = []
        for power in range(VALUES_PER_VARIABLE):
            share = Fraction(self._random.randrange(1, 1 << 20, 2), 1 << 20)
            step = share * 16**power
            if low is not None:
                values.append(low + (step if high is None else share * (high - low)))
            else:
                values.append(step * (-1) ** power if high is None else high - step)
        return [self.graph.const(math.floor(value) if whole else value) for value in values]

    def _spread(self, values: list[Node], where: int) -> Table:
        """Gives each world one of the values, by halving the worlds at random."""
        if len(values) > self.size:
            values = self._random.sample(values, self.size)
        shares = [where]
        for index in range(len(values) - 1):
            shares.append(shares[index // 2] & self._random.getrandbits(self.size))
            shares[index // 2] ^= shares[-1]
        return _merge((share, {v: share}) for v, share in zip(values, shares, strict=False))


def _merge(picks: Iterable[tuple[int, Table]]) -> Table:
    """Takes each table in its own worlds."""
    merged: Table = {}
    for where, table in picks:
        for value, there in table.items():
            if both := where & there:
                merged[value] = merged.get(value, 0) | both
    return merged


def finite_values(graph: Graph, variable: Var) -> list[Node] | None:
    """The values of a flip or an index whose weights are constants."""
    weights = [number_of(arg) for arg in variable.args]
    if None in weights or variable.family.kind not in ("boolean", "index"):
        return None
    if variable.boolean:
        return [graph.true, graph.false]
    return [graph.const(index) for index, weight in enumerate(weights) if weight]


def _ends(graph: Graph, node: Node) -> tuple[Number | None, Number | None] | None:
    """The range of a free number, or of a numeric variable whose parameters are constants."""
    if type(node) is not Var:
        return None, None
    if node.family.kind not in ("count", "continuous") or None in map(number_of, node.args):
        return None
    low, high = (
        number_of(end) if end else None for end in support_of(graph, node.family, node.args)
    )
    return low, high


def enumerate_worlds(graph: Graph, formula: Node, budget: Budget) -> bool | None:
    """Tries every value of each choice with a value from each range between thresholds."""
    nodes = postorder([formula])
    cuts, complete = _thresholds(nodes), True
    choices: dict[Node, list[Node]] = {}
    size = 1
    for node in nodes:
        if type(node) is not Var and type(node) is not CredalVar:
            continue
        values = finite_values(graph, node) if type(node) is Var else None
        if values is None and (ends := _ends(graph, node)):
            whole = type(node) is Var and node.family.kind == "count"
            values = [graph.const(v) for v in _representatives(cuts.get(node, ()), *ends, whole)]
            complete &= None not in cuts.get(node, ())
        if not values:
            complete = False
            continue
        choices[node] = values
        size *= len(values)
        if size > MAX_WORLDS:
            return None
    worlds = Worlds(graph, size)
    run = 1
    for node, values in choices.items():  # Counts through the worlds like an odometer.
        first = ((1 << run) - 1) * (worlds.everywhere // ((1 << run * len(values)) - 1))
        worlds.tables[node] = {value: first << run * i for i, value in enumerate(values)}
        run *= len(values)
    table = worlds.table(formula, budget)
    if table.get(graph.true):
        return True
    return False if complete and table.get(graph.false) == worlds.everywhere else None


def _thresholds(nodes: list[Node]) -> dict[Node, set[Number | None]]:
    """The numbers that each node is compared with, and None if it is used in any other way."""
    cuts: dict[Node, set[Number | None]] = {}
    for node in reversed(nodes):
        own = cuts.get(node, set())
        passed: list[set[Number | None]] = [{None}] * len(node.args)
        if type(node) in (Less, Equal):
            passed = [_as_cuts(other) for other in reversed(node.args)]
        elif type(node) is Sum and len(node.args) == 1:
            weight = Fraction(node.weights[0])
            passed = [{None if cut is None else (cut - node.offset) / weight for cut in own}]
        elif type(node) is Cases:
            passed = [own] * len(node.args)
        elif type(node) is Select:
            passed = [set().union(*map(_as_cuts, node.keys))] + [own] * (len(node.args) - 1)
        for arg, new in zip(node.args, passed, strict=True):
            if not arg.boolean and type(arg) is not Const:
                cuts.setdefault(arg, set()).update(new)
    return cuts


def _as_cuts(node: Node) -> set[Number | None]:
    return {number_of(node)} - {None} if type(node) is Const else {None}


def _representatives(
    cuts: Iterable[Number | None], low: Number | None, high: Number | None, whole: bool
) -> list[Number]:
    marks = sorted({cut for cut in (*cuts, low, high) if cut is not None}) or [0]
    if whole:
        points: set[Number] = {math.floor(mark) + step for mark in marks for step in (-1, 0, 1)}
    else:
        middles = (Fraction(a + b, 2) for a, b in pairwise(marks))
        points = {marks[0] - 1, *marks, *middles, marks[-1] + 1}
    return [x for x in sorted(points) if (low is None or low <= x) and (high is None or x <= high)]
