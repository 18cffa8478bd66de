"""Reads a goal with one numeric variable, such as `bill(Amount)`, as that variable's value."""

from __future__ import annotations

from collections import defaultdict

from hplp.languages.prolog.engine.horizon import Attempt
from hplp.languages.prolog.engine.tables import disjoined
from hplp.languages.prolog.random.assembly import may_overlap
from hplp.languages.prolog.rows import RESULT, Found, TermQuestion, free_variables
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import NUMERIC, Term, Variable, is_symbolic, make, signature
from hplp_solver.errors import ModelError
from hplp_solver.ir.nodes import Node
from hplp_solver.ir.problem import Row


def goal_values(question: TermQuestion, attempt: Attempt) -> list[Row] | None:
    """A row for each instance of the goal's other variables. None if no variable is numeric."""
    free = [v for v in free_variables(question.term) if not v.name.startswith("_#")]
    if not free:
        return None
    rows, _ = question.solve(question.term, free, attempt)
    if not rows:
        raise _mistake(question, f"{question.text} holds in no world, so it gives no value")
    is_random = question.engine.declared.is_random

    def is_number(term: Term) -> bool:  # Or a formula, as PRISM's X = Y + Z leaves one.
        is_formula = is_symbolic(term) and question.engine.arithmetic.function(signature(term))
        return type(term) in NUMERIC or bool(is_formula)

    columns = dict(zip(free, zip(*(args for args, _ in rows), strict=True), strict=True))
    numeric = [v for v in free if any(map(is_number, columns[v]))]
    numeric = numeric or [v for v in free if all(map(is_random, columns[v]))]
    if len(numeric) > 1:  # The others are then indexes, as in load(Day, Load).
        numeric = [v for v in numeric if any(map(is_symbolic, columns[v]))] or numeric
    if len(numeric) > 1:
        names = " and ".join(map(brief, numeric))
        raise _mistake(question, f"{question.text} has several numeric variables: {names}")
    if not numeric:
        return None
    others = [variable for variable in free if variable != numeric[0]]
    return question.value_rows(attempt, _Values(question, others, numeric[0]).find)


class _Values:
    def __init__(self, question: TermQuestion, others: list[Variable], wanted: Variable) -> None:
        self.question, self.others, self.wanted = question, others, wanted

    def find(self, attempt: Attempt) -> Found:
        question, graph = self.question, self.question.graph
        goal = make(",", question.term, make("is", RESULT, self.wanted))
        rows, gap = question.solve(goal, [*self.others, RESULT], attempt)
        options: dict[Term, list[tuple[Node, Node]]] = defaultdict(list)
        for args, node in rows:
            value = question.engine.symbols.node(args[-1])
            options[question.instance(self.others, args)].append((value, node))
        nodes = {}
        for instance, pairs in options.items():
            conditions = list((values := disjoined(graph, pairs)).values())
            if may_overlap(question.engine, conditions, graph.true) is not False:
                several = f"{brief(self.wanted)} may have several values in the same world"
                raise _mistake(question, f"in {brief(instance)}, {several}")
            nodes[instance] = graph.cases(zip(conditions, values, strict=True), graph.null)
        return Found(nodes, gap, attempt)


def _mistake(question: TermQuestion, problem: str) -> ModelError:
    hint = "ask about one number, or use `query` for the probability of each instance"
    return ModelError(problem, question.statement.span(), hint)
