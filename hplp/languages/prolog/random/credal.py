"""Credal definitions, in which each mass lies somewhere in its region."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hplp.languages.prolog.database import Clause, Declaration
from hplp.languages.prolog.engine.tables import Task
from hplp.languages.prolog.random.laws import Reader, normalised
from hplp.languages.prolog.syntax.operators import COMPARISONS, EQUALITIES
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import OPEN, Symbolic, Term, joined, rewrite, signature, subterms
from hplp_solver.distributions import CATEGORICAL
from hplp_solver.distributions.terms import check_parameters
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import CredalSet, Node

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine

_TESTS = {(name, 2) for name in (*COMPARISONS, *EQUALITIES, "~=")}
_CONNECTIVES = {(",", 2), (";", 2), ("\\+", 1)}


def is_credal(items: list[tuple[Term, Term]]) -> bool:
    regions = (region for _, region in items)
    found = subterms(regions, lambda term: signature(term) in _CONNECTIVES)
    return any(signature(part) in _TESTS for part in found)


def variables(
    reader: Reader, clause: Clause, names: tuple[Term, ...], items: list[tuple[Term, Term]]
) -> Task[list[Node]]:
    """The variables of one instance of a definition."""
    from hplp_solver.regions import satisfiable  # Most programs never need it.

    engine, graph, span = reader.engine, reader.engine.graph, clause.statement.span()
    declaration = clause.origin
    assert isinstance(declaration, Declaration)
    if any(type(name) in OPEN for name in names):
        raise ModelError(f"the names {brief(joined(names))} must all have the same variables")
    weights = normalised(graph, (yield from reader.numbers([weight for weight, _ in items])))
    key = (*names, *weights, *(region for _, region in items))
    if key in declaration.credal:
        return declaration.credal[key]
    check_parameters(graph, CATEGORICAL, weights, span)
    choice = graph.variable(joined(names), CATEGORICAL, weights, (declaration, key), span)
    owner = CredalSet(choice, span)
    nodes: list[Node] = [graph.credal(name, owner) for name in names]
    symbols = dict(zip(names, map(Symbolic, nodes), strict=True))
    regions = []
    for _, region in items:
        node = yield from _condition(engine, reader, clause, rewrite(region, symbols.get))
        if satisfiable(graph, node, engine.budget) is False:
            raise ModelError(
                f"the region {brief(region)} is empty, so its mass has nowhere to lie",
                clause.statement.span(region),
                "a region is a condition that some numbers meet; a comma means `and`",
            )
        regions.append(node)
    owner.regions = tuple(regions)
    declaration.credal[key] = nodes
    return nodes


def _condition(engine: Engine, reader: Reader, clause: Clause, region: Term) -> Task[Node]:
    predicate = engine.procedures.auxiliary(region, [], clause.statement)
    table = yield from engine.call(reader.table, predicate, (), reader.state)
    if table.rows is None or table.gap is not None:
        raise ModelError("a region cannot depend on a recursive goal", hint="write its comparisons")
    return table.holds(engine.graph)
