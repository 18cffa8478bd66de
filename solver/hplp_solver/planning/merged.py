"""Variables that stand for an expression whose own variables occur nowhere else."""

from __future__ import annotations

import math

from hplp_solver.distributions.family import Family
from hplp_solver.ir.nodes import Node, Var
from hplp_solver.normal_form.forms import Combination, Forms
from hplp_solver.numerics.interval import Interval


class Merged(Family):
    """The law of a combination that has no point masses. The planner derives its CDF."""

    name = "merged"
    kind = "continuous"
    parameters = ()

    def norm(self, order: int, *parameters: Interval) -> float:
        return math.inf


MERGED = Merged()
OFF_ITS_ATOM = "off its atom"  # Tags a variable whose law is its expression's, given that.


def stands_for(variable: Var) -> Node | None:
    """The expression that a merged variable equals."""
    name, equal = variable.name, variable.family is MERGED and variable.tag != OFF_ITS_ATOM
    return name.expression if equal and isinstance(name, Combination) else None


def unmerged(forms: Forms, formula: Node) -> Node:
    """With each merged variable spelled out again."""
    while True:
        variables = forms.variables_in(forms.free(formula))
        meanings: dict[Node, Node] = {v: meaning for v in variables if (meaning := stands_for(v))}
        if not meanings:
            return formula
        [formula] = forms.graph.substitute([formula], meanings)
