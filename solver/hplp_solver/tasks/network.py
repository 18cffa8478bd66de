"""Turns a finite, acyclic ground model into a factor graph.

Each node is tabulated as a function of a few variables. It becomes a variable of its own where
several nodes read it, or where the table would grow. Its values are nodes too, so they may hold
irrational numbers and parameters.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.tabulation import tabulated
from hplp_solver.errors import ModelError
from hplp_solver.ir import nodes as ir
from hplp_solver.ir.conditional_tables import ConditionalTable, ancestry, table_of
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Node, Var, postorder
from hplp_solver.ir.parts import states_of
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.risk.thresholds import MOST_STATES
from hplp_solver.tasks.disjunctions import grouped
from hplp_solver.tasks.weights import Logarithms, ValueWeight, weights_of

MOST_INLINED = 64  # Entries in the table of a node that is not yet a variable.
MOST_ENTRIES, MOST_COMBINATIONS = 1 << 22, 1 << 15
LAZY = (ir.Pending, ir.Lookup, ir.Hole, ir.Fixpoint, ir.Loop, ir.CredalVar)


class View(NamedTuple):
    """A node's value is values[codes[the states of the variables in `scope`]]."""

    scope: tuple[int, ...]  # In rising order.
    codes: np.ndarray
    values: list[Node]


class Factor(NamedTuple):
    """`table` holds log weights, or else places in `weights`."""

    scope: tuple[int, ...]
    table: np.ndarray
    weights: Sequence[ValueWeight] = ()
    error: float = 0.0


class FactorGraph:
    """Making one raises `TooWide` if the model is not finite, or has cycles.

    Each of `subjects` gets a variable, with a state for each of its values. `free` variables get
    no weights. The `others` are only tabulated.
    """

    def __init__(
        self,
        graph: Graph,
        subjects: Sequence[Node],
        others: Sequence[Node],
        budget: Budget,
        free: Collection[Node] = (),
    ) -> None:
        self.graph, self._budget, self._free = graph, budget, free
        self.sizes: list[int] = []
        self.factors: list[Factor] = []
        self.parents: dict[int, tuple[int, ...]] = {}  # Of each variable that they determine.
        self._tables: dict[ConditionalTable, int] = {}
        self._views: dict[Node, View] = {}
        roots = [*subjects, *others]
        new = grouped(graph, roots, budget)
        with suppress(TooWide):
            new = new if free else tabulated(graph, new, budget)
        renamed = dict(zip(roots, new, strict=True))
        nodes = postorder(renamed.values(), lambda node: not table_of(node))
        uses = Counter(arg for node in nodes for arg in node.args) + Counter(renamed.values())
        own = {renamed[subject] for subject in subjects}
        for node in nodes:
            view = self._tabulate(node)
            if node in own or (uses[node] > 1 and len(view.scope) > 1):
                view = self._variable(view)
            self._views[node] = view
        self.views = {root: self._views[new] for root, new in renamed.items()}

    def factor(self, root: Node) -> Factor:
        """That a condition holds, or with a log weight."""
        graph, (scope, codes, values) = self.graph, self.views[root]
        if root.boolean:
            values = [graph.cases([(v, graph.const(1))], graph.const(0)) for v in values]
        return Factor(scope, codes, [ValueWeight(value, not root.boolean) for value in values])

    def numeric(self, roots: Sequence[Node]) -> list[Factor]:
        """All the factors and those of `roots`, as logarithms."""
        logarithms, found = Logarithms(self.graph), []
        for factor in [*self.factors, *map(self.factor, roots)]:
            self._budget.check(5)
            if factor.weights:
                logs, error = logarithms(factor.weights)
                factor = Factor(factor.scope, np.asarray(logs[factor.table]), (), error)
            found.append(factor)
        return found

    def _new(self, values: list[Node]) -> View:
        self.sizes.append(len(values))
        return View((len(self.sizes) - 1,), np.arange(len(values)), values)

    def _variable(self, view: View) -> View:
        """The same node as a variable whose states are its values."""
        scope, codes, values = _pruned(view)
        if len(scope) == 1 and len(values) == len(codes):
            return View(scope, np.arange(len(codes)), [values[code] for code in codes])
        if codes.size * len(values) > MOST_ENTRIES:
            raise TooWide
        new = self._new(values)
        self.parents[new.scope[0]] = scope
        agree = codes[..., None] == new.codes
        self.factors.append(Factor(scope + new.scope, np.where(agree, 0.0, -np.inf)))
        return new

    def _tabulate(self, node: Node) -> View:
        graph = self.graph
        if table := table_of(node):
            return self._table(table)
        if type(node) in LAZY:
            raise TooWide
        args = [self._views[arg] for arg in node.args]
        if type(node) is Var:
            return self._draw(node, args)
        if not any(arg.scope for arg in args):
            return _constant(graph.rebuild(node, [arg.values[int(arg.codes)] for arg in args]))
        result = args[-1]
        match node:
            case ir.And() | ir.Or():
                connect = graph.conjoin if type(node) is ir.And else graph.disjoin
                result, *args = sorted(args, key=lambda arg: arg.scope)
                for arg in args:
                    result = self._combine(connect, [result, arg])
            case ir.Sum():
                result = _constant(graph.const(node.offset))
                for weight, arg in zip(node.weights, args, strict=True):
                    result = self._combine(partial(_add, graph, weight), [result, arg])
            case ir.Cases():
                for i in reversed(range(0, len(args) - 1, 2)):
                    result = self._combine(partial(_choose, graph), [*args[i : i + 2], result])
            case ir.Select() if any(arg.scope for arg in args[1:]):
                key = self._variable(args[0]) if len(args[0].scope) > 1 else args[0]
                for wanted, arg in zip(node.keys, args[1:], strict=False):
                    test = key._replace(values=[graph.equal(v, wanted) for v in key.values])
                    result = self._combine(partial(_choose, graph), [test, arg, result])
            case _:
                result = self._combine(partial(graph.rebuild, node), args)
        return result

    def _joint(self, views: list[View]) -> tuple[tuple[int, ...], np.ndarray, list[list[Node]]]:
        """A scope, the number of a combination of values at each place in it, and those."""
        views = list(views)
        while True:
            scope = tuple(sorted({v for view in views for v in view.scope}))
            entries = math.prod(self.sizes[v] for v in scope)
            widest = max(range(len(views)), key=lambda i: (len(views[i].scope), -i))
            if entries <= MOST_INLINED or len(views[widest].scope) in (0, 1, len(scope)):
                break
            views[widest] = self._variable(views[widest])
        count = math.prod(len(view.values) for view in views)
        if entries > MOST_ENTRIES or count > MOST_ENTRIES**2:
            raise TooWide
        self._budget.check(20 + entries // 50)
        codes = np.zeros((), int)
        for own, table, values in views:
            shape = [self.sizes[v] if v in own else 1 for v in scope]
            codes = np.asarray(codes * len(values) + table.reshape(shape))
        if count <= 4:
            return scope, codes, list(map(list, product(*(view.values for view in views))))
        used, places = np.unique(codes, return_inverse=True)
        if len(used) > MOST_COMBINATIONS:
            raise TooWide
        combinations: list[list[Node]] = [[] for _ in used]
        for view in reversed(views):
            used, digits = np.divmod(used, len(view.values))
            for combination, digit in zip(combinations, digits.tolist(), strict=True):
                combination.insert(0, view.values[digit])
        return scope, places.reshape(codes.shape), combinations

    def _combine(self, operation: Callable[[list[Node]], Node], views: list[View]) -> View:
        scope, codes, combinations = self._joint(views)
        values: dict[Node, int] = {}
        try:
            places = [values.setdefault(operation(own), len(values)) for own in combinations]
        except ModelError:  # Arithmetic on a name, in states that need not be possible.
            raise TooWide from None
        if len(values) == 1:
            return _constant(next(iter(values)))
        return View(scope, np.array(places)[codes], list(values))

    def _draw(self, variable: Var, args: list[View]) -> View:
        graph = self.graph
        if (states := states_of(variable, MOST_STATES)) is None:
            raise TooWide
        values: list[Node] = list(map(graph.const, states))
        if variable in self._free:
            return self._new(values)
        if any(arg.scope for arg in args):
            scope, codes, laws = self._joint(args)
        else:
            scope, codes, laws = (), np.zeros((), int), [[a.values[int(a.codes)] for a in args]]
        if not variable.boolean and any(graph.null in law for law in laws):
            values.append(graph.null)
        absent = graph.false if variable.boolean else graph.null
        weights: list[ValueWeight] = []
        for law in laws:
            if graph.null in law:
                weights += (ValueWeight(graph.const(int(value is absent))) for value in values)
            else:
                weights += weights_of(graph, variable, law)
                weights += [ValueWeight(graph.null)] * (len(values) - len(states))
        new = self._new(values)
        table = codes[..., None] * len(values) + new.codes
        self.factors.append(Factor(scope + new.scope, table, weights))
        return new

    def _table(self, wanted: ConditionalTable) -> View:
        for table in () if wanted in self._tables else ancestry([wanted]):
            if table not in self._tables:
                self._budget.check(20)
                self._tables[table] = len(self.sizes)
                self.sizes.append(table.size)
                scope = tuple(self._tables[own] for own in (*table.parents, table))
                self.factors.append(_factor_of(table, scope))
        values: list[Node] = list(map(self.graph.const, range(wanted.size)))
        return View((self._tables[wanted],), np.arange(wanted.size), values)


def _factor_of(table: ConditionalTable, scope: tuple[int, ...]) -> Factor:
    if table.weights:
        places = table.which[..., None] * table.size + np.arange(table.size)
        return Factor(scope, places, list(map(ValueWeight, table.weights)))
    with np.errstate(divide="ignore"):
        logs = np.log(table.rows)
    error = roundoff(1 - logs.min(where=table.rows > 0, initial=0), table.roundings)
    return Factor(scope, logs[table.which], (), error)


def _constant(value: Node) -> View:
    return View((), np.zeros((), int), [value])


def _pruned(view: View) -> View:
    used = np.bincount(view.codes.ravel(), minlength=len(view.values)) > 0
    if used.all():
        return view
    values = [value for value, kept in zip(view.values, used, strict=True) if kept]
    return View(view.scope, np.asarray((used.cumsum() - 1)[view.codes]), values)


def _add(graph: Graph, weight: ir.Number, pair: list[Node]) -> Node:
    return graph.linear([(1, pair[0]), (weight, pair[1])])


def _choose(graph: Graph, parts: list[Node]) -> Node:
    return graph.cases([(parts[0], parts[1])], parts[2])
