"""Random parameters must be valid wherever their variable's clause applies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache, partial

from hplp_solver import regions
from hplp_solver.budget import Budget
from hplp_solver.conditioning.signs import Signs
from hplp_solver.distributions.terms import invalid
from hplp_solver.errors import ModelError
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, Less, Node, Var


def check_random_parameters(
    graph: Graph,
    variables: Iterable[Var],
    budget: Budget,
    is_possible: Callable[[Node, dict[Node, Node]], bool],
) -> None:
    """`is_possible` tries to show that a condition has positive probability given the evidence.

    It gets fair choices for the choices at fault, so that evidence on them hides nothing.
    """
    alarms: dict[Node, tuple[Var, str]] = {}
    fair: dict[Node, dict[Node, Node]] = defaultdict(dict)
    signs = Signs(graph)
    broken = cache(partial(invalid, graph))  # Observations share their parameters.
    for variable in variables:
        fixed = all(type(arg) is Const for arg in variable.args)
        if not fixed and variable.family.kind != "vector":
            for wrong, text in broken(variable.family, variable.args):
                at_most_zero = type(wrong) is Less and wrong.args[1] is graph.const(0)
                if at_most_zero and signs.positive(wrong.args[0]):
                    continue  # As for the root of a variance, which is 0 with probability 0.
                alarm = graph.conjoin([variable.guard or graph.true, wrong])
                alarms.setdefault(alarm, (variable, text))
                if variable.family.kind in ("boolean", "index"):
                    even = graph.const(Fraction(1, max(len(variable.args), 2)))
                    fair[alarm][variable] = graph.rebuild(variable, [even] * len(variable.args))
    for alarm, (variable, text) in alarms.items():
        if not regions.negligible(graph, alarm, budget) and is_possible(alarm, fair[alarm]):
            raise ModelError(
                f"{variable.name} ~ {variable.family.name} can get an invalid parameter: {text}",
                variable.span,
                "give the parameter a distribution that keeps it valid, or test it in the body",
            )
