"""The log likelihood of all examples and its gradient, compiled once and evaluated as arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hplp_solver.budget import Budget
from hplp_solver.discrete.recipes import TooWide
from hplp_solver.errors import LimitError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Node, is_number, postorder
from hplp_solver.ir.tape import Tape
from hplp_solver.numerics.interval import quiet
from hplp_solver.tasks.buckets import Buckets, order_for
from hplp_solver.tasks.examples import Example, ObservedPattern, holds, patterns
from hplp_solver.tasks.masses import MOST_NODES, Layers, chunks
from hplp_solver.tasks.network import Factor, FactorGraph
from hplp_solver.tasks.weights import MOST_EXCESS, ValueWeight, weights_of

WORK_PER_CALL = 400  # For the tapes, beside a unit for each observed number.
NARROW, WIDE = 1e7, 3e9  # Entries, over all examples, of an elimination before and after a BDD.


class LogLikelihoods(NamedTuple):
    logs: np.ndarray  # By example.
    slopes: np.ndarray  # Of their sum, weighted by the counts, in each input.


class Likelihood:
    """Raises `FloatingPointError` at inputs that put a probability outside [0, 1]."""

    def __init__(
        self, graph: Graph, examples: Sequence[Example], inputs: Sequence[Node], budget: Budget
    ) -> None:
        self.counts = np.array([example.times for example in examples], float)
        self._budget = budget
        subjects, found = patterns(graph, examples, budget)
        self.data = [row for pattern in found for row in pattern.values]
        own = graph, examples, inputs, budget
        for attempt in (
            lambda: _Eliminated(*own, subjects, found, NARROW),
            lambda: None if found else _Compiled(*own),
            lambda: _Eliminated(*own, subjects, found, WIDE),
        ):
            with suppress(TooWide):
                if (method := attempt()) is not None:
                    self._method = method
                    return
        raise LimitError(
            "the unobserved part of the model is too entangled, or too large, to learn from",
            hint="observe more of it, or give the parameters priors and use `hplp sample`",
        )

    @quiet
    def __call__(self, values: np.ndarray) -> LogLikelihoods:
        self._budget.check(WORK_PER_CALL + sum(map(len, self.data)))
        return self._method(values, self.counts)


class _Weights:
    """The logarithms of weights, by weight and by example of a pattern, or else in one column."""

    def __init__(
        self,
        graph: Graph,
        weights: Sequence[ValueWeight],
        inputs: Sequence[Node],
        pattern: ObservedPattern | None,
    ) -> None:
        nodes, self._data = [*inputs, graph.null], np.full((1, 1), np.nan)
        if pattern and pattern.data:
            nodes += pattern.data
            self._data = np.vstack([np.full(len(pattern.places), np.nan), pattern.values])
        self._tape = Tape([weight.node for weight in weights], nodes)
        self._is_log = np.array([weight.is_log for weight in weights])[:, None]

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        repeated = np.broadcast_to(inputs[:, None], (len(inputs), self._data.shape[1]))
        self._values = self._tape.forward(np.vstack([repeated, self._data]))
        self._roots = roots = self._tape.roots.take(self._values)
        if ((np.abs(roots - 0.5) > 0.5 + MOST_EXCESS) & ~self._is_log).any():
            raise FloatingPointError
        return np.fmax(np.where(self._is_log, roots, np.log(roots)), -np.inf)

    def backward(self, counts: np.ndarray, size: int) -> np.ndarray:
        """From the derivatives in the logarithms."""
        seeds = np.where(self._is_log | (counts == 0), counts, counts / self._roots)
        return self._tape.backward(self._values, seeds)[:size].sum(axis=1)


class _Source(NamedTuple):
    """Factors whose weights come from one tape, and that apply to the examples at `places`."""

    weights: _Weights
    codes: dict[int, np.ndarray]  # By factor.
    places: list[int] | None  # None for all.


class _Eliminated:
    def __init__(
        self,
        graph: Graph,
        examples: Sequence[Example],
        inputs: Sequence[Node],
        budget: Budget,
        subjects: list[Node],
        found: list[ObservedPattern],
        most: float,
    ) -> None:
        network = FactorGraph(graph, subjects, [r for own in found for r in own.roots], budget)
        owners = {datum: i for i, pattern in enumerate(found) for datum in pattern.data}

        def owner(factor: Factor) -> int | None:
            nodes = postorder(weight.node for weight in factor.weights) if owners else ()
            return next((owners[node] for node in nodes if node in owners), None)

        # The draw of a variable whose law holds data counts only where those data exist.
        owned = [(factor, owner(factor)) for factor in network.factors]
        owned += [(network.factor(r), i) for i, own in enumerate(found) for r in own.roots]
        self._tables = [factor.table[..., None] for factor, _ in owned]
        self._absent = {t: -np.log(f.table.shape[-1]) for t, f in enumerate(network.factors)}
        members: dict[int | None, dict[int, Factor]] = {}
        for t, (factor, i) in enumerate(owned):
            if factor.weights:
                members.setdefault(i, {})[t] = factor
        self._sources = []
        for i, factors in members.items():
            rows = {w: 0 for factor in factors.values() for w in factor.weights}
            rows = {weight: row for row, weight in enumerate(rows)}
            codes = {t: np.array([rows[w] for w in f.weights])[f.table] for t, f in factors.items()}
            pattern = None if i is None else found[i]
            everywhere = not pattern or len(pattern.places) == len(examples)
            weights = _Weights(graph, list(rows), inputs, pattern)
            self._sources.append(
                _Source(weights, codes, None if everywhere else found[i or 0].places)
            )
        self._tables += _masks(network, subjects, examples)
        scopes = [f.scope for f, _ in owned] + [network.views[s].scope for s in subjects]
        axis = len(network.sizes)  # The examples count as a variable, for choosing the order.
        varies = [i is not None for _, i in owned] + [True] * len(subjects)
        whole = [(*scope, *[axis] * flag) for scope, flag in zip(scopes, varies, strict=True)]
        entries, order = order_for([*network.sizes, len(examples)], whole, {axis}, most, budget)
        self._plan, self._budget = Buckets(network.sizes, scopes, order), budget
        self._parts = list(chunks(len(examples), max(entries / len(examples) / 4, 1)))

    def __call__(self, values: np.ndarray, counts: np.ndarray) -> LogLikelihoods:
        tables, shapes = list(self._tables), []
        for weights, codes, places in self._sources:
            shapes.append((logs := weights.forward(values)).shape)
            for t, own in codes.items():
                tables[t] = logs[own]
                if places is not None:
                    tables[t] = np.full((*own.shape, len(counts)), self._absent.get(t, 0.0))
                    tables[t][..., places] = logs[own]
        found = np.empty(len(counts))
        flows: dict[int, np.ndarray] = {
            t: np.zeros(tables[t].shape) for source in self._sources for t in source.codes
        }
        for part in self._parts:
            taken = [table[..., part] if table.shape[-1] > 1 else table for table in tables]
            found[part], slopes_ = self._plan.gradient(taken, counts[part], self._budget)
            for t, flow in flows.items():
                flow[..., part if flow.shape[-1] > 1 else slice(1)] += slopes_[t]
        slopes = np.zeros(len(values))
        for (weights, codes, places), shape in zip(self._sources, shapes, strict=True):
            total = np.zeros(shape)
            for t, own in codes.items():
                flow = flows[t] if places is None else flows[t][..., places]
                flow = flow.reshape(own.size, -1)
                flow = flow if shape[1] > 1 else flow.sum(axis=1, keepdims=True)
                for row, amounts in zip(own.flat, flow, strict=True):
                    total[row] += amounts
            slopes += weights.backward(total, len(values))
        return LogLikelihoods(found, slopes)


def _masks(
    network: FactorGraph, subjects: list[Node], examples: Sequence[Example]
) -> list[np.ndarray]:
    """For each subject, by state and example: 0 where the example allows the state."""
    graph, places = network.graph, dict[tuple, list[int]]()
    masks = {s: np.zeros((len(network.views[s].values), len(examples))) for s in subjects}
    for place, example in enumerate(examples):
        for seen in example.observations:
            if seen.subject in masks:
                places.setdefault((*seen, type(seen.value)), []).append(place)
    for (subject, relation, value, _), own in places.items():
        for state, node in enumerate(network.views[subject].values):
            if type(node) is not Const:
                raise TooWide
            comparable = relation == "=" or is_number(node.value)
            if not comparable or holds(graph, node, relation, graph.const(value)) is graph.false:
                masks[subject][state, own] = -np.inf
    return list(masks.values())


class _Compiled:
    """A BDD for each example, all in one table, which serves models with cycles."""

    def __init__(
        self, graph: Graph, examples: Sequence[Example], inputs: Sequence[Node], budget: Budget
    ) -> None:
        roots = [
            graph.conjoin(holds(graph, s, r, graph.const(v)) for s, r, v in example.observations)
            for example in examples
        ]
        self._diagram, self._budget = Layers(roots, MOST_NODES, budget), budget
        own = [
            weights_of(graph, layer.variable, layer.variable.args) for layer in self._diagram.layers
        ]
        self._ends = np.cumsum([len(weights) for weights in own])[:-1]
        listed = [weight for weights in own for weight in weights] or [ValueWeight(graph.const(1))]
        self._weights = _Weights(graph, listed, inputs, None)

    def __call__(self, values: np.ndarray, counts: np.ndarray) -> LogLikelihoods:
        diagram, weights = self._diagram, np.exp(self._weights.forward(values))
        flows = np.zeros(weights.shape)
        own, shares = (np.split(x, self._ends)[: len(diagram.layers)] for x in (weights, flows))
        sums = diagram.sums(own, set(), self._budget)[:, 0]
        masses, reach = sums[diagram.roots], np.zeros_like(sums)
        np.add.at(reach, diagram.roots, np.where(masses > 0, counts / masses, 0))
        for (_, edges, children), weight, share in zip(diagram.layers, own, shares, strict=True):
            passed = reach[edges] * weight
            share[:, 0] = (passed * sums[children]).sum(axis=1)
            np.add.at(reach, children.ravel(), passed.ravel())
        return LogLikelihoods(
            np.log(masses).astype(float), self._weights.backward(flows, len(values))
        )
