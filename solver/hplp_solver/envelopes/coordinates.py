"""Writes a model as a function of independent standard normals, one for each of its axes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from hplp_solver.distributions import LOGNORMAL
from hplp_solver.distributions.scalar import Scalar
from hplp_solver.distributions.terms import Terms
from hplp_solver.envelopes.transport import Transport, transport_for
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Equal, Node, Sum, Var, postorder
from hplp_solver.ir.ranges import enclose
from hplp_solver.ir.stacking import SHARP
from hplp_solver.normal_form.facts import is_normal
from hplp_solver.normal_form.forms import Forms
from hplp_solver.numerics.interval import Interval, outward


def standardised(forms: Forms, roots: Sequence[Node]) -> list[Node]:
    """The same in law, with normals behind choices and lognormals, and binary extremes."""
    new: dict[Node, Node] = {}
    edges: dict[Node, list[Node]] = {}
    for node in postorder(roots):
        args = [new[arg] for arg in node.args]
        if type(node) is Var and not any(map(forms.mask, args)):
            new[node] = _variable(forms, node)
        elif type(node) is Equal and type(choice := args[0]) is Var:
            if choice not in edges:
                totals = accumulate(choice.args[:-1], lambda a, b: forms.sum([(1, a), (1, b)]))
                unders = (_below(forms, choice, total) for total in totals)
                edges[choice] = [forms.graph.false, *unders, forms.graph.true]
            index = int(number_of(args[1]) or 0)
            passed, under = edges[choice][index : index + 2]
            new[node] = forms.conjoin([forms.graph.negate(passed), under])
        elif type(node) is Apply:
            new[node] = _applied(forms, node.operator, args)
        elif type(node) is Sum:
            new[node] = forms.sum(zip(node.weights, args, strict=True), node.offset)
        else:
            new[node] = forms.rebuild(node, args)
    return [new[root] for root in roots]


def _axis_for(forms: Forms, variable: Var) -> Node:
    return forms.normal(variable.name, 1, (variable, "axis"))


def _below(forms: Forms, variable: Var, chance: Node) -> Node:
    """The event of this probability that the variable's axis is lowest in."""
    if (value := number_of(chance)) is not None and not 0 < value < 1:
        return forms.graph.const(value >= 1)
    sign = 1 if enclose(chance).hi <= 0.5 else -1  # The smaller tail keeps its digits.
    tail = chance if sign > 0 else forms.sum([(-1, chance)], 1)
    limit = forms.sum([(sign, forms.graph.apply(op.NORMAL_QUANTILE, tail))])
    return forms.less(_axis_for(forms, variable), limit)


def _variable(forms: Forms, variable: Var) -> Node:
    """For one with fixed parameters."""
    family, graph = variable.family, forms.graph
    if variable.boolean:
        return _below(forms, variable, variable.args[0])
    if family is LOGNORMAL:
        spread = forms.apply(op.MUL, variable.args[1], _axis_for(forms, variable))
        return forms.apply(op.EXP, forms.sum([(1, variable.args[0]), (1, spread)]))
    ops = Terms(graph)
    # Without their location and scale, like laws share one table.
    tabulated = (
        family.kind == "continuous" and not is_normal(variable) and not _is_standard(variable)
    )
    if tabulated and (noise := family.noise(ops, *map(ops.wrap, variable.args))):
        parameters = map(ops.node, noise.parameters)
        base = graph.variable(variable.name, noise.family, parameters, (variable, "axis"))
        if type(value := ops.node(noise.shape(ops.wrap(base)))) is Sum and value.args == (base,):
            return forms.sum(zip(value.weights, value.args, strict=True), value.offset)
    return variable


def _is_standard(variable: Var) -> bool:
    return type(variable.tag) is tuple and variable.tag[-1:] == ("axis",)


def _applied(forms: Forms, operator: op.Operator, args: list[Node]) -> Node:
    """Products of exponentials become one, which a line then bounds far better."""
    if operator in (op.MIN, op.MAX):
        return reduce(lambda a, b: forms.apply(operator, a, b), args)
    scale, node = 1, forms.apply(operator, *args)
    if type(node) is Sum and len(node.args) == 1 and not node.offset:
        scale, node = node.weights[0], node.args[0]  # type: ignore[assignment]
    logs = [a.args[0] for a in node.args if type(a) is Apply and a.operator is op.EXP]
    if type(node) is Apply and node.operator is op.MUL and len(logs) == 2:
        node = forms.apply(op.EXP, forms.sum((1, log) for log in logs))
    elif type(node) is Apply and node.operator is op.POW and logs and logs[0] in node.args[0].args:
        node = forms.apply(op.EXP, forms.apply(op.MUL, node.args[1], logs[0]))
    return forms.sum([(scale, node)])


def is_axis(forms: Forms, variable: Var) -> bool:
    """The other variables are drawn from their own laws: counts, and those of a random shape."""
    family = variable.family
    if (
        family.kind != "continuous"
        or not isinstance(family, Scalar)
        or any(map(forms.mask, variable.args))
    ):
        return False
    return all(x.hi - x.lo <= SHARP * x.magnitude() for x in map(enclose, variable.args))


class Axes:
    """The variables of some standardised nodes, each a rising function of its own coordinate."""

    def __init__(self, forms: Forms, roots: Sequence[Node]) -> None:
        found = [n for n in postorder(roots) if type(n) is Var and is_axis(forms, n)]
        normals = list(filter(is_normal, found))
        laws: dict[Transport, list[Var]] = defaultdict(list)
        for variable in found:
            if not is_normal(variable):
                laws[transport_for(forms.graph, variable)].append(variable)
        self.variables: list[Node] = list(normals)
        variances = [enclose(normal.args[1]) for normal in normals]
        ends = np.array([(x.lo, x.hi) for x in variances]).reshape(-1, 2)
        self.spreads = outward.sqrt(Interval(ends[:, :1], ends[:, 1:]))
        self.normals = slice(0, len(normals))
        self.others: list[tuple[slice, Transport]] = []
        for transport, variables in laws.items():
            self.others.append((slice(len(self), len(self) + len(variables)), transport))
            self.variables += variables

    def __getstate__(self) -> dict[str, object]:
        """A worker needs only the number of variables, whose names need not pickle."""
        return vars(self) | {"variables": [None] * len(self)}

    def __len__(self) -> int:
        return len(self.variables)

    def values(self, points: np.ndarray) -> np.ndarray:
        found = np.empty(points.shape)
        np.multiply(points[self.normals], self.spreads.lo, out=found[self.normals])
        for rows, transport in self.others:
            found[rows] = transport.values(points[rows])
        return found

    def ranges(self, points: Interval) -> Interval:
        images = [points[self.normals] * self.spreads]
        images += [transport.pieces(points[rows])[2] for rows, transport in self.others]
        return Interval(np.vstack([x.lo for x in images]), np.vstack([x.hi for x in images]))

    def slopes(self, points: np.ndarray) -> np.ndarray:
        """Of each variable along its coordinate."""
        found = np.empty(points.shape)
        found[self.normals] = self.spreads.lo
        for rows, transport in self.others:
            found[rows] = transport.slopes(points[rows])
        return found

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The variables themselves, from their own samplers, which is quicker."""
        found = np.empty((len(self), count))
        rng.standard_normal(out=found[self.normals])
        found[self.normals] *= self.spreads.lo
        for rows, transport in self.others:
            drawn = transport.family.sample(rng, found[rows].size, *transport.parameters)
            found[rows] = drawn.reshape(-1, count)
        return found
