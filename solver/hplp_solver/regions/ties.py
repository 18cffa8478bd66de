"""Finds the ties between the two sides of a comparison that have probability 0."""

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import (
    Const,
    CredalVar,
    Equal,
    Less,
    Lookup,
    Node,
    Pending,
    Var,
    postorder,
)
from hplp_solver.ir.parts import Terms, branches_of, linear_form

MAX_BRANCHES = 1000  # Of selections inside comparisons; leaving one out only proves less.


def no_ties(graph: Graph, formula: Node, budget: Budget) -> list[Node]:
    """Conditions of probability 1, each saying that a difference in `formula` is not 0."""
    forms = [
        linear_form([(1, node.args[0]), (-1, node.args[1])])
        for node in postorder([formula])
        if type(node) in (Less, Equal)
    ]
    limit = len(forms) + MAX_BRANCHES
    conditions = []
    for weights, offset in forms:  # Grows while it is read.
        budget.check()
        terms = {node: weight for node, weight in weights.items() if weight}
        if any(type(node) is Const for node in terms):  # A symbol or NULL.
            continue
        if _has_density(terms):
            total = graph.linear((weight, node) for node, weight in terms.items())
            conditions.append(graph.negate(graph.equal(total, graph.const(-offset))))
        elif selection := next((node for node in terms if _branches(graph, node)), None):
            weight = terms.pop(selection)
            rest = [(1, graph.const(offset)), *((w, node) for node, w in terms.items())]
            branches = _branches(graph, selection)[: max(limit - len(forms), 0)]
            forms += [linear_form([*rest, (weight, branch)]) for branch in branches]
    return conditions


def _has_density(terms: Terms) -> bool:
    """Whether one term is a continuous variable on which no other term can depend."""
    candidates = [n for n in terms if type(n) is Var and n.family.kind == "continuous"]
    if not candidates or len(terms) == 1:
        return bool(candidates)
    below = set(postorder(arg for node in terms for arg in node.args))
    if any(type(node) in (Pending, Lookup, CredalVar) for node in (*terms, *below)):
        return False
    return not below.issuperset(candidates)


def _branches(graph: Graph, node: Node) -> list[Node]:
    """The nodes whose value `node` takes, if it is a selection of some kind."""
    return list(graph.candidates(node)) or branches_of(node)
