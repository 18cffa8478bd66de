"""The mass of a condition with some variables fixed, by elimination or on a BDD.

A variable that is left open is maximised wherever it comes in the order. That gives an upper bound
on the best mass of any completion (Park and Darwiche), and the exact mass once none is open.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from contextlib import closing, suppress
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.bdd import Cube, Race
from hplp_solver.discrete.circuit import FALSE, Circuit, lower
from hplp_solver.discrete.model import CONNECTIVES
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.discrete.simplify import CircuitQuery, simplify
from hplp_solver.discrete.small import BddTable
from hplp_solver.discrete.worker import Worker
from hplp_solver.errors import LimitError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Equal, Node, Var, postorder
from hplp_solver.numerics.interval import TINY
from hplp_solver.numerics.rounding import roundoff
from hplp_solver.tasks.buckets import ENTRIES_PER_WORK, Buckets, order_for
from hplp_solver.tasks.network import Factor
from hplp_solver.tasks.weights import Logarithms, weights_of

OPEN = -1  # The state of a variable that is not fixed.
ENTRIES_AT_ONCE = 1 << 22
MOST_NODES = 6_000_000


class Masses(Protocol):
    def __call__(self, states: np.ndarray) -> tuple[np.ndarray, float]:
        """For each row of states, the log mass of each condition; and a bound on their error."""


def chunks(count: int, entries: float) -> Iterator[slice]:
    step = max(int(ENTRIES_AT_ONCE / entries), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def _allowed(states: np.ndarray, size: int) -> np.ndarray:
    return (states == np.arange(size)[:, None]) | (states == OPEN)


class Eliminated:
    def __init__(
        self,
        sizes: Sequence[int],
        factors: Sequence[Factor],
        variables: Sequence[int],
        most: float,
        budget: Budget,
    ) -> None:
        scopes = [factor.scope for factor in factors] + [(v,) for v in variables]
        self._plan = Buckets(sizes, scopes, order_for(sizes, scopes, set(), most, budget)[1])
        self._tables = [factor.table[..., None] for factor in factors]
        self._error = sum(factor.error for factor in factors)
        self._variables, self._budget = variables, budget

    def __call__(self, states: np.ndarray) -> tuple[np.ndarray, float]:
        plan, logs, error = self._plan, np.empty((len(states), 1)), 0.0
        for part in chunks(len(states), plan.entries):
            columns = zip(states[part].T, self._variables, strict=True)
            masks = [np.where(_allowed(own, plan.sizes[v]), 0.0, -np.inf) for own, v in columns]
            run = plan.run(self._tables + masks, set(self._variables), self._budget)
            logs[part, 0], own = run.total()
            error = max(error, own)
        return logs, error + self._error


class Layer(NamedTuple):
    variable: Var
    edges: slice  # Those that test it.
    children: np.ndarray  # By value, then by edge.


class Layers:
    """The BDDs of formulas over flips and categoricals, as a layer for each variable, top first.

    Edge 0 is false and edge 1 true. Making one raises `TooWide` on other formulas, or large BDDs.
    """

    def __init__(self, roots: Sequence[Node], most_nodes: float, budget: Budget) -> None:
        numbers: dict[Var, int] = {}
        circuit = Circuit()

        def atom(node: Node) -> int:
            variable, value = node.args if type(node) is Equal else (node, None)
            if not (type(variable) is Var and _is_choice(variable, value)):
                raise TooWide
            number = numbers.setdefault(variable, len(numbers))
            state = value.value if type(value) is Const else 1
            valid = type(state) is int and 0 <= state < _size(variable)
            return circuit.input(number, int(str(state))) if valid else FALSE

        def is_atom(node: Node) -> bool:
            return type(node) not in CONNECTIVES and type(node) is not Const

        literals = lower(circuit, roots, is_atom, atom, budget)
        circuit, literals, _ = simplify(CircuitQuery(circuit, literals, []), budget)
        self.variables = variables = list(numbers)

        widths = [max((_size(variable) - 1).bit_length(), 1) for variable in variables]

        def binary(v: int, state: int) -> Cube:
            return [(i, bool(state >> i & 1)) for i in range(widths[v])]

        with closing(Worker(budget)) as worker:
            race = Race(circuit, literals, widths.__getitem__, binary, worker)
            if (found := next(race.results(most_nodes), None)) is None:
                raise TooWide
        order, table = found
        ends = pairwise([0, *accumulate(widths[v] for v in order)])
        layers = [_layer(table, variables[v], range(*e)) for v, e in zip(order, ends, strict=True)]
        live = np.zeros(2 * len(table.levels), bool)  # Most nodes are needed in one polarity only.
        live[[0, 1, *table.roots]] = True
        for _, edges, children in layers:
            live[children[:, live[edges]]] = True
        before = np.concatenate([[0], live.cumsum()])
        self.roots, self.size = before[table.roots].tolist(), int(before[-1])
        self.layers = [
            Layer(v, slice(before[edges.start], before[edges.stop]), before[below[:, live[edges]]])
            for v, edges, below in layers
        ]

    def sums(
        self, weights: Sequence[np.ndarray], maximised: Set[Node], budget: Budget
    ) -> np.ndarray:
        """By edge and case. Each layer's weights, by value and case, total or peak at 1."""
        for kind in float, np.longdouble:
            values = np.zeros((self.size, 1), kind)
            values[1] = 1
            with suppress(FloatingPointError), np.errstate(under="raise"):
                for layer, own in zip(self.layers[::-1], weights[::-1], strict=True):
                    if own.shape[1] > values.shape[1]:  # Below this layer the cases all agree.
                        below, values = values, np.empty((self.size, own.shape[1]), kind)
                        values[: layer.edges.start] = below[: layer.edges.start]
                    budget.check(10 + layer.children.size * values.shape[1] // ENTRIES_PER_WORK)
                    terms = values.take(layer.children, axis=0)
                    terms *= own[:, None]
                    join = np.maximum if layer.variable in maximised else np.add
                    join.reduce(terms, axis=0, out=values[layer.edges])
                return values
        raise LimitError("the probability of the evidence is too small to work with")


def _size(variable: Var) -> int:
    return 2 if variable.boolean else len(variable.args)


def _is_choice(variable: Var, value: Node | None) -> bool:
    finite = variable.boolean if value is None else variable.family.kind == "index"
    fixed = not any(type(node) is Var for node in postorder(variable.args))
    return finite and fixed and (value is None or type(value) is Const)


def _layer(table: BddTable, variable: Var, levels: range) -> Layer:
    rows = len(table.levels) - np.searchsorted(table.levels[::-1], [levels.stop, levels.start])
    start, stop = (2 * np.maximum(rows, 1)).tolist()
    children = np.tile(np.arange(start, stop), (_size(variable), 1))
    for i, level in enumerate(levels):
        bits, row = np.arange(len(children))[:, None] >> i & 1, children >> 1
        below = np.where(bits, table.high[row], table.low[row]) ^ children & 1
        children = np.where((table.levels[row] == level) & (row > 0), below, children)
    return Layer(variable, slice(start, stop), children)


class Compiled:
    """Of `variables`, those that are `free` have no weights."""

    def __init__(
        self,
        graph: Graph,
        diagram: Layers,
        variables: Sequence[Var],
        free: Set[Node],
        budget: Budget,
    ) -> None:
        self.diagram, self._budget = diagram, budget
        self.columns = {v: i for i, v in enumerate(variables)}
        logarithms, self.logs, self.error = Logarithms(graph), {}, 0.0
        for v in dict.fromkeys([*variables, *diagram.variables]):
            logs, error = logarithms(weights_of(graph, v, v.args))
            self.logs[v] = np.zeros(len(logs)) if v in free else logs
            self.error += error + roundoff(1 - logs.min(where=logs > -np.inf, initial=0), len(logs))
        self.weights = {v: _exp(logs[:, None]) for v, logs in self.logs.items()}

    def __call__(self, states: np.ndarray) -> tuple[np.ndarray, float]:
        diagram, found = self.diagram, np.empty((len(states), len(self.diagram.roots)))
        for part in chunks(len(states), diagram.size):
            own, peaks = dict(self.weights), np.zeros(len(found[part]), np.longdouble)
            for v, column in self.columns.items():
                fixed = states[part, column]
                fixed = fixed[:1] if (fixed == fixed[0]).all() else fixed
                logs = np.where(_allowed(fixed, len(self.logs[v])), self.logs[v][:, None], -np.inf)
                peaks += (peak := logs.max(axis=0))
                own[v] = _exp(logs - np.where(peak > -np.inf, peak, 0))
            weights = [own[layer.variable] for layer in diagram.layers]
            sums = diagram.sums(weights, self.columns.keys(), self._budget)[diagram.roots]
            with np.errstate(divide="ignore"):
                found[part] = (np.log(sums) + peaks).T
        reach = np.abs(found).max(where=found > -np.inf, initial=0.0)
        return found, self.error + roundoff(reach, len(self.columns))


def _exp(logs: np.ndarray) -> np.ndarray:
    """In doubles, unless they would underflow."""
    small = logs.min(where=logs > -np.inf, initial=0) < np.log(TINY)
    return np.exp(logs.astype(np.longdouble) if small else logs)
