"""Bounds under the prior that hold however a ground model's variables depend on each other."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

from hplp_solver.errors import Span
from hplp_solver.ir import operators as op
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Apply, Const, Equal, Less, Node, Not, Pending, Sum, Var
from hplp_solver.ir.parts import branches_of
from hplp_solver.ir.ranges import enclose
from hplp_solver.numerics.interval import Interval, quiet
from hplp_solver.numerics.rounding import inflated, underflow
from hplp_solver.trampoline import Steps, each, run

MOST_ORDER = 1024


class Growth(NamedTuple):
    """size * (n + 1) ** degree, at level n of a recursion."""

    size: float
    degree: int = 0


@quiet
def growth(
    root: Node, order: int, leaves: Mapping[Node, Growth], changed: Container[Span | None] = ()
) -> Growth:
    """At least E[|root| ** order] ** (1 / order), where NULL counts as 0."""
    known: dict[tuple[Node, int], Growth] = {}
    ranges: dict[Node, Interval] = {}

    def of(node: Node, order: int) -> Steps[Growth]:
        if (node, order) not in known:
            extent = enclose(node, ranges)
            largest = float(max(-extent.lo, extent.hi))
            if node in leaves or largest < math.inf or order > MOST_ORDER:
                known[node, order] = leaves.get(node, Growth(largest))
            else:
                size, degree = yield step(node, order)
                size = inflated(size) + underflow() if size >= 0 else math.inf
                known[node, order] = Growth(size, degree)
        return known[node, order]

    def step(node: Node, order: int) -> Steps[Growth]:
        operator = node.operator if type(node) is Apply else None
        if type(node) is Var and node.family.kind != "vector":
            return Growth(node.family.norm(order, *(enclose(arg, ranges) for arg in node.args)))
        if type(node) is Pending and node.outline and node.outline.norm:
            return Growth(node.outline.norm(order, changed))
        if operator is op.MUL:
            a, b = yield each(of(arg, 2 * order) for arg in node.args)
            return Growth(a.size * b.size, a.degree + b.degree)
        if operator is op.POW and type(power := number_of(node.args[1])) is int and 0 < power < 9:
            base = yield of(node.args[0], order * power)
            return Growth(math.prod([base.size] * power), base.degree * power)
        if type(node) is Sum:
            parts = yield each(of(arg, order) for arg in node.args)
            size = sum(
                abs(float(w)) * part.size for w, part in zip(node.weights, parts, strict=True)
            )
            return Growth(size + abs(float(node.offset)), max(part.degree for part in parts))
        if options := branches_of(node) or (node.args if operator and operator.extreme else ()):
            return _largest_of((yield each(of(x, order) for x in options)), order)
        return Growth(0.0 if type(node) is Const else math.inf)

    return run(of(root, order))


def _largest_of(parts: list[Growth], order: int) -> Growth:
    """The largest of some numbers is at most their norm of this order."""
    top = max(part.size for part in parts)
    total = sum((part.size / top) ** order for part in parts) if 0 < top < math.inf else 1
    return Growth(top * total ** (1 / order), max(part.degree for part in parts))


@quiet
def least_chance(literal: Node) -> tuple[Var, float] | None:
    """For a test of one variable: at most its probability, whatever the parameters are."""
    holds = type(literal) is not Not
    atom = literal if holds else literal.args[0]
    if type(atom) is Var:
        variable, chance = atom, enclose(atom.args[0])
    elif type(atom) in (Less, Equal):
        above = type(atom.args[0]) is not Var
        variable, limit = atom.args[above], number_of(atom.args[not above])  # type: ignore[assignment]
        if type(variable) is not Var or limit is None:
            return None
        family, parameters = variable.family, list(map(enclose, variable.args))
        if family.kind == "index" and type(atom) is Equal and limit in range(len(parameters)):
            chance = parameters[int(limit)]
        elif family.kind == "count" and type(atom) is Equal and type(limit) is int:
            chance = family.density(Interval.exact(limit), *parameters)
        elif family.kind in ("count", "continuous") and type(atom) is Less:
            if family.kind == "count":
                limit = math.floor(limit) if atom.strict == above else math.ceil(limit) - 1
            chance = (family.sf if above else family.cdf)(Interval.exact(limit), *parameters)
        else:
            return None
    else:
        return None
    least = float((chance if holds else 1 - chance).lo)
    return (variable, least) if least > 0 else None
