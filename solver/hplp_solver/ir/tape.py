"""Evaluates numeric nodes at many points at once, with gradients by a reverse pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hplp_solver.ir.nodes import And, Apply, Equal, Less, Node, Not, Or, Select, Var
from hplp_solver.ir.stacking import Linear, NodeStack, StackedSteps
from hplp_solver.numerics.interval import quiet
from hplp_solver.numerics.planes import scaled

CACHED_FLOATS = 1 << 17  # A batch of about this size stays in the processor's cache.
LEAST_BATCH, MOST_BATCH, MOST_FLOATS = 1024, 8192, 1 << 21
STEP_FLOATS = 1 << 14  # A step on fewer, as in a deep and thin tape, is mostly NumPy's overhead.


class Tape(StackedSteps):
    """Arrays have a row for each input or root, and a column for each point.

    Conditions are 0 or 1, and a value outside a function's domain is NaN. Where a comparison has
    no value it is false.
    """

    def __init__(self, roots: Sequence[Node], inputs: Sequence[Node]) -> None:
        super().__init__(roots, inputs)
        rows = self.size + 1
        least = max(LEAST_BATCH, min(STEP_FLOATS * len(self.steps) // rows, MOST_BATCH))
        self.batch = max(CACHED_FLOATS // rows, min(least, MOST_FLOATS // rows), 1)
        functions = sum(
            s.out.stop - s.out.start
            for s in self.steps
            if type(s) is NodeStack and type(s.node) in (Apply, Var)
        )
        reads = sum(step.args.indices.size for step in self.steps)
        self.setup = 500 + 8 * (self.size + self.nodes) + reads  # The work of making it.
        self._point_work = 0.001 * (self.size + reads) + 0.006 * functions

    def cost(self, points: int) -> int:
        """The work of a forward pass."""
        return int(points * self._point_work) + 8 * len(self.steps) * -(-points // self.batch)

    def __call__(self, inputs: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """The roots' values. Variables that are not inputs are drawn, given their parameters."""
        found = np.empty((len(self.roots.indices), inputs.shape[1]))
        for part in self._batches(inputs):
            found[:, part] = self.roots.take(self.forward(inputs[:, part], rng))
        return found

    def gradient(self, inputs: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The roots' values, and the gradient of their sum weighted by `seeds`."""
        found = np.empty((len(self.roots.indices), inputs.shape[1]))
        slopes, seeds = np.empty(inputs.shape), np.broadcast_to(seeds, found.shape)
        for part in self._batches(inputs):
            values = self.forward(inputs[:, part])
            found[:, part] = self.roots.take(values)
            slopes[:, part] = self.backward(values, seeds[:, part])
        return found, slopes

    def _batches(self, inputs: np.ndarray) -> Iterator[slice]:
        return (slice(i, i + self.batch) for i in range(0, inputs.shape[1], self.batch))

    @quiet
    def forward(self, inputs: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Every row's value; `roots.take` picks the roots out."""
        values = np.empty((self.size, inputs.shape[1]))
        values[: len(inputs)] = inputs
        for step in self.steps:
            if isinstance(step, Linear):
                own = values[step.out]
                np.add(step.product(step.weights, step.args.take(values)), step.offset, out=own)
            else:
                values[step.out] = self._value(step, step.args.take(values), rng)
        return values

    def _value(
        self, step: NodeStack, args: np.ndarray, rng: np.random.Generator | None
    ) -> np.ndarray:
        node = step.node
        match node:
            case Apply() if step.operator.interval:
                return step.operator.array(*args)
            case Apply():  # A user's function expects flat arrays.
                flat = step.operator.array(*args.reshape(len(args), -1))
                return np.broadcast_to(flat, args[0].size).reshape(args.shape[1:])
            case Less():
                return args[0] > 0 if node.strict else args[0] >= 0
            case Equal():
                return args[0] == args[1]
            case Not():
                return 1 - args[0]
            case And():
                return args.min(axis=0)
            case Or():
                return args.max(axis=0)
            case Var():
                assert rng, f"{node.name} is neither an input nor drawn"
                drawn = np.full(args.shape[1:], np.nan)
                valid = np.isfinite(args).all(axis=0)
                drawn[valid] = node.family.sample(rng, int(valid.sum()), *args[:, valid])
                return drawn
        result = args[-1]
        for when, index in reversed(_branches(node, args)):
            result = np.where(when > 0, args[index], result)
        return result

    @quiet
    def backward(self, values: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        """The gradient, in the inputs, of the roots' sum weighted by `seeds`."""
        adjoints = np.zeros(values.shape)
        self.roots.add(adjoints, np.broadcast_to(seeds, (len(seeds), values.shape[1])))
        for step in reversed(self.steps):
            if isinstance(step, Linear):
                step.pull(adjoints)
            elif not step.node.boolean and type(step.node) is not Var:
                own, args = adjoints[step.out], step.args.take(values)
                amounts = np.zeros(args.shape)
                if type(step.node) is Apply:
                    for i, partial in enumerate(step.operator.derivative(values[step.out], *args)):
                        # What is not asked for, such as a branch not taken, may have no value.
                        amounts[i] = scaled(own, partial)
                else:
                    for when, index in _branches(step.node, args):
                        amounts[index], own = np.where(when > 0, own, 0), np.where(when > 0, 0, own)
                    amounts[-1] = own
                step.args.add(adjoints, amounts)
        return adjoints[: len(self.inputs)]


def _branches(node: Node, args: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Each condition of a choice between values, with the place of its value among `args`."""
    if type(node) is Select:
        return [(args[0] == float(key.value), i) for i, key in enumerate(node.keys, 1)]  # type: ignore[arg-type]
    return [(args[i], i + 1) for i in range(0, len(args) - 1, 2)]
