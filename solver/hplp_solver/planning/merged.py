"""Variables that stand for an expression whose own variables occur nowhere else."""

from __future__ import annotations

from hplp_solver.distributions.family import Family
from hplp_solver.ir.nodes import Node, Var
from hplp_solver.normal_form.forms import Combination, Forms


class Merged(Family):
    """The law of a combination that has no point masses. The planner derives its CDF."""

    name = "merged"
    kind = "continuous"
    parameters = ()


MERGED = Merged()


def stands_for(variable: Var) -> Node | None:
    """The expression behind a merged variable."""
    name = variable.name
    return name.expression if variable.family is MERGED and isinstance(name, Combination) else None


def unmerged(forms: Forms, formula: Node) -> Node:
    """With each merged variable spelled out again."""
    while True:
        variables = forms.variables_in(forms.free(formula))
        meanings: dict[Node, Node] = {v: meaning for v in variables if (meaning := stands_for(v))}
        if not meanings:
            return formula
        [formula] = forms.graph.substitute([formula], meanings)
