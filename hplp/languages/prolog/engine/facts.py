"""Answers a call to ground facts without running any clause."""

from __future__ import annotations

from hplp.languages.prolog.database import Choice, Clause, Predicate
from hplp.languages.prolog.engine.tables import ANSWERS, AnswerTable, disjoined
from hplp.languages.prolog.numbers.symbols import Symbols
from hplp.languages.prolog.unification import Key
from hplp_solver.budget import Budget
from hplp_solver.distributions import FLIP
from hplp_solver.ir.nodes import Node


def fact_table(
    symbols: Symbols, budget: Budget, predicate: Predicate, key: Key, mode: int
) -> AnswerTable:
    """The table of a call to ground facts, straight from the index."""
    table, graph = AnswerTable(predicate, key, mode, None not in key), symbols.graph
    rows: list[tuple[Key, Node | None]] = []
    for clause in predicate.candidates(key):
        if clause.origin is None:
            rows.append((clause.head, None))
        elif (node := _fact(symbols, budget, clause)) is not graph.false:
            rows.append((clause.head, None if node is graph.true else node))
    if mode == ANSWERS and len(rows) > 1 and len(dict(rows)) < len(rows):
        rows = [(a, None if n is graph.true else n) for a, n in disjoined(graph, rows).items()]
    table.rows, table.final = rows, True
    return table


def _fact(symbols: Symbols, budget: Budget, clause: Clause) -> Node:
    choice, graph = clause.origin, symbols.graph
    assert isinstance(choice, Choice)
    if choice.chosen is None:
        choice.chosen = {}
    if not choice.chosen:
        budget.check()
        weight, span = symbols.node(choice.probabilities[0]), clause.statement.span()
        choice.chosen[()] = [graph.variable(choice.heads[0], FLIP, [weight], (choice, ()), span)]
    return choice.chosen[()][0]
