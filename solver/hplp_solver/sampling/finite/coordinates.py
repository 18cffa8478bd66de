"""Writes each continuous variable as a function of a coordinate on the whole real line."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from hplp_solver import distributions as laws
from hplp_solver.conditioning.density import observation
from hplp_solver.conditioning.signs import Signs
from hplp_solver.conditioning.spelling import Speller
from hplp_solver.distributions.family import Arithmetic, Family, Requirement
from hplp_solver.distributions.scalar import Scalar
from hplp_solver.distributions.scaled import LocationScale
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import Graph, number_of
from hplp_solver.ir.nodes import Apply, Const, Less, Node, Sum, Var, postorder
from hplp_solver.ir.parts import support_of
from hplp_solver.sampling.finite.logs import POSITIVE, StableTerms
from hplp_solver.sampling.traits import TINY_SHAPES, may_underflow

MOST_LEVELS = 3  # Of non-centred variables above one another, since each deepens the tape.
LEAST_GAP = 1e-300


class Unbounded(Family):
    """The law of the log of the distance to the one end of the support, or of the logit."""

    kind = "continuous"

    def __init__(self, base: Family) -> None:
        self.base, self.name, self.parameters = base, base.name, base.parameters

    def requirements(self, ops: Arithmetic, *parameters: Any) -> list[Requirement]:
        return self.base.requirements(ops, *parameters)

    def sample(self, rng: np.random.Generator, size: int, *parameters: Any) -> np.ndarray:
        def log_gamma(shape: Any) -> np.ndarray:
            return np.log(rng.standard_gamma(shape + 1, size)) - rng.exponential(1 / shape, size)

        if self.base is laws.BETA:
            return log_gamma(parameters[0]) - log_gamma(parameters[1])
        if self.base in TINY_SHAPES:
            shape, scale = parameters
            if self.base is laws.WEIBULL:
                return np.log(scale) + log_gamma(1) / shape
            return np.log(scale) + log_gamma(shape) * (1 if self.base is laws.GAMMA else -1)
        x, (least, most) = self.base.sample(rng, size, *parameters), self.base.support(*parameters)
        above = 1 if least is None else np.maximum(x - least, LEAST_GAP)
        below = 1 if most is None else np.maximum(most - x, LEAST_GAP)
        return np.log(above) - np.log(below)


_unbounded = cache(Unbounded)


def conditions_of_validity(var: Var, args: Sequence[Node], signs: Signs) -> list[Node]:
    """The requirements on its parameters that signs and ranges do not prove."""
    graph, family, ops = signs.graph, var.family, StableTerms(signs)
    if all(type(arg) is Const for arg in args):
        return []  # The front ends have checked these.
    if not isinstance(family, Scalar):
        return [graph.defined(arg) for arg in args]
    found = [
        graph.less(graph.const(0), value, need.strict)
        for need in family.requirements(ops, *map(ops.wrap, args))
        for value in [ops.flat(ops.node(need.value))]
        if not (signs.positive if need.strict else signs.nonnegative)(value)
    ]
    found += [graph.equal(graph.apply(op.FLOOR, args[i]), args[i]) for i in family.whole]
    return [condition for condition in found if condition is not graph.true]


class Coordinates:
    """Rewrites nodes. Of the variables in `moving`, those with a random scale get a `looseness`.

    With looseness w, x = location + scale ** w * z. So 0 is centred, which suits a variable that
    the data pin down, and 1 is non-centred, which avoids the funnel where they do not.
    """

    def __init__(self, graph: Graph, moving: Collection[Node] = (), only_tiny: bool = False):
        self.graph, self.signs = graph, Signs(graph)
        self.speller = Speller(self.signs)
        self.ops = self.speller.ops = StableTerms(self.signs)
        self.looseness: dict[Var, tuple[Node, Node]] = {}  # With the log of the scale.
        self._moving, self._only_tiny = moving, only_tiny
        self._new: dict[Node, Node] = {}
        self._detached: dict[Node, Node] = {}
        self._tiny: set[Node] = set()  # What is computed from a variable that may underflow.
        self._levels: dict[Node, int] = {}

    def __call__(self, roots: Sequence[Node]) -> list[Node]:
        new, tiny, levels = self._new, self._tiny, self._levels
        for node in postorder(roots, lambda n: n not in new):
            if node in new:
                continue
            args = [new[arg] for arg in node.args]
            if self.looseness and node.args:
                levels[node] = max(levels.get(arg, 0) for arg in node.args)
            if type(node) is Var:
                new[node] = self._variable(node, args)
                tiny.update([node] * may_underflow(node))
            else:
                if (delicate := not tiny.isdisjoint(node.args)) and not node.boolean:
                    tiny.add(node)
                new[node] = self._operation(node, args, delicate)
        return [new[root] for root in roots]

    def _operation(self, node: Node, args: list[Node], delicate: bool) -> Node:
        ops, operator = self.ops, node.operator if type(node) is Apply else None
        if operator is op.LOG and args[0] is not node.args[0]:
            return ops.log(ops.wrap(args[0])).node
        if delicate and type(node) is Less:
            return ops.less(args[0], args[1], node.strict)
        if delicate and operator is op.DIV and all(map(self.signs.positive, args)):
            top, bottom = (ops.log(ops.wrap(arg)) for arg in args)
            return ops.apply(POSITIVE, top - bottom).node
        rebuilt = self.graph.rebuild(node, args)
        if type(rebuilt) is not Sum:
            return rebuilt
        return ops.complement(rebuilt) or (rebuilt if self._only_tiny else ops.mixture(rebuilt))

    def _variable(self, var: Var, args: list[Node]) -> Node:
        graph, family = self.graph, var.family
        if self._only_tiny and not may_underflow(var):
            return graph.rebuild(var, args)
        if not self._only_tiny and var.guard not in (None, graph.true):
            # Where its clause does not apply, the parameters may be invalid, and it has no value.
            valid = graph.conjoin(self._validity(var, args))
            args[0] = graph.cases([(valid, args[0])], graph.null)
        if family.kind != "continuous" or not isinstance(family, Scalar) or graph.null in args:
            return graph.rebuild(var, args)
        if family is laws.LOGNORMAL:
            return graph.apply(POSITIVE, self._real(var, laws.NORMAL, args))
        least, most = support_of(graph, family, args)
        if not (least or most):
            return self._real(var, family, args)
        z = graph.variable(var.name, _unbounded(family), args, var.tag, var.span)
        return self._bounded(self._present(z), least, most).node

    def _present(self, z: Node) -> Any:
        """A tape has a number for a coordinate even where its variable has no value."""
        return self.ops.wrap(self.graph.cases([(self.signs.defined(z), z)], self.graph.null))

    def _validity(self, var: Var, args: list[Node]) -> list[Node]:
        signs = self.signs
        if var.family.kind == "index" and not any(signs.mask(a) & ~signs.continuous for a in args):
            # A sum of smooth weights that is 1 where the clause applies is 1 everywhere.
            zero = self.graph.const(0)
            return [self.graph.less(zero, a, False) for a in args if not signs.nonnegative(a)]
        return conditions_of_validity(var, args, signs)

    def _bounded(self, z: Any, least: Node | None, most: Node | None) -> Any:
        ops = self.ops
        if least and most:
            width = ops.wrap(ops.flat(self.graph.subtract(most, least)))
            return ops.wrap(least) + width * ops.apply(op.SIGMOID, z)
        if least:
            return ops.wrap(least) + ops.apply(POSITIVE, z)
        return ops.wrap(most) - ops.apply(POSITIVE, -z)  # type: ignore[arg-type]

    def _real(self, var: Var, family: Family, args: list[Node]) -> Node:
        graph, ops, tag = self.graph, self.ops, (var.tag, var.family)
        scaled = (
            isinstance(family, LocationScale) and self.signs.mask(args[-1]) & self.signs.continuous
        )
        if not scaled or var not in self._moving or self._levels.get(var, 0) >= MOST_LEVELS:
            same = family is var.family
            z = graph.variable(var.name, family, args, var.tag if same else tag, var.span)
            return self._present(z).node
        noise = family.noise(ops, *map(ops.wrap, args))
        assert noise
        location, far = (noise.shape(ops.constant(x)) for x in (0, 1))
        log_scale = ops.log(ops.wrap(ops.flat((far - location).node)))
        ends = graph.const(0), graph.const(1)
        looseness = ops.wrap(graph.variable("", laws.UNIFORM, ends, (var, "looseness")))
        spread = ops.apply(POSITIVE, (1 - looseness) * log_scale)
        own = [*map(ops.node, noise.parameters[:-1]), spread.node]
        z = graph.variable(var.name, noise.family, own, (tag, "loose"), var.span)
        assert type(z) is Var
        self.looseness[z] = looseness.node, log_scale.node
        self._levels[var] = self._levels.get(var, 0) + 1
        return (location + ops.apply(POSITIVE, looseness * log_scale) * self._present(z)).node

    def log_prior(self, z: Var) -> Node:
        """Of a coordinate. Where its variable has no value, a standard normal stands in."""
        graph, ops, family, point = self.graph, self.ops, z.family, self.ops.wrap(z)
        x, slope = point, ops.constant(0)
        if isinstance(family, Unbounded):
            family = family.base
            least, most = support_of(graph, family, z.args)
            x, slope = self._bounded(point, least, most), point if least else -point
            if least and most:
                width = ops.log(ops.wrap(ops.flat(graph.subtract(most, least))))
                slope = width - ops.apply(op.SOFTPLUS, point) - ops.apply(op.SOFTPLUS, -point)
        density = (family.log_density(ops, x, *map(ops.wrap, z.args)) + slope).node
        absent = laws.NORMAL.log_density(ops, point, ops.constant(0), ops.constant(1)).node
        return graph.cases([(self.signs.defined(z), density)], absent)

    def log_mass(self, family: Family, value: Node, parameters: Sequence[Node]) -> Node:
        """Of a discrete variable; NULL outside its support."""
        graph, ops = self.graph, self.ops
        if family.kind == "count":
            return self.speller(graph.apply(observation(graph, family), value, *parameters))
        weights = list(map(ops.wrap, parameters))
        if family.kind == "boolean":
            yes, no = (ops.log(weight).node for weight in (weights[0], 1 - weights[0]))
            return graph.cases([(value, yes)], no)
        known = number_of(value)
        wanted = range(len(weights)) if known is None else [int(known)]
        return graph.select(value, {graph.const(i): ops.log(weights[i]).node for i in wanted})

    def detach(self, coordinates: Iterable[Var]) -> None:
        """Gives those whose existence hangs on a choice a stand-in that has no parameters.

        Else asking whether one is defined would bring back a choice that has been summed out.
        """
        graph, signs = self.graph, self.signs
        for z in coordinates:
            if signs.mask(graph.defined(z)) & (signs.choices | signs.counts):
                standard = graph.const(0), graph.const(1)
                self._detached[z] = graph.variable(z.name, laws.NORMAL, standard, (z, "detached"))

    def detached(self, root: Node) -> Node:
        if not (new := self._detached):
            return root
        for node in postorder([root], lambda n: n not in new and type(n) is not Var):
            if node not in new and type(node) is not Var:
                new[node] = self.graph.rebuild(node, [new.get(arg, arg) for arg in node.args])
        return new.get(root, root)

    def term(self, node: Node) -> Node:
        """A rewritten log weight in ordinary operators."""
        return self.speller(self([node])[0])
