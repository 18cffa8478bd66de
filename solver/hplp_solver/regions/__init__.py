"""Decides whether a condition can hold at all, and whether it can hold with positive probability.

Entailment and disjointness reduce to these. Cheap methods come first, so that most programs never
load Z3: a look at a few fixed worlds, then a complete list of worlds where a short one exists.
"""

from __future__ import annotations

from hplp_solver.budget import Budget
from hplp_solver.ir.graph import Graph
from hplp_solver.ir.nodes import Const, CredalSet, CredalVar, Equal, Node, postorder
from hplp_solver.ir.params import params_in
from hplp_solver.ir.parts import conjuncts, independent_parts
from hplp_solver.regions.ties import no_ties
from hplp_solver.regions.worlds import Worlds, enumerate_worlds

__all__ = ["UNDECIDED_FOR_PARAMS", "negligible", "satisfiable"]

WORK = 1_000_000  # For one call to Z3.
UNDECIDED_FOR_PARAMS = "undecided"  # In a graph's memo once a verdict has needed a Param's value.


def satisfiable(graph: Graph, formula: Node, budget: Budget, work: int = WORK) -> bool | None:
    """Whether some world satisfies `formula`. True and False are proved; None is undecided."""
    if _clash(graph, conjuncts(graph, formula)):
        return False
    if _needs_params(graph, formula):
        return None
    if _worlds(graph, guess=False).satisfy(formula, budget):
        return True
    known: dict[Node, bool | None] = graph.memo.setdefault(satisfiable, {})
    undecided = []
    for part in independent_parts(graph, conjuncts(graph, _within_regions(graph, formula))):
        if part not in known and not _worlds(graph, guess=False).satisfy(part, budget):
            verdict = enumerate_worlds(graph, part, budget)
            if verdict is None:
                undecided.append(part)
            else:
                known[part] = verdict
        if known.get(part) is False:
            return False
        if known.get(part, True) is None:
            undecided.append(part)
    if not undecided:
        return True
    rest = graph.conjoin(undecided)
    if rest not in known:
        from hplp_solver.regions.smt import decide  # Loads Z3.

        known[rest] = decide(graph, rest, budget, work)
    return known[rest]


def negligible(graph: Graph, formula: Node, budget: Budget, work: int = WORK) -> bool:
    """True only if `formula` has probability 0, whatever values its Slots have.

    An observation of a continuous variable is negligible, although it is valid evidence.
    """
    if _needs_params(graph, formula) or _worlds(graph, guess=True).satisfy(formula, budget):
        return False
    generic = graph.conjoin([formula, *no_ties(graph, formula, budget)])
    return satisfiable(graph, generic, budget, work) is False


def _needs_params(graph: Graph, formula: Node) -> bool:
    if found := bool(params_in(graph, [formula])):
        graph.memo[UNDECIDED_FOR_PARAMS] = True
    return found


def _clash(graph: Graph, conditions: list[Node]) -> bool:
    """Whether the conditions contradict each other whatever lies beneath them."""
    values: dict[Node, Node] = {}
    for node in conditions:
        fixed = type(node) is Equal and type(node.args[1]) is Const
        if fixed and values.setdefault(node.args[0], node.args[1]) is not node.args[1]:
            return True
    return graph.conjoin(conditions) is graph.false


def _worlds(graph: Graph, guess: bool) -> Worlds:
    """Kept with the graph, so that questions about a long chain evaluate each link once."""
    if (Worlds, guess) not in graph.memo:
        graph.memo[Worlds, guess] = Worlds(graph, guess=guess)
    return graph.memo[Worlds, guess]


def _within_regions(graph: Graph, formula: Node) -> Node:
    """Adds what the credal sets say, after which their variables count as free numbers."""
    seen: set[CredalSet] = set()
    parts, fresh = [formula], [formula]
    while fresh:
        owners = [node.owner for node in postorder(fresh) if type(node) is CredalVar]
        fresh = [
            graph.disjoin([graph.negate(graph.equal(owner.choice, graph.const(i))), region])
            for owner in dict.fromkeys(owners)
            if owner not in seen
            for i, region in enumerate(owner.regions)
        ]
        seen.update(owners)
        parts += fresh
    return graph.conjoin(parts)
