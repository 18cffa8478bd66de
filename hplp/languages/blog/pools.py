"""Counts the objects of many like origins at once.

With `#Blip(source = a) ~ Poisson(r)` for each of m aircraft, all the blips together number
Poisson(m r), and each picks its source uniformly. With Bernoulli(p) they number Binomial(m, p) and
pick without replacement. The worlds are the same, but evidence on the number of blips now fixes one
variable, where it would otherwise reject most samples.
"""

from __future__ import annotations

from typing import NamedTuple

from hplp.languages.blog.builder import Builder
from hplp.languages.blog.core import Expr, Function
from hplp.languages.blog.declarations import Declarations
from hplp.languages.blog.types import REAL, Type
from hplp_solver.distributions import BINOMIAL, POISSON, UNIFORM_INT, Family
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node, Sum, Var

# A function of a picked origin costs as much as there are origins, so only few are pooled.
MAX_ORIGINS = 30


class Pool(NamedTuple):
    origin: Function  # The one whose objects are pooled.
    family: Family  # Of the total.
    rate: Function  # The parameter of each origin's count, as a function of the other origins.


class Label(NamedTuple):
    """One total: a statement's, for these values of its other origins."""

    text: str
    statement: Function
    origins: tuple[Node, ...]


def find_pools(declared: Declarations) -> dict[Function, Pool]:
    """The number statements that treat all objects of one of their origins alike."""
    statements = {s: kind for kind, listed in declared.numbers.items() for s in listed}
    parents = {origin.result for statement in statements for origin in statement.origins}
    pools = {}
    for statement, kind in statements.items():
        body = statement.body
        if body.form != "builtin" or not body.detail.pooled or kind in parents:
            continue
        for origin, variable in zip(statement.origins, statement.variables, strict=True):
            if variable not in body.free and not origin.narrowed and _flat(declared, origin.result):
                pools[statement] = Pool(origin, body.detail.pooled, _rate(statement, origin, body))
    return pools


def _flat(declared: Declarations, kind: Type) -> bool:
    """Whether its objects are numbered 0, 1, 2, ..."""
    return kind.declared and not any(s.origins for s in declared.numbers.get(kind, ()))


def _rate(statement: Function, pooled: Function, body: Expr) -> Function:
    kept = [
        pair
        for pair in zip(statement.origins, statement.variables, strict=True)
        if pair[0] is not pooled
    ]
    origins, variables = tuple(g for g, _ in kept), tuple(x for _, x in kept)
    parameters = tuple(origin.result for origin in origins)
    rate = Function(statement.name, body.span, parameters, REAL, variables, origins=origins)
    rate.body = body.args[0]
    return rate


def are_few(build: Builder, origins: Node) -> bool:
    if extent := build.supports.extent(origins):
        return extent[1] <= MAX_ORIGINS
    distinct, count = (origins.offset, origins.args[0]) if type(origins) is Sum else (0, origins)
    mean = number_of(count.args[0]) if type(count) is Var and count.family is POISSON else None
    return mean is not None and distinct + mean <= MAX_ORIGINS


def total(build: Builder, pool: Pool, name: Label, origins: Node, rate: Node) -> Node:
    graph = build.graph
    parameters = [origins, rate] if pool.family is BINOMIAL else [graph.multiply(origins, rate)]
    check_parameters(graph, pool.family, parameters, pool.rate.span)
    return graph.variable(name.text, pool.family, parameters, name, pool.rate.span)


def source(build: Builder, pool: Pool, name: Label, origins: Node, position: int) -> Node:
    """The origin of the object at `position` among those that `total` counts."""
    graph = build.graph

    def rank(i: int) -> Node:
        taken = graph.const(i if pool.family is BINOMIAL else 0)
        last = graph.linear([(1, origins), (-1, taken)], -1)
        return graph.variable(
            f"{pool.origin.name} of object {i + 1} of {name.text}", UNIFORM_INT, (build.zero, last),
            name, pool.rate.span, build.less(taken, origins),
        )  # fmt: skip

    return build.unranked(rank, position, origins) if pool.family is BINOMIAL else rank(position)
