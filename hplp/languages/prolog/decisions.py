"""DT-ProbLog: `?::d` is a decision, and `utility(Goal, Amount)` is gained where the goal holds."""

from __future__ import annotations

from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple

from hplp.languages.prolog.database import Choice
from hplp.languages.prolog.engine import horizon
from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.program import PrologProgram
from hplp.languages.prolog.rows import RESULT, Found, TermQuestion
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import NUMERIC, Real, Term, Variable, joined, make
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node, Var, postorder

DECISION = "?"
GOAL, AMOUNT = Variable("Goal"), Variable("Amount")


class Gain(NamedTuple):
    label: str
    goal: Node
    amount: Node
    remark: str = ""


def choice_of(variable: Var) -> Choice | None:
    """The probabilistic clause that a variable is an instance of."""
    match variable.tag:
        case (Choice() as choice, _):
            return choice
    return None


def open_decisions(program: PrologProgram) -> set[Choice]:
    """Makes each decision a fair choice, before anything is ground. One of several heads holds."""
    database, found = program.engine.database, set()
    stated = database.relations.get(("decision", 1))
    named = {clause.head[0] for clause in stated.clauses} if stated else set()
    if database.mentions(("decision", 1)):
        named.clear()
    for clause in database.clauses():
        if not isinstance(choice := clause.origin, Choice) or choice in found:
            continue
        if DECISION in choice.probabilities or named.issuperset(choice.heads):
            if DECISION in choice.probabilities and set(choice.probabilities) != {DECISION}:
                hint = "write ? before every head, or a probability before every head"
                raise ModelError(
                    "these heads mix a decision with chances", clause.statement.span(), hint
                )
            found.add(choice)
            count = len(choice.heads)
            choice.probabilities = (Real(Fraction(1, max(count, 2))),) * count
    return found


def gains(program: PrologProgram) -> list[Gain]:
    predicate = program.engine.database.relations.get(("utility", 2))
    if predicate is None or not predicate.clauses:
        raise ModelError("the program has no utility", hint="state one, as in utility(dry, 60).")
    engine, graph, statement = program.engine, program.engine.graph, predicate.clauses[0].statement
    steps = [
        make("utility", GOAL, AMOUNT),
        make("$split_discrete", GOAL),
        make("is", RESULT, AMOUNT),
    ]

    def ground(attempt: Attempt) -> list[Gain]:
        question = TermQuestion(engine, joined(steps), statement)
        rows, gap = question.solve(question.term, [GOAL, RESULT], attempt)
        question.finite(Found({}, gap, attempt), "utility/2")
        stated: dict[Term, list[tuple[Term, Node]]] = defaultdict(list)
        for (goal, amount), condition in rows:
            if type(amount) not in NUMERIC or goal is None:
                hint = "write a goal and a finite number, as in utility(dry, 60)"
                raise ModelError(f"{brief(amount)} is no utility of a goal", statement.span(), hint)
            stated[goal].append((amount, condition))
        found = []
        for goal, amounts in stated.items():
            for row in TermQuestion(engine, goal, statement).goal_rows(attempt):
                for amount, condition in amounts:
                    remark, holds = "", graph.conjoin([condition, row.node])
                    if len(amounts) == 1 and holds is not row.node and _is_problog(condition):
                        remark = f"as in ProbLog, the utility of {row.label} counts wherever that "
                        remark += "goal holds, even where the body of its clause does not"
                        holds = row.node
                    found.append(Gain(row.label, holds, engine.symbols.node(amount), remark))
        return found

    return horizon.first(ground)


def _is_problog(condition: Node) -> bool:
    return all(choice_of(node) for node in postorder([condition]) if type(node) is Var)
