"""Grounds `factor(Goal, LogWeight)` clauses into weights."""

from __future__ import annotations

from collections.abc import Iterator

from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.rows import RESULT, Found, TermQuestion, free_variables
from hplp.languages.prolog.terms import (
    NUMERIC,
    Structure,
    Term,
    joined,
    make,
    make_list,
    parts,
    variables,
)
from hplp.languages.prolog.unification import Key
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Row

_LOG_OF_ZERO = "$log_of_zero"


def factor_rows(question: TermQuestion, attempt: Attempt, body: Term, weight: Term) -> list[Row]:
    """A row for each ground instance of the goal, with its weight where it holds."""
    graph, free = question.graph, variables(*free_variables(question.term), *free_variables(body))
    steps = [
        body,
        question.term,
        make("$split_discrete", make_list(free)),
        joined([make("is", RESULT, weight), *_vanishing(weight)], ";"),
    ]
    rows, gap = question.solve(joined(steps), [*free, RESULT], attempt)
    question.finite(Found({}, gap, attempt), f"the factor on {question.text}")
    weights: dict[Key, list[tuple[Node, Node]]] = {}
    for args, node in rows:
        if args[-1] == _LOG_OF_ZERO:
            weights.setdefault(args[:-1], []).append((node, graph.null))
            continue
        if type(args[-1]) not in NUMERIC:
            hint = "to rule worlds out, use evidence"
            raise ModelError("a factor's weight must be finite", question.statement.span(), hint)
        weights.setdefault(args[:-1], []).append((node, question.engine.symbols.node(args[-1])))
    return [
        question.row(question.instance(free, args), graph.cases(branches, graph.const(0)))
        for args, branches in weights.items()
    ]


def _vanishing(weight: Term) -> Iterator[Term]:
    """Goals for where a log weight has no value because the weight itself is 0."""
    stack: list[tuple[Term, Term]] = [(1, weight)]
    while stack:
        scale, term = stack.pop()
        match parts(term) if isinstance(term, Structure) else None:
            case "log", (x,):
                tests = [make("=<", x, 0), make(">", scale, 0), make("=", RESULT, _LOG_OF_ZERO)]
                yield joined(tests)
            case "+", (a, b):
                stack += [(scale, a), (scale, b)]
            case "-", (*first, last):
                stack += [*((scale, a) for a in first), (make("-", scale), last)]
            case "*", (a, b):
                stack += [(make("*", scale, b), a), (make("*", scale, a), b)]
            case "/", (a, b):
                stack.append((make("/", scale, b), a))
