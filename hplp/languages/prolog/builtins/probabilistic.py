"""The built-ins that make random choices or ask for probabilities."""

from __future__ import annotations

from hplp.languages.prolog.builtins.registry import Context, Solutions, builtin
from hplp.languages.prolog.engine.choices import choose
from hplp.languages.prolog.engine.machine import Engine
from hplp.languages.prolog.engine.step import Step
from hplp.languages.prolog.numbers.functions import FUNCTIONS, Evaluable
from hplp.languages.prolog.subquery import answers
from hplp.languages.prolog.syntax.writer import brief
from hplp.languages.prolog.terms import NIL, NUMERIC, OPEN, Term, Variable, is_callable, signature
from hplp_solver.errors import ModelError
from hplp_solver.ir import operators
from hplp_solver.ir.graph import number_of
from hplp_solver.ir.nodes import Node


@builtin(3, "$choose")
def _choose(context: Context, name: Term, weights: Term, _index: Term) -> Solutions:
    """Picks a position in proportion to `weights`. The same name picks the same one."""
    engine, graph = context.engine, context.engine.graph
    if type(name) in OPEN:
        raise context.wrong("a ground identifier and ground values", name)
    items = context.items(weights)
    for item in items:
        if type(item) not in NUMERIC:
            raise context.wrong("numbers as weights", item)
    nodes = [engine.symbols.node(item) for item in items]
    total = graph.add(*nodes)
    if (number := number_of(total)) is not None and number <= 0:
        return False
    shares = [engine.arithmetic.apply(operators.DIV, node, total) for node in nodes]
    chosen = choose(graph, name, _choose, shares, None, exhaustive=True)
    return [(name, weights, i, chosen[i]) for i in range(len(items))]


@builtin(1, "$is_value")
def _is_value(context: Context, term: Term) -> Solutions:
    """Neither unbound nor a random variable's name."""
    return type(term) is not Variable and signature(term) not in context.engine.database.variables


builtin(1, "$split_discrete", splits="discrete")(lambda _context, _term: True)


@builtin(3, "subquery", splits="all")
def _subquery(context: Context, goal: Term, _probability: Term, evidence: Term) -> Solutions:
    for term in (goal, *(observed := context.items(evidence))):
        if not is_callable(term):
            raise context.wrong("goals", term)
    found = answers(context.engine, context.step.clause.statement, goal, observed, context.fresh)
    return [(instance, probability, evidence) for instance, probability in found]


@builtin(2, "subquery", splits="all")
def _plain_subquery(context: Context, goal: Term, probability: Term) -> Solutions:
    return [solution[:2] for solution in _subquery(context, goal, probability, NIL)]


def _chance(engine: Engine, step: Step, goal: Term, names: Term) -> Node:
    from hplp.languages.prolog.chances import chance_of

    return chance_of(engine, step.clause.statement, goal, names)


FUNCTIONS["chance", 2] = Evaluable(None, None, quoting=_chance)


@builtin(2, "$wrong_switch")
def _wrong_switch(context: Context, switch: Term, problem: str) -> Solutions:
    hint = "write values(m, [a, b]) and set_sw(m, [0.3, 0.7]), or real and norm(Mean, Variance)"
    raise ModelError(f"the switch {brief(switch)} {problem}", hint=hint)
