"""Evaluates chance(Goal, Names): the probability of a goal, given some variables' values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.rows import TermQuestion
from hplp.languages.prolog.syntax.source import Statement
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import (
    NIL,
    Term,
    Variable,
    is_callable,
    is_symbolic,
    rename,
    signature,
    split_list,
    variables,
)
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Row
from hplp_solver.risk.chance import chance

if TYPE_CHECKING:
    from hplp.languages.prolog.engine.machine import Engine

HINT = "write chance(top, [rate(pump), rate(valve)]), or rate(_) for all of its instances"


def chance_of(engine: Engine, statement: Statement, goal: Term, listing: Term) -> Node:
    own = {v: Variable(f"_#{i}") for i, v in enumerate(variables(goal, listing))}
    goal, listing = (rename(term, own.__getitem__) for term in (goal, listing))
    names, tail = split_list(listing)
    if not is_callable(goal) or tail != NIL:
        wrong = listing if is_callable(goal) else goal
        raise ModelError(f"chance needs a goal and a list, but got {brief(wrong)}", hint=HINT)
    for name in names:
        is_variable = signature(name) in engine.database.variables
        if not (is_variable or is_symbolic(name) or engine.procedures.is_goal(name)):
            raise ModelError(f"{brief(name)} is neither a random variable nor a goal", hint=HINT)

    def ground(attempt: Attempt) -> tuple[Row, list[Node]]:
        listed = []
        for name in names:
            question = TermQuestion(engine, name, statement)
            is_goal = engine.procedures.is_goal(name)
            listed += question.goal_rows(attempt) if is_goal else question.value_rows(attempt)
        [row] = TermQuestion(engine, goal, statement).evidence_rows(attempt)
        return row, [value.node for value in listed]

    key = chance_of, goal, listing
    return engine.inner(key, lambda: chance(engine.graph, *horizon.first(ground), engine.budget))
