"""Weighs many observations of one form together, as a table of observations by particles.

With a few hundred chains, a NumPy call for each observation would cost far more than its work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Node, Sum, Var
from hplp_solver.sampling.arithmetic import SCALAR
from hplp_solver.sampling.columns import Rows, spread
from hplp_solver.sampling.laws import Law
from hplp_solver.sampling.traits import Traits, has_density
from hplp_solver.sampling.world import World

LEAST_STEPS, MOST_STEPS = 8, 128
STEPS_PER_INPUT = 3  # With fewer, the observations have too little in common.
MOST_PARTICLES = 2048
MOST_DEPTH = 8

# From a row of values for each input, a row for each observation. Either may have one column.
Formula = Callable[[np.ndarray], np.ndarray]


class Stack(NamedTuple):
    """Observed variables of one family."""

    first: Var
    values: np.ndarray
    parameters: list[Formula]


class Block:
    """Consecutive steps that each observe one variable."""

    def __init__(self, variables: Sequence[Var], observed: Mapping[Node, Node], traits: Traits):
        self.steps = len(variables)
        self.inputs: dict[Node, int] = {}  # What the formulas leave to be evaluated as usual.
        self._observed = observed
        self._densities = sum(map(has_density, variables))
        alike: defaultdict[object, list[Var]] = defaultdict(list)
        for var in variables:
            alike[var.family, len(var.args), traits[var].height].append(var)
        self._stacks = [
            Stack(
                group[0],
                np.array([observed[var].value for var in group], _dtype(group[0])),  # type: ignore[attr-defined]
                self._columns(group, 0),
            )
            for group in alike.values()
        ]

    def _columns(self, nodes: Sequence[Node], depth: int) -> list[Formula]:
        places = zip(*(node.args for node in nodes), strict=True)
        return [self._formula(place, depth + 1) for place in places]

    def _formula(self, nodes: Sequence[Node], depth: int) -> Formula:
        first = nodes[0]
        alike = all(type(n) is type(first) and len(n.args) == len(first.args) for n in nodes)
        if alike and depth < MOST_DEPTH and len(set(nodes)) > 1:
            operators = {node.operator for node in nodes if type(node) is Apply}
            if len(operators) == 1 and operators <= SCALAR:
                operator, args = operators.pop(), self._columns(nodes, depth)
                return lambda inputs: operator.array(*(arg(inputs) for arg in args))
            sums = [node for node in nodes if type(node) is Sum]
            if sums and any(type(arg) is Apply for arg in first.args):
                weights = np.array([node.weights for node in sums], float).T[:, :, None]
                offsets = np.array([[node.offset] for node in sums], float)
                terms = list(zip(weights, self._columns(nodes, depth), strict=True))
                return lambda inputs: sum((w * term(inputs) for w, term in terms), offsets)
        return self._linear(nodes)

    def _linear(self, nodes: Sequence[Node]) -> Formula:
        offsets = np.array([[n.offset if type(n) is Sum else 0] for n in nodes], float)
        entries = []
        for row, node in enumerate(nodes):
            terms = zip(node.weights, node.args, strict=True) if type(node) is Sum else [(1, node)]
            for weight, term in terms:
                if (number := number_of(self._observed.get(term, term))) is not None:
                    offsets[row] += float(weight * number)
                else:
                    entries.append((row, self.inputs.setdefault(term, len(self.inputs)), weight))
        if not entries:
            return lambda inputs: offsets
        weights = np.zeros((len(nodes), len(self.inputs)))
        for row, column, weight in entries:
            weights[row, column] = weight
        return lambda inputs: weights @ inputs[: weights.shape[1]] + offsets

    def weigh(self, world: World, rows: Rows) -> bool:
        """False, with nothing weighed, if a value is undefined or wrong in some particle."""
        found = [spread(world.value(node, rows), len(rows)) for node in self.inputs]
        if any(column.ndim > 1 or column.dtype.kind not in "bif" for column in found):
            return False
        inputs, total = np.array(found, float), np.zeros(len(rows))
        for first, values, formulas in self._stacks:
            shape = len(values), len(rows)
            parameters = [np.broadcast_to(formula(inputs), shape).ravel() for formula in formulas]
            law = Law(first, parameters, len(values) * len(rows), world.symbols)
            if not law.regular:
                return False
            total += law.log_density(values.repeat(len(rows))).reshape(shape).sum(axis=0)
        if not total.max() < np.inf:
            return False
        world.weigh(rows, total, self._densities)
        return True


def _dtype(var: Var) -> type:
    return bool if var.boolean else float


def blocks(
    steps: Sequence[Var | None], observed: Mapping[Node, Node], traits: Traits
) -> Iterator[tuple[int, Block]]:
    """Each block after its first step. `steps` has the variable that each observes, if only one."""

    def plain(number: int) -> bool:
        var = steps[number]
        if var is None or var.family.kind not in ("boolean", "count", "continuous"):
            return False
        return not traits[var].lazy and (var.boolean or number_of(observed[var]) is not None)

    for fits, group in groupby(range(len(steps)), plain):
        numbers = list(group)
        for start in numbers[: 1 - LEAST_STEPS : MOST_STEPS] if fits else ():
            end = min(start + MOST_STEPS, numbers[-1] + 1)
            block = Block([var for var in steps[start:end] if var], observed, traits)
            if len(block.inputs) * STEPS_PER_INPUT <= block.steps:
                yield start, block
