"""Distributions over vectors. Their values are lists, or in DC tuples, of symbolic numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hplp.languages.prolog.engine.tables import Task
from hplp.languages.prolog.random.assembly import GroundLaw
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    CONS,
    NIL,
    NUMERIC,
    Structure,
    Term,
    has_functor,
    joined,
    make_list,
    operands,
    signature,
    split_list,
)
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Node

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine
    from hplp.languages.prolog.random.laws import Reader

_NAMES = {("multivariate_normal", 2), ("dirichlet", 1), ("multinomial", 2), ("indepGaussians", 1)}


@dataclass(frozen=True)
class _Unpack:
    size: int
    join: Callable[[list[Term]], Term]

    def __call__(self, engine: Engine, node: Node) -> Node:
        from hplp_solver.distributions import chains, vector

        graph = engine.graph
        entries = chains.entries(graph, node) if chains.suits_floats(graph, node) else None
        entries = entries or [vector.entry(graph, node, i) for i in range(self.size)]
        return engine.symbols.node(self.join(list(map(engine.symbols.term, entries))))


def is_vector(name: str, args: tuple[Term, ...]) -> bool:
    dc = name == "gaussian" and len(args) == 2 and has_functor(args[1], CONS, 2)
    return dc or (name, len(args)) in _NAMES


def law(reader: Reader, name: str, args: tuple[Term, ...]) -> Task[GroundLaw]:
    from hplp_solver.distributions import vector  # Few programs need it.

    graph = reader.engine.graph
    if name in ("dirichlet", "multinomial"):
        weights = yield from _vector(reader, args[-1])
        size, family = len(weights), vector.VECTOR_FAMILIES[name]
        parameters = yield from reader.numbers(args[:-1])
        parameters.append(vector.pack(graph, [[weight] for weight in weights]))
    else:
        blocks = [args] if name != "indepGaussians" else [operands(b, ",") for b in _items(args[0])]
        mean, rows = yield from _gaussian(reader, blocks)
        size, family = len(mean), vector.VECTOR_FAMILIES["multivariate_normal"]
        parameters = [vector.pack(graph, [[entry] for entry in mean]), vector.pack(graph, rows)]
    join = joined if name in ("gaussian", "indepGaussians") else make_list
    return reader.made(family, parameters)._replace(unpack=_Unpack(size, join))


def _gaussian(reader: Reader, blocks: list) -> Task[tuple[list[Node], list[list[Node]]]]:
    """The mean and covariance of independent blocks. A covariance may be flat or in rows."""
    zero = reader.engine.graph.const(0)
    mean: list[Node] = []
    rows: list[list[Node]] = []
    for block in blocks:
        if len(block) != 2:
            raise ModelError("indepGaussians takes a list of (MeanList, Covariance) pairs")
        centre = yield from _vector(reader, block[0])
        entries = [e for row in _items(block[1]) for e in (split_list(row)[0] or [row])]
        flat, size = (yield from reader.numbers(entries)), len(centre)
        if len(flat) != size * size:
            problem = f"{size} means need {size} x {size} covariances, but there are {len(flat)}"
            raise ModelError(problem)
        rows += ([zero] * len(mean) + flat[i * size : (i + 1) * size] for i in range(size))
        mean += centre
    return mean, [row + [zero] * (len(mean) - len(row)) for row in rows]


def _items(term: Term) -> list[Term]:
    items, tail = split_list(term)
    if tail != NIL or not items:
        hint = "fetch a random vector first, as in x ~= [A, B]"
        raise ModelError(f"expected a list of numbers, but got {brief(term)}", hint=hint)
    return items


def _vector(reader: Reader, term: Term) -> Task[list[Node]]:
    if signature(term) in reader.engine.database.variables:
        node = yield from reader.value(term)
        term = reader.engine.symbols.term(node) if type(node) is Const else term
    return (
        yield from reader.numbers(
            operands(term, ",") if has_functor(term, ",", 2) else _items(term)
        )
    )


def observable(graph: Graph, evidence: Node) -> Node:
    """Restates each observation of a whole Dirichlet as observations of its scalar variables."""
    if not graph.has_matrices:
        return evidence
    from hplp_solver.distributions import chains, scalarise

    return scalarise.rewriter(graph)(evidence) if chains.STICKS in graph.memo else evidence


def packed(engine: Engine, node: Node) -> Node:
    """A queried value, with each list of symbolic numbers made one vector again."""
    graph = engine.graph
    terms = {leaf: engine.symbols.term(leaf) for leaf in engine.symbols.non_numbers(node)}
    if not any(isinstance(term, Structure) and term.symbolic for term in terms.values()):
        return node
    from hplp_solver.distributions import vector

    vectors = {}
    for leaf, term in terms.items():
        items = operands(term, ",") if has_functor(term, ",", 2) else split_list(term)[0]
        if not items or not NUMERIC.issuperset(map(type, items)):
            hint = "ask about one part, as in x ~= f(A), A > 0"
            raise ModelError(
                f"the value {brief(term)} has random parts but is no vector", hint=hint
            )
        vectors[leaf] = vector.pack(graph, [[engine.symbols.node(item)] for item in items])
    return engine.symbols.map_results(node, vectors.get, {})
